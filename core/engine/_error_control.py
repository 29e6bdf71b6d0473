"""Whether a step is accurate enough in each lane, and what becomes of a lane that no step size can satisfy."""

import math

import numpy as np

from .._compiled import inlined, kernel
from ._interpreter import Tape
from ._lanes import Lanes, broadcast, if_equal, if_less, largest, load, maximum, store
from ._rounding_error import ROUNDING
from ._workspace import (
    CURRENT,
    ERROR,
    FAILED_STATE,
    FAILURE_KNOT,
    FAILURE_TIME,
    FLOOR,
    JACOBIAN,
    NEW,
    SLOPE_1,
    STATUS,
    block,
    get_rounding_base,
    get_scalar_base,
)

FINISHED, BLEW_UP, TOO_MANY_STEPS, HISTORY_FULL = range(4)

RELATIVE_FLOOR = 1e-5  # of a state's largest magnitude so far
_UNDERFLOW = 1e-280  # the floor of a state that is otherwise controlled relatively
_DIVERGED = 1e100


@inlined
def mask_failed_lanes(tape: Tape, values: Lanes, replacement: float, work: np.ndarray) -> Lanes:
    return if_equal(load(work, get_scalar_base(tape) + STATUS), FINISHED, values, replacement)


@inlined
def compute_errors(
    tape: Tape, tolerance: float, is_relative: bool, noisy_step: float, is_implicit: bool, work: np.ndarray
) -> Lanes:
    """Each lane's error as a fraction of what is allowed: 0 if it has failed already, inf if it is not finite.

    Unless `is_relative`, a state below its floor is judged absolutely. Unless `noisy_step` is 0, the rates'
    rounding errors over a step of that size are allowed too.
    """
    x, new, error, floors = block(tape, CURRENT), block(tape, NEW), block(tape, ERROR), block(tape, FLOOR)
    worst = broadcast(0.0)
    for i in range(len(tape.rates)):
        size = maximum(abs(load(work, x + i)), abs(load(work, new + i)))
        allowed = tolerance * (size + (broadcast(_UNDERFLOW) if is_relative else load(work, floors + i)))
        if noisy_step:
            noise = ROUNDING * noisy_step * load(work, get_rounding_base(tape) + tape.rates[i])
            if is_implicit:  # extrapolation amplifies the noise, and a stiff state damps it
                diagonal = load(work, block(tape, JACOBIAN) + i * len(tape.rates) + i)
                noise = 10.0 * noise / (1.0 + noisy_step * abs(diagonal))
            # The estimate is for the step's end, so an unstable step would otherwise excuse its own error.
            peak = abs(load(work, x + i)) + load(work, floors + i) / RELATIVE_FLOOR
            allowed = allowed + if_less(noise, peak, noise, peak)
        fraction = abs(load(work, error + i)) / allowed
        worst = maximum(worst, if_less(size + fraction, math.inf, fraction, math.inf))
    return mask_failed_lanes(tape, worst, 0.0, work)


@inlined
def accept_states(tape: Tape, tolerance: float, is_strict: bool, is_relative: bool, work: np.ndarray) -> None:
    """Make the new states current.

    In a strict run, the floors follow the states' peaks, and a positive state that has crossed zero by no more than
    the step's absolute error, as an empty store does, becomes zero.
    """
    for i in range(len(tape.rates)):
        row, new = block(tape, CURRENT) + i, load(work, block(tape, NEW) + i)
        if is_strict:
            floor = maximum(RELATIVE_FLOOR * abs(new), load(work, block(tape, FLOOR) + i))
            store(work, block(tape, FLOOR) + i, floor)
            limit = -100.0 * tolerance * (broadcast(_UNDERFLOW) if is_relative else floor)
            new = if_less(0.0, load(work, row), if_less(limit, new, maximum(0.0, new), new), new)
        store(work, row, new)


@inlined
def find_nonfinite_lanes(tape: Tape, block_number: int, work: np.ndarray) -> Lanes:
    """1 for each lane that has not failed yet, and has NaN or inf in this block; else 0."""
    found = broadcast(0.0)
    for i in range(len(tape.rates)):
        found = if_less(abs(load(work, block(tape, block_number) + i)), math.inf, found, 1.0)
    return mask_failed_lanes(tape, found, 0.0, work)


@kernel
def fail_lanes(
    tape: Tape, selected: Lanes, status: int, knot: int, time: float, horizon: float, work: np.ndarray
) -> bool:
    """Record the failure of the lanes where `selected` is 1, and make NaN of their states. Returns whether any is left.

    A state has diverged if it is huge, or if at its present rate it would double within the time `horizon`.
    """
    scalars = get_scalar_base(tape)
    selected = mask_failed_lanes(tape, selected, 0.0, work)
    for row, value in (STATUS, float(status)), (FAILURE_TIME, time), (FAILURE_KNOT, float(knot)):
        store(work, scalars + row, if_equal(selected, 1.0, value, load(work, scalars + row)))
    for i in range(len(tape.rates)):
        state, slope = load(work, block(tape, CURRENT) + i), load(work, block(tape, SLOPE_1) + i)
        change = horizon * if_less(state, 0.0, -slope, if_less(0.0, state, slope, abs(slope)))
        final = if_less(abs(state), change, slope * math.inf, if_less(_DIVERGED, abs(state), state * math.inf, state))
        row = block(tape, FAILED_STATE) + i
        store(work, row, if_equal(selected, 1.0, final, load(work, row)))
        store(work, block(tape, CURRENT) + i, if_equal(selected, 1.0, math.nan, state))
    return largest(if_equal(load(work, scalars + STATUS), FINISHED, 1.0, 0.0)) > 0.0
