"""The plot of a model with time-variable parameters."""

from matplotlib.figure import Figure

from ...core._plots import GREY, dots, label_time, literal, new_figure, plot_interval, with_unit
from ...core._records import time_index
from ._describing import shown_for, verdict
lazy from ._model import VaryingModel


def plot_paths(model: VaryingModel) -> Figure:
    terms, observed, paths, errors = model.terms, model.observed, model.parameters, model.standard_errors
    shown = {name: term for name, term in shown_for(model).items() if not term or term in model.p_values}
    times = time_index(observed)
    if terms.level in shown and f"{terms.level} slope" in paths:  # a trend is plain enough in the fit
        shown = {f"{name} slope" if name == terms.level else name: term for name, term in shown.items()}
    figure, axes = new_figure(1 + len(shown), [8.5], 2.4 if len(shown) < 3 else 1.6, sharex=True)
    top = axes[0, 0]
    top.plot(times, observed[terms.output], color="0.2", **dots(len(times)))
    plot_interval(top, times, model.fitted[terms.output], model.signal.std[terms.output])
    top.set_ylabel(with_unit(terms.output, model.units))
    top.set_title("Observed and fitted. Bands are 95%", loc="left", size=10)
    for (name, term), (panel,) in zip(shown.items(), axes[1:], strict=True):
        plot_interval(panel, times, paths[name], errors[name])
        panel.set_title(literal(": ".join(filter(None, [name, verdict(model, term)]))), loc="left", size=10)
        for row, state in model.layout.jumps:
            if model.layout.owner(state) == term:
                panel.axvline(times[row], color=GREY, linestyle=":", linewidth=1)
    label_time(axes[-1, 0], observed.index.name, model.units)
    return figure
