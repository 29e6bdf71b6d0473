"""Parameters that depend on other variables."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from ...core._expression import TIME
from ...core._first_use import FIRST_USE
from ...core._messages import FitError, as_names, check_whole, counted, listing, suggestion
from ...core._parallel import worker_count
from ...core._records import Record, check_column, column_names, numeric_columns
from ...core._samples import Samples
from ...discovery._fit import compile_engine
from ..recursive._filtering import Undetermined
from ..transfer._orders import lagged_columns
from ..transfer._sampling import required_step
from ._order import linear_order, without_idle_term
from ._regression import Regression, Term
from ._result import StateDependence
from ._search import search

MAX_CANDIDATES, MAX_TERMS = 20, 20
_ROWS_FOR_A_TERM = 10
_MOSTLY = 0.9


@FIRST_USE.beside(compile_engine)
def state_dependence(
    record: Record,
    *,
    output: str,
    inputs: Sequence[str],
    states: Sequence[str] | Mapping[str, str] | None = None,
    order: int | Sequence[Any] | None = None,
    seed: int = 0,
    workers: int | None = None,
) -> StateDependence:
    """Find which parameters of a transfer function depend on which variables, and give each dependence a form.

    The curves come from sorted back-fitting (Young 2001; Young 2011, chapter 11).

    Parameters
    ----------
    record
        One record with evenly spaced rows, or a list of them. Rows with a missing value are left out.
    output, inputs
        Their columns.
    states
        The columns that a parameter may depend on; by default, all that are nearly complete. Or, with no search,
        the state for some inputs or terms, as in {"rain": "flow"} or {"flow[t-1]": "temperature"}.
    order
        (n, m, delay). By default it is chosen, and again once the curves are known.
    seed, workers
        As for `fit`.

    Examples
    --------
    >>> import numpy as np, pandas as pd, dynsift as ds
    >>> random = np.random.default_rng(0)
    >>> record = pd.DataFrame({"rain": random.exponential(size=400), "heat": random.uniform(0, 30, 400)})
    >>> truth = ds.Model({"flow": "0.7*flow + exp(-heat/10)*rain"}, initial={"flow": 0}, kind="difference")
    >>> record["flow"] = truth.simulate(record)["flow"] + random.normal(0, 0.05, 400)
    >>> found = ds.state_dependence(record, output="flow", inputs=["rain"], order=(1, 1, 1))
    >>> found.states
    {'flow[t-1]': None, 'rain[t-1]': 'heat'}
    >>> list(found.model.forms.values())
    ['exponential']
    """
    names, threads, seed = as_names(inputs), worker_count(workers), check_whole("seed", seed, 0)
    if not names or output in names:
        raise ValueError("`inputs` is one or more columns other than the output. With none, use `discover`.")
    given = dict(states) if isinstance(states, Mapping) else {}
    candidates = list(as_names(given.values() if given else states)) or _usable(record, output)
    for name in (columns := dict.fromkeys([output, *names, *candidates])):
        check_column(name, column_names(record))
    if TIME in columns:
        raise ValueError("A column is named 't', which means time. Rename it; for change with time, use `track`.")
    samples = Samples.from_record(record, inputs=(), outputs=list(columns))
    required_step(samples)
    chosen: Any = order
    if order is None or isinstance(order, numbers.Integral):
        poles = None if order is None else check_whole("order", order, 1, MAX_TERMS // 2)
        chosen = linear_order(record, samples, names, poles)
    terms = [Term(*pair) for pair in lagged_columns("order", chosen, output, names)]
    if len(candidates) > MAX_CANDIDATES or len(terms) > MAX_TERMS:
        raise ValueError(
            f"The limits are {MAX_CANDIDATES} `states` and {MAX_TERMS} terms. Name fewer, or lower the order."
        )
    regression = Regression(samples, terms, candidates)
    if len(regression.y) < (needed := _ROWS_FOR_A_TERM * (len(terms) + 1)):
        raise ValueError(
            f"The record is too short: {counted(len(regression.y), 'row')} can be used, and "
            f"these terms need {needed}. A row needs {listing(columns)}, and the rows just before it do too."
        )
    try:
        fixed = _by_term(given, terms)
        findings = search(regression, [] if given else candidates, fixed)
        while order is None and (fewer := without_idle_term(regression.terms, output, findings.backfit.fit)):
            regression = Regression(samples, fewer, candidates)
            findings = search(regression, [] if given else candidates, fixed)
    except Undetermined:
        raise FitError(
            "The terms cannot be told apart: an input or a state hardly changes, or repeats another."
        ) from None
    return StateDependence(regression, findings, order is None, seed, threads)


def _usable(record: Record, output: str) -> list[str]:
    check_column(output, column_names(record))
    table = Samples.from_record(
        record, inputs=(), outputs=list(dict.fromkeys([output, *numeric_columns(record)]))
    ).record
    table = table[table[output].notna()]
    return [
        name
        for name in table
        if table[name].count() >= _MOSTLY * len(table) and table[name].nunique() > 1 and name != TIME
    ]


def _by_term(given: Mapping[str, str], terms: Sequence[Term]) -> dict[Term, str]:
    known = [*(term.name for term in terms), *dict.fromkeys(term.column for term in terms)]
    for name in given:
        if name not in known:
            raise ValueError(f"`states` names {name!r}, which is no input or term. {suggestion(name, known)}")
    return {term: given[name] for term in terms for name in (term.column, term.name) if name in given}
