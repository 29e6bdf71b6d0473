"""The names under which users see a transfer function's numbers, and the formula that they stand in.

Free poles have the coefficients of `den` and `num`: a1, a2, ... and b0, b1, ... Real poles have time constants
T1, T2, ..., or one T, and a numerator g0, g1, ... over stores of unit gain. An integrator stands apart.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...core._expression import Call, Expr, combine
from ._dynamics import Dynamics
from ._parts import Parts

LEVEL = "level"
BALANCE = "balance"  # the input at which an integrator stands still


def pole_names(dynamics: Dynamics) -> list[str]:
    count = dynamics.n - dynamics.integrates
    letter = "a" if dynamics.poles == "any" else "T"
    return ["T"][:count] if dynamics.poles == "equal" else [f"{letter}{k + 1}" for k in range(count)]


def numerator_names(parts: Parts, position: int) -> list[str]:
    letter = "b" if parts.dynamics.poles == "any" else "g"
    return [for_channel(f"{letter}{k}", parts, position) for k in range(len(parts.dynamics.b[position]))]


def for_channel(name: str, parts: Parts, position: int) -> str:
    return f"{name}_{parts.channels[position]}" if len(parts.point) > 1 else name


def named(parts: Parts) -> dict[str, float]:
    """Every number that could be estimated."""
    dynamics = parts.dynamics
    if dynamics.poles == "any":
        poles, scale = without_integrator(dynamics).den[1:], 1.0
    else:
        stores = dynamics.roots != 0
        poles, scale = np.sort(-1 / dynamics.rates[stores].real)[::-1], store_rates(dynamics)
    values = dict(zip(pole_names(dynamics), poles.tolist(), strict=False))
    for position, delay in enumerate(dynamics.delays):
        values |= zip(numerator_names(parts, position), (dynamics.num(position) / scale).tolist(), strict=True)
        if dynamics.dt is None:
            values[for_channel("delay", parts, position)] = float(delay)
    values |= {BALANCE: parts.point[0]} if dynamics.integrates else {}
    return values | {LEVEL: parts.level} | dict(parts.nonlinearity.values if parts.nonlinearity else {})


def listed(parts: Parts) -> dict[str, float]:
    """Without the delays, level and balance that are plainly absent."""
    absent = {LEVEL} if not (parts.level or any(parts.point)) else set()
    absent |= {for_channel("delay", parts, k) for k, delay in enumerate(parts.dynamics.delays) if not delay}
    absent |= set() if parts.point[0] else {BALANCE}
    return {name: value for name, value in named(parts).items() if name not in absent}


def store_rates(dynamics: Dynamics) -> Any:
    """The product of real poles' rates, by which a numerator over stores of unit gain is smaller."""
    return dynamics.a[..., int(dynamics.integrates)] if dynamics.n > dynamics.integrates else 1.0


def without_integrator(dynamics: Dynamics) -> Dynamics:
    return Dynamics(dynamics.a[1:], (), (), dynamics.dt) if dynamics.integrates else dynamics


def formula(parts: Parts, values: Mapping[str, Expr], point: Sequence[float]) -> Expr:
    """The output, with `values` for the parameters. z is the forward shift, and s the derivative."""
    dynamics, channels = parts.dynamics, range(len(parts.point))

    def build_store(time: Expr) -> Expr:
        if dynamics.dt is None:
            return build_polynomial(parts, [time, 1.0])
        pole = Call("exp", (combine("/", [-dynamics.dt, time]),))
        return combine("/", [combine("+", [1.0, Call("-", (part,))]) for part in (_build_term(parts, pole, -1), pole)])

    poles = [values[name] for name in pole_names(dynamics)]
    factors = [build_polynomial(parts, [1.0, *poles])] if dynamics.poles == "any" else list(map(build_store, poles))
    if dynamics.poles == "equal":
        factors = [build_power(factor, dynamics.n - dynamics.integrates) for factor in factors]
    numerators = [build_polynomial(parts, [values[name] for name in numerator_names(parts, k)]) for k in channels]
    delays = [values.get(for_channel("delay", parts, k), 0.0) for k in channels]
    return build_output(parts, numerators, combine("*", factors), delays, values.get(LEVEL, 0.0), point)


def build_output(
    parts: Parts,
    numerators: Sequence[Expr],
    denominator: Expr,
    delays: Sequence[Expr],
    level: Expr,
    point: Sequence[float],
) -> Expr:
    """The output's formula. `denominator` excludes any integrator, and `delays` are used in continuous time only."""
    dynamics, terms = parts.dynamics, []
    if dynamics.integrates:
        denominator = combine("*", [build_polynomial(parts, [1.0, 0.0 if dynamics.dt is None else -1.0]), denominator])
    for position, (name, delay) in enumerate(zip(parts.channels, dynamics.delays, strict=True)):
        if dynamics.dt is not None or not delay:
            lag = _build_term(parts, 1.0, -int(delay))
        else:
            lag = Call("exp", (Call("-", (_build_term(parts, delays[position], 1),)),))
        ratio = combine("/", [numerators[position], denominator])
        terms.append(combine("*", [ratio, lag, combine("+", [name, -point[position]])]))
    return combine("+", [level, *terms])


def build_polynomial(parts: Parts, coefficients: Sequence[Expr]) -> Expr:
    """`coefficients` ascend in 1/z, or descend in s."""
    powers = range(len(coefficients) - 1, -1, -1) if parts.dynamics.dt is None else range(0, -len(coefficients), -1)
    return combine("+", map(partial(_build_term, parts), coefficients, powers, strict=True))


def _build_term(parts: Parts, coefficient: Expr, power: int) -> Expr:
    if isinstance(coefficient, float) and coefficient < 0:
        return Call("-", (_build_term(parts, -coefficient, power),))
    symbol, word = ("s", "derivative") if parts.dynamics.dt is None else ("z", "shift")
    structure = parts.nonlinearity.structure if parts.nonlinearity else None
    taken = (*parts.inputs, parts.output, *((*structure.variables, *structure.labels.values()) if structure else ()))
    return combine("*", [coefficient, build_power(word if symbol in taken else symbol, power)])


def build_power(base: Expr, power: int) -> Expr:
    return 1.0 if power == 0 else base if power == 1 else Call("**", (base, float(power)))
