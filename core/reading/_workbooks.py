"""The cells of a workbook's sheet."""

import csv
import io
import math
import re
import zipfile
import zlib
from datetime import datetime, time, timedelta
from pathlib import Path

import pandas as pd

from .._messages import listing, suggestion

MAX_UNPACKED_BYTES = 2_000_000_000
MAX_CELLS = 100_000_000
_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d+)"[^>/]*>')


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def read_sheet(path: Path, sheet: str | None) -> str:
    """The sheet as CSV."""
    from python_calamine import CalamineError

    try:
        _check_extent(path)
        with pd.ExcelFile(path, engine="calamine") as book:
            names = [str(name) for name in book.sheet_names]
            if sheet is not None and sheet not in names:
                raise ValueError(f"{path} has no sheet {sheet!r}. {suggestion(sheet, names)}")
            options = {"header": None, "dtype": object, "keep_default_na": False}
            sheets = {name: pd.read_excel(book, name, **options) for name in ([sheet] if sheet else names)}
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} cannot be opened as a workbook: {error}") from None
    used = [name for name, cells in sheets.items() if not cells.empty]
    if len(used) > 1:
        raise ValueError(f"{path} has several sheets. Choose one with `sheet`: {listing(used)}.")
    columns = [_restore_durations(column.tolist()) for _, column in sheets[used[0]].items()] if used else []
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
        map(_format_cell, row) for row in zip(*columns, strict=True)
    )
    return text.getvalue()


def _restore_durations(cells: list[object]) -> list[object]:
    """In the format h:mm, Excel's durations are times of day up to 24 hours, and then dates in 1900."""
    if time not in set(map(type, cells)):
        return cells
    # Excel counts 29 February 1900, which did not exist.
    return [
        cell - datetime(1899, 12, 31 if cell.month < 3 else 30)
        if isinstance(cell, datetime) and cell.year == 1900
        else cell
        for cell in cells
    ]


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        text = "" if math.isnan(cell) else repr(cell)
        return text + "0" if text[-4:-3] == "." and text[-3:].isdigit() else text  # 1.251 could pass for thousands
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(abs(cell).total_seconds(), 6), 60)
        sign = "-" if cell < timedelta(0) else ""
        return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".removesuffix(".000000")
    return " ".join(str(cell).splitlines())


def _check_extent(path: Path) -> None:
    """A small file may unpack to a huge one. And the reader fills the whole rectangle out to a stray cell."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"Unpacked, {path} is larger than the limit of {MAX_UNPACKED_BYTES:,} bytes.")
        for name in (name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]*xml", name)):
            columns, rows = zip(*_CELL.findall(archive.read(name)) or [(b"A", b"1")], strict=True)
            column, row = max(set(columns), key=lambda own: (len(own), own)).decode(), max(map(int, rows))
            if row * sum((ord(letter) - 64) * 26**k for k, letter in enumerate(column[::-1])) > MAX_CELLS:
                raise ValueError(
                    f"A sheet of {path} has cells as far as {column}{row}; the limit is {MAX_CELLS:,} cells. "
                    "Delete any stray ones."
                )
