"""Forecasts and filled gaps, as users see them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from ...core._bands import Spread
from ...core._display import Block, Displayed, Table, number
from ...core._messages import check_whole, counted, listing
from ...core._samples import Piece, Samples
from ._filter import Filter, Memory

MAX_LEAD = 1000
_USUAL_LEADS = 10


class Assimilated(Displayed, Spread):
    """Bands that take a record's observations into account."""

    def __init__(self, method: Filter, samples: Samples, layers: np.ndarray, title: str) -> None:
        self._filter, self._samples, self._title, self._notes = method, samples, title, method.describe()
        self.index, self.variables, self.units = samples.index, method.variables, samples.units
        self._spread = method.spread(layers, self.index)

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self._spread._moments()

    def _quantiles(self, levels: np.ndarray) -> np.ndarray:
        return self._spread._quantiles(levels)

    @property
    def observed(self) -> pd.DataFrame:
        return self._samples.record[list(self._filter.outputs)]

    def plot(self) -> Figure:
        """A fan chart of the median and the central 50% and 90%, with the observations."""
        from ...core._plots import plot_bands

        return plot_bands(self, f"{self._title}: median, 50% and 90%", self.observed)

    def _blocks(self) -> list[Block]:
        return [f"{self._title}, over {counted(len(self.index), 'row')}", self._unobserved(), "\n".join(self._notes)]

    def _unobserved(self) -> Block:
        """The first rows that lack an observation."""
        outputs = self._filter.outputs
        rows = self._rows_to_show()
        if not len(rows):
            return ""
        table, shown = self.quantiles([0.5, 0.025, 0.975]).iloc[rows], rows[:6] if len(rows) > 7 else rows
        lines = [
            [str(time), *("{} ({} to {})".format(*(number(v, 5) for v in row[name])) for name in outputs)]
            for time, row in zip(
                table.index.astype(str)[: len(shown)], (table.iloc[k] for k in range(len(shown))), strict=True
            )
        ]
        more = [[f"and {len(rows) - len(shown):,} more", *[""] * len(outputs)]] * (len(rows) > len(shown))
        header = [f"{name} (95%)" for name in outputs]
        return Table(["", *header], lines + more, header)

    def _rows_to_show(self) -> np.ndarray:
        return np.flatnonzero(self.observed.isna().any(axis=1))


class Forecast(Assimilated):
    """What `forecast` gives: for each row, a distribution from the observations up to `lead` rows before it."""

    def __init__(
        self, method: Filter, samples: Samples, lead: int, earlier: Samples | None = None, memory: Memory | None = None
    ) -> None:
        """The record follows on from an `earlier` one, or from a `memory` of one."""
        self.lead, self._earlier, self._resumed = lead, earlier, memory is not None
        memory = method.predict(earlier, lead, None)[1] if earlier else memory

        def predicted(piece: Piece) -> np.ndarray:
            stretch, start = samples.alone(piece), memory if piece is samples.pieces[0] else None
            layers, self._memory = method.predict(start.context.followed_by(stretch) if start else stretch, lead, start)
            return layers

        ahead = f"{counted(lead, 'row')} ahead" if lead else "from the observations so far"
        title = f"Forecast of {', '.join(method.outputs)}, {ahead}"
        super().__init__(method, samples, gathered(samples, predicted), title)
        self._notes += ["The filter went on from the end of the training record."] * bool(earlier)

    def update(self, rows: pd.DataFrame | Mapping[str, float], time: Any = None) -> Forecast:
        """The forecast of later rows, as if they had been in the record. It can be updated in its turn.

        `rows` is a record, or one sample's values with its `time`. An output that is left out is missing.
        """
        if isinstance(rows, Mapping | pd.Series):
            time = getattr(rows, "name", None) if time is None else time
            if time is None:
                raise ValueError("Give the sample's time, as in forecast.update({'flow': 1.2}, time=...).")
            dated = isinstance(self._samples.origin, pd.Timestamp)
            rows = pd.DataFrame([dict(rows)], pd.Index([pd.Timestamp(time) if dated else time]))
        if not isinstance(rows, pd.DataFrame):
            raise TypeError(f"`update` takes later rows as a DataFrame, or one sample as a dict; not {rows!r}.")
        self._filter.read(rows)
        context = self._memory.context
        if rows.shape[1] and not {self._filter.columns.get(name, name) for name in context.frames[0]} & set(rows):
            raise ValueError(f"The rows have none of the model's columns, {listing(context.frames[0])}.")
        samples = context.with_record(rows, self._filter.columns)
        if samples.pieces[0].times[0] <= context.pieces[0].times[-1]:
            raise ValueError(
                f"The forecast has reached {context.index[-1]}, so it can only be updated with later rows."
            )
        return Forecast(self._filter, samples, self.lead, memory=self._memory)

    def skill(self, leads: int | Iterable[int] | None = None) -> pd.DataFrame:
        """Errors by (output, lead), against persistence: the last value observed when the forecast was made.

        `leads` are up to so many rows, or those listed; by default up to 10, or to this forecast's own.
        `skill` is 1 less the ratio of their mean squared errors. `coverage` is that of the 95% intervals.
        """
        if self._resumed:
            raise ValueError("An update holds only its own rows. Call `forecast` on the whole record for its skill.")
        leads = max(self.lead, _USUAL_LEADS) if leads is None else leads
        listed = leads if isinstance(leads, Iterable) else range(1, check_whole("leads", leads, 1, MAX_LEAD) + 1)
        wanted = sorted({check_whole("leads", lead, 1, MAX_LEAD) for lead in listed})
        outputs, sums = self._filter.outputs, sum(self._sums(piece, wanted) for piece in self._samples.pieces)
        counts, squares, naive, covered = np.reshape(sums, (4, -1))
        with np.errstate(all="ignore"):
            columns = {
                "rmse": np.sqrt(squares / counts),
                "persistence_rmse": np.sqrt(naive / counts),
                "skill": 1 - squares / naive,
                "coverage": covered / counts,
                "count": counts.astype(int),
            }
        return pd.DataFrame(columns, pd.MultiIndex.from_product([outputs, wanted], names=["output", "lead"]))

    def _sums(self, piece: Piece, leads: Sequence[int]) -> np.ndarray:
        """By (sum, output, lead), over the rows that both the model and persistence forecast."""
        stretch = self._samples.alone(piece)
        stretch = self._earlier.followed_by(stretch) if self._earlier and piece is self._samples.pieces[0] else stretch
        observed = pd.DataFrame(stretch.pieces[0].outputs[:, : len(self._filter.outputs)])
        naive = np.array([observed - observed.ffill().shift(lead) for lead in leads])
        means, covered = self._filter.judge(stretch, leads).swapaxes(0, 1)
        terms = np.array([np.ones(means.shape), (observed.to_numpy() - means) ** 2, naive**2, covered])
        terms = terms[:, :, -len(piece.times) :]
        return np.where(np.isnan(terms).any(axis=0), 0.0, terms).sum(axis=2).swapaxes(1, 2)

    def plot_skill(self, leads: int | Iterable[int] | None = None) -> Figure:
        """The error of the forecast and of persistence, by lead."""
        from ._plots import plot_skill

        return plot_skill(self.skill(leads), self.units)

    def _rows_to_show(self) -> np.ndarray:
        """Those after the last observation; or, of an update, all."""
        seen = np.flatnonzero(self.observed.notna().any(axis=1))
        return np.arange(0 if self._resumed else seen.max(initial=-1) + 1, len(self.index))

    def _blocks(self) -> list[Block]:
        title, future, notes = super()._blocks()
        table = pd.DataFrame() if self._resumed or not self.lead else self.skill([self.lead]).query("count > 0")
        header = ["RMSE", "of persistence", "skill", "within 95%"]
        rows = [
            [name, number(rmse, 3), number(naive, 3), number(skill, 3), f"{coverage:.1%} of {count:,}"]
            for (name, _), rmse, naive, skill, coverage, count in table.itertuples()
        ]
        return [title, Table(["", *header], rows, header) if rows else "", future, notes]


def gathered(samples: Samples, layers_of: Callable[[Piece], np.ndarray]) -> np.ndarray:
    """Each piece's distributions, on the record's rows."""
    whole = None
    for piece in samples.pieces:
        layers = layers_of(piece)
        whole = np.full((len(layers), len(samples.index), layers.shape[2]), np.nan) if whole is None else whole
        whole[:, samples.positions(piece)] = layers
    assert whole is not None
    return whole
