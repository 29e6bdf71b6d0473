"""Accurate runs of a structure with given values."""

import numpy as np

from .._samples import Piece
from ._batch import Failure, Workspaces, run_members
from ._interpreter import Tape
from ._schedule import full_schedule
from ._solver import Control, no_leash

TOLERANCE = 1e-9
_MAX_STEPS, _MAX_STEPS_PER_ROW = 2_000_000, 500
_HISTORY_STEPS = 16_384


def run_piece(
    tape: Tape,
    piece: Piece,
    interpolation: str,
    members: np.ndarray,
    tolerance: float = TOLERANCE,
    is_strict: bool = True,
) -> tuple[np.ndarray, Failure | None]:
    """Outputs by (member, time, output), and the first member's failure, as from `run_members`.

    Each member is the parameters, then the initial states. Unless `is_strict`, a state far below its start has an
    absolute error bound, which saves the steps that would follow a fast decay to underflow.
    """
    states, max_steps = len(tape.rates), _MAX_STEPS + _MAX_STEPS_PER_ROW * len(piece.times)
    control = Control(tolerance, np.zeros(states), max_steps, 0.0, no_leash(states), False, is_strict)
    schedule, workspaces = full_schedule([piece], interpolation), Workspaces(tape, 1, _HISTORY_STEPS)
    return run_members(tape, schedule, control, np.ascontiguousarray(members), workspaces)
