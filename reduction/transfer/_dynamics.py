"""The linear part of a model: one denominator, and a numerator and a delay for each input."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ._sampling import Reading, running_total


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Polynomials ascend in w, which is s in continuous time and z - `centre` in discrete time.

    Fitted models have a centre of 1: coefficients in 1/z cannot hold the digits of several slow poles. The
    engine's `_discrete` says what each numerator coefficient multiplies. For a batch of draws, the arrays
    and delays have a first axis for it, and what describes the poles and gains works on all at once.
    """

    a: np.ndarray  # without its leading 1
    b: tuple[np.ndarray, ...]
    delays: tuple[Any, ...]  # in samples if discrete, else in time
    dt: float | None  # None if continuous
    centre: float = 1.0
    poles: str = "any"  # the constraint that they obey
    known_roots: np.ndarray | None = None  # the roots of `a`, where it was made from them

    @classmethod
    def from_roots(
        cls, roots: np.ndarray, b: Sequence[np.ndarray], delays: Sequence[float], dt: float | None, poles: str = "any"
    ) -> Dynamics:
        return cls(ascending(roots)[..., :-1].real, tuple(b), tuple(delays), dt, 1.0, poles, np.asarray(roots, complex))

    @property
    def n(self) -> int:
        return self.a.shape[-1]

    @property
    def orders(self) -> tuple[int, tuple[int, ...], tuple[Any, ...]]:
        """n, and each input's m and delay."""
        return self.n, tuple(map(len, self.b)), self.delays

    @property
    def size(self) -> int:
        """The number of coefficients, and of delays in continuous time."""
        return self.n + sum(map(len, self.b)) + (self.dt is None) * int(np.count_nonzero(self.delays))

    @cached_property
    def roots(self) -> np.ndarray:
        """In w."""
        if self.known_roots is not None:
            return self.known_roots
        free = self.a[..., int(self.integrates) :]
        companion = np.broadcast_to(np.eye(free.shape[-1], k=-1), (*free.shape, free.shape[-1])).copy()
        companion[..., :1, :] = -free[..., None, ::-1]
        return np.concatenate([self.a[..., : int(self.integrates)], np.linalg.eigvals(companion)], axis=-1) + 0j

    @cached_property
    def rates(self) -> np.ndarray:
        """The poles in s, or the poles in s that sampling would turn into these."""
        if self.dt is None:
            return self.roots
        change = self.roots + (self.centre - 1)
        with np.errstate(all="ignore"):
            # numpy's complex log1p loses the digits of a small argument.
            slight = np.log1p(2 * change.real + np.abs(change) ** 2) / 2
            decay = np.where(np.abs(change) < 0.5, slight, np.log(np.abs(self.roots + self.centre)))
        return decay / self.dt + 1j * (np.angle(1 + change) / self.dt)

    @property
    def integrates(self) -> bool:
        return bool(self.n > 0 and self.centre == 1 and not self.a[..., 0].any())

    @property
    def stable(self) -> Any:
        return (self.rates.real <= 0).all(axis=-1)

    def member(self, number: int) -> Dynamics:
        """One of a batch."""
        b, delays = tuple(b[number] for b in self.b), tuple(np.ravel(d)[number % np.size(d)] for d in self.delays)
        return dataclasses.replace(self, a=self.a[number], b=b, delays=delays, known_roots=self.roots[number])

    def only(self, position: int) -> Dynamics:
        return dataclasses.replace(self, b=(self.b[position],), delays=(self.delays[position],))

    @property
    def den(self) -> np.ndarray:
        """Ascending in 1/z, or descending in s."""
        return self.usual_basis(self.n + 1) @ np.append(self.a, 1.0)

    def num(self, position: int) -> np.ndarray:
        return self.usual_basis(len(self.b[position])) @ self.b[position]

    def usual_basis(self, size: int) -> np.ndarray:
        """The matrix that turns so many of our coefficients into those of `num` and `den`."""
        return usual_basis(size, self.n, 0.0 if self.dt is None else self.centre)

    def at(self, position: int, w: np.ndarray) -> np.ndarray:
        """The response from one input, without its delay, at complex points along the last axis."""
        b, lag = self.b[position], 1.0 if self.dt is None else 1 / (w + self.centre)
        difference, m = w * lag, b.shape[-1]
        numerator, power = 0 * w, 1.0
        for k in range(m):
            numerator, power = numerator * lag + b[..., k, None] * power, power * difference if k < self.n else power
        for k in range(self.n):
            numerator = numerator / ((w - self.roots[..., k, None]) * lag)
        return numerator

    def gain(self, position: int) -> Any:
        b = self.b[position]
        if self.centre == 1 and self.n:
            top, bottom = b[..., 0], self.a[..., 0]
        else:
            top, bottom = b.sum(axis=-1), 1 + self.a.sum(axis=-1)
        with np.errstate(all="ignore"):
            return (top / bottom)[()]

    def in_steps(self, step: float) -> Dynamics:
        """A continuous model, with time counted in units of `step`."""
        a, *b = (c * step ** (self.n - np.arange(len(c), dtype=float)) for c in (self.a, *self.b))
        roots = None if self.known_roots is None else self.known_roots * step
        delays = tuple(delay / step for delay in self.delays)
        return dataclasses.replace(self, a=a, b=tuple(b), delays=delays, known_roots=roots)

    def response(self, times: np.ndarray, u: np.ndarray, reading: Reading) -> np.ndarray:
        """From rest, to a row of `u` for each input."""
        from ..engine import _continuous, _discrete

        total = np.zeros(len(times))
        if self.dt is not None:
            for b, delay, signal in zip(self.b, self.delays, u, strict=True):
                total += _discrete.respond(_plain(self.a), _plain(b), self.centre, int(delay), _plain(signal))
            return total
        steps = np.diff(times) if len(times) > 1 else np.ones(1)
        step, means = float(np.median(steps)), reading.sampling == "mean"
        scaled, linear = self.in_steps(step), means or reading.interpolation == "linear"
        clock = _continuous.Clock((times - times[0]) / step, linear, means, float(steps.max() / step))
        for b, delay, signal in zip(scaled.b, scaled.delays, u, strict=True):
            signal = running_total(clock.times, signal) if means else _plain(signal)
            total += _continuous.respond(scaled.a, b, float(delay), clock, signal)
        return total

    def transient(self, numerator: np.ndarray, times: np.ndarray, reading: Reading) -> np.ndarray:
        """The response of numerator/A to an impulse at the first time."""
        b = numerator if self.dt is not None else np.r_[0.0, numerator]
        signal = np.eye(1, len(times)) if self.dt is not None else np.ones((1, len(times)))
        return dataclasses.replace(self, b=(b,), delays=(0,)).response(times, signal, reading)

    def of_unit_gain(self) -> Dynamics:
        """The same poles, with no zero."""
        constant = self.a[0] if self.centre == 1 and self.n else 1 + self.a.sum()
        return dataclasses.replace(self, b=(np.array([constant]),), delays=(0 if self.dt is None else self.n,))

    def settling(self, times: np.ndarray, reading: Reading) -> np.ndarray:
        """The free response that starts at 1, level."""
        if not self.n:
            return np.eye(1, len(times))[0]
        return 1 - self.of_unit_gain().response(times, np.ones((1, len(times))), reading)


def ascending(roots: np.ndarray) -> np.ndarray:
    """The monic polynomial with these roots."""
    polynomial = np.zeros((*roots.shape[:-1], roots.shape[-1] + 2), complex)
    polynomial[..., 1] = 1
    for k in range(roots.shape[-1]):
        polynomial[..., 1:] = polynomial[..., :-1] - roots[..., k, None] * polynomial[..., 1:]
    return polynomial[..., 1:]


def trimmed(numerator: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Without high powers that are only rounding, even at the fastest pole."""
    sizes = np.abs(numerator) * (np.abs(roots).max(initial=0) or 1.0) ** np.arange(len(numerator))
    return numerator[: np.flatnonzero(sizes > 1e-10 * sizes.max()).max(initial=0) + 1]


def _plain(values: np.ndarray) -> np.ndarray:
    """numba compiles a kernel again for each kind of array."""
    return np.require(values, float, ["C", "W"])


@lru_cache(maxsize=256)
def usual_basis(size: int, n: int, centre: float) -> np.ndarray:
    """Column k: what our coefficient k of `size`, over n poles, is in powers of 1/z. For s, the centre is 0."""
    basis = np.zeros((size, size))
    for k in range(size):
        power = min(k, n) if centre else 0
        basis[size - 1 - k : size - k + power, k] = [math.comb(power, j) * (-centre) ** j for j in range(power + 1)]
    return basis
