"""Transfer functions as python-control systems."""

from collections.abc import Sequence

import control
import numpy as np
from scipy.linalg import block_diag, matrix_balance

from ...core._foreign import signal_names
from ._dynamics import Dynamics, ascending
from ._pade import MAX_POLYNOMIAL_ORDER, realize_pade, select_pade_order

_FRAGILE = 1e-7  # a denominator's value at z = 1, below which its coefficients in z lose the gain


def state_space(
    rows: Sequence[Dynamics], matrices: Sequence[np.ndarray] | None, inputs: Sequence[str], outputs: Sequence[str]
) -> control.StateSpace:
    """From the matrices that the outputs share, or else with states of its own for each."""
    if matrices is None:
        a, b, c, d = zip(*map(_realisation, rows), strict=True)
        matrices = block_diag(*a), np.vstack(b), block_diag(*c), np.vstack(d)
    return control.ss(*matrices, rows[0].dt or 0, inputs=signal_names(inputs), outputs=signal_names(outputs))


def to_control(dynamics: Dynamics, inputs: Sequence[str], output: str) -> control.LTI:
    names = {"inputs": signal_names(inputs), "outputs": signal_names([output])}
    fragile = (
        dynamics.dt is not None
        and dynamics.centre == 1
        and np.abs(dynamics.a[dynamics.a != 0]).min(initial=1) < _FRAGILE
    )
    if len(inputs) > 1 or fragile:
        return state_space([dynamics], None, inputs, [output])
    num, den, delay = dynamics.num(0), dynamics.den, dynamics.delays[0]
    if dynamics.dt is None:
        if (pade_order := select_pade_order(dynamics, 0)) > MAX_POLYNOMIAL_ORDER:
            return control.ss(*_connect_delay_lines(dynamics, [_pade_line(dynamics, 0, pade_order)]), 0, **names)
        top, bottom = control.pade(delay, pade_order)
        return control.tf(np.convolve(num, top), np.convolve(den, bottom), 0, **names)
    # Our coefficients ascend in 1/z and python-control's descend in z. Without equal lengths
    # it would shift the response in time.
    num = np.r_[np.zeros(int(delay)), num]
    length = max(len(num), len(den))
    return control.tf(*(np.pad(c, (0, length - len(c))) for c in (num, den)), dynamics.dt, **names)


def _realisation(dynamics: Dynamics) -> tuple[np.ndarray, ...]:
    lines = [
        _taps(dynamics, j) if dynamics.dt else _pade_line(dynamics, j, select_pade_order(dynamics, j))
        for j in range(len(dynamics.b))
    ]
    return _connect_delay_lines(dynamics, lines)


def _connect_delay_lines(dynamics: Dynamics, lines: Sequence[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
    """A, B, C and D, with the poles once, behind a delay line for each input."""
    n, discrete = dynamics.n, dynamics.dt is not None
    lag_a, lag_b = (block_diag(*(line[k] for line in lines)) for k in (0, 1))
    # Each column is the numerator through which a state of the lines, or an input, drives the output.
    numerators = np.hstack([*(line[2] for line in lines), *(line[3] for line in lines)])
    direct, lags = numerators[n:], len(lag_a)
    drive = numerators[:n] - dynamics.a[:, None] * direct
    core, seen = np.eye(n, k=-1), np.eye(n)[n - 1 :] if n else np.zeros((1, 0))
    if n:
        core[:, -1] = -dynamics.a
        core, (scales, _) = matrix_balance(core, permute=False, separate=True)
        drive, seen = drive / scales[:, None], seen * scales
    a = np.block([[core + discrete * dynamics.centre * np.eye(n), drive[:, :lags]], [np.zeros((lags, n)), lag_a]])
    return a, np.vstack([drive[:, lags:], lag_b]), np.hstack([seen, direct[:, :lags]]), direct[:, lags:]


def _taps(dynamics: Dynamics, position: int) -> tuple[np.ndarray, ...]:
    """A shift register, and the polynomial in w that each of its places feeds."""
    b, n = dynamics.b[position], dynamics.n
    length = int(dynamics.delays[position]) + len(b) - 1 - n
    fed = np.zeros((n + 1, max(length, 0) + 1))
    deepest = np.convolve(b[: n + 1], ascending(np.full(max(-length, 0), -dynamics.centre)).real)
    fed[: len(deepest), -1] = deepest
    for k in range(n + 1, len(b)):
        fed[n, length - (k - n)] = b[k]
    length = max(length, 0)
    return np.eye(length, k=-1), np.eye(length, 1), fed[:, 1:], fed[:, :1]


def _pade_line(dynamics: Dynamics, position: int, order: int) -> tuple[np.ndarray, ...]:
    """The states of a Pade approximant, and the polynomial in s that each of them and the input feeds."""
    numerator = np.pad(dynamics.b[position], (0, dynamics.n + 1 - len(dynamics.b[position])))[:, None]
    a, b, c, d = realize_pade(dynamics.delays[position], order)
    return a, b, numerator @ c, numerator @ d
