"""The value at which a fast state's balance is zero, as a formula of the other variables."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import numpy as np

from ...core._expression import Call, Expr, combine, delays_in, names_in, substitute
from ...core._numeric import evaluate
from ...core._task import in_order_of_use

# Coefficients, from the constant up.
Polynomial = list[Expr]


class _NotRational(Exception):
    pass


def steady_value(state: str, balance: Expr, flows: Mapping[str, Expr], run: Mapping[str, Any]) -> Expr | None:
    """If the balance is at most quadratic once its fractions are cleared, the root nearest to the state's `run`."""
    involved: dict[str, Expr] = {}
    for name, flow in in_order_of_use(flows).items():
        if {state, *involved} & set(names_in([flow])):
            involved[name] = substitute(flow, involved)
    try:
        coefficients = _ratio(substitute(balance, involved), state)[0]
    except _NotRational:
        return None
    while coefficients and coefficients[0] == 0.0:  # zero is a root, but not one that follows the rest
        coefficients = coefficients[1:]
    while coefficients and coefficients[-1] == 0.0:
        coefficients = coefficients[:-1]
    if len(coefficients) == 2:
        return combine("/", [coefficients[0], _negated(coefficients[1])])
    if len(coefficients) != 3 or delays_in(coefficients):
        return None
    c, b, a = coefficients
    root = Call("sqrt", (combine("+", [Call("**", (b, 2.0)), combine("*", [4.0, _negated(a), c])]),))
    # In this form, the root that survives as `a` vanishes is free of cancellation.
    roots = [combine("/", [combine("*", [2.0, c]), combine("+", [s, _negated(b)])]) for s in (root, _negated(root))]
    return min(roots, key=lambda x: np.nan_to_num(np.mean(np.abs(evaluate(x, run) - run[state])), nan=np.inf))


def _ratio(expr: Expr, x: str) -> tuple[Polynomial, Polynomial]:
    if x not in names_in([expr]):
        return [expr], [1.0]
    if not isinstance(expr, Call):
        return [0.0, 1.0], [1.0]
    op, args = expr
    if op == "**" and args[1] == 2.0:
        op, args = "*", (args[0], args[0])
    if op not in ("+", "-", "*", "/"):
        raise _NotRational
    (above, below), *rest = (_ratio(arg, x) for arg in args)
    if op == "-":
        return list(map(_negated, above)), below
    for top, bottom in rest:
        if op == "+" and bottom == below:
            above = _sum(above, top)
        elif op == "+":
            above, below = _sum(_product(above, bottom), _product(top, below)), _product(below, bottom)
        elif op == "/" and len(top) == len(bottom) == 1:
            above = [combine("/", [own, args[1]]) for own in above]
        else:
            top, bottom = (top, bottom) if op == "*" else (bottom, top)
            above, below = _product(above, top), _product(below, bottom)
        if len(above) > 4:
            raise _NotRational
    return above, below


def _sum(left: Polynomial, right: Polynomial) -> Polynomial:
    return [combine("+", pair) for pair in zip_longest(left, right, fillvalue=0.0)]


def _product(left: Polynomial, right: Polynomial) -> Polynomial:
    total: Polynomial = []
    for power, own in enumerate(left):
        total = _sum(total, [*[0.0] * power, *(_times(own, other) for other in right)])
    return total


def _times(left: Expr, right: Expr) -> Expr:
    if isinstance(left, Call) and left.op == "-":
        return _negated(_times(left.args[0], right))
    return combine("*", [left, right])


def _negated(expr: Expr) -> Expr:
    if isinstance(expr, Call) and expr.op in ("-", "+"):
        return expr.args[0] if expr.op == "-" else combine("+", map(_negated, expr.args))
    return combine("-", [expr])
