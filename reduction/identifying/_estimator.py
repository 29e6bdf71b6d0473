"""Transfer functions of given orders, fitted to one set of signals."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..engine._poles import ANY, EQUAL, REAL
from ..engine._regressors import MOVING, SCORED, START, STOP, Problem
from ..engine._riv import DESCENT, INSTRUMENTAL, refine
from ..transfer._dynamics import ascending
from ..transfer._noise import WHITE, Noise, fit_noise
from ..transfer._nonlinearity import Nonlinearity
from ..transfer._orders import Constraints, Order
from ._estimate import NO_RESIDUALS, ROUNDING, Estimate
from ._signals import Footing, Signals
from ._starts import prefilters, with_pole_moved

PRECISE = 1e-4  # in deviance
THOROUGH = 8  # starts
_COMPETING = 0.05
_KINDS = {"any": ANY, "real": REAL, "equal": EQUAL}
_CLOSING = 0.2  # in log rate
_NO_DELAY = 1e-7  # steps
_PASSES, _ROUGH_PASSES = 300, 40


class Coordinate(NamedTuple):
    name: str
    bound: str | None  # AT_LOWER_BOUND or AT_UPPER_BOUND
    max_deviation: float  # the largest standard deviation for which the linearisation gives usable draws


class Estimator:
    def __init__(self, signals: Signals, constraints: Constraints) -> None:
        self.signals, self.constraints = signals, constraints
        self._gains = np.array(constraints.gains or [math.nan] * signals.inputs) * signals.u_units / signals.y_unit

    def fit(
        self,
        order: Order,
        footing: Footing,
        noise: Noise = WHITE,
        *,
        threshold: float = PRECISE,
        rival: float = math.inf,
        starts: int = 0,
        hints: Sequence[Estimate] = (),
        delays: Sequence[float] = (),
        poles: Sequence[np.ndarray] = (),
    ) -> Estimate:
        """The best of several starts, which compete on the head of a long record.

        There is one from each hint and each set of `poles` (as rates), and up to `starts` cold ones, which stop
        once enough agree. `delays` are first guesses for those that `order` leaves open. A fit that stays far
        worse than a `rival`'s mean squared error is not taken to the `threshold`.
        """
        guesses = delays if len(delays) else hints[0].delays if hints else [0.0] * len(order.m)
        lags = [guess if delay is None else delay for delay, guess in zip(order.delays, guesses, strict=True)]
        problem = self.problem(order, footing, noise, lags)
        still, results = np.zeros((len(problem.spans), order.n)), []

        def descend(on: Problem, theta: np.ndarray, states: np.ndarray, method: int, until: float) -> Estimate:
            clock, fastest = self.signals.clock, self.signals.fastest
            passes = _PASSES if until <= _COMPETING else _ROUGH_PASSES
            found = refine(on, clock, theta, states, method, until, rival, passes, fastest, NO_RESIDUALS)
            return Estimate(self, order, footing, noise, on, *found, until)

        if starts or poles:
            head = self.signals.head + int(max(lags))
            short = problem._replace(spans=np.minimum(problem.spans, head)) if head < len(problem.y) else problem
            rough = max(threshold, _COMPETING) if short is problem else min(max(threshold, _COMPETING), 1.0)
            best = self._compete(
                lambda z, method: descend(short, self._theta(problem, z, lags), still, method, rough),
                [(self._coordinates(rates), DESCENT) for rates in poles],
                islice(self._cold_starts(short, footing, lags), starts),
                starts >= THOROUGH,
            )
            done = short is problem and rough == threshold
            results.append(best if done else descend(problem, best.theta, best.states, DESCENT, threshold))
        for hint in hints:
            alike = hint.theta.shape == problem.low.shape and hint.order.m == order.m and hint.footing is footing
            if alike and (hint.delays == lags).all():
                results.append(descend(problem, hint.theta, hint.states, DESCENT, threshold))
            else:
                theta = self._theta(problem, hint.theta[: order.n], lags)
                results.append(descend(problem, theta, still, INSTRUMENTAL, threshold))
        best = min(results, key=_whitened_error)
        best.delays[best.delays < _NO_DELAY] = 0.0
        # A delay that has grown reaches back before the record, into rows that were scored.
        if None in order.delays and (self._spans(order, footing, best.delays) > problem.spans).any():
            return self.fit(order, footing, noise, threshold=threshold, hints=[best])
        return best

    def _compete(
        self,
        descend: Callable[[np.ndarray, int], Estimate],
        given: Sequence[tuple[np.ndarray, int]],
        cold: Iterable[tuple[np.ndarray, int]],
        thorough: bool,
    ) -> Estimate:
        """The best descent. Starts go on until enough agree; failing that, the best one's poles are moved in turn."""
        results = [descend(*start) for start in given]
        for start in cold:
            results.append(descend(*start))
            best = min(results, key=_whitened_error)
            agreeing = sum(not _clearly_better(best, result) for result in results)
            if best.innovation_variance < 1e4 * ROUNDING or (
                agreeing >= max(2 * best.order.n - 2, 2) and not self._astray(best)
            ):
                return best
        best, signals = min(results, key=_whitened_error), self.signals
        for _ in range(3 if thorough and self.constraints.poles == "any" and math.isfinite(best.sums[3]) else 0):
            moves = with_pole_moved(best.rates, 3 / max(signals.duration, 10), 1 / signals.shortest)
            moved = (descend(self._coordinates(move), DESCENT) for move in islice(moves, 12))
            if (better := next((fit for fit in moved if _clearly_better(fit, best)), None)) is None:
                break
            best = better
        return best

    def _astray(self, fit: Estimate) -> bool:
        """Whether a pole seems to have stuck at the edge of stability, as many starts may."""
        a = np.append(fit.theta[self.constraints.integrator : fit.order.n], 1.0)
        return self.constraints.poles == "any" and len(a) > 2 and a[0] * self.signals.duration < 3 * a[1]

    def with_own_noise(self, estimate: Estimate, orders: tuple[int, int]) -> Estimate:
        """RIV's alternation between the noise model and the transfer function."""
        for round_ in range(12):
            noise = fit_noise(estimate.residuals_by_piece(), orders, estimate.noise)
            refitted = self.fit(estimate.order, estimate.footing, noise, threshold=_COMPETING / 5, hints=[estimate])
            gain = estimate.deviance - refitted.deviance if round_ or estimate.noise.order == orders else math.inf
            estimate = refitted if gain > 0 else estimate
            if not gain > _COMPETING:
                break
        return estimate

    def polished(self, estimate: Estimate) -> Estimate:
        def refit(hint: Estimate) -> Estimate:
            return self.fit(hint.order, hint.footing, hint.noise, hints=[hint])

        estimate = refit(estimate) if estimate.threshold > PRECISE else estimate
        if self.constraints.poles != "real":
            return estimate
        # Real poles that would rather be complex close in on one another ever more slowly.
        leaders = estimate.leaders(_CLOSING)
        means = np.bincount(leaders, estimate.theta)[leaders] / np.bincount(leaders)[leaders]
        met = refit(dataclasses.replace(estimate, theta=means))
        return met if met.deviance < estimate.deviance + _COMPETING else estimate

    def nonlinearity(self, change: np.ndarray) -> Nonlinearity | None:
        """The one that made these signals, after a change along the tangents."""
        return None

    def describe_coordinates(self) -> list[Coordinate]:
        """The nonlinearity's free parameters, in the order of the tangents."""
        return []

    def reshaped(self, estimate: Estimate) -> Estimate:
        """With any nonlinearity's values at their best."""
        return estimate

    def problem(self, order: Order, footing: Footing, noise: Noise, delays: Sequence[float]) -> Problem:
        signals, (n, m, given), constraints = self.signals, order, self.constraints
        view = signals.view(footing)
        kind, integrator = _KINDS[constraints.poles], constraints.integrator
        poles = [(-math.inf, math.inf) if kind == ANY else self._log_rates] * n
        fixed = max(n - 1 if kind == EQUAL else 0, integrator)
        bounds = [(0.0, 0.0)] * fixed + poles[fixed:]
        bounds += [(0.0, 0.9 * signals.duration) if delay is None else (delay, delay) for delay in given]
        bounds += [(0.0, 0.0)] * (len(view.u) - len(m))
        for count, gain in zip(m, self._gains, strict=True):
            known = not math.isnan(gain)
            bounds += [(0.0, 0.0)] * known + [(-math.inf, math.inf)] * (count - known)
        low, high = np.array(
            [*bounds, (-math.inf, math.inf) if footing is not Footing.REST else (0.0, 0.0)], float
        ).T.copy()
        spans, counts = self._spans(order, footing, delays), np.array(m)
        return Problem(
            view.y,
            view.u,
            spans,
            noise.whitening,
            n,
            counts,
            low,
            high,
            self._gains,
            kind,
            integrator,
            constraints.stable,
        )

    @cached_property
    def _log_rates(self) -> tuple[float, float]:
        fastest = 1 - 1e-6 if self.signals.clock is None else self.signals.fastest / 10
        return math.log(1e-4 / max(self.signals.duration, 1)), math.log(fastest)

    def _spans(self, order: Order, footing: Footing, delays: Sequence[float] | np.ndarray) -> np.ndarray:
        """Unless the input was steady before the record, rows that depend on it are not scored."""
        signals = self.signals
        spans = np.zeros((len(signals.starts), 4), np.int64)
        spans[:, START], spans[:, SCORED], spans[:, STOP] = signals.starts, signals.starts, signals.ends
        if footing is not Footing.MOVING:
            return spans
        spans[:, MOVING] = signals.remembers_start | self.constraints.integrator
        if signals.clock is None:
            delays = [max(0, m + delay - 1 - order.n) for m, delay in zip(order.m, delays, strict=True)]
        spans[:, SCORED] = signals.first_rows_after(max(delays))
        return spans

    def _theta(self, problem: Problem, z: np.ndarray, delays: Sequence[float]) -> np.ndarray:
        theta = np.zeros(len(problem.low))
        theta[: problem.n], theta[problem.n : problem.n + len(delays)] = z, delays
        return np.minimum(np.maximum(theta, problem.low), problem.high)

    def _coordinates(self, rates: np.ndarray) -> np.ndarray:
        z = ascending(rates)[:-1].real if self.constraints.poles == "any" else np.log(np.abs(rates) + 1e-300)
        return np.r_[0.0, z] if self.constraints.integrator else z

    def _cold_starts(
        self, problem: Problem, footing: Footing, delays: Sequence[float]
    ) -> Iterator[tuple[np.ndarray, int]]:
        """The poles' coordinates, each with the method that begins from them."""
        n, signals, free = problem.n, self.signals, problem.n - problem.integrator
        if problem.poles == ANY:
            for a, method in prefilters(free, signals.memory, signals.shortest, signals.clock is None):
                yield np.r_[0.0, a] if problem.integrator else a, method
            return
        # Equal poles have one coordinate, so it is scanned. Real ones spread out from the best of it.
        equal = self._scan(problem, delays)
        if problem.poles == EQUAL or free == 1:
            yield from ((np.full(n, z), DESCENT) for z in equal[:2])
            return
        loose = Estimator(signals, self.constraints._replace(poles="any"))
        rates = loose.fit(Order(n, tuple(problem.m.tolist()), tuple(delays)), footing, threshold=1.0, starts=2).rates
        yield self._coordinates(rates * np.linspace(0.9, 1.1, free)), DESCENT
        for width in (1.0, 0.0, 3.0, 5.0):
            yield equal[0] + np.linspace(-width, width, n), DESCENT

    def _scan(self, problem: Problem, delays: Sequence[float]) -> np.ndarray:
        """Log rates for equal poles, best first."""
        slowest, fastest = math.log(1 / max(self.signals.duration, 1)), min(self._log_rates[1], 1.0)
        logs, still = np.linspace(slowest, fastest, 12), np.zeros((len(problem.spans), problem.n))
        clock = self.signals.clock

        def cost(z: float) -> float:
            theta = self._theta(problem, np.full(problem.n, z), delays)
            return refine(problem, clock, theta, still, DESCENT, 0.0, math.inf, 2, math.inf, NO_RESIDUALS)[2][3]

        return logs[np.argsort([cost(z) for z in logs])]


def _clearly_better(fit: Estimate, other: Estimate) -> bool:
    return fit.innovation_variance * (1 + 4 * fit.threshold / max(fit.sums[0], 1)) < other.innovation_variance


def _whitened_error(estimate: Estimate) -> float:
    return estimate.innovation_variance
