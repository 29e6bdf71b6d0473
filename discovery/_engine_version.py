"""The identity of the code that decides the outcome of a fit."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

from .. import core, discovery, library


@cache
def compute_engine_version() -> str:
    """A digest of the sources, so that it changes with every edit and not only with each release."""
    digest = hashlib.sha256()
    for package in (core, library, discovery):
        directory = Path(str(package.__file__)).parent
        for path in sorted([*directory.rglob("*.py"), *directory.rglob("*.toml")], key=Path.as_posix):
            digest.update(path.read_text("utf-8").encode())
    return digest.hexdigest()[:16]


def call_with_engine[A, B](version: str, function: Callable[[A], B], item: A) -> B:
    """Make a call on a remote worker, unless its outcomes could differ from the client's."""
    if version != compute_engine_version():
        raise RuntimeError(
            "A worker of `executor` has another version of dynsift, whose fits cannot be ranked with this one's. "
            "Install the same version on every worker."
        )
    return function(item)
