"""Whether periods can share their parameters."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._display import Block, Displayed, Table
from .._scores import bic
from .._structure import Structure
from .._summary import FitSummary
from ._estimation import Effort, estimate, refit
from ._evidence import Evidence
from ._problem import Problem

_NONE, _ALL = "none", "all"
_CLEAR = 6.0  # in BIC: strong evidence (Kass and Raftery 1995), as befits the best of several tries
_FRESH_LOOK = Effort(round=4, agreeing=2, most=8, work=2e7)


@dataclass(frozen=True, eq=False, repr=False)
class Sharing(Displayed):
    """`table` has a row for each choice of separate parameters, with its BIC less that of sharing all."""

    table: pd.DataFrame
    periods: int

    @property
    def one_model_serves(self) -> bool:
        return bool(self.table["change"].min() > -_CLEAR)

    @property
    def verdict(self) -> str:
        periods = "both periods" if self.periods == 2 else f"all {self.periods} periods"
        if self.one_model_serves:
            return f"One model serves {periods}: separate parameters are not clearly better."
        best, gain = self.table["change"].idxmin(), -self.table["change"].min()
        which = "separate parameters lower" if best == _ALL else f"a separate {best} lowers"
        return f"One model does not serve {periods}: {which} BIC by {gain:.0f}."

    def _blocks(self) -> list[Block]:
        rows = [[name, f"{size:d}", f"{change:+.1f}"] for name, size, change in self.table.itertuples()]
        return [Table(["separate", "unknowns", "BIC change"], rows, ["unknowns", "BIC change"]), self.verdict]


def compare_periods(structure: Structure, fit: FitSummary) -> Sharing:
    """Refit with all parameters shared, with each one separate, and with all separate."""
    if len(fit.samples.frames) < 2:
        raise ValueError("The model was fitted to one period. Fit it to a list of them.")
    evidence = Evidence(
        fit.samples, fit.settings.get("errors", "auto"), structure.anchored, fit.limits, structure.sketchable
    )
    proportional = np.array([fit.errors[name] != "additive" for name in fit.samples.outputs])
    free, own = structure.matching(True), fit.separate(structure.parameters)
    options: dict[str, list[str]] = {_NONE: []} | {structure.labels[name]: [name] for name in free}
    options |= {", ".join(structure.labels[name] for name in own): own} if 1 < len(own) < len(free) else {}
    options |= {_ALL: free} if len(free) > 1 else {}
    fits, starts = {}, [dict(fit.estimates)]
    for label, names in options.items():
        problem = Problem(structure, evidence, names)
        if problem.shortfall:
            continue
        points = [problem.point(values) for values in starts]
        if label == _ALL or (label == _NONE and own):
            optimum = estimate(problem, _FRESH_LOOK, fit.seed or 0, points, error_models=[proportional])
        else:
            optimum = refit(problem, points[0 if names == own else -1], proportional)
        if label == _NONE and own:
            starts.append(problem.named_values(optimum.z))
        fits[label] = problem, optimum
    problem, closest = min(fits.values(), key=lambda pair: pair[1].deviance)
    memory = problem.memory(closest)
    table = pd.DataFrame(
        [(p.size, bic(optimum.deviance, p.size, evidence.observations, memory)) for p, optimum in fits.values()],
        pd.Index(list(fits), name="separate"),
        ["unknowns", "change"],
    )
    return Sharing(table.assign(change=table["change"] - table["change"].iloc[0]), len(fit.samples.frames))
