"""Errors, and the phrases that many messages share."""

import difflib
import numbers
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ._units import plain_name


class SimulationError(RuntimeError):
    """A model or a simulator could not be run to the end of a record."""


class IncompleteRunError(SimulationError):
    """`outputs` has every row of the run: from the failure on, +inf or -inf where one diverged, and otherwise NaN."""

    def __init__(self, message: str, outputs: Any = None) -> None:
        super().__init__(message)
        self.outputs = outputs


class FitError(RuntimeError):
    """No model could be fitted, or none met what was asked of it."""


def near_miss(name: object, known: Iterable[object], cutoff: float = 0.6) -> str | None:
    by_lowercase = {str(option).lower(): str(option) for option in known}
    by_lowercase = {plain_name(option).lower(): option for option in by_lowercase.values()} | by_lowercase
    matches = difflib.get_close_matches(str(name).lower(), by_lowercase, n=1, cutoff=cutoff)
    return by_lowercase[matches[0]] if matches else None


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the near miss or, failing that, the choices."""
    known = list(known)
    if match := near_miss(name, known):
        return f"Did you mean {match!r}?"
    return f"The choices are {listing(known)}." if known else "There is none to choose from."


def listing(names: Iterable[object], most: int = 12) -> str:
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def check_option(name: str, value: object, options: Sequence[str]) -> None:
    if value not in options:
        raise ValueError(f"`{name}` cannot be {value!r}. The choices are {listing(options)}.")


def check_whole(name: str, value: object, least: int, most: float = float("inf")) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        limits = f"of {least} or more" if most == float("inf") else f"from {least} to {most:,}"
        raise ValueError(f"`{name}` must be a whole number {limits}, not {value!r}.")
    return int(value)


def check_positive(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < float("inf"):
        raise ValueError(f"`{name}` must be a positive number, not {value!r}.")
    return float(value)


def check_share(name: str, value: object, meaning: str) -> None:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise ValueError(f"`{name}` is {meaning} between 0 and 1, not {value!r}.")


def check_file_size(path: Path, most: int) -> None:
    if path.stat().st_size > most:
        raise ValueError(f"{path} is larger than the limit of {most:,} bytes.")


def as_names(names: str | Iterable[str] | None) -> tuple[str, ...]:
    """One name or several, so that `hidden="S"` is never read letter by letter."""
    if names is None:
        return ()
    found = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    if not all(isinstance(name, str) for name in found):
        raise TypeError(f"Names must be text, and {names!r} is not.")
    return tuple(dict.fromkeys(found))
