"""Runs of a simulator, each averaged over enough replicates, within a limit on runs."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core._messages import FitError
from ...core._simulator import Simulator, failed_run

FEWEST = 8
_MOST = 128


class Mean(NamedTuple):
    values: np.ndarray  # (row, output)
    departures: np.ndarray  # of each replicate from them

    @property
    def variance(self) -> np.ndarray:
        """Of `values`."""
        count = len(self.departures)
        return (self.departures**2).sum(axis=0) / max(count * (count - 1), 1)


class Replicator:
    def __init__(self, simulator: Simulator, replicates: int | None, limit: float, seed: int) -> None:
        self.simulator, self._fixed, self._limit = simulator, replicates, limit
        self._seeds = np.random.default_rng([seed, 2])
        self.count, self.replicates = 0, replicates or FEWEST
        self._asked = False

    @property
    def stochastic(self) -> bool:
        return self.replicates > 1

    def mean(
        self, title: str, inputs: pd.DataFrame, initial: Mapping[str, float], setting: Mapping[str, float]
    ) -> Mean:
        """The first call finds out whether runs differ at all."""
        runs = [self.run(title, inputs, initial, setting) for _ in range(min(self.replicates, 2))]
        if not self._asked and len(runs) > 1 and np.array_equal(runs[0], runs[1]):
            self.replicates = 1
        self._asked = True
        runs += [self.run(title, inputs, initial, setting) for _ in range(self.replicates - len(runs))]
        mean = np.mean(runs, axis=0)
        return Mean(mean, np.array(runs) - mean)

    def provide_for(self, noise: float, tolerance: float, experiments: int) -> None:
        """`noise` is the variance of a mean so far, as a share of the signal."""
        if self.stochastic and not self._fixed:
            wanted = min(max(math.ceil(self.replicates * noise / tolerance), FEWEST), _MOST)
            self.replicates = int(max(min(wanted, (self._limit - self.count) / experiments), 2))

    def run(
        self, title: str, inputs: pd.DataFrame, initial: Mapping[str, float], setting: Mapping[str, float]
    ) -> np.ndarray:
        if self.count >= self._limit:
            raise FitError("The experiments need more runs than `max_runs`. Raise it, or give `duration`.")
        self.count += 1
        try:
            seed = int(self._seeds.integers(2**31))
            return self.simulator.simulate(inputs, initial=initial, parameters=setting, seed=seed).to_numpy()
        except Exception as error:
            conditions = "".join(f", with {name} = {value:.4g}" for name, value in {**initial, **setting}.items())
            raise failed_run(title, error, conditions) from error
