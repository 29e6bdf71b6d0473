"""One step on all lanes: of an ODE, by an explicit method or an implicit one for stiff spells; or of a map.

Each leaves the new states in the workspace, with an estimate of any error.
"""

import numpy as np

from .._compiled import inlined, kernel
from ._guards import sample_guards
from ._history import append_entry, get_entry_count, recall, reset_history, write
from ._interpreter import Tape, run
from ._lanes import broadcast, exp, if_equal, if_less, largest, load, maximum, store
from ._schedule import Schedule
from ._workspace import (
    CHANGE,
    CURRENT,
    ERROR,
    EXTRAPOLATION_LEVELS,
    FLOOR,
    JACOBIAN,
    NEW,
    SLOPE_1,
    SLOPE_3,
    SLOPE_4,
    TABLEAU,
    block,
    get_guard_base,
    get_history_base,
)

_DIFFERENCE = 1e-6

# Merson's method: each stage's time, and the weights of the slopes in the later stages, the result and the error.
_STAGE_TIMES = np.array([0, 1 / 3, 1 / 3, 1 / 2, 1])
_STAGE_WEIGHTS = (
    np.array(
        [
            [10, 0, 0, 0, 0],
            [5, 5, 0, 0, 0],
            [3.75, 0, 11.25, 0, 0],
            [15, 0, -45, 60, 0],
            [5, 0, 0, 20, 5],
            [2, 0, -9, 8, -1],
        ]
    )
    / 30
)
_DECAYED = 1e3  # times a state's floor
_MAX_TIME_CONSTANT_DRIFT = 0.1  # per unit of time; it is 1 for a state that is about to cross zero
_MIN_STAGE_VALUE = 1e-290


@inlined
def set_time(tape: Tape, schedule: Schedule, knot: int, offset: float, work: np.ndarray) -> None:
    row = len(tape.rates)
    store(work, row, schedule.times[knot] + offset)
    for driver in range(tape.drivers):
        store(work, row + 1 + driver, schedule.levels[knot, driver] + offset * schedule.slopes[knot, driver])
    if len(tape.lags):
        now = float(get_entry_count(get_history_base(tape), work)) if tape.discrete else schedule.times[knot] + offset
        recall(tape, get_history_base(tape), now, work)


@inlined
def _given(tape: Tape, schedule: Schedule, row: int, knot: int, offset: float) -> float:
    """Time or a driver, by its row."""
    driver = row - len(tape.rates) - 1
    if driver < 0:
        return schedule.times[knot] + offset
    return schedule.levels[knot, driver] + offset * schedule.slopes[knot, driver]


@inlined
def forget(tape: Tape, schedule: Schedule, knot: int, work: np.ndarray) -> None:
    """Begin a history in which everything has always had its first value."""
    reset_history(get_history_base(tape), work)
    for source in range(len(tape.remembered)):
        row = tape.remembered[source]
        if row < len(tape.rates):
            store(work, get_history_base(tape) + 1 + source, load(work, block(tape, CURRENT) + row))
        else:
            store(work, get_history_base(tape) + 1 + source, _given(tape, schedule, row, knot, 0.0))


@kernel
def remember(tape: Tape, schedule: Schedule, knot: int, offset: float, h: float, work: np.ndarray) -> bool:
    """Keep the explicit or discrete step that was just taken, if there is room. A map's time is counted in steps."""
    base = get_history_base(tape)
    begins, length = (float(get_entry_count(base, work)), 1.0) if tape.discrete else (schedule.times[knot] + offset, h)
    entry = append_entry(tape, base, begins, length, work)
    if entry < 0:
        return False
    for source in range(len(tape.remembered)):
        row = tape.remembered[source]
        if row < len(tape.rates):
            start, end = load(work, block(tape, CURRENT) + row), load(work, block(tape, NEW) + row)
            if not tape.discrete:
                leaving, arriving = load(work, block(tape, SLOPE_1) + row), load(work, tape.rates[row])
                write(entry, source, start, end, h * leaving, h * arriving, work)
                continue
            write(entry, source, start, end, end - start, end - start, work)
        else:
            first, last = _given(tape, schedule, row, knot, offset), _given(tape, schedule, row, knot, offset + h)
            if tape.discrete and schedule.times[knot] + offset + 1.5 * h > schedule.times[knot + 1]:
                last = _given(tape, schedule, row, knot + 1, 0.0)
            write(entry, source, first, last, last - first, last - first, work)
    return True


@kernel
def discrete_step(tape: Tape, schedule: Schedule, knot: int, offset: float, work: np.ndarray) -> None:
    for i in range(len(tape.rates)):
        store(work, i, load(work, block(tape, CURRENT) + i))
    _rates(tape, schedule, knot, offset, True, work)
    for i in range(len(tape.rates)):
        store(work, block(tape, NEW) + i, load(work, tape.rates[i]))


@inlined
def _rates(tape: Tape, schedule: Schedule, knot: int, offset: float, new_time: bool, work: np.ndarray) -> None:
    if new_time:
        set_time(tape, schedule, knot, offset, work)
    run(tape.code, tape.timed if new_time else tape.stateful, tape.observing, work)


@inlined
def explicit_step(
    tape: Tape,
    schedule: Schedule,
    knot: int,
    offset: float,
    h: float,
    time_is_set: bool,
    guard_count: int,
    work: np.ndarray,
) -> None:
    """Merson's fourth-order method. Its five stages need the drivers at only three new times."""
    states, rates = len(tape.rates), tape.rates
    x, k1, k3, k4 = block(tape, CURRENT), block(tape, SLOPE_1), block(tape, SLOPE_3), block(tape, SLOPE_4)
    new, error = block(tape, NEW), block(tape, ERROR)

    varying = schedule.sloping or tape.uses_time
    for i in range(states):
        store(work, i, load(work, x + i))
    _rates(tape, schedule, knot, offset, not time_is_set, work)
    sample_guards(tape.guards, guard_count, get_guard_base(tape), work)
    for i in range(states):
        store(work, k1 + i, load(work, rates[i]))
        store(work, i, load(work, x + i) + h / 3 * load(work, rates[i]))
    _rates(tape, schedule, knot, offset + h / 3, varying, work)
    for i in range(states):
        store(work, i, load(work, x + i) + h / 6 * (load(work, k1 + i) + load(work, rates[i])))
    run(tape.code, tape.stateful, tape.observing, work)
    for i in range(states):
        store(work, k3 + i, load(work, rates[i]))
        store(work, i, load(work, x + i) + h / 8 * (load(work, k1 + i) + 3.0 * load(work, rates[i])))
    _rates(tape, schedule, knot, offset + h / 2, varying, work)
    sample_guards(tape.guards, guard_count, get_guard_base(tape) + 1, work)
    for i in range(states):
        store(work, k4 + i, load(work, rates[i]))
        slope = load(work, k1 + i) - 3.0 * load(work, k3 + i) + 4.0 * load(work, rates[i])
        store(work, i, load(work, x + i) + h / 2 * slope)
    _rates(tape, schedule, knot, offset + h, varying, work)
    sample_guards(tape.guards, guard_count, get_guard_base(tape) + 2, work)
    for i in range(states):
        first, fourth, last = load(work, k1 + i), load(work, k4 + i), load(work, rates[i])
        store(work, new + i, load(work, x + i) + h / 6 * (first + 4.0 * fourth + last))
        store(work, error + i, h / 30 * (2.0 * first - 9.0 * load(work, k3 + i) + 8.0 * fourth - last))


@kernel
def mark_decaying_states(tape: Tape, h: float, work: np.ndarray) -> bool:
    """After an explicit step, set CHANGE to 1 for each small state in exponential decay. Returns whether any is."""
    found = broadcast(0.0)
    for i in range(len(tape.rates)):
        new, slope = load(work, block(tape, NEW) + i), load(work, tape.rates[i])
        drift = abs(new / slope - load(work, block(tape, CURRENT) + i) / load(work, block(tape, SLOPE_1) + i))
        mark = if_less(drift, _MAX_TIME_CONSTANT_DRIFT * h, if_less(slope, 0.0, 1.0, 0.0), 0.0)
        mark = if_less(
            _MIN_STAGE_VALUE, new, if_less(new, _DECAYED * load(work, block(tape, FLOOR) + i), mark, 0.0), 0.0
        )
        store(work, block(tape, CHANGE) + i, mark)
        found = maximum(mark, found)
    return largest(found) > 0.0


@kernel
def logarithmic_step(
    tape: Tape, schedule: Schedule, knot: int, offset: float, h: float, guard_count: int, work: np.ndarray
) -> None:
    """Merson's method on the logarithms of the marked states, and on the others as they are.

    One such step can follow a decay by hundreds of e-folds, each of which would take some twenty ordinary steps.
    """
    states, x, marks, slopes = len(tape.rates), block(tape, CURRENT), block(tape, CHANGE), block(tape, TABLEAU)
    for i in range(states):
        store(work, i, load(work, x + i))
    for stage in range(len(_STAGE_WEIGHTS)):
        if stage < len(_STAGE_TIMES):
            set_time(tape, schedule, knot, offset + _STAGE_TIMES[stage] * h, work)
            run(tape.code, tape.timed, tape.observing, work)
            if stage == 0 or stage > 2:
                sample_guards(tape.guards, guard_count, get_guard_base(tape) + max(stage - 2, 0), work)
        for i in range(states):
            is_marked, start, slope = load(work, marks + i), load(work, x + i), load(work, tape.rates[i])
            if stage == 0:
                store(work, block(tape, SLOPE_1) + i, slope)
            if stage < len(_STAGE_TIMES):
                store(work, slopes + stage * states + i, if_equal(is_marked, 1.0, slope / load(work, i), slope))
            change = broadcast(0.0)
            for earlier in range(min(stage + 1, len(_STAGE_TIMES))):
                change = change + h * _STAGE_WEIGHTS[stage, earlier] * load(work, slopes + earlier * states + i)
            if stage == len(_STAGE_TIMES):
                store(work, block(tape, ERROR) + i, if_equal(is_marked, 1.0, start * change, change))
            elif stage == len(_STAGE_TIMES) - 1:
                store(work, block(tape, NEW) + i, if_equal(is_marked, 1.0, start * exp(change), start + change))
            else:
                store(work, i, if_equal(is_marked, 1.0, maximum(_MIN_STAGE_VALUE, start * exp(change)), start + change))


@kernel
def implicit_step(
    tape: Tape, schedule: Schedule, knot: int, offset: float, h: float, guard_count: int, work: np.ndarray
) -> None:
    """Linearly implicit Euler steps of h, h/2, h/3, ..., extrapolated to a step of zero.

    Its order does not depend on the Jacobian being exact (Hairer and Wanner 1996, section IV.9).
    """
    states = len(tape.rates)
    x, change, tableau = block(tape, CURRENT), block(tape, CHANGE), block(tape, TABLEAU)
    jacobian = block(tape, JACOBIAN)
    matrix = jacobian + states * states
    set_time(tape, schedule, knot, offset, work)
    _differentiate(tape, h, work)
    for level in range(EXTRAPOLATION_LEVELS):
        part = h / (level + 1)
        _factorise(states, jacobian, part, matrix, work)
        for i in range(states):
            store(work, i, load(work, x + i))
        for done in range(level + 1):
            set_time(tape, schedule, knot, offset + (done + 1) * part, work)
            run(tape.code, tape.timed, tape.observing, work)
            for i in range(states):
                store(work, change + i, part * load(work, tape.rates[i]))
            _solve(states, matrix, change, work)
            for i in range(states):
                store(work, i, load(work, i) + load(work, change + i))
        for i in range(states):
            best = previous = load(work, i)
            for column in range(level):
                cell = tableau + column * states + i
                previous, best = best, best + (best - load(work, cell)) * ((level - column) / (column + 1))
                store(work, cell, previous)
            store(work, tableau + level * states + i, best)
            store(work, block(tape, NEW) + i, best)
            store(work, block(tape, ERROR) + i, best - previous)
    for sample in range(3 if guard_count else 0):
        for i in range(states):
            start = load(work, x + i)
            store(work, i, start + sample / 2 * (load(work, block(tape, NEW) + i) - start))
        set_time(tape, schedule, knot, offset + sample / 2 * h, work)
        run(tape.code, tape.timed, tape.observing, work)
        sample_guards(tape.guards, guard_count, get_guard_base(tape) + sample, work)


@inlined
def _differentiate(tape: Tape, h: float, work: np.ndarray) -> None:
    states = len(tape.rates)
    x, slope, jacobian = block(tape, CURRENT), block(tape, SLOPE_1), block(tape, JACOBIAN)
    for i in range(states):
        store(work, i, load(work, x + i))
    run(tape.code, tape.timed, tape.observing, work)
    for i in range(states):
        store(work, slope + i, load(work, tape.rates[i]))
    for j in range(states):
        # A state far below its floor needs a difference of its own size, unless this step will change it by more.
        floor, change = load(work, block(tape, FLOOR) + j), abs(h * load(work, slope + j))
        size = abs(load(work, x + j)) + if_less(change, floor, change, floor)
        step = _DIFFERENCE * if_less(_MIN_STAGE_VALUE, size, size, floor)
        store(work, j, load(work, x + j) + step)
        run(tape.code, tape.stateful, tape.observing, work)
        for i in range(states):
            store(work, jacobian + i * states + j, (load(work, tape.rates[i]) - load(work, slope + i)) / step)
        store(work, j, load(work, x + j))


@inlined
def _factorise(size: int, jacobian: int, h: float, matrix: int, work: np.ndarray) -> None:
    """LU of I - h*J. Lanes cannot pivot apart; a bad pivot fails the error test, and h shrinks."""
    for i in range(size):
        for j in range(size):
            store(work, matrix + i * size + j, (1.0 if i == j else 0.0) - h * load(work, jacobian + i * size + j))
    for k in range(size):
        for i in range(k + 1, size):
            ratio = load(work, matrix + i * size + k) / load(work, matrix + k * size + k)
            store(work, matrix + i * size + k, ratio)
            for j in range(k + 1, size):
                cell = matrix + i * size + j
                store(work, cell, load(work, cell) - ratio * load(work, matrix + k * size + j))


@inlined
def _solve(size: int, matrix: int, vector: int, work: np.ndarray) -> None:
    for i in range(size):
        total = load(work, vector + i)
        for j in range(i):
            total = total - load(work, matrix + i * size + j) * load(work, vector + j)
        store(work, vector + i, total)
    for i in range(size - 1, -1, -1):
        total = load(work, vector + i)
        for j in range(i + 1, size):
            total = total - load(work, matrix + i * size + j) * load(work, vector + j)
        store(work, vector + i, total / load(work, matrix + i * size + i))
