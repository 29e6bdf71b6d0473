"""The plot of a closed loop."""

import math
from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from ...core._bands import Bands
from ...core._plots import GREY, label_time, new_figure, with_unit
from ...core._records import time_index


def plot_loop(
    runs: Mapping[str, pd.DataFrame], bands: Bands | None, limits: tuple[float, float], units: Mapping[str, str]
) -> Figure:
    figure, axes = new_figure(2, [8], 2.4, sharex=True)
    first = runs["model"]
    (target, *names), times = first.columns, time_index(first)
    axes[0, 0].plot(times, first[target], "--", color=GREY, drawstyle="steps-post", label="target")
    for name, (panel,), style in zip(names, axes, ("default", "steps-post"), strict=True):
        for label, run in runs.items():
            panel.plot(times, run[name], drawstyle=style, label=f"with the {label}")
        if bands:
            ends = bands.quantiles([0.05, 0.95])[name].to_numpy().T
            step = "post" if style != "default" else None
            panel.fill_between(times, *ends, color="C0", alpha=0.25, linewidth=0, step=step, label="90% of draws")
        panel.set_ylabel(with_unit(name, units))
    scale = axes[1, 0].get_ylim()
    for limit in filter(math.isfinite, limits):
        axes[1, 0].axhline(limit, color=GREY, linestyle=":", linewidth=1)
    axes[1, 0].set_ylim(scale)
    if bands and bands.failed.any():
        axes[0, 0].set_title(f"The loop is unstable in {bands.failed.mean():.1%} of draws", loc="left", size=10)
    axes[0, 0].legend(frameon=False)
    label_time(axes[1, 0], first.index.name)
    return figure
