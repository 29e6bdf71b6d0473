"""Expressions and one-line functions in C, which is the language of a Lagramge grammar's formulas."""

import math
import re
from collections.abc import Sequence
from itertools import islice

from ...core._expression import EXTREMA, LAG, OPERATORS, PI, UNARY_FUNCTIONS, Call, Expr, substitute, walk
from ...core._formula import MAX_LENGTH, parse
from ...core._messages import counted
from ...core._structure import MAX_NODES
from ._source import Untranslatable

# For each function of math.h, our operation and its number of arguments. C's `abs` is for integers.
_LIBRARY = {name: (name, 1) for name in UNARY_FUNCTIONS if name != "abs"}
_LIBRARY |= {"fabs": ("abs", 1), "pow": ("**", 2), "fmin": ("min", 2), "fmax": ("max", 2)}
_CONSTANTS = {"M_PI": PI, "M_E": "exp(1.0)", PI: PI}
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)[ \t]*(\w*)(.*)", re.MULTILINE)
_DEFINITION = re.compile(r"\b(\w+)\s+(\w+)\s*\(([^(){};]*)\)\s*\{(?:\s*return\b([^;{}]*);\s*\})?")
_PARAMETER = re.compile(r"\s*(?:const\s+)?(?:double|float)\s+(\w+)\s*")
_TOKEN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[A-Za-z_]\w*(?P<call>\s*\()?")
_CAST = re.compile(r"\(\s*double\s*\)\s*(?:([\w.]++)(?!\s*[(\w.]|(?<=\d[eE])[-+])|(?=\())")
_UNSUPPORTED = re.compile(r"\*\*|[^\w\s.+\-*/(),]")
_INTEGER = "__integer"
_CALL_PREFIX = "__call_"  # keeps `parse` from reading a C function as one of its own


def strip_comments(code: str) -> str:
    return _COMMENT.sub(" ", code)


class CCode:
    """The functions and macros that a block of C defines. Functions are inlined where they are called."""

    def __init__(self, code: str) -> None:
        code = strip_comments(code.replace("\\\n", ""))
        directives = _DIRECTIVE.findall(code)
        self._conditional = next((f"#{word}" for word, _, _ in directives if word not in ("include", "define")), "")
        self._macros = {name: text for word, name, text in directives if word == "define"}
        # None stands for a function that cannot be translated. It still hides the library's of that name.
        self._functions = {
            name: _read_function(result, parameters, body)
            for result, name, parameters, body in _DEFINITION.findall(_DIRECTIVE.sub("", code))
        }
        self._inlined: dict[str, Expr] = {}

    def translate(self, text: str, variables: Sequence[str]) -> Expr:
        """A C expression in `variables`, which are doubles. Each must be a name that `parse` reads as it is."""
        return self._translate_scope(text, dict(zip(variables, variables, strict=True)))

    def _translate_scope(self, text: str, names: dict[str, str]) -> Expr:
        def convert_token(match: re.Match[str]) -> str:
            word = match[0]
            if match["call"]:
                return _CALL_PREFIX + word
            if word[0] in ".0123456789":
                return f"{_INTEGER}({int(word, 8 if word[0] == '0' else 10)})" if word.isdigit() else word
            if word not in names and word not in _CONSTANTS:
                raise Untranslatable(f"{word!r} is not a variable, a constant or a function.")
            return names.get(word) or _CONSTANTS[word]

        text = self._expand_macros(text, frozenset())
        if unsupported := _UNSUPPORTED.search(text):
            raise Untranslatable(f"{unsupported[0]!r} has no counterpart in a formula.")
        text = _CAST.sub(lambda cast: f" double({cast[1]})" if cast[1] else " double", text)
        return _as_double(self._evaluate(parse(_TOKEN.sub(convert_token, text))))

    def _expand_macros(self, text: str, active: frozenset[str]) -> str:
        """Textually, as the preprocessor does. `active` holds the macros that are being expanded."""
        length = len(text)

        def expand(match: re.Match[str]) -> str:
            nonlocal length
            if (name := match[0]) not in self._macros or name in active:
                return name
            self._check_unconditional(name)
            if self._macros[name].startswith("("):
                raise Untranslatable(f"the macro {name} has parameters. Define it as a function of doubles.")
            expanded = self._expand_macros(self._macros[name], active | {name})
            if (length := length + len(expanded)) > MAX_LENGTH:
                raise Untranslatable(f"the macro {name} expands to more than {MAX_LENGTH:,} characters.")
            return f" {expanded} "

        return re.sub(r"\b[A-Za-z_]\w*", expand, text)

    def _check_unconditional(self, name: str) -> None:
        if self._conditional:
            raise Untranslatable(f"the definition of {name} may depend on {self._conditional}. Remove that directive.")

    def _evaluate(self, expr: Expr) -> Expr | int:
        """The expression with functions inlined; or its value as an int, if that is its type in C."""
        if not isinstance(expr, Call):
            return expr
        if expr.op == _INTEGER:
            return int(expr.args[0])  # type: ignore[arg-type]
        args = [self._evaluate(arg) for arg in expr.args]
        integers = [arg for arg in args if isinstance(arg, int)]
        if expr.op in OPERATORS and len(integers) == len(args):
            return _apply_to_integers(expr.op, integers)
        doubles = tuple(map(_as_double, args))
        if expr.op.startswith(_CALL_PREFIX):
            return self._call_function(expr.op.removeprefix(_CALL_PREFIX), doubles)
        return Call(expr.op, doubles)

    def _call_function(self, name: str, args: tuple[Expr, ...]) -> Expr:
        if name in self._functions:
            self._check_unconditional(name)
            if (function := self._functions[name]) and len(function[0]) == len(args):
                return self._inline_function(name, *function, args)
        elif name == "double" and len(args) == 1:
            return args[0]
        elif name in _LIBRARY and _LIBRARY[name][1] == len(args):
            return Call(_LIBRARY[name][0], args)
        elif name in (*EXTREMA, LAG) and len(args) == 2:
            return Call(name, args)
        elif name == "abs":
            raise Untranslatable("C's abs truncates its argument to an integer. Write fabs for the absolute value.")
        raise Untranslatable(
            f"{name}, with {counted(len(args), 'argument')}, is neither a function that dynsift has nor a function "
            "of doubles that the C code defines by a single `return`."
        )

    def _inline_function(self, name: str, parameters: Sequence[str], body: str, args: Sequence[Expr]) -> Expr:
        placeholders = [f"__{index}" for index in range(len(parameters))]
        if name not in self._inlined:
            # A recursive call finds the function untranslatable.
            function, self._functions[name] = self._functions[name], None
            try:
                self._inlined[name] = self._translate_scope(body, dict(zip(parameters, placeholders, strict=True)))
            finally:
                self._functions[name] = function
        result = substitute(self._inlined[name], dict(zip(placeholders, args, strict=True)))
        if next(islice(walk(result), MAX_NODES, None), None) is not None:
            raise Untranslatable(f"{name} expands to more than {MAX_NODES:,} terms.")
        return result


def _read_function(result_type: str, parameters: str, body: str) -> tuple[list[str], str] | None:
    """The parameter names and the returned expression, if all types are floating-point and there is one `return`."""
    declarations = [] if parameters.strip() in ("", "void") else parameters.split(",")
    names = [match[1] for match in map(_PARAMETER.fullmatch, declarations) if match]
    return (names, body) if body and result_type in ("double", "float") and len(names) == len(declarations) else None


def _apply_to_integers(op: str, args: Sequence[int]) -> int:
    if op == "/" and not args[1]:
        raise Untranslatable("an integer is divided by zero.")
    # C's division truncates towards zero.
    value = int(args[0] / args[1]) if op == "/" else -args[0] if op == "-" else (sum if op == "+" else math.prod)(args)
    if abs(value) >= 2**31:
        raise Untranslatable(f"integer arithmetic overflows at {value}. Write the numbers with a decimal point.")
    return value


def _as_double(value: Expr | int) -> Expr:
    return float(value) if isinstance(value, int) else value
