"""Expressions: numbers, names and calls, as plain values that hash and compare."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

TIME = "t"
UNARY_FUNCTIONS = ("exp", "log", "log10", "sqrt", "abs", "sin", "cos", "tan", "tanh")
EXTREMA = ("min", "max")
OPERATORS = ("+", "*", "/", "**", "-")
PI = "pi"
LAG = "lag"
LIST = "[]"
PRIMITIVES = frozenset({*UNARY_FUNCTIONS, *EXTREMA, *OPERATORS, PI, LAG})
FUNCTION_NAMES = sorted(PRIMITIVES - set(OPERATORS))


class Call(NamedTuple):
    """An operator, function or process with its arguments. `+` and `*` take many; `-` negates one."""

    op: str
    args: tuple[Expr, ...]


type Expr = float | str | Call


def combine(op: str, args: Iterable[Expr]) -> Expr:
    """A call, with nested sums and products flattened and with idle zeros and ones removed."""
    args = tuple(args)
    if op == "+" or op == "*":
        neutral = 0.0 if op == "+" else 1.0
        kept: list[Expr] = []
        for arg in args:
            if isinstance(arg, Call) and arg.op == op:
                kept += arg.args
            elif arg == 0.0 and op == "*":
                return 0.0
            elif arg != neutral:
                kept.append(arg)
        return Call(op, tuple(kept)) if len(kept) > 1 else kept[0] if kept else neutral
    if op == "-" and isinstance(args[0], float):
        return 0.0 - args[0]
    if (op == "/" and (args[0] == 0.0 or args[1] == 1.0)) or (op in EXTREMA and len(args) == 1):
        return args[0]
    return Call(op, args)


def factors_of(expr: Expr) -> tuple[list[Expr], list[Expr]]:
    """Above and below the line. A minus sign is a factor of -1."""
    if isinstance(expr, Call) and expr.op == "-":
        above, below = factors_of(expr.args[0])
        return [-1.0, *above], below
    if not isinstance(expr, Call) or expr.op not in ("*", "/"):
        return [expr], []
    parts = list(map(factors_of, expr.args))
    if expr.op == "/":
        parts[1] = parts[1][::-1]
    return [f for above, _ in parts for f in above], [f for _, below in parts for f in below]


def quotient(above: Iterable[Expr], below: Iterable[Expr]) -> Expr:
    factors = list(above)
    value = combine("/", [combine("*", [f for f in factors if f != -1.0]), combine("*", below)])
    return combine("-", [value]) if factors.count(-1.0) % 2 else value


def product(factors: Iterable[Expr]) -> Expr:
    """With one line of division, as it would be written by hand."""
    return quotient(*factors_of(Call("*", tuple(factors))))


def walk(expr: Expr) -> Iterator[Expr]:
    """Every node, in the order in which a formula is read."""
    pending = [expr]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Call):
            pending += node.args[::-1]


def names_in(exprs: Iterable[Expr]) -> list[str]:
    return list({name: None for expr in exprs for name in _survey(expr)[0]})


def delays_in(exprs: Iterable[Expr]) -> list[Call]:
    return [node for expr in exprs for node in walk(expr) if isinstance(node, Call) and node.op == LAG]


def length_of(expr: Expr) -> int:
    return _survey(expr)[1]


@lru_cache(maxsize=1024)  # a search meets each formula many times
def _survey(expr: Expr) -> tuple[tuple[str, ...], int]:
    nodes = list(walk(expr))
    return tuple({node: None for node in nodes if isinstance(node, str)}), len(nodes)


def substitute(expr: Expr, replacements: Mapping[str, Expr]) -> Expr:
    if isinstance(expr, Call):
        return combine(expr.op, [substitute(arg, replacements) for arg in expr.args])
    return replacements.get(expr, expr) if isinstance(expr, str) else expr
