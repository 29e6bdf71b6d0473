"""The entries of a model's `columns` that refer to a record's time."""

from collections.abc import Mapping

import pandas as pd

from ._expression import TIME
from ._records import Record, experiments_in, shaped_like

_GENERIC_INDEX_NAMES = (None, "time")


def align_time_column(record: Record, columns: Mapping[str, str]) -> Record:
    """The record, indexed by the column `columns["t"]` if that is given.

    If another name maps to the index, by its name or as "t", the index is also copied to a column.
    """
    if not columns:
        return record
    return shaped_like(record, [_align_frame(frame, columns) for frame in experiments_in(record)])


def _align_frame(frame: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    time_column = columns.get(TIME)
    mapped = {column for name, column in columns.items() if name != TIME}
    # The index overrules a column of its name, which a forecast holds or leaves empty in the rows that it adds.
    if frame.index.name in mapped and (frame.index.name not in frame.columns or frame.index.dtype.kind in "iuf"):
        frame = _copy_index(frame, str(frame.index.name))
    if time_column is not None and time_column != frame.index.name and time_column in frame.columns:
        frame = frame.set_index(time_column, drop=False)
    elif time_column is not None and frame.index.name not in (time_column, *_GENERIC_INDEX_NAMES):
        raise ValueError(
            f"The model's time is the column {time_column!r}, but the record has no such column, and is indexed by "
            f"{frame.index.name!r}. If that index is the same time in the "
            f"same unit, use record.rename_axis({time_column!r})."
        )
    for column in (mapped & {TIME, time_column or TIME}) - set(frame.columns):
        frame = _copy_index(frame, column)
    return frame


def _copy_index(frame: pd.DataFrame, column: str) -> pd.DataFrame:
    if frame.index.dtype.kind not in "iuf":
        raise ValueError(
            f"The model uses the value of {column!r}, so the record's index must hold numbers, not "
            f"{frame.index.dtype}. Add a column {column!r} with the times as numbers."
        )
    return frame.assign(**{column: frame.index.to_numpy()})
