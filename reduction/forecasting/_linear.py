"""Assimilation by the Kalman filter."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core._bands import NormalBands, Spread
from ...core._samples import Samples
from ..engine._kalman import System
from ..recursive._filtering import Moments, Pass, filtered, predictions, resumed
from ._filter import Filter, Memory

_NORMAL_95 = 1.959963984540054


class Setup(NamedTuple):
    """One output over a stretch."""

    system: System
    y: np.ndarray  # less the offset
    offset: np.ndarray  # NaN where no forecast can be made
    signal: np.ndarray  # the design, without noise
    variance: float  # the system's unit
    sensitivities: Sequence[np.ndarray] = ()  # of the offset, to independent errors in the model's parameters
    ceiling: np.ndarray | float = math.inf  # on the variance from the state, in the system's unit


class Run(NamedTuple):
    """The filter's pass over a setup's rows from `first` on: for its series, and then each sensitivity."""

    stretch: Samples
    setup: Setup
    first: int
    system: System
    states: list[Moments]


class LinearFilter(Filter):
    """The errors in a model's parameters widen the intervals, but are not corrected (Schmidt 1966)."""

    noisy: bool
    recall: float = 0.0  # the time over which earlier rows shape a setup

    @abstractmethod
    def setups(self, stretch: Samples) -> list[Setup]: ...

    def predict(self, stretch: Samples, lead: int, memory: Memory | None) -> tuple[np.ndarray, Memory]:
        (piece,), (first, starts) = stretch.pieces, memory.state if memory else (0, [None] * len(self.outputs))
        runs = [_run(stretch, setup, first, start) for setup, start in zip(self.setups(stretch), starts, strict=True)]
        layers = np.stack([next(self._ahead(run, [lead])) for run in runs], axis=2)
        # The next call goes over the last rows again, since its first forecasts start among them.
        seen = np.min([np.flatnonzero(~np.isnan(run.setup.y)).max(initial=0) for run in runs])
        again = max(int(seen) - 2 * lead, first)
        kept = [
            [(s.means[again - first].copy(), s.covariances[again - first].copy()) for s in run.states] for run in runs
        ]
        before = np.min([np.flatnonzero(~np.isnan(run.setup.y[:again])).max(initial=0) for run in runs])
        cut = max(min(int(np.searchsorted(piece.times, piece.times[again] - self.recall)) - 1, int(before)), 0)
        layers = layers[:, len(memory.context.index) - first :] if memory else layers
        return layers, Memory(stretch.alone(piece.part(cut, None)), (again - cut, kept))

    def judge(self, stretch: Samples, leads: Sequence[int]) -> np.ndarray:
        runs = [_run(stretch, setup, 0, None) for setup in self.setups(stretch)]
        layers = np.stack([list(self._ahead(run, leads)) for run in runs], axis=3)
        layers[:, 1] = np.abs(stretch.pieces[0].outputs[:, : len(runs)] - layers[:, 0]) <= _NORMAL_95 * layers[:, 1]
        return layers

    def _ahead(self, run: Run, leads: Sequence[int]) -> Iterator[np.ndarray]:
        """The mean and deviation at each lead."""
        setup, later = run.setup, slice(run.first, None)
        system = run.system if self.noisy else run.system._replace(design=setup.signal[later])
        for means, variance in predictions(system, run.states, leads):
            variance = np.minimum(variance, np.broadcast_to(setup.ceiling, setup.y.shape)[later])
            variance = (variance + self.noisy * system.variances) * setup.variance
            variance += sum((own[later] - mean) ** 2 for own, mean in zip(setup.sensitivities, means[1:], strict=True))
            centre = setup.offset[later] + means[0]
            yield np.array([centre, np.where(np.isnan(centre), np.nan, np.sqrt(variance))])

    def smooth(self, stretch: Samples) -> np.ndarray:
        return np.stack([self._smoothed(setup) for setup in self.setups(stretch)], axis=2)

    def _smoothed(self, setup: Setup) -> np.ndarray:
        system = setup.system
        design = system.design if self.noisy else setup.signal
        (mean, variance), *others = (smoothed_states(system, y).along(design) for y in _series(setup))
        variance = (np.minimum(variance, setup.ceiling) + self.noisy * system.variances) * setup.variance
        variance += sum((own - other[0]) ** 2 for own, other in zip(setup.sensitivities, others, strict=True))
        return np.array([setup.offset + mean, np.sqrt(variance)])

    def spread(self, layers: np.ndarray, index: pd.Index) -> Spread:
        return NormalBands(layers[0], layers[1], index, self.variables)

    def certain(self, layers: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), layers, [values, 0 * values])


def smoothed_states(system: System, y: np.ndarray) -> Moments:
    return Pass(system, y, states=True).smooth()[0]


def _series(setup: Setup) -> list[np.ndarray]:
    return [setup.y, *(np.where(np.isnan(setup.y), np.nan, own) for own in setup.sensitivities)]


def _run(stretch: Samples, setup: Setup, first: int, starts: Sequence[tuple[np.ndarray, np.ndarray]] | None) -> Run:
    series = _series(setup)
    systems = [resumed(setup.system, first, *start) for start in starts] if starts else [setup.system] * len(series)
    states = [filtered(system, y[first:]) for system, y in zip(systems[:1], series, strict=False)]
    for system, y in zip(systems[1:], series[1:], strict=True):  # they share the first one's covariances
        states.append(Moments(filtered(system, y[first:]).means, states[0].covariances))
    return Run(stretch, setup, first, systems[0], states)
