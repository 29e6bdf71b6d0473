"""Matching the names in a task to the columns of a record."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import pandas as pd

from ..core._alignment import align_time_column
from ..core._expression import TIME, names_in
from ..core._messages import as_names, check_positive, listing, near_miss, suggestion
from ..core._ode import interpolation_for
from ..core._records import (
    Origin,
    Record,
    check_index_is_time,
    column_names,
    experiments_in,
    numeric_columns,
    read_origin,
    times_or_rows,
    with_index_as_column,
)
from ..core._samples import Samples
from ..core._start import anchor_at_origin
from ..core._structure import STATIC, Structure
from ..core._task import as_numbers
from ..core._units import plain_name
from ..core.engine._evidence import Evidence

Limit = float | Mapping[str, float] | None


def bind(
    task: Structure,
    record: Record,
    errors: str,
    interpolation: str | None,
    origin: object,
    limit: Limit,
    sketched: bool,
    is_origin_given: bool = False,
) -> Evidence:
    """The record as evidence for a task, all of whose drivers and outputs it must have."""
    record = align_time_column(record, task.columns)
    columns = column_names(as_read_by(task.kind, record))
    if task.kind == STATIC and TIME in task.names:
        check_index_is_time(record)
    if not task.outputs:
        raise ValueError("Every state is hidden, so there is nothing to fit. Add `observations`.")
    for name in task.outputs:
        if (column := task.columns.get(name, name)) not in columns:
            hide = f", or list {name!r} in `hidden`" if name in task.balances else ""
            raise ValueError(
                f"The record has no column {column!r}. {suggestion(column, columns)} "
                f"Say which it is with columns={{{name!r}: ...}}{hide}."
            )
    for name in task.inputs:
        if (column := task.columns.get(name, name)) not in columns:
            known = [*columns, *task.balances, *task.flows, *task.parameters]
            raise ValueError(
                f"{column!r} is not a state, a flow, a declared parameter or a column of the record. "
                f"{suggestion(column, dict.fromkeys(known))} To estimate it, add {name} = [] to `parameters`."
            )
    samples = Samples.from_record(
        record,
        inputs=task.inputs,
        outputs=task.outputs,
        columns=task.columns,
        origin=origin_for(task.kind, record, origin),
        interpolation=interpolation_for(task.kind, interpolation),
    )
    samples = anchor_at_origin(samples, task) if is_origin_given else samples
    return Evidence(samples, errors, task.anchored, detection_limits(limit, task.outputs, task.columns), sketched)


def origin_for(kind: str, record: Record, given: object) -> Origin | None:
    """In a static model, `t` is the index as it stands."""
    undated = kind == STATIC and not isinstance(times_or_rows(experiments_in(record)[0]), pd.DatetimeIndex)
    return 0.0 if given is None and undated else read_origin(given)


def as_read_by(kind: str, record: Record) -> Record:
    return with_index_as_column(record) if kind == STATIC else record


def detection_limits(given: Limit, outputs: Sequence[str], columns: Mapping[str, str]) -> dict[str, float]:
    """By output, and a hair above what was stated: a value that was not detected is often entered as the limit."""
    if given is None:
        return {}
    names = {columns.get(name, name): name for name in outputs} | {name: name for name in outputs}
    if not isinstance(given, Mapping):
        if len(outputs) > 1:
            raise ValueError(f"Say whose `detection_limit` that is, as in {{{outputs[0]!r}: {given!r}}}.")
        given = {outputs[0]: given}
    for name in given:
        if name not in names:
            raise ValueError(f"`detection_limit` names {name!r}, which is not fitted. {suggestion(name, names)}")
    return {names[name]: math.nextafter(check_positive("detection_limit", v), math.inf) for name, v in given.items()}


def separate_names(separate: bool | str | Sequence[str], record: Record) -> bool | tuple[str, ...]:
    names = separate if isinstance(separate, bool) else as_names(separate)
    if names and len(experiments_in(record)) < 2:
        raise ValueError("`separate` needs several periods. Pass a list of records, such as split(record, at=...).")
    return names


def check_separate(names: bool | Sequence[str], known: Sequence[str]) -> None:
    for name in () if isinstance(names, bool) else names:
        if name not in known:
            raise ValueError(f"`separate` names {name!r}, which is no parameter or process. {suggestion(name, known)}")


def matched(task: Structure, record: Record) -> Structure:
    """With what the record settles, and the task need not say."""
    return _with_indirect_states_hidden(_with_headers(task, record), record)


def _with_headers(task: Structure, record: Record) -> Structure:
    """`Chl_a` stands for the column `Chl a (mg/L)`, unless something else has that name."""
    columns, found = column_names(as_read_by(task.kind, record)), dict[str, str]()
    for name in (name for name in (*task.outputs, *task.inputs) if name not in (*columns, *task.columns)):
        headers = [column for column in columns if plain_name(column) == name]
        if len(headers) > 1:
            raise ValueError(f"{name!r} could be {listing(headers)}. Say which with columns={{{name!r}: ...}}.")
        found |= {name: headers[0]} if headers else {}
    return dataclasses.replace(task, columns={**task.columns, **found})


def _with_indirect_states_hidden(task: Structure, record: Record) -> Structure:
    """A state that has no column, but that an observation is made from, need not be listed in `hidden`."""
    columns, seen = column_names(record), names_in(task.observations.values())
    for name, flow in reversed(list(task.flows.items())):
        seen += names_in([flow]) if name in seen else []
    indirect = [s for s in task.balances if s in seen and s not in (*columns, *task.columns, *task.hidden)]
    return dataclasses.replace(task, hidden=(*task.hidden, *indirect))


def undeclared_parameters(task: Structure, record: Record) -> list[str]:
    """The names that are nothing else, unless one looks like a slip for a column, state or flow."""
    record = as_read_by(task.kind, record)
    columns = column_names(record)
    headers = _with_headers(task, record).columns
    names = [name for name in task.inputs if name not in columns and name not in headers]
    meant = [*numeric_columns(record), *task.balances, *task.flows]
    index_names = {str(frame.index.name) for frame in experiments_in(record) if frame.index.name is not None}
    for name in names:
        slip = "t" if name in index_names else _slip_for(name, meant)
        if slip:
            raise ValueError(
                f"{name!r} is not a column, a state or a flow. Did you mean {slip!r}? "
                f"If it is a parameter, say so with parameters={{{name!r}: []}}."
            )
    return names


def _slip_for(name: str, meant: Sequence[str]) -> str | None:
    # k_rain and temp0 are named after a column on purpose, and n is not a slip for N.
    words = {word.rstrip("0123456789") for word in name.split("_")}
    return near_miss(name, [other for other in meant if len(other) > 2 and other not in words], cutoff=0.75)


def fit_settings(errors: str, limit: Limit, separate: bool | Sequence[str]) -> dict[str, object]:
    """As a model records them. Options that were not used are left out."""
    settings: dict[str, object] = {"errors": errors}
    if limit is not None:
        settings["detection_limit"] = (
            as_numbers("detection_limit", limit) if isinstance(limit, Mapping) else float(limit)
        )
    return settings | ({"separate": separate is True or list(separate)} if separate else {})
