"""Runs of equations in which something random happens along the way."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core._expression import TIME, Expr, combine, substitute
from ...core._samples import Piece, Samples
from ...core._structure import DIFFERENCE, ODE, SIGNED, STATIC, Structure
from ...core.engine._events import MAX_POISSON_MEAN, count_events
from ...core.engine._stepping import Stepper
from ...core.engine._tape import compile_tape
from ._environment import Chance, DrawSchedule, draw_parameters, schedule_draws
from ._paths import refine_times
from ._reactions import as_events


def run_stepwise(
    structure: Structure,
    samples: Samples,
    piece: Piece,
    members: np.ndarray,
    drivers: Mapping[str, np.ndarray],
    chance: Chance,
    rng: np.random.Generator,
    extremes: bool,
    first_noisy_row: int,
) -> np.ndarray:
    """Values by (1, member, row, variable); or the minima and maxima since the previous row, by (2, ...).

    `drivers` have each member's own values, by (member, row), and become parameters. The rows before
    `first_noisy_row` only give a delay its history.
    """
    rows, parameter_count = piece.times, len(structure.parameters)
    if structure.kind == DIFFERENCE:
        structure = dataclasses.replace(structure, dt=samples.step(structure.dt))
    schedule, times = _plan_steps(structure, rows, rows[first_noisy_row], chance, extremes)
    if len(times) > len(rows):
        piece = piece.with_times(times, samples.interpolation)
    row_indices = np.arange(len(rows)) if len(times) == len(rows) else np.searchsorted(rows, times, "right") - 1
    is_row = np.diff(row_indices, prepend=-1) > 0

    spreads = structure.by_path(chance.environment)
    varying = [list(structure.parameters).index(path) for path in spreads]
    draws = draw_parameters(
        list(spreads.values()), members[:, varying], schedule, chance.correlation_time, rng.spawn(1)[0]
    )
    is_draw = np.isin(times, schedule.times)

    batch = _SteppedBatch(structure, samples, piece, members, list(drivers), rng)
    results = np.full((2 if extremes else 1, len(members), len(rows), len(structure.variables)), np.nan)
    for index, row in enumerate(row_indices.tolist()):
        if is_draw[index]:
            batch.members[:, varying] = next(draws)
        if is_row[index] and drivers:
            _write_driver_lines(
                batch.members[:, parameter_count:], drivers, rows, row, samples.interpolation == "linear"
            )
        if chance.unit and is_row[index] and row == first_noisy_row:
            batch.start_counting(chance.unit)
        if not index:
            batch.start()
        if extremes:
            values = batch.get_variables(index)
            _widen(results[:, :, row + (not is_row[index])], values, values)
        elif is_row[index]:
            results[0, :, row] = batch.get_variables(index)
        if index + 1 < len(times) and structure.kind != STATIC:
            low, high = batch.advance(index + 1)
            if extremes:
                _widen(results[:, :, row + 1, : low.shape[1]], low, high)
    return results


def _plan_steps(
    structure: Structure, rows: np.ndarray, noise_start: float, chance: Chance, extremes: bool
) -> tuple[DrawSchedule, np.ndarray]:
    """When the environment is drawn, and all the times at which the run stops."""
    if structure.kind != ODE:  # chance acts in every step, whether or not the record has its row
        times = refine_times(rows, structure.dt) if structure.kind == DIFFERENCE else rows
        return DrawSchedule(times[(times >= noise_start) & bool(chance.environment)]), times
    # Events give their own extremes, and more stops would change their random numbers.
    times = refine_times(rows) if extremes and not chance.unit else rows
    schedule = (
        schedule_draws(rows[rows >= noise_start], chance.correlation_time)
        if chance.environment
        else DrawSchedule(rows[:0])
    )
    stops = np.union1d(rows, schedule.times)
    if len(times) > len(rows):  # without those that differ from a stop by rounding alone
        margin = 1e-6 * np.diff(times).min()
        stops = np.union1d(
            stops, times[np.searchsorted(stops, times - margin) == np.searchsorted(stops, times + margin)]
        )
    return schedule, stops


def _widen(extremes: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    np.fmin(extremes[0], low, out=extremes[0])
    np.fmax(extremes[1], high, out=extremes[1])


class _SteppedBatch:
    """`members` are the parameters, each random driver's line, and then the states, which are NaN after a failure."""

    def __init__(
        self,
        structure: Structure,
        samples: Samples,
        piece: Piece,
        members: np.ndarray,
        random_drivers: list[str],
        rng: np.random.Generator,
    ) -> None:
        shared = [k for k, name in enumerate(structure.inputs) if name not in random_drivers]
        self._inputs, count = tuple(structure.inputs[k] for k in shared), len(structure.parameters)
        self._piece = dataclasses.replace(piece, inputs=piece.inputs[:, shared], outputs=piece.inputs[:, :0])
        self._sloping, self._unit, self._rng = samples.interpolation == "linear", 0.0, rng
        self._structure = structure = _with_drivers_as_parameters(structure, random_drivers, self._sloping)
        lines = np.zeros((len(members), len(structure.parameters) - count))
        self.members = np.hstack([members[:, :count], lines, members[:, count:]])
        self._states = self.members[:, len(structure.parameters) :]
        sizes = np.abs(self._states).mean(axis=0)
        samples = dataclasses.replace(samples, inputs=self._inputs, pieces=(self._piece,))
        self._stepper = Stepper(structure, samples, 1e-6 * np.where(sizes > 0, sizes, 1.0))
        self._failed = np.zeros(len(members), bool)
        self._final_values = np.full((len(members), len(structure.variables)), np.nan)  # of the members that failed

    def start_counting(self, unit: float) -> None:
        """From now on, the states are whole numbers of individuals of this size."""
        self._unit = unit
        self._states[:] = np.floor(self._states / unit + self._rng.random(self._states.shape)) * unit
        if self._structure.kind == ODE:
            events, self._effects = as_events(self._structure)
            self._event_tape = compile_tape(events, self._inputs, list(events.observations))

    def start(self) -> None:
        self._pasts = self._stepper.start(self.members)

    def get_variables(self, index: int) -> np.ndarray:
        observed = self._structure.observations
        values = self._stepper.variables(index, self.members, self._pasts) if observed else self._states
        return np.where(self._failed[:, None], self._final_values, values) if self._failed.any() else values

    def advance(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """To the time at `index`. Returns the states' minima and maxima on the way, as far as they are known."""
        states, unit = self._states, self._unit
        if unit and self._structure.kind == ODE:
            low, high = self._count_events(index)
            values = states.copy()
        else:
            values = self._stepper.advance(index, self.members, self._pasts)
            low = high = values[:, : states.shape[1]]
            if unit:
                small = low < MAX_POISSON_MEAN * unit
                low[small] = self._rng.poisson(low[small].clip(0) / unit) * unit
            states[:] = low
        if not np.isfinite(states).all():
            failed = ~self._failed & ~np.isfinite(states).all(axis=1)
            self._final_values[failed, : values.shape[1]] = np.where(np.isinf(values[failed]), values[failed], np.nan)
            self._failed |= failed
            states[self._failed] = np.nan
        return low, high

    def _count_events(self, index: int) -> np.ndarray:
        times, tape = self._piece.times, self._event_tape
        span = times[index - 1 : index + 1].copy()
        drivers = np.ascontiguousarray(self._piece.inputs[[index - 1, index if self._sloping else index - 1]])
        seed = int(self._rng.integers(2**32))
        return count_events(tape, self._effects, self._unit, self.members, drivers, span, seed)


def _write_driver_lines(
    columns: np.ndarray, drivers: Mapping[str, np.ndarray], rows: np.ndarray, row: int, sloping: bool
) -> None:
    """Set the parameters that `_with_drivers_as_parameters` adds, which are the first of `columns`."""
    later = min(row + 1, len(rows) - 1)
    columns[:, 0] = rows[row]
    for k, values in enumerate(drivers.values()):
        columns[:, 1 + 2 * k] = values[:, row]
        columns[:, 2 + 2 * k] = (values[:, later] - values[:, row]) / ((rows[later] - rows[row]) or 1.0) * sloping


def _with_drivers_as_parameters(structure: Structure, names: list[str], sloping: bool) -> Structure:
    """They follow the model's own: the time of the row, then each driver's level and slope."""
    if not names:
        return structure
    if structure.delayed:
        raise ValueError("A model with a `lag` cannot have both random drivers and noise in its dynamics.")
    since = combine("+", [TIME, combine("-", ["row start"])])
    lines: dict[str, Expr] = {
        name: combine("+", [f"{name} level", combine("*", [f"{name} slope", since]) if sloping else 0.0])
        for name in names
    }
    added = dict.fromkeys(["row start", *(f"{name} {part}" for name in names for part in ("level", "slope"))], SIGNED)
    tables: dict[str, Any] = {
        key: {name: substitute(formula, lines) for name, formula in getattr(structure, key).items()}
        for key in ("balances", "flows", "observations")
    }
    return dataclasses.replace(structure, **tables, parameters={**structure.parameters, **added})
