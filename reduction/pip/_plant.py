"""The path from the controlled input to the output, and its non-minimal state space."""

from typing import NamedTuple

import numpy as np

from ..transfer._conversion import to_discrete
from ..transfer._dynamics import Dynamics


class Polynomials(NamedTuple):
    """Ascending in 1/z, with the delay in `b`."""

    a: np.ndarray
    b: np.ndarray

    @classmethod
    def of(cls, dynamics: Dynamics, position: int, dt: float) -> Polynomials:
        own = dynamics.only(position)
        own = own if own.dt == dt else to_discrete(own, dt)
        return cls(own.den, np.r_[np.zeros(int(own.delays[0])), own.num(0)])

    @property
    def late(self) -> int:
        """An output that responds within its own row can be read only in the next."""
        return int(self.b[0] != 0)

    def as_read(self) -> Polynomials:
        """With at least one past output and one past input."""
        a, b = self.a, np.r_[np.zeros(self.late), np.trim_zeros(self.b, "b")]
        return Polynomials(np.pad(a, (0, int(len(a) == 1))), b)

    def state_space(self) -> tuple[np.ndarray, np.ndarray]:
        """F and g. The state is n outputs, m - 1 inputs and the integral of the error (Young et al. 1987)."""
        a, b = self.as_read()
        n, size = len(a) - 1, len(a) + len(b) - 2
        move, drive = np.eye(size, k=-1), np.zeros(size)
        move[n] = move[-1] = 0.0
        move[0, :-1], drive[n], drive[0] = np.r_[-a[1:], b[2:]], 1.0, b[1]
        move[-1], drive[-1] = -move[0], -b[1]
        move[-1, -1] = 1.0
        return move, drive[:, None]
