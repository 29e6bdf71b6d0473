"""Expressions worked out on arrays, where no simulation is needed."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from ._expression import PI, UNARY_FUNCTIONS, Expr

_FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    "+": np.add,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "min": np.minimum,
    "max": np.maximum,
    "-": np.negative,
    **{name: getattr(np, name) for name in UNARY_FUNCTIONS},
}


def evaluate(expr: Expr, values: Mapping[str, Any]) -> Any:
    """With broadcasting. Where it is undefined, it is not finite."""
    with np.errstate(all="ignore"):
        return _value(expr, values)


def _value(node: Expr, values: Mapping[str, Any]) -> Any:
    if isinstance(node, str):
        return values[node]
    if isinstance(node, float):
        return node
    args = [_value(arg, values) for arg in node.args]
    if len(args) == 1:
        return _FUNCTIONS[node.op](*args)
    return np.pi if node.op == PI else reduce(_FUNCTIONS[node.op], args)
