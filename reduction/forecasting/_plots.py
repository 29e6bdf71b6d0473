"""The plot of a forecast's skill."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...core._plots import GREY, new_figure, with_unit


def plot_skill(table: pd.DataFrame, units: Mapping[str, str]) -> Figure:
    outputs = table.index.unique("output")
    figure, axes = new_figure(len(outputs), [6], 2.6, sharex=True)
    for name, (panel,) in zip(outputs, axes, strict=True):
        panel.plot(table.loc[name, "rmse"], "o-", markersize=4, label="model")
        panel.plot(table.loc[name, "persistence_rmse"], "o--", color=GREY, markersize=4, label="persistence")
        panel.set(ylabel=f"RMSE of {with_unit(name, units)}", ylim=(0, None))
    axes[0, 0].legend(frameon=False)
    axes[-1, 0].set_xlabel("lead (rows)")
    axes[-1, 0].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure
