"""What a model made of equations says of itself."""

from collections.abc import Container, Mapping

import numpy as np
import pandas as pd

from ._display import Block, Equations, Table, estimate, number, share
from ._expression import TIME, Expr
from ._latex import latex_change, latex_name, to_latex
from ._messages import counted
from ._rounding import UNCHECKED_DIGITS, count_digits_by_simulation, round_to_digits
from ._scores import comparable, rt2
from ._seasons import are_periods
from ._structure import DIFFERENCE, ODE, STATIC, Structure, as_lines
from ._summary import FitSummary
lazy from ._model import BaseModel
lazy from ._ode import Model

_TITLES = {ODE: "ODE model", DIFFERENCE: "Difference model", STATIC: "Static model"}
_MOST_PERIODS_COMPARED = 12  # unasked, for a display


def heading(model: Model) -> str:
    lines = [f"{_TITLES[model.kind]} of {', '.join(model.structure.equations)}"]
    if model.inputs:
        lines[0] += f", {'from' if model.kind == STATIC else 'driven by'} {', '.join(model.inputs)}"
    if model.structure.dt:
        lines[0] += f", in steps of {model.structure.dt:.6g}"
    if model.roles:
        lines.append(f"Roles: {model.roles}")
    if model.forms:
        lines.append(f"Forms: {model.structure.chosen_forms}")
    if TIME in model.structure.names and model.origin is not None:
        dated = isinstance(model.origin, pd.Timestamp)
        lines.append(f"t is {f'days since {model.origin}' if dated else f'time since {model.origin:.12g}'}")
    return "\n".join(lines)


def shown(structure: Structure) -> Equations:
    formulas = {**structure.balances, **structure.flows, **structure.observations}
    return written(formulas, structure.balances, structure.labels, structure.kind == DIFFERENCE)


def written(
    formulas: Mapping[str, Expr], states: Container[str], labels: Mapping[str, str], discrete: bool = False
) -> Equations:
    latex_rows = [
        f"{latex_change(name, discrete) if name in states else latex_name(name)} &= {to_latex(formula, labels)}"
        for name, formula in formulas.items()
    ]
    return Equations(as_lines(formulas, states, labels, discrete), latex_rows)


def describe_values(model: Model) -> list[Block]:
    """The table of values, with digits that reproduce the fitted run; and numeric equations if names are generated."""
    digits = _count_value_digits(model)
    table = tabulate_values(model, digits)
    if not (model.parameters and model.fit and model.fit.settings.get("criterion") == "mml"):
        return [table]
    rounded = {name: round_to_digits(value, digits[name]) for name, value in model.parameters.items()}
    return [shown(model.structure.with_values(rounded)), table]


def _count_value_digits(model: Model) -> dict[str, int]:
    values, fit = model._listed_values(), model.fit
    if fit is None:
        return dict.fromkeys(values, UNCHECKED_DIGITS)

    def simulate(table: pd.DataFrame) -> np.ndarray:
        bands, signals = model._run(fit.samples, {}, table), []
        for name, errors in fit.errors.items():
            runs = bands.members[:, :, bands.variables.index(name)]
            observed, runs = comparable(model.observed[name].dropna().to_numpy(), runs, errors, fit.limits.get(name))
            signals.append(runs / (np.ptp(observed) or np.abs(observed).max() or 1.0))
        return np.stack(signals, axis=2)

    return count_digits_by_simulation(values, simulate)


def tabulate_values(model: BaseModel, digits: Mapping[str, int]) -> Block:
    """A row for each of the model's values that is named in `digits`, with at least that many significant digits."""
    errors, doubts = (model.fit.standard_errors, model.fit.doubts) if model.fit else ({}, {})
    rows = [
        [
            model._labels.get(name, name),
            estimate(value, errors.get(name, np.nan), digits[name]),
            number(errors.get(name, np.nan), 2),
            doubts.get(name, "known" if model.fit and name not in errors else ""),
        ]
        for name, value in model._listed_values().items()
        if name in digits
    ]
    return Table(["", "value", "std. error", "note"], rows, ["value", "std. error"]) if rows else ""


def circumstances(model: Model, fit: FitSummary) -> list[str]:
    """How the record was taken, where that affects the numbers."""
    lines = []
    samples = fit.samples
    if samples.segment:
        lines.append(
            f"The record was cut into {len(samples.pieces)} segments of about {samples.segment} rows, each with "
            "its own start. The fit, R2 and plot are of those."
        )
    elif len(samples.pieces) > 1 and model.states:
        gaps = len(samples.pieces) - len(samples.frames)
        cause = f" (long gaps in a driver made {counted(gaps, 'cut')})" if gaps else ""
        lines.append(f"Each of {len(samples.pieces)} runs{cause} has its own initial values; the first are shown.")
    for name, limit in fit.limits.items():
        censored = int((model.observed[name] < limit).sum())
        lines += [f"Censored, as only known to be under {limit:.4g}: {counted(censored, 'value')} of {name}."] * bool(
            censored
        )
    if given := fit.settings.get("conditional"):
        state = given["state"]
        lines.append(
            f"Conditional RT2 {share(float(given['rt2']))}, with measured {state} as the state; the free run's RT2 is "
            f"{share(rt2(model.observed[state], model.fitted[state]))}."
            + " The estimates, errors and BIC are conditional too."
            * given["fitted"]
        )
    if fit.memory > 1:
        lines.append(
            f"Residuals are autocorrelated, so the standard errors count these as "
            f"{fit.observations / fit.memory:.0f} independent samples."
        )
    if are_periods(samples) and len(samples.frames) <= _MOST_PERIODS_COMPARED:
        lines.append(model.sharing.verdict)
    return lines
