"""Models with other values of the parameters, many at a time."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ._dynamics import Dynamics
from ._parameters import (
    BALANCE,
    LEVEL,
    for_channel,
    named,
    numerator_names,
    pole_names,
    store_rates,
    without_integrator,
)
from ._parts import Parts

_SLOW_FRACTION = 0.1  # of the record's span
_MIN_RATE_RATIO = 1e-3  # of a drawn rate to the estimated one


def drawn_dynamics(parts: Parts, draws: pd.DataFrame) -> Dynamics:
    """A batch, with the `named` values that `draws` has columns for replaced by its rows."""
    dynamics, base = parts.dynamics, named(parts)
    integrator = np.zeros((len(draws), int(dynamics.integrates)))

    def table(names: Sequence[str]) -> np.ndarray:
        columns = [draws[name] if name in draws else np.full(len(draws), base[name]) for name in names]
        return np.array(columns, float).reshape(len(names), len(draws)).T

    def shift(names: Sequence[str], basis: np.ndarray) -> np.ndarray:
        # Only the change goes through the usual coefficients, which hold fewer digits.
        change = np.pad(table(names) - [base[name] for name in names], ((0, 0), (len(basis) - len(names), 0)))
        return np.linalg.solve(basis, change.T).T

    if dynamics.poles == "any":
        rest, old, new = without_integrator(dynamics), 1.0, np.ones((len(draws), 1))
        a = rest.a + shift(pole_names(dynamics), rest.usual_basis(rest.n + 1))[:, :-1]
        batch = dataclasses.replace(dynamics, a=np.hstack([integrator, a]), known_roots=None)
    else:
        times = table(pole_names(dynamics)) * np.ones(dynamics.n - dynamics.integrates)
        with np.errstate(divide="ignore"):
            roots = -1 / times if dynamics.dt is None else np.expm1(-dynamics.dt / times)
        old, new = store_rates(dynamics), (-roots).prod(axis=1, keepdims=True)
        batch = Dynamics.from_roots(np.hstack([integrator, roots]), (), (), dynamics.dt, dynamics.poles)
    b, delays = [], list(dynamics.delays)
    for position, ours in enumerate(dynamics.b):
        b.append(new * (ours / old + shift(numerator_names(parts, position), dynamics.usual_basis(len(ours)))))
        if dynamics.dt is None:
            delays[position] = table([for_channel("delay", parts, position)])[:, 0].clip(0)
    return dataclasses.replace(batch, b=tuple(b), delays=tuple(delays))


def bent(parts: Parts, draws: pd.DataFrame) -> pd.DataFrame:
    """Draws from the covariance, moved so that they are normal where the likelihood more nearly is.

    One ill-known pole scales most coefficients, and normal draws of those would spoil the well-known modes. So the
    denominator's vary by factors, and the numerators' in step. A free slowest rate stays normal, and may reach zero.
    """
    if not has_slow_store(parts) or (name := pole_names(parts.dynamics)[0]) not in draws:
        return _scale_coefficients(parts, draws)
    # The record shows a slow store's rate, and its gain times that rate, so those are the normal variables.
    values, times = named(parts), pole_names(parts.dynamics)
    gains = [key for position in range(len(parts.point)) for key in numerator_names(parts, position)]
    others = [key for key in (*gains, LEVEL) if key in draws]
    changes = np.log(draws[times] / [values[key] for key in times]).join(draws[others] - [values[k] for k in others])
    # A draw with a negative rate moves to the bound along the regression line, which keeps its fit to the record.
    slowing = changes[name].to_numpy()
    if (excess := (slowing - (1 - _MIN_RATE_RATIO)).clip(0)).any():
        changes -= np.outer(excess, slowing @ changes.to_numpy() / (slowing @ slowing))
    slowing, draws = changes[name], draws.copy()
    for key in times:
        draws[key] = values[key] * (1.0 if key == name else np.exp(changes[key]))
    for key in others:
        draws[key] = values[key] * (1 - slowing * (key != LEVEL)) + changes[key]
    draws = _scale_coefficients(parts, draws)
    draws[[name, *gains]] = draws[[name, *gains]].div(1 - slowing, axis=0)
    return draws


def has_slow_store(parts: Parts) -> bool:
    """Whether the poles are real, and the slowest has a time constant comparable to the record's span or above it."""
    dynamics = parts.dynamics
    is_distinct = dynamics.poles == "real" or (dynamics.poles == "equal" and dynamics.n == 1)
    return (
        is_distinct and not dynamics.integrates and named(parts)[pole_names(dynamics)[0]] > _SLOW_FRACTION * parts.span
    )


def _scale_coefficients(parts: Parts, draws: pd.DataFrame) -> pd.DataFrame:
    dynamics, free = parts.dynamics, parts.dynamics.poles == "any"
    if dynamics.centre != 1 or dynamics.n < 2 or not (dynamics.a[1:] > 0).all():
        return draws
    batch, draws = drawn_dynamics(parts, draws), draws.copy()
    # For each power, the denominator's coefficient that it follows. A power of n or more follows the leading 1.
    followed = np.arange(dynamics.n).clip(int(free or dynamics.integrates))
    ratios = np.ones((len(draws), dynamics.n + max(map(len, dynamics.b))))
    ratios[:, : dynamics.n] = batch.a[:, followed] / dynamics.a[followed]
    with np.errstate(all="ignore"):
        shares = np.nan_to_num(ratios - 1 if free else np.log(ratios / ratios[:, :1])).clip(-20, 20)

    def move(drawn: np.ndarray, base: np.ndarray) -> np.ndarray:
        share = shares[:, : len(base)]
        return (drawn - share * base) * np.exp(share) - drawn

    old, new = (1.0, 1.0) if free else (store_rates(dynamics), store_rates(batch)[:, None])
    for position, b in enumerate(dynamics.b):
        change = move(batch.b[position] / new, b / old)
        draws[numerator_names(parts, position)] += change @ dynamics.usual_basis(len(b)).T
    if free:
        rest = without_integrator(dynamics)
        change = move(batch.a, dynamics.a)[:, dynamics.n - rest.n :]
        draws[pole_names(dynamics)] += change @ rest.usual_basis(rest.n + 1)[1:, :-1].T
    return draws


def with_normal_drift(parts: Parts, draws: pd.DataFrame) -> pd.DataFrame:
    """Where the slowest mode outlasts the record, that shows the drift, rate times level, and neither factor alone."""
    dynamics = parts.dynamics
    if LEVEL not in draws or dynamics.centre != 1 or not parts.outlasts_record:
        return draws
    slower = dynamics.a[0] / drawn_dynamics(parts, draws).a[:, 0]
    return draws.assign(**{LEVEL: parts.level + (draws[LEVEL] - parts.level) * slower})


def drawn_parts(parts: Parts, draws: pd.DataFrame) -> list[Parts]:
    """A model for each row of `draws`."""
    batch, nonlinearity, members = drawn_dynamics(parts, draws), parts.nonlinearity, []
    for number, row in enumerate(draws.to_dict("records") or [{}] * len(draws)):
        if nonlinearity:
            values = {name: row.get(name, value) for name, value in nonlinearity.values.items()}
            nonlinearity = dataclasses.replace(nonlinearity, values=values)
        changes = {"point": (row.get(BALANCE, parts.point[0]), *parts.point[1:]), "level": row.get(LEVEL, parts.level)}
        members.append(dataclasses.replace(parts, dynamics=batch.member(number), nonlinearity=nonlinearity, **changes))
    return members
