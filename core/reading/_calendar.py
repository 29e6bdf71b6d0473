"""Dates from numbers: packed into one column, as in 202403311200, or spread over several."""

import datetime
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

_RANGES = {
    "year": (1, 9999),
    "month": (1, 12),
    "day": (1, 31),
    "day_of_year": (1, 366),
    "hour": (0, 24),
    "minute": (0, 59),
    "second": (0, 60),
}
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
_FIELDS = {"Y": ("year", 4), "y": ("year", 2), "m": ("month", 2), "d": ("day", 2), "j": ("day_of_year", 3)}
_FIELDS |= {"H": ("hour", 2), "M": ("minute", 2), "S": ("second", 2)}
# By digit count: the layout in strftime's letters, and the plausible years. The ranges for 7 and 10 digits
# exclude Julian days and most Unix times.
_PACKED_LAYOUTS = {
    6: ("Ym", 1600, 2399),
    7: ("Yj", 1800, 2199),
    8: ("Ymd", 1500, 2499),
    10: ("YmdH", 1800, 2199),
    12: ("YmdHM", 1500, 2499),
    14: ("YmdHMS", 1500, 2499),
}
_MIN_VALID_FRACTION = 0.65
_DATE_NAME = re.compile(r"(?i:date|datum|fecha|month|monat|yymm|mmdd|ddmm)")
_ELAPSED_NAME = re.compile(r"(?i:[\s_(\[](?:[mun]?s|sec|seconds|min|minutes|h|hours|d|days|yr|years)[)\]]?$)")


def is_valid_part(part: str, values: pd.Series) -> pd.Series:
    low, high = _RANGES[part]
    return values.between(low, high) & ((values % 1 == 0) | (part in _SECONDS))


def sum_clock_parts(parts: Mapping[str, pd.Series]) -> pd.Series:
    """The hours, minutes and seconds among `parts`, as a timedelta. NaT where one is out of range."""
    seconds = sum(
        parts[part].where(is_valid_part(part, parts[part])) * _SECONDS[part] for part in parts.keys() & _SECONDS
    )
    return pd.to_timedelta(np.round(seconds * 1000), unit="ms").dt.as_unit("us")


def assemble_dates(parts: Mapping[str, pd.Series]) -> pd.Series:
    """Dates from a year and any finer parts, keyed as `_RANGES` is. NaT where they are not a date."""
    date_parts = {part: values for part, values in parts.items() if part not in _SECONDS}
    is_valid = np.logical_and.reduce([is_valid_part(part, values) for part, values in date_parts.items()])
    offsets = {part: np.where(is_valid, values, 1).astype(np.int64) - 1 for part, values in date_parts.items()}
    periods = np.datetime64("0001") + offsets["year"].astype("timedelta64[Y]")
    if "month" in offsets:
        periods = periods + offsets["month"].astype("timedelta64[M]")
    days = periods + np.asarray(offsets.get("day", offsets.get("day_of_year", 0))).astype("timedelta64[D]")
    is_valid &= days.astype(periods.dtype) == periods  # 30 February overflows its month
    dates = pd.Series(days.astype("datetime64[us]"), parts["year"].index).where(is_valid)
    return dates + sum_clock_parts(parts) if len(date_parts) < len(parts) else dates


def unpack_dates(numbers: pd.Series, dayfirst: bool | None = None, path: object = None) -> pd.Series | None:
    """Dates if most numbers are packed dates, with NaT for the others; otherwise None.

    As numbers, 20200131 and 20200201 would be 70 apart.
    """
    name, typical = str(numbers.name), numbers.iloc[len(numbers) // 2]
    if 1 < typical < 13 and _DATE_NAME.search(name):  # 03.2024
        years = (numbers % 1 * 10_000).round(6)
        months = assemble_dates({"year": years.where(years.between(1800, 2199)), "month": numbers // 1})
        return None if months.hasnans else months
    if not 1000 <= typical < 1e14 or _ELAPSED_NAME.search(name):
        return None
    if typical < 10_000:
        return _unpack_dotted_months(numbers) if 0 < typical % 1 < 0.125 else None
    dates = None
    if layout := _PACKED_LAYOUTS.get(len(str(int(typical)))):
        fields, first_year, last_year = layout
        if first_year <= int(str(typical)[:4]) <= last_year:
            dates = _unpack_layout(numbers, fields)
    may_be_reordered = (dates is None or dates.hasnans) and _DATE_NAME.search(name) and 1e5 <= numbers.max() < 1e8
    if may_be_reordered and (reordered := _unpack_other_orders(numbers, dayfirst, path)) is not None:
        return reordered
    return dates if dates is not None and dates.count() >= _MIN_VALID_FRACTION * len(dates) else None


def _unpack_layout(numbers: pd.Series, fields: str) -> pd.Series:
    parts, remainder = {}, numbers
    for field in reversed(fields):
        part, digit_count = _FIELDS[field]
        remainder, parts[part] = divmod(remainder, 10**digit_count)
    if "y" in fields:
        parts["year"] = expand_years(parts["year"])
    return assemble_dates(parts).where((remainder == 0) & (numbers % 1 == 0) & (parts["year"] >= 1000))


def expand_years(years: pd.Series) -> pd.Series:
    """A year of two digits is the latest such year that is not in the future."""
    now = datetime.date.today().year
    return years.where(years > 99, now - (now - years) % 100)


def _unpack_dotted_months(numbers: pd.Series) -> pd.Series | None:
    """1990.01 to 1990.12 followed by 1991.01 are months, not decimal years."""
    years, months = numbers // 1, (numbers % 1 * 100).round(6)
    if not is_valid_part("month", months).all():
        return None
    is_monthly = years.nunique() > 1 and months.nunique() > 3 and len(numbers) > years.nunique()
    return assemble_dates({"year": years, "month": months}) if is_monthly else None


def _unpack_other_orders(numbers: pd.Series, dayfirst: bool | None, path: object) -> pd.Series | None:
    """For a column that is named as dates: 240331, 310324, 03312024 and the like."""
    year = "y" if numbers.max() < 1e6 else "Y"
    layouts = {None: ["ymd"] * (year == "y") + [f"dm{year}", f"md{year}"], True: [f"dm{year}"], False: [f"md{year}"]}
    readings = [_unpack_layout(numbers, fields) for fields in layouts[dayfirst]]
    readings = [dates for dates in readings if not dates.hasnans]
    readings = [dates for dates in readings if dates.is_monotonic_increasing] or readings
    if any(not dates.equals(readings[0]) for dates in readings[1:]):
        raise ValueError(
            f"{path}: dates such as {numbers.iloc[0]} can be read in more than one order. Say with `dayfirst` whether "
            "the day or the month is first, or write them as 2024-03-31."
        )
    return readings[0] if readings else None
