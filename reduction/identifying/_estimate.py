"""One fit of a transfer function, in the units of its signals."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ...core._summary import invert_information
from ..engine._poles import REAL
from ..engine._regressors import MOVING, SCORED, STOP, Problem
from ..engine._riv import DESCENT, refine
from ..transfer._noise import WHITE, Noise
from ..transfer._orders import Order
from ._signals import Footing
lazy from ._estimator import Estimator

PRECISION = 1e-7  # of the square root of the sensitivities' products
ROUNDING = 1e-16  # a relative squared error below this is no better for being smaller
PRIOR_DEVIATION = 1e3  # of a coordinate of the nonlinearity, which is logarithmic far from zero
_MET = 1e-3  # in log rate
NO_RESIDUALS = np.zeros(0)


@dataclass(frozen=True, eq=False)
class Estimate:
    """The engine's `_regressors` gives the layout of `theta`."""

    estimator: Estimator
    order: Order
    footing: Footing
    noise: Noise
    problem: Problem
    theta: np.ndarray
    states: np.ndarray  # the numerator of each piece's transient
    sums: tuple[float, float, float, float]
    products: np.ndarray
    threshold: float  # in deviance, at which the descent stopped

    @property
    def delays(self) -> np.ndarray:
        return self.theta[self.order.n : self.order.n + len(self.order.m)]

    @property
    def rates(self) -> np.ndarray:
        """Of unconstrained poles other than an integrator: s, or z - 1."""
        return np.roots([1.0, *self.theta[int(self.problem.integrator) : self.order.n][::-1]])

    @cached_property
    def free(self) -> np.ndarray:
        """Which of `theta` were estimated."""
        free = self.problem.low < self.problem.high
        free[self.tangents] = True
        return free

    @cached_property
    def moving_pieces(self) -> int:
        return int(self.problem.spans[:, MOVING].sum())

    @cached_property
    def size(self) -> int:
        """All that was estimated, but for the noise model."""
        return int(np.count_nonzero(self.free)) + self.order.n * self.moving_pieces

    @property
    def tangents(self) -> slice:
        """The positions in `theta` of the nonlinearity's coordinates."""
        return slice(self.order.n + len(self.order.m), self.order.n + len(self.problem.u))

    @property
    def prior_information(self) -> np.ndarray:
        """In the units of `products`: a diffuse prior on the nonlinearity, which keeps every variance finite."""
        diagonal = np.zeros(len(self.theta))
        diagonal[self.tangents] = self.innovation_variance / PRIOR_DEVIATION**2
        return np.diag(diagonal[self.free])

    @cached_property
    def inverse(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the free parameters' information, and which of them it says nothing about.

        Real poles that have met are held there by their constraint, and so vary as one.
        """
        kept = self.free.nonzero()[0]
        information = self.products[kept[:, None], kept] + self.prior_information
        if self.problem.poles != REAL:
            return invert_information(information, PRECISION)
        ties = np.unique(self.leaders(_MET)[kept]) == self.leaders(_MET)[kept, None]
        inverse, blind = invert_information(ties.T @ information @ ties, PRECISION)
        return ties @ inverse @ ties.T, ties @ blind

    def leaders(self, gap: float) -> np.ndarray:
        """For each of `theta`, the first real pole whose log rate is joined to it by gaps below this; or itself."""
        leaders, first = np.arange(len(self.theta)), int(self.problem.integrator)
        for slower, faster in pairwise(first + np.argsort(self.theta[first : self.order.n])):
            if self.theta[faster] - self.theta[slower] < gap:
                leaders[faster] = leaders[slower]
        return leaders

    @property
    def error(self) -> float:
        """The mean squared simulation error."""
        return self.sums[2] / self.sums[0] + ROUNDING if self.sums[3] < math.inf else math.inf

    @cached_property
    def rt2(self) -> float:
        """Over the scored rows, less the n observations that determine each fitted initial state.

        The errors in those n rows still count: a least-squares state reduces the sum of squares by n rows' worth.
        """
        signals, spans, (count, total, squares, _) = self.estimator.signals, self.problem.spans, self.sums
        first_rows = signals.skip_observations(spans[:, SCORED], self.order.n * spans[:, MOVING])
        if not (variance := signals.compute_variance_from(first_rows)):
            return math.nan
        return (
            1 - (squares - total**2 / count) / int(signals.observed_between(first_rows, signals.ends).sum()) / variance
        )

    @property
    def extrapolation(self) -> float:
        """The factor by which `deviance` scales up the scored rows, and with them any overfitting."""
        return self.estimator.signals.count / max(self.sums[0], 1)

    @property
    def innovation_variance(self) -> float:
        return self.sums[3] / self.sums[0] + ROUNDING if self.sums[3] < math.inf else math.inf

    @cached_property
    def deviance(self) -> float:
        """Up to a constant, for all observations, so that any two fits compare. Unscored errors are imputed."""
        signals, spans = self.estimator.signals, self.problem.spans
        opening = self.noise.log_determinant(signals.observed_between(spans[:, SCORED], spans[:, STOP]))
        return signals.count * math.log(self.innovation_variance * self._compute_imputation_factor()) + opening

    def _compute_imputation_factor(self) -> float:
        """The expected mean squared error of all rows over that of the scored rows, and at least 1.

        Given the output y, a squared error has the expectation `error * (R2 + (1 - R2) * y**2 / var(y))`. Without
        this factor a poor model would gain by leaving the largest observations unscored.
        """
        signals = self.estimator.signals
        if self.sums[0] == signals.count or not (
            variance := signals.compute_variance_from(self.problem.spans[:, SCORED])
        ):
            return 1.0
        return 1 + min(self.error / variance, 1.0) * max(signals.variance / variance - 1, 0.0)

    def evaluated(self, residuals: np.ndarray = NO_RESIDUALS, **changes: np.ndarray) -> np.ndarray:
        """The products at this point, for a changed problem."""
        problem, signals = self.problem._replace(**changes), self.estimator.signals  # type: ignore[arg-type]
        return refine(
            problem, signals.clock, self.theta, self.states, DESCENT, math.inf, math.inf, 1, math.inf, residuals
        )[3]

    def residuals(self) -> np.ndarray:
        """NaN where a row is not scored."""
        residuals = np.full(len(self.problem.y), np.nan)
        self.evaluated(residuals, noise=WHITE.whitening)
        return residuals

    def residuals_by_piece(self) -> list[np.ndarray]:
        return [part[~np.isnan(part)] for part in np.split(self.residuals(), self.estimator.signals.ends[:-1])]
