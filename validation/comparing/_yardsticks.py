"""Black boxes from scikit-learn, fitted one row ahead and then run freely, as the models are."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core._messages import as_names, check_option
from ...core._records import Record, stacked
from ...core._samples import POINTWISE, Piece, Samples
from ...core._start import choose_starts
from ...reduction.varying._terms import shifted
from .._subjects import Prediction

NAMES = ("tree", "forest", "network")
_PAST_OUTPUTS, _PAST_INPUTS, _MEMORIES = 2, 3, (4, 16, 64)  # in rows
_MOST_ROWS = 20_000


def estimators(given: bool | Sequence[str] | Mapping[str, Any], seed: int) -> dict[str, Any]:
    if not given:
        return {}
    from sklearn.base import clone
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.neural_network import MLPRegressor
    from sklearn.tree import DecisionTreeRegressor

    if isinstance(given, Mapping):
        return {name: clone(estimator) for name, estimator in given.items()}
    usual = {
        "tree": DecisionTreeRegressor(min_samples_leaf=2, random_state=seed),
        "forest": RandomForestRegressor(50, random_state=seed),
        "network": MLPRegressor(
            hidden_layer_sizes=(16,), activation="tanh", solver="lbfgs", alpha=0.01, max_iter=300, random_state=seed
        ),
    }
    for name in (names := NAMES if given is True else as_names(given)):
        check_option("yardsticks", name, NAMES)
    return {name: usual[name] for name in names}


class Yardstick:
    """It sees the last outputs, unless they are mostly missing; and the drivers' last values and running means."""

    measured = True
    columns: Mapping[str, str] = {}

    def __init__(
        self, estimator: Any, training: Record, inputs: Sequence[str], outputs: Sequence[str], static: bool
    ) -> None:
        self.inputs, self.outputs, self.training, self.kind = (
            tuple(inputs),
            tuple(outputs),
            training,
            "static" if static else "",
        )
        pieces = self._read(training).pieces
        self._centre, self._spread = (
            measure(np.concatenate([p.outputs for p in pieces]), axis=0) for measure in (np.nanmean, np.nanstd)
        )
        self._spread[self._spread == 0] = 1.0
        targets = [(piece.outputs - self._centre) / self._spread for piece in pieces]
        pasts = np.vstack(
            [
                np.column_stack([shifted(y, lag) for lag in range(1, _PAST_OUTPUTS + 1) for y in own.T])
                for own in targets
            ]
        )
        y, x = np.vstack(targets), np.vstack(list(map(self._features, pieces)))
        seen = ~np.isnan(y).any(axis=1)
        self._recurrent = not static and (seen & ~np.isnan(pasts).any(axis=1)).sum() >= max(seen.sum() / 2, 5)
        if not (self._recurrent or inputs) or seen.sum() < 5:
            raise ValueError(
                "A yardstick needs five rows with every output, and either drivers or consecutive outputs."
            )
        self._x_centre, self._x_spread = x.mean(axis=0), np.where(x.std(axis=0) > 0, x.std(axis=0), 1.0)
        x = np.hstack([pasts[:, : pasts.shape[1] * self._recurrent], (x - self._x_centre) / self._x_spread])
        rows = np.flatnonzero(seen & ~np.isnan(x).any(axis=1))[-_MOST_ROWS:]
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # a network that has not quite converged
            self._estimator = estimator.fit(x[rows], y[rows] if y.shape[1] > 1 else y[rows, 0])

    def _read(self, record: Record) -> Samples:
        return Samples.from_record(
            record, inputs=self.inputs, outputs=self.outputs, interpolation=POINTWISE if self.kind else "linear"
        )

    def _features(self, piece: Piece) -> np.ndarray:
        if self.kind or not self.inputs:
            return piece.inputs
        recent = [shifted(u, lag, u[0]) for u in piece.inputs.T for lag in range(_PAST_INPUTS)]
        return np.column_stack([*recent, *(pd.DataFrame(piece.inputs).ewm(memory).mean() for memory in _MEMORIES)])

    @property
    def size(self) -> float:
        """Its weights, or the nodes of its trees."""
        own = self._estimator
        weights = [np.size(part) for key in ("coefs_", "intercepts_") for part in getattr(own, key, ())]
        return (
            sum([*weights, *(tree.node_count for tree in self._trees)]) or np.size(getattr(own, "coef_", ())) or np.nan
        )

    @property
    def _trees(self) -> list[Any]:
        kind = type(self._estimator).__name__
        members = {
            "DecisionTreeRegressor": [self._estimator],
            "RandomForestRegressor": getattr(self._estimator, "estimators_", []),
        }
        return [member.tree_ for member in members.get(kind, ())]

    def _predictor(self) -> Callable[[np.ndarray], Any]:
        """For one row. A forest's own `predict` spends milliseconds on checks."""
        if trees := self._trees:
            return lambda x: sum(tree.predict(x.astype(np.float32)).ravel() for tree in trees) / len(trees)
        return lambda x: np.ravel(self._estimator.predict(x))

    def predict(self, record: Record) -> Prediction:
        """If the record follows the training record, so do the running means of the drivers."""
        start = choose_starts(self._read(record), self._read(self.training), self.outputs)[0]
        follows = start.lead_in is not None and len(start.lead_in.times) == len(self.training)
        if self.kind or isinstance(record, list | tuple) or not follows:
            return self._simulate(record, 0)
        count = len(self.training)
        values, used, _ = self._simulate(pd.concat([self.training, stacked(record)]), count)
        return Prediction(values.iloc[count:], used.iloc[count:])

    def _simulate(self, record: Record, start: int) -> Prediction:
        """The run begins at the first observations from row `start` on. Earlier rows only warm the drivers' means."""
        samples, predict = self._read(record), self._predictor()
        run = np.full((len(samples.index), len(self.outputs)), np.nan)
        used = np.zeros(run.shape, bool)
        for piece in samples.pieces:
            x = (self._features(piece) - self._x_centre) / self._x_spread
            if self._recurrent:
                first = min(start, len(x) - 1) * piece.opens_experiment
                y = np.tile(
                    np.nan_to_num((piece.since(first).first_observed - self._centre) / self._spread), (len(x), 1)
                )
                first_rows = first + np.isnan(piece.outputs[first:]).argmin(axis=0)
                used[samples.positions(piece)[first_rows], np.arange(len(self.outputs))] = True
                for row in range(first + 1, len(x)):
                    pasts = [y[max(row - lag, first)] for lag in range(1, _PAST_OUTPUTS + 1)]
                    y[row] = predict(np.concatenate([*pasts, x[row]])[None]).clip(-1e6, 1e6)
            else:
                y = self._estimator.predict(x).reshape(len(x), -1)
            run[samples.positions(piece)] = y * self._spread + self._centre
        return Prediction(*(pd.DataFrame(table, samples.index, list(self.outputs)) for table in (run, used)))
