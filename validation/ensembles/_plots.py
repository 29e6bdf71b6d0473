"""Plots of an ensemble's sources, maps and single rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ...core._plots import label_time, literal, new_figure
from ...core._records import time_index


def plot_sources(variances: Mapping[str, np.ndarray], index: pd.Index, variables: Sequence[str]) -> Figure:
    figure, axes = new_figure(len(variables), [8], 2.2, sharex=True)
    order = index.argsort()
    times = time_index(pd.DataFrame(index=index[order])) if index.nlevels == 1 else np.arange(len(index))
    shown = {name: (f"C{k}", own[order]) for k, (name, own) in enumerate(variances.items()) if np.nansum(own)}
    total = sum(variances.values())[order]  # type: ignore[index]
    for place, (name, (panel,)) in enumerate(zip(variables, axes, strict=True)):
        shares = [own[:, place] / np.where(total[:, place] > 0, total[:, place], np.nan) for _, own in shown.values()]
        if shares:
            panel.stackplot(times, shares, labels=list(shown), colors=[colour for colour, _ in shown.values()])
        panel.set(ylabel=f"share for {literal(name)}", ylim=(0, 1))
        panel.margins(x=0)
    if shown:
        axes[0, 0].legend(frameon=False, ncols=6, loc="lower left", bbox_to_anchor=(0, 1))
    label_time(axes[-1, 0], index.name if index.nlevels == 1 else "row")
    return figure


def plot_maps(mean: np.ndarray, deviation: np.ndarray, name: str) -> Figure:
    figure, (panels,) = new_figure(1, [4.4, 4.4], 3.4)
    for panel, values, title, colours in zip(
        panels, (mean, deviation), ("Mean", "Standard deviation"), ("viridis", "magma"), strict=True
    ):
        figure.colorbar(
            panel.imshow(np.atleast_2d(values), cmap=colours, aspect="equal" if values.ndim > 1 else "auto"), ax=panel
        )
        panel.set_title(f"{title} of {literal(name)}", loc="left", size=10)
    return figure


def plot_histograms(values: np.ndarray, variables: Sequence[str]) -> Figure:
    figure, axes = new_figure(len(variables), [6], 2.6)
    for column, name, (panel,) in zip(values.T, variables, axes, strict=True):
        panel.hist(column, 60)
        panel.set(xlabel=literal(name), ylabel="members")
    return figure
