"""A transfer function from one or more inputs to one output."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
lazy import control
lazy import sympy
lazy from matplotlib.figure import Figure

from ...core import _scores
from ...core._bands import Bands
from ...core._display import Block, Equations
from ...core._frozen import Values, read_only
from ...core._messages import check_positive, check_whole, listing
from ...core._model import BaseModel
from ...core._records import Record, experiments_in
from ...core._samples import Samples
from ...core._saving import checked_kind, stamped
from ...core._start import Start
from ...core._structure import POSITIVE, SIGNED, Range
from ...core._summary import FitSummary
from ...core._task import as_numbers
from ...core._time_units import check_time_unit
from ..engine import MAX_POLES
from . import _checks, _conversion, _describing, _draws, _parameters, _running
from ._dynamics import Dynamics
from ._modes import groups, mode_table
from ._noise import Noise
from ._parts import Parts, from_version_1
from ._sampling import Reading, checked_reading, laid_out, read_samples
from ._slicing import sliced, sliced_evidence
from ._uncertainty import Evidence, mode_intervals
lazy from ._decomposition import Decompositions


class TransferFunction(BaseModel):
    """y = y0 + B/A * (u - u0), with u delayed, in discrete or continuous time.

    `identify` also gives ones with several inputs, which share A. Their `num`, `delay` and `gain` are by
    input, and `model[output, input]` is the part from one.

    Parameters
    ----------
    num, den
        B and A: ascending in 1/z, or descending in s; with no delay in `num`. Both are divided by `den[0]`.
    delay
        In samples; in time if continuous.
    dt
        The time between samples, in the record's unit; in days for dates. A continuous model has none.
    input, output
        The names of their columns.
    operating_point
        u0 and y0 by those names; 0 if left out.
    interpolation, sampling
        For a continuous model, as in `identify`.

    Examples
    --------
    >>> import dynsift as ds
    >>> store = ds.TransferFunction([0.6], [1, -0.8], delay=1, input="rain", output="flow")
    >>> round(store.gain, 3), store.modes["time_constant"].round(2).tolist()
    (3.0, [4.48])
    >>> ds.TransferFunction([2], [5, 1], continuous=True).den.tolist()
    [1.0, 0.2]
    """

    KIND = "transfer_function"

    parts: Parts
    _learn: Callable[[], Evidence | None]

    def __init__(
        self,
        num: Sequence[float] | np.ndarray,
        den: Sequence[float] | np.ndarray,
        *,
        delay: float = 0,
        dt: float | None = None,
        continuous: bool = False,
        input: str = "u",
        output: str = "y",
        operating_point: Mapping[str, float] | None = None,
        interpolation: str = "hold",
        sampling: str = "point",
    ) -> None:
        b, a = np.array(num, float, ndmin=1), np.array(den, float, ndmin=1)
        if a.ndim > 1 or b.ndim > 1 or not (a.size and b.size and a[0] and np.isfinite([*a, *b]).all()):
            raise ValueError("`num` and `den` must be lists of finite numbers, and den[0] cannot be 0.")
        if len(a) > MAX_POLES:
            raise ValueError(f"`den` has {len(a):,} coefficients; the limit is {MAX_POLES:,}.")
        if input == output:
            raise ValueError("`input` and `output` must differ.")
        if continuous and (dt is not None or len(b) > len(a) or not 0 <= delay < math.inf):
            raise ValueError("A continuous model has no `dt`, a `num` no longer than `den`, and a delay of 0 or more.")
        point = {input: 0.0, output: 0.0} | as_numbers("operating_point", operating_point)
        if len(point) > 2:
            raise ValueError(f"`operating_point` may name only {listing([input, output])}.")
        lag = float(delay) if continuous else check_whole("delay", delay, 0)
        step = None if continuous else check_positive("dt", 1.0 if dt is None else dt)
        dynamics = Dynamics(a[:0:-1] / a[0], (b[::-1] / a[0],), (lag,), step, float(continuous))
        reading = checked_reading(continuous, interpolation, sampling)
        self._assemble(Parts(dynamics, (input,), output, (point[input],), point[output], reading), lambda: None)

    @classmethod
    def from_poles(
        cls, poles: Sequence[complex] | np.ndarray, *, gain: float = 1.0, **options: Any
    ) -> TransferFunction:
        """An all-pole model that keeps these poles, in z or s, exactly. The options are those of the constructor.

        Examples
        --------
        >>> import dynsift as ds
        >>> ds.TransferFunction.from_poles([0.5] * 13).modes["repeats"].tolist()
        [13]
        """
        parts = cls([1], [1], **options).parts
        roots = np.array(poles, complex, ndmin=1) - (parts.dynamics.dt is not None)
        if not (np.isfinite(roots).all() and roots.all() and np.allclose(np.sort(roots), np.sort(roots.conj()))):
            raise ValueError("`poles` must be finite, hold no integrator, and have complex ones in conjugate pairs.")
        b = np.array([as_numbers("gain", {"gain": gain})["gain"] * (-roots).prod().real])
        dynamics = Dynamics.from_roots(roots, [b], parts.dynamics.delays, parts.dynamics.dt)
        return cls.of(dataclasses.replace(parts, dynamics=dynamics))

    @classmethod
    def of(cls, parts: Parts, learn: Callable[[], Evidence | None] = lambda: None) -> TransferFunction:
        """`learn` works out the uncertainty, if it is ever asked for."""
        model = cls.__new__(cls)
        model._assemble(parts, learn)
        return model

    def _assemble(self, parts: Parts, learn: Callable[[], Evidence | None]) -> None:
        vars(self).update(parts=parts, _learn=learn, inputs=parts.inputs, outputs=(parts.output,))

    def __reduce__(self) -> tuple[Any, ...]:
        return TransferFunction.from_dict, (self.to_dict(),)

    @cached_property
    def _evidence(self) -> Evidence | None:
        return self._learn()

    @property
    def fit(self) -> FitSummary | None:  # type: ignore[override]
        return self._evidence.summary if self._evidence else None

    def __getitem__(self, pair: tuple[str, str]) -> TransferFunction:
        """The linear part from one input. If it is one of several, its record has the others' effect taken out."""
        parts = self.parts
        output, name = pair if isinstance(pair, tuple) and len(pair) == 2 else (None, None)
        if output == parts.output and name in parts.inputs and len(parts.point) == 1:
            return self
        if output != parts.output or name not in (*parts.inputs, *parts.channels):
            raise KeyError(f"Write model[{parts.output!r}, input], with an input from {listing(parts.inputs)}.")
        position = parts.channels.index(name) if name in parts.channels else 0
        return self.of(
            sliced(parts, position), lambda: self._evidence and sliced_evidence(parts, self._evidence, position)
        )

    @property
    def rows(self) -> Values[TransferFunction]:
        """Itself, by its output, as a TransferMatrix has one for each."""
        return Values({self.parts.output: self})

    @property
    def num(self) -> Any:
        """Ascending in 1/z, or descending in s."""
        return self.parts.by_input(lambda position: read_only(self.parts.dynamics.num(position)))

    @property
    def den(self) -> np.ndarray:
        return read_only(self.parts.dynamics.den)

    @property
    def delay(self) -> Any:
        """In samples; in time if continuous."""
        return self.parts.by_input(self.parts.dynamics.delays.__getitem__)

    @property
    def gain(self) -> Any:
        """The lasting change in the output for a unit step in the input. `notes` says if it is undetermined."""
        return self.parts.by_input(lambda position: float(self.parts.dynamics.gain(position)))

    @property
    def dt(self) -> float | None:
        return self.parts.dynamics.dt

    @property
    def continuous(self) -> bool:
        return self.dt is None

    @property
    def interpolation(self) -> str:
        return self.parts.reading.interpolation

    @property
    def order(self) -> tuple[int, Any, Any]:
        """(n, m, delay): the numbers of poles and of numerator coefficients, as in CAPTAIN."""
        n, m, delays = self.parts.dynamics.orders
        return (n, m, delays) if len(m) > 1 else (n, m[0], delays[0])

    @property
    def poles(self) -> np.ndarray:
        """In z, or in s."""
        return self.parts.dynamics.roots + (0 if self.continuous else self.parts.dynamics.centre)

    @property
    def operating_point(self) -> Values[float]:
        parts = self.parts
        return Values(dict(zip((*parts.channels, parts.output), (*parts.point, parts.level), strict=True)))

    @cached_property
    def parameters(self) -> Values[float]:  # type: ignore[override]
        return Values({k: v for k, v in self._listed_values().items() if not k.endswith("(0)")}, self._labels)

    @cached_property
    def initial(self) -> Values[float]:  # type: ignore[override]
        """The first values of the fitted transient, as x1, x2, ..., and the contents of any nonlinear stores."""
        parts, values = self.parts, {}
        if parts.openings:
            times = laid_out(self._summary.samples, parts.inputs, parts.reading)[0].times
            first = _running.transient(parts, parts.openings[0], times[: sum(map(len, parts.openings[0])) + 1])[:-1]
            values = {f"x{k + 1}": value for k, value in enumerate(first.tolist())}
        stores = {k.removesuffix("(0)"): v for k, v in self._listed_values().items() if k.endswith("(0)")}
        return Values(values | stores)

    @property
    def noise(self) -> Noise:
        """The ARMA model of the residuals: `ar`, `ma` and `order`."""
        return self.parts.noise

    @property
    def rt2(self) -> float:
        """1 - var(simulation error) / var(output), on the training record."""
        if math.isnan(self.parts.rt2):
            return _scores.rt2(self.observed, self._fitted)
        return self.parts.rt2

    @property
    def yic(self) -> float:
        return self.parts.yic

    @property
    def validation(self) -> Values[float]:
        """The relative squared error on each of `reduce`'s runs."""
        return Values(self.parts.validation)

    @property
    def linearity(self) -> pd.DataFrame:
        """The relative squared error on each size of step that `reduce` tried."""
        return pd.DataFrame(list(self.parts.probes), columns=["input", "change", "error"])

    @property
    def valid_range(self) -> Values[tuple[float, float]]:
        """For each input, the levels between which every step that `reduce` tried was within the tolerance."""
        return Values(_describing.valid_ranges(self.parts))

    @property
    def modes(self) -> pd.DataFrame:
        """A row for each real pole and each complex pair, slowest first.

        `gain` and `share` are its part of the whole gain; if m > n, the rest passes at once. `amplitude` is its
        first response to an impulse. `period`, `frequency` and `damping` are NaN unless it oscillates. `repeats`
        counts equal poles. A mode slower than the record is not `determined`. Times are in the record's unit.
        """
        dynamics, grouping = self.parts.dynamics, groups(self.parts.dynamics)

        def table(position: int) -> pd.DataFrame:
            modes = pd.DataFrame(mode_table(dynamics, position, grouping))
            times = modes["time_constant"]
            return modes.assign(determined=(times <= self.parts.span) | (np.isinf(times) & dynamics.integrates))

        return _stacked(self.parts.by_input(table))

    def _drawn(self, changes: np.ndarray) -> pd.DataFrame:
        draws = _draws.with_normal_drift(self.parts, _draws.bent(self.parts, super()._drawn(changes)))
        is_stable = _draws.drawn_dynamics(self.parts, draws).stable
        if self.parts.dynamics.stable and np.any(is_stable) and not (np.all(is_stable) or self.parts.outlasts_record):
            # The record shows every mode to decay, so each unstable draw is replaced by a stable one.
            draws.iloc[~is_stable] = draws.to_numpy()[np.resize(np.flatnonzero(is_stable), np.sum(~is_stable))]
        return draws

    def intervals(self, level: float = 0.95, *, size: int = 1000, seed: int = 0) -> pd.DataFrame:
        """Monte Carlo intervals, with columns (quantity, "low" or "high").

        The rows are those of `modes`, and "all" for the whole gain and the delay.
        """
        dynamics, draws = self.parts.dynamics, _draws.drawn_dynamics(self.parts, self.draw(size, seed=seed))
        return _stacked(self.parts.by_input(lambda position: mode_intervals(dynamics, draws, position, level)))

    def decompositions(self, level: float = 0.95, *, size: int = 500, seed: int = 0) -> Decompositions:
        """The "parallel", "serial" and "feedback" readings as stores, with Monte Carlo intervals."""
        from ._decomposition import decompose

        parts = self.parts
        if len(parts.point) > 1:
            raise ValueError(f"Read one input at a time, as with model[{parts.output!r}, {parts.inputs[0]!r}].")
        linear = self[parts.output, parts.channels[0]]
        uncertain = linear.fit is not None and linear.fit.covariance_matrix.any()
        draws = _draws.drawn_parts(linear.parts, linear.draw(size, seed=seed)) if uncertain else []
        return decompose(linear.parts, [draw.dynamics for draw in draws], level)

    def effective_input(self, record: Record | None = None) -> pd.DataFrame:
        """The inputs as the linear part sees them, after any nonlinearity; by default, for the training record."""
        samples = self._summary.samples if record is None else self._read(record)
        columns = _running.channel_columns(self.parts, samples, self._choose_starts(samples, {}, 0))
        return pd.DataFrame(columns, samples.index, list(self.parts.channels))

    @cached_property
    def _correlations(self) -> tuple[pd.DataFrame, int]:
        return _checks.correlations(self.parts, self._summary.samples, self.residuals.to_numpy()[:, 0])

    @property
    def correlations(self) -> pd.DataFrame:
        """Of the noise model's innovations with their own past, and with that of each whitened input, by lag."""
        return self._correlations[0].copy()

    @property
    def checks(self) -> pd.DataFrame:
        """Tests that `correlations` are only chance. One is `passed` if its p-value is 0.01 or more."""
        return _checks.portmanteau(*self._correlations, self.noise)

    def plot_checks(self) -> Figure:
        """The `correlations`, with the band that chance keeps 95% of them in."""
        from ._diagrams import plot_correlations

        return plot_correlations(*self._correlations)

    @property
    def notes(self) -> list[str]:
        return [*super().notes, *_describing.undetermined(self.modes)]

    def to_continuous(self) -> TransferFunction:
        """The model that gives the same samples when the input is held between them. It is no longer a fit."""
        return self if self.continuous else self._converted(_conversion.to_continuous(self.parts.dynamics))

    def to_discrete(self, dt: float) -> TransferFunction:
        """The model for an input held over each step, exact for any delay. It is no longer a fit."""
        return (
            self
            if dt == self.dt
            else self._converted(_conversion.to_discrete(self.parts.dynamics, check_positive("dt", dt)))
        )

    def _converted(self, dynamics: Dynamics) -> TransferFunction:
        old = self.parts
        kept = (old.inputs, old.output, old.point, old.level, Reading(dynamics.dt is None), old.nonlinearity)
        return self.of(Parts(dynamics, *kept, span=old.span))

    def to_control(self) -> control.LTI:
        """The linear part, for changes from the operating point, with the delay included.

        python-control has no delay in continuous time, so there it is a Pade approximant; `to_discrete` first
        keeps it exact. Several inputs, or poles too slow for a polynomial in z, give a state space.
        """
        from ._export import to_control

        return to_control(self.parts.dynamics, self.parts.channels, self.parts.output)

    def to_python(self) -> str:
        from ._python import module_of

        return module_of([self])

    @property
    def usual_start(self) -> dict[str, float]:
        """As `initial`: the training record's first value, if the operating level lies beyond what that record saw."""
        parts = self.parts
        return {parts.output: _running.first_value(parts, self._summary.samples)} if parts.level_is_a_guess else {}

    @property
    def conditions(self) -> Mapping[str, Any]:
        baseline = (
            super().conditions
            if self.parts.nonlinearity
            else {"baseline": dict(zip(self.inputs, self.parts.point, strict=True))}
        )
        return {**baseline, **({} if self.continuous else {"dt": self.dt})}

    @property
    def equations(self) -> Values[sympy.Expr]:
        """The output in terms of the inputs and the forward shift `z`, or the derivative `s`; and any nonlinearity."""
        from ...core._symbolic import to_sympy

        # A column called T or level must not be taken for the parameter.
        parts = dataclasses.replace(
            self.parts, inputs=tuple(name + "_input" * (name in self.parameters) for name in self.inputs)
        )
        parts = self.parts if self.parts.nonlinearity else parts
        formulas = {parts.output: _parameters.formula(parts, {name: name for name in self.parameters}, parts.point)}
        formulas |= parts.nonlinearity.formulas if parts.nonlinearity else {}
        return Values({name: to_sympy(formula) for name, formula in formulas.items()})

    @property
    def _labels(self) -> Mapping[str, str]:
        return self.parts.nonlinearity.structure.labels if self.parts.nonlinearity else {}

    def _range(self, name: str) -> Range:
        nonlinearity, dynamics = self.parts.nonlinearity, self.parts.dynamics
        if nonlinearity and name in nonlinearity.ranges:
            return nonlinearity.ranges[name]
        return POSITIVE if dynamics.poles != "any" and name in _parameters.pole_names(dynamics) else SIGNED

    def _covariance_root(self) -> np.ndarray:
        return self._evidence.root if self._evidence else super()._covariance_root()

    def _read(self, record: Record) -> Samples:
        for frame in experiments_in(record) if self.measured else ():
            check_time_unit(self._summary.samples, frame)
        return read_samples(record, self.inputs, self.outputs, self.parts.reading)

    def _choose_starts(self, samples: Samples, initial: Mapping[str, float], warmup: int) -> list[Start]:
        return _running.choose_transfer_starts([self.parts], samples, initial, warmup, self._training_samples)

    @property
    def _training_samples(self) -> Samples | None:
        """None for a reduction, unless its runs need them: reading its fit would simulate its experiments again."""
        parts = self.parts
        is_needed = parts.openings or parts.nonlinearity or not parts.validation
        return self.fit.samples if is_needed and self.fit else None

    def _run_from(
        self,
        samples: Samples,
        starts: Sequence[Start],
        initial: Mapping[str, float],
        draws: pd.DataFrame | None,
        rng: np.random.Generator | None = None,
    ) -> Bands:
        parts = self.parts
        members = [parts] if draws is None else _draws.drawn_parts(parts, draws)
        outputs = _running.run(parts, members, samples, initial, self._training_samples, starts)
        failed = np.zeros(len(members), bool)
        if draws is not None:
            failed[:] = [parts.dynamics.stable and not member.dynamics.stable for member in members]
            failed |= (np.isfinite(outputs) != np.isfinite(outputs).any(axis=0)).any(axis=1)
        return Bands(outputs[:, :, None], samples.index, self.outputs, failed)

    def _heading(self) -> str:
        return _describing.heading(self.parts)

    def _equations(self) -> Equations:
        return _describing.equations(self.parts, self.fit)

    def _listed_values(self) -> dict[str, float]:
        return _parameters.listed(self.parts)

    def _blocks(self) -> list[Block]:
        return _describing.blocks(self)

    def to_dict(self) -> dict[str, Any]:
        spread = self._evidence.spread if self._evidence else None
        learnt = {"spread": None if spread is None else spread.tolist(), "fit": self.fit and self.fit.to_dict()}
        return stamped(self.KIND, self.parts.to_dict() | learnt)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> TransferFunction:
        checked_kind(saved, cls.KIND)
        saved = from_version_1(saved) if saved["version"] == 1 else saved
        evidence = None
        if saved["fit"]:
            summary, spread = FitSummary.from_dict(saved["fit"]), saved["spread"]
            evidence = Evidence(
                summary, np.array(spread, float).reshape(len(summary.estimates), -1) if spread else None
            )
        return cls.of(Parts.from_dict(saved), lambda: evidence)


def _stacked(tables: pd.DataFrame | Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return tables if isinstance(tables, pd.DataFrame) else pd.concat(dict(tables), names=["input", "mode"])
