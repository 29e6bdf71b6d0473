"""Every term of the general grammar for some variables, with values to try for the constants inside them."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, combinations_with_replacement, permutations
from itertools import product as all_of
from typing import NamedTuple

import numpy as np

from ..core._expression import TIME, Call, Expr, names_in, product, substitute, walk
from ..core._numeric import evaluate
from ..core._records import unused_name
from ._processes import Form, gather
from ._sums import SumSpace, Term

GENERAL = "general"
POLYNOMIAL, PLAIN, CURVED = range(3)  # tiers: with no function, with no constant inside, and the rest
_RADIANS = 0.2, 60.0  # a variable whose largest size lies outside these is no angle
_MOST_WAVES = 48


class Shape(NamedTuple):
    """A factor with constants inside."""

    term: Term
    grid: np.ndarray  # (point, constant)


class Family(NamedTuple):
    """A term as a multiplier times a shape, by their positions."""

    term: Term
    multiplier: int
    shape: int
    tier: int


class Vocabulary:
    """`values` are each variable's, in order of time. They set the grids, and rule out terms that are undefined."""

    def __init__(self, space: SumSpace, values: Mapping[str, np.ndarray]) -> None:
        self.space, self._values, self._processes = space, values, gather([GENERAL], None)
        names = [name for name in space.variables if name != TIME]
        self._extents = {name: (np.ptp(own), np.abs(own).max() or 1.0) for name, own in values.items()}
        self._taken = {*space.task.equations, *space.variables}
        self.shapes = [Shape(Term(1.0), np.zeros((1, 0))), *self._shapes(space.variables, names)]
        found: dict[object, Family] = {}
        positions: dict[Expr, int] = {}
        probe = {name: np.random.default_rng(k).uniform(0.3, 1.3, 2) for k, name in enumerate(space.variables)}
        for factors, shape, tier in self._products(space.variables, names):
            multiplier, own = product(factors), self.shapes[shape].term
            term = Term(product([*factors, own.formula]), own.constants)
            # Such as x*(1/x) and 1. Of those that are the same, the briefest stays.
            sample = evaluate(term.formula, probe | {name: 0.7 + k for k, (name, _) in enumerate(own.constants)})
            same = tuple(np.round(np.log(np.abs(sample) * np.ones(2)), 9)), own.constants, self._signs(factors)
            if same not in found or space.description(term) < space.description(found[same].term):
                found[same] = Family(term, positions.setdefault(multiplier, len(positions)), shape, tier)
        self.multipliers = list(positions)
        self.families = sorted(found.values(), key=lambda family: family.tier)
        self.charges = np.array([space.description(family.term) for family in self.families])
        self.position = {family.term: k for k, family in enumerate(self.families)}

    @staticmethod
    def _signs(factors: Sequence[Expr]) -> frozenset[Expr]:
        return frozenset(factor for factor in factors if isinstance(factor, Call) and factor.op == "abs")

    def _products(self, variables: Sequence[str], names: Sequence[str]) -> Iterator[tuple[Sequence[Expr], int, int]]:
        """The more variables there are, the shorter the products."""
        few = len(names) <= 3
        for factors in monomials(names, {1: 5, 2: 4}.get(len(names), 3)):
            yield factors, 0, POLYNOMIAL
        for factors in monomials(names, 1) if TIME in variables else ():
            yield [*factors, TIME], 0, POLYNOMIAL

        angles = [name for name in names if _RADIANS[0] < np.abs(self._values[name]).max() < _RADIANS[1]]
        circular = [*self._plain("angle", zip(angles)), *self._plain("phase_difference", combinations(angles, 2))]
        plain = [*self._plain("plain", zip(names)), *circular]
        for factor, factors in all_of(plain, monomials(names, 2 if few else 1)):
            yield [*factors, factor], 0, PLAIN
        waves = [f for f in circular if isinstance(f, Call) and f.op in ("sin", "cos") and f.args[0] in angles]
        for factors in monomials(waves, 3 if few else 2):
            yield factors, 0, PLAIN
        for pair in combinations(plain, 2) if few else ():
            if len(names_in(pair)) > 1 or set(pair) & set(circular):
                yield pair, 0, PLAIN

        for number, shape in enumerate(self.shapes[1:], 1):
            formula = shape.term.formula
            own = [name for name in names if name in walk(formula)]
            others = [name for name in names if formula != Call("**", (name, shape.term.constants[0][0]))]
            for factors in monomials(others, 2 if few and len(shape.term.constants) == 1 and len(own) == 1 else 1):
                yield factors, number, CURVED

    def _applied(self, process: str, arguments: Iterable[Sequence[str]]) -> Iterator[tuple[Term, Sequence[str]]]:
        own = self._processes[process]
        for args, form in all_of(arguments, own.forms.values()):
            yield self._term(form, dict(zip(own.args, args, strict=True))), args

    def _term(self, form: Form, args: Mapping[str, str]) -> Term:
        """A constant gets underscores until no variable has its name."""
        names = {name: unused_name(name, self._taken) for name in form.parameters}
        constants = tuple((names[name], limits) for name, limits in form.parameters.items())
        return Term(substitute(form.formula, {**args, **names}), constants)

    def _plain(self, process: str, arguments: Iterable[Sequence[str]]) -> list[Expr]:
        terms = [term.formula for term, _ in self._applied(process, arguments)]
        return [term for term in terms if self._defined(term, {}).all() and not self._idle(term)]

    def _idle(self, term: Expr) -> bool:
        return isinstance(term, Call) and term.op == "abs" and np.ptp(np.sign(self._values[str(term.args[0])])) < 2

    def _defined(self, formula: Expr, constants: Mapping[str, np.ndarray]) -> np.ndarray:
        """For each value of the constants, whether it is finite over the record, with no pole between samples."""
        values = {**self._values, **constants}
        good = np.isfinite(evaluate(formula, values)).all(axis=-1)
        match formula:
            case Call("/", (_, Call("tan", args))):
                divisor: Expr = Call("sin", args)
            case Call("/", (_, Call("**", (divisor, float()))) | (_, divisor)):
                pass
            case Call("tan", args):
                divisor = Call("cos", args)
            case _:
                return good
        return good & (np.ptp(np.sign(evaluate(divisor, values)), axis=-1) == 0)

    def _shapes(self, variables: Sequence[str], names: Sequence[str]) -> Iterator[Shape]:
        pairs = permutations(names, 2) if len(names) <= 4 else ()
        for term, args in (*self._applied("curve", zip(variables)), *self._applied("joint", pairs)):
            x, y = self._values[args[0]], self._values[args[-1]]
            letters = [name.rstrip("_") for name, _ in term.constants]
            if x.min() < 0 and {"p", "n"} & set(letters):
                continue
            axes = [
                [value for value in _grid(letter, x, y, args[0] == TIME, len(letters) > 1) if low <= value <= high]
                for letter, (_, (low, high)) in zip(letters, term.constants, strict=True)
            ]
            grid = np.array(list(all_of(*axes))).reshape(-1, len(axes))
            grid = grid[self._defined(term.formula, columns_of(term, grid))]
            if len(grid):
                yield Shape(term, grid)

    def steps(self, term: Term, grid: np.ndarray) -> np.ndarray:
        """For each point of a grid, how far a linear extrapolation in each constant holds."""
        steps = 0.5 * np.abs(grid)
        for k, (name, _) in enumerate(term.constants):
            inner = self.shapes[self.families[self.position[term]].shape].term if term in self.position else term
            width, largest = next(self._extents[x] for x in names_in([inner.formula]) if x in self._extents)
            fixed = {"p": 0.4, "phi": 0.7, "m": width / 5, "w": 0.8 / largest}
            steps[:, k] = fixed.get(name.rstrip("_"), steps[:, k])
        return steps


def columns_of(term: Term, grid: np.ndarray) -> dict[str, np.ndarray]:
    """A grid of constants by name, shaped to broadcast against the variables."""
    return {name: grid[:, [k]] for k, (name, _) in enumerate(term.constants)}


def degree_of(monomial: Expr) -> float:
    match monomial:
        case Call("**", (_, float(power))):
            return power
        case Call(_, factors):
            return sum(map(degree_of, factors))
    return float(isinstance(monomial, str))


def monomials(bases: Sequence[Expr], degree: int) -> list[list[Expr]]:
    """Each as its factors, from the constant up to that degree."""
    return [
        [base if power == 1 else Call("**", (base, float(power))) for base, power in Counter(chosen).items()]
        for size in range(degree + 1)
        for chosen in combinations_with_replacement(bases, size)
    ]


def _grid(letter: str, x: np.ndarray, y: np.ndarray, is_time: bool, coarse: bool) -> np.ndarray:
    largest, width = np.abs(x).max() or 1.0, np.ptp(x) or 1.0
    if letter == "K":
        least = max(np.abs(x).min() / 3, largest / 300)
        return np.geomspace(largest / 12, 1.2 * largest, 5) if coarse else np.geomspace(least, 4 * largest, 8)
    if letter == "a":
        slopes = np.array([1.5, 4, 12] if coarse else [0.4, 1, 2.5, 6, 15]) / width
        return np.r_[slopes, -slopes]
    if letter == "m":
        return x.min() + width * np.linspace(-0.1, 1.1, 5)
    if letter == "w":
        return np.arange(1, min(len(x) // 3, 8 * _MOST_WAVES) if is_time else 7) * 1.5 / width
    if letter == "r":
        return (np.abs(x).mean() or 1.0) / (np.abs(y).mean() or 1.0) * np.geomspace(1 / 16, 16, 5)
    return np.array(
        {
            "p": [-1.5, -0.6, 0.3, 0.7, 1.3, 1.7, 2.4, 3.5],
            "n": [1.6, 3.2, 6],
            "phi": [0.5, 0.5 + math.pi / 3, 0.5 + math.pi / 1.5],
        }[letter]
    )
