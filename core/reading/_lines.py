"""From a file to lines of text, and from a line to cells."""

import csv
import re
from itertools import islice, pairwise
from pathlib import Path

from .._messages import check_file_size
from ._workbooks import is_workbook, read_sheet

MAX_FILE_BYTES = 2_000_000_000
WHITESPACE = r"\s+"
_MAX_LINES_PER_ROW = 50
_SAMPLE_SIZE = 200
# A first cell such as #N/A, or a sample called #7, is no comment.
_COMMENT = re.compile(r"#(?!\S*[,;]|\S+\t)")
_OPEN_QUOTE = re.compile(r'(?:^|[,;\t|]) *"[^"]*(?:""[^"]*)*$')
_LAGRAMGE_ROW = re.compile(r"[^;]*;\s*")

type Row = list[str]


def read_text(path: Path, sheet: str | None) -> str:
    """The content with LF line ends. A workbook's sheet is converted to CSV."""
    check_file_size(path, MAX_FILE_BYTES)
    if is_workbook(path):
        return read_sheet(path, sheet)
    if sheet is not None:
        raise ValueError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
    from bs4 import UnicodeDammit

    content = path.read_bytes()
    text = content and UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    return str(text or "").replace("\r\n", "\n").replace("\r", "\n")


def split_lines(text: str) -> tuple[list[str], dict[int, str], list[int]]:
    """Return one line per row, the comments by index, and the indexes of the lines that continue a quoted cell.

    Comments and continuation lines are left blank, to preserve line numbers.
    """
    lines = text.split("\n")
    comments = {}
    if "#" in text:
        comments = {index: line for index, line in enumerate(lines) if line[:1] == "#" and _COMMENT.match(line)}
    for index in comments:
        lines[index] = ""
    continuations = _join_quoted_lines(lines) if '"' in text else []
    if all(map(_LAGRAMGE_ROW.fullmatch, islice(filter(str.strip, lines), _SAMPLE_SIZE))):
        lines = [line.replace(";", "") for line in lines]
    return lines, comments, continuations


def _join_quoted_lines(lines: list[str]) -> list[int]:
    """Move the continuation lines of each quoted cell to the row's first line, in place."""
    continuations: list[int] = []
    unbalanced = [index for index, line in enumerate(lines) if line.count('"') % 2]
    for first, last in pairwise(unbalanced):
        if last - first < _MAX_LINES_PER_ROW and _OPEN_QUOTE.search(lines[first]):
            lines[first : last + 1] = [" ".join(lines[first : last + 1]), *[""] * (last - first)]
            continuations += range(first + 1, last + 1)
    return continuations


def split_cells(line: str, separator: str) -> Row:
    if '"' not in line:
        return line.split() if separator == WHITESPACE else [cell.strip() for cell in line.split(separator)]
    if separator == WHITESPACE:
        line, separator = " ".join(line.split()), " "
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:  # a cell exceeds the field size limit, so this is not the separator
        return [line]
