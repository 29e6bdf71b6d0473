"""From fitted candidates to a ranking whose leaders are confirmed."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..core import _scores
from ..core._messages import FitError
from ..core._ode import Model
from ..core._parallel import in_order, thread_pool
from ..core._ranking import Entry
from ..core._summary import error_kinds, overall_kind
from ..core.engine._estimation import Effort, confirm, estimate, measure, refit
from ..core.engine._problem import Problem
from ..core.engine._results import model_at
from ..core.engine._solver import REASONS
from ._batches import Outcome
from ._holdout import Examiner, Fold, chances_of_being_best, indistinguishable
from ._search import Search
from ._session import OutOfTime
from ._strategy import elites
from ._trials import Trial

LEADERS = 8
_EXACT = 1e-9  # of an output's variance
_SHORTLIST = 48  # tested on held-out periods
_SECOND_LOOK = Effort(round=6, agreeing=4, most=24, work=3e7)


class Standings:
    """`entries` are in order at all times, so that the work of `settle` can be cut short."""

    def __init__(self, search: Search, criterion: str, folds: Sequence[Fold], settings: Mapping[str, Any]) -> None:
        self._setting, self._evidence, self._settings = search.setting, search.evidence, settings
        self._deadline, self.memory = search.session.deadline, search.memory
        self._trials = search.ranked()
        self.failures = [(t.fit.equations, t.failure) for t in search.trials.values() if t.failure]
        self._check_any(self._trials)
        self.examiner = Examiner(folds, self._trials[0].fit.proportional) if folds else None
        self.refits = bool(folds) and folds[0].training is not self._evidence
        self._losses: dict[str, np.ndarray] = {}  # by trial
        self._wants_holdout = criterion == "holdout"
        self._evidential = "mml" if self._trials[0].charge is not None else "qbic" if self.memory > 1 else "bic"
        self.column = f"q{criterion}" if self.memory > 1 and criterion in ("bic", "aicc") else criterion
        if criterion in ("auto", "holdout"):
            self.column = self._evidential
        # Lagramge's MDL charges for length in units of the first, shortest tree's error.
        fits = [trial.fit for trial in self._trials]
        shortest = min(fits, key=lambda fit: (fit.length, fit.deviance))
        self._cost_of_length = self._evidence.relative_error(shortest.deviance) / (10 * max(fit.length for fit in fits))
        self._entries = {trial.key: self._entry(trial, fit) for trial, fit in zip(self._trials, fits, strict=True)}
        self._trial_of = {self._entries[trial.key]: trial for trial in self._trials}
        self.entries = list(self._trial_of)
        self.promoted = False
        self._sort()

    @property
    def by_holdout(self) -> bool:
        return self._wants_holdout and any(np.isfinite(losses.sum()) for losses in self._losses.values())

    def settle(self, workers: int) -> None:
        """Test a shortlist on the held-out periods, and confirm whichever then lead."""
        if self.examiner and self._wants_holdout:
            best = {
                trial.key: trial
                for trial in (*self._trials[: _SHORTLIST // 3], *elites(self._trials), *self._trials[:_SHORTLIST])
            }
            self._each(self._examine, list(best.values())[:_SHORTLIST], workers)
        while waiting := [entry for entry in self.entries[:LEADERS] if entry.made is None]:
            self._each(lambda entry: entry.model, waiting, workers)
            for entry in waiting:
                if not entry.row["confirmed"]:
                    self.entries.remove(entry)
                    self.failures.append((entry.row["equations"], entry.row["note"]))
            self._check_any(self.entries)
            self._sort()

    def weigh(self) -> None:
        """Akaike or Schwarz weights or, if held-out periods order the ranking, each model's chance of doing best."""
        if self.by_holdout:
            losses = dict(self._losses)
            entries = [entry for entry in self.entries if self._trial_of[entry].key in losses]
            weights = chances_of_being_best([losses[self._trial_of[entry].key] for entry in entries])
        else:
            column = self.column if self.column != "mdl" else self._evidential
            entries, scores = self.entries, np.array([entry.row[column] for entry in self.entries]).clip(max=1e300)
            weights = np.exp((scores.min() - scores) / 2)
        for entry, weight in zip(entries, (weights / weights.sum()).tolist(), strict=True):
            entry.row["weight"] = weight

    def _each[T](self, function: Callable[[T], object], items: Sequence[T], workers: int) -> None:
        def check_time() -> None:
            if time.monotonic() > self._deadline:
                raise OutOfTime

        try:
            with thread_pool(workers) as pool:
                for _ in in_order((pool.submit(function, item) for item in items), len(items), check_time):
                    check_time()
        finally:
            self._sort()

    def _check_any(self, survivors: Sequence[object]) -> None:
        if not survivors:
            raise FitError(f"No candidate could be fitted. For {self.failures[0][0]}: {self.failures[0][1]}.")

    def _sort(self) -> None:
        self.entries.sort(key=self._order)
        if not self.by_holdout:
            return
        self.entries.sort(key=lambda entry: -np.nan_to_num(entry.row["holdout_r2"], nan=-math.inf, neginf=-math.inf))
        # Held-out scores are noisy, and the best of many flatters a needless term.
        top, losses = self.entries[0], dict(self._losses)
        simpler = [
            entry
            for entry in self.entries
            if (key := self._trial_of[entry].key) in losses
            and entry.row["parameters"] < top.row["parameters"]
            and self._order(entry) < self._order(top)
            and indistinguishable(losses[key], losses[self._trial_of[top].key])
        ]
        self.promoted = bool(simpler)
        if simpler:
            self.entries.remove(pick := min(simpler, key=self._order))
            self.entries.insert(0, pick)

    def _order(self, entry: Entry[Model]) -> tuple[float, int, int]:
        """Scores that differ only by the optimiser's last digits are ties, which the simpler wins."""
        row = entry.row
        if self.column == "mdl":
            score = math.log(row["mdl"]) * self._evidence.observations
        else:
            score = row[self.column] - self._evidence.null_deviance / self.memory
        return round(score, 2), row["parameters"], row["length"]

    def _entry(self, trial: Trial, fit: Outcome) -> Entry[Model]:
        roles = trial.space.task.roles
        row = ({"roles": roles} if roles else {}) | self._scores(fit, trial.charge)
        if self.examiner:
            row |= {"holdout_r2": math.nan, "seasonal_r2": 1 - float(self.examiner.seasonal.sum())}
        row |= {"weight": 0.0, "confirmed": False, "note": ""}
        return Entry(
            row, partial(self._confirm, trial), choices=(("roles", roles), *trial.choices) if roles else trial.choices
        )

    def _scores(self, fit: Outcome, charge: float | None) -> dict[str, Any]:
        terms = (fit.deviance, fit.unknowns + len(fit.r2), self._evidence.observations)
        error, memory = self._evidence.relative_error(fit.deviance), self.memory
        return {
            "forms": fit.forms,
            "equations": fit.equations,
            "parameters": fit.parameters,
            "length": fit.length,
            "bic": _scores.bic(*terms),
            "aicc": _scores.aicc(*terms),
            **({"qbic": _scores.bic(*terms, memory), "qaicc": _scores.aicc(*terms, memory)} if memory > 1 else {}),
            **(
                {}
                if charge is None
                else {"mml": _scores.mml(fit.deviance, fit.unknowns, fit.precision, charge, memory)}
            ),
            "mdl": error + self._cost_of_length * fit.length,
            "error": error,
            "r2": min(fit.r2),
            "errors": overall_kind(error_kinds(fit.proportional)),
        }

    def _start(self, trial: Trial) -> tuple[Problem, np.ndarray, np.ndarray]:
        problem = self._setting.problem(trial.derive().structure)
        z = problem.point(dict(zip(problem.unknowns, trial.fit.values, strict=True)))
        return problem, z, np.array(trial.fit.proportional)

    def _examine(self, trial: Trial) -> None:
        assert self.examiner is not None
        problem, z, proportional = self._start(trial)
        losses = self.examiner.losses(problem, refit(problem, z, proportional))
        self._losses[trial.key] = losses
        self._entries[trial.key].row["holdout_r2"] = 1 - float(losses.sum())

    def _confirm(self, trial: Trial) -> tuple[Model, dict[str, Any]]:
        problem, z, proportional = self._start(trial)
        seed = self._setting.seed
        # An exact fit has no better optimum, and a chaotic one would be lost by a rough look.
        exact = min(trial.fit.r2) > 1 - _EXACT
        rough = measure(problem, z, proportional)
        if not exact and trial.charge is None:
            rough = min(rough, estimate(problem, _SECOND_LOOK, seed + 1, [z]), key=lambda optimum: optimum.deviance)
        accurate = confirm(problem, rough.z, rough.proportional, exact)
        optimum = accurate if accurate.found else rough
        model = model_at(problem, optimum, seed, self._settings)
        note = "; ".join(model.notes) if accurate.found else f"with an accurate solver, {REASONS[accurate.status]}"
        fit = trial.fit.at(problem, optimum, general=trial.charge is not None)
        changes = self._scores(fit, trial.charge) | {"confirmed": accurate.found, "note": note}
        if accurate.found and self._evidence.censored.any():
            changes["r2"] = min(model.r2.values())  # the engine has its own stand-ins for censored values
        if self.examiner and not (self.refits and trial.key in self._losses):
            self._losses[trial.key] = self.examiner.losses(problem, optimum)
            changes["holdout_r2"] = 1 - float(self._losses[trial.key].sum())
        return model, changes
