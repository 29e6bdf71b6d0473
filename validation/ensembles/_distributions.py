"""The ways in which users say how a number varies."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...core._task import as_table

# From numbers that are uniform between 0 and 1.
Quantiles = Callable[[np.ndarray], np.ndarray]


def read_distributions(key: str, given: Mapping[str, Any] | None) -> dict[str, Quantiles]:
    return {name: read_distribution(name, value) for name, value in as_table(key, given).items()}


def read_distribution(name: str, given: Any) -> Quantiles:
    """A number; (low, high) for a uniform range; a scipy distribution; or (distribution, low, high) to truncate one."""
    if isinstance(given, numbers.Real) and math.isfinite(given):
        return lambda shares: np.full(np.shape(shares), float(given))
    if inverse := getattr(given, "ppf", None) or getattr(given, "icdf", None):
        return lambda shares: np.asarray(inverse(shares.clip(1e-15, 1 - 1e-15)), float)
    if isinstance(given, list | tuple) and len(given) == 3 and hasattr(given[0], "cdf"):
        whole, ends = read_distribution(name, given[0]), zip((-math.inf, math.inf), given[1:], strict=True)
        low, high = (usual if end is None else float(end) for usual, end in ends)
        first, last = float(given[0].cdf(np.nextafter(low, -math.inf))), float(given[0].cdf(high))
        if not first < last:
            raise ValueError(f"The distribution of {name!r} has no weight between {low:g} and {high:g}.")
        return lambda shares: whole(first + (last - first) * shares).clip(low, high)
    if isinstance(given, list | tuple) and len(given) == 2 and all(isinstance(end, numbers.Real) for end in given):
        low, high = map(float, given)
        if low <= high and math.isfinite(high - low):
            return lambda shares: low + (high - low) * shares
    raise ValueError(
        f"{name!r} is given as {given!r}. Give a number, (low, high), a scipy distribution, or "
        "(distribution, low, high)."
    )
