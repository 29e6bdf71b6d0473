"""A record in the units in which it is fitted."""

import enum
import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..engine._continuous import Clock
from ..engine._discrete import respond
from ..transfer._sampling import Reading, Rows, running_total

_QUIET = 0.05  # of an input's range
_SHORT = 2000  # samples that are enough to find a start for a longer record
_SIGNIFICANT = 16  # for a chi-squared statistic of two degrees of freedom
_WARM_UP = 5  # times the output's memory, after which nothing is left of the initial state


class Footing(enum.Enum):
    """How things stand when a record begins."""

    REST = "at rest"  # with input and output at zero
    SETTLED = "settled"  # at the first input, about an unknown offset
    MOVING = "in motion"  # about an unknown offset


class View(NamedTuple):
    y: np.ndarray
    u: np.ndarray
    y_centre: float
    u_centres: np.ndarray


class Signals:
    """Pieces joined end to end, with time in steps and each signal in units of its spread.

    Rows of `u` past the first `inputs` are sensitivities of the first to a nonlinearity's parameters.
    """

    def __init__(self, pieces: Sequence[Rows], reading: Reading, inputs: int, stimulus: str | None = None) -> None:
        self.pieces, self.reading, self.inputs, self.stimulus = pieces, reading, inputs, stimulus
        self.ends = np.cumsum([len(piece.y) for piece in pieces])
        self.starts = self.ends - [len(piece.y) for piece in pieces]
        self.y, self.u = _joined([p.y for p in pieces]), _joined([p.u for p in pieces])
        missing = np.isnan(self.y)
        # The count of observations before each row, where that is not the row's number.
        self._before = np.r_[0, np.cumsum(~missing)] if missing.any() else None
        self._known = self.y if self._before is None else self.y[~missing]
        self.count = len(self._known)
        self._y_mean, y_spread = _moments(self._known)
        self._u_means, u_spreads = np.array([_moments(row) for row in self.u[:inputs]]).T
        self.y_unit = y_spread or abs(self._y_mean) or 1.0
        self.u_units = np.array(
            [spread or abs(mean) or 1.0 for spread, mean in zip(u_spreads, self._u_means, strict=True)]
        )
        self.steady = u_spreads == 0
        self.variance = (y_spread / self.y_unit) ** 2
        self.clock: Clock | None = None
        self.step, self.shortest, self.fastest = 1.0, 1.0, math.inf
        if reading.continuous:
            self._set_clock()
        self._usable: dict[float, int] = {}
        self._variances: dict[bytes, float] = {}
        self._views: dict[Footing, View] = {}

    def _set_clock(self) -> None:
        own = np.concatenate([np.diff(piece.times[piece.own]) for piece in self.pieces])
        self.step = float(np.median(own))
        times = _joined([(piece.times - piece.times[0]) / self.step for piece in self.pieces])
        means = self.reading.sampling == "mean"
        longest = np.abs(np.diff(times[~np.isnan(self.y)])).max(initial=own.max() / self.step)
        self.clock = Clock(times, means or self.reading.interpolation == "linear", means, float(longest))
        self.shortest = float(own.min() / self.step)
        self.fastest = 200 / self.shortest
        if self.stimulus == "impulse":  # whose height says nothing of its size
            self.u_units = np.array([1 / self.step])

    @cached_property
    def times(self) -> np.ndarray:
        """Of each row since its piece began, in steps."""
        if self.clock is not None:
            return self.clock.times
        return np.arange(len(self.y), dtype=float) - np.repeat(self.starts, self.ends - self.starts)

    @cached_property
    def duration(self) -> float:
        """Of the longest piece, in steps."""
        return float((self.ends - self.starts - 1 if self.clock is None else self.clock.times[self.ends - 1]).max())

    @cached_property
    def memory(self) -> float:
        """A rough time scale of the output, in steps."""
        changes = np.diff(self._known) / self.y_unit
        roughness = changes @ changes / (2 * self.count) + 1e-9
        spacing = len(self.y) / self.count if self.clock is None else self.times[self.ends - 1].sum() / self.count
        return max(min(float(spacing / roughness), self.duration / 4), 0.5)

    @cached_property
    def head(self) -> int:
        """A number of rows that holds a fair part of all that happens in every signal, slow modes included."""
        rows = len(self.y)
        if rows <= 2 * _SHORT or len(self.pieces) > 1 or self.stimulus:
            return rows
        length = max(_SHORT * rows // self.count, int(40 * self.memory))
        signals = [(self.y, self.y_unit), *zip(self.u, self.u_units, strict=False)]
        while 2 * length < rows and not all(_spread_of(row[:length]) > unit / 3 for row, unit in signals):
            length *= 2
        return length if 2 * length < rows and not self._responds_slowly(length // 20) else rows

    def _responds_slowly(self, block: int) -> bool:
        """Whether the inputs of many blocks ago show in the output's sums over blocks, beyond what the last few do."""
        rows = len(self.y) // block * block
        y = self.y if self._before is None else np.nan_to_num(self.y - self._y_mean)
        y, *inputs = (signal[:rows].reshape(-1, block).sum(axis=1) for signal in (y, *self.u[: self.inputs]))
        recent = [
            np.ones(len(y) - 3),
            y[2:-1],
            y[1:-2],
            *(u[3 - lag : len(u) - lag] for u in inputs for lag in range(4)),
        ]
        slow = [respond(np.array([1 / time]), np.ones(1), 1.0, 0, u - u.mean())[3:] for u in inputs for time in (4, 32)]
        table = np.column_stack([*recent, *slow, y[3:]])
        # The last column of R holds what each regressor, in turn, explains; and then what is left.
        explained = np.asarray(np.linalg.qr(table, mode="r"))[:, -1] ** 2
        return bool(len(y) * explained[len(recent) : -1].sum() > _SIGNIFICANT * len(inputs) * explained[-1])

    def observed_between(self, firsts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        return stops - firsts if self._before is None else self._before[stops] - self._before[firsts]

    def skip_observations(self, first_rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """For each piece, the row that follows `counts` observations from `first_rows` on."""
        if self._before is None:
            return np.minimum(first_rows + counts, self.ends)
        return np.searchsorted(self._before, self._before[first_rows] + counts).clip(first_rows, self.ends)

    def compute_variance_from(self, first_rows: np.ndarray) -> float:
        """Of the scaled output, over the rows of each piece from `first_rows` on."""
        if (key := first_rows.tobytes()) not in self._variances:
            heads = np.concatenate([self.y[start:stop] for start, stop in zip(self.starts, first_rows, strict=True)])
            excluded = (heads[~np.isnan(heads)] - self._y_mean) / self.y_unit
            count = self.count - len(excluded)
            squares = self.count * self.variance - excluded @ excluded
            self._variances[key] = max(float(squares / count - (excluded.sum() / count) ** 2), 0.0) if count else 0.0
        return self._variances[key]

    def first_rows_after(self, delay: float) -> np.ndarray:
        if self.clock is None:
            return np.minimum(self.starts + int(delay), self.ends)
        pieces = zip(self.starts, self.ends, strict=True)
        return self.starts + [np.searchsorted(self.times[start:end], delay - 1e-9) for start, end in pieces]

    def observed_after(self, delay: float) -> int:
        if delay not in self._usable:
            self._usable[delay] = int(self.observed_between(self.first_rows_after(delay), self.ends).sum())
        return self._usable[delay]

    def keeps_variation_after(self, delay: float) -> bool:
        """Whether the output's rows before a delay could go unscored without hiding most of what happens."""
        pieces = zip(self.starts, self.first_rows_after(delay), strict=True)
        return sum(np.nansum((self.y[a:b] - self._y_mean) ** 2) for a, b in pieces) <= self.count * self.y_unit**2 / 2

    @cached_property
    def remembers_start(self) -> np.ndarray:
        """For each piece, whether it is observed soon enough for its initial state to show."""
        if self._before is None:
            return np.ones(len(self.pieces), bool)
        firsts = np.minimum(np.searchsorted(self._before, self._before[self.starts], "right"), self.ends) - 1
        return self.times[firsts] <= _WARM_UP * self.memory

    @cached_property
    def opens_quietly(self) -> bool:
        """Whether every piece begins with its inputs steady, and at the same levels."""
        u, openings = self.u[: self.inputs], np.hstack([self._opening(piece) for piece in self.pieces])
        return self.stimulus is not None or bool((np.ptp(openings, axis=1) <= _QUIET * np.ptp(u, axis=1)).all())

    @property
    def offset_is_unseen(self) -> bool:
        """Whether a step comes before any observation, with the output near enough to zero to have started there.

        An offset would then only take the place of a fast mode, and rob the gain of it.
        """
        if self.stimulus != "step":
            return False
        first = int(np.isnan(self.y).argmin())
        before = self.u[0, first] == 0 or (self.reading.sampling == "point" and not self.u[0, :first].any())
        return not before and abs(self.y[first]) < 2 * np.ptp(self._known)

    def view(self, footing: Footing) -> View:
        if footing not in self._views:
            y_centre = 0.0 if footing is Footing.REST else self._y_mean
            centres = np.zeros(len(self.u))
            if footing is not Footing.REST and not self.stimulus:
                centres[: self.inputs] = (
                    self._u_means if footing is Footing.MOVING else np.median(self._opening(self.pieces[0]), axis=1)
                )
            units = np.r_[self.u_units, np.full(len(self.u) - self.inputs, self.u_units[0])]
            u = np.subtract(self.u, centres[:, None], order="C")
            u /= units[:, None]
            if self.clock is not None and self.clock.means:
                for start, end in zip(self.starts, self.ends, strict=True):
                    u[:, start:end] = running_total(self.times[start:end], u[:, start:end])
            y = self.y - y_centre
            y /= self.y_unit
            self._views[footing] = View(y, u, y_centre, centres[: self.inputs])
        return self._views[footing]

    def _opening(self, piece: Rows) -> np.ndarray:
        return piece.u[: self.inputs, : max(3, len(piece.y) // 100)]


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=-1)


def _moments(values: np.ndarray) -> tuple[float, float]:
    mean = float(values.sum()) / len(values)
    centred = values - mean
    spread = math.sqrt(np.einsum("i,i", centred, centred) / len(values))
    return mean, spread if spread > 1e-14 * abs(mean) else 0.0


def _spread_of(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return _moments(known)[1] if len(known) else 0.0
