"""Statistics over the first axis of an array of members, some of which may have failed.

A member that diverged is +inf or -inf from then on, and one that is undefined is NaN.
"""

import numpy as np

_TRANSPOSE_BLOCK = 256  # members


def compute_mean(members: np.ndarray) -> np.ndarray:
    """Over the members that are finite in each cell. Where none is, the result is not finite either."""
    with np.errstate(all="ignore"):
        mean = members.mean(axis=0)
        if (incomplete := ~np.isfinite(mean)).any():
            values = members[:, incomplete]
            finite = np.isfinite(values)
            count = finite.sum(axis=0)
            mean[incomplete] = np.where(count, values.sum(axis=0, where=finite) / count, mean[incomplete])
    return mean


def compute_moments(members: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, variance and number of the members that are finite in each cell."""
    mean, finite = compute_mean(members), np.isfinite(members)
    count = finite.sum(axis=0)
    with np.errstate(all="ignore"):
        deviations = np.subtract(members, mean, out=np.zeros_like(members), where=finite)
        return mean, np.einsum("i...,i...->...", deviations, deviations) / count, count


def compute_quantiles(members: np.ndarray, levels: np.ndarray, *, unbiased: bool = False) -> np.ndarray:
    """By (level, row, column), from (member, row, column). Infinite members count, and NaN ones do not.

    Positions are those of numpy's "linear" method or, if `unbiased`, of its "weibull" method, for which the fraction of
    the population below a quantile is its level on average.
    """
    ordered = np.empty((*members.shape[1:], len(members)))  # sorting is fastest along the last axis
    for first in range(0, len(members), _TRANSPOSE_BLOCK):
        ordered[..., first : first + _TRANSPOSE_BLOCK] = members[first : first + _TRANSPOSE_BLOCK].transpose(1, 2, 0)
    ordered.sort()
    count = np.full(ordered.shape[:2], len(members))
    incomplete = np.isnan(ordered[..., -1])
    count[incomplete] -= np.isnan(ordered[incomplete]).sum(axis=-1)
    last = np.maximum(count - 1, 0)[..., None]
    positions = (levels * (last + 2) - 1).clip(0, last) if unbiased else levels * last
    below = positions.astype(int)
    low, high = (np.take_along_axis(ordered, index, -1) for index in (below, np.minimum(below + 1, last)))
    return np.moveaxis(interpolate(low, high, positions - below), -1, 0)


def interpolate(low: np.ndarray, high: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    """Linear interpolation. Where an end is not finite, the nearer end."""
    with np.errstate(all="ignore"):
        linear = low + fraction * (high - low)
    return np.where(np.isfinite(linear), linear, np.where(fraction <= 0.5, low, high))
