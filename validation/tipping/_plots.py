"""Bifurcation diagrams."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ...core._plots import literal, new_figure, with_unit
from ._diagram import FALLING, RISING
lazy from ._result import Tipping, TippingSpread

_COLOURS = {RISING: "C3", FALLING: "C0"}


def plot_diagram(result: Tipping, branches: pd.DataFrame | None) -> Figure:
    width, loop = len(result.variables), result.loop
    figure, axes = new_figure(width, [7], 3.6 if width == 1 else 2.3, sharex=True)
    for place, (name, (panel,)) in enumerate(zip(result.variables, axes, strict=True)):
        if result.hysteresis:
            panel.axvspan(*result.hysteresis, color="0.94", linewidth=0, label="hysteresis")
        if branches is not None:
            stable, numbers = (branches.iloc[:, width + k].to_numpy() for k in (0, 1))
            breaks = np.flatnonzero(np.diff(numbers)) + 1
            x, y = (np.insert(own.to_numpy(float), breaks, np.nan) for own in (branches.index, branches.iloc[:, place]))
            shown = np.insert(stable, breaks, False)
            near = (
                ~shown | np.r_[False, ~shown[:-1] & np.isfinite(x[:-1])] | np.r_[~shown[1:] & np.isfinite(x[1:]), False]
            )
            panel.plot(x, np.where(shown, y, np.nan), color="0.1", linewidth=2.2, label="stable")
            panel.plot(x, np.where(near, y, np.nan), ":", color="0.45", linewidth=1.5, label="unstable")
        for direction, colour in _COLOURS.items() if result.hysteresis or branches is None else ():
            panel.plot(loop[name, direction], color=colour, linewidth=1, label=direction)
        panel.plot(result.points.index, result.points.iloc[:, place], "o", color="C1", markersize=6, zorder=4)
        panel.set_ylabel(with_unit(name, result.units))
    axes[-1, 0].set_xlabel(with_unit(result.along, result.units))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), frameon=False, ncols=5, loc="outside upper center")
    return figure


def plot_spread(spread: TippingSpread) -> Figure:
    figure, ((panel,),) = new_figure(1, [6.5], 3.2)
    for direction, colour in _COLOURS.items():
        values = spread.members[direction].dropna().sort_values(ascending=direction == RISING)
        panel.step(
            values, np.arange(1, len(values) + 1) / len(spread.members), where="post", color=colour, label=direction
        )
    panel.set(xlabel=literal(spread.along), ylabel="probability of having tipped", ylim=(0, 1.02))
    panel.legend(frameon=False)
    return figure
