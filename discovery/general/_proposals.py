"""Sums of terms that a regression favours."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ...core._numeric import evaluate
from ...core._parallel import in_threads
from ...library._general import CURVED, PLAIN, POLYNOMIAL, Vocabulary
from ...library._sums import Term
from ._estimates import Estimate, Estimator, Guess
from ._regression import Regression
from ._subsets import MOST_UNKNOWNS, Columns, Subset, SubsetSearch

_LEADING, _PER_SIZE = 8, 3  # subsets that each equation proposes
_SEVERITIES = 1, 3, 10, 30, 100  # by which charges are multiplied, since a regression overstates each gain
_PRECISE = 1e-5  # below this unexplained share, the error of a grid of constants can hide the best subset
_POLISHED, _POLISHING_STEPS = 16, 8


class _Option(NamedTuple):
    score: float
    deviance: float
    unknowns: int
    terms: dict[Term, tuple[float, ...]]


class Proposer:
    """`known` are earlier fits. Their constants join the grids, and their terms seed the search.

    A column is one term at one point of its grid.
    """

    def __init__(self, vocabulary: Vocabulary, regression: Regression, known: Sequence[Guess]) -> None:
        self._vocabulary, self.regression, self._known = vocabulary, regression, known
        self._estimator, families = Estimator(vocabulary, regression.variables), vocabulary.families
        self._effect = cache(lambda k, *term: self._estimator.at(*term)[0] @ regression.responses[k].T)
        ones = np.ones(regression.responses.shape[2])
        multipliers = np.array([evaluate(m, regression.variables) * ones for m in vocabulary.multipliers])
        self._multipliers = np.where(np.abs(multipliers).max(axis=1, keepdims=True) < 1e60, multipliers, 0.0)
        grids = [dict.fromkeys(map(tuple, shape.grid.tolist())) for shape in vocabulary.shapes]
        for term, constants in (pair for guess in known for terms in guess for pair in terms.items()):
            grids[families[vocabulary.position[term]].shape][constants] = None
        self._grid = [point for grid in grids for point in grid]
        sizes = np.array(list(map(len, grids)))
        offsets = np.cumsum([0, *sizes])
        self._shapes = np.zeros((len(self._grid), 3, len(ones)))
        for shape, grid, first in zip(vocabulary.shapes, grids, offsets, strict=False):
            values = self._estimator.on_grid(shape.term, np.array(list(grid)))[0]
            self._shapes[first : first + len(values), : values.shape[1]] = values

        shape_of = np.array([family.shape for family in families])
        self._firsts = np.cumsum([0, *sizes[shape_of]])
        self._family = np.repeat(np.arange(len(families)), sizes[shape_of])
        self._multiplier = np.array([family.multiplier for family in families])[self._family]
        self._point = np.arange(len(self._family)) + (offsets[shape_of] - self._firsts[:-1])[self._family]
        self._constants = np.array([len(family.term.constants) for family in families])[self._family]
        self._tiers = self._firsts[np.searchsorted([f.tier for f in families], [POLYNOMIAL, PLAIN, CURVED], "right")]
        self._values = self._multipliers[self._multiplier] * self._shapes[self._point, 0]

    def _column(self, term: Term, constants: tuple[float, ...]) -> int:
        family = self._vocabulary.position[term]
        return next(k for k in range(*self._firsts[family : family + 2]) if self._grid[self._point[k]] == constants)

    def _terms(self, columns: Sequence[int]) -> dict[Term, tuple[float, ...]]:
        return {self._vocabulary.families[self._family[k]].term: self._grid[self._point[k]] for k in columns}

    def polynomials(self) -> tuple[list[Term], np.ndarray]:
        """With their values at each point."""
        return list(self._terms(range(self._tiers[0]))), self._values[: self._tiers[0]]

    def estimate(self, guess: Guess) -> Estimate:
        regression = self.regression
        return self._estimator.step(guess, self._effect, regression.target, regression.start_columns)

    def guesses(self, parent: Guess | None, threads: int) -> Iterator[Guess]:
        """Every equation's best together, and the parent with one equation replaced."""
        found = list(in_threads(partial(self._options, parent=parent), range(len(self.regression.responses)), threads))
        mixes = [
            [min(own, key=lambda o: o.deviance + severity * (o.score - o.deviance)).terms for own in found]
            for severity in _SEVERITIES
        ]
        yield from mixes
        leading, per_size = (_LEADING, _PER_SIZE) if parent or len(found) == 1 else (2, 1)
        parent = parent or mixes[1]
        for number, own in enumerate(found):
            sizes = range(max(option.unknowns for option in own[:leading]) + 2)
            by_size = ([option for option in own if option.unknowns == size][:per_size] for size in sizes)
            for option in (*own[:leading], *(option for alike in by_size for option in alike)):
                yield [*parent[:number], option.terms, *parent[number + 1 :]]

    def _options(self, number: int, parent: Guess | None) -> list[_Option]:
        """For one equation, best first. Where the equations are coupled, the parent's others may adjust."""
        regression = self.regression
        rows = np.flatnonzero((regression.outputs == number) | regression.coupled)
        response, target, nuisance = (
            regression.responses[number, rows],
            regression.target[rows],
            regression.start_columns[rows],
        )
        others = [(k, *pair) for k, terms in enumerate(parent or ()) if k != number for pair in terms.items()]
        if regression.coupled:
            nuisance = np.hstack([nuisance, *(self._effect(*placed).T for placed in others)])
        per_unknown = math.log(len(regression.target))
        charges = self._vocabulary.charges[self._family] + per_unknown * (1 + self._constants)
        for _, term, constants in others:
            charges[self._column(term, constants)] = self._vocabulary.space.description(term, True) + per_unknown

        def slopes(columns: Sequence[int]) -> np.ndarray:
            changes = self._multipliers[self._multiplier[columns], None] * self._shapes[self._point[columns], 1:]
            return (changes.reshape(2 * len(columns), -1) @ response.T).reshape(len(columns), 2, -1)

        search = SubsetSearch(
            Columns(self._values @ response.T, self._family, charges, self._constants, slopes), target, nuisance
        )
        seeds = [[self._column(*pair) for pair in guess[number].items()] for guess in self._known]
        for end in dict.fromkeys(self._tiers.tolist()):
            search.add(seed for seed in seeds if max(seed, default=0) < end)
            search.explore(end)

        options = [
            _Option(subset.score, subset.deviance, size, self._terms(subset.members))
            for size in range(MOST_UNKNOWNS + 1)
            for subset in search.best(size, _LEADING)
        ]
        best = min(options, key=_score)
        if best.deviance < search.deviance(_PRECISE * search.total):
            basis = search.basis
            projected = response - basis @ (basis.T @ response), target - basis @ (basis.T @ target)
            for size in range(2, best.unknowns + 1):
                for terms in range(max(size - 2, 1), size):
                    curved = [subset for subset in search.best(size, None) if len(subset.members) == terms]
                    # Odd terms can make up for a grid's error, and would crowd out a polynomial with one curve.
                    plain = [subset for subset in curved if sum(k >= self._tiers[0] for k in subset.members) == 1]
                    chosen = dict.fromkeys([*curved[:_POLISHED], *plain[:_POLISHED]])
                    options += [self._polished(search, subset, size, *projected) for subset in chosen]
                if min(options, key=_score).unknowns <= size:
                    break
        distinct = {frozenset(option.terms): option for option in sorted(options, key=_score, reverse=True)}
        return sorted(distinct.values(), key=_score)

    def _polished(
        self, search: SubsetSearch, subset: Subset, size: int, response: np.ndarray, target: np.ndarray
    ) -> _Option:
        terms, least, best = self._terms(subset.members), math.inf, self._terms(subset.members)
        for step in range(_POLISHING_STEPS):
            estimate = self._estimator.step(
                [terms], lambda _, *term: self._estimator.at(*term)[0] @ response.T, target, response[:, :0]
            )
            slowed = estimate.squares > least / 2
            if estimate.squares < least:
                least, best = estimate.squares, terms
            if slowed and step > 1:
                break
            terms = dict(estimate.constants)
        deviance = float(search.deviance(least))
        return _Option(deviance + subset.score - subset.deviance, deviance, size, best)


def _score(option: _Option) -> float:
    return option.score
