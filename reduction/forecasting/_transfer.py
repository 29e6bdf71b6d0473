"""Forecasts of a transfer function: its free run, an unknown transient, and ARMA noise."""

import dataclasses
import math
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ...core._records import Record
from ...core._samples import Samples
from ..recursive._blocks import Block, Schedule, assemble, noise_block, noise_counts, stepped_ahead, usual_span
from ..recursive._swell import choose_swell
from ..transfer._draws import drawn_parts
from ..transfer._free_response import build_free_responses, get_input_reach
from ..transfer._function import TransferFunction
from ..transfer._matrix import TransferMatrix
from ..transfer._noise import choose_noise
from ..transfer._parts import Parts
from ..transfer._running import run
from ..transfer._sampling import stimulus_in
from ._filter import LEAST_TO_CALIBRATE, too_short
from ._linear import LinearFilter, Setup

_NUDGE = 1e-3  # of a standard error
_FORGETTING = 36.0  # time constants, after which only rounding is left
_LEVEL_DOUBT = 100.0  # times the output's variance
_SWELL_STEP = 1.05  # between the sizes that the noise may take
_LEARNT: WeakKeyDictionary[TransferFunction, _Output] = WeakKeyDictionary()


class TransferFilter(LinearFilter):
    def __init__(self, model: TransferFunction | TransferMatrix, record: Record, noisy: bool) -> None:
        rows = model.rows.values()
        self._model, self.noisy, self.outputs, self.variables = model, noisy, model.outputs, model.outputs
        self._rows = [_output_of(row, record) for row in rows]
        stimulated = stimulus_in(record, model.inputs)
        self.recall = math.inf if stimulated else max(recall_of(row.parts) for row in rows)
        self.foresight = math.inf if stimulated else min(foresight_of(row.parts, record) for row in rows)

    def read(self, record: Record) -> Samples:
        return self._model._read(record)

    def setups(self, stretch: Samples) -> list[Setup]:
        return [row.setup(stretch, y) for row, y in zip(self._rows, stretch.pieces[0].outputs.T, strict=True)]

    def describe(self) -> list[str]:
        return ["Kalman filter.", *(row.describe() for row in self._rows)]


def recall_of(parts: Parts) -> float:
    """The time after which an input has no effect."""
    dynamics, rate = parts.dynamics, -parts.dynamics.rates.real.max(initial=-math.inf)
    if rate <= 0 or (parts.nonlinearity and parts.nonlinearity.stores):
        return math.inf
    return (_FORGETTING + 3 * dynamics.n) / rate + get_input_reach(parts) + (dynamics.n + 1) * (dynamics.dt or 0.0)


def foresight_of(parts: Parts, record: Record) -> float:
    """The rows over which the delays hide a change of input."""
    if parts.dynamics.dt is not None:
        return min(parts.dynamics.delays)
    times = Samples.from_record(record, inputs=(), outputs=()).pieces[0].times
    return math.floor(min(parts.dynamics.delays) / usual_span(np.diff(times)) + 1e-9)


def _output_of(model: TransferFunction, record: Record) -> _Output:
    """The noise is learnt from the training record if that was measured, and otherwise from the one at hand."""
    if not model.measured:
        return _Output(model, model._read(record))
    if model not in _LEARNT:
        _LEARNT[model] = _Output(model, model._summary.samples)
    return _LEARNT[model]


class _Output:
    def __init__(self, model: TransferFunction, samples: Samples) -> None:
        self._measured = model.measured
        self._parts, self._training = (
            dataclasses.replace(model.parts, openings=()),
            model.fit.samples if model.fit else None,
        )
        self._nudged: list[Parts] = []
        if self._measured:
            summary = model._summary
            changes = _NUDGE * model._covariance_root().T
            draws = pd.DataFrame(list(summary.estimates.values()) + changes, columns=list(summary.estimates))
            self._nudged = drawn_parts(self._parts, draws[changes.any(axis=1)]) if changes.any() else []
        free, observed = model._run(samples, {}, None).members[0, :, 0], samples.record[model.outputs[0]].to_numpy()
        rows = [samples.positions(piece)[~np.isnan(piece.outputs[:, 0])] for piece in samples.pieces]
        if (count := sum(map(len, rows))) < LEAST_TO_CALIBRATE and not self._measured:
            raise too_short(model.outputs[0], count)
        spans = [np.diff(piece.times[~np.isnan(piece.outputs[:, 0])]) for piece in samples.pieces]
        self._spacing, self._doubt = usual_span(np.concatenate(spans)), float(np.nanvar(observed))
        residuals, levels = [(observed - free)[own] for own in rows if len(own)], free[np.concatenate(rows)]
        self._noise = model.noise if any(model.noise.order) else choose_noise(residuals)
        innovations = np.concatenate(list(map(self._noise.innovations, residuals)))
        self._swell, self._block = choose_swell(innovations, levels), noise_block(self._noise)
        self._ends = np.array([levels.min(), levels.max()])
        squares = float(np.sum((innovations / self._swell.at(levels)) ** 2))
        variance = squares / max(count - len(self._nudged), 1) / self._block.shock[0, 0]
        self._variance = max(variance, 1e-12 * self._doubt, 1e-300)

    def setup(self, stretch: Samples, observed: np.ndarray) -> Setup:
        parts, times = self._parts, stretch.pieces[0].times
        free = run(parts, [parts], stretch, {}, None)[0]
        nudged = run(parts, self._nudged, stretch, {}, self._training) if self._nudged else free[None][:0]
        opening = int(np.searchsorted(times, times[0] + get_input_reach(parts))) if stretch.inputs else 0
        shapes, doubt = build_free_responses(parts, times[opening:]), self._doubt / self._variance
        starts = [doubt * (1.0 if k else _LEVEL_DOUBT) for k in range(len(shapes))]
        blocks = [(Block(np.ones((1, 1)), np.zeros((1, 1)), np.full((1, 1), start), 0), 0) for start in starts]
        sizes = (np.log(self._swell.at(free)) / math.log(_SWELL_STEP)).round().astype(np.int64)
        counts, between = noise_counts(times, ~np.isnan(observed), self._spacing)
        schedule = Schedule.of(counts, sizes[1:])
        weights: list[Any] = [*(np.pad(shape, (opening, 0)) for shape in shapes), 1.0]
        system = assemble([*blocks, (self._block, 0)], schedule, weights, 0.0)
        system.variances[:opening] = doubt
        swells = _SWELL_STEP ** (2.0 * np.r_[sizes[0], schedule.counts[1]])
        system.shocks[:, len(shapes) :, len(shapes) :] *= swells[:, None, None]
        system = stepped_ahead(system, self._block, between, self._swell.at(free))
        signal = system.design * (np.arange(len(system.mean)) < len(shapes))
        ceiling = 4 * doubt + 4 * self._swell.at(np.maximum.accumulate(free)) ** 2
        return Setup(system, observed - free, free, signal, self._variance, list((nudged - free) / _NUDGE), ceiling)

    def describe(self) -> str:
        (low, high), (least, most) = math.sqrt(self._variance) * self._swell.at(self._ends), self._ends
        size = f"{low:.3g}" + f" at {least:.3g}, rising to {high:.3g} at {most:.3g}" * bool(high > low)
        source = "" if self._measured else " It was learnt from this record."
        return f"Noise in {self._parts.output}: {self._noise}, with a standard deviation of {size}.{source}"
