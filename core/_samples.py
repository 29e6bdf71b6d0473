"""The columns of a record that a model reads, as arrays cut at the long gaps in its drivers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ._alignment import align_time_column
from ._driver_gaps import LONG_GAP, find_outages
from ._messages import check_option, check_whole
from ._records import (
    DAYS_IN_YEAR,
    Origin,
    Record,
    check_column,
    elapsed,
    experiments_in,
    frame_from_dict,
    frame_to_dict,
    header,
    numbers_in,
    origin_to_json,
    read_origin,
    stacked,
    time_index,
    times_or_rows,
    with_index_as_column,
)
from ._units import units_of, with_units

INTERPOLATIONS = ("linear", "hold")
POINTWISE = "none"  # for a static model: a row that lacks an input is left out
MAX_STEPS = 100_000_000  # of a difference equation
MOST_SEGMENTS = 40
_LONG_LEAD = 5  # times the usual spacing of observations


@dataclass(frozen=True)
class Piece:
    """A stretch of one experiment over which every driver is known, in order of time."""

    experiment: int
    rows: np.ndarray  # positions in the experiment's frame
    times: np.ndarray
    inputs: np.ndarray  # (time, driver), gaps filled
    outputs: np.ndarray  # (time, output), NaN where missing
    opens_experiment: bool

    @property
    def first_observed(self) -> np.ndarray:
        """Each output's first value, or NaN if it has none."""
        return self.outputs[np.isnan(self.outputs).argmin(axis=0), np.arange(self.outputs.shape[1])]

    def part(self, first: int, end: int | None) -> Piece:
        arrays = (self.rows, self.times, self.inputs, self.outputs)
        rows, times, inputs, outputs = (array[first:end] for array in arrays)
        return Piece(self.experiment, rows, times, inputs, outputs, self.opens_experiment and not first)

    def since(self, first: int) -> Piece:
        return replace(self.part(first, None), opens_experiment=self.opens_experiment)

    def without_long_lead(self) -> Piece:
        """From the first observation, if that comes so late that it says nothing of the state at the first row."""
        seen = np.flatnonzero(~np.isnan(self.outputs).all(axis=1))
        late = len(seen) > 1 and self.times[seen[0]] - self.times[0] > _LONG_LEAD * np.median(np.diff(self.times[seen]))
        return self.since(int(seen[0])) if late else self

    def join(self, later: Piece) -> Piece:
        """These rows and then those of `later`, for one run. The result's `rows` belong to no frame."""
        times, inputs, outputs = (
            np.concatenate([getattr(self, name), getattr(later, name)]) for name in ("times", "inputs", "outputs")
        )
        return replace(later, rows=np.arange(len(times)), times=times, inputs=inputs, outputs=outputs)

    def extend_to_origin(self) -> Piece:
        """With an unobserved row at time 0, where each driver has its first value."""
        if self.times[0] < 0:
            raise ValueError(
                f"The initial values apply at `origin`, but the record begins {-self.times[0]:g} before it. Drop the "
                "earlier rows, or leave out `origin` so that the initial values apply at the first row."
            )
        if self.times[0] == 0:
            return self
        if np.ptp(self.inputs, axis=0).any() and self.times[0] > LONG_GAP * np.diff(self.times).max():
            raise ValueError(
                f"The initial values apply at `origin`, but the drivers begin {self.times[0]:g} after it. Add rows "
                "with the drivers from `origin` on, or give the initial values at an `origin` in the first row."
            )
        first = self.part(0, 1)
        return replace(first, times=np.zeros(1), outputs=np.full_like(first.outputs, np.nan)).join(self)

    def with_times(self, added: np.ndarray, interpolation: str) -> Piece:
        """The same drivers at more times, with no observations."""
        times = np.union1d(self.times, added)
        inputs = np.empty((len(times), self.inputs.shape[1]))
        for driver, values in enumerate(self.inputs.T):
            inputs[:, driver] = interpolated(times, self.times, values, interpolation)
        return Piece(self.experiment, np.arange(len(times)), times, inputs, inputs[:, :0], self.opens_experiment)


@dataclass(frozen=True)
class Samples:
    """The columns of a record that a model reads, under the model's names for them."""

    frames: tuple[pd.DataFrame, ...]
    several: bool  # whether the record was a list
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    origin: Origin
    interpolation: str
    pieces: tuple[Piece, ...]
    segment: int = 0  # if the pieces were cut short, their number of rows
    units: Mapping[str, str] = field(default_factory=dict)
    starts_at_origin: bool = False  # whether each experiment's initial values apply at time 0, not at its first row
    holds_schedules: bool = True  # False in saved formats 1 to 6, whose fits cut a held driver at every long gap

    @classmethod
    def from_record(
        cls,
        record: Record,
        *,
        inputs: Sequence[str],
        outputs: Sequence[str],
        columns: Mapping[str, str] | None = None,
        origin: Origin | None = None,
        interpolation: str = "linear",
        starts_at_origin: bool = False,
        holds_schedules: bool = True,
    ) -> Samples:
        """Each experiment must have every input. An output that it lacks counts as missing."""
        record = align_time_column(record, columns or {})
        pointwise = interpolation == POINTWISE
        if not pointwise:
            check_option("interpolation", interpolation, INTERPOLATIONS)
        given = experiments_in(with_index_as_column(record) if pointwise else record)
        indexes = [times_or_rows(frame) if pointwise else time_index(frame) for frame in given]
        origin = _earliest(indexes) if origin is None else origin
        frames = tuple(_selected(frame, inputs, outputs, columns or {}) for frame in given)
        pieces = [
            piece
            for number, (frame, index) in enumerate(zip(frames, indexes, strict=True))
            for piece in _pieces(number, frame, elapsed(index, origin), len(inputs), interpolation, holds_schedules)
        ]
        several = isinstance(record, list | tuple)
        units = units_of(given[0], [*inputs, *outputs], columns or {})
        samples = cls(frames, several, tuple(inputs), tuple(outputs), origin, interpolation, tuple(pieces), units=units)
        return replace(samples, starts_at_origin=starts_at_origin, holds_schedules=holds_schedules)

    def __getstate__(self) -> dict[str, Any]:
        """A copy, since another thread may add a cached property during pickling."""
        return vars(self).copy()

    def cut(self, rows: int) -> Samples:
        """With each piece cut into segments of about so many rows. If there are too many, an even spread of them."""
        parts = [
            piece.part(chosen[0], chosen[-1] + 1)
            for piece in self.pieces
            for chosen in np.array_split(np.arange(len(piece.times)), max(round(len(piece.times) / rows), 1))
        ]
        if len(parts) == len(self.pieces):
            return self
        kept = np.unique(np.linspace(0, len(parts) - 1, max(MOST_SEGMENTS, len(self.pieces))).round().astype(int))
        return replace(self, pieces=tuple(parts[k] for k in kept), segment=rows)

    @cached_property
    def uncut(self) -> Samples:
        return self.with_record(self.shaped(self.frames)) if self.segment else self

    def with_record(self, record: Record, columns: Mapping[str, str] | None = None) -> Samples:
        """Another record, read in the same way."""
        other = Samples.from_record(
            record,
            inputs=self.inputs,
            outputs=self.outputs,
            columns=columns,
            origin=self.origin,
            interpolation=self.interpolation,
            starts_at_origin=self.starts_at_origin,
            holds_schedules=self.holds_schedules,
        )
        return replace(other, units={**self.units, **other.units}) if self.units else other

    def shaped(self, frames: Sequence[pd.DataFrame]) -> Record:
        """As a list, if the record was one."""
        return list(frames) if self.several else frames[0]

    def as_given(self, columns: Mapping[str, str]) -> list[pd.DataFrame]:
        """The frames under the record's own names, with their units."""
        frames = [frame.rename(columns=dict(columns)) for frame in self.frames]
        frames = [frame.loc[:, ~frame.columns.duplicated()] for frame in frames]
        return [
            with_units(frame, {columns.get(name, name): unit for name, unit in self.units.items()}) for frame in frames
        ]

    def without_inputs(self) -> Samples:
        return replace(self, inputs=(), pieces=tuple(replace(p, inputs=p.inputs[:, :0]) for p in self.pieces))

    def alone(self, piece: Piece) -> Samples:
        """One piece as a whole record, in order of time and with its drivers filled."""
        index = self.frames[piece.experiment].index[piece.rows]
        return self._of(index, piece.times, piece.inputs, piece.outputs)

    def followed_by(self, later: Samples) -> Samples:
        """Two records of one piece each, as one."""
        (first,), (second,) = self.pieces, later.pieces
        joined = first.join(second)
        return self._of(self.index.append(later.index), joined.times, joined.inputs, joined.outputs)

    def _of(self, index: pd.Index, times: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> Samples:
        frame = pd.DataFrame(np.hstack([inputs, outputs]), index, header((*self.inputs, *self.outputs)))
        piece = Piece(0, np.arange(len(times)), times, inputs, outputs, True)
        return replace(self, frames=(frame,), several=False, pieces=(piece,), segment=0)

    @cached_property
    def _spans(self) -> np.ndarray:
        return np.unique(np.concatenate([np.diff(piece.times) for piece in self.pieces]))

    def step(self, given: float | None) -> float:
        """The time step of a difference equation, by default the least between rows. Months and years may vary."""
        if not len(spans := self._spans):
            return given or 1.0
        step = given or float(spans[spans < 1.15 * spans[0]].mean())
        step = step if given else next((s for s in (DAYS_IN_YEAR, DAYS_IN_YEAR / 12) if abs(step / s - 1) < 0.04), step)
        if (uneven := np.abs(spans / step - np.maximum((spans / step).round(), 1)) > 0.12).any():
            raise ValueError(
                f"A difference equation takes whole steps of {step:g}, but two rows are {spans[uneven][0]:g} apart. "
                "Give a `dt` that divides every spacing, or use an ODE."
            )
        if (count := sum(np.ptp(piece.times) for piece in self.pieces) / step) > MAX_STEPS:
            raise ValueError(f"The record spans {count:.3g} steps of {step:g}; the limit is {MAX_STEPS:,}. Check `dt`.")
        return step

    @property
    def observed(self) -> np.ndarray:
        """The outputs of all pieces, one after another."""
        return np.concatenate([piece.outputs for piece in self.pieces])

    def positions(self, piece: Piece) -> np.ndarray:
        """Where a piece's rows stand in `record`."""
        return sum(map(len, self.frames[: piece.experiment])) + piece.rows

    def measure_time_to(self, origin: Origin) -> float | None:
        """The time from this record's origin to another; None if they cannot be compared, as a date and a number."""
        if isinstance(origin, float) and isinstance(self.origin, float):
            return origin - self.origin
        try:
            return float(elapsed(pd.Index([origin]), self.origin)[0])
        except TypeError:
            return None

    def extend_to_start(self, piece: Piece) -> Piece:
        """A piece from the time at which known initial values apply."""
        return piece.extend_to_origin() if self.starts_at_origin and piece.opens_experiment else piece

    @property
    def index(self) -> pd.Index:
        return self.record.index if self.several else self.frames[0].index

    @property
    def record(self) -> pd.DataFrame:
        return stacked(self.frames) if self.several else self.frames[0].copy()

    def to_dict(self) -> dict[str, Any]:
        return {
            "experiments": [frame_to_dict(frame) for frame in self.frames],
            "several": self.several,
            "inputs": list(self.inputs),
            "outputs": list(self.outputs),
            "origin": origin_to_json(self.origin),
            "interpolation": self.interpolation,
            "starts_at_origin": self.starts_at_origin,
            "holds_schedules": self.holds_schedules,
            **({"segment": self.segment} if self.segment else {}),
            **({"units": dict(self.units)} if self.units else {}),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Samples:
        frames = [with_units(frame_from_dict(frame), saved.get("units", {})) for frame in saved["experiments"]]
        samples = cls.from_record(
            frames if saved["several"] else frames[0],
            inputs=saved["inputs"],
            outputs=saved["outputs"],
            origin=read_origin(saved["origin"]),
            interpolation=saved["interpolation"],
            starts_at_origin=bool(saved.get("starts_at_origin")),
            holds_schedules=bool(saved.get("holds_schedules")),
        )
        return samples.cut(check_whole("segment", saved["segment"], 2)) if "segment" in saved else samples


def _selected(
    frame: pd.DataFrame, inputs: Sequence[str], outputs: Sequence[str], columns: Mapping[str, str]
) -> pd.DataFrame:
    values = np.full((len(frame), len(inputs) + len(outputs)), np.nan, order="F")
    for position, name in enumerate([*inputs, *outputs]):
        column = columns.get(name, name)
        if name in inputs:
            check_column(column, frame.columns)
        if column in frame.columns:
            values[:, position] = numbers_in(frame, column)
        if name in inputs and np.isnan(values[:, position]).all():
            raise ValueError(f"The driver {column!r} has no values.")
    return pd.DataFrame(values, frame.index, header((*inputs, *outputs)), copy=False)


def interpolated(times: np.ndarray, known: np.ndarray, values: np.ndarray, how: str) -> np.ndarray:
    if how == "hold":
        return values[np.maximum(np.searchsorted(known, times, "right") - 1, 0)]
    return np.interp(times, known, values)


def _earliest(indexes: Sequence[pd.Index]) -> Origin:
    firsts = [index.min() if isinstance(index, pd.DatetimeIndex) else float(index.min()) for index in indexes]
    if len(firsts) == 1:
        return firsts[0]
    return min(firsts, key=lambda first: elapsed(pd.Index([first]), firsts[0])[0])


def _pieces(
    number: int, frame: pd.DataFrame, times: np.ndarray, drivers: int, how: str, holds_schedules: bool
) -> list[Piece]:
    rows, values, steps = np.arange(len(times)), frame.to_numpy(), np.diff(times)
    if steps.min(initial=1) < 0:
        rows = np.argsort(times, kind="stable")
        times, values = times[rows], values[rows]
        steps = np.diff(times)
    if how == POINTWISE:
        if not (known := ~np.isnan(values[:, :drivers]).any(axis=1)).any():
            raise ValueError("No row has a value for every input.")
        return [Piece(number, rows[known], times[known], values[known, :drivers], values[known, drivers:], True)]
    if steps.max(initial=0) <= LONG_GAP * steps.min(initial=np.inf) and not np.isnan(values[:, :drivers]).any():
        return [Piece(number, rows, times, values[:, :drivers], values[:, drivers:], True)]
    values = values.copy()
    observed = ~np.isnan(values[:, drivers:]).all(axis=1)
    covered = np.ones(len(times), bool)
    breaks = np.zeros(len(times), bool)  # before a row
    for name, driver in zip(frame.columns, values.T[:drivers], strict=False):
        is_covered, restarts, last_row = find_outages(times, driver, observed, holds_schedules and how == "hold")
        if last_row is not None and not observed.any():
            raise ValueError(
                f"The driver {name!r} has a gap of over {LONG_GAP} times its usual spacing after time "
                f"{frame.index[rows[last_row]]}, and the record has no observations from which to restart. Fill the "
                f"gap, as with record[{name!r}].interpolate('index'), or run each part as a record of its own."
            )
        covered &= is_covered
        breaks[restarts] = True
        if not (known := ~np.isnan(driver)).all():
            driver[:] = interpolated(times, times[known], driver[known], how)
    if not covered.any():
        raise ValueError("The drivers were not measured over any common period.")
    kept = np.flatnonzero(covered)
    parts = np.split(kept, np.flatnonzero(np.diff(np.cumsum(breaks)[kept])) + 1)
    return [
        Piece(number, rows[part], times[part], values[part, :drivers], values[part, drivers:], order == 0)
        for order, part in enumerate(parts)
    ]
