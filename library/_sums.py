"""The space of the general grammar, in which each equation is a sum of terms with signed coefficients."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from ..core._expression import LAG, Call, Expr, combine, names_in, product, substitute
from ..core._formula import to_text
from ..core._labels import PRESENT
from ..core._records import numbered_name, unused_name
from ..core._structure import POSITIVE, SIGNED, STATIC, Range, Structure

# What it takes to say each part of a term, in nats. A term must repay that, since among thousands some will
# always fit the noise.
_VARIABLE, _REPEAT, _DEGREE, _DIVISION, _FUNCTION, _CONSTANT, _REUSE = 0.5, 0.3, 0.7, 2.0, 3.0, 0.5, 0.7


class Term(NamedTuple):
    """A formula of the variables. Its constants are shared by all the equations that have it."""

    formula: Expr
    constants: tuple[tuple[str, Range], ...] = ()

    @property
    def text(self) -> str:
        return _text(self.formula)


# For each equation, its terms.
Sums = Sequence[Sequence[Term]]


class Derived(NamedTuple):
    structure: Structure
    chosen: dict[str, str]
    sums: Sums
    coefficients: Mapping[tuple[int, Term], str]  # names, by equation and term
    constants: Mapping[Term, Sequence[str]]


class SumSpace:
    """Its choices are the terms that are present, as "state: term".

    `delayed` maps the variables that stand for a state's past to that state. They share one delay.
    """

    def __init__(self, task: Structure, variables: Sequence[str], delayed: Mapping[str, str] | None = None) -> None:
        self.task, self.variables, self.delayed = task, tuple(variables), delayed or {}
        self.delay = unused_name("tau", variables)
        self._terms: dict[str, tuple[int, Term]] = {}

    def choices(self, sums: Sums) -> dict[str, str]:
        paths = {
            f"{name}: {term.text}": (number, term)
            for number, (name, terms) in enumerate(zip(self.task.equations, sums, strict=True))
            for term in sorted(terms, key=lambda term: (self.description(term), term.text))
        }
        self._terms |= paths
        return dict.fromkeys(paths, PRESENT)

    def holding(self, choices: Iterable[str]) -> SumSpace:
        """A copy that knows only these terms, and so is small to send to a worker."""
        space = SumSpace(self.task, self.variables, self.delayed)
        space._terms = {path: self._terms[path] for path in choices}
        return space

    def derive(self, choices: Mapping[str, str]) -> Derived:
        taken = {*self.task.equations, *self.variables}
        ranges: dict[str, Range] = {}

        def fresh(stem: str, limits: Range) -> str:
            ranges[name := numbered_name(stem, taken | ranges.keys(), bare=False)] = limits
            return name

        sums: list[list[Term]] = [[] for _ in self.task.equations]
        parts: list[list[Expr]] = [[] for _ in self.task.equations]
        coefficients, constants = {}, {}
        for number, term in map(self._terms.__getitem__, choices):
            coefficients[number, term] = fresh("c", SIGNED)
            if term not in constants:
                constants[term] = [fresh(name.rstrip("_"), limits) for name, limits in term.constants]
            renamed = substitute(term.formula, dict(zip(dict(term.constants), constants[term], strict=True)))
            sums[number].append(term)
            parts[number].append(product([coefficients[number, term], renamed]))
        equations = {name: combine("+", own) for name, own in zip(self.task.equations, parts, strict=True)}
        if self.delayed.keys() & names_in(equations.values()):
            pasts = {name: Call(LAG, (state, self.delay)) for name, state in self.delayed.items()}
            equations = {name: substitute(formula, pasts) for name, formula in equations.items()}
            ranges[self.delay] = POSITIVE
        static = self.task.kind == STATIC
        structure = replace(
            self.task, balances={} if static else equations, observations=equations if static else {}, parameters=ranges
        )
        return Derived(structure, dict(choices), sums, coefficients, constants)

    def description(self, term: Term, reused: bool = False) -> float:
        """The charge for a term, in deviance."""
        own = _nats(term.formula, self.variables) + _CONSTANT * len(term.constants)
        return 2 * (min(own, _REUSE) if reused else own)

    def charge(self, choices: Iterable[str]) -> float:
        uses = Counter(self._terms[path][1] for path in choices)
        return sum(self.description(term) + (n - 1) * self.description(term, True) for term, n in uses.items())


_text = lru_cache(maxsize=16384)(to_text)


@lru_cache(maxsize=16384)
def _nats(formula: Expr, variables: tuple[str, ...]) -> float:
    met: set[str] = set()

    def nats(node: Expr) -> float:
        if not isinstance(node, Call):
            if node not in variables:
                return 0.0
            first = node not in met
            met.add(str(node))
            return _VARIABLE + math.log(len(variables)) if first else _REPEAT
        inner = sum(map(nats, node.args))
        if node.op == "**":
            exponent = node.args[1]
            return inner + (_DEGREE * (exponent - 1) if isinstance(exponent, float) else _DIVISION) if inner else 0.0
        return inner + {"+": 0.0, "-": 0.0, "*": 0.0, "/": _DIVISION}.get(node.op, _FUNCTION)

    return nats(formula) or _VARIABLE
