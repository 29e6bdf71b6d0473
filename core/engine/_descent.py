"""Maximum likelihood by Levenberg-Marquardt."""

import math

import numpy as np

from .._compiled import entry_point, poll_interrupt
from ._coordinates import Coordinates
from ._integration import FORCED_STEP_COST
from ._interpreter import Tape
from ._residuals import SUMS, Goal, allocate, cost_of, evaluate, normal_equations
from ._schedule import Schedule
from ._solver import FINISHED, Control
from ._trust_region import bounded_step

_LARGEST_RADIUS = 4.0
_NEGLIGIBLE = 0.003  # a gain, as a share of how far a fit is from being of interest


@entry_point
def descend(
    tape: Tape, schedule: Schedule, control: Control, coordinates: Coordinates, goal: Goal, start: np.ndarray
) -> tuple[int, float, np.ndarray, np.ndarray, np.ndarray, int, np.ndarray]:
    """The status, cost, z, information matrix, sums of squares, solver's steps and residuals at a local optimum.

    The sums have a column for each output, and the rows named in `_residuals`.
    """
    size, outputs = len(start), len(tape.outputs)
    history_steps = control.max_steps / (FORCED_STEP_COST if tape.uses_time else 1.0)
    if tape.discrete and len(tape.rates):
        # A map takes a known number of steps, and rounding adds at most one to each interval.
        earliest, latest = math.inf, -math.inf
        for time in schedule.times:
            earliest, latest = min(earliest, time), max(latest, time)
        history_steps = (latest - earliest) / tape.step + len(schedule.times) + 4.0
    scratch = allocate(tape, schedule, size, int(history_steps))
    residuals = np.zeros(len(scratch.sample_output))
    groups = len(scratch.rows) // len(residuals)
    z, trial, gradient = start.copy(), start.copy(), np.zeros(size)
    information, factor, steps = np.zeros((size, size)), np.zeros((size, size)), np.zeros((3, size))
    sums, trial_sums = np.zeros((SUMS, outputs)), np.zeros((SUMS, outputs))
    cost, expected, radius, length, damping = math.inf, 0.0, 1.0, 0.0, 0.0
    passes, spent, limit, operation_count = 0, 0, control.max_steps, 0.0
    while passes < goal.max_passes and spent < goal.max_steps:
        status, taken = evaluate(tape, schedule, control, coordinates, goal, trial, scratch, trial_sums)
        passes, spent = passes + 1, spent + taken
        operation_count = poll_interrupt(operation_count + float(size) ** 3)
        if status != FINISHED and passes == 1:
            return status, cost, z, information, sums, spent, residuals
        trial_cost = cost_of(trial_sums, goal) if status == FINISHED else math.inf
        if passes > 1:
            achieved = (cost - trial_cost) / expected
            if achieved < 0.25:
                radius = length * (0.5 if achieved > 0.0 else 0.3)
            elif achieved > 0.6:
                radius = min(max(radius, 2.0 * length), _LARGEST_RADIUS)
        if trial_cost < cost:
            cost, z, trial, sums, trial_sums = trial_cost, trial, z, trial_sums, sums
            normal_equations(coordinates, goal, scratch, sums, information, gradient)
            for sample in range(len(residuals)):
                residuals[sample] = scratch.rows[sample * groups, 0]
            # A step that makes the run far harder has nearly always overshot: refuse it early.
            max_steps = min(limit, 3 * taken + 200)
            control = Control(
                control.tolerance, control.floors, max_steps, control.pull, control.leash, False, control.is_strict
            )
        expected, length, damping = bounded_step(
            information,
            gradient,
            z,
            coordinates.low,
            coordinates.high,
            coordinates.reach,
            radius,
            damping,
            factor,
            steps,
            trial,
        )
        if not expected > max(goal.threshold, _NEGLIGIBLE * (cost - goal.cutoff)):
            break
    return FINISHED, cost, z, information, sums, spent, residuals
