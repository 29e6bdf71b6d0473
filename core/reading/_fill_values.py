"""Fill values: conventional numbers, such as -9999 and 1e20, that stand for a missing value."""

import enum
import math
import re

import numpy as np
import pandas as pd

from ._cells import refuse_cell

_NINES = re.compile(r"9+(?:\.9+)?|999+0{5,}")
_INTEGER_LIMITS = (32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1)
_NEGATIVE_CODES = (-888, -999.25, -6999, -7777, -7999, -8888, -9998, -88888)
# Powers of ten, netCDF's default, runs of nines, and the largest float32 (and half of it) and float64.
_HUGE_MANTISSAS = ("1.00", "9.97", "9.99", "3.40", "1.70", "1.80")
_MIN_HUGE = 1e9
_MIN_CERTAIN_HUGE = 0.999e20
_MAX_CANDIDATES = 6


class Verdict(enum.Enum):
    DATA = enum.auto()
    FILL = enum.auto()
    AMBIGUOUS = enum.auto()


def mask_fill_values(column: pd.Series, path: object) -> pd.Series:
    """Replace fill values with NaN. Raise ValueError for one that could also be a measurement."""
    verdicts = classify_extremes(column.to_numpy(float))
    for value, verdict in verdicts.items():
        if verdict is Verdict.AMBIGUOUS:
            reason = "which may mark a missing value. If so, list it in `missing`; if not, turn `fill_values` off"
            refuse_cell(path, column, column.eq(value).idxmax(), reason)
    fill_values = [value for value, verdict in verdicts.items() if verdict is Verdict.FILL]
    return column.mask(column.isin(fill_values)) if fill_values else column


def classify_extremes(values: np.ndarray) -> dict[float, Verdict]:
    """A fill value is a conventional number that lies far outside the range of the other values."""
    others, counts = values[np.isfinite(values)], dict[float, int]()
    while len(others) and len(counts) < _MAX_CANDIDATES:
        extreme = next(filter(_is_conventional, map(float, (others.min(), others.max()))), None)
        if extreme is None:
            break
        counts[extreme] = int((others == extreme).sum())
        others = others[others != extreme]
    if sum(map(_is_huge, counts)) > 2:  # a sweep over powers of ten
        return {}
    return {value: _classify_value(value, count > 1, others) for value, count in counts.items()}


def _is_conventional(value: float) -> bool:
    is_nines = bool(_NINES.fullmatch(f"{abs(value):.7g}" if abs(value) < 1e6 else f"{abs(value):.0f}"))
    is_code = abs(value) in _INTEGER_LIMITS or value in _NEGATIVE_CODES
    return (is_nines and not 0 < value < 99) or is_code or _is_huge(value)


def _is_huge(value: float) -> bool:
    if abs(value) < _MIN_HUGE:
        return False
    is_power_of_ten = math.log10(abs(value)) % 1 == 0
    return is_power_of_ten or (abs(value) > _MIN_CERTAIN_HUGE and f"{abs(value):.2e}"[:4] in _HUGE_MANTISSAS)


def _classify_value(value: float, is_repeated: bool, others: np.ndarray) -> Verdict:
    """`ratio` is how far the other values reach towards `value`, as a fraction of it."""
    is_huge = _is_huge(value)
    ratio = (np.abs(others / value) if is_huge else others / value).max(initial=0)
    is_varied = len(np.unique(others[:: len(others) // 1000 + 1])) > 2
    if is_huge:
        is_fill = ratio < 1e-6 and not 0 < value < _MIN_CERTAIN_HUGE
        is_ambiguous = is_repeated and is_varied and ratio < (1e-2 if abs(value) > _MIN_CERTAIN_HUGE else 1e-5)
    elif -99 < value < 999:  # -9.99 and 99.9 are also common measurements
        is_fill, is_ambiguous = False, is_repeated and is_varied and ratio < 1 / 3
    elif value < 0:
        is_fill = ratio <= (10 / 99 if value == -99 else 0.5)
        is_ambiguous = ratio <= 0.5 or (is_repeated and ratio < 0.8)
    else:  # a constant or a step input may be at 999
        is_fill = is_varied and ratio < (0.5 if is_repeated or value % 1 else 0.1)
        is_ambiguous = len(others) > 0 and ratio < (0.8 if is_repeated else 0.5)
    return Verdict.FILL if is_fill else Verdict.AMBIGUOUS if is_ambiguous else Verdict.DATA
