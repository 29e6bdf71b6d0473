"""Block diagrams, and plots of residual checks. Imported on first use, since matplotlib is slow to load."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle
from matplotlib.ticker import MaxNLocator

from ...core._plots import literal, new_figure
from ._parts import Parts
from ._stores import INPUT, LOST, OUTPUT, flow_name, node_name
lazy from ._decomposition import Decomposition

_WIDTH, _HEIGHT = 1.3, 0.6  # of a block
_ACROSS, _DOWN = 2.3, 1.2  # between blocks
_INCHES = 0.8  # for a unit of those

Point = tuple[float, float]


def plot_correlations(table: pd.DataFrame, count: int) -> Figure:
    figure, (panels,) = new_figure(1, [4.2] * table.shape[1], 2.6, sharey=True)
    for position, (panel, (name, column)) in enumerate(zip(panels, table.items(), strict=True)):
        values = column.iloc[0 if position else 1 :]
        panel.axhspan(-1.96 / count**0.5, 1.96 / count**0.5, color="0.88", linewidth=0)
        panel.vlines(values.index, 0, values, color="C0", linewidth=2)
        panel.axhline(0, color="0.45", linewidth=0.8)
        panel.set_title(f"With past {literal(name)}", loc="left", size=10)
        panel.set_xlabel("lag, in rows" if position else "lag, in observations")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[0].set_ylabel("correlation of innovations")
    return figure


def plot_networks(readings: Sequence[Decomposition], parts: Parts) -> Figure:
    depths = [1.9 if reading.kind == "serial" else _DOWN * (reading.network.size - 1) + 1.9 for reading in readings]
    widths = [_ACROSS * (reading.network.size if reading.kind == "serial" else 1) + 6.5 for reading in readings]
    height = _INCHES * sum(depths) / len(depths) + 0.3
    figure, axes = new_figure(len(readings), [_INCHES * max(widths)], height, height_ratios=depths)
    for (panel,), reading, depth in zip(axes, readings, depths, strict=True):
        _draw(panel, reading, parts)
        panel.set(xlim=(-4.6, max(widths) - 4.6), ylim=(0.95 - depth, 0.95), aspect="equal", anchor="W")
        panel.set_axis_off()
        panel.set_title(reading.verdict, loc="left", size=10)
    return figure


def _draw(panel: Any, reading: Decomposition, parts: Parts) -> None:
    network, values = reading.network, reading.network.quantities()
    in_a_row = reading.kind == "serial"
    places = [(0.7 + _ACROSS * k, 0.0) if in_a_row else (0.7, -_DOWN * k) for k in range(network.size)]
    fork, join, side, top = -1.0, places[-1][0] + 1.9, _WIDTH / 2, _HEIGHT / 2

    def arrow(path: Sequence[Point], value: float | None = None, at: Point = (0, 0), align: str = "center") -> None:
        colour = "C3" if value is not None and value < 0 else "0.25"
        panel.plot(*zip(*path[:-1], strict=True), color=colour, linewidth=1)
        style = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0, "linewidth": 1}
        panel.annotate("", path[-1], path[-2], arrowprops=style)
        if value is not None and abs(value - 1) > 1e-9:
            panel.text(*at, f"{100 * value:.3g}%", ha=align, va="center", size=8, color=colour)

    def block(centre: Point, text: str, colour: str) -> None:
        corner = centre[0] - side, centre[1] - top
        panel.add_patch(Rectangle(corner, _WIDTH, _HEIGHT, facecolor=colour, edgecolor="0.25"))
        panel.text(*centre, text, ha="center", va="center", size=8.5)

    def to_sum(start: Sequence[Point], value: float | None, at: Point) -> None:
        y = start[-1][1]
        arrow([*start, (join, y), (join, 0.15 if y > 0 else -0.15)] if y else [*start, (join - 0.15, 0)], value, at)

    panel.text(-4.55, 0.2, literal(parts.inputs[0]), size=9)
    arrow([(-4.5, 0), (-2.2 - side, 0)])
    block((-2.2, 0), f"gain {network.gain:.3g}" + f"\ndelay {reading.delay:.3g}" * bool(reading.delay), "white")
    for k, place in enumerate(places):
        block(place, f"{node_name(k)}\nT = {values[node_name(k), 'residence_time']:.3g}", "#dbe9f6")
    for target, part in network.splits.items():
        x, y = (0.0, 0.7) if target == OUTPUT else places[target]
        lead = [(-2.2 + side, 0.0), *[(fork, 0.0), (fork, y)] * bool(y)]
        if target == OUTPUT:
            to_sum(lead, part, (fork + 0.5, y + 0.14))
        else:
            arrow([*lead, (x - side, y)], values[flow_name(INPUT, target), "share"], (fork + 0.5, y + 0.14))
    for source, target in network.rates:
        (x, y), part = places[source], values[flow_name(source, target), "share"]
        if target == LOST:
            arrow([(x, y - top), (x, y - top - 0.3)])
        elif target == OUTPUT and in_a_row and source < network.size - 1:
            to_sum([(x, -top), (x, -0.75)], part, (x + 0.4, -0.55))
        elif target == OUTPUT:
            to_sum([(x + side, y)], part, (x + side + 0.5, y + 0.14))
        elif in_a_row:
            arrow([(x + side, 0), (places[target][0] - side, 0)], part, (x + _ACROSS / 2, 0.14))
        else:
            way = 1 if target < source else -1
            ends = [(x + 0.2 * way, y + top * way), (x + 0.2 * way, places[target][1] - top * way)]
            arrow(ends, part, (x + 0.3 * way, y + _DOWN / 2 * way), "left" if way > 0 else "right")
    for k in network.held:
        to_sum([(places[k][0] + side, places[k][1])], None, (0, 0))
        panel.text(places[k][0] + side + 0.1, places[k][1] + 0.14, "contents", size=8, va="center", color="0.25")
    panel.add_patch(Circle((join, 0), 0.15, facecolor="white", edgecolor="0.25"))
    panel.text(join, 0, "+", ha="center", va="center_baseline", size=9)
    arrow([(join + 0.15, 0), (join + 1.5, 0)])
    panel.text(join + 0.3, 0.2, literal(parts.output), size=9)
