"""The rule for where a run starts, which every verb and every kind of model follows."""

import enum
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ._expression import TIME
from ._messages import check_whole, counted
from ._samples import POINTWISE, Piece, Samples
from ._seasons import are_periods
from ._structure import Structure

_MAX_GAP = 1.5  # times the longest spacing of the training rows
_TIME_TOLERANCE = 1e-9  # of the training record's duration


class Rule(enum.Enum):
    """In order of precedence. Each value completes the sentence "The run starts from ..."."""

    GIVEN = "the given initial values"
    FITTED = "the fitted initial state"
    CONTINUED = "the state that the fit reached on the training record"
    WARMUP = "a state estimated from the warm-up rows"
    OBSERVED = "the record's first observations"
    DEFAULT = "the model's own initial state"
    OPERATING_POINT = "the operating point"


@dataclass(frozen=True)
class Start:
    """How the run over one piece of a record starts. `rule` is for the states that `initial` does not give."""

    piece: Piece
    rule: Rule
    source: int | None = None  # the training piece whose fitted initial state is used
    is_ambiguous: bool = False  # whether other training pieces match as well as `source`
    lead_in: Piece | None = None  # the rows of `source` before this piece, on this record's clock
    given: tuple[str, ...] = ()
    observed: tuple[str, ...] = ()  # the states that take their first observation
    warmup: int = 0
    conditioning_rows: int = 0  # leading rows that a fitted initial state copies or depends on

    def join_lead_in(self) -> Piece:
        """The rows to run: those of any `lead_in`, then those of `piece`."""
        return self.lead_in.join(self.piece) if self.lead_in else self.piece


def choose_starts(
    samples: Samples,
    training: Samples | None,
    states: Sequence[str],
    *,
    given: Collection[str] = (),
    warmup: int = 0,
    is_history: bool = True,
    default: Rule = Rule.DEFAULT,
) -> list[Start]:
    """Apply the first rule that holds to each piece of `samples`.

    An output that is one of `states` can start from its observation. Unless `is_history`, the training record holds
    runs of another model, which no record continues.
    """
    check_whole("warmup", warmup, 0)
    history = _TrainingHistory.from_samples(training, samples, is_history)
    starts = []
    for number, piece in enumerate(samples.pieces):
        known = tuple(given) if piece.opens_experiment else ()
        firsts = zip(samples.outputs, piece.first_observed.tolist(), strict=True)
        observed = tuple(name for name, value in firsts if name in states and name not in known and not np.isnan(value))
        start = history and history.match_beginning(piece, number, warmup)
        if history and not start and states and piece.opens_experiment:
            start = history.match_continuation(piece, has_own_start=bool(observed or warmup))
        if known and set(states) <= set(known):
            # The match still says which period's parameters apply.
            start = replace(start, rule=Rule.GIVEN, lead_in=None) if start else Start(piece, Rule.GIVEN)
        elif not start and warmup and states:
            start = Start(piece, Rule.WARMUP)
        elif not start:
            start = Start(piece, Rule.OBSERVED, observed=observed) if observed else Start(piece, default)
        starts.append(replace(start, given=known, warmup=warmup))
    return starts


def anchor_at_origin(samples: Samples, structure: Structure) -> Samples:
    """For an `origin` that the user gave: apply the structure's known initial values at it, not at the first row.

    Where the equations use `t`, an origin within the record, or one for successive periods, only sets its zero.
    """
    begins_earlier = any(piece.times[0] < 0 for piece in samples.pieces)
    only_sets_time = TIME in structure.names and (begins_earlier or are_periods(samples))
    return replace(samples, starts_at_origin=True) if structure.anchored and not only_sets_time else samples


def describe_starts(samples: Samples, starts: Sequence[Start]) -> str:
    """A sentence that names the rules used; empty for a static model, which has no state."""
    if samples.interpolation == POINTWISE or not starts:
        return ""
    given = ", ".join(dict.fromkeys(name for start in starts if start.rule is not Rule.GIVEN for name in start.given))
    sources = [
        f"a state estimated from the first {counted(start.warmup, 'row')}"
        if start.rule is Rule.WARMUP
        else start.rule.value
        for start in starts
    ]
    subject = "The run starts" if len(starts) == 1 else "The runs start"
    return f"{subject} from {f'the given {given}, and otherwise ' * bool(given)}{', or '.join(dict.fromkeys(sources))}."


def mask_start_observations(samples: Samples, starts: Sequence[Start]) -> pd.DataFrame:
    """The record's outputs, with NaN for the warm-up rows and for each observation that a run started from."""
    observed = samples.record[list(samples.outputs)]
    mask = np.zeros(observed.shape, bool)
    for start in starts:
        positions = samples.positions(start.piece)
        mask[positions[: max(start.warmup, start.conditioning_rows)]] = True
        for column in map(samples.outputs.index, start.observed):
            mask[positions[np.isnan(start.piece.outputs[:, column]).argmin()], column] = True
    return observed.mask(mask)


class _Agreement(NamedTuple):
    """Between a piece and a training piece, over the times that they share. Closer agreement sorts later."""

    beginning: bool
    observations: bool
    drivers: bool


class _TrainingHistory:
    """The training record's pieces, on the clock and with the columns of the record to run."""

    def __init__(self, training: Samples, samples: Samples, is_history: bool, offset: float) -> None:
        inputs = [training.inputs.index(name) for name in samples.inputs]
        outputs = [training.outputs.index(name) for name in samples.outputs]
        self._pieces = [
            replace(own, times=own.times + offset, inputs=own.inputs[:, inputs], outputs=own.outputs[:, outputs])
            for own in training.pieces
        ]
        self._first_times = np.array([piece.times[0] for piece in self._pieces])
        self._training, self._samples, self._is_history = training, samples, is_history
        self._tolerance = _TIME_TOLERANCE * max(piece.times[-1] - piece.times[0] for piece in training.pieces)
        # Unrelated records often share times that count from 0 or 1. They do not share dates or years by chance.
        origin = training.origin
        self._has_calendar = isinstance(origin, pd.Timestamp) or origin + training.pieces[0].times[0] > 1

    @classmethod
    def from_samples(cls, training: Samples | None, samples: Samples, is_history: bool) -> _TrainingHistory | None:
        """None unless the training record has the other's columns, and comparable times."""
        if training is None or not {*samples.inputs, *samples.outputs} <= {*training.inputs, *training.outputs}:
            return None
        offset = samples.measure_time_to(training.origin)
        return None if offset is None else cls(training, samples, is_history, offset)

    def match_beginning(self, piece: Piece, number: int, warmup: int) -> Start | None:
        """Find the training piece with the same first time and first observations.

        Among equally good matches, a record with as many pieces as the training record keeps their order.
        """
        candidates = np.flatnonzero(np.abs(self._first_times - piece.times[0]) <= self._tolerance).tolist()
        has_counterpart = len(self._samples.pieces) == len(self._pieces) and number in candidates
        if has_counterpart and (self._samples is self._training or all(self._measure_agreement(piece, number, warmup))):
            return Start(piece, Rule.FITTED, number)
        agreements = {k: self._measure_agreement(piece, k, warmup) for k in candidates}
        closest = max(agreements.values(), default=None)
        if closest is None or not closest.beginning:
            return None
        matches = [k for k in candidates if agreements[k] == closest]
        if has_counterpart and number in matches:
            return Start(piece, Rule.FITTED, number)
        return Start(piece, Rule.FITTED, matches[0], is_ambiguous=len(matches) > 1)

    def match_continuation(self, piece: Piece, has_own_start: bool) -> Start | None:
        """Find the training piece whose fitted run leads into this one, with no driver missing between them.

        A record with observations to start from continues only from the end of a training record that is one
        experiment. Any other also continues from within the training record or, with no drivers, across any gap.
        """
        time = piece.times[0]
        earlier = [k for k, own in enumerate(self._pieces) if own.times[0] < time - self._tolerance]
        if not (earlier and self._is_history):
            return None
        number = max(earlier, key=lambda k: self._pieces[k].times[0])
        source = self._pieces[number]
        if any(self._pieces[k].times[-1] > source.times[0] + self._tolerance for k in earlier if k != number):
            return None  # replicates, of which none is the history
        gap = time - source.times[-1]
        is_adjacent = gap < _MAX_GAP * np.diff(source.times).max(initial=0)
        if has_own_start:
            is_last = len(earlier) == len(self._pieces) and not self._training.several
            applies = is_last and gap >= -self._tolerance and is_adjacent
        elif gap < -self._tolerance:
            applies = self._has_calendar or self._measure_agreement(piece, number, 0).drivers
        else:
            applies = is_adjacent or not self._samples.inputs
        lead_in = source.part(0, int(np.searchsorted(source.times, time - self._tolerance)))
        return Start(piece, Rule.CONTINUED, number, lead_in=lead_in) if applies else None

    def _measure_agreement(self, piece: Piece, number: int, warmup: int) -> _Agreement:
        source = self._pieces[number]
        rows = np.searchsorted(source.times, piece.times - self._tolerance).clip(max=len(source.times) - 1)
        is_shared = np.abs(source.times[rows] - piece.times) <= self._tolerance
        is_observed = ~np.isnan(piece.outputs)
        differs = is_observed & ~(is_shared[:, None] & _are_close(piece.outputs, source.outputs[rows]))
        is_leading = is_observed & (is_observed.cumsum(axis=0) == 1)
        is_leading[:warmup] |= is_observed[:warmup]
        # Observations after the training record's end cannot contradict it.
        differs[piece.times > source.times[-1] + self._tolerance] = False
        drivers_agree = bool(_are_close(piece.inputs, source.inputs[rows])[is_shared].all())
        if is_leading[is_shared].any():
            begins = not (differs & is_leading).any()
        else:
            begins = self._is_history and (drivers_agree or self._has_calendar) and not differs.any()
        return _Agreement(begins, not differs[is_shared].any(), drivers_agree)


def _are_close(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Equal but for the rounding of a round trip through a text file."""
    return np.abs(first - second) <= 1e-12 * np.abs(second)
