"""Equilibria, by Newton's method from many starts at once."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from ._field import Field

_WIDEST = 12.0  # start, in a state's coordinate: 8,000 times its size
LARGEST = _WIDEST + 4
_BETWEEN = np.linspace(0, 1, 11)[1:-1]
_STEPS, _LONGEST_STEP = 60, 1.0
_MANY = 30  # at one level, which suggests a continuum
_SAME, _SINGULAR = 1e-5, 1e-200


class NotIsolatedError(ValueError):
    """The equilibria form a continuum."""


class Points(NamedTuple):
    at: np.ndarray  # (point, coordinate)
    owners: np.ndarray

    def only(self, chosen: np.ndarray) -> Points:
        return Points(self.at[chosen], self.owners[chosen])


def solved(matrices: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """NaN for a system that is singular or not finite. Each equation is scaled first, since rates may differ widely."""
    scales = reduce(np.maximum, np.abs(matrices).transpose(2, 0, 1))
    matrices, sides = np.nan_to_num(matrices / scales[..., None]), sides / scales
    if sides.shape[1] <= 2:
        return _by_cramers_rule(matrices, sides)
    sound = np.abs(np.linalg.det(matrices)) > _SINGULAR
    result = np.full(sides.shape, np.nan)
    result[sound] = np.linalg.solve(matrices[sound], sides[sound, :, None])[..., 0]
    return result


def _by_cramers_rule(matrices: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """For one or two unknowns, where a call of LAPACK for each system would take most of the time."""
    if sides.shape[1] == 1:
        determinants, tops = matrices[:, 0, 0], sides
    else:
        (a, b), (c, d), (e, f) = *matrices.transpose(1, 2, 0), sides.T
        determinants, tops = a * d - b * c, np.column_stack([e * d - b * f, a * f - e * c])
    return tops / np.where(np.abs(determinants) > _SINGULAR, determinants, np.nan)[:, None]


def roots_at(field: Field, levels: np.ndarray, members: int, each: int, widest: float = _WIDEST) -> Points:
    """For each member, at each level of the varied quantity. They are in order of member, level and first state."""
    starts = _starts(field, each, widest)
    owners, at_level, which = (own.ravel() for own in np.indices((members, len(levels), len(starts))))
    found = _newton(field, Points(np.column_stack([starts[which], levels[at_level]]), owners), widest + 4)
    # An unstable equilibrium attracts few starts, but lies between others.
    for _ in range(3):
        at, owners = found
        if len(at) > _MANY * members * len(levels):
            break
        pairs = np.flatnonzero((owners[1:] == owners[:-1]) & (at[1:, -1] == at[:-1, -1]))
        between = at[pairs] + _BETWEEN[:, None, None] * (at[pairs + 1] - at[pairs])
        more = _newton(
            field, Points(between.reshape(-1, at.shape[1]), np.tile(owners[pairs], len(_BETWEEN))), widest + 4
        )
        if len((found := distinct(Points(*map(np.concatenate, zip(found, more, strict=True))))).at) == len(at):
            break
    return found


@np.errstate(all="ignore")
def _newton(field: Field, starts: Points, largest: float) -> Points:
    (points, owners), floors = starts, np.where(field.signed, -np.inf, 0.0)
    moving, settled = np.arange(len(owners)), np.zeros(len(owners), bool)
    for _ in range(_STEPS):
        if not len(moving):
            break
        rates, slopes = field.slopes(points[moving], owners[moving])
        # Far out, a rate and its slope may both underflow.
        resting = (rates == 0).all(axis=1) & (slopes.any(axis=(1, 2)) | ~points[moving, :-1].any(axis=1))
        step = np.where(resting[:, None], 0.0, solved(slopes[:, :, :-1], -rates))
        length = np.abs(step).max(axis=1)
        step /= np.maximum(length / _LONGEST_STEP, 1)[:, None]
        points[moving, :-1], settled[moving] = np.maximum(points[moving, :-1] + step, floors), length < 1e-10
        moving = moving[(length >= 1e-10) & (np.abs(points[moving, :-1]).max(axis=1) < largest)]
    points[:, :-1][np.abs(points[:, :-1]) < 1e-9] = 0.0
    return distinct(Points(points, owners).only(settled))


def distinct(points: Points) -> Points:
    keys = np.column_stack([points.owners, points.at[:, -1], points.at[:, :-1]])
    kept = np.unique((keys / _SAME).round() + 0.0, axis=0, return_index=True)[1]
    # Rounding may part two that are the same.
    apart = np.abs(np.diff(keys[kept], axis=0)).max(axis=1, initial=0) > _SAME
    return points.only(kept[np.r_[True, apart][: len(kept)]])


def _starts(field: Field, each: int, widest: float) -> np.ndarray:
    """Most are near the usual sizes. With several states, some lie on the faces where a state is 0."""
    size, random = len(field.states), np.random.default_rng(0)
    count = each * min(size**2, 16)
    shares = np.array([random.permutation(count) + 0.5 for _ in range(size)]).T / count
    starts = widest * (
        np.interp(shares, [0, 0.75, 1], [0, 0.4, 1]) if widest == _WIDEST else shares[:, :1] * 0.9 + shares * 0.1
    )
    starts *= (random.random(starts.shape) > 0.2) | (size == 1)
    starts = np.vstack([np.zeros(size), starts])
    return (
        np.vstack(
            [starts, starts * np.where(field.signed, random.choice([-1, 1], starts.shape) if size > 1 else -1, 1)]
        )
        if field.signed.any()
        else starts
    )


def check_isolated(field: Field, points: Points) -> None:
    with np.errstate(all="ignore"):
        slopes = field.slopes(*points)[1][:, :, :-1]
        slopes = np.nan_to_num(slopes / np.abs(slopes).max(axis=2, keepdims=True))
        flat = np.linalg.svd(slopes, compute_uv=False)[:, -1] < 1e-8
    if flat.sum() > max(len(flat) / 2, 3):
        raise NotIsolatedError(
            "The equilibria are not isolated, as when a total is conserved or an epidemic can stop anywhere. Write one "
            "state as the total less the others, or add an inflow and a loss."
        )
