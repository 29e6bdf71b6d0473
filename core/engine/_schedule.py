"""The times at which the solver stops, with the drivers between them and the observations at them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._samples import Piece


class Schedule(NamedTuple):
    """Knots of all pieces, one piece after another. Drivers are straight lines between knots."""

    times: np.ndarray
    bounds: np.ndarray  # the first knot of each piece, then the number of knots
    levels: np.ndarray  # (knot, driver): the value on leaving the knot
    slopes: np.ndarray
    continuous: bool  # whether each line starts where the last one ended
    sloping: bool
    observed: np.ndarray  # (knot, output), NaN where missing
    reported: np.ndarray  # whether the outputs are wanted at each knot


def full_schedule(pieces: Sequence[Piece], interpolation: str) -> Schedule:
    """A knot at every row, for simulation."""
    knots = [np.arange(len(piece.times)) for piece in pieces]
    schedule = _schedule(pieces, knots, interpolation)
    return schedule._replace(reported=np.ones(len(schedule.times), bool))


def fitting_schedule(pieces: Sequence[Piece], interpolation: str) -> Schedule:
    """The fewest knots that keep every observation and the exact drivers."""
    knots = []
    for piece in pieces:
        needed = ~np.isnan(piece.outputs).all(axis=1)
        last = np.flatnonzero(needed)[-1]
        changes = (np.diff(piece.inputs, axis=0) != 0).any(axis=1)
        needed[1:] |= changes
        needed[:-1] |= changes & (interpolation == "linear")
        needed[0] = True
        knots.append(np.flatnonzero(needed[: last + 1]))
    return _schedule(pieces, knots, interpolation)


def sketch_schedule(pieces: Sequence[Piece], interpolation: str, stride: int, longest: float) -> Schedule:
    """A cheap approximation: every `stride`-th observation of each output, and smoothed drivers.

    Between knots, which are at most about `longest` apart where drivers vary, each driver stays at its
    mean. That keeps the mass of a pulse, and what depends on drivers alone is then computed once.
    """
    knots = []
    for piece in pieces:
        seen = [np.flatnonzero(~np.isnan(output))[::stride] for output in piece.outputs.T]
        kept = np.unique(np.concatenate([[0], *seen]))
        if piece.inputs.size:
            spans = np.diff(piece.times[kept])
            extra = [
                np.linspace(kept[k], kept[k + 1], int(spans[k] / longest) + 2).astype(int)
                for k in np.flatnonzero(spans > longest)
            ]
            kept = np.unique(np.concatenate([kept, *extra]))
        knots.append(kept)
    schedule = _schedule(pieces, knots, interpolation)
    for piece, kept, first in zip(pieces, knots, schedule.bounds, strict=False):
        if len(kept) > 1:
            schedule.levels[first : first + len(kept) - 1] = _means(piece, kept, interpolation)
    return schedule._replace(slopes=np.zeros_like(schedule.slopes), sloping=False, continuous=not pieces[0].inputs.size)


def slice_schedule(schedule: Schedule, first: int, end: int) -> Schedule:
    """Some consecutive knots of a `full_schedule`."""
    knots = slice(first, end)
    return schedule._replace(times=schedule.times[knots], levels=schedule.levels[knots], slopes=schedule.slopes[knots])


def _slopes(times: np.ndarray, inputs: np.ndarray, interpolation: str) -> np.ndarray:
    slopes = np.zeros_like(inputs)
    if interpolation == "linear":
        slopes[:-1] = np.diff(inputs, axis=0) / np.diff(times)[:, None]
    return slopes


def _schedule(pieces: Sequence[Piece], knots: Sequence[np.ndarray], interpolation: str) -> Schedule:
    pairs = list(zip(pieces, knots, strict=True))
    observed = np.concatenate([piece.outputs[kept] for piece, kept in pairs])
    levels = np.concatenate([piece.inputs[kept] for piece, kept in pairs])
    slopes = np.concatenate([_slopes(p.times[kept], p.inputs[kept], interpolation) for p, kept in pairs])
    return Schedule(
        times=np.concatenate([piece.times[kept] for piece, kept in pairs]),
        bounds=np.cumsum([0, *map(len, knots)], dtype=np.int64),
        levels=np.ascontiguousarray(levels),
        slopes=np.ascontiguousarray(slopes),
        continuous=interpolation == "linear" or not levels.size,
        sloping=bool(slopes.any()),
        observed=np.ascontiguousarray(observed),
        reported=~np.isnan(observed).all(axis=1),
    )


def _means(piece: Piece, kept: np.ndarray, interpolation: str) -> np.ndarray:
    end = kept[-1]
    steps = np.diff(piece.times[: end + 1])[:, None]
    areas = (piece.inputs[:end] + _slopes(piece.times, piece.inputs, interpolation)[:end] * steps / 2) * steps
    return np.add.reduceat(areas, kept[:-1]) / np.diff(piece.times[kept])[:, None]
