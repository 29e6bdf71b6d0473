"""Dominant modes, side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...core._records import Record, stacked
from ...core._samples import Samples
from ...reduction.identifying._verb import identify
from ...reduction.recursive._blocks import usual_span
from ...reduction.reducing._verb import reduce
from ...reduction.varying._model import VaryingModel
from .._subjects import is_static
from ._entrants import Entrant
from ._trials import OBSERVATIONS


def modes_of(entrants: Mapping[str, Entrant], record: Record, outputs: list[str]) -> pd.DataFrame:
    """Whatever is not linear is reduced about the record's mean inputs. Any observations are identified afresh."""
    dynamic = {
        name: own
        for name, own in entrants.items()
        if own.inputs and not (own.yardstick or is_static(own.model) or isinstance(own.model, VaryingModel))
    }
    if not dynamic:
        raise ValueError("Modes need a dynamic model with a driver.")
    table, found = stacked(record), dict[tuple[str, str, str], pd.DataFrame]()
    step = usual_span(np.diff(Samples.from_record(record, inputs=(), outputs=()).pieces[0].times))

    def add(name: str, model: Any, columns: Mapping[str, str]) -> None:
        for output, own in model.rows.items():
            for channel in own.parts.channels if columns.get(output, output) in outputs else ():
                modes = own[output, channel].modes[["time_constant", "gain", "share", "period", "determined"]]
                found[columns.get(output, output), columns.get(channel, channel), name] = modes

    for name, entrant in dynamic.items():
        model = entrant.model
        if not hasattr(model, "operating_point"):
            means = {
                own: float(table[column].mean())
                for own, column in zip(model.inputs, entrant.inputs, strict=True)
                if column in table
            }
            model = reduce(
                model, baseline=means or None, dt=model.conditions.get("dt", step), nonlinear=False, max_order=4
            )[0]
        add(name, model, getattr(entrant.model, "columns", {}))
    inputs = list(dict.fromkeys(name for own in dynamic.values() for name in own.inputs))
    for output in outputs:
        if output in table and table[output].notna().any():
            add(OBSERVATIONS, identify(record, output=output, inputs=inputs).best, {})
    return pd.concat(
        dict(sorted(found.items(), key=lambda item: item[0][:2])), names=["output", "input", "source", "mode"]
    )
