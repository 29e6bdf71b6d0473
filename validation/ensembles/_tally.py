"""Summaries of more members than memory could hold."""

import numpy as np

from ...core._member_statistics import compute_moments, compute_quantiles, interpolate

_TAIL = np.array([1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 0.025])
LEVELS = np.unique(np.r_[np.arange(101) / 100, _TAIL, 1 - _TAIL].round(6))


class Tally:
    """Exact means and variances. Quantiles are the means of each chunk's, and the extremes are exact."""

    def __init__(self, values: np.ndarray) -> None:
        self.mean, self.variance, self._finite_count = compute_moments(values)
        self._table = compute_quantiles(values, LEVELS, unbiased=True)
        self._defined_count = (~np.isnan(values)).sum(axis=0)

    @np.errstate(all="ignore")
    def merge(self, other: Tally) -> None:
        self._finite_count += other._finite_count
        weight = other._finite_count / np.maximum(self._finite_count, 1)
        between = np.nan_to_num(weight * (1 - weight) * (other.mean - self.mean) ** 2)
        self.variance = _average(self.variance, other.variance, weight) + between
        self.mean = _average(self.mean, other.mean, weight)

        self._defined_count += other._defined_count
        ends = np.fmin(self._table[0], other._table[0]), np.fmax(self._table[-1], other._table[-1])
        self._table = _average(self._table, other._table, other._defined_count / np.maximum(self._defined_count, 1))
        self._table[0], self._table[-1] = ends

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        above = np.searchsorted(LEVELS, levels).clip(1, len(LEVELS) - 1)
        fractions = (levels - LEVELS[above - 1]) / (LEVELS[above] - LEVELS[above - 1])
        return interpolate(self._table[above - 1], self._table[above], fractions[:, None, None])


def _average(first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """With `weight` on `second`. A value with no weight has no effect, even if it is not finite."""
    return np.select([weight == 0, weight == 1], [first, second], (1 - weight) * first + weight * second)
