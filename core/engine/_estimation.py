"""The search for a structure's best fit, from no starting values.

One descent finds a local optimum, and an oscillator has many. So each start follows a route of
easier problems first: runs that are pulled towards the observations, or that stop early.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .._parallel import in_threads, with_progress
from ._error_models import select_error_model
from ._problem import RESOLUTION, Optimum, Problem, Stage

_SAME_OPTIMUM = 0.5  # in deviance
_PATTERN = 2.0  # smoothness of residuals; a Durbin-Watson statistic of 1
_FREE_RUN = Stage(resolution=3e-3, threshold=0.01)
_SHARP = Stage(exact=True, leashed=False, tolerance=2e-4, resolution=RESOLUTION, threshold=0.05, max_passes=100)
_FINEST_TOLERANCE = 1e-10
_SMALL_START, _INOCULA = 0.3, np.logspace(-3, -15, 7)  # as fractions of a state's size
# The final descent is restarted while it gains this much deviance, up to a count and a number of instructions.
_MIN_GAIN, _MAX_RESTARTS, _RESTART_WORK = 0.02, 200, 3e7


class Effort(NamedTuple):
    """Starts go in rounds, until `agreeing` of them have reached the best optimum.

    They also stop after `most` starts, or once `work` instructions have run. That is counted, not
    timed, so that a result does not depend on the machine.
    """

    round: int
    agreeing: int
    most: int
    work: float = math.inf
    patient: bool = False  # to go on despite agreement, while the residuals show a pattern
    cutoff: float = math.inf  # a fit whose rough deviance is above this stays rough
    memory: float = 1.0  # samples per independent one, by which a gain in deviance matters less


THOROUGH = Effort(round=12, agreeing=4, most=96, work=3e8, patient=True)
FROM_HINTS = Effort(round=1, agreeing=1, most=0)


class _Start(NamedTuple):
    z: np.ndarray
    route: Sequence[Stage]
    proportional: np.ndarray


def estimate(
    problem: Problem,
    effort: Effort,
    seed: int,
    hints: Sequence[np.ndarray] = (),
    workers: int = 1,
    progress: bool | None = False,
    error_models: Sequence[np.ndarray] = (),
) -> Optimum:
    """The best optimum found under any of the error models, by default the evidence's.

    `hints` are tried first, as they are. With them, `effort` may allow no other start.
    """
    error_models = error_models or problem.evidence.error_models
    free_run = _FREE_RUN._replace(
        cutoff=effort.cutoff, threshold=_FREE_RUN.threshold * max(effort.memory / problem.evidence.thinning, 1)
    )
    random = np.random.default_rng(seed)
    found: list[list[Optimum]] = []  # by start, then by error model
    steps: list[int] = []

    def follow(start: _Start) -> list[Optimum]:
        def descend(z: np.ndarray, proportional: np.ndarray, stage: Stage) -> Optimum:
            optimum = problem.descend(z, proportional, stage)
            steps.append(optimum.steps)
            return optimum

        z = start.z
        for stage in start.route:
            z = descend(z, start.proportional, stage).z
        optima = [descend(z, errors, free_run) for errors in error_models]
        return [descend(o.z, o.proportional, free_run._replace(leashed=False)) if o.held_back else o for o in optima]

    starts = [_Start(z, (), error_models[0]) for z in hints]
    best, rounds = None, range(0, max(effort.most, 1), effort.round)
    for tried in with_progress(rounds, len(rounds), "Fitting", progress):
        starts += [_start(problem, tried + number, best, random) for number in range(min(effort.round, effort.most))]
        found += in_threads(follow, starts, workers)
        starts = []
        optima = [min(row, key=_deviance) for row in found]
        best = min(optima, key=_deviance)
        agreeing = sum(
            optimum.found and optimum.deviance < best.deviance + _SAME_OPTIMUM * effort.memory for optimum in optima
        )
        settled = agreeing >= effort.agreeing and not (effort.patient and best.smoothness > _PATTERN)
        if settled or sum(steps) * problem.step_cost >= effort.work:
            break
    assert best is not None
    if best.deviance > effort.cutoff:
        return best
    suspect = effort.patient or (effort.most > 1 and best.smoothness > _PATTERN)
    if suspect and best.found and (z := _scan_inocula(problem, best, free_run)) is not None:
        found.append(follow(_Start(z, [free_run._replace(tiny_z=_INOCULA[0])], best.proportional)))
    if effort.patient and len(error_models) > 1:
        # The starts agreed under one error model only, and the others may have missed its basin.
        found.append(follow(_Start(best.z, (), best.proportional)))
    columns = [sorted(column, key=_deviance) for column in zip(*found, strict=True)]
    # The sketch cannot settle a close contest between error models.
    margin = 20 + problem.evidence.observations / 10
    return select_error_model(problem, columns, free_run, partial(_first_to_hold, problem), margin)


def confirm(
    problem: Problem, z: np.ndarray, proportional: np.ndarray, exact: bool = False, deviance: float = math.inf
) -> Optimum:
    """The nearest optimum, with a solver so accurate that its error cannot flatter the fit.

    `deviance` is that at z, if it is known.
    """
    tolerance, threshold = (1e-11, 1e-5) if exact else (1e-8, 1e-7)
    stage = _SHARP._replace(tolerance=tolerance, is_strict=True, threshold=threshold, max_passes=25)
    optimum = problem.descend(z, proportional, stage)
    # A narrow, curved valley takes many passes, and a point short of its end has misleading standard errors.
    max_work = problem.work + _RESTART_WORK
    for _ in range(_MAX_RESTARTS if optimum.deviance < deviance - _MIN_GAIN and not exact else 0):
        # A coarse threshold makes this a single pass if the first descent converged.
        continued = problem.descend(optimum.z, proportional, stage._replace(threshold=_MIN_GAIN / 100))
        if not continued.deviance < optimum.deviance - _MIN_GAIN:
            break
        optimum = continued
        if problem.work > max_work:
            break
    return optimum


def refit(problem: Problem, z: np.ndarray, proportional: np.ndarray) -> Optimum:
    """The nearest optimum to a point that was best for a problem much like this one."""
    return estimate(problem, FROM_HINTS, 0, [z], error_models=[proportional])


def from_guess(
    problem: Problem, z: np.ndarray, error_models: Sequence[np.ndarray], noise: float, cutoff: float, pulled: bool
) -> Optimum:
    """The nearest optimum to a good guess. Other error models than the first are tried only below the `cutoff`.

    `noise` is the relative size of residuals that would make it a contender.
    """
    tolerance = min(2e-3 * noise, _FREE_RUN.tolerance)
    stage = Stage(
        tolerance=tolerance, resolution=max(3 * tolerance, RESOLUTION), threshold=0.05, max_passes=25, cutoff=cutoff
    )
    # A guess has the right magnitudes, so a value that shrinks far below it belongs to a needless term.
    stage = stage._replace(exact=noise < _FREE_RUN.resolution, rescales=False)
    optimum = problem.descend(z, error_models[0], stage)
    near = optimum.found and noise < 1 and problem.relative_noise(optimum) < 1.2 * noise
    if pulled and not near and not problem.structure.monotone:
        for easier in _loosening(problem.evidence.sketch_samples, 0):
            z = problem.descend(z, error_models[0], easier._replace(rescales=False)).z
        optimum = min(optimum, problem.descend(z, error_models[0], stage), key=_deviance)
    rough_optima = [[optimum]]
    if optimum.found and optimum.deviance < cutoff:
        rough_optima += [[problem.descend(optimum.z, errors, stage)] for errors in error_models[1:]]
    elif not (optimum.found and problem.relative_noise(optimum) < 30 * tolerance):
        return optimum
    sharp = _SHARP._replace(max_passes=15, cutoff=cutoff, tolerance=min(tolerance, _SHARP.tolerance), rescales=False)
    refine = partial(_first_to_hold, problem, sharp=sharp, finest=2e-3 * RESOLUTION)
    return select_error_model(problem, rough_optima, stage, refine, 0.0)


def measure(problem: Problem, z: np.ndarray, proportional: np.ndarray) -> Optimum:
    """The fit at a known optimum, with nothing moved."""
    return problem.descend(z, proportional, _SHARP._replace(tolerance=1e-6, is_strict=True, max_passes=1))


def _deviance(optimum: Optimum) -> float:
    return optimum.deviance


def _scan_inocula(problem: Problem, best: Optimum, stage: Stage) -> np.ndarray | None:
    """The best start with tiny positive numbers in place of initial values that are lost in the noise, if any are."""
    indices = problem.initial_indices
    sizes = problem.state_sizes / problem.coordinates.unit[indices]
    small = problem.free[indices] & (np.abs(np.sinh(best.z[indices])) < _SMALL_START * sizes)
    if not small.any() or (best.proportional & ~problem.evidence.censored).all():
        return None
    starts = np.tile(best.z, (len(_INOCULA), 1))
    starts[:, indices[small]] = np.arcsinh(np.outer(_INOCULA, sizes[small]))
    trials = (problem.descend(problem.clip(z), best.proportional, stage._replace(max_passes=1)) for z in starts)
    return min(trials, key=_deviance).z


def _first_to_hold(
    problem: Problem, optima: Sequence[Optimum], sharp: Stage = _SHARP, finest: float = _FINEST_TOLERANCE
) -> Optimum:
    """A rough solver can pass a run that an accurate one finds to blow up."""
    for optimum in optima[:3]:
        if (sharpened := _sharpen(problem, optimum, sharp, finest)).found:
            break
    return sharpened._replace(rough=optimum.deviance)


def _sharpen(problem: Problem, optimum: Optimum, sharp: Stage, finest: float) -> Optimum:
    """Refit on the exact record, with a solver that is far more accurate than the fit."""
    # Close samples of a smooth misfit inflate each gain in deviance, without making it matter more.
    laxity = problem.evidence.thinning**2 if optimum.smoothness > _PATTERN else 1
    stage, tolerance = sharp._replace(threshold=sharp.threshold * laxity), math.inf
    while optimum.found:
        wanted = min(max(2e-3 * problem.relative_noise(optimum), finest), sharp.tolerance)
        if wanted > tolerance / 10:
            break
        tolerance = wanted
        optimum = problem.descend(optimum.z, optimum.proportional, stage._replace(tolerance=tolerance))
    return optimum


def _start(problem: Problem, number: int, best: Optimum | None, random: np.random.Generator) -> _Start:
    evidence, reach = problem.evidence, problem.coordinates.reach
    z = problem.centre
    if number > 0:
        spread = np.where(problem.observed_start, 0.15, reach * (1.0 + number % 2))
        z = z + spread * random.standard_normal(len(z))
    if best is not None and best.found and number % 3 == 2:
        # A parameter that has run off to where it has no effect never comes back by itself.
        idle = np.diag(best.information) * reach**2 < 1.0
        z = np.where(idle | (random.random(len(z)) < 0.3), z, best.z)
    if not problem.structure.balances or (number == 0 and problem.structure.monotone):
        route: Iterable[Stage] = ()
    elif number % 4 == 3:
        route = _lengthening(evidence.sketch_samples)
    else:
        route = _loosening(evidence.sketch_samples, number)
    proportional = evidence.positive if number % 5 not in (2, 4) else np.zeros_like(evidence.positive)
    return _Start(problem.clip(z), list(route), proportional)


def _loosening(samples: float, number: int) -> Iterator[Stage]:
    pull = (0.5, 0.15, 0.9)[number % 3]
    while pull * samples > 1.5:
        # A pulled run forgets within about 1/pull samples, so a part of a long record tells as much.
        yield Stage(pull=pull, horizon=min(max(100, 15 / pull) / samples, 1.0), threshold=0.3, max_passes=30)
        pull /= 5


def _lengthening(samples: float) -> Iterator[Stage]:
    horizon = max(0.1, 6 / samples)
    while horizon < 0.9:
        yield Stage(horizon=horizon, resolution=0.05, threshold=0.3, max_passes=20)
        horizon *= 1.8
