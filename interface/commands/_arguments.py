"""From the command line's options to the verbs' arguments."""

import atexit
import gc
import runpy
import sys
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._files import load
from ..core._messages import suggestion
from ..core._model import BaseModel
from ..core._ranking import Ranking
from ..core._records import Record, experiments_in
from ..core._structure import STATIC
from ..core.reading import read

_PLOT_TYPES = (".png", ".pdf", ".svg")
_TABLES = {"equations", "parameters", "initial", "columns", "baseline", "gain", "amplitude", "detection_limit", "loads"}
_TABLES |= {"starts", "sweep", "walk", "nvr"}


def check_targets(arguments: Namespace) -> None:
    """Before the work, so that none is lost to a mistyped path."""
    sources = [
        Path(name)
        for name in given(arguments, "record", "task", "simulator", "checkpoint", "target", "plant", "file").values()
    ]
    sources += [Path(arguments.model)] if arguments.command in ("control", "forecast") else []
    sources += [Path(name) for names in given(arguments, "scenarios", "holdout").values() for name in names]
    sources += [run for source in sources if source.is_dir() for run in source.glob("*.csv")]
    for option, name in given(arguments, "save", "plot", "gallery", "report").items():
        target = Path(name)
        if not target.parent.is_dir() or target.is_dir():
            raise ValueError(f"--{option} needs a file name in a folder that exists, not {name}.")
        if any(_same_file(target, source) for source in sources):
            raise ValueError(f"--{option} would overwrite the input file {name}.")
        endings = (".html", ".htm") if option == "report" else _PLOT_TYPES
        if option != "save" and target.suffix.lower() not in endings:
            raise ValueError(f"--{option} needs a name that ends in {', '.join(endings)}, not {name}.")


def _same_file(first: Path, second: Path) -> bool:
    return first.samefile(second) if first.exists() and second.exists() else first.resolve() == second.resolve()


def given(arguments: Namespace, *names: str) -> dict[str, Any]:
    """The options that were set, as keywords. Defaults belong to the verbs."""
    values = {name: value for name in names if (value := getattr(arguments, name, None)) is not None}
    if "separate" in values:
        values["separate"] = values["separate"] or True
    for name in values.keys() & _TABLES:
        if len(table := dict(values[name])) < len(values[name]):
            raise ValueError(f"A name appears twice among the {name}.")
        values[name] = table[""] if list(table) == [""] else table
    for name in values.keys() & {"order", "lags"}:
        n, *rest = values[name]
        if len(rest) % 2:
            raise ValueError(f"--{name} is N alone; or N, then M for each input, then DELAY for each input.")
        halves = rest[: len(rest) // 2], rest[len(rest) // 2 :]
        values[name] = (n, *(half if len(half) > 1 else half[0] for half in halves)) if rest else n
    return values


def one_of(arguments: Namespace, options: Mapping[str, str]) -> tuple[str, Any]:
    found = given(arguments, *options)
    if len(found) != 1:
        raise ValueError(f"Give exactly one of {', '.join(options.values())}.")
    return found.popitem()


def record_of(arguments: Namespace, kind: str | None = None, path: str | None = None) -> Record:
    """The rows of a static model's file need not be times."""
    rows: dict[str, Any] = {"time": False} if kind == STATIC else {}
    return read(path or arguments.record, **rows | habits(arguments) | given(arguments, "by"))


def habits(arguments: Namespace) -> dict[str, Any]:
    """How the user's files are written."""
    return given(arguments, "time", "sheet", "dayfirst", "decimal", "missing", "fill_values", "repeats")


def holdout_of(arguments: Namespace, kind: str | None = None) -> Record | None:
    return [
        frame for path in arguments.holdout or () for frame in experiments_in(record_of(arguments, kind, path))
    ] or None


def saved_model(path: str) -> BaseModel:
    saved = load(path)
    if not isinstance(saved, BaseModel | Ranking):
        raise ValueError(f"{path} holds a {type(saved).__name__}, but this needs a model with constant parameters.")
    return saved.best if isinstance(saved, Ranking) else saved


def simulator_of(text: str, as_saved: bool = False) -> Any:
    """Unless `as_saved`, a ranking gives its best model."""
    from ..case_studies import cascade

    script, _, name = text.rpartition(":")
    if text.endswith(".py"):
        raise ValueError(f"Say which name in the file is the simulator, as in {text}:NAME.")
    if Path(text).is_dir():
        return text
    if text.endswith(".npz"):
        with np.load(text) as matrices:
            return dict(matrices)
    if not script.endswith(".py"):
        return cascade() if text == "cascade" and not Path(text).exists() else (load if as_saved else saved_model)(text)
    sys.path.insert(0, str(Path(script).resolve().parent))
    atexit.register(gc.unfreeze)  # so that files which the script leaves open are flushed
    defined = runpy.run_path(script)
    if name not in defined:
        raise ValueError(f"{script} defines no {name!r}. {suggestion(name, [key for key in defined if key[0] != '_'])}")
    return defined[name]
