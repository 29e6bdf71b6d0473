"""A transfer function whose coefficients change, linearised about a path of them.

The states are those of d, the output's departure from the response x of the constant model. It obeys
A(t) d = (B(t) - B) u - (A(t) - A) x. So the noise-free response stands where a regression would have the measured
output, as the instrument does in RIV, and the states do the work of its prefilter.
"""

from collections.abc import Sequence

import numpy as np

from ...core._samples import Samples, interpolated
from ..engine._kalman import System
from ..recursive._blocks import Block
from ..transfer._running import channel_columns
from ..transfer._sampling import running_total
from ._terms import Terms, shifted

_UNKNOWN_START = 1e7  # times the noise's variance


class Plant:
    def __init__(self, terms: Terms, samples: Samples) -> None:
        assert terms.transfer is not None
        model, (piece,) = terms.transfer, samples.pieces
        own, self._dynamics, self._times = model._read(samples.frames[0]), model.parts.dynamics, piece.times
        if len(own.pieces) > 1:
            raise ValueError("The record has a long gap, over which the inputs are not known. Track each part alone.")
        self.offset = model._run(own, {}, None).members[0, piece.rows, 0]
        # A change of gain acts on the whole input, not only on its departure from the operating point.
        point = np.array(model.parts.point)
        gains = [self._dynamics.gain(position) for position in range(len(point))]
        whole = bool(np.isfinite(gains).all())
        self.level = model.parts.level - (float(point @ gains) if whole else 0.0)
        self._u = (
            channel_columns(model.parts, own, model._choose_starts(own, {}, 0))[piece.rows] - point * (not whole)
        ).T
        self._response, self._step = self.offset - self.level, terms.clock.step
        self._interpolation, n = model.interpolation, self._dynamics.n
        self._places = [list(terms.parameters).index(name) for name in terms.coefficients]
        self._width = len(terms.parameters)
        self.size = n + 1  # the last state is always 1
        self.block = Block(np.zeros((n + 1,) * 2), np.zeros((n + 1,) * 2), np.zeros((n + 1,) * 2), 0)
        reach = [
            (d if model.continuous else (d + len(b) - 1.5) * self._step)
            for d, b in zip(self._dynamics.delays, self._dynamics.b, strict=True)
        ]
        # Before this row, the output depends on inputs from before the record.
        self.opening = int(np.searchsorted(piece.times, piece.times[0] + max(reach)))
        self.linearise(np.zeros((len(piece.times), self._width)), np.zeros(len(piece.times)))

    def linearise(self, changes: np.ndarray, departure: np.ndarray) -> None:
        """About each parameter's change from the constant model, and the departure that those cause."""
        poles = changes[:, self._places[: self._dynamics.n]]
        self._moves, self._reading = (self._continuous if self._dynamics.dt is None else self._discrete)(
            poles, departure
        )

    def _discrete(self, changes: np.ndarray, departure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's move and reading, from the coefficients and then the plant's states, which are past departures."""
        dynamics, n = self._dynamics, self._dynamics.n

        def past(values: np.ndarray, first: int, count: int) -> np.ndarray:
            return np.array([shifted(values, first + k, values[0]) for k in range(count)]).reshape(-1, len(values)).T

        forcing = np.hstack(
            [
                -past(self._response + departure, 1, n),
                *(past(u, int(lag), len(b)) for u, lag, b in zip(self._u, dynamics.delays, dynamics.b, strict=True)),
            ]
        )
        self._keep(forcing)
        constant = (changes * past(departure, 1, n)).sum(axis=1)
        reading = np.column_stack([forcing, -dynamics.den[1:] - changes, constant])
        moves = np.tile(np.eye(n, reading.shape[1], forcing.shape[1] - 1), (len(reading) - 1, 1, 1))
        moves[:, :1] = reading[:-1, None]
        return moves, reading

    def _continuous(self, changes: np.ndarray, departure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same in observer form, with time counted in steps, and each forcing at its mean over a row."""
        from scipy.linalg import expm

        dynamics, n, times, count = self._dynamics, self._dynamics.n, self._times, len(self._places)
        powers, spans = self._step ** np.arange(1.0, n + 1), np.diff(times)
        a = (dynamics.den[1:] + changes[:-1]) * powers
        middle, mean_response = (departure[1:] + departure[:-1]) / 2, (self._response[1:] + self._response[:-1]) / 2
        drive, reading = np.zeros((len(spans), n, count + n + 1)), np.zeros((len(times), count + n + 1))
        drive[:, range(n), range(n)] = -(mean_response + middle)[:, None] * powers
        drive[:, :, -1], reading[:, count] = changes[:-1] * powers * middle[:, None], n > 0
        place = n
        for u, delay, b in zip(self._u, dynamics.delays, dynamics.b, strict=True):
            then = times - delay
            held = u if self._interpolation == "hold" else np.append((u[1:] + u[:-1]) / 2, u[-1])
            mean = (
                np.diff(np.interp(then, times, running_total(times, held)) + u[0] * (then - times[0]).clip(max=0))
                / spans
            )
            for row in range(n - len(b), n):
                if row < 0:  # it passes at once
                    reading[:, place] = interpolated(then, times, u, self._interpolation)
                    drive[:, :, place] = -a * mean[:, None]
                else:
                    drive[:, row, place] = mean * powers[row]
                place += 1
        generator = np.tile(np.eye(2 * n, k=n), (len(spans), 1, 1))
        generator[:, :n, :n] = np.eye(n, k=1)
        generator[:, :n, :1] -= a[:, :, None]
        steps = expm(generator * (spans / self._step)[:, None, None]) if n else generator
        moves = steps[:, :n, n:] @ drive
        moves[:, :, count:-1] = steps[:, :n, :n]
        self._keep(np.pad(np.abs(moves[:, :, :count]).sum(axis=1), ((0, 1), (0, 0))) + np.abs(reading[:, :count]))
        return moves, reading

    def _keep(self, forcing: np.ndarray) -> None:
        self.regressors = np.zeros((len(forcing), self._width))
        self.regressors[:, self._places] = forcing

    def joined(self, system: System, firsts: Sequence[int], scales: np.ndarray, first: int) -> System:
        """The system, which has room for the plant's states from `first` on, with a move of its own in each row."""
        last = first + self.size - 1
        columns = [*(firsts[place] for place in self._places), *range(first, last + 1)]
        divisors = np.r_[scales[self._places], np.ones(self.size)]
        moves, design, mean = system.moves[system.kinds], system.design, system.mean
        moves[1:, first:last, columns], design[:, columns] = self._moves / divisors, self._reading / divisors
        moves[:, last, last] = mean[last] = 1.0
        shocks = system.shocks[system.kinds]
        shocks[self.opening : self.opening + 1, range(first, last), range(first, last)] = _UNKNOWN_START
        return system._replace(moves=moves, shocks=shocks, kinds=np.arange(len(moves)))
