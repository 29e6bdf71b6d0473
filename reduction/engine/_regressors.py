"""One pass over a record: the simulation error, its sensitivities, and their products with one another.

The parameters, and the first rows of the products, are: n for the poles; a delay for each input; a place
for each tangent; the numerators; the offset. Then come rows for the residual, for what the measured output
adds to the poles' rows, and for the initial state.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import none
from numba.extending import overload

from ...core._compiled import OPTIONS, ZERO, inlined, kernel, merged, summing
from ._continuous import Clock, follow, kick, open_channel, read_rows
from ._discrete import BLOCK, TINY, add_scaled, add_terms, feed, put_scaled, put_terms, whiten

START, SCORED, STOP, MOVING = range(4)  # the columns of `spans`


class Problem(NamedTuple):
    y: np.ndarray  # the pieces, one after another; NaN where missing
    u: np.ndarray  # a row for each input; then tangents, which are sensitivities of the first input
    spans: np.ndarray  # for each piece: its first row, first scored row, end, and whether it starts in motion
    noise: np.ndarray  # the table of a whitening filter
    n: int
    m: np.ndarray
    low: np.ndarray  # of each parameter; equal bounds fix it
    high: np.ndarray
    gains: np.ndarray  # NaN unless known
    poles: int
    integrator: bool  # in a piece that starts in motion, it turns the offset into a drift
    stable: bool


@merged
def accumulate(
    problem: Problem,
    clock: Clock | None,
    a: np.ndarray,
    theta: np.ndarray,
    states: np.ndarray,
    instrumented: bool,
    gram: np.ndarray,
    couplings: np.ndarray,
    residuals: np.ndarray,
) -> tuple[float, float, float, float]:
    """Fill `gram`, with each piece's initial state projected out, and any `residuals`.

    Returns the count, sum and sum of squares of the residuals, and that of the whitened ones.
    """
    n, size, history = problem.n, len(theta), problem.noise.shape[1] - 1
    width = size + 1 + 2 * n
    local, used = np.zeros((width, width)), np.zeros(width, np.bool_)
    totals = np.zeros(4)
    clear(gram.reshape(-1))
    for piece in range(len(problem.spans)):
        span = problem.spans[piece]
        for row in range(width):
            used[row] = row <= size or (instrumented if row <= size + n else span[MOVING] > 0)
            if row < size and (row == size - 1 or n <= row < n + len(problem.m)):
                used[row] = problem.low[row] < problem.high[row]
        rows, white = np.zeros((width, history + BLOCK)), np.zeros((width if history else 0, history + BLOCK))
        clear(local.reshape(-1))
        _add_piece(problem, clock, a, theta, states[piece], span, used, rows, white, local, totals, residuals)
        for i in range(width):
            for j in range(i):
                local[j, i] = local[i, j]
        totals[3] += local[size, size]
        project_out(local, size + 1 + n, width, used)
        for i in range(len(gram)):
            add_scaled(gram[i], 1.0, local[i], len(gram))
        for k in range(n):
            put_scaled(couplings[piece, k], 1.0, local[size + 1 + n + k], len(gram))
    return totals[0], totals[1], totals[2], totals[3]


def _add_piece(*_arguments: Any) -> None:
    """Add one piece's products to the lower triangle of `gram`. Only the version for its clock is compiled."""


@overload(_add_piece, jit_options=OPTIONS, strict=False)
def _for_clock(_problem: Any, clock: Any, *_others: Any) -> Callable[..., None]:
    return _discrete_piece if clock is none else _continuous_piece


def _discrete_piece(
    problem: Problem,
    _clock: None,
    a: np.ndarray,
    theta: np.ndarray,
    state: np.ndarray,
    span: np.ndarray,
    used: np.ndarray,
    rows: np.ndarray,
    white: np.ndarray,
    gram: np.ndarray,
    totals: np.ndarray,
    residuals: np.ndarray,
) -> None:
    n, size, inputs, signals = problem.n, len(theta), len(problem.m), len(problem.u)
    history, longest = rows.shape[1] - BLOCK, n + 1
    for m in problem.m:
        longest = max(longest, m)
    banks, work = np.zeros((signals + 3, n + 1, longest + BLOCK)), np.zeros((3, BLOCK))
    simulated, errors, pulse, kept = work[0], work[1], work[2, :1], np.zeros(BLOCK, np.int64)
    pulse[0], seen, error = 1.0, ZERO, 0.0
    for start in range(span[START], span[STOP], BLOCK):
        count, first = min(BLOCK, span[STOP] - start), n + signals
        clear(simulated)
        for j in range(signals):
            source = j if j < inputs else 0
            first = first if j < inputs else n + signals
            b, since = theta[first : first + problem.m[source]], start - span[START] - int(theta[n + source])
            feed(a, 1.0, banks[j], problem.u[j, span[START] :], since, count, TINY)
            if j < inputs:
                add_terms(b, banks[j], simulated, count)
                put_terms(rows[first : first + len(b)], 1.0, banks[j], len(b), count)
            else:
                clear(rows[n + j, history:])
                add_terms(b, banks[j], rows[n + j, history:], count)
            first += len(b)
        if span[MOVING]:
            feed(a, 1.0, banks[signals], pulse, start - span[SCORED], count, TINY)
            add_terms(state, banks[signals], simulated, count)
            put_terms(rows[size + 1 + n :], 1.0, banks[signals], n, count)
        observed, y, offsets = ZERO, problem.y[start:], rows[size - 1, history:]
        for t in range(count):
            offsets[t] = start + t - span[START] if problem.integrator and span[MOVING] else 1.0
            # Across a gap the last error stands in, which only the instrumental step sees.
            if start + t >= span[SCORED] and not math.isnan(y[t]):
                error = y[t] - theta[size - 1] * offsets[t] - simulated[t]
                kept[np.uint64(observed)] = t
                observed += 1
            errors[t] = error
        put_scaled(rows[size, history:], 1.0, errors, count)
        for which in range(2 if n and used[size + 1] else 1):
            feed(a, 1.0, banks[signals + 1 + which], work[which], ZERO, count, TINY)
            first = which * (size + 1)
            put_terms(rows[first : first + n], -1.0, banks[signals + 1 + which], n + 1, count)
        for row in range(len(rows) if observed < count else 0):
            for t in range(observed if used[row] else 0):
                rows[row, history + t] = rows[row, history + kept[t]]
        for t in range(observed if len(residuals) else 0):
            residuals[start + kept[t]] = rows[size, history + t]
        _absorb(problem.noise, size, used, rows, white, seen, observed, gram, totals)
        seen += observed


def _continuous_piece(
    problem: Problem,
    clock: Clock,
    a: np.ndarray,
    theta: np.ndarray,
    state: np.ndarray,
    span: np.ndarray,
    used: np.ndarray,
    rows: np.ndarray,
    white: np.ndarray,
    gram: np.ndarray,
    totals: np.ndarray,
    residuals: np.ndarray,
) -> None:
    n, size, inputs, signals = problem.n, len(theta), len(problem.m), len(problem.u)
    history, firsts = rows.shape[1] - BLOCK, np.zeros(signals + 1, np.int64)
    channels = [open_channel(a, state, n + 2, clock.longest)]  # for the errors; then the signals; then any transient
    for j in range(signals + span[MOVING]):
        firsts[j] = firsts[j - 1] + problem.m[j - 1] if 0 < j < inputs else n + signals
        b = theta[firsts[j] : firsts[j] + problem.m[j]] if j < inputs else state
        channels.append(open_channel(a, b, n + 2 if inputs <= j < signals else 2 * n + 2, clock.longest))
    if span[MOVING]:
        kick(channels[signals + 1])
    readings, kept = np.zeros((2 * n + 2, BLOCK)), np.zeros(BLOCK, np.int64)
    errors, offsets, seen, row = rows[size, history:], rows[size - 1, history:], ZERO, span[SCORED]
    while row < span[STOP] - clock.means:
        for i in range(size):
            clear(rows[i, history:])
        count = ZERO
        while count < BLOCK and row < span[STOP] - clock.means:
            if not math.isnan(problem.y[row]):
                offsets[count] = (
                    clock.times[row] - clock.times[span[START]] if problem.integrator and span[MOVING] else 1.0
                )
                kept[count], errors[count] = row, problem.y[row] - theta[size - 1] * offsets[count]
                count += 1
            row += 1
        for j in range(len(channels) - 1):
            transient, source = j == signals, j if j < inputs else 0
            origin, first = span[SCORED if transient else START], size + 1 + n if transient else firsts[j]
            signal = problem.u[0, :0] if transient else problem.u[j, origin : span[STOP]]
            b, delay = (state, 0.0) if transient else (theta[first : first + problem.m[source]], theta[n + source])
            read_rows(channels[j + 1], clock, origin, signal, kept[:count], delay, readings)
            if inputs <= j < signals:
                _add_rows(rows[n + j, history:], 1.0, b, readings, count)
                continue
            _add_rows(errors, -1.0, b, readings, count)
            if not transient:
                _add_rows(rows[n + j, history:], -1.0, b, readings[1:], count)
            for k in range(len(b)):
                put_scaled(rows[first + k, history:], 1.0, readings[k], count)
            for k in range(n):
                add_scaled(rows[k, history:], -1.0, readings[n + 2 + k], count)
        if n and used[size + 1]:
            follow(channels[0], clock.times, kept[:count], errors, readings)
            for k in range(n):
                put_scaled(rows[size + 1 + k, history:], -1.0, readings[k], count)
        for t in range(count if len(residuals) else 0):
            residuals[kept[t]] = errors[t]
        _absorb(problem.noise, size, used, rows, white, seen, count, gram, totals)
        seen += count


@kernel
def _add_rows(total: np.ndarray, sign: float, weights: np.ndarray, rows: np.ndarray, count: int) -> None:
    for k in range(len(weights)):
        add_scaled(total, sign * weights[k], rows[k], count)


@summing
def _absorb(
    noise: np.ndarray,
    residual: int,
    used: np.ndarray,
    rows: np.ndarray,
    white: np.ndarray,
    seen: int,
    count: int,
    gram: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add a block's products to the lower triangle of `gram`."""
    history = rows.shape[1] - BLOCK
    errors, total, squares = rows[residual, history:], 0.0, 0.0
    for t in range(count):
        total, squares = total + errors[t], squares + errors[t] * errors[t]
    totals[0], totals[1], totals[2] = totals[0] + count, totals[1] + total, totals[2] + squares
    active = len(rows)
    while not used[active - 1]:
        active -= 1
    if history:
        whiten(noise, seen, rows[:active], white[:active], count)
    source = white if history else rows
    # Two rows by four, so that each number that is loaded serves several sums.
    for i in range(0, active, 2):
        for j in range(0, i + 1 if used[i] or used[min(i + 1, active - 1)] else 0, 4):
            _add_tile(source, i, j, active - 1, count, gram)


@summing
def _add_tile(rows: np.ndarray, i: int, j: int, last: int, count: int, gram: np.ndarray) -> None:
    start = rows.shape[1] - BLOCK
    p, q = rows[i, start:], rows[min(i + 1, last), start:]
    a, b, c, d = (
        rows[j, start:],
        rows[min(j + 1, last), start:],
        rows[min(j + 2, last), start:],
        rows[min(j + 3, last), start:],
    )
    pa = pb = pc = pd = qa = qb = qc = qd = 0.0
    for t in range(count):
        pa, pb, pc, pd = pa + p[t] * a[t], pb + p[t] * b[t], pc + p[t] * c[t], pd + p[t] * d[t]
        qa, qb, qc, qd = qa + q[t] * a[t], qb + q[t] * b[t], qc + q[t] * c[t], qd + q[t] * d[t]
    sums = pa, pb, pc, pd, qa, qb, qc, qd
    for k in range(8):
        if j + k % 4 <= i + k // 4 <= last:
            gram[i + k // 4, j + k % 4] += sums[k]


@inlined
def clear(values: np.ndarray) -> None:
    for i in range(len(values)):
        values[i] = 0.0


@kernel
def project_out(gram: np.ndarray, first: int, stop: int, chosen: np.ndarray) -> None:
    """Regress every row on the chosen ones from `first` to `stop`, whose own rows then hold the coefficients.

    The slight ridge gives no weight to a row that only repeats others.
    """
    for k in range(first, stop):
        gram[k, k] *= 1.0 + 1e-13
    for k in range(first, stop):
        usable = chosen[k] and gram[k, k] > 1e-170
        put_scaled(gram[k], 1.0 / gram[k, k] if usable else 0.0, gram[k], len(gram))
        for i in range(len(gram) if usable else 0):
            if i != k:
                add_scaled(gram[i], -gram[i, k], gram[k], len(gram))
