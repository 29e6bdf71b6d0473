"""Reduction of a simulator whose matrices are known."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...core._simulator import Simulator
from ..transfer._conversion import to_discrete
from ..transfer._parts import Parts
from ..transfer._sampling import Reading
from ._path_norms import Matrices
from ._projection import MAX_STATES, Projector, dynamics_from
from ._ranking import Candidate

_SHOWN_ROWS = 400


class LinearSystem:
    """The part of a python-control system from some of its inputs. `equilibrate` is passed to the Projector."""

    def __init__(self, simulator: Simulator, inputs: Sequence[str], equilibrate: bool) -> None:
        assert simulator.matrices is not None
        a, b, c, d, self._own_step = simulator.matrices
        if len(a) > MAX_STATES:
            raise ValueError(f"The system has {len(a):,} states; the limit for matrices is {MAX_STATES:,}.")
        self._simulator, self._inputs, self._whole = simulator, tuple(inputs), Matrices(a, b, c)
        columns = [simulator.inputs.index(name) for name in inputs]
        self._system, self._direct = Matrices(a, b[:, columns], c), d[:, columns]
        self._baseline, self._equilibrate = simulator.baseline, equilibrate
        poles = np.linalg.eigvals(a)
        decays = 1 - np.abs(poles) if self._own_step else -poles.real
        self._slowest = float(decays.min(initial=math.inf))
        self._time_constants = (self._own_step or 1.0) / decays if self._slowest > 0 else np.array([math.inf])
        # A bound on the settling time, which holds even if all the modes are in series.
        self.max_horizon = 30 * float(self._time_constants.sum())
        # With an integrator there is no H2 norm, and with no response nothing to balance.
        self.reducible = bool(
            len(a) and self._slowest > 1e-12 * np.abs(poles).max() and b[:, columns].any() and c.any()
        )

    @cached_property
    def _projector(self) -> Projector:
        return Projector(self._system, bool(self._own_step), self._equilibrate)

    def get_start_settings(self, dt: float | None) -> dict[str, Any]:
        """The baseline, and a time in which the simulator settles at it, for `compare`."""
        at_rest = not any([*self._baseline.values(), *self._simulator.initial.values()])
        spin_up = 0.0 if at_rest else float(20 * self._time_constants.max() + 2 * self._time_constants.sum())
        return {"baseline": self._baseline, "spin_up": math.ceil(spin_up / dt) * dt if dt else spin_up}

    def split_outputs(self) -> list[LinearSystem]:
        return [
            LinearSystem(Simulator(self._simulator, outputs=[name]), self._inputs, self._equilibrate)
            for name in self._simulator.outputs
        ]

    @cached_property
    def _levels(self) -> np.ndarray:
        (a, b, c), u = self._whole, np.array(list(self._baseline.values()))
        assert self._simulator.matrices is not None
        return c @ np.linalg.solve(np.eye(len(a)) * bool(self._own_step) - a, b @ u) + self._simulator.matrices[3] @ u

    def rates(self, n: int) -> list[np.ndarray]:
        """The poles in s of its reductions to order n."""
        found = [
            np.linalg.eigvals(self._projector.native(model).a) + 0j
            for _, model in self._projector.candidates(n, math.inf)
        ]
        return (
            [np.log(poles) / self._own_step for poles in found if (poles.real > 0).all()] if self._own_step else found
        )

    def candidates(self, n: int, dt: float | None, tolerance: float | None) -> Iterator[Candidate]:
        projector = self._projector
        for method, model in projector.candidates(min(n, projector.largest_order), tolerance):
            (h2, errors), native = projector.errors(model), projector.native(model)
            rows = []
            for k, output in enumerate(self._simulator.outputs):
                dynamics = dynamics_from(native, self._direct, k, self._own_step)
                dynamics = to_discrete(dynamics, dt) if dt and not self._own_step else dynamics
                point, validation = (
                    tuple(map(self._baseline.__getitem__, self._inputs)),
                    {name: float(e[k]) for name, e in errors.items()},
                )
                reading = Reading(dynamics.dt is None)
                rows.append(
                    Parts(dynamics, self._inputs, output, point, float(self._levels[k]), reading, validation=validation)
                )
            matrices = (*native, self._direct)
            if dt and not self._own_step:
                from scipy.signal import cont2discrete

                matrices = cont2discrete(matrices, dt)[:4]
            yield Candidate(rows, matrices, {"method": method, "h2": h2})

    @property
    def largest_order(self) -> int:
        return self._projector.largest_order

    def step_responses(self, dt: float | None) -> list[pd.DataFrame]:
        """To a unit step in each input, about the operating point."""
        lasts = 5 / self._slowest * (self._own_step or 1.0)
        rows = _SHOWN_ROWS if dt is None else min(max(round(lasts / dt), 16), 10 * _SHOWN_ROWS)
        times, records = pd.Index(np.arange(rows) * (dt or lasts / rows), name="time"), []
        for name in self._inputs:
            change = pd.DataFrame(0.0, times, list(self._simulator.inputs))
            change.loc[times[1] :, name] = 1.0
            response = self._simulator.simulate(change, dict.fromkeys(self._simulator.initial, 0.0))
            records.append(pd.concat([change + pd.Series(self._baseline), response + self._levels], axis=1))
        return records
