"""The table in a file, parsed into named columns."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from .._messages import listing
from ._cells import MISSING_MARKERS
from ._layout import Layout, find_layout
from ._lines import WHITESPACE, Row, read_text, split_cells, split_lines
from ._numbers import NumberFormat, find_decimal_marks
from ._schema import infer_schema


@dataclass(frozen=True)
class Table:
    cells: pd.DataFrame  # indexed by line number
    units: Mapping[str, str]
    number_format: NumberFormat
    text: str  # of the whole file
    layout: Layout
    comment_indexes: Collection[int]
    continuation_indexes: Sequence[int]
    body: Body
    positions: Sequence[int]  # in the file, of each column of `cells`

    def read_raw_cells(self) -> pd.DataFrame:
        """The cells as they are written."""
        raw = self.body.parse(dtype=str, na_filter=False)
        return raw.loc[self.cells.index, self.positions].set_axis(self.cells.columns, axis=1).fillna("")


@dataclass(frozen=True)
class Body:
    """The data rows, as UTF-8."""

    content: bytes
    separator: str
    width: int
    first_line: int
    path: Path

    def parse(self, **options: Any) -> pd.DataFrame:
        try:
            # pandas would only warn as it dropped the cells of rows that are longer than the header.
            with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
                frame = pd.read_csv(
                    io.BytesIO(self.content),
                    sep=self.separator,
                    names=range(self.width),
                    index_col=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    low_memory=False,
                    **options,
                )
        except ValueError, pd.errors.ParserWarning:
            line = next((line for line, count in self.count_cells().items() if count > self.width), None)
            cause = f", line {line}: there are more than {self.width} cells" if line else " has an open quote"
            raise ValueError(f"{self.path}{cause}. Put quotes round any cell that holds the separator.") from None
        return frame.set_axis(frame.index + self.first_line)

    def count_cells(self, line_numbers: Collection[int] | None = None) -> dict[int, int]:
        """By line number, for the given lines or else for all."""
        lines = self.content.decode().split("\n")
        if line_numbers is None:
            line_numbers = range(self.first_line, self.first_line + len(lines))
        return {line: len(split_cells(lines[line - self.first_line], self.separator)) for line in line_numbers}


def read_table(path: Path, sheet: str | None, missing: Sequence[str], decimal: str | None) -> Table:
    text, markers = read_text(path, sheet), [*MISSING_MARKERS, *missing]
    lines, comments, continuations = split_lines(text)
    schema = infer_schema(lines, frozenset(markers), path)
    layout = find_layout(lines, comments, schema, path)
    names = [re.sub(r"^#(?=[^\W\d])", "", name) if not k else name for k, name in enumerate(layout.header.names)]
    if repeated := sorted(name for name, count in Counter(names).items() if name and count > 1):
        raise ValueError(f"{path} has more than one column named {listing(repeated)}.")
    body = Body(_join_data_rows(lines, layout), schema.separator, len(names) or schema.width, layout.start + 1, path)
    del lines

    marks = find_decimal_marks(list(chain.from_iterable(schema.sample)))
    has_commas = schema.separator != "," and (decimal == "," or (decimal is None and marks == {","}))
    number_format = NumberFormat(
        decimal, marks, "," if has_commas else ".", schema.separator == ";", frozenset(markers)
    )
    cells = body.parse(decimal=number_format.parser_mark, na_values=markers).dropna(how="all")
    if schema.separator == WHITESPACE:
        _check_row_widths(body, cells.index[cells.iloc[:, -1].isna()])

    names = names or [""] * body.width
    positions = [k for k, name in enumerate(names) if name or cells[k].notna().any()]
    columns = [names[k] or f"column_{number}" for number, k in enumerate(positions, 1)]
    cells = (cells if len(positions) == body.width else cells[positions]).set_axis(columns, axis=1)
    units = _pair_units(names, layout.header.units)
    return Table(cells, units, number_format, text, layout, comments, continuations, body, positions)


def _join_data_rows(lines: Sequence[str], layout: Layout) -> bytes:
    """Concatenated files repeat their header, which is left blank."""
    body = "\n".join(lines[layout.start : layout.end])
    for index in layout.header.indexes:
        if lines[index]:
            body = body.replace(f"\n{lines[index]}\n", "\n\n")
    return body.encode()


def _check_row_widths(body: Body, line_numbers: pd.Index) -> None:
    """Where spaces separate cells, an empty one would shift the rest."""
    for line, count in body.count_cells(line_numbers).items() if len(line_numbers) else ():
        if count < body.width:
            raise ValueError(
                f"{body.path}, line {line}: there are fewer than {body.width} cells. Where spaces separate them, write "
                "NA for a missing value, and put quotes round a name with a space in it."
            )


def _pair_units(names: Row, units: Row) -> dict[str, str]:
    return {name: unit.strip("[]()") for name, unit in zip(names, units, strict=False) if name and unit.strip("-=:")}
