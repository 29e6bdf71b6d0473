"""The coordinates in which unknowns are searched."""

import math
from typing import NamedTuple

import numpy as np

from .._compiled import entry_point, kernel
from .._structure import Range

# Below this share of its likely size, a positive unknown is searched linearly, down to nearly zero.
_LINEAR_BELOW = 1e-4
_NEARLY_ZERO = 1e-7
_FARTHEST = 1e7  # times its likely size, an unknown is as good as infinite


def axis(limits: Range, size: float, guess: float, reach: float) -> tuple[float, float, float, float, float]:
    """The unit, ends, reach and centre of one unknown's coordinate."""
    low, high = limits
    one_sided = low >= 0 or high <= 0
    nearest = max(low, -high, 0.0)
    unit = (nearest or size) * _LINEAR_BELOW if one_sided else size
    farthest = _FARTHEST * max(size, nearest)
    start, end = (math.asinh((e if math.isfinite(e) else math.copysign(farthest, e)) / unit) for e in limits)
    if not limits.known:
        start, end = start or min(_NEARLY_ZERO, end / 2), end or max(-_NEARLY_ZERO, start / 2)
    centre = math.asinh((-abs(guess) if high <= 0 else guess) / unit)
    return unit, start, end, min(reach, (end - start) / 3) or 1.0, min(max(centre, start), end)


class Coordinates(NamedTuple):
    """The unknowns as `unit * sinh(z)`, with z in a box.

    That is linear near zero and logarithmic far from it, so a range may end at zero or span it.
    """

    unit: np.ndarray
    low: np.ndarray
    high: np.ndarray
    reach: np.ndarray  # a large change of z
    # In k*h**n the unit of k follows n: it is multiplied by exp(coupling @ (parameters - pivot)).
    coupling: np.ndarray
    pivot: np.ndarray
    positions: np.ndarray  # (piece, parameter or initial state): where each stands in z


@entry_point
def decode(coordinates: Coordinates, z: np.ndarray) -> np.ndarray:
    values, own = np.empty(len(z)), np.empty(coordinates.positions.shape[1])
    for piece in range(len(coordinates.positions)):
        decode_into(coordinates, z, piece, own)
        for k in range(len(own)):
            values[coordinates.positions[piece, k]] = own[k]
    return values


@kernel
def decode_into(coordinates: Coordinates, z: np.ndarray, piece: int, values: np.ndarray) -> None:
    """Fill `values` with one piece's parameters, then with its initial states."""
    parameters = len(coordinates.pivot)
    for k in range(len(values)):
        position = coordinates.positions[piece, k]
        values[k] = coordinates.unit[position] * math.sinh(z[position])
    for k in range(parameters):
        shift = 0.0
        for j in range(parameters):
            shift += coordinates.coupling[k, j] * (values[j] - coordinates.pivot[j])
        if shift != 0.0:
            values[k] *= math.exp(shift)
