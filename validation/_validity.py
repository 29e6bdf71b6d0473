"""Whether a run stays where the training record has been."""

from typing import Any

import numpy as np
import pandas as pd

from ..core._ranking import Ranking
from ..core._records import Record, stacked, unused_name
from ..core._samples import Samples
from ..core._summary import envelope_of
from ._subjects import is_static, predict

SUITABLE, MARGINAL, UNSUITABLE = CLASSES = ("suitable", "marginal", "unsuitable")
OVERALL = "overall"


def validity(model: Any, record: Record | None = None) -> pd.DataFrame:
    """Class each row of a run by the envelope of the model's training record (Busby's BIOCLIM, as in Skidmore 2002).

    A value is "suitable" between the 5th and 95th percentiles, "marginal" within the range, and else "unsuitable".
    There is a column for each driver, one for each simulated output, and "overall" for the worst of them. A row that
    was not simulated has no overall class.

    Examples
    --------
    >>> import dynsift as ds
    >>> early, late = ds.split(ds.example("us_census"), at=1950)
    >>> set(ds.validity(ds.discover(early, "population"), late)["overall"])
    {'unsuitable'}
    """
    model = model.best if isinstance(model, Ranking) else model
    if (envelope := envelope_for(model)) is None:
        raise ValueError("Only a fitted model has a training record to be judged by.")
    record = model.training if record is None else record
    return classes(model, envelope, record, predict(model, record).values)


def envelope_for(model: Any) -> pd.DataFrame | None:
    """Of the model's own drivers and outputs, under the record's names."""
    if not (getattr(model, "fit", None) or getattr(model, "measured", False)):
        return None
    if ranges := getattr(model, "valid_range", None):  # a reduction holds as far as it was tested
        rows = {name: (low, low, high, high) for name, (low, high) in ranges.items()}
        return pd.DataFrame.from_dict(rows, orient="index", columns=["min", "5%", "95%", "max"])
    training = stacked(model.training)
    names = dict.fromkeys(model.columns.get(name, name) for name in (*model.inputs, *model.outputs))
    return envelope_of(training[[name for name in names if name in training and training[name].notna().any()]])


def classes(model: Any, envelope: pd.DataFrame, record: Record, run: pd.DataFrame) -> pd.DataFrame:
    """`run` has the record's names. Between its samples, a driver is taken as the model takes it."""
    drivers = [name for name in envelope.index if name not in run]
    how = "none" if is_static(model) else getattr(model, "interpolation", "hold")
    samples, values = (
        Samples.from_record(record, inputs=drivers, outputs=(), interpolation=how),
        np.full((len(run), len(drivers)), np.nan),
    )
    for piece in samples.pieces:
        values[samples.positions(piece)] = piece.inputs
    values = run.assign(**dict(zip(drivers, values.T, strict=True)))[envelope.index].to_numpy()
    low, inner_low, inner_high, high = envelope.to_numpy().T
    slack = 1e-6 * (high - low) + 1e-12 * np.abs(high)
    codes = np.select(
        [
            (values < low - slack) | (values > high + slack),
            (values < inner_low - slack) | (values > inner_high + slack),
        ],
        [2, 1],
        0,
    )
    codes[np.isnan(values)] = -1
    overall = np.where(run.isna().all(axis=1), -1, codes.max(axis=1))
    columns = dict(zip(envelope.index, codes.T, strict=True)) | {unused_name(OVERALL, envelope.index): overall}
    return pd.DataFrame(
        {name: pd.Categorical.from_codes(own, CLASSES, ordered=True) for name, own in columns.items()}, run.index
    )
