"""The run at the baseline that brings a simulator to the operating point of its reduction."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core._model import BaseModel
from ...core._ode import Model
from ...core._records import Record, elapsed, experiments_in, shaped_like, stacked, time_index
from ...core._simulator import Simulator
from ...core._start import Rule
from .._subjects import Prediction

_CONTINUOUS_ROWS = 256
_STEP_FRACTION = 1e-6  # of the record's first spacing, over which an interpolated input leaves the baseline


class SpinUp(NamedTuple):
    baseline: Mapping[str, float]
    duration: float

    def applies_to(self, model: Any, record: Record, warmup: int) -> bool:
        """Whether the model would otherwise start from an initial state of its own."""
        if isinstance(model, Simulator):
            return bool(model.inputs)
        if not (isinstance(model, Model) and model.states and model.inputs) or model._starts_at_origin:
            return False
        return all(start.rule is Rule.DEFAULT for start in model._choose_starts(model._read(record), {}, warmup))

    def predict(self, model: Model | Simulator, record: Record) -> Prediction:
        columns = model.columns if isinstance(model, Model) else {}
        baseline = {columns.get(name, name): level for name, level in self.baseline.items()}
        inputs = [columns.get(name, name) for name in model.inputs]
        step = model.conditions.get("dt") if isinstance(model, Model) or not model.any_times else None
        runs = [
            self._run_experiment(lambda rows: model.simulate(rows, model.initial), frame, inputs, baseline, step)
            for frame in experiments_in(record)
        ]
        values = stacked(shaped_like(record, runs))[list(model.outputs)].rename(columns=dict(columns))
        start = f"The run starts from {Rule.OPERATING_POINT.value}."
        return Prediction(values, pd.DataFrame(False, values.index, values.columns), start)

    def _run_experiment(
        self,
        simulate: Callable[[pd.DataFrame], pd.DataFrame],
        frame: pd.DataFrame,
        inputs: list[str],
        baseline: Mapping[str, float],
        step: float | None,
    ) -> pd.DataFrame:
        index = time_index(frame)
        offsets = elapsed(index, first := index.min())
        if step:
            lead = step * np.arange(-math.ceil(self.duration / step - 1e-9), 0)
        else:
            spacing = min(offsets[offsets > 0].min(initial=math.inf), self.duration / _CONTINUOUS_ROWS)
            lead = np.append(np.linspace(-self.duration, 0, _CONTINUOUS_ROWS + 1)[:-1], -_STEP_FRACTION * spacing)
        if isinstance(first, pd.Timestamp):
            times = (first + pd.to_timedelta(lead * 86_400e6, "us").round("us")).append(index).rename(index.name)
        else:  # `reduce` never ran the simulator before time 0
            times = pd.Index(max(first, -lead[0]) + np.r_[lead, offsets], name=index.name)
        drivers = frame.filter(inputs)
        levels = {name: baseline.get(name, own.iloc[offsets.argmin()]) for name, own in drivers.items()}
        rows = pd.concat([pd.DataFrame(levels, range(len(lead))), drivers]).set_axis(times)
        return simulate(rows).iloc[len(lead) :].set_axis(frame.index)


def find_spin_up(models: Iterable[Any]) -> SpinUp | None:
    """That of the first reduction among `models`. None if there is none, or if its simulator starts steady."""
    for model in models:
        fit = model.fit if isinstance(model, BaseModel) and model.inputs and not model.measured else None
        if fit and fit.settings.get("verb") == "reduce":
            # Recorded runs and saved formats 1 to 6 state neither. Their longest experiment is about as long.
            longest = max(float(np.ptp(piece.times)) for piece in fit.samples.pieces)
            duration = float(fit.settings.get("spin_up", longest))
            return SpinUp(fit.settings.get("baseline", model.conditions["baseline"]), duration) if duration else None
    return None
