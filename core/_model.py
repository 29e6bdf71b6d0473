"""What every kind of model can do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
lazy import control
lazy import sympy
lazy from matplotlib.figure import Figure

from . import _scores
from ._bands import Bands
from ._display import Displayed, Equations, share
from ._frozen import Values
from ._messages import check_whole, counted, suggestion
from ._perturbation import perturb_estimates
from ._records import Record
from ._samples import Piece, Samples
from ._seasons import seasonal_mean
from ._start import Start, describe_starts, mask_start_observations
from ._structure import SIGNED, Range
from ._summary import FitSummary, covariance_root, initial_name, overall_kind
from ._task import as_numbers


class FreeRun(NamedTuple):
    """A simulation, with what is needed to score it."""

    samples: Samples
    starts: Sequence[Start]
    simulated: pd.DataFrame

    @property
    def scorable(self) -> pd.DataFrame:
        """The record's outputs, less the observations that the run started from."""
        return mask_start_observations(self.samples, self.starts)


class BaseModel(Displayed, ABC):
    """An immutable model. `fit` is None unless it was fitted to a record."""

    parameters: Values[float]
    initial: Values[float]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    fit: FitSummary | None

    @property
    @abstractmethod
    def equations(self) -> Mapping[str, sympy.Expr]:
        """Right-hand sides by name, with the parameters left as symbols."""

    @abstractmethod
    def to_control(self) -> control.InputOutputSystem:
        """The model as a python-control system."""

    @abstractmethod
    def to_python(self) -> str:
        """The source of a module whose `simulate` runs the model, and needs only numpy and scipy."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Plain, versioned data, from which `from_dict` makes the same model."""

    @abstractmethod
    def _heading(self) -> str: ...

    @abstractmethod
    def _equations(self) -> Equations: ...

    @abstractmethod
    def _read(self, record: Record) -> Samples: ...

    @abstractmethod
    def _choose_starts(self, samples: Samples, initial: Mapping[str, float], warmup: int) -> list[Start]:
        """`choose_starts`, with this model's states and training record."""

    @abstractmethod
    def _run_from(
        self,
        samples: Samples,
        starts: Sequence[Start],
        initial: Mapping[str, float],
        draws: pd.DataFrame | None,
        rng: np.random.Generator | None = None,
    ) -> Bands:
        """A member for each row of `draws`. With None, one of the model itself, which raises if it fails.

        With `rng`, states that are estimated from the record vary among the members by their uncertainty.
        """

    def _run(self, samples: Samples, initial: Mapping[str, float], draws: pd.DataFrame | None) -> Bands:
        return self._run_from(samples, self._choose_starts(samples, initial, 0), initial, draws)

    def _run_freely(self, samples: Samples, initial: Mapping[str, float] | None = None, warmup: int = 0) -> FreeRun:
        given = as_numbers("initial", initial)
        starts = self._choose_starts(samples, given, warmup)
        return FreeRun(samples, starts, self._run_from(samples, starts, given, None).mean)

    @property
    def _labels(self) -> Mapping[str, str]:
        return {}

    @property
    def columns(self) -> Mapping[str, str]:
        """The record's column for a name in the model, where the two differ."""
        return {}

    @property
    def units(self) -> Mapping[str, str]:
        """Those that the training record gave for its variables."""
        return self.fit.samples.units if self.fit else {}

    def _range(self, name: str) -> Range:
        return SIGNED

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A model cannot be changed. Make a new one.")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    @property
    def _summary(self) -> FitSummary:
        if self.fit is None:
            raise ValueError("This model was not fitted to a record. Use `simulate`, or fit it with dynsift.fit.")
        return self.fit

    @property
    @abstractmethod
    def validation(self) -> Values[float]:
        """The relative squared error on each of `reduce`'s runs, if it made this model."""

    @property
    def measured(self) -> bool:
        """Whether it was fitted to measurements, whose noise it then knows, and not to a simulator."""
        return not self.validation and self.fit is not None

    @cached_property
    def _fitted(self) -> pd.DataFrame:
        return self._run(self._summary.samples, {}, None).mean

    def simulate(self, record: Record, initial: Mapping[str, float] | None = None, *, warmup: int = 0) -> pd.DataFrame:
        """A free run over a record's times and drivers, which reads no observation after the start.

        It starts from the first of these that applies, which the result's `attrs["start"]` names: `initial`; the
        fitted initial state, if the record begins as the training record does; the fitted run's last state, if the
        record follows the training record; the record's first observations, or a state estimated from its first
        `warmup` rows; the model's own `initial`, or its operating point.
        """
        run = self._run_freely(self._read(record), initial, warmup)
        run.simulated.attrs["start"] = describe_starts(run.samples, run.starts)
        return run.simulated

    def run_on_own_names(self, drivers: pd.DataFrame) -> pd.DataFrame:
        """`simulate`, for a record whose columns are named as `inputs` are."""
        return self.simulate(drivers)

    @property
    def conditions(self) -> Mapping[str, Any]:
        """What the model knows of `baseline` and `dt`, as defaults for experiments on it."""
        if self.fit is None:
            return {}
        record = self.fit.samples.record
        return {"baseline": {name: float(record[name].mean()) for name in self.inputs}}

    def simulate_batch(self, record: Record, draws: pd.DataFrame, *, warmup: int = 0) -> Bands:
        """A run for each row of `draws`, whose columns replace the parameters that they name."""
        draws = pd.DataFrame(draws).rename(columns={label: name for name, label in self._labels.items()})
        known = {**self._listed_values(), **(self.fit.estimates if self.fit else {})}
        for name in draws.columns:
            if name not in known:
                raise ValueError(f"The model has no parameter {name!r}. {suggestion(name, known)}")
        return self._run_batch(self._read(record), draws.astype(float), warmup, None)

    def _run_batch(self, samples: Samples, draws: pd.DataFrame, warmup: int, rng: np.random.Generator | None) -> Bands:
        starts = self._choose_starts(samples, {}, warmup)
        bands = self._run_from(samples, starts, {}, draws, rng)
        return replace(bands, units=samples.units, start=describe_starts(samples, starts))

    @property
    def fitted(self) -> pd.DataFrame:
        """The simulation of the training record."""
        samples = self._summary.samples
        return self._run(samples.uncut, {}, None).mean if samples.segment else self._fitted.copy()

    @property
    def observed(self) -> pd.DataFrame:
        """The outputs in the training record."""
        return self._summary.samples.record[list(self.outputs)]

    @property
    def training(self) -> Record:
        """The columns of the training record that the fit read, under the record's names."""
        samples = self._summary.samples
        return samples.shaped(samples.as_given(self.columns))

    @property
    def residuals(self) -> pd.DataFrame:
        """Observed less fitted; where errors are proportional, of their logarithms."""
        observed, errors, limits = self.observed, self._summary.errors, self._summary.limits
        return pd.DataFrame(
            {
                name: _scores.residuals(observed[name], self._fitted[name], errors[name], limits.get(name))
                for name in errors
            }
        )

    @property
    def r2(self) -> Values[float]:
        """For each output, the share of its variance in the training record that the simulation explains."""
        samples, outputs = self._summary.samples, list(self.outputs)
        errors = self.observed - self._fitted[outputs]
        # Rows that set the initial state are not scored, but a least-squares state leaves part of the error in them.
        scorable = mask_start_observations(samples, self._choose_starts(samples, {}, 0))[outputs]
        scorable = scorable.where(errors.notna().to_numpy())
        total = (scorable.var(ddof=0) * scorable.count()).where(scorable.max() > scorable.min())
        return Values((1 - (errors**2).sum() / total).to_dict())

    @property
    def errors(self) -> str:
        """The error model: "additive", "proportional", or "mixed" if the outputs differ."""
        return overall_kind(self._summary.errors.values())

    @property
    def standard_errors(self) -> Values[float]:
        """Of each estimate: NaN at a bound, and infinite where the record says nothing."""
        return Values(self._summary.standard_errors, self._labels)

    @property
    def notes(self) -> list[str]:
        """Doubts about the estimates, such as "a, h not determined"."""
        doubts = self.fit.doubts if self.fit else {}
        return [
            f"{', '.join(self._labels.get(name, name) for name in doubts if doubts[name] == doubt)} {doubt}"
            for doubt in dict.fromkeys(doubts.values())
        ]

    def score(self, record: Record, *, warmup: int = 0) -> pd.DataFrame:
        """Skill scores of a free run against a record's observations, with a row for each output.

        A fitted model also gives the R2 of its training record's seasonal mean and, where errors are
        proportional, both R2 for logarithms. Observations that the run starts from, and `warmup` rows, are not scored.
        """
        samples = self._read(record)
        run = self._run_freely(samples, None, warmup)
        simulated = run.simulated
        observed = run.scorable[list(self.outputs)].where(simulated[list(self.outputs)].notna().to_numpy())
        table = _scores.skill(observed, simulated)
        table.attrs["start"] = describe_starts(run.samples, run.starts)
        for name in self.outputs if self.fit else ():
            training, limit = self._summary.samples, self._summary.limits.get(name)
            usual = seasonal_mean(training, samples, name)
            table.loc[name, "seasonal_r2"] = _scores.nash_sutcliffe(observed[name], usual)
            if (errors := self._summary.errors[name]) != "additive":
                usual = seasonal_mean(training, samples, name, errors, limit)
                for key, values in (("log_r2", simulated[name].to_numpy()), ("seasonal_log_r2", usual)):
                    pair = _scores.comparable(observed[name].to_numpy(), values, errors, limit)
                    table.loc[name, key] = _scores.nash_sutcliffe(*pair)
        return table

    def draw(self, size: int = 1000, *, seed: int = 0) -> pd.DataFrame:
        """Sets of estimates from the fit's covariance, one in each row.

        Those that cannot be negative are log-normal, and all are clipped to their ranges.
        """
        root = self._covariance_root()
        normal = np.random.default_rng(seed).standard_normal((check_whole("size", size, 1), root.shape[1]))
        return self._drawn(normal @ root.T)

    def _drawn(self, changes: np.ndarray) -> pd.DataFrame:
        """The estimates, moved by each row of normal changes."""
        summary = self._summary
        values = np.array(list(summary.estimates.values()))
        ranges = np.array([self._range(name) for name in summary.estimates]).reshape(-1, 2)
        return pd.DataFrame(perturb_estimates(values, ranges, changes), columns=list(summary.estimates))

    def _covariance_root(self) -> np.ndarray:
        return covariance_root(self._summary.covariance_matrix)

    def bands(
        self, record: Record | None = None, *, size: int = 1000, noise: bool = True, warmup: int = 0, seed: int = 0
    ) -> Bands:
        """The spread of simulations under the fit's uncertainty; by default, of the training record.

        With `noise`, the bands are for observations, not only for the underlying curve.
        """
        return self.bands_over(
            self._summary.samples if record is None else self._read(record), size, noise, seed, warmup
        )

    def bands_over(self, samples: Samples, size: int, noise: bool, seed: int, warmup: int = 0) -> Bands:
        """`bands`, for a record that has been read."""
        rng = np.random.default_rng([seed, 2]) if self.measured else None
        bands = self._run_batch(samples, self.draw(size, seed=seed), warmup, rng)
        if not noise:
            return bands
        members, random = bands.members.copy(), np.random.default_rng([seed, 1])
        for name in self._summary.sigma:
            values = members[:, :, bands.variables.index(name)]
            values[:] = self._summary.add_noise(name, values, random.standard_normal(values.shape))
        return replace(bands, members=members)

    def plot(self, record: Record | None = None, *, warmup: int = 0) -> Figure:
        """The simulation against the observations, with the residuals; by default, of the training record."""
        from ._plots import plot_fit

        samples, simulated, curves = self.drawn(record, warmup)
        drivers = [name for name in self.inputs if name in samples.inputs]
        return plot_fit(samples, simulated, curves, drivers, self.fit)

    def drawn(
        self, record: Record | None, warmup: int = 0
    ) -> tuple[Samples, pd.DataFrame, list[tuple[Piece, pd.DataFrame]]]:
        """What a plot shows: the record as it is read, its simulation, and the lines to draw."""
        run = self._run_freely(self._summary.samples if record is None else self._read(record), None, warmup)
        return run.samples, run.simulated, self._curves(run)

    def _curves(self, run: FreeRun) -> list[tuple[Piece, pd.DataFrame]]:
        """The lines to draw for each piece."""
        return [(piece, run.simulated.iloc[run.samples.positions(piece)]) for piece in run.samples.pieces]

    def _listed_values(self) -> dict[str, float]:
        return {**self.parameters, **{initial_name(state): value for state, value in self.initial.items()}}

    def _verdict(self) -> list[str]:
        if self.fit is None:
            return []
        lines = []
        for name, r2 in self.r2.items():
            sigma, additive = self.fit.sigma[name], self.fit.errors[name] == "additive"
            noise = f"additive errors of {sigma:.3g}" if additive else f"proportional errors of {100 * sigma:.3g}%"
            lines.append(f"{name}: R2 {share(r2) or 'undefined'}, with {noise}")
        return [*lines, f"BIC {self.fit.bic:.1f} from {counted(self.fit.observations, 'observation')}"]

    def to_latex(self) -> str:
        """The equations as an `aligned` environment, for use in mathematics mode with amsmath."""
        return self._repr_latex_().strip("$")

    def _repr_latex_(self) -> str:
        return self._equations().latex
