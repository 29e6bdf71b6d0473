"""Where a file's data rows start and end, and which lines above them hold names and units."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .._time_columns import is_time_header
from ._lines import WHITESPACE, Row
from ._schema import Schema, count_values, is_value

_MAX_HEADER_ROWS = 3  # names, units and statistics
_MAX_NOTES = 2  # between the header and the data
_METADATA_LOOKAHEAD = 30  # lines
_UNIT = re.compile(
    r"[\[(].*[\])]|[^\s(\[]*[/%°µμ^][^(\[]*|\d+[sdn]|[-=:]+|[YyMmDd.-]{6,}|[kmcun]?(g|m[23]?|[lL]|s|mol)|pp[mbt]|[hk]?Pa"
    r"|h|d|[Yy]rs?|min|(year|day|hour)s?|K|deg ?C|Gt ?C?|ha|cfs|count|(thousand|million)s?"
)
_UNITS_LABEL = re.compile(r"(?i:units?:?)")
_FOOTER_LABEL = re.compile(
    r"(?i:(?:grand )?totals?|sum|summe|mean|average|avg|median|min|minimum|max|maximum|std|sd|count|sources?|notes?)\b"
)


class Header(NamedTuple):
    names: Row
    units: Row
    indexes: Sequence[int]  # of the lines that hold them


class Layout(NamedTuple):
    header: Header
    start: int  # the data rows are lines[start:end]
    end: int


def find_layout(lines: Sequence[str], comments: Mapping[int, str], schema: Schema, path: Path) -> Layout:
    anchor = _find_anchor(lines, schema)
    if anchor is None:
        raise ValueError(f"{path} has no rows of values.")
    start, header_index = _find_start(lines, anchor, schema)
    header = Header([], [], ())
    if header_index is not None:
        header = _parse_header(_collect_header_rows(dict(enumerate(lines[:start])), header_index, schema), schema)
        if _is_prose(header.names, schema, detached=header_index + 1 < start):
            header = Header([], [], ())
    if not header.names and (above := [index for index in comments if index < start]):
        uncommented = {index: re.sub(r"^#+ *(?=\w)", "", comments[index]) for index in above}
        commented = _parse_header(_collect_header_rows(uncommented, above[-1], schema), schema)
        header = commented if len(commented.names) == schema.width else header
    return Layout(header, start, _find_end(lines, anchor, schema))


def _find_anchor(lines: Sequence[str], schema: Schema) -> int | None:
    """The index of a data row near the top of the table."""
    isolated: list[int] = []  # complete rows that do not start a table
    first_partial, has_header = None, False
    for index, line in enumerate(lines):
        row = schema.split(line)
        if schema.is_complete_row(row):
            if has_header or _starts_table(lines, index, schema):
                return index
            isolated.append(index)
            if len(isolated) > _METADATA_LOOKAHEAD:
                return isolated[0]
        elif first_partial is None and len(row) == schema.width and schema.is_data_row(row):
            first_partial = index
        has_header = has_header or _names_time_column(row, schema)
    return isolated[-1] if isolated else first_partial


def _starts_table(lines: Sequence[str], index: int, schema: Schema) -> bool:
    """Numeric metadata can resemble a data row, but is followed by free text or by the header."""
    following = [row for row in map(schema.split, lines[index + 1 : index + _METADATA_LOOKAHEAD]) if any(row)]
    is_run = all(schema.is_data_row(row) or schema.resembles_data_row(row) for row in following[:2])
    above = schema.split(lines[index - 1]) if index == 1 or (index and schema.separator != WHITESPACE) else []
    has_names = len(above) == schema.width and all(above) and not count_values(above)
    return (is_run or has_names) and not any(_names_time_column(row, schema) for row in following)


def _names_time_column(row: Row, schema: Schema) -> bool:
    cells = schema.select_cells(row)
    return len(row) == schema.width and all(cells) and any(map(is_time_header, cells)) and not count_values(cells)


def _find_start(lines: Sequence[str], anchor: int, schema: Schema) -> tuple[int, int | None]:
    """Scan upwards from the anchor. Return the indexes of the first data row and of the header's last row."""
    start, note_count = anchor, 0
    doubtful: list[int] = []  # malformed data rows if there are names above them, and otherwise names
    for index in reversed(range(anchor)):
        row = schema.split(lines[index])
        if not any(row):
            continue
        if len(row) > 1 and not doubtful and schema.is_data_row(row):
            start = index
        elif row[0] and not any(row[1:]) and not (len(row) > 1 and _are_units(row)) and not is_value(row[0]):
            note_count += 1
            if doubtful or note_count > _MAX_NOTES:
                break
        elif schema.resembles_data_row(row) and not _are_units(row):
            doubtful.append(index)
        elif not doubtful:
            return start, index
        elif len(row) >= schema.width and sum(map(bool, row)) >= schema.width - 1 and not count_values(row):
            if index + 1 == doubtful[-1] or any(map(is_time_header, row)):
                return doubtful[-1], index
            break
        else:
            break
    return start, doubtful[0] if doubtful and len(schema.split(lines[doubtful[0]])) > 1 else None


def _collect_header_rows(lines: Mapping[int, str], last: int, schema: Schema) -> dict[int, Row]:
    """The adjacent lines that end at index `last`, as cells."""
    rows = {last: _split_names(lines[last], schema)}
    for index in range(last - 1, last - _MAX_HEADER_ROWS, -1):
        row = _split_names(lines.get(index, ""), schema)
        if not any(row[1:]):
            break
        rows = {index: row} | rows
    return rows


def _split_names(line: str, schema: Schema) -> Row:
    """In aligned text, a name may contain single spaces, or be followed by a unit in brackets."""
    row = schema.split(line)
    if schema.separator == WHITESPACE and len(row) > schema.width:
        for names in (re.split(r"\s{2,}", line.strip()), re.split(r"(?<=\S)\s+(?=[^\s(\[])", line.strip())):
            if len(names) == schema.width:
                return names
    return row


def _parse_header(rows: Mapping[int, Row], schema: Schema) -> Header:
    *earlier, last = rows
    for index in earlier:
        if _UNITS_LABEL.fullmatch(rows[index][0]):  # MAGICC writes the units above the names
            return Header(rows[last], ["", *rows[index][1:]], (index, last))
    for index in reversed(earlier):
        upper, lower = rows[index], rows[index + 1]
        # A third row is that of a logger's statistics, or a rule. It cannot be the names unless it names time.
        is_last = index + 1 == last or not any(map(is_time_header, rows[last]))
        if is_last and _are_names_and_units(upper, lower, schema) and not _are_units(upper):
            if index - 1 in rows and _are_names_and_units(rows[index - 1], upper, schema):
                continue
            return Header(upper, ["" if _UNITS_LABEL.fullmatch(cell) else cell for cell in lower], (index, index + 1))
    return Header(rows[last], [], (last,))


def _are_units(row: Row) -> bool:
    return all(len(cell) < 40 and _UNIT.fullmatch(cell) for cell in row if cell)


def _are_names_and_units(upper: Row, lower: Row, schema: Schema) -> bool:
    if schema.separator == WHITESPACE and len(upper) != schema.width:
        return False
    upper_times, lower_times = ({k for k, cell in enumerate(row) if is_time_header(cell)} for row in (upper, lower))
    if lower_times and not lower_times & upper_times and len(set(lower)) == len(lower):
        return False
    if _are_units(lower) or _UNITS_LABEL.fullmatch(lower[0]):
        return True
    # Under a full row of distinct names, any row of words is units if time is named or if the words repeat.
    is_full = all(upper) and len(set(upper)) == len(upper) >= len(lower) and not count_values([*upper, *lower])
    return is_full and (bool(upper_times) or (bool(lower_times) and len(set(lower)) < len(lower)))


def _is_prose(names: Row, schema: Schema, detached: bool) -> bool:
    """Whether the line above the data is the end of a free-text header, not the names."""
    if len(names) == schema.width:
        return False
    is_sentence = names[-1].endswith((".", ":")) or not any(names[1:])
    return is_sentence or ((detached or len(names) > 2 * schema.width) and not is_time_header(names[0]))


def _find_end(lines: Sequence[str], anchor: int, schema: Schema) -> int:
    """The index after the last data row. Footnotes and totals follow it."""
    end = len(lines)
    while end > anchor + 1 and not (
        schema.is_data_row(row := schema.split(lines[end - 1])) and not _is_footer(row, schema)
    ):
        end -= 1
    while (
        end < len(lines) and schema.resembles_data_row(row := schema.split(lines[end])) and not _is_footer(row, schema)
    ):
        end += 1
    return end


def _is_footer(row: Row, schema: Schema) -> bool:
    label = next(filter(None, row), "")
    return bool(_FOOTER_LABEL.match(label)) and not is_value(schema.select_cells(row)[0])
