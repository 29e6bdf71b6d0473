"""The task format's tables, read into a structure and checked."""

import dataclasses
import graphlib
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeGuard

from ._expression import TIME, Expr, delays_in, names_in
from ._formula import parse, to_text
from ._messages import as_names, check_option, check_positive, listing, suggestion
from ._structure import DIFFERENCE, KINDS, ODE, POSITIVE, STATIC, Range, Structure


def read_task(
    equations: object,
    flows: object,
    observations: object,
    parameters: object,
    initial: object,
    hidden: Sequence[str],
    columns: object,
    kind: str = ODE,
    dt: float | None = None,
) -> Structure:
    check_option("kind", kind, KINDS)
    if dt is not None and kind != DIFFERENCE:
        raise ValueError("`dt` is the step of a difference equation. It goes with kind='difference'.")
    balances, observed = _formulas("equations", equations), _formulas("observations", observations)
    if not balances:
        raise ValueError("`equations` is empty. Give the time derivative of each state, as in {'N': 'r*N'}.")
    task = Structure(
        balances={} if kind == STATIC else balances,
        flows=in_order_of_use(_formulas("flows", flows)),
        observations=balances | observed if kind == STATIC else observed,
        parameters=read_ranges("parameters", parameters),
        initial=read_ranges("initial", initial),
        hidden=as_names(hidden),
        columns=as_table("columns", columns),
        kind=kind,
        dt=None if dt is None else check_positive("dt", dt),
    )
    check_names(task)
    return task


def structure_from_dict(saved: Mapping[str, Any]) -> Structure:
    ranges = [{name: list(map(float, ends)) for name, ends in saved[key].items()} for key in ("parameters", "initial")]
    task = read_task(
        saved["equations"],
        saved["flows"],
        saved["observations"],
        ranges[0],
        ranges[1],
        saved["hidden"],
        saved["columns"],
        saved.get("kind", ODE),
        saved.get("dt"),
    )
    return dataclasses.replace(task, forms=dict(saved["forms"]), roles=str(saved["roles"]))


def read_range(name: str, given: object) -> Range:
    """From the task format: `[]` is positive, `[low, high]` a range, a number a constant."""
    if _is_number(given) and math.isfinite(given):
        return Range(float(given), float(given))
    if isinstance(given, list | tuple) and not given:
        return POSITIVE
    if isinstance(given, list | tuple) and len(given) == 2 and all(map(_is_number, given)):
        low, high = map(float, given)
        if low < high or (low == high and math.isfinite(low)):
            return Range(low, high)
    raise ValueError(
        f"{name!r} is given as {given!r}. Give a number for a known constant, [low, high] for "
        "a range, or [] for any positive value."
    )


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def as_table(key: str, table: object) -> dict[str, Any]:
    """One of a task's tables, checked to map names to values."""
    if table is None:
        return {}
    if not isinstance(table, Mapping) or not all(isinstance(name, str) and name for name in table):
        raise TypeError(f"`{key}` must map names to values, as in {{'N': ...}}, not be {table!r}.")
    return dict(table)


def as_numbers(key: str, table: object) -> dict[str, float]:
    values = as_table(key, dict(table.items()) if hasattr(table, "items") else table)
    for name, value in values.items():
        if not _is_number(value) or not math.isfinite(value):
            raise ValueError(f"`{key}` must give a finite number for {name!r}, not {value!r}.")
    return {name: float(value) for name, value in values.items()}


def read_ranges(key: str, table: object) -> dict[str, Range]:
    return {name: read_range(name, ends) for name, ends in as_table(key, table).items()}


def _formulas(key: str, formulas: object) -> dict[str, Expr]:
    return {name: parse(formula) for name, formula in as_table(key, formulas).items()}


def in_order_of_use(flows: Mapping[str, Expr]) -> dict[str, Expr]:
    uses = {name: [used for used in names_in([flow]) if used in flows] for name, flow in flows.items()}
    try:
        return {name: flows[name] for name in graphlib.TopologicalSorter(uses).static_order()}
    except graphlib.CycleError as error:
        raise ValueError(f"Flows are defined in a circle: {' -> '.join(error.args[1])}.") from None


def check_names(task: Structure) -> None:
    """Refuse a name with two meanings, and a table entry that refers to nothing."""
    meanings = {TIME: "time"}
    for meaning, names in [
        ("a state", task.balances),
        ("a flow", task.flows),
        ("a parameter", task.parameters),
        ("an observation", task.observations),
    ]:
        for name in names:
            if name in meanings:
                raise ValueError(f"{name!r} is both {meanings[name]} and {meaning}. Rename one of them.")
            meanings[name] = meaning
    check_states("hidden", task.hidden, task)
    check_states("initial", task.initial, task)
    for kind, names in [("parameter", task.parameters), ("flow", task.flows)]:
        for name in names.keys() - set(task.names):
            raise ValueError(f"No formula has the {kind} {name!r}. {suggestion(name, task.inputs)}")
    if used := [name for name in task.names if name in task.observations]:
        raise ValueError(f"A formula uses the observation {listing(used)}. Make that a flow, and observe it.")


def check_delays(structure: Structure) -> None:
    for call in delays_in(structure.formulas):
        if structure.kind == STATIC:
            raise ValueError(f"A static model has no past for {to_text(call)}. Add a shifted column to the record.")
        if varying := [name for name in names_in(call.args[1:]) if name not in structure.parameters]:
            raise ValueError(f"The delay in {to_text(call)} must be a number or a parameter, not {listing(varying)}.")


def check_states(key: str, names: Iterable[str], task: Structure) -> None:
    for name in names:
        if name not in task.balances:
            raise ValueError(f"`{key}` names {name!r}, which is no state. {suggestion(name, task.states)}")


def check_columns(task: Structure) -> None:
    readable = [*task.outputs, *task.inputs, TIME]
    for name, column in task.columns.items():
        if name not in readable:
            raise ValueError(
                f"`columns` renames {name!r}, which is not read from the record. It maps a name in the "
                f"formulas to a column. {suggestion(name, readable)}"
            )
        if not isinstance(column, str):
            raise TypeError(f"`columns` must give the name of a column for {name!r}, not {column!r}.")
