"""Fitting an input nonlinearity together with the transfer function behind it."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core._expression import Call, Expr, walk
from ...core._structure import Structure
from ...core._summary import AT_LOWER_BOUND, AT_UPPER_BOUND, initial_name, invert_information
from ...core.engine._coordinates import axis
from ...core.engine._scales import Distribution, find_scales, match_difference
from ..transfer._nonlinearity import Nonlinearity
from ..transfer._orders import Constraints
from ..transfer._running import size_of
from ..transfer._sampling import Rows
from ._estimate import PRECISION, Estimate
from ._estimator import Coordinate, Estimator
from ._scoring import Scoring
from ._signals import Signals

_DIFFERENCE = 1e-6
_AT_BOUND = 1e-3  # in z
_STARTS_WITH_STORES, _STATIC_STARTS = 32, 24
_DESCENTS = 3
_EXTREME_MULTIPLES = (-100, -10, -0.1, -0.001, 0.001, 0.1, 10, 100)
_INITIAL_DEVIATION = 0.5  # of the prior on the logarithm of an initial value, above _PLAUSIBLE_INITIAL
_PLAUSIBLE_INITIAL = 2.0  # the logarithm of a multiple of a store's likely size


class Shaping:
    """One form of nonlinearity on one record. Its unknowns are unit * sinh(z), as in the ODE engine."""

    def __init__(self, structure: Structure, signals: Signals, inputs: Sequence[str], constraints: Constraints) -> None:
        self.form, self.raw, self.inputs, self.constraints = Nonlinearity(structure, {}), signals, inputs, constraints
        ranges = self.form.ranges
        measured = {name: float(np.sqrt(np.mean(row**2))) or 1.0 for name, row in zip(inputs, signals.u, strict=True)}
        step = float(np.median(np.diff(signals.pieces[0].times)))
        # The effective input has no natural size, so it takes part only as a flow.
        unscaled = dataclasses.replace(structure, flows={**structure.flows, **structure.observations}, observations={})
        distributions = {name: Distribution.from_values(row) for name, row in zip(inputs, signals.u, strict=True)}
        scales = find_scales(unscaled, measured, signals.memory * step, distributions)
        sizes = scales.size | {initial_name(state): scales.size[state] for state in self.form.stores}
        axes = [
            axis(limits, sizes[name], scales.location.get(name, sizes[name]), scales.reach.get(name, 1.0))
            for name, limits in ranges.items()
        ]
        self.unit, self.low, self.high, self.reach, self.centre = np.array(axes).reshape(-1, 5).T
        self.free = self.low < self.high
        # In k*exp(f*T) the unit of k follows f, or with T in kelvin k would leave its range.
        self._coupling = np.array([[scales.coupling.get((name, other), 0.0) for name in ranges] for other in ranges])
        self._is_initial = np.array([name not in structure.parameters for name in ranges], bool)

    def compute_excess(self, z: np.ndarray) -> np.ndarray:
        """For each free coordinate of a store's initial value, its distance above the plausible range; otherwise 0.

        Without a penalty on this, an initial value long before the first observation grows until it imitates a trend.
        """
        return (self._is_initial * np.maximum(z - self.centre - _PLAUSIBLE_INITIAL, 0))[self.free]

    def _decode(self, zs: np.ndarray) -> np.ndarray:
        values, pivot = self.unit * np.sinh(zs), self.unit * np.sinh(self.centre)
        return values * np.exp(((values - pivot) @ self._coupling.reshape(len(pivot), len(pivot))).clip(-300, 300))

    def _sample_starts(self) -> np.ndarray:
        """Coordinates by (start, unknown)."""
        count = (_STARTS_WITH_STORES if self.form.stores else _STATIC_STARTS) if self.free.any() else 1
        rng, names = np.random.default_rng(0), list(self.form.ranges)
        zs = self.centre + rng.uniform(-2, 2, (count, len(names))) * self.reach * (np.arange(count) > 0)[:, None]
        if not self.form.stores:
            # A descent cannot cross a singularity, so a parameter of either sign also starts far from its likely size.
            is_signed = (self.low < 0) & (self.reach == 1)
            multiples = np.resize(_EXTREME_MULTIPLES, (np.count_nonzero(is_signed), len(zs[1::3])))
            zs[1::3, is_signed] = np.arcsinh(rng.permuted(multiples, axis=1).T)
        nodes = (node for formula in self.form.structure.formulas for node in walk(formula))
        for variable, level, sign in dict.fromkeys(match for node in nodes for match in _match_shift(node)):
            if variable in self.inputs and level in names and count > 1:
                # A threshold has a gradient only within its input's values. The c in log(u - c) must lie outside them.
                u, index = self.raw.u[self.inputs.index(variable)], names.index(level)
                levels = np.r_[u.min() - u.std(), np.quantile(u, np.linspace(0.02, 0.98, count - 2)), u.max() + u.std()]
                z = np.arcsinh(sign * rng.permutation(levels) / self.unit[index])
                # A sum need not be a threshold, as in u / (h + u), so it keeps most of its starts.
                is_used = (z > self.low[index]) & ((sign > 0) | (np.arange(count) % 3 == 2))
                zs[is_used, index] = z[is_used]
        return zs.clip(self.low, self.high)

    def at(self, z: np.ndarray) -> Nonlinearity:
        return dataclasses.replace(self.form, values=dict(zip(self.form.ranges, self._decode(z).tolist(), strict=True)))

    def _effective(self, zs: np.ndarray) -> list[np.ndarray]:
        how, values = self.raw.reading.interpolation, self._decode(zs)
        return [
            self.form.effective(rows.times, rows.u, self.inputs, how, values, is_trial=True) for rows in self.raw.pieces
        ]

    def _estimator(self, z: np.ndarray, effective: Sequence[np.ndarray]) -> ShapedEstimator | None:
        """From each piece's effective input, and then any sensitivities of it."""
        raw, others = self.raw, [self.inputs.index(name) for name in self.form.channels(self.inputs)[1:]]
        if not all(np.abs(part).max() < 1e100 for part in effective) or not np.ptp(
            np.concatenate([e[0] for e in effective])
        ):
            return None
        pieces = [
            Rows(rows.times, np.vstack([part[:1], rows.u[others], part[1:]]), rows.y, rows.own)
            for rows, part in zip(raw.pieces, effective, strict=True)
        ]
        return ShapedEstimator(Signals(pieces, raw.reading, 1 + len(others)), self, z)

    def estimator(self, z: np.ndarray) -> ShapedEstimator | None:
        """With the sensitivities of an effective input whose size is kept the same."""
        steps = np.where(z + _DIFFERENCE < self.high, _DIFFERENCE, -_DIFFERENCE)[self.free]
        with np.errstate(all="ignore"):
            effective = self._effective(np.vstack([z, z + np.eye(len(z))[self.free] * steps[:, None]]))
            sizes = size_of(effective)
            for part in effective:
                part[1:] = (part[1:] * (sizes[0] / sizes[1:, None]) - part[0]) / steps[:, None]
        return self._estimator(z, effective)

    def first_fit(self, pilot: Estimate) -> Estimate | None:
        """At the pilot's order, the best descent from the most promising of many sets of values."""
        order, footing, delays = pilot.order, pilot.footing, pilot.delays.tolist()
        zs = self._sample_starts()
        effective, rough = self._effective(zs), []
        for member, z in enumerate(zs):
            if estimator := self._estimator(z, [part[member : member + 1] for part in effective]):
                rough.append((estimator.fit(order, footing, threshold=1.0, starts=1, delays=delays).error, member))
        estimators = filter(None, (self.estimator(zs[member]) for _, member in sorted(rough)[:_DESCENTS]))
        fits = [e.reshaped(e.fit(order, footing, threshold=0.1, starts=3, delays=delays)) for e in estimators]
        return min(fits, key=lambda fit: fit.error, default=None)


def _match_shift(node: Expr) -> list[tuple[str, str, int]]:
    """For a sum or difference of two names: the pair in both orders, and the sign of their ratio where it is 0."""
    match node:
        case Call("+", (str(first), str(second))):
            return [(first, second, -1), (second, first, -1)]
    return [(*pair, 1) for pair in match_difference(node)]


class ShapedEstimator(Estimator):
    """Fits the linear part behind a nonlinearity with given values, and can move those."""

    def __init__(self, signals: Signals, shaping: Shaping, z: np.ndarray) -> None:
        super().__init__(signals, shaping.constraints)
        self.shaping, self.z = shaping, z

    def nonlinearity(self, change: np.ndarray) -> Nonlinearity:
        z = self.z.copy()
        z[self.shaping.free] += change
        return self.shaping.at(z)

    def describe_coordinates(self) -> list[Coordinate]:
        shaping, coordinates = self.shaping, []
        for k, (name, limits) in enumerate(shaping.form.ranges.items()):
            if shaping.free[k]:
                z, low, high = self.z[k], shaping.low[k], shaping.high[k]
                bound = AT_LOWER_BOUND if z - low < _AT_BOUND else AT_UPPER_BOUND if high - z < _AT_BOUND else None
                # A positive parameter is drawn log-normally, and d log(value) = dz / tanh(z).
                max_deviation = shaping.reach[k] * (math.tanh(z) if limits.low >= 0 else 1.0)
                coordinates.append(Coordinate(name, bound, max_deviation))
        return coordinates

    def reshaped(self, estimate: Estimate) -> Estimate:
        """Least squares over the nonlinearity's values, with the rest at its best for each."""
        from scipy.optimize import least_squares

        shaping, free, best = self.shaping, self.shaping.free, estimate
        if not (free.any() and math.isfinite(estimate.deviance)):
            return estimate
        # Autocorrelated residuals overstate the deviance, so the penalty is scaled to match.
        slope = math.sqrt(Scoring.discounted(estimate).inflation) / _INITIAL_DEVIATION if shaping.form.stores else 0.0
        lowest = estimate.deviance + np.sum((slope * shaping.compute_excess(self.z)) ** 2)
        latest: dict[str, Any] = {}

        def errors(values: np.ndarray) -> np.ndarray:
            nonlocal best, lowest
            z = self.z.copy()
            z[free] = values
            estimator = shaping.estimator(z)
            fit = (
                estimator.fit(best.order, best.footing, best.noise, threshold=0.01, hints=[best]) if estimator else None
            )
            if fit is None or not math.isfinite(fit.deviance):
                return np.full(2 * len(values) + 1, math.inf)
            penalty, weight = slope * shaping.compute_excess(z), math.sqrt(fit.innovation_variance / fit.sums[0])
            if (cost := fit.deviance + penalty @ penalty) < lowest:
                best, lowest = fit, cost
            penalty_rows = np.column_stack([-slope * np.diag(penalty > 0), penalty])
            latest["root"] = np.vstack([_condensed(fit), weight * penalty_rows])
            return latest["root"][:, -1]

        # An input with only two levels gives no slope at all, which scipy divides by.
        with np.errstate(all="ignore"):
            least_squares(
                errors,
                self.z[free],
                lambda _: -latest["root"][:, :-1],
                (shaping.low[free], shaping.high[free]),
                ftol=0.02 / self.signals.count,
                gtol=None,
                x_scale=shaping.reach[free] / max(np.linalg.norm(self.z[free] / shaping.reach[free]), 1.0),
                max_nfev=60,
            )
        return best


def _condensed(fit: Estimate) -> np.ndarray:
    """A few rows with the same products as the tangents and the residual, once the rest is projected out."""
    first, products = fit.order.n + len(fit.order.m), fit.products / fit.sums[0]
    kept = np.r_[first : fit.order.n + len(fit.problem.u), len(products) - 1]
    others = np.setdiff1d(np.flatnonzero(fit.free), kept)
    coupling = products[others][:, kept]
    inverse = invert_information(products[others][:, others], PRECISION)[0]
    left = products[kept][:, kept] - coupling.T @ inverse @ coupling
    left[-1, -1] = fit.innovation_variance
    strengths, directions = np.linalg.eigh(left)
    return (directions * np.sqrt(strengths.clip(0))).T
