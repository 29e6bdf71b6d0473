"""Moves through a space that is too large to list."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import NamedTuple

import numpy as np

from ._derivation import Derivation, plainest
from ._space import Space

_RANDOM_CHOICES = 60  # after which a random structure is closed off, or a recursive one could grow for ever


class Refinement(NamedTuple):
    derivation: Derivation
    moved: tuple[str, str] | None = None  # the old and new path of a part that kept its choices


def moved[V](values: Mapping[str, V], paths: tuple[str, str] | None) -> dict[str, V]:
    """Values by path, after a part has moved."""
    if paths is None:
        return dict(values)
    old, new = paths

    def within(path: str, root: str) -> bool:
        return f"{path}.".startswith(f"{root}.")

    kept = {path: value for path, value in values.items() if not within(path, new)}
    return kept | {new + path.removeprefix(old): value for path, value in values.items() if within(path, old)}


def refinements(space: Space, parent: Derivation) -> Iterator[Refinement]:
    """The structures that differ by one choice, with each variant of a part that this brings in.

    A recursive part may also become a member of a larger one, or give way to one of its own members.
    """
    for path, options in parent.points.items():
        for option in options:
            if option == parent.chosen[path]:
                continue
            child = space.derive(parent.chosen | {path: option}, plainest)
            yield from _with_variants(space, parent.chosen, Refinement(child))
            for member in _members(child, path):
                kept = moved(parent.chosen, (path, member)) | {path: option}
                yield from _with_variants(space, kept, Refinement(space.derive(kept, plainest), (path, member)))
        for member in _members(parent, path):
            yield Refinement(space.derive(moved(parent.chosen, (member, path)), plainest), (member, path))


def _with_variants(space: Space, known: Mapping[str, str], refinement: Refinement) -> Iterator[Refinement]:
    yield refinement
    child = refinement.derivation
    for path, options in child.points.items():
        for option in options if path not in known else ():
            if option != child.chosen[path]:
                yield refinement._replace(derivation=space.derive(child.chosen | {path: option}, plainest))


def _members(derivation: Derivation, path: str) -> list[str]:
    """The nearest calls of a recursive process within its call at `path`."""
    process = derivation.recursive.get(path)
    inner = [other for other, name in derivation.recursive.items() if name == process and other.startswith(f"{path}.")]
    return [other for other in inner if not any(other.startswith(f"{outer}.") for outer in inner)]


def at_random(space: Space, random: np.random.Generator) -> Derivation:
    made = count()

    def choose(options: Mapping[str, int]) -> str:
        return list(options)[random.integers(len(options))] if next(made) < _RANDOM_CHOICES else plainest(options)

    return space.derive({}, choose)
