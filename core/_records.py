"""Records: DataFrames indexed by time, and the checks that they must pass."""

import re
import zoneinfo
from collections.abc import Collection, Container, Hashable, Mapping, Sequence
from datetime import datetime
from functools import cache, lru_cache
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from ._messages import suggestion
from ._time_columns import find_time_columns, is_row_number_header, is_time_header

type Record = pd.DataFrame | Sequence[pd.DataFrame]
type Origin = float | pd.Timestamp

MAX_VALUE = 1e100  # so that sums of squares stay finite
DAYS_IN_YEAR = 365.25
_DAY = pd.Timedelta(days=1)


def experiments_in(record: Record) -> list[pd.DataFrame]:
    frames = [record] if isinstance(record, pd.DataFrame | pd.Series) else record
    if isinstance(frames, list | tuple) and frames:
        frames = [frame.to_frame() if isinstance(frame, pd.Series) else frame for frame in frames]
        if all(isinstance(frame, pd.DataFrame) for frame in frames):
            return [f if all(isinstance(name, str) for name in f.columns) else f.rename(columns=str) for f in frames]
    raise TypeError(
        "A record is a pandas DataFrame indexed by time, or a list of them, not "
        f"{type(record).__name__} {str(record)[:40]!r}. To read a file, call dynsift.read(path)."
    )


def shaped_like(record: Record, frames: list[pd.DataFrame]) -> Record:
    """The frames as a list if the record is one, and otherwise the only frame."""
    return frames if isinstance(record, list | tuple) else frames[0]


def stacked(record: Record) -> pd.DataFrame:
    """A list of experiments as one table, indexed as results are."""
    frames = experiments_in(record)
    several = isinstance(record, list | tuple)
    return pd.concat(frames, keys=range(len(frames)), names=["experiment"]) if several else frames[0]


def unused_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def numbered_name(stem: str, taken: Container[str], bare: bool = True) -> str:
    """The first that is free of k, k2, k3, ...; or, unless it may be `bare`, of k1, k2, ..."""
    return next(name for k in count(1) if (name := stem if bare and k == 1 else f"{stem}{k}") not in taken)


def header(names: tuple[str, ...]) -> pd.Index:
    """Column names. pandas takes longer to make these than a filter does over a thousand rows."""
    return _index_of(names).view()


@lru_cache(maxsize=64)
def _index_of(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(list(names))


def column_names(record: Record) -> list[str]:
    return list({name: None for frame in experiments_in(record) for name in frame.columns})


def check_column(name: str, columns: Collection[str]) -> None:
    if name not in columns:
        raise ValueError(f"The record has no column {name!r}. {suggestion(name, columns)}")


def numeric_columns(record: Record) -> list[str]:
    frames = (frame.select_dtypes("number").dropna(axis=1, how="all") for frame in experiments_in(record))
    return list({name: None for frame in frames for name in frame.columns})


def time_index(frame: pd.DataFrame) -> pd.Index:
    """The frame's index as numbers or dates, refused if it cannot be time."""
    index = convert_index(frame.index)
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    elif isinstance(index, pd.TimedeltaIndex):
        index = index / _DAY
    if len(index) == 0:
        raise ValueError("The record has no rows.")
    if (name := _find_competing_column(frame)) is not None:
        raise ValueError(
            f"The record is indexed by row number, and has a column {name!r}. If that is time, use "
            f"record.set_index({name!r}). If the index is time, name it, as in record.rename_axis('row')."
        )
    if not isinstance(index, pd.DatetimeIndex) and index.dtype.kind not in "iuf":
        raise TypeError(
            f"The record's index must be time, as numbers or dates, but starts with {index[0]!r}. "
            "For several experiments, pass a list of DataFrames."
        )
    if index.hasnans or (index.dtype.kind == "f" and np.isinf(index).any()):
        raise ValueError("A row of the record has no finite time. Drop it, or fill the time in.")
    if index.has_duplicates:
        raise ValueError(
            f"Time {index[index.duplicated()][0]} appears more than once. Pass replicates as a list of "
            "DataFrames (read(..., by=column) makes one), or average them."
        )
    return index


def convert_index(index: pd.Index) -> pd.Index:
    """Convert Arrow times, and Python dates and timedeltas, to pandas' own index types."""
    if type(index) is not pd.Index or index.dtype.kind in "iuf":
        return index
    if index.dtype.kind == "m" or index.inferred_type == "timedelta":
        return pd.TimedeltaIndex(index)
    if index.dtype.kind == "M":
        return pd.DatetimeIndex(index)
    if index.inferred_type in ("date", "datetime"):
        # A DatetimeIndex has one time zone, but parsed offsets change with daylight saving time.
        return pd.to_datetime(index, utc=len({getattr(date, "tzinfo", None) for date in index} - {None}) > 1)
    return index


def _find_competing_column(frame: pd.DataFrame) -> Hashable | None:
    """The name of a column that could be time, if the index could be row numbers.

    Row numbers stay integers when rows are dropped, sorted or concatenated, but do not stay a RangeIndex.
    """
    index = frame.index
    if index.dtype.kind not in "iu" or index.name == "row" or frame.empty:
        return None
    if index.name is not None and not is_row_number_header(str(index.name)):
        return None
    columns = sorted(find_time_columns(frame), key=lambda column: not is_time_header(str(column.name)))
    competing = (column for column in columns if column.dtype.kind not in "iuf" or not index.equals(pd.Index(column)))
    return next((column.name for column in competing), None)


def times_or_rows(frame: pd.DataFrame) -> pd.Index:
    """For a static model, whose rows need not be times."""
    try:
        return time_index(frame)
    except TypeError, ValueError:
        return time_index(pd.DataFrame(index=range(len(frame))))


def check_index_is_time(record: Record) -> None:
    """For a static model that has `t`, which must not turn into the row number unnoticed."""
    for frame in experiments_in(record):
        if "t" in frame.columns:
            raise ValueError("A column is named 't', which means the record's index. Rename it, or make it the index.")
        time_index(frame)


def with_index_as_column(record: Record) -> Record:
    """For a static model, whose input may have been read as the index."""
    frames = [
        frame.assign(**{frame.index.name: frame.index.to_numpy()})
        if isinstance(frame.index.name, str)
        and frame.index.name not in (*frame, "row")
        and frame.index.dtype.kind in "iuf"
        else frame
        for frame in experiments_in(record)
    ]
    return shaped_like(record, frames)


def elapsed(index: pd.Index, origin: Origin) -> np.ndarray:
    """Time since the origin: in days for dates, else in the index's own unit."""
    dated = isinstance(index, pd.DatetimeIndex)
    if dated != isinstance(origin, pd.Timestamp) or (dated and (index.tz is None) != (origin.tz is None)):  # type: ignore[union-attr]
        raise TypeError(f"Time is counted from {origin}, which cannot be compared with {index[0]}.")
    if not isinstance(origin, pd.Timestamp):
        return index.to_numpy(dtype=float) - origin
    try:
        return np.asarray((index - origin) / _DAY, dtype=float)
    except OverflowError, pd.errors.OutOfBoundsDatetime:  # a difference in nanoseconds is limited to 292 years
        return np.asarray((index.as_unit("us") - origin.as_unit("us")) / _DAY, dtype=float)


def read_origin(origin: object) -> Origin | None:
    if origin is None:
        return None
    return float(origin) if isinstance(origin, int | float | np.number) else _parse_timestamp(origin)


def _parse_timestamp(value: object) -> pd.Timestamp:
    """A time zone's UTC offset before about 1900 can have seconds, which pandas writes but does not parse."""
    has_offset_seconds = isinstance(value, str) and re.search(r":\d\d(\.\d+)?[-+]\d\d:\d\d:\d\d$", value)
    return pd.Timestamp(datetime.fromisoformat(str(value)) if has_offset_seconds else value)


def origin_to_json(origin: Origin | None) -> float | str | None:
    return origin.isoformat() if isinstance(origin, pd.Timestamp) else origin


def numbers_in(frame: pd.DataFrame, column: str) -> np.ndarray:
    values = frame[column]
    if isinstance(values, pd.DataFrame):
        raise ValueError(f"The record has {values.shape[1]} columns named {column!r}. Rename or drop the others.")
    numeric = values.dtype.kind in "biuf"
    array = (values if numeric else pd.to_numeric(values, errors="coerce")).to_numpy(dtype=float, na_value=np.nan)
    bad = np.abs(array) > MAX_VALUE
    if not numeric:
        bad |= (np.isnan(array) & values.notna().to_numpy()) | (values.dtype.kind in "mM")
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(
            f"Column {column!r} holds {str(values.iloc[row])!r} at time {frame.index[row]}. "
            f"Each value must be missing, or a finite number below {MAX_VALUE:g}."
        )
    return array


def frame_to_dict(frame: pd.DataFrame) -> dict[str, Any]:
    index = convert_index(frame.index)
    as_text = index.dtype.kind not in "iuf"
    return {
        "index": {
            "name": None if index.name is None else str(index.name),
            "type": str(index.dtype),
            "values": (index.astype(str) if as_text else index).tolist(),
        },
        "columns": {name: frame[name].tolist() for name in frame.columns},
    }


def frame_from_dict(saved: Mapping[str, Any]) -> pd.DataFrame:
    index = _parse_index(saved["index"]["values"], saved["index"]["type"]).rename(saved["index"]["name"])
    frame = pd.DataFrame({name: np.array(values, float) for name, values in saved["columns"].items()}, index)
    # A saved index was used as time, whatever its columns look like.
    return frame if _find_competing_column(frame) is None else frame.rename_axis("row")


def _parse_index(values: Sequence[Any], dtype: str) -> pd.Index:
    """A saved time zone is its `str`, which pandas cannot parse for dateutil's zones or for named offsets."""
    if not (match := re.fullmatch(r"datetime64\[(\w+), (.+)\]", dtype)):
        return pd.Index(values, dtype=dtype)
    unit, zone = match.groups()
    dates = [_parse_timestamp(value) for value in values]
    index = pd.to_datetime(dates, utc=True).as_unit(unit)
    key = re.sub(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", r"\1", zone)
    return index.tz_convert(key if key in _list_time_zones() else dates[0].tzinfo)


@cache
def _list_time_zones() -> set[str]:
    return zoneinfo.available_timezones()
