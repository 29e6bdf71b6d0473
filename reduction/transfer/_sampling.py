"""How a transfer function reads the rows of a record."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core._messages import check_option, counted
from ...core._records import Record, column_names
from ...core._samples import INTERPOLATIONS, Piece, Samples

STIMULI = ("step", "impulse")
SAMPLINGS = ("point", "mean")

_UNEVENNESS = 0.1  # of the usual step; enough for calendar months
_GAP = 1.5  # times an input's usual spacing
_PULSE_WIDTH = 1e-6  # of the shortest step, for an impulse in continuous time


class Reading(NamedTuple):
    continuous: bool = False
    interpolation: str = "hold"
    sampling: str = "point"


class Rows(NamedTuple):
    """A piece, with any rows added that a stimulus or a last period needs."""

    times: np.ndarray
    u: np.ndarray  # (input, row)
    y: np.ndarray
    own: slice | np.ndarray = slice(None)  # where the piece's own rows stand


def checked_reading(continuous: bool, interpolation: str, sampling: str) -> Reading:
    check_option("interpolation", interpolation, INTERPOLATIONS)
    check_option("sampling", sampling, SAMPLINGS)
    if not continuous and (interpolation, sampling) != ("hold", "point"):
        raise ValueError("Interpolated inputs and period means need a continuous model. Pass continuous=True.")
    if (interpolation, sampling) == ("linear", "mean"):
        raise ValueError("Where rows are period means, an input is held at its mean. Leave out `interpolation`.")
    return Reading(bool(continuous), interpolation, sampling)


def stimulus_in(record: Record, inputs: Sequence[str]) -> str | None:
    """The step or impulse that stands for an input with no column."""
    return inputs[0] if len(inputs) == 1 and inputs[0] in STIMULI and inputs[0] not in column_names(record) else None


def read_samples(record: Record, inputs: Sequence[str], outputs: Sequence[str], reading: Reading) -> Samples:
    columns = () if stimulus_in(record, inputs) else inputs
    samples = Samples.from_record(record, inputs=columns, outputs=outputs, interpolation=reading.interpolation)
    for number, frame in enumerate(samples.frames):
        missing = np.isnan(frame.to_numpy()[:, : len(columns)])
        for position in np.flatnonzero(missing.any(axis=0)).tolist() if missing.any() else ():
            _check_gaps(samples, number, columns[position], reading.continuous)
    return samples


def _check_gaps(samples: Samples, experiment: int, name: str, continuous: bool) -> None:
    """In continuous time an input may be sampled at times of its own, as long as none is skipped."""
    column = samples.frames[experiment][name].sort_index()
    missing, pieces = column.isna().to_numpy(), [piece for piece in samples.pieces if piece.experiment == experiment]
    if continuous and len(pieces[0].times) == len(column) and np.count_nonzero(~missing) > 2:
        times = pieces[0].times
        edges = np.r_[times[0], times[~missing], times[-1]]
        long = np.diff(edges) > _GAP * np.quantile(np.diff(times[~missing]), 0.9, method="lower")
        missing = missing & long[np.cumsum(~missing)]
    if missing.any():
        raise ValueError(
            f"The input {name!r} is missing at {counted(int(missing.sum()), 'time')}, first at "
            f"{column.index[missing.argmax()]}. Fill it in, or pass the stretches without gaps as a list of records."
        )


def even_step(samples: Samples, exactly: bool = False) -> float | None:
    """The step that all pieces share, if they do. Times may be rounded and, unless `exactly`, a little uneven."""
    steps = [_even_step(piece.times, exactly) for piece in samples.pieces if len(piece.times) > 1]
    known = [step for step in steps if step is not None]
    if not known or len(known) < len(steps) or max(known) > min(known) * (1 + (1e-3 if exactly else _UNEVENNESS)):
        return None
    return float(f"{known[0]:.12g}")


def _even_step(times: np.ndarray, exactly: bool) -> float | None:
    steps, mean = np.diff(times), (times[-1] - times[0]) / (len(times) - 1)
    spread = steps.max() - steps.min()
    if spread <= 1e-6 * mean or (not exactly and np.abs(steps / np.median(steps) - 1).max() <= _UNEVENNESS):
        return mean
    # Rounding to a decimal place makes steps of two lengths, and keeps each time that near its true place.
    decimal = spread < min(0.5, 0.4 * mean) and math.isclose(spread, 10 ** round(math.log10(spread)), rel_tol=1e-3)
    near = np.abs(times - times[0] - mean * np.arange(len(times))).max() <= 1.001 * spread
    return mean if decimal and near else None


def required_step(samples: Samples) -> float:
    if step := even_step(samples):
        return step
    steps = np.concatenate([np.diff(piece.times) for piece in samples.pieces])
    if not len(steps):
        raise ValueError("The record has too few rows to have a time step.")
    starts = np.concatenate([samples.frames[p.experiment].index[p.rows[:-1]] for p in samples.pieces])
    usual = np.median(steps)
    odd = np.abs(steps / usual - 1)
    first = int((odd >= min(_UNEVENNESS, odd.max())).argmax())
    raise ValueError(
        f"A discrete model needs evenly spaced rows. The usual step is {usual:g}, but after time "
        f"{pd.Index(starts)[first]} it is {steps[first]:g}. Use a continuous model (continuous=True), or resample "
        "the record; missing outputs may stay empty."
    )


def onset(samples: Samples, piece: Piece, sampling: str) -> float:
    """When a stimulus comes, on the piece's clock: at time 0 if the rows begin about then, else at the first."""
    times = piece.times
    if isinstance(samples.origin, pd.Timestamp) or len(times) < 2:
        return times[0]
    zero = -samples.origin
    if not times[0] - 1.01 * np.diff(times).max() <= zero < times[-1]:
        return times[0]
    return times[np.searchsorted(times, zero)] if sampling == "mean" else zero


def onsets_on_grid(samples: Samples, step: float) -> bool:
    lags = np.array([(piece.times[0] - onset(samples, piece, "point")) / step for piece in samples.pieces])
    return bool(np.abs(lags - lags.round()).max() <= _UNEVENNESS)


def laid_out(samples: Samples, inputs: Sequence[str], reading: Reading) -> list[Rows]:
    """Each piece as the kernels need it."""
    step = even_step(samples, exactly=True) if reading.continuous else None
    pieces = []
    for piece in samples.pieces:
        times = piece.times[0] + step * np.arange(len(piece.times)) if step else piece.times
        rows = Rows(times, piece.inputs.T, piece.outputs[:, 0])
        if not samples.inputs:
            rows = _stimulated(rows, inputs[0], onset(samples, piece, reading.sampling), reading.continuous)
        if reading.sampling == "mean":
            end = rows.times[-1] + (times[-1] - times[-2] if len(times) > 1 else 1.0)
            own = np.arange(len(rows.y))[rows.own]
            rows = Rows(np.r_[rows.times, end], np.c_[rows.u, rows.u[:, -1]], np.r_[rows.y, np.nan], own)
        pieces.append(rows)
    return pieces


def _stimulated(rows: Rows, stimulus: str, start: float, continuous: bool) -> Rows:
    """A step of 1, or an impulse of area 1."""
    shortest = np.diff(rows.times).min() if len(rows.times) > 1 else 1.0
    nearest = rows.times[np.abs(rows.times - start).argmin()]
    start = nearest if abs(nearest - start) <= (_PULSE_WIDTH if continuous else 0.5) * shortest else start
    narrow = stimulus == "impulse" and continuous
    first = start - _PULSE_WIDTH * shortest if narrow else start
    times = np.union1d(rows.times, [first, start])
    own, y = np.searchsorted(times, rows.times), np.full(len(times), np.nan)
    y[own] = rows.y
    width = start - first if narrow else np.diff(rows.times).mean() if len(rows.times) > 1 else 1.0
    u = (times >= start) * 1.0 if stimulus == "step" else (times == first) / width
    return Rows(times, u[None], y, own)


def running_total(times: np.ndarray, u: np.ndarray) -> np.ndarray:
    """Of held inputs. A response to it, differenced, is the mean response over each period."""
    totals = np.zeros_like(u)
    np.cumsum(u[..., :-1] * np.diff(times), axis=-1, out=totals[..., 1:])
    return totals
