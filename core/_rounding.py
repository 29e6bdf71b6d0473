"""The significant digits with which printed values reproduce a model."""

from collections.abc import Callable, Mapping
from itertools import batched

import numpy as np
import pandas as pd

MIN_DIGITS = 4
MAX_DIGITS = 17  # identifies any double
UNCHECKED_DIGITS = 12  # for a value whose effect cannot be measured, because the model has no training record
_BATCH_SIZE = 15  # with the unrounded values, one batch fills the solver's 16 lanes
_RUN_TOLERANCE = 1e-3  # the largest total change in a simulated signal, as a fraction of its range


def round_to_digits(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def count_digits(value: float, max_error: float) -> int:
    """The fewest significant digits, from MIN_DIGITS, that change `value` by at most `max_error`."""
    candidates = range(MIN_DIGITS, MAX_DIGITS)
    return next((n for n in candidates if abs(round_to_digits(value, n) - value) <= max_error), MAX_DIGITS)


def count_digits_by_simulation(
    values: Mapping[str, float], simulate: Callable[[pd.DataFrame], np.ndarray]
) -> dict[str, int]:
    """The fewest significant digits of each value that leave a simulation unchanged.

    `simulate` maps a table with one set of `values` in each row to an array by (row, time, signal), in which each
    signal is divided by its range. Values are rounded one at a time, so the result does not rely on errors that cancel.
    """
    digits, pending = dict.fromkeys(values, MIN_DIGITS), list(values)
    while pending := [name for name in pending if round_to_digits(values[name], digits[name]) != values[name]]:
        inaccurate = []
        for names in batched(pending, _BATCH_SIZE, strict=False):
            variants = [{**values, name: round_to_digits(values[name], digits[name])} for name in names]
            runs = simulate(pd.DataFrame([dict(values), *variants]))
            defined = np.isfinite(runs[0])
            errors = np.abs(runs[1:, defined] - runs[0, defined]).max(axis=1, initial=0)
            accurate = errors <= _RUN_TOLERANCE / len(values)  # False for a run that became NaN
            inaccurate += [name for name, passed in zip(names, accurate, strict=True) if not passed]
        pending = inaccurate
        digits |= {name: digits[name] + 1 for name in pending}
    return digits
