"""The experiments on a simulator, planned as their results come in. One input is changed at a time."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core._messages import FitError, SimulationError, counted, listing
from ...core._samples import Samples
from ...core._scores import relative_squared_error
from ...core._simulator import Simulator
from ..transfer._sampling import even_step
from ._bench import Bench, Settling
from ._plan import ESSENTIAL, MAX_ROWS, amplitudes, check_runs, crosses_zero, signal
from ._recorded import own_name
from ._runs import Recording, Role, Run, find_onsets
from ._settling import Trend, resolving_step

_ROLES = {"impulse": Role.FIRST, "prbs": Role.SECOND, "step": Role.VALIDATION, "random": Role.VALIDATION}
_FEWEST_ROWS = 128
_MAX_SPARSE_ROWS = 2**30  # of a run without `dt`, of which only a few thousand are simulated
_MIN_RESPONSE = 1e-6  # as a fraction of the output's level; a smaller one is too close to a solver's error
_FEWEST_TO_REPLICATE = 8


class _Scenario(NamedTuple):
    times: np.ndarray
    changes: Mapping[str, np.ndarray]  # which begin in row 1


class Stochastic(Exception):
    """The simulator's runs differ, so single ones cannot be compared."""


class Experimenter:
    def __init__(
        self,
        simulator: Simulator,
        inputs: Sequence[str],
        scenarios: Mapping[str, pd.DataFrame],
        max_runs: int | None,
        max_horizon: float,
    ) -> None:
        self._inputs, dt = inputs, simulator.conditions.get("dt")
        if dt is None and not simulator.any_times:
            raise ValueError(
                "Give `dt`, the time step of the reduced model: well below the fastest response that matters."
            )
        self._amplitudes = amplitudes(simulator.baseline, simulator.conditions.get("amplitude"))
        given = simulator.conditions.get("amplitude", {})
        # With no baseline and no amplitude, nothing says how large a unit of the input is.
        self._unscaled = {
            n for n in inputs if isinstance(given, Mapping) and n not in given and not simulator.baseline[n]
        }
        self._scenarios = {name: _scenario(name, frame, simulator, inputs, dt) for name, frame in scenarios.items()}
        # Without `dt`, it takes a step of its own to find one.
        essential = 1 + (len(ESSENTIAL) + (dt is None)) * len(inputs) + len(scenarios)
        self._bench = Bench(simulator, inputs, dt, check_runs(max_runs, essential, len(inputs)), essential, max_horizon)
        self._doubts: list[str] = []

    @property
    def runs(self) -> int:
        return self._bench.count

    @property
    def steady(self) -> bool:
        return self._bench.steady

    @property
    def start_settings(self) -> dict[str, Any]:
        """How the simulator was brought to its operating point, which `compare` repeats."""
        return {"baseline": self._bench.baseline, "spin_up": float(self._bench.spin_up_time)}

    @property
    def remarks(self) -> list[str]:
        return [f"The simulator was run {counted(self._bench.count, 'time')}.", *self._doubts]

    def record(self, duration: float | None, tolerance: float, seed: int, may_replicate: bool) -> Recording:
        bench, inputs = self._bench, self._inputs
        if restless := bench.spin_up(duration):
            if may_replicate and bench.spare > _FEWEST_TO_REPLICATE and not bench.repeats():
                raise Stochastic
            self._doubts.append(
                f"{listing(restless)} is not steady at the baseline, so the model gives changes from the unperturbed "
                "run."
            )
        settlings = [self._settled_step(name, duration) for name in inputs]
        if not any(bench.changes(settling.run).any() for settling in settlings):
            raise FitError(
                f"{listing(bench.outputs)} does not respond to {listing(inputs)}. Check the names, or raise "
                "`amplitude`."
            )
        self._doubts.append(f"Steps were followed for a time of {min(s.horizon for s in settlings):g}.")
        lasts = duration or 2 * max(settling.time for settling in settlings)
        max_rows = _MAX_SPARSE_ROWS if bench.takes_sparse_rows and not bench.dt else MAX_ROWS
        dt = bench.dt or max(min(map(self._resolving_step, settlings)), lasts / max_rows)
        length = min(max(round(lasts / dt), _FEWEST_ROWS), max_rows)
        # A step begins in row 1, and an onset is bracketed by the row before it.
        onsets = [s.run.index[(find_onsets(bench.changes(s.run)) - 1).clip(1)] - s.run.index[1] for s in settlings]
        lags = {name: np.round(own / dt).astype(int).tolist() for name, own in zip(inputs, onsets, strict=True)}
        if not bench.steady:
            bench.extend_unperturbed((length - 1) * dt)

        def planned(kind: str, name: str, essential: bool) -> Run:
            shape = signal(kind, length, seed, max(lags[name]))
            rows = bench.rows(shape.edges, shape.rows, lags[name])
            changes = {name: self._amplitudes[name] * shape.at(rows)}
            return Run(kind, _ROLES[kind], bench.run(kind, rows * dt, changes, essential))

        steps = []
        for name, settling in zip(inputs, settlings, strict=True):
            # The run that found the length serves as the step, if it is on the grid and long enough.
            serves = bench.dt is not None and (settling.run.index[-1] >= 0.6 * lasts or not bench.spare)
            steps.append(Run("step", Role.VALIDATION, settling.run) if serves else planned("step", name, not bench.dt))
        runs = [*steps, *(planned(kind, name, True) for kind in ("impulse", "random") for name in inputs)]
        runs += [
            Run(own_name(name), Role.VALIDATION, bench.run(name, *own, True)) for name, own in self._scenarios.items()
        ]
        if bench.spare >= len(inputs):
            runs += [planned("prbs", name, False) for name in inputs]
        bench.extend_unperturbed(max(run.record.index[-1] for run in runs))
        for done, (name, step) in enumerate(zip(inputs, steps, strict=True)):
            runs += self._probes(name, step.record.loc[: length * dt], tolerance, bench.spare // (len(inputs) - done))
        even = all(np.allclose(np.diff(run.record.index), dt, rtol=1e-6, atol=0) for run in runs)
        return Recording(
            runs, bench.unperturbed, {name: bench.baseline[name] for name in inputs}, bench.outputs, dt, even
        )

    def _settled_step(self, name: str, duration: float | None) -> Settling:
        bench = self._bench
        settling = bench.step_until_settled(name, self._amplitudes[name], duration)
        levels = settling.run[list(bench.outputs)].abs().max().to_numpy()
        response = (np.abs(bench.changes(settling.run)).max(axis=1) / np.where(levels, levels, 1)).max()
        if name in self._unscaled and 0 < response < _MIN_RESPONSE and bench.spare:
            self._amplitudes[name] *= 10.0 ** math.ceil(math.log10(100 * _MIN_RESPONSE / response))
            settling = bench.step_until_settled(name, self._amplitudes[name], duration, essential=False)
        if {Trend.FADING, Trend.RESTLESS} & set(settling.trends):
            end = settling.run.index[-1]
            self._doubts.append(
                f"The response to {name!r} had not settled by time {end:g}, and is not validated beyond that."
            )
        return settling

    def _resolving_step(self, settling: Settling) -> float:
        times, pairs = (
            settling.run.index.to_numpy(),
            zip(self._bench.changes(settling.run), settling.trends, strict=True),
        )
        return min((resolving_step(times, y, kind is Trend.DRIFTING) for y, kind in pairs if y.any()), default=math.inf)

    def _probes(self, name: str, step: pd.DataFrame, tolerance: float, most: int) -> list[Run]:
        """Steps of other sizes, closing in on those at which the response stops being proportional."""
        bench, size, times = self._bench, self._amplitudes[name], step.index.to_numpy()
        reference, limit, runs = bench.changes(step), bench.count + most, []

        def proportional(factor: float) -> bool:
            if bench.count >= limit or crosses_zero(bench.baseline[name], size, factor):
                return False
            try:
                with warnings.catch_warnings(action="ignore"):
                    record = bench.run("step", times, {name: factor * size * (times > 0)}, False)
            except SimulationError:
                return False  # The simulator's own range ends here.
            runs.append(Run("step", Role.PROBE, record))
            pairs = zip(factor * reference, bench.changes(record), strict=True)
            return all(
                relative_squared_error(expected, found) <= tolerance for expected, found in pairs if expected.any()
            )

        if not proportional(-1):
            for factor in (0.3, -0.3, 0.1, -0.1):
                proportional(factor)
            return runs
        for sign, wide in [(sign, proportional(10 * sign)) for sign in (1, -1)]:
            if not (wide and proportional(100 * sign)):
                proportional((30 if wide else 3) * sign)
        return runs


def _scenario(
    title: str, frame: pd.DataFrame, simulator: Simulator, inputs: Sequence[str], dt: float | None
) -> _Scenario:
    names = [name for name in inputs if name in frame.columns]
    if not names or len(frame) < 2:
        raise ValueError(f"The scenario {title!r} needs several rows, and a column for one of {listing(inputs)}.")
    samples = Samples.from_record(frame, inputs=names, outputs=(), interpolation=simulator.interpolation)
    (piece,) = samples.pieces
    if dt and not math.isclose(even_step(samples) or 0, dt, rel_tol=0.03):
        raise ValueError(f"The rows of the scenario {title!r} must be evenly spaced, {dt:g} apart.")
    times = np.arange(len(piece.times) + 1) * dt if dt else np.r_[0.0, piece.times + piece.times[1]]
    return _Scenario(
        times, {name: np.r_[0.0, u - simulator.baseline[name]] for name, u in zip(names, piece.inputs.T, strict=True)}
    )
