"""The spread of possible values in each row of a record."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import NormalDist

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from ._frozen import Values
from ._member_statistics import compute_mean, compute_moments, compute_quantiles
from ._messages import counted, listing
from ._records import header


class Spread(ABC):
    """A distribution for each row and variable."""

    index: pd.Index
    variables: tuple[str, ...]
    units: Mapping[str, str] = Values({})

    @abstractmethod
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation, by (row, variable)."""

    @abstractmethod
    def _quantiles(self, levels: np.ndarray) -> np.ndarray:
        """By (level, row, variable)."""

    @property
    def mean(self) -> pd.DataFrame:
        return pd.DataFrame(self._moments()[0], self.index, header(self.variables), copy=False)

    @property
    def std(self) -> pd.DataFrame:
        return pd.DataFrame(self._moments()[1], self.index, header(self.variables), copy=False)

    def quantiles(self, levels: Sequence[float] = (0.05, 0.5, 0.95)) -> pd.DataFrame:
        """A DataFrame on the record's index, with columns (variable, level)."""
        wanted = np.atleast_1d(levels)
        if wanted.dtype.kind not in "iuf" or not ((wanted >= 0) & (wanted <= 1)).all():
            raise ValueError(f"Quantiles are at levels from 0 to 1, as in [0.05, 0.95]; not {levels!r}.")
        values = self._quantiles(wanted).transpose(1, 2, 0).reshape(len(self.index), -1)
        return pd.DataFrame(values, self.index, _by_level(self.variables, tuple(wanted.astype(float).tolist())).copy())

    def plot(self) -> Figure:
        """A fan chart of the median and the central 50% and 90%."""
        from ._plots import plot_bands

        return plot_bands(self, "Median, 50% and 90%" + self._source())

    def _source(self) -> str:
        return ""


@lru_cache(maxsize=16)  # it takes longer than a forecast's update
def _by_level(variables: tuple[str, ...], levels: tuple[float, ...]) -> pd.MultiIndex:
    return pd.MultiIndex.from_product([variables, levels], names=["variable", "level"])


@dataclass(frozen=True, repr=False, eq=False)
class Bands(Spread):
    """Members by (member, row, variable). From the row where one fails, it is infinite if it diverged, and else NaN.

    Quantiles count those that diverged. `mean` and `std` are of the members that are finite in each row.
    """

    members: np.ndarray
    index: pd.Index
    variables: tuple[str, ...]
    failed: np.ndarray  # for each member
    units: Mapping[str, str] = field(default_factory=dict)
    start: str = ""  # a sentence that says where the runs start

    def __post_init__(self) -> None:
        self.members.flags.writeable = self.failed.flags.writeable = False

    @property
    def mean(self) -> pd.DataFrame:
        return pd.DataFrame(compute_mean(self.members), self.index, list(self.variables))

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance, _ = compute_moments(self.members)
        return mean, np.sqrt(variance)

    def _quantiles(self, levels: np.ndarray) -> np.ndarray:
        return compute_quantiles(self.members, levels)

    def _source(self) -> str:
        return f" of {len(self.members):,} runs" + (f" ({self.failed.sum():,} failed)" if self.failed.any() else "")

    def __repr__(self) -> str:
        return (
            f"Bands for {listing(self.variables)} over {counted(len(self.index), 'row')}: "
            f"{counted(len(self.members), 'member')}, of which {self.failed.sum():,} failed"
            + f"\n{self.start}"
            * bool(self.start)
        )


@dataclass(frozen=True, repr=False, eq=False)
class NormalBands(Spread):
    """Normal distributions, by (row, variable)."""

    centres: np.ndarray
    deviations: np.ndarray
    index: pd.Index
    variables: tuple[str, ...]

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.centres.copy(), self.deviations.copy()

    def _quantiles(self, levels: np.ndarray) -> np.ndarray:
        scores = np.array([NormalDist().inv_cdf(level) for level in levels.clip(1e-16, 1 - 1e-16)])
        return self.centres + scores[:, None, None] * self.deviations

    def __repr__(self) -> str:
        return f"Normal bands for {listing(self.variables)} over {counted(len(self.index), 'row')}"
