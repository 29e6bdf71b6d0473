"""Free runs of a model made of equations, from the starts that `choose_starts` gives."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._bands import Bands
from .._messages import SimulationError
from .._samples import Piece, Samples
from .._start import Rule, Start
from .._structure import ODE, Structure
from .._summary import FitSummary, initial_name, period_name
from ._interpreter import Tape
from ._simulation import run_piece
from ._tape import compile_tape, with_step
lazy from .._ode import Model
lazy from ._warmup import estimate_state

_PLOTTED_POINTS = 400


class Value(NamedTuple):
    """A parameter, or a state where a run starts."""

    nominal: float
    name: str  # under which a draw replaces it
    is_observation: bool = False  # of the state `name`, which no draw replaces


class RunPlan(NamedTuple):
    """The integration of one piece of a record. `piece` may begin with rows that are not the record's."""

    piece: Piece  # with only the model's drivers
    positions: np.ndarray  # in the record, of the last rows of `piece`
    values: list[Value]  # the parameters, then the states in the first row of `piece`
    handover_row: int  # the rows of `piece` up to this one are integrated first, to give the states in it
    resets: Mapping[int, Value]  # by index in `values`: the states that are then replaced
    warmup_fit: Model | None  # whose initial values are the states that were estimated from warm-up rows

    @property
    def lead_row_count(self) -> int:
        return len(self.piece.times) - len(self.positions)

    def with_separate_lead_in(self) -> RunPlan:
        """For a run with noise, which must not enter before the last row of the lead-in."""
        return self if self.resets else self._replace(handover_row=max(self.lead_row_count - 1, 0))


class Runner:
    def __init__(
        self,
        structure: Structure,
        parameters: Mapping[str, float],
        initial: Mapping[str, float],
        fit: FitSummary | None,
    ) -> None:
        self._structure, self._parameters, self._initial, self._fit = structure, parameters, initial, fit
        self._tape = compile_tape(structure, structure.inputs, structure.variables)

    def run(
        self,
        samples: Samples,
        starts: Sequence[Start],
        initial: Mapping[str, float],
        draws: pd.DataFrame | None,
        rng: np.random.Generator | None = None,
    ) -> Bands:
        variables, states = self._structure.variables, len(self._structure.states)
        index, size = samples.index, 1 if draws is None else len(draws)
        members, failed = np.full((size, len(index), len(variables)), np.nan), np.zeros(size, bool)
        tape = self.tape_for(samples)
        for plan in self.plan_runs(samples, starts, initial):
            piece, values = self.build_members(plan, samples, size, {} if draws is None else draws, rng)
            results, failure = run_piece(tape, piece, samples.interpolation, values)
            members[:, plan.positions] = results = results[:, -len(plan.positions) :]
            broken = ~np.isfinite(results[:, :, : states or None]).all(axis=2)
            failed |= broken.any(axis=1)
            if draws is None and failed.any():
                time = index[plan.positions[broken.argmax()]]
                if not states:
                    raise SimulationError(f"The formula is undefined in the row {time}. Check its values.")
                assert failure is not None
                reason = failure.describe(self._structure.states)
                raise SimulationError(f"Before time {time}, {reason}. Check the parameters and the initial values.")
        return Bands(members, index, variables, failed)

    def curves(self, samples: Samples, starts: Sequence[Start]) -> list[tuple[Piece, pd.DataFrame]]:
        """Runs at times close enough to draw."""
        curves, tape = [], self.tape_for(samples)
        for plan in self.plan_runs(samples, starts, {}):
            piece, values = self.build_members(plan, samples, 1, {})
            first, last = piece.times[[-len(plan.positions), -1]]
            if self._structure.kind == ODE:
                piece = piece.with_times(np.linspace(first, last, _PLOTTED_POINTS), samples.interpolation)
            row = int(np.searchsorted(piece.times, first))
            results = run_piece(tape, piece, samples.interpolation, values)[0][0, row:]
            curves.append((piece.since(row), pd.DataFrame(results, columns=self._structure.variables)))
        return curves

    def tape_for(self, samples: Samples) -> Tape:
        return with_step(self._tape, self._structure, samples)

    def build_members(
        self, plan: RunPlan, samples: Samples, size: int, draws: Any, rng: np.random.Generator | None = None
    ) -> tuple[Piece, np.ndarray]:
        """The rows to integrate, and each member's parameters and states in the first of them.

        `draws` maps a value's name to one number for each member. With `rng`, states that were estimated from the
        record vary by their uncertainty.
        """

        if rng and plan.warmup_fit:
            draws = {**draws, **plan.warmup_fit.draw(size, seed=int(rng.integers(2**32)))}

        def expand(value: Value) -> np.ndarray:
            if value.is_observation:
                return self._sample_state(value, size, rng)
            if value.name in draws:
                return np.asarray(draws[value.name], float)
            return np.full(size, value.nominal)

        members = np.reshape([expand(value) for value in plan.values], (-1, size)).T
        if not (plan.resets or plan.handover_row):
            return plan.piece, members
        lead_in = plan.piece.part(0, plan.handover_row + 1)
        results, _ = run_piece(self.tape_for(samples), lead_in, samples.interpolation, members)
        members[:, len(self._parameters) :] = results[:, -1, : len(self._structure.states)]
        for index, value in plan.resets.items():
            members[:, index] = expand(value)
        return plan.piece.since(plan.handover_row), members

    def plan_runs(self, samples: Samples, starts: Sequence[Start], initial: Mapping[str, float]) -> Iterator[RunPlan]:
        """A draw replaces a state that `initial` gives under the state's own name."""
        states, drivers = self._structure.states, [samples.inputs.index(name) for name in self._structure.inputs]
        for start in starts:
            parameters = self._get_parameters(start)
            given = {state: Value(initial[state], state) for state in start.given}
            piece, resets, warmup_fit = start.piece, dict[str, Value](), None
            if start.rule in (Rule.FITTED, Rule.CONTINUED):
                time, values = self._get_fitted_states(start)
                if given and not start.lead_in and not samples.starts_at_origin:
                    time = piece.times[0]
                run = _start_at(start.join_lead_in(), time, samples.interpolation)
                values, resets = (values, given) if start.lead_in else (values | given, {})
            elif start.rule is Rule.WARMUP:
                window, known = samples.alone(piece.part(0, start.warmup)), {name: initial[name] for name in given}
                warmup_fit = estimate_state(self._structure, self._parameters, known, self._initial, window, self._fit)
                run, values = piece, _name_states(warmup_fit.initial) | given
            else:
                observed = _read_states(samples, piece, start.observed)
                piece = piece if given else _since_first_observation(samples, piece, start.observed)
                run = samples.extend_to_start(piece)
                # Known initial values hold at the origin, and observations only from their own row.
                resets = observed if run is not piece and not given else {}
                values = _name_states({**self._initial, **initial}) | given | (observed if run is piece else {})
            for state in states:
                if state not in values:
                    raise ValueError(f"{state!r} has no starting value. Pass initial={{{state!r}: ...}}.")
            positions = samples.positions(piece)[piece.times >= run.times[0]]
            if len(positions):
                plan = RunPlan(
                    replace(run, inputs=run.inputs[:, drivers]),
                    positions,
                    parameters + [values[state] for state in states],
                    len(run.times) - len(positions) if resets else 0,
                    {len(parameters) + states.index(state): value for state, value in resets.items()},
                    warmup_fit,
                )
                yield self._seed_undetected_states(plan, samples.interpolation)

    def _get_parameters(self, start: Start) -> list[Value]:
        """With `separate` parameters, those of the training period that the piece matches."""
        fit = self._fit
        if fit and (start.source is None or start.is_ambiguous or start.rule is Rule.CONTINUED):
            fit.check_shared(self._parameters)
        period = fit.samples.pieces[start.source].experiment if fit and start.source is not None else 0
        return [
            Value(fit.estimates[own], own)
            if fit and (own := period_name(name, period)) in fit.estimates
            else Value(value, name)
            for name, value in self._parameters.items()
        ]

    def _get_fitted_states(self, start: Start) -> tuple[float, dict[str, Value]]:
        """The time on the record's clock at which the fit of a training piece starts, and its states then."""
        assert self._fit is not None and start.source is not None
        training, structure = self._fit.samples, self._structure
        piece = training.pieces[start.source]
        names = {state: initial_name(state, start.source) for state in structure.states}
        estimated = {
            s: Value(self._fit.estimates[name], name) for s, name in names.items() if name in self._fit.estimates
        }
        declared = structure.initial if piece.opens_experiment else ()
        firsts = zip(training.outputs, piece.first_observed.tolist(), strict=True)
        fixed = [s for s, first in firsts if s in names and s not in estimated and s not in declared and first == first]
        values = _name_states(self._initial) | _read_states(training, piece, fixed) | estimated
        if fixed:
            piece = _since_first_observation(training, piece, fixed)
        else:
            piece = training.extend_to_start(piece) if structure.anchored else piece.without_long_lead()
        own_first = (start.lead_in or start.piece).times[0]
        return own_first + (piece.times[0] - training.pieces[start.source].times[0]), values

    def _sample_state(self, observation: Value, size: int, rng: np.random.Generator | None) -> np.ndarray:
        """The values of a state that an observation is consistent with, by the fit's noise."""
        (observed, state, _), fit = observation, self._fit
        values = np.full(size, observed)
        if rng is None or fit is None or state not in fit.sigma:
            return values
        is_signed = np.nanmin(fit.samples.observed[:, fit.samples.outputs.index(state)]) < 0
        return fit.add_noise(state, values, rng.standard_normal(size)).clip(-np.inf if is_signed else min(observed, 0))

    def _seed_undetected_states(self, plan: RunPlan, interpolation: str) -> RunPlan:
        """A state that was observed at zero, and could never leave it, was only too scarce to detect."""
        fit, values, first = self._fit, list(plan.values), len(self._parameters)
        for index, state in enumerate(self._structure.states, first):
            if fit is None or not values[index].is_observation or state not in fit.samples.outputs:
                continue
            limit, nominal = fit.limits.get(state), values[index].nominal
            if nominal == 0 or (limit and nominal < 0):
                values[index] = values[index]._replace(nominal=0.0)
                seen = fit.samples.observed[:, fit.samples.outputs.index(state)]
                run, _ = run_piece(self._tape, plan.piece, interpolation, np.array([[v.nominal for v in values]]))
                if (limit or np.nanmin(seen) >= 0 < np.nanmax(seen)) and not run[0, :, index - first].any():
                    values[index] = values[index]._replace(nominal=(limit or float(seen[seen > 0].min())) / 2)
        return plan._replace(values=values)


def _name_states(initial: Mapping[str, float]) -> dict[str, Value]:
    return {state: Value(value, initial_name(state)) for state, value in initial.items()}


def _read_states(samples: Samples, piece: Piece, states: Sequence[str]) -> dict[str, Value]:
    firsts = dict(zip(samples.outputs, piece.first_observed.tolist(), strict=True))
    return {state: Value(firsts[state], state, is_observation=True) for state in states}


def _since_first_observation(samples: Samples, piece: Piece, states: Sequence[str]) -> Piece:
    if not states:
        return piece
    columns = [samples.outputs.index(state) for state in states]
    return piece.since(int(np.isnan(piece.outputs[:, columns]).all(axis=1).argmin()))


def _start_at(piece: Piece, time: float, interpolation: str) -> Piece:
    """The rows from `time` on, which get a row at `time` if they lack one."""
    row = int(np.searchsorted(piece.times, time - 1e-12 * abs(time)))
    if row < len(piece.times) and piece.times[row] <= time + 1e-12 * abs(time):
        return piece.since(row)
    return piece.with_times(np.array([time]), interpolation).since(row)
