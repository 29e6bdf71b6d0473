"""The form of a file's data rows, inferred from a sample: separator, width and value columns."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from .._time_columns import is_time_header
from ._cells import FLAG, NUMBER
from ._dates import DATE, DURATION
from ._lines import WHITESPACE, Row, split_cells
from ._workbooks import is_workbook

_SAMPLE_SIZE = 40  # lines from each of the start, the middle and the end
_MAX_FLAGGED_YEAR_LENGTH = len("ca. 1990?")
_DIGIT = re.compile(r"\d")
_VALUE = re.compile(f"(?:{NUMBER}|{DATE}|{DURATION})(?:{FLAG})?")
_NUMERIC_PREFIX = re.compile(r"[^\w\s]{0,2}(?:ca?\.? ?)?\d")
_YEAR_PREFIX = re.compile(r"[^\w\s]?(?:ca?\.? ?)?(?:\d{4}|\d\d?[-/.]\d\d?[-/.]\d\d)")


def is_value(cell: str) -> bool:
    """Whether the cell is a number, a date or a duration."""
    return bool(_VALUE.fullmatch(cell))


def count_values(cells: Iterable[str]) -> int:
    return sum(map(is_value, cells))


@dataclass(frozen=True)
class Schema:
    separator: str
    width: int
    value_columns: Sequence[int]  # those that usually hold a value
    markers: Collection[str]  # of a missing value
    sample: Sequence[Row]

    def split(self, line: str) -> Row:
        return split_cells(line, self.separator)

    def select_cells(self, row: Row) -> Row:
        """The cells in the value columns. The first is the row's key."""
        return [row[index] if index < len(row) else "" for index in self.value_columns]

    def is_complete_row(self, row: Row) -> bool:
        """A strict test, which free text that contains numbers fails."""
        cells = self.select_cells(row)
        text_count = sum(bool(cell) and cell not in self.markers and not is_value(cell) for cell in cells)
        return len(row) == self.width and is_value(cells[0]) and count_values(cells) >= min(2, len(cells)) > text_count

    def is_data_row(self, row: Row) -> bool:
        """A lenient test, for lines beside data rows: it is better to refuse a malformed row than to skip it."""
        key, *others = cells = self.select_cells(row)
        is_sentence = self.separator == WHITESPACE and len(row) > self.width and count_values(cells) < 2
        if is_sentence or any(map(is_time_header, cells)):
            return False
        if not key or key in self.markers:
            return count_values(others) > 0
        if is_value(key):
            return True
        is_short = len(row) == self.width and len(key) <= _MAX_FLAGGED_YEAR_LENGTH
        return bool(_YEAR_PREFIX.match(key)) and (is_short or self.resembles_data_row(row))

    def resembles_data_row(self, row: Row) -> bool:
        """True for a row with unknown flags or a mistyped time, but also for names such as 10m."""
        cells = self.select_cells(row)
        numeric_count = sum(bool(_NUMERIC_PREFIX.match(cell)) or cell in self.markers for cell in cells)
        has_numbers = count_values(cells) > 0 or (numeric_count > 1 and bool(_NUMERIC_PREFIX.match(cells[0])))
        return has_numbers and sum(map(bool, row)) <= self.width and not any(map(is_time_header, cells))


def infer_schema(lines: Sequence[str], markers: Collection[str], path: Path) -> Schema:
    """Choose the separator that yields the most values in rows of one width."""
    indexes = _sample_indexes(lines)
    separators = [","] if is_workbook(path) else ["\t", ";", ",", "|", WHITESPACE]
    best_score, best = 0, None
    for separator in separators:
        rows = _find_data_rows(lines, indexes, separator)
        if not rows or (separator == WHITESPACE and _has_delimiters([lines[index] for index in rows], path)):
            continue
        score = sum(map(count_values, rows.values())) * (2 if _has_names(lines, rows, separator) else 1)
        if score > best_score:
            best_score, best = score, (separator, list(rows.values()))
    if best is None:
        raise ValueError(f"{path} has no rows of values. A record needs at least two columns, with numbers in them.")
    separator, sample = best
    counts: Counter[int] = Counter()
    for row in sample[len(sample) // 2 :]:  # the first half may include metadata
        columns = [index for index, cell in enumerate(row) if is_value(cell)]
        counts.update(dict.fromkeys(columns, len(columns)))
    threshold = max(counts.values()) / 2
    value_columns = sorted(index for index, count in counts.items() if count >= threshold)
    return Schema(separator, len(sample[0]), value_columns, markers, sample)


def _sample_indexes(lines: Sequence[str]) -> list[int]:
    indexes = range(len(lines))
    sample: set[int] = set()
    for order in (indexes, indexes[::-1], indexes[:: len(lines) // _SAMPLE_SIZE + 1]):
        sample.update(islice((index for index in order if _DIGIT.search(lines[index])), _SAMPLE_SIZE))
    return sorted(sample)


def _find_data_rows(lines: Sequence[str], indexes: Sequence[int], separator: str) -> dict[int, Row]:
    """Group the rows by width, and return the group with the most values, weighted by their density."""
    groups: dict[int, dict[int, Row]] = defaultdict(dict)
    scores: dict[int, float] = defaultdict(float)
    for index in indexes:
        row = split_cells(lines[index], separator)
        if len(row) > 1 and (value_count := count_values(row)):
            groups[len(row)][index] = row
            scores[len(row)] += value_count * (value_count / sum(map(bool, row))) ** 2
    return groups[max(scores, key=scores.__getitem__)] if scores else {}


def _has_delimiters(lines: Sequence[str], path: Path) -> bool:
    """Between tabs or semicolons, a space is part of a cell. Lagramge's files mix tabs and spaces."""
    count = sum("\t" in line.strip() or ";" in line for line in lines)
    return 2 * count > len(lines) and path.suffix.lower() != ".data"


def _has_names(lines: Sequence[str], rows: dict[int, Row], separator: str) -> bool:
    """Whether the line above the first row splits into as many cells, none of which is a value."""
    first = min(rows)
    above = split_cells(lines[first - 1], separator) if first else []
    return len(above) == len(rows[first]) and not count_values(above)
