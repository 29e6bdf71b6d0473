"""A smooth curve through samples, with its slope."""

from functools import lru_cache

import numpy as np

_REACHES = 0.4, 1.0, 3.0, 12.0, 48.0  # of the covariance, in usual spacings
_NOISES = np.geomspace(1e-13, 1e3, 49)[:, None]  # variances, relative to the curve's


def smoothed(times: np.ndarray, values: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the likeliest Matern 7/2 process. It interpolates exact samples, and is flat through pure noise."""
    if len(times) < 3 or not np.ptp(values):
        return np.full(len(grid), values.mean() if len(values) else 0.0), np.zeros(len(grid))
    spacing, centred, best = np.median(np.diff(times)), values - values.mean(), (np.inf, 0.0, values)
    for reach in _REACHES:
        strengths, directions = _spectrum(((times - times[0]) / (spacing * reach)).round(11).tobytes())
        parts, variances = directions.T @ centred, strengths + _NOISES
        costs = len(times) * np.log((parts**2 / variances).sum(axis=1)) + np.log(variances).sum(axis=1)
        if costs.min() < best[0]:
            best = costs.min(), spacing * reach, directions @ (parts / variances[costs.argmin()])
    _, length, weights = best
    signed = (grid[:, None] - times) / length
    gap = np.abs(signed)
    slopes = -signed * (3 + gap * (3 + gap)) / 15 * np.exp(-gap) / length
    return values.mean() + _covariance(gap) @ weights, slopes @ weights


def _covariance(gap: np.ndarray) -> np.ndarray:
    return (1 + gap * (1 + gap * (0.4 + gap / 15))) * np.exp(-gap)


@lru_cache(maxsize=40)
def _spectrum(scaled_times: bytes) -> tuple[np.ndarray, np.ndarray]:
    times = np.frombuffer(scaled_times)
    strengths, directions = np.linalg.eigh(_covariance(np.abs(times[:, None] - times)))
    return strengths.clip(0), directions
