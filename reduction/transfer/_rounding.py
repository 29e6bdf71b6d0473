"""The form and the digits in which a printed transfer function has the model's frequency response."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core._rounding import UNCHECKED_DIGITS, count_digits, count_digits_by_simulation, round_to_digits
from ...core._summary import FitSummary
from ._dynamics import Dynamics, ascending
from ._parameters import (
    BALANCE,
    LEVEL,
    for_channel,
    named,
    numerator_names,
    pole_names,
    store_rates,
    without_integrator,
)
from ._parts import Parts
from ._sampling import laid_out

_TOLERANCE = 5e-4  # the largest total relative change in the frequency response
_EQUATION_DIGITS = 5  # the minimum in an equation
_MAX_EXPANDED_DIGITS = 8  # if a coefficient needs more, polynomials are factored
_STOPBAND, _ZERO_GAIN = 1e-2, 1e-6  # fractions of the peak response, below which errors are absolute
_FREQUENCY_COUNT = 200


class Factor(NamedTuple):
    """A polynomial, ascending in 1/z or descending in s, raised to `power`."""

    coefficients: Sequence[float]
    power: int = 1


class RationalForm(NamedTuple):
    """A product of factors for each input's numerator, and one for the denominator without any integrator."""

    numerators: Sequence[Sequence[Factor]]
    denominator: Sequence[Factor]


class Rounder:
    """Gives each printed number an equal part of the tolerance. `fit` holds any training record."""

    def __init__(self, parts: Parts, fit: FitSummary | None) -> None:
        self._parts, self._samples, self._dynamics = parts, fit.samples if fit else None, parts.dynamics
        dynamics, dt = parts.dynamics, parts.dynamics.dt
        self._tolerance = _TOLERANCE / (dynamics.size + dynamics.n)
        self._frequencies = _select_frequencies(dynamics)
        s = 1j * self._frequencies
        self._operator = s if dt is None else np.exp(-s * dt)
        self._integrator = (s if dt is None else -np.expm1(-s * dt)) ** dynamics.integrates
        points = s if dt is None else np.expm1(s * dt) + (1 - dynamics.centre)
        with np.errstate(all="ignore"):
            self._responses = [dynamics.at(k, points) * self._integrator for k in range(len(dynamics.b))]
        self._scales = [_compute_error_scale(response) for response in self._responses]

    def round_form(self) -> RationalForm:
        """Expanded polynomials if they need few digits; else the shortest accurate form."""
        dynamics = self._dynamics
        numerators = [[Factor(self._get_numerator(k))] for k in range(len(dynamics.b))]
        expanded = RationalForm(numerators, self._get_denominator())
        rounded, digits = self._round_coefficients(expanded)
        if max(digits) <= _MAX_EXPANDED_DIGITS and self._compute_error(rounded) <= _TOLERANCE:
            return rounded
        integrator = np.flatnonzero(dynamics.roots == 0)[: int(dynamics.integrates)]
        poles = _factor_roots(np.delete(dynamics.roots, integrator), dynamics)
        forms = [expanded]
        # Continuous stores are already factors, and their numerator is scaled to match.
        if dynamics.dt is not None or dynamics.poles == "any":
            forms.append(RationalForm(numerators, poles))
        if dynamics.dt is not None:
            forms.append(RationalForm([_factor_numerator(dynamics, k) for k in range(len(dynamics.b))], poles))
        candidates = map(self._round_coefficients, forms)
        return min(candidates, key=lambda pair: (max(self._compute_error(pair[0]), _TOLERANCE), max(pair[1])))[0]

    def round_delay(self, position: int) -> float:
        return _round_for_equation(self._dynamics.delays[position], self._count_delay_digits(position))

    def round_offsets(self) -> tuple[float, list[float]]:
        """The output's level and each channel's operating point."""
        offsets = self._parts.level, *self._parts.point
        level, *point = map(_round_for_equation, offsets, self._count_offset_digits(), strict=True)
        return level, point

    def count_parameter_digits(self) -> dict[str, int]:
        """For each parameter of the linear part, by its name."""
        parts, dynamics, values = self._parts, self._dynamics, named(self._parts)
        level_digits, balance_digits, *_ = self._count_offset_digits()
        digits = {LEVEL: level_digits, BALANCE: balance_digits}
        names = pole_names(dynamics)
        if dynamics.poles == "any":
            denominator = Factor([1.0, *(values[name] for name in names)])
            digits |= zip(names, self._count_factor_digits(denominator, 1.0)[1:], strict=True)
        else:
            digits |= {name: count_digits(values[name], self._tolerance * abs(values[name])) for name in names}
        for position in range(len(dynamics.b)):
            names = numerator_names(parts, position)
            numerator = Factor([values[name] for name in names])
            digits |= zip(names, self._count_factor_digits(numerator, self._get_slack(position)), strict=True)
            digits[for_channel("delay", parts, position)] = self._count_delay_digits(position)
        return digits

    def count_nonlinearity_digits(self) -> dict[str, int]:
        """For each value of any nonlinearity, so that the effective input is unchanged."""
        parts, nonlinearity = self._parts, self._parts.nonlinearity
        if nonlinearity is None or self._samples is None:
            return dict.fromkeys(nonlinearity.values if nonlinearity else (), UNCHECKED_DIGITS)
        pieces, interpolation = laid_out(self._samples, parts.inputs, parts.reading), parts.reading.interpolation

        def simulate(table: pd.DataFrame) -> np.ndarray:
            members = table.to_numpy(copy=True)
            runs = np.hstack(
                [nonlinearity.effective(p.times, p.u, parts.inputs, interpolation, members) for p in pieces]
            )
            return runs[:, :, None] / (np.ptp(runs[0]) or 1.0)

        return count_digits_by_simulation(nonlinearity.values, simulate)

    def _get_numerator(self, position: int) -> list[float]:
        dynamics = self._dynamics
        unit_gain_stores = dynamics.dt is None and dynamics.poles != "any"
        return (dynamics.num(position) / (store_rates(dynamics) if unit_gain_stores else 1.0)).tolist()

    def _get_denominator(self) -> list[Factor]:
        dynamics = self._dynamics
        if dynamics.poles == "any":
            return [Factor(without_integrator(dynamics).den.tolist())]
        values, power = named(self._parts), dynamics.n - dynamics.integrates if dynamics.poles == "equal" else 1
        times = [values[name] for name in pole_names(dynamics)]
        return [Factor([T, 1.0] if dynamics.dt is None else [1.0, -math.exp(-dynamics.dt / T)], power) for T in times]

    def _get_slack(self, position: int) -> np.ndarray:
        """The factor by which the relative tolerance widens where the response is negligible."""
        with np.errstate(all="ignore"):
            return self._scales[position] / np.abs(self._responses[position])

    def _compute_monomials(self, factor: Factor) -> np.ndarray:
        """By (frequency, coefficient)."""
        return np.vander(self._operator, len(factor.coefficients), increasing=self._dynamics.dt is not None)

    def _count_factor_digits(self, factor: Factor, slack: np.ndarray | float) -> list[int]:
        monomials = self._compute_monomials(factor)
        with np.errstate(all="ignore"):
            limits = (self._tolerance * slack * np.abs(monomials @ factor.coefficients))[:, None] / np.abs(monomials)
        return list(map(count_digits, factor.coefficients, np.fmin.reduce(limits, axis=0), strict=True))

    def _round_coefficients(self, form: RationalForm) -> tuple[RationalForm, list[int]]:
        """With the digits of all its coefficients."""
        all_digits = [_EQUATION_DIGITS]

        def round_factor(factor: Factor, slack: np.ndarray | float) -> Factor:
            digits = self._count_factor_digits(factor, slack / factor.power)
            all_digits.extend(digits)
            return Factor(list(map(_round_for_equation, factor.coefficients, digits, strict=True)), factor.power)

        numerators = [[round_factor(f, self._get_slack(k)) for f in own] for k, own in enumerate(form.numerators)]
        return RationalForm(numerators, [round_factor(factor, 1.0) for factor in form.denominator]), all_digits

    def _compute_error(self, form: RationalForm) -> float:
        """The largest relative error in the frequency response from any input."""

        def evaluate(factors: Sequence[Factor]) -> np.ndarray:
            return np.prod([(self._compute_monomials(f) @ f.coefficients) ** f.power for f in factors], axis=0)

        with np.errstate(all="ignore"):
            responses = np.array([evaluate(factors) for factors in form.numerators]) / evaluate(form.denominator)
            return float(np.nan_to_num(np.abs(responses - self._responses) / self._scales, nan=math.inf).max())

    def _count_delay_digits(self, position: int) -> int:
        """Rounding a delay shifts the phase in proportion to the frequency."""
        bandwidth = np.fmax.reduce(self._frequencies / self._get_slack(position), initial=0)
        return count_digits(self._dynamics.delays[position], 10 * _TOLERANCE / bandwidth if bandwidth else math.inf)

    def _count_offset_digits(self) -> list[int]:
        """Of the level and the operating points, whose errors are compared with the range of the observed output."""
        parts, offsets = self._parts, (self._parts.level, *self._parts.point)
        if self._samples is None:
            return [UNCHECKED_DIGITS] * len(offsets)
        observed = self._samples.record[parts.output]
        max_error = self._tolerance * (observed.max() - observed.min())
        # An integrator accumulates the error in an operating point over the span of the record.
        accumulation = parts.span / (self._dynamics.dt or 1.0) if self._dynamics.integrates else 1.0
        gains = [1.0, *(scale.max() * accumulation for scale in self._scales)]
        return [count_digits(value, max_error / gain) for value, gain in zip(offsets, gains, strict=True)]


def _round_for_equation(value: float, digits: int) -> float:
    return round_to_digits(value, max(digits, _EQUATION_DIGITS))


def _select_frequencies(dynamics: Dynamics) -> np.ndarray:
    """Angular frequencies from far below the slowest pole to above the fastest, with each resonance."""
    rates = dynamics.rates[np.isfinite(dynamics.rates) & (dynamics.rates != 0)]
    if dynamics.dt is None:
        corners = np.abs(rates) if len(rates) else 10 / np.array([delay for delay in dynamics.delays if delay] or [1.0])
        highest = 10 * corners.max()
    else:
        highest = math.pi / dynamics.dt
        corners = np.append(np.abs(rates), highest / max(map(len, dynamics.b)))
    resonances = np.abs(rates.imag) + np.maximum(np.abs(rates.real), 1e-6 * np.abs(rates))
    return np.append(np.geomspace(1e-6 * corners.min(), highest, _FREQUENCY_COUNT), resonances)


def _compute_error_scale(response: np.ndarray) -> np.ndarray:
    """The magnitude that errors are relative to at each frequency. The first frequency stands for the gain."""
    magnitude = np.nan_to_num(np.abs(response), posinf=0)
    floors = np.r_[_ZERO_GAIN, np.full(len(response) - 1, _STOPBAND)] * (magnitude.max() or 1.0)
    return np.maximum(magnitude, floors)


def _factor_roots(roots: np.ndarray, dynamics: Dynamics) -> list[Factor]:
    """Monic real factors of first and second order, slowest first, for `roots` in the variable w of `dynamics`."""
    distinct, counts = np.unique(roots, return_counts=True)
    factors = []
    for index in np.argsort(np.abs(distinct)):
        root = complex(distinct[index]) + (0 if dynamics.dt is None else dynamics.centre)
        # A computed real root may have an imaginary part at the level of rounding errors.
        if abs(root.imag) <= 1e-9 * abs(distinct[index]):
            factors.append(Factor([1.0, -root.real], int(counts[index])))
        elif root.imag > 0:
            factors.append(Factor([1.0, -2 * root.real, abs(root) ** 2], int(counts[index])))
    return factors


def _factor_numerator(dynamics: Dynamics, position: int) -> list[Factor]:
    """A discrete numerator by its zeros, which are computed in w so that slow ones keep their digits."""
    b, n = dynamics.b[position], dynamics.n
    polynomial = np.zeros(len(b))
    polynomial[: n + 1] = b[: n + 1]
    for k in range(n + 1, len(b)):
        polynomial[n : k + 1] += b[k] * ascending(np.full(k - n, -dynamics.centre)).real
    descending = np.trim_zeros(polynomial[::-1], "f")
    if not len(descending):
        return [Factor([0.0])]
    leading = Factor([0.0] * (len(b) - len(descending)) + [float(descending[0])])
    return [leading, *_factor_roots(np.roots(descending), dynamics)]
