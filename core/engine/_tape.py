"""Turns a structure into a tape."""

import math
from collections.abc import Sequence

import numpy as np

from .._expression import LAG, PI, TIME, Call, Expr, combine
from .._samples import Samples
from .._structure import DIFFERENCE, ODE, Structure
from .._task import check_delays
from . import _guards as guard
from . import _interpreter as op
from ._interpreter import Tape

# What a row depends on, and so how often it is computed.
_FIXED, _TIMED, _STATEFUL = range(3)
_OF_TIME, _OF_STATES, _OF_DRIVERS = range(3)  # for a guard, the first that applies
_DIRECT = {"exp": op.EXP, "log": op.LOG, "abs": op.ABS, "sin": op.SIN, "cos": op.COS, "tanh": op.TANH}
_SWAPPED = {op.MULTIPLY: op.MULTIPLY, op.ADD: op.ADD, op.SUBTRACT: op.SUBTRACT_FROM, op.DIVIDE: op.DIVIDE_INTO}
_LARGEST_UNROLLED_POWER = 64
_GUARDED = {op.EXP, op.TANH, op.SIN, op.COS, op.LOG, op.ABS, op.MIN, op.MAX, op.DIVIDE, op.DIVIDE_INTO}


def compile_tape(structure: Structure, inputs: Sequence[str], outputs: Sequence[str]) -> Tape:
    """`inputs` fixes the order of the drivers; `outputs` are states, flows or observations."""
    builder = _Builder(structure, inputs)
    for name, flow in structure.flows.items():
        builder.named[name] = builder.row_of(flow)
    rates = [builder.rate_row(balance) for balance in structure.balances.values()]
    for_rates = len(builder.sections[_STATEFUL])
    guards, sources = sorted(builder.guards, key=builder.guards.__getitem__), list(builder.guards.values())
    rows = [builder.row_of(structure.observations.get(name, name)) for name in outputs]
    fixed, timed, stateful = builder.sections
    return Tape(
        code=np.array([*fixed, *timed, *stateful], np.int32).reshape(-1, 6),
        timed=len(fixed),
        stateful=len(fixed) + len(timed),
        observing=len(fixed) + len(timed) + for_rates,
        rates=np.array(rates, np.int64),
        outputs=np.array(rows, np.int64),
        constants=np.array([(row, value) for value, row in builder.constants.items()], float).reshape(-1, 2),
        drivers=len(inputs),
        parameters=len(structure.parameters),
        rows=len(builder.levels),
        uses_time=TIME in structure.names or bool(builder.lags),
        remembered=np.array(list(builder.remembered), np.int64),
        lags=np.array([(*key, row) for key, row in builder.lags.items()], np.int64).reshape(-1, 3),
        discrete=structure.kind != ODE,
        step=structure.dt or 1.0,
        guards=np.array([*guards, *list(builder.guards)[len(guards) :]], np.int64).reshape(-1, 4),
        time_guard_count=sources.count(_OF_TIME),
        held_guard_count=len(guards) - sources.count(_OF_DRIVERS),
        rate_guard_count=len(guards),
    )


def with_step(tape: Tape, structure: Structure, samples: Samples) -> Tape:
    """A difference equation's step is its own, or else the record's."""
    return tape._replace(step=samples.step(structure.dt)) if structure.kind == DIFFERENCE else tape


class _Builder:
    """Emits each distinct operation once, as early in the tape as its operands allow."""

    def __init__(self, structure: Structure, inputs: Sequence[str]) -> None:
        groups = [(structure.balances, _STATEFUL), ((TIME, *inputs), _TIMED), (structure.parameters, _FIXED)]
        self.named = {name: row for row, name in enumerate(name for names, _ in groups for name in names)}
        self.levels = [level for names, level in groups for _ in names]
        self.positive = {self.named[name] for name, (low, _) in structure.parameters.items() if low > 0}
        self.constants: dict[float, int] = {}
        self.emitted: dict[tuple[int, ...], int] = {}
        self.sections: list[list[tuple[int, ...]]] = [[], [], []]
        self.structure = structure
        self.remembered: dict[int, int] = {}
        self.lags: dict[tuple[int, int], int] = {}
        self.delayed_flows: dict[tuple[str, Expr], int] = {}
        self.guards: dict[tuple[int, int, int, int], int] = {}  # what each depends on
        self.time_dependent = {self.named[TIME]}
        self.estimated = {self.named[name] for name, limits in structure.parameters.items() if not limits.known}
        self.exponentials: set[int] = set()  # rows of the form exp(x) or c + exp(x)

    def row_of(self, expr: Expr) -> int:
        if isinstance(expr, str):
            return self.named[expr]
        if isinstance(expr, float):
            return self._constant(expr)
        name, args = expr
        if name == "*" or name == "/":
            return self._fold(self._operands(expr, "*", "/"), op.MULTIPLY, op.DIVIDE, 1.0)
        if name == "+" or name == "-":
            return self._fold(self._operands(expr, "+", "-"), op.ADD, op.SUBTRACT, 0.0)
        if name == LAG:
            return self._delayed(*args)
        if name == PI:
            return self._constant(math.pi)
        if name == "**" or name == "sqrt":
            return self._power(self.row_of(args[0]), args[1] if name == "**" else 0.5)
        rows = [self.row_of(arg) for arg in args]
        if name == "min" or name == "max":
            choose = op.MIN if name == "min" else op.MAX
            return self._fold([(row, False) for row in rows], choose, choose, math.nan)
        if name == "log10":
            return self._emit(op.MULTIPLY, self._emit(op.LOG, *rows), self._constant(1 / math.log(10)))
        if name == "tan":
            return self._emit(op.DIVIDE, self._emit(op.SIN, *rows), self._emit(op.COS, *rows))
        return self._emit(_DIRECT[name], *rows)

    def rate_row(self, balance: Expr) -> int:
        """Never a state's own row (as in x' = v), which the solver overwrites while reading rates."""
        row = self.row_of(balance)
        return self._emit(op.ADD, row, self._constant(0.0)) if row < self.named[TIME] else row

    def _delayed(self, expr: Expr, delay: Expr) -> int:
        """A formula of the past is that formula of past states, drivers and time."""
        if not self.lags:
            check_delays(self.structure)
        if isinstance(expr, float) or delay == 0.0 or expr in self.structure.parameters:
            return self.row_of(expr)
        if isinstance(expr, Call):
            if expr.op == LAG:
                return self._delayed(expr.args[0], combine("+", [expr.args[1], delay]))
            return self.row_of(
                Call(expr.op, tuple(a if isinstance(a, float) else Call(LAG, (a, delay)) for a in expr.args))
            )
        if expr in self.structure.flows:
            if (expr, delay) not in self.delayed_flows:
                self.delayed_flows[expr, delay] = self._delayed(self.structure.flows[expr], delay)
            return self.delayed_flows[expr, delay]
        key = self.remembered.setdefault(self.named[expr], len(self.remembered)), self.row_of(delay)
        if key not in self.lags:
            self.lags[key] = len(self.levels)
            self.levels.append(_STATEFUL)
            if expr == TIME:
                self.time_dependent.add(self.lags[key])
        return self.lags[key]

    def _constant(self, value: float) -> int:
        if value not in self.constants:
            self.constants[value] = len(self.levels)
            self.levels.append(_FIXED)
        return self.constants[value]

    def _emit(
        self, operation: int, a: int, b: int | None = None, c: int = 0, d: int = 0, *, guarded: bool = True
    ) -> int:
        if b is not None and b > a and operation in _SWAPPED:
            operation, a, b = _SWAPPED[operation], b, a  # the interpreter may still hold the newer row
        key = (operation, a, a if b is None else b, c, d)
        if key not in self.emitted:
            level = max(self.levels[a], self.levels[key[2]])
            self.emitted[key] = row = len(self.levels)
            self.sections[level].append((operation, row, *key[1:]))
            self.levels.append(level)
            for dependents in (self.time_dependent, self.estimated):
                if a in dependents or b in dependents:
                    dependents.add(row)
            if operation == op.EXP or (
                operation == op.ADD and a in self.exponentials and self.levels[key[2]] == _FIXED
            ):
                self.exponentials.add(row)
            if guarded and level != _FIXED and operation in _GUARDED:
                self._guard_operation(operation, a, key[2])
        return self.emitted[key]

    def _guard_operation(self, operation: int, a: int, b: int) -> None:
        if operation in (op.EXP, op.TANH):
            self._add_guard(guard.EXPONENT, a)
        elif operation in (op.SIN, op.COS):
            is_known = self.levels[a] == _TIMED and a in self.time_dependent and a not in self.estimated
            self._add_guard(guard.KNOWN_PHASE if is_known else guard.PHASE, a)
        elif operation in (op.ABS, op.MIN, op.MAX):
            kind = guard.STATE_SWITCH if _STATEFUL in (self.levels[a], self.levels[b]) else guard.TIME_SWITCH
            self._add_guard(kind, a, subtrahend=None if operation == op.ABS else b)
        elif (argument := b if operation == op.DIVIDE else a) not in self.exponentials:  # those have a guard already
            self._add_guard(guard.POLE, argument)

    def _add_guard(self, kind: int, row: int, subtrahend: int | None = None, exponent: int = 0) -> None:
        if self.levels[row] != _FIXED or subtrahend is not None:
            subtrahend = self._constant(0.0) if subtrahend is None else subtrahend
            source = _OF_STATES if _STATEFUL in (self.levels[row], self.levels[subtrahend]) else _OF_DRIVERS
            is_timed = row in self.time_dependent or subtrahend in self.time_dependent
            self.guards[kind, row, subtrahend, exponent] = _OF_TIME if is_timed else source

    def _operands(self, expr: Expr, joining: str, inverting: str, inverted: bool = False) -> list[tuple[int, bool]]:
        """The members of a nested sum or product, and whether each is subtracted or divides."""
        if not isinstance(expr, Call) or expr.op not in (joining, inverting):
            return [(self.row_of(expr), inverted)]
        found = []
        for position, arg in enumerate(expr.args, 1):
            flips = expr.op == inverting and position == len(expr.args)
            found += self._operands(arg, joining, inverting, inverted != flips)
        return found

    def _fold(self, operands: list[tuple[int, bool]], join: int, unjoin: int, neutral: float) -> int:
        """Combine the least changeable operands first, so that their part leaves the inner loop."""
        operands.sort(key=lambda operand: (self.levels[operand[0]], operand[1]))
        total, inverted = operands[0]
        if inverted:
            total = self._emit(unjoin, self._constant(neutral), total)
        for row, inverted in operands[1:]:
            total = self._emit(unjoin if inverted else join, total, row)
        return total

    def _power(self, base: int, exponent: Expr) -> int:
        if isinstance(exponent, float) and exponent.is_integer() and 0 < abs(exponent) <= _LARGEST_UNROLLED_POWER:
            if exponent > guard.MAX_UNGUARDED_POWER:
                self._add_guard(guard.POWER, base, exponent=self._constant(exponent))
            result = base
            for bit in bin(int(abs(exponent)))[3:]:
                result = self._emit(op.MULTIPLY, result, result)
                result = self._emit(op.MULTIPLY, result, base) if bit == "1" else result
            return result if exponent > 0 else self._emit(op.DIVIDE, self._constant(1.0), result)
        # A store that drains as sqrt(h) empties in finite time, and any solver then steps just past
        # zero. So a fractional power of a negative state is 0. Of anything else it is undefined.
        of_state = self.levels[base] == _STATEFUL
        if exponent == 0.5:
            return self._emit(op.SQRT, self._emit(op.MAX, base, self._constant(0.0)) if of_state else base)
        if base in self.positive:
            return self._emit(op.EXP, self._emit(op.MULTIPLY, self._emit(op.LOG, base), self.row_of(exponent)))
        log_size, power = self._emit(op.LOG, self._emit(op.ABS, base), guarded=False), self.row_of(exponent)
        self._add_guard(guard.POWER, base, exponent=power)
        if self.levels[power] != _FIXED:
            self._add_guard(guard.EXPONENT, self._emit(op.MULTIPLY, log_size, power))
        return self._emit(op.POWER, base, power, log_size, self._constant(0.0 if of_state else math.nan))
