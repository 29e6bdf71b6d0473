"""How normal deviations from a fit's covariance become sets of estimates."""

import numpy as np

_MAX_LOG_FACTOR = 50.0


def perturb_estimates(values: np.ndarray, ranges: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """The values, moved by each row of `changes` and clipped to `ranges`, which has a row (low, high) for each.

    A value that cannot be negative is moved on a logarithmic scale.
    """
    low, high = ranges.T
    logarithmic = (low >= 0) & (values > 0)
    factors = np.exp((changes / np.where(logarithmic, values, 1.0)).clip(-_MAX_LOG_FACTOR, _MAX_LOG_FACTOR))
    return np.where(logarithmic, values * factors, values + changes).clip(low, high)
