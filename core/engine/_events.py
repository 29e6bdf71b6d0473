"""Counts that change one event at a time: exactly while they are small (Gillespie 1977), and by leaps once large."""

import math

import numpy as np

from .._compiled import ZERO, entry_point, kernel, poll_interrupt
from ._guards import ROWS_PER_GUARD, add_safety_margin, compute_guard_factors, reset_guards, sample_guards
from ._interpreter import Tape, run
from ._lanes import WIDTH, if_less, load, maximum, minimum, sqrt, store

_TURNOVER = 0.05  # of any count, in a leap
_FEW = 3.0  # events, for which a leap is not worth its error
_MOST_STEPS = 5_000_000
MAX_POISSON_MEAN = 1e15  # above it, the number of events is its mean
_DIVERGED_COUNT = 1e150
_SUSTAINED_STEP_FACTOR = 100.0  # a member may take so many times _MOST_STEPS, if they are spread evenly over the span

# Rates that vary with time are held at their midpoint values over windows, which each lane chooses for itself.
_WINDOW_START, _WINDOW_END, _NEXT_WIDTH, _WINDOW_FACTOR, _WINDOW_COUNTS = range(5)  # the rows of `windows`
_MAX_CURVATURE, _MAX_CHANGE = 0.003, 0.1  # of a rate within a window, relative to its size
_NEGLIGIBLE_EVENTS = 1e-5
_MIN_WINDOW = 1e-11  # of the span


@entry_point
def count_events(
    tape: Tape,
    effects: np.ndarray,
    unit: float,
    members: np.ndarray,
    drivers: np.ndarray,
    span: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Take the members' states, in place, over a span of time. Returns their minima and maxima, by (2, member, state).

    The tape's outputs are rates of events, and `effects` what each does, by (event, state). `unit` is the size of
    one individual. `drivers` are their values at the two ends.
    In a member that fails, a count that diverged becomes inf, and the others NaN.
    """
    np.random.seed(seed)
    states = len(tape.rates)
    work = np.zeros((tape.rows + ROWS_PER_GUARD * len(tape.guards) + 3 * len(effects), WIDTH))
    windows, operation_count = np.zeros((_WINDOW_COUNTS + states, WIDTH)), 0.0
    is_varying = tape.uses_time
    for k in range(drivers.shape[1]):
        is_varying |= drivers[0, k] != drivers[1, k]
    counts, clocks, leaps = np.zeros((WIDTH, states)), np.zeros(WIDTH), np.zeros(WIDTH)
    length = span[1] - span[0]
    extremes = np.full((2, len(members), states), math.nan)
    for first in range(0, len(members), WIDTH):
        lanes = min(WIDTH, len(members) - first)
        for k in range(len(tape.constants)):
            store(work, int(tape.constants[k, 0]), tape.constants[k, 1])
        for lane in range(lanes):
            clocks[lane] = 0.0
            for k in range(tape.parameters):
                work[states + 1 + tape.drivers + k, lane] = members[first + lane, k]
            for i in range(states):
                counts[lane, i] = np.floor(members[first + lane, tape.parameters + i] / unit + 0.5)
        run(tape.code, ZERO, tape.timed, work)
        reset_guards(len(tape.guards), tape.rows, work)
        store(windows, _WINDOW_END, 0.0 if is_varying else length)
        store(windows, _NEXT_WIDTH, length)
        for step in range(int((_SUSTAINED_STEP_FACTOR + 2) * _MOST_STEPS)):
            operation_count = poll_interrupt(operation_count + 8.0 * WIDTH * (len(tape.code) + effects.size * states))
            if is_varying:
                _renew_windows(tape, unit, drivers, span, lanes, counts, clocks, windows, work)
            for lane in range(lanes):
                middle = (windows[_WINDOW_START, lane] + windows[_WINDOW_END, lane]) / 2
                _place(work, lane, counts[lane], unit, drivers, span, middle)
            run(tape.code, tape.timed, len(tape.code), work)
            busy = leaping = False
            for lane in range(lanes):
                leaps[lane], left = 0.0, windows[_WINDOW_END, lane] - clocks[lane]
                if left <= 1e-12 * length:
                    busy |= length - clocks[lane] > 1e-12 * length
                    continue
                step_limit = _MOST_STEPS * (1.0 + _SUSTAINED_STEP_FACTOR * clocks[lane] / length)
                total, leap = _pace(tape, effects, unit, work, lane, counts[lane], left)
                if not (total * leap < _DIVERGED_COUNT and total < math.inf) or step > step_limit:
                    clocks[lane] = windows[_WINDOW_END, lane] = length
                    for i in range(states):
                        counts[lane, i] = math.inf if counts[lane, i] > MAX_POISSON_MEAN else math.nan
                elif total * leap > _FEW:
                    # The rates are read halfway, or an oscillator would spiral outwards.
                    leaps[lane], leaping, busy = leap, True, True
                    _halfway(tape, effects, unit, work, lane, counts[lane], leap)
                    _time(work, lane, states, drivers, span, clocks[lane] + leap / 2)
                else:
                    clocks[lane] += _one_event(tape, effects, unit, work, lane, counts[lane], total, left)
                    busy = True
            if leaping:
                run(tape.code, tape.timed, len(tape.code), work)
                for lane in range(lanes):
                    for event in range(len(effects) if leaps[lane] else 0):
                        expected = work[tape.outputs[event], lane] / unit * leaps[lane]
                        number = abs(expected) if abs(expected) > 0.0 else 0.0
                        if number < MAX_POISSON_MEAN:
                            number = float(np.random.poisson(number))
                        _apply(effects[event], math.copysign(number, expected), counts[lane])
                    clocks[lane] += leaps[lane]
            for lane in range(lanes):
                for i in range(states):
                    value = counts[lane, i] * unit
                    extremes[0, first + lane, i] = np.fmin(extremes[0, first + lane, i], value)
                    extremes[1, first + lane, i] = np.fmax(extremes[1, first + lane, i], value)
            if not busy:
                break
        for lane in range(lanes):
            for i in range(states):
                members[first + lane, tape.parameters + i] = counts[lane, i] * unit
    return extremes


@kernel
def _renew_windows(
    tape: Tape,
    unit: float,
    drivers: np.ndarray,
    span: np.ndarray,
    lanes: int,
    counts: np.ndarray,
    clocks: np.ndarray,
    windows: np.ndarray,
    work: np.ndarray,
) -> None:
    """Try a new window in each lane whose own has ended, or was chosen for far smaller counts.

    A lane whose trial is rejected is left with an empty window, and tries a narrower one in the next call.
    """
    states, length, is_needed = len(tape.rates), span[1] - span[0], False
    min_width = _MIN_WINDOW * length + 4e-15 * abs(span[0])
    for lane in range(lanes):
        for i in range(states):
            if counts[lane, i] > 2.0 * windows[_WINDOW_COUNTS + i, lane] + 10.0:
                windows[_WINDOW_END, lane] = clocks[lane]
        if windows[_WINDOW_END, lane] - clocks[lane] <= 1e-12 * length < length - clocks[lane]:
            width = min(max(windows[_NEXT_WIDTH, lane], min_width), length - clocks[lane])
            windows[_NEXT_WIDTH, lane], is_needed = width, True
    if not is_needed:
        return

    rate_base, guard_count = tape.rows + ROWS_PER_GUARD * len(tape.guards), len(tape.guards)
    for sample in range(3):
        for lane in range(lanes):
            for i in range(states):
                work[i, lane] = max(counts[lane, i], 1.0) * unit  # a count of 0 would hide the forcing of its rates
            _time(work, lane, states, drivers, span, clocks[lane] + sample / 2 * windows[_NEXT_WIDTH, lane])
        run(tape.code, tape.timed, len(tape.code), work)
        sample_guards(tape.guards, guard_count, tape.rows + sample, work)
        for event in range(len(tape.outputs)):
            store(work, rate_base + 3 * event + sample, load(work, tape.outputs[event]))
    factors = compute_guard_factors(tape.guards, guard_count, tape.rows, 1e-12, ZERO, 0.0, work)
    negligible = _NEGLIGIBLE_EVENTS * unit / load(windows, _NEXT_WIDTH)
    for row in range(rate_base, len(work), 3):
        start, middle, end = load(work, row), load(work, row + 1), load(work, row + 2)
        deviation = abs(start - 2.0 * middle + end) + _MAX_CURVATURE / _MAX_CHANGE * abs(end - start)
        allowed = _MAX_CURVATURE * maximum(abs(start), abs(end)) + negligible
        factors = minimum(add_safety_margin(sqrt(allowed / deviation)), factors)
    store(windows, _WINDOW_FACTOR, if_less(factors, 100.0, factors, 100.0))

    for lane in range(lanes):
        if windows[_WINDOW_END, lane] - clocks[lane] <= 1e-12 * length:
            width, factor = windows[_NEXT_WIDTH, lane], windows[_WINDOW_FACTOR, lane]
            if factor >= 1.0 or width <= min_width:
                windows[_WINDOW_START, lane], windows[_WINDOW_END, lane] = (
                    clocks[lane],
                    min(clocks[lane] + width, length),
                )
                for i in range(states):
                    windows[_WINDOW_COUNTS + i, lane] = counts[lane, i]
            windows[_NEXT_WIDTH, lane] = width * factor


@kernel
def _time(work: np.ndarray, lane: int, states: int, drivers: np.ndarray, span: np.ndarray, clock: float) -> None:
    work[states, lane] = span[0] + clock
    for k in range(drivers.shape[1]):
        work[states + 1 + k, lane] = drivers[0, k] + (drivers[1, k] - drivers[0, k]) * clock / (span[1] - span[0])


@kernel
def _place(
    work: np.ndarray, lane: int, counts: np.ndarray, unit: float, drivers: np.ndarray, span: np.ndarray, clock: float
) -> None:
    for i in range(len(counts)):
        work[i, lane] = counts[i] * unit
    _time(work, lane, len(counts), drivers, span, clock)


@kernel
def _rate(tape: Tape, effects: np.ndarray, work: np.ndarray, event: int, lane: int, counts: np.ndarray) -> float:
    """A negative one runs the event backwards. Nothing can be taken from an empty count."""
    rate = work[tape.outputs[event], lane]
    for i in range(len(counts)):
        if counts[i] < 1.0 and effects[event, i] != 0.0 and not effects[event, i] * rate > 0.0:
            return 0.0
    return rate


@kernel
def _pace(
    tape: Tape, effects: np.ndarray, unit: float, work: np.ndarray, lane: int, counts: np.ndarray, longest: float
) -> tuple[float, float]:
    """The rate of all events, and the longest leap that is safe."""
    total = 0.0
    for event in range(len(effects)):
        total += abs(_rate(tape, effects, work, event, lane, counts)) / unit
    for i in range(len(counts)):
        gross = 0.0
        for event in range(len(effects)):
            gross += abs(effects[event, i] * _rate(tape, effects, work, event, lane, counts)) / unit
        longest = min(longest, 2 * _TURNOVER * max(counts[i], 1.0) / gross)
    return total, longest


@kernel
def _halfway(
    tape: Tape, effects: np.ndarray, unit: float, work: np.ndarray, lane: int, counts: np.ndarray, leap: float
) -> None:
    for i in range(len(counts)):
        change = 0.0
        for event in range(len(effects)):
            change += effects[event, i] * _rate(tape, effects, work, event, lane, counts)
        work[i, lane] = max(counts[i] * unit + change * leap / 2, 0.0)


@kernel
def _apply(effect: np.ndarray, number: float, counts: np.ndarray) -> None:
    for i in range(len(counts)):
        if effect[i] * number < -counts[i]:
            number = -counts[i] / effect[i]
    for i in range(len(counts)):
        counts[i] += effect[i] * number


@kernel
def _one_event(
    tape: Tape,
    effects: np.ndarray,
    unit: float,
    work: np.ndarray,
    lane: int,
    counts: np.ndarray,
    total: float,
    longest: float,
) -> float:
    """Returns the time that passed."""
    wait = np.random.exponential() / total
    if not wait < longest:
        return longest
    left = np.random.random() * total * unit
    for event in range(len(effects)):
        rate = _rate(tape, effects, work, event, lane, counts)
        left -= abs(rate)
        if left < 0.0:
            _apply(effects[event], math.copysign(1.0, rate), counts)
            break
    return wait
