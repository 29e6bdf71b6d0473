"""How well the record pins an estimate down."""

import math
from functools import lru_cache

import numpy as np

from ...core._summary import invert_information
from ..engine._regressors import SCORED
from ..transfer._dynamics import usual_basis
from ..transfer._noise import Noise
from ._estimate import PRECISION, ROUNDING, Estimate

TOO_PLAIN = "the inputs vary too little, or too much alike, to tell the coefficients apart"


def covariance_of(estimate: Estimate, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
    """Of the free parameters, and which of them lie along directions that hold no information.

    Where the fit did not allow for `noise`, this is the sandwich estimate.
    """
    (inverse, blind), count = estimate.inverse, estimate.sums[0]
    variance = estimate.innovation_variance
    if noise != estimate.noise:
        middle = estimate.evaluated(noise=noise.colouring)[:-1, :-1][estimate.free][:, estimate.free]
        variance = noise.squares(estimate.residuals_by_piece()) / count
        middle += estimate.prior_information * (estimate.innovation_variance / (variance + ROUNDING))
        inverse = inverse @ middle @ inverse
    return inverse * (variance * count / max(count - estimate.size, 1)), blind


def limit_deviations(root: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """A matrix M such that the norm of each row of `root @ M`, a standard deviation, is within its entry in `limits`.

    This conditions the normal distribution on a pseudo-observation of each such variable, so the others lose only
    the variance that they share with it.
    """
    transform = np.eye(root.shape[1])
    for row, limit in zip(root, limits, strict=True):
        if (deviation := np.linalg.norm(current := row @ transform)) > limit:
            direction = current / deviation
            transform -= (1 - limit / deviation) * np.outer(transform @ direction, direction)
    return transform


def yic(estimate: Estimate) -> float:
    """Young's criterion: the logs of the unexplained share and of the coefficients' mean squared relative error."""
    signals, logarithmic = estimate.estimator.signals, estimate.estimator.constraints.poles != "any"
    (n, m, _), (inverse, blind) = estimate.order, estimate.inverse
    slopes, constants = _to_usual(n, m, len(signals.u), signals.clock is None, logarithmic)
    squares, slopes = (slopes @ estimate.theta + constants) ** 2, slopes[:, estimate.free]
    if logarithmic:
        squares[:n] = 1.0
    pairs = [
        pair
        for pair in zip(((slopes @ inverse) * slopes).sum(axis=1).tolist(), squares.tolist(), strict=True)
        if pair[0] > 0
    ]
    if blind.any() or not pairs or not all(square for _, square in pairs):
        return math.inf
    relative = estimate.innovation_variance * sum(variance / square for variance, square in pairs) / len(pairs)
    return math.log(
        estimate.error / (signals.compute_variance_from(estimate.problem.spans[:, SCORED]) or 1.0)
    ) + math.log(relative)


@lru_cache(maxsize=256)
def _to_usual(
    n: int, m: tuple[int, ...], signals: int, discrete: bool, logarithmic: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and constants that turn a fit's parameters into the coefficients of `den` and `num`."""
    slopes, constants = np.zeros((n + sum(m), n + signals + sum(m) + 1)), np.zeros(n + sum(m))
    den = usual_basis(n + 1, n, float(discrete))[1:]
    slopes[:n, :n], constants[:n], row = np.eye(n) if logarithmic else den[:, :n], den[:, n], n
    for count in m:
        slopes[row : row + count, row + signals : row + signals + count] = usual_basis(count, n, float(discrete))
        row += count
    return slopes, constants


def unidentifiable(estimate: Estimate, inflation: float) -> str | None:
    """Why the record cannot identify this order, if it cannot. Variances are multiplied by `inflation`.

    A slow mode that is only poorly known is no such reason: it is reported as undetermined.
    """
    (n, m, _), (inverse, blind), free = estimate.order, estimate.inverse, estimate.free
    constraints, poles = estimate.estimator.constraints, int(np.count_nonzero(free[:n]))
    if blind.any():
        linear = np.flatnonzero(free)
        linear = linear[linear >= n + len(estimate.problem.u)]
        if invert_information(estimate.products[linear][:, linear], PRECISION)[1].any():
            return TOO_PLAIN
    if constraints.poles != "any":
        fastest = (estimate.theta[:n] >= estimate.problem.high[:n])[free[:n]]
        return "a store is too fast to show at this sampling" if fastest.any() else None
    scale, a = inflation * estimate.innovation_variance, estimate.theta[n - poles : n].tolist()
    loose = [scale * variance > value**2 for variance, value in zip(inverse.diagonal().tolist(), a, strict=False)]
    wasted = any(loose[1:]) or (poles == n > 1 and min(m) > 1 and loose[0] and _slowest_cancels(estimate, inflation))
    if (constraints.stable and wasted) or blind[:poles].any():
        cancels = max(m) > 1
        return (
            "a pole nearly cancels a zero, so it could lie anywhere" if cancels else "a pole has no effect that shows"
        )
    return None


def _slowest_cancels(estimate: Estimate, inflation: float) -> bool:
    """Whether for every input the slowest zero, near b[0]/b[1], could be at the slowest pole, near a[0]/a[1]."""
    theta, first = estimate.theta, estimate.order.n + len(estimate.problem.u)
    for count in estimate.order.m:
        slopes = np.zeros(len(theta))
        slopes[[0, 1, first, first + 1]] = -theta[first + 1], theta[first], theta[1], -theta[0]
        gap, slopes = theta[first] * theta[1] - theta[first + 1] * theta[0], slopes[estimate.free]
        if gap**2 > 4 * inflation * estimate.innovation_variance * (slopes @ estimate.inverse[0] @ slopes):
            return False
        first += count
    return True
