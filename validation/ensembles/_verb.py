"""Ensembles."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...core._messages import check_whole
from ...core._parallel import worker_count
from ...core._records import Record
from ...core._task import as_table
from .._subjects import record_for
from ._distributions import read_distributions
from ._environment import Chance
from ._population import read_sources, weighted_models
from ._result import Ensemble
from ._sampler import Plan, Sampler

MAX_SIZE = 100_000_000


def ensemble(
    model: Any,
    record: Record | None = None,
    *,
    size: int = 1000,
    vary: Sequence[str] | None = None,
    parameters: Mapping[str, Any] | None = None,
    initial: Mapping[str, Any] | None = None,
    drivers: Mapping[str, Any] | Sequence[Any] | None = None,
    environment: Mapping[str, Any] | None = None,
    correlation_time: float = 0.0,
    demographic: bool | float = False,
    noise: bool = True,
    warmup: int = 0,
    seed: int = 0,
    workers: int | None = None,
    progress: bool | None = None,
) -> Ensemble:
    """Run many members, with all that is uncertain drawn afresh for each.

    Parameters
    ----------
    model
        A model or a Simulator; a ranking, whose models are averaged by their weights; or a list, for equal weights.
    record
        The times and drivers; by default, the training record's. If it carries on from that record, so do the runs.
    vary
        Any of "structure", "parameters", "initial" and "drivers". By default, all.
    parameters, initial
        For some names: a number, (low, high), a scipy distribution, or (distribution, low, high). The others vary as
        far as a fit left them uncertain.
    drivers
        A list of alternative records. Or, for some names: a distribution, drawn anew in each row; a `MarkovChain`; or
        a function from a numpy Generator to a value for each row.
    environment, correlation_time
        Parameters that fluctuate, each with a standard deviation or a distribution. They are drawn anew in each unit
        of time, or each step of a difference equation; or drift continuously, if given a correlation time.
    demographic
        True makes births, deaths and transfers random events. A number is how many individuals make a state's unit.
    noise
        Whether a fitted model's members include the noise of its observations. Threshold crossings never do.
    warmup
        As for `simulate`: the number of first rows from which the states are estimated.
    seed, workers, progress
        As for `fit`.

    Examples
    --------
    >>> import dynsift as ds
    >>> from scipy import stats
    >>> risk = ds.Model({"risk": "concentration * potency"}, kind="static")
    >>> doubts = {"concentration": stats.norm(0.02, 0.005), "potency": (0.05, 0.1)}
    >>> runs = ds.ensemble(risk, drivers=doubts, size=100_000)
    >>> round(runs.mean["risk"].item(), 4)
    0.0015
    """
    sources, size = read_sources(vary), check_whole("size", size, 1, MAX_SIZE)
    chance = Chance.read(as_table("environment", environment), correlation_time, demographic)
    given = read_distributions("parameters", parameters), read_distributions("initial", initial)
    models = weighted_models(model, sources)
    plan = Plan(sources, *given, drivers, chance, worker_count(workers), check_whole("warmup", warmup, 0))
    if record is None and isinstance(drivers, list | tuple) and drivers:
        record = drivers[0]
    sampler = Sampler(models, record_for(models[0][0], record), plan)
    return Ensemble(sampler, size, bool(noise), check_whole("seed", seed, 0), progress)
