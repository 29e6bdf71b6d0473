"""What reading a file skipped, and what it took as missing."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd

from .._display import Block, Displayed
from .._display import Table as TextTable
from .._messages import counted
from .._records import experiments_in
from ._table import Table

_MAX_DISPLAYED_LENGTH = 90


@dataclass(frozen=True, repr=False, eq=False)
class FileReport(Displayed):
    """How a file was read. Line numbers start at 1; in a workbook they are row numbers.

    Attributes
    ----------
    record
        What `read` returns.
    skipped_rows
        The `line`, `reason` and `text` of each line that is neither blank, the header nor a row of the record.
    missing_values
        The `line`, `column` and `text` of each cell that was taken as missing.
    """

    record: pd.DataFrame | list[pd.DataFrame]
    skipped_rows: pd.DataFrame
    missing_values: pd.DataFrame

    def _blocks(self) -> list[Block]:
        frames = experiments_in(self.record)
        whole = pd.concat(frames)
        experiments = f" in {counted(len(frames), 'experiment')}" if isinstance(self.record, list) else ""
        summary = (
            f"{counted(len(whole), 'row')}{experiments}; "
            f"time is {whole.index.name!r}, from {whole.index.min()} to {whole.index.max()}"
        )
        return [
            summary,
            _tabulate_columns(whole, frames[0].attrs.get("units", {})),
            *self._describe_skipped_rows(),
            *self._describe_missing_values(),
        ]

    def _describe_skipped_rows(self) -> list[Block]:
        if self.skipped_rows.empty:
            return ["No row was skipped."]
        rows = [
            [_format_ranges(np.array([line for line, *_ in run])), reason, _shorten_text(text)]
            for (reason, text), run in groupby(self.skipped_rows.to_numpy(), key=lambda row: tuple(row[1:]))
        ]
        title = f"{counted(len(self.skipped_rows), 'row')} skipped:"
        return [title, TextTable(["lines", "reason", "text"], rows, [])]

    def _describe_missing_values(self) -> list[Block]:
        if self.missing_values.empty:
            return ["No value is missing."]
        rows = [
            [column, _shorten_text(text) or "(empty)", f"{len(lines):,}", _format_ranges(lines.to_numpy())]
            for (column, text), lines in self.missing_values.groupby(["column", "text"], sort=False)["line"]
        ]
        title = f"{counted(len(self.missing_values), 'value')} taken as missing:"
        return [title, TextTable(["column", "text", "count", "lines"], rows, ["count"])]


def list_skipped_rows(table: Table, merged_lines: Mapping[int, int]) -> pd.DataFrame:
    lines, layout = table.text.split("\n"), table.layout
    header_lines = {lines[index] for index in layout.header.indexes}
    used = np.append(table.cells.index - 1, [*layout.header.indexes, *table.continuation_indexes])
    rows = [(line, f"merged into line {target}", lines[line - 1]) for line, target in merged_lines.items()]
    for index in np.setdiff1d(np.arange(len(lines)), used).tolist():
        if not lines[index].strip():
            continue
        if index in table.comment_indexes:
            reason = "comment"
        elif not layout.start <= index < layout.end:
            reason = "above the table" if index < layout.start else "below the table"
        else:
            reason = "repeated header" if lines[index] in header_lines else "no values"
        rows.append((index + 1, reason, lines[index]))
    return pd.DataFrame(sorted(rows), columns=["line", "reason", "text"])


def list_missing_values(table: Table, values: pd.DataFrame) -> pd.DataFrame:
    columns, rows = np.nonzero(values.isna().to_numpy().T)
    texts = table.read_raw_cells()[values.columns].to_numpy()[rows, columns] if len(rows) else []
    return pd.DataFrame(
        {"line": values.index[rows], "column": values.columns[columns], "text": [text.strip() for text in texts]}
    )


def _tabulate_columns(record: pd.DataFrame, units: Mapping[str, str]) -> TextTable:
    rows = []
    for name, column in record.items():
        extremes = [f"{column.min():g}", f"{column.max():g}"] if column.dtype.kind in "iuf" else ["text", ""]
        rows.append([name, units.get(name, ""), f"{column.count():,}", *extremes])
    return TextTable(["column", "unit", "values", "least", "most"], rows, ["values", "least", "most"])


def _shorten_text(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _MAX_DISPLAYED_LENGTH else text[: _MAX_DISPLAYED_LENGTH - 3] + "..."


def _format_ranges(lines: np.ndarray) -> str:
    """Such as "4, 7-9"."""
    breaks = np.flatnonzero(np.diff(lines) > 1)
    firsts, lasts = lines[np.r_[0, breaks + 1]], lines[np.r_[breaks, -1]]
    return ", ".join(
        f"{first}-{last}" if last > first else str(first) for first, last in zip(firsts, lasts, strict=True)
    )
