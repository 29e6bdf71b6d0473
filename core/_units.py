"""Units, as a file gives them: in a row under the names, or in a name such as `Chl a (mg/L)`."""

import re
from collections.abc import Mapping, Sequence

lazy import pandas as pd

_WITH_UNIT = re.compile(r"(.*?\S)\s*(?:\(([^()]+)\)|\[([^\[\]]+)\])")


def with_units(frame: pd.DataFrame, units: Mapping[str, str]) -> pd.DataFrame:
    """Marks the frame itself."""
    if units:
        frame.attrs = {"units": dict(units)}
    return frame


def units_of(frame: pd.DataFrame, names: Sequence[str], columns: Mapping[str, str]) -> dict[str, str]:
    """Of time, and of each name that does not already show its own."""
    stated = frame.attrs.get("units")
    if not (stated or columns):
        return {}
    stated, units = stated if isinstance(stated, Mapping) else {}, {}
    for name in (*names, str(frame.index.name)):
        column = columns.get(name, name)
        if unit := stated.get(column) or (column != name and _parts(column)[1]):
            units[name] = str(unit)
    return units


def plain_name(header: str) -> str:
    """As a formula would write it: `Chl_a` for `Chl a (mg/L)`."""
    return "_".join(re.findall(r"\w+", _parts(header)[0]))


def _parts(header: str) -> tuple[str, str]:
    found = _WITH_UNIT.fullmatch(header[:200])
    return (found[1], found[2] or found[3]) if found else (header, "")
