"""Refitting a model with one estimate held."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..core._ode import Model
from ..core.engine._estimation import confirm
from ..core.engine._evidence import Evidence
from ..core.engine._problem import Problem

# From a name, its value and a start, to the rise in deviance and the best values.
Refitter = Callable[[str, float, Mapping[str, float]], tuple[float, dict[str, float]]]


def refitter_for(model: Any) -> Refitter:
    return _for_equations(model) if isinstance(model, Model) else _for_transfer_function(model)


def _for_equations(model: Model) -> Refitter:
    fit, structure = model._summary, model.structure
    proportional = np.array([fit.errors[name] != "additive" for name in fit.samples.outputs])
    evidence = Evidence(
        fit.samples, "auto" if proportional.any() else "additive", structure.anchored, fit.limits, False
    )
    problem = Problem(structure, evidence, fit.separate(model.parameters))
    least = confirm(problem, problem.point({**model.parameters, **fit.estimates}), proportional).deviance
    independent = fit.observations / fit.memory
    scale = max(independent - problem.size, 1) / independent / fit.memory

    def refit(name: str, value: float, start: Mapping[str, float]) -> tuple[float, dict[str, float]]:
        held = problem.holding(name, value)
        optimum = confirm(held, held.point({**model.parameters, **start, name: value}), proportional)
        return ((optimum.deviance - least) * scale if optimum.found else math.inf), held.named_values(optimum.z)

    return refit


def _for_transfer_function(model: Any) -> Refitter:
    """By least squares on the innovations, with the noise model held."""
    from scipy.optimize import least_squares

    fit, names = model.fit, list(model.fit.estimates)
    centre, errors = np.array(list(fit.estimates.values())), np.array(list(fit.standard_errors.values()))
    units = np.where(np.isfinite(errors) & (errors > 0), errors, np.abs(centre) + 1e-12)
    low, high = (np.array([model._range(name) for name in names]).T - centre) / units
    observed, samples = model.observed.to_numpy()[:, 0], fit.samples
    rows = [own[~np.isnan(observed[own])] for own in map(samples.positions, samples.pieces)]

    def innovations(points: np.ndarray) -> np.ndarray:
        runs = model._run(samples, {}, pd.DataFrame(centre + points * units, columns=names)).members[:, :, 0]
        misses = np.nan_to_num(observed - runs, nan=1e30).clip(-1e30, 1e30)
        return np.array([np.concatenate([model.noise.innovations(miss[own]) for own in rows]) for miss in misses])

    least = innovations(np.zeros((1, len(names))))[0]

    def refit(name: str, value: float, start: Mapping[str, float]) -> tuple[float, dict[str, float]]:
        point = (np.array([value if own == name else start[own] for own in names]) - centre) / units
        free = np.array(names) != name

        def at(z: np.ndarray, steps: Any = 0.0) -> np.ndarray:
            point[free] = z
            return innovations(np.atleast_2d(point + steps))

        def slopes(z: np.ndarray) -> np.ndarray:
            moved = at(z, np.vstack([0 * point, 1e-4 * np.eye(len(point))[free]]))
            return (moved[1:] - moved[0]).T / 1e-4

        z = point[free].clip(low[free], high[free])
        if free.any():
            z = least_squares(
                lambda z: at(z)[0], z, slopes, (low[free], high[free]), ftol=1e-3 / len(least), max_nfev=25
            ).x
        squares = float(np.sum(at(z) ** 2))
        rise = (len(least) - len(names)) * math.log(squares / float(least @ least))
        return rise, dict(zip(names, (centre + point * units).tolist(), strict=True))

    return refit
