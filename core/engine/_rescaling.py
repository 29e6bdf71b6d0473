"""Smaller units for unknowns that act on the outputs while far below their dimensional size.

A coordinate `unit * sinh(z)` is linear below its unit. An inoculum of 1e-9 trades off against a growth rate on a
logarithmic scale, and is smaller than a finite-difference step, so a descent needs a smaller unit to reach it.
"""

import numpy as np

from ._coordinates import Coordinates

# A sensitivity is the root mean square change of the outputs, as a fraction of their spread, per unit of z.
_MIN_SENSITIVITY = 30.0
_RESCALED_SENSITIVITY = 1e-3
LINEAR_Z = 0.03  # only an unknown that is closer to zero than this is rescaled
_ROUNDING_EFFECT = 1e-8  # |z| * sensitivity, below which a finite difference is rounding error
_RESCALED_FLOOR = 1e-3  # in the rescaled z, of a range that ends at zero
MIN_FACTOR = 1e-100
# An unknown inside a logarithm can chase a degenerate limit, as Gompertz decay becomes exponential for K -> 0.
# Below this z, a value is followed only while its order of magnitude has at least this effect, |z| * sensitivity.
_DEGENERATE_Z, _STRONG_EFFECT = 1e-15, 0.1


def has_value_below(z: np.ndarray, magnitude: float) -> bool:
    """Every descent asks this, and for so few values a list is several times faster than numpy."""
    return min(map(abs, z.tolist()), default=magnitude) < magnitude


def compute_unit_factors(z: np.ndarray, sensitivities: np.ndarray) -> np.ndarray:
    """The factor by which each unit must shrink; 1 where it is adequate."""
    magnitudes = np.abs(z)
    sensitive = (
        (magnitudes < LINEAR_Z) & (sensitivities > _MIN_SENSITIVITY) & (magnitudes * sensitivities > _ROUNDING_EFFECT)
    )
    factors = np.divide(_RESCALED_SENSITIVITY, sensitivities, np.ones(len(z)), where=sensitive)
    if not _has_strong_effect(z, sensitivities):
        factors = np.maximum(factors, np.minimum(magnitudes, _DEGENERATE_Z) / _RESCALED_FLOOR)
    return factors.clip(MIN_FACTOR)


def find_degenerate(z: np.ndarray, sensitivities: np.ndarray) -> np.ndarray:
    """Which unknowns have run off to zero while their effect faded."""
    return (np.abs(z) < 2 * _DEGENERATE_Z) & (not _has_strong_effect(z, sensitivities))


def _has_strong_effect(z: np.ndarray, sensitivities: np.ndarray) -> bool:
    """Of any small value, since others may have to shrink with it."""
    return bool(((np.abs(z) < LINEAR_Z) & (np.abs(z) * sensitivities > _STRONG_EFFECT)).any())


def rescale_point(z: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """The same values, in units that are multiplied by `factors`."""
    return np.where(factors == 1, z, np.arcsinh(np.sinh(z) / factors))


def rescale_coordinates(coordinates: Coordinates, factors: np.ndarray, ends_at_zero: np.ndarray) -> Coordinates:
    """`ends_at_zero` has a row for the lower bounds and one for the upper, true where the range's end is zero."""
    low, high = (rescale_point(bound, factors) for bound in (coordinates.low, coordinates.high))
    rescaled = factors < 1
    return coordinates._replace(
        unit=coordinates.unit * factors,
        low=np.where(rescaled & ends_at_zero[0], _RESCALED_FLOOR, low),
        high=np.where(rescaled & ends_at_zero[1], -_RESCALED_FLOOR, high),
        reach=np.where(rescaled, 1.0, coordinates.reach),
    )


def rescale_solver_floors(floors: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """States must be accurate at sizes as small as the rescaled unknowns, from which they may grow."""
    return floors * min(factors.min() / _RESCALED_SENSITIVITY, 1.0)


def restore_information(information: np.ndarray, rescaled_z: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """An information matrix in the rescaled coordinates, converted to the original ones."""
    slopes = np.cosh(rescale_point(rescaled_z, 1 / factors)) / (factors * np.cosh(rescaled_z))
    return information * np.outer(slopes, slopes)
