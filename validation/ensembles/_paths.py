"""The paths of a batch of members: their values in each row, or their extremes between rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...core._parallel import in_threads
from ...core._samples import Piece
from ...core.engine._interpreter import Tape
from ...core.engine._lanes import WIDTH
from ...core.engine._simulation import run_piece

_TOLERANCE = 1e-5
_MAX_BLOCK_MEMBERS, _MAX_BLOCK_VALUES = 256, 4_000_000  # for one thread at a time
_MIN_STEPS_IN_RUN, _MIN_STEPS_IN_ROW = 1024, 4  # of the grid on which extremes are found


class Runs(NamedTuple):
    """`low` and `high` are by (member, row, column), and a grid has a column for each cell.

    They are one array, of the values in each row, unless they are the extremes since the previous row. From the row
    where a member fails, a variable is infinite if it diverged, and otherwise NaN.
    """

    low: np.ndarray
    high: np.ndarray
    failed: np.ndarray  # by member
    simulated: np.ndarray  # by row; False in a gap of the drivers

    @property
    def values(self) -> np.ndarray:
        assert self.low is self.high
        return self.low

    @classmethod
    def concatenate(cls, parts: Sequence[Runs]) -> Runs:
        if len(parts) == 1:
            return parts[0]
        low = np.concatenate([part.low for part in parts])
        high = low if all(part.low is part.high for part in parts) else np.concatenate([part.high for part in parts])
        failed = np.concatenate([part.failed for part in parts])
        return cls(low, high, failed, np.any([part.simulated for part in parts], axis=0))

    def select(self, columns: slice | list[int]) -> Runs:
        low = self.low[:, :, columns]
        high = low if self.high is self.low else self.high[:, :, columns]
        return Runs(low, high, self.failed, self.simulated)


def find_failures(values: np.ndarray, simulated: np.ndarray, state_count: int) -> np.ndarray:
    """By member, whether a value is not finite in a `simulated` row. Any states are the first columns.

    An observation that no member can evaluate, such as a ratio of two states that start at 0, is no failure.
    """
    invalid = ~np.isfinite(values)
    invalid[:, ~simulated] = False
    if state_count and invalid.any():
        invalid[:, :, state_count:] &= ~invalid[:, :, state_count:].all(axis=0)
    return np.asarray(invalid.any(axis=(1, 2)))


def subdivide_times(times: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`times`, with each interval between them cut into its entry of `counts` equal parts."""
    counts = np.maximum(counts, 1).astype(int)
    parts = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.append(np.repeat(times[:-1], counts) + parts * np.repeat(np.diff(times) / counts, counts), times[-1])


def refine_times(times: np.ndarray, step: float | None = None) -> np.ndarray:
    """Times close enough to show a path's extremes; for a difference equation, each `step`."""
    spans = np.diff(times)
    if step:
        return subdivide_times(times, (spans / step).round())
    return subdivide_times(times, np.ceil(_MIN_STEPS_IN_RUN * spans / spans.sum()).clip(_MIN_STEPS_IN_ROW))


def run_deterministic(
    tape: Tape, piece: Piece, interpolation: str, members: np.ndarray, threads: int, extremes: bool
) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of members with their values by (1, member, row, variable); or minima and maxima, by (2, ...)."""
    rows = piece.times
    if refined := extremes and len(tape.rates) > 0:
        piece = piece.with_times(refine_times(rows, tape.step if tape.discrete else None), interpolation)
    starts = np.append(0, np.searchsorted(piece.times, rows[:-1]) + 1)
    lane_sets = max(_MAX_BLOCK_VALUES // (WIDTH * len(piece.times) * len(tape.outputs)), 1)
    size = min(WIDTH * lane_sets, _MAX_BLOCK_MEMBERS)

    def run_block(first: int) -> tuple[slice, np.ndarray]:
        block = slice(first, first + size)
        values = run_piece(tape, piece, interpolation, members[block], _TOLERANCE)[0]
        if refined:
            return block, np.array([extreme.reduceat(values, starts, axis=1) for extreme in (np.fmin, np.fmax)])
        return block, values[None]

    return in_threads(run_block, range(0, len(members), size), threads)
