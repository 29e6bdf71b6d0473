"""Following equilibria as a quantity changes, by pseudo-arclength continuation.

The range is cut into slabs. Each equilibrium on a cut is followed into the slabs on both sides, until it leaves them.
So all stretches are short, and are followed at once.
"""

from typing import NamedTuple

import numpy as np

from ._field import Field
from ._roots import LARGEST, Points, solved

_STRETCH = 6.0  # the whole range counts as so long, beside the states' coordinates
_STEP, _SHORTEST, _MOST_STEPS = 0.08, 1e-7, 600
_BISECTIONS = 36


class Stretches(NamedTuple):
    """Consecutive points with the same number lie on one curve."""

    points: Points
    numbers: np.ndarray
    tangents: np.ndarray
    growth: np.ndarray


class Events(NamedTuple):
    points: Points
    kinds: np.ndarray
    sides: np.ndarray  # +1 if a stable state ends there as the quantity rises, -1 as it falls, and 0 if none does


def _units(points: np.ndarray) -> np.ndarray:
    return np.append(np.ones(points.shape[1] - 1), 1 / _STRETCH)


def _corrected(
    field: Field, guesses: np.ndarray, owners: np.ndarray, tangents: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points on the curve across from the guesses, or NaN; and the tangents there."""
    points, units = guesses.copy(), _units(guesses)
    for _ in range(6):
        rates, slopes = field.slopes(points, owners)
        bordered = np.concatenate([slopes * units, tangents[:, None]], axis=1)
        step = solved(bordered, np.pad(-rates, ((0, 0), (0, 1))))
        points += step * units
        if not (np.abs(step) > 1e-11).any():
            break
    points[~(np.abs(step).max(axis=1) < 1e-8)] = np.nan
    along = solved(bordered, np.broadcast_to(np.eye(len(units))[-1], points.shape))
    return points, along / np.linalg.norm(along, axis=1, keepdims=True)


@np.errstate(all="ignore")
def follow(field: Field, seeds: Points, slab: float) -> Stretches:
    inward = [(seeds.only(seeds.at[:, -1] < 1 - slab / 2), 1.0), (seeds.only(seeds.at[:, -1] > slab / 2), -1.0)]
    points, owners = (np.concatenate([own[k] for own, _ in inward]) for k in (0, 1))
    signs, units = np.concatenate([np.full(len(own.owners), sign) for own, sign in inward]), _units(points)
    low = points[:, -1] + np.minimum(signs, 0) * slab
    tangents = _corrected(field, points, owners, np.outer(signs, np.eye(len(units))[-1]))[1]
    steps, moving = np.full(len(points), _STEP / 4), np.flatnonzero(np.isfinite(tangents).all(axis=1))
    trail = [(moving, points[moving], tangents[moving])]
    for _ in range(_MOST_STEPS):
        if not len(moving):
            break
        here, heading, bottom = points[moving], tangents[moving], low[moving]
        guesses = here + steps[moving, None] * heading * units
        # The last step lands on the cut.
        beyond = guesses[:, -1] - guesses[:, -1].clip(bottom, bottom + slab)
        guesses -= np.nan_to_num(beyond / heading[:, -1])[:, None] * heading * units / units[-1]
        across = np.where(beyond[:, None] != 0, np.sign(beyond)[:, None] * np.eye(len(units))[-1], heading)
        found, turned = _corrected(field, guesses, owners[moving], across)
        good = ((turned * heading).sum(axis=1) > 0.97) & (
            np.abs((found - guesses) / units).max(axis=1) < steps[moving] / 2
        )
        good &= ((found[:, :-1] > -1e-9) | field.signed).all(axis=1)
        points[moving[good]], tangents[moving[good]] = found[good], turned[good]
        trail.append((moving[good], found[good], turned[good]))
        steps[moving] = np.where(good, np.minimum(1.6 * steps[moving], _STEP), steps[moving] / 3)
        outside = (beyond != 0) | (np.abs(found[:, -1] - bottom - slab / 2) > slab / 2)
        ended = good & (outside | (np.abs(found[:, :-1]).max(axis=1) > LARGEST))
        moving = moving[~ended & (steps[moving] > _SHORTEST)]
    numbers, at, along = map(np.concatenate, zip(*trail, strict=True))
    order = np.argsort(numbers, kind="stable")
    order = order[np.isin(numbers[order], _unrepeated(numbers[order], at[order], owners))]
    found_points = Points(at[order], owners[numbers[order]])
    return Stretches(found_points, numbers[order], along[order], field.growth(*found_points))


def _unrepeated(numbers: np.ndarray, points: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Most stretches were followed from both ends."""
    own, firsts, counts = np.unique(numbers, return_index=True, return_counts=True)
    ends = points[firsts], points[firsts + counts - 1]
    keys = np.column_stack([owners[own], ends[0] + ends[1], np.abs(ends[0] - ends[1])]).round(4) + 0.0
    return own[np.unique(keys, axis=0, return_index=True)[1]]


@np.errstate(all="ignore")
def events_on(field: Field, stretches: Stretches) -> Events:
    """Where a curve turns back, or its stability changes."""
    (at, owners), numbers, tangents, growth = stretches
    stable, rising, joined = growth.real < 0, tangents[:, -1] > 0, numbers[1:] == numbers[:-1]
    turns = joined & (rising[1:] != rising[:-1])
    first = np.flatnonzero(turns | (joined & (stable[1:] != stable[:-1])))
    if not len(first):
        return Events(Points(at[:0], owners[:0]), np.zeros(0, str), np.zeros(0, int))
    low, high, heading, folds = at[first], at[first + 1], tangents[first], turns[first]
    for _ in range(_BISECTIONS):
        middle, turned = _corrected(field, (low + high) / 2, owners[first], heading)
        middle = np.where(np.isnan(middle), (low + high) / 2, middle)  # where two curves cross
        same = np.where(
            folds, (turned[:, -1] > 0) == rising[first], (field.growth(middle, owners[first]).real < 0) == stable[first]
        )
        low, high = np.where(same[:, None], middle, low), np.where(same[:, None], high, middle)
    spin = np.abs(field.growth(low, owners[first]).imag)
    flips = field.discrete & np.isclose(np.cos(spin * field.step), -1)
    changes = stable[first] != stable[first + 1]
    kinds = np.select([folds, flips, spin > 0], ["fold", "period doubling", "oscillation"], "exchange")
    sides = np.where(folds | stable[first], 1, -1) * np.where(rising[first], 1, -1) * changes
    inside = (low[:, -1] >= 0) & (low[:, -1] <= 1)
    kept = np.flatnonzero(inside)[_first_of_each(Points(low, owners[first]).only(inside))]
    return Events(Points(low[kept], owners[first][kept]), kinds[kept], sides[kept])


def _first_of_each(points: Points) -> np.ndarray:
    """In order of member and of the varied quantity."""
    order = np.lexsort([points.at[:, -1], points.owners])
    keys = np.column_stack([points.owners, points.at])[order]
    return order[np.r_[True, np.abs(np.diff(keys, axis=0)).max(axis=1, initial=0) > 1e-3][: len(order)]]
