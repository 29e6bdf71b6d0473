"""One adapter for whatever can be run."""

import inspect
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ._expression import TIME
from ._foreign import OdeFunction
from ._frozen import Values
from ._messages import IncompleteRunError, SimulationError, as_names, check_positive, listing, suggestion
from ._model import BaseModel
from ._ode import Model
from ._pickling import PicklesFunctions
from ._records import Record
from ._samples import Piece, Samples
from ._task import as_numbers
lazy from ._control_systems import ControlSystem


class Variation(NamedTuple):
    """How one run differs from the simulator's usual."""

    initial: Mapping[str, float]
    parameters: Mapping[str, float]
    seed: int | None


class Simulator(PicklesFunctions):
    """Something that turns a record of inputs into a record of outputs.

    Parameters
    ----------
    system
        A dynsift model, a python-control system, matrices (A, B, C, D), another Simulator, or a function.
        A function takes a DataFrame of the inputs, indexed by time, and returns a DataFrame or an array with as many
        rows. Each call must start afresh. It may take the keywords `initial` (a dict), `seed` or `rng`, and any
        parameters to sweep. For a scipy right-hand side, see `from_ode`.
    inputs, outputs
        Their names. Models and python-control systems know their own. For a python-control system, a name that
        matches a signal's label binds to that signal, and any other names bind to the remaining signals in order.
    baseline, dt, amplitude
        Defaults for experiments: the inputs' usual levels, the time step, and the size of a change,
        which may be given by input.
    initial
        The usual start, which `reduce` varies if there is no input. For a python-control system it is a dict by
        state label, or a list of all states. A state that it omits starts at 0.

    Examples
    --------
    >>> import pandas as pd, dynsift as ds
    >>> total = ds.Simulator(lambda record: record["rain"].cumsum(), inputs=["rain"], outputs=["total"])
    >>> total.simulate(pd.DataFrame({"rain": [1.0, 2.0, 0.5]}))["total"].tolist()
    [1.0, 3.0, 3.5]
    """

    def __init__(
        self,
        system: Any,
        *,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        baseline: Mapping[str, float] | None = None,
        dt: float | None = None,
        amplitude: float | Mapping[str, float] | None = None,
        initial: Mapping[str, float] | Sequence[float] | None = None,
    ) -> None:
        self._run: Callable[[pd.DataFrame, Variation], Any]
        self._control: ControlSystem | None = system._control if isinstance(system, Simulator) else None
        self.seeded = False  # whether it takes a seed, and so is likely to be stochastic
        self.inputs, self.outputs = as_names(inputs), as_names(outputs)
        self.interpolation: str = getattr(system, "interpolation", "hold")
        self.any_times = False  # whether its rows may come at any spacing
        self._time_column: Mapping[str, str] = system._time_column if isinstance(system, Simulator) else {}
        if isinstance(system, Model) and TIME in system.columns:
            self._time_column = {TIME: system.columns[TIME]}
        carried: Mapping[str, Any] = {}
        if isinstance(system, tuple | list | Mapping):
            from ._control_systems import build_state_space

            system = build_state_space(system)
        if "control" in sys.modules and isinstance(system, sys.modules["control"].InputOutputSystem):
            from ._control_systems import ControlSystem

            self._control = ControlSystem(system, None if inputs is None else self.inputs, self.outputs)
        self.initial = self._read_initial(initial)
        if isinstance(system, Simulator | BaseModel):
            own = system.inputs
            if self.inputs and set(self.inputs) != set(own):
                raise ValueError(f"The system's inputs are {listing(own) or 'none'}, not {listing(self.inputs)}.")
            self.inputs, self.outputs = own, self.outputs or system.outputs
            self._run = system._run if isinstance(system, Simulator) else partial(_run_model, system)
            carried = system.conditions
            self.any_times = system.any_times if isinstance(system, Simulator) else "dt" not in carried
            if isinstance(system, Simulator):
                self.seeded = system.seeded
            if isinstance(system, Simulator | Model):
                self.initial = {**system.initial, **self.initial}
        elif self._control:
            self.inputs, self.outputs = self._control.inputs, self.outputs or self._control.outputs
            self._run = partial(_run_function, self._control, {})
            carried = {"dt": self._control.dt or 1.0} if self._control.discrete else {}
            self.any_times = not carried
        elif callable(system):
            if inputs is None or not self.outputs:
                raise ValueError("Name the function's `inputs` and `outputs`.")
            keywords = _keywords_of(system)
            self._run, self.seeded = partial(_run_function, system, keywords), bool({"seed", "rng"} & set(keywords))
        else:
            raise TypeError(
                f"Cannot run a {type(system).__name__}. Give a model, a python-control system or a function."
            )
        given = {
            "baseline": None if baseline is None else as_numbers("baseline", baseline),
            "dt": dt,
            "amplitude": amplitude,
        }
        self.conditions: Values[Any] = Values(
            {**carried, **{key: value for key, value in given.items() if value is not None}}
        )
        for name in self.conditions.get("baseline", ()):
            if name not in self.inputs:
                raise ValueError(f"`baseline` names {name!r}, which is no input. {suggestion(name, self.inputs)}")
        for key in ("dt", "amplitude"):
            value = self.conditions.get(key, 1)
            for number in value.values() if key == "amplitude" and isinstance(value, Mapping) else [value]:
                check_positive(key, number)
        if dt and self._control and self._control.dt and not math.isclose(dt, self._control.dt, rel_tol=1e-6):
            raise ValueError(f"The system is discrete with dt={self._control.dt:g}, not {dt:g}. Leave `dt` out.")

    @property
    def baseline(self) -> dict[str, float]:
        """Each input's usual level: as given, or 0."""
        return dict.fromkeys(self.inputs, 0.0) | dict(self.conditions.get("baseline", {}))

    @property
    def matrices(self) -> tuple[Any, ...] | None:
        """A, B, C, D and the time step (None if continuous), if the system is a linear one of python-control."""
        system = self._control
        if system is None or system.matrices is None or not set(self.outputs) <= set(system.outputs):
            return None
        (a, b, c, d), rows = system.matrices, [system.outputs.index(name) for name in self.outputs]
        return a, b, c[rows], d[rows], float(self.conditions["dt"]) if system.discrete else None

    def _read_initial(self, initial: Any) -> dict[str, float]:
        named = self._control.name_states(initial) if self._control and initial is not None else initial
        return as_numbers("initial", named)

    @classmethod
    def from_ode(
        cls,
        rhs: Callable[..., Any],
        *,
        initial: Mapping[str, float] | Sequence[float],
        inputs: Sequence[str] = (),
        outputs: Sequence[str] | None = None,
        observe: Callable[..., Any] | None = None,
        **conditions: Any,
    ) -> Simulator:
        """A simulator from `rhs(t, x, u)`, or from `rhs(t, x)` if there are no inputs.

        `x` and `u` are arrays in the order of `initial` and `inputs`. Each input keeps its value until
        the next row. `outputs` picks states by their names in `initial`; or names all of them; or
        names what `observe`, which takes the same arguments as `rhs`, returns.
        Parameters to sweep are keywords of `rhs`, of `observe`, or of both.
        """
        start = np.atleast_1d(np.array(list(initial.values()) if isinstance(initial, Mapping) else initial, float))
        states = as_names(initial) if isinstance(initial, Mapping) else ()
        wanted = as_names(outputs) or states
        columns = states if observe is None and set(wanted) <= set(states) else wanted
        if not wanted or (observe is None and len(columns) != len(start)):
            raise ValueError(
                f"It is not clear which of the {len(start)} states the `outputs` are. Give `initial` as a dict "
                "by name, or name every state, or pass observe=lambda t, x, u: ..."
            )

        names = states or (columns if observe is None else tuple(f"x{k}" for k in range(len(start))))
        usual = dict(zip(names, start.tolist(), strict=True))
        run = OdeFunction(rhs, observe, names, columns)
        simulator = cls(run, inputs=inputs, outputs=wanted, initial=usual, **conditions)
        simulator.any_times = True
        return simulator

    def simulate(
        self,
        record: Record,
        initial: Mapping[str, float] | Sequence[float] | None = None,
        *,
        parameters: Mapping[str, float] | None = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """The outputs, on the record's index; of a grid, its mean. The system sees only the input columns."""
        variation = Variation(self.initial | self._read_initial(initial), as_numbers("parameters", parameters), seed)
        samples = self._read(record)
        index = samples.index
        results = np.full((len(index), len(self.outputs)), np.nan)
        for piece in samples.pieces:
            results[samples.positions(piece)] = np.column_stack(
                [own.reshape(len(own), -1).mean(axis=1) for own in self.fields(samples, piece, variation)]
            )
        return pd.DataFrame(results, index, list(self.outputs))

    def grids(
        self, record: pd.DataFrame, initial: Mapping[str, float] | None = None, *, seed: int = 0
    ) -> dict[str, np.ndarray]:
        """Each output of one run, whole, in order of time."""
        samples = self._read(record)
        if len(samples.pieces) > 1:
            raise ValueError("`grids` takes one record, with no long gap in its inputs.")
        variation = Variation(self.initial | self._read_initial(initial), {}, seed)
        return dict(zip(self.outputs, self.fields(samples, samples.pieces[0], variation), strict=True))

    def _read(self, record: Record) -> Samples:
        return Samples.from_record(
            record, inputs=self.inputs, outputs=(), columns=self._time_column, interpolation=self.interpolation
        )

    def fields(self, samples: Samples, piece: Piece, variation: Variation) -> list[np.ndarray]:
        """Each output by row. A function may return a dict in which some are grids, by (row, y, x)."""
        index, result = self._result(samples, piece, variation)
        if not (isinstance(result, Mapping) and any(np.ndim(result.get(name, ())) > 1 for name in self.outputs)):
            return list(self._checked(index, result).T)
        fields = [np.asarray(result.get(name, ()), float) for name in self.outputs]
        if any(field.shape[:1] != (len(index),) or field.ndim > 3 for field in fields):
            raise ValueError(
                f"Each of {listing(self.outputs)} must have a number or a grid for each of {len(index)} rows."
            )
        return fields

    def _result(self, samples: Samples, piece: Piece, variation: Variation) -> tuple[pd.Index, Any]:
        index = samples.frames[piece.experiment].index[piece.rows]
        return index, self._run(pd.DataFrame(piece.inputs, index, list(self.inputs), copy=True), variation)

    def _checked(self, index: pd.Index, result: Any) -> np.ndarray:
        if isinstance(result, pd.DataFrame | Mapping):
            for name in self.outputs:
                if name not in result:
                    raise ValueError(f"The simulator returned no {name!r}. {suggestion(name, result)}")
            result = np.column_stack([result[name] for name in self.outputs])
        values = np.asarray(result, float)
        values = values[:, None] if values.ndim == 1 else values
        if values.shape != (len(index), len(self.outputs)):
            raise ValueError(
                f"The simulator must return {len(index)} rows of {listing(self.outputs)}, one for each row it is "
                f"given, but returned {type(result).__name__} of shape {values.shape}."
            )
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise IncompleteRunError(
                f"The simulator returned {values[row, column]} for {self.outputs[column]!r} at time {index[row]}.",
                pd.DataFrame(values, index, list(self.outputs)),
            )
        return values

    def __repr__(self) -> str:
        return f"Simulator from {listing(self.inputs) or 'no input'} to {listing(self.outputs)}"


def _run_model(model: BaseModel, record: pd.DataFrame, variation: Variation) -> pd.DataFrame:
    initial, parameters, _ = variation
    if isinstance(model, Model) and (parameters or initial != model.initial):
        model = model.replace(parameters=parameters, initial=initial)
    elif parameters or (initial and not isinstance(model, Model)):
        raise ValueError("A transfer function has no start or parameters to vary.")
    return model.run_on_own_names(record)


def _keywords_of(function: Callable[..., Any]) -> dict[str, bool]:
    """With whether each is required."""
    try:
        _, *others = inspect.signature(function).parameters.values()
    except ValueError:  # as for some compiled functions
        return {}
    return {other.name: other.default is other.empty for other in others}


def _run_function(
    function: Callable[..., Any], keywords: Mapping[str, bool], record: pd.DataFrame, variation: Variation
) -> Any:
    initial, parameters, seed = variation
    given: dict[str, Any] = {**parameters, **({"initial": dict(initial)} if initial else {})}
    for key in {"seed", "rng"} & keywords.keys():
        if seed is not None or keywords[key]:
            given[key] = (seed or 0) if key == "seed" else np.random.default_rng(seed or 0)
    return function(record, **given)


def failed_run(title: str, error: Exception, conditions: str = "", way_out: str = "") -> SimulationError:
    """Whatever a user's simulator raised, with the experiment that it was running."""
    cause = str(error) if isinstance(error, SimulationError) else f"{type(error).__name__}: {error}"
    return SimulationError(f"The {title} run failed{conditions}. {cause.rstrip('.')}. {way_out}".rstrip())
