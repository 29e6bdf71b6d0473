"""What `track` settles before it tunes: the cycles, and the transfer function to depart from."""

import contextlib
import dataclasses
import math
from typing import Any

import numpy as np
import pandas as pd

from ...core._messages import FitError, check_option, check_positive
from ...core._records import DAYS_IN_YEAR
from ...core._samples import Samples
from ..recursive._blocks import CONSTANT, Clock
from ..recursive._filtering import Pass, Undetermined
from ._layout import Layout
from ._terms import Terms
from ._tuning import tune
lazy from ..transfer._function import TransferFunction

_CALENDAR = {"year": DAYS_IN_YEAR, "week": 7.0, "day": 1.0}
_MOST_HARMONICS = 6
_PLAIN_HARMONIC = 14.0  # chi-square, at p = 0.001
_STRETCHES, _SHORTEST_STRETCH = 6, 40


def periods_in(given: Any, samples: Samples, clock: Clock) -> list[float]:
    periods = []
    for period in given if isinstance(given, list | tuple | np.ndarray) else [given]:
        if isinstance(period, str):
            check_option("periods", period, tuple(_CALENDAR))
            if not isinstance(samples.origin, pd.Timestamp):
                raise ValueError(f"The record has no dates, so give the length of a {period} in its own unit of time.")
        periods.append(_CALENDAR[period] if isinstance(period, str) else check_positive("periods", period))
        if periods[-1] > (span := np.ptp(samples.pieces[0].times) + clock.step) * 1.01:
            raise ValueError(f"The record is too short for a period of {periods[-1]:g}: it spans only {span:g}.")
    return periods


def count_harmonics(terms: Terms, period: float, samples: Samples) -> int:
    """Up to the last that stands out when all have constant amplitudes."""
    count = np.count_nonzero(~np.isnan(samples.observed[:, 0]))
    most = min(_MOST_HARMONICS, int(period / (2.1 * terms.clock.spacing)), int(count) // 8)
    if most < 2:
        return 1
    layout = Layout(terms.with_periods([period], most).with_walks(CONSTANT), samples)
    try:
        fit = Pass(system := layout.system(tune(layout, {}, (0, 0))[0]), layout.y)
    except Undetermined:
        return 1
    values, root = fit.unknowns()
    scores = values**2 / (root**2).sum(axis=1) / fit.variance
    totals = [scores[np.isin(system.births[:, 1], layout.groups[term].states)].sum() for term in layout.terms.cycles]
    return int(np.flatnonzero(np.array(totals) > _PLAIN_HARMONIC).max(initial=0)) + 1


def with_transfer(terms: Terms, samples: Samples, order: Any, continuous: bool | None) -> Terms:
    from ..transfer._function import TransferFunction

    model = order if isinstance(order, TransferFunction) else _typical_model(samples, order, continuous)
    if model.parts.reading.sampling == "mean":
        raise ValueError("A model of period means cannot be tracked. Identify it with sampling='point'.")
    return dataclasses.replace(terms, transfer=TransferFunction.of(dataclasses.replace(model.parts, openings=())))


def _typical_model(samples: Samples, order: Any, continuous: bool | None) -> TransferFunction:
    """That of the whole record, unless its stretches are much quicker: a drift can pass for a slow pole."""
    from ..identifying._verb import identify

    def slowest(model: TransferFunction) -> float:
        return 1 / max(-model.parts.dynamics.rates.real.max(initial=-math.inf), 1e-300)

    (output, *inputs), record = samples.outputs, samples.record.sort_index()
    options = {"output": output, "inputs": inputs, "order": order, "continuous": continuous, "noise": (0, 0)}
    whole, local = identify(record, **options).best, []
    count = min(_STRETCHES, int(record[output].count()) // _SHORTEST_STRETCH)
    for rows in np.array_split(np.arange(len(record)), count) if count > 1 else ():
        with contextlib.suppress(ValueError, FitError):
            local.append(identify(record.iloc[rows], **options).best)
    middle = sorted(local, key=slowest)[(len(local) - 1) // 2] if local else whole
    return middle if 3 * slowest(middle) < min(slowest(whole), middle.parts.span) else whole
