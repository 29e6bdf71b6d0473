"""The plot of a comparison."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...core._plots import dots, label_time, literal, new_figure, with_unit
from ...core._records import experiments_in
from ...core._units import units_of
from .._plots import axis_of, draw_validity
from ._trials import OBSERVATIONS, Trial


def plot_comparison(trials: Mapping[str, Trial], simple: str) -> Figure:
    rows = [
        (key, trial, output)
        for key, trial in trials.items()
        for output in [*trial.truth, *[None] * (simple in trial.validity)]
    ]
    heights = [2.6 if output else 0.5 + 0.2 * trial.validity[simple].shape[1] for _, trial, output in rows]
    figure, axes = new_figure(len(rows), [7.5, 3.3], sum(heights) / len(rows) + 0.2, height_ratios=heights)
    for number, ((key, trial, output), (left, right)) in enumerate(zip(rows, axes, strict=True)):
        if output is None:
            draw_validity(left, trial.validity[simple])
            left.sharex(axes[number - 1, 0])
            left.set_title(f"Validity of {literal(simple)}", loc="left", size=10)
            right.set_visible(False)
        else:
            _draw_runs(left, trial, output)
            _draw_errors(right, trial, output)
            left.set_title(literal(key) * (len(trials) > 1), loc="left", size=10)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), frameon=False, ncols=7, loc="outside upper left")
    return figure


def _draw_runs(panel: Any, trial: Trial, output: str) -> None:
    times, truth = axis_of(trial.truth.index), trial.truth[output].to_numpy()
    order = times.argsort()
    if trial.against == OBSERVATIONS:
        panel.plot(times, truth, color="0.2", label="observed", **dots(len(truth)))
    for k, (name, run) in enumerate(trial.runs.items()):
        if run.values is not None:
            style = (
                {"linewidth": 0.8, "alpha": 0.7} if trial.entrants[name].yardstick else {"linewidth": 1.5, "zorder": 3}
            )
            panel.plot(
                times[order],
                run.values[output].to_numpy()[order],
                color=f"C{k % 10}",
                label=" " + literal(name),
                **style,
            )
    # A run that goes astray does not set the scale.
    low, high = np.nanmin(truth), np.nanmax(truth)
    if np.ptp(panel.get_ylim()) > 6 * (high - low) > 0:
        panel.set_ylim(2 * low - high, 2 * high - low)
    units = units_of(experiments_in(trial.record)[0], [output], {})
    panel.set_ylabel(with_unit(output, units))
    label_time(panel, times.name, units)


def _draw_errors(panel: Any, trial: Trial, output: str) -> None:
    scores = trial.table.xs(output, level="output").drop(trial.against, errors="ignore")[::-1]
    places = np.arange(len(scores))
    panel.barh(places - 0.2, scores["rmse"], 0.4, color="0.3", label="test")
    if scores["training_rmse"].notna().any():
        panel.barh(places + 0.2, scores["training_rmse"], 0.4, color="0.75", label="training")
        panel.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 0.97), fontsize=9)
    panel.set_yticks(places, list(map(literal, scores.index)))
    panel.set(xlabel="RMSE", ylim=(min(len(scores) - 3, 0) - 0.6, len(scores) - 0.4))
