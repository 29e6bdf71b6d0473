"""The syntax of a cell: numbers, flags and markers of a missing value."""

import re
from typing import Any, NoReturn

import pandas as pd

# pandas adds NULL, None and more.
MISSING_MARKERS = ["NA", "NaN", "nan", "NAN", "N/A", "n/a", "#N/A", "na", "n.a.", "N.A.", "#DIV/0!", "#VALUE!", "#NUM!"]
MISSING_MARKERS += ["-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?", ".", "..", "..."]
MISSING_MARKERS += ["*" * count for count in range(1, 9)]

# A footnote reference after a value. A bare letter is excluded, since it may be a multiplier or a unit.
FLAG = r" ?(?:[*†‡§]{1,3}|\[\w\]|\((?i:[a-fpr]|est\.?|estimated?|prov\.?|provisional|prelim\.?|preliminary)\))"
GROUP_SEPARATORS = "[ '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}]"
SPACED_NUMBER = rf"[1-9]\d{{0,2}}(?:{GROUP_SEPARATORS}\d{{3}})+(?:[.,]\d+)?"
_EXPONENT = r"[eE][-+]?\d+|[dD][-+]\d+"  # Fortran writes D
NUMBER = rf"[-+<>\N{{MINUS SIGN}}]?(?:(?:\d[\d.,]*|[.,]\d+)(?<![.,]{{2}})(?<!,)(?:{_EXPONENT})?|{SPACED_NUMBER})"
TRAILING_FLAG = re.compile(f"(?:{FLAG})$")


def strip_flags(column: pd.Series) -> pd.Series:
    """The cells as text, without surrounding spaces or a trailing flag."""
    return column.astype(str).str.strip().str.replace(TRAILING_FLAG.pattern, "", regex=True)


def refuse_cell(path: object, column: pd.Series, line: Any, reason: str) -> NoReturn:
    raise ValueError(f"{path}, line {line}: column {column.name!r} holds {str(column[line])[:60]!r}, {reason}.")
