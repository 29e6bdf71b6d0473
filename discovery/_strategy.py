"""Which of a space's structures are fitted, and in what order."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from ..library._derivation import plainest
from ..library._refinements import at_random, moved, refinements
from ..library._space import Space
from ._batches import Candidate, Hints, hint_keys
from ._search import Search
from ._trials import Trial

MAX_EXHAUSTIVE = 1_000_000
_FEW = 250  # up to this many structures each get a careful fit

_RANDOM_STARTS = 24
_WIDTH = 8
_MOST_REFINEMENTS = 150  # of one parent; beyond that they are sampled
_MOST_FITS = 20_000  # of a beam that has no time budget
_MOST_WORK = 1.5e9
_CHEAP_WORK, _CHEAP_FITS = 2e8, 2000  # a few seconds' worth


def search_space(search: Search, space: Space, exhaustive: bool) -> None:
    search.size = space.size
    if space.size <= _FEW:
        exhaust(search, [space])
        return
    random = np.random.default_rng(search.setting.seed)
    starts = [space.derive({}, plainest), *(at_random(space, random) for _ in range(_RANDOM_STARTS))]
    if not any(start.recursive for start in starts):
        starts.insert(0, space.derive({}))
    search.fit(search.unseen(Candidate.of(space, start) for start in starts), len(starts))
    beam = Beam(search, _WIDTH)
    beam.climb()
    left = space.size - len(search.trials)
    if exhaustive or (left <= _CHEAP_FITS and left * search.work / search.fits <= _CHEAP_WORK):
        exhaust(search, [space], screened=True)
        beam.climb()


def exhaust(search: Search, spaces: Iterable[Space], screened: bool = False) -> None:
    """Fit all that has not been."""
    listed = list(spaces)
    total = sum(space.size for space in listed)
    hints: dict[str, float] = {}
    for base in (space.base for space in listed if space.base):
        hints |= zip(hint_keys(listed[0].task, list(base.parameters)), base.parameters.values(), strict=True)
    for trial in reversed(elites(search.ranked()) if screened else []):
        hints |= search.hints(trial)
    candidates = (Candidate.of(space, derivation, hints) for space in listed for derivation in space)
    left = max(total - len(search.trials), 1)
    search.session.expect(left)
    search.fit(search.unseen(candidates), left, screened=screened, chained=True)
    search.session.expect(None)
    search.complete = True


def check_size(size: int) -> None:
    if size > MAX_EXHAUSTIVE:
        raise ValueError(
            f"There are at least {size:.3g} structures, and an exhaustive search takes at most {MAX_EXHAUSTIVE:,}. "
            "Use search='auto', name single forms as in growth.logistic(N), or lower `depth`."
        )


class Beam:
    """Refines the leaders, and the best holder of each form, until none of them changes."""

    def __init__(self, search: Search, width: int) -> None:
        self._search, self._width = search, width
        self._random = np.random.default_rng([search.setting.seed, 1])
        self._refined: dict[str, float] = {}  # the deviance that each parent had then

    def climb(self) -> None:
        search = self._search
        fits, work = search.fits, search.work
        while search.session.deadline < math.inf or (
            search.fits < fits + _MOST_FITS and search.work < work + _MOST_WORK
        ):
            ranked = search.ranked()
            leaders = {trial.key: trial for trial in ranked[: self._width]}
            parents = [
                trial
                for trial in (leaders | {trial.key: trial for trial in elites(ranked)[: 3 * self._width]}).values()
                if trial.deviance < self._refined.get(trial.key, math.inf) - search.memory
            ]
            if not parents:
                return
            fresh = [trial for trial in parents if trial.key in leaders and trial.key not in self._refined]
            search.fit([Candidate(t.key, t.space, dict(t.choices), search.hints(t)) for t in fresh], len(fresh))
            parents = [search.trials[trial.key] for trial in parents]
            self._refined |= {parent.key: parent.deviance for parent in parents}
            children = self._generation(parents, ranked[0].key, set(search.trials))
            search.fit(children, sum(len(parent.choices) for parent in parents), screened=True)

    def _generation(self, parents: Sequence[Trial], leader: str, fitted: set[str]) -> Iterator[Candidate]:
        met = set()
        for parent in parents:
            for child in self._children(parent):
                # The leader's neighbours may have been fitted from a poorer start.
                if child.key not in met and (child.key not in fitted or parent.key == leader):
                    met.add(child.key)
                    yield child

    def _children(self, parent: Trial) -> Iterator[Candidate]:
        hints: Hints = self._search.hints(parent)
        found = list(refinements(parent.space, parent.derive()))
        for k in sorted(self._random.permutation(len(found))[:_MOST_REFINEMENTS]):
            yield Candidate.of(parent.space, found[k].derivation, moved(hints, found[k].moved))


def elites(ranked: Sequence[Trial]) -> list[Trial]:
    """In order, those that are the best with some choice, or of their size."""
    met: set[Hashable] = set()
    found = []
    for trial in ranked:
        traits = {*trial.choices, trial.unknowns, trial.space.task.roles}
        if not traits <= met:
            met |= traits
            found.append(trial)
    return found
