"""Experiments across a whole range of inputs or starts, and a model's errors on those that it never saw."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core import _scores
from ...core._foreign import times_of
from ...core._messages import FitError, SimulationError, listing
from ...core._model import BaseModel
from ...core._ode import Model
from ...core._samples import interpolated
from ..reducing._bench import HORIZON_ROWS
from ..reducing._settling import runs_away
from ._replicates import Mean, Replicator

Ranges = Mapping[str, tuple[float, float]]

_ROWS, _MOST_ROWS = 120, 480  # of an experiment as it is fitted
_PILOT_ROWS, _PILOTS, _LONGEST_PILOT = 128, 9, 65_536
_STOCHASTIC_HORIZON_ROWS = 2**13  # of the run that detects a late response, if rows are costly or may be of any length
_SETTLED = 0.02  # of a response
_CYCLES = 4
_STEPS = 8  # in a staircase of inputs


class Design(NamedTuple):
    """What the experiments vary."""

    amplitudes: Mapping[str, float]
    starts: Ranges
    together: bool  # whether the starts move as one, since the outputs could not tell them apart
    scenarios: Mapping[str, pd.DataFrame]


class Experiment(NamedTuple):
    inputs: pd.DataFrame  # from the start of the spin-up
    kept: slice  # the rows after it that are fitted or compared
    record: pd.DataFrame  # of inputs and mean outputs
    mean: Mean
    signal: np.ndarray  # for each output, the mean square that errors are relative to
    drift: np.ndarray  # for each output, its variance at the end of the spin-up

    @property
    def responds(self) -> np.ndarray:
        """For each output, whether its change is far above noise, rounding and what is left of the spin-up."""
        rounding = (1e-7 * np.abs(self.mean.values).max(axis=0)) ** 2
        return self.signal > 1e4 * (self.drift + self.allowance + rounding)

    def error(self, model: BaseModel, outputs: Sequence[str]) -> float:
        """Of the worst output, beyond what the noise of the mean can explain: its size and two standard errors."""
        start = dict(self.record.iloc[0][list(outputs)]) if self.kept.start == 0 else None
        try:
            run = model.simulate(self.inputs, start if isinstance(model, Model) else None)
        except SimulationError:
            return math.inf
        with np.errstate(all="ignore"):
            squares = ((run[list(outputs)].to_numpy()[self.kept] - self.mean.values) ** 2).mean(axis=0)
        return float(np.nan_to_num((squares - self.allowance).clip(0) / self.signal, nan=math.inf).max())

    @property
    def allowance(self) -> np.ndarray:
        departures = self.mean.departures
        memory = [np.mean(list(map(_scores.correlation_time, own))) for own in departures.transpose(2, 0, 1)]
        variance = self.mean.variance
        return variance.mean(axis=0) + 2 * np.sqrt(2 * (variance**2).mean(axis=0) * memory / len(variance))


class Campaign:
    def __init__(
        self, replicator: Replicator, design: Design, duration: float | None, centre: Mapping[str, float], seed: int
    ) -> None:
        self.replicator, self.design, simulator = replicator, design, replicator.simulator
        self.inputs, self.outputs, self.baseline = list(design.amplitudes), simulator.outputs, simulator.baseline
        self._dt, self._random = simulator.conditions.get("dt"), np.random.default_rng([seed, 3])
        if self._dt is None and not simulator.any_times:
            raise ValueError("Give `dt`, the time between the rows that the simulator is run on.")
        self.response, self.noise = self._piloted(duration, centre)
        length = duration or self.response * (4 if self.inputs else 1.5)
        self._stride = max(math.ceil(length / self._dt / _MOST_ROWS), 1) if self._dt else 1
        self.step = self._dt * self._stride if self._dt else length / (_ROWS * (2 if self.inputs else 1))
        self._rows = max(round(length / self.step), 4 * _STEPS if self.inputs else 16)
        self._lead = math.ceil(3 * self.response / self.step) if self.inputs else 0

    @property
    def start_settings(self) -> dict[str, Any]:
        """How the simulator was brought to its operating point, which `compare` repeats."""
        return {"baseline": self.baseline, "spin_up": float(self._lead * self.step)}

    @property
    def keeps_dt(self) -> bool:
        return self.step == self._dt

    def _piloted(self, duration: float | None, setting: Mapping[str, float]) -> tuple[float, float]:
        """How long a response lasts, and its noise as a share of its signal."""
        span = duration or (self._dt * _PILOT_ROWS if self._dt else 1.0)
        for _ in range(_PILOTS):
            rows = max(round(span / self._dt), 8) if self._dt else _PILOT_ROWS
            lead = rows if self.inputs else 0
            changes = {name: size * (np.arange(rows) > 0) for name, size in self.design.amplitudes.items()}
            table = self._table(changes, rows, lead, self._dt or span / rows)
            mean = self.replicator.mean("pilot", table, self._start(np.full(len(self.design.starts), 0.1)), setting)
            course, spread = mean.values[lead:], np.sqrt(mean.variance[rows // 2 + lead :].mean(axis=0))
            signal = ((course - (course[0] if lead else course.mean(axis=0))) ** 2).mean(axis=0)
            noise = float((spread**2 / np.maximum(signal - spread**2, 1e-300 + spread**2 / 10)).max())
            share = max(
                _lasting(own, sd)
                for part in np.split(mean.values, 2 if lead else 1)
                for own, sd in zip(part.T, spread, strict=True)
            )
            if duration or (share < 0.6 and signal.any() and (share > 0.04 or self._dt)):
                if not signal.any():
                    break
                response = (min(share, 0.5) if share else 0.05) * span
                if lead and not duration:
                    response = max(response, self._find_late_response(span, mean, setting))
                return response, noise
            if (self._dt and rows >= _LONGEST_PILOT) or any(runs_away(np.arange(rows), own) for own in course.T):
                break
            span *= 1 / 8 if share < 0.6 and signal.any() else 6
        cause = (
            f"respond to {listing(self.inputs) if self.inputs else 'its start'}"
            if not signal.any()
            else "settle or cycle"
        )
        raise FitError(f"The simulator does not {cause} by time {span:g}. Give `duration`, or widen what is varied.")

    def _find_late_response(self, span: float, pilot: Mean, setting: Mapping[str, float]) -> float:
        """When a much longer step than the `pilot` of length `span` settles; 0 if it stays where the pilot ended."""
        lead = len(pilot.values) // 2
        rows = _STOCHASTIC_HORIZON_ROWS if self.replicator.stochastic or not self._dt else HORIZON_ROWS
        if rows <= lead:
            return 0.0
        changes = {name: size * (np.arange(rows) > 0) for name, size in self.design.amplitudes.items()}
        step = self._dt or span / _PILOT_ROWS * 8
        try:
            course = self.replicator.run("pilot", self._table(changes, rows, lead, step), {}, setting)[lead:]
        except SimulationError:
            return 0.0  # The simulator cannot run so long, as when its forcing data end.
        end, noise = pilot.values[-lead // 4 :], np.sqrt(pilot.variance[-lead // 4 :].mean(axis=0))
        band = 2 * _SETTLED * np.ptp(pilot.values[lead:], axis=0) + 3.5 * noise + np.ptp(end, axis=0)
        moved = np.abs(course[-rows // 4 :].mean(axis=0) - end.mean(axis=0)) > band + 1e-9 * np.abs(end).max(axis=0)
        fractions = list(map(_lasting, course.T[moved], noise[moved], strict=True))
        return min(max(fractions, default=0.0), 1.0) * rows * step

    def _table(self, changes: Mapping[str, np.ndarray], rows: int, lead: int, step: float) -> pd.DataFrame:
        table = pd.DataFrame(self.baseline, pd.Index(np.arange(lead + rows) * step, name="time"))
        for name, change in changes.items():
            table[name] += np.r_[np.zeros(lead), change]
        return table

    def _start(self, shares: np.ndarray) -> dict[str, float]:
        shares = np.full(len(shares), shares[0]) if self.design.together else shares
        return point_in(self.design.starts, shares)

    def _experiment(
        self, title: str, changes: Mapping[str, np.ndarray], start: Mapping[str, float], setting: Mapping[str, float]
    ) -> Experiment:
        stride, rows = self._stride, len(next(iter(changes.values()))) if changes else self._rows
        fine = {name: np.repeat(change, stride) for name, change in changes.items()}
        table = self._table(fine, rows * stride, self._lead * stride, self.step / stride)
        whole, kept = self.replicator.mean(title, table, start, setting), slice(self._lead * stride, None, stride)
        mean = Mean(whole.values[kept], whole.departures[:, kept])
        inputs = table[self.inputs].assign(**setting)
        record = inputs.iloc[kept].assign(**dict(zip(self.outputs, mean.values.T, strict=True)))
        resting = whole.values[kept.start * 3 // 4 : kept.start + 1] if self._lead else mean.values
        signal = ((mean.values - resting.mean(axis=0)) ** 2).mean(axis=0)
        return Experiment(
            inputs, kept, record.set_axis(inputs.index[::stride][:rows]), mean, signal, resting.var(axis=0)
        )

    def _staircase(self) -> dict[str, np.ndarray]:
        """Levels that cover the range, held for short and long times."""
        changes = {}
        for name, size in self.design.amplitudes.items():
            holds = self._random.permutation(np.geomspace(1, 12, _STEPS))
            edges = 2 + np.cumsum([0, *holds[:-1]]) / holds.sum() * (self._rows - 2)
            levels = np.r_[-1, 1, self._random.uniform(-1, 1, _STEPS - 2)]
            changes[name] = (
                size
                * np.r_[0, self._random.permutation(levels)][np.searchsorted(edges, np.arange(self._rows), "right")]
            )
        return changes

    def to_fit(self, count: int, setting: Mapping[str, float]) -> list[Experiment]:
        if self.inputs:
            return [self._experiment("staircase", self._staircase(), {}, setting) for _ in range(count)]
        shares = spread_points(count, len(self.design.starts), self._random)
        return [self._experiment("start", {}, self._start(own), setting) for own in shares]

    def to_validate(self, setting: Mapping[str, float]) -> dict[str, list[Experiment]]:
        if not self.inputs:
            shares = self._random.permuted(np.tile([[0.15], [0.55], [0.9]], len(self.design.starts)), axis=0)
            runs = [self._experiment("start", {}, self._start(own), setting) for own in shares]
            # A run that starts near its equilibrium has almost no change of its own.
            variance = np.concatenate([run.mean.values for run in runs]).var(axis=0)
            return {"new starts": [run._replace(signal=variance) for run in runs]}
        after = np.arange(self._rows) > 1
        steps = [
            self._experiment("step", {name: sign * size * after}, {}, setting)
            for name, size in self.design.amplitudes.items()
            for sign in (1, -1)
        ]
        found = {"step": steps, "random": [self._experiment("random", self._staircase(), {}, setting)]}
        found |= {
            name: [self._experiment(name, self._changes(frame), {}, setting)]
            for name, frame in self.design.scenarios.items()
        }
        # An output that one input leaves alone has no change of its own either.
        least = np.max([run.signal for own in found.values() for run in own], axis=0) / 100
        return {
            name: [run._replace(signal=np.maximum(run.signal, least * ~run.responds + 1e-300)) for run in own]
            for name, own in found.items()
        }

    def _changes(self, scenario: pd.DataFrame) -> dict[str, np.ndarray]:
        times = times_of(scenario) - times_of(scenario)[0]
        rows = np.arange(0, times[-1] + self.step / 2, self.step)
        known = {name: scenario[name].ffill().bfill().to_numpy(float) for name in self.inputs if name in scenario}
        return {
            name: np.r_[0, interpolated(rows, times, own, "hold") - self.baseline[name]] for name, own in known.items()
        }

    @property
    def validations(self) -> int:
        return 2 * len(self.inputs) + 1 + len(self.design.scenarios) if self.inputs else 3


def _lasting(course: np.ndarray, noise: float) -> float:
    """The share of a run before it settles, or that holds a few of its cycles. Above 0.6 if it does neither."""
    width = max(len(course) // 64, 1)
    smooth = np.convolve(course, np.ones(width) / width, "valid")
    level = smooth[-len(smooth) // 4 :].mean()
    band = _SETTLED * np.ptp(course) + 3.5 * noise + 1e-9 * abs(level)
    away = np.flatnonzero(np.abs(smooth - level) > band)
    if not len(away):
        return 0.0
    # Noise hides the tail of a response, which is taken to fade as it began.
    hidden = math.log(_SETTLED) / math.log(min(max(band / np.abs(smooth - level).max(), _SETTLED), 0.4))
    turns = away[1:][np.diff(smooth[away] > level) != 0]
    return (turns[2 * _CYCLES - 1] if len(turns) >= 2 * _CYCLES else (away[-1] + 1) * hidden) / len(smooth)


def point_in(ranges: Ranges, shares: np.ndarray) -> dict[str, float]:
    """Along a range that spans over a factor of four, shares are of its logarithm."""
    return {
        name: float(low * (high / low) ** share if 0 < 4 * low < high else low + share * (high - low))
        for (name, (low, high)), share in zip(ranges.items(), shares, strict=True)
    }


def spread_points(count: int, dimensions: int, random: np.random.Generator) -> np.ndarray:
    """A Latin hypercube that reaches both ends of each range."""
    return random.permuted(np.tile(np.linspace(0, 1, count)[:, None], dimensions), axis=0)
