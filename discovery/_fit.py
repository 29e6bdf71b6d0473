"""Fitting one given structure."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core._expression import walk
from ..core._messages import FitError, as_names, check_whole, counted
from ..core._model import BaseModel
from ..core._ode import Model
from ..core._parallel import worker_count
from ..core._records import Record
from ..core._structure import POSITIVE, SIGNED, Structure
from ..core._task import as_numbers, as_table, check_names, read_ranges
from ..core.engine._estimation import THOROUGH, confirm, estimate
from ..core.engine._evidence import Evidence
from ..core.engine._problem import Optimum, Problem
from ..core.engine._results import model_at
from ..core.engine._scales import match_difference
from ..core.engine._signs import SIGN_RELEASE_DEVIANCE
from ..core.engine._solver import REASONS
from ..library._space import Space, checked_keys
from ..library.foreign._sindy_models import from_sindy, is_sindy
from ._binding import (
    Limit,
    bind,
    check_separate,
    fit_settings,
    matched,
    separate_names,
    undeclared_parameters,
)
from ._segments import Fitted


def fit(
    equations: Mapping[str, str] | Model | Space,
    record: Record,
    *,
    errors: str = "auto",
    detection_limit: Limit = None,
    separate: bool | Sequence[str] = False,
    start: Mapping[str, float] | None = None,
    interpolation: str | None = None,
    origin: object = None,
    seed: int = 0,
    workers: int | None = None,
    progress: bool | None = None,
    **task: Any,
) -> Model:
    """Estimate the parameters and initial values of a model by maximum likelihood.

    Parameters
    ----------
    equations
        The time derivative of each state; or a model to refit, ours or PySINDy's; or a space of one structure.
        A name that is no state, flow, column or `t` is a parameter. It is taken to be positive unless the
        record is decisively against that.
    record
        A DataFrame indexed by time, or a list of experiments, each with its own initial values.
    errors
        "additive", "proportional", or "auto" for whichever is likelier.
    detection_limit
        A number, or one for each output that has one. A value at or under it is only known to be that low.
        Unless errors are "additive", zeros imply a limit at the least value that was detected.
    separate
        With a list of periods, the parameters or processes that differ among them, or True for all.
    start
        Parameter values to try, beside the fit's own starts. None are needed.
    interpolation
        Between its samples, a driver is "linear", or keeps its last value with "hold", the default for maps.
    origin
        The time at which `t` is 0, and at which known `initial` values apply. By default, the record's first.
    seed, workers
        One seed gives one answer, whatever the number of threads.
    progress
        Whether to show a bar on long work. By default it shows in terminals and notebooks.
    **task
        Any keyword of `Space`, such as `kind`, `parameters`, `initial`, `hidden`, `flows` or `columns`.

    Raises
    ------
    FitError
        If the equations blow up from every start.

    Examples
    --------
    >>> import dynsift as ds
    >>> census = ds.example("us_census")
    >>> model = ds.fit({"population": "r*population*(1 - population/K)"}, census, errors="additive")
    >>> round(model.parameters["K"], 1)
    440.8
    """
    hints = as_numbers("start", start)
    equations = from_sindy(equations) if is_sindy(equations) else equations
    initial: Mapping[str, float] = {}
    is_origin_given = origin is not None
    if isinstance(equations, BaseModel) and not isinstance(equations, Model):
        raise TypeError("`fit` is for equations. To refit a transfer function, call `identify` with its order.")
    if isinstance(equations, Model):
        structure = _revised(equations.structure, task)
        hints, initial = {**equations.parameters, **hints}, equations.initial
        interpolation = interpolation or equations.interpolation
        if equations.fit and detection_limit is None:
            detection_limit = equations.fit.settings.get("detection_limit")
        is_origin_given |= equations._starts_at_origin
        origin = equations.origin_for(record) if origin is None else origin
        assumed = [] if equations.fit else [n for n in structure.parameters if n not in task.get("parameters", ())]
    else:
        structure, assumed = _only_structure(equations, record, task)
        if isinstance(equations, Space) and (base := equations.base):
            hints, initial = {**base.parameters, **hints}, base.initial
            is_origin_given |= base._starts_at_origin
            interpolation, origin = (
                interpolation or base.interpolation,
                base.origin_for(record) if origin is None else origin,
            )
    structure = matched(structure, record)
    hints = structure.by_path(hints)

    evidence = bind(
        structure, record, errors, interpolation, origin, detection_limit, structure.sketchable, is_origin_given
    )
    own = separate_names(separate, record)
    check_separate(own, sorted({alias for path in structure.matching(True) for alias in structure.aliases(path)}))
    seed, threads = check_whole("seed", seed, 0), worker_count(workers)

    def solve(candidate: Structure, evidence: Evidence = evidence) -> tuple[Problem, Optimum]:
        problem = Problem(candidate, evidence, candidate.matching(own))
        if shortfall := problem.shortfall:
            raise ValueError(f"The record is too short: {shortfall}. Fix some of them, or use a longer record.")
        points = [problem.point(hints)] if hints else []
        points += [problem.point(hints, initial)] if initial else []
        if problem.separate:
            shared = Problem(candidate, evidence)
            optimum = estimate(shared, THOROUGH, seed, [z[: len(shared.centre)] for z in points], threads, progress)
            points.append(problem.point(shared.named_values(optimum.z)))
        return problem, estimate(problem, THOROUGH, seed, points, threads, progress)

    problem, optimum = solve(structure)
    r2 = float(problem.r2(optimum).min())
    if cut := Fitted(problem, problem.values(optimum.z)).shorter(r2):
        shorter, closer = solve(structure, cut)
        if Fitted(shorter, shorter.values(closer.z)).replaces(float(shorter.r2(closer).min()), r2):
            problem, optimum = shorter, closer
    while released := _released(problem, optimum, assumed):
        rival = solve(released, problem.evidence)
        if not rival[1].deviance < optimum.deviance - SIGN_RELEASE_DEVIANCE:
            break
        problem, optimum = rival
    if optimum.found:
        optimum = confirm(problem, optimum.z, optimum.proportional, deviance=optimum.deviance)
    if not optimum.found:
        raise FitError(
            f"The model cannot be fitted: from every start, {REASONS[optimum.status]}. Check the signs in the "
            "equations, and that no formula divides by zero or takes the logarithm of a negative number."
        )
    return model_at(problem, optimum, seed, {"verb": "fit"} | fit_settings(errors, detection_limit, own))


def _only_structure(
    equations: Mapping[str, str] | Space, record: Record, task: Mapping[str, Any]
) -> tuple[Structure, list[str]]:
    if isinstance(equations, Space) and task:
        raise TypeError(f"Give `{next(iter(task))}` to the Space, not to `fit`.")
    space = equations if isinstance(equations, Space) else Space(equations, **checked_keys(task))
    if space.size > 1:
        raise ValueError(
            f"These equations allow {counted(space.size, 'structure')}. Choose among them with "
            "discover(record, Space(...)), or name one form, as in growth.logistic(N)."
        )
    structure = space.derive({}).structure
    names = [name for name in undeclared_parameters(space.task, record) if name in structure.names]
    parameters = {**structure.parameters, **dict.fromkeys(names, POSITIVE)}
    in_order = {name: parameters[name] for name in structure.names if name in parameters}
    return dataclasses.replace(structure, parameters=in_order), names


def _revised(structure: Structure, changes: Mapping[str, Any]) -> Structure:
    """A model's structure with other ranges or columns."""
    for key in changes.keys() - {"parameters", "initial", "hidden", "columns"}:
        raise TypeError(f"A refit takes `parameters`, `initial`, `hidden` and `columns`, but not `{key}`.")
    revised = dataclasses.replace(
        structure,
        parameters={**structure.parameters, **structure.by_path(read_ranges("parameters", changes.get("parameters")))},
        initial={**structure.initial, **read_ranges("initial", changes.get("initial"))},
        hidden=as_names(changes.get("hidden", structure.hidden)),
        columns=as_table("columns", changes.get("columns", structure.columns)),
    )
    check_names(revised)
    return revised


def _released(problem: Problem, optimum: Optimum, assumed: Sequence[str]) -> Structure | None:
    """The structure with a free sign for each unknown that was only assumed positive, and may be negative."""
    structure = problem.structure
    at_zero = problem.find_active_bounds(optimum)[0] if optimum.found else np.zeros(len(optimum.z), bool)
    names = [name for name, stuck in zip(problem.names, at_zero, strict=False) if stuck]
    # A threshold that lies above all of its variable's values has no gradient to take it down to zero.
    distributions = problem.evidence.distributions
    names += [
        level
        for formula in structure.formulas
        for node in walk(formula)
        for variable, level in match_difference(node)
        if variable in distributions and distributions[variable].quantiles[0] < 0
    ]
    starts = zip(structure.states * len(problem.evidence.pieces), at_zero[len(problem.names) :], strict=False)
    parameters = {name: SIGNED for name in names if name in assumed and structure.parameters[name] == POSITIVE}
    initial = {state: SIGNED for state, stuck in starts if stuck and state not in structure.initial}
    if not parameters and not initial:
        return None
    return dataclasses.replace(
        structure, parameters={**structure.parameters, **parameters}, initial={**structure.initial, **initial}
    )


def compile_engine() -> None:
    """The least work that needs the kernels of fits and runs."""
    fit({"x": "-k*x"}, pd.DataFrame({"x": [4.0, 2.1, 0.9, 0.5]})).simulate(pd.DataFrame(index=[0, 1]))
