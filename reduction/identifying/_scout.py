"""Quick fits, which find each order's delays and how the record begins."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from ...core._messages import counted
from ...core._parallel import in_threads
from ..transfer._noise import Noise
from ..transfer._orders import Order, modest
from ._delays import likely_delays
from ._estimate import Estimate
from ._estimator import Estimator
from ._feedback import Feedback
from ._scoring import DECISIVE, Scoring
from ._signals import Footing

_SHORT_DELAYS = 10
_NEAR_UNIT_ROOT = 30  # time constants of the noise in the record
_SCREENING = 0.04  # times the root of the number of samples: the deviance to which a quick fit is taken


class Scout:
    """`footings` are plainest first. Orders that the user `listed` may use up more of a short record."""

    def __init__(
        self, estimator: Estimator, footings: Sequence[Footing], listed: bool, threads: int, feedback: Feedback
    ) -> None:
        self.feedback = feedback
        self.estimator, self.listed, self.threads, self._footings = estimator, listed, threads, footings
        self._signals, self._scoring = estimator.signals, Scoring(estimator.signals)
        self.threshold = _SCREENING * math.sqrt(self._signals.count)
        self.rival = math.inf  # the mean squared error of a fair model, with no noise model
        self.failures: dict[Order, str] = {}

    def each[A](self, work: Callable[[A], Estimate | None], items: Sequence[A]) -> list[Estimate]:
        return list(filter(None, in_threads(work, items, min(self.threads, max(len(items), 1)))))

    def footings(self, order: Order, delays: Sequence[float]) -> list[Footing]:
        """Those for which the record is long enough."""
        signals, longest = self._signals, max(delays)
        usable, size = signals.observed_after(longest), order.n + sum(order.m) + order.delays.count(None)
        extra = {Footing.REST: 0, Footing.SETTLED: 1, Footing.MOVING: max(order.m) + order.n * len(signals.pieces) + 1}
        footings = [f for f in self._footings if usable > (1 if self.listed else 2) * (size + extra[f])]
        if Footing.MOVING in footings and not signals.keeps_variation_after(longest):
            footings.remove(Footing.MOVING)
        if not footings:
            late = f" after a delay of {longest:g} steps" * bool(longest)
            self.failures[order] = f"{counted(usable, 'sample')}{late} are too few"
        return footings

    def on_best_footing(self, fit: Estimate, scoring: Scoring) -> Estimate:
        others = [
            fit.estimator.fit(fit.order, footing, fit.noise, threshold=fit.threshold, starts=1, hints=[fit])
            for footing in (self.footings(fit.order, fit.delays.tolist()) if len(self._footings) > 1 else ())
            if footing is not fit.footing
        ]
        # Nearly nonstationary noise trades off with the offset, so each footing needs its own noise model.
        if others and (1 - sum(fit.noise.ar)) * self._signals.count < _NEAR_UNIT_ROOT and any(fit.noise.ar):
            fit, *others = (each.estimator.with_own_noise(each, fit.noise.order) for each in (fit, *others))
        # In the response to a step or an impulse, an offset is hard to tell from a fast mode.
        doubt = DECISIVE if self._signals.stimulus else 0
        if others:
            fit = min([*others, fit], key=lambda f: round(scoring.bic(f), 3) + doubt * (f.footing is not Footing.REST))
        return fit.estimator.reshaped(fit)

    def quick_fit(
        self,
        template: Order,
        delays: Sequence[float],
        hint: Estimate | None = None,
        noise: Noise | None = None,
        starts: int = 1,
    ) -> Estimate | None:
        """On the most general footing, with open delays at these values or, in continuous time, starting from them."""
        noise = noise or self.feedback.noise
        delays = [
            max(guess, self.feedback.get_min_delay(position)) if fixed is None else fixed
            for position, (fixed, guess) in enumerate(zip(template.delays, delays, strict=True))
        ]
        order = template if self._signals.clock else template._replace(delays=tuple(map(int, delays)))
        if not (footings := self.footings(order, delays)):
            return None
        rival = math.inf if any(noise.order) else self.rival
        hints = [hint] if hint and hint.order.n == order.n else []
        return self.estimator.fit(
            order, footings[-1], noise, threshold=self.threshold, rival=rival, starts=starts, hints=hints, delays=delays
        )

    def grown(self, fit: Estimate, nested: Estimate) -> Estimate:
        """The fit again, from the free poles of a smaller one. Any that it lacks start too fast to matter."""
        fast = -0.99 if self._signals.clock is None else -10 / self._signals.shortest
        rates = np.append(nested.rates, [fast] * (fit.order.n - nested.order.n))
        return self.estimator.fit(
            fit.order,
            fit.footing,
            fit.noise,
            threshold=self.threshold,
            rival=math.inf if any(fit.noise.order) else self.rival,
            poles=[rates],
            delays=nested.delays.tolist(),
        )

    def first_delays(self, templates: Sequence[Order]) -> list[float]:
        """Those at which a small model fits best. With several inputs, each is sought again in the residuals."""
        template = modest(templates)
        delays = [delay or 0.0 for delay in template.delays]
        while not self.footings(template, delays) and (smaller := [t for t in templates if t.n < template.n]):
            template = max(smaller, key=lambda order: (order.n, -sum(order.m)))
        best = None
        for _ in range(min(len(delays), 2)):
            best = self.scanned(template, best.delays.tolist() if best else delays, best)
        return best.delays.tolist() if best else delays

    def scanned(self, template: Order, delays: list[float], best: Estimate | None) -> Estimate | None:
        """The best fit over guesses for each open delay in turn: short ones, likely ones, and earlier ones."""
        output = best.residuals() if best and len(delays) > 1 else self._signals.y
        for position in _open(template):
            short = range(0, _SHORT_DELAYS, 3 if self._signals.clock else 1)
            earlier = [delays[position] - lead for lead in (4, 8, 16, 32) if best and delays[position] > lead]
            guesses = dict.fromkeys([*short, *likely_delays(self._signals, output, position), *earlier])
            tried = [[*delays[:position], guess, *delays[position + 1 :]] for guess in guesses]
            if fits := self.each(lambda at: self.quick_fit(template, at, starts=2), tried) + ([best] if best else []):
                best = min(self.climb(template, self._most_credible(fits)), key=self._scoring.bic)
                delays = best.delays.tolist()
        return best

    def _most_credible(self, fits: Sequence[Estimate]) -> Estimate:
        """A long delay was picked from among many, so it must be clearly better than a short one."""
        scoring = Scoring.discounted(min(fits, key=lambda fit: fit.deviance))
        charge = 2 * math.log(self._signals.count) * scoring.inflation
        return min(fits, key=lambda fit: fit.deviance + charge * fit.extrapolation * (fit.delays > _SHORT_DELAYS).sum())

    def climb(self, template: Order, best: Estimate) -> list[Estimate]:
        """Fits of one template, moving each open whole delay by growing strides while that helps."""
        seen: dict[tuple[float, ...], Estimate | None] = {tuple(best.delays): best}
        moved = not self._signals.clock
        while moved:
            moved = False
            for position, stride in product(_open(template), (-1, 1)):
                while True:
                    at = best.delays.copy()
                    at[position] = max(at[position] + stride, self.feedback.get_min_delay(position))
                    if tuple(at) in seen:
                        break
                    fit = seen[tuple(at)] = self.quick_fit(template, at.tolist(), best)
                    if fit is None or not self._scoring.bic(fit) < self._scoring.bic(best) - self.threshold:
                        break
                    best, moved, stride = fit, True, 2 * stride
        return list(filter(None, seen.values()))


def _open(template: Order) -> list[int]:
    return [position for position, delay in enumerate(template.delays) if delay is None]
