"""Drivers that differ from member to member."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core._messages import suggestion
from ...core._pickling import PicklesFunctions
from ...core._records import numbers_in
from ...core._task import as_table
from ._distributions import read_distribution

# From a generator and a number of members, to values by (member, row).
Paths = Callable[[np.random.Generator, int], np.ndarray]


class MarkovChain(PicklesFunctions):
    """A driver that moves at random among a few states, one step in each row.

    Parameters
    ----------
    transitions
        In row i, the chance of each state after state i. A chain starts from its long-run shares.
    values
        The driver in each state: a number, or a distribution as `ensemble` takes them.

    Examples
    --------
    >>> import dynsift as ds
    >>> rain = ds.MarkovChain([[0.8, 0.2], [0.6, 0.4]], [0, (1, 20)])
    >>> rain.shares.round(2).tolist()
    [0.75, 0.25]
    """

    def __init__(self, transitions: Sequence[Sequence[float]] | np.ndarray, values: Sequence[Any]) -> None:
        self.transitions, count = np.array(transitions, float), len(values)
        if self.transitions.shape != (count, count) or not (
            (self.transitions >= 0).all() and np.allclose(self.transitions.sum(axis=1), 1)
        ):
            raise ValueError(
                f"`transitions` must be {count} rows of {count} chances, one for each value, that add to 1."
            )
        self._values = [read_distribution(f"state {k}", value) for k, value in enumerate(values)]
        self._spacing: pd.Timedelta | None = None  # of the dated record that it was estimated from

    @classmethod
    def wet_and_dry(cls, rain: pd.Series, threshold: float = 0.0) -> MarkovChain:
        """Two states, from a record of rain. Wet amounts are drawn from those in it."""
        values = np.asarray(rain, float)
        wet, known = values > threshold, ~np.isnan(values[1:] + values[:-1])
        counts = np.bincount((2 * wet[:-1] + wet[1:])[known], minlength=4).reshape(2, 2)
        if not counts.sum(axis=1).all():
            raise ValueError(f"The record needs both wet rows, above {threshold:g}, and dry ones.")
        chain, amounts = cls(counts / counts.sum(axis=1, keepdims=True), [0, 0]), np.sort(values[wet])
        chain._values[1] = lambda shares: amounts[(shares * len(amounts)).astype(int)]
        chain._spacing = _get_spacing(getattr(rain, "index", None))
        return chain

    @property
    def shares(self) -> np.ndarray:
        """Of the time in each state."""
        count = len(self.transitions)
        balance = np.vstack([self.transitions.T - np.eye(count), np.ones(count)])
        return np.linalg.lstsq(balance, np.eye(count + 1)[-1])[0].clip(0)

    def __call__(self, random: np.random.Generator, size: int, rows: int) -> np.ndarray:
        states, edges = np.empty((rows, size), int), self.transitions.cumsum(axis=1)[:, :-1]
        for row in range(rows):
            own = edges[states[row - 1]] if row else self.shares.cumsum()[:-1]
            states[row] = (random.random((size, 1)) >= own).sum(axis=1)
        values = random.random(states.shape)
        for state, quantiles in enumerate(self._values):
            values[states == state] = quantiles(values[states == state])
        return values.T


def read_drivers(given: Any, index: pd.Index) -> Callable[[np.random.Generator, int], dict[str, np.ndarray]]:
    """From a list of alternative records, or from a way to vary each of some drivers."""
    if isinstance(given, list | tuple):
        if not given or not all(isinstance(frame, pd.DataFrame) for frame in given):
            raise TypeError("`drivers` is a dict by name, or a list of alternative records.")
        names = [name for name in given[0].select_dtypes("number") if all(name in frame for frame in given)]
        tables = {name: np.array([_aligned(frame, name, index) for frame in given]) for name in names}

        def alternatives(random: np.random.Generator, size: int) -> dict[str, np.ndarray]:
            chosen = random.permutation(np.resize(random.permutation(len(given)), size))
            return {name: table[chosen] for name, table in tables.items()}

        return alternatives
    paths = {name: _paths(name, value, index) for name, value in as_table("drivers", given).items()}
    return lambda random, size: {name: draw(random, size) for name, draw in paths.items()}


def _aligned(frame: pd.DataFrame, name: str, index: pd.Index) -> np.ndarray:
    values = numbers_in(frame if frame.index.equals(index) else frame.reindex(index), name)
    if np.isnan(values).any():
        raise ValueError(f"An alternative for {name!r} has no value at {index[np.isnan(values).argmax()]}.")
    return values


def _get_spacing(index: Any) -> pd.Timedelta | None:
    """The median time between dated rows."""
    return index.sort_values().diff().median() if isinstance(index, pd.DatetimeIndex) and len(index) > 1 else None


def _paths(name: str, given: Any, index: pd.Index) -> Paths:
    rows = len(index)
    if isinstance(given, MarkovChain):
        if given._spacing and (spacing := _get_spacing(index)) and abs(spacing / given._spacing - 1) > 0.15:
            raise ValueError(
                f"The chain for {name!r} takes a step in each row and was estimated from rows {given._spacing} apart, "
                f"but the record's are {spacing} apart. Resample one of them to the other's spacing."
            )
        back = np.argsort(np.argsort(index)) if index.nlevels == 1 else slice(None)
        return lambda random, size: given(random, size, rows)[:, back]
    if callable(given) and not hasattr(given, "cdf"):

        def generated(random: np.random.Generator, size: int) -> np.ndarray:
            values = np.array([np.asarray(given(random), float) for _ in range(size)])
            if values.shape != (size, rows) or not np.isfinite(values).all():
                raise ValueError(f"The function for {name!r} must return a finite number for each of {rows} rows.")
            return values

        return generated
    quantiles = read_distribution(name, given)
    return lambda random, size: quantiles(random.random((size, rows)))


def check_drivers(names: Mapping[str, Any], inputs: Sequence[str], strictly: bool) -> None:
    for name in names:
        if name not in inputs and (strictly or not set(names) & set(inputs)):
            raise ValueError(f"`drivers` names {name!r}, which is no input. {suggestion(name, inputs)}")
