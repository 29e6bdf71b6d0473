"""Discovery from a library's name alone: which columns interact, how, and by which forms."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import accumulate, product

from ..core import _scores
from ..core._messages import counted, listing
from ..core._records import Record
from ..core._samples import Samples
from ..library._roles import Arrangement, Roles
from ..library._space import Space
from ._batches import Candidate
from ._columns import checked_columns, left_out, varying_columns
from ._search import Search
from ._strategy import Beam, check_size, exhaust
from ._trials import Trial

MAX_COLUMNS = 8
_ALL_STRUCTURES = 1000  # up to this many are all fitted
_ALL_ARRANGEMENTS = 130  # and up to this many are all screened
_WIDTH = 4  # of the beam that searches forms after screening
_LEAST_MEMORY = 0.4  # autocorrelation from one sample to the next
_EXPLAINED = 0.9  # a store with a lower R2 may really be a driver

# Makes a search over a record with these states and drivers.
NewSearch = Callable[[Sequence[str], Sequence[str]], Search]


def search_library(
    roles: type[Roles],
    record: Record,
    states: Sequence[str],
    inputs: Sequence[str] | None,
    new_search: NewSearch,
    exhaustive: bool,
) -> tuple[Search, list[str]]:
    """The finished search, and remarks on what it assumed and covered."""
    named = checked_columns(record, states, inputs or ())
    finds_drivers = roles.library == "stores" and inputs is None
    rest = [name for name in varying_columns(record) if name not in named] if finds_drivers or not states else []

    def arranger(modelled: Sequence[str], drivers: Sequence[str]) -> _Arranger:
        if not modelled or len(modelled) + len(drivers) > MAX_COLUMNS:
            raise ValueError(
                f"Roles can be worked out for 1 to {MAX_COLUMNS} columns of changing numbers, and there are "
                f"{len(modelled) + len(drivers)}. Name those to use with `states` and `inputs`."
            )
        return _Arranger(roles(modelled, drivers), new_search(modelled, drivers))

    if not finds_drivers:
        chosen = arranger(states or rest, inputs or ())
    elif states:
        chosen = arranger(states, rest)
    else:
        rough = _rough_columns(record, rest)
        chosen = _with_drivers(arranger([name for name in rest if name not in rough], rough), arranger)
    remarks = []
    if finds_drivers and chosen.roles.inputs:
        remarks.append(f"Taken as driving the rest: {listing(chosen.roles.inputs)}. Set `inputs` to overrule that.")
    remarks += [] if states else left_out(record, [*named, *rest])
    remarks.append(chosen.finish(exhaustive))
    search = chosen.search
    if search.misses_cycles and (delayed := chosen.roles.delayed()):
        complete, search.size = search.complete, search.size and search.size + delayed.size
        exhaust(search, [delayed])
        search.complete = complete
        remarks.append("No ODE without a delay explains the record, so delayed forms were tried too.")
    return search, remarks


class _Arranger:
    def __init__(self, roles: Roles, search: Search) -> None:
        self.roles, self.search = roles, search
        self.count = math.prod(map(len, roles.slots))
        self._space = cache(roles.build)
        self._screened: dict[Arrangement, Trial] = {}

    def screen(self) -> list[Trial]:
        """Arrangements with their plainest forms, best first: all, or those met on a climb."""
        slots = self.roles.slots
        if self.count <= _ALL_ARRANGEMENTS:
            self._try(product(*slots))
        else:
            best, previous = tuple(options[0] for options in slots), None
            while best != previous:
                self._try((*best[:k], option, *best[k + 1 :]) for k, options in enumerate(slots) for option in options)
                best, previous = min(self._screened, key=lambda key: self.search.score(self._screened[key])), best
        return sorted(self._screened.values(), key=self.search.score)

    def _try(self, arrangements: Iterable[Arrangement]) -> None:
        spaces = {key: self._space(key) for key in arrangements if key not in self._screened}
        candidates = {key: Candidate.of(space, space.derive({})) for key, space in spaces.items()}
        self.search.fit(self.search.unseen(candidates.values()), len(candidates), chained=True)
        self._screened |= {key: self.search.trials[candidate.key] for key, candidate in candidates.items()}

    def finish(self, exhaustive: bool) -> str:
        """Search the forms within the arrangements, and say how the roles were covered."""
        ways, search = counted(self.count, "arrangement"), self.search

        def spaces() -> Iterable[Space]:
            return map(self._space, product(*self.roles.slots))

        if exhaustive:
            check_size(self.count)
        if exhaustive or self.count <= _ALL_ARRANGEMENTS:
            for size in accumulate(space.size for space in spaces()):
                search.size = size
                if exhaustive:
                    check_size(size)
        if search.size and search.size <= _ALL_STRUCTURES:
            exhaust(search, spaces())
        else:
            self.screen()
            beam = Beam(search, _WIDTH)
            beam.climb()
            if not exhaustive:
                return f"{len(self._screened):,} of {ways} of roles were screened with their plainest forms."
            exhaust(search, spaces(), screened=True)
            beam.climb()
        return f"Every form was tried in each of {ways} of roles." if self.count > 1 else ""


def _rough_columns(record: Record, names: Sequence[str]) -> list[str]:
    """Those, such as daily rain, that have too little memory to be a store. The smoothest is never one."""
    observed = Samples.from_record(record, inputs=(), outputs=names).observed
    memories = [_scores.lag_one_correlation(column) for column in observed.T]
    return [name for name, memory in zip(names, memories, strict=True) if memory < min(_LEAST_MEMORY, max(memories))]


def _with_drivers(current: _Arranger, arranger: Callable[[Sequence[str], Sequence[str]], _Arranger]) -> _Arranger:
    """While some column cannot be explained as a store, make a driver of whichever helps the rest most."""

    def worst_r2(option: _Arranger) -> float:
        return float(min(option.screen()[0].fit.r2))

    while len(current.roles.states) > 1 and worst_r2(current) < _EXPLAINED:
        states, inputs = current.roles.states, current.roles.inputs
        rival = max((arranger([s for s in states if s != name], [*inputs, name]) for name in states), key=worst_r2)
        if len(states) == 2 and worst_r2(rival) <= worst_r2(current):
            break
        current = rival
    return current
