"""Refined instrumental variables, in discrete or continuous time, under a given noise filter.

The method's fixed point is a stationary point of the squared whitened error, but its steps can climb or go
unstable. So only stable steps downhill are taken, and Levenberg-Marquardt takes over when they stall, or where
a constraint on the poles rules them out. Numerators, offset and initial states enter linearly, so each
point is judged with those at their best.
"""

import math

import numpy as np

from ...core._compiled import ZERO, allocating, entry_point, kernel, poll_interrupt
from ...core.engine._trust_region import bounded_step
from ._continuous import Clock
from ._discrete import put_scaled
from ._poles import ANY, expand, is_stable
from ._regressors import Problem, accumulate, clear, project_out

EXACT = 1e-20  # a mean squared error below this, for an output of variance 1, is rounding
LEAST_SQUARES, INSTRUMENTAL, DESCENT = range(3)
_OPENING_STEPS = 3
_HOPELESS = 0.02  # of a fit's gap to its rival: a step that gains less is not worth taking
_LARGEST_RADIUS = 4.0


@entry_point
def refine(
    problem: Problem,
    clock: Clock | None,
    start: np.ndarray,
    start_states: np.ndarray,
    method: int,
    threshold: float,
    rival: float,
    passes: int,
    fastest: float,
    residuals: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, tuple[float, float, float, float], np.ndarray]:
    """Parameters and initial states where a step gains less than `threshold` in deviance.

    With them come `accumulate`'s sums, and the products of the parameters' sensitivities and the residual.
    A fit far worse than a `rival`'s mean squared error stops sooner. From LEAST_SQUARES, the denominator in
    `start` is only the first prefilter.
    """
    n, size, searched = problem.n, len(start), problem.n + len(problem.m)
    width = size + 1 + n
    theta, trial, states, trial_states = start.copy(), start.copy(), start_states.copy(), start_states.copy()
    grams, couplings = np.zeros((2, 2, width, width)), np.zeros((2, len(states), n, width))
    a, slopes, box = np.zeros((2, n + 1)), np.zeros((n, n + 1)), np.zeros((4, searched))
    information, factor, steps = np.zeros((searched, searched)), np.zeros((searched, searched)), np.zeros((3, searched))
    sums, cost, expected, radius, length, damping = (0.0, 0.0, math.inf, math.inf), math.inf, 0.0, 1.0, 0.0, 0.0
    now, refreshing, operation_count = 0, False, 0.0
    opening = _OPENING_STEPS if method == LEAST_SQUARES else 0
    method = method if n and problem.poles == ANY else DESCENT
    for iteration in range(passes):
        operation_count = poll_interrupt(operation_count + float(len(problem.y)) * width * width)
        new, instrumented = 1 - now, method != DESCENT
        expand(problem.poles, problem.integrator, trial[:n], a[new], slopes)
        _impose_gains(problem, a[new, 0], trial)
        found = accumulate(
            problem, clock, a[new, :n], trial, trial_states, instrumented, grams[new, 0], couplings[new], residuals
        )
        trial_cost = _reduce(problem, slopes, grams[new], found[3])
        forced = iteration == 0 or refreshing or (method == LEAST_SQUARES and trial_cost < math.inf)
        if method == DESCENT and not forced:
            achieved = sums[0] * (cost - trial_cost) / (cost + EXACT * sums[0]) / expected
            if not achieved > 0.25:
                radius = length * (0.5 if achieved > 0.0 else 0.25)
            elif achieved > 0.6:
                radius = min(max(radius, 2.0 * length), _LARGEST_RADIUS)
        if method == INSTRUMENTAL and not forced and not trial_cost < 0.999 * cost:
            method = DESCENT
        elif method == LEAST_SQUARES and (iteration >= opening or not forced):
            method = INSTRUMENTAL
        if forced or trial_cost < cost:
            theta, trial, states, trial_states = trial, theta, trial_states, states
            now, cost, sums = new, trial_cost, found
        if not cost < math.inf:
            break

        gram, weight = grams[now, 1], sums[0] / (cost + EXACT * sums[0])
        _frame(problem, theta, gram, size, weight, sums[0], information, box)
        put_scaled(trial, 1.0, theta, size)
        expected, length, damping = bounded_step(
            information, box[3], theta[:searched], box[0], box[1], box[2], radius, damping, factor, steps, trial
        )
        # What the linear parameters have yet to gain. While it is large, the poles' sensitivities are off.
        slack = 0.0 if refreshing else weight * (sums[3] - cost)
        behind = sums[0] * math.log(max(1.0, cost / sums[0] / rival))
        if method != LEAST_SQUARES and not max(expected, slack) > max(threshold, _HOPELESS * behind):
            break
        refreshing = method != LEAST_SQUARES and slack > (expected if expected < threshold else 0.1 * sums[0])
        refreshing = refreshing and (method == DESCENT or expected < threshold or iteration == 0)
        if refreshing:
            put_scaled(trial, 1.0, theta, size)
        elif method != DESCENT:
            _instrumental_step(problem, gram, method == LEAST_SQUARES, theta, trial)
        if problem.poles == ANY and problem.stable and not refreshing:
            share = _stabilise(problem, clock is None, fastest, theta, trial)
            expected, length = expected * share, length * share
        expand(problem.poles, problem.integrator, trial[:n], a[1 - now], slopes)
        put_scaled(trial_states.reshape(-1), 1.0, states.reshape(-1), states.size)
        _follow(problem, gram, couplings[now], a[now], a[1 - now], method != DESCENT, theta, trial, trial_states)
    return theta, states, sums, grams[now, 0, : size + 1, : size + 1]


@kernel
def _impose_gains(problem: Problem, constant: float, theta: np.ndarray) -> None:
    first = problem.n + len(problem.u)
    for j in range(len(problem.m)):
        if not math.isnan(problem.gains[j]):
            theta[first] = problem.gains[j] * constant
        first += problem.m[j]


@allocating
def _reduce(problem: Problem, slopes: np.ndarray, grams: np.ndarray, squares: float) -> float:
    """Turn grams[0] to the fit's coordinates, and project the linear ones out of it into grams[1].

    Returns the squared error that is left.
    """
    n, size, gram = problem.n, len(problem.low), grams[0]
    mixed = np.zeros(n)
    for _ in range(2):  # columns, then rows
        for row in range(len(gram)):
            first = n + len(problem.u)
            for j in range(len(problem.m)):
                if not math.isnan(problem.gains[j]):
                    gram[row, 0] += problem.gains[j] * gram[row, first]
                first += problem.m[j]
            if problem.poles != ANY:
                clear(mixed)
                for i in range(n):
                    for k in range(n):
                        mixed[i] += slopes[i, k] * gram[row, k]
                put_scaled(gram[row], 1.0, mixed, n)
        for i in range(len(gram)):
            for j in range(i):
                gram[i, j], gram[j, i] = gram[j, i], gram[i, j]
    free = np.zeros(size, np.bool_)
    for k in range(size):
        free[k] = problem.low[k] < problem.high[k]
    put_scaled(grams[1].reshape(-1), 1.0, gram.reshape(-1), gram.size)
    project_out(grams[1], n + len(problem.u), size, free)
    left = grams[1, size, size]
    # Where the projection has lost every digit, only the plain error can be trusted.
    return math.inf if not squares < math.inf else max(left, 1e-13 * squares) if left > -1e-6 * squares else squares


@kernel
def _frame(
    problem: Problem,
    theta: np.ndarray,
    gram: np.ndarray,
    residual: int,
    weight: float,
    count: float,
    information: np.ndarray,
    box: np.ndarray,
) -> None:
    """The information in deviance; and in `box`, the bounds of a step, its units and the gradient."""
    n = problem.n
    for i in range(len(information)):
        put_scaled(information[i], weight, gram[i], len(information))
        low, high, reach = problem.low[i], problem.high[i], 1.0 if i < n else 1.0 + theta[i] / 10.0
        if i < n and problem.poles == ANY and low < high:
            # The coefficients of a stable polynomial are positive, and each has its own scale.
            reach = abs(theta[i]) + (0.0 if problem.stable else count ** float(i - n))
            low = max(low, theta[i] / 10.0) if problem.stable else low
        box[0, i], box[1, i], box[2, i], box[3, i] = low, high, reach, -weight * gram[i, residual]


@allocating
def _instrumental_step(
    problem: Problem, gram: np.ndarray, least_squares: bool, theta: np.ndarray, trial: np.ndarray
) -> None:
    """The regressors are the filtered output; the instruments, the filtered simulation."""
    n, size, first = problem.n, len(theta), int(problem.integrator)
    equations, free = np.zeros((n + 1, n + 1)), np.zeros(n, np.bool_)
    for i in range(first, n):
        free[i] = True
        for row in (i, size + 1 + i):
            if row == i or least_squares:
                equations[i, n] += gram[row, size]
                for j in range(first, n):
                    equations[i, j] += gram[row, j] + gram[row, size + 1 + j]
    project_out(equations, ZERO, n, free)
    # Least-squares steps are taken on trust, so the delays wait until the poles are about right.
    for i in range(n + len(problem.m) * least_squares):
        trial[i] = theta[i] + (equations[i, n] if i < n else 0.0)


@allocating
def _stabilise(problem: Problem, discrete: bool, fastest: float, theta: np.ndarray, trial: np.ndarray) -> float:
    """Halve the step until it is stable. Returns the share of it that is left."""
    share = 1.0
    while share and not is_stable(trial[int(problem.integrator) : problem.n], discrete, fastest):
        share = share / 2.0 if share > 1e-9 else 0.0
        for i in range(problem.n + len(problem.m)):
            trial[i] = (theta[i] + trial[i]) / 2.0 if share else theta[i]
    return share


@allocating
def _follow(
    problem: Problem,
    gram: np.ndarray,
    couplings: np.ndarray,
    a: np.ndarray,
    next_a: np.ndarray,
    instrumented: bool,
    theta: np.ndarray,
    trial: np.ndarray,
    states: np.ndarray,
) -> None:
    """Move the linear parameters to where the step in the others is expected to take them."""
    n, size = problem.n, len(theta)
    move = np.zeros(len(gram))
    move[size] = -1.0
    for i in range(n + len(problem.m)):
        move[i] = trial[i] - theta[i]
    if instrumented:
        put_scaled(move[size + 1 :], 1.0, move, n)
    for i in range(n + len(problem.u), size):
        for j in range(len(gram)):
            trial[i] -= gram[i, j] * move[j]
    _impose_gains(problem, next_a[0], trial)
    for i in range(size):
        move[i] = next_a[i] - a[i] if i < n else trial[i] - theta[i]
    for piece in range(len(states)):
        for k in range(n):
            for j in range(len(gram)):
                states[piece, k] -= couplings[piece, k, j] * move[j]
