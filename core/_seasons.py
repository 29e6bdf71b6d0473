"""Periods of a system's history, and the seasonal mean that a forecast of one should beat."""

from itertools import pairwise

import numpy as np
import pandas as pd

from ._records import DAYS_IN_YEAR, times_or_rows
from ._samples import POINTWISE, Samples
from ._scores import comparable
from ._time_units import get_time_unit

_PER_YEAR = {
    "second": 86_400 * DAYS_IN_YEAR,
    "minute": 1440 * DAYS_IN_YEAR,
    "hour": 24 * DAYS_IN_YEAR,
    "day": DAYS_IN_YEAR,
    "week": DAYS_IN_YEAR / 7,
    "month": 12,
    "year": 1,
}
_HALF_MONTH = 1 / 24


def are_periods(samples: Samples) -> bool:
    """Several records are periods, unless they are replicates: with no drivers, and over the same times."""
    spans = sorted((piece.times[0], piece.times[-1]) for piece in samples.pieces)
    several = len(samples.frames) > 1 and samples.interpolation != POINTWISE and not samples.segment
    return several and (bool(samples.inputs) or all(a[1] <= b[0] for a, b in pairwise(spans)))


def year_length(index: pd.Index) -> float | None:
    """In the unit of time: known for dates, and for an index whose name starts with a unit or ends in one."""
    return _PER_YEAR[unit] if (unit := get_time_unit(index)) else None


def seasonal_mean(
    training: Samples, target: Samples, name: str, errors: str = "additive", limit: float | None = None
) -> np.ndarray:
    """For each row of `target`, the mean of the training values within half a month of its time of year.

    With proportional errors the mean is geometric. Where the length of a year is unknown, it is of all values.
    """
    values = training.record[name].to_numpy()
    errors = "additive" if limit is None and (values < 0).any() else errors
    values, known, wanted = comparable(values, values, errors, limit)[0], _phases(training), _phases(target)
    seen = ~np.isnan(values)
    if known is None or wanted is None:
        means = np.full(len(target.index), values[seen].mean())
    else:
        order = np.argsort(known[seen])
        known, values = known[seen][order], values[seen][order]
        around = np.concatenate([known - 1, known, known + 1])
        totals = np.cumsum([0.0, *np.tile(values, 3)])
        first, end = np.searchsorted(around, [known - _HALF_MONTH, known + _HALF_MONTH])
        means = np.interp(wanted, known, (totals[end] - totals[first]) / (end - first), period=1)
    return means if errors == "additive" else np.exp(means)


def _phases(samples: Samples) -> np.ndarray | None:
    phases = []
    for index in map(times_or_rows, samples.frames):
        if (length := year_length(index)) is None:
            return None
        phases.append(np.asarray(index.day_of_year if isinstance(index, pd.DatetimeIndex) else index) / length % 1)
    return np.concatenate(phases)
