"""From an optimum to a model that knows how well it is determined."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._ode import Model
from .._structure import DIFFERENCE
from .._summary import FitSummary, error_kinds
from ._covariance import estimate_uncertainty
from ._problem import Optimum, Problem


def model_at(
    problem: Problem, optimum: Optimum, seed: int, settings: Mapping[str, Any], *, for_draws: bool = True
) -> Model:
    """`for_draws=False` saves the simulations that check the covariance, for a model that is only to be run."""
    structure, evidence = problem.structure, problem.evidence
    samples = evidence.samples
    names, values = problem.unknowns, problem.values(optimum.z)
    memory = problem.memory(optimum)
    # Residuals understate the noise by the share of their freedom that the fit used up.
    independent = evidence.observations / memory
    inflation = independent / max(independent - problem.size, 1)
    covariance, errors, doubts = estimate_uncertainty(problem, optimum, inflation * memory, for_draws)
    free = np.flatnonzero(problem.free).tolist()
    sigma = (np.sqrt(inflation) * optimum.noise).tolist()
    summary = FitSummary(
        samples=samples,
        errors=dict(zip(samples.outputs, error_kinds(optimum.proportional), strict=True)),
        sigma=dict(zip(samples.outputs, sigma, strict=True)),
        log_likelihood=-float(optimum.deviance) / 2,
        estimates={names[k]: float(values[k]) for k in free},
        covariance_matrix=covariance[np.ix_(free, free)],
        standard_errors={names[k]: float(errors[k]) for k in free},
        doubts={names[k]: doubts[k] for k in free if doubts[k]},
        seed=seed,
        settings=settings,
        memory=memory,
        limits=evidence.named_limits,
    )
    count = len(structure.parameters)
    structure = dataclasses.replace(structure, initial={**structure.initial, **problem.infer_initial_ranges(optimum)})
    if structure.kind == DIFFERENCE:
        structure = dataclasses.replace(structure, dt=problem.tape.step)
    parameters = dict(zip(structure.parameters, values.tolist(), strict=False))
    initial = dict(zip(structure.states, values[count:].tolist(), strict=False))
    return Model.from_structure(structure, parameters, initial, samples.interpolation, samples.origin, summary)
