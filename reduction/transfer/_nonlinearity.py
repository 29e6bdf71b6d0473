"""An input nonlinearity: a formula of the inputs, and of any stores that they drive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...core._expression import Expr
from ...core._samples import Piece
from ...core._structure import POSITIVE, Range, Structure
from ...core._summary import initial_name
from ...core._task import as_numbers, structure_from_dict
lazy from ...core.engine._interpreter import Tape

_ALMOST = 1 - 1e-9
_TRIAL_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Nonlinearity:
    """The structure's one observation is the effective input. A static formula has one idle state."""

    structure: Structure
    values: Mapping[str, float]  # parameters, then initial states under names such as "wetness(0)"

    @property
    def name(self) -> str:
        return next(iter(self.structure.observations))

    @property
    def stores(self) -> list[str]:
        return [state for state, balance in self.structure.balances.items() if balance != 0.0]

    @property
    def formulas(self) -> dict[str, Expr]:
        structure = self.structure
        return {state: structure.balances[state] for state in self.stores} | {
            **structure.flows,
            **structure.observations,
        }

    @property
    def ranges(self) -> dict[str, Range]:
        initial = {initial_name(state): self.structure.initial.get(state, POSITIVE) for state in self.stores}
        return {**self.structure.parameters, **initial}

    def channels(self, inputs: Sequence[str]) -> tuple[str, ...]:
        """What the linear part sees: the effective input, and those that the formula leaves alone."""
        return (self.name, *(name for name in inputs if name not in self.structure.inputs))

    @cached_property
    def _tape(self) -> Tape:
        from ...core.engine._tape import compile_tape

        return compile_tape(self.structure, self.structure.inputs, self.structure.variables)

    def effective(
        self,
        times: np.ndarray,
        u: np.ndarray,
        inputs: Sequence[str],
        interpolation: str,
        members: np.ndarray,
        is_trial: bool = False,
    ) -> np.ndarray:
        """By (member, row), where each member has a value for each of `ranges`.

        A held input fills the stores over its row, so they are read at the row's end. With `is_trial`, for the
        evaluations within a fit, the solver's error control is coarser.
        """
        from ...core.engine._simulation import TOLERANCE, run_piece

        drivers = u[[list(inputs).index(name) for name in self.structure.inputs]].T
        doubled = bool(self.stores) and interpolation == "hold" and len(times) > 1
        if doubled:
            ends = times + _ALMOST * np.append(np.diff(times), times[-1] - times[-2])
            ends[:-1] = np.minimum(ends[:-1], np.nextafter(times[1:], -np.inf))
            times, drivers = np.column_stack([times, ends]).ravel(), drivers.repeat(2, axis=0)
        members = members if self.stores else np.column_stack([members, np.zeros(len(members))])
        piece = Piece(0, np.arange(len(times)), times, drivers, drivers[:, :0], True)
        tolerance = _TRIAL_TOLERANCE if is_trial else TOLERANCE
        outputs = run_piece(self._tape, piece, interpolation, members, tolerance, is_strict=not is_trial)[0]
        return outputs[:, slice(1, None, 2) if doubled else slice(None), -1]

    def to_dict(self) -> dict[str, Any]:
        return {"structure": self.structure.to_dict(), "values": dict(self.values)}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Nonlinearity:
        loaded = cls(structure_from_dict(saved["structure"]), {})
        values = as_numbers("values", saved["values"])
        return cls(loaded.structure, {name: values[name] for name in loaded.ranges})
