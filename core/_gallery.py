"""The leading models' simulations, side by side."""

import contextlib
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ._messages import SimulationError
from ._model import BaseModel
from ._plots import GREY, clock, label_time, literal, new_figure, with_unit
from ._records import Record
from ._seasons import seasonal_mean

_WIDE_RANGE = 100  # a ratio of values beyond which an axis is logarithmic


def plot_gallery(models: Sequence[BaseModel], captions: Sequence[str], holdout: Record | None) -> Figure:
    """A column for each output and a row for each model; with one output, two models to a row."""
    outputs = models[0].outputs
    columns = len(outputs) if len(outputs) > 1 else min(len(models), 2)
    rows = -(-len(models) * len(outputs) // columns)
    figure, axes = new_figure(rows, [6.5] * columns, 2.1, sharex=True)
    panels = iter(axes.flat)
    for rank, (model, caption) in enumerate(zip(models, captions, strict=True)):
        own = [next(panels) for _ in outputs]
        own[0].set_title(literal(textwrap.fill(f"{rank}: {caption}", 90, max_lines=2)), loc="left", size=8)
        _draw(own, model, None)
        if holdout is not None:
            with contextlib.suppress(SimulationError):
                _draw(own, model, holdout)
    for panel in panels:
        panel.set_visible(False)
    for panel in axes[-1]:
        label_time(panel, models[0].observed.index.names[-1], models[0].units)
    handles = dict(zip(*reversed(axes[0, 0].get_legend_handles_labels()), strict=True))
    figure.legend(handles.values(), handles, frameon=False, ncols=4, loc="outside upper center")
    return figure


def _draw(panels: Sequence[Any], model: BaseModel, holdout: Record | None) -> None:
    samples, _, curves = model.drawn(holdout)
    fit, record = model.fit, samples.record
    assert fit is not None
    line = {"color": "C0", "label": "fitted"} if holdout is None else {"color": "C3", "label": "held out"}
    for name, panel in zip(model.outputs, panels, strict=True):
        observed, limit = record[name].to_numpy(), fit.limits.get(name)
        seen = fit.samples.record[name].clip(lower=limit)
        if fit.errors[name] != "additive" and seen.max() > _WIDE_RANGE * seen.min():
            panel.set(yscale="log", ylim=(seen.min() / 3, seen.max() * 3))
            observed = np.maximum(observed, limit or observed[observed > 0].min(initial=seen.min()))
        usual = seasonal_mean(fit.samples, samples, name, fit.errors[name], limit)
        for piece in samples.pieces:
            times, at = clock(samples, piece), samples.positions(piece)
            panel.plot(
                times, observed[at], "o", color="0.2", markersize=3 if len(seen) < 200 else 1.2, label="observed"
            )
            if holdout is not None:
                panel.plot(times, usual[at], "--", color=GREY, linewidth=1, label="seasonal mean")
        for piece, curve in curves:
            panel.plot(clock(samples, piece), curve[name], linewidth=1.2, zorder=3, **line)
        panel.set_ylabel(with_unit(name, model.units))
