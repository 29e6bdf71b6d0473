"""From the coordinates of a fit to its denominator, in ascending powers of s or of z - 1."""

import math

import numpy as np

from ...core._compiled import allocating, kernel
from ._continuous import fastest_rate

# The coordinates are the coefficients; the logs of the rates; or one such log, in the last place.
ANY, REAL, EQUAL = range(3)


@kernel
def expand(poles: int, integrator: bool, z: np.ndarray, a: np.ndarray, slopes: np.ndarray) -> None:
    """Fill `a`, with its leading 1, and slopes[i], its derivative by coordinate i."""
    n = len(z)
    for k in range(n + 1):
        a[k] = (z[k] if k < n else 1.0) if poles == ANY else k == 0
        for i in range(n):
            slopes[i, k] = poles == ANY and i == k
    for factor in range(0 if poles == ANY else n):
        owner = n - 1 if poles == EQUAL else factor
        rate = 0.0 if integrator and factor == 0 else math.exp(z[owner])
        for k in range(n, -1, -1):
            for i in range(n):
                slopes[i, k] = rate * (slopes[i, k] + (a[k] if i == owner else 0.0)) + (slopes[i, k - 1] if k else 0.0)
            a[k] = rate * a[k] + (a[k - 1] if k else 0.0)


@allocating
def is_stable(a: np.ndarray, discrete: bool, fastest: float) -> bool:
    """Routh's test of a polynomial that leaves out its leading 1, after a bilinear map if it is discrete."""
    n = len(a)
    if not discrete and not fastest_rate(a) <= fastest:
        return False
    c = np.zeros(n + 1)
    for k in range(n + 1):
        for j in range(k if discrete else 0, 0, -1):
            c[j] -= c[j - 1] / 2.0
        c[k] += a[k] if k < n else 1.0
    for top in range(n, 0, -1):
        if not (c[top] > 0.0 and c[top - 1] > 0.0):
            return False
        ratio = c[top] / c[top - 1]
        for j in range(top - 2, 0, -2):
            c[j] -= ratio * c[j - 1]
    return True
