"""From a file to records."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, overload

import numpy as np
import pandas as pd

from .._messages import check_option, listing, suggestion
from .._records import unused_name
from .._time_columns import is_time_header
from .._units import with_units
from ._cells import refuse_cell
from ._fill_values import mask_fill_values
from ._numbers import convert_numbers
from ._report import FileReport, list_missing_values, list_skipped_rows
from ._table import Table, read_table
from ._times import TimeFinder, Times


class _ParsedFile(NamedTuple):
    record: pd.DataFrame | list[pd.DataFrame]
    table: Table
    values: pd.DataFrame  # the record's columns, indexed by line number
    merged_lines: dict[int, int]  # for each row that `repeats` merged, the line that it was merged into


@overload
def read(path: str | os.PathLike[str], *, by: None = None, **options: Any) -> pd.DataFrame: ...


@overload
def read(path: str | os.PathLike[str], *, by: str | list[str], **options: Any) -> list[pd.DataFrame]: ...


def read(  # type: ignore[misc]
    path: str | os.PathLike[str],
    *,
    time: str | Literal[False] | None = None,
    by: str | list[str] | None = None,
    sheet: str | None = None,
    dayfirst: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    missing: str | float | Sequence[str | float] = (),
    fill_values: bool = True,
    repeats: Literal["mean", "first", "last"] | None = None,
) -> pd.DataFrame | list[pd.DataFrame]:
    """Read a record from CSV, TSV, aligned text or a workbook. Where a file is ambiguous, the error names the option.

    Parameters
    ----------
    time
        The column of times: numbers or dates. By default the first column, unless the file suggests another.
        False numbers the rows, as for a static model.
    by
        A column, or several, whose values tell experiments apart. The result is then a list, in
        order of first appearance.
    sheet
        Of a workbook that has several.
    dayfirst
        Whether 01/02/2024 is in February.
    decimal
        The decimal mark, which settles what 1,250 is.
    missing
        Other marks of a missing value, such as "<0.01" or -1.
    fill_values
        Whether numbers such as -9999 and 1e20 are missing, when they lie far outside the rest of their column.
    repeats
        What to keep of rows with the same time.

    Returns
    -------
    DataFrame or list of DataFrame
        Indexed by time and sorted. Missing values are NaN. `inspect_file` lists them, and the rows that were skipped.
    """
    return _parse_file(Path(path), time, by, sheet, dayfirst, decimal, missing, fill_values, repeats).record


def inspect_file(path: str | os.PathLike[str], **options: Any) -> FileReport:
    """Read a file as `read` does, and list every row that was skipped and every value that was taken as missing.

    Parameters
    ----------
    options
        Those of `read`.
    """
    if unknown := options.keys() - (defaults := read.__kwdefaults__ or {}).keys():
        raise TypeError(f"`read` has no option {min(unknown)!r}. {suggestion(min(unknown), defaults)}")
    parsed = _parse_file(Path(path), **defaults | options)
    skipped_rows = list_skipped_rows(parsed.table, parsed.merged_lines)
    return FileReport(parsed.record, skipped_rows, list_missing_values(parsed.table, parsed.values))


def _parse_file(
    path: Path,
    time: str | Literal[False] | None,
    by: str | list[str] | None,
    sheet: str | None,
    dayfirst: bool | None,
    decimal: str | None,
    missing: str | float | Sequence[str | float],
    fill_values: bool,
    repeats: str | None,
) -> _ParsedFile:
    check_option("decimal", decimal or ".", (".", ","))
    check_option("repeats", repeats or "mean", ("mean", "first", "last"))
    for option, value in (("dayfirst", False if dayfirst is None else dayfirst), ("fill_values", fill_values)):
        if value not in (True, False):
            raise ValueError(f"`{option}` is True or False; not {value!r}.")
    table = read_table(path, sheet, [str(marker) for marker in np.atleast_1d(np.array(missing, object))], decimal)
    by = [] if by is None else [by] if isinstance(by, str) else list(by)
    for name in (*by, *([] if time is None or time is False else [time])):
        if name not in table.cells.columns:
            raise ValueError(f"{path} has no column {name!r}. {suggestion(name, table.cells.columns)}")
    groups = _number_groups(_strip_text(table.cells[by]), path) if by else pd.Series(0, table.cells.index)
    cells = table.cells.drop(columns=[name for name in by if name != time]) if by else table.cells
    if cells.empty:
        raise ValueError(f"{path} has no values besides the columns of `by` and those that are missing.")

    cells, invalid_lines = convert_numbers(cells, table.number_format, table.read_raw_cells, path)
    _check_numbers(cells, {k: v for k, v in invalid_lines.items() if k != time and not is_time_header(k)}, path)
    if time is False:
        times = Times(pd.Series(range(len(cells)), cells.index, name=unused_name("row", table.cells)), [])
    else:
        finder = TimeFinder(cells, groups, dayfirst, invalid_lines, path)
        times = finder.find_times() if time is None else finder.parse_times(time)
    _check_numbers(cells, {k: v for k, v in invalid_lines.items() if k not in times.columns}, path)

    values = _strip_text(cells.drop(columns=list({*times.columns, *_find_row_numbers(table, cells)})))
    for name, dtype in values.dtypes.items() if fill_values else ():
        if dtype.kind in "iuf" and (masked := mask_fill_values(column := values[name], path)) is not column:
            values[name] = masked
    records, merged_lines = [], dict[int, int]()
    for part in [part for _, part in values.groupby(groups, sort=False)] if by else [values]:
        record = part.set_axis(pd.Index(times.values.loc[part.index] if by else times.values))
        if record.index.has_duplicates:
            merged_lines |= _find_merged_lines(record.index, part.index, repeats, path)
            methods = {name: repeats if dtype.kind in "iuf" else "first" for name, dtype in record.dtypes.items()}
            record = record.groupby(level=0).agg(methods)
        records.append(with_units(record.sort_index(), table.units))
    return _ParsedFile(records if by else records[0], table, values, merged_lines)


def _strip_text(cells: pd.DataFrame) -> pd.DataFrame:
    """A trailing space would make two labels of one."""
    stripped = cells.copy(deep=False)
    for name, dtype in cells.dtypes.items():
        if isinstance(dtype, pd.StringDtype):
            stripped[name] = cells[name].str.strip()
    return stripped


def _number_groups(labels: pd.DataFrame, path: Path) -> pd.Series:
    """The experiment of each row."""
    if (blank := labels.isna().any(axis=1)).any():
        raise ValueError(f"{path}, line {blank.idxmax()}: there is no value for {listing(labels.columns)}.")
    return labels.groupby(list(labels.columns), sort=False).ngroup()


def _check_numbers(cells: pd.DataFrame, invalid_lines: dict[str, int], path: Path) -> None:
    for name, line in invalid_lines.items():
        refuse_cell(path, cells[name], line, "which is not a number. Replace it, or list it in `missing`")


def _find_row_numbers(table: Table, cells: pd.DataFrame) -> list[str]:
    """pandas and R write their row numbers as a first column with no name."""
    names, first = table.layout.header.names, cells.iloc[:, 0]
    is_unnamed = bool(names) and not names[0] and table.positions[0] == 0 and first.name == "column_1"
    return ["column_1"] if is_unnamed and first.dtype.kind in "iuf" and (first % 1 == 0).all() else []


def _find_merged_lines(times: pd.Index, lines: pd.Index, repeats: str | None, path: Path) -> dict[int, int]:
    if repeats is None:
        index = times.duplicated().argmax()
        raise ValueError(
            f"{path}, line {lines[index]}: {times.name} {times[index]} appears again. Name any columns that tell "
            "experiments apart with `by`, or another column of times with `time`; or merge rows with `repeats`."
        )
    targets = pd.Series(lines, times).groupby(level=0).transform("last" if repeats == "last" else "first")
    return {line: target for line, target in zip(lines.tolist(), targets.tolist(), strict=True) if line != target}
