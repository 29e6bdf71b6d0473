"""A simulator's runs as changes from the unperturbed one, with the rows that are worth using."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core._messages import FitError, listing
from ...core._records import Record
from ._plan import LONGEST_IMPULSE, select_rows
from ._runs import Recording, Role, Run, changes_from, edges_of, find_onsets, levels_at
from ._settling import keeps_drifting

_LONG = 16_384  # rows, above which only some are used
_LONG_IF_CONTINUOUS = 1024
_FEWEST_ROWS = 8
_SOLVER_NOISE = 1e-8  # as a fraction of an output's level
_ROUNDING_NOISE = 1e-14  # as a fraction of its response to another input


class Trial(NamedTuple):
    name: str
    role: Role
    times: np.ndarray
    u: np.ndarray  # (input, row)
    y: np.ndarray  # (output, row)
    weights: np.ndarray  # the time that each row stands for
    levels: np.ndarray  # of the outputs as it begins

    @property
    def moved(self) -> list[int]:
        return np.flatnonzero(self.u.any(axis=1)).tolist()

    def even_rows(self, step: float) -> int:
        """How many rows come before the first longer step."""
        return int(np.append(np.diff(self.times) < 1.000001 * step, False).argmin()) + 1


class Trials:
    """They are `regular` if every row is kept, and all are `step` apart."""

    def __init__(self, recording: Recording, continuous: bool) -> None:
        self._recording, self.step = recording, recording.step
        self.inputs, self.outputs = tuple(recording.baseline), tuple(recording.outputs)
        self.baseline = np.array(list(recording.baseline.values()))
        longest = max(len(run.record) for run in recording.runs)
        self.regular = recording.even and longest <= (_LONG_IF_CONTINUOUS if continuous else _LONG)
        self._onset_lags = self._find_onset_lags() if recording.even and not self.regular else []
        self.all = _zero_solver_noise([self._trial(run) for run in recording.runs])
        self.levels = self.having(Role.FIRST)[0].levels
        self.span = max(float(trial.times[-1]) for trial in self.all)
        if dead := [name for k, name in enumerate(self.outputs) if not any(trial.y[k].any() for trial in self.all)]:
            raise FitError(
                f"{listing(dead)} does not respond to {listing(self.inputs)}. "
                "Leave it out of `outputs`, or raise `amplitude`."
            )

    def _compute_input_changes(self, run: Run) -> np.ndarray:
        return run.record[list(self.inputs)].to_numpy().T - self.baseline[:, None]

    def _compute_levels(self, run: Run, start: int) -> np.ndarray:
        """Of the unperturbed outputs, by (output, row). Without an unperturbed run, they stay as in row `start`."""
        unperturbed = run.record.iloc[[start]] if self._recording.unperturbed is None else self._recording.unperturbed
        return levels_at(run.record.index.to_numpy(), unperturbed, self.outputs)

    def _find_onset_lags(self) -> list[int]:
        """The rows from a step to the first response of each output."""
        lags = []
        for run in self._recording.runs:
            if run.name == "step" and run.role is not Role.PROBE:
                edge = edges_of(self._compute_input_changes(run))[0]
                changes = changes_from(self._compute_levels(run, max(edge - 1, 0)), run.record, self.outputs)
                lags += (find_onsets(changes) - edge).clip(0).tolist()
        return lags

    def _trial(self, run: Run) -> Trial:
        """From the row before the first change."""
        recording, record = self._recording, run.record
        u = self._compute_input_changes(run)
        if not len(edges := edges_of(u)):
            raise ValueError(f"The run {run.name!r} never leaves the baseline.")
        start, times = max(edges[0] - 1, 0), record.index.to_numpy()
        levels, row_count = self._compute_levels(run, start), len(times) - start
        thinned = recording.even and not self.regular
        rows = start + (select_rows(edges - start, row_count, self._onset_lags) if thinned else np.arange(row_count))
        if len(rows) < _FEWEST_ROWS:
            raise ValueError(f"The run {run.name!r} has too few rows after its input first changes. Lengthen it.")
        times = (rows - start) * self.step if recording.even else times[rows] - times[start]
        weights = np.ones(len(rows)) if self.regular else np.gradient(times)
        y = changes_from(levels, record, self.outputs)
        return Trial(run.name, run.role, times, u[:, rows], y[:, rows], weights, levels[:, start])

    def having(self, *roles: Role) -> list[Trial]:
        return [trial for trial in self.all if trial.role in roles]

    @property
    def steps(self) -> list[Trial]:
        return [trial for trial in self.all if trial.name == "step"]

    def integrates(self, output: int) -> bool:
        """Whether a step sets the output drifting for good."""
        return any(keeps_drifting(step.times, step.y[output]) for step in self.steps if step.role is not Role.PROBE)

    def lopsided(self, tolerance: float) -> bool:
        """Whether a step down is not the mirror image of the step up."""
        return not all(
            _scales_with_input(up, down, tolerance).all()
            for up in self.steps
            for down in self.steps
            if down.times[-1] <= up.times[-1] and np.allclose(up.u[:, -1], -down.u[:, -1], atol=0)
        )

    def is_proportional(self, tolerance: float) -> bool:
        """Whether steps of several sizes were run, and every response scales with its step."""
        pairs = _pair_probes(self.all)
        factors = [abs(probe.u[:, -1].sum() / step.u[:, -1].sum()) for step, probe in pairs]
        return not np.allclose(factors, 1) and all(_scales_with_input(*pair, tolerance).all() for pair in pairs)

    def shown(self, continuous: bool) -> Record:
        """The start of the fitted runs, in the simulator's own terms, as far as a model can be run on them."""
        records = []
        for trial in self.having(Role.FIRST):
            rows = min(LONGEST_IMPULSE, len(trial.times) if continuous else trial.even_rows(self.step))
            values = np.vstack([trial.u + self.baseline[:, None], trial.y + self.levels[:, None]]).T
            index = pd.Index(trial.times[:rows], name="time")
            records.append(pd.DataFrame(values[:rows], index, [*self.inputs, *self.outputs]))
        return records if len(records) > 1 else records[0]


def _scales_with_input(step: Trial, other: Trial, tolerance: float) -> np.ndarray:
    """For each output, whether its response to the step `other` is that to `step`, times the ratio of their sizes."""
    factor = other.u[:, -1].sum() / step.u[:, -1].sum()
    expected = factor * np.array([np.interp(other.times, step.times, y) for y in step.y])
    # Between thinned rows, interpolation would misplace a late change.
    shared = np.isin(other.times, step.times)
    weights = other.weights * (shared if shared.sum() >= _FEWEST_ROWS else 1)
    return (expected - other.y) ** 2 @ weights <= tolerance * (expected**2 @ weights)


def _pair_probes(trials: Sequence[Trial]) -> list[tuple[Trial, Trial]]:
    """Each probe, after the step in the same input that it varies."""
    steps = {tuple(trial.moved): trial for trial in trials if trial.name == "step" and trial.role is not Role.PROBE}
    return [(steps[tuple(trial.moved)], trial) for trial in trials if trial.role is Role.PROBE]


def _zero_solver_noise(trials: Sequence[Trial]) -> list[Trial]:
    """A response is a solver's error if it is as small, far below that to another input, and not proportional."""
    peaks: dict[tuple[int, ...], np.ndarray] = {}
    for trial in trials:
        if trial.role is not Role.PROBE:
            peaks[tuple(trial.moved)] = np.maximum(peaks.get(tuple(trial.moved), 0.0), np.abs(trial.y).max(axis=1))
    largest = np.max(list(peaks.values()), axis=0)
    noise = np.clip(_SOLVER_NOISE * np.abs(trials[0].levels), _ROUNDING_NOISE * largest, 1e-3 * largest)
    responds = {moved: peak > noise for moved, peak in peaks.items()}
    for moved in responds:
        checks = [_scales_with_input(*pair, 0.01) for pair in _pair_probes(trials) if tuple(pair[0].moved) == moved]
        responds[moved] |= np.all(checks or False, axis=0)
    return [trial._replace(y=trial.y * responds[tuple(trial.moved)][:, None]) for trial in trials]
