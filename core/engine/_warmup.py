"""The estimate of a model's state from the first rows of a record."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .._messages import SimulationError, counted
from .._ode import Model
from .._samples import Samples
from .._structure import POSITIVE, SIGNED, Range, Structure
from .._summary import FitSummary
from ._estimation import THOROUGH, confirm, estimate
from ._evidence import Evidence
from ._problem import Optimum, Problem
from ._results import model_at
from ._signs import SIGN_RELEASE_DEVIANCE


def estimate_state(
    structure: Structure,
    parameters: Mapping[str, float],
    known: Mapping[str, float],
    usual: Mapping[str, float],
    window: Samples,
    fit: FitSummary | None,
) -> Model:
    """Fit the initial states that are not `known` to the rows in `window`, with the parameters fixed.

    `usual` holds values to try first. A state is taken to be positive unless the rows are decisively against that.
    """
    is_observed = ~np.isnan(window.observed)
    unknown = [state for state in structure.states if state not in known]
    if is_observed.sum() < len(unknown) or len(window.index) < 2:
        raise ValueError(
            f"The `warmup` of {counted(len(window.index), 'row')} has {counted(int(is_observed.sum()), 'observation')} "
            f"for {counted(len(unknown), 'unknown state')}. Raise `warmup`, or pass `initial`."
        )
    frame, outputs = (
        window.frames[0],
        [name for name, seen in zip(window.outputs, is_observed.T, strict=True) if seen.any()],
    )
    window = replace(window, outputs=tuple(outputs), starts_at_origin=False).with_record(frame)
    limits = {
        name: limit
        for name, limit in (fit.limits if fit else {}).items()
        if name in outputs and frame[name].max() >= limit
    }
    errors = "additive" if fit and set(fit.errors.values()) == {"additive"} else "auto"
    evidence = Evidence(window, errors, True, limits, sketched=False)
    fixed = replace(structure, parameters={name: Range(value, value) for name, value in parameters.items()})

    def fit_states(signed: list[str]) -> tuple[Problem, Optimum]:
        ranges = {state: SIGNED if state in signed else POSITIVE for state in unknown}
        problem = Problem(replace(fixed, initial=ranges | {name: Range(v, v) for name, v in known.items()}), evidence)
        return problem, estimate(problem, THOROUGH, 0, [problem.point({}, usual)])

    signed = [state for state in unknown if usual.get(state, 0) < 0 or (state in outputs and frame[state].min() < 0)]
    problem, optimum = fit_states(signed)
    if signed != unknown and (free := fit_states(unknown))[1].deviance < optimum.deviance - SIGN_RELEASE_DEVIANCE:
        problem, optimum = free
    if not (optimum.found and (optimum := confirm(problem, optimum.z, optimum.proportional)).found):
        raise SimulationError("The model fails within the `warmup` rows from every initial state that was tried.")
    return model_at(problem, optimum, 0, {})
