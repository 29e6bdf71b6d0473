"""Plots of fits, rankings and bands. Imported on first use, since matplotlib is slow to load."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ._display import printable, share
from ._records import time_index
from ._samples import Piece, Samples
from ._scores import nash_sutcliffe, residuals
from ._summary import FitSummary
lazy from ._bands import Spread

GREY = "0.45"
_MICROSECONDS_PER_DAY = 86_400e6


class _ShownOnce(Figure):
    """A notebook shows a figure that is a cell's value, and then again if it is still open."""

    def _repr_mimebundle_(self, **_options: Any) -> None:
        if "inline" in plt.get_backend():
            plt.close(self)


# Whether new figures are registered with pyplot, for `plt.show()`. That state is global, and needs the main thread.
USE_PYPLOT = ContextVar("use_pyplot", default=True)


def new_figure(rows: int, widths: Sequence[float], height: float, **options: Any) -> tuple[Figure, np.ndarray]:
    layout: dict[str, Any] = {"figsize": (sum(widths), 0.6 + height * rows), "layout": "constrained"}
    figure = plt.figure(FigureClass=_ShownOnce, **layout) if USE_PYPLOT.get() else Figure(**layout)
    axes = figure.subplots(rows, len(widths), width_ratios=widths, squeeze=False, **options)
    for panel in axes.flat:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def literal(name: object) -> str:
    """Users' names are not matplotlib's mathematics."""
    return printable(str(name)).replace("$", r"\$")


def with_unit(name: object, units: Mapping[str, str]) -> str:
    return literal(f"{name} ({units[name]})" if isinstance(name, str) and name in units else name)


def dots(count: int) -> dict[str, Any]:
    return {"marker": "o", "linestyle": "", "markersize": 4 if count < 200 else 1.5}


def plot_interval(panel: Any, x: Any, centre: Any, error: Any) -> None:
    """A line with its 95% band. A stretch where that is far wider than usual does not set the scale."""
    centre, reach = np.asarray(centre), 1.96 * np.asarray(error)
    panel.fill_between(x, centre - reach, centre + reach, color="C0", alpha=0.25, linewidth=0)
    panel.plot(x, centre, color="C0", linewidth=1.3, zorder=3)
    if (known := np.isfinite(centre + reach)).any():
        usual = known & (reach <= np.quantile(reach[known], 0.9))
        low, high = (centre - reach)[usual].min(), (centre + reach)[usual].max()
        if np.ptp(panel.get_ylim()) > 4 * (high - low) > 0 and len(panel.lines) == 1:
            panel.set_ylim(1.5 * low - high / 2, 1.5 * high - low / 2)


def label_time(panel: Any, name: object, units: Mapping[str, str] | None = None) -> None:
    locator = panel.xaxis.get_major_locator()
    panel.set_xlabel(with_unit(name or "time", {} if isinstance(locator, AutoDateLocator) else units or {}))
    if isinstance(locator, AutoDateLocator):
        panel.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        panel.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))


def clock(samples: Samples, piece: Piece) -> Any:
    if isinstance(samples.origin, pd.Timestamp):
        # Nanoseconds cover only the years 1677 to 2262, and spans of 292 years.
        offsets = np.round(piece.times * _MICROSECONDS_PER_DAY).astype("timedelta64[us]")
        return samples.origin.as_unit("us") + pd.TimedeltaIndex(offsets)
    return samples.origin + piece.times


def plot_fit(
    samples: Samples,
    simulated: pd.DataFrame,
    curves: Sequence[tuple[Piece, pd.DataFrame]],
    drivers: Sequence[str],
    fit: FitSummary | None,
) -> Figure:
    """A row for each variable, with its residuals on the right, then a row for each driver."""
    record = samples.record
    seen = [name for name in samples.outputs if record[name].notna().any()]
    names = [*seen, *(name for name in simulated.columns if name not in seen)]
    rows = len(names) + len(drivers)
    figure, axes = new_figure(rows, [6.5, 4] if seen else [8], 2.6 if rows < 3 else 1.8, sharex=True)
    for name, panels in zip([*names, *drivers], axes, strict=True):
        panels[0].set_ylabel(
            with_unit(name, samples.units) + (" (not observed)" if seen and name in names[len(seen) :] else "")
        )
        for piece, curve in curves:
            values = curve[name] if name in names else piece.inputs[:, drivers.index(name)]
            held = name in drivers and samples.interpolation == "hold"
            colour = f"C{piece.experiment % 10}" if name in names or samples.several else GREY
            panels[0].plot(
                clock(samples, piece),
                values,
                color=colour,
                linewidth=1.5 if name in names else 0.8,
                drawstyle="steps-post" if held else "default",
                label="model",
                zorder=3,
            )
        if name not in seen:
            for panel in panels[1:]:
                panel.set_visible(False)
            continue
        kind, limit = (fit.errors[name], fit.limits.get(name)) if fit else ("additive", None)
        misfit = residuals(record[name], simulated[name], kind, limit).to_numpy()
        for piece in samples.pieces:
            colour = f"C{piece.experiment % 10}" if samples.several else "0.2"
            times, at = clock(samples, piece), samples.positions(piece)
            panels[0].plot(times, record[name].to_numpy()[at], color=colour, label="observed", **dots(len(record)))
            panels[1].plot(times, misfit[at], color=colour, **dots(len(record)))
        panels[0].set_title(f"$R^2$ = {share(nash_sutcliffe(record[name], simulated[name]))}", loc="left", size=10)
        panels[1].axhline(0, color=GREY, linewidth=0.8)
        panels[1].set_ylabel("observed - model" if kind == "additive" else "log(observed / model)")
    if seen:
        handles = dict(zip(*reversed(axes[0, 0].get_legend_handles_labels()), strict=True))
        axes[0, 0].legend(
            handles.values(), handles, frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 0.96)
        )
        axes[len(seen) - 1, 1].tick_params(labelbottom=True)
    for panel in (axes[-1, 0], *axes[len(seen) - 1, 1:]):
        label_time(panel, samples.frames[0].index.name, samples.units)
    return figure


def plot_relation(
    record: pd.DataFrame,
    simulated: pd.DataFrame,
    inputs: Sequence[str],
    run: Callable[[pd.DataFrame], pd.DataFrame],
    units: Mapping[str, str],
) -> Figure:
    """A static model: each output against each input, and then against the model's value."""
    figure, axes = new_figure(simulated.shape[1], [3.6] * (len(inputs) + 1), 3.0, sharey="row")
    for name, panels in zip(simulated, axes, strict=True):
        observed, modelled = record[name].to_numpy(), simulated[name].to_numpy()
        for driver, panel in zip(inputs, panels, strict=False):
            panel.plot(record[driver].to_numpy(), observed, "o", color="0.2", markersize=3, label="observed")
            if len(inputs) == 1:
                line = np.linspace(record[driver].min(), record[driver].max(), 200)
                panel.plot(line, run(pd.DataFrame({driver: line}).rename_axis("row"))[name].to_numpy(), label="model")
            else:
                panel.plot(record[driver].to_numpy(), modelled, "x", markersize=3, label="model")
            panel.set_xlabel(with_unit(driver, units))
        panels[-1].plot(modelled, observed, "o", color="0.2", markersize=3)
        panels[-1].axline([np.nanmean(modelled)] * 2, slope=1, color=GREY, linewidth=0.8)
        panels[-1].set_xlabel("model")
        panels[-1].set_title(f"$R^2$ = {share(nash_sutcliffe(observed, modelled))}", loc="left", size=10)
        panels[0].set_ylabel(with_unit(name, units))
    if inputs:
        axes[0, 0].legend(frameon=False)
    return figure


def plot_front(table: pd.DataFrame, front: np.ndarray, picked: bool, tolerance: float | None) -> Figure:
    """Error against size for every candidate, with the front and the pick."""
    figure, ((panel,),) = new_figure(1, [6.5], 3.6)
    sizes, errors = table["parameters"].to_numpy(), table["error"].to_numpy().clip(1e-16)
    order = np.argsort(sizes[front])
    panel.plot(sizes, errors, "o", color="0.75", markersize=4, label="candidates", rasterized=len(table) > 2000)
    panel.plot(sizes[front][order], errors[front][order], "o-", color="C0", markersize=5, label="best for their size")
    panel.plot(sizes[0], errors[0], "*", color="C3", markersize=15, label="pick" if picked else "closest")
    if tolerance is not None:
        panel.axhline(tolerance, color=GREY, linestyle="--", linewidth=1, label="tolerance")
    panel.set(xlabel="parameters", ylabel="relative squared error", yscale="log")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(frameon=False, ncols=4, loc="outside upper center")
    return figure


def _choose_limits(quantiles: pd.DataFrame) -> tuple[float, float]:
    """For a fan chart that goes to infinity. They leave out the largest finite values, which precede a divergence."""
    values = quantiles.to_numpy()[np.isfinite(quantiles)]
    low, high = np.quantile(values, [0.05, 0.95]) if len(values) else (0.0, 0.0)
    margin = (high - low or abs(high) or 1.0) / 4
    return low - margin, high + margin


def plot_bands(bands: Spread, title: str, observed: pd.DataFrame | None = None) -> Figure:
    figure, axes = new_figure(len(bands.variables), [8], 2.4, sharex=True)
    table = bands.quantiles([0.05, 0.25, 0.5, 0.75, 0.95])
    for name in () if observed is None else observed:
        table[name, "observed"] = observed[name]  # type: ignore[index]
    table = table.sort_index()
    runs = [run.droplevel(0) for _, run in table.groupby(level=0)] if table.index.nlevels > 1 else [table]
    for name, (panel,) in zip(bands.variables, axes, strict=True):
        if diverges := np.isinf(table[name]).any(axis=None):
            panel.set_ylim(limits := _choose_limits(table[name]))
        for number, run in enumerate(runs):
            colour, levels = f"C{number % 10}", run[name]
            if diverges:
                levels = levels.clip(2 * limits[0] - limits[1], 2 * limits[1] - limits[0])
            times = time_index(levels.rename(columns=str))
            for low, high in ((0.05, 0.95), (0.25, 0.75)):
                panel.fill_between(times, levels[low], levels[high], color=colour, alpha=0.22, linewidth=0)
            panel.plot(times, levels[0.5], color=colour, linewidth=1.5 if len(table) < 300 else 0.8)
            if "observed" in levels:
                panel.plot(times, levels["observed"], color="0.2", **dots(len(table)))
        panel.set_ylabel(with_unit(name, bands.units))
    axes[0, 0].set_title(title, loc="left", size=10)
    label_time(axes[-1, 0], runs[0].index.name, bands.units)
    return figure
