"""Processes with their alternative forms, and the libraries that hold them."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ..core._expression import PRIMITIVES, TIME, Call, Expr, names_in
from ..core._formula import parse, to_text
from ..core._messages import as_names, check_file_size, listing, suggestion
from ..core._structure import POSITIVE, Range
from ..core._task import as_table, read_range

MAYBE = "maybe"
COMBINERS = {"sum": "+", "product": "*", "min": "min", "max": "max"}
RESERVED = frozenset({"args", "formula", "source", MAYBE, *COMBINERS, *PRIMITIVES})
MAX_FILE_BYTES = 1_000_000
MAX_INCLUSIONS = 50

_BUILT_IN = Path(__file__).with_name("builtin")
_LIBRARY_KEYS = ("libraries", "process")


@dataclass(frozen=True)
class Form:
    formula: Expr
    parameters: Mapping[str, Range]
    source: str
    effects: tuple[tuple[str, Expr], ...] = ()  # what it adds to the totals of an assembled space

    @cached_property
    def whole(self) -> Expr:
        """One expression with all of the form's calls."""
        return Call("+", (self.formula, *(effect for _, effect in self.effects))) if self.effects else self.formula

    @property
    def identity(self) -> object:
        return [to_text(self.whole), [target for target, _ in self.effects], dict(self.parameters)]


@dataclass(frozen=True)
class Process:
    args: tuple[str, ...]
    forms: Mapping[str, Form]
    nests: bool = False  # whether a call counts towards the depth even if it cannot recur


def built_in_names() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.toml"))


def libraries(*names: str | os.PathLike[str]) -> pd.DataFrame:
    """List the forms in process libraries.

    Parameters
    ----------
    *names
        Built-in names or file paths. With none, all built-in libraries.

    Returns
    -------
    DataFrame
        A row for each form: its library, process, name, formula, parameter ranges and source.

    Examples
    --------
    >>> import dynsift as ds
    >>> forms = ds.libraries("population").set_index("form")
    >>> forms.loc["logistic", "formula"]
    'r*N*(1 - N/K)'
    """
    rows = [
        {
            "library": Path(library).stem,
            "process": f"{name}({', '.join(process.args)})",
            "form": form_name,
            "formula": to_text(form.formula),
            "ranges": ", ".join(
                f"{key} in [{low:g}, {high:g}]"
                for key, (low, high) in form.parameters.items()
                if (low, high) != POSITIVE
            ),
            "source": form.source,
        }
        for library in names or built_in_names()
        for name, process in gather([library], None).items()
        for form_name, form in process.forms.items()
    ]
    return pd.DataFrame(rows)


def read_toml(path: Path) -> dict[str, Any]:
    """A task or library file, with the paths in its `libraries` made relative to it."""
    check_file_size(path, MAX_FILE_BYTES)
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid TOML in UTF-8: {error}") from None
    if "libraries" in content:
        built_in = built_in_names()
        names = as_names(content["libraries"])
        content["libraries"] = [name if name in built_in else path.parent / name for name in names]
    return content


def gather(sources: Iterable[str | os.PathLike[str]], own: object) -> dict[str, Process]:
    """The processes of some libraries, and those written in a task, which replace any of their name."""
    return _gather(sources, own, (), {})


def _gather(
    sources: Iterable[str | os.PathLike[str]],
    own: object,
    including: tuple[Path, ...],
    loaded: dict[Path, dict[str, Process]],
) -> dict[str, Process]:
    written = {name: _process(name, table) for name, table in as_table("process", own).items()}
    processes: dict[str, Process] = {}
    for path in map(_locate, sources):
        if path in including:
            raise ValueError(f"The library {path} includes itself.")
        if len(including) >= MAX_INCLUSIONS:
            raise ValueError(f"Libraries include one another more than {MAX_INCLUSIONS} deep, down to {path}.")
        if path not in loaded:
            content = read_toml(path)
            if extra := [key for key in content if key not in _LIBRARY_KEYS]:
                raise ValueError(f"The library {path} has {listing(extra)}; it may hold only {listing(_LIBRARY_KEYS)}.")
            loaded[path] = _gather(content.get("libraries", ()), content.get("process"), (*including, path), loaded)
        for name, process in loaded[path].items():
            if processes.setdefault(name, process) != process and name not in written:
                raise ValueError(f"Two libraries define {name!r} differently. Define it in the task to settle it.")
    return processes | written


def _locate(source: str | os.PathLike[str]) -> Path:
    if source in built_in_names():
        return _BUILT_IN / f"{source}.toml"
    if not Path(source).is_file():
        raise ValueError(
            f"{str(source)!r} is neither a built-in library nor a file. "
            f"{suggestion(Path(source).name, built_in_names())}"
        )
    return Path(source).resolve()


def _process(name: str, table: object) -> Process:
    forms = as_table(f"process.{name}", table)
    given = forms.pop("args", ())
    args = as_names(given)
    if not isinstance(given, str) and len(args) < len(given):
        raise ValueError(f"The process {name!r} lists an argument twice.")
    for word in (name, *args, *forms):
        if word in RESERVED or not word.isidentifier():
            raise ValueError(
                f"In process {name!r}, {word!r} is reserved or is not a plain name. A process has `args`, "
                "and forms such as linear = { formula = 'k * x' }."
            )
    if not forms:
        raise ValueError(f"The process {name!r} has no forms. Add one, such as linear = {{ formula = 'k * x' }}.")
    return Process(args, {key: _form(f"{name}.{key}", entry, args) for key, entry in forms.items()})


def _form(place: str, entry: object, args: tuple[str, ...]) -> Form:
    keys = as_table(place, {"formula": entry} if isinstance(entry, str) else entry)
    if "formula" not in keys:
        raise ValueError(f"The form {place!r} has no `formula`.")
    formula, source = parse(keys.pop("formula")), str(keys.pop("source", ""))
    own = [name for name in names_in([formula]) if name not in args and name != TIME]
    for name in keys:
        if name not in own:
            raise ValueError(
                f"{place!r} gives a range for {name!r}, which is not its parameter. {suggestion(name, own)}"
            )
    return Form(formula, {name: read_range(f"{place}.{name}", keys.get(name, [])) for name in own}, source)
