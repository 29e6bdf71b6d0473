"""Where a fit's poles start. Rates are in units of the step: s, or z - 1."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from ..engine._riv import DESCENT, LEAST_SQUARES
from ..transfer._dynamics import ascending


def prefilters(n: int, memory: float, shortest: float, discrete: bool) -> Iterator[tuple[np.ndarray, int]]:
    """Denominators with time constants spread about the output's memory, each with the method that begins there.

    Least-squares steps reach far, but soon forget where they began. So most starts only descend.
    """
    starts = [
        (shortest / 2, memory, 0.0, LEAST_SQUARES),
        (1.0, 2 * memory, 0.0, DESCENT),
        (2.0, memory, 0.8, DESCENT),
        (2.0, 3.0, 0.0, LEAST_SQUARES),
        (1.0, memory, 2 / memory, DESCENT),
        (memory / 4, 5 * memory, 0.0, DESCENT),
        (shortest / 5, shortest / 3, 0.0, LEAST_SQUARES),
        (shortest, 30 * memory, 0.0, DESCENT),
    ]
    for fast, slow, frequency, method in starts if n else starts[:1]:
        yield _denominator(n, fast, slow, min(frequency, 2.0) * (n > 1), discrete), method


@lru_cache(maxsize=256)
def _denominator(n: int, fast: float, slow: float, frequency: float, discrete: bool) -> np.ndarray:
    """Real poles between two time constants, and an oscillation if it has a frequency."""
    real = n - 2 * bool(frequency)
    stores = [-((slow / fast) ** (k / max(real - 1, 1))) / slow for k in range(real)]
    rates = np.array([*stores, *[frequency * (-0.3 + 1j * way) for way in (1, -1) if frequency]])
    return ascending(np.expm1(rates) if discrete else rates)[:-1].real


def with_pole_added(rates: np.ndarray, slowest: float, fastest: float, count: int) -> list[np.ndarray]:
    """Each with one more real pole, in the widest gaps between the others or to either side."""
    scale = np.log(np.sort(np.r_[np.abs(rates).clip(slowest, fastest), slowest, fastest]))
    return [np.append(rates, -math.exp(scale[gap : gap + 2].mean())) for gap in np.argsort(-np.diff(scale))[:count]]


def with_pole_moved(rates: np.ndarray, slowest: float, fastest: float) -> Iterator[np.ndarray]:
    """A fit that has gone astray has usually wasted one pole, or one pair, on the noise or on cancelling a zero."""
    for k in np.argsort(np.abs(rates)):
        if rates[k].imag >= 0:
            rest = rates[(rates != rates[k].conjugate()) & (np.arange(len(rates)) != k)]
            for option in with_pole_added(rest, slowest, fastest, 3):
                while len(option) < len(rates):
                    option = with_pole_added(option, slowest, fastest, 1)[0]
                yield option
