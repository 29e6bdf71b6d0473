"""Running python-control's systems, and state-space matrices, over the rows of a record."""

import copy
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import control
import numpy as np
import pandas as pd
from scipy.linalg import block_diag, expm, matrix_balance

from ._foreign import check_state_names, integrate, signal_names, times_of
from ._messages import listing, suggestion

Matrices = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

_STEP_TOLERANCE = 1e-6  # relative
_CALENDAR_TOLERANCE = 0.11  # relative; February is 10% shorter than January
_SHORTEST_MONTH = 28  # days


def build_state_space(system: Sequence[Any] | Mapping[str, Any]) -> control.StateSpace:
    """A continuous system from matrices (A, B, C) or (A, B, C, D). A mapping may add E, for E dx/dt = A x + B u."""
    named = system if isinstance(system, Mapping) else dict(zip("ABCD", system, strict=False))
    given = {key: named[key] for key in "ABCDE" if key in named}
    dense = {key: np.asarray(value.toarray() if hasattr(value, "toarray") else value) for key, value in given.items()}
    valid = all(matrix.dtype.kind in "biuf" and np.isfinite(matrix).all() for matrix in dense.values())
    if not (valid and dense.keys() >= set("ABC") and (named is system or len(system) <= 4)):
        raise ValueError("A linear system is the matrices A, B, C and perhaps D, with finite real entries.")
    for key in {"dt", "Ts"} & named.keys():
        raise ValueError(f"Matrices are taken as continuous, but these have {key!r}. Use control.ss(A, B, C, D, dt).")
    matrices = {key: matrix.astype(float) for key, matrix in dense.items()}
    result = control.ss(*(matrices.get(key, 0) for key in "ABCD"))
    if "E" not in matrices:
        return result
    try:
        a, b = (np.linalg.solve(np.atleast_2d(matrices["E"]), matrix) for matrix in (result.A, result.B))
    except np.linalg.LinAlgError:
        raise ValueError("The matrix E must be square and invertible. Eliminate the algebraic states first.") from None
    return control.ss(a, b, result.C, result.D)


class ControlSystem:
    """A python-control system as a function from inputs to outputs, with each input held until the next row.

    `inputs` and `outputs` are in the system's own order. Of a linear system only the matrices are kept.
    """

    def __init__(
        self, system: control.InputOutputSystem, inputs: tuple[str, ...] | None, outputs: Sequence[str]
    ) -> None:
        if isinstance(system, control.FrequencyResponseData):
            raise TypeError("A frequency response cannot be simulated. Give a state space or a transfer function.")
        self.inputs = _bind_signals("inputs", inputs or (), system.input_labels, system.ninputs)
        self.outputs = _bind_signals("outputs", outputs, system.output_labels, system.noutputs)
        self.discrete = bool(system.isdtime(strict=True))  # as in python-control, dt=None runs as continuous
        self.dt = float(system.dt) if self.discrete and system.dt is not True else None
        self.matrices = _extract_matrices(system) if isinstance(system, control.LTI) else None
        if self.matrices and inputs == () and not (self.matrices[1].any() or self.matrices[3].any()):
            # python-control cannot build every StateSpace without an input, so B = 0 and D = 0 stand for none.
            a, b, c, d = self.matrices
            self.inputs, self.matrices = (), (a, b[:, :0], c, d[:, :0])
        self._nonlinear = None if self.matrices else system
        self._origin = getattr(system, "origin", None)  # set by Model.to_control for a dated model
        self.states = () if isinstance(system, control.TransferFunction) else tuple(system.state_labels)
        if self._nonlinear is not None and system.nstates is None:
            raise ValueError("The system does not say how many states it has. Pass `states` to control.nlsys.")
        if not self.outputs:
            raise ValueError("The system does not say how many outputs it has. Name them in `outputs`.")

    def name_states(self, initial: Any) -> dict[str, float]:
        """`initial`, a mapping or a vector of all states, under the system's state labels."""
        initial = dict(initial.items()) if hasattr(initial, "items") else np.ravel(initial).tolist()
        if initial and not self.states:
            raise ValueError("`initial` needs a system with states. A transfer function's are not defined.")
        if not isinstance(initial, Mapping):
            if len(initial) != len(self.states):
                raise ValueError(f"`initial` has {len(initial)} values, but the states are {listing(self.states)}.")
            return dict(zip(self.states, initial, strict=True))
        named = dict(zip(signal_names(list(initial)), initial.values(), strict=True))
        check_state_names(named, self.states)
        return named

    def __call__(
        self, record: pd.DataFrame, initial: Mapping[str, float] | None = None, **parameters: float
    ) -> pd.DataFrame:
        times, inputs = times_of(record, self._origin), record[list(self.inputs)].to_numpy()
        known = self._nonlinear.params if self._nonlinear else {}
        for name in parameters.keys() - known.keys():
            raise ValueError(f"The system's `params` have no {name!r}. {suggestion(name, known)}")
        if self.discrete:
            self._check_steps(np.diff(times), dated=record.index.dtype.kind not in "iufm")
        values = self.name_states(initial or {})
        start = np.array([values.get(name, 0.0) for name in self.states], float)
        if self.matrices:
            outputs = _simulate_linear(self.matrices, self.discrete, start, times, inputs)
        else:
            outputs = _simulate_nonlinear(self._nonlinear, parameters, start, times, inputs)
        return pd.DataFrame(outputs, record.index, self.outputs)

    def _check_steps(self, steps: np.ndarray, dated: bool) -> None:
        for step in np.unique(steps):
            expected = self.dt or steps[0]
            tolerance = _CALENDAR_TOLERANCE if dated and expected >= _SHORTEST_MONTH else _STEP_TOLERANCE
            if not math.isclose(step, expected, rel_tol=tolerance):
                raise ValueError(
                    f"The system is discrete with dt={expected:g}; the record's rows must be that far apart, "
                    f"but two are {step:g} apart."
                )


def _bind_signals(key: str, names: Sequence[str], labels: Sequence[str], count: int | None) -> tuple[str, ...]:
    """A name for each signal. A name that matches a label binds to it, and the other names bind in order."""
    if count is None:
        return tuple(names)
    matched = {label: name for name, label in zip(names, signal_names(names), strict=True) if label in labels}
    unmatched = [name for name in names if name not in matched.values()]
    may_select = key == "outputs" and not unmatched
    if names and len(names) != count and not may_select:
        raise ValueError(
            f"The system has {count} {key} ({listing(labels) or 'none'}), but `{key}` names {listing(names)}."
        )
    remaining = iter(unmatched)
    return tuple(matched.get(label) or next(remaining, label) for label in labels)


def _extract_matrices(system: control.LTI) -> Matrices:
    if isinstance(system, control.StateSpace):
        n, m, p = system.nstates, system.ninputs, system.noutputs
        return system.A.reshape(n, n), system.B.reshape(n, m), system.C.reshape(p, n), system.D.reshape(p, m)
    # python-control needs slycot for several inputs or outputs, so each entry gets states of its own.
    entries = list(product(range(system.noutputs), range(system.ninputs)))
    a, b, c, d = zip(*(_realize_entry(system.num_array[i], system.den_array[i]) for i in entries), strict=True)
    rows, columns = np.transpose(entries)
    split, total = np.eye(system.ninputs)[columns], np.eye(system.noutputs)[:, rows]
    return block_diag(*a), block_diag(*b) @ split, total @ block_diag(*c), total @ block_diag(*d) @ split


def _realize_entry(numerator: np.ndarray, denominator: np.ndarray) -> Matrices:
    """The controllable canonical form. scipy's `tf2ss` would drop leading coefficients below 1e-14."""
    order = len(denominator) - 1
    if len(numerator) > order + 1:
        raise ValueError(
            f"A transfer function with a numerator of degree {len(numerator) - 1} and a denominator of degree "
            f"{order} is improper, and cannot be simulated."
        )
    numerator = np.pad(numerator / denominator[0], (order + 1 - len(numerator), 0))
    coefficients = denominator[1:] / denominator[0]
    a, scales = np.eye(order, k=-1), np.ones(order)
    if order:
        a[0] = -coefficients
        a, (scales, _) = matrix_balance(a, permute=False, separate=True)
    c = (numerator[1:] - numerator[0] * coefficients) * scales
    return a, np.eye(order, 1) / scales[:, None], c[None], numerator[:1, None]


def _simulate_linear(
    matrices: Matrices, discrete: bool, start: np.ndarray, times: np.ndarray, inputs: np.ndarray
) -> np.ndarray:
    """Exact at any spacing. An empty `start` means the zero state."""
    a, b, c, d = matrices
    size, dynamics = len(a), np.hstack([a, b])
    generator = np.pad(dynamics, ((0, b.shape[1]), (0, 0)))
    transition = lru_cache(256)(lambda step: dynamics if discrete or not size else expm(generator * step)[:size])
    steps = np.diff(times)
    if len(steps) and np.allclose(steps, steps.mean(), rtol=_STEP_TOLERANCE, atol=0):
        steps[:] = steps.mean()
    path = np.hstack([np.zeros((len(times), size)), inputs])
    path[0, : len(start)] = start
    # Rounding lets steps that differ only by floating-point error share a matrix exponential.
    mantissas, exponents = np.frexp(steps)
    for row, step in enumerate(np.ldexp(mantissas.round(12), exponents).tolist()):
        path[row + 1, :size] = transition(step) @ path[row]
    return path @ np.hstack([c, d]).T


def _simulate_nonlinear(
    system: Any, parameters: Mapping[str, float], start: np.ndarray, times: np.ndarray, inputs: np.ndarray
) -> np.ndarray:
    if parameters:
        # python-control stores the current parameters on the system, which threads would share.
        system = copy.deepcopy(system)
    path = np.tile(start, (len(times), 1))
    if len(start) and system.isdtime(strict=True):
        for row, time in enumerate(times[:-1]):
            path[row + 1] = system.dynamics(time, path[row].copy(), inputs[row], parameters)
    elif len(start):
        path = integrate(lambda t, x, u=(): system.dynamics(t, x, u, parameters), start, times, inputs)
    return np.array([system.output(*row, parameters) for row in zip(times, path, inputs, strict=True)], float)
