"""The criteria by which fits to one record are compared."""

from typing import Any, NamedTuple

from ...core._scores import bic, lag_one_correlation
from ._estimate import Estimate
from ._signals import Signals

DECISIVE = 10  # in BIC
_TIE = 0.5
_FEWEST_INDEPENDENT = 20


class Scoring(NamedTuple):
    signals: Signals
    inflation: float = 1.0  # the samples for each independent one

    @classmethod
    def discounted(cls, estimate: Estimate) -> Scoring:
        """For fits with no noise model, whose residuals are as autocorrelated as this one's."""
        signals = estimate.estimator.signals
        if any(estimate.noise.order):
            return cls(signals)
        correlation = max(lag_one_correlation(estimate.residuals()), 0.0)
        independent = max(signals.count * (1 - correlation) / (1 + correlation), _FEWEST_INDEPENDENT)
        return cls(signals, max(signals.count / independent, 1.0))

    @property
    def independent(self) -> float:
        return self.signals.count / self.inflation

    def aic(self, estimate: Estimate) -> float:
        return (
            estimate.deviance / self.inflation
            + 2 * (estimate.size + sum(estimate.noise.order)) * estimate.extrapolation
        )

    def bic(self, estimate: Estimate) -> float:
        """With the penalty raised for a short record, as in AICc.

        The initial states of further pieces cost only what they do in AIC, or many short records would hide a mode.
        """
        further, count = estimate.order.n * max(estimate.moving_pieces - 1, 0), self.signals.count
        size = estimate.size + sum(estimate.noise.order) - further
        deviance = estimate.deviance / self.inflation + 2 * further * estimate.extrapolation
        return bic(deviance, size * count / max(estimate.sums[0] - size - 1, 1), self.independent)

    def standing(self, estimate: Estimate) -> tuple[Any, ...]:
        """Ties go to the smaller order; and after a stimulus, where an offset can stand for a delay, to no delay."""
        signals = self.signals
        delayed = signals.stimulus is not None and estimate.delays[0] != int(
            signals.clock is None and signals.stimulus == "step"
        )
        return round(self.bic(estimate) + _TIE * delayed, 3), estimate.order[:2]
