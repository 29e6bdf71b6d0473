"""The ranking that `identify` returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core._messages import FitError, listing
from ...core._ranking import Entry, Ranking, Verdict
from ...core._samples import Samples
from ..transfer._function import TransferFunction
from ..transfer._orders import Order, order_columns, order_name
from ._building import model_of
from ._estimate import Estimate
from ._precision import TOO_PLAIN, unidentifiable, yic
from ._search import Search
from ._signals import Footing


def ranking_of(
    search: Search,
    rivals: Sequence[Estimate],
    samples: Samples,
    inputs: tuple[str, ...],
    channels: Sequence[str],
    dt: float | None,
    max_order: int | None,
) -> Ranking[TransferFunction]:
    signals = search.signals
    unit = 1 if dt else signals.step

    def name(order: Order, delays: Sequence[float | None]) -> str:
        return order_name(order.n, order.m, [delay and delay * unit for delay in delays])

    failures = [
        (name(order, order.delays), reason) for order, reason in search.failures.items() if order not in search.fits
    ]
    failures.sort(key=lambda failure: (len(failure[0]), failure))
    if not search.fits:
        raise ValueError(f"For order {failures[0][0]}, {failures[0][1]}. Lower the order, or use a longer record.")
    verdicts = search.verdicts()
    failures += [(name(fit.order, fit.delays.tolist()), reason) for fit, reason in verdicts if reason]
    fits = [fit for fit, reason in verdicts if not reason]
    if (doubt := unidentifiable(fits[0], search.scoring.inflation)) == TOO_PLAIN:
        raise FitError(f"No order can be identified: {doubt}. Check {listing(inputs)}, or lower the order.")
    fits = sorted([*fits, *search.beside(fits[0], rivals)], key=search.scoring.standing)

    def row(fit: Estimate) -> dict[str, Any]:
        delays = (fit.delays * unit).tolist() if dt is None else fit.order.delays
        nonlinearity = fit.estimator.nonlinearity(np.zeros(len(fit.problem.u) - len(channels)))
        return {
            **order_columns(fit.order.n, fit.order.m, delays, channels),
            **({"nonlinearity": nonlinearity.structure.chosen_forms} if nonlinearity else {}),
            "parameters": int(np.count_nonzero(fit.free[:-1])),
            "noise": str((search.colour if any(search.colour.order) else fit.noise).order),
            "at_rest": fit.footing is Footing.REST,
            "rt2": fit.rt2,
            "yic": yic(fit),
            "aic": search.scoring.aic(fit),
            "bic": search.scoring.bic(fit),
            "error": fit.error,
        }

    def entry(fit: Estimate) -> Entry[TransferFunction]:
        def make() -> tuple[TransferFunction, dict[str, Any]]:
            finished = search.finished(fit)
            model = model_of(finished, samples, inputs, dt, search.noise_of(finished), search.feedback)
            return model, {} if finished is fit else row(finished)

        return Entry(row(fit), make)

    shown = ("order", *["nonlinearity"] * bool(rivals), "parameters", "rt2", "yic", "aic", "bic")
    too_plain = any(reason == TOO_PLAIN and fit.order.n <= 2 for fit, reason in verdicts)
    remarks = _remarks(search, fits[0], channels, doubt, too_plain, max_order)
    return Ranking(map(entry, fits), Verdict("lowest BIC that the record can identify", shown, remarks), failures)


def _remarks(
    search: Search, pick: Estimate, channels: Sequence[str], doubt: str | None, too_plain: bool, max_order: int | None
) -> tuple[str, ...]:
    count, remarks = search.signals.count, []
    if names := [channels[position] for position in search.feedback.inputs]:
        remarks.append(
            f"The output feeds back to {listing(names)}, so the fit minimises the prediction error, and RT2 can be "
            "low for the correct model."
        )
    if names := [channels[position] for position in search.feedback.instantaneous]:
        remarks.append(
            f"The feedback to {listing(names)} acts within one row, so the search excludes direct feedthrough, which "
            "would describe the controller."
        )
    if any(search.colour.order):
        remarks.append(
            "Weighting by a noise model spoiled the simulation, a sign that the model misses something. So the fit "
            "is by least squares, and the noise model serves only the intervals."
        )
    if search.scoring.independent < 0.8 * count:
        remarks.append(
            f"The residuals are autocorrelated, so AIC and BIC count {count:,} samples as "
            f"{search.scoring.independent:,.0f}."
        )
    if doubt:
        remarks.append(f"The pick is poorly identified: {doubt}.")
    if too_plain:
        remarks.append("The inputs are too plain to identify even some small orders, so the pick may be too simple.")
    if pick.rt2 < 0.5 and not search.feedback.inputs:
        remarks.append("Even the pick explains less than half the variance: the response may be nonlinear, or absent.")
    if pick.order.n == max_order:
        remarks.append("The pick has the highest order that was tried. Try a higher `max_order`.")
    return tuple(remarks)
