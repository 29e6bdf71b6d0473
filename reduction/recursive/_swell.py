"""Noise that grows with the output, as a river's does."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core._scores import bic


class Swell(NamedTuple):
    """The noise is 1 + growth*x**power times its least, where x is the output's height above `least`, in `unit`s."""

    growth: float = 0.0
    power: float = 1.0
    least: float = 0.0
    unit: float = 1.0

    def at(self, levels: np.ndarray) -> np.ndarray:
        return 1 + self.growth * ((levels - self.least).clip(0) / self.unit) ** self.power


def choose_swell(errors: np.ndarray, levels: np.ndarray, growths: Sequence[float] = (0.3, 1, 3, 10, 30)) -> Swell:
    """By BIC, for independent errors."""

    def score(swell: Swell) -> float:
        scales = swell.at(levels)
        deviance = len(errors) * math.log(np.mean((errors / scales) ** 2) + 1e-300) + 2 * np.log(scales).sum()
        return bic(deviance, 2 * bool(swell.growth), len(errors))

    least, unit = float(levels.min()), float(levels.std())
    return min([Swell(), *(Swell(g, power, least, unit) for g in growths for power in (0.5, 1.0) if unit)], key=score)
