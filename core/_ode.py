"""A model made of differential, difference or static equations."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
lazy import control
lazy import sympy
lazy from matplotlib.figure import Figure

from ._alignment import align_time_column
from ._bands import Bands
from ._describing import circumstances, describe_values, heading, shown
from ._display import Block, Equations
from ._expression import FUNCTION_NAMES, PRIMITIVES, TIME, Call, Expr, walk
from ._formula import to_text
from ._frozen import Values
from ._messages import check_option, check_whole, suggestion
from ._model import BaseModel, FreeRun
from ._records import Origin, Record, check_index_is_time, experiments_in, origin_to_json, read_origin, times_or_rows
from ._samples import INTERPOLATIONS, POINTWISE, Piece, Samples
from ._saving import checked_kind, stamped
from ._start import Rule, Start, choose_starts
from ._structure import ODE, POSITIVE, SIGNED, STATIC, Range, Structure
from ._summary import FitSummary, initial_name, period_name
from ._task import as_numbers, check_columns, check_delays, check_states, read_task, structure_from_dict
from ._time_units import check_time_unit
lazy from .engine._runner import Runner
lazy from .engine._sharing import Sharing

_PERIODIC_FUNCTIONS = ("sin", "cos", "tan")
_DEFAULT_DATE_ORIGIN = pd.Timestamp("2000-01-01")


class Model(BaseModel):
    """A system of equations with a value for each parameter.

    Parameters
    ----------
    equations
        The time derivative of each state; or, by `kind`, its next value or its value. A name that is no state,
        flow, parameter or `t` is a driver, read from the record.
    parameters, initial
        A number for each parameter, and for any state that a record will not start.
    flows, observations, hidden, columns, kind, dt
        As for `Space`.
    interpolation
        Between its samples, a driver is "linear", or keeps its last value with "hold", the default for
        difference equations.
    origin
        The time at which `t` is 0, by default 0. To run on dates, a model that has `t` needs a date, unless `t` only
        enters periodic functions; it then counts from 2000-01-01. Without `t`, `initial` applies at `origin`.

    Examples
    --------
    >>> import pandas as pd, dynsift as ds
    >>> model = ds.Model({"N": "r*N*(1 - N/K)"}, parameters={"r": 0.5, "K": 600}, initial={"N": 10})
    >>> model.simulate(pd.DataFrame(index=[0, 10, 20]))["N"].round(1).tolist()
    [10.0, 429.3, 598.4]
    """

    KIND = "ode"

    structure: Structure
    interpolation: str
    origin: Origin | None
    _starts_at_origin: bool

    def __init__(
        self,
        equations: Mapping[str, str],
        *,
        parameters: Mapping[str, float] | None = None,
        initial: Mapping[str, float] | None = None,
        flows: Mapping[str, str] | None = None,
        observations: Mapping[str, str] | None = None,
        hidden: Sequence[str] = (),
        columns: Mapping[str, str] | None = None,
        kind: str = "ode",
        dt: float | None = None,
        interpolation: str | None = None,
        origin: object = None,
    ) -> None:
        values = as_numbers("parameters", parameters)
        ranges = {name: _assumed_range(value) for name, value in values.items()}
        structure = read_task(equations, flows, observations, ranges, None, hidden, columns, kind, dt)
        check_columns(structure)
        starts_at_origin = origin is not None and TIME not in structure.names and bool(initial)
        starts = as_numbers("initial", initial)
        self._assemble(structure, values, starts, interpolation, read_origin(origin), None, starts_at_origin)

    @classmethod
    def from_structure(
        cls,
        structure: Structure,
        parameters: Mapping[str, float],
        initial: Mapping[str, float],
        interpolation: str = "linear",
        origin: Origin | None = None,
        fit: FitSummary | None = None,
        starts_at_origin: bool = False,
    ) -> Model:
        model = cls.__new__(cls)
        model._assemble(structure, parameters, initial, interpolation, origin, fit, starts_at_origin)
        return model

    def _assemble(
        self,
        structure: Structure,
        parameters: Mapping[str, float],
        initial: Mapping[str, float],
        interpolation: str | None,
        origin: Origin | None,
        fit: FitSummary | None,
        starts_at_origin: bool,
    ) -> None:
        _check_calls(structure)
        check_delays(structure)
        interpolation = interpolation_for(structure.kind, interpolation)
        check_states("initial", initial, structure)
        vars(self).update(
            structure=structure,
            parameters=Values({name: parameters[name] for name in structure.parameters}, structure.labels),
            initial=Values(initial),
            inputs=structure.inputs,
            outputs=structure.outputs,
            interpolation=interpolation,
            origin=origin,
            fit=fit,
            _starts_at_origin=fit.samples.starts_at_origin if fit else starts_at_origin,
        )

    def replace(
        self, *, parameters: Mapping[str, float] | None = None, initial: Mapping[str, float] | None = None
    ) -> Model:
        """The same equations with some other values. The result is no longer a fit."""
        changes = self.structure.by_path(as_numbers("parameters", parameters))
        starts = {**self.initial, **as_numbers("initial", initial)}
        ranges = dict(self.structure.parameters)
        for name, value in changes.items():
            if not ranges[name].low <= value <= ranges[name].high:
                ranges[name] = Range(value, value) if ranges[name].known else _assumed_range(value)
        structure = dataclasses.replace(self.structure, parameters=ranges)
        values = {**self.parameters, **changes}
        return Model.from_structure(
            structure, values, starts, self.interpolation, self.origin, None, self._starts_at_origin
        )

    def period(self, number: int) -> Model:
        """The model of one of the periods that were fitted, counted from 0, with that period's own values."""
        fit = self._summary
        number = check_whole("number", number, 0, len(fit.samples.frames) - 1)
        piece = next(k for k, piece in enumerate(fit.samples.pieces) if piece.experiment == number)
        firsts = zip(fit.samples.outputs, fit.samples.pieces[piece].first_observed.tolist(), strict=True)
        starts = {name: value for name, value in firsts if value == value and name not in self.structure.initial}
        return self.replace(
            parameters={name: fit.estimates.get(period_name(name, number), v) for name, v in self.parameters.items()},
            initial={
                name: fit.estimates.get(initial_name(name, piece), starts.get(name, v))
                for name, v in self.initial.items()
            },
        )

    @cached_property
    def sharing(self) -> Sharing:
        """Whether one set of parameters serves all the periods that were fitted."""
        from .engine._sharing import compare_periods

        return compare_periods(self.structure, self._summary)

    @property
    def kind(self) -> str:
        """One of "ode", "difference" and "static"."""
        return self.structure.kind

    @property
    def columns(self) -> Mapping[str, str]:
        return self.structure.columns

    @property
    def conditions(self) -> Mapping[str, Any]:
        return {**super().conditions, **({"dt": self.structure.dt} if self.structure.dt else {})}

    @property
    def validation(self) -> Values[float]:
        """The relative squared error on each of `reduce`'s runs, if it made this model."""
        return Values(
            {
                name: float(error)
                for name, error in (self.fit.settings if self.fit else {}).get("validation", {}).items()
            }
        )

    @property
    def segments(self) -> pd.DataFrame:
        """The runs that were fitted: `fitted`, unless a chaotic record was cut into segments."""
        return self._fitted.copy()

    @property
    def states(self) -> tuple[str, ...]:
        return self.structure.states

    @property
    def equations(self) -> Values[sympy.Expr]:
        """The right-hand sides, with the flows written out."""
        return _symbolic(self.structure.flattened(self.structure.equations))

    @property
    def numeric_equations(self) -> Values[sympy.Expr]:
        """`equations`, with each parameter's value in its place."""
        structure = self.structure.with_values(self.parameters)
        return _symbolic(structure.flattened(structure.equations))

    @property
    def balances(self) -> Values[sympy.Expr]:
        """The right-hand sides, with the flows as symbols."""
        return _symbolic(self.structure.equations)

    @property
    def flows(self) -> Values[sympy.Expr]:
        return _symbolic(self.structure.flows)

    @property
    def forms(self) -> Values[str]:
        """The form that each call of a process took, by its path."""
        return Values(self.structure.forms)

    @property
    def roles(self) -> str:
        """What `discover` took each column to be, if it had to work that out."""
        return self.structure.roles

    @property
    def _labels(self) -> Mapping[str, str]:
        labels = self.structure.labels
        return labels | {name: name.replace(base, labels[base], 1) for name, base in self._later_parameters.items()}

    @property
    def _later_parameters(self) -> dict[str, str]:
        """The estimates that belong to a later period, and the parameter that each stands for."""
        bases = {name: name.rpartition("[")[0] for name in (self.fit.estimates if self.fit else ())}
        return {name: base for name, base in bases.items() if base in self.structure.parameters}

    def _listed_values(self) -> dict[str, float]:
        later = self._later_parameters
        values: dict[str, float] = {}
        for name, value in super()._listed_values().items():
            values |= {name: value} | {own: self._summary.estimates[own] for own in later if later[own] == name}
        return values

    def _range(self, name: str) -> Range:
        name = self._later_parameters.get(name, name)
        if name in self.structure.parameters:
            return self.structure.parameters[name]
        state = name.rpartition("(0)")[0]
        signed = self._summary.estimates[name] < 0 or (self._summary.samples.observed < 0).any()
        return self.structure.initial.get(state, SIGNED if signed else POSITIVE)

    def read(self, record: Record, outputs: Sequence[str]) -> Samples:
        """A record's drivers as this model takes them, with some of its variables."""
        record = align_time_column(record, self.columns)
        origin = self.origin_for(record)
        for frame in experiments_in(record) if self.states or TIME in self.structure.names else ():
            is_dated = isinstance(times_or_rows(frame), pd.DatetimeIndex)
            if self.measured:
                check_time_unit(self._summary.samples, frame)
            elif is_dated and isinstance(self.origin, float) and not self.fit:
                raise ValueError(
                    f"The model counts time in numbers from {self.origin:g}, but the record has dates, which count in "
                    "days. Index the record by numbers in the unit of the model's rates."
                )
            elif is_dated and origin is None and TIME in self.structure.names:
                origin = _get_default_date_origin(self.structure).tz_localize(times_or_rows(frame).tz)
        return Samples.from_record(
            record,
            inputs=self.inputs,
            outputs=outputs,
            columns=self.columns,
            origin=origin,
            interpolation=self.interpolation,
            starts_at_origin=self._starts_at_origin,
        )

    def _read(self, record: Record) -> Samples:
        if self.kind == STATIC and TIME in self.structure.names:
            check_index_is_time(record)
        if self.fit is None:
            return self.read(record, self.outputs)
        training = self.fit.samples
        if training.inputs != self.inputs or not training.holds_schedules:
            # The fit may have cut its record at other gaps, such as those of every driver that a search tried.
            with contextlib.suppress(ValueError, TypeError):
                samples = training.with_record(record, self.columns)
                if len(samples.pieces) > len(samples.frames) and all(
                    start.rule is Rule.FITTED for start in self._choose_starts(samples, {}, 0)
                ):
                    return samples
        return self.read(record, training.outputs)

    def run_on_own_names(self, drivers: pd.DataFrame) -> pd.DataFrame:
        return self.simulate(drivers.rename(columns=dict(self.structure.columns)))

    def origin_for(self, record: Record) -> Origin | None:
        """When `t` is 0 in a run over this record; None for the record's first time."""
        if TIME not in self.structure.names and not self._starts_at_origin:
            return None
        undated = not isinstance(times_or_rows(experiments_in(record)[0]), pd.DatetimeIndex)
        return 0.0 if self.origin is None and undated else self.origin

    @cached_property
    def _runner(self) -> Runner:
        from .engine._runner import Runner

        return Runner(self.structure, self.parameters, self.initial, self.fit)

    @property
    def _has_history(self) -> bool:
        """Whether another record can continue the training record, which a simulator's experiments cannot be."""
        settings = self.fit.settings if self.fit else {}
        is_fitted_to_a_model = settings.get("verb") == "simplify" and settings.get("tolerance")
        return self.measured and bool(settings.get("continues") or not is_fitted_to_a_model)

    def _choose_starts(self, samples: Samples, initial: Mapping[str, float], warmup: int) -> list[Start]:
        check_states("initial", initial, self.structure)
        training = self.fit.samples if self.fit else None
        return choose_starts(samples, training, self.states, given=initial, warmup=warmup, is_history=self._has_history)

    def _run_from(
        self,
        samples: Samples,
        starts: Sequence[Start],
        initial: Mapping[str, float],
        draws: pd.DataFrame | None,
        rng: np.random.Generator | None = None,
    ) -> Bands:
        return self._runner.run(samples, starts, initial, draws, rng)

    def _curves(self, run: FreeRun) -> list[tuple[Piece, pd.DataFrame]]:
        return self._runner.curves(run.samples, run.starts)

    def plot(self, record: Record | None = None, *, warmup: int = 0) -> Figure:
        if self.kind != STATIC:
            return super().plot(record, warmup=warmup)
        from ._plots import plot_relation

        samples, simulated, _ = self.drawn(record)
        return plot_relation(samples.record, simulated, self.inputs, self.run_on_own_names, samples.units)

    def to_control(self) -> control.NonlinearIOSystem:
        """A nonlinear system whose outputs are the states, then the observations.

        Dots in names become underscores, as python-control requires. Its time is the record's index; for a dated
        model, days since `origin`.
        """
        from .engine._export import nonlinear_system

        return nonlinear_system(self.structure, self.parameters, self.origin)

    def to_python(self) -> str:
        from ._python import module_of

        return module_of(self)

    def _heading(self) -> str:
        return heading(self)

    def _verdict(self) -> list[str]:
        return [*super()._verdict(), *(circumstances(self, self.fit) if self.fit else ())]

    def _equations(self) -> Equations:
        return shown(self.structure)

    def _blocks(self) -> list[Block]:
        return [self._heading(), self._equations(), *describe_values(self), "\n".join(self._verdict())]

    def to_dict(self) -> dict[str, Any]:
        content = {
            "structure": self.structure.to_dict(),
            "parameters": self.parameters,
            "initial": self.initial,
            "interpolation": self.interpolation,
            "origin": origin_to_json(self.origin),
            "starts_at_origin": self._starts_at_origin,
            "fit": self.fit and self.fit.to_dict(),
        }
        return stamped(self.KIND, content)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Model:
        checked_kind(saved, cls.KIND)
        return cls.from_structure(
            structure_from_dict(saved["structure"]),
            as_numbers("parameters", saved["parameters"]),
            as_numbers("initial", saved["initial"]),
            saved["interpolation"],
            read_origin(saved["origin"]),
            saved["fit"] and FitSummary.from_dict(saved["fit"]),
            bool(saved.get("starts_at_origin")),
        )


def interpolation_for(kind: str, given: str | None) -> str:
    if kind == STATIC:
        return POINTWISE
    given = given or ("linear" if kind == ODE else "hold")
    check_option("interpolation", given, INTERPOLATIONS)
    return given


def _get_default_date_origin(structure: Structure) -> pd.Timestamp:
    """A fixed New Year's Day gives a cycle its calendar phase. Any other use of `t` needs the user's own origin."""

    def has_aperiodic_time(node: Expr) -> bool:
        if isinstance(node, Call):
            return node.op not in _PERIODIC_FUNCTIONS and any(map(has_aperiodic_time, node.args))
        return node == TIME or node in aperiodic_flows

    aperiodic_flows: set[str] = set()
    for name, formula in structure.flows.items():
        aperiodic_flows |= {name} if has_aperiodic_time(formula) else set()
    if any(map(has_aperiodic_time, [*structure.balances.values(), *structure.observations.values()])):
        raise ValueError(
            "The equations use `t`, and the record has dates, but the model has no date at which `t` is 0. "
            "Give it one, as in Model(..., origin='2020-01-01')."
        )
    return _DEFAULT_DATE_ORIGIN


def _assumed_range(value: float) -> Range:
    return POSITIVE if value > 0 else SIGNED


def _symbolic(formulas: Mapping[str, Expr]) -> Values[sympy.Expr]:
    from ._symbolic import to_sympy

    return Values({name: to_sympy(formula) for name, formula in formulas.items()})


def _check_calls(structure: Structure) -> None:
    for node in (node for formula in structure.formulas for node in walk(formula)):
        if isinstance(node, Call) and node.op not in PRIMITIVES:
            raise ValueError(
                f"{node.op!r} in {to_text(node)} is not a function. {suggestion(node.op, FUNCTION_NAMES)} "
                "Processes, lists and `maybe` are for `fit` and `Space`."
            )
