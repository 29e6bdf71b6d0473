"""Expressions as sympy objects. Imported on first use, since sympy is slow to load."""

import math

import sympy

from ._expression import Expr, delays_in, names_in
from ._numeric import evaluate


def _power(x: sympy.Expr, y: sympy.Expr) -> sympy.Expr:
    """An exact tower such as ((2*x)**999)**999 would never finish."""
    large = any(abs(number) > 10**30 for atom in x.atoms(sympy.Rational) for number in (atom.p, atom.q))
    return sympy.nfloat(x) ** y if large or (x.is_Number and y.is_Number) else x**y


_FUNCTIONS = {
    "+": sympy.Add,
    "*": sympy.Mul,
    "-": lambda x: -x,
    "/": lambda x, y: x / y,
    "**": _power,
    "pi": lambda: sympy.pi,
    "log10": lambda x: sympy.log(x, 10),
    "lag": sympy.Function("lag"),
    "abs": sympy.Abs,
    "min": sympy.Min,
    "max": sympy.Max,
    **{name: getattr(sympy, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tan", "tanh")},
}


def to_sympy(expr: Expr) -> sympy.Expr:
    if isinstance(expr, str):
        return sympy.Symbol(expr)
    if isinstance(expr, float):
        return sympy.Integer(int(expr)) if expr.is_integer() and abs(expr) <= 1000 else sympy.Float(expr)
    if not names_in([expr]) and not delays_in([expr]) and not math.isfinite(value := float(evaluate(expr, {}))):
        return sympy.Float(value)
    return _FUNCTIONS[expr.op](*map(to_sympy, expr.args))
