"""Parsing another tool's file, and naming the places in it that cannot be translated."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import lark

from ...core._messages import check_file_size
from .._processes import MAX_FILE_BYTES

_MOST_FAULTS_SHOWN = 20


class Place(NamedTuple):
    path: Path
    line: int

    def say(self, message: str) -> str:
        return f"{self.path.name}, line {self.line}: {message}"


class Untranslatable(Exception):
    """One construct. Translation goes on without it, so that all such can be named at once."""


def refuse(faults: list[str], path: Path) -> None:
    if faults := list(dict.fromkeys(faults)):
        more = [f"and {len(faults) - _MOST_FAULTS_SHOWN} more"] * (len(faults) > _MOST_FAULTS_SHOWN)
        raise ValueError("\n  ".join([f"Cannot translate {path}:", *faults[:_MOST_FAULTS_SHOWN], *more]))


def read_source(path: Path) -> str:
    check_file_size(path, MAX_FILE_BYTES)
    # These languages are ASCII, so other bytes can only be in comments and units.
    return path.read_text(encoding="utf-8-sig", errors="replace")


@cache
def _parser(grammar: str, start: str) -> lark.Lark:
    return lark.Lark.open(grammar, rel_to=__file__, parser="lalr", start=start, propagate_positions=True)


def parse_source(grammar: str, text: str, first: Place, start: str = "start") -> Any:
    try:
        return _parser(grammar, start).parse(text)
    except lark.UnexpectedInput as error:
        found = getattr(error, "char", None) or getattr(error, "token", "")
        what = f"{str(found)[:30]!r} is not expected here." if found else "the text ends too soon."
        raise ValueError(Place(first.path, first.line + max(error.line, 1) - 1).say(what)) from None
