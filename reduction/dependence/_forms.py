"""Choosing a form for each curve, and refitting the whole model by simulation."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core._formula import quoted
from ...core._messages import FitError, SimulationError
from ...core._ode import Model
from ...core._parallel import in_threads
from ...core._ranking import Entry, Ranking, Verdict
from ...core._scores import bic, rt2
from ...core.engine._estimation import Effort, confirm, estimate
from ...core.engine._problem import Optimum, Problem
from ...core.engine._results import model_at
from ...core.engine._solver import REASONS
from ...discovery._binding import bind
from ...library._space import Space
from ._sketch import LIBRARY, Shape, Sketch

_FORMS_REFITTED = 4
_ON_CURVE = Effort(round=6, agreeing=3, most=18)
_BY_SIMULATION = Effort(round=2, agreeing=2, most=6)


class Form(NamedTuple):
    choices: Mapping[str, str]
    values: Mapping[str, float]


class Trial(NamedTuple):
    sketch: Sketch
    forms: tuple[Form, ...]
    problem: Problem
    optimum: Optimum


def likely_forms(shape: Shape, seed: int) -> list[Form]:
    """Those that follow the curve best for their size, and last the constant."""
    points = shape.points
    weights = 1 / points["error"].clip(lower=1e-6 * np.ptp(points["value"]) or 1.0)
    rows = pd.DataFrame({"x": points["state"], "w": weights, "y": points["value"] * weights}).rename_axis("row")
    flow, scored = shape.flow, []
    space = Space({"y": f"w * {quoted(flow)}"}, flows={flow: f"{LIBRARY}(x)"}, libraries=[LIBRARY], kind="static")
    evidence = bind(space.task, rows, "additive", None, None, None, False)
    for derivation in space:
        problem = Problem(derivation.structure, evidence)
        optimum = estimate(problem, _ON_CURVE, seed)
        if optimum.found and (not problem.shortfall or problem.size == 1):
            # Neighbouring points of a smooth curve are far from independent.
            score = bic(float(optimum.raw_squares[0]) / 6, problem.size, 100)
            scored.append((problem.size == 1, score, Form(derivation.chosen, problem.named_values(optimum.z))))
    forms = [form for _, _, form in sorted(scored, key=lambda entry: entry[:2])]
    return [*forms[: min(_FORMS_REFITTED, len(forms) - 1)], forms[-1]]


def rank_forms(
    sketches: Sequence[Sketch], forms: Sequence[Sequence[Sequence[Form]]], conditional: bool, seed: int, threads: int
) -> Ranking[Model]:
    pairs = zip(sketches, forms, strict=True)
    trials = [trial for sketch, options in pairs for trial in _trials(sketch, options, conditional, seed, threads)]
    return _ranking(trials, conditional, seed)


def _trials(
    sketch: Sketch, options: Sequence[Sequence[Form]], conditional: bool, seed: int, threads: int
) -> list[Trial]:
    """The likely forms are tried one shape at a time."""
    space, starts = sketch.space(conditional)
    evidence = bind(space.task, sketch.record, "additive", None, None, None, False)

    def tried(chosen: tuple[Form, ...]) -> Trial:
        problem = Problem(space.derive(_merged(form.choices for form in chosen)).structure, evidence)
        hint = problem.point(_merged([starts, *(form.values for form in chosen)]))
        return Trial(sketch, chosen, problem, estimate(problem, _BY_SIMULATION, seed, [hint]))

    trials = [tried(tuple(listed[0] for listed in options))]
    for k, listed in enumerate(options):
        best = min(trials, key=_score(trials)).forms
        trials += in_threads(tried, [(*best[:k], form, *best[k + 1 :]) for form in listed[1:]], threads)
    return trials


def _merged(tables: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    return {key: value for table in tables for key, value in table.items()}


def _score(trials: Sequence[Trial]) -> Callable[[Trial], float]:
    """BIC, with residuals counted as independent only as far as the closest fit's are."""
    closest = min(trials, key=lambda trial: trial.optimum.deviance)
    memory = closest.problem.memory(closest.optimum) if closest.optimum.found else 1.0
    return lambda trial: bic(
        trial.optimum.deviance, trial.problem.size + 1, trial.problem.evidence.observations, memory
    )


def _ranking(trials: Sequence[Trial], conditional: bool, seed: int) -> Ranking[Model]:
    score, entries, failures = _score(trials), [], []
    for trial in sorted(trials, key=score):
        structure, output = trial.problem.structure, trial.sketch.regression.output
        forms = ", ".join(
            f"{shape.flow}={next(iter(form.choices.values()))}"
            for shape, form in zip(trial.sketch.shapes, trial.forms, strict=True)
        )
        try:
            model = _finished(trial, conditional, seed)
        except (FitError, SimulationError) as error:
            failures.append((f"{trial.sketch.order} {forms}", str(error)))
            continue
        given = model._summary.settings.get("conditional")
        row: dict[str, Any] = {
            "order": trial.sketch.order,
            "forms": forms,
            "parameters": len(structure.parameters),
            "qbic": score(trial),
        }
        row |= {
            "free_rt2": rt2(model.observed[output], model.fitted[output]),
            "conditional_rt2": given["rt2"] if given else math.nan,
        }
        entries.append(Entry(row | {"error": 1 - row["conditional_rt2" if conditional else "free_rt2"]}, made=model))
    shown = ("order", "forms", "parameters", "free_rt2", "conditional_rt2", "qbic")
    rule = (
        "lowest QBIC, conditional on the measured output as the state" if conditional else "lowest QBIC of a free run"
    )
    return Ranking(entries, Verdict(rule, shown), failures)


def _finished(trial: Trial, conditional: bool, seed: int) -> Model:
    """Always the model that runs freely, with its conditional score if it has one."""
    sketch, problem, optimum = trial.sketch, trial.problem, trial.optimum
    optimum = confirm(problem, optimum.z, optimum.proportional) if optimum.found else optimum
    if not optimum.found:
        raise FitError(REASONS[optimum.status])
    fitted, output = model_at(problem, optimum, seed, {"verb": "state_dependence"}), sketch.regression.output
    if not sketch.feeds_back:
        return fitted
    structure = sketch.space(not conditional)[0].derive(_merged(form.choices for form in trial.forms)).structure
    structure = dataclasses.replace(structure, dt=fitted.structure.dt)
    samples = bind(structure, sketch.record, "additive", None, None, None, False).samples
    first = float(np.nan_to_num(samples.pieces[0].first_observed[0]))
    initial = {state: fitted.initial.get(state, first) for state in structure.states}
    other = Model.from_structure(
        structure,
        fitted.parameters,
        initial,
        "hold",
        fitted.origin,
        dataclasses.replace(fitted._summary, samples=samples),
    )
    free, given = (other, fitted) if conditional else (fitted, other)
    try:
        score = rt2(given.observed[output], given.fitted[output])
    except SimulationError:
        score = -math.inf
    settings = {**free._summary.settings, "conditional": {"state": output, "rt2": score, "fitted": conditional}}
    summary = dataclasses.replace(free._summary, settings=settings)
    model = Model.from_structure(free.structure, free.parameters, free.initial, "hold", free.origin, summary)
    model.fitted  # noqa: B018  # raises if the free run blows up
    return model
