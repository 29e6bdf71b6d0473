"""Whether a fit has left anything in its residuals."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core._samples import Samples
from ._noise import Noise, fit_noise
from ._parts import Parts
from ._running import channel_columns

LAGS = 20
AUTO = "innovations"
_INPUT_ORDER = 8


def correlations(parts: Parts, samples: Samples, residuals: np.ndarray) -> tuple[pd.DataFrame, int]:
    """Of the innovations with their own past and with that of each whitened input, by lag; and their number."""
    positions = [samples.positions(piece) for piece in samples.pieces]
    errors = [residuals[at] for at in positions]
    for error, opening in zip(errors, parts.openings, strict=False):
        error[: len(opening.given)] = np.nan
    columns = channel_columns(parts, samples).T if samples.inputs else ()
    channels = {name: [column[at] for at in positions] for name, column in zip(parts.channels, columns, strict=False)}
    return correlate_residuals(errors, channels, parts.noise, parts.feedback_channels)


def correlate_residuals(
    errors: Sequence[np.ndarray],
    channels: Mapping[Any, Sequence[np.ndarray]],
    noise: Noise,
    feedback_channels: Collection[Any],
) -> tuple[pd.DataFrame, int]:
    """`correlations`, from each piece's residuals (NaN where unscored) and each channel's values by piece."""
    seen = [np.flatnonzero(~np.isnan(error)) for error in errors]
    white = [noise.innovations(error[kept]) for error, kept in zip(errors, seen, strict=True)]
    count = sum(map(len, white))
    lags = range(min(LAGS, count // 4) + 1)
    table = {AUTO: _correlated(white, white, [np.arange(len(piece)) for piece in white], lags)}
    table[AUTO][0] = 1.0
    for name, pieces in channels.items():
        centred = [piece - piece.mean() for piece in pieces]
        colour = fit_noise(centred, (min(_INPUT_ORDER, max(map(len, centred)) // 10), 0))
        table[name] = _correlated(white, list(map(colour.innovations, centred)), seen, lags)
        if name in feedback_channels:  # lag 0 shows the controller's response, not an error of the model
            table[name][0] = np.nan
    return pd.DataFrame(table, pd.Index(lags, name="lag")), count


def _correlated(errors: list[np.ndarray], signals: list[np.ndarray], rows: list[np.ndarray], lags: range) -> np.ndarray:
    """Each product is scaled by its own spread, so that errors which grow with the input raise no false alarm."""
    sums, squares = np.zeros((2, len(lags)))
    unit = max(np.abs(signal).max(initial=0) for signal in signals) or 1.0
    for error, signal, at in zip(errors, signals, rows, strict=True):
        for lag in lags:
            first = np.searchsorted(at, lag)
            products = error[first:] * (signal[at[first:] - lag] / unit)
            sums[lag] += products.sum()
            squares[lag] += products @ products
    with np.errstate(all="ignore"):
        return sums / np.sqrt(squares * sum(map(len, errors)))


def portmanteau(table: pd.DataFrame, count: int, noise: Noise) -> pd.DataFrame:
    """Chi-squared tests that each column of `correlations` is zero (Box and Jenkins)."""
    from scipy.special import chdtrc

    rows = {}
    for position, (name, column) in enumerate(table.items()):
        values = column.iloc[0 if position else 1 :].dropna()
        freedom = len(values) - (0 if position else sum(noise.order))
        statistic = count * float(values @ values)
        p_value = float(chdtrc(freedom, statistic)) if freedom > 0 else np.nan
        label = f"cross-correlation with {name}" if position else "autocorrelation"
        rows[label] = {"lags": len(values), "statistic": statistic, "p_value": p_value, "passed": not p_value < 0.01}
    return pd.DataFrame.from_dict(rows, orient="index")
