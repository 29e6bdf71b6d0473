"""Residuals and their derivatives, from one run with the sensitivities in the solver's lanes.

The cost is the sum over outputs of n*log(variance), so each output finds its own weight.
"""

import math
from typing import NamedTuple

import numpy as np

from .._compiled import FALSE, ZERO, allocating, inlined, kernel
from ._censoring import likeliest_precision, tail
from ._coordinates import Coordinates, decode_into
from ._interpreter import Tape
from ._lanes import WIDTH, Lanes, if_less, largest, load, log, maximum, sqrt, store
from ._schedule import Schedule
from ._solver import BLEW_UP, FINISHED, Control, solve
from ._workspace import count_workspace_rows

# Sums over an output's uncensored samples: of 1, and of the squares of residuals and of differences
# between successive ones. RAW_SQUARES is of plain differences from all observations. _CENSORED is what
# the censored ones add to the cost. HELD counts leashed runs.
COUNT, SQUARES, RAW_SQUARES, JUMPS, HELD, _CENSORED, _LATEST = range(7)
SUMS = 7

STEP_IN_Z = 1e-6
_SENSITIVITIES = WIDTH - 1  # lane 0 is the unperturbed run


class Goal(NamedTuple):
    proportional: np.ndarray  # for each output, whether its residuals are of logarithms
    softening: np.ndarray  # if it takes both signs, the size below which asinh stands in for them
    least_variance: np.ndarray  # added to each output's, so that no exact fit is infinitely likely
    limits: np.ndarray  # an observation below its output's is censored
    horizon: float  # the share of each piece that is fitted
    threshold: float  # a smaller gain in cost is not worth a step
    cutoff: float  # the farther the cost is above this, the less a small gain matters
    max_passes: int
    max_steps: int  # of the solver, over all passes


class Scratch(NamedTuple):
    work: np.ndarray
    values: np.ndarray
    out: np.ndarray
    rows: np.ndarray  # (sample, group, lane): the residual in lane 0, its derivatives in the others
    sample_output: np.ndarray
    sample_censored: np.ndarray
    censored_residuals: np.ndarray
    sample_bounds: np.ndarray  # by piece
    free: np.ndarray  # positions in z that the current piece may change
    point: np.ndarray
    lane_values: np.ndarray
    inverse_steps: np.ndarray
    gram: np.ndarray


@allocating
def allocate(tape: Tape, schedule: Schedule, unknowns: int, max_steps: int) -> Scratch:
    local, outputs = tape.parameters + len(tape.rates), len(tape.outputs)
    groups = max(1, (local + _SENSITIVITIES - 1) // _SENSITIVITIES)
    longest = samples = 0
    for piece in range(len(schedule.bounds) - 1):
        longest = max(longest, schedule.bounds[piece + 1] - schedule.bounds[piece])
    for knot in range(len(schedule.times)):
        for output in range(outputs):
            samples += not math.isnan(schedule.observed[knot, output])
    # The history has room for every step. Its pages take memory only once the ring has grown into them.
    work = np.empty((count_workspace_rows(tape, max_steps), WIDTH))
    for row in range(count_workspace_rows(tape, ZERO)):
        store(work, row, 0.0)
    return Scratch(
        work,
        np.zeros((local, WIDTH)),
        np.empty((longest * outputs, WIDTH)),
        np.empty((samples * groups, WIDTH)),
        np.zeros(samples, np.int64),
        np.zeros(samples, np.int64),
        np.zeros(samples),
        np.zeros(len(schedule.bounds), np.int64),
        np.zeros(local, np.int64),
        np.zeros(unknowns),
        np.zeros(local),
        np.zeros((1, WIDTH)),
        np.zeros((WIDTH, WIDTH)),
    )


@inlined
def cost_of(sums: np.ndarray, goal: Goal) -> float:
    cost = 0.0
    for output in range(sums.shape[1]):
        cost += sums[COUNT, output] * math.log(_variance(sums, goal, output)) + sums[_CENSORED, output]
    return cost


@inlined
def _variance(sums: np.ndarray, goal: Goal, output: int) -> float:
    return sums[SQUARES, output] / max(sums[COUNT, output], 1.0) + goal.least_variance[output]


@inlined
def _asinh(x: Lanes) -> Lanes:
    size = log(abs(x) + sqrt(x * x + 1.0))
    return if_less(x, 0.0, -size, size)


@inlined
def _list_free(coordinates: Coordinates, piece: int, free: np.ndarray) -> int:
    count = 0
    for local in range(len(free)):
        position = coordinates.positions[piece, local]
        if coordinates.low[position] < coordinates.high[position]:
            free[count] = position
            count += 1
    return count


@kernel
def evaluate(
    tape: Tape,
    schedule: Schedule,
    control: Control,
    coordinates: Coordinates,
    goal: Goal,
    z: np.ndarray,
    scratch: Scratch,
    sums: np.ndarray,
) -> tuple[int, int]:
    """Simulate every piece at z, and keep the residuals and their derivatives. Returns a status and the steps."""
    outputs, groups = len(tape.outputs), len(scratch.rows) // len(scratch.sample_output)
    for output in range(outputs):
        for row in range(len(sums)):
            sums[row, output] = 0.0
    spent = 0
    for position in range(len(z)):
        scratch.point[position] = z[position]
    for piece in range(len(schedule.bounds) - 1):
        first, end = schedule.bounds[piece], schedule.bounds[piece + 1]
        last = min(end, first + max(4, math.ceil(goal.horizon * (end - first))))
        count = _list_free(coordinates, piece, scratch.free)
        for group in range(max(1, (count + _SENSITIVITIES - 1) // _SENSITIVITIES)):
            _fill_lanes(coordinates, piece, group * _SENSITIVITIES, count, scratch)
            status, steps, held = solve(
                tape, schedule, first, last, control, FALSE, scratch.values, scratch.work, scratch.out
            )
            spent += steps
            sums[HELD, 0] += held
            if status != FINISHED:
                return status, spent
            inverse_steps = load(scratch.inverse_steps, 0)
            sample = scratch.sample_bounds[piece]
            for knot in range(first, last):
                for output in range(outputs):
                    observed = schedule.observed[knot, output]
                    if math.isnan(observed):
                        continue
                    source, row = (knot - first) * outputs + output, sample * groups + group
                    simulated, censored = load(scratch.out, source), observed < goal.limits[output]
                    if group == 0:
                        sums[RAW_SQUARES, output] += (scratch.out[source, 0] - observed) ** 2
                    if censored:
                        # To be far below zero is not to be too scarce to detect.
                        simulated, observed = abs(simulated), goal.limits[output]
                    residuals = simulated - observed
                    if largest(if_less(abs(residuals), 1e140, 0.0, 1.0)) > 0.0:
                        return BLEW_UP, spent
                    if goal.proportional[output] and goal.softening[output] > 0.0:
                        scale = 1.0 / goal.softening[output]
                        residuals = _asinh(simulated * scale) - math.asinh(observed * scale)
                    elif goal.proportional[output]:
                        residuals = log(maximum(simulated * (1.0 / observed), 1e-12))
                    store(scratch.rows, row, residuals)
                    residual = scratch.rows[row, 0]
                    store(scratch.rows, row, (residuals - residual) * inverse_steps)
                    scratch.rows[row, 0] = residual
                    scratch.sample_output[sample], scratch.sample_censored[sample] = output, censored
                    sample += 1
                    if group == 0 and not censored:
                        sums[COUNT, output] += 1.0
                        sums[SQUARES, output] += residual**2
                        sums[JUMPS, output] += (residual - sums[_LATEST, output]) ** 2
                        sums[_LATEST, output] = residual
            scratch.sample_bounds[piece + 1] = sample
    for output in range(outputs):
        if goal.limits[output] > -math.inf:
            _weigh_censored(goal, output, groups, scratch, sums)
    return FINISHED, spent


@kernel
def _weigh_censored(goal: Goal, output: int, groups: int, scratch: Scratch, sums: np.ndarray) -> None:
    """Refit an output's variance, and give its censored rows the slope and curvature of their likelihood."""
    samples, found = scratch.sample_bounds[-1], 0
    for sample in range(samples):
        if scratch.sample_censored[sample] and scratch.sample_output[sample] == output:
            scratch.censored_residuals[found] = scratch.rows[sample * groups, 0]
            found += 1
    count = max(sums[COUNT, output], 1.0)
    squares = count * _variance(sums, goal, output)
    precision = likeliest_precision(scratch.censored_residuals[:found], count, squares)
    sums[_CENSORED, output] = squares * precision**2 - count
    widened = max(count * (1.0 / precision**2 - goal.least_variance[output]), 0.0)
    sums[JUMPS, output] *= widened / max(sums[SQUARES, output], 1e-300)
    sums[SQUARES, output] = widened
    for sample in range(samples):
        if scratch.sample_censored[sample] and scratch.sample_output[sample] == output:
            cost, slope, curvature = tail(scratch.rows[sample * groups, 0] * precision)
            sums[_CENSORED, output] += 2.0 * cost
            weight = math.sqrt(max(curvature, 1e-300))
            for row in range(sample * groups, (sample + 1) * groups):
                store(scratch.rows, row, load(scratch.rows, row) * weight)
                scratch.rows[row, 0] = slope / (precision * weight)


@inlined
def _fill_lanes(coordinates: Coordinates, piece: int, skip: int, count: int, scratch: Scratch) -> None:
    """Lane 0 gets the point, and each further lane the point with one free value changed a little."""
    point, values = scratch.point, scratch.lane_values
    decode_into(coordinates, point, piece, values)
    for local in range(len(values)):
        store(scratch.values, local, values[local])
    store(scratch.inverse_steps, 0, 0.0)
    for lane in range(1, min(WIDTH, count - skip + 1)):
        position = scratch.free[skip + lane - 1]
        original, step = point[position], STEP_IN_Z * coordinates.reach[position]
        step = step if original + step <= coordinates.high[position] else -step
        point[position] = original + step
        decode_into(coordinates, point, piece, values)
        point[position] = original
        scratch.inverse_steps[0, lane] = 1.0 / step
        for local in range(len(values)):
            scratch.values[local, lane] = values[local]


@kernel
def normal_equations(
    coordinates: Coordinates,
    goal: Goal,
    scratch: Scratch,
    sums: np.ndarray,
    information: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """J'J and J'r of the last evaluation, with residuals in standard deviations."""
    rows, gram, free = scratch.rows, scratch.gram, scratch.free
    groups = len(rows) // len(scratch.sample_output)
    for i in range(len(gradient)):
        gradient[i] = 0.0
        for j in range(len(gradient)):
            information[i, j] = 0.0
    for piece in range(len(scratch.sample_bounds) - 1):
        count = _list_free(coordinates, piece, free)
        for left in range(0, count, _SENSITIVITIES):
            lanes = min(WIDTH, count - left + 1)
            for right in range(0, count, _SENSITIVITIES):
                for lane in range(lanes):
                    store(gram, lane, 0.0)
                for sample in range(scratch.sample_bounds[piece], scratch.sample_bounds[piece + 1]):
                    weight = 1.0 / _variance(sums, goal, scratch.sample_output[sample])
                    weighted = load(rows, sample * groups + right // _SENSITIVITIES) * weight
                    row = sample * groups + left // _SENSITIVITIES
                    for lane in range(1, lanes):
                        store(gram, lane, load(gram, lane) + rows[row, lane] * weighted)
                for lane in range(1, lanes):
                    i = free[left + lane - 1]
                    if right == 0:
                        gradient[i] += gram[lane, 0]
                    for other in range(1, min(WIDTH, count - right + 1)):
                        information[i, free[right + other - 1]] += gram[lane, other]
