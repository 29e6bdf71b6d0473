"""ProBMoT's expressions as ours."""

from collections.abc import Callable

from lark import Tree

from ...core._expression import Call, Expr, combine
from ...core._formula import MAX_NESTING
from ._probmot_files import children
from ._source import Untranslatable

_OPERATORS = {"add": "+", "multiply": "*", "divide": "/", "negate": "-"}
_FUNCTIONS = {"sin": 1, "exp": 1, "log": 1, "log10": 1, "sign": 1, "pow": 2, "min": 2, "max": 2}


def expression(node: Tree, resolve: Callable[[Tree], Expr], depth: int = 0) -> Expr:
    """`resolve` gives the meaning of a reference."""
    if depth > MAX_NESTING:
        raise Untranslatable(f"the formula is nested more than {MAX_NESTING} deep.")
    parts = children(node)
    if node.data == "number":
        return float(parts[0])
    if node.data == "reference":
        return resolve(node)
    if node.data not in (*_OPERATORS, "subtract", "call"):
        raise Untranslatable(f"a {node.data} in a formula has no counterpart.")
    if node.data == "call" and _FUNCTIONS.get(parts[0]) != len(parts) - 1:
        raise Untranslatable(f"the function {parts[0]}, with {len(parts) - 1} arguments, has no counterpart.")
    args = [expression(part, resolve, depth + 1) for part in parts if isinstance(part, Tree)]
    if node.data == "subtract":
        return combine("+", [args[0], combine("-", args[1:])])
    if node.data != "call":
        return combine(_OPERATORS[node.data], args)
    if parts[0] == "sign":
        return Call("tanh", (Call("*", (1e150, args[0])),))
    return Call("**" if parts[0] == "pow" else str(parts[0]), tuple(args))
