"""The ranking that `reduce` returns."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core._ranking import Entry, Ranking, Verdict
from ...core._records import Record
from ..transfer._function import TransferFunction
from ..transfer._matrix import TransferMatrix
from ..transfer._orders import order_columns
from ..transfer._parameters import listed
from ..transfer._parts import Parts
from ..transfer._running import run
from ..transfer._sampling import read_samples
from ..transfer._uncertainty import Evidence, summarised


class Candidate(NamedTuple):
    rows: Sequence[Parts]  # one for each output
    matrices: Sequence[np.ndarray] | None = None
    columns: Mapping[str, Any] = {}

    @property
    def validation(self) -> dict[str, float]:
        return {name: max(parts.validation[name] for parts in self.rows) for name in self.rows[0].validation}

    @property
    def error(self) -> float:
        return max(self.validation.values())

    def row(self) -> dict[str, Any]:
        shapes = [(*parts.dynamics.orders, parts.channels) for parts in self.rows]
        columns, size = order_columns(*shapes[0]), sum(parts.dynamics.size for parts in self.rows)
        if len(shapes) > 1 and self.matrices:
            columns, size = {"order": str(columns["n"]), "n": columns["n"]}, columns["n"] * sum(self.matrices[3].shape)
        elif len(shapes) > 1:
            columns = {
                "order": ", ".join(order_columns(*shape)["order"] for shape in shapes),
                "n": sum(s[0] for s in shapes),
            }
        return {**columns, "parameters": size, **self.columns, **self.validation, "error": self.error}


def ranked(
    candidates: Sequence[Candidate],
    tolerance: float | None,
    record: Record,
    settings: Mapping[str, Any],
    remarks: Sequence[str],
) -> Ranking[Any]:
    """`record` holds the runs that the models keep, to plot themselves against."""

    def standing(entry: Entry[Any]) -> tuple[float, ...]:
        # Errors that agree to two digits, or are only rounding, are ties that the smaller model wins.
        row = entry.row
        error = float(f"{max(row['error'], 1e-14):.1e}")
        if tolerance is not None and row["error"] <= tolerance:
            return 0, row["n"], row["parameters"], error
        return 1, row["h2"] if tolerance is None and "h2" in row else error, row["parameters"]

    def entry(candidate: Candidate) -> Entry[Any]:
        return Entry(candidate.row(), lambda: (_model(candidate, record, settings), {}))

    entries = sorted(map(entry, candidates), key=standing)
    rule = "least H2 error" if "h2" in entries[0].row else "least error on its worst run"
    rule = rule if tolerance is None else f"lowest order within {tolerance:g} on every run"
    shown = ("order", "parameters", *candidates[0].columns, *candidates[0].validation)
    return Ranking(entries, Verdict(rule, shown, tuple(remarks), tolerance))


def _model(candidate: Candidate, record: Record, settings: Mapping[str, Any]) -> TransferFunction | TransferMatrix:
    def row(parts: Parts) -> TransferFunction:
        return TransferFunction.of(parts, lambda: _evidence([parts], record, settings))

    if len(candidate.rows) == 1:
        return row(candidate.rows[0])
    return TransferMatrix(
        list(map(row, candidate.rows)), candidate.matrices, _evidence(candidate.rows, record, settings).summary
    )


def _evidence(rows: Sequence[Parts], record: Record, settings: Mapping[str, Any]) -> Evidence:
    """A simulator has no noise, so the estimates have no spread."""
    samples = read_samples(record, rows[0].inputs, [parts.output for parts in rows], rows[0].reading)
    observed, variances = samples.record, {}
    estimates: dict[str, float] = {}
    for parts in rows:
        errors = observed[parts.output].to_numpy() - run(parts, [parts], samples, {}, None)[0]
        variances[parts.output] = float(errors @ errors) / len(errors) + 1e-300
        estimates |= {
            f"{parts.output}.{name}" if len(rows) > 1 else name: value for name, value in listed(parts).items()
        }
    likelihood = -len(observed) * sum(math.log(2 * math.pi * variance) + 1 for variance in variances.values()) / 2
    return summarised(samples, variances, likelihood, estimates, np.zeros((len(estimates), 1)), (), settings)
