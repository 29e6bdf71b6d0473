"""What `tipping` finds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from ...core._display import Block, Displayed, Table, number
from ...core._frozen import Values
from ...core._messages import counted
from ...core._pickling import PicklesFunctions
from ._diagram import FALLING, RISING, diagram, equilibria_at
from ._field import Field
from ._sweep import Sweep, loop_table

_GRID = 201
TIPS = ("fold", "jump")


def tips_in(points: pd.DataFrame, width: int) -> pd.Series:
    """The direction of each tipping point, in a table of events that begins with so many variables."""
    kinds, sides = points.iloc[:, width], points.iloc[:, width + 1]
    return sides[kinds.isin(TIPS) & (sides != "")]


class Tipping(Displayed, ABC):
    """Tables are indexed by the quantity that is varied."""

    along: str
    over: tuple[float, float]
    variables: tuple[str, ...]
    units: Mapping[str, str] = Values({})
    points: pd.DataFrame  # with the `kind` of each, and whether a stable state is lost there when "rising" or "falling"

    @property
    @abstractmethod
    def loop(self) -> pd.DataFrame:
        """Where the system rests as the quantity slowly rises, and then falls; with columns (variable, direction)."""

    @property
    def tipping_points(self) -> pd.Series:
        """The values at which a stable state vanishes, by the direction in which it does."""
        tips = tips_in(self.points, len(self.variables))
        return pd.Series(tips.index, pd.Index(tips, name="when"), float, self.along)

    @property
    def hysteresis(self) -> tuple[float, float] | None:
        """The range over which the state depends on where the system came from, if there is one."""
        tips = self.tipping_points
        if not len(tips):
            return None
        low, high = tips[tips.index == FALLING].min(), tips[tips.index == RISING].max()
        low, high = float(np.nan_to_num(low, nan=self.over[0])), float(np.nan_to_num(high, nan=self.over[1]))
        return (low, high) if low < high else None

    def _blocks(self) -> list[Block]:
        title, width = (
            f"Stable states as {self.along} goes from {self.over[0]:.4g} to {self.over[1]:.4g}",
            len(self.variables),
        )
        rows = [
            [number(at, 7), *map(number, row[:width]), *row[width : width + 2]] for at, *row in self.points.itertuples()
        ]
        table = Table(
            [self.along, *self.variables, "kind", "a stable state is lost when"], rows, [self.along, *self.variables]
        )
        verdict = (
            f"{counted(len(self.tipping_points), 'tipping point')}."
            if len(self.tipping_points)
            else "No tipping point."
        )
        if self.hysteresis:
            verdict += " From {:.4g} to {:.4g}, the state depends on where the system came from.".format(
                *self.hysteresis
            )
        return [title, table if rows else "", verdict]

    def plot(self) -> Figure:
        """The bifurcation diagram, with the paths as the quantity rises and falls."""
        from ._plots import plot_diagram

        return plot_diagram(self, getattr(self, "branches", None))


class SweptTipping(Tipping):
    """Of a simulator, whose unstable states cannot be seen."""

    def __init__(self, along: str, over: tuple[float, float], found: Sweep) -> None:
        self.along, self.over, self._found, self.points = along, over, found, found.points.rename_axis(along)
        self.variables = tuple(found.loop.columns.unique(0))

    @property
    def loop(self) -> pd.DataFrame:
        return self._found.loop.rename_axis(self.along)

    def _blocks(self) -> list[Block]:
        if not self._found.settled:
            return [super()._blocks()[0], "Even the slowest sweep lagged, so nothing can be said. Give a longer `dt`."]
        step = (self.over[1] - self.over[0]) / (len(self._found.loop) - 1)
        return [*super()._blocks(), f"From a slow sweep in steps of {step:.3g}, which is the precision."]


class ModelTipping(Tipping, PicklesFunctions):
    """`branches` has the equilibria. Consecutive rows of one `stretch` lie on a curve."""

    def __init__(self, along: str, field: Field, spread: Callable[[], TippingSpread | None]) -> None:
        self.along, self.over, self.variables, self._field, self._spread = (
            along,
            field.over,
            field.variables,
            field,
            spread,
        )
        self.units = field.units
        branches, points = diagram(field, 1, 16, 24)
        self.branches, self.points = branches.iloc[:, :-1].rename_axis(along), points.iloc[:, :-1].rename_axis(along)

    @cached_property
    def _grid(self) -> tuple[np.ndarray, pd.DataFrame]:
        points, table = equilibria_at(self._field, np.linspace(0, 1, _GRID))
        stable = table.iloc[:, len(self.variables)].to_numpy()
        return points.at[stable], table.set_axis(pd.Index(self._field.value_at(points.at), name=self.along))[stable]

    @property
    def resilience(self) -> pd.DataFrame:
        """Each stable state over the range, as `equilibria` describes it."""
        return self._grid[1].copy()

    @property
    def loop(self) -> pd.DataFrame:
        (points, table), levels = self._grid, np.linspace(0, 1, _GRID)
        paths, values, last = (
            np.full((2 * _GRID, len(self.variables)), np.nan),
            table.iloc[:, : len(self.variables)].to_numpy(),
            np.zeros(1),
        )
        for row, level in enumerate([*levels, *levels[::-1]]):
            if len(own := np.flatnonzero(points[:, -1] == level)):
                nearest = own[np.linalg.norm(points[own, :-1] - last, axis=1).argmin()]
                paths[row], last = values[nearest], points[nearest, :-1]
        at = self._field.value_at(levels[:, None])
        return loop_table(at, paths[:_GRID], paths[: _GRID - 1 : -1], self.variables).rename_axis(self.along)

    @cached_property
    def _uncertainty(self) -> TippingSpread | None:
        return self._spread()

    @property
    def uncertainty(self) -> TippingSpread:
        """Across the models of a ranking, and draws of their parameters."""
        if self._uncertainty is None:
            raise ValueError("Nothing is uncertain here. Fit the model, or give distributions as `parameters`.")
        return self._uncertainty

    def _blocks(self) -> list[Block]:
        return [*super()._blocks(), *(self._uncertainty._blocks() if self._uncertainty else ())]


class TippingSpread(Displayed):
    """`members` has a row for each, with its first tipping point when "rising", and its first when "falling".

    That includes the `failed` ones, which have no equilibrium anywhere in the range, and so no tipping point in it.
    """

    def __init__(self, along: str, members: pd.DataFrame, failed: int) -> None:
        self.along, self.members, self.failed = along, members, failed

    @property
    def probability(self) -> float:
        """That there is a tipping point in the range."""
        return float(self.members.notna().any(axis=1).mean())

    @property
    def table(self) -> pd.DataFrame:
        """For each direction, the probability of a tipping point, and quantiles of where it is if there is one."""
        quantiles = self.members.quantile([0.05, 0.5, 0.95]).set_axis(["5%", "median", "95%"]).T
        return quantiles.assign(probability=self.members.notna().mean())[["probability", "5%", "median", "95%"]]

    def plot(self) -> Figure:
        """The probability of having tipped, as the quantity rises and as it falls."""
        from ._plots import plot_spread

        return plot_spread(self)

    def _blocks(self) -> list[Block]:
        table = self.table
        rows = [[name, f"{chance:.0%}", *map(number, rest)] for name, chance, *rest in table.itertuples()]
        title = (
            f"Across {counted(len(self.members), 'member')}, a tipping point has a chance of {self.probability:.0%}."
        )
        if self.failed:
            fraction = self.failed / len(self.members)
            title += f" Another {fraction:.0%} have no equilibrium that could be found anywhere in the range."
        return [title, Table(["when", *table.columns], rows, list(table.columns)) if self.probability else ""]
