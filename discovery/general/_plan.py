"""The course of a search of the general grammar: from short segments to long ones, and on to delays."""

from collections.abc import Callable, Sequence

import numpy as np

from ...core._expression import TIME
from ...core._structure import ODE, STATIC, Structure
from ...core.engine._evidence import Evidence
from ...library._general import Vocabulary
from ...library._sums import SumSpace
from .._search import Search
from .._segments import in_segments
from ._delays import DelayedRounds
from ._rounds import EXACT, Rounds

_LONGER = 2.5
_FOLLOWED = 0.7  # a model with more noise than this says nothing of whether the record is chaotic
_LOST = 4.0  # times the noise of shorter segments
_MOST_VALUES = 1200


def search_general(whole: Evidence, inputs: Sequence[str], kind: str, start: Callable[[Evidence], Search]) -> Search:
    """Short segments come first, since a rough model of an oscillation can follow no more than that."""
    states, values = whole.samples.outputs, _values(whole)
    blank = dict.fromkeys(states, 0.0)
    task = Structure({} if kind == STATIC else blank, observations=blank if kind == STATIC else {}, kind=kind)
    vocabulary = Vocabulary(SumSpace(task, [*task.balances, *inputs]), values)
    first = rounds = Rounds(start((not task.monotone and in_segments(whole, kind)) or whole), vocabulary)
    rounds.begin()
    rounds.climb()
    while (rows := round(rounds.search.evidence.samples.segment * _LONGER)) and rounds.search.succeeded:
        samples = whole.samples.cut(rows)
        # A map folds, so that each longer segment has ever more starts that fit it nearly as well.
        reach = samples.segment if kind == ODE and samples.segment else None
        if rounds.noise < _FOLLOWED and rounds.search.fitted(rounds.leader).is_chaotic(reach):
            break
        longer = Rounds(start(whole.of(samples) if samples.segment else whole), vocabulary)
        longer.carry_on(rounds)
        if longer.noise > _LOST * rounds.noise:
            break
        rounds = longer
    if rounds is not first and rounds.noise > EXACT:
        rounds.climb()
    if kind == ODE and len(states) == 1 and not inputs and rounds.search.misses_cycles:
        past = f"past {states[0]}"
        space = SumSpace(task, [*states, past], {past: states[0]})
        delayed = DelayedRounds(rounds.search, Vocabulary(space, values | {past: values[states[0]][::-1]}))
        delayed.begin()
        delayed.climb()
    return rounds.search


def _values(evidence: Evidence) -> dict[str, np.ndarray]:
    """Each variable over the record, with gaps filled and its extremes kept."""
    samples = evidence.samples
    table = np.concatenate([np.column_stack([piece.times, piece.inputs, piece.outputs]) for piece in samples.pieces])
    rows = np.arange(len(table))
    columns = [np.interp(rows, rows[~np.isnan(column)], column[~np.isnan(column)]) for column in table.T]
    spread = np.linspace(0, rows[-1], _MOST_VALUES).astype(int)
    kept = np.unique([*spread, *np.argmin(columns, 1), *np.argmax(columns, 1)])
    return {name: column[kept] for name, column in zip([TIME, *samples.inputs, *samples.outputs], columns, strict=True)}
