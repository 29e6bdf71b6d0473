"""Profile likelihood: how far each parameter can move when the others make up for it."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from ..core._display import Block, Displayed, Table, number
from ..core._frozen import Values
from ..core._messages import as_names, check_share, suggestion
from ..core._parallel import in_threads, worker_count
from ..core._ranking import Ranking
from ._refitting import Refitter, refitter_for

_RISE = 0.35  # of the root of the deviance, from point to point
_MOST_POINTS = 40
_FURTHEST = 9.0  # a factor of 8,000, beyond which only a profile that is still rising is followed
_MIN_SLOPE = 0.01  # of the root of the deviance, for each factor of e
_MAX_DISTANCE = 230.0  # a factor of 1e100


class Profile(Displayed):
    """`curves` has each parameter's rise in deviance by its value. In `table`, an open end is the range's own."""

    def __init__(self, curves: dict[str, pd.Series], table: pd.DataFrame, level: float) -> None:
        self.curves, self.table, self.level = Values(curves), table, level

    def plot(self) -> Figure:
        from ._plots import plot_profiles

        return plot_profiles(self.curves, _threshold(self.level) ** 2)

    def _blocks(self) -> list[Block]:
        rows = [[name, *map(number, values), verdict] for name, *values, verdict in self.table.itertuples()]
        better = min(curve.min() for curve in self.curves.values())
        remark = f"A profile found a fit that is better by {-better:.3g} in deviance. Refit from there." * bool(
            better < -0.5
        )
        return [
            f"Profile likelihood, with {self.level:.0%} intervals",
            Table(["", *self.table.columns], rows, ["estimate", "low", "high"]),
            remark,
        ]


def profile(
    model: Any, parameters: Sequence[str] | None = None, *, level: float = 0.95, workers: int | None = None
) -> Profile:
    """Intervals and identifiability from the profile likelihood (Raue et al. 2009).

    Each of the `parameters`, by default all that were estimated, is held at a range of values while the rest are
    refitted. The deviance is scaled as the fit's standard errors are, for autocorrelation and a short record.

    Examples
    --------
    >>> import dynsift as ds
    >>> model = ds.fit({"population": "a*b*population*(1 - population/K)"}, ds.example("us_census"))
    >>> ds.profile(model).table["verdict"].to_dict()
    {'a': 'not identifiable', 'b': 'not identifiable', 'K': 'identifiable'}
    """
    model = model.best if isinstance(model, Ranking) else model
    if not getattr(model, "measured", False) or not hasattr(model, "fit"):
        raise ValueError("A profile needs a model with constant parameters that was fitted to measurements.")
    check_share("level", level, "a probability")
    known = {model._labels.get(name, name): name for name in model.fit.estimates}
    wanted = as_names(parameters) or [label for label, name in known.items() if "(0)" not in name]
    for label in wanted:
        if label not in known and label not in known.values():
            raise ValueError(f"The fit did not estimate {label!r}. {suggestion(label, known)}")
    refitter, reach = refitter_for(model), _threshold(level)
    tasks = [(known.get(label, label), side) for label in wanted for side in (-1, 1)]
    walks = list(in_threads(lambda task: _walk(model, refitter, *task, reach), tasks, worker_count(workers)))
    curves, rows = {}, {}
    for label, (down, low), (up, high) in zip(wanted, walks[::2], walks[1::2], strict=True):
        curves[label] = pd.Series(down | up, name="deviance").sort_index().rename_axis(label)
        limits, estimate = model._range(known.get(label, label)), model.fit.estimates[known.get(label, label)]
        verdicts = {
            (1, 1): "identifiable",
            (0, 1): "no lower limit",
            (1, 0): "no upper limit",
            (0, 0): "not identifiable",
        }
        verdict = verdicts[int(low is not None), int(high is not None)]
        rows[label] = (estimate, limits.low if low is None else low, limits.high if high is None else high, verdict)
    return Profile(
        curves, pd.DataFrame.from_dict(rows, orient="index", columns=["estimate", "low", "high", "verdict"]), level
    )


def _threshold(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)


def _walk(
    model: Any, refitter: Refitter, name: str, side: int, reach: float
) -> tuple[dict[float, float], float | None]:
    """The rise in deviance at each value, and where its root passes `reach`, if it does."""
    limits, estimate, error = model._range(name), model.fit.estimates[name], model.fit.standard_errors[name]
    logarithmic = limits.low >= 0 and estimate > 0
    unit = abs(estimate) if logarithmic or not 0 < error < math.inf else max(abs(estimate), error)
    unit = unit or 1.0

    def value_at(distance: float) -> float:
        value = estimate * math.exp(side * distance) if logarithmic else estimate + side * unit * math.sinh(distance)
        return float(np.clip(value, *limits))

    step = min(_RISE * error / unit, 0.3) if 0 < error < math.inf else 0.1
    distance, root, values, curve, end = 0.0, 0.0, dict(model.fit.estimates), {estimate: 0.0}, None
    # An estimate that is as good as zero must rise by many orders of magnitude before it has any effect.
    leaves_zero = logarithmic and side > 0 and (math.isnan(error) or 1e3 * estimate < error < math.inf)
    min_distance, slope = _FURTHEST * (3 if leaves_zero else 1), 0.0
    for _ in range(_MOST_POINTS):
        max_distance = _MAX_DISTANCE if slope > _MIN_SLOPE else min_distance
        if distance > max_distance or value_at(distance) == limits[side > 0] or root > reach + _RISE:
            break
        rise, refitted = refitter(name, value_at(distance + step), values)
        grown = math.sqrt(max(rise, 0.0)) - root
        if not grown < 3 * _RISE and step > 1e-9:
            step /= 3
            continue
        if end is None and root + grown > reach:
            end = value_at(distance + step * (reach - root) / grown)
        distance, root, values, slope = distance + step, root + grown, refitted, grown / step
        curve[value_at(distance)] = rise
        step = min(step * min(_RISE / max(grown, 1e-9), 2.5), max(distance / 4, 1.0))
    return curve, end
