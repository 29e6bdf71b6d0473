"""Pade approximants of a continuous delay, of the order that the transfer function behind it needs."""

import math
import warnings
from pathlib import Path

import numpy as np

from ._dynamics import Dynamics

MAX_PADE_ORDER = 1000
MAX_POLYNOMIAL_ORDER = 20  # above it, an approximant's polynomial coefficients are ill-conditioned
_MIN_ORDER = 6
_STEP_TOLERANCE = 0.02  # the largest error in the step response, as a fraction of its size
_JUMP_TOLERANCE = 1e-3  # the mean squared error, over the length of the delay, from a jump in the step response
_EXACT_EXPORT = "Use `to_discrete(dt).to_control()`, which keeps the delay exact."


def select_pade_order(dynamics: Dynamics, position: int) -> int:
    """For the delay of one input. An approximant of order n has the right phase up to about 2 n / delay."""
    delay, numerator = dynamics.delays[position], dynamics.b[position]
    if not delay or not numerator.any():
        return 0
    corners = np.append(np.abs(dynamics.rates[dynamics.rates != 0]), 1 / delay)
    log_frequencies = np.arange(math.log(corners.min() / 100), math.log(corners.max() * 1e4), 0.01)
    frequencies = np.exp(log_frequencies)
    # At a real s, the transfer function is a weighted mean of the step response. Growth is cut off after one delay.
    growth_rate = dynamics.rates.real.max(initial=-1)
    rates = frequencies if growth_rate < 0 else frequencies + 2 * growth_rate + 1 / delay
    step_size = np.abs(dynamics.at(position, rates + 0j)).max()
    direct = numerator[-1] if len(numerator) > dynamics.n else 0.0
    # By Fourier inversion, frequencies above a cutoff add at most this integral to the step response.
    magnitudes = np.abs(dynamics.at(position, 1j * frequencies) - direct)
    tails = np.cumsum(magnitudes[::-1])[::-1] * 0.01 / math.pi
    phase = delay * frequencies[(tails > _STEP_TOLERANCE * step_size).sum()] / 2
    jump = abs(direct) / step_size
    order = math.ceil(max(phase + 2 * phase ** (1 / 3), jump**2 / (math.pi * _JUMP_TOLERANCE)))
    if order > MAX_PADE_ORDER:
        raise ValueError(
            f"python-control has no continuous delay, and the delay of {delay:g} is so much longer than the response "
            f"time that a Pade approximant needs order {order:,}; the limit is {MAX_PADE_ORDER:,}. {_EXACT_EXPORT}"
        )
    if jump > _STEP_TOLERANCE:
        warnings.warn(
            f"The step response jumps by {direct:.3g} after the delay of {delay:g}. A Pade approximant is accurate in "
            f"the mean square, but oscillates around that jump and at time 0. {_EXACT_EXPORT}",
            skip_file_prefixes=(str(Path(__file__).parent),),
        )
    # Where that is cheap, the phase is also kept up to a few times the fastest pole.
    fastest = np.abs(dynamics.rates).max(initial=0)
    return max(order, min(_MIN_ORDER + math.ceil(2 * delay * fastest), MAX_POLYNOMIAL_ORDER))


def realize_pade(delay: float, order: int) -> tuple[np.ndarray, ...]:
    """A, B, C and D of the diagonal Pade approximant of exp(-delay s), well conditioned at any order.

    With p = 2/(delay s), the delay is (1 - T)/(1 + T), where T = tanh(1/p) = 1/(p + 1/(3p + 1/(5p + ...))). Cut off
    after `order` terms, that is 1 - 2 e'(p I + K)^-1 e for a tridiagonal K, where e is the first unit vector.
    """
    if not order:
        return np.zeros((0, 0)), np.zeros((0, 1)), np.zeros((1, 0)), np.ones((1, 1))
    odd = np.arange(1.0, 2 * order, 2)
    coupling = np.diag(1 / np.sqrt(odd[:-1] * odd[1:]), 1)
    inverse = np.linalg.inv(coupling - coupling.T + np.diag(np.eye(1, order)[0]))
    return -2 / delay * inverse, inverse[:, :1], 4 / delay * inverse[:1], 1 - 2 * inverse[:1, :1]
