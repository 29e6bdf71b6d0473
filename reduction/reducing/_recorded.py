"""Runs that were made elsewhere. What each is for is read from the shape of its input."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core._messages import listing, suggestion
from ...core._records import Origin, check_column, column_names
from ...core._samples import Samples
from ...core.reading import read
from ..transfer._sampling import Reading, even_step, read_samples
from ._runs import Recording, Role, Run, edges_of

# A user's run may not be named as a planned one is, or as a column of the ranking's table.
_TAKEN = {"step", "impulse", "prbs", "order", "n", "m", "delay", "parameters", "error", "front", "h2", "forms", "note"}
_FITTED_FIRST = {"impulse": 0, "prbs": 1, "step": 3}  # a step is best kept to validate on


class _Shaped(NamedTuple):
    name: str
    record: pd.DataFrame
    changes: np.ndarray  # of the inputs, by (input, row)


def recorded_runs(source: Any) -> dict[str, pd.DataFrame] | None:
    """The runs in a folder, a dict or a list; None if the source is something else."""
    if isinstance(source, str | os.PathLike):
        return runs_in(source)
    runs = source.values() if isinstance(source, dict) else source if isinstance(source, list | tuple) else [source]
    return by_name(source, "run") if runs and all(isinstance(run, pd.DataFrame) for run in runs) else None


def runs_in(folder: str | os.PathLike[str], **habits: Any) -> dict[str, pd.DataFrame]:
    if not (files := sorted(Path(folder).glob("*.csv"))):
        raise ValueError(f"{folder} is not a folder of CSV files, one for each run.")
    return {file.stem: read(file, **habits) for file in files}


def by_name(records: Any, stem: str) -> dict[str, pd.DataFrame]:
    if not isinstance(records, Mapping):
        frames = [] if records is None else [records] if isinstance(records, pd.DataFrame) else list(records)
        records = {f"{stem} {k}" if len(frames) > 1 else stem: frame for k, frame in enumerate(frames, 1)}
    if not all(isinstance(frame, pd.DataFrame) for frame in records.values()):
        raise TypeError(f"Each {stem} must be a DataFrame indexed by time.")
    return {str(name): frame for name, frame in records.items()}


def own_name(name: str) -> str:
    return f"own {name}" if name in _TAKEN else name


def recording_of(
    records: Mapping[str, pd.DataFrame],
    inputs: Sequence[str],
    outputs: Sequence[str],
    given: Mapping[str, float],
    continuous: bool,
) -> Recording:
    """`given` is as much of the baseline as the user stated. The rest is that of the unperturbed run, or of row 0."""
    for name in given.keys() - set(inputs):
        raise ValueError(f"`baseline` names {name!r}, which is no input. {suggestion(name, inputs)}")
    frames, steps, origin = {}, {}, None
    for name, record in records.items():
        frames[name], steps[name], origin = _checked(name, record, inputs, outputs, origin, continuous)

    def could_be_unperturbed(frame: pd.DataFrame) -> bool:
        return all((frame[name] == given.get(name, frame[name].iloc[0])).all() for name in inputs)

    quiet = filter(could_be_unperturbed, frames.values())
    unperturbed = min(quiet, key=lambda frame: np.ptp(frame[list(outputs)].to_numpy(), axis=0).sum(), default=None)
    opening = (next(iter(frames.values())) if unperturbed is None else unperturbed).iloc[0]
    baseline = {name: given.get(name, float(opening[name])) for name in inputs}

    shaped = []
    for name, frame in frames.items():
        if (changes := (frame[list(inputs)] - pd.Series(baseline)).to_numpy().T).any():
            _check_covered(name, frame, unperturbed)
            shaped.append(_Shaped(_kind(changes) or own_name(name), frame, changes))
        else:
            del steps[name]
    roles = _roles(shaped, inputs)
    shortest = min(float(np.diff(run.record.index).min()) for run in shaped)
    known = [step for step in steps.values() if step]
    even = len(known) == len(steps) and max(known) < 1.03 * min(known)
    runs = [Run(run.name, role, run.record) for run, role in zip(shaped, roles, strict=True)]
    return Recording(runs, unperturbed, baseline, outputs, float(f"{min(known) if even else shortest:.9g}"), even)


def _checked(
    name: str, record: pd.DataFrame, inputs: Sequence[str], outputs: Sequence[str], origin: Origin | None, exactly: bool
) -> tuple[pd.DataFrame, float | None, Origin]:
    """The run with its times counted from an origin that all share; its step, if even; and that origin."""
    try:
        for column in (*inputs, *outputs):
            check_column(column, column_names(record))
        read_samples(record, inputs, (), Reading())
        samples = Samples.from_record(record, inputs=(), outputs=[*inputs, *outputs], origin=origin)
        (piece,) = samples.pieces
        if np.isnan(piece.outputs).any():
            raise ValueError("An output is missing. Record every output in every row, or run it again.")
        if len(piece.times) < 2:
            raise ValueError("There is only one row.")
    except ValueError as error:
        raise ValueError(f"In the run {name!r}: {error}") from None
    return pd.DataFrame(piece.outputs, piece.times, samples.outputs), even_step(samples, exactly), samples.origin


def _check_covered(name: str, frame: pd.DataFrame, unperturbed: pd.DataFrame | None) -> None:
    if unperturbed is None:
        return
    slack, late = 1e-6 * np.ptp(frame.index.to_numpy()), unperturbed.iloc[len(unperturbed) // 2 :].to_numpy()
    covered = unperturbed.index[0] - slack <= frame.index[0] and frame.index[-1] <= unperturbed.index[-1] + slack
    if not covered and np.ptp(late, axis=0).any():
        raise ValueError(f"The unperturbed run is not steady, and does not cover the times of {name!r}. Extend it.")


def _kind(changes: np.ndarray) -> str | None:
    """The planned experiment that a run's input has the shape of."""
    if np.count_nonzero(changes.any(axis=1)) > 1:
        return None
    edges = edges_of(changes)
    levels = changes[:, edges].sum(axis=0)
    if len(edges) == 1:
        return "step"
    if len(edges) == 2 and edges[1] == edges[0] + 1 and not levels[1]:
        return "impulse"
    return "prbs" if len(edges) > 4 and np.allclose(np.abs(levels), abs(levels[0]), rtol=1e-4, atol=0) else None


def _roles(runs: Sequence[_Shaped], inputs: Sequence[str]) -> list[Role]:
    """An impulse is fitted, or failing that whatever else moves the input. The step nearest its size validates."""
    roles = [Role.VALIDATION] * len(runs)
    moving = [[k for k, run in enumerate(runs) if run.changes[position].any()] for position in range(len(inputs))]
    if still := [name for name, own in zip(inputs, moving, strict=True) if not own]:
        raise ValueError(f"No run changes {listing(still)} from the baseline. Add a run that does, or give `baseline`.")
    for position, own in enumerate(moving):
        if any(roles[k] is Role.FIRST for k in own):
            continue
        fitted, *rest = sorted(own, key=lambda k: _FITTED_FIRST.get(runs[k].name, 2))
        roles[fitted], size = Role.FIRST, np.abs(runs[fitted].changes[position]).max()
        if len(rest) > 1 and runs[rest[0]].name == "prbs":
            roles[rest[0]] = Role.SECOND
        steps = sorted((abs(runs[k].changes[position, -1] - size), k) for k in rest if runs[k].name == "step")
        for _, k in steps[1:]:
            roles[k] = Role.PROBE
    for name, own in zip(inputs, moving, strict=True):
        if not any(roles[k] is Role.VALIDATION for k in own):
            raise ValueError(
                f"Only one run changes {name!r}, which leaves none to validate on. "
                "Add a long step, or fit that run with `identify`."
            )
    return roles
