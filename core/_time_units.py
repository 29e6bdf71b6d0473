"""The check that a record counts time in the unit of a model's rates."""

import re

import numpy as np
import pandas as pd

from ._records import elapsed, times_or_rows
from ._samples import Samples

_UNITS = ("second", "minute", "hour", "day", "week", "month", "year")
_ABBREVIATIONS = {"sec": "second", "min": "minute", "hr": "hour", "doy": "day", "yr": "year"}
_SYMBOLS = {"s": "second", "h": "hour", "d": "day"}  # only as a suffix, as in "time (h)"
_MAX_SPACING_RATIO = 3


def get_time_unit(index: pd.Index, stated: str | None = None) -> str | None:
    """Dates and durations count in days. Numbers have the `stated` unit, or one that the index's name holds."""
    if index.dtype.kind not in "iuf":
        return "day"
    words = re.findall("[a-z]+", f"{index.name} {stated or ''}".lower())
    units = [_ABBREVIATIONS.get(word.removesuffix("s"), word.removesuffix("s")) for word in words]
    return next((unit for unit in [*units, *map(_SYMBOLS.get, words[1:])] if unit in _UNITS), None)


def check_time_unit(training: Samples, frame: pd.DataFrame) -> None:
    """Raise unless rates that were fitted to `training` can be applied to the times of `frame`."""
    training_index, index = training.frames[0].index, frame.index
    expected = get_time_unit(training_index, training.units.get(str(training_index.name)))
    actual = get_time_unit(index, frame.attrs.get("units", {}).get(str(index.name)))
    is_numeric = index.dtype.kind in "iuf"
    if expected == actual or index.inferred_type in ("string", "mixed"):
        return
    if expected and actual:
        cause = f"The model's rates are per {expected}, but the record's times count in {actual}s."
        raise ValueError(f"{cause} Index the record in {expected}s, as the training record was.")
    if not is_numeric:
        raise ValueError(
            "The record's dates or durations count in days, but the model was fitted to numeric times of unknown unit. "
            "Index the record as the training record was, or name that record's index 'day' and fit again."
        )
    if isinstance(training.origin, pd.Timestamp) and index.name is None and not _resembles_days(training, index):
        raise ValueError(
            f"The model was fitted to dates, so its rates are per day, but the record's times ({index[0]}, "
            f"{index[1]}, ...) may have another unit. Index it by dates, or confirm days with .rename_axis('day')."
        )


def _resembles_days(training: Samples, index: pd.Index) -> bool:
    """Whether unnamed numbers are spaced as the dated training rows are, and are not calendar years."""
    if len(index) < 2 or index.hasnans:
        return True
    days = np.unique(elapsed(times_or_rows(training.frames[0]), training.origin))
    ratio = np.median(np.abs(np.diff(index))) / np.median(np.diff(days)) if len(days) > 1 else 1.0
    are_rows = isinstance(index, pd.RangeIndex) and index.step == 1
    are_years = abs(index.min() - pd.Timestamp(training.origin).year) < 200 and index.max() < 3000
    return not are_years and not (are_rows and not 1 / _MAX_SPACING_RATIO < ratio < _MAX_SPACING_RATIO)
