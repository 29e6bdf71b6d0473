"""Runs of a batch from Python: workspaces that grow, and the failures of members."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._compiled import entry_point
from ._error_control import BLEW_UP, FINISHED, HISTORY_FULL
from ._history import copy_lane
from ._interpreter import Tape
from ._lanes import WIDTH
from ._schedule import Schedule, slice_schedule
from ._solver import NOT_KEPT, REASONS, Control, run_batch
from ._workspace import count_workspace_rows, get_history_base

_STATUS, _TIME, _KNOT, _FIRST_STATE = range(4)  # the columns of `run_batch`'s ends
_GROWTH_FACTOR = 4


class Failure(NamedTuple):
    """Why and when a member failed. `states` are its last, with +inf or -inf for each that diverged."""

    status: int
    time: float
    states: tuple[float, ...]

    def describe(self, state_names: Sequence[str] = ()) -> str:
        time = f"at t={self.time:.6g}"
        if self.status != BLEW_UP:
            return f"{REASONS[self.status]} {time}"
        for index, value in enumerate(self.states):
            if np.isinf(value):
                name = repr(state_names[index]) if state_names else "a state"
                return f"the simulation blew up {time}, where {name} diverged to {value:+}"
        return f"the simulation became undefined {time}, where a formula is NaN or singular"

    def __str__(self) -> str:
        return self.describe()


class Workspaces:
    """The solver's workspaces, which hold the history of delayed values. Indexed by set of lanes."""

    def __init__(self, tape: Tape, count: int, history_steps: int) -> None:
        self._tape, self._history_steps = tape, history_steps
        self.array = np.zeros((count, _count_rows(tape, history_steps), WIDTH)) if len(tape.lags) else NOT_KEPT

    def grow(self) -> bool:
        """Returns False at the memory limit."""
        old, self._history_steps = self.array, _GROWTH_FACTOR * self._history_steps
        if (row_count := _count_rows(self._tape, self._history_steps)) == old.shape[1]:
            return False
        self.array = np.zeros((len(old), row_count, WIDTH))
        self.array[:, : old.shape[1]] = old
        return True

    def copy_members(self, origins: np.ndarray, targets: np.ndarray) -> None:
        """Give each target member the history of its origin."""
        for origin, target in zip(origins.tolist(), targets.tolist(), strict=True) if len(self) else ():
            _copy_history(self._tape, self[origin // WIDTH], origin % WIDTH, self[target // WIDTH], target % WIDTH)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: int | slice) -> np.ndarray:
        return self.array[index]

    def __setitem__(self, index: int | slice, values: np.ndarray) -> None:
        self.array[index] = values


def run_members(
    tape: Tape, schedule: Schedule, control: Control, members: np.ndarray, workspaces: Workspaces
) -> tuple[np.ndarray, Failure | None]:
    """Outputs by (member, knot, output), and the failure of the first member that has one.

    After a member's failure, each output that diverged is +inf or -inf, and the others are NaN.
    """
    results, ends = run_batch(tape, schedule, control, members, workspaces.array)
    if not ends[:, _STATUS].any():
        return results, None

    while (is_full := ends[:, _STATUS] == HISTORY_FULL).any() and workspaces.grow():
        for index in np.unique(np.flatnonzero(is_full) // WIDTH):
            lanes, own = slice(index * WIDTH, (index + 1) * WIDTH), workspaces[index % len(workspaces)][None]
            results[lanes], ends[lanes] = run_batch(tape, schedule, control, members[lanes], own)
    if len(members) > 1 and not control.resumes:  # one member's short steps may have filled the history of all
        for index in np.flatnonzero(is_full):
            lanes = slice(index, index + 1)
            results[lanes], ends[lanes] = run_batch(tape, schedule, control, members[lanes], workspaces.array)

    failed = np.flatnonzero(ends[:, _STATUS] != FINISHED)
    if not len(failed):
        return results, None
    for knot in np.unique(ends[failed, _KNOT]).astype(int):
        group = failed[ends[failed, _KNOT] == knot]
        final = np.hstack([members[group, : tape.parameters], ends[group, _FIRST_STATE:]])
        instant = slice_schedule(schedule, knot + 1, knot + 2)
        outputs = run_batch(tape, instant, control._replace(resumes=False), final, NOT_KEPT)[0]
        results[group, knot + 1 :] = np.where(np.isinf(outputs), outputs, np.nan)
    status, time, _, *states = ends[failed[0]].tolist()
    return results, Failure(int(status), time, tuple(states))


@entry_point
def _count_rows(tape: Tape, history_steps: int) -> int:
    return count_workspace_rows(tape, history_steps)


@entry_point
def _copy_history(tape: Tape, origin: np.ndarray, origin_lane: int, work: np.ndarray, lane: int) -> None:
    copy_lane(tape, get_history_base(tape), origin, origin_lane, work, lane)
