"""How a reduced model's parameters depend on the simulator's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core._expression import substitute
from ...core._ode import Model
from ...core._structure import Range, Structure
from ...core.engine._estimation import confirm, refit
from ...core.engine._problem import Problem
from ...core.engine._results import model_at
from ...discovery._binding import bind
from ...discovery._discover import discover

_PRECISIONS = 0.03, 1e-3, 0.0  # of a parameter's formula: its relative squared error, as a share of the tolerance


def emulators(
    reduced: Model, runs: Sequence[list[pd.DataFrame]], swept: Sequence[str], tolerance: float, **options: Any
) -> Iterator[Model]:
    """From the briefest formulas to the closest. `runs` are each setting's, which they hold as constant columns."""
    structure = reduced.structure
    fits = [(own, _refitted(structure, own, reduced.parameters, reduced.interpolation)) for own in runs]
    table = pd.DataFrame([{**own[0].iloc[0][list(swept)], **fit.parameters} for own, fit in fits if fit])
    if len(table) < len(runs):
        return
    laws = {name: _laws(table[[*swept, name]], name, swept, tolerance, options) for name in reduced.parameters}
    for chosen in dict.fromkeys(zip(*laws.values(), strict=True)):
        flows, ranges, values = {}, dict[str, Range](), dict[str, float]()
        for name, law in zip(laws, chosen, strict=True):
            own = {constant: f"{name}_{k}" for k, constant in enumerate(law.parameters, 1)}
            flows[name] = substitute(law.structure.observations[name], own)
            ranges |= {own[constant]: limits for constant, limits in law.structure.parameters.items()}
            values |= {own[constant]: value for constant, value in law.parameters.items()}
        whole = replace(structure, flows={**flows, **structure.flows}, parameters=ranges, forms={})
        if model := _refitted(whole, [record for own in runs for record in own], values, reduced.interpolation):
            yield model


def _laws(
    table: pd.DataFrame, name: str, swept: Sequence[str], tolerance: float, options: Mapping[str, Any]
) -> list[Model]:
    ranking = discover(table, kind="static", states=[name], inputs=swept, **options)
    rows, values = ranking.table, table[name]
    errors = (1 - rows["r2"]) * values.var(ddof=0) / ((values**2).mean() or 1.0)
    by_size = rows[rows["parameters"] <= rows["parameters"].iloc[0]].sort_values("parameters", kind="stable").index
    return [ranking[next((k for k in by_size if errors[k] <= share * tolerance), 0)] for share in _PRECISIONS]


def _refitted(
    structure: Structure, records: list[pd.DataFrame], values: Mapping[str, float], interpolation: str
) -> Model | None:
    problem = Problem(structure, bind(structure, records, "additive", interpolation, None, None, True))
    additive = np.zeros(len(structure.outputs), bool)
    optimum = refit(problem, problem.point(values), additive)
    optimum = confirm(problem, optimum.z, additive) if optimum.found else optimum
    return model_at(problem, optimum, 0, {"verb": "reduce", "errors": "additive"}) if optimum.found else None
