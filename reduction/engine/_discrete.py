"""Filters in discrete time, a block of samples at a time.

With q = 1/z and D = 1 - centre*q, coefficient k of a polynomial with m of them, over n poles, multiplies
q**(m - 1 - k) * D**min(k, n). A centre of 0 gives plain lags. A centre of 1 gives differences, which keep
their precision however slow the poles are.
"""

import numpy as np

from ...core._compiled import ZERO, entry_point, fused, inlined, kernel, on_stack, summing
from . import MAX_POLES

_HELD = MAX_POLES + 1
BLOCK = 256  # samples whose regressors fit in the fastest cache
TINY = 1e-100  # keeps decaying signals clear of subnormal numbers, which are slow


@entry_point
def respond(a: np.ndarray, b: np.ndarray, centre: float, delay: int, signal: np.ndarray) -> np.ndarray:
    """The response from rest of b/a, where `a` leaves out its leading 1."""
    n, result = len(a), np.zeros(len(signal))
    assert n <= MAX_POLES
    bank = np.zeros((n + 1, max(n, len(b)) + BLOCK))
    for start in range(0, len(signal), BLOCK):
        count = min(BLOCK, len(signal) - start)
        feed(a, centre, bank, signal, start - delay, count, 0.0)
        add_terms(b, bank, result[start:], count)
    return result


@kernel
def feed(
    a: np.ndarray, centre: float, bank: np.ndarray, signal: np.ndarray, first: int, count: int, floor: float
) -> None:
    """Row k of the bank becomes D**k/A of a signal from position `first`. Outside itself, the signal is 0."""
    n, history = len(a), bank.shape[1] - BLOCK
    keep_history(bank, history, BLOCK)
    top = bank[n, history:]
    for t in range(count):
        top[t] = floor
    begin = min(max(-first, 0), count)
    add_scaled(top[begin:], 1.0, signal[max(first, 0) :], min(count - begin, len(signal) - max(first, 0)))
    # A constant order lets the compiler unroll the inner loops.
    if n == 1:
        _recurse(1, a, centre, bank, history, count)
    elif n == 2:
        _recurse(2, a, centre, bank, history, count)
    elif n == 3:
        _recurse(3, a, centre, bank, history, count)
    elif n == 4:
        _recurse(4, a, centre, bank, history, count)
    elif n:
        _recurse(n, a, centre, bank, history, count)


@fused
def _recurse(n: int, a: np.ndarray, centre: float, bank: np.ndarray, history: int, count: int) -> None:
    """Row k feeds back n - k samples late, so `late` follows each row that far behind, and `now` follows it exactly."""
    late, now = on_stack(_HELD), on_stack(_HELD)
    for k in range(n):
        late[k], now[k] = bank[k, history - n + k], bank[k, history - 1]
    for t in range(history, history + count):
        value = bank[np.uint64(n), np.uint64(t)]
        for k in range(n):
            value -= a[k] * late[k]
        bank[np.uint64(n), np.uint64(t)] = late[n] = value
        for k in range(n):
            late[k] = centre * late[k] + late[k + 1]
        for k in range(n):
            row = np.uint64(n - 1 - k)
            value = bank[row, np.uint64(t)] = now[row] = centre * now[row] + value


@inlined
def _place(bank: np.ndarray, k: int, m: int) -> tuple[int, int]:
    """The row and first column of what coefficient k of m multiplies."""
    return min(k, len(bank) - 1), bank.shape[1] - BLOCK - (m - 1 - k)


@kernel
def put_terms(rows: np.ndarray, sign: float, bank: np.ndarray, m: int, count: int) -> None:
    """Each row gets what one of m coefficients multiplies."""
    for k in range(len(rows)):
        row, column = _place(bank, k, m)
        put_scaled(rows[k, rows.shape[1] - BLOCK :], sign, bank[row, column:], count)


@kernel
def add_terms(b: np.ndarray, bank: np.ndarray, total: np.ndarray, count: int) -> None:
    for k in range(len(b)):
        row, column = _place(bank, k, len(b))
        add_scaled(total, b[k], bank[row, column:], count)


@summing
def add_scaled(total: np.ndarray, weight: float, values: np.ndarray, count: int) -> None:
    for t in range(count):
        total[t] += weight * values[t]


@kernel
def put_scaled(target: np.ndarray, weight: float, values: np.ndarray, count: int) -> None:
    for t in range(count):
        target[t] = weight * values[t]


@kernel
def keep_history(rows: np.ndarray, history: int, count: int) -> None:
    """Move the last values of a block of `count` to the columns before the next block."""
    for row in range(len(rows)):
        for t in range(history):
            rows[row, t] = rows[row, count + t]


@entry_point
def whitened(table: np.ndarray, signal: np.ndarray) -> np.ndarray:
    history, result = table.shape[1] - 1, np.zeros(len(signal))
    rows, white = np.zeros((1, history + BLOCK)), np.zeros((1, history + BLOCK))
    for start in range(0, len(signal), BLOCK):
        count = min(BLOCK, len(signal) - start)
        put_scaled(rows[0, history:], 1.0, signal[start:], count)
        whiten(table, start + ZERO, rows, white, count)
        put_scaled(result[start:], 1.0, white[0, history:], count)
    return result


@summing
def whiten(table: np.ndarray, seen: int, rows: np.ndarray, white: np.ndarray, count: int) -> None:
    """Filter each row by weights that change over a record's first samples, of which `seen` came before.

    table[0] weighs the row and table[1] the result, by (lag, sample). The last sample's weights stay.
    """
    history, last = table.shape[1] - 1, table.shape[2] - 1
    changing = min(max(last - seen, 0), count)
    for row in range(len(rows)):
        target = white[row, history:]
        for t in range(count):
            target[t] = TINY
        for lag in range(history + 1):
            source = rows[row, history - lag :]
            for t in range(changing):
                target[t] += table[0, lag, seen + t] * source[t]
            add_scaled(target[changing:], table[0, lag, last], source[changing:], count - changing)
    reach = history
    while reach and not changing and table[1, reach, last] == 0.0:
        reach -= 1
    for t in range(count if reach else 0):
        for lag in range(reach, 0, -1):
            weight = table[1, lag, min(seen + t, last)]
            for row in range(len(rows)):
                white[row, np.uint64(history + t)] -= weight * white[row, np.uint64(history + t - lag)]
    keep_history(rows, history, count)
    keep_history(white, history, count)
