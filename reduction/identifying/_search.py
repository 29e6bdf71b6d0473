"""The search over orders and noise models."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from ...core._parallel import in_threads, with_progress
from ..transfer._checks import correlate_residuals, portmanteau
from ..transfer._noise import WHITE, Noise, choose_noise, fit_noise
from ..transfer._orders import Order, modest, neighbours
from ._estimate import Estimate
from ._estimator import THOROUGH
from ._precision import unidentifiable
from ._scoring import DECISIVE, Scoring
from ._scout import Scout

_LEADERS = 4
_SETTLED = 0.02  # in BIC
_ASTRAY = 1.2  # times the squared error
_EXACT = 1e-12  # of the output's variance
_MISSPECIFIED = 1e-3  # the p-value of a residual check
_WORSE_SIMULATION = 1.1  # times the squared error


class Search:
    """Every template gets a quick fit. The leaders get thorough ones, and the first its neighbours tried."""

    def __init__(self, scout: Scout, templates: Sequence[Order], progress: bool | None) -> None:
        self._scout, self._progress, self.feedback = scout, progress, scout.feedback
        self.signals, self.failures = scout.estimator.signals, scout.failures
        self._templates = [template for template in templates if self._allows(template)] or templates
        self.scoring = Scoring(self.signals)
        self.fits: dict[Order, Estimate] = {}
        self.noise = scout.feedback.noise  # under which the models are fitted
        self.colour = WHITE  # of the residuals, where that is not `noise`
        self._settled: set[Order] = set()
        self._searched: set[Order] = set()  # from many starts, under any noise model
        self._absent: set[Order] = set()  # whose delay came out as 0, which another order has as given

    def run(self, noise: tuple[int, int] | None) -> None:
        """With None, the noise model is chosen."""
        self.explore()
        if not self.feedback.inputs and (len(self.fits) > 1 or (self.fits and (noise is None or not self._settled))):
            self.scoring = Scoring.discounted(self.ranked()[0])
            self._settle(_LEADERS if noise == (0, 0) else 1)
        if self.fits and noise != (0, 0):
            if self.ranked()[0].error > _EXACT:
                self._allow_for_noise(noise)
            self._settle()

    def _allows(self, order: Order) -> bool:
        return self.feedback.allows(order, self.signals.reading.continuous)

    def explore(self) -> None:
        scout, (first, *others) = self._scout, self._templates
        if not others and None not in first.delays:
            if footings := scout.footings(first, first.delays):
                fit = scout.estimator.fit(first, footings[-1], self.noise, starts=THOROUGH)
                self._keep([scout.on_best_footing(fit, self.scoring)])
                self._settled, self._searched = {first}, {first}
            return
        open_ = [template for template in self._templates if None in template.delays]
        delays = scout.first_delays(open_) if open_ else first.delays
        if fair := scout.quick_fit(modest(self._templates), delays):
            scout.rival = fair.error
        self._fit_all(delays)
        if len(open_) > 1 and self.fits:
            # A small model can mistake an oscillation or a gentle start for delay, so the leader looks again.
            leader = min(self.fits.values(), key=Scoring.discounted(self.ranked()[0]).bic)
            template = min(open_, key=lambda t: (abs(t.n - leader.order.n), abs(max(t.m) - max(leader.order.m))))
            start = scout.quick_fit(template, leader.delays.tolist(), leader)
            better = scout.scanned(template, leader.delays.tolist(), start)
            if better and np.abs(better.delays - leader.delays).max() > 2:
                self._keep([better])
                self._fit_all(better.delays.tolist())

    def _fit_all(self, delays: Sequence[float]) -> None:
        scout = self._scout

        def climbed(template: Order) -> list[Estimate]:
            fit = scout.quick_fit(template, delays, starts=1 if scout.listed else 2)
            return scout.climb(template, fit) if fit else []

        fitted = in_threads(climbed, self._templates, scout.threads)
        for fits in with_progress(fitted, len(self._templates), "Fitting", self._progress):
            self._keep(fits)
        # A fit that is clearly worse than one nested in it has gone astray, and starts again from that one.
        for order in (
            sorted(self.fits, key=lambda order: order[:2]) if scout.estimator.constraints.poles == "any" else ()
        ):
            fewer = order._replace(n=order.n - 1), order._replace(m=tuple(m - 1 for m in order.m))
            candidates = (self.fits[smaller] for smaller in fewer if smaller in self.fits)
            nested = min(candidates, key=lambda fit: fit.innovation_variance, default=None)
            if nested and self.fits[order].innovation_variance > _ASTRAY * nested.innovation_variance:
                self._keep([scout.grown(self.fits[order], nested)])

    def ranked(self) -> list[Estimate]:
        return sorted(self.fits.values(), key=self.scoring.standing)

    def verdicts(self) -> list[tuple[Estimate, str | None]]:
        """The fits, best first, each with any reason to reject it. One far better than the rest is kept."""
        judged = [(fit, unidentifiable(fit, self.scoring.inflation)) for fit in self.ranked()]
        bar = next((self.scoring.bic(fit) for fit, reason in judged if not reason), math.inf) - DECISIVE
        return [(fit, None if self.scoring.bic(fit) < bar else reason) for fit, reason in judged]

    def finished(self, estimate: Estimate) -> Estimate:
        """Taken to full precision."""
        if estimate.order not in self._settled and estimate is self.fits[estimate.order]:
            estimate = self._thorough(estimate.order)
        return estimate.estimator.polished(estimate)

    def noise_of(self, estimate: Estimate) -> Noise:
        if any(self.colour.order):
            return fit_noise(estimate.residuals_by_piece(), self.colour.order, self.colour)
        return estimate.noise

    def beside(self, leader: Estimate, rivals: Sequence[Estimate]) -> list[Estimate]:
        """Fits behind other nonlinearities, at the leader's order and under its noise."""

        def refit(rival: Estimate) -> Estimate:
            fit = rival.estimator.fit(
                leader.order, leader.footing, leader.noise, threshold=_SETTLED, starts=2, hints=[leader]
            )
            return fit.estimator.reshaped(fit)

        return [fit for fit in self._scout.each(refit, rivals) if math.isfinite(fit.deviance)]

    def _keep(self, fits: Iterable[Estimate]) -> None:
        for fit in fits:
            vanished = any(own is None and not delay for own, delay in zip(fit.order.delays, fit.delays, strict=True))
            if not math.isfinite(fit.deviance):
                self.failures[fit.order] = "its simulation left the finite range"
            elif vanished and self.fits and not self._scout.listed:
                self._absent.add(fit.order)
            else:
                self.fits[fit.order] = min(self.fits.get(fit.order, fit), fit, key=self.scoring.bic)

    def _settle(self, leaders: int = _LEADERS) -> None:
        """Until the leaders have had thorough fits, and the first has no untried neighbour."""
        while True:
            ranked = self.ranked()
            leader = next((fit for fit in ranked if not unidentifiable(fit, self.scoring.inflation)), ranked[0])
            nearby = self._try_neighbours(leader)
            smaller = [fit for fit in nearby if fit.order.n < leader.order.n]
            wanted = [*self.ranked()[:leaders], leader, *sorted(smaller, key=self.scoring.bic)[:2]]
            if not (
                waiting := [order for order in dict.fromkeys(fit.order for fit in wanted) if order not in self._settled]
            ):
                return
            self.fits |= zip(waiting, self._scout.each(self._thorough, waiting), strict=True)
            self._settled.update(waiting)

    def _try_neighbours(self, leader: Estimate) -> list[Estimate]:
        scout, continuous = self._scout, self.signals.reading.continuous
        nearby = neighbours(leader.order, leader.delays.tolist(), self._templates, scout.listed, continuous)
        tried = {*self.fits, *self.failures, *self._absent}
        # The leader's poles are a better start than a quick fit had, for those that could overtake it by being smaller.
        tried -= {order for order in nearby if order.n == leader.order.n and order.m < leader.order.m} - self._settled
        wanted = [order for order in nearby if order not in tried and self._allows(order)]
        self._keep(scout.each(lambda order: scout.quick_fit(order, nearby[order], leader, self.noise), wanted))
        return [self.fits[order] for order in nearby if order in self.fits]

    def _thorough(self, order: Order) -> Estimate:
        """From many starts and on every footing, with its own noise model."""
        rough, threshold = self.fits[order], _SETTLED * self.scoring.inflation
        starts = 2 if order in self._searched else THOROUGH
        self._searched.add(order)
        best = rough.estimator.fit(order, rough.footing, rough.noise, threshold=threshold, starts=starts, hints=[rough])
        best = self._scout.on_best_footing(best, self.scoring)
        return best.estimator.with_own_noise(best, self.noise.order) if any(self.noise.order) else best

    def _allow_for_noise(self, orders: tuple[int, int] | None) -> None:
        """Refit under a noise model. One that was not given is dropped if it biases the model."""
        plain, fits, settled, scoring = self.ranked()[0], self.fits, self._settled, self.scoring

        def refit(fit: Estimate) -> Estimate:
            return fit.estimator.fit(fit.order, fit.footing, self.noise, threshold=self._scout.threshold, hints=[fit])

        for _ in range(3):
            residuals = self.ranked()[0].residuals_by_piece()
            noise = choose_noise(residuals) if orders is None else fit_noise(residuals, orders)
            if noise.order == self.noise.order:
                break
            self.noise, self.scoring, self._settled = noise, Scoring(self.signals), set()
            self.fits = {fit.order: fit for fit in self._scout.each(refit, list(self.fits.values()))}
            self._settle()
        if orders is None and self._is_biased_by_weighting(self.ranked()[0], plain, scoring):
            self.fits, self._settled, self.scoring, self.noise = fits, settled, scoring, WHITE
            self.colour = choose_noise(plain.residuals_by_piece())

    def _is_biased_by_weighting(self, weighted: Estimate, unweighted: Estimate, scoring: Scoring) -> bool:
        """Whether a rise in the simulation error shows that `weighted` is misspecified.

        Under feedback the true model also has a larger simulation error than least squares, which is the biased one.
        """
        ratio = weighted.error / unweighted.error
        if self.feedback.inputs or ratio <= _WORSE_SIMULATION:
            return False
        return scoring.independent * math.log(ratio) > DECISIVE or self.fails_residual_checks(weighted)

    def fails_residual_checks(self, fit: Estimate) -> bool:
        signals, boundaries = fit.estimator.signals, self.signals.ends[:-1]
        inputs = () if signals.stimulus else signals.u[: signals.inputs]
        channels = {position: np.split(values, boundaries) for position, values in enumerate(inputs)}
        errors = np.split(fit.residuals(), boundaries)
        table, count = correlate_residuals(errors, channels, fit.noise, self.feedback.instantaneous)
        return bool(portmanteau(table, count, fit.noise)["p_value"].min() < _MISSPECIFIED)
