"""Plots of sensitivity, profiles and validity."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..core._plots import GREY, label_time, literal, new_figure
from ..core._records import time_index
from ._validity import CLASSES

_CLASS_COLOURS = ("#cfe8cf", "#fde7a9", "#f0a9a0")


def plot_sensitivity(table: pd.DataFrame) -> Figure:
    variables = table.index.unique("variable")
    figure, axes = new_figure(len(variables), [6.5], 0.7 + 0.3 * len(table) / len(variables))
    main, other = table.columns[2], "first_order" if "first_order" in table else "sigma"
    for name, (panel,) in zip(variables, axes, strict=True):
        own = table.loc[name][::-1]
        places = np.arange(len(own))
        panel.barh(places + 0.2, own[main], 0.4, xerr=own.iloc[:, 3], label=main.replace("_", " "), ecolor=GREY)
        panel.barh(places - 0.2, own[other], 0.4, label=other.replace("_", " "))
        panel.set_yticks(places, list(map(literal, own.index)))
        panel.set_title(literal(name), loc="left", size=10)
    axes[0, 0].legend(frameon=False, loc="lower right")
    return figure


def plot_profiles(curves: Mapping[str, pd.Series], threshold: float) -> Figure:
    across = min(len(curves), 3)
    figure, axes = new_figure(-(-len(curves) // across), [3.3] * across, 2.4, sharey=True)
    for panel in axes.flat[len(curves) :]:
        panel.set_visible(False)
    for (name, curve), panel in zip(curves.items(), axes.flat, strict=False):
        panel.plot(curve, "o-", markersize=3)
        panel.axhline(threshold, color=GREY, linestyle="--", linewidth=1)
        wide = curve.index[0] > 0 and curve.index[-1] > 30 * curve.index[0]
        panel.set(xlabel=literal(name), xscale="log" if wide else "linear")
    for panel in axes[:, 0]:
        panel.set_ylabel("rise in deviance")
    return figure


def axis_of(index: pd.Index) -> Any:
    """Times; or row numbers, for several experiments or rows that are not times."""
    try:
        return time_index(pd.DataFrame(index=index))
    except TypeError, ValueError:
        return pd.RangeIndex(len(index), name="row")


def draw_validity(panel: Any, classes: pd.DataFrame) -> None:
    """A strip for each column."""
    times = axis_of(classes.index)
    order, codes = times.argsort(), np.array([own.cat.codes for _, own in classes.items()], float)
    strips = np.where(codes < 0, np.nan, codes)[::-1, order]
    panel.pcolormesh(
        times[order],
        np.arange(len(codes)),
        strips,
        cmap=ListedColormap(_CLASS_COLOURS),
        vmin=0,
        vmax=2,
        shading="nearest",
    )
    panel.set_yticks(np.arange(len(codes)), list(map(literal, classes.columns[::-1])))
    handles = [Patch(color=colour, label=name) for colour, name in zip(_CLASS_COLOURS, CLASSES, strict=True)]
    panel.legend(handles=handles, frameon=False, ncols=3, loc="lower right", bbox_to_anchor=(1, 0.95), fontsize=9)
    label_time(panel, times.name)


def plot_validity(classes: pd.DataFrame) -> Figure:
    figure, ((panel,),) = new_figure(1, [8], 0.5 + 0.3 * classes.shape[1])
    draw_validity(panel, classes)
    return figure
