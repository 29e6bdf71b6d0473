"""How a transfer function is displayed."""

import math
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from ...core._describing import tabulate_values, written
from ...core._display import Block, Equations, Table, number, share
from ...core._expression import Expr, combine
from ...core._messages import counted
from ...core._rounding import MAX_DIGITS, MIN_DIGITS, round_to_digits
from ...core._summary import FitSummary
from ._orders import order_name
from ._parameters import build_output, build_polynomial, build_power
from ._parts import Parts
from ._rounding import Factor, Rounder
from ._sampling import onset
from ._uncertainty import WHOLE
lazy from ._function import TransferFunction

UNDETERMINED = "undetermined"
_EXACT_FIT = 1 - 1e-12


def heading(parts: Parts) -> str:
    dynamics = parts.dynamics
    order = order_name(*dynamics.orders)
    timing = "in continuous time" if dynamics.dt is None else f"at a time step of {dynamics.dt:g}"
    timing += {"linear": ", with inputs interpolated"}.get(parts.reading.interpolation, "")
    timing += {"mean": ", for period means"}.get(parts.reading.sampling, "")
    forms = parts.nonlinearity.structure.chosen_forms if parts.nonlinearity else ""
    return f"Transfer function {order} from {', '.join(parts.inputs)} to {parts.output}, {timing}" + (
        f"\nForms: {forms}" if forms else ""
    )


def equations(parts: Parts, fit: FitSummary | None = None) -> Equations:
    """Numeric equations that reproduce the model. The record in `fit` shows how many digits the offsets need."""

    def multiply(factors: Sequence[Factor]) -> Expr:
        return combine("*", [build_power(build_polynomial(parts, f.coefficients), f.power) for f in factors])

    rounder, nonlinearity = Rounder(parts, fit), parts.nonlinearity
    numerators, denominator = rounder.round_form()
    delays = list(map(rounder.round_delay, range(len(parts.point))))
    output = build_output(
        parts, list(map(multiply, numerators)), multiply(denominator), delays, *rounder.round_offsets()
    )
    if nonlinearity is None:
        return written({parts.output: output}, (), {})
    digits, labels = rounder.count_nonlinearity_digits(), nonlinearity.structure.labels
    values = {label: round_to_digits(nonlinearity.values[name], digits[name]) for name, label in labels.items()}
    return written({parts.output: output, **nonlinearity.formulas, **values}, nonlinearity.stores, labels)


def undetermined(modes: pd.DataFrame) -> list[str]:
    return (
        []
        if modes["determined"].all()
        else [f"the slowest mode outlasts the record, so it and the gain are {UNDETERMINED}"]
    )


def valid_ranges(parts: Parts) -> dict[str, tuple[float, float]]:
    ranges = {}
    for name, baseline in zip(parts.channels, parts.point, strict=True):
        probes = sorted((probe for probe in parts.probes if probe.input == name), key=lambda probe: abs(probe.change))
        sides = ([p for p in probes if p.change * sign > 0] for sign in (-1, 1))
        low, high = ([0.0, *(p.change for p in takewhile(lambda p: p.error <= parts.tolerance, s))][-1] for s in sides)
        if probes:
            ranges[name] = baseline + low, baseline + high
    return ranges


def blocks(model: TransferFunction) -> list[Block]:
    parts, modes = model.parts, model.modes
    # A simulator has no noise, so standard errors would say nothing about its reduction.
    measured = model.measured
    intervals = model.intervals() if measured and model.rt2 < _EXACT_FIT else None
    shown: list[Block] = [heading(parts), equations(parts, model.fit)]
    for position, name in enumerate(parts.channels):
        several = len(parts.channels) > 1
        own = modes.loc[name] if several and len(modes) else modes
        spread = intervals.loc[name] if several and intervals is not None else intervals
        shown += [
            f"From {name}:" * several,
            _modes_table(own, spread, parts.span),
            _gain_line(parts, position, own, spread),
        ]
    lines = _fit_lines(model) if measured else validation_lines(parts)
    lines += [f"{note[0].upper()}{note[1:]}." for note in undetermined(modes)]
    rounder = Rounder(parts, model.fit)
    digits = rounder.count_nonlinearity_digits() | ({} if parts.validation else rounder.count_parameter_digits())
    return [*shown, tabulate_values(model, digits), "\n".join(lines)]


def with_interval(value: float, ends: Sequence[float] | None, digits: int = MIN_DIGITS) -> str:
    if ends is None or not math.isfinite(value) or math.isnan(ends[0]) or number(ends[0]) == number(ends[1]):
        return number(value, digits)
    end_digits = 3 if number(ends[0], 3) != number(ends[1], 3) else 5
    return f"{number(value, digits)} ({number(ends[0], end_digits)} to {number(ends[1], end_digits)})"


def count_share_digits(shares: pd.Series) -> int:
    """Shares sum to 1, so ones above 1 cancel, and their paths need more digits to reproduce the response."""
    largest = np.abs(shares.to_numpy(float)).max(initial=2, where=np.isfinite(shares.to_numpy(float)))
    return min(MIN_DIGITS + math.ceil(math.log10(largest / 2)), MAX_DIGITS)


def _modes_table(modes: pd.DataFrame, intervals: pd.DataFrame | None, span: float) -> Block:
    def cell(row: Any, quantity: str) -> str:
        if quantity == "time_constant" and not row.determined:
            return f"{UNDETERMINED}, over {span:.4g}"
        if quantity in ("gain", "share") and not (row.determined and (quantity == "gain" or modes["determined"].all())):
            return UNDETERMINED
        ends = None if intervals is None else intervals.loc[row.Index, quantity].tolist()
        return with_interval(getattr(row, quantity), ends, count_share_digits(modes["share"]))

    integrates = bool(modes["share"].isna().any())
    quantities = [
        "time_constant",
        *(["amplitude"] if integrates else ["gain", "share"][: len(modes)]),
        "period",
        "damping",
    ]
    header = [quantity.replace("_", " ") for quantity in quantities]
    rows = [
        [*(cell(row, quantity) for quantity in quantities), f"{row.repeats} equal poles" * (row.repeats > 1)]
        for row in modes.itertuples()
    ]
    return Table([*header, "note"], rows, header) if rows else ""


def _gain_line(parts: Parts, position: int, modes: pd.DataFrame, intervals: pd.DataFrame | None) -> str:
    dynamics = parts.dynamics

    def shown(quantity: str, value: float) -> str:
        return with_interval(value, None if intervals is None else intervals.loc[WHOLE, quantity].tolist())

    gain = shown("gain", dynamics.gain(position)) if modes["determined"].all() else UNDETERMINED
    # A discrete model made from coefficients does not mark its integrator.
    integrates = dynamics.integrates or math.isinf(dynamics.gain(position))
    direct = dynamics.gain(position) - modes["gain"].sum() if modes["determined"].all() and not integrates else 0
    if len(modes) and len(dynamics.b[position]) > dynamics.n and abs(direct) > 1e-4 * abs(modes["gain"]).max():
        gain += f", of which {number(direct)} is in no mode"
    steady = "An integrator, so no steady state;" if integrates else f"Steady-state gain {gain},"
    return f"{steady} delay {shown('delay', dynamics.delays[position] * (dynamics.dt or 1.0))}"


def _fit_lines(model: TransferFunction) -> list[str]:
    parts, samples = model.parts, model._summary.samples
    lines = [f"RT2 {share(model.rt2)}, YIC {model.yic:.2f}. Noise: {parts.noise}."]
    if not samples.inputs:
        start = onset(samples, samples.pieces[0], parts.reading.sampling)
        when = "with the first row" if start == samples.pieces[0].times[0] else f"at time {samples.origin + start:g}"
        size = "of 1" if parts.inputs[0] == "step" else "of area 1"
        lines.append(f"The input is taken to be a{'n' * (parts.inputs[0] != 'step')} {parts.inputs[0]} {size} {when}.")
    if given := sum(len(opening.given) for opening in parts.openings):
        lines.append(f"Taken as given: the first {counted(given, 'row')}, which inputs from before the record drive.")
    if model.rt2 < _EXACT_FIT:
        lines[0] += " Intervals are 95%."
        for name, check in model.checks.query("not passed").iterrows():
            meaning = "the intervals may be too narrow" if name == "autocorrelation" else "part of its effect is missed"
            lines.append(f"The residuals fail the check of {name} (p = {check['p_value']:.1g}), so {meaning}.")
    return lines


def validation_lines(parts: Parts) -> list[str]:
    if not parts.validation:
        return []
    lines = [f"Relative squared error: {', '.join(f'{name} {error:.2g}' for name, error in parts.validation.items())}"]
    for name, (low, high) in valid_ranges(parts).items():
        within = all(probe.error <= parts.tolerance for probe in parts.probes if probe.input == name)
        extent = f"from {low:.4g} to {high:.4g}{', which is all that was tried' * within}" if low < high else "nowhere"
        lines.append(f"Steps in {name} are within {parts.tolerance:.2g} {extent}.")
    return lines
