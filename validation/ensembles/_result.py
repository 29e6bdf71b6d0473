"""An ensemble, as users see it."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from ...core._bands import Spread
from ...core._display import Block, Displayed, Table, number
from ...core._member_statistics import compute_moments, compute_quantiles
from ...core._messages import counted, suggestion
from ...core._parallel import with_progress
from ...core._pickling import PicklesFunctions
from ...core._start import describe_starts
from ._apportioning import variances_by_source
from ._paths import Runs
from ._population import Seeds
from ._sampler import Sampler
from ._tally import Tally

NUMBERS_HELD = 20_000_000  # at a time
_MOST_HELD, _FAILURES_LISTED, _TO_APPORTION = 500_000, 1000, 500
_MAX_PROBES = 20  # runs of a simulator, to find the size of its grids


class Ensemble(Displayed, PicklesFunctions, Spread):
    """What `ensemble` gives.

    `members` is by (member, row, variable), and `draws` has their values. Of a large ensemble they hold only the first.
    From the row where a member fails, it is infinite if it diverged, and otherwise NaN. Quantiles and probabilities
    count the members that diverged. `mean` and `std` are of those that are finite in each row.
    """

    def __init__(self, sampler: Sampler, size: int, noise: bool, seed: int, progress: bool | None) -> None:
        self._sampler, self.size, self._noise, self.seed = sampler, size, noise, seed
        self.index, self.variables, self.units = sampler.index, sampler.variables, sampler.units
        chunk_count = -(-size // min(max(NUMBERS_HELD // (len(self.index) * self._count_columns()), 16), _MOST_HELD))
        self._chunk_sizes: list[int] = np.diff(np.linspace(0, size, chunk_count + 1).round().astype(int)).tolist()
        self._tally: Tally | None = None
        self.failed, failures = 0, list[pd.DataFrame]()
        for index, chunk_size in enumerate(with_progress(self._chunk_sizes, chunk_count, "Running", progress)):
            runs, models, draws = sampler.chunk(chunk_size, Seeds(seed, index), noise)
            draws = draws.assign(model=models) if len(sampler.models) > 1 else draws
            if self.failed < _FAILURES_LISTED:
                failures.append(draws[runs.failed])
            self.failed += int(runs.failed.sum())
            if not index:
                self._runs, self._values, self.draws = runs, runs.values, draws
            if self._tally:
                self._tally.merge(Tally(runs.values))
            elif chunk_count > 1:
                self._tally = Tally(runs.values)
            del runs
        self._values.flags.writeable = False
        self.failures = pd.concat(failures, ignore_index=True)[:_FAILURES_LISTED]

    def _count_columns(self) -> int:
        column_count = len(self.variables)
        for index in range(0 if self._sampler.knows_its_width else min(self.size, _MAX_PROBES)):
            runs = self._sampler.chunk(1, Seeds(self.seed, index)).runs
            column_count = runs.values.shape[2]
            if not runs.failed.any():
                break
        return column_count

    @property
    def members(self) -> np.ndarray:
        return self._values[:, :, : len(self.variables)]

    @property
    def weights(self) -> pd.Series:
        """Of each model, by its number in `draws`."""
        return pd.Series(self._sampler.weights, name="weight").rename_axis("model")

    @cached_property
    def _all_moments(self) -> tuple[np.ndarray, np.ndarray]:
        if self._tally:
            return self._tally.mean, np.sqrt(self._tally.variance)
        mean, variance, _ = compute_moments(self._values)
        return mean, np.sqrt(variance)

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, deviation = (part[:, : len(self.variables)].copy() for part in self._all_moments)
        return mean, deviation

    def _quantiles(self, levels: np.ndarray) -> np.ndarray:
        if self._tally:
            return self._tally.quantiles(levels)[:, :, : len(self.variables)]
        return compute_quantiles(self.members, levels, unbiased=True)

    def _source(self) -> str:
        return f" of {self.size:,} runs" + f" ({self.failed:,} failed)" * bool(self.failed)

    def _place(self, variable: str | None) -> int:
        if variable is None and len(self.variables) == 1:
            return 0
        if variable not in self.variables:
            raise ValueError(f"Name one of the ensemble's variables. {suggestion(variable or '', self.variables)}")
        return self.variables.index(variable)

    def probability(
        self, variable: str | None = None, *, above: float | None = None, below: float | None = None, ever: bool = False
    ) -> pd.Series:
        """By row, the fraction of members that are at or beyond a threshold.

        With `ever`, the fraction that have been there, in a row or between rows, without the noise of observations.
        """
        counts = np.zeros((2, len(self.index)))
        column = self._check_threshold(variable, above, below)
        for runs in self._iterate_chunks(extremes=ever):
            counts += np.sum(self._find_beyond(runs, column, above, below, ever), axis=1)
        return pd.Series(counts[0] / np.where(counts[1], counts[1], np.nan), self.index, name="probability")

    def _check_threshold(self, variable: str | None, above: float | None, below: float | None) -> int:
        if above is None and below is None:
            raise ValueError("Give a threshold: `above`, `below`, or both for either.")
        return self._place(variable)

    @cached_property
    def _extremes(self) -> Runs:
        """Of `members` since the previous row, without the noise of observations."""
        if self._sampler.resolves_extremes or (self._noise and self._sampler.noisy):
            return self._sampler.chunk(self._chunk_sizes[0], Seeds(self.seed), extremes=True).runs
        return self._runs

    def _iterate_chunks(self, extremes: bool) -> Iterator[Runs]:
        """Only the first chunk is held, so the others are run again from their seeds."""
        yield self._extremes if extremes else self._runs
        for index, size in enumerate(self._chunk_sizes[1:], 1):
            yield self._sampler.chunk(size, Seeds(self.seed, index), self._noise and not extremes, extremes).runs

    def _find_beyond(
        self, runs: Runs, column: int, above: float | None, below: float | None, ever: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """By (member, row): whether it is beyond a threshold, and whether that is known.

        A member that became undefined stays on the side of the threshold where it last was.
        """
        low, high = runs.low[:, :, column], runs.high[:, :, column]
        beyond = (high >= (np.nan if above is None else above)) | (low <= (np.nan if below is None else below))
        known = ~np.isnan(low)
        for rows in self._experiments():
            if ever:
                beyond[:, rows] = np.logical_or.accumulate(beyond[:, rows], axis=1)
            if ever or (runs.failed.any() and not self._sampler.static):
                last_known = np.maximum.accumulate(np.where(known[:, rows], np.arange(len(rows)), 0), axis=1)
                for flags in (beyond, known):
                    flags[:, rows] = np.take_along_axis(flags[:, rows], last_known, axis=1)
        return (beyond, known) if ever else (beyond & runs.simulated, known & runs.simulated)

    def _experiments(self) -> list[np.ndarray]:
        """The rows of each, in order of time."""
        order = np.asarray(self.index.argsort())
        if self.index.nlevels == 1:
            return [order]
        return np.split(order, np.flatnonzero(np.diff(self.index.get_level_values(0)[order])) + 1)

    def crossing_times(
        self, variable: str | None = None, *, above: float | None = None, below: float | None = None
    ) -> pd.Series:
        """For each of `members`, the first row by which it has reached a threshold; missing if it never does."""
        rows, column = self._get_single_record(), self._check_threshold(variable, above, below)
        beyond = self._find_beyond(self._extremes, column, above, below, ever=True)[0][:, rows]
        return pd.Series(self.index[rows][beyond.argmax(axis=1)], name="time").where(beyond.any(axis=1))

    def _get_single_record(self) -> np.ndarray:
        rows, *others = self._experiments()
        if others:
            raise ValueError("Crossing times need one record, not a list.")
        return rows

    def extinction(self, variable: str | None = None, *, below: float = 0.0) -> pd.Series:
        """The `risk` that the population falls to a level by the last row, its `std_error`, and the median time to it.

        `median_time` is of all members, so missing unless half die out. `median_time_if_lost` is of those that do.
        """
        rows = self._get_single_record()
        risks = self.probability(variable, below=below, ever=True).iloc[rows]
        risk = float(risks.iloc[-1])
        times = risks.index.to_series()
        medians = {
            name: times.where((risks >= level) & (risks > 0)).min()
            for name, level in (("median_time", 0.5), ("median_time_if_lost", risk / 2))
        }
        return pd.Series({"risk": risk, "std_error": (risk * (1 - risk) / self.size) ** 0.5, **medians})

    @cached_property
    def _variances(self) -> dict[str, np.ndarray]:
        return variances_by_source(self._sampler, min(len(self._values), _TO_APPORTION), self.seed, self._noise)

    @property
    def sources(self) -> pd.DataFrame:
        """For each variable, the share of its variance over all rows that each source causes.

        Beside the four that `vary` names, "chance" is noise in the dynamics, and "noise" that of observation.
        """
        table = pd.DataFrame(
            {name: np.nansum(own, axis=0) for name, own in self._variances.items()}, list(self.variables)
        )
        return table.div(table.sum(axis=1), axis=0)

    def plot_sources(self) -> Figure:
        """The share of each source, row by row."""
        from ._plots import plot_sources

        return plot_sources(self._variances, self.index, self.variables)

    @property
    def grids(self) -> tuple[str, ...]:
        """The outputs that are grids. In tables, each stands for its mean over the cells."""
        return tuple(self._sampler.batches[0].shapes) if len(self._sampler.batches) == 1 else ()

    def maps(self, variable: str | None = None, time: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's mean and standard deviation at a time, by default the last."""
        shapes, first = self._sampler.batches[0].shapes, len(self.variables)
        if (variable := variable or next(iter(self.grids), "")) not in self.grids:
            raise ValueError(f"{variable or 'No output'!r} is not a grid. {suggestion(variable, self.grids)}")
        first += sum(int(np.prod(shapes[name])) for name in self.grids[: self.grids.index(variable)])
        if time is not None and time not in self.index:
            raise ValueError(f"The record has no row at {time!r}.")
        row = self._experiments()[-1][-1] if time is None else self.index.get_loc(time)
        mean, deviation = (
            own[row, first : first + np.prod(shapes[variable])].reshape(shapes[variable]).copy()
            for own in self._all_moments
        )
        return mean, deviation

    def plot_maps(self, variable: str | None = None, time: Any = None) -> Figure:
        from ._plots import plot_maps

        return plot_maps(*self.maps(variable, time), variable or self.grids[0])

    def plot(self) -> Figure:
        """A fan chart of the median and the central 50% and 90%, with any observations; of one row, histograms."""
        from ...core._plots import plot_bands
        from ._plots import plot_histograms

        if len(self.index) == 1:
            return plot_histograms(self.members[:, 0], self.variables)
        samples = self._sampler.batches[0].samples
        observed = samples.record[[name for name in samples.outputs if name in self.variables]].iloc[-len(self.index) :]
        return plot_bands(self, "Median, 50% and 90%" + self._source(), observed.set_axis(self.index))

    def _describe_failures(self) -> list[str]:
        if not self.failed:
            return []
        errors = [f"The last error was: {batch.last_error}" for batch in self._sampler.batches if batch.last_error]
        return [
            f"{counted(self.failed, 'member')} blew up or became undefined ({self.failed / self.size:.1%}). Quantiles "
            "and probabilities count those that diverged; the mean and standard deviation are of the finite ones.",
            *errors,
        ]

    def _blocks(self) -> list[Block]:
        last, models = self._experiments()[-1][-1], len(self._sampler.models)
        columns = [*(own[last] for own in self._moments()), *self._quantiles(np.array([0.05, 0.5, 0.95]))[:, last]]
        header = ["mean", "std. dev.", "5%", "median", "95%"]
        rows = [[name, *(number(column[k]) for column in columns)] for k, name in enumerate(self.variables)]
        title = f"Ensemble of {counted(self.size, 'member')}" + f" from {models} models" * (models > 1)
        lines = ["The spread includes the noise of observations."] * (self._noise and self._sampler.noisy)
        lines += dict.fromkeys(
            filter(None, (describe_starts(own.samples, own.starts) for own in self._sampler.batches))
        )
        lines += self._describe_failures()
        when = f"At {self.index[last]}" if len(self.index) > 1 else ""
        return [
            f"{title}, over {counted(len(self.index), 'row')}",
            Table([when, *header], rows, header),
            "\n".join(lines),
        ]
