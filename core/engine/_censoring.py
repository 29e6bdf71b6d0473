"""The likelihood of observations that are only known to lie below a limit (Tobin 1958)."""

import math

import numpy as np

from .._compiled import kernel

_ASYMPTOTIC = 30.0  # erfc underflows soon after


@kernel
def tail(excess: float) -> tuple[float, float, float]:
    """-log P(below the limit) for a simulation `excess` standard deviations above it, and two derivatives."""
    if excess > _ASYMPTOTIC:
        slope = excess + 1.0 / excess
        return excess**2 / 2 + math.log(slope * math.sqrt(2 * math.pi)), slope, 1.0
    chance = math.erfc(excess / math.sqrt(2.0)) / 2
    slope = math.exp(-(excess**2) / 2) / (math.sqrt(2 * math.pi) * chance)
    return -math.log(chance), slope, slope * (slope - excess)


@kernel
def likeliest_precision(censored: np.ndarray, count: float, squares: float) -> float:
    """1/sigma, given the residuals at the limit, and the count and sum of squares of the others.

    The cost is convex in it (Olsen 1978), so Newton's method serves.
    """
    excess = 0.0
    for residual in censored:
        excess += max(residual, 0.0) ** 2
    precision = math.sqrt(count / (squares + excess))
    for _ in range(20):
        gradient, hessian = squares * precision - count / precision, squares + count / precision**2
        for residual in censored:
            _cost, slope, curvature = tail(residual * precision)
            gradient += residual * slope
            hessian += residual**2 * curvature
        step = min(gradient / hessian, precision / 2)
        precision -= step
        if abs(step) < 1e-5 * precision:
            break
    return precision
