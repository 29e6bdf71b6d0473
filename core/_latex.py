"""Expressions typeset as LaTeX."""

import re
from collections.abc import Mapping

from ._expression import Expr
from ._formula import to_text

_GREEK = frozenset(
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi rho sigma tau upsilon phi chi "  # noqa: SIM905
    "psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega".split()
)
# After a thin space, such a factor would read as further digits, or as the fraction of a mixed number.
_STARTS_WITH_NUMBER = re.compile(r"(\\frac)?\{*\d")


def latex_name(name: str) -> str:
    """`k_po4` gets a subscript and `beta` its letter. Characters that LaTeX could obey are dropped."""

    def word(text: str) -> str:
        if text in _GREEK:
            return f"\\{text}"
        if re.fullmatch(r"[A-Za-z]|[0-9]+", text):
            return text
        return r"\text{" + re.sub(r"[^\w ()/.,+-]|_", " ", text) + "}"

    base, _, subscript = name.partition("_")
    return f"{{{word(base)}}}_{{{word(subscript)}}}" if base and subscript else word(name)


def to_latex(expr: Expr, labels: Mapping[str, str]) -> str:
    """In the order in which it was written, which sympy's printer would not keep."""

    def bracketed(operand: Expr) -> str:
        text = to_latex(operand, labels)
        needs = text.startswith("-") or (not isinstance(operand, str | float) and operand.op == "+")
        return rf"\left({text}\right)" if needs else text

    if isinstance(expr, str):
        return latex_name(labels.get(expr, expr))
    if isinstance(expr, float):
        return re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", to_text(expr))
    op, args = expr
    parts = [to_latex(arg, labels) for arg in args] if op not in ("*", "-") else []
    if op == "+":
        return " ".join([parts[0], *(f"- {part[1:]}" if part.startswith("-") else f"+ {part}" for part in parts[1:])])
    if op == "*":
        leading_number = isinstance(args[0], float)
        factors = [to_latex(args[0], labels) if leading_number else bracketed(args[0]), *map(bracketed, args[1:])]
        return factors[0] + "".join((r" \cdot " if _STARTS_WITH_NUMBER.match(f) else r"\,") + f for f in factors[1:])
    if op == "-":
        return "-" + bracketed(args[0])
    if op == "**":
        simple = isinstance(args[0], str) or parts[0].replace(".", "").isdigit()
        return (f"{{{parts[0]}}}" if simple else rf"\left({parts[0]}\right)") + f"^{{{parts[1]}}}"
    if op == "lag":
        delayed = parts[0] if isinstance(args[0], str) else rf"\left({parts[0]}\right)"
        return f"{{{delayed}}}_{{t - {bracketed(args[1])}}}"
    layouts = {"/": r"\frac{{{}}}{{{}}}", "sqrt": r"\sqrt{{{}}}", "abs": r"\left|{}\right|", "pi": r"\pi"}
    if op in layouts:
        return layouts[op].format(*parts)
    return ("\\log_{10}" if op == "log10" else f"\\{op}") + rf"\left({', '.join(parts)}\right)"


def latex_change(state: str, discrete: bool = False) -> str:
    return f"{{{latex_name(state)}}}_{{n+1}}" if discrete else rf"\frac{{d\,{latex_name(state)}}}{{dt}}"
