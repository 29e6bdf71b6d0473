"""What the verbs here need to know of any model or simulator."""

from typing import Any, NamedTuple

import pandas as pd

from ..core._model import BaseModel
from ..core._records import Record, stacked
from ..core._simulator import Simulator
from ..core._start import describe_starts
from ..core._structure import STATIC
from ..reduction.varying._model import VaryingModel


def is_static(model: Any) -> bool:
    return getattr(model, "kind", None) == STATIC


def record_for(model: Any, record: Record | None) -> Record:
    """By default the training record; or a single row, for a static model that has none."""
    if isinstance(model, VaryingModel):
        raise TypeError("A model from `track` has no fixed parameters to draw. Its spread is that of `forecast`.")
    if record is not None:
        return record
    if isinstance(model, BaseModel) and model.fit:
        return model.training
    if is_static(model):
        return pd.DataFrame(index=pd.RangeIndex(1, name="row"))
    raise ValueError("Give a record with the times to run over, and any drivers.")


class Prediction(NamedTuple):
    """A free run. Both tables have a column for each output, under the record's name."""

    values: pd.DataFrame
    used_for_start: pd.DataFrame  # whether the run read this observation, which then cannot test it
    start: str = ""  # a sentence that names the rule


def predict(model: Any, record: Record, warmup: int = 0) -> Prediction:
    if isinstance(model, BaseModel):
        run, outputs, columns = model._run_freely(model._read(record), None, warmup), list(model.outputs), model.columns
        used = run.samples.record[outputs].notna() & run.scorable[outputs].isna().to_numpy()
        values, used = (table.rename(columns=dict(columns)) for table in (run.simulated[outputs], used))
        return Prediction(values, used, describe_starts(run.samples, run.starts))
    values = _frozen_run(model, record) if isinstance(model, VaryingModel) else Simulator(model).simulate(record)
    return Prediction(values, pd.DataFrame(False, values.index, values.columns))


def _frozen_run(model: VaryingModel, record: Record) -> pd.DataFrame:
    """Over its own rows, the fit. Beyond them, a forecast that sees no more observations."""
    from ..reduction.forecasting._verbs import forecast

    frame, run = stacked(record), model.fitted
    drivers = stacked(model.training)[list(model.inputs)]
    ours, theirs = drivers.align(frame, join="inner")
    if (differs := (ours - theirs).abs() > 1e-9 * ours.abs()).any(axis=None):
        raise ValueError(
            f"At {differs.any(axis=1).idxmax()}, the record's drivers are not those that the model from `track` was "
            "fitted to. Its parameters depend on time, so test it on times after its training record."
        )
    if len(later := frame[~frame.index.isin(run.index)]):
        run = pd.concat([run, forecast(model, later.assign(**dict.fromkeys(model.outputs, float("nan")))).mean])
    return run.reindex(frame.index)
