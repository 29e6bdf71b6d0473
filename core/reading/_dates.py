"""Dates as people write them. The order of day and month is never guessed."""

import contextlib
import datetime
import math
import re

import pandas as pd

from ._calendar import expand_years
from ._cells import FLAG, strip_flags

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?i:(?:{'|'.join(MONTHS)})[a-z]*)\.?"
_CLOCK = r"(?:[ T]+\d\d?(?::[\d:.]+ ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)?)?(?i: ?[ap]m)?)?"
_YEAR_FIRST = rf"\d{{4}}(?:[-/]\d\d?|[-/.]\d\d?[-/.]\d\d?){_CLOCK}"
_YEAR_LAST = rf"(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}|\d\d)({_CLOCK})"
_NAMED = rf"(?:\d\d?[- ]?)?{_MONTH}[- ]?(?:\d\d?,? )?\d{{4}}{_CLOCK}|\d\d?-{_MONTH}-\d\d"
_SEASON = r"(\d{4}) ?[-/\N{EN DASH}] ?(\d{4}|\d\d)"
_FLAGGED_SEASON = re.compile(f"{_SEASON}(?:{FLAG})?")
_PERIOD = r"(\d{4})[- ]?([MQW])(\d\d?)"
_MONTH_FIRST = r"(\d\d?)[-/](\d{4})"
_COMPACT = r"(\d{4})(\d\d)(\d\d)[T_ ](\d\d):?(\d\d)(?::?(\d\d))?(Z?)"
DATE = f"{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED}|{_SEASON}|{_PERIOD}|{_MONTH_FIRST}|{_COMPACT}"
DURATION = r"(?:(\d+) days?,? )?(-?)(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?i: ?([ap]m))?"
_USUAL = re.compile(
    r"(?:\d{4}(?P<iso>[-/])\d\d(?P<day>(?P=iso)\d\d)?|\d\d?(?P<mark>[-./])\d\d?(?P=mark)\d{4}"
    r"|\d\d?(?P<named>[- ])[A-Za-z]{3}[- ]\d{4})"
    r"(?:(?P<gap>[ T])\d\d?:\d\d(?P<seconds>:\d\d)?(?P<half> [AP]M)?)?"
)


def holds_dates(column: pd.Series) -> bool:
    return _first_cell_matches(DATE, column)


def holds_durations(column: pd.Series) -> bool:
    return _first_cell_matches(DURATION, column)


def _first_cell_matches(pattern: str, column: pd.Series) -> bool:
    if column.dtype.kind in "iufb":
        return False
    first = next((cell for cell in column.array if not pd.isna(cell)), "")
    return bool(re.fullmatch(f"(?:{pattern})(?:{FLAG})?", str(first).strip()))


def parse_durations(column: pd.Series) -> pd.Series:
    """Times of day, or elapsed hours and minutes. NaT for any other cell."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)  # times of day repeat
    parts = strip_flags(pd.Series(distinct)).str.extract(f"^{DURATION}$")
    days, hours, minutes, seconds = (pd.to_numeric(parts[k]) for k in (0, 2, 3, 4))
    hours = hours.where(parts[5].isna(), hours % 12 + 12 * (parts[5].str.lower() == "pm"))
    total = 86400 * days.fillna(0) + 3600 * hours + 60 * minutes + seconds.fillna(0)
    return pd.to_timedelta(total.where(parts[1] != "-", -total), unit="s").take(codes).set_axis(column.index)


def parse_seasons(column: pd.Series) -> pd.Series | None:
    """The first year of each label such as 2001-02 or 2001/2002, and NaN for other cells; None if few are labels."""
    if not _first_cell_matches(_SEASON, column):
        return None
    years = pd.Series([_parse_season(str(cell)) for cell in column.tolist()], column.index)
    # Monthly data match by chance once a year at most.
    return years if years.nunique() > 1 and 2 * years.count() > len(years) else None


def _parse_season(cell: str) -> float:
    match = _FLAGGED_SEASON.fullmatch(cell.strip())
    return int(match[1]) if match and str(int(match[1]) + 1).endswith(match[2]) else math.nan


def _convert_period(match: re.Match[str]) -> str:
    """The first day of a month, a quarter or an ISO week, such as 2024M03, 2024-Q1 or 2024-W13."""
    year, kind, number = int(match[1]), match[2], int(match[3])
    if kind != "W":
        return f"{year}-{number if kind == 'M' else 3 * number - 2:02d}-01"
    try:
        return datetime.date.fromisocalendar(year, number, 1).isoformat()
    except ValueError:
        return match[0]


def parse_dates(column: pd.Series, dayfirst: bool | None, path: object) -> pd.Series:
    """NaT for each cell that is not a date written like the first."""
    if (dates := _in_one_layout(column, dayfirst)) is not None:
        return dates
    text = strip_flags(column)
    first = str(text.dropna().iloc[0])
    if re.fullmatch(_PERIOD, first):
        text = text.str.replace(f"^{_PERIOD}$", _convert_period, regex=True)
    if re.fullmatch(_MONTH_FIRST, first):
        text = text.str.replace(f"^{_MONTH_FIRST}$", r"\2-\1-01", regex=True)
    if re.fullmatch(_COMPACT, first):
        text = text.str.replace(
            f"^{_COMPACT}$", lambda match: "{}-{}-{} {}:{}:{}{}".format(*match.groups("00")), regex=True
        )
    if re.fullmatch(rf"\d\d?-{_MONTH}-\d\d", first):
        text = text.str.replace("[A-Za-z]+", lambda name: _month_number(name[0]), regex=True)
        return _year_last(text, True, path)
    if re.fullmatch(_YEAR_LAST, first):
        return _year_last(text, dayfirst, path)
    if re.fullmatch(_NAMED, first):
        return _parsed(text.where(text.str.fullmatch(_NAMED)))
    return _parsed(text.where(text.str.match(r"\d{4}[-/.]\d")).str.replace("/", "-"))


def _in_one_layout(column: pd.Series, dayfirst: bool | None) -> pd.Series | None:
    """Most long files keep to one layout with whole years, which pandas reads many times as fast."""
    found = _USUAL.fullmatch(str(column.iloc[0]))
    if not found:
        return None
    orders = ["%d/%m/%Y"] * (dayfirst is not False) + ["%m/%d/%Y"] * (dayfirst is not True)
    orders = ["%Y/%m" + "/%d" * bool(found["day"])] if found["iso"] else ["%d/%b/%Y"] if found["named"] else orders
    mark, clock = found["iso"] or found["named"] or found["mark"], ""
    if found["gap"]:
        clock = found["gap"] + ("%I:%M" if found["half"] else "%H:%M") + ":%S" * bool(found["seconds"])
        clock += " %p" * bool(found["half"])
    readings = []
    for layout in (order.replace("/", mark) for order in orders):
        with contextlib.suppress(ValueError):
            readings.append(pd.to_datetime(column, format=layout + clock))
    return readings[0] if len(readings) == 1 else None


def _month_number(name: str) -> str:
    return str(MONTHS.index(name[:3].lower()) + 1) if name[:3].lower() in MONTHS else name


def _parsed(text: pd.Series) -> pd.Series:
    zoned = text.str.contains(r":.*(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$", na=False)
    if zoned.any():  # a date with no offset, among others that have one, is in an unknown zone
        text = text.where(zoned == zoned.iloc[0])
    standard = not re.search("[A-SU-Ya-z]", "".join(text.dropna().iloc[:1]))
    return pd.to_datetime(text, format="ISO8601" if standard else "mixed", errors="coerce", utc=bool(zoned.iloc[0]))


def _year_last(text: pd.Series, dayfirst: bool | None, path: object) -> pd.Series:
    parts = text.str.extract(f"^{_YEAR_LAST}$")
    short = bool((parts[2].str.len() == 2).any())

    def reading(year: int, month: int, day: int) -> pd.Series:
        years = expand_years(pd.to_numeric(parts[year])).astype("Int64").astype(str)
        valid = pd.to_numeric(parts[month]) <= 12  # a lenient parser would swap the day and the month
        return _parsed((years + "-" + parts[month] + "-" + parts[day] + parts[3]).where(valid))

    readings = {True: reading(2, 1, 0), False: reading(2, 0, 1)}
    if dayfirst is None:
        dayfirst = bool(readings[True].count() >= readings[False].count())
        dotted = re.match(r"\d+\.", str(text.dropna().iloc[0]))  # no country writes the month first with points
        rivals = [readings[not dayfirst]] * (not dotted)
        rivals += [own for own in [reading(0, 1, 2)] if _in_order(own)] if short else []
        if any(own.notna().all() and not own.equals(readings[dayfirst]) for own in rivals):
            raise ValueError(
                f"{path}: dates such as {text.iloc[0]} can be read in more than one order. Say with `dayfirst` whether "
                "the day or the month is first, or write them as 2024-03-31."
            )
    if short and not _in_order(readings[dayfirst].dropna()):
        raise ValueError(f"{path}: the dates are out of order, so their centuries are unclear. Write years in full.")
    return readings[dayfirst]


def _in_order(dates: pd.Series) -> bool:
    """Going back by decades is the sign of a wrong century, unless the whole file runs backwards."""
    return bool(dates.is_monotonic_decreasing or not (dates.diff() < -pd.Timedelta(days=50 * 365)).any())
