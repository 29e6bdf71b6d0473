"""The modes of a transfer function: its partial fractions, in the terms of stores and oscillations."""

import numpy as np

from ._dynamics import Dynamics

_SAME = 2e-3  # poles that differ by less than this share of their rate are one repeated pole
_CIRCLE = np.exp(2j * np.pi * (np.arange(32) + 0.5) / 32)


def _slowest_first(dynamics: Dynamics) -> tuple[np.ndarray, np.ndarray]:
    """The roots and rates, with each complex pair together."""
    rates = dynamics.rates
    order = np.lexsort((-rates.imag, np.abs(rates.imag), -rates.real))
    return np.take_along_axis(dynamics.roots, order, -1), np.take_along_axis(rates, order, -1)


def groups(dynamics: Dynamics) -> list[np.ndarray]:
    """For each mode, the places from the slowest of its pole and any repeats; of a pair, only the upper one.

    A pole at z = 0 is only a delay, and is left out.
    """
    rates = _slowest_first(dynamics)[1]
    rates = rates[np.isfinite(rates.real)]
    found, left = [], np.ones(len(rates), bool)
    for place, rate in enumerate(rates):
        if left[place]:
            found.append(np.flatnonzero(left & (np.abs(rates - rate) <= _SAME * abs(rate))))
            left &= np.minimum(np.abs(rates - rate), np.abs(rates - rate.conjugate())) > _SAME * abs(rate)
    return found


def mode_table(dynamics: Dynamics, position: int, grouping: list[np.ndarray]) -> dict[str, np.ndarray]:
    """For one input, each quantity with a last axis for the groups."""
    all_roots, all_rates = _slowest_first(dynamics)
    roots, rates, gains, amplitudes = np.zeros((4, *all_roots.shape[:-1], len(grouping)), complex)
    with np.errstate(all="ignore"):
        for k, group in enumerate(grouping):
            roots[..., k], rates[..., k] = all_roots[..., group].mean(axis=-1), all_rates[..., group].mean(axis=-1)
            others = np.delete(all_roots, group, axis=-1)
            gains[..., k], amplitudes[..., k] = _residues(dynamics, position, roots[..., k, None], others)
        turning = np.abs(rates.imag) > _SAME * np.abs(rates) / 2
        paired = turning & (np.abs(roots.imag) > _SAME * np.abs(roots) / 2)
        gains, amplitudes = gains.real * (1 + paired), amplitudes.real * (1 + paired)
        gains = np.where(rates == 0, np.copysign(np.inf, amplitudes), gains)
        whole = np.nan if dynamics.integrates else np.expand_dims(dynamics.gain(position), -1)
        frequency = np.where(turning, np.abs(rates.imag) / (2 * np.pi), np.nan)
        return {
            "time_constant": np.where(rates.real == 0, np.inf, -1 / rates.real),
            "gain": gains,
            "period": 1 / frequency,
            "pole": np.where(paired, roots, roots.real) + (0 if dynamics.dt is None else dynamics.centre),
            "share": gains / whole,
            "amplitude": amplitudes,
            "frequency": frequency,
            "damping": np.where(turning, -rates.real / np.abs(rates), np.nan),
            "repeats": np.array([len(group) for group in grouping], int),
        }


def _residues(dynamics: Dynamics, position: int, root: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mode's gain and first impulse response, by an integral round it, which needs no pole to be simple."""
    steady, discrete = 1 - dynamics.centre, dynamics.dt is not None
    distances = np.abs(np.concatenate([others - root, [steady, -dynamics.centre if discrete else steady] - root], -1))
    nearest = distances.min(axis=-1, keepdims=True, where=distances > 0, initial=np.inf)
    arm = np.where(np.isinf(nearest), 1.0, nearest) / 3 * _CIRCLE
    w = root + arm
    terms = dynamics.at(position, w) * arm / (w + dynamics.centre if discrete else 1.0)
    return (terms / (steady - w)).mean(axis=-1), terms.mean(axis=-1) / (dynamics.dt or 1.0)
