"""The standard errors of a fit, and a covariance from which plausible estimates can be drawn."""

from typing import NamedTuple

import numpy as np

from .._perturbation import perturb_estimates
from .._summary import AT_LOWER_BOUND, AT_UPPER_BOUND, NOT_DETERMINED, invert_information
from ._problem import Optimum, Problem, Stage
from ._residuals import STEP_IN_Z

_MAX_RELATIVE_SPREAD = 2.0  # of an undetermined unknown's draws: in its logarithm, or in multiples of its likely size
_PROBE_DISTANCE = 3.0  # standard deviations
_MAX_NOISE_RATIO = 2.0  # of the residuals at that distance to those at the optimum
_MAX_HALVINGS = 10
_PROBE = Stage(leashed=False, resolution=3e-3, max_passes=1)


class Uncertainty(NamedTuple):
    covariance: np.ndarray
    standard_errors: np.ndarray
    doubts: list[str]


def estimate_uncertainty(problem: Problem, optimum: Optimum, inflation: float, for_draws: bool) -> Uncertainty:
    """For each of the problem's unknowns. The variances are multiplied by `inflation`.

    With `for_draws`, the covariance of undetermined unknowns is narrowed to values that still fit the record.
    """
    z, ranges = optimum.z, problem.infer_ranges(optimum)
    low, high = ranges.T
    at_low, at_high = problem.find_active_bounds(optimum)
    inside = np.flatnonzero(problem.free & ~at_low & ~at_high)
    in_z, blind = invert_information(optimum.information[np.ix_(inside, inside)] / inflation, 10 * STEP_IN_Z)
    values = problem.values(z)
    moved = [problem.values(z + step) for step in STEP_IN_Z * np.eye(len(z))[inside]]
    slopes = (np.reshape(moved, (len(inside), len(z))) - values).T / STEP_IN_Z
    with np.errstate(over="ignore", invalid="ignore"):
        covariance = slopes @ in_z @ slopes.T

    errors = np.sqrt(np.diag(covariance).clip(0))
    # What a standard error is compared with: a positive value itself, and otherwise the change for a unit of z.
    scales = np.ones(len(z))
    scales[inside] = np.abs(slopes[inside].diagonal())
    scales = np.where((low >= 0) & (values > 0), values, scales)
    wide, overflowed = errors > scales, ~np.isfinite(errors)
    covariance[overflowed] = covariance[:, overflowed] = 0.0
    errors[at_low | at_high] = np.nan
    errors[inside[blind]] = np.inf
    errors[(at_low & np.isinf(low)) | (at_high & np.isinf(high))] = np.inf
    vague = wide & problem.find_rescaled(optimum)
    vague[inside] |= np.diag(in_z) > 1.0
    vague = (vague & (errors > problem.negligible)) | np.isinf(errors) | (errors > (high - low) / 2)
    doubts = np.select([vague, at_low, at_high], [NOT_DETERMINED, AT_LOWER_BOUND, AT_UPPER_BOUND], "")

    # A factor such as k in k*h**n may be wide only because its unit follows a well-determined exponent.
    wide[: len(problem.names)] = False
    suspects = np.intersect1d(np.flatnonzero(vague | wide), inside)
    if for_draws and len(suspects):
        covariance = _restrict_covariance(problem, optimum, covariance, suspects, scales, ranges)
    return Uncertainty(covariance, errors, doubts.tolist())


def _restrict_covariance(
    problem: Problem,
    optimum: Optimum,
    covariance: np.ndarray,
    suspects: np.ndarray,
    scales: np.ndarray,
    ranges: np.ndarray,
) -> np.ndarray:
    """Narrow each of the `suspects` until its draws, with the other unknowns following, still fit the record.

    The curvature at the optimum says nothing of distant values: a capacity of 1e9 +- 1e15 is not plausible at 1.
    """
    values, proportional = problem.values(optimum.z), optimum.proportional
    floor = _PROBE.resolution * problem.evidence.residual_scale(proportional)
    max_noise = _MAX_NOISE_RATIO * np.hypot(problem.descend(optimum.z, proportional, _PROBE).noise, floor)

    def is_plausible(change: np.ndarray) -> bool:
        draw = dict(zip(problem.unknowns, perturb_estimates(values, ranges, change).tolist(), strict=True))
        probe = problem.descend(problem.point(draw), proportional, _PROBE)
        return probe.found and bool((probe.noise <= max_noise).all())

    for index in suspects[np.argsort(-np.sqrt(covariance.diagonal().clip(0))[suspects] / scales[suspects])]:
        if (variance := covariance[index, index]) <= 0:
            continue
        deviations = covariance[index] / np.sqrt(variance)  # of all unknowns, for one standard deviation of this one
        fraction = min(_MAX_RELATIVE_SPREAD * scales[index] / deviations[index], 1.0)
        for _ in range(_MAX_HALVINGS):
            if all(is_plausible(side * _PROBE_DISTANCE * fraction * deviations) for side in (-1, 1)):
                break
            fraction /= 2
        conditional = covariance - np.outer(deviations, deviations)
        conditional[index] = conditional[:, index] = 0.0  # or rounding error could exceed the variance that is kept
        covariance = conditional + np.outer(fraction * deviations, fraction * deviations)
    return covariance
