"""A PIP controller in a loop with linear plants."""

import math
from typing import NamedTuple

import numpy as np

from ...core._compiled import entry_point, poll_interrupt


class Law(NamedTuple):
    """In incremental form, which remembers only inputs that were applied, and so cannot wind up."""

    f: np.ndarray  # on the changes of the output, the latest first
    g: np.ndarray  # on those of the input
    integral: float
    late: int  # rows by which the output is read
    low: float
    high: float
    fastest: float  # change of the input from row to row


@entry_point
def close_loop(
    law: Law, a: np.ndarray, b: np.ndarray, free: np.ndarray, target: np.ndarray, given: np.ndarray
) -> np.ndarray:
    """By (plant, row): the input and the output, as departures from an equilibrium in which the loop starts.

    Each output is `free` plus b/a of the input, ascending in 1/z. Where there is no target, the input is `given`.
    """
    result, forced = np.zeros((*free.shape, 2)), np.zeros(free.shape[1])
    operation_count = 0.0
    for plant in range(len(free)):
        operation_count = poll_interrupt(operation_count + float(len(target)) * (a.shape[1] + b.shape[1]))
        u, y = result[plant, :, 0], result[plant, :, 1]
        for t in range(len(target)):
            forced[t] = 0.0
            for lag in range(1, min(t + 1, a.shape[1])):
                forced[t] -= a[plant, lag] * forced[t - lag]
            for lag in range(1, min(t + 1, b.shape[1])):
                forced[t] += b[plant, lag] * u[t - lag]
            y[t], before, read = free[plant, t] + forced[t], u[t - 1] if t else 0.0, t - law.late
            if math.isnan(target[t]):
                u[t] = before if math.isnan(given[t]) else given[t]
            else:
                change = law.integral * (target[t] - y[read]) if read >= 0 else 0.0
                for k in range(min(len(law.f), read)):
                    change -= law.f[k] * (y[read - k] - y[read - k - 1])
                for k in range(min(len(law.g), t)):
                    change -= law.g[k] * (u[t - 1 - k] - (u[t - 2 - k] if t - 2 - k >= 0 else 0.0))
                u[t] = min(max(before + min(max(change, -law.fastest), law.fastest), law.low), law.high)
            forced[t] += b[plant, 0] * u[t]
            y[t] += b[plant, 0] * u[t]
    return result
