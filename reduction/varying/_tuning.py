"""Choosing the ratios and the noise model, and testing whether a parameter varies."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...core._messages import FitError
from ..engine._kalman import System
from ..recursive._blocks import CONSTANT, SMOOTHED
from ..recursive._filtering import Moments, Pass, Undetermined
from ..recursive._likelihood import Shape, maximise
from ..transfer._noise import WHITE, Noise
from ._layout import Layout, Tuning

_RICHER = {(0, 0): [(1, 0)], (1, 0): [(2, 0), (1, 1)]}
_MOST_PERSISTENT = 3.5  # the inverse tanh of a partial autocorrelation
_LINEARISATIONS = 60
_ENOUGH = 5000  # observations
_SLIGHT = 2.0  # in deviance


class Smoothed(NamedTuple):
    system: System
    fit: Pass
    states: Moments


def smoothed(layout: Layout, tuning: Tuning) -> Smoothed:
    """A plant is linearised afresh about each result, until that stays the same."""
    plant, changes, departure = layout.plant, np.zeros(layout.regressors.shape), np.zeros(len(layout.y))
    share, last = 1.0, changes
    for done in range(_LINEARISATIONS):
        if plant:
            plant.linearise(changes, departure)
        fit = Pass(system := layout.system(tuning), layout.y, states=True)
        states = fit.smooth()[0]
        if not plant:
            return Smoothed(system, fit, states)
        design = layout.signal(system)
        design[:, layout.groups[layout.terms.level].states if layout.terms.level in layout.groups else []] = 0.0
        step = np.einsum("ti,ti->t", design, states.means) - departure
        moved = states.means[:, layout.firsts] - changes * layout.scales
        variances = states.covariances[:, layout.firsts, layout.firsts].clip(1e-300) * fit.variance
        size = float(np.mean(moved**2 / variances))
        # A path that still creeps, by a small part of its error, will do in the end.
        if size < (1e-4 if done < _LINEARISATIONS // 3 else 0.05) or np.abs(step).max() <= 1e-9 * np.nanmax(
            np.abs(layout.observed)
        ):
            return Smoothed(system, fit, states)
        swings = np.mean(moved * last / variances) < -0.3 * np.mean(last**2 / variances)
        share = share / 2 if swings else min(1.2 * share, 1.0)
        changes, departure, last = changes + share * moved / layout.scales, departure + share * step, moved
    raise FitError(
        "The coefficients did not settle: the record cannot tell how they all change. Lower the order, or hold the "
        "poles, as with walk={'a1': 'constant'}."
    )


def choose(layout: Layout, given: Mapping[str, float], orders: tuple[int, int] | None) -> Tuning:
    """With no `orders`, the noise model grows while that lowers BIC."""
    count = int(np.count_nonzero(~np.isnan(layout.y)))

    def scored(orders: tuple[int, int], start: Tuning | None = None) -> tuple[float, Tuning]:
        tuning, deviance = tune(layout, given, orders, start)
        return deviance + math.log(count) * (sum(orders) + np.count_nonzero(list(tuning.ratios.values()))), tuning

    def searched() -> Tuning:
        best = scored(orders or (0, 0))
        while orders is None and count >= 20 and (richer := _RICHER.get(best[1].noise.order)):
            start = best[1] if any(best[1].noise.order) else None
            rival = min((scored(order, start) for order in richer), key=lambda pair: pair[0])
            if not rival[0] < best[0]:
                break
            best = rival
        return best[1]

    tuning = _from_head(layout, given, orders) if count > 2 * _ENOUGH else None
    tuning = tuning or searched()
    if layout.plant:
        before = Pass(layout.system(tuning), layout.y).deviance()
        if abs(smoothed(layout, tuning).fit.deviance() - before) > _SLIGHT:
            smoothed(layout, tuning := tuning if count > 2 * _ENOUGH else searched())
            tuning = tune(layout, given, tuning.noise.order, tuning)[0]
    return tuning


def _from_head(layout: Layout, given: Mapping[str, float], orders: tuple[int, int] | None) -> Tuning | None:
    """The first part of a long record is enough to choose the noise model's order."""
    if orders is not None and not any(orders):
        return None
    piece, terms = layout.samples.pieces[0], dataclasses.replace(layout.terms, scales=tuple(layout.scales))
    end = int(np.flatnonzero(~np.isnan(layout.y))[_ENOUGH])
    try:
        head = choose(Layout(terms, layout.samples.alone(piece.part(0, end))), given, orders)
    except Undetermined, FitError:
        return None
    return tune(layout, given, head.noise.order, head, scan=True)[0]


def tune(
    layout: Layout, given: Mapping[str, float], orders: tuple[int, int], start: Tuning | None = None, scan: bool = False
) -> tuple[Tuning, float]:
    """The likeliest values, and their deviance. From a `start`, the ratios are scanned only if asked."""
    walks, rows, (p, q) = layout.terms.walks, len(layout.y), orders
    groups = [
        group._replace(given=0.0 if walks[term] == CONSTANT else given.get(term))
        for term, group in layout.groups.items()
    ]
    slopes = [term for term, walk in walks.items() if walk == SMOOTHED]
    memories = [-1 / math.log(start.persistence[term]) if start else math.sqrt(rows) for term in slopes]
    noise = start.noise if start else Noise((0.5,) * bool(p))
    partials = [*_partials(noise.ar, p), *_partials([-c for c in noise.ma], q)]
    shapes = [Shape(math.log(memory), -1.0, math.log(rows), 1.0) for memory in memories]
    shapes += [Shape(value, -_MOST_PERSISTENT, _MOST_PERSISTENT, 2 / math.sqrt(rows)) for value in partials]

    def tuning_at(values: Sequence[float], ratios: Sequence[float] = ()) -> Tuning:
        rest = values[len(slopes) :]
        return Tuning(
            dict(zip(walks, ratios, strict=False)),
            {term: math.exp(-math.exp(-value)) for term, value in zip(slopes, values, strict=False)},
            Noise(_coefficients(rest[:p]), tuple(-c for c in _coefficients(rest[p:]))) if rest else WHITE,
        )

    near = np.array([start.ratios[term] for term in walks]) if start and not scan else None
    best = maximise(lambda values: layout.system(tuning_at(values)), layout.y, groups, shapes, near)
    return tuning_at(best.shapes, best.ratios.tolist()), best.deviance


def p_values(layout: Layout, tuning: Tuning, given: Mapping[str, float]) -> dict[str, float]:
    """Of each walk against a constant: the likelihood ratio for its variance, and Wald's test of any slope or jump.

    A variance of zero lies on a bound, so the statistic is an even mixture of two chi-squares (Self and Liang 1987).
    """
    from scipy.special import chdtrc

    walks, found = layout.terms.walks, {}
    best, least = tune(layout, {}, tuning.noise.order, tuning, scan=bool(given))
    for term, group in layout.groups.items():
        wanders = walks[term] != CONSTANT
        held, deviance = tune(layout, {term: 0.0}, best.noise.order, best) if best.ratios[term] else (best, least)
        fit = Pass(system := layout.system(held), layout.y)
        values, root = fit.unknowns()
        tested = [
            k
            for k, (row, state) in enumerate(system.births.tolist())
            if state in group.states and (row or state not in layout.firsts)
        ]
        if not (wanders or tested):
            continue
        wald = values[tested] @ np.linalg.solve(root[tested] @ root[tested].T, values[tested]) / fit.variance
        statistic = max(deviance - least, 0.0) + fit.freedom * math.log1p(wald / fit.freedom)
        tails = [chdtrc(k, statistic) if k else statistic < 1e-6 for k in (len(tested), len(tested) + wanders)]
        found[term] = float(np.mean(tails))
    return found


def _coefficients(values: Sequence[float]) -> tuple[float, ...]:
    """The stationary autoregression whose partial autocorrelations are the tanh of these."""
    ar: list[float] = []
    for partial in map(math.tanh, values):
        ar = [*(c - partial * mirrored for c, mirrored in zip(ar, ar[::-1], strict=True)), partial]
    return tuple(ar)


def _partials(coefficients: Sequence[float], count: int) -> list[float]:
    """The inverse of `_coefficients`, for a model of `count` terms."""
    ar, values = list(coefficients), [0.0] * count
    while ar:
        partial = ar.pop()
        values.insert(0, math.atanh(partial))
        ar = [(c + partial * mirrored) / (1 - partial**2) for c, mirrored in zip(ar, ar[::-1], strict=True)]
    return values[:count]
