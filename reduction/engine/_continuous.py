"""Filters in continuous time, exact for held or linearly interpolated inputs at any times.

The state is v = u/A and its derivatives; the input's level and slope; and, for sensitivities, x/A and its
derivatives, where x = B v. A ladder holds exp(M h) - 1 for doubling h, so that any step is a few products.
"""

from typing import NamedTuple

import numpy as np

from ...core._compiled import ZERO, allocating, entry_point, kernel, summing
from ._discrete import BLOCK, add_scaled

_SMALL_STEP = 0.125  # of the fastest time constant, where a short Taylor series is exact
_TERMS = 10
_SAME_TIME = 1e-9  # of the usual step
_KNOTS, _READING = range(2)
_STATE, _READ, _TERM, _NEXT, _COLUMN, _POWERS = range(6)


class Clock(NamedTuple):
    """Times are in units of the usual step."""

    times: np.ndarray
    linear: bool  # whether inputs are interpolated, not held
    means: bool  # whether signals are running totals, whose differences give a mean for each row
    longest: float  # step


class Channel(NamedTuple):
    """One signal on its way through the filter."""

    a: np.ndarray
    generator: np.ndarray
    ladder: np.ndarray
    shortest: float  # step on the ladder
    remembered: np.ndarray  # two steps' matrices, since most records repeat theirs
    lengths: np.ndarray  # of those steps, and of the last ones taken
    vectors: np.ndarray
    knot: np.ndarray  # the last row that has been passed


@entry_point
def respond(a: np.ndarray, b: np.ndarray, delay: float, clock: Clock, signal: np.ndarray) -> np.ndarray:
    """The response from rest of b/a, in ascending powers of s, where `a` leaves out its leading 1."""
    channel, result = open_channel(a, b, len(a) + 2, clock.longest), np.zeros(len(signal))
    rows, readings = np.zeros(BLOCK, np.int64), np.zeros((2 * len(a) + 2, BLOCK))
    for start in range(0, len(signal) - clock.means, BLOCK):
        count = min(BLOCK, len(signal) - clock.means - start)
        for t in range(count):
            rows[t] = start + t
        read_rows(channel, clock, ZERO, signal, rows[:count], delay, readings)
        for k in range(len(b)):
            add_scaled(result[start:], b[k], readings[k], count)
    return result


@kernel
def fastest_rate(a: np.ndarray) -> float:
    """A bound on the size of the roots (Fujiwara's)."""
    bound = 0.0
    for k in range(len(a)):
        bound = max(bound, 2.0 * abs(a[k]) ** (1.0 / (len(a) - k)))
    return bound


@allocating
def open_channel(a: np.ndarray, b: np.ndarray, size: int, longest: float) -> Channel:
    n = len(a)
    generator = np.zeros((size, size))
    for first in range(0, size - n + 1, n + 2):
        for k in range(n):
            generator[first + n - 1, first + k] = -a[k]
            if k:
                generator[first + k - 1, first + k] = 1.0
    generator[n, n + 1] = 1.0
    if n:
        generator[n - 1, n] = 1.0
    for k in range(len(b) if size > n + 2 else 0):
        for j in range(n + 1):
            generator[size - 1, j] += b[k] * (generator[n - 1, j] if k == n else j == k)
    shortest, levels = 1.0, 1
    while shortest * fastest_rate(a) > _SMALL_STEP and shortest > 1e-30:
        shortest /= 2.0
    while shortest * 2.0**levels <= longest:
        levels += 1
    ladder, vectors = np.zeros((levels, size, size)), np.zeros((6, size))
    for j in range(size):
        for i in range(size):
            vectors[_COLUMN, i] = i == j
        _taylor_change(generator, shortest, vectors[_COLUMN], vectors)
        for i in range(size):
            ladder[0, i, j] = vectors[_POWERS, i]
    for level in range(1, levels):
        _double(ladder[level - 1], ladder[level])
    remembered, lengths = np.zeros((2, size, size)), np.zeros((2, 2))
    return Channel(a, generator, ladder, shortest, remembered, lengths, vectors, np.zeros(1, np.int64) - 1)


@summing
def _double(change: np.ndarray, doubled: np.ndarray) -> None:
    """Leaving out the identity keeps the digits of modes that barely move in a step."""
    for i in range(len(change)):
        for k in range(len(change)):
            weight = change[i, k] + 2.0 * (i == k)
            for j in range(len(change)):
                doubled[i, j] += weight * change[k, j]


@summing
def _multiply(matrix: np.ndarray, vector: np.ndarray, scale: float, product: np.ndarray) -> None:
    for i in range(len(vector)):
        total = 0.0
        for j in range(len(vector)):
            total += matrix[i, j] * vector[j]
        product[i] = scale * total


@kernel
def _taylor_change(generator: np.ndarray, step: float, state: np.ndarray, vectors: np.ndarray) -> None:
    """The change in a state over a short step, left in vectors[_POWERS]."""
    for i in range(len(state)):
        vectors[_TERM, i], vectors[_POWERS, i] = state[i], 0.0
    for order in range(1, _TERMS + 1):
        _multiply(generator, vectors[_TERM], step / order, vectors[_NEXT])
        for i in range(len(state)):
            vectors[_TERM, i] = vectors[_NEXT, i]
            vectors[_POWERS, i] += vectors[_NEXT, i]


@kernel
def _climb(channel: Channel, step: float, state: np.ndarray) -> None:
    change = channel.vectors[_POWERS]
    length = channel.shortest * 2.0 ** (len(channel.ladder) - 1)
    for level in range(len(channel.ladder) - 1, -1, -1):
        while step >= length:
            _multiply(channel.ladder[level], state, 1.0, change)
            for i in range(len(state)):
                state[i] += change[i]
            step -= length
        length /= 2.0
    if step > 0.0:
        _taylor_change(channel.generator, step, state, channel.vectors)
        for i in range(len(state)):
            state[i] += change[i]


@kernel
def _advance(channel: Channel, slot: int, step: float, state: np.ndarray) -> None:
    lengths, matrix, column = channel.lengths[slot], channel.remembered[slot], channel.vectors[_COLUMN]
    if abs(step - lengths[0]) > _SAME_TIME * step:
        repeated, lengths[1] = abs(step - lengths[1]) <= _SAME_TIME * step, step
        if not repeated:
            _climb(channel, step, state)
            return
        lengths[0] = step
        for j in range(len(state)):
            for i in range(len(state)):
                column[i] = i == j
            _climb(channel, step, column)
            for i in range(len(state)):
                matrix[i, j] = column[i]
    _multiply(matrix, state, 1.0, column)
    for i in range(len(state)):
        state[i] = column[i]


@kernel
def read_rows(
    channel: Channel, clock: Clock, first: int, signal: np.ndarray, rows: np.ndarray, delay: float, readings: np.ndarray
) -> None:
    """For each of some rising rows: derivatives 0 to n + 1 of v, then those of x/A, as the row reports them.

    The signal begins at row `first`, and ends with its piece. A transient's is empty.
    """
    a, n, knot, times = channel.a, len(channel.a), channel.knot[0], clock.times[first:]
    state, read = channel.vectors[_STATE], channel.vectors[_READ]
    for t in range(len(rows)):
        row = rows[t] - first
        for i in range(len(state)):
            readings[i, t] = 0.0
        for end in range(row, row + 1 + clock.means):
            time = times[end] - delay
            while knot < end and times[knot + 1] <= time + _SAME_TIME:
                if knot >= 0:
                    _advance(channel, _KNOTS + ZERO, times[knot + 1] - times[knot], state)
                knot += 1
                if len(signal):
                    state[n], state[n + 1] = signal[knot], 0.0
                    if clock.linear and knot + 1 < len(signal):
                        state[n + 1] = (signal[knot + 1] - signal[knot]) / (times[knot + 1] - times[knot])
            if knot < 0:
                continue
            for i in range(len(state)):
                read[i] = state[i]
            if time > times[knot]:
                _advance(channel, _READING + ZERO, time - times[knot], read)
            for order in range(n, n + 2):
                for k in range(n):
                    read[order] -= a[k] * read[order - n + k]
            weight = (2 * (end - row) - 1) / (times[row + 1] - times[row]) if clock.means else 1.0
            for i in range(len(state)):
                readings[i, t] += weight * read[i]
    channel.knot[0] = knot


@kernel
def kick(channel: Channel) -> None:
    """A unit impulse at the channel's first time."""
    if len(channel.a):
        channel.vectors[_STATE, len(channel.a) - 1] = 1.0


@kernel
def follow(channel: Channel, times: np.ndarray, rows: np.ndarray, values: np.ndarray, readings: np.ndarray) -> None:
    """Derivatives 0 to n - 1 of v, for a signal that goes straight from its value at one of the rows to the next."""
    n, state, before = len(channel.a), channel.vectors[_STATE], channel.knot[0]
    for t in range(len(rows)):
        if before >= 0:
            step = times[rows[t]] - times[before]
            state[n + 1] = (values[t] - state[n]) / step
            _advance(channel, _KNOTS + ZERO, step, state)
        state[n], before = values[t], rows[t]
        for k in range(n):
            readings[k, t] = state[k]
    channel.knot[0] = before
