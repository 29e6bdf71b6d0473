"""A record, prepared once for any number of fits."""

import dataclasses
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from .._expression import TIME
from .._messages import check_option
from .._records import MAX_VALUE
from .._samples import Piece, Samples
from .._scores import softening
from .._seasons import are_periods
from ._scales import Distribution
from ._schedule import fitting_schedule, sketch_schedule

ERROR_MODELS = ("auto", "additive", "proportional")
_FEW_SAMPLES = 5
_OPENING_SAMPLES, _SMOOTH = 20, 0.01
_SKETCH_SAMPLES = 300  # a sketch thins only a record with more samples than this
_SKETCH_SAMPLES_PER_PIECE = 30
_SAMPLES_PER_TIME_SCALE = 3


class Evidence:
    """The observations, their typical sizes in time and in value, and the error models to try.

    A value below its output's entry in `limits` is censored. Unless `sketched`, fits see only the exact record.
    """

    def __init__(
        self,
        samples: Samples,
        errors: str,
        anchored: bool = False,
        limits: Mapping[str, float] | None = None,
        sketched: bool = True,
    ) -> None:
        check_option("errors", errors, ERROR_MODELS)
        self.samples, self.errors, self.anchored, self.sketched = samples, errors, anchored, sketched
        self.piece_numbers = [k for k, piece in enumerate(samples.pieces) if not np.isnan(piece.outputs).all()]
        self.pieces = [
            samples.extend_to_start(samples.pieces[k]) if anchored else samples.pieces[k].without_long_lead()
            for k in self.piece_numbers
        ]
        columns = [column[~np.isnan(column)] for column in samples.observed.T]
        for name, column in zip(samples.outputs, columns, strict=True):
            if len(column) == 0:
                raise ValueError(f"{name!r} has no observations. If it was not measured, list it in `hidden`.")
            if 0 < np.abs(column).max() < 1 / MAX_VALUE:
                raise ValueError(f"Every value of {name!r} is under {1 / MAX_VALUE:g}. Use a smaller unit.")
        self.counts = np.array([len(column) for column in columns])
        self.observations = int(self.counts.sum())
        stated = [(limits or {}).get(name) for name in samples.outputs]
        self.limits = np.array(list(map(self._limit, samples.outputs, columns, stated, strict=True)))
        self.censored = self.limits > -math.inf
        if self.censored.any():
            self.pieces = [dataclasses.replace(p, outputs=self._marked(p.outputs)) for p in self.pieces]
            columns = [column[~np.isnan(column)] for column in self._marked(samples.observed).T]
        detected = [column[column >= limit] for column, limit in zip(columns, self.limits, strict=True)]
        self.detected = sum(map(len, detected))
        self.size = np.array([np.abs(column).mean() or 1.0 for column in columns])
        variance = np.array([column.var() for column in columns])
        self.smallest = np.array([np.abs(column[column != 0]).min(initial=math.inf) for column in columns])
        self.smallest = np.minimum(self.smallest, self.size)
        self.largest = np.array([np.abs(column).max() or 1.0 for column in columns])
        self.signed = np.array([column.min() < 0 for column in columns])
        self.positive = np.array([column.min() > 0 for column in columns])
        self.spread = np.where(variance > (1e-12 * self.size) ** 2, np.sqrt(variance), self.size)
        # A variable that moves by 1% of its level, as kelvin do, needs a solver 100 times finer.
        self.contrast = np.minimum(self.spread / self.size, 1.0)
        self.least_contrast = float(self.contrast.min())
        # A few samples can be fitted exactly, and would then outweigh all the other outputs.
        self.least_resolution = np.where((self.counts <= _FEW_SAMPLES) & (len(columns) > 1), 0.02, 0.0)
        self.softening = np.array(list(map(softening, columns)))
        slopes = [np.hypot(column, soft) for column, soft in zip(detected, self.softening, strict=True)]
        self.log_sums = np.array([np.log(column[column > 0]).sum() for column in slopes])
        self.error_models = self._error_models(errors)

        durations = [np.ptp(piece.times) for piece in self.pieces]
        if max(durations) == 0:
            raise ValueError("The record has only one time. A dynamic model needs a series.")
        spacing, self.time_scale = self._time_scales(float(np.mean(durations)))
        self.spacing = spacing
        inputs = np.concatenate([piece.inputs for piece in self.pieces])
        drivers = np.abs(inputs).mean(axis=0)
        times = np.concatenate([piece.times for piece in self.pieces])
        variables = zip((TIME, *samples.inputs, *samples.outputs), (times, *inputs.T, *columns), strict=True)
        self.distributions = {name: Distribution.from_values(values) for name, values in variables}
        self.measured = {
            TIME: float(np.abs(times).mean()),
            **{name: float(size) or 1.0 for name, size in zip(samples.inputs, drivers, strict=True)},
            **dict(zip(samples.outputs, self.size.tolist(), strict=True)),
        }
        self.first_values = np.array([piece.first_observed for piece in self.pieces])
        # A start that is free lets a sluggish model take each period's level from it, which no forecast can.
        periods = are_periods(samples)
        self.exact_starts = [[periods and self._starts_exactly(p, k) for k in range(len(columns))] for p in self.pieces]
        self.exact = fitting_schedule(self.pieces, samples.interpolation)
        per_piece = self.counts.max() / len(self.pieces)
        plenty = min(self.counts.max() / _SKETCH_SAMPLES, per_piece / _SKETCH_SAMPLES_PER_PIECE)
        stride = max(int(min(self.time_scale / spacing / _SAMPLES_PER_TIME_SCALE, plenty)), 1)
        sketch = sketch_schedule(self.pieces, samples.interpolation, stride, 1.5 * stride * spacing)
        self.sketch = sketch if sketched and len(sketch.times) < len(self.exact.times) / 2 else self.exact
        self.thinning = 1 if self.sketch is self.exact else stride
        self.sketch_samples = per_piece / self.thinning

    def __getstate__(self) -> dict[str, Any]:
        """A copy, since another thread may add a cached property during pickling."""
        return vars(self).copy()

    def of(self, samples: Samples) -> Evidence:
        """Other samples, taken in the same way."""
        return Evidence(samples, self.errors, self.anchored, self.named_limits, self.sketched)

    def _limit(self, name: str, column: np.ndarray, stated: float | None) -> float:
        """Zeros imply a detection limit at the least value that was detected."""
        if stated is not None and column.max() < stated:
            raise ValueError(f"No value of {name!r} is above its detection limit of {stated:g}.")
        implied = self.errors != "additive" and column.min() == 0 < column.max()
        return stated or (float(column[column > 0].min()) if implied else -math.inf)

    @property
    def named_limits(self) -> dict[str, float]:
        return {
            name: limit for name, limit in zip(self.samples.outputs, self.limits.tolist(), strict=True) if limit > 0
        }

    def _marked(self, outputs: np.ndarray) -> np.ndarray:
        """Half the limit is a fair guess at a censored value, and still shows the engine that it is one."""
        return np.where(outputs < self.limits, self.limits / 2, outputs)

    def _starts_exactly(self, piece: Piece, output: int) -> bool:
        """Whether a series opens so smoothly, as interpolated ones do, that its first value is free of noise."""
        values = piece.outputs[:, output]
        opening = values[~np.isnan(values)][:_OPENING_SAMPLES]
        if len(opening) < _OPENING_SAMPLES or not values[0] >= self.limits[output]:
            return False
        return bool(np.median(np.abs(np.diff(opening, 3))) < _SMOOTH * min(abs(values[0]), self.spread[output]))

    def _error_models(self, errors: str) -> list[np.ndarray]:
        additive = np.zeros_like(self.positive)
        if errors == "auto":
            options = [self.positive, self.positive & ~self.censored, additive]
            return list({option.tobytes(): option for option in options}.values())
        if errors == "proportional" and not self.positive.all():
            name = self.samples.outputs[int(self.positive.argmin())]
            raise ValueError(
                f"Proportional errors are for amounts, but {name!r} has negative values, or no positive ones. "
                "Use errors='auto' or 'additive', or give a `detection_limit`."
            )
        return [self.positive if errors == "proportional" else additive]

    def _time_scales(self, duration: float) -> tuple[float, float]:
        """The usual time between samples, and the time over which the outputs change by their spread."""
        spacings, scales = [], []
        for output in range(len(self.counts)):
            for piece in self.pieces:
                seen = ~np.isnan(piece.outputs[:, output])
                values = piece.outputs[seen, output]
                if len(values) < 3 or np.ptp(values) == 0:
                    continue
                spacings.append(np.median(np.diff(piece.times[seen])))
                # The lag at which differences rise halfway from their noise to their plateau.
                lags = np.unique(np.geomspace(1, len(values) // 2, 24).round().astype(int))
                variogram = np.array([np.mean((values[lag:] - values[:-lag]) ** 2) for lag in lags])
                halfway = (variogram[0] + min(variogram.max(), 2 * values.var())) / 2
                scales.append(spacings[-1] * lags[np.argmax(variogram >= halfway * (1 - 1e-9))])
        if not scales:
            return duration, duration
        return float(min(spacings)), float(np.exp(np.mean(np.log(scales))))

    def residual_scale(self, proportional: np.ndarray) -> np.ndarray:
        """The size of the residuals of a model that explains nothing."""
        return np.where(proportional, self.contrast, self.spread)

    def deviance(self, cost: float, proportional: np.ndarray) -> float:
        """-2 log likelihood of the observations as they stand, so that error models can be compared."""
        return cost + self.detected * (1 + math.log(2 * math.pi)) + 2 * float(self.log_sums @ proportional)

    def relative_error(self, deviance: float) -> float:
        """Squared error relative to a constant's, as the likelihood sees it: 1 - R2 for one additive output."""
        return math.exp(min((deviance - self.null_deviance) / self.observations, 700))

    @cached_property
    def null_deviance(self) -> float:
        """Of a constant for each output, with additive errors."""
        observed = np.concatenate([piece.outputs for piece in self.pieces])
        detected = (observed >= self.limits).sum(axis=0)
        # A censored value is charged as if it filled the interval from zero to the limit.
        widths = np.where(self.censored, np.minimum(self.limits / self.spread / math.sqrt(2 * math.pi), 1.0), 1.0)
        cost = 2 * detected @ np.log(self.spread) + (self.counts - detected) @ (1 - 2 * np.log(widths))
        return self.deviance(float(cost), np.zeros_like(self.positive))
