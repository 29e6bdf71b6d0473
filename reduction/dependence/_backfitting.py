"""Curves of parameters against states: each in turn is smoothed, with the rows sorted by its state (Young 2001)."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..engine._kalman import System
from ..recursive._blocks import INTEGRATED, Schedule, assemble, walk_block
from ..recursive._filtering import Pass
from ..recursive._likelihood import Group, maximise, with_ratios
from ..recursive._swell import choose_swell
from ._regression import Regression, Term

_TICKS = 512  # over a state's range
_ROWS_TO_TUNE = 4000
_ROUNDS, _TUNED_ROUNDS = 40, 3
_GROWTHS = (0.3, 1.0, 3.0, 10.0)
_WALK = [Group([0, 1], 2)]


class Curve(NamedTuple):
    """By row of the regression."""

    state: str
    values: np.ndarray
    errors: np.ndarray
    freedom: float
    ratio: float


class Step(NamedTuple):
    """The whole regression, as one smoothing or one least-squares fit leaves it."""

    curves: dict[Term, Curve]
    constants: dict[Term | None, tuple[float, float]]  # each with its standard error; None is the level
    residuals: np.ndarray
    bic: float


class Backfit:
    """Past residuals are regressors too. Without them, noise on the output would pass for a dependence on it.

    Rows are weighted where the residuals grow with the output.
    """

    fit: Step
    _past: list[np.ndarray]

    def __init__(self, regression: Regression, states: Mapping[Term, str], start: Backfit | None = None) -> None:
        self._regression, self._past = regression, start._past if start else list[np.ndarray]()
        self._scales: np.ndarray = start._scales if start else np.ones(len(regression.y))
        curves = {term: c for term, c in start.fit.curves.items() if states.get(term) == c.state} if start else {}
        memory, residuals = sum(term.column == regression.output for term in regression.terms), np.zeros(1)
        for done in range(_ROUNDS):
            for term, state in states.items():
                self.fit = self.step(curves, term, state, retune=done < _TUNED_ROUNDS)
                curves = self.fit.curves
            if not states:
                self.fit = self.step({})
            change, residuals = np.abs(self.fit.residuals - residuals), self.fit.residuals
            if np.sum((change / self._scales) ** 2) < 0.05 * np.mean((residuals / self._scales) ** 2):
                break
            if done < _TUNED_ROUNDS:
                self._scales = choose_swell(residuals, regression.y - residuals, _GROWTHS).at(regression.y - residuals)
            if np.abs(residuals).max() > 1e-9 * np.abs(regression.y).max():
                latest = [regression.earlier(residuals, lag) for lag in range(1, memory + 1)]
                # A full step can swing for ever.
                self._past = (
                    [(new + old) / 2 for new, old in zip(latest, self._past, strict=True)]
                    if done and self._past
                    else latest
                )

    def step(
        self, curves: Mapping[Term, Curve], term: Term | None = None, state: str = "", retune: bool = True
    ) -> Step:
        """Smooth one term against a state, given the other curves. All that is linear is estimated along with it."""
        regression = self._regression
        others = {own: curve for own, curve in curves.items() if own != term}
        plain = [own for own in regression.terms if own != term]
        slopes = {own: _axis(regression[regression.reading(own, c.state)]) for own, c in others.items()}
        columns = [np.ones(len(regression.y)), *(regression[own] for own in plain), *self._past]
        columns += [regression[own] * slope for own, slope in slopes.items()]
        sizes = np.array([np.sqrt(np.mean(column**2)) or 1.0 for column in columns])
        known = np.column_stack(columns) / sizes
        y = regression.y - sum(curve.values * regression[own] for own, curve in others.items())
        ratio = curves[term].ratio if term and term in curves and curves[term].state == state else None
        curve, values, errors = self._smoothed(y, known, term, state, ratio, retune)
        residuals = y - known @ values - (curve.values * regression[term] if term and curve else 0.0)
        values, errors = values / sizes, errors / sizes
        constants = {own: (values[k], errors[k]) for k, own in enumerate([None, *plain]) if own not in others}
        for k, (own, slope) in enumerate(slopes.items(), len(columns) - len(slopes)):
            others[own] = others[own]._replace(
                values=others[own].values + values[1 + plain.index(own)] + values[k] * slope
            )
        found = others | ({term: curve} if term and curve else {})
        count, freedom = len(y), len(constants) + sum(own.freedom for own in found.values())
        spread = max(float(np.mean((residuals / self._scales) ** 2)), 1e-20 * float(regression.y.var()))
        return Step(found, constants, residuals, count * math.log(spread) + freedom * math.log(count))

    def _smoothed(
        self, y: np.ndarray, known: np.ndarray, term: Term | None, state: str, ratio: float | None, retune: bool
    ) -> tuple[Curve | None, np.ndarray, np.ndarray]:
        """Any curve, and the coefficients of the known columns with their standard errors."""
        regression, count = self._regression, known.shape[1]
        axis = _axis(regression[regression.reading(term, state)]) if term else np.zeros(len(y))
        x = regression[term] if term else np.zeros(len(y))
        order, size = np.argsort(axis, kind="stable"), float(np.sqrt(np.mean(x**2))) or 1.0

        def system_of(rows: np.ndarray) -> System:
            schedule = Schedule.of(np.diff((axis[rows] * _TICKS).round().astype(np.int64)))
            system = assemble([(walk_block(INTEGRATED, _TICKS), 0)], schedule, [x[rows] / size], 1.0)
            births = system.births[: 2 * bool(term)]
            return system._replace(
                regressors=known[rows],
                variances=self._scales[rows] ** 2,
                births=births,
                resolution=1e-12 * np.abs(regression.y).max(),
            )

        if term and (ratio is None or retune):
            some = order[:: -(-len(order) // _ROWS_TO_TUNE)]
            thinned, near = system_of(some), None if ratio is None else np.array([ratio])
            ratio = float(maximise(lambda _: thinned, y[some], _WALK, near=near, tolerance=0.05).ratios[0])
        fit = Pass(with_ratios(system_of(order), _WALK, [ratio or 0.0]), y[order], states=bool(term))
        values, root = fit.unknowns()
        errors, curve = np.sqrt((root**2).sum(axis=1) * fit.variance), None
        if term and ratio is not None:
            (means, covariances), _, traces = fit.smooth()
            back, spreads = np.argsort(order), np.sqrt(covariances[:, 0, 0].clip(0) * fit.variance)
            curve = Curve(state, means[back, 0] / size, spreads[back] / size, 2 + ratio * float(traces.sum()), ratio)
        return curve, values[:count], errors[:count]


def _axis(values: np.ndarray) -> np.ndarray:
    """From 0 to 1. A long upper tail is drawn in, or the curve would be stiff where most rows are."""
    heights = values - values.min()
    if np.mean((heights - heights.mean()) ** 3) > 2.5 * heights.std() ** 3:
        heights = np.arcsinh(heights / np.median(heights[heights > 0]))
    return heights / (heights.max() or 1.0)
