"""Equation discovery."""

import math
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from ..core._messages import check_option, check_positive, check_whole
from ..core._ode import Model
from ..core._parallel import worker_count
from ..core._ranking import INTERRUPTED, OUT_OF_TIME, Coverage, Ranking
from ..core._records import Record, experiments_in
from ..core._seasons import are_periods
from ..library._space import Space
from ._binding import Limit, separate_names
from ._checkpoint import open_checkpoint
from ._holdout import folds_of, given_fold
from ._session import OutOfTime, Session
from ._standings import Standings
from ._targets import Request, target_of
from ._verdict import verdict
from ._workers import workers_for

_CRITERIA = ("auto", "bic", "aicc", "mml", "mdl", "holdout")


def discover(
    record: Record,
    space: Space | str | os.PathLike[str] | None = None,
    *,
    states: Sequence[str] | None = None,
    inputs: Sequence[str] | None = None,
    roles: Mapping[str, Any] | None = None,
    kind: str | None = None,
    holdout: Record | None = None,
    criterion: str = "auto",
    separate: bool | Sequence[str] = False,
    errors: str = "auto",
    detection_limit: Limit = None,
    search: str = "auto",
    time_budget: float | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    executor: Any = None,
    interpolation: str | None = None,
    origin: object = None,
    seed: int = 0,
    workers: int | None = None,
    progress: bool | None = None,
) -> Ranking[Model]:
    """Fit the structures in a space to a record, and rank them. Ctrl-C returns the ranking so far.

    Parameters
    ----------
    record
        A DataFrame indexed by time, or a list of periods or experiments.
    space
        A `Space`, the path of a task file, or the name of a built-in library. Given a name,
        `discover` also works out which columns interact, and how. By default, a general grammar of
        polynomial, rational, saturating and elementary terms.
    states, inputs
        Unless a task names them: the columns to model, and the drivers. The general grammar takes "t" too.
    roles
        With "lake": the columns that play each role, as for `Space.from_roles`.
    kind
        "ode", "difference" or "static", for the general grammar; or either of the first two for "population".
    holdout
        Periods that are not fitted, but simulated to test the leading models.
    criterion
        "bic", "aicc", Lagramge's "mdl", or "holdout" for the skill of free runs over `holdout` or, without it,
        over each period in turn. "auto" is "holdout" where there are periods to hold out, and otherwise "bic";
        or for the general grammar "mml", a message length that also charges for naming each term.
    search
        "exhaustive" fits every structure. "auto" does so where that is cheap, and is otherwise a beam search.
    time_budget
        Seconds after which to return the best so far. They count from the first fit.
    checkpoint
        An SQLite file that keeps results as they come. The same call resumes from it.
    executor
        A Dask client or a `concurrent.futures.Executor` on which to fit.
    separate, errors, detection_limit, interpolation, origin, seed, workers, progress
        As for `fit`.

    Examples
    --------
    >>> import dynsift as ds
    >>> ranking = ds.discover(ds.example("us_census"), "population")
    >>> ranking.best.r2["population"] > 0.99
    True
    """
    check_option("criterion", criterion, _CRITERIA)
    check_option("search", search, ("auto", "exhaustive"))
    seed, threads, own = check_whole("seed", seed, 0), worker_count(workers), separate_names(separate, record)
    budget = math.inf if time_budget is None else check_positive("time_budget", time_budget)
    if own and (holdout is not None or criterion == "holdout"):
        raise ValueError(
            "With `separate` parameters, a held-out period would have none of its own to be simulated with."
        )
    if criterion == "holdout" and holdout is None and len(experiments_in(record)) < 2:
        raise ValueError("criterion='holdout' needs `holdout`, or a list of periods.")
    request = Request(
        record, holdout, errors, detection_limit, own, interpolation, origin, seed, search == "exhaustive"
    )
    target = target_of(request, space, states, inputs, roles, kind)
    if criterion == "mml" != target.usual_criterion:
        raise ValueError("criterion='mml' is for the general grammar. With a library or a task, use 'bic'.")

    stopped, remarks = "", list[str]()
    try:
        keeping = nullcontext() if checkpoint is None else open_checkpoint(checkpoint, target.identity)
        with keeping as kept, workers_for(executor, workers) as hands:
            finished, remarks = target.search(Session(hands, kept, progress, budget, threads))
    except (KeyboardInterrupt, OutOfTime) as stop:
        if not (usable := [begun for begun in target.started if begun.succeeded]):
            raise
        finished, stopped = max(usable, key=lambda begun: len(begun.trials)), _reason(stop)

    evidence = finished.evidence
    if holdout is not None:
        folds = [given_fold(evidence, holdout, target.columns)]
    else:
        in_turn = criterion == "holdout" or (criterion == "auto" and not own and are_periods(evidence.samples))
        folds = folds_of(evidence) if in_turn else []
    criterion = "holdout" if criterion == "auto" and folds else criterion
    settings: dict[str, object] = {
        "verb": "discover",
        "criterion": target.usual_criterion if criterion == "auto" else criterion,
    }
    settings |= {"search": search} | request.settings
    standings = Standings(finished, criterion, folds, settings)
    try:
        if stopped != INTERRUPTED:
            standings.settle(threads)
    except (KeyboardInterrupt, OutOfTime) as stop:
        stopped = _reason(stop)
    if stopped == INTERRUPTED:
        print("dynsift: interrupted. The ranking holds what was fitted so far.", file=sys.stderr)
    standings.weigh()
    coverage = Coverage(len(finished.trials), finished.size, finished.complete, stopped)
    held_out = None if holdout is None else folds[0].held_out.as_given(target.columns)
    return Ranking(
        standings.entries, verdict(standings, coverage, evidence.observations, remarks), standings.failures, held_out
    )


def _reason(stop: BaseException) -> str:
    return OUT_OF_TIME if isinstance(stop, OutOfTime) else INTERRUPTED
