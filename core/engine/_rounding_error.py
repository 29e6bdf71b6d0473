"""Running error analysis of the tape (Higham 2002, section 3.3).

A rate that is a small difference of large terms is noisy, and no step size reduces that noise.
"""

import math

import numpy as np

from .._compiled import kernel
from . import _interpreter as op
from ._lanes import if_equal, if_less, load, store

ROUNDING = 1e-14  # the machine epsilon, with a safety factor


@kernel
def estimate_rounding_errors(
    code: np.ndarray, first: int, last: int, row_count: int, base: int, work: np.ndarray
) -> None:
    """After lines `first` to `last` have run, bound each row's rounding error in units of ROUNDING, from row `base`."""
    for row in range(row_count):
        store(work, base + row, abs(load(work, row)))
    for line in range(first, last):
        operation, result = code[line, 0], abs(load(work, code[line, 1]))
        a, b = abs(load(work, code[line, 2])), abs(load(work, code[line, 3]))
        error_a, error_b = load(work, base + code[line, 2]), load(work, base + code[line, 3])
        if operation == op.MULTIPLY:
            error = error_a * b + a * error_b
        elif operation <= op.SUBTRACT_FROM:
            error = error_a + error_b
        elif operation == op.DIVIDE_INTO:
            error = (error_b + result * error_a) / a
        elif operation == op.DIVIDE:
            error = (error_a + result * error_b) / b
        elif operation == op.EXP:
            error = result * error_a
        elif operation == op.LOG:
            error = error_a / a
        elif operation == op.SQRT or operation == op.POWER:
            error = result * error_a / a
        elif operation == op.MIN or operation == op.MAX:
            error = if_equal(result, a, error_a, error_b)
        elif operation == op.TANH:
            error = (1.0 - result * result) * error_a
        else:
            error = error_a
        store(work, base + code[line, 1], result + if_less(error, math.inf, error, 0.0))
