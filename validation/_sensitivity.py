"""Which parameters matter most to an output."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from ..core._display import Block, Displayed, Table, number
from ..core._messages import SimulationError, check_option, check_whole, counted
from ..core._ode import Model
from ..core._parallel import with_progress, worker_count
from ..core._records import Record
from ..reduction.transfer._draws import drawn_dynamics
from ._subjects import record_for
from .ensembles._batches import Members
from .ensembles._distributions import read_distributions
from .ensembles._environment import Chance
from .ensembles._population import CHANCE, Seeds, weighted_models
from .ensembles._result import NUMBERS_HELD
from .ensembles._sampler import Plan, Sampler

MAX_RUNS = 10_000_000
_USUAL_CHANGE = 0.2
_LEVELS = 6  # of Morris's grid
_SUMMARIES: Mapping[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda paths: np.nansum(paths, axis=1) / (~np.isnan(paths)).sum(axis=1),
    "last": lambda paths: paths[:, -1],
    "max": lambda paths: np.fmax.reduce(paths, axis=1),
    "min": lambda paths: np.fmin.reduce(paths, axis=1),
}
_COLUMNS = {
    "sobol": {"S1": "first_order", "S1_conf": "first_order_error", "ST": "total", "ST_conf": "total_error"},
    "morris": {"mu": "mu", "sigma": "sigma", "mu_star": "mu_star", "mu_star_conf": "mu_star_error"},
}


class Sensitivity(Displayed):
    """`table` is by (variable, factor), the most influential first. Its errors are 95% margins."""

    def __init__(self, table: pd.DataFrame, title: str) -> None:
        self.table, self._title = table, title

    def plot(self) -> Figure:
        from ._plots import plot_sensitivity

        return plot_sensitivity(self.table)

    def _blocks(self) -> list[Block]:
        header = [name.replace("_", " ") for name in self.table.columns]
        rows = [[*key, *(number(value, 3) for value in values)] for key, *values in self.table.itertuples()]
        return [self._title, Table(["variable", "factor", *header], rows, header)]


def sensitivity(
    model: Any,
    record: Record | None = None,
    *,
    parameters: Mapping[str, Any] | None = None,
    initial: Mapping[str, Any] | None = None,
    drivers: Mapping[str, Any] | None = None,
    summary: str | Callable[[np.ndarray], np.ndarray] = "mean",
    method: str = "sobol",
    size: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: bool | None = None,
) -> Sensitivity:
    """Sobol indices or Morris's elementary effects, by SALib.

    Parameters
    ----------
    model, record
        As for `ensemble`. Of a ranking, the best model is used.
    parameters, initial, drivers
        The factors, with their distributions as for `ensemble`. A driver keeps its value throughout a run.
        By default, each parameter varies by 20% either way; or, in a transfer function, by two standard errors,
        or as many as keep it stable.
    summary
        What to explain: "mean", "last", "max" or "min" of each variable; or a function from its paths, by
        (member, row), to a number for each member.
    method, size
        "sobol" takes size*(factors + 2) runs, with a size of 1,024 by default.
        "morris" takes size*(factors + 1), with 50.

    Examples
    --------
    >>> import dynsift as ds
    >>> model = ds.Model({"y": "3*a + b"}, kind="static")
    >>> ds.sensitivity(model, drivers={"a": (0, 1), "b": (0, 1)}).table["total"].round(2).tolist()
    [0.9, 0.1]
    """
    check_option("method", method, tuple(_COLUMNS))
    if not callable(summary):
        check_option("summary", summary, tuple(_SUMMARIES))
    model, usual = weighted_models(model, ())[0][0], not (parameters or initial or drivers)
    parameters, scope = _usual_ranges(model) if usual else (parameters, "")
    given = {"parameters": parameters, "initial": initial, "drivers": drivers}
    tables = {key: read_distributions(key, table) for key, table in given.items()}
    factors = [(key, name) for key, table in tables.items() for name in table]
    plan = Plan((), tables["parameters"], tables["initial"], drivers, Chance({}, 0.0, 0.0), worker_count(workers))
    sampler, seed = Sampler([(model, 1.0)], record_for(model, record), plan), check_whole("seed", seed, 0)
    labels = [f"{name}(0)" if key == "initial" else name for key, name in factors]
    problem = {"num_vars": len(factors), "names": labels, "bounds": [[0.0, 1.0]] * len(factors)}
    size = check_whole("size", size or (1024 if method == "sobol" else 50), 2, MAX_RUNS // (len(factors) + 2))
    points, shares = _design(method, problem, size, seed)

    def outcomes(rows: np.ndarray) -> np.ndarray:
        values: dict[str, Any] = {key: {} for key in tables}
        for (key, name), column in zip(factors, rows.T, strict=True):
            values[key][sampler.batches[0].full_name(name) if key == "parameters" else name] = tables[key][name](column)
        held = {
            name: np.broadcast_to(own[:, None], (len(rows), len(sampler.index)))
            for name, own in values["drivers"].items()
        }
        runs = sampler.run(
            0, Members(len(rows), values["parameters"], values["initial"], held, None, Seeds(seed).of(CHANCE))
        )
        order = sampler.index.argsort()
        paths, summarise = runs.values[:, order], summary if callable(summary) else _SUMMARIES[summary]
        paths = paths if callable(summary) else paths[:, runs.simulated[order]]
        with np.errstate(all="ignore"):
            found = np.column_stack([summarise(paths[:, :, k]) for k in range(len(sampler.variables))]).astype(float)
        # A run that diverged still has a summary such as its minimum, or whether it crossed a threshold.
        undefined = runs.failed & np.isnan(runs.values[:, runs.simulated]).any(axis=(1, 2))
        if not (sound := ~undefined & np.isfinite(found).all(axis=1)).all():
            first = {
                label: float(f"{tables[key][name](rows[~sound][:1, k])[0]:.4g}")
                for k, (label, (key, name)) in enumerate(zip(labels, factors, strict=True))
            }
            cause = "A run blew up" if runs.failed[~sound][0] else "The summary of a run is not finite"
            raise SimulationError(f"{cause}, with {first}. The indices need every run: narrow the ranges.")
        return found

    at_once = max(NUMBERS_HELD // (len(sampler.index) * len(sampler.variables)), 16) if sampler.knows_its_width else 64
    parts = np.split(shares, range(at_once, len(shares), at_once))
    results = np.concatenate([outcomes(part) for part in with_progress(parts, len(parts), "Running", progress)])
    found = {
        name: _analysed(method, problem, points, own, seed)
        for name, own in zip(sampler.variables, results.T, strict=True)
    }
    title = f"{'Sobol indices' if method == 'sobol' else 'Elementary effects'} from {counted(len(shares), 'run')}"
    title += f", for each variable's {summary}" * (isinstance(summary, str) and len(sampler.index) > 1)
    return Sensitivity(pd.concat(found, names=["variable", "factor"]), title + scope)


def _usual_ranges(model: Any) -> tuple[dict[str, tuple[float, float]], str]:
    """With their description. A fifth of a transfer function's coefficient could make it unstable."""
    if isinstance(model, Model):
        changes, scope = {name: _USUAL_CHANGE * abs(value) for name, value in model.parameters.items()}, "20%"
    else:
        errors = model.fit.standard_errors if getattr(model, "measured", False) else {}
        changes = {name: error for name, error in errors.items() if name in model.parameters and error < np.inf}
        multiple = _stable_multiple(model, changes) if changes else 0.0
        changes, scope = {name: multiple * error for name, error in changes.items()}, f"{multiple:.2g} errors"
    ranges = {}
    for name in (name for name, change in changes.items() if change > 0):
        (low, high), ends = model._range(name), model.parameters[name] + changes[name] * np.array([-1, 1])
        ranges[model._labels.get(name, name)] = tuple((ends.clip(low, high) if low < high else ends).tolist())
    if not ranges:
        raise ValueError("Give the factors to vary, as in parameters={'rate': (0.1, 0.5)}.")
    return ranges, f", with parameters varied by {scope}"


def _stable_multiple(model: Any, errors: Mapping[str, float]) -> float:
    """Two errors, or fewer where coefficients that move apart by so much would make the model unstable."""
    corners = np.random.default_rng(0).choice([-1, 1], (256, len(errors))) * list(errors.values())
    for multiple in 2.0 ** np.arange(1, -20, -1):
        draws = pd.DataFrame([model.parameters[name] for name in errors] + multiple * corners, columns=list(errors))
        if not model.parts.dynamics.stable or drawn_dynamics(model.parts, draws).stable.all():
            break
    return float(multiple)


def _design(method: str, problem: Mapping[str, Any], size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """SALib's points, and the quantiles that they stand for. Morris's avoid the ends, which may be infinite."""
    if method == "sobol":
        from SALib.sample import sobol

        points = sobol.sample(problem, 2 ** (size - 1).bit_length(), calc_second_order=False, seed=seed + 1)
        return points, points
    from SALib.sample import morris

    points = morris.sample(problem, size, num_levels=_LEVELS, seed=seed + 1)
    return points, (points * (_LEVELS - 1) + 0.5) / _LEVELS


def _analysed(
    method: str, problem: Mapping[str, Any], points: np.ndarray, results: np.ndarray, seed: int
) -> pd.DataFrame:
    from SALib.analyze import morris, sobol

    if not np.ptp(results) > 1e-150 + 1e-12 * np.abs(results).max():
        found = dict.fromkeys(_COLUMNS[method], 0.0)
    elif method == "sobol":
        found = sobol.analyze(problem, results, calc_second_order=False, seed=seed + 1)
    else:
        # So that an effect is the change over a factor's whole range.
        found = morris.analyze(problem, points, results * _LEVELS / (_LEVELS - 1), num_levels=_LEVELS, seed=seed + 1)
    table = pd.DataFrame(
        {ours: found[theirs] for theirs, ours in _COLUMNS[method].items()}, problem["names"], dtype=float
    )
    return table.sort_values(table.columns[2], ascending=False, kind="stable")
