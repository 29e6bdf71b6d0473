"""How a model with time-variable parameters is displayed."""

import math

import numpy as np

from ...core._display import Block, Table, estimate, number
from ...core._messages import counted
from ..transfer._orders import order_name
from ._derived import rules
lazy from ._model import VaryingModel


def shown_for(model: VaryingModel) -> dict[str, str]:
    """The quantities worth showing, each with its term if it has one."""
    terms = model.terms
    shown = {f"{term} amplitude" if term in terms.cycles else term: term for term in terms.walks}
    return shown | {name: "" for name, _, _ in rules(terms) if name not in shown}


def verdict(model: VaryingModel, term: str) -> str:
    if term not in model.p_values:
        return "held constant" if term else ""
    p = model.p_values[term]
    return f"{'varies' if model.varies[term] else 'no change shown'} (p {'< 1e-9' if p < 1e-9 else f'= {p:.1g}'})"


def blocks(model: VaryingModel) -> list[Block]:
    terms, paths, errors = model.terms, model.parameters, model.standard_errors
    rows = [
        [
            name,
            terms.walks.get(term, ""),
            *(
                estimate(value, errors[name].median())
                for value in (*paths[name].iloc[[0, -1]], *paths[name].agg(["min", "max"]))
            ),
            number(errors[name].median(), 2),
            (number(model.nvr[term], 2) + " (given)" * (term in model.given)) if term in model.p_values else "",
            verdict(model, term),
        ]
        for name, term in shown_for(model).items()
    ]
    numeric = ["first", "last", "least", "most", "std. error", "NVR"]
    jumps = [
        [str(time), name, number(jump), number(error, 2)] for (time, name), jump, error in model.jumps.itertuples()
    ]
    count = int(np.count_nonzero(~np.isnan(model.layout.y)))
    lines = [f"Noise: {model.noise}, with a standard deviation of {model.sigma:.3g}; {counted(count, 'observation')}."]
    lines += [
        f"The slope of {term} has a memory of {-terms.clock.step / math.log(kept):.3g}."
        for term, kept in model.tuning.persistence.items()
    ]
    return [
        _heading(model),
        Table(["", "walk", *numeric, "verdict"], rows, numeric),
        Table(["break", "in", "jump", "std. error"], jumps, ["jump", "std. error"]) if jumps else "",
        "\n".join(lines),
    ]


def _heading(model: VaryingModel) -> str:
    terms, inputs = model.terms, ", ".join(model.inputs)
    if terms.transfer:
        dynamics = terms.transfer.parts.dynamics
        order = order_name(*dynamics.orders)
        timing = ", in continuous time" * (dynamics.dt is None)
        return f"Time-variable transfer function {order} from {inputs} to {terms.output}{timing}"
    kind = "autoregression" if terms.feedback else "harmonic regression" if terms.periods else "regression"
    if len(terms.offered) == 1:
        return f"Trend of {terms.output}"
    return f"Dynamic {kind} of {terms.output}" + f" on {inputs}" * bool(inputs)
