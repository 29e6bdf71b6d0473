"""The choice between additive and proportional errors, from rough fits under each."""

from collections.abc import Callable, Sequence

import numpy as np

from ._problem import RESOLUTION, Optimum, Problem, Stage

_NEAR_RESOLUTION = 3.0  # times a stage's resolution, below which it understates the likelihood
_MIN_MIXED_GAIN = 6.0  # in deviance, for outputs to get different error models


def select_error_model(
    problem: Problem,
    rough_optima: Sequence[Sequence[Optimum]],
    rough_stage: Stage,
    refine: Callable[[Sequence[Optimum]], Optimum],
    margin: float,
) -> Optimum:
    """The most likely refined optimum. `rough_optima` has a list for each error model, best first.

    One is refined if its rough deviance is within `margin` of the best, or could be the lowest at full resolution.
    """
    first, *others = sorted(rough_optima, key=lambda optima: optima[0].deviance)
    best = refine(first)
    if (
        best.found
        and (best.noise < _NEAR_RESOLUTION * RESOLUTION * problem.evidence.residual_scale(best.proportional)).all()
    ):
        return best  # an exact fit has no errors to model
    results = [best]
    for optima in others:
        close = optima[0].deviance < first[0].deviance + margin or not best.found
        promising = close or _compute_deviance_bound(problem, optima[0]) < best.deviance
        results.append(refine(optima) if promising else optima[0])
        if promising and results[-1].deviance < best.deviance:
            best = results[-1]
    if (mixed := _propose_mixed_model(problem, best, results)) is not None:
        optimum = refine([problem.descend(best.z, mixed, rough_stage)])
        if optimum.deviance < best.deviance - _MIN_MIXED_GAIN:
            return optimum
    return best


def _compute_deviance_bound(problem: Problem, optimum: Optimum) -> float:
    """The lowest deviance that refinement could reach for outputs that are fitted down to the stage's resolution."""
    evidence = problem.evidence
    unresolved = optimum.noise < _NEAR_RESOLUTION * optimum.resolution * evidence.residual_scale(optimum.proportional)
    if not (optimum.found and unresolved.any()):
        return np.inf
    noise = np.hypot(optimum.noise / evidence.residual_scale(optimum.proportional), optimum.resolution)
    return optimum.deviance - 2 * float(evidence.counts[unresolved] @ np.log(noise[unresolved] / RESOLUTION))


def _propose_mixed_model(problem: Problem, best: Optimum, results: Sequence[Optimum]) -> np.ndarray | None:
    """Each output with the error model under which it was fitted best, if that is new and promises a clear gain."""
    evidence, results = problem.evidence, [result for result in results if result.found]
    if len(evidence.counts) < 2 or len(results) < 2 or not best.found:
        return None

    def compute_deviances(optimum: Optimum) -> np.ndarray:
        floor = np.maximum(RESOLUTION, evidence.least_resolution) * evidence.residual_scale(optimum.proportional)
        return 2 * (evidence.counts * np.log(np.hypot(optimum.noise, floor)) + evidence.log_sums * optimum.proportional)

    # These deviances omit censored values, so they cannot compare the error models of an output that has any.
    switched = np.array([(result.proportional != best.proportional) & ~evidence.censored for result in results])
    gains = (switched * (compute_deviances(best) - np.array(list(map(compute_deviances, results))))).max(axis=0)
    mixed = best.proportional ^ (gains > _MIN_MIXED_GAIN)
    return None if any((mixed == result.proportional).all() for result in results) else mixed
