"""Random walks and ARMA noise as blocks of states, and the clocks that they move by."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..engine import MAX_STATES
from ..engine._kalman import System
from ..transfer._noise import Noise

CONSTANT, RANDOM, SMOOTHED, INTEGRATED = WALKS = ("constant", "random", "smoothed", "integrated")

_FINE = 16  # ticks in the usual step of an uneven record
_UNEVENNESS = 0.12  # of a step; enough for calendar months
NO_BIRTHS = np.zeros((0, 2), np.int64)


class Block(NamedTuple):
    """States that move together, of which the first is the one that is seen."""

    move: np.ndarray  # over one tick
    shock: np.ndarray
    start: np.ndarray  # the covariance in the first row, beside what is diffuse
    diffuse: int  # how many of the first states are


class Clock(NamedTuple):
    step: float  # the usual time between rows
    ticks: int  # in a step
    spacing: float  # the usual time between observations

    @classmethod
    def of(cls, times: np.ndarray, seen: np.ndarray) -> Clock:
        spans = times[1:] - times[:-1]
        step = usual_span(spans)
        whole = _even(spans) or np.abs(spans / step - (spans / step).round().clip(1)).max() <= _UNEVENNESS
        return cls(step, 1 if whole else _FINE, step if seen.all() else usual_span((own := times[seen])[1:] - own[:-1]))

    def counts(self, times: np.ndarray) -> np.ndarray:
        """The ticks from each row to the next."""
        return ((times[1:] - times[:-1]) * (self.ticks / self.step) + 0.5).astype(np.int64)


def usual_span(spans: np.ndarray) -> float:
    if not len(spans) or _even(spans):
        return float(spans.sum()) / len(spans) if len(spans) else 1.0
    middle = np.sort(spans)[(len(spans) - 1) // 2]
    near = spans[np.abs(spans - middle) <= _UNEVENNESS * middle]
    return float(near.sum()) / len(near)


def _even(spans: np.ndarray) -> bool:
    return not len(spans) or spans.max() <= (1 + _UNEVENNESS) * spans.min()


def noise_counts(times: np.ndarray, seen: np.ndarray, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """The steps of an ARMA model from each row to the next, and which rows lie between two steps.

    It steps at each observation, and also at the usual spacing through a gap.
    """
    latest = np.maximum.accumulate(np.where(seen, np.arange(len(times)), 0))[:-1]
    since = (times[1:] - times[latest]) / spacing
    steps = np.where(seen[1:], np.maximum(since + 0.5, 1), since + _UNEVENNESS).astype(np.int64)
    between = ~seen[1:] & ((since - steps > _UNEVENNESS) | (steps == 0))
    return steps - np.where(seen[:-1], 0, np.r_[0, steps[:-1]][: len(steps)]), np.r_[False, between]


def stepped_ahead(system: System, noise: Block, between: np.ndarray, swell: np.ndarray | float = 1.0) -> System:
    """In rows between two steps of the noise, which is the last block, what is seen is a step of its own."""
    design = system.design.copy()
    design[between, -len(noise.move) :] = noise.move[0]
    return system._replace(design=design, variances=system.variances + between * noise.shock[0, 0] * swell**2)


@lru_cache(maxsize=64)
def walk_block(walk: str, ticks: int = 1, persistence: float = 1.0) -> Block:
    """Its variance over a step is 1. A smoothed walk's slope keeps the share `persistence` from step to step."""
    if walk in (CONSTANT, RANDOM):
        return Block(np.ones((1, 1)), np.full((1, 1), (walk == RANDOM) / ticks), np.zeros((1, 1)), 1)
    kept = persistence ** (1 / ticks) if walk == SMOOTHED else 1.0
    steady = 1 / (ticks * (1 - kept**2)) if walk == SMOOTHED else 0.0
    move = np.array([[1.0, 1 / ticks], [0.0, kept]])
    return Block(move, np.diag([0.0, 1 / ticks]), np.diag([0.0, steady]), 1 if walk == SMOOTHED else 2)


def noise_block(noise: Noise) -> Block:
    """Harvey's form, for noise of variance 1."""
    size = max(len(noise.ar), len(noise.ma) + 1)
    move, loading = np.eye(size, k=1), np.pad([1.0, *noise.ma], (0, size - len(noise.ma) - 1))
    move[: len(noise.ar), 0] = noise.ar
    shock = np.outer(loading, loading)
    steady = np.linalg.solve(np.eye(size**2) - np.kron(move, move), shock.ravel()).reshape(size, size)
    return Block(move, shock / steady[0, 0], (steady + steady.T) / (2 * steady[0, 0]), 0)


class Schedule(NamedTuple):
    """The kind of move into each row. Kind 0 is the start, and each other has a count of ticks on each clock."""

    kinds: np.ndarray
    counts: np.ndarray  # (clock, kind - 1)

    @classmethod
    def of(cls, *clocks: np.ndarray) -> Schedule:
        kinds = np.ones(len(clocks[0]) + 1, np.int64)
        kinds[0] = 0
        if len(kinds) == 1 or all(counts.min() == counts.max() for counts in clocks):
            return cls(kinds, np.array([counts[:1] for counts in clocks]))
        keys = np.ravel_multi_index(clocks, [counts.max() + 1 for counts in clocks])
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        kinds[1:] += which
        return cls(kinds, np.array([counts[firsts] for counts in clocks]))


def assemble(
    blocks: Sequence[tuple[Block, int]], schedule: Schedule, weights: Sequence[np.ndarray | float], noise: float
) -> System:
    """Each block has its clock, and a weight by which its first state is seen. `noise` is a white part's variance."""
    size, rows = sum(len(block.move) for block, _ in blocks), len(schedule.kinds)
    if size > MAX_STATES:
        raise ValueError(f"This model needs {size:,} states; the limit is {MAX_STATES}. Use fewer terms.")
    moves, shocks = np.zeros((2, schedule.counts.shape[1] + 1, size, size))
    design, first, births = np.zeros((rows, size)), 0, list[tuple[int, int]]()
    for (block, clock), weight in zip(blocks, weights, strict=True):
        own = slice(first, first + len(block.move))
        shocks[0, own, own], design[:, first] = block.start, weight
        moves[1:, own, own], shocks[1:, own, own] = repeated(block.move, block.shock, schedule.counts[clock])
        births += [(0, first + k) for k in range(block.diffuse)]
        first = own.stop
    return System(
        moves,
        shocks,
        np.ones(size),
        schedule.kinds,
        design,
        np.full(rows, noise),
        np.zeros((rows, 0)),
        np.array(births, np.int64) if births else NO_BIRTHS,
        np.zeros(size),
        np.zeros((size, size)),
    )


def repeated(move: np.ndarray, shock: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The move and shock over each count of ticks, by doubling."""
    if counts.tolist() == [1]:
        return move[None], shock[None]
    moves, shocks = np.tile(np.eye(len(move)), (len(counts), 1, 1)), np.zeros((len(counts), *move.shape))
    for bit in range(int(counts.max(initial=0)).bit_length()):
        odd = counts >> bit & 1 == 1
        moves[odd], shocks[odd] = move @ moves[odd], move @ shocks[odd] @ move.T + shock
        move, shock = move @ move, move @ shock @ move.T + shock
    return moves, (shocks + shocks.transpose(0, 2, 1)) / 2
