"""The values in given sums of terms, by Gauss-Newton on a regression."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...core._numeric import evaluate
from ...library._general import Vocabulary, columns_of
from ...library._sums import Term

# For each equation its terms, with the values of the constants inside each.
Guess = Sequence[Mapping[Term, tuple[float, ...]]]

# From an equation, a term and its constants, to the response of each row to what `at` gives.
Effect = Callable[[int, Term, tuple[float, ...]], np.ndarray]


class Estimate(NamedTuple):
    coefficients: Mapping[tuple[int, Term], float]  # by equation and term
    constants: Mapping[Term, tuple[float, ...]]
    nuisance: np.ndarray
    squares: float


class Estimator:
    def __init__(self, vocabulary: Vocabulary, variables: Mapping[str, np.ndarray]) -> None:
        self._vocabulary, self._variables = vocabulary, variables
        self._ones = np.ones(len(next(iter(variables.values()))))
        self._known: dict[tuple[Term, tuple[float, ...]], tuple[np.ndarray, np.ndarray]] = {}

    def on_grid(self, term: Term, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By (point of the grid, row, time): a term's values, then their change over a step of each constant."""
        steps, count = self._vocabulary.steps(term, grid), grid.shape[1]
        nudged = grid[:, None] + 1e-6 * steps[:, None] * np.eye(count + 1, count, -1)
        constants = columns_of(term, nudged.reshape(len(grid) * (count + 1), count))
        values = evaluate(term.formula, {**self._variables, **constants}) * self._ones
        values = values.reshape(len(grid), count + 1, -1)
        with np.errstate(all="ignore"):
            values[:, 1:] = (values[:, 1:] - values[:, :1]) / 1e-6
        values[~(np.abs(values).max(axis=(1, 2)) < 1e60)] = 0.0
        return values, steps

    def at(self, term: Term, constants: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
        if (term, constants) not in self._known:
            values, steps = self.on_grid(term, np.array([constants]))
            self._known[term, constants] = values[0], steps[0]
        return self._known[term, constants]

    def step(self, guess: Guess, effect: Effect, target: np.ndarray, nuisance: np.ndarray) -> Estimate:
        """The constants move by a step at most. The sum of squares is that before they do."""
        constants = {term: values for terms in guess for term, values in terms.items()}
        effects = {(k, term): effect(k, term, constants[term]) for k, terms in enumerate(guess) for term in terms}
        design = np.column_stack([*(own[0] for own in effects.values()), nuisance])
        solution = _least_squares(design, target)
        squares = float(((target - design @ solution) ** 2).sum())
        if curved := [term for term in constants if term.constants]:
            weighted = list(zip(solution, effects.items(), strict=False))
            slopes = [sum(c * own[1:].T for c, ((_, t), own) in weighted if t == term) for term in curved]
            moved, moves = np.split(_least_squares(np.column_stack([design, *slopes]), target), [len(solution)])
            share = 1 / max(np.abs(moves).max(), 1.0)
            solution = solution + share * (moved - solution)
            for term in curved:
                own, moves = np.split(moves, [len(term.constants)])
                values = constants[term] + share * own * self.at(term, constants[term])[1]
                constants[term] = tuple(values.clip(*np.array([ends for _, ends in term.constants]).T).tolist())
        coefficients = dict(zip(effects, solution.tolist(), strict=False))
        return Estimate(coefficients, constants, solution[len(effects) :], squares)


def _least_squares(design: np.ndarray, target: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(design, axis=0)
    norms[norms == 0] = 1.0
    return np.linalg.lstsq(design / norms, target, rcond=1e-11)[0] / norms
