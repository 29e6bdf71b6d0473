"""Runs over a schedule of knots, for a fit or for a batch of members."""

import math
from typing import NamedTuple

import numpy as np

from .._compiled import TRUE, ZERO, entry_point, inlined, kernel, poll_interrupt
from ._error_control import (
    BLEW_UP,
    FINISHED,
    HISTORY_FULL,
    RELATIVE_FLOOR,
    TOO_MANY_STEPS,
)
from ._guards import reset_guards
from ._history import (
    MAX_HISTORY_BYTES,
    get_delay_range,
    get_entry_count,
    set_retention,
    truncate_history,
)
from ._integration import RunOptions, RunState, count_step_operations, integrate_interval, iterate_interval
from ._interpreter import Tape, run
from ._lanes import WIDTH, broadcast, if_less, load, store
from ._schedule import Schedule
from ._steppers import forget, set_time
from ._workspace import (
    CURRENT,
    FAILED_STATE,
    FAILURE_KNOT,
    FAILURE_TIME,
    FLOOR,
    OPERATION_COUNT,
    STATUS,
    STEP_COUNT,
    block,
    count_workspace_rows,
    get_guard_base,
    get_history_base,
    get_scalar_base,
)

REASONS = {
    BLEW_UP: "the simulation blew up or became undefined",
    TOO_MANY_STEPS: "the solution changes so fast or so abruptly that the solver reached its step limit",
    HISTORY_FULL: f"the history of a delay reached the solver's memory limit of {MAX_HISTORY_BYTES >> 30} GiB",
}
NOT_KEPT = np.zeros((0, 0, WIDTH))

_SUSTAINED_STEP_FACTOR = 100.0  # a member may take so many times `max_steps`, if they are spread evenly over its run


class Control(NamedTuple):
    """How to solve. The arrays have an entry for each state."""

    tolerance: float  # relative error of a step
    floors: np.ndarray  # the size below which an error may be judged absolutely; 0 to derive it from each lane's start
    max_steps: int
    # Two aids to a fit that is still far off, applied at each observation.
    pull: float  # the share of its residual by which a state is moved
    leash: np.ndarray  # rows for the least and the most that a state may be
    resumes: bool  # whether the workspace holds the past of whatever is delayed
    is_strict: bool = True  # False for the exploratory runs of a fit; see `_integration`


def no_leash(states: int) -> np.ndarray:
    return np.repeat([[-np.inf], [np.inf]], states, axis=1)


@entry_point
def run_batch(
    tape: Tape, schedule: Schedule, control: Control, members: np.ndarray, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Outputs by (member, knot, output) for one piece, and how each member ended.

    A member is parameters, then initial states. Its end is a status, then the time, knot and states of its failure.
    `kept` is NOT_KEPT, one workspace for all members, or one for each set of lanes so that a later run can resume.
    """
    knots, outputs, states = len(schedule.times), len(tape.outputs), len(tape.rates)
    results, ends = np.empty((len(members), knots, outputs)), np.zeros((len(members), 3 + states))
    shared = np.zeros((0 if len(kept) else count_workspace_rows(tape, ZERO), WIDTH))
    values, out = np.zeros((members.shape[1], WIDTH)), np.zeros((knots * outputs, WIDTH))
    scalars, history, operation_count = get_scalar_base(tape), get_history_base(tape), 0.0
    for first in range(0, len(members), WIDTH):
        for lane in range(WIDTH):
            for k in range(len(values)):
                values[k, lane] = members[min(first + lane, len(members) - 1), k]
        work = kept[first // WIDTH % len(kept)] if len(kept) else shared
        entry_count, work[scalars + OPERATION_COUNT, 0] = get_entry_count(history, work), operation_count
        status = solve(tape, schedule, ZERO, knots, control, TRUE, values, work, out)[0]
        operation_count = work[scalars + OPERATION_COUNT, 0]
        if status == HISTORY_FULL:  # so that the caller can repeat this run with a larger workspace
            truncate_history(history, entry_count, work)
        for lane in range(min(WIDTH, len(members) - first)):
            for knot in range(knots):
                for output in range(outputs):
                    results[first + lane, knot, output] = out[knot * outputs + output, lane]
            for column, row in enumerate((STATUS, FAILURE_TIME, FAILURE_KNOT)):
                ends[first + lane, column] = work[scalars + row, lane]
            for i in range(states):
                ends[first + lane, 3 + i] = work[block(tape, FAILED_STATE) + i, lane]
    return results, ends


@inlined
def _prepare(tape: Tape, floors: np.ndarray, values: np.ndarray, work: np.ndarray) -> None:
    """Load `values`, whose rows are the parameters and then the initial states."""
    states = len(tape.rates)
    for k in range(len(tape.constants)):
        store(work, int(tape.constants[k, 0]), tape.constants[k, 1])
    for k in range(tape.parameters):
        store(work, states + 1 + tape.drivers + k, load(values, k))
    smallest = broadcast(1.0)
    for i in range(states):
        size = abs(load(values, tape.parameters + i))
        smallest = if_less(0.0, size, if_less(size, smallest, size, smallest), smallest)
    for i in range(states):
        value = load(values, tape.parameters + i)
        own_floor = RELATIVE_FLOOR * if_less(0.0, abs(value), abs(value), 1e-3 * smallest)
        store(work, block(tape, CURRENT) + i, value)
        store(work, block(tape, FLOOR) + i, broadcast(floors[i]) if floors[i] > 0.0 else own_floor)
    store(work, get_scalar_base(tape) + STATUS, FINISHED)
    store(work, get_scalar_base(tape) + STEP_COUNT, 0.0)
    reset_guards(len(tape.guards), get_guard_base(tape), work)
    run(tape.code, ZERO, tape.timed, work)


@kernel
def solve(
    tape: Tape,
    schedule: Schedule,
    first: int,
    last: int,
    control: Control,
    is_batch: bool,
    values: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> tuple[int, int, bool]:
    """Run from knot `first` up to `last`, writing `out[knot - first, output]` where it is reported.

    In a batch, a lane that fails leaves the others running. Its later outputs are undefined.
    Returns the last failure's status, the steps taken, and whether the leash held a state back.
    """
    states, outputs, x = len(tape.rates), len(tape.outputs), block(tape, CURRENT)
    _prepare(tape, control.floors, values, work)
    if not control.resumes:
        forget(tape, schedule, first, work)
    duration = schedule.times[last - 1] - schedule.times[first]
    shortest_delay, longest_delay = get_delay_range(tape, work)
    # A resumed run keeps all that it needed at its start, in case it must be repeated.
    repeated = (duration / tape.step + 2.0 if tape.discrete else duration) if control.resumes else 0.0
    set_retention(get_history_base(tape), longest_delay + repeated, work)

    steps_per_time = _SUSTAINED_STEP_FACTOR * control.max_steps / duration if is_batch else 0.0
    options = RunOptions(
        control.tolerance,
        is_batch,
        control.is_strict,
        float(control.max_steps),
        steps_per_time,
        shortest_delay,
    )
    counter = get_scalar_base(tape) + OPERATION_COUNT
    state = RunState(FINISHED, True, False, math.inf, 0.0, math.inf, 0.0, 0.0, work[counter, 0])
    derived = held = False
    for output in range(outputs):
        derived |= tape.outputs[output] >= states
    for knot in range(first, last):
        if not state.is_running:
            break
        time_is_set = state.time_is_set
        if schedule.reported[knot]:
            for i in range(states):
                store(work, i, load(work, x + i))
            if derived:
                if not time_is_set:
                    set_time(tape, schedule, knot, 0.0, work)
                run(tape.code, tape.stateful if time_is_set else tape.timed, len(tape.code), work)
                time_is_set = True
            _report(tape, schedule, knot, (knot - first) * outputs, control, work, out)
            held |= _hold_back(tape, control, work)
        if knot == last - 1:
            break
        if tape.discrete:
            state = iterate_interval(tape, schedule, knot, options, state, work)
        else:
            state = integrate_interval(tape, schedule, knot, time_is_set, options, state, work)
    work[counter, 0] = poll_interrupt(state.operation_count + (last - first) * count_step_operations(tape))
    return state.status, int(state.steps), held


@inlined
def _report(
    tape: Tape,
    schedule: Schedule,
    knot: int,
    row: int,
    control: Control,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    states, x = len(tape.rates), block(tape, CURRENT)
    for output in range(len(tape.outputs)):
        source = tape.outputs[output]
        value = load(work, source)
        store(out, row + output, value)
        if control.pull > 0.0 and source < states and not math.isnan(schedule.observed[knot, output]):
            store(work, x + source, value + control.pull * (schedule.observed[knot, output] - value))


@inlined
def _hold_back(tape: Tape, control: Control, work: np.ndarray) -> bool:
    x, held = block(tape, CURRENT), False
    for i in range(len(tape.rates)):
        least, most = control.leash[0, i], control.leash[1, i]
        if work[x + i, 0] < least or work[x + i, 0] > most:
            store(work, x + i, min(max(work[x + i, 0], least), most))
            held = True
    return held
