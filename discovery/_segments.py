"""Segments: a chaotic record can be followed only for a short while from any one start."""

from typing import NamedTuple

import numpy as np

from ..core._samples import Piece
from ..core._structure import DIFFERENCE, ODE, Structure
from ..core._summary import initial_name
from ..core.engine._evidence import Evidence
from ..core.engine._problem import Problem
from ..core.engine._simulation import run_piece

_FOLLOWED = 0.9  # an R2 that shows that one run can follow the whole record
_EXPLAINED = 0.5
_NUDGE = 1e-7  # of a state's spread
_CHAOTIC_GROWTH = 1e3


class Fitted(NamedTuple):
    problem: Problem
    values: np.ndarray  # of its unknowns

    @property
    def parameters(self) -> dict[str, float]:
        return dict(zip(self.problem.names, self.values.tolist(), strict=False))

    def run(self, number: int, piece: Piece, nudge: float = 0.0) -> np.ndarray:
        """The outputs over the times of `piece`, from the start that was fitted to the piece of that number."""
        problem, spread = self.problem, self.problem.evidence.spread
        member = self.values[problem.coordinates.positions[number]]
        if nudge:
            member[len(problem.names) :] += nudge * spread * np.linspace(1, 0.5, len(spread))
        return run_piece(problem.tape, piece, problem.evidence.samples.interpolation, member[None])[0][0]

    def is_chaotic(self, rows: int | None = None) -> bool:
        """Whether a nudge at the start of the record grows a thousandfold within so many rows."""
        evidence = self.problem.evidence
        opening = evidence.samples.uncut.pieces[evidence.samples.pieces[0].experiment].part(0, rows)
        with np.errstate(all="ignore"):
            gaps = np.abs(self.run(0, opening, _NUDGE) - self.run(0, opening)) / evidence.spread
        # In the last half, since a run that only starts near a saddle soon forgets that.
        return bool(np.nan_to_num(gaps[len(gaps) // 2 :], posinf=0).max() > _CHAOTIC_GROWTH * _NUDGE)

    def shorter(self, r2: float) -> Evidence | None:
        """The record in segments, if this fit to the whole of it is chaotic, or is poor and might be."""
        structure = self.problem.structure
        suspect = _may_be_chaotic(structure) and (r2 < _FOLLOWED or self.is_chaotic())
        return in_segments(self.problem.evidence, structure.kind) if suspect else None

    def replaces(self, r2: float, whole_r2: float) -> bool:
        """Whether this fit to segments should stand in place of one to the whole record."""
        return r2 > max(whole_r2, _EXPLAINED) and self.is_chaotic()

    def starts_for(self, other: Evidence) -> dict[str, float]:
        """Initial values for another cut of the same record, read off these runs."""
        evidence, starts = self.problem.evidence, dict[str, float]()
        for number, piece in zip(other.piece_numbers, other.pieces, strict=True):
            for position, own in enumerate(evidence.pieces):
                if own.experiment == piece.experiment and own.times[0] <= piece.times[0] <= own.times[-1]:
                    run = self.run(position, own.part(0, int(np.searchsorted(own.times, piece.times[0])) + 1))
                    states = zip(evidence.samples.outputs, run[-1].tolist(), strict=True)
                    starts |= {initial_name(state, number): value for state, value in states if np.isfinite(value)}
        return starts


def in_segments(whole: Evidence, kind: str) -> Evidence | None:
    """Of about one cycle, and long enough to outnumber their own initial values. None if there would be under three."""
    rows_per_sample = sum(len(piece.times) for piece in whole.pieces) / whole.counts.max()
    rows = round(rows_per_sample * (4 if kind == DIFFERENCE else max(10, 6 * whole.time_scale / whole.spacing)))
    return whole.of(whole.samples.cut(rows)) if max(len(piece.times) for piece in whole.pieces) >= 3 * rows else None


def _may_be_chaotic(structure: Structure) -> bool:
    """And be observed fully enough for a segment to start anywhere. A flow needs three states for chaos."""
    enough = structure.kind == DIFFERENCE or (
        structure.kind == ODE and len(structure.balances) > 2 and not structure.inputs
    )
    return enough and not (structure.hidden or structure.observations or structure.delayed)
