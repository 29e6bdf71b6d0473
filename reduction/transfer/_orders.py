"""The structure of a transfer function: its orders, and the constraints on it."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...core._messages import check_option, check_whole, listing
from ...core._task import as_numbers

MAX_ORDER = 30
POLES = ("any", "real", "equal")


class Order(NamedTuple):
    """n poles; and for each input, m numerator coefficients and a delay, in steps, or None if it is to be found."""

    n: int
    m: tuple[int, ...]
    delays: tuple[Any, ...]

    def with_input(self, position: int, m: int, delay: float | None) -> Order:
        ms, delays = list(self.m), list(self.delays)
        ms[position], delays[position] = m, delay
        return Order(self.n, tuple(ms), tuple(delays))


class Constraints(NamedTuple):
    poles: str = "any"
    all_pole: bool = False
    integrator: bool = False
    gains: tuple[float, ...] = ()  # for each input, NaN unless known; or none
    stable: bool = True

    @property
    def no_zeros(self) -> bool:
        """Whether a search keeps to one numerator coefficient."""
        return self.all_pole or self.poles == "equal"

    @property
    def least_order(self) -> int:
        return int(self.integrator) + int(self.poles != "any" or bool(self.gains))


def order_name(n: int, m: Sequence[int], delays: Sequence[float | None]) -> str:
    """As in CAPTAIN: n, then each input's m, then each input's delay."""
    shown = ["?" if delay is None else f"{delay:.4g}" if delay % 1 else f"{delay:.0f}" for delay in delays]
    return f"[{' '.join(map(str, [n, *m, *shown]))}]"


def read_constraints(
    inputs: Sequence[str], poles: str, all_pole: bool, integrator: bool, gain: object, stable: bool
) -> Constraints:
    check_option("poles", poles, POLES)
    if not stable and poles != "any":
        raise ValueError("Real and equal poles are those of stores, which are stable. Leave out `stable`.")
    if gain is None:
        return Constraints(poles, bool(all_pole), bool(integrator), (), bool(stable))
    if integrator:
        raise ValueError("An integrator has no steady-state gain. Give `gain` or `integrator`, not both.")
    if not isinstance(gain, Mapping) and len(inputs) > 1:
        raise ValueError(f"With several inputs, give `gain` by name, as in {{{inputs[0]!r}: 1}}.")
    gains = as_numbers("gain", gain if isinstance(gain, Mapping) else {inputs[0]: gain})
    if gains.keys() - set(inputs):
        raise ValueError(f"`gain` may name only {listing(inputs)}.")
    return Constraints(poles, bool(all_pole), False, tuple(gains.get(name, math.nan) for name in inputs), bool(stable))


def listed_orders(order: object, inputs: int, constraints: Constraints, step: float | None) -> list[Order] | None:
    """The orders that a user spelled out; None if they gave n alone, or nothing.

    `step` is the unit of time of a continuous fit, whose delays are given in the record's unit.
    """
    if order is None or isinstance(order, numbers.Integral):
        return None
    if isinstance(order, Sequence) and not isinstance(order, str) and order:
        triples = [order] if isinstance(order[0], numbers.Number) else order
        if all(isinstance(triple, Sequence) and len(triple) == 3 for triple in triples):
            return list(dict.fromkeys(_checked(*triple, inputs, constraints, step) for triple in triples))  # type: ignore[call-arg]
    raise ValueError(f"`order` is (n, m, delay), a list of such, or n alone; not {order!r}.")


def _checked(n: object, m: object, delay: object, inputs: int, constraints: Constraints, step: float | None) -> Order:
    def for_each_input(name: str, value: object) -> Sequence[Any]:
        values = value if isinstance(value, list | tuple) else [value] * inputs
        if len(values) != inputs:
            raise ValueError(f"In `order`, {name} is one value, or one for each of the {inputs} inputs; not {value!r}.")
        return values

    def in_steps(value: Any) -> float | None:
        if value is None or step is None:
            return None if value is None else check_whole("delay", value, 0)
        if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
            raise ValueError(f"`delay` must be a time of 0 or more, or None to estimate it; not {value!r}.")
        return float(value) / step

    poles = check_whole("n", n, constraints.least_order, MAX_ORDER)
    most = 1 if constraints.all_pole else MAX_ORDER + 1 if step is None else poles + 1
    ms = tuple(check_whole("m", value, 1, most) for value in for_each_input("m", m))
    return Order(poles, ms, tuple(map(in_steps, for_each_input("delay", delay))))


def lagged_columns(key: str, order: object, output: str, inputs: Sequence[str]) -> tuple[tuple[str, int], ...]:
    """The regressors of an ARX model, each a column and a lag. With n alone, each input acts in its own row."""
    if isinstance(order, numbers.Integral):
        order = (check_whole(key, order, int(not inputs), MAX_ORDER), 1, 0)
    if not isinstance(order, list | tuple) or len(order) != 3 or order[2] is None:
        raise ValueError(f"`{key}` is a number of past outputs or, with inputs, (n, m, delay); not {order!r}.")
    n, ms, delays = _checked(*order, len(inputs), Constraints(), None)  # type: ignore[call-arg]
    taps = [(name, delay + k) for name, m, delay in zip(inputs, ms, delays, strict=True) for k in range(m)]
    return (*((output, lag) for lag in range(1, n + 1)), *taps)


def denominator_orders(order: object, max_order: int | None, constraints: Constraints, usual: int = 4) -> Sequence[int]:
    """n alone, or all up to `max_order`: by default the usual, or the limit for equal poles."""
    least = constraints.least_order
    if order is not None:
        return [check_whole("order", order, max(least, 1), MAX_ORDER)]
    most = (MAX_ORDER if constraints.poles == "equal" else usual) if max_order is None else max_order
    return range(least, check_whole("max_order", most, max(least, 1), MAX_ORDER) + 1)


def templates(
    order: object, max_order: int | None, inputs: int, constraints: Constraints, continuous: bool, stimulus: bool
) -> list[Order]:
    """The orders to search, with their delays open. In continuous time, each is also tried with no delay.

    Numerators run one past n, which a direct path needs, and to at least 3 if discrete. At the
    instant of a stimulus that would be an offset.
    """
    return [
        Order(n, (m,) * inputs, (delay,) * inputs)
        for n in denominator_orders(order, max_order, constraints)
        for m in range(1, 2 if constraints.no_zeros else max(n + 2 - stimulus, 2) if continuous else max(n + 2, 4))
        for delay in ((0.0, None) if continuous else (None,))
    ]


def modest(templates: Sequence[Order]) -> Order:
    """The one nearest to two poles and two numerator coefficients."""
    return min(templates, key=lambda order: (abs(order.n - 2), abs(max(order.m) - 2), -order.delays.count(None)))


def neighbours(
    order: Order, delays: list[float], templates: Sequence[Order], listed: bool, continuous: bool
) -> dict[Order, list[float]]:
    """The orders one move from a fit with these delays that the templates allow, each with a guess of its own."""
    moves = {
        Order(order.n + dn, tuple(m + dm for m in order.m), order.delays): delays for dn in (-1, 1) for dm in (0, dn)
    }
    for position, (m, delay) in enumerate(zip(order.m, order.delays, strict=True)):
        if continuous:
            shifts = [(-1, delay), (1, delay), *[(0, 0.0 if delay is None else None)] * (not listed)]
        else:
            shifts = [(dm, delay + dd) for dm, dd in ((-1, 0), (1, 0), (0, -1), (0, 1), (1, -1), (-1, 1))]
        for dm, other in shifts:
            guess = (delays[position] or 0.5) if other is None else other
            moves[order.with_input(position, m + dm, other)] = [*delays[:position], guess, *delays[position + 1 :]]

    def allows(template: Order, move: Order) -> bool:
        if not listed:
            return min(move.m) >= 1 and max(move.m) <= max(template.m)
        return template.m == move.m and all(
            own in (None, d) for own, d in zip(template.delays, move.delays, strict=True)
        )

    return {
        move: guess
        for move, guess in moves.items()
        if min(guess) >= 0 and any(template.n == move.n and allows(template, move) for template in templates)
    }


def order_columns(n: int, m: Sequence[int], delays: Sequence[float], inputs: Sequence[str]) -> dict[str, Any]:
    columns: dict[str, Any] = {"order": order_name(n, m, delays), "n": n}
    for title, values in (("m", m), ("delay", delays)):
        columns |= {f"{title}_{name}" if len(m) > 1 else title: v for name, v in zip(inputs, values, strict=True)}
    return columns
