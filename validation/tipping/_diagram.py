"""Tables of a model's equilibria, along a range or at one point."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core._messages import suggestion
from ...core._ode import Model
from ...core._records import unused_name
from ._branches import events_on, follow
from ._field import Field, held_values
from ._roots import Points, check_isolated, roots_at

RISING, FALLING = "rising", "falling"
_SIDES = np.array(["", RISING, FALLING])


class Setting(NamedTuple):
    along: str  # a parameter or a driver, as the user names it; or nothing
    over: tuple[float, float]
    drivers: Mapping[str, float]
    sizes: Mapping[str, float]


def field_of(model: Model, setting: Setting, draws: Mapping[str, np.ndarray] | None = None, count: int = 1) -> Field:
    names = {label: path for path, label in model.structure.labels.items()} | {
        name: name for name in (*model.parameters, *model.inputs)
    }
    names |= {column: name for name, column in model.columns.items() if name in model.inputs}
    if setting.along and setting.along not in names:
        raise ValueError(f"The model has no parameter or driver {setting.along!r}. {suggestion(setting.along, names)}")
    along = names.get(setting.along, "")
    values = {name: np.full(count, value) for name, value in held_values(model, along, setting.drivers).items()}
    values |= {name: own for name, own in (draws or {}).items() if name in values}
    for name in setting.sizes:
        if name not in model.states:
            raise ValueError(f"`sizes` names {name!r}, which is no state. {suggestion(name, model.states)}")

    def field(sizes: np.ndarray, signed: np.ndarray) -> Field:
        return Field(model, values, along, setting.over, sizes, signed)

    sizes, signed = _from_training(model) if model.fit else _from_equations(model, field)
    given = np.array([setting.sizes.get(name, 0.0) for name in model.states])
    return field(np.where(given != 0, np.abs(given), sizes), np.where(given != 0, given < 0, signed))


def _from_training(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Each state's usual size, and whether it may be negative."""
    run = model.segments[list(model.states)]
    sizes = run.abs().max().to_numpy()
    return np.where(sizes > 0, sizes, sizes.max() or 1.0), (run.min() < -0.01 * sizes).to_numpy()


def _from_equations(model: Model, field: Callable[[np.ndarray, np.ndarray], Field]) -> tuple[np.ndarray, np.ndarray]:
    """A state may be negative if it starts so, or can fall through zero. Sizes come from a search over 24 decades."""
    count, initial = len(model.states), np.array([model.initial.get(name, 0.0) for name in model.states])
    random, signed = np.random.default_rng(0), initial < 0
    wide, levels = field(np.full(count, 1e-11), signed), np.linspace(0, 1, 60).repeat(count).reshape(60, count, 1)
    with np.errstate(all="ignore"):
        for _ in range(count):  # one that is negative may pull another below zero
            others = random.uniform(20, 36, (60, 1, count)) * np.where(
                signed, random.choice([-1, 1], (60, 1, count)), 1
            )
            rates = wide.rates(np.concatenate([others * (1 - np.eye(count)), levels], axis=2), np.zeros(count, int))
            signed = signed | (np.einsum("pii->pi", rates) < 0).any(axis=0)
        wide = field(np.full(count, 1e-11), signed)
        found = np.abs(wide.variables_at(*roots_at(wide, np.linspace(0, 1, 5), 1, 100, 56.0))[:, :count])
    ends = [own[own > 1e-10] for own in found.T]
    sizes = np.array([np.sqrt(own.max() * max(own.min(), 1e-6 * own.max())) if len(own) else 0.0 for own in ends])
    sizes = np.where(sizes > 0, sizes, np.abs(initial))
    return np.where(sizes > 0, sizes, sizes.max() or 1.0), signed


def equilibria_at(field: Field, levels: np.ndarray) -> tuple[Points, pd.DataFrame]:
    """`resilience` is the distance from a stable one to the nearest that is unstable."""
    points = roots_at(field, levels, 1, 24)
    check_isolated(field, points)
    with np.errstate(all="ignore"):
        growth, values = field.growth(*points), field.variables_at(*points)
        stable, states = growth.real < 0, values[:, : len(field.states)]
        distances = np.full(len(values), np.nan)
        for k in np.flatnonzero(stable):
            rivals = states[~stable & (points.at[:, -1] == points.at[k, -1])]
            distances[k] = np.linalg.norm(rivals - states[k], axis=1).min(initial=np.inf)
        columns = {
            "stable": stable,
            "growth_rate": growth.real,
            "return_time": np.where(stable, -1 / growth.real, np.nan),
            "period": np.where(growth.imag != 0, 2 * np.pi / np.abs(growth.imag), np.nan),
            "resilience": distances,
        }
    return points, beside(pd.DataFrame(values, columns=list(field.variables)), columns)


def beside(table: pd.DataFrame, columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """A variable keeps its name, and a column of ours that has the same gets an underscore."""
    return table.assign(**{unused_name(name, table): values for name, values in columns.items()})


def diagram(field: Field, members: int, slabs: int, starts: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The branches and the events on them, indexed by the varied quantity."""
    seeds = roots_at(field, np.linspace(0, 1, slabs + 1), members, starts)
    check_isolated(field, seeds)
    stretches = follow(field, seeds, 1 / slabs)
    events = events_on(field, stretches)

    def table(points: Points, **columns: np.ndarray) -> pd.DataFrame:
        values = pd.DataFrame(field.variables_at(*points), field.value_at(points.at), list(field.variables))
        return beside(values, columns)

    branches = table(
        stretches.points,
        stable=stretches.growth.real < 0,
        stretch=np.unique(stretches.numbers, return_inverse=True)[1],
        member=stretches.points.owners,
    )
    return branches, table(
        events.points, kind=events.kinds, lost_when=_SIDES[events.sides], member=events.points.owners
    )
