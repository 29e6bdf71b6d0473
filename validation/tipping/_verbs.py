"""Equilibria and tipping points."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...core._messages import check_positive, check_whole, listing
from ...core._ode import Model
from ...core._simulator import Simulator
from ...core._task import as_numbers
from .._subjects import is_static
from ..ensembles._distributions import Quantiles, read_distributions
from ..ensembles._population import PARAMETERS, SOURCES, STRUCTURE, Seeds, allotted, drawn, fitted, weighted_models
from ._diagram import FALLING, RISING, Setting, diagram, equilibria_at, field_of
from ._result import ModelTipping, SweptTipping, Tipping, TippingSpread, tips_in
from ._roots import NotIsolatedError
from ._sweep import sweep

_AT_ONCE = 250  # members


def equilibria(
    model: Any, drivers: Mapping[str, float] | None = None, *, sizes: Mapping[str, float] | None = None
) -> pd.DataFrame:
    """The states at which a model's equations are at rest, with their stability.

    `drivers` are held at these levels, by default their means in the training record. `sizes` are the states' usual
    ones, around which the search is spread; a negative size lets a state be negative. By default they come from the
    training run, or else from the equations.

    `return_time` is that over which a small disturbance shrinks by e, and `period` that of any oscillation.
    `resilience` is the distance to the nearest unstable equilibrium.

    Examples
    --------
    >>> import dynsift as ds
    >>> allee = ds.Model({"N": "N*(N/20 - 1)*(1 - N/100)"}, initial={"N": 50})
    >>> ds.equilibria(allee)[["N", "stable", "resilience"]].round(6).values.tolist()
    [[0.0, True, 20.0], [20.0, False, nan], [100.0, True, 80.0]]
    """
    model = weighted_models(model, ())[0][0]
    if not isinstance(model, Model) or is_static(model):
        raise TypeError("`equilibria` needs differential or difference equations. For anything else, use `tipping`.")
    setting = Setting("", (0.0, 1.0), as_numbers("drivers", drivers), as_numbers("sizes", sizes))
    return equilibria_at(field_of(model, setting), np.zeros(1))[1]


def tipping(
    model: Any,
    along: str | None = None,
    over: tuple[float, float] | None = None,
    *,
    drivers: Mapping[str, float] | None = None,
    parameters: Mapping[str, Any] | None = None,
    sizes: Mapping[str, float] | None = None,
    size: int = 200,
    dt: float | None = None,
    seed: int = 0,
) -> Tipping:
    """Follow a model's stable states as one quantity changes, and find where they are lost.

    Parameters
    ----------
    model
        Equations, or a ranking of them, are followed by continuation. Any other model, or a Simulator, is swept.
    along, over
        A driver or parameter, and its range. By default the only driver, over its range in the training record.
    drivers, sizes
        As for `equilibria`.
    parameters, size, seed
        For the `uncertainty`: distributions as for `ensemble`, beside those of the fit; and the number of members.
    dt
        For a sweep, the time between rows, unless the simulator has its own.

    Examples
    --------
    >>> import dynsift as ds
    >>> lake = ds.Model({"P": "load - 0.6*P + P**4/(1 + P**4)"}, initial={"P": 1})
    >>> ds.tipping(lake, "load", (0, 0.6)).tipping_points.round(4).to_dict()
    {'falling': 0.0393, 'rising': 0.2465}
    """
    models, held = weighted_models(model, SOURCES), as_numbers("drivers", drivers)
    first = weighted_models(model, ())[0][0]
    continued = isinstance(first, Model) and not is_static(first)
    inputs = first.inputs if continued else Simulator(first).inputs
    if along is None and len(inputs) != 1:
        names = [*inputs, *(first.structure.labels.values() if continued else ())]
        raise ValueError(f"Say which driver or parameter to go `along`. It has {listing(names) or 'none'}.")
    along, seed = along or inputs[0], check_whole("seed", seed, 0)
    over = _range(first, along, over)
    if not continued:
        if parameters:
            raise ValueError("`parameters` is for equations. A sweep runs the simulator as it is.")
        simulator = Simulator(first)
        step = check_positive("dt", simulator.conditions.get("dt", 1.0) if dt is None else dt)
        return SweptTipping(along, over, sweep(simulator, along, over, held, step, seed))
    setting, given = (
        Setting(along, over, held, as_numbers("sizes", sizes)),
        read_distributions("parameters", parameters),
    )
    first.structure.by_path(given)
    size, centre = check_whole("size", size, 1, 100_000), drawn(given, 1, False, np.random.default_rng(0))
    uncertain = given or len(models) > 1 or first.measured
    field = field_of(first, setting, first.structure.by_path(centre))
    return ModelTipping(along, field, lambda: _spread(models, setting, given, size, Seeds(seed)) if uncertain else None)


def _range(model: Any, along: str, given: Any) -> tuple[float, float]:
    if given is None:
        if (
            not getattr(model, "fit", None)
            or along not in (envelope := model.fit.envelope.rename(index=dict(model.columns))).index
        ):
            raise ValueError(f"Give the range of {along!r} to go `over`, as (low, high).")
        given = envelope.loc[[along], ["min", "max"]].iloc[0].tolist()
    if not (isinstance(given, list | tuple) and len(given) == 2 and -np.inf < given[0] < given[1] < np.inf):
        raise ValueError(f"`over` is (low, high); not {given!r}.")
    return float(given[0]), float(given[1])


def _spread(
    models: list[tuple[Any, float]], setting: Setting, given: Mapping[str, Quantiles], size: int, seeds: Seeds
) -> TippingSpread:
    """A model that lacks the varied quantity does not tip with it."""
    tables, failed = [], 0
    counts = allotted([weight for _, weight in models], size, seeds.of(STRUCTURE))
    for number, ((model, _), total) in enumerate(zip(models, counts.tolist(), strict=True)):
        names = {*model.structure.labels.values(), *model.parameters, *model.inputs, *model.columns.values()}
        own = setting._replace(drivers={name: level for name, level in setting.drivers.items() if name in names})
        for first in range(0, total, _AT_ONCE):
            count, chunk = min(total - first, _AT_ONCE), seeds._replace(chunk=first)
            table = pd.DataFrame(np.nan, range(count), [RISING, FALLING])
            if setting.along in names:
                draws = fitted(model, count, SOURCES, chunk, number)
                chosen = {name: quantiles for name, quantiles in given.items() if name in names}
                draws |= model.structure.by_path(drawn(chosen, count, True, chunk.of(PARAMETERS, number).spawn(1)[0]))
                table = _first_tips(model, own, draws, count)
                failed += count - len(table)
            tables.append(table.reindex(range(count)))
    return TippingSpread(setting.along, pd.concat(tables, ignore_index=True), failed)


def _first_tips(model: Model, setting: Setting, draws: Mapping[str, np.ndarray], count: int) -> pd.DataFrame:
    """A row for each member that has an equilibrium."""
    field = field_of(model, setting, draws, count)
    try:
        branches, points = diagram(field, count, 8, 10)
    except NotIsolatedError:
        return pd.DataFrame(columns=[RISING, FALLING], dtype=float)
    tips = tips_in(points.reset_index(drop=True), len(field.variables))
    rows = pd.DataFrame(
        {"at": points.index[tips.index], "when": tips, "member": points.iloc[tips.index, -1].to_numpy()}
    )
    firsts = {
        when: rows[rows["when"] == when].groupby("member")["at"].agg(how)
        for when, how in ((RISING, "min"), (FALLING, "max"))
    }
    return pd.DataFrame(firsts, np.unique(branches.iloc[:, -1]), dtype=float)
