"""The likely size of each unknown, by dimensional analysis of the formulas against the record.

Terms of a sum are alike in size, a rate is a state over the record's time scale, and a function's
argument is near 1. In logarithms those are linear equations. Their solution changes with the
units just as the parameters do, and so no fit depends on the units.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._expression import EXTREMA, LAG, PI, TIME, Call, Expr, delays_in, names_in, substitute, walk
from .._numeric import evaluate
from .._structure import ODE, POSITIVE, Range, Structure

_WEAK = 1e-3  # the weight of a guess that should hold only where nothing else does
_QUANTILE_LEVELS = (np.arange(16) + 0.5) / 16
# Bounds on mean / standard deviation of an exponential's argument: from the first it is centred, and the second
# limits the size of the argument at the start of a fit.
_MIN_OFFSET_RATIO, _MAX_OFFSET_RATIO = 3.0, 20.0


class Distribution(NamedTuple):
    """Of one variable's values in the record."""

    mean: float
    spread: float
    quantiles: np.ndarray

    @classmethod
    def from_values(cls, values: np.ndarray) -> Distribution:
        quantiles = np.sort(values)[(_QUANTILE_LEVELS * len(values)).astype(int)]
        return cls(float(values.mean()), float(values.std()), quantiles)


class _Exponential(NamedTuple):
    """A factor such as exp(-Ea/(R*T)), whose argument has the mean `offset + slope * parameter` and varies little."""

    parameter: str
    offset: float
    slope: float
    size: float  # of the parameter, at which the argument varies by about 1


class Scales(NamedTuple):
    size: dict[str, float]  # of each parameter and state
    reach: dict[str, float]  # where a change by a factor of e would be far too much
    coupling: dict[tuple[str, str], float]  # d log(size of the first) / d(the second, an exponent)
    location: dict[str, float]  # for a threshold or optimum that may be negative, the mean of its variable


def find_scales(
    structure: Structure,
    measured: Mapping[str, float],
    time_scale: float,
    distributions: Mapping[str, Distribution] | None = None,
) -> Scales:
    """`measured` holds the typical size of `t`, each driver and each output; `distributions`, how they vary."""
    distributions = distributions or {}
    ranges = {**structure.parameters, **structure.initial}
    sizes = {name: size for name, limits in ranges.items() if (size := _size_within(limits))} | dict(measured)
    unknown = [name for name in (*structure.parameters, *structure.balances) if name not in sizes]
    if not unknown:
        return Scales(sizes, {}, {}, {})

    guesses = {name: max(map(abs, ranges[name])) / 2 for name in unknown if name in ranges}
    guesses = {name: guess for name, guess in guesses.items() if 0 < guess < math.inf}
    calls = [node for formula in structure.formulas for node in walk(formula) if isinstance(node, Call)]
    powers = [node for node in calls if node.op == "**"]
    exponentials = {
        node: exponential
        for node in calls
        if node.op == "exp" and (exponential := _analyze_exponential(node.args[0], structure.parameters, distributions))
    }
    exponents = {
        name: sizes.get(name) or _inside(ranges[name], 1.0)
        for name in names_in(exponent for _, (_, exponent) in powers)
        if name in structure.parameters
    }
    for name, _, _, size in exponentials.values():
        exponents[name] = sizes.get(name) or _inside(ranges[name], size)
    exponents = {name: -size if ranges[name].high <= 0 else size for name, size in exponents.items()}

    @np.errstate(all="ignore")
    def solve(values: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray, _Balance]:
        """The log sizes, and the residuals of the equations for them."""
        balance = _Balance(structure, unknown, sizes, values, time_scale, distributions, exponentials)
        for name, flow in structure.flows.items():
            balance.flows[name] = balance.size(flow)
        for state, formula in structure.balances.items():
            balance.equate(balance.size(formula) + balance.size(balance.delay), balance.size(state), formula != 0.0)
        for name, formula in structure.observations.items():
            balance.equate(balance.size(formula), balance.size(name))
        for name, guess in guesses.items():
            balance.equate(balance.size(name), balance.size(guess), _WEAK)
        rows = np.nan_to_num(np.array(balance.rows)).clip(-1e6, 1e6)
        logs = np.linalg.lstsq(rows[:, :-1], -rows[:, -1], rcond=1e-9)[0]
        return logs, rows[:, :-1] @ logs + rows[:, -1], balance

    logs, residuals, balance = solve(exponents)
    reach = dict(balance.reach)
    for name, _, slope, _ in exponentials.values():
        # With no free factor in front of it, the exponential itself must bring its term to the right size.
        value = exponents[name]
        change = solve(exponents | {name: 2 * value})[1] - residuals
        if change @ change > 0.01:
            multiple = max(1 - float(residuals @ change / (change @ change)), 1 / abs(slope * value))
            exponents[name] = math.copysign(_inside(ranges[name], abs(value) * multiple), value)
            reach[name] = min(_MIN_OFFSET_RATIO / abs(slope * exponents[name]), 1.0)
            logs, residuals, _ = solve(exponents)
    coupling = {}
    for exponent, value in exponents.items():
        if not ranges[exponent].known:
            changes = solve(exponents | {exponent: 2 * value})[0] - logs
            for name, change in zip(unknown, changes, strict=True):
                scale_free = name in structure.parameters and all(e == 0 or math.isinf(e) for e in ranges[name])
                if scale_free and name not in exponents and abs(change) > 1e-6:
                    coupling[name, exponent] = float(change) / value
    for name, size in zip(unknown, np.exp(np.clip(logs, -300, 300)).tolist(), strict=True):
        sizes[name] = _inside(ranges[name], size) if name in ranges else size
    return Scales(sizes | {name: abs(value) for name, value in exponents.items()}, reach, coupling, balance.location)


def match_difference(expr: Expr) -> list[tuple[str, str]]:
    """For a difference of two names, such as `T - T_opt`, the pair in both orders."""
    match expr:
        case Call("+", (str(first), Call("-", (str(second),)))):
            return [(first, second), (second, first)]
    return []


@np.errstate(all="ignore")
def _analyze_exponential(
    argument: Expr, parameters: Mapping[str, Range], distributions: Mapping[str, Distribution]
) -> _Exponential | None:
    """None unless the argument is linear in its one unknown, with a coefficient whose mean far exceeds its spread."""
    values: dict[str, float | np.ndarray] = {}
    unknown = []
    for name in names_in([argument]):
        if name in distributions:
            values[name] = distributions[name].quantiles
        elif name not in parameters:
            return None
        elif parameters[name].known:
            values[name] = parameters[name].low
        else:
            unknown.append(name)
    if len(unknown) != 1 or delays_in([argument]):
        return None
    at_zero, at_one, at_two = evaluate(argument, values | {unknown[0]: np.arange(3.0)[:, None]})
    coefficient = at_one - at_zero
    slope, spread = float(coefficient.mean()), float(coefficient.std())
    if not 1e-9 * abs(slope) < spread < abs(slope) / _MIN_OFFSET_RATIO:
        return None
    if not np.abs(at_two - at_one - coefficient).max() < 1e-6 * abs(slope):
        return None
    return _Exponential(unknown[0], float(at_zero.mean()), slope, 1 / max(spread, abs(slope) / _MAX_OFFSET_RATIO))


def _size_within(limits: Range) -> float | None:
    """The size that a range implies, if it keeps clear of zero and of infinity."""
    product = limits.low * limits.high
    return math.sqrt(product) if 0 < product < math.inf else None


def _inside(limits: Range, size: float) -> float:
    nearest = max(limits.low, -limits.high, 0.0)
    farthest = max(map(abs, limits))
    return min(max(size, 2 * nearest), farthest / 2) if farthest else size


class _Balance:
    """Log sizes as linear forms: a coefficient for each unknown, then a constant."""

    def __init__(
        self,
        structure: Structure,
        unknown: list[str],
        sizes: Mapping[str, float],
        exponents: Mapping[str, float],
        time_scale: float,
        distributions: Mapping[str, Distribution],
        exponentials: Mapping[Call, _Exponential],
    ) -> None:
        basis = np.eye(len(unknown) + 1)
        self.unknown = dict(zip(unknown, basis, strict=False))
        self.constant = basis[-1]
        self.sizes = sizes
        self.structure = structure
        self.time_scale, self.delay = time_scale, time_scale if structure.kind == ODE else 1.0
        self.exponents = exponents
        self.distributions, self.exponentials = distributions, exponentials
        self.flows: dict[str, np.ndarray] = {}
        self.rows: list[np.ndarray] = []
        self.reach: dict[str, float] = {}
        self.location: dict[str, float] = {}

    def equate(self, left: np.ndarray, right: np.ndarray | float, weight: float = 1.0) -> None:
        self.rows.append(weight * (left - right))

    def size(self, expr: Expr) -> np.ndarray:
        if isinstance(expr, str):
            found = self.unknown.get(expr, self.flows.get(expr))
            return self.size(self.sizes[expr]) if found is None else found
        if not isinstance(expr, Call):
            return self.constant * math.log(abs(expr) or 1.0)
        op, args = expr
        if op == PI:
            return self.size(math.pi)
        if op == LAG:
            self.equate(self.size(args[1]), self.size(self.delay))
            return self.size(args[0])
        if op == "**":
            return self._power(*args)
        if op == "exp" and expr in self.exponentials:
            name, offset, slope, _ = self.exponentials[expr]
            self.equate(self.size(name), self.size(self.exponents[name]))
            return self.constant * (offset + slope * self.exponents[name])
        if op == "+" or op in EXTREMA:
            common = self._alike([self.size(arg) for arg in args if arg != 0.0] or [self.size(1.0)])
            return common + self.size(self._cancellation(expr))
        if op in ("sin", "cos", "tan"):
            # A cycle is about as fast as the record changes, however long the record is.
            args = (substitute(args[0], {TIME: self.time_scale}),)
        parts = [self.size(arg) for arg in args]
        if op == "/":
            return parts[0] - parts[1]
        if op == "sqrt":
            return parts[0] / 2
        if op in ("*", "-", "abs"):
            return np.sum(parts, axis=0)
        self.equate(parts[0], 0.0, _WEAK if op.startswith("log") and isinstance(args[0], str) else 1.0)
        return self.size(1.0)

    def _cancellation(self, expr: Call) -> float:
        """`T - T_opt` is only as large as T's spread, which in kelvin is a small share of its size."""
        structure = self.structure
        for variable, level in match_difference(expr):
            if variable in self.distributions and level in self.unknown:
                mean, spread, _ = self.distributions[variable]
                limits = structure.parameters.get(level, POSITIVE)
                if limits.low < min(mean, 0.0) and mean < limits.high:
                    self.location[level] = mean
                # A state may relax towards a level that is far outside its own range.
                if spread and (level in self.location or self._is_driver(variable)):
                    return self.reach.setdefault(level, min(spread / self.sizes[variable], 1.0))
        match expr:
            case Call("+", (str(driver), float(shift) | Call("-", (float(shift),)))) if self._is_driver(driver):
                mean, spread, _ = self.distributions[driver]
                if spread:
                    distance = mean + (shift if expr.args[1] == shift else -shift)
                    return min(math.hypot(spread, distance) / self.sizes[driver], 1.0)
        return 1.0

    def _is_driver(self, name: str) -> bool:
        return name in self.distributions and name != TIME and name not in self.structure.outputs

    def _alike(self, terms: list[np.ndarray]) -> np.ndarray:
        settled = [term for term in terms if not term[:-1].any()]
        common = max(settled, key=lambda term: term[-1]) if settled else np.mean(terms, axis=0)
        for term in terms:
            self.equate(term, common)
        return common

    def _power(self, base: Expr, exponent: Expr) -> np.ndarray:
        value, span = self._value(exponent), self.size(exponent)
        if value is not None:
            for name in names_in([exponent]):
                self.equate(self.size(name), self.size(self.exponents[name]))
            return value * self.size(base)
        # As in theta**(T - 20), where the base must stay close to 1.
        self.equate(self.size(base), 0.0)
        if span[:-1].any():
            self.equate(span, 0.0)
        elif isinstance(base, str):
            self.reach[base] = math.exp(-max(span[-1], 0.0))
        return self.size(1.0)

    def _value(self, exponent: Expr) -> float | None:
        """The value of an exponent that is plain arithmetic on numbers and parameters."""
        if not isinstance(exponent, Call):
            return self.exponents.get(exponent) if isinstance(exponent, str) else exponent
        values = [value for arg in exponent.args if (value := self._value(arg)) is not None]
        if len(values) < len(exponent.args):
            return None
        if exponent.op == "/":
            return values[0] / values[1] if values[1] else None
        return {"+": sum(values), "-": -sum(values), "*": math.prod(values)}.get(exponent.op)
