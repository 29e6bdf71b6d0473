"""A simulator brought to rest at its baseline, and run from there within a limit on runs."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core._messages import FitError, SimulationError, listing
from ...core._simulator import Simulator, failed_run
from ._plan import MAX_ROWS, UNPERTURBED, select_rows
from ._runs import changes_from, find_onsets, levels_at
from ._settling import Trend, runs_away, trend

LONG_RUN = 4096  # rows, above which a simulator that takes any times gets only some of them
HORIZON_ROWS = 2**17  # for which a run that seems settled is repeated, to detect a late response
_HORIZON_FACTOR = 1e4  # the same in multiples of the settling time, if there is no `dt`
_MAX_REFINEMENTS = 2  # of the rows of a step, around a delayed onset
_FIRST_ROWS = 256
_PATIENT_ROWS = 16_384  # up to which a run that shows no sign of settling is lengthened
_STEADY = 1e-7  # of the output's level
_SETTLED = 1e-4  # of the response
_NOISE = 2e-10  # of the output's level, as a solver leaves it


class Settling(NamedTuple):
    time: float
    trends: Sequence[Trend]  # of each output
    run: pd.DataFrame
    horizon: float  # the length of the longest run, in which nothing happened after `run` ends


class Bench:
    """`essential` runs are set aside from the limit. Any other is made only while one is `spare`.

    `dt` is the step of the rows, or None if any times will do. No response is sought after `max_horizon`.
    """

    def __init__(
        self,
        simulator: Simulator,
        inputs: Sequence[str],
        dt: float | None,
        limit: int,
        essential: int,
        max_horizon: float,
    ) -> None:
        self._simulator, self._inputs, self.outputs, self.dt = simulator, list(inputs), simulator.outputs, dt
        self._max_horizon = max_horizon
        self.baseline = simulator.baseline
        self.count, self._limit, self._essential = 0, limit, essential
        self.spin_up_time, self.steady = 0.0, True
        self.unperturbed = pd.DataFrame()

    @property
    def spare(self) -> int:
        return self._limit - self.count - self._essential

    def run(self, title: str, times: np.ndarray, changes: Mapping[str, np.ndarray], essential: bool) -> pd.DataFrame:
        """Inputs and outputs from the end of the spin-up."""
        lead = self._times(self.spin_up_time)[:-1] if self.spin_up_time else times[:0]
        inputs = pd.DataFrame(self.baseline, pd.Index(np.r_[lead, self.spin_up_time + times], name="time"))
        for name, change in changes.items():
            inputs[name] += np.r_[np.zeros(len(lead)), change]
        self.count, self._essential = self.count + 1, self._essential - essential
        try:
            outputs = self._simulator.simulate(inputs)
        except Exception as error:
            way_out = (
                "Try a smaller `amplitude`, or a shorter `duration`."
                if changes
                else f"Check that it runs at the baseline, {self.baseline}."
            )
            raise failed_run(title, error, way_out=way_out) from error
        record = pd.concat([inputs[self._inputs], outputs], axis=1).iloc[len(lead) :]
        return record.set_axis(pd.Index(times, name="time"))

    def repeats(self) -> bool:
        """Whether the baseline gives the same run twice."""
        times = self._times((self.dt or 1.0) * _FIRST_ROWS / 4)
        return self.run(UNPERTURBED, times, {}, False).equals(self.run(UNPERTURBED, times, {}, False))

    def changes(self, run: pd.DataFrame) -> np.ndarray:
        """From the unperturbed run, by (output, row)."""
        return changes_from(levels_at(run.index.to_numpy(), self.unperturbed, self.outputs), run, self.outputs)

    @property
    def takes_sparse_rows(self) -> bool:
        return self._simulator.any_times and self.steady

    def rows(self, edges: np.ndarray, count: int, lags: Sequence[int] = ()) -> np.ndarray:
        """Those of a run's rows that the simulator needs, if responses begin `lags` rows after each edge."""
        return select_rows(edges, count, lags) if self.takes_sparse_rows and count > LONG_RUN else np.arange(count)

    def _times(self, duration: float) -> np.ndarray:
        """For a run whose only change comes in row 1."""
        if self.dt is None:
            return np.union1d(np.linspace(0, duration, 257), duration * np.geomspace(1e-13, 1, 400))
        return self.rows(np.ones(1, int), round(duration / self.dt) + 1) * self.dt

    def spin_up(self, duration: float | None) -> list[str]:
        """Find how long the baseline takes to settle. Returns the outputs that never do."""
        # With no run to spare, the first must be long enough for most systems.
        first = duration or (self.dt or 1.0) * (_FIRST_ROWS if self.spare else LONG_RUN)
        time, trends, run, _ = self._lengthened(
            lambda times, essential: self.run(UNPERTURBED, times, {}, essential), first, late_check=duration is None
        )
        restless = [name for name, kind in zip(self.outputs, trends, strict=True) if kind is not Trend.SETTLED]
        if self.dt is None and Trend.RESTLESS in trends:
            raise ValueError(
                f"{listing(restless)} keeps varying at the baseline. Give `dt`, so that it can be followed."
            )
        self.steady, self.unperturbed = not restless, run
        if self.steady or self.spare:
            lead = min(2 * time, run.index[-1] / (1 if self.steady else 2))
            self.spin_up_time = math.ceil(lead / self.dt) * self.dt if self.dt else lead
            self.unperturbed = run.iloc[-1:].set_axis([0.0])
        return restless

    def extend_unperturbed(self, duration: float) -> None:
        """A steady baseline is run again only to catch what is left of its spin-up, or a late forcing."""
        if self.unperturbed.index[-1] >= duration * (1 - 1e-9) or (self.steady and not self.spare):
            return
        if not self.spare:
            raise FitError(
                "The unperturbed run is not steady, and there are too few runs to follow it. "
                "Raise `max_runs`, or give `duration`."
            )
        self.unperturbed = self.run(UNPERTURBED, self._times(duration), {}, False)

    def step_until_settled(self, name: str, size: float, duration: float | None, essential: bool = True) -> Settling:
        def attempt(times: np.ndarray, is_first: bool) -> pd.DataFrame:
            if not self.steady:
                self.extend_unperturbed(times[-1])
            run = self.run("step", times, {name: size * (times > 0)}, essential and is_first)
            if any(runs_away(times, change) for change in self.changes(run)):
                raise FitError(f"After a step in {name!r} the simulator runs away, so it is unstable at this baseline.")
            return run

        # With no run to spare for detecting a late response, the first must reach the horizon.
        shortest = max((self.dt or 1.0) * LONG_RUN, self.spin_up_time)
        first = duration or (shortest if self.spare or not self.steady else self._get_horizon(shortest, 0.0))
        settling = self._lengthened(attempt, first, response=True, fixed=duration is not None, late_check=not duration)
        run = settling.run if duration else settling.run.loc[: max(shortest, 16 * settling.time)]
        for _ in range(_MAX_REFINEMENTS if self.takes_sparse_rows else 0):
            if not self.spare or len(times := self._refine_times(run)) == len(run):
                break
            run = attempt(times, False)
        return settling._replace(run=run)

    def _refine_times(self, step: pd.DataFrame) -> np.ndarray:
        """The times of a `step` run, with more around each output's onset if its response rises within a row or two."""
        times, changes = step.index.to_numpy(), self.changes(step)
        added = [
            np.linspace(times[row - 1], times[row + 1], 513)
            for row, change in zip(find_onsets(changes), changes, strict=True)
            if 3 < row < len(times) - 1 and abs(change[row + 1]) > 0.3 * np.abs(change).max()
        ]
        extra = np.ravel(added)
        return np.union1d(times, np.round(extra / self.dt) * self.dt if self.dt else extra)

    def _get_horizon(self, duration: float, settling_time: float) -> float:
        """How long to run before concluding that a response which settled within `duration` is over."""
        unit = self.dt or 1.0
        scaled = min(4 * duration, unit * MAX_ROWS / 2) if self.dt else _HORIZON_FACTOR * settling_time
        return max(math.ceil(min(max(unit * HORIZON_ROWS, scaled), self._max_horizon) / unit) * unit, duration)

    def _assess(self, run: pd.DataFrame, response: bool) -> tuple[Sequence[Trend], Sequence[float]]:
        """Each output's trend, and the time that it needs to settle."""
        times, outputs = run.index.to_numpy(), run[list(self.outputs)].to_numpy().T
        values, share = (self.changes(run), _SETTLED) if response else (outputs, _STEADY)
        sizes, levels = np.abs(values).max(axis=1), np.abs(outputs).max(axis=1)
        trends, needs = zip(
            *map(partial(trend, times), values, share * sizes, _NOISE * levels, strict=True), strict=True
        )
        return trends, needs

    def _lengthened(
        self,
        attempt: Callable[[np.ndarray, bool], pd.DataFrame],
        duration: float,
        *,
        late_check: bool,
        response: bool = False,
        fixed: bool = False,
    ) -> Settling:
        """Run for ever longer, until every output has settled or plainly never will.

        With `late_check`, one much longer run then confirms that no output moves again.
        """
        unit, drifted = self.dt or 1.0, False
        longest = unit * MAX_ROWS / 2 if self.dt else math.inf
        run, horizon = attempt(self._times(duration), True), 0.0
        for _ in range(12):
            trends, needs = self._assess(run, response)
            wanted = [1.5 * need for kind, need in zip(trends, needs, strict=True) if kind is Trend.FADING]
            # A slow mode starts out like a drift, so a drift must last.
            if Trend.DRIFTING in trends and not drifted:
                wanted.append(16 * duration)
            if Trend.RESTLESS in trends and duration < unit * _PATIENT_ROWS:
                wanted.append((4 if self.spare > 2 else 16) * duration)
            drifted = Trend.DRIFTING in trends
            if fixed or duration >= longest or self.spare < 2 - self.steady:
                break
            if wanted:
                duration = math.ceil(min(max(*wanted, 2 * duration), 4096 * duration, longest) / unit) * unit
                run = attempt(self._times(duration), False)
                continue
            regular = [kind is not Trend.RESTLESS for kind in trends]
            target = self._get_horizon(duration, max(needs))
            if horizon or not late_check or not any(regular) or target <= duration:
                break
            try:
                longer = attempt(self._times(target), False)
            except SimulationError:
                break  # The simulator cannot run so long, as when its forcing data end.
            horizon = target
            if max(compress(self._assess(longer, response)[1], regular)) <= duration:
                break
            run, duration = longer, horizon
        trends, needs = self._assess(run, response)
        return Settling(min(max(needs), run.index[-1]), trends, run, max(horizon, duration))
