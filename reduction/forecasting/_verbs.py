"""Forecasting, and filling gaps."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core._alignment import align_time_column
from ...core._messages import check_whole, counted, listing
from ...core._ode import Model
from ...core._ranking import Ranking
from ...core._records import Record, column_names, elapsed, experiments_in, shaped_like, time_index
from ...core._samples import Samples
from ...core._start import choose_starts
from ...core._structure import STATIC
from ...core._task import as_numbers
from ..recursive._blocks import usual_span
from ..transfer._function import TransferFunction
from ..transfer._matrix import TransferMatrix
from ..varying._model import VaryingModel
from ._filter import Filter
from ._result import MAX_LEAD, Assimilated, Forecast, gathered

MAX_HORIZON = 1_000_000


def forecast(
    model: Any,
    record: Record | None = None,
    *,
    lead: int = 1,
    horizon: int = 0,
    noise: bool = True,
    initial: Mapping[str, float] | None = None,
    size: int = 256,
    seed: int = 0,
) -> Forecast:
    """Forecast each row of a record from the observations before it, and the drivers up to it.

    Transfer functions and models from `track` use the Kalman filter, and equations its ensemble form.

    Parameters
    ----------
    model
        Any model, or a ranking, whose best is used.
    record
        By default, the training record. Rows with drivers and no observations are forecasts of the future.
        If it carries on from the training record, so does the filter.
    lead
        How many rows earlier each forecast is made. With 0 it is the estimate once the row has been seen.
    horizon
        Rows to add after the last. A model with drivers can go only as far as its delay.
    noise
        Whether the bands are for observations, or only for the underlying values.
    initial, size, seed
        For equations: any states that are known in the first row, the number of members, and their seed.

    Examples
    --------
    >>> import dynsift as ds
    >>> trend = ds.track(ds.example("us_census"))
    >>> low, high = ds.forecast(trend, horizon=1).quantiles([0.025, 0.975]).loc[2010]
    >>> low < 308.7 < high  # the count in 2010
    True
    """
    lead, horizon = check_whole("lead", lead, 0, MAX_LEAD), check_whole("horizon", horizon, 0, MAX_HORIZON)
    model, record, method = _prepared(model, record, noise, initial, size, seed)
    if horizon > method.foresight:
        raise ValueError(
            f"The model can see {counted(int(method.foresight), 'row')} beyond its last input, not {horizon:,}. "
            f"In place of `horizon`, add rows to the record with the future values of {listing(model.inputs)}."
        )
    if horizon:
        held = [method.columns.get(name, name) for name in model.inputs]
        frames = [_extended(frame, horizon, held) for frame in experiments_in(record)]
        record = shaped_like(record, frames)
    samples = method.read(record)
    if earlier := None if initial else _preceding(model, record, samples):
        samples = earlier.with_record(record, method.columns)
    return Forecast(method, samples, lead, earlier)


def fill_gaps(
    model: Any,
    record: Record | None = None,
    *,
    noise: bool = True,
    initial: Mapping[str, float] | None = None,
    size: int = 256,
    seed: int = 0,
) -> Assimilated:
    """Estimate a record's missing outputs, and any hidden states, from the observations on both sides.

    The result's `mean` is the filled record, and `quantiles` gives its intervals. Observed values stay as they are,
    unless `noise` is False. The options are those of `forecast`.

    Examples
    --------
    >>> import dynsift as ds
    >>> census = ds.example("us_census")
    >>> gappy = census.mask(census.index.to_series() == 1900, axis=0)
    >>> filled = ds.fill_gaps(ds.track(gappy)).mean
    >>> bool(abs(filled - census).loc[1900, "population"] < 2)
    True
    """
    _, record, method = _prepared(model, record, noise, initial, size, seed)
    samples = method.read(record)
    layers = gathered(samples, lambda piece: method.smooth(samples.alone(piece)))
    if noise:
        known = samples.record[list(method.outputs)].reindex(columns=list(method.variables))
        layers = method.certain(layers, known.to_numpy())
    return Assimilated(method, samples, layers, f"Gaps in {', '.join(method.outputs)} filled")


def _prepared(
    model: Any, record: Record | None, noisy: bool, initial: Mapping[str, float] | None, size: int, seed: int
) -> tuple[Any, Record, Filter]:
    model, starts = model.best if isinstance(model, Ranking) else model, as_numbers("initial", initial)
    size, seed = check_whole("size", size, 16, 100_000), check_whole("seed", seed, 0)
    if not isinstance(model, Model | TransferFunction | TransferMatrix | VaryingModel):
        raise TypeError(
            f"A {type(model).__name__} has no state to correct. Give a model, as from `identify` or `reduce`."
        )
    if record is None and not model.measured:
        raise ValueError("This model was not fitted to measurements, so give it a record.")
    record, columns = model.training if record is None else record, model.columns
    record = align_time_column(record, columns)
    wanted, present = [columns.get(name, name) for name in model.outputs], column_names(record)
    if not set(wanted) & set(present) and set(present) - {columns.get(name, name) for name in model.inputs}:
        raise ValueError(f"The record has no column {listing(wanted)} to learn from; it has {listing(present)}.")
    if isinstance(model, Model):
        from ._equations import EnsembleFilter, MemberFilter

        if model.kind == STATIC:
            return model, record, MemberFilter(model, size, noisy, seed)
        return model, record, EnsembleFilter(model, record, size, noisy, seed, starts)
    if starts:
        raise ValueError("`initial` is for equations. The filter estimates a linear model's state from the record.")
    if isinstance(model, VaryingModel):
        from ._varying import FeedbackFilter, VaryingFilter

        return model, record, (FeedbackFilter if model.terms.feedback else VaryingFilter)(model, record, noisy)
    from ._transfer import TransferFilter

    return model, record, TransferFilter(model, record, noisy)


def _preceding(model: Any, record: Record, samples: Samples) -> Samples | None:
    """The rows of the training record that the filter passes through before this one, if this one continues it."""
    if not model.measured or getattr(model, "kind", None) == STATIC:
        return None
    if isinstance(model, VaryingModel):
        training = model.layout.samples
        # With no dynamics, its state is its parameters, which need no drivers to cross a gap.
        clock = samples if model.terms.dynamic else samples.without_inputs()
        start = choose_starts(clock, training, ["parameters", *model.outputs * model.terms.dynamic])[0]
    else:
        training, start = model.fit.samples.uncut, model._choose_starts(samples, {}, 0)[0]
    if start.lead_in is None or len(samples.frames) > 1:
        return None
    # A chaotic record's segments lie within the pieces of the whole, all of which the filter can use.
    time = start.lead_in.times[-1] - (samples.measure_time_to(training.origin) or 0.0)
    piece = max((own for own in training.pieces if own.times[0] <= time), key=lambda own: own.times[0])
    last = training.alone(piece.part(0, int(np.abs(piece.times - time).argmin()) + 1))
    # A search reads the drivers of all its candidates.
    return last if last.inputs == samples.inputs else replace(last, inputs=samples.inputs).with_record(last.frames[0])


def _extended(frame: pd.DataFrame, rows: int, held: list[str]) -> pd.DataFrame:
    """With later rows at the usual step, or the calendar's. Inputs keep their last values, which have no effect yet."""
    index, times = frame.index.sort_values(), time_index(frame).sort_values()
    if len(index) < 2:
        raise ValueError("The record has too few rows to have a time step, so `horizon` cannot extend it.")
    if isinstance(index, pd.PeriodIndex):
        later = pd.period_range(index[-1] + 1, periods=rows)
    elif isinstance(times, pd.DatetimeIndex):
        usual = pd.Timedelta(days=usual_span(np.diff(elapsed(times, times[0])))).round("s")
        later = pd.date_range(
            times[-1], periods=rows + 1, freq=pd.DatetimeIndex(times[-12:], freq="infer").freq or usual
        )[1:]
        frame = frame.set_axis(time_index(frame))
    else:
        step = usual_span(np.diff(times.to_numpy(float))) * (pd.Timedelta(days=1) if index.dtype.kind == "m" else 1)
        later = index[-1] + pd.Index(np.arange(1, rows + 1)) * (
            int(step) if index.dtype.kind in "iu" and step % 1 == 0 else step
        )
    added = pd.DataFrame(frame.sort_index().filter(held).ffill().iloc[-1].to_dict(), later.rename(index.name))
    return pd.concat([frame, added])
