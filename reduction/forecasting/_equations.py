"""Forecasts of models made of equations."""

import math
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ...core._bands import Bands, Spread
from ...core._messages import counted
from ...core._ode import Model
from ...core._records import Record
from ...core._samples import Samples
from ...core._task import check_states
from ...core.engine._lanes import WIDTH
from ._calibration import calibrate
from ._ensemble import Ensembles
from ._filter import LEAST_TO_CALIBRATE, Filter, Memory, too_short
from ._prior import Prior

MAX_NUMBERS = 200_000_000  # in the members of a result, or of the forecasts under way
_SMOOTHING_REACH = 8  # observations


class MemberFilter(Filter):
    """For a static model, which has no state to correct: its bands."""

    def __init__(self, model: Model, size: int, noisy: bool, seed: int) -> None:
        self._model, self._size, self._noisy, self._seed = model, size, noisy, seed
        self.outputs, self.variables = (
            model.fit.samples.outputs if model.fit else model.outputs,
            model.structure.variables,
        )
        self.columns, self.foresight = model.structure.columns, 0 if model.inputs else math.inf

    def read(self, record: Record) -> Samples:
        return self._model._read(record)

    def predict(self, stretch: Samples, lead: int, memory: Memory | None) -> tuple[np.ndarray, Memory]:
        new = self.smooth(stretch)[:, len(memory.context.index) if memory else 0 :]
        return new, Memory(stretch.alone(stretch.pieces[0].part(-1, None)), None)

    def judge(self, stretch: Samples, leads: Sequence[int]) -> np.ndarray:
        return np.array([self._judged(self.smooth(stretch), stretch.pieces[0].outputs)] * len(leads))

    def _judged(self, members: np.ndarray, observed: np.ndarray) -> np.ndarray:
        members = members[..., [self.variables.index(name) for name in self.outputs]]
        below = ((members < observed).sum(axis=0) + (members == observed).sum(axis=0) / 2 + 0.5) / (len(members) + 1)
        return np.array([members.mean(axis=0), np.abs(below - 0.5) <= 0.475])

    def smooth(self, stretch: Samples) -> np.ndarray:
        return self._model.bands_over(stretch, self._size, self._noisy, self._seed).members

    def spread(self, layers: np.ndarray, index: pd.Index) -> Spread:
        return Bands(layers, index, self.variables, np.zeros(len(layers), bool))

    def certain(self, layers: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), layers, values)

    def describe(self) -> list[str]:
        return ["A static model has no state to correct, so these are its bands."]


class EnsembleFilter(MemberFilter):
    def __init__(
        self, model: Model, record: Record, size: int, noisy: bool, seed: int, initial: Mapping[str, float]
    ) -> None:
        check_states("initial", initial, model.structure)
        if model.fit:
            model.fit.check_shared(model.parameters)
        # Members that remember their past fill whole sets of lanes.
        super().__init__(model, -(-size // WIDTH) * WIDTH if model.structure.delayed else size, noisy, seed)
        self._measured = model.measured
        samples = model._summary.samples.uncut if self._measured else self.read(record)
        counts = np.count_nonzero(~np.isnan(samples.observed), axis=0)
        if counts.max(initial=0) < LEAST_TO_CALIBRATE and not self._measured:
            raise too_short(
                self.outputs[int(counts.argmax())] if len(counts) else model.states[0], counts.max(initial=0)
            )
        self._prior = Prior(model, samples, self._measured, initial)
        used = len(model._summary.estimates) if self._measured else 0
        self._noises, self._replaced = calibrate(self._prior, samples, used, seed), 0

    def _ensembles(self, stretch: Samples, lead: int) -> Ensembles:
        if (
            self._size * max(len(stretch.index), 500 * lead * self._model.structure.delayed) * len(self.variables)
            > MAX_NUMBERS
        ):
            raise ValueError(
                f"{self._size:,} members would hold over {MAX_NUMBERS:,} numbers. Lower `size`, or "
                "forecast in parts with `update`."
            )
        return Ensembles(self._prior, self._noises, stretch, self._size, max(lead, 1), self._seed)

    def _observed(self, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """From the prior's scales to the user's, with any noise."""
        places = self._prior.places
        if self._noisy:
            values[..., places] += self._noises.observation[0] * random.standard_normal(values[..., places].shape)
        return self._prior.unscaled(values)

    def predict(self, stretch: Samples, lead: int, memory: Memory | None) -> tuple[np.ndarray, Memory]:
        if memory:
            ensembles, random = memory.state[0].copy(), np.random.default_rng()
            random.bit_generator.state = memory.state[1]
        else:
            ensembles, random = self._ensembles(stretch, lead), np.random.default_rng([self._seed, 3])
        values = np.empty((len(stretch.index) - bool(memory), self._size, len(self.variables)))
        for row, (ahead, corrected, _) in enumerate(ensembles.rows(stretch, int(bool(memory)))):
            values[row] = ahead[-1, 0] if lead else corrected[0]
        self._replaced = ensembles.replaced
        members, last = self._observed(values, random).swapaxes(0, 1), stretch.alone(stretch.pieces[0].part(-1, None))
        return members, Memory(last, (ensembles, random.bit_generator.state))

    def judge(self, stretch: Samples, leads: Sequence[int]) -> np.ndarray:
        random, slots = np.random.default_rng([self._seed, 3]), np.array(leads) - 1
        limits = [self._model.fit.limits.get(name, -np.inf) if self._model.fit else -np.inf for name in self.outputs]
        floors = np.full(len(self.variables), -np.inf)
        floors[self._prior.places] = limits
        rows = zip(self._ensembles(stretch, leads[-1]).rows(stretch), stretch.pieces[0].outputs, strict=True)
        judged = [
            self._judged(
                np.maximum(self._observed(ahead[slots, 0], random), floors).swapaxes(0, 1), np.maximum(seen, limits)
            )
            for (ahead, _, _), seen in rows
        ]
        return np.transpose(judged, (2, 1, 0, 3))

    def smooth(self, stretch: Samples) -> np.ndarray:
        """Each correction is also made to the rows since the last few observations (Evensen and van Leeuwen 2000)."""
        ensembles, values = self._ensembles(stretch, 1), np.empty((len(stretch.index), self._size, len(self.variables)))
        recent = [deque([0], _SMOOTHING_REACH) for _ in self.outputs]
        for row, (_, corrected, innovations) in enumerate(ensembles.rows(stretch)):
            for output, _, _, moves, weights in innovations:
                earlier = values[recent[output][0] : row]
                earlier += moves[0, :, None] * (weights[0] @ earlier)[:, None]
                recent[output].append(row)
            values[row] = corrected[0]
        states = values[..., : self._prior.states]
        states[:] = self._prior.scaled(self._prior.as_states(states))
        self._replaced = ensembles.replaced
        return self._observed(values, np.random.default_rng([self._seed, 3])).swapaxes(0, 1)

    def describe(self) -> list[str]:
        prior, (process, observation) = self._prior, (part[0] for part in self._noises)

        def shown(place: int, size: float) -> str:
            return f"{self.variables[place]} " + (f"{100 * size:.2g}%" if prior.is_relative(place) else f"{size:.3g}")

        source = "the training record" if self._measured else "this record"
        return [
            f"Ensemble Kalman filter of {self._size:,} members, with noise learnt from {source}.",
            f"Observation noise: {', '.join(map(shown, prior.places, observation, strict=True))}. "
            f"Process noise over a time of {prior.spacing:.4g}: "
            f"{', '.join(map(shown, range(len(process)), process, strict=True))}.",
            *[f"Members blew up {counted(self._replaced, 'time')}, and were replaced."] * bool(self._replaced),
        ]
