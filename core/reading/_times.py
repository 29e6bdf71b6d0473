"""The time of each row: which columns hold it, and its value."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd

from .._messages import listing
from .._time_columns import could_be_time, is_row_number_header, is_time_header
from ._calendar import assemble_dates, expand_years, is_valid_part, sum_clock_parts, unpack_dates
from ._cells import strip_flags
from ._dates import MONTHS, holds_dates, holds_durations, parse_dates, parse_durations, parse_seasons
from ._fill_values import Verdict, classify_extremes

_PART_NAMES = {
    "year": "(?i:year|yr|yyyy|yy|jahr)",
    "month": "(?i:month|mon|mo|mnth|monat)|MM",
    "day": "(?i:day|dy|dd|tag)",
    "day_of_year": "(?i:doy|day[ _]of[ _]year|yday|jday|julian[ _]?day|day)",
    "hour": "(?i:hour|hr|hh|hhmm|stunde|time)",
    "minute": "(?i:minute|min|mn|mi)|mm",
    "second": "(?i:second|sec|ss)",
}
# For each unit of time, the finer units that are not joined to it, with their largest values.
_FINER_PARTS = {
    "year": {"quarter": 4, "week": 53},
    "month": {"day": 31},
    "week": {"day": 7},
    "hour": {"minute": 59},
    "minute": {"second": 59},
}
_UNIT_SUFFIX = r"(?:\s*[(\[].*)?"
_ONE_DAY = pd.Timedelta(days=1)


class Times(NamedTuple):
    values: pd.Series  # named as the record's index will be
    columns: Sequence[str]  # those that the values came from


@dataclass(frozen=True)
class TimeFinder:
    cells: pd.DataFrame  # without the columns of `by`
    groups: pd.Series  # the experiment of each row
    dayfirst: bool | None
    invalid_lines: Mapping[str, int]  # by column, the first line with text among numbers
    path: object

    def find_times(self) -> Times:
        """Choose the time column, and join any columns with finer parts of the time to it."""
        name = self._choose_column()
        times = self._join_calendar(name) or self._join_clock(name) or Times(self._parse_column(name), [name])
        if len(times.columns) == 1:
            self._check_no_finer_part(name)
        return self._check_times(times)

    def parse_times(self, name: str) -> Times:
        """Use one column, as it is."""
        return self._check_times(Times(self._parse_column(name), [name]))

    def _choose_column(self) -> str:
        cells, first = self.cells, self.cells.columns[0]
        if decimal_year := self._find_decimal_year():
            return decimal_year
        named = [name for name in cells.columns if is_time_header(name)]
        dated = [name for name in cells.columns if self._holds_varying_dates(name)]
        candidate = first if first in named else named[0] if len(named) == 1 else None
        if candidate and candidate in dated:
            return candidate
        if len(dated) == 1 or first in dated:
            return candidate if candidate and self._is_elapsed_time(candidate, dated[0]) else dated[0]
        year = self._find_part("year")
        if year and not dated and candidate in (None, self._find_part("month"), self._find_part("day")):
            others = set(named) - {self._find_part(part) for part in _PART_NAMES}
            if not others and (self._find_part("month") or self._find_part("day_of_year")):
                return year
        if (
            candidate
            and candidate != first
            and could_be_time(cells[first])
            and _is_increasing(cells[first], self.groups)
        ):
            # The named column may be a measurement, such as the days of ice cover in each year.
            return (
                candidate if _is_increasing(cells[candidate], self.groups) else self._refuse_choice([first, candidate])
            )
        if candidate:
            return candidate
        return self._refuse_choice(named or dated) if named or dated else self._choose_unnamed_column()

    def _choose_unnamed_column(self) -> str:
        """No column has dates or the name of a time."""
        cells, (first, *others) = self.cells, self.cells.columns
        if holds_dates(cells[first]) or holds_durations(cells[first]):
            return first
        rivals = [name for name in others if could_be_time(cells[name])] if len(others) > 1 else []
        rivals = rivals or [name for name in others if holds_durations(cells[name])]
        # pandas and R write their row numbers as a first column with no name.
        if is_row_number_header(first) or (first == "column_1" and others[:1] != ["column_2"] and self._counts_rows()):
            if len(rivals) == 1:
                return rivals[0]
            rivals = rivals or [name for name in others if len(others) > 1 and _is_increasing(cells[name], self.groups)]
        elif could_be_time(cells[first]):
            return first
        if not rivals and self._rises_like_time(first):
            return first
        return self._refuse_choice([first, *rivals] if rivals else cells.columns)

    def _refuse_choice(self, names: Iterable[str]) -> NoReturn:
        raise ValueError(
            f"It is not clear which column of {self.path} is time. Name it with `time`: {listing(names)}. "
            "If none is, time=False numbers the rows."
        )

    def _counts_rows(self) -> bool:
        column = self.cells.iloc[:, 0]
        return column.dtype.kind in "iuf" and column.iloc[0] in (0, 1) and bool((column % 1 == 0).all())

    def _find_decimal_year(self) -> str | None:
        """A decimal year beside a first column that repeats the whole year."""
        first = self.cells.iloc[:, 0]
        if first.dtype.kind in "iu" and not first.is_unique:
            for name, column in self.cells.select_dtypes(float).items():
                if column.iloc[0] // 1 == first.iloc[0] and (column // 1 == first).all() and column.is_unique:
                    return str(name)
        return None

    def _holds_varying_dates(self, name: str) -> bool:
        column = self.cells[name]
        if column.dtype.kind not in "iuf":
            return holds_dates(column) and (
                is_time_header(name) or column.iloc[0] != column.iloc[-1] or column.nunique() > 1
            )
        # A measurement can match a packed layout by chance, but does not also increase throughout.
        if not column.iloc[0] >= 1e5 or not (is_time_header(name) or _is_increasing(column, self.groups)):
            return False
        dates = unpack_dates(column, self.dayfirst, self.path)
        return dates is not None and (is_time_header(name) or not dates.hasnans)

    def _is_elapsed_time(self, name: str, dated: str) -> bool:
        """Whether a column such as `day` increases with the dates, unlike a day of the month or an hour of the day."""
        column = self.cells[name]
        if column.dtype.kind not in "iuf":
            return False
        try:
            dates = self._parse_column(dated)
        except ValueError:  # the dates are ambiguous, so only the order of the rows can be used
            return _is_increasing(column, self.groups)
        if name == self._find_part("hour") and column.max() <= 24 and dates.max() - dates.min() != _ONE_DAY:
            return False
        order = pd.DataFrame({"date": dates, "value": column}).sort_values(["date", "value"]).index
        return _is_increasing(column[order], self.groups[order])

    def _has_repeats(self, column: pd.Series) -> bool:
        return bool(pd.DataFrame({"group": self.groups, "value": column}).duplicated().any())

    def _rises_like_time(self, name: str) -> bool:
        """A measurement may rise too, but it does not repeat its steps as a schedule of samples does."""
        column = self.cells[name].dropna()
        if column.dtype.kind not in "iuf":
            return bool(column.is_monotonic_increasing)
        steps = column.groupby(self.groups).diff().dropna()
        if (steps < 0).any():
            return False
        steps = steps[steps > 0]
        return name == "column_1" or (steps / steps.median()).round(2).nunique() <= max(len(steps) / 2, 2)

    def _find_part(self, part: str) -> str | None:
        """The column with the name of one part of a date."""
        pattern = re.compile(f"(?:{_PART_NAMES[part]}){_UNIT_SUFFIX}")
        return next(filter(pattern.fullmatch, self.cells.columns), None)

    def _read_parts(self, parts: Sequence[str]) -> tuple[dict[str, pd.Series], list[str]]:
        """The values and column names of `parts`, up to the first that is absent or mostly out of range."""
        values: dict[str, pd.Series] = {}
        names: list[str] = []
        for part in parts:
            if (name := self._find_part(part)) is None:
                break
            column = self.cells[name]
            if column.dtype.kind not in "iuf":
                text = strip_flags(column)
                column = pd.to_numeric(text, errors="coerce")
                if part == "month":
                    column = column.fillna(text.str[:3].str.lower().map(dict(zip(MONTHS, range(1, 13), strict=True))))
            if part == "hour" and column.max() >= 100 and column.max() <= 2400 and (column % 100 < 60).all():
                return values | {"hour": column // 100, "minute": column % 100}, [*names, name]
            if 2 * is_valid_part(part, column).sum() <= len(column):
                break
            values[part] = column
            names.append(name)
        return values, names

    def _join_calendar(self, name: str) -> Times | None:
        """Join columns of the year, the month and the day, or of the year and the day of the year."""
        if name != self._find_part("year") or not (self._find_part("month") or self._find_part("day_of_year")):
            return None
        parts, names = self._read_parts(["year", "month", "day"])
        # With one row per year, a day of the year is a measurement, such as the date of flowering.
        if "month" not in parts and self._has_repeats(self.cells[name]):
            parts, names = self._read_parts(["year", "day_of_year"])
        if len(parts) < 2:
            return None
        if parts["year"].max() < 100 and name.lower() == "yy":
            parts["year"] = expand_years(parts["year"])
        times = Times(assemble_dates(parts).rename("date"), names)
        return times if parts.keys() == {"year", "month"} else self._add_clock(times) or times

    def _join_clock(self, name: str) -> Times | None:
        """Join a column of dates, or of whole elapsed days, to the time of day."""
        has_clock = self._find_part("hour") not in (None, name) or any(map(holds_durations, self._list_others([name])))
        if not has_clock:
            return None
        days = self._parse_column(name)
        if days.dtype.kind == "M":
            is_whole = (days.dropna() == days.dropna().dt.normalize()).all()
        else:
            is_whole = re.fullmatch("(?i:days?|doy|tag)", name) and (days % 1 == 0).all()
        return (self._add_clock(Times(days, [name])) if is_whole else None) or Times(days, [name])

    def _list_others(self, names: Sequence[str]) -> list[pd.Series]:
        return [
            self.cells[name] for name, dtype in self.cells.dtypes.items() if name not in names and dtype.kind == "O"
        ]

    def _add_clock(self, days: Times) -> Times | None:
        """The time of day is a column such as 13:30 beside the days or named as time, or columns of its parts."""
        positions = self.cells.columns.get_indexer(days.columns)
        neighbors = [name for k, name in enumerate(self.cells.columns) if k - 1 in positions or k + 1 in positions]
        clocks = [column for column in self._list_others(days.columns) if holds_durations(column)]
        clocks = [column for column in clocks if is_time_header(column.name)] or [
            column for column in clocks if column.name in neighbors
        ]
        if clocks:
            offsets, names = parse_durations(clocks[0]), [clocks[0].name]
        else:
            parts, names = self._read_parts(["hour", "minute", "second"])
            if not parts:
                return None
            # These may be elapsed time or a measurement, unless they are needed to tell rows apart.
            is_doubtful = names[0].lower().startswith("time") or names[0] == "HR" or parts["hour"].max() > 24
            if is_doubtful and not self._has_repeats(days.values):
                return None
            offsets = sum_clock_parts(parts)
        is_dated = days.values.dtype.kind == "M"
        if offsets.max() > _ONE_DAY or (
            not is_dated and offsets.max() == _ONE_DAY and offsets.min() == pd.Timedelta(0)
        ):
            return None  # elapsed time
        values = days.values + (offsets if is_dated else offsets / _ONE_DAY)
        return Times(values.rename(days.values.name), [*days.columns, *names])

    def _parse_column(self, name: str) -> pd.Series:
        """Numbers, dates or durations, with NaN or NaT for a cell that is none of these."""
        column = self.cells[name]
        if column.dtype.kind in "iuf":
            numbers = column.where(np.isfinite(column))
            dates = unpack_dates(numbers, self.dayfirst, self.path)
            return (_mask_time_fill_values(numbers) if dates is None else dates).rename(name)
        if holds_durations(column):
            return self._check_midnight(parse_durations(column)).rename(name)
        if holds_dates(column):
            seasons = parse_seasons(column)
            return (parse_dates(column, self.dayfirst, self.path) if seasons is None else seasons).rename(name)
        return self._refuse_line([name], self.invalid_lines.get(name, column.index[0]))

    def _check_no_finer_part(self, name: str) -> None:
        """Refuse parts of a time that cannot be joined, such as a month and a day with no year."""
        limits = _FINER_PARTS.get(name.lower(), {})
        for other in (other for other in self.cells.columns if other.lower() in limits):
            column = self.cells[other]
            is_part = column.dtype.kind in "iu" and 0 <= column.min() < column.max() <= limits[other.lower()]
            if is_part and not _is_increasing(column, self.groups):
                raise ValueError(
                    f"{self.path}: the columns {name!r} and {other!r} seem to be parts of one time. Combine them into "
                    "one column, or use just one of them by naming it with `time`."
                )

    def _check_midnight(self, durations: pd.Series) -> pd.Series:
        steps = durations.groupby(self.groups).diff()
        backward = steps < pd.Timedelta(0)
        is_reversed = not (steps > pd.Timedelta(0)).any() and not steps.min() < -_ONE_DAY * 0.75
        if backward.any() and not is_reversed and durations.max() <= _ONE_DAY:
            raise ValueError(
                f"{self.path}, line {backward.idxmax()}: the clock goes back, perhaps at midnight. Add a column of "
                "dates, or sort the rows by time."
            )
        return durations

    def _check_times(self, times: Times) -> Times:
        values = times.values
        if values.hasnans:
            self._refuse_line(times.columns, values.isna().idxmax())
        if values.dtype.kind == "f" and (values % 1 == 0).all() and values.abs().max() < 2**53:
            return Times(values.astype(int), times.columns)
        return times

    def _refuse_line(self, names: Sequence[str], line: int) -> NoReturn:
        cells = [self.cells.at[line, name] for name in names]
        if len(names) > 1:
            found = listing("" if pd.isna(cell) else str(cell) for cell in cells)
            raise ValueError(
                f"{self.path}, line {line}: the columns {listing(names)} hold {found}, which is not a time."
            )
        found = "is empty" if pd.isna(cells[0]) else f"holds {str(cells[0])[:60]!r}"
        raise ValueError(
            f"{self.path}, line {line}: the time column {names[0]!r} {found}. Times must be all numbers, or all dates "
            "written in one way, such as 2024-03-31."
        )


def _is_increasing(column: pd.Series, groups: pd.Series) -> bool:
    """Strictly, within each experiment."""
    return column.dtype.kind in "iuf" and not column.hasnans and not (column.groupby(groups).diff() <= 0).any()


def _mask_time_fill_values(numbers: pd.Series) -> pd.Series:
    """A time of 999 is plausible, but one of -9999 or 1e20 far from all others is not."""
    verdicts = classify_extremes(numbers.to_numpy(float))
    fill_values = [value for value, verdict in verdicts.items() if verdict is Verdict.FILL and not -999 < value < 1e19]
    return numbers.mask(numbers.isin(fill_values)) if fill_values else numbers
