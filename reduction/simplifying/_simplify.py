"""Backward elimination of a model's parts."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from ...core._expression import names_in
from ...core._messages import as_names, check_option, check_share, counted, listing, suggestion
from ...core._ode import Model
from ...core._parallel import in_threads, with_progress, worker_count
from ...core._ranking import Entry, Ranking, Verdict
from ...core._records import Record, numeric_columns
from ...core._structure import STATIC
from ..reducing._emulating import USUAL_TOLERANCE
from ._changes import STEADY, Change
from ._judge import Judge, Trial

_AT_ONCE = 4  # of the most promising changes that are tried at each step


def simplify(
    model: Model,
    record: Record,
    *,
    outputs: Sequence[str] | None = None,
    against: str = "auto",
    tolerance: float | None = None,
    holdout: Record | None = None,
    keep: Sequence[str] = (),
    errors: str = "auto",
    workers: int | None = None,
    progress: bool | None = None,
) -> Ranking[Model]:
    """Drop the parts of a model that do not matter, and refit the rest.

    A process may be dropped, a variable or factor replaced by its mean, and a state set to its steady value.

    Parameters
    ----------
    record
        The drivers, and any observations. It should span the conditions in which the result will be used.
    outputs
        The variables to reproduce. By default those in the record or, if it has none, all the model's outputs.
    against
        "observations" ranks by BIC, and "model" by size among those within `tolerance` of the full model's run.
        "auto" is "observations" if the record has them and no tolerance is given.
    tolerance
        The largest squared error of an output, as a share of its variance. By default 1e-3.
    holdout
        Other drivers on which to test. Against the model, the tolerance holds for them too.
    keep
        Names of states, flows, drivers or parameters that must stay.

    Returns
    -------
    Ranking
        Its `effects` say how much each part matters.

    Examples
    --------
    >>> import pandas as pd, dynsift as ds
    >>> values = {"r": 0.5, "K": 600, "h": 1e-3}
    >>> model = ds.Model({"N": "r*N*(1 - N/K) - h*sqrt(N)"}, parameters=values, initial={"N": 10})
    >>> list(ds.simplify(model, pd.DataFrame(index=range(30))).best.parameters)
    ['r', 'K']
    """
    if not isinstance(model, Model) or model.kind == STATIC:
        raise TypeError("`simplify` takes a dynamic model made of equations. For any other simulator, see `reduce`.")
    check_option("against", against, ("auto", "observations", "model"))
    chosen, observed = _outputs(model, record, as_names(outputs))
    if against == "observations" and (tolerance is not None or not observed):
        raise ValueError(f"Against observations, the record needs {listing(chosen)}, and there is no `tolerance`.")
    if tolerance is not None:
        check_share("tolerance", tolerance, "a relative squared error")
    if against == "model" or not observed:
        tolerance = tolerance or USUAL_TOLERANCE
    kept = _kept(model, as_names(keep))
    judge = Judge(model, record, chosen, holdout, tolerance, errors)
    elimination = _Elimination(judge, kept, worker_count(workers))
    for _ in with_progress(iter(elimination.step, False), None, "Simplifying", progress):
        pass
    return _ranking(elimination, holdout is not None)


def _outputs(model: Model, record: Record, given: Sequence[str]) -> tuple[Sequence[str], bool]:
    """With whether the record has them all."""
    variables, columns = model.structure.variables, numeric_columns(record)
    for name in given:
        if name not in variables:
            raise ValueError(f"The model has no state or observation {name!r}. {suggestion(name, variables)}")
    seen = [name for name in given or model.outputs if model.structure.columns.get(name, name) in columns]
    chosen = given or seen or model.outputs
    if not chosen:
        raise ValueError("Every state is hidden. Name those to reproduce with `outputs`.")
    return [name for name in variables if name in chosen], len(seen) == len(chosen)


def _kept(model: Model, names: Sequence[str]) -> set[str]:
    structure = model.structure
    known = {label: path for path, label in structure.labels.items()} | {
        n: n for n in (*structure.names, *model.states)
    }
    for name in names:
        if name not in known:
            raise ValueError(f"`keep` names {name!r}, which is not in the model. {suggestion(name, known)}")
    return {known[name] for name in names}


class _Elimination:
    """Takes the least harmful change at each step. A change is tried again only when it looks among the best."""

    def __init__(self, judge: Judge, kept: set[str], threads: int) -> None:
        self.judge, self._kept, self._threads = judge, kept, threads
        self.current, self.trials = judge.full, {tuple(judge.full.problem.structure.lines): judge.full}
        self.alone: dict[Change, Trial] = {}
        self._harm = dict.fromkeys(judge.anatomy.changes(), -math.inf)

    def step(self) -> bool:
        """Whether a change was accepted."""
        waiting = sorted(self._harm, key=self._harm.__getitem__)
        at_once = _AT_ONCE if self.current.changes else len(waiting)
        while waiting:
            tried, waiting = self._tried(waiting[:at_once]), waiting[at_once:]
            if good := [trial for trial in tried if self.judge.accepts(trial, self.current)]:
                self.current = min(good, key=lambda trial: (round(self._harm[trial.changes[-1]], 2), trial.size))
                del self._harm[self.current.changes[-1]]
                return True
        return False

    def _tried(self, changes: Sequence[Change]) -> list[Trial]:
        found, tolerance = [], self.judge.tolerance
        results = in_threads(partial(self.judge.trial, self.current), changes, self._threads)
        for change, trial in zip(changes, results, strict=True):
            if trial is None or not self._keeps(trial):
                # A state may come to have a steady value once a process has gone.
                self._harm[change] = math.inf
                if change.kind != STEADY:
                    del self._harm[change]
                continue
            self._harm[change] = (trial.score - self.current.score) / (tolerance or 1)
            if not self.current.changes:
                self.alone[change] = trial
            key = tuple(trial.problem.structure.lines)
            if trial.optimum.found and (key not in self.trials or trial.score < self.trials[key].score):
                self.trials[key] = trial
            found.append(trial)
        return found

    def _keeps(self, trial: Trial) -> bool:
        structure, full = trial.problem.structure, self.judge.full.problem.structure
        present = {*structure.balances, *(name for name in structure.names if name not in full.balances)}
        return self._kept <= present


def _ranking(elimination: _Elimination, held_out: bool) -> Ranking[Model]:
    judge, tolerance = elimination.judge, elimination.judge.tolerance
    column = "qbic" if judge.memory > 1 else "bic"
    settings = {"verb": "simplify", "tolerance": tolerance}

    def standing(trial: Trial) -> tuple[Any, ...]:
        if not tolerance:
            return round(trial.score, 2), trial.size
        return (0, trial.size, trial.error) if trial.error <= tolerance else (1, (), trial.error)

    def entry(trial: Trial) -> Entry[Model]:
        states, parameters, length = trial.size
        row = {"changes": _described(judge, _effective(judge, trial)) or "none", "states": states}
        row |= {"parameters": parameters, "length": length, "error": trial.error}
        row |= {} if tolerance else {column: trial.score, "r2": 1 - trial.error}
        row |= {"holdout_r2": 1 - judge.held_out_error(trial.problem, trial.optimum)} if held_out else {}
        return Entry(row, lambda: (judge.model(trial, settings), {}))

    trials = sorted(elimination.trials.values(), key=standing)
    pick, full = trials[0], judge.full
    left = set(pick.problem.structure.names)
    effects = [
        {"part": judge.anatomy.describe(change), "change": change.kind, "error": trial.error}
        | ({} if tolerance else {f"{column}_change": trial.score - full.score})
        | {
            "matters": not judge.accepts(trial, full),
            "gone": change in pick.changes or not left >= set(names_in([change.part])),
        }
        for change, trial in sorted(elimination.alone.items(), key=lambda pair: -pair[1].score)
    ]
    remarks = (
        f"The full model has {counted(full.size[0], 'state')} and {counted(full.size[1], 'parameter')}. "
        f"Changes in the pick: {_described(judge, _effective(judge, pick)) or 'none'}.",
        f"Of {counted(len(effects), 'single change')}, {sum(bool(row['matters']) for row in effects)} matter; "
        "see .effects.",
    )
    rule = (
        f"fewest states and parameters within {tolerance:g} of the full model"
        if tolerance
        else f"lowest {column.upper()}"
    )
    shown = (
        "changes",
        "states",
        "parameters",
        *(["error"] if tolerance else [column, "r2"]),
        *["holdout_r2"] * held_out,
    )
    return Ranking(map(entry, trials), Verdict(rule, shown, remarks, tolerance, effects=tuple(effects)))


def _effective(judge: Judge, trial: Trial) -> list[Change]:
    """Without those that a later change made moot."""
    changes, lines = list(trial.changes), trial.problem.structure.lines
    for change in trial.changes:
        rest = [other for other in changes if other != change]
        if (variant := judge.anatomy.variant(rest)) and variant.structure.lines == lines:
            changes = rest
    return changes


def _described(judge: Judge, changes: Iterable[Change]) -> str:
    return "; ".join(sorted(f"{judge.anatomy.describe(change)} {change.kind}" for change in changes))
