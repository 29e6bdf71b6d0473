"""Free runs over periods that a fit did not see, scored beside the seasonal mean."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core import _scores
from ..core._messages import SimulationError
from ..core._records import Record
from ..core._samples import POINTWISE, Samples
from ..core._seasons import seasonal_mean
from ..core._start import choose_starts, mask_start_observations
from ..core._summary import error_kinds
from ..core.engine._estimation import refit
from ..core.engine._evidence import Evidence
from ..core.engine._problem import Optimum, Problem
from ..core.engine._results import model_at

_MOST_FOLDS = 5
_STRETCHES, _DRAWS = 16, 4000


class Fold(NamedTuple):
    training: Evidence
    held_out: Samples

    def find_scorable(self) -> np.ndarray:
        """The held-out observations by (row, output); NaN where a run cannot reach one, or may start from it.

        They are the same for every candidate, so that all are scored on the same rows.
        """
        samples = self.held_out
        states = () if samples.interpolation == POINTWISE else samples.outputs
        observed = mask_start_observations(samples, choose_starts(samples, self.training.samples, states))
        return np.where(self.find_simulated_rows()[:, None], observed, np.nan)

    def find_simulated_rows(self) -> np.ndarray:
        simulated = np.zeros(len(self.held_out.index), bool)
        for piece in self.held_out.pieces:
            simulated[self.held_out.positions(piece)] = True
        return simulated


def given_fold(evidence: Evidence, holdout: Record, columns: Mapping[str, str]) -> Fold:
    held_out = evidence.samples.with_record(holdout, columns)
    ours, theirs = (_observed_rows(samples) for samples in (evidence.samples, held_out))
    fold = Fold(evidence, held_out)
    if len(theirs) < 2:
        raise ValueError(f"`holdout` has under two observations of {', '.join(held_out.outputs)}.")
    if theirs.isin(ours).mean() > 0.5:
        raise ValueError(
            "Most of `holdout` is also in the record, so it would test nothing. Leave it out of the record."
        )
    if np.isnan(fold.find_scorable()).all():
        raise ValueError("`holdout` has no observation after those that its runs start from. Give longer periods.")
    return fold


def folds_of(evidence: Evidence) -> list[Fold]:
    """Each period is held out in turn; if there are many, with its neighbours."""
    samples, folds = evidence.samples, []
    for block in np.array_split(range(len(samples.frames)), min(len(samples.frames), _MOST_FOLDS)):
        inside = samples.with_record([frame for k, frame in enumerate(samples.frames) if k not in block])
        with contextlib.suppress(ValueError):  # the rest has nothing to fit
            training = evidence.of(inside)
            folds.append(Fold(training, samples.with_record([samples.frames[k] for k in block])))
    return [fold for fold in folds if not np.isnan(fold.find_scorable()).all()]


def _observed_rows(samples: Samples) -> pd.Series:
    rows = pd.DataFrame(samples.observed, np.concatenate([piece.times for piece in samples.pieces]))
    return pd.util.hash_pandas_object(rows.dropna(how="all"))


class Examiner:
    """Scores every candidate on one scale: that of the error model `proportional`."""

    def __init__(self, folds: Sequence[Fold], proportional: Sequence[bool]) -> None:
        self._folds, self.kinds = folds, error_kinds(np.array(proportional))
        self._outputs, self._limits = folds[0].held_out.outputs, folds[0].training.named_limits
        self._observed = np.concatenate([fold.find_scorable() for fold in folds])
        self._trained = np.concatenate([fold.training.samples.observed for fold in folds])
        self.unsimulated_count = sum(
            int(fold.held_out.record[list(self._outputs)].notna().any(axis=1)[~fold.find_simulated_rows()].sum())
            for fold in folds
        )
        usual = [
            [seasonal_mean(fold.training.samples, fold.held_out, name, kind, self._limits.get(name)) for fold in folds]
            for name, kind in zip(self._outputs, self.kinds, strict=True)
        ]
        self.seasonal = self._losses(np.column_stack([np.concatenate(parts) for parts in usual]))

    def losses(self, problem: Problem, optimum: Optimum) -> np.ndarray:
        """For each held-out time, its share of 1 - R2. They are infinite if a run fails."""
        runs = []
        for training, held_out in self._folds:
            own, fitted = problem, optimum
            if training is not problem.evidence:
                own = Problem(problem.structure, training)
                values = problem.named_values(optimum.z)
                hidden = {state: values[problem.unknowns[len(problem.names) + k]] for k, state in _hidden(problem)}
                start = own.point({name: values[name] for name in problem.names}, hidden)
                fitted = refit(own, start, optimum.proportional)
            try:
                if own.shortfall or not fitted.found:
                    raise SimulationError
                model = model_at(own, fitted, 0, {}, for_draws=False)
                simulated = model._run_freely(held_out).simulated
                values, was_run = simulated[list(self._outputs)].to_numpy(), simulated.notna().any(axis=1).to_numpy()
                # An output that is undefined in a row that was run is infinitely wrong there.
                runs.append(np.where(np.isnan(values) & was_run[:, None], math.inf, values))
            except SimulationError:
                return np.full(len(self.seasonal), math.inf)
        return self._losses(np.concatenate(runs))

    def _losses(self, simulated: np.ndarray) -> np.ndarray:
        """A row with no prediction has the loss of the observations' mean, which is no skill."""
        shares = []
        for k, (name, kind) in enumerate(zip(self._outputs, self.kinds, strict=True)):
            limit = self._limits.get(name)
            seen, run = _scores.comparable(self._observed[:, k], simulated[:, k], kind, limit)
            if count := np.count_nonzero(~np.isnan(seen)):
                trained = _scores.comparable(self._trained[:, k], self._trained[:, k], kind, limit)[0]
                variance = np.nanvar(seen) or np.nanvar(trained) or 1.0
                with np.errstate(all="ignore"):
                    errors = (seen - np.where(np.isnan(run), np.nanmean(seen), run)) ** 2
                    shares.append(np.where(np.isnan(seen), 0.0, errors) / (count * variance))
        return np.mean(shares, axis=0)[~np.isnan(self._observed).all(axis=1)]


def _hidden(problem: Problem) -> list[tuple[int, str]]:
    return [(k, state) for k, state in enumerate(problem.structure.states) if state in problem.structure.hidden]


def indistinguishable(losses: np.ndarray, best: np.ndarray) -> bool:
    """Whether they exceed the best by under a standard error of the paired differences, or under 2 in deviance."""
    if not np.isfinite(losses.sum() + best.sum()):
        return False
    excess = losses - best
    error = excess.std() * math.sqrt(len(excess) * _scores.correlation_time(excess - excess.mean()))
    return bool(excess.sum() <= max(error, 2 * best.mean()))


def chances_of_being_best(losses: Sequence[np.ndarray]) -> np.ndarray:
    """By a Bayesian bootstrap of stretches of the held-out time (Rubin 1981)."""
    starts = np.unique(np.linspace(0, len(losses[0]), _STRETCHES, endpoint=False).astype(int))
    totals = np.add.reduceat(np.minimum(losses, 1e100), starts, axis=1)
    emphases = np.random.default_rng(0).exponential(size=(_DRAWS, len(starts)))
    return np.bincount((emphases @ totals.T).argmin(axis=1), minlength=len(losses)) / _DRAWS
