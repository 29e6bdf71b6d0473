"""Which tool a file is from."""

import inspect
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ...core._expression import TIME
from ...core._messages import as_names, suggestion
from ...core._records import Record, experiments_in, is_time_header, numeric_columns, with_index_as_column
from ...core._structure import ODE, STATIC
from .._space import Space
from . import _lagramge, _probmot
from ._source import read_source

_PROBMOT_SUFFIXES = (".pbl", ".pbm", ".xml")
# Lagramge's grammars have no usual suffix.
_RULE = re.compile(r"^[ \t]*[A-Z]\w*\s*->", re.MULTILINE)


def is_grammar_file(path: Path) -> bool:
    return path.suffix.lower() not in (".toml", *_PROBMOT_SUFFIXES) and bool(_RULE.search(read_source(path)))


def load_for_record(path: Path, record: Record, keywords: Mapping[str, Any]) -> Space:
    """`Space.load`, with the defaults that Lagramge takes from its data.

    A grammar's variables are the numeric columns, and it is static if the record has no time.
    """
    if not is_grammar_file(path):
        return Space.load(path, **keywords)
    columns = keywords.get("columns") or {}
    kind = keywords.get("kind") or (ODE if TIME in columns else _infer_kind(experiments_in(record)[0], keywords))
    numeric = numeric_columns(with_index_as_column(record) if kind == STATIC else record)
    renamed = {column: name for name, column in columns.items()}
    inputs = [renamed.get(column, column) for column in numeric if column != columns.get(TIME)]
    return Space.load(path, **{"inputs": inputs, **keywords, "kind": kind})


def _infer_kind(frame: pd.DataFrame, keywords: Mapping[str, Any]) -> str:
    index = frame.index
    if index.name == "row" or (index.name is None and isinstance(index, pd.RangeIndex)):
        # With a column of times, the fit goes on to ask for it as the index.
        return ODE if index.name is None and any(map(is_time_header, frame.columns)) else STATIC
    if index.name is None or index.dtype.kind not in "iuf" or is_time_header(str(index.name)):
        return ODE
    if index.name in as_names(keywords.get("inputs")) + as_names(keywords.get("states")):
        return STATIC
    raise ValueError(
        f"The record is indexed by {index.name!r}. If that is time, as with Lagramge's -t, pass kind='ode'. "
        "For an algebraic equation, pass kind='static'."
    )


def load_foreign(path: Path, keywords: Mapping[str, Any]) -> Space | None:
    """None, if the file is neither ProBMoT's nor Lagramge's."""
    probmot = path.suffix.lower() in _PROBMOT_SUFFIXES
    if not probmot and not is_grammar_file(path):
        return None
    load = _probmot.load if probmot else _lagramge.load
    known = list(inspect.signature(load).parameters)[1:]
    for key in keywords:
        if key not in known:
            raise ValueError(f"`{key}` does not apply to {path.name}. {suggestion(key, known)}")
    try:
        return load(path, **keywords)
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply to follow.") from None
