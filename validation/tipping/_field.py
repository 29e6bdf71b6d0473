"""A model's rates of change at rest, for many states and parameter values at once."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core._expression import LAG, TIME, Call, Expr, combine, delays_in
from ...core._messages import listing, suggestion
from ...core._numeric import evaluate
from ...core._ode import Model
from ...core._structure import DIFFERENCE

_DIFFERENCE = 1e-6
_LINEAR_BELOW = 0.1  # of a state's size
_NODES = 24  # along a delay
_LONGEST_LAG = 200  # steps of a map


class Field:
    """A point is each state as arcsinh(x/soft), and then the varied quantity, from 0 to 1 over its range.

    `values` has each parameter and driver, by member. Each point belongs to one member.
    """

    def __init__(
        self,
        model: Model,
        values: Mapping[str, np.ndarray],
        along: str,
        over: tuple[float, float],
        sizes: np.ndarray,
        signed: np.ndarray,
    ) -> None:
        structure, self.units = model.structure, model.units
        if TIME in structure.names:
            raise ValueError("The equations depend on `t`, so they have no equilibria. Make that part a driver.")
        self.states, self.discrete, self.step = structure.states, structure.kind == DIFFERENCE, structure.dt or 1.0
        self.over, self.soft, self.signed, self._values, self._along = (
            over,
            _LINEAR_BELOW * sizes,
            signed,
            values,
            along,
        )
        formulas = structure.flattened({**structure.balances, **structure.observations})
        self._delayed = list(dict.fromkeys(delays_in(formulas.values())))
        if any(delays_in(call.args[:1]) for call in self._delayed):
            raise ValueError("Stability cannot be judged with one `lag` inside another.")
        self._formulas = {name: self._with_pasts_named(formula) for name, formula in formulas.items()}
        self.variables = tuple(formulas)

    def _with_pasts_named(self, expr: Expr) -> Expr:
        if not isinstance(expr, Call):
            return expr
        return (
            f"past {self._delayed.index(expr)}"
            if expr.op == LAG
            else combine(expr.op, map(self._with_pasts_named, expr.args))
        )

    def value_at(self, points: np.ndarray) -> np.ndarray:
        return self.over[0] + (self.over[1] - self.over[0]) * points[..., -1]

    def _known(
        self, points: np.ndarray, owners: np.ndarray, past: np.ndarray | None = None, which: int = -1
    ) -> dict[str, Any]:
        """All that the formulas name. One delayed term may see other states than the present ones."""
        known = {name: own[owners] for name, own in self._values.items()} | {self._along: self.value_at(points)}

        def with_states(at: np.ndarray) -> dict[str, Any]:
            return known | {
                name: np.sinh(at[..., k].clip(-700, 700)) * self.soft[k] for k, name in enumerate(self.states)
            }

        now, then = with_states(points), with_states(points if past is None else past)
        return now | {
            f"past {k}": evaluate(call.args[0], then if which in (k, -1) else now)
            for k, call in enumerate(self._delayed)
        }

    def variables_at(self, points: np.ndarray, owners: np.ndarray) -> np.ndarray:
        known = self._known(points, owners)
        columns = [
            known[name] if name in self.states else evaluate(self._formulas[name], known) for name in self.variables
        ]
        return np.stack(np.broadcast_arrays(*columns), axis=-1)

    def rates(
        self, points: np.ndarray, owners: np.ndarray, past: np.ndarray | None = None, which: int = -1
    ) -> np.ndarray:
        """Per unit of time or, for a map, per step; and in units of `soft`."""
        known, rates = self._known(points, owners, past, which), np.empty((*points.shape[:-1], len(self.states)))
        for k, name in enumerate(self.states):
            rates[..., k] = (evaluate(self._formulas[name], known) - self.discrete * known[name]) / self.soft[k]
        return rates

    def slopes(self, points: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rates, and their Jacobian in a point's coordinates."""
        above, below = self._around(points)
        rates = self.rates(np.concatenate([points[None], above, below]), owners)
        return rates[0], self._differenced(rates[1:], above, below)

    def _around(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A state that cannot be negative is not tried there."""
        steps = _DIFFERENCE * np.eye(points.shape[-1])[:, None]
        floors = np.where(np.append(self.signed, True), -np.inf, np.minimum(points, 0.0))
        return points + steps, np.maximum(points - steps, floors)

    @staticmethod
    def _differenced(rates: np.ndarray, above: np.ndarray, below: np.ndarray) -> np.ndarray:
        widths = (above - below).sum(axis=-1)[..., None]
        return ((rates[: len(above)] - rates[len(above) :]) / widths).transpose(1, 2, 0)

    def growth(self, points: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """The leading eigenvalue, as a complex rate per unit of time."""
        size, stretch = len(self.states), np.cosh(points[:, None, :-1])
        whole, pasts = self.slopes(points, owners)[1][:, :, :size] / stretch, []
        for k, call in enumerate(self._delayed):
            above, below = self._around(points)
            moved = np.concatenate([above, below])
            rates = self.rates(np.broadcast_to(points, moved.shape), owners, moved, k)
            delay = np.broadcast_to(evaluate(call.args[1], self._known(points, owners)), len(points)).clip(0)
            pasts.append((self._differenced(rates, above, below)[:, :, :size] / stretch, delay))
        present = whole - sum(slope for slope, _ in pasts) + self.discrete * np.eye(size)
        matrix = (_with_steps if self.discrete else _with_nodes)(present, pasts) if pasts else present
        values = np.linalg.eigvals(np.nan_to_num(matrix, posinf=1e100, neginf=-1e100)) + 0j
        rates = (
            np.log(np.abs(values) + 1e-300) / self.step + 1j * np.angle(values) / self.step if self.discrete else values
        )
        return np.take_along_axis(rates, rates.real.argmax(axis=1)[:, None], axis=1)[:, 0]


def _with_steps(present: np.ndarray, pasts: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """A map's matrix, with its earlier states as states."""
    count, size = present.shape[:2]
    steps = int(np.ceil(max(delay.max(initial=0) for _, delay in pasts))) + 1
    if steps > _LONGEST_LAG:
        raise ValueError(f"Stability can be judged for a lag of up to {_LONGEST_LAG} steps.")
    matrix = np.tile(np.eye(steps * size, k=-size), (count, 1, 1))
    weights = [(slope, (1 - np.abs(delay[:, None] - np.arange(steps))).clip(0)) for slope, delay in pasts]
    return _with_top(matrix, present, weights)


def _with_nodes(present: np.ndarray, pasts: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """With the past at Chebyshev nodes, the leading eigenvalues are a delay equation's (Breda et al. 2005)."""
    size, longest = present.shape[1], np.max([delay for _, delay in pasts], axis=0).clip(1e-9)
    nodes, signs = (1 - np.cos(np.linspace(0, np.pi, _NODES))) / 2, (-1.0) ** np.arange(_NODES)
    signs[[0, -1]] /= 2
    derivative = signs / signs[:, None] / (nodes - nodes[:, None] + np.eye(_NODES)) * (1 - np.eye(_NODES))
    derivative -= np.diag(derivative.sum(axis=1))
    weights = []
    for slope, delay in pasts:
        terms = signs / ((delay / longest)[:, None] - nodes + 1e-14)
        weights.append((slope, terms / terms.sum(axis=1, keepdims=True)))
    return _with_top(np.kron(derivative, np.eye(size)) / longest[:, None, None], present, weights)


def _with_top(matrix: np.ndarray, present: np.ndarray, pasts: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    count, size = present.shape[:2]
    matrix[:, :size] = sum(
        np.einsum("pij,pk->pikj", slope, weights).reshape(count, size, -1) for slope, weights in pasts
    )
    matrix[:, :size, :size] += present
    return matrix


def held_values(model: Model, along: str, given: Mapping[str, float]) -> dict[str, float]:
    """Each parameter and driver. A driver that is not given stays at its mean in the training record."""
    names = {model.columns.get(name, name): name for name in model.inputs} | {name: name for name in model.inputs}
    for name in given:
        if name not in names:
            raise ValueError(f"`drivers` names {name!r}, which is no input. {suggestion(name, names)}")
    values = {**model.parameters, **model.conditions.get("baseline", {})} | {
        names[name]: v for name, v in given.items()
    }
    if missing := [name for name in model.inputs if name not in values and name != along]:
        raise ValueError(f"Give a level for {listing(missing)}, as in drivers={{{missing[0]!r}: 1.0}}.")
    return values
