"""Noise-variance ratios by maximum likelihood."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..engine._kalman import System
from ._filtering import Pass

_DIFFERENCE = 1e-5
_HOPELESS = 200.0  # in deviance
_ROUGHEST = 1e7  # times the ratio at which a walk has a degree of freedom in every row


class Group(NamedTuple):
    """States that share one ratio."""

    states: Sequence[int]
    order: int  # 1 for a random walk, 2 for an integrated one
    given: float | None = None


class Shape(NamedTuple):
    """Another number that the system depends on."""

    start: float
    low: float
    high: float
    error: float  # roughly, the standard error of its estimate


class Optimum(NamedTuple):
    ratios: np.ndarray  # by group
    shapes: tuple[float, ...]
    deviance: float


def with_ratios(system: System, groups: Sequence[Group], ratios: Sequence[float] | np.ndarray) -> System:
    by_state = np.ones(len(system.ratios))
    for group, ratio in zip(groups, ratios, strict=True):
        by_state[group.states] = ratio
    return system._replace(ratios=by_state)


def maximise(
    build: Callable[[tuple[float, ...]], System],
    y: np.ndarray,
    groups: Sequence[Group],
    shapes: Sequence[Shape] = (),
    near: np.ndarray | None = None,
    tolerance: float = 1e-3,
) -> Optimum:
    """Quasi-Newton descent, from ratios that are `near` or else from the best of a scan. `tolerance` is in deviance.

    A ratio is unit*(exp(z) - 1), where the unit is worth one degree of freedom. So it can reach zero, and leave it.
    """
    build, values = lru_cache(maxsize=1)(build), tuple(shape.start for shape in shapes)
    ratios = np.array([group.given or 0.0 for group in groups])

    def run(values: tuple[float, ...], ratios: np.ndarray, scores: bool = False) -> Pass:
        return Pass(with_ratios(build(values), groups, ratios), y, scores=scores)

    def by_group(slopes: np.ndarray) -> np.ndarray:
        return np.array([slopes[group.states].sum() for group in groups])

    steady = run(values, ratios, True)
    freedoms = by_group(steady.smooth()[2])
    free = np.flatnonzero([group.given is None for group in groups] & (freedoms > 0) if groups else [])
    best = Optimum(ratios, values, steady.deviance())
    if not len(free) and not shapes:
        return best
    units, orders = 1 / freedoms[free], np.array([group.order for group in groups])[free]
    tops = 2 * orders * math.log(len(y)) + math.log(_ROUGHEST)

    def ratios_at(z: np.ndarray) -> np.ndarray:
        changed = ratios.copy()
        changed[free] = units * np.expm1(z)
        return changed

    if near is None:
        z, least, last = 0.0 * orders, best.deviance, math.inf
        for power in range(math.ceil(math.log(len(y), 4)), 0, -1):  # of 4, in degrees of freedom
            deviance = run(values, ratios_at(tried := 2 * orders * power * math.log(4))).deviance()
            z, least = (tried, deviance) if deviance < least else (z, least)
            if deviance > last > least + _HOPELESS:
                break
            last = deviance
    else:
        z = np.minimum(np.log1p(near[free] / units), tops)
    # The deviance curves in z about as much as the walk has degrees of freedom, so this makes its bowl round.
    scales = np.r_[np.sqrt(np.minimum(np.exp(z / (2 * orders)), len(y)) / 3), [1.4 / s.error for s in shapes]]

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best
        point = scaled / scales
        here, values = ratios_at(point[: len(free)]), tuple(point[len(free) :].tolist())
        fit = run(values, here, True)
        deviance, slopes = fit.deviance(), list(by_group(fit.smooth()[1])[free] * (here[free] + units))
        for k in range(len(values)):
            moved = (*values[:k], values[k] + _DIFFERENCE, *values[k + 1 :])
            slopes.append((run(moved, here).deviance() - deviance) / _DIFFERENCE)
        best = Optimum(here, values, deviance) if deviance < best.deviance else best
        return deviance, np.array(slopes) / scales

    from scipy.optimize import fmin_l_bfgs_b

    limits = np.array([*((0.0, top) for top in tops), *((s.low, s.high) for s in shapes)]) * scales[:, None]
    start = np.r_[z, values] * scales
    fmin_l_bfgs_b(objective, start, bounds=limits.tolist(), factr=1e4, pgtol=math.sqrt(tolerance) / 3, maxfun=150)
    return best
