"""Refits each variant of a model, and scores it against observations or against the full model's output."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core import _scores
from ...core._expression import TIME
from ...core._messages import FitError, SimulationError
from ...core._ode import Model
from ...core._records import Record, experiments_in
from ...core._samples import Samples
from ...core._structure import Range, Structure
from ...core._summary import initial_name
from ...core.engine._estimation import refit
from ...core.engine._evidence import Evidence
from ...core.engine._problem import Optimum, Problem, Stage
from ...core.engine._results import model_at
from ...core.engine._solver import REASONS
from ._changes import Anatomy, Change

_IDLE = 1e-16  # of the most information that any unknown has
_ACCURATE = Stage(exact=True, leashed=False, tolerance=1e-7, is_strict=True, resolution=1e-6, max_passes=1)


class Trial(NamedTuple):
    changes: tuple[Change, ...]
    problem: Problem
    optimum: Optimum
    error: float  # squared, as a share of the variance, for the worst output and record
    score: float  # what a change should not raise: the error or, against observations, BIC

    @property
    def size(self) -> tuple[int, int, int]:
        structure = self.problem.structure
        return len(structure.balances), len(structure.matching(True)), structure.length


class Judge:
    """With a `tolerance`, the target is the model's own output, and otherwise the record's observations."""

    def __init__(
        self,
        model: Model,
        record: Record,
        outputs: Sequence[str],
        holdout: Record | None,
        tolerance: float | None,
        errors: str,
    ) -> None:
        self.tolerance, self.memory = tolerance, 1.0
        free_run = model._run_freely(model._read(record))
        # Each variant starts from the full model's states in the first row, even if those came from an earlier origin.
        run, given = free_run.simulated, replace(model.read(record, outputs), starts_at_origin=False)
        # A variant may be continued beyond the record only if the full model would be.
        self._continues = not tolerance or (model._has_history and all(s.source is not None for s in free_run.starts))
        runs = [run.iloc[given.positions(piece)] for piece in given.pieces]
        samples = self._with_outputs(given, run) if tolerance else given
        self._holdout = None
        if holdout is not None:
            self._holdout = holdout, model.simulate(holdout) if tolerance else model.read(holdout, outputs).record
        structure = self._prepared(model, outputs, runs)
        limits = model.fit.limits if model.fit and not tolerance else None
        self._evidence = Evidence(samples, "additive" if tolerance else errors, True, limits, structure.sketchable)
        self._starts = {
            initial_name(state, number): float(own[state].dropna().iloc[0])
            for number, own in enumerate(runs)
            for state in model.states
        }
        whole = np.concatenate([np.column_stack([piece.times, piece.inputs]) for piece in given.pieces])
        course = pd.concat(runs)
        known = course[list(model.states)].notna().all(axis=1).to_numpy()
        values = dict(zip((TIME, *given.inputs), whole[known].T, strict=True))
        values |= {state: course[state].to_numpy()[known] for state in model.states}
        self.anatomy = Anatomy(structure, {**values, **model.parameters})
        self.full = self._first(structure, model.parameters)

    @staticmethod
    def _with_outputs(samples: Samples, run: pd.DataFrame) -> Samples:
        parts = np.split(run[list(samples.outputs)].to_numpy(), np.cumsum([len(frame) for frame in samples.frames]))
        frames = [
            frame.assign(**dict(zip(samples.outputs, part.T, strict=True)))
            for frame, part in zip(samples.frames, parts, strict=False)
        ]
        return samples.with_record(samples.shaped(frames))

    def _prepared(self, model: Model, outputs: Sequence[str], runs: Sequence[pd.DataFrame]) -> Structure:
        """A start is estimated only where it is observed, or differs among runs, or was estimated before."""
        structure, initial = model.structure, {}
        for state in structure.states:
            starts = {float(run[state].dropna().iloc[0]) for run in runs}
            if len(starts) == 1 and (self.tolerance or (state not in outputs and not model.fit)):
                initial[state] = Range(*[starts.pop()] * 2)
        return replace(
            structure,
            observations={name: formula for name, formula in structure.observations.items() if name in outputs},
            initial=initial if self.tolerance else {**structure.initial, **initial},
            hidden=tuple(state for state in structure.states if state not in outputs),
        )

    def _first(self, structure: Structure, values: Mapping[str, float]) -> Trial:
        problem = Problem(structure, self._evidence)
        if problem.shortfall:
            raise ValueError(f"The record is too short: {problem.shortfall}.")
        z = problem.point({**values, **self._starts})
        optimum = min(
            (self._refitted(problem, z, errors) for errors in self._evidence.error_models), key=lambda o: o.deviance
        )
        if not optimum.found:
            raise FitError(f"The full model cannot be fitted: {REASONS[optimum.status]}.")
        self.memory = 1.0 if self.tolerance else problem.memory(optimum)
        return self._scored((), problem, optimum)

    def trial(self, parent: Trial, change: Change) -> Trial | None:
        """None if the change makes no difference, or leaves a model that cannot be run."""
        changes = (*parent.changes, change)
        variant = self.anatomy.variant(changes)
        if variant is None or variant.structure.lines == parent.problem.structure.lines:
            return None
        problem = Problem(variant.structure, self._evidence)
        z = problem.point({**parent.problem.named_values(parent.optimum.z), **variant.constants})
        optimum = self._refitted(problem, z, parent.optimum.proportional)
        # The rate of a steady state may cancel out of every balance.
        information, values = optimum.information.diagonal(), problem.named_values(optimum.z)
        idle = (problem.free & (information < _IDLE * information.max(initial=0)))[: len(problem.names)]
        if idle.any():
            known = {name: Range(values[name], values[name]) for name in compress(problem.names, idle)}
            structure = replace(variant.structure, parameters={**variant.structure.parameters, **known})
            problem = Problem(structure, self._evidence)
            optimum = self._refitted(problem, problem.point(values), optimum.proportional)
        return self._scored(changes, problem, optimum)

    def _refitted(self, problem: Problem, z: np.ndarray, proportional: np.ndarray) -> Optimum:
        if not self.tolerance:
            return refit(problem, z, proportional)
        # An error far within the tolerance is not chased, so that parameters keep their values where they can.
        fine = math.sqrt(self.tolerance)
        stage = _ACCURATE._replace(
            tolerance=fine / 1000, resolution=fine / 4, threshold=self._evidence.observations / 30
        )
        return problem.descend(z, proportional, stage._replace(max_passes=25))

    def _scored(self, changes: tuple[Change, ...], problem: Problem, optimum: Optimum) -> Trial:
        evidence = self._evidence
        if not optimum.found:
            return Trial(changes, problem, optimum, math.inf, math.inf)
        error = float(1 - problem.r2(optimum).min())
        if self.tolerance:
            error = max(error, self.held_out_error(problem, optimum)) if self._holdout else error
            return Trial(changes, problem, optimum, error, error)
        size = problem.size + len(evidence.counts)
        return Trial(
            changes, problem, optimum, error, _scores.bic(optimum.deviance, size, evidence.observations, self.memory)
        )

    def held_out_error(self, problem: Problem, optimum: Optimum) -> float:
        assert self._holdout is not None
        (record, target), variant = self._holdout, model_at(problem, optimum, 0, {}, for_draws=False)
        try:
            run = _simulate_from_same_states(variant, record, target) if self.tolerance else variant.simulate(record)
        except SimulationError:
            return math.inf
        outputs = self._evidence.samples.outputs
        return float(np.nanmax([0.0, *(1 - _scores.nash_sutcliffe(target[name], run[name]) for name in outputs)]))

    def accepts(self, trial: Trial, parent: Trial) -> bool:
        return trial.score <= (self.tolerance or parent.score + 0.01)

    def model(self, trial: Trial, settings: Mapping[str, Any]) -> Model:
        accurate = trial.problem.descend(trial.optimum.z, trial.optimum.proportional, _ACCURATE)
        settings = {**settings, "continues": self._continues}
        return model_at(trial.problem, accurate if accurate.found else trial.optimum, 0, settings)


def _simulate_from_same_states(variant: Model, record: Record, full_run: pd.DataFrame) -> pd.DataFrame:
    """Start each experiment in the first row of the full model's run, and from its states."""
    runs, frames = [], experiments_in(record)
    for frame, end in zip(frames, np.cumsum([len(frame) for frame in frames]), strict=True):
        states = full_run.iloc[end - len(frame) : end][list(variant.states)]
        is_simulated = states.notna().all(axis=1).to_numpy()
        first = states[is_simulated].sort_index().iloc[0]
        run = variant.simulate(frame[is_simulated], first.to_dict())
        runs.append(run.set_axis(np.flatnonzero(is_simulated)).reindex(range(len(frame))))
    return pd.concat(runs)
