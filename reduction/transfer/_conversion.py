"""Between discrete and continuous time, for inputs that are held over each step.

Both ways go through a chain of first-order lags, fastest first. That keeps the digits of stiff systems, and
does not mind repeated poles.
"""

import math
from typing import NamedTuple

import numpy as np

from ._dynamics import Dynamics, ascending, trimmed


class NoSuchReading(ValueError):
    """The transfer function cannot be written in the form that was asked for."""


class Chain(NamedTuple):
    """y = direct*u + the sum of weights[k]*x[k], where x[k] = x[k-1]/(s - rates[k]) and x[-1] is u, delayed."""

    rates: np.ndarray
    weights: np.ndarray
    direct: float
    delay: float


def chain_of(dynamics: Dynamics, position: int, *, advance: bool = False) -> Chain:
    """The continuous system behind one input. With `advance`, the delay of a discrete one may be a step below 0."""
    order = np.argsort(-np.abs(dynamics.rates), kind="stable")
    rates = dynamics.rates[order]
    if dynamics.dt is None:
        return Chain(rates, *_divided(dynamics.b[position], rates), dynamics.delays[position])
    n, m, dt, delay = dynamics.n, len(dynamics.b[position]), dynamics.dt, dynamics.delays[position]
    if m > n + 1:
        raise NoSuchReading(f"a numerator of {m} coefficients over {n} poles has no continuous equivalent")
    if (negative := (dynamics.roots.imag == 0) & (dynamics.roots.real + dynamics.centre <= 0)).any():
        raise NoSuchReading(
            f"the pole at z = {dynamics.roots[negative][0].real + dynamics.centre:.3g} has no continuous "
            'equivalent (fit with poles="real" or continuous=True)'
        )
    # As a ratio of polynomials in z, behind the longest delay that leaves it proper.
    strict = m <= n and (delay > 0 or advance)
    numerator = np.convolve(dynamics.b[position], ascending(np.full(n + 1 - m - strict, -dynamics.centre)))
    held, direct = _divided(numerator, dynamics.roots[order])

    def sampled_at(lead: float) -> tuple[np.ndarray, float]:
        """Weights that match the samples if the output is read `lead` into a step, and the direct path left."""
        matrix, passed = _sampled(rates, dt, lead)
        weights = np.linalg.solve(matrix, held) if n else held
        return weights, direct - (weights @ passed).real

    lead = 0.0
    # What looks like a direct path may be a delay that ends between two samples.
    if n and direct and delay > 0 and direct * sampled_at(dt)[1] < 0:
        from scipy.optimize import brentq

        lead = brentq(lambda time: sampled_at(time)[1], 0, dt, xtol=1e-14 * dt)
    return Chain(rates, sampled_at(lead)[0], 0.0 if lead else direct, (delay - strict) * dt - lead)


def to_continuous(dynamics: Dynamics) -> Dynamics:
    chains = [chain_of(dynamics, position) for position in range(len(dynamics.b))]
    b = [trimmed(_multiplied(chain.weights, chain.direct, chain.rates), chain.rates) for chain in chains]
    return Dynamics.from_roots(chains[0].rates, b, [chain.delay for chain in chains], None, dynamics.poles)


def to_discrete(dynamics: Dynamics, dt: float) -> Dynamics:
    b, delays = [], []
    for position in range(len(dynamics.b)):
        rates, weights, direct, delay = chain_of(dynamics, position)
        whole = math.ceil(delay / dt - 1e-9)
        lead = whole * dt - delay if whole - delay / dt > 1e-9 else 0.0
        matrix, passed = _sampled(rates, dt, lead)
        roots = _expm1(rates * dt)
        b.append(_multiplied(matrix @ weights, direct + (weights @ passed).real, roots))
        delays.append(whole + len(rates) + 1 - len(b[-1]))
    return Dynamics.from_roots(roots, b, delays, dt, dynamics.poles)


def _divided(polynomial: np.ndarray, roots: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights and direct path of a chain with this numerator."""
    rest = np.zeros(len(roots) + 1, complex)
    rest[: len(polynomial)] = polynomial
    for done, root in enumerate(roots[::-1]):
        for k in range(len(rest) - 2, done - 1, -1):
            rest[k] += root * rest[k + 1]
    return rest[-2::-1], float(rest[-1].real)


def _multiplied(weights: np.ndarray, direct: float, roots: np.ndarray) -> np.ndarray:
    """The inverse of `_divided`."""
    polynomial = np.array([direct] if direct or not len(roots) else [], complex)
    for weight, root in zip(weights, roots, strict=True):
        polynomial = np.append(weight, polynomial) - root * np.append(polynomial, 0)
    return polynomial.real


def _sampled(rates: np.ndarray, dt: float, lead: float) -> tuple[np.ndarray, np.ndarray]:
    """The map from a chain's weights to the sampled chain's, and to its direct path, read `lead` into a step."""
    from scipy.linalg import expm

    n, roots = len(rates), _expm1(rates * dt)
    generator = np.diag(np.append(0, rates * dt)) + np.eye(n + 1, k=-1)  # of the input, then the states
    step, part = expm(generator), expm(generator * lead / dt) if lead else np.eye(n + 1)
    # Row k: state k in terms of the sampled chain's states, by induction on k.
    states = np.zeros((n + 1, n + 1), complex)
    states[0, 0] = 1
    for k in range(1, n + 1):
        drive = step[k, :k] @ states[:k]
        for j in range(k):
            # x[j]/(w - root[k]) = x[j+1] + (root[k] - root[j+1]) * x[j+1]/(w - root[k])
            states[k, j + 1] = drive[j]
            drive[j + 1] += (roots[k - 1] - roots[j]) * drive[j]
    read = (part @ states)[1:] * dt ** np.arange(1, n + 1)[:, None]
    return read[:, 1:].T, read[:, 0]


def _expm1(x: np.ndarray) -> np.ndarray:
    return np.where(x.imag == 0, np.expm1(x.real), np.expm1(x))
