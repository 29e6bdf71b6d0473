"""The best guess so far at the course of the states: a model's run, plus whatever is smooth in its residuals."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ...core._expression import TIME
from ...core._numeric import evaluate
from ...core._samples import Piece, interpolated
from ...core.engine._evidence import Evidence
from .._segments import Fitted
from ._smoothing import smoothed

MOST_ROWS = 320  # that the regressions see of a long record
_POINTS = 500  # on which terms are integrated, if that is two to six for each row
_ROWS_PER_TIME_SCALE = 12


class Path(NamedTuple):
    """One piece of the record, on a fine grid of times."""

    number: int
    variables: dict[str, np.ndarray]  # states, drivers and time
    slopes: np.ndarray  # (point, state)
    seen: np.ndarray  # the point of each row
    observed: np.ndarray  # (row, state)


def paths_of(evidence: Evidence, proportional: np.ndarray, fitted: Fitted | None) -> list[Path]:
    chosen, logarithmic = list(_thinned(evidence)), proportional & evidence.positive
    parts = min(max(round(_POINTS / sum(len(rows) for _, _, rows in chosen)), 2), 6)
    paths = []
    # Segments are smoothed together, if there is no model whose restarts would set them apart.
    for _, group in groupby(
        chosen, lambda c: c[1].experiment if evidence.samples.segment and not fitted else -c[0] - 1
    ):
        members = list(group)
        grids = [
            np.interp(
                np.arange((len(rows) - 1) * parts + 1) / parts,
                np.arange(len(rows)),
                piece.times[[r[len(r) // 2] for r in rows]],
            )
            for _, piece, rows in members
        ]
        grid, stops = np.concatenate(grids), np.cumsum([len(own) for own in grids])
        seen = np.concatenate([np.arange(stop - len(own), stop, parts) for own, stop in zip(grids, stops, strict=True)])
        variables = {TIME: grid} | _drivers(evidence, [piece for _, piece, _ in members], grids)
        run, rates, residuals = _run(evidence, logarithmic, fitted, members, variables)
        states, slopes = np.empty_like(run), np.empty_like(run)
        for k, known in enumerate(~np.isnan(residuals.T)):
            change, slope = smoothed(grid[seen][known], residuals[known, k], grid)
            states[:, k] = run[:, k] * np.exp(change) if logarithmic[k] else run[:, k] + change
            slopes[:, k] = states[:, k] * (rates[:, k] / run[:, k] + slope) if logarithmic[k] else rates[:, k] + slope
        observed = np.where(logarithmic, run[seen] * np.exp(residuals * logarithmic), run[seen] + residuals)
        variables |= dict(zip(evidence.samples.outputs, states.T, strict=True))
        for (number, _, _), own, stop in zip(members, grids, stops, strict=True):
            inside, rows = slice(stop - len(own), stop), (seen >= stop - len(own)) & (seen < stop)
            named = {name: values[inside] for name, values in variables.items()}
            paths.append(Path(number, named, slopes[inside], seen[rows] - inside.start, observed[rows]))
    return paths


_Chosen = tuple[int, Piece, list[np.ndarray]]  # a piece's number, and the groups of its rows to average


def _thinned(evidence: Evidence) -> Iterator[_Chosen]:
    observed = [np.flatnonzero(~np.isnan(piece.outputs).all(axis=1)) for piece in evidence.pieces]
    total = sum(map(len, observed))
    stride = max(
        int(min(math.ceil(total / MOST_ROWS), evidence.time_scale / evidence.spacing / _ROWS_PER_TIME_SCALE)), 1
    )
    left, share = MOST_ROWS, max(MOST_ROWS // len(observed), 24)
    for number, (piece, rows) in enumerate(zip(evidence.pieces, observed, strict=True)):
        groups = np.array_split(rows, math.ceil(len(rows) / stride))[: share if total > MOST_ROWS * stride else None]
        if len(groups) > 1 and left > 0:
            left -= len(groups)
            yield number, piece, groups


def _drivers(evidence: Evidence, pieces: Sequence[Piece], grids: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Means around each point, so that a pulse between two of them keeps its mass."""

    def means(piece: Piece, driver: int, grid: np.ndarray) -> np.ndarray:
        offsets = np.gradient(grid)[:, None] * np.linspace(-15 / 32, 15 / 32, 16)
        times = (grid[:, None] + offsets).clip(grid[0], grid[-1])
        return interpolated(times, piece.times, piece.inputs[:, driver], evidence.samples.interpolation).mean(axis=1)

    return {
        name: np.concatenate([means(piece, k, grid) for piece, grid in zip(pieces, grids, strict=True)])
        for k, name in enumerate(evidence.samples.inputs)
    }


def _run(
    evidence: Evidence,
    logarithmic: np.ndarray,
    fitted: Fitted | None,
    members: Sequence[_Chosen],
    variables: dict[str, np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The model's states and rates on the grid, and its mean residual in each group of rows."""
    grid, states = variables[TIME], evidence.samples.outputs
    run, rates = np.tile(logarithmic * 1.0, (len(grid), 1)), np.zeros((len(grid), len(states)))
    residuals = []
    for number, piece, groups in members:
        rows = np.concatenate(groups)
        modelled = run[:1]
        if fitted:
            fine = piece.part(0, rows[-1] + 1).with_times(grid, evidence.samples.interpolation)
            both = fitted.run(number, fine)
            both = np.where(logarithmic, np.maximum(both, 1e-6 * evidence.smallest), both)
            run, modelled = (both[np.searchsorted(fine.times, times)] for times in (grid, piece.times[rows]))
            values = variables | fitted.parameters | dict(zip(states, run.T, strict=True))
            for k, balance in enumerate(fitted.problem.structure.balances.values()):
                rates[:, k] = evaluate(balance, values)
        with np.errstate(all="ignore"):
            each = np.where(logarithmic, np.log(piece.outputs[rows] / modelled), piece.outputs[rows] - modelled)
            each[piece.outputs[rows] < evidence.limits] = np.nan
            starts = np.cumsum([0, *map(len, groups[:-1])])
            residuals.append(
                np.add.reduceat(np.nan_to_num(each), starts) / np.add.reduceat(~np.isnan(each) * 1, starts)
            )
    return run, rates, np.concatenate(residuals)
