"""A batch of runs, taken one row at a time so that they can be changed in between."""

import numpy as np

from .._samples import Samples
from .._structure import Structure
from ._batch import Workspaces, run_members
from ._lanes import WIDTH
from ._schedule import full_schedule, slice_schedule
from ._solver import Control, no_leash
from ._tape import compile_tape, with_step

_TOLERANCE = 1e-6
_STEPS_IN_A_ROW = 100_000
_STEPS_REMEMBERED = 256


class Stepper:
    """A member is the parameters and then the states. `sizes` are the states' least sizes that matter."""

    def __init__(self, structure: Structure, samples: Samples, sizes: np.ndarray) -> None:
        self._tape = with_step(compile_tape(structure, samples.inputs, structure.variables), structure, samples)
        self._schedule = full_schedule(samples.pieces, samples.interpolation)
        self._control = Control(_TOLERANCE, np.array(sizes, float), _STEPS_IN_A_ROW, 0.0, no_leash(len(sizes)), True)

    def start(self, members: np.ndarray) -> Workspaces:
        """The members' pasts, by (set of lanes, row, lane), in which all has always been as in the first row."""
        pasts = Workspaces(self._tape, -(-len(members) // WIDTH), _STEPS_REMEMBERED)
        if len(pasts):
            self._run(0, 1, members, pasts, self._control._replace(resumes=False))
        return pasts

    def advance(self, row: int, members: np.ndarray, pasts: Workspaces) -> np.ndarray:
        """The variables at this row, from the states at the one before. The pasts are brought up to date."""
        return self._run(row - 1, row + 1, members, pasts, self._control)

    def variables(self, row: int, members: np.ndarray, pasts: Workspaces) -> np.ndarray:
        return self._run(row, row + 1, members, pasts, self._control)

    def _run(self, first: int, end: int, members: np.ndarray, pasts: Workspaces, control: Control) -> np.ndarray:
        return run_members(self._tape, slice_schedule(self._schedule, first, end), control, members, pasts)[0][:, -1]
