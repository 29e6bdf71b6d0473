"""The instruction tape that stands for a model, and the kernel that runs it."""

from typing import NamedTuple

import numpy as np

from .._compiled import inlined, kernel
from ._lanes import Lanes, exp, floor, if_equal, if_less, load, log, sine, sqrt, store

(
    MULTIPLY,
    ADD,
    SUBTRACT,
    SUBTRACT_FROM,
    DIVIDE_INTO,
    DIVIDE,
    EXP,
    LOG,
    SQRT,
    ABS,
    MIN,
    MAX,
    SIN,
    COS,
    TANH,
    POWER,
) = range(16)


class Tape(NamedTuple):
    """Instructions on rows of lanes, sorted by how often they must run.

    The rows are the states, time, the drivers and the parameters, then constants and results.
    """

    code: np.ndarray  # an operation, the row for its result, and the rows of up to four operands
    timed: int  # instructions before this one depend on parameters alone
    stateful: int  # ... on parameters, time and drivers
    observing: int  # from here on they serve only the outputs
    rates: np.ndarray  # the row of each state's derivative
    outputs: np.ndarray  # the row of each output
    constants: np.ndarray  # (row, value)
    drivers: int
    parameters: int
    rows: int
    uses_time: bool  # or delays
    remembered: np.ndarray  # the rows whose past is kept
    lags: np.ndarray  # a position in `remembered`, the row of a delay, and the row for the delayed value
    discrete: bool  # so that `rates` are next values
    step: float  # between those
    guards: np.ndarray  # see `_guards`: a kind, the rows of a minuend and a subtrahend, and the row of an exponent
    time_guard_count: int  # the first so many guards depend on `t` and serve the rates
    held_guard_count: int  # ... serve the rates, and can change while the drivers are held
    rate_guard_count: int  # ... serve the rates


@inlined
def _power(base: Lanes, exponent: Lanes, log_size: Lanes, fractional_negative: Lanes) -> Lanes:
    size = if_equal(exponent, 0.0, 1.0, exp(exponent * log_size))
    half = exponent * 0.5
    signed = if_equal(floor(half), half, size, -size)
    return if_less(base, 0.0, if_equal(floor(exponent), exponent, signed, fractional_negative), size)


@inlined
def _tanh(x: Lanes) -> Lanes:
    # The series avoids cancellation near zero.
    square = x * x
    series = x * (1.0 - square * (1 / 3 - square * (2 / 15 - square * (17 / 315))))
    return if_less(square, 4e-4, series, 1.0 - 2.0 / (exp(2.0 * x) + 1.0))


@inlined
def run(code: np.ndarray, first: int, last: int, work: np.ndarray) -> None:
    """A result stays in registers for the next instruction, which often wants it: reloading takes twice as long."""
    result, held = load(work, 0), 0
    for line in range(np.uint64(first), np.uint64(last)):
        operation, left, right = code[line, 0], code[line, 2], code[line, 3]
        if operation > DIVIDE:
            _run_function(code, line, work)
            result, held = load(work, 0), 0
            continue
        a = result if left == held else load(work, left)
        b = load(work, right)
        if operation == MULTIPLY:
            result = a * b
        elif operation == ADD:
            result = a + b
        elif operation == SUBTRACT:
            result = a - b
        elif operation == SUBTRACT_FROM:
            result = b - a
        elif operation == DIVIDE_INTO:
            result = b / a
        else:
            result = a / b
        held = code[line, 1]
        store(work, held, result)


@kernel
def _run_function(code: np.ndarray, line: int, work: np.ndarray) -> None:
    operation = code[line, 0]
    a, b = load(work, code[line, 2]), load(work, code[line, 3])
    if operation == EXP:
        result = exp(a)
    elif operation == LOG:
        result = log(a)
    elif operation == SQRT:
        result = sqrt(a)
    elif operation == ABS:
        result = abs(a)
    elif operation == MIN:
        result = if_less(b, a, b, if_equal(b, b, a, b))
    elif operation == MAX:
        result = if_less(a, b, b, if_equal(b, b, a, b))
    elif SIN <= operation <= COS:
        result = sine(a, 0.0 if operation == SIN else 0.5)
    elif operation == TANH:
        result = _tanh(a)
    else:
        result = _power(a, b, load(work, code[line, 4]), load(work, code[line, 5]))
    store(work, code[line, 1], result)
