"""The fit of any sum of terms, as a linear regression.

Near a path x that follows the record, the run of x' = f(x) departs from it by d, where d' = J d + f(x) - x'.
That is linear in f. With the leading model's Jacobian for J, it is that model's likelihood to first order. With a
plain decay for J, it is a weak form in which each equation stands alone.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from ...core._expression import TIME
from ...core._numeric import evaluate
from ...core._structure import DIFFERENCE
from ...core._summary import initial_name
from ...core.engine._evidence import Evidence
from .._segments import Fitted
from ._paths import MOST_ROWS, Path


class Regression(NamedTuple):
    """Rows are observations, in units of their noise."""

    variables: Mapping[str, np.ndarray]  # at each point
    responses: np.ndarray  # (equation, row, point): the effect of a right-hand side's value
    target: np.ndarray
    outputs: np.ndarray  # of each row
    start_columns: np.ndarray  # (row, initial value)
    starts: Mapping[str, float]  # those values on the path, by name
    coupled: bool  # whether an equation affects the other outputs' rows

    @property
    def usable(self) -> bool:
        """Around a model that blows up, it is not."""
        return all(np.abs(part).max(initial=0) < 1e60 for part in (self.responses, self.target, self.start_columns))


def along_paths(
    evidence: Evidence, paths: Sequence[Path], proportional: np.ndarray, noise: np.ndarray, fitted: Fitted | None
) -> Regression:
    states = evidence.samples.outputs
    blocks, start_blocks, targets, outputs, starts = [], [], [], [], dict[str, float]()
    for path in paths:
        course = np.column_stack([path.variables[name] for name in states])
        rows, output = np.nonzero(~np.isnan(path.observed))
        level, observed = course[path.seen[rows], output], path.observed[rows, output]
        weights = 1 / (noise[output] * np.where(proportional[output], np.hypot(level, evidence.softening[output]), 1.0))
        with np.errstate(all="ignore"):
            logarithmic = (proportional & evidence.positive)[output]
            misfit = weights * np.where(logarithmic, level * np.log(observed / level), observed - level)
        jacobians = (
            _jacobians(fitted, path.variables, evidence)
            if fitted
            else -np.eye(len(states))[None] / (2 * evidence.time_scale)
        )
        response, at_start = _responses(
            path.variables[TIME], jacobians, path.seen[rows], np.eye(len(states))[output] * weights[:, None]
        )
        blocks.append(response)
        start_blocks.append(at_start)
        targets.append(misfit + np.einsum("erp,pe->r", response, path.slopes))
        outputs.append(output)
        number = evidence.piece_numbers[path.number]
        starts |= {initial_name(name, number): float(value) for name, value in zip(states, course[0], strict=True)}
    return Regression(
        {name: np.concatenate([path.variables[name] for path in paths]) for name in paths[0].variables},
        np.array([scipy.linalg.block_diag(*own) for own in zip(*blocks, strict=True)]),
        np.concatenate(targets),
        np.concatenate(outputs),
        scipy.linalg.block_diag(*start_blocks),
        starts,
        fitted is not None,
    )


def _jacobians(fitted: Fitted, variables: Mapping[str, np.ndarray], evidence: Evidence) -> np.ndarray:
    """Between each point and the next."""
    middle: dict[str, Any] = {
        name: (values[1:] + values[:-1]) / 2 for name, values in variables.items()
    } | fitted.parameters
    balances, states = fitted.problem.structure.balances, evidence.samples.outputs
    jacobians = np.zeros((len(middle[TIME]), len(states), len(states)))
    for j, name in enumerate(states):
        step = 1e-6 * (np.abs(middle[name]) + 1e-3 * evidence.smallest[j])
        for i, balance in enumerate(balances.values()):
            above, below = (evaluate(balance, middle | {name: middle[name] + s * step}) for s in (1, -1))
            with np.errstate(all="ignore"):
                jacobians[:, i, j] = (above - below) / (2 * step)
    return np.nan_to_num(jacobians, posinf=0, neginf=0)


def _responses(
    times: np.ndarray, jacobians: np.ndarray, seen: np.ndarray, readings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By the adjoint of d' = J d + r, with r straight between points: each row's response to r, and to d(0)."""
    size, steps = readings.shape[1], np.diff(times)[:, None, None]
    generator = np.zeros((len(steps), 3 * size, 3 * size))
    generator[:, :size, :size] = (jacobians * steps).clip(-1e6, 1e6)
    generator[:, : 2 * size, size:] += np.eye(2 * size)
    response, adjoint = np.zeros((len(times), len(seen), size)), np.zeros_like(readings)
    firsts = np.searchsorted(seen, np.arange(len(times) + 1))
    with np.errstate(all="ignore"):
        transitions, whole, late = np.split(scipy.linalg.expm(generator)[:, :size], 3, axis=2)
        together = np.concatenate([transitions, (whole - late) * steps, late * steps], axis=2)
        for point in range(len(times) - 1, 0, -1):
            first, end = firsts[point : point + 2]
            adjoint[first:end] = readings[first:end]
            moved = adjoint[first:] @ together[point - 1]
            adjoint[first:] = moved[:, :size]
            response[point - 1, first:] = moved[:, size : 2 * size]
            response[point, first:] += moved[:, 2 * size :]
    adjoint[: firsts[1]] = readings[: firsts[1]]
    return response.transpose(2, 1, 0), adjoint


def row_by_row(evidence: Evidence, kind: str, step: float, proportional: np.ndarray) -> Regression:
    """A static relation, or a map from each row to the next."""
    samples, shift = evidence.samples, int(kind == DIFFERENCE)
    names, causes, effects = [TIME, *samples.inputs, *samples.outputs * shift], [], []
    for piece in evidence.pieces:
        known = np.column_stack([piece.times, piece.inputs, piece.outputs])[: len(piece.times) - shift, : len(names)]
        usable = ~np.isnan(known).any(axis=1) & (np.diff(piece.times) < 1.5 * step if shift else True)
        causes.append(known[usable])
        effects.append(piece.outputs[shift:][usable])
    points, observed = np.concatenate(causes), np.concatenate(effects)
    if len(points) < 3:
        raise ValueError("The record has too few complete rows, one step apart, to propose equations from.")
    kept = np.unique(np.linspace(0, len(points) - 1, 2 * MOST_ROWS).round().astype(int))
    points, observed = points[kept], observed[kept]
    point, output = np.nonzero(~np.isnan(observed))
    weights = 1 / np.where(
        proportional[output], np.hypot(observed[point, output], evidence.softening[output]), evidence.spread[output]
    )
    responses = np.zeros((observed.shape[1], len(point), len(points)))
    responses[output, np.arange(len(point)), point] = weights
    variables = dict(zip(names, points.T, strict=True))
    return Regression(
        variables, responses, observed[point, output] * weights, output, np.zeros((len(point), 0)), {}, False
    )
