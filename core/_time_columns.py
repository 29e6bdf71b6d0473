"""Evidence that a column holds time: its name, its dtype and its values."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

_TIME_WORDS = (
    r"(?:time|date|datetime|timestamp|year|yr|month|week|day|hour|minute|second)s?"
    r"|doy|datum|jahr|zeit|fecha|año|tiempo|année|annee|jaar"
)
_TIME_HEADER = re.compile(
    rf"(?:t|(?i:{_TIME_WORDS}|date[ _/-]time|day[ _]of[ _]year))"
    rf"(?:\s*[(\[].*|_(?:s|min|h|d|{_TIME_WORDS}))?"
)
_TIME_WORD = re.compile(rf"{_TIME_WORDS}|elapsed|generations?|season|hrs|secs?|mins|epoch|jd|mjd")
_ROW_NUMBER_HEADER = re.compile(
    r"(?i:(?:(?:row|obs|sample|record)[ _.]?)?(?:id|no\.?|nr\.?|num|number)"
    r"|#|index|row|rownames|obs|observation|sample|record|level_0|unnamed: 0)"
)
_DATE_PREFIX = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d|\d{4}[-/]\d\d$|\d\d?[-/.]\w{1,3}[-/.]\d\d|(?:\d\d? )?[A-Z][a-z]{2,8} (?:\d\d?, )?\d{4}$"
    r"|\d\d?:\d\d"
)
_YEAR_RANGE = (1700, 2100)


@lru_cache(maxsize=1024)
def is_time_header(name: str) -> bool:
    """Whether the name alone means time, as "Year" and "time (h)" do. A capital T is more often temperature."""
    return bool(_TIME_HEADER.fullmatch(name))


@lru_cache(maxsize=1024)
def has_time_word(name: str) -> bool:
    """True for "census_year" and "SampleDate", but also for a measurement such as "day_length"."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.split(r"[(\[/]|_per_| per ", name)[0]))
    return any(_TIME_WORD.fullmatch(word.lower()) for word in words)


def is_row_number_header(name: str) -> bool:
    return bool(_ROW_NUMBER_HEADER.fullmatch(name))


def find_time_columns(frame: pd.DataFrame) -> list[pd.Series]:
    """The columns that could be time. The first row rules out most, which saves creating a Series for each."""
    (first_row,), (low, high) = frame.iloc[:1].to_numpy(object), _YEAR_RANGE
    candidates = [
        frame.iloc[:, position]
        for position, (name, value) in enumerate(zip(frame.columns.tolist(), first_row, strict=True))
        if is_time_header(str(name))
        or has_time_word(str(name))
        or not (isinstance(value, int | float) and (value < low or value > high))
    ]
    return list(filter(could_be_time, candidates))


def could_be_time(column: pd.Series) -> bool:
    """Whether the name, the dtype or the values suggest time. A constant column cannot be time."""
    name, kind = str(column.name), column.dtype.kind
    if is_time_header(name) or kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return _has_variation(column)
    if kind not in "iuf":
        return bool(_DATE_PREFIX.match(str(next(iter(column.dropna()), "")))) and _has_variation(column)
    values = column.to_numpy(float, na_value=np.nan)
    if not has_time_word(name) and not _are_calendar_years(values):
        return False
    # Sorting a DataFrame by another column leaves the original order in its index.
    return _is_monotonic(values) or _is_monotonic(values[np.argsort(column.index, kind="stable")])


def _has_variation(column: pd.Series) -> bool:
    return len(column) == 1 or column.iloc[:2].nunique() > 1 or column.nunique() > 1


def _are_calendar_years(values: np.ndarray) -> bool:
    low, high = _YEAR_RANGE
    return len(values) > 2 and low <= values[0] <= high and bool(((values.clip(low, high) // 1) == values).all())


def _is_monotonic(values: np.ndarray) -> bool:
    """Strictly, in either direction, ignoring NaN."""
    steps = np.diff(values[np.isfinite(values)])
    return len(steps) > 0 and bool((steps > 0).all() or (steps < 0).all())
