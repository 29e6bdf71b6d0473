"""Limits on the step size that keep a pulse, a cycle or a kink from falling between a step's stages.

An error estimate sees only the rates at the stages. But any narrow feature of a rate comes from some nonlinear
operation whose argument passes quickly through the range where that operation bends. So each such argument is a
guard, which is sampled at the start, middle and end of a step, and may change only as much as its kind allows.
"""

import math

import numpy as np

from .._compiled import inlined, kernel
from ._lanes import Lanes, broadcast, if_less, load, maximum, minimum, sqrt, store

(
    PHASE,  # of sin or cos
    KNOWN_PHASE,  # likewise, but of `t` and known constants alone
    EXPONENT,  # of exp or tanh
    POLE,  # a denominator, or the argument of log
    POWER,  # the base of a high power
    TIME_SWITCH,  # the argument of abs, or the difference of those of min or max; a step ends where it changes sign
    STATE_SWITCH,  # likewise, but only as accurate as the states that it depends on
) = range(7)

ROWS_PER_GUARD = 4  # three samples, and the largest magnitude so far
_PEAK = 3
MAX_UNGUARDED_POWER = 8.0
_TIME_SWITCH_TOLERANCE = 1e-12
_MAX_SAMPLE = 1e150


@inlined
def sample_guards(guards: np.ndarray, count: int, first_row: int, work: np.ndarray) -> None:
    """`first_row` is the first guard's row for this sample."""
    for index in range(count):
        value = load(work, guards[index, 1]) - load(work, guards[index, 2])
        store(work, first_row + ROWS_PER_GUARD * index, maximum(-_MAX_SAMPLE, minimum(_MAX_SAMPLE, value)))


@inlined
def reset_guards(count: int, base: int, work: np.ndarray) -> None:
    for index in range(count):
        store(work, base + ROWS_PER_GUARD * index + _PEAK, 0.0)


@inlined
def get_known_phase_change(guards: np.ndarray, count: int, base: int, work: np.ndarray) -> float:
    """Over the last step, in radians, of the fastest forcing whose frequency is known."""
    change = 0.0
    for index in range(count):
        if guards[index, 0] == KNOWN_PHASE:
            row = base + ROWS_PER_GUARD * index
            change = max(change, abs(work[row + 2, 0] - work[row, 0]))
    return change


@inlined
def add_safety_margin(factor: Lanes) -> Lanes:
    """A step-size factor that is less likely to be rejected, and is on the same side of 1."""
    return if_less(factor, 1.0, maximum(0.8 * factor, 0.1), maximum(1.0, 0.8 * factor))


@kernel
def compute_guard_factors(
    guards: np.ndarray, count: int, base: int, tolerance: float, rounding_base: int, rounding: float, work: np.ndarray
) -> Lanes:
    """For each lane, the longest next step as a multiple of the one just sampled, which is rejected if this is below 1.

    A guard's change is ignored up to `rounding` times its row after `rounding_base`.
    """
    factors = broadcast(math.inf)
    for index in range(count):
        kind, row = guards[index, 0], base + ROWS_PER_GUARD * index
        start, middle, end = load(work, row), load(work, row + 1), load(work, row + 2)
        peak = maximum(abs(start), load(work, row + _PEAK))
        store(work, row + _PEAK, peak)
        noise = broadcast(0.0)
        if rounding:
            minuend, subtrahend = rounding_base + guards[index, 1], rounding_base + guards[index, 2]
            noise = rounding * (load(work, minuend) + load(work, subtrahend))

        # A guard that may turn within the step can exceed its samples, by at most `bend` if it is convex or concave.
        bend = start - 2.0 * middle + end
        margin = if_less(4.0 * abs(bend), abs(end - start), 0.0, bend)
        low, high = minimum(start, end), maximum(start, end)
        low, high = minimum(middle, low - maximum(margin, 0.0)), maximum(middle, high - minimum(margin, 0.0))
        distance = maximum(low, -high)  # from zero; negative if the range includes zero
        peak = maximum(peak, maximum(high, -low))

        if kind >= TIME_SWITCH:
            threshold = (_TIME_SWITCH_TOLERANCE if kind == TIME_SWITCH else tolerance) * peak + noise
            crossing = if_less(0.0, abs(margin), 0.4, _locate_crossing(start, end, bend, threshold))
            factor = if_less(distance, -threshold, crossing, math.inf)
        else:
            if kind == EXPONENT:
                allowed = 2.0 + maximum(distance, 0.0)
            elif kind == POLE:
                allowed = 4.0 * maximum(distance, 0.0)
            elif kind == POWER:
                power = abs(load(work, guards[index, 3]))
                allowed = if_less(MAX_UNGUARDED_POWER, power, MAX_UNGUARDED_POWER * peak / power, math.inf)
            else:
                allowed = broadcast(2.0)
            factor = add_safety_margin((allowed + noise) / (high - low))
        factors = minimum(factor, factors)
    return factors


@inlined
def _locate_crossing(start: Lanes, end: Lanes, bend: Lanes, threshold: Lanes) -> Lanes:
    """The fraction of the step at which the samples' parabola is just past zero, where a formula may be 0/0."""
    sign = if_less(start, 0.0, -1.0, 1.0)
    height, curvature = abs(start) + 0.5 * threshold, 2.0 * sign * bend
    slope = sign * (end - start) - curvature
    root = 2.0 * height / (sqrt(slope * slope - 4.0 * curvature * height) - slope)
    return if_less(0.0, root, minimum(root, 1.0 - 1e-14), 0.4)
