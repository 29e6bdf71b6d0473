"""Runs of a simulator, each with its part to play in a reduction."""

import enum
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

_ROUNDING = 1e-12  # of an output's level
_ONSET = 1e-7  # of its largest change


class Role(enum.Enum):
    FIRST = enum.auto()  # always fitted
    SECOND = enum.auto()  # fitted as well, where the first are not enough
    VALIDATION = enum.auto()
    PROBE = enum.auto()  # a step of another size


class Run(NamedTuple):
    name: str  # "impulse", "step", "prbs", "random", or one of the user's
    role: Role
    record: pd.DataFrame  # of inputs and outputs, in order of time as numbers


class Recording(NamedTuple):
    runs: Sequence[Run]
    unperturbed: pd.DataFrame | None  # after its end, it is taken to stay as it is
    baseline: Mapping[str, float]  # of the inputs that are changed
    outputs: Sequence[str]
    step: float  # the shortest between rows
    even: bool  # whether all rows are that far apart


def levels_at(times: np.ndarray, unperturbed: pd.DataFrame, outputs: Sequence[str]) -> np.ndarray:
    """By (output, row)."""
    return np.array([np.interp(times, unperturbed.index.to_numpy(), unperturbed[name].to_numpy()) for name in outputs])


def changes_from(levels: np.ndarray, record: pd.DataFrame, outputs: Sequence[str]) -> np.ndarray:
    """By (output, row). An output that differs only by rounding has not changed."""
    changes = record[list(outputs)].to_numpy().T - levels
    return changes * (np.abs(changes).max(axis=1) > _ROUNDING * np.abs(levels).max(axis=1))[:, None]


def edges_of(changes: np.ndarray) -> np.ndarray:
    """The rows at which any input takes a new level, given their changes from the baseline by (input, row)."""
    return np.flatnonzero(np.diff(changes, prepend=0).any(axis=0))


def find_onsets(changes: np.ndarray) -> np.ndarray:
    """The first row in which each output responds, given its changes by (output, row); 0 if it never does."""
    sizes = np.abs(changes)
    return (sizes > _ONSET * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
