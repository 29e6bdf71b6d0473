"""Which columns of a record a search models, where no task says."""

from collections.abc import Sequence

import numpy as np

from ..core._expression import TIME
from ..core._messages import listing
from ..core._records import (
    Record,
    check_column,
    check_index_is_time,
    column_names,
    is_time_header,
    numeric_columns,
    with_index_as_column,
)
from ..core._samples import POINTWISE, Samples
from ..core._structure import STATIC

MAX_VARIABLES = 8


def checked_columns(record: Record, states: Sequence[str], inputs: Sequence[str]) -> list[str]:
    columns, named = column_names(record), [*states, *inputs]
    for name in named:
        check_column(name, columns)
    if both := set(states) & set(inputs):
        raise ValueError(f"{listing(sorted(both))} cannot be among both `states` and `inputs`.")
    if TIME in named:
        raise ValueError(f"A column is named {TIME!r}, which means time. Rename it, or make it the index.")
    return named


def varying_columns(record: Record, interpolation: str = "linear") -> list[str]:
    names = [name for name in numeric_columns(record) if not is_time_header(name)]
    observed = Samples.from_record(record, inputs=(), outputs=names, interpolation=interpolation).observed
    return [name for name, column in zip(names, observed.T, strict=True) if np.nanmax(column) > np.nanmin(column)]


def left_out(record: Record, used: Sequence[str]) -> list[str]:
    unused = [name for name in column_names(record) if name not in used]
    return [f"Left out as text, time or a constant: {listing(unused)}."] if unused else []


def general_columns(
    record: Record, states: Sequence[str], inputs: Sequence[str] | None, kind: str
) -> tuple[Sequence[str], Sequence[str], list[str]]:
    """What the general grammar explains, from which inputs, and remarks on that choice."""
    timed = TIME in (inputs or ()) and TIME not in column_names(record)
    drivers, remarks = [name for name in inputs or () if not (timed and name == TIME)], list[str]()
    if kind == STATIC:
        states, drivers, remarks = _static_columns(record, states, None if inputs is None else drivers)
        if timed := timed or (inputs is None and not drivers):
            check_index_is_time(record)
    else:
        checked_columns(record, states, drivers)
        if not states:
            states = [name for name in varying_columns(record) if name not in drivers]
            remarks = left_out(record, [*states, *drivers])
    if not states or len(states) + len(drivers) > MAX_VARIABLES:
        raise ValueError(
            f"The general grammar takes 1 to {MAX_VARIABLES} columns of changing numbers, and there are "
            f"{len(states) + len(drivers)}. Name those to use with `states` and `inputs`."
        )
    return states, [*drivers, *[TIME] * timed], remarks


def _static_columns(
    record: Record, states: Sequence[str], inputs: list[str] | None
) -> tuple[Sequence[str], list[str], list[str]]:
    """A named index is an input too. One that names a time is so only if there is no other."""
    whole = with_index_as_column(record)
    checked_columns(whole, states, inputs or ())
    if not states:
        states = [name for name in varying_columns(record, POINTWISE) if name not in (inputs or ())]
        if len(states) > 1 and inputs is None:
            raise ValueError("Say which column a static model should explain, as in states=['y'].")
    if inputs is not None:
        return states, inputs, []
    inputs = [name for name in varying_columns(whole, POINTWISE) if name not in states]
    inputs = inputs or [name for name in numeric_columns(whole) if is_time_header(name) and name not in (TIME, *states)]
    return states, inputs, left_out(record, [*states, *inputs])
