"""Closed-loop runs along a target path."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial.polynomial import polyadd

from ...core._bands import Bands
from ...core._messages import SimulationError, listing
from ...core._ode import Model
from ...core._ranking import Ranking
from ...core._records import check_column, experiments_in
from ...core._samples import Samples
from ...core._simulator import Simulator
from ..engine._discrete import whitened
from ..engine._loop import Law, close_loop
from ..transfer._conversion import to_discrete
from ..transfer._draws import drawn_parts
from ..transfer._noise import rational_filter, white_share
from ..transfer._parts import Parts
from ..transfer._running import run
from ..transfer._sampling import read_samples, required_step
from ._plant import Polynomials
lazy from ._controller import Controller

_AGREEMENT = 1e-7  # of the input's range
_PATIENCE = 3  # runs that may fail to shrink the change


class Loop:
    def __init__(self, controller: Controller, target: Any) -> None:
        output, name = controller.output, controller.input
        if not isinstance(target, pd.DataFrame | pd.Series):
            raise TypeError(
                "The target is a pandas Series indexed by time, or a record with it in the output's column."
            )
        (frame,) = experiments_in(target.rename(output) if isinstance(target, pd.Series) else target)
        check_column(output, frame.columns)
        self._frame, self._controller = frame.sort_index(), controller
        samples = Samples.from_record(self._frame, inputs=(), outputs=[output, name])
        if not math.isclose(step := required_step(samples), controller.dt, rel_tol=0.03):
            raise ValueError(f"The controller's time step is {controller.dt:g}, but the target's is {step:g}.")
        self._parts = dataclasses.replace(controller.model.parts, openings=())
        self._position = controller.model.inputs.index(name)
        self._rest = self._parts.point[self._position]
        self._target, self._given = samples.observed[:, 0].copy(), samples.observed[:, 1] - self._rest
        (low, high), gains = controller.limits, (controller.f.copy(), controller.g[1:].copy(), controller.integral_gain)
        self._law = Law(*gains, controller.plant.late, low - self._rest, high - self._rest, controller.rate_limit)

    def _drivers(self, usual: dict[str, float]) -> pd.DataFrame:
        """The inputs, with the controlled one at rest. One that the target lacks stays at its usual level."""
        columns = {name: self._frame.get(name, level) for name, level in usual.items()}
        return pd.DataFrame(columns | {self._controller.input: self._rest}, self._frame.index)

    def _free(self, members: Sequence[Parts]) -> np.ndarray:
        parts = self._parts
        drivers = self._drivers(dict(zip(parts.inputs, parts.point, strict=True)))
        if parts.dynamics.dt not in (None, self._controller.dt):
            members = [dataclasses.replace(m, dynamics=to_discrete(m.dynamics, self._controller.dt)) for m in members]
            parts = members[0]
        samples = read_samples(drivers, parts.inputs, [parts.output], parts.reading)
        return run(parts, members, samples, self._controller.model.usual_start, None)

    def _closed(self, plants: Sequence[Polynomials], free: np.ndarray) -> np.ndarray:
        rows, (a, b) = free.shape[1], _stacked(plants)
        return close_loop(self._law, a, b, np.ascontiguousarray(free), self._target[:rows], self._given[:rows])

    def run(self, plant: Any, seed: int) -> pd.DataFrame:
        free, controller = self._free([self._parts]), self._controller
        u, y = self._closed([controller.plant], free)[0].T if plant is None else self._relaxed(plant, free[0], seed)
        label = "target" + "_path" * ("target" in (controller.output, controller.input))
        return pd.DataFrame(
            {label: self._target, controller.output: y, controller.input: u + self._rest}, self._frame.index
        )

    def _relaxed(self, plant: Any, free: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """A simulator cannot be stopped and resumed, so whole runs are repeated.

        How far it departed from the model in the last run is taken as a disturbance in the next. Each run settles at
        least one more row, and usually a few dozen settle all. If they do not, the runs look less far ahead.
        """

        controller, rows, model = self._controller, len(free), self._controller.plant
        plant = plant.best if isinstance(plant, Ranking) else plant
        if isinstance(plant, Model) and plant.interpolation == "linear":  # a controller holds its input over a step
            plant = Model.from_structure(plant.structure, plant.parameters, plant.initial, "hold", plant.origin)
        simulator = Simulator(plant)
        if controller.input not in simulator.inputs or controller.output not in simulator.outputs:
            raise ValueError(
                f"The plant must lead from {controller.input!r} to {controller.output!r}. It is a {simulator}."
            )
        if missing := set(simulator.inputs) - {
            controller.input,
            *self._frame,
            *simulator.conditions.get("baseline", ()),
        }:
            raise ValueError(f"The plant also needs {listing(sorted(missing))}. Add that to the target's record.")
        drivers, free = self._drivers(simulator.baseline), free.copy()
        settled, reach, setbacks, last, u = 0, rows, 0, math.inf, self._closed([model], free[None])[0, :, 0]
        while True:
            end = min(settled + reach, rows)
            try:
                inputs = drivers.iloc[:end].assign(**{controller.input: u[:end] + self._rest})
                y = simulator.simulate(inputs, seed=seed)[controller.output].to_numpy()
            except SimulationError:
                if reach == 1:
                    raise
                reach //= 2
                continue
            if settled == rows:
                return u, y
            departure = y - rational_filter(model.b, model.a, u[:end])
            free[settled:end], free[end:] = departure[settled:], departure[-1]
            old, u = u, self._closed([model], free[None])[0, :, 0]
            changes = np.abs(u - old)[settled:end]
            if not np.isfinite(u[: settled + 1]).all():
                raise SimulationError(
                    f"The loop is unstable with this plant: it blew up by time {drivers.index[settled]}."
                )
            agreed = changes <= _AGREEMENT * np.maximum.accumulate(np.abs(u[:end]))[settled:]
            settled += max(int(np.argmin(np.append(agreed, False))), 1)
            setbacks, last = setbacks + (not changes.max() < last), changes.max()
            if setbacks > _PATIENCE:
                reach, setbacks = max(reach // 2, 1), 0
            reach = reach if settled < end else 2 * reach

    def bands(self, size: int, noise: bool, seed: int) -> Bands:
        controller, model = self._controller, self._controller.model
        members = drawn_parts(self._parts, model.draw(size, seed=seed))
        plants, free = [Polynomials.of(m.dynamics, self._position, controller.dt) for m in members], self._free(members)
        if noise and model.measured:
            residuals = model.residuals.to_numpy()[:, 0]
            spread = float(model.noise.innovations(residuals[~np.isnan(residuals)]).std())
            shocks = np.random.default_rng([seed, 1]).normal(0, spread, free.shape)
            free += [whitened(model.noise.colouring, own) for own in shocks]
        values = self._closed(plants, free) + np.array([self._rest, 0.0])
        failed = ~np.isfinite(values).all(axis=(1, 2)) | ~_stable(controller, *_stacked(plants))
        return Bands(values, self._frame.index, (controller.input, controller.output), failed)


def _stacked(plants: Sequence[Polynomials]) -> tuple[np.ndarray, np.ndarray]:
    a, b = (np.zeros((len(plants), max(len(plant[k]) for plant in plants))) for k in (0, 1))
    for row, plant in enumerate(plants):
        a[row, : len(plant.a)], b[row, : len(plant.b)] = plant
    return a, b


def _stable(controller: Controller, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    on_output, on_input = controller.polynomials
    late = np.pad(on_output, (controller.plant.late, 0))
    return np.array(
        [
            white_share(polyadd(np.convolve(on_input, own_a), np.convolve(late, own_b))[1:].tolist()) > 0
            for own_a, own_b in zip(a, b, strict=True)
        ]
    )
