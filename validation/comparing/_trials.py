"""All the models on one record."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...core import _scores
from ...core._messages import SimulationError, listing
from ...core._records import Record, experiments_in
from .._validity import UNSUITABLE
from ._entrants import Entrant, observations
from ._spin_up import find_spin_up

OBSERVATIONS = "observations"
_SCORES = {
    "rt2": _scores.rt2,
    "nash_sutcliffe": _scores.nash_sutcliffe,
    "kling_gupta": _scores.kling_gupta,
    "rmse": _scores.rmse,
    "bias": _scores.bias,
}
_MOST_DEPARTURES = 5


def _find_first_rows(record: Record, count: int) -> np.ndarray:
    """A mask of each experiment's `count` earliest rows."""
    return np.concatenate([np.argsort(frame.index.argsort()) < count for frame in experiments_in(record)])


class Trial:
    """The truth is the record's observations. If it has none, or a reference is named, it is that model's run.

    All models are scored on the same rows: those that each of them simulated, and that none started from.
    """

    def __init__(
        self,
        entrants: Mapping[str, Entrant],
        record: Record,
        outputs: Sequence[str],
        reference: str | None,
        usual: str,
        warmup: int,
    ) -> None:
        self.entrants, self.record, observed = entrants, record, observations(record, outputs).dropna(axis=1, how="all")
        self.against = reference or (OBSERVATIONS if observed.shape[1] else usual)
        if self.against != OBSERVATIONS and len(entrants) < 2:
            raise ValueError(
                f"The record has no values of {listing(outputs)}, and there is no other model to compare with."
            )
        if self.against == OBSERVATIONS and observed.count().max() < 2:
            raise ValueError(f"The record has only one value of {listing(observed)}, which cannot test a run.")
        spin_up = find_spin_up(own.model for own in entrants.values())
        self.runs = {name: own.run(record, warmup, spin_up) for name, own in entrants.items()}
        self.left_out, self.in_sample = 0, False
        if self.against == OBSERVATIONS:
            seen = np.any([own.was_fitted_to(observed) for own in entrants.values()], axis=0)
            self.in_sample = bool(observed[~seen].count().max() < 2)
            self.left_out = 0 if self.in_sample else int(seen.sum())
            truth = observed if self.in_sample else observed.mask(np.broadcast_to(seen[:, None], observed.shape))
        elif (values := self.runs[self.against].values) is not None:
            truth = values[list(outputs)]
        else:
            raise SimulationError(f"The reference, {self.against!r}, failed. {self.runs[self.against].failure}")
        finished = [run.prediction for run in self.runs.values() if run.prediction]
        truth = truth.mask(np.broadcast_to(_find_first_rows(record, warmup)[:, None], truth.shape))
        for run in finished:
            truth = truth.mask(run.used_for_start[truth.columns].to_numpy())
        simulated = np.array([run.values[truth.columns].notna() for run in finished]).reshape(-1, *truth.shape)
        self.truth = truth.where(simulated.all(axis=0))
        self.unsimulated_count = int((truth.notna() & self.truth.isna()).any(axis=1).sum())
        self._attempted_truth = truth.where(simulated.any(axis=0))

    def score_alone(self, name: str, output: str) -> tuple[float, float]:
        """A model's NSE on every row that it simulated; and the fraction of other models' rows that it skipped."""
        truth, values = self._attempted_truth[output], self.runs[name].values
        assert values is not None
        skipped_count = (truth.notna().to_numpy() & values[output].isna().to_numpy()).sum()
        return _scores.nash_sutcliffe(truth, values[output]), skipped_count / max(truth.count(), 1)

    @cached_property
    def validity(self) -> dict[str, pd.DataFrame]:
        found = {name: own.validity(self.record, self.runs[name]) for name, own in self.entrants.items()}
        return {name: table for name, table in found.items() if table is not None}

    @cached_property
    def table(self) -> pd.DataFrame:
        rows: dict[tuple[str, str], dict[str, Any]] = {}
        for name, entrant in self.entrants.items():
            run, classes = self.runs[name], self.validity.get(name)
            for output, truth in self.truth.items():
                scored = run.values is not None and name != self.against
                row = {key: score(truth, run.values[output]) if scored else math.nan for key, score in _SCORES.items()}  # type: ignore[index]
                row |= {
                    "training_rmse": entrant.training_scores.loc[output, "rmse"],
                    "size": entrant.size,
                    **entrant.criteria,
                }
                unsuitable = (
                    math.nan
                    if classes is None or truth.isna().all()
                    else (classes.iloc[:, -1] == UNSUITABLE).to_numpy()[truth.notna()].mean()
                )
                rows[name, output] = row | {"seconds": run.seconds, "unsuitable": unsuitable}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["model", "output"])

    def departures(self, name: str, tolerance: float) -> pd.DataFrame:
        """The worst stretches in which a model's error is twice what the tolerance allows, and beyond its noise."""
        rows, values = [], self.runs[name].values
        for output, truth in self.truth.sort_index().items() if values is not None else ():
            errors = (values.sort_index()[output] - truth.to_numpy()).dropna()  # type: ignore[union-attr]
            usual = np.nan_to_num(self.entrants[name].training_scores.loc[output, "rmse"]) * (
                self.against == OBSERVATIONS
            )
            far = np.flatnonzero(errors.abs() > max(2 * math.sqrt(tolerance) * truth.std(ddof=0), 3 * usual))
            for own in np.split(far, np.flatnonzero(np.diff(far) > 1 + len(errors) // 50) + 1) if len(far) else ():
                worst = own[errors.iloc[own].abs().to_numpy().argmax()]
                classes = (
                    self.validity[name].iloc[:, -1].loc[[errors.index[worst]]].max() if name in self.validity else None
                )
                rows.append((output, errors.index[own[0]], errors.index[own[-1]], errors.iloc[worst], classes))
        table = pd.DataFrame(rows, columns=["output", "start", "end", "error", "validity"])
        return table.sort_values("error", key=abs, ascending=False, ignore_index=True)[:_MOST_DEPARTURES]
