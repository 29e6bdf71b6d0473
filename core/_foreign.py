"""Running a scipy right-hand side over the rows of a record."""

import contextlib
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ._messages import IncompleteRunError, SimulationError, suggestion
from ._records import Origin, elapsed, time_index

_RELATIVE_TOLERANCE = 1e-10
_ABSOLUTE_TOLERANCE = 1e-12  # as a fraction of a state's scale
_MIN_STEP_COUNT = 500  # over a record
_MIN_RESOLVED_FRACTION = 1e-5  # of the assumed scale; a state that stays below it is integrated again
_DIVERGED_RATIO = 1e6  # of an output where the solver failed, to its largest earlier value


def signal_names(names: Sequence[str]) -> list[str]:
    """python-control keeps the dot for itself."""
    return [name.replace(".", "_") for name in names]


def times_of(record: pd.DataFrame, origin: Origin | None = None) -> np.ndarray:
    """The index itself if it holds numbers; for dates, days since `origin`, by default the first date."""
    index = time_index(record.rename_axis("time"))
    return elapsed(index, origin or (index[0] if isinstance(index, pd.DatetimeIndex) else 0.0))


def check_state_names(initial: Mapping[str, float], states: Sequence[str]) -> None:
    for name in initial:
        if name not in states:
            raise ValueError(f"The simulator has no state {name!r}. {suggestion(name, states)}")


@dataclass(frozen=True)
class OdeFunction:
    """`rhs` and `observe` of `Simulator.from_ode`, as a function from inputs to outputs."""

    rhs: Callable[..., Any]
    observe: Callable[..., Any] | None
    states: tuple[str, ...]
    outputs: tuple[str, ...]

    def __call__(self, record: pd.DataFrame, initial: Mapping[str, float], **parameters: float) -> pd.DataFrame:
        check_state_names(initial, self.states)
        times, inputs = times_of(record), record.to_numpy()
        observed = _select_keywords(self.observe, parameters) if self.observe and parameters else {}
        dynamic = {name: value for name, value in parameters.items() if name not in observed}
        dynamic |= _select_keywords(self.rhs, observed) if observed else {}
        rhs = partial(self.rhs, **dynamic) if dynamic else self.rhs
        try:
            path = integrate(rhs, np.array([initial[name] for name in self.states]), times, inputs)
        except _SolverError as error:
            with np.errstate(all="ignore"):
                reached = self._observe(times, error.args[1], inputs, observed)
            outputs = pd.DataFrame(_extend_failed_run(reached, len(times)), record.index, self.outputs)
            raise IncompleteRunError(error.args[0], outputs) from None
        return pd.DataFrame(self._observe(times, path, inputs, observed), record.index, self.outputs)

    def _observe(
        self, times: np.ndarray, path: np.ndarray, inputs: np.ndarray, keywords: Mapping[str, float]
    ) -> np.ndarray:
        """The outputs in each row that `path` has."""
        if self.observe is None:
            return path
        arguments = (times, path, inputs) if inputs.size else (times, path)
        return np.array([self.observe(*row, **keywords) for row in zip(*arguments, strict=False)], float).reshape(
            len(path), -1
        )


class _SolverError(SimulationError):
    """Its second argument has the states in each row that was reached, and then those where the solver stopped."""

    def __str__(self) -> str:
        return str(self.args[0])


def _extend_failed_run(reached: np.ndarray, row_count: int) -> np.ndarray:
    """The last row of `reached` is where the solver stopped. From there on, outputs are infinite or NaN."""
    earlier, last = reached[:-1], reached[-1]
    diverged = np.abs(last) > _DIVERGED_RATIO * np.where(earlier.any(axis=0), np.abs(earlier).max(axis=0), 1.0)
    final = np.where(diverged, np.copysign(np.inf, last), np.nan)
    return np.vstack([earlier, np.tile(final, (row_count - len(earlier), 1))])


def _select_keywords(function: Callable[..., Any], keywords: Mapping[str, float]) -> dict[str, float]:
    """The keywords that `function` accepts."""
    accepted = inspect.signature(function).parameters
    accepts_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values())
    return {name: value for name, value in keywords.items() if accepts_any or name in accepted}


def integrate(rhs: Callable[..., Any], start: np.ndarray, times: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """The state at each time, with each input held until the next row. `rhs` gets `u` only if there are inputs.

    A Python function cannot go on the engine's tape, so this is scipy's LSODA.
    """
    path = _integrate_segments(rhs, start, times, inputs, np.full(len(start), np.inf))
    # States may have different units, and their magnitudes are known only after a first pass.
    peaks = np.abs(path).max(axis=0)
    unresolved = (peaks > 0) & (
        peaks < _MIN_RESOLVED_FRACTION * max(peaks.max(), _estimate_scale(start, np.abs(inputs).max(initial=0)))
    )
    if unresolved.any():
        max_scales = np.where(unresolved, peaks / _MIN_RESOLVED_FRACTION**0.5, np.inf)
        # A state that is only rounding error cannot meet a tolerance relative to itself. The first pass then stands.
        with contextlib.suppress(SimulationError):
            return _integrate_segments(rhs, start, times, inputs, max_scales)
    return path


def _estimate_scale(state: np.ndarray, input_peak: float) -> float:
    return float(np.abs(state).max() or input_peak or 1.0)


def _integrate_segments(
    rhs: Callable[..., Any], start: np.ndarray, times: np.ndarray, inputs: np.ndarray, max_scales: np.ndarray
) -> np.ndarray:
    """Restart at each change of an input, so that the solver cannot step over a pulse."""
    from scipy.integrate import ODEintWarning, odeint

    # Near a steady state the step would grow without limit, and skip a forcing that `rhs` computes from t.
    max_step = min(np.ptp(times) / _MIN_STEP_COUNT, np.diff(times).max(initial=0))
    path, input_peak = np.tile(start, (len(times), 1)), np.abs(inputs).max(initial=0)
    changes = np.flatnonzero((np.diff(inputs, axis=0) != 0).any(axis=1)) + 1
    for first, last in pairwise(np.unique([0, *changes, len(times) - 1])):
        span, extra = times[first : last + 1], (inputs[first],) if inputs.size else ()
        with warnings.catch_warnings(action="ignore", category=ODEintWarning):
            path[first : last + 1], report = odeint(
                rhs,
                path[first],
                span,
                extra,
                tfirst=True,
                full_output=True,
                rtol=_RELATIVE_TOLERANCE,
                atol=_ABSOLUTE_TOLERANCE * np.minimum(max_scales, _estimate_scale(path[first], input_peak)),
                hmax=max_step,
                mxstep=100_000,
                tcrit=span[-1:],
            )
        # odeint reports success if it stalls before the last row. It leaves its state in the first row that it missed.
        missed = report["tcur"] < span[1:] - 1e-9 * np.diff(span) - 1e-12 * np.abs(span[1:])
        if missed.any() or report["message"] != "Integration successful.":
            row = first + 1 + int(np.append(missed[:-1], True).argmax())
            cause = "the solution stopped advancing." if "successful" in report["message"] else report["message"]
            message = f"The solver failed between times {times[row - 1]:g} and {times[row]:g}: {cause}"
            raise _SolverError(message, path[: row + 1])
    return path
