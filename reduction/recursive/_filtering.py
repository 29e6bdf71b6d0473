"""Filtering, smoothing and prediction. Variances are in the system's unit, which is often that of its noise."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..engine._kalman import VAGUE, System, Trace, run_filter, run_smoother

MAX_CELLS = 250_000_000  # numbers that a smoother keeps
_COLLINEAR = 1e-20  # the share of an unknown's squared effect that the others do not explain


class Undetermined(ValueError):
    """The record cannot tell one unknown from the others."""

    def __init__(self, unknown: int) -> None:
        super().__init__("The record is too short, or too plain, to tell the model's terms apart.")
        self.unknown = unknown


class Moments(NamedTuple):
    means: np.ndarray  # (row, state)
    covariances: np.ndarray

    def along(self, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each row of `design` times that row's state."""
        variance = np.einsum("ti,ti->t", np.einsum("tij,tj->ti", self.covariances, design), design)
        return np.einsum("ti,ti->t", design, self.means), variance.clip(0)


class Pass:
    """The filter's run over a series, with the likelihood of the variance that suits it best."""

    def __init__(self, system: System, y: np.ndarray, *, scores: bool = False, states: bool = False) -> None:
        self._system, self._trace = system, _trace(system, scores or states, states, states)
        self._triangle, sizes, logs = run_filter(system, y, self._trace, False)
        weights = self._triangle.diagonal()
        if not (told := weights[:-1] > _COLLINEAR * sizes[:-1]).all():
            raise Undetermined(int(told.argmin()))
        self.count = len(y) - int(np.count_nonzero(np.isnan(y)))
        self.freedom = self.count - len(told)
        self.squares, self._logs = float(weights[-1]), logs + float(np.log(weights[:-1]).sum())
        self.variance = max(self.squares / max(self.freedom, 1), system.resolution**2, 1e-300)

    def deviance(self) -> float:
        """-2 times the diffuse log likelihood."""
        fit = self.freedom * math.log(self.variance) + self.squares / self.variance
        return self.count * math.log(2 * math.pi) + self._logs + fit

    def unknowns(self) -> tuple[np.ndarray, np.ndarray]:
        """Their estimates, and an upper triangular root of their covariance."""
        unit, size = self._triangle[:-1, :-1].copy(), len(self._triangle) - 1
        weights = unit.diagonal().copy()
        unit.flat[:: size + 1] = 1.0
        inverse = np.linalg.inv(unit)
        return inverse @ self._triangle[:-1, -1], inverse / np.sqrt(weights)

    def smooth(self) -> tuple[Moments, np.ndarray, np.ndarray]:
        """Once only: the states; and the slopes, in each state's ratio, of the deviance and of the freedom used."""
        squares, traces = run_smoother(self._system, self._trace, *self.unknowns())
        return Moments(self._trace.means, self._trace.covariances), traces - squares / self.variance, traces


def filtered(system: System, y: np.ndarray) -> Moments:
    """Each row's state from the observations up to it, after the state before the first row."""
    trace = _trace(system, False, True, False, 1)
    trace.means[0], trace.covariances[0] = system.mean, system.covariance
    run_filter(system, y, trace._replace(means=trace.means[1:], covariances=trace.covariances[1:]), True)
    return Moments(trace.means, trace.covariances)


def resumed(system: System, row: int, mean: np.ndarray, covariance: np.ndarray) -> System:
    """From this row on, given the state before it."""
    later = {name: getattr(system, name)[row:] for name in ("kinds", "design", "variances", "regressors")}
    births = system.births[system.births[:, 0] >= row] - [row, 0]
    return system._replace(**later, births=births, mean=mean, covariance=covariance)


def predictions(
    system: System, states: Sequence[Moments], leads: Sequence[int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each of the ascending leads: the signal in each row, from the `filtered` state so many rows before it.

    The means are by (series, row), for series that share a variance. Where nothing is known yet they are NaN.
    """
    rows, weights, added, done = len(system.kinds), system.design.copy(), np.zeros(len(system.kinds)), 0
    shocks = system.shocks * system.ratios[:, None]
    for lead in leads:
        for back in range(done, min(lead, rows)):
            kinds = system.kinds[: rows - back]
            added[back:] += np.einsum("ti,ti->t", _times(weights[back:], shocks, kinds), weights[back:])
            weights[back:] = _times(weights[back:], system.moves, kinds)
        done, origins = lead, (np.arange(1, rows + 1) - lead).clip(0)
        variance = Moments(states[0].means[origins], states[0].covariances[origins]).along(weights)[1] + added
        means = np.array([np.einsum("ti,ti->t", weights, moments.means[origins]) for moments in states])
        vague = variance - added > 1e-4 * VAGUE
        for row, count in Counter(system.births[:, 0].tolist()).items():
            vague[row : row + lead + 2 * count - 1] = True  # until the unknowns have had two rows each
        yield np.where(vague, np.nan, means), np.where(vague, np.nan, variance)


def _times(weights: np.ndarray, matrices: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Each row of weights times its kind of matrix. Nearly all rows are of one kind."""
    usual = kinds[len(kinds) // 2]
    product, others = weights @ matrices[usual], np.flatnonzero(kinds != usual)
    product[others] = np.einsum("ti,tij->tj", weights[others], matrices[kinds[others]])
    return product


def _trace(system: System, gains: bool, moments: bool, columns: bool, extra: int = 0) -> Trace:
    (rows, m), k = system.design.shape, system.regressors.shape[1] + len(system.births)
    if rows * m * (m + k) > MAX_CELLS:
        raise ValueError(
            f"{rows:,} rows of {m} states are too many to smooth: the limit is {MAX_CELLS // (m * (m + k)):,} rows. "
            "Use fewer terms or breaks, or a part of the record."
        )
    kept, held = rows * gains, (rows + extra) * moments
    return Trace(
        np.empty((kept, m + 2)),
        np.empty((kept, k)),
        np.empty(kept, bool),
        np.empty((held, m)),
        np.empty((held, m, m)),
        np.empty((rows * columns, k, m)),
    )
