"""Formulas as text: parsed into expressions, never evaluated, and written back."""

import ast
import math
import numbers
import re
from collections.abc import Mapping

from ._expression import EXTREMA, LAG, LIST, PI, UNARY_FUNCTIONS, Call, Expr

MAX_LENGTH = 20_000
MAX_NESTING = 100

_NAME = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_TOKEN = re.compile(rf"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|`(?:[^`]|``)+`|{_NAME}")
_SPELLINGS = str.maketrans(
    {
        "^": "**",
        "\N{MINUS SIGN}": "-",
        "\N{EN DASH}": "-",
        "\N{MULTIPLICATION SIGN}": "*",
        "\N{MIDDLE DOT}": "*",
        "#": "?",  # Python would drop the rest of the formula as a comment.
    }
)
_SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(5)


def parse(formula: object) -> Expr:
    """The expression that a formula stands for. Calls that are not functions stay as they are."""
    if isinstance(formula, numbers.Real) and not isinstance(formula, bool):
        formula = repr(float(formula))
    if not isinstance(formula, str):
        raise TypeError(f"A formula is text such as 'r*N', not {formula!r}.")
    if len(formula) > MAX_LENGTH:
        raise ValueError(f"A formula has {len(formula):,} characters; the limit is {MAX_LENGTH:,}.")
    try:
        return _Parser(formula).expression()
    except SyntaxError as error:
        if error.filename:
            error.msg = "it is not well formed. Check its brackets, and write products as `2*x`"
        raise ValueError(f"Cannot read the formula {_excerpt(formula)}: {error.msg}.") from None
    except RecursionError, MemoryError:
        raise ValueError(
            f"The formula {_excerpt(formula)} is nested more than {MAX_NESTING} deep. Name its parts as flows."
        ) from None


def _excerpt(formula: str) -> str:
    return repr(formula if len(formula) <= 80 else formula[:77] + "...")


class _Parser:
    """Python's grammar, with each name and number hidden from it behind a placeholder.

    That keeps `lambda` an ordinary name, and stops Python from rewriting the micro sign as mu.
    """

    def __init__(self, formula: str) -> None:
        self.formula = formula
        self.atoms: dict[str, Expr] = {}

    def expression(self) -> Expr:
        masked = _TOKEN.sub(self._mask, self.formula).translate(_SPELLINGS)
        return self._convert(ast.parse(" ".join(masked.split()), mode="eval").body, 0)

    def _mask(self, token: re.Match[str]) -> str:
        text, placeholder = token.group(), f"_{len(self.atoms)}"
        if token["number"]:
            if not math.isfinite(float(text)):
                raise SyntaxError(f"{text[:20]} is too large a number")
            self.atoms[placeholder] = float(text)
        elif text[0] == "`":
            self.atoms[placeholder] = text[1:-1].replace("``", "`")
        else:
            self.atoms[placeholder] = Call(PI, ()) if text == PI else text
        return f" {placeholder} "

    def _convert(self, node: ast.expr, depth: int) -> Expr:
        if depth > MAX_NESTING:
            raise RecursionError
        depth += 1
        match node:
            case ast.Name(id=placeholder) if placeholder in self.atoms:
                return self.atoms[placeholder]
            case ast.UnaryOp(op=ast.UAdd(), operand=inner):
                return self._convert(inner, depth)
            case ast.UnaryOp(op=ast.USub(), operand=inner):
                value = self._convert(inner, depth)
                return -value if isinstance(value, float) else Call("-", (value,))
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return self._chain("+", (ast.Add, ast.Sub), node, depth)
            case ast.BinOp(op=ast.Mult()):
                return self._chain("*", (ast.Mult,), node, depth)
            case ast.BinOp(left=left, op=ast.Div() | ast.Pow() as op, right=right):
                sides = self._convert(left, depth), self._convert(right, depth)
                return Call("/" if isinstance(op, ast.Div) else "**", sides)
            case ast.List(elts=members):
                return Call(LIST, tuple(self._convert(member, depth) for member in members))
            case ast.Call(func=ast.Name(id=placeholder), args=args, keywords=[]):
                return _call(self.atoms.get(placeholder), [self._convert(arg, depth) for arg in args])
        raise SyntaxError("only numbers, names, + - * / **, brackets and calls are allowed")

    def _chain(self, op: str, kinds: tuple[type, ...], node: ast.expr, depth: int) -> Call:
        """A run such as a + b - c, read in a loop: its length is not nesting."""
        members: list[Expr] = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, kinds):
            member = self._convert(node.right, depth)
            members.append(Call("-", (member,)) if isinstance(node.op, ast.Sub) else member)
            node = node.left
        return Call(op, (self._convert(node, depth), *reversed(members)))


def _call(name: Expr | None, args: list[Expr]) -> Call:
    if not isinstance(name, str) or not re.fullmatch(_NAME, name) or name == PI:
        raise SyntaxError("only a function or a process can be called; write products as `2*(x + y)`")
    if name in UNARY_FUNCTIONS and len(args) != 1:
        raise SyntaxError(f"{name} takes one argument, not {len(args)}")
    if name == LAG and (len(args) != 2 or (isinstance(args[1], float) and args[1] < 0)):
        raise SyntaxError("lag takes a value and a delay that is not negative, as in lag(N, 2)")
    if name in EXTREMA and not args:
        raise SyntaxError(f"{name} needs an argument")
    return Call(name, tuple(args))


def is_plain_name(name: str) -> bool:
    """Whether a name can stand in a formula without backquotes."""
    return bool(re.fullmatch(_NAME, name)) and name != PI


def quoted(name: str) -> str:
    return name if is_plain_name(name) else "`" + name.replace("`", "``") + "`"


def to_text(expr: Expr, labels: Mapping[str, str] | None = None) -> str:
    """The formula that `parse` reads back, with names shown by their `labels` if they have one."""
    return _written(expr, labels or {})[0]


def _written(expr: Expr, labels: Mapping[str, str]) -> tuple[str, int]:
    def at_least(level: int, operand: Expr) -> str:
        text, own = _written(operand, labels)
        return text if own >= level else f"({text})"

    if isinstance(expr, str):
        return quoted(labels.get(expr, expr)), _ATOM
    if isinstance(expr, float):
        return repr(expr).removesuffix(".0"), _SIGN if expr < 0 else _ATOM
    op, args = expr
    if op == "+":
        first, *rest = (at_least(_PRODUCT, arg) for arg in args)
        return first + "".join(f" - {t[1:]}" if t[0] == "-" else f" + {t}" for t in rest), _SUM
    if op == "*":
        return "*".join([at_least(_PRODUCT, args[0]), *(_factor(arg, labels) for arg in args[1:])]), _PRODUCT
    if op == "/":
        return f"{at_least(_PRODUCT, args[0])}/{at_least(_POWER, args[1])}", _PRODUCT
    if op == "-":
        return f"-{_factor(args[0], labels)}", _PRODUCT
    if op == "**":
        return f"{at_least(_ATOM, args[0])}**{at_least(_ATOM, args[1])}", _POWER
    inside = ", ".join(at_least(_SUM, arg) for arg in args)
    return PI if op == PI else f"[{inside}]" if op == LIST else f"{op}({inside})", _ATOM


def _factor(expr: Expr, labels: Mapping[str, str]) -> str:
    text, level = _written(expr, labels)
    return f"({text})" if level == _SUM or text[0] == "-" else text
