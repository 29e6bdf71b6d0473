"""Adaptive steps from one knot to the next. All lanes share them, so differences between lanes are smooth.

A strict run, such as a simulation or the confirmation of a fit, controls each state's relative error however small the
state is, and checks every guard. A fit's exploratory runs judge small states absolutely, and check the guards that
depend on `t`.
"""

import math
from typing import NamedTuple

import numpy as np

from .._compiled import inlined, kernel, merged, poll_interrupt
from ._error_control import (
    BLEW_UP,
    HISTORY_FULL,
    TOO_MANY_STEPS,
    accept_states,
    compute_errors,
    fail_lanes,
    find_nonfinite_lanes,
    mask_failed_lanes,
)
from ._guards import add_safety_margin, compute_guard_factors, get_known_phase_change
from ._history import compute_delay_factor, get_entry_count, truncate_history
from ._interpreter import Tape
from ._lanes import Lanes, broadcast, if_equal, if_less, largest, load, maximum, store
from ._rounding_error import ROUNDING, estimate_rounding_errors
from ._schedule import Schedule
from ._steppers import discrete_step, explicit_step, implicit_step, logarithmic_step, mark_decaying_states, remember
from ._workspace import (
    CURRENT,
    NEW,
    SLOPE_1,
    STEP_COUNT,
    block,
    get_guard_base,
    get_history_base,
    get_rounding_base,
    get_scalar_base,
)

FORCED_STEP_COST = 0.01  # against a fit's step limit, of a step that follows known forcing between distant rows
_STEPS_BEFORE_TRYING_IMPLICIT = 20
_AMPLE = (0.85 / 5) ** 4  # an error that allows the longest next step
_IMPLICIT_COST = 5.0  # in explicit steps
# A state is at the edge of a formula's domain if so many steps are undefined within this fraction of an interval.
_STALLED_STEPS, _STALLED_FRACTION = 200, 1e-4

# Step sizes, as fractions of the time between two knots.
_ABSOLUTE_CONTROL_STEP = 1e-9  # a state that leaves or reaches zero has a large relative error in any step
_JUMP_STEP = 1e-11  # crosses a jump in a delayed value
_MIN_GUARDED_STEP = 1e-12
_MIN_EXPLORATORY_STEP = 1e-13
_MIN_STRICT_STEP = 1e-40
_TIME_RESOLUTION = 4e-16  # relative


class RunOptions(NamedTuple):
    tolerance: float
    is_batch: bool  # or the lanes are one run and its sensitivities, which fail together
    is_strict: bool
    max_steps: float
    steps_per_time: float  # only the steps in excess of this rate count against `max_steps`
    shortest_delay: float


class RunState(NamedTuple):
    """What the solver carries from one interval to the next."""

    status: int  # of the latest failure
    is_running: bool  # whether any lane is left
    time_is_set: bool  # whether the tape's rows that depend on time and drivers are current
    h: float  # the step size that the error estimate allows
    explicit_h: float  # the step size that was given up for the implicit method, or 0
    guarded_h: float  # the step size that the guards allow
    steps: float
    excess_steps: float
    operation_count: float  # since the last poll for an interrupt


@inlined
def count_step_operations(tape: Tape) -> float:
    return 20.0 * (len(tape.code) + 8 * len(tape.rates) + 16 * len(tape.lags))


@merged
def integrate_interval(
    tape: Tape, schedule: Schedule, knot: int, time_is_set: bool, options: RunOptions, state: RunState, work: np.ndarray
) -> RunState:
    """Take an ODE from this knot to the next."""
    status, is_running, _, h, explicit_h, guarded_h, steps, excess_steps, operation_count = state
    tolerance, is_batch, is_strict, max_steps, steps_per_time, delay = options
    start, span = schedule.times[knot], schedule.times[knot + 1] - schedule.times[knot]
    guard_count = tape.rate_guard_count if schedule.sloping else tape.held_guard_count
    guard_count = guard_count if is_strict else tape.time_guard_count
    resolution = 10.0 * _TIME_RESOLUTION * abs(start) if tape.uses_time else 0.0
    min_guarded_step = _MIN_GUARDED_STEP * span + resolution
    offset, run_length, trial_length, is_noisy = 0.0, 0, _STEPS_BEFORE_TRYING_IMPLICIT, False
    undefined_count, undefined_since, has_decaying_states = 0, 0.0, False
    while offset < span and is_running:
        # Many short steps suggest stiffness: see whether a much longer implicit one passes.
        run_length, remaining = run_length + 1, span - offset
        trying = run_length > trial_length and explicit_h == 0.0 and not len(tape.lags)
        trying = trying and 2 * _IMPLICIT_COST * h < min(remaining, guarded_h)
        is_implicit, target = trying or explicit_h > 0.0, 2 * _IMPLICIT_COST * h if trying else h
        if delay < math.inf and not is_strict:
            # A step longer than a delay must extrapolate the last one, so it can be only a little longer.
            target = min(h, max(delay, min(span / 8, span * 1e-4 * 2.0 ** min(int(steps), 20))))
        step = min(remaining if target >= remaining else remaining / np.ceil(remaining / target), guarded_h)
        if is_implicit:
            implicit_step(tape, schedule, knot, offset, step, guard_count, work)
            cost, operation_count = _IMPLICIT_COST, operation_count + 10.0 * len(tape.rates) ** 3
        elif has_decaying_states:
            logarithmic_step(tape, schedule, knot, offset, step, guard_count, work)
            cost = 1.0
        else:
            explicit_step(tape, schedule, knot, offset, step, time_is_set, guard_count, work)
            cost = 1.0
        operation_count = poll_interrupt(operation_count + cost * count_step_operations(tape))

        # A trial is judged as the explicit steps before it were, since it starts with the error that they allowed.
        is_relative = is_strict and (h if trying else step) > _ABSOLUTE_CONTROL_STEP * span + 100.0 * resolution
        errors = compute_errors(tape, tolerance, is_relative, 0.0, is_implicit, work)
        error = largest(errors)
        if is_relative and (is_noisy or 1.0 < error < math.inf):
            errors = _compute_errors_beyond_rounding(tape, tolerance, step, is_implicit, work)
            is_noisy, error = largest(errors) < 0.5 * error, largest(errors)
        if len(tape.lags) and step < _JUMP_STEP * span + 10.0 * resolution and 1.0 < error < math.inf:
            error = 0.5  # a held driver's jump comes back between knots, and no step across it is exact

        factor, demands = math.inf, errors
        if guard_count and error < math.inf:
            factors = _check_guards(tape, guard_count, tolerance, work)
            factor = -largest(-factors)
            demands = -factors if factor < 1.0 or step == guarded_h else errors
            if not is_batch and step < span / 8:
                phase_change = get_known_phase_change(tape.guards, guard_count, get_guard_base(tape), work)
                cost *= FORCED_STEP_COST if (4.0 * phase_change) ** 4 > tolerance else 1.0
        is_accepted, is_full = error <= 1.0 and (factor >= 1.0 or step <= min_guarded_step), False
        if is_accepted and len(tape.lags):
            is_full = not remember(tape, schedule, knot, offset, step, work)
            if is_strict and not is_full:
                history = get_history_base(tape)
                delay_factor = compute_delay_factor(tape, history, tolerance, work)
                factor = min(factor, largest(add_safety_margin(broadcast(delay_factor))))
                is_accepted = factor >= 1.0 or step <= min_guarded_step
                truncate_history(history, get_entry_count(history, work) - (not is_accepted), work)
        # The history's cubics could not follow a logarithmic step.
        is_worth_marking = is_accepted and is_relative and not is_implicit and not len(tape.lags)
        is_worth_marking = is_worth_marking and (has_decaying_states or (run_length % 8 == 4 and remaining > 4 * step))
        has_decaying_states = is_worth_marking and mark_decaying_states(tape, step, work)
        if is_accepted:
            accept_states(tape, tolerance, is_strict, is_relative, work)
            offset, excess_steps = span if step == remaining else offset + step, excess_steps - steps_per_time * step
        time_is_set, steps, excess_steps = is_accepted, steps + cost, max(excess_steps + cost, 0.0)

        guarded_h = max(step * factor, min_guarded_step)
        if trying:
            trial_length, explicit_h = 2 * trial_length, h if is_accepted else 0.0
        elif is_implicit and is_accepted and step > 4 * _IMPLICIT_COST * explicit_h:
            run_length, trial_length = 0, _STEPS_BEFORE_TRYING_IMPLICIT  # for the next stiff phase
        was_cut_short = error < _AMPLE and step < 0.5 * target and guard_count + len(tape.lags) > 0
        if not was_cut_short and (is_accepted or not trying):
            h, explicit_h = _adapt_step_size(step, error, explicit_h, span)

        min_step = _TIME_RESOLUTION * offset + _MIN_STRICT_STEP * span if is_strict else _MIN_EXPLORATORY_STEP * span
        if error == math.inf:
            if offset > undefined_since + _STALLED_FRACTION * span:
                undefined_count, undefined_since = 0, offset
            undefined_count += 1
        has_underflowed = h < min_step and offset < span
        if is_full or excess_steps > max_steps or error == math.inf or has_underflowed:
            if is_full:
                failure, failed = HISTORY_FULL, broadcast(1.0)
            elif has_underflowed:
                failure, failed = BLEW_UP, if_less(errors, min(1.0, error), 0.0, 1.0)
            elif undefined_count > _STALLED_STEPS:
                failure, failed = BLEW_UP, if_less(errors, math.inf, 0.0, 1.0)
            else:
                failure, failed = _find_failures(tape, options, demands, excess_steps > max_steps, work)
            if largest(failed) > 0.0:
                status, horizon = failure, 1e6 * (min_step + resolution) if failure == BLEW_UP else 0.0
                is_running = fail_lanes(tape, failed, status, knot, start + offset, horizon, work) and is_batch
                h, explicit_h, guarded_h, run_length, trial_length = span, 0.0, span, 0, _STEPS_BEFORE_TRYING_IMPLICIT
                excess_steps, undefined_count = min(excess_steps, max_steps), 0
    return RunState(
        status, is_running, schedule.continuous, h, explicit_h, guarded_h, steps, excess_steps, operation_count
    )


@merged
def iterate_interval(
    tape: Tape, schedule: Schedule, knot: int, options: RunOptions, state: RunState, work: np.ndarray
) -> RunState:
    """Take a map from this knot to the next."""
    status, is_running, operation_count = state.status, state.is_running, state.operation_count
    span, states = schedule.times[knot + 1] - schedule.times[knot], len(tape.rates)
    count = max(int(span / tape.step + 0.5), 1) if states else 1
    for done in range(count if states else 0):
        operation_count = poll_interrupt(operation_count + count_step_operations(tape))
        discrete_step(tape, schedule, knot, done * span / count, work)
        failure, failed = BLEW_UP, find_nonfinite_lanes(tape, NEW, work)
        if len(tape.lags) and not remember(tape, schedule, knot, done * span / count, span / count, work):
            failure, failed = HISTORY_FULL, broadcast(1.0)
        for i in range(states):
            old, new = load(work, block(tape, CURRENT) + i), load(work, block(tape, NEW) + i)
            # A state that overflows to inf - inf keeps the value that shows its divergence.
            kept = if_equal(failed, 1.0, if_equal(new, new, new, old), new)
            store(work, block(tape, CURRENT) + i, mask_failed_lanes(tape, kept, math.nan, work))
        if largest(failed) > 0.0:
            status, time = failure, schedule.times[knot] + (done + 1) * span / count
            is_running = fail_lanes(tape, failed, status, knot, time, 0.0, work) and options.is_batch
            if not is_running:
                break
    return RunState(status, is_running, False, 0.0, 0.0, 0.0, state.steps + count, 0.0, operation_count)


@inlined
def _adapt_step_size(step: float, error: float, explicit_h: float, span: float) -> tuple[float, float]:
    """The next step size, and `explicit_h`, which becomes 0 once the implicit method no longer repays its cost."""
    if error < _AMPLE and explicit_h == 0.0:
        return 5.0 * step, 0.0
    h = step * min(5.0, max(0.1, 0.85 / math.sqrt(math.sqrt(error))))
    if h < 0.4 * _IMPLICIT_COST * explicit_h and h < span:
        return min(h, explicit_h), 0.0
    return h, explicit_h


@kernel
def _compute_errors_beyond_rounding(
    tape: Tape, tolerance: float, step: float, is_implicit: bool, work: np.ndarray
) -> Lanes:
    estimate_rounding_errors(tape.code, tape.timed, tape.observing, tape.rows, get_rounding_base(tape), work)
    return compute_errors(tape, tolerance, step > 0.0, step, is_implicit, work)


@inlined
def _check_guards(tape: Tape, count: int, tolerance: float, work: np.ndarray) -> Lanes:
    """Each lane's step-size factor. Rounding errors are estimated only if they might excuse a rejection."""
    base, rounding_base, rounding = get_guard_base(tape), get_rounding_base(tape), 0.0
    while True:
        factors = compute_guard_factors(tape.guards, count, base, tolerance, rounding_base, rounding, work)
        factors = mask_failed_lanes(tape, factors, math.inf, work)
        if rounding or largest(-factors) <= -1.0:
            return factors
        estimate_rounding_errors(tape.code, tape.timed, tape.observing, tape.rows, rounding_base, work)
        rounding = ROUNDING


@kernel
def _find_failures(
    tape: Tape, options: RunOptions, demands: Lanes, is_over_limit: bool, work: np.ndarray
) -> tuple[int, Lanes]:
    """A status, and 1 for each lane that it applies to. The lanes with the largest `demands` set this step's size."""
    # No shorter step can change what is not finite at the step's start.
    undefined = maximum(find_nonfinite_lanes(tape, CURRENT, work), find_nonfinite_lanes(tape, SLOPE_1, work))
    if largest(undefined) > 0.0 or not is_over_limit:
        return BLEW_UP, undefined
    if not options.is_batch:
        return TOO_MANY_STEPS, broadcast(1.0)
    # While a batch is over the limit, each step is charged to the member that needed it.
    row = get_scalar_base(tape) + STEP_COUNT
    counts = mask_failed_lanes(tape, load(work, row) + if_equal(demands, largest(demands), 1.0, 0.0), 0.0, work)
    store(work, row, counts)
    return TOO_MANY_STEPS, if_less(options.max_steps, counts, 1.0, 0.0)
