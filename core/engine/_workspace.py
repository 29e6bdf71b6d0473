"""The layout of the solver's workspace, an array with one row of lanes for each value.

In order: the tape's rows, the blocks, the scalars, a rounding error for each tape row, the guards and the history.
"""

from typing import cast

import numpy as np

from .._compiled import inlined
from ._guards import ROWS_PER_GUARD
from ._history import count_history_rows
from ._interpreter import Tape

_BLOCK_NUMBERS = cast(list[int], list(np.arange(10)))  # numba would compile `block` anew for each literal int

# Blocks have one row for each state. FAILED_STATE is the state at a lane's failure, with +-inf where it diverged.
CURRENT, NEW, ERROR, SLOPE_1, SLOPE_3, SLOPE_4, CHANGE, FLOOR, FAILED_STATE, TABLEAU = _BLOCK_NUMBERS
EXTRAPOLATION_LEVELS = 5  # and so the implicit method's order
JACOBIAN = TABLEAU + EXTRAPOLATION_LEVELS

# Scalars have one row each.
STATUS, FAILURE_TIME, FAILURE_KNOT, STEP_COUNT, OPERATION_COUNT = range(5)
_SCALAR_COUNT = 5


@inlined
def block(tape: Tape, number: int) -> int:
    return tape.rows + number * len(tape.rates)


@inlined
def get_scalar_base(tape: Tape) -> int:
    return tape.rows + (JACOBIAN + 2 * len(tape.rates)) * len(tape.rates)


@inlined
def get_rounding_base(tape: Tape) -> int:
    return get_scalar_base(tape) + _SCALAR_COUNT


@inlined
def get_guard_base(tape: Tape) -> int:
    return get_rounding_base(tape) + tape.rows


@inlined
def get_history_base(tape: Tape) -> int:
    return get_guard_base(tape) + ROWS_PER_GUARD * len(tape.guards)


@inlined
def count_workspace_rows(tape: Tape, history_steps: int) -> int:
    return get_history_base(tape) + count_history_rows(tape, history_steps)
