"""A model's right-hand side, for other libraries to call."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import control
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._expression import TIME
from .._foreign import signal_names
from .._messages import listing
from .._records import Origin
from .._samples import Piece
from .._structure import DIFFERENCE, ODE, STATIC, Structure
from ._schedule import full_schedule
from ._simulation import TOLERANCE
from ._solver import NOT_KEPT, Control, no_leash, run_batch
from ._tape import compile_tape


def nonlinear_system(
    structure: Structure, parameters: Mapping[str, float], origin: Origin | None = None
) -> control.NonlinearIOSystem:
    """Its time is the record's index. If `origin` is a date, it is days since then, and `system.origin` says so."""
    if structure.delayed:
        raise ValueError("python-control has no type for a model with delays.")
    for names in (structure.inputs, structure.variables):
        if len(set(signal_names(names))) < len(names):
            raise ValueError(f"Two of {listing(names)} clash once dots become underscores. Rename one.")
    rates = dataclasses.replace(structure, observations={f"d{s}/dt": f for s, f in structure.balances.items()})
    dated = isinstance(origin, pd.Timestamp)
    offset = origin if isinstance(origin, int | float) else 0.0
    system = control.nlsys(
        _Callback(rates, tuple(rates.observations), offset),
        _Callback(structure, tuple(structure.variables), offset),
        inputs=signal_names(structure.inputs) or 0,
        states=signal_names(structure.states) or 0,
        dt={ODE: 0, DIFFERENCE: structure.dt or True, STATIC: None}[structure.kind],
        outputs=signal_names(structure.variables),
        params=dict(parameters),
    )
    system.origin = origin if dated and TIME in structure.names else None
    return system


@dataclasses.dataclass
class _Callback:
    """An update or output function of python-control. The model's `t` is the system's time minus `offset`."""

    structure: Structure
    outputs: tuple[str, ...]
    offset: float

    @cached_property
    def _evaluate(self) -> Callable[..., np.ndarray]:
        return _evaluator(self.structure, self.outputs)

    def __call__(self, t: float, x: ArrayLike, u: ArrayLike, params: Mapping[str, float]) -> np.ndarray:
        if not self.outputs:
            return np.zeros(0)
        return self._evaluate(t - self.offset, x, u, [params[name] for name in self.structure.parameters])

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return _Callback, (self.structure, self.outputs, self.offset)

    def __repr__(self) -> str:
        return f"<function for {listing(self.outputs) or 'no state'}>"


def _evaluator(structure: Structure, outputs: Sequence[str]) -> Callable[..., np.ndarray]:
    """A function of time, states, drivers and parameters: a run that ends where it starts."""
    tape = compile_tape(structure, structure.inputs, outputs)
    states, drivers = len(structure.balances), len(structure.inputs)
    instant = Piece(0, np.zeros(1, int), np.zeros(1), np.zeros((1, drivers)), np.zeros((1, 0)), True)
    schedule = full_schedule([instant], "hold")
    settings = Control(TOLERANCE, np.ones(states), 0, 0.0, no_leash(states), False)

    def evaluate(time: float, x: ArrayLike, u: ArrayLike, parameters: ArrayLike) -> np.ndarray:
        now = schedule._replace(times=np.array([time], float), levels=np.array(u, float).reshape(1, drivers))
        member = np.concatenate([parameters, np.ravel(x)], dtype=float)
        return run_batch(tape, now, settings, member[None], NOT_KEPT)[0][0, 0]

    return evaluate
