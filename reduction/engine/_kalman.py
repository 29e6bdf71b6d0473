"""The Kalman filter and fixed-interval smoother, for one observation in a row.

A diffuse start is handled as de Jong (1991) does: the filter starts from zero, and carries a column for the effect
of each unknown. Those are then found by least squares over the whole record. No large number stands for infinity,
and the first rows need not be able to determine anything.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...core._compiled import entry_point, fused, kernel, on_stack, poll_interrupt
from . import MAX_STATES

_SQUARE = MAX_STATES**2
_FORGOTTEN = 1e-20  # of a column's first size
_ROUNDING = 1e-9  # of an entry, so that what is left of it after elimination is no information
VAGUE = 1e10  # the variance of what nothing has determined yet


class System(NamedTuple):
    """x[t] = moves[kinds[t]] @ x[t-1] + shock, and y[t] = design[t] @ x[t] + regressors[t] @ unknowns + noise.

    The first unknowns are the regressors' coefficients. Each of the others is added to one state at one row.
    """

    moves: np.ndarray  # (kind, state, state)
    shocks: np.ndarray  # their covariances, of which each row is multiplied by its ratio
    ratios: np.ndarray
    kinds: np.ndarray
    design: np.ndarray  # (row, state)
    variances: np.ndarray  # of the noise in each row
    regressors: np.ndarray  # (row, regressor)
    births: np.ndarray  # (row, state), in order of row
    mean: np.ndarray  # of the state before the first row
    covariance: np.ndarray
    resolution: float = 0.0  # of y. Noise below it is only rounding, which must not decide anything


class Trace(NamedTuple):
    """What the filter leaves, by row. An array with no rows is not filled."""

    gains: np.ndarray  # then the innovation, and one over its variance
    effects: np.ndarray  # of each unknown on the innovation
    live: np.ndarray  # whether any unknown has one
    means: np.ndarray
    covariances: np.ndarray
    columns: np.ndarray  # (row, unknown, state)


@entry_point
def run_filter(system: System, y: np.ndarray, trace: Trace, settled: bool) -> tuple[np.ndarray, np.ndarray, float]:
    """Returns the unknowns' least squares as a triangle, their squared effects, and the sum of log variances.

    The triangle's diagonal holds weights, the last of which is the residual sum of squares. The trace gets predicted
    moments for the smoother; or, if `settled`, filtered ones with the unknowns at their estimates so far.
    """
    m, k = len(system.mean), system.regressors.shape[1] + len(system.births)
    triangle, sizes, columns = np.zeros((k + 1, k + 1)), np.zeros(k + 1), np.zeros((2 * k + 1, m))
    row = np.zeros((2, k + 1))
    # A constant size lets the compiler keep the moments in registers.
    if m == 2:
        return triangle, sizes, _forward(2, system, y, trace, settled, triangle, sizes, columns, row)
    return triangle, sizes, _forward(m, system, y, trace, settled, triangle, sizes, columns, row)


@fused
def _forward(
    m: int,
    system: System,
    y: np.ndarray,
    trace: Trace,
    settled: bool,
    triangle: np.ndarray,
    sizes: np.ndarray,
    columns: np.ndarray,
    row: np.ndarray,
) -> float:
    a, p, spare, gain = on_stack(MAX_STATES), on_stack(_SQUARE), on_stack(_SQUARE), on_stack(MAX_STATES)
    k, fixed, born = len(sizes) - 1, system.regressors.shape[1], 0
    for i in range(m):
        a[i] = system.mean[i]
        for j in range(m):
            p[i * m + j] = system.covariance[i, j]
    live, logs, product, squares = fixed > 0, 0.0, 1.0, 0.0
    operation_count = 0.0
    for t in range(len(y)):
        operation_count = poll_interrupt(operation_count + m * (m * m + k * k))
        kind, z = system.kinds[t], system.design[t]
        move = system.moves[kind]
        _carry(m, move, a, p, spare)
        for i in range(m):
            for j in range(m):
                p[i * m + j] += system.ratios[i] * system.shocks[kind, i, j]
        if live:
            live = _carry_columns(m, move, columns[:k], columns[2 * k]) or fixed > 0
        while born < len(system.births) and system.births[born, 0] == t:
            columns[fixed + born, system.births[born, 1]], live, born = 1.0, True, born + 1
        if len(trace.means) and not settled:
            _keep(m, a, p, trace, t)
            if live:
                for c in range(k):
                    for i in range(m):
                        trace.columns[t, c, i] = columns[c, i]
        innovation, variance = y[t], system.variances[t]
        for i in range(m):
            total = 0.0
            for j in range(m):
                total += p[i * m + j] * z[j]
            gain[i], innovation, variance = total, innovation - z[i] * a[i], variance + z[i] * total
        seen = not math.isnan(innovation) and variance > 0.0
        weight, innovation = (1.0 / variance, innovation) if seen else (0.0, 0.0)
        for i in range(m):
            for j in range(m):
                p[i * m + j] -= gain[i] * gain[j] * weight
        for i in range(m):
            gain[i] *= weight
            a[i] += gain[i] * innovation
        if seen:
            product *= variance
            if not 1e-100 < product < 1e100:
                logs, product = logs + math.log(product), 1.0
        if live:
            for c in range(k):
                effect = system.regressors[t, c] if c < fixed else 0.0
                for i in range(m):
                    effect += z[i] * columns[c, i]
                for i in range(m):
                    columns[c, i] -= gain[i] * effect
                row[0, c] = effect
                if len(trace.gains):
                    trace.effects[t, c] = effect
            row[0, k] = innovation
            _rotate_in(row, weight, triangle, sizes)
        else:
            squares += weight * innovation * innovation
        if len(trace.gains):
            for i in range(m):
                trace.gains[t, i] = gain[i]
            trace.gains[t, m], trace.gains[t, m + 1], trace.live[t] = innovation, weight, live
        if settled:
            _keep(m, a, p, trace, t)
            if live:
                _settle(triangle, columns, trace.means[t], trace.covariances[t])
    triangle[k, k] += squares
    return logs + math.log(product)


@entry_point
def run_smoother(system: System, trace: Trace, unknowns: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Smooths the trace's moments in place. `root` times its transpose is the covariance of the `unknowns`.

    Returns two rows by state. The slope of the deviance in a state's ratio is the second less the first.
    """
    m, k = len(system.mean), len(unknowns)
    scores, columns = np.zeros((2, m)), np.zeros((k + 1, m))
    if m == 2:
        _backward(2, system, trace, unknowns, root, scores, columns)
    else:
        _backward(m, system, trace, unknowns, root, scores, columns)
    return scores


@fused
def _backward(
    m: int,
    system: System,
    trace: Trace,
    unknowns: np.ndarray,
    root: np.ndarray,
    scores: np.ndarray,
    columns: np.ndarray,
) -> None:
    """r and n are those of Durbin and Koopman (2012, section 4.4). Each column is r for one column of the root."""
    r, n, spare, pull = on_stack(MAX_STATES), on_stack(_SQUARE), on_stack(_SQUARE), on_stack(MAX_STATES)
    k, live = len(unknowns), False
    for i in range(m):
        r[i] = 0.0
        for j in range(m):
            n[i * m + j] = 0.0
    operation_count = 0.0
    for t in range(len(system.kinds) - 1, -1, -1):
        operation_count = poll_interrupt(operation_count + m * (m * m + k * k))
        kind, z, gain = system.kinds[t], system.design[t], trace.gains[t]
        innovation, weight = gain[m], gain[m + 1]
        live |= trace.live[t]
        for c in range(k if trace.live[t] else 0):
            innovation -= trace.effects[t, c] * unknowns[c]
        surprise, spread = innovation * weight, weight
        for i in range(m):
            total = 0.0
            for j in range(m):
                total += n[i * m + j] * gain[j]
            pull[i], surprise, spread = total, surprise - gain[i] * r[i], spread + gain[i] * total
        for i in range(m):
            r[i] += z[i] * surprise
            for j in range(m):
                n[i * m + j] += spread * (z[i] * z[j]) - (z[i] * pull[j] + pull[i] * z[j])
        for i in range(m):
            for j in range(m):
                shock = system.shocks[kind, i, j]
                if shock != 0.0:
                    scores[0, i] += shock * r[i] * r[j]
                    scores[1, i] += shock * n[i * m + j]
        if live:
            _update_columns(m, system, trace, t, root, columns[:k], scores[1])
        if len(trace.means):
            p = trace.covariances[t]
            for i in range(m):
                for j in range(m):
                    trace.means[t, i] += p[i, j] * r[j]
            if live:
                _spread_columns(m, trace, t, unknowns, root, columns)
            _shrink(m, p, n, spare, pull)
            for c in range(k if live else 0):
                _add_square(m, trace.columns[t, c], 1.0, p)
        _carry(m, system.moves[kind].T, r, n, spare)
        if live:
            live = _carry_columns(m, system.moves[kind].T, columns[:k], columns[k])


@fused
def _carry(m: int, move: np.ndarray, vector: Any, matrix: Any, spare: Any) -> None:
    """To move @ vector, and move @ matrix @ move.T, which is kept exactly symmetric. Most of a large move is zero."""
    for i in range(m):
        total = 0.0
        for j in range(m):
            total += move[i, j] * vector[j]
        spare[i] = total
    for i in range(m):
        vector[i] = spare[i]
    for i in range(m):
        for j in range(m):
            spare[i * m + j] = 0.0
        for q in range(m):
            entry = move[i, q]
            if entry != 0.0 or m == 2:
                for j in range(m):
                    spare[i * m + j] += entry * matrix[q * m + j]
    for i in range(m):
        for j in range(i + 1):
            matrix[i * m + j] = 0.0
        for q in range(m):
            entry = move[i, q]
            if entry != 0.0 or m == 2:
                for j in range(i + 1):
                    matrix[i * m + j] += entry * spare[j * m + q]
        for j in range(i):
            matrix[j * m + i] = matrix[i * m + j]


@fused
def _carry_columns(m: int, move: np.ndarray, columns: np.ndarray, spare: np.ndarray) -> bool:
    """Returns whether any is left. Those that have died away become zero, since subnormal numbers are slow."""
    left = False
    for column in columns:
        largest = 0.0
        for i in range(m):
            total = 0.0
            for j in range(m):
                total += move[i, j] * column[j]
            spare[i], largest = total, max(largest, abs(total))
        for i in range(m):
            column[i] = spare[i] if largest > _FORGOTTEN else 0.0
        left |= largest > _FORGOTTEN
    return left


@fused
def _keep(m: int, a: Any, p: Any, trace: Trace, t: int) -> None:
    for i in range(m):
        trace.means[t, i] = a[i]
        for j in range(m):
            trace.covariances[t, i, j] = p[i * m + j]


@fused
def _add_square(m: int, vector: np.ndarray, weight: float, matrix: np.ndarray) -> None:
    for i in range(m):
        for j in range(m):
            matrix[i, j] += weight * (vector[i] * vector[j])


@fused
def _rotate_in(row: np.ndarray, weight: float, triangle: np.ndarray, sizes: np.ndarray) -> None:
    """Givens rotations without square roots (Gentleman 1973). Normal equations would square the condition."""
    x, first, k = row[0], row[1], len(sizes) - 1
    for c in range(k + 1):
        first[c] = abs(x[c])
        sizes[c] += weight * x[c] * x[c]
    for c in range(k):
        entry, old = x[c], triangle[c, c]
        new = old + weight * entry * entry
        if new > 1e-200 and entry != 0.0 and (old > 0.0 or abs(entry) > _ROUNDING * first[c]):
            kept, taken = old / new, weight * entry / new
            for j in range(c + 1, k + 1):
                x[j], triangle[c, j] = x[j] - entry * triangle[c, j], kept * triangle[c, j] + taken * x[j]
            triangle[c, c], weight = new, weight * kept
    triangle[k, k] += weight * x[k] * x[k]


@kernel
def _settle(triangle: np.ndarray, columns: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> None:
    """Add the unknowns' part to a state's moments."""
    k = len(triangle) - 1
    for c in range(k):
        own = columns[k + c]
        for i in range(len(mean)):
            own[i] = columns[c, i]
        for j in range(c):
            for i in range(len(mean)):
                own[i] -= triangle[j, c] * columns[k + j, i]
        for i in range(len(mean)):
            mean[i] += own[i] * triangle[c, k]
        _add_square(len(mean), own, min(1.0 / triangle[c, c], VAGUE), covariance)


@fused
def _update_columns(
    m: int, system: System, trace: Trace, t: int, root: np.ndarray, columns: np.ndarray, traces: np.ndarray
) -> None:
    z, gain, shocks = system.design[t], trace.gains[t], system.shocks[system.kinds[t]]
    for c in range(len(columns)):
        surprise = 0.0
        for j in range(c + 1 if trace.live[t] else 0):
            surprise += trace.effects[t, j] * root[j, c] * gain[m + 1]
        for i in range(m):
            surprise -= gain[i] * columns[c, i]
        for i in range(m):
            columns[c, i] += z[i] * surprise
    for i in range(m):
        for j in range(m):
            for c in range(len(columns) if shocks[i, j] != 0.0 else 0):
                traces[i] -= shocks[i, j] * columns[c, i] * columns[c, j]


@fused
def _spread_columns(m: int, trace: Trace, t: int, unknowns: np.ndarray, root: np.ndarray, columns: np.ndarray) -> None:
    """Add the unknowns to the mean, and leave in the trace's columns a root of the covariance that they add."""
    own, p, spare = trace.columns[t], trace.covariances[t], columns[len(unknowns)]
    for c in range(len(unknowns) - 1, -1, -1):
        for i in range(m):
            spare[i] = 0.0
        if trace.live[t]:
            for i in range(m):
                trace.means[t, i] += own[c, i] * unknowns[c]
            for j in range(c + 1):
                for i in range(m):
                    spare[i] += own[j, i] * root[j, c]
        for j in range(m):
            for i in range(m):
                spare[i] -= p[j, i] * columns[c, j]
        for i in range(m):
            own[c, i] = spare[i]


@fused
def _shrink(m: int, p: np.ndarray, n: Any, spare: Any, line: Any) -> None:
    """To p - p @ n @ p."""
    for i in range(m):
        for j in range(m):
            spare[i * m + j] = 0.0
        for q in range(m):
            for j in range(m):
                spare[i * m + j] += n[i * m + q] * p[q, j]
    for i in range(m):
        for j in range(m):
            line[j] = p[i, j]
        for q in range(m):
            for j in range(m):
                p[i, j] -= line[q] * spare[q * m + j]
