"""The rows of an ARX model, with the states that its parameters may depend on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core._samples import Samples
from ..varying._terms import shifted, term_name


class Term(NamedTuple):
    column: str
    lag: int

    @property
    def name(self) -> str:
        return term_name(self.column, self.lag)


class Regression:
    """Only the rows in which every regressor and state is known. The samples' first column is the output."""

    def __init__(self, samples: Samples, terms: Sequence[Term], states: Sequence[str]) -> None:
        self.samples, self.terms, self.output = samples, list(terms), samples.outputs[0]
        needed = [Term(self.output, 0), *terms, *(self.reading(term, state) for term in terms for state in states)]
        self._whole = {term: self._column(term) for term in dict.fromkeys(needed)}
        self.used = np.asarray(~np.isnan(list(self._whole.values())).any(axis=0))
        self.y = self[Term(self.output, 0)]

    def _column(self, term: Term) -> np.ndarray:
        place = self.samples.outputs.index(term.column)
        return np.concatenate([shifted(piece.outputs[:, place], term.lag) for piece in self.samples.pieces])

    def __getitem__(self, term: Term) -> np.ndarray:
        return self._whole[term][self.used]

    def reading(self, term: Term, state: str) -> Term:
        """A state is read in the row of the regressor; or the one before, if that would give the output away."""
        return Term(state, term.lag + (state == self.output and Term(term.column, 0) in self.terms))

    def earlier(self, values: np.ndarray, lag: int) -> np.ndarray:
        """Zero where that row was not used."""
        whole = np.zeros(len(self.used))
        whole[self.used] = values
        return shifted(whole, lag, 0.0)[self.used]
