"""Numbers as people write them: with decimal commas, thousands separators and flags."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ._cells import FLAG, GROUP_SEPARATORS, NUMBER, SPACED_NUMBER, TRAILING_FLAG, refuse_cell
from ._dates import holds_dates, holds_durations

_OTHER_MARK = {".": ",", ",": "."}
_SIGN = r"[-+\N{MINUS SIGN}]?"
_NUMERIC_CELL = re.compile(rf"(?:{NUMBER}|[\d., ]+)(?:%|{FLAG})?")
_SPACED_CELL = re.compile(_SIGN + SPACED_NUMBER)
_PLAIN_CELL = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:inf)")
# Each of these is keyed by the mark that separates thousands, or may do so.
_AMBIGUOUS = {mark: re.compile(rf"{_SIGN}[1-9]\d{{0,2}}[{mark}]\d{{3}}") for mark in ".,"}
_GROUPED = {
    mark: re.compile(rf"{_SIGN}[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{other}]\d+)?")
    for mark, other in _OTHER_MARK.items()
}
# Keyed by the decimal mark that a matching cell proves.
_EVIDENCE = {
    mark: re.compile(
        rf"(?!{_AMBIGUOUS[mark].pattern}$){_SIGN}(?:\d*|\d+(?:[{other} ']\d{{3}})+)[{mark}]\d+(?:[eEdD][-+]?\d+)?"
        rf"|{_SIGN}[1-9]\d{{0,2}}(?:[{other}]\d{{3}}){{2,}}"
    )
    for mark, other in _OTHER_MARK.items()
}


class NumberFormat(NamedTuple):
    decimal: str | None  # the user's option
    sample_marks: set[str]  # the decimal marks that a sample of rows proves
    parser_mark: str  # the decimal mark of the columns that pandas has parsed
    has_semicolons: bool  # as separators, which is the convention wherever commas are decimal
    missing_markers: Collection[str]


def find_decimal_marks(cells: Collection[str]) -> set[str]:
    """The decimal marks that are proved by some cell. A cell such as 1.250 proves neither."""
    return {mark for mark, pattern in _EVIDENCE.items() if any(map(pattern.fullmatch, cells))}


def convert_numbers(
    cells: pd.DataFrame, number_format: NumberFormat, read_raw_cells: Callable[[], pd.DataFrame], path: object
) -> tuple[pd.DataFrame, dict[str, int]]:
    """Convert the columns that mostly hold numbers.

    A column with text among its numbers is left as text. The second result maps it to the first such line.
    """
    texts = {}
    for name, dtype in cells.dtypes.items():
        if dtype.kind not in "iufb" and _holds_numbers(cells[name], number_format.missing_markers):
            texts[name] = _clean_cells(cells[name], number_format.missing_markers)
    marks = number_format.sample_marks.union(*(find_decimal_marks(text.unique()) for text in texts.values()))
    if number_format.parser_mark == "." and (number_format.decimal == "," or marks != {"."}):
        floats = {name: cells[name].to_numpy() for name, dtype in cells.dtypes.items() if dtype.kind == "f"}
        suspects = [name for name, values in floats.items() if _could_be_thousands(values)]
        if number_format.decimal == ",":
            suspects = list(floats)
        elif len(suspects) < len(floats):
            marks.add(".")
        if number_format.decimal != "," and "," not in marks and not number_format.has_semicolons:
            suspects = [name for name in suspects if _has_large_jump(floats[name])]
        if suspects and (number_format.decimal or min(marks, default=None)) != ".":
            raw = read_raw_cells()
            texts |= {name: raw.loc[cells[name].notna(), name].str.strip() for name in suspects}
            marks = marks.union(*(find_decimal_marks(texts[name].unique()) for name in suspects))

    file_mark = number_format.decimal or (min(marks) if len(marks) == 1 else None)
    converted, invalid_lines = cells.copy(deep=False), {}
    for name, text in texts.items():
        mark = file_mark or _infer_column_mark(text, number_format.has_semicolons, path)
        numbers = text.map({cell: parse_number(cell, mark) for cell in text.unique()}).astype(float)
        if numbers.isna().any():
            invalid_lines[name] = numbers.isna().idxmax()
        else:
            converted[name] = numbers
    return converted, invalid_lines


def parse_number(cell: str, decimal: str) -> float:
    """NaN if the cell is not a number. `decimal` settles only a cell such as 1,250."""
    if _SPACED_CELL.fullmatch(cell):
        cell = re.sub(GROUP_SEPARATORS, "", cell)
    for mark, pattern in _GROUPED.items():
        if pattern.fullmatch(cell) and not (mark == decimal and _AMBIGUOUS[mark].fullmatch(cell)):
            cell = cell.replace(mark, "")
            break
    cell = cell.replace(",", ".").replace("\N{MINUS SIGN}", "-").replace("D", "e").replace("d", "e")
    return float(cell) if _PLAIN_CELL.fullmatch(cell) else math.nan


def _holds_numbers(column: pd.Series, markers: Collection[str]) -> bool:
    """Whether at least half of the cells are numbers."""
    if holds_dates(column) or holds_durations(column):
        return False
    counts = {str(cell).strip(): count for cell, count in column.value_counts(sort=False).items()}
    counts = {cell: count for cell, count in counts.items() if cell and cell not in markers}
    return 2 * sum(count for cell, count in counts.items() if _NUMERIC_CELL.fullmatch(cell)) >= sum(counts.values())


def _clean_cells(column: pd.Series, markers: Collection[str]) -> pd.Series:
    """Without flags or missing cells. pandas does not recognise a marker that is padded with spaces."""
    text = column.dropna().astype(str).str.strip()
    return text[~text.isin(["", *markers])].str.replace(TRAILING_FLAG.pattern, "", regex=True)


def _could_be_thousands(values: np.ndarray) -> bool:
    """Whether every fraction could have been written as 1.250 is."""
    fractions = np.abs(values[np.isfinite(values) & (values != np.round(values))])
    return bool(((fractions > 1) & (fractions < 1000) & (fractions == fractions.round(3))).all())


def _has_large_jump(values: np.ndarray) -> bool:
    """Whether a factor of 1000 would bring any two consecutive values closer together."""
    logs = np.log10(np.abs(values[np.isfinite(values) & (values != 0)]))
    return bool((np.abs(np.diff(logs)) > 1.5).any())


def _infer_column_mark(text: pd.Series, has_semicolons: bool, path: object) -> str:
    """The decimal mark of one column, in a file that proves both marks or neither."""
    cells = text.tolist()
    ambiguous = {mark: [bool(pattern.fullmatch(cell)) for cell in cells] for mark, pattern in _AMBIGUOUS.items()}
    if not any(ambiguous[","]) and not any(ambiguous["."]):
        return "."
    marks = find_decimal_marks(cells)
    mostly_commas = 2 * sum("," in cell for cell in cells) > len(cells)
    mark: str | None
    if len(marks) == 1 and mostly_commas == ("," in marks):
        mark = marks.pop()
    elif any(ambiguous[","]) or mostly_commas:
        mark = None
    else:
        mark = "." if "." in marks else _infer_mark_from_jumps(cells, ambiguous["."], has_semicolons)
    if mark is None:
        line = text.index[np.argmax(ambiguous[","] if any(ambiguous[","]) else ambiguous["."])]
        refuse_cell(path, text, line, "which may be thousands or a fraction. Say which with `decimal`")
    return mark


def _infer_mark_from_jumps(cells: Sequence[str], ambiguous: Sequence[bool], has_semicolons: bool) -> str | None:
    """Decide between 990, 1.25 and 990, 1250, by the jumps between integers and cells with a point.

    A program that writes 990 for 990.000 would also write 1.25 for 1.250, so a trailing zero suggests thousands.
    """
    values, has_point = np.abs([parse_number(cell, ".") for cell in cells]), np.array(ambiguous)
    logs, has_point = np.log10(values[values > 0]), has_point[values > 0]
    transitions = np.diff(has_point)
    if not transitions.any():
        return None if has_semicolons else "."
    as_fractions, as_thousands = (np.abs(np.diff(logs + shift * has_point))[transitions].sum() for shift in (0, 3))
    has_trailing_zero = any(cell.endswith("0") for cell, flag in zip(cells, ambiguous, strict=True) if flag)
    if has_semicolons and has_trailing_zero:
        return "," if as_thousands < as_fractions else None
    margin = 1 if has_semicolons or has_trailing_zero else 2
    return None if margin * as_thousands < as_fractions else "."
