"""The plot of state-dependent parameters."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from ...core._expression import Expr, names_in
from ...core._numeric import evaluate
from ...core._ode import Model
from ...core._plots import GREY, literal, new_figure, plot_interval, with_unit
from ._sketch import Shape


def plot_curves(
    curves: Mapping[str, pd.DataFrame], shapes: Sequence[Shape], model: Model | None, units: Mapping[str, str]
) -> Figure:
    figure, axes = new_figure(len(curves), [6], 3.0)
    for (name, curve), (panel,) in zip(curves.items(), axes, strict=True):
        states = curve.index.to_numpy()
        plot_interval(panel, states, curve["estimate"], curve["std_error"])
        some = states[:: -(-len(states) // 500)]
        panel.plot(some, 0 * some + 0.02, "|", color=GREY, alpha=0.4, transform=panel.get_xaxis_transform())
        panel.set(xlabel=with_unit(curve.index.name, units), ylabel=f"parameter of {literal(name)}")
        for shape in shapes:
            if model and shape.term.name == name:
                formula: Expr = model.structure.flows[shape.flow]
                values = dict.fromkeys(names_in([formula]), states) | dict(model.parameters)
                form = next(form for path, form in model.forms.items() if path.startswith(f"{shape.flow}."))
                panel.plot(
                    states,
                    evaluate(formula, values) + 0 * states,
                    "--",
                    color="C3",
                    label=f"{form}, fitted by free runs",
                )
                panel.legend(frameon=False)
    axes[0, 0].set_title("Estimate and 95% band", loc="left", size=10)
    return figure
