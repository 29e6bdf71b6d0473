"""ARMA models of the noise, over a record's successive observations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core._display import number
from ...core._messages import check_whole
from ...core._rounding import count_digits
from ...core._scores import bic

MAX_NOISE_ORDER = 30
_OPENING = 40  # samples after which the exact whitening filter has all but settled
_ORDERS = ((1, 0), (2, 0), (1, 1), (2, 1), (3, 0), (2, 2), (4, 0), (3, 1), (6, 0))
_LONGEST = 200_000  # samples, which pin a few coefficients closely enough
_LEAST_WHITE = 1e-5


@dataclass(frozen=True)
class Noise:
    """x[t] = ar[0]*x[t-1] + ... + e[t] + ma[0]*e[t-1] + ..., where e is white."""

    ar: tuple[float, ...] = ()
    ma: tuple[float, ...] = ()

    @property
    def order(self) -> tuple[int, int]:
        return len(self.ar), len(self.ma)

    def __str__(self) -> str:
        terms = []
        for name, coefficients, sign in (("AR", self.ar, -1), ("MA", self.ma, 1)):
            if coefficients:
                # Rounding changes the polynomial by at most 0.1% on the unit circle.
                smallest = np.abs(np.fft.rfft([1.0, *(sign * c for c in coefficients)], 4096)).min()
                texts = [number(c, count_digits(c, 1e-3 * smallest / len(coefficients))) for c in coefficients]
                terms.append(f"{name} {', '.join(texts)}")
        return "; ".join(terms) or "white"

    @cached_property
    def whitening(self) -> np.ndarray:
        """The exact filter, for `whiten`: a banded Cholesky factor after Ansley's transformation (1979)."""
        reach = max(self.order)
        if not reach:
            return np.ones((2, 1, 1))
        size = reach + (_OPENING if self.ma else 1)
        rows = np.arange(size)
        transform = np.eye(size)
        for lag, coefficient in enumerate(self.ar, 1):
            transform[rows[reach:], rows[reach:] - lag] = -coefficient
        covariance = transform @ self._autocovariances(size)[np.abs(rows[:, None] - rows)] @ transform.T
        factor = np.linalg.cholesky(covariance + 1e-14 * covariance[0, 0] * np.eye(size))
        lagged = rows - np.arange(reach + 1)[:, None]
        table = np.array([transform[rows, lagged], factor[rows, lagged]]) * (lagged >= 0)
        return np.ascontiguousarray(table / np.diag(factor))

    @cached_property
    def colouring(self) -> np.ndarray:
        """The inverse of `whitening`."""
        inverse = self.whitening[::-1] / self.whitening[0, 0]
        return np.ascontiguousarray(inverse)

    def _autocovariances(self, size: int) -> np.ndarray:
        """For innovations of variance 1."""
        (p, q), ar, ma = self.order, np.array(self.ar), np.array([1.0, *self.ma])
        impulse = rational_filter(ma, np.r_[1.0, -ar], np.eye(1, q + 1)[0])
        forcing, equations = np.zeros(size), np.eye(size)
        forcing[: q + 1] = np.correlate(ma, impulse, "full")[q:]
        for lag in range(1, p + 1):
            equations[np.arange(size), np.abs(np.arange(size) - lag)] -= ar[lag - 1]
        return np.linalg.solve(equations, forcing)

    def log_determinant(self, counts: np.ndarray) -> float:
        """What the first samples' larger variance adds to the deviance, for pieces of these lengths."""
        if not any(self.order):
            return 0.0
        totals = np.r_[0.0, np.cumsum(-2 * np.log(self.whitening[0, 0]))]
        beyond = np.maximum(counts - len(totals) + 1, 0)
        return float(totals[counts - beyond].sum() + beyond.sum() * (totals[-1] - totals[-2]))

    def innovations(self, residuals: np.ndarray) -> np.ndarray:
        from ..engine._discrete import whitened

        return whitened(self.whitening, residuals)

    def squares(self, pieces: Sequence[np.ndarray]) -> float:
        """The sum of the squared innovations."""
        return sum(float(white @ white) for white in map(self.innovations, pieces))

    def deviance(self, pieces: Sequence[np.ndarray]) -> float:
        counts = [len(piece) for piece in pieces]
        return sum(counts) * math.log(self.squares(pieces) / sum(counts) + 1e-300) + self.log_determinant(
            np.array(counts)
        )


WHITE = Noise()


def noise_orders_in(noise: object) -> tuple[int, int] | None:
    if noise is None:
        return None
    if not isinstance(noise, list | tuple) or len(noise) != 2:
        raise ValueError(f"`noise` is the orders (AR, MA), as in (2, 0); not {noise!r}.")
    return check_whole("AR", noise[0], 0, MAX_NOISE_ORDER), check_whole("MA", noise[1], 0, MAX_NOISE_ORDER)


def fit_noise(pieces: Sequence[np.ndarray], order: tuple[int, int], start: Noise = WHITE) -> Noise:
    """Conditional least squares by Gauss-Newton, kept stationary and invertible."""
    p, q = order
    pieces = [piece[:_LONGEST] for piece in pieces if len(piece) > p]
    if not any(order) or not any(piece.any() for piece in pieces):
        return Noise((0.0,) * p, (0.0,) * q)
    theta = np.zeros(p + q)
    theta[: min(p, len(start.ar))], theta[p : p + min(q, len(start.ma))] = start.ar[:p], start.ma[:q]
    theta = _admissible(theta, p)
    gram = _products(pieces, theta, p)
    for _ in range(30 if q else 1):
        step = np.linalg.lstsq(gram[1:, 1:], gram[1:, 0], rcond=1e-12)[0]
        if q and sum(map(len, pieces)) * step @ gram[1:, 0] < 0.01 * gram[0, 0]:
            break
        for _ in range(8):
            trial = _admissible(theta + step, p)
            if not q or (trial_gram := _products(pieces, trial, p))[0, 0] < gram[0, 0]:
                break
            step /= 3
        else:
            break
        theta, gram = trial, trial_gram if q else gram
    return Noise(tuple(theta[:p].tolist()), tuple(theta[p:].tolist()))


def make_stationary_noise(ar: np.ndarray) -> Noise:
    """The autoregression with these coefficients, with any nonstationary roots shrunk."""
    return Noise(tuple(_admissible(ar, len(ar)).tolist()))


def choose_noise(pieces: Sequence[np.ndarray]) -> Noise:
    """By BIC, from white noise up to ARMA(2, 2) and AR(6)."""
    pieces = [piece[:_LONGEST] for piece in pieces]
    count = sum(map(len, pieces))
    best, least = WHITE, WHITE.deviance(pieces)
    for order in _ORDERS:
        if 10 * sum(order) <= count and sum(order) <= sum(best.order) + 2:
            noise = fit_noise(pieces, order, best)
            if (score := bic(noise.deviance(pieces), sum(order), count)) < least:
                best, least = noise, score
    return best


def _products(pieces: Sequence[np.ndarray], theta: np.ndarray, p: int) -> np.ndarray:
    """Of the innovations and their sensitivities, given each piece's first p values."""
    q, gram = len(theta) - p, np.zeros((len(theta) + 1, len(theta) + 1))
    one, ma = np.ones(1), np.r_[1.0, theta[p:]]
    for piece in pieces:
        rows = np.zeros((len(gram), len(piece) - p))
        for lag in range(p + 1):
            lagged = piece[p - lag : len(piece) - lag]
            rows[lag] = rational_filter(one, ma, lagged) if q else lagged
        rows[0] -= theta[:p] @ rows[1 : p + 1]
        again = rational_filter(one, ma, rows[0]) if q else one
        for lag in range(1, min(q, rows.shape[1] - 1) + 1):
            rows[p + lag, lag:] = again[:-lag]
        gram += rows @ rows.T
    return gram


def _admissible(theta: np.ndarray, p: int) -> np.ndarray:
    """With the roots of each part drawn far enough inside the unit circle."""
    theta = np.nan_to_num(theta)
    for part, sign in ((theta[:p], -1), (theta[p:], 1)):
        shrink = 1e-4
        while not white_share((sign * part).tolist()) >= _LEAST_WHITE ** min(len(part), 2):
            part *= (1 - shrink) ** np.arange(1, len(part) + 1)
            shrink = min(2 * shrink, 0.5)
    return theta


def white_share(polynomial: list[float]) -> float:
    """Of the variance of an autoregression, the share that its innovations have; 0 unless it is stationary."""
    share = 1.0
    while polynomial:
        *rest, reflection = polynomial
        if not (left := 1 - reflection * reflection) > 0:
            return 0.0
        polynomial = [(c - reflection * mirrored) / left for c, mirrored in zip(rest, rest[::-1], strict=True)]
        share *= left
    return share


def rational_filter(num: np.ndarray, den: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """Both ascend in 1/z, and den[0] is 1."""
    from ..engine._discrete import respond

    return respond(den[:0:-1].copy(), num[::-1].copy(), 0.0, 0, np.ascontiguousarray(signal))
