"""A model's runs, and their scores."""

import math
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core import _scores
from ...core._messages import SimulationError
from ...core._model import BaseModel
from ...core._ode import Model
from ...core._records import Record, experiments_in, stacked
from ...core._samples import Samples
from ...core._simulator import Simulator
from ...reduction.transfer._function import TransferFunction
from ...reduction.transfer._matrix import TransferMatrix
from ...reduction.varying._model import VaryingModel
from .._subjects import Prediction, predict
from .._validity import classes, envelope_for
from ._spin_up import SpinUp
from ._yardsticks import Yardstick


class Run(NamedTuple):
    prediction: Prediction | None
    seconds: float
    failure: str = ""

    @property
    def values(self) -> pd.DataFrame | None:
        return self.prediction.values if self.prediction else None


class Entrant:
    """Its inputs and outputs are under the record's names."""

    def __init__(self, model: Any) -> None:
        self.model: Any = model if isinstance(model, BaseModel | VaryingModel | Yardstick) else Simulator(model)
        names = getattr(self.model, "columns", {})
        self.inputs, self.outputs = (
            [names.get(name, name) for name in own] for own in (self.model.inputs, self.model.outputs)
        )
        self.measured, self.yardstick = getattr(self.model, "measured", False), isinstance(model, Yardstick)

    @property
    def size(self) -> float:
        """Parameters; unknown for a simulator, which counts as the largest."""
        model = self.model
        if isinstance(model, TransferFunction | TransferMatrix):
            return sum(
                row.parts.dynamics.size
                + len(row.parts.nonlinearity.structure.parameters if row.parts.nonlinearity else ())
                for row in model.rows.values()
            )
        if isinstance(model, VaryingModel):
            return len(model.terms.parameters) + int(np.count_nonzero(list(model.nvr.values())))
        return len(model.parameters) if isinstance(model, Model) else model.size if self.yardstick else math.nan

    def run(self, record: Record, warmup: int, spin_up: SpinUp | None) -> Run:
        """A quick run is timed again, without what it set up on first use."""
        for _ in range(2):
            began = time.perf_counter()
            try:
                prediction = self._predict(record, warmup, spin_up)
            except SimulationError as error:
                return Run(None, math.nan, str(error))
            if (seconds := time.perf_counter() - began) > 0.5 and not isinstance(self.model, BaseModel):
                break
        return Run(prediction, seconds)

    def _predict(self, record: Record, warmup: int, spin_up: SpinUp | None) -> Prediction:
        if spin_up and spin_up.applies_to(self.model, record, warmup):
            return spin_up.predict(self.model, record)
        return self.model.predict(record) if self.yardstick else predict(self.model, record, warmup)

    @cached_property
    def training_scores(self) -> pd.DataFrame:
        """By output. They are NaN unless it was fitted to measurements."""
        if not self.measured:
            return pd.DataFrame(math.nan, self.outputs, ["r2", "rmse"])
        run = (
            self.model.predict(self.model.training).values if self.yardstick else getattr(self.model, "segments", None)
        )
        run = (self.model.fitted if run is None else run).rename(columns=dict(self.model.columns))
        observed = (
            stacked(self.model.training).reindex(run.index)
            if isinstance(self.model, VaryingModel)
            else stacked(self.model.training)
        )
        return _scores.skill(observed.reset_index(drop=True), run.reset_index(drop=True)).reindex(self.outputs)

    def was_fitted_to(self, observed: pd.DataFrame) -> np.ndarray:
        """The rows whose time and observations are also in the training record."""
        seen = np.zeros(len(observed), bool)
        for frame in experiments_in(self.model.training) if self.measured else ():
            names = [name for name in observed if name in frame]
            known = frame[names].dropna(how="all").reset_index(names="time_")
            own = observed[names].set_axis(observed.index.get_level_values(-1)).reset_index(names="time_")
            if names and known["time_"].dtype.kind == own["time_"].dtype.kind:
                seen |= (
                    pd.util.hash_pandas_object(own, index=False)
                    .isin(pd.util.hash_pandas_object(known, index=False))
                    .to_numpy()
                )
        return seen

    def validity(self, record: Record, run: Run) -> pd.DataFrame | None:
        envelope = envelope_for(self.model)
        return None if envelope is None or run.values is None else classes(self.model, envelope, record, run.values)

    @property
    def criteria(self) -> dict[str, float]:
        fit = getattr(self.model, "fit", None) if self.measured else None
        return {"aicc": fit.aicc if fit else math.nan, "bic": fit.bic if fit else math.nan}


def observations(record: Record, outputs: Sequence[str]) -> pd.DataFrame:
    return Samples.from_record(record, inputs=(), outputs=outputs, interpolation="none").record
