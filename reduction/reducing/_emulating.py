"""Transfer functions of rising order, fitted to some of a simulator's runs and judged on all."""

import dataclasses
import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ...core._parallel import in_threads
from ..identifying._building import dynamics_of
from ..identifying._estimate import Estimate
from ..identifying._estimator import THOROUGH, Estimator
from ..identifying._precision import yic
from ..identifying._signals import Footing, Signals
from ..identifying._starts import with_pole_added
from ..transfer._conversion import to_discrete
from ..transfer._dynamics import Dynamics
from ..transfer._orders import Constraints, Order, listed_orders
from ..transfer._parts import Parts, Probe
from ..transfer._sampling import Reading, Rows
from ._plan import LONGEST_IMPULSE
from ._runs import Role
from ._trials import Trial, Trials

USUAL_TOLERANCE = 1e-3
_DELAYS_TRIED = 10
_GENTLE_START = 3  # steps for which a response with no delay may be too faint to see


class Emulator:
    """For one output. `reading` is that of the result; long or uneven runs are fitted in continuous time anyway."""

    def __init__(
        self, trials: Trials, output: int, reading: Reading, constraints: Constraints, tolerance: float | None
    ) -> None:
        self._trials, self._output, self._reading, self._tolerance = trials, output, reading, tolerance
        self.constraints = constraints._replace(integrator=trials.integrates(output) and not constraints.gains)
        self._fitting = reading if reading.continuous or trials.regular else Reading(continuous=True)
        first, both = trials.having(Role.FIRST), trials.having(Role.FIRST, Role.SECOND)
        # In a long response the slow modes are faint after an impulse, so it never serves alone.
        stages = [first, both] if trials.regular and len(both) > len(first) else [both]
        self._estimators = [self._estimator(stage) for stage in stages]
        self._unit = self._estimators[0].signals.step if self._fitting.continuous else trials.step  # of a fit's time
        self._first, self._bulk = np.array([self._onsets(position) for position in range(len(trials.inputs))]).T
        self._felt = {position for trial in trials.all if trial.y[output].any() for position in trial.moved}
        self._best: Estimate | None = None

    def _estimator(self, trials: Sequence[Trial]) -> Estimator:
        """In which each run counts alike, unless the output does not respond to it."""
        pieces = [Rows(trial.times, trial.u, trial.y[self._output]) for trial in trials]
        # What an integrator keeps would swamp the modes that fade, so the differences are fitted too.
        for trial in trials if self.constraints.integrator else ():
            if (rows := trial.even_rows(self._trials.step)) > 8:
                u, y = (np.diff(values[..., :rows], prepend=0) for values in (trial.u, trial.y[self._output]))
                pieces.append(Rows(trial.times[:rows], u, y))
        sizes = np.array([np.linalg.norm(piece.y) for piece in pieces])
        sizes = np.where(sizes, sizes, sizes.max() or 1.0)
        pieces = [Rows(piece.times, piece.u / size, piece.y / size) for piece, size in zip(pieces, sizes, strict=True)]
        return Estimator(Signals(pieces, self._fitting, len(self._trials.inputs)), self.constraints)

    def _onsets(self, position: int) -> np.ndarray:
        """The rows after a change in an input at which the response first stirs, and at which its bulk begins."""
        trial = next(trial for trial in self._trials.having(Role.FIRST) if position in trial.moved)
        if trial.name == "impulse" and trial.times[-1] >= (LONGEST_IMPULSE - 1.5) * self._trials.step:
            # The impulse run was cut short, so only a step shows a response that begins late.
            steps = [step for step in self._trials.steps if position in step.moved and step.role is not Role.PROBE]
            trial = steps[0] if steps and not trial.y[self._output, : len(trial.times) // 2].any() else trial
        y = trial.y[self._output]
        impulsive = trial.name == "impulse" and not self.constraints.integrator
        energy = np.cumsum((y if impulsive else np.diff(y, prepend=0)) ** 2)
        rows = np.searchsorted(energy, energy[-1] * np.array([1e-14, 0.05]))
        lags = (trial.times[rows] - trial.times[(trial.u[position] != 0).argmax()]) / self._trials.step
        return lags.round().astype(int).clip(0)

    def _in_units(self, rows: np.ndarray) -> tuple[float, ...]:
        return tuple((np.maximum(rows, 0) * self._trials.step / self._unit).tolist())

    def listed(self, order: object) -> list[Order] | None:
        """The orders that the user spelled out, as they are fitted."""
        orders = listed_orders(
            order, len(self._first), self.constraints, self._unit if self._reading.continuous else None
        )
        if orders is None or self._reading.continuous:
            return orders
        return list(map(self._as_fitted, orders))

    def _as_fitted(self, order: Order) -> Order:
        delays = np.array(
            [own if own is not None else first for own, first in zip(order.delays, self._first, strict=True)]
        )
        if not self._fitting.continuous:
            return order._replace(delays=tuple(delays.tolist()))
        # Sampling gives a continuous model a full numerator, and a step of delay unless it has a direct path.
        if min(order.m) < order.n or max(order.m) > order.n + 1:
            raise ValueError(
                "For so long a response, m must be n or n + 1. Give n alone, a longer `dt`, or continuous=True."
            )
        return order._replace(delays=self._in_units(delays - (np.array(order.m) <= order.n)))

    def orders(self, n: int) -> list[Order]:
        """Full numerators, with delays from each response's first stir to where its bulk begins."""
        first, bulk, plain = self._first, self._bulk, self.constraints.no_zeros
        delays: list[tuple[float | None, ...]]
        if self._fitting.continuous:
            delays = [self._in_units(np.where(first > _GENTLE_START, first - 1, 0))]
            delays += [(None,) * len(first)] * bool(bulk.max() > 2)
            at_once = self._in_units(first)
        else:
            delays = list(
                map(tuple, np.unique(np.linspace(first, bulk, _DELAYS_TRIED).round().astype(int), axis=0).tolist())
            )
            at_once = tuple(first.tolist())
        orders = [Order(n, (1 if plain else n,) * len(first), own) for own in delays if n]
        return orders + [Order(n, (n + 1,) * len(first), at_once)] * (not n or not plain)

    def candidates(self, orders: Sequence[Order], poles: Sequence[np.ndarray], threads: int) -> list[Parts]:
        """`poles` are sets of rates, in the record's unit, to start from."""
        found: dict[Order, Parts] = {}
        tolerance, fitted = self._tolerance or 0.0, [trial.name for trial in self._trials.having(Role.FIRST)]
        starts = self._starts(orders[0].n, poles)
        for estimator in self._estimators:
            fits = [
                fit
                for fit in in_threads(partial(self._fit, estimator, starts), orders, threads)
                if fit.error < math.inf
            ]
            for fit, parts in zip(fits, in_threads(self._judged, fits, threads), strict=True):
                found[fit.order] = min(found.get(fit.order, parts), parts, key=worst)
            self._best = min(fits, key=lambda fit: fit.error, default=self._best)
            close = any(max(parts.validation[name] for name in fitted) <= tolerance for parts in found.values())
            if not close or any(worst(parts) <= tolerance for parts in found.values()):
                break
        return list(found.values())

    def _starts(self, n: int, poles: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The given poles, and the last order's with one more."""
        signals, starts = self._estimators[0].signals, [rates * self._unit for rates in poles]
        if self._best is not None and self.constraints.poles != "equal":
            rates = self._dynamics(self._best).rates * self._unit
            rates = rates[(rates != 0) & np.isfinite(rates)]
            starts += with_pole_added(
                rates, 0.1 / signals.duration, 10 / signals.shortest, 1 + self._fitting.continuous
            )
        starts = [rates for rates in starts if len(rates) == n - self.constraints.integrator]
        return starts if self._fitting.continuous else [np.expm1(rates) for rates in starts]

    def _fit(self, estimator: Estimator, starts: Sequence[np.ndarray], order: Order) -> Estimate:
        cold = 2 if self._fitting.continuous and starts else THOROUGH
        guesses = self._in_units((self._first + self._bulk - 1) / 2)
        return estimator.polished(
            estimator.fit(order, Footing.REST, threshold=0.01, starts=cold, poles=starts, delays=guesses)
        )

    def _dynamics(self, fit: Estimate) -> Dynamics:
        dynamics = dynamics_of(fit, fit.theta, None if self._fitting.continuous else self._trials.step)
        return dataclasses.replace(dynamics, b=tuple(b * (k in self._felt) for k, b in enumerate(dynamics.b)))

    def _error(self, dynamics: Dynamics, trial: Trial) -> float:
        """Relative and squared."""
        y, size = trial.y[self._output], self._energy(trial, trial.y[self._output])
        missed = self._energy(trial, y - dynamics.response(trial.times, trial.u, self._fitting))
        return missed / (size or 1.0) if math.isfinite(missed) else math.inf

    @staticmethod
    def _energy(trial: Trial, values: np.ndarray) -> float:
        return float(np.einsum("i,i,i", trial.weights, values, values))

    def _judged(self, fit: Estimate) -> Parts:
        trials, dynamics, probes = self._trials, self._dynamics(fit), []
        validation: dict[str, float] = {}
        for trial in sorted(trials.all, key=lambda trial: trial.role.value):
            error = self._error(dynamics, trial)
            if trial.role is not Role.PROBE:
                validation[trial.name] = max(validation.get(trial.name, 0.0), error)
            if trial.name == "step":
                probes.append(Probe(trials.inputs[trial.moved[0]], float(trial.u[:, -1].sum()), error))
        return Parts(
            dynamics if self._fitting is self._reading else to_discrete(dynamics, trials.step),
            trials.inputs,
            trials.outputs[self._output],
            tuple(trials.baseline.tolist()),
            float(trials.levels[self._output]),
            self._reading,
            span=trials.span,
            rt2=fit.rt2,
            yic=yic(fit),
            validation=validation,
            probes=tuple(sorted(probes)),
            tolerance=self._tolerance or max(2 * max(validation.values()), USUAL_TOLERANCE),
        )


def worst(parts: Parts) -> float:
    return max(parts.validation.values())
