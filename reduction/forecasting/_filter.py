"""What every way of assimilating observations can do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core._bands import Spread
from ...core._records import Record
from ...core._samples import Samples

LEAST_TO_CALIBRATE = 8  # observations


class Memory(NamedTuple):
    """All that a filter needs to go on from where it stopped."""

    context: Samples  # the last rows
    state: Any


class Filter(ABC):
    """Works on stretches: records of one piece, in order of time. With a `memory`, its context is their first rows.

    A distribution is an array by (layer, row, variable). The layers are members, or a mean and a deviation.
    """

    outputs: tuple[str, ...]
    variables: tuple[str, ...]
    foresight: float = 0  # rows that can be forecast beyond the last input
    columns: Mapping[str, str] = {}

    @abstractmethod
    def read(self, record: Record) -> Samples: ...

    @abstractmethod
    def predict(self, stretch: Samples, lead: int, memory: Memory | None) -> tuple[np.ndarray, Memory]:
        """The distribution of each new row, given the observations up to `lead` rows before it."""

    @abstractmethod
    def judge(self, stretch: Samples, leads: Sequence[int]) -> np.ndarray:
        """By (lead, layer, row, output): the forecast's mean, and whether its 95% interval holds the observation."""

    @abstractmethod
    def smooth(self, stretch: Samples) -> np.ndarray:
        """The distribution of each row, given all the observations."""

    @abstractmethod
    def spread(self, layers: np.ndarray, index: pd.Index) -> Spread: ...

    @abstractmethod
    def certain(self, layers: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The distribution in which values are known."""

    @abstractmethod
    def describe(self) -> list[str]: ...


def too_short(name: str, count: int) -> ValueError:
    return ValueError(
        f"The record is too short: this model's errors must be learnt from it, and {name!r} has {count} of the "
        f"{LEAST_TO_CALIBRATE} values that takes. Use a longer record, or a model that was fitted to measurements."
    )
