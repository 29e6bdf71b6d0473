"""Polynomial models that PySINDy proposes: sparse, weak-form and ensemble."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pysindy

from ...library._general import degree_of
from ._estimates import Guess
from ._paths import Path
from ._proposals import Proposer

_THRESHOLDS = 0.02, 0.08, 0.3  # of a term's size, as a share of the right-hand side's
_MOST_FEATURES = 35
_MEMBERS = 12


def sparse_guesses(proposer: Proposer, paths: Sequence[Path], seed: int) -> Iterator[Guess]:
    """PySINDy's own weak library needs even times and no gaps, so its optimisers are given our weak form."""
    regression = proposer.regression
    terms, values = proposer.polynomials()
    slopes = np.concatenate([path.slopes for path in paths]) if paths else None
    weak = []
    for number, response in enumerate(regression.responses):
        rows = regression.outputs == number
        both, starts = (
            np.column_stack([response[rows] @ values.T, regression.target[rows]]),
            regression.start_columns[rows],
        )
        both -= starts @ np.linalg.lstsq(starts, both)[0]
        weak.append((both[:, :-1], both[:, -1]))
    strong = [] if slopes is None else [(values.T, slope) for slope in slopes.T]

    def guess(problems: Sequence[tuple[np.ndarray, np.ndarray]], features: np.ndarray, optimizer: object) -> Guess:
        return [{terms[k]: () for k in features[_support(x[:, features], y, optimizer)]} for x, y in problems]

    for degree in (2, 3):
        features = np.array([k for k, term in enumerate(terms) if degree_of(term.formula) <= degree])
        if len(features) > _MOST_FEATURES:
            break
        for threshold in _THRESHOLDS:
            for problems in filter(None, (strong, weak)):
                yield guess(problems, features, pysindy.STLSQ(threshold, alpha=1e-6, unbias=False))
        with _seeded(seed):
            member = pysindy.STLSQ(_THRESHOLDS[1], alpha=1e-6, unbias=False)
            bagged = guess(weak, features, pysindy.EnsembleOptimizer(member, bagging=True, n_models=_MEMBERS))
        yield bagged


def _support(features: np.ndarray, target: np.ndarray, optimizer: pysindy.BaseOptimizer) -> np.ndarray:
    """Everything is scaled to length 1, so that no threshold depends on units."""
    scaled = features / (np.linalg.norm(features, axis=0) + 1e-300)
    with warnings.catch_warnings(action="ignore"):
        optimizer.fit(scaled, target[:, None] / (np.linalg.norm(target) + 1e-300))
    return np.abs(optimizer.coef_[0]) > _THRESHOLDS[0]


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """PySINDy's bagging draws from numpy's global generator, which is the user's too."""
    state = np.random.get_state()
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        np.random.set_state(state)
