"""A transfer function for each of several outputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy import control
lazy import sympy

from ...core._bands import Bands
from ...core._display import Block, Equations
from ...core._frozen import Values, read_only
from ...core._model import BaseModel
from ...core._records import Record
from ...core._samples import Samples
from ...core._saving import checked_kind, stamped
from ...core._start import Start
from ...core._summary import FitSummary
from ._function import TransferFunction
from ._running import choose_transfer_starts
from ._sampling import read_samples


class TransferMatrix(BaseModel):
    """What `reduce` gives for several outputs. `model[output]` and `model[output, input]` are TransferFunctions.

    `matrices` are A, B, C and D where the outputs share their states, as they do when reduced from matrices.
    """

    KIND = "transfer_matrix"

    rows: Values[TransferFunction]
    matrices: tuple[np.ndarray, ...] | None

    def __init__(
        self, rows: Sequence[TransferFunction], matrices: Sequence[Any] | None = None, fit: FitSummary | None = None
    ) -> None:
        if (
            not rows
            or len({(row.inputs, row.dt) for row in rows}) > 1
            or len({row.outputs for row in rows}) < len(rows)
        ):
            raise ValueError("The rows must have the same inputs and time step, and different outputs.")
        vars(self).update(
            rows=Values({row.outputs[0]: row for row in rows}),
            matrices=matrices and tuple(map(read_only, matrices)),
            inputs=rows[0].inputs,
            outputs=tuple(row.outputs[0] for row in rows),
            parameters=Values({f"{row.outputs[0]}.{k}": v for row in rows for k, v in row.parameters.items()}),
            initial=Values({}),
            fit=fit,
        )

    def __getitem__(self, key: str | tuple[str, str]) -> TransferFunction:
        return self.rows[key[0]][key] if isinstance(key, tuple) else self.rows[key]

    @property
    def _first(self) -> TransferFunction:
        return self.rows[self.outputs[0]]

    @property
    def dt(self) -> float | None:
        return self._first.dt

    @property
    def interpolation(self) -> str:
        return self._first.interpolation

    @property
    def conditions(self) -> Mapping[str, Any]:
        return self._first.conditions

    @property
    def operating_point(self) -> Values[float]:
        return Values({name: level for row in self.rows.values() for name, level in row.operating_point.items()})

    @property
    def gain(self) -> pd.DataFrame:
        """By (output, input)."""
        return pd.DataFrame(
            [[self[y, u].gain for u in self.inputs] for y in self.outputs], list(self.outputs), list(self.inputs)
        )

    @property
    def validation(self) -> Values[float]:
        """The relative squared error of the worst output on each of `reduce`'s runs."""
        return Values(
            {name: max(row.validation[name] for row in self.rows.values()) for name in self._first.validation}
        )

    @property
    def valid_range(self) -> Values[tuple[float, float]]:
        """For each input, the levels between which every step that `reduce` tried was within the tolerance."""
        ranges = {
            name: np.array([row.valid_range[name] for row in self.rows.values()]) for name in self._first.valid_range
        }
        return Values({name: (float(ends[:, 0].max()), float(ends[:, 1].min())) for name, ends in ranges.items()})

    @property
    def equations(self) -> Values[sympy.Expr]:
        import sympy

        def prefixed(name: str, row: TransferFunction) -> sympy.Expr:
            return row.equations[name].xreplace({sympy.Symbol(k): sympy.Symbol(f"{name}.{k}") for k in row.parameters})

        return Values({name: prefixed(name, row) for name, row in self.rows.items()})

    def to_control(self) -> control.StateSpace:
        """For changes from the operating point, with the delays included as in a TransferFunction."""
        from ._export import state_space

        return state_space([row.parts.dynamics for row in self.rows.values()], self.matrices, self.inputs, self.outputs)

    def to_python(self) -> str:
        from ._python import module_of

        return module_of(list(self.rows.values()))

    def _read(self, record: Record) -> Samples:
        return read_samples(record, self.inputs, self.outputs, self._first.parts.reading)

    def _choose_starts(self, samples: Samples, initial: Mapping[str, float], warmup: int) -> list[Start]:
        return choose_transfer_starts([row.parts for row in self.rows.values()], samples, initial, warmup, None)

    def _run_from(
        self,
        samples: Samples,
        starts: Sequence[Start],
        initial: Mapping[str, float],
        draws: pd.DataFrame | None,
        rng: np.random.Generator | None = None,
    ) -> Bands:
        runs = []
        for name, row in self.rows.items():
            own = {f"{name}.{key}": key for key in row.parameters}
            changes = None if draws is None else draws[[key for key in draws if key in own]].rename(columns=own)
            runs.append(
                row._run_from(samples, starts, {key: value for key, value in initial.items() if key == name}, changes)
            )
        members = np.concatenate([run.members for run in runs], axis=2)
        return Bands(members, samples.index, self.outputs, np.any([run.failed for run in runs], axis=0))

    def _heading(self) -> str:
        shared = f", which share {len(self.matrices[0])} states" if self.matrices else ""
        return f"Transfer functions from {', '.join(self.inputs)} to {', '.join(self.outputs)}{shared}"

    def _equations(self) -> Equations:
        parts = [row._equations() for row in self.rows.values()]
        lines = [line for part in parts for line in part.lines]
        return Equations(lines, [row for part in parts for row in part.latex_rows])

    def _blocks(self) -> list[Block]:
        return [self._heading(), *(block for row in self.rows.values() for block in row._blocks())]

    def to_dict(self) -> dict[str, Any]:
        content = {
            "rows": [row.to_dict() for row in self.rows.values()],
            "matrices": self.matrices and [matrix.tolist() for matrix in self.matrices],
            "fit": self.fit and self.fit.to_dict(),
        }
        return stamped(self.KIND, content)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> TransferMatrix:
        checked_kind(saved, cls.KIND)
        fit = saved["fit"] and FitSummary.from_dict(saved["fit"])
        return cls([TransferFunction.from_dict(row) for row in saved["rows"]], saved["matrices"], fit)
