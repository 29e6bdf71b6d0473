"""Running one model or simulator for many members."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core._messages import IncompleteRunError, SimulationError, suggestion
from ...core._model import BaseModel
from ...core._ode import Model
from ...core._records import Record
from ...core._samples import Piece, Samples
from ...core._simulator import Simulator, Variation
from ...core._start import Start
from ._environment import Chance
from ._paths import Runs, find_failures, run_deterministic
from ._stepwise import run_stepwise


class Members(NamedTuple):
    """What sets each member apart."""

    size: int
    parameters: Mapping[str, np.ndarray]  # and any fitted initial values, under names such as "N(0)"
    initial: Mapping[str, np.ndarray]  # as the user gave them
    drivers: Mapping[str, np.ndarray]  # by (member, row), under the record's names
    misreading: np.random.Generator | None  # of the first observations, where those start a run
    chance: np.random.Generator


class Batch(ABC):
    """Runs one model for many members. Only equations can give the `extremes` between rows."""

    samples: Samples
    starts: Sequence[Start] = ()
    variables: tuple[str, ...]
    inputs: tuple[str, ...]  # under the record's names
    shapes: Mapping[str, tuple[int, ...]] = {}
    last_error = ""  # that a simulator raised

    @abstractmethod
    def run(self, members: Members, threads: int, extremes: bool = False) -> Runs: ...

    @abstractmethod
    def full_name(self, parameter: str) -> str: ...

    def _own_samples(self, members: Members, number: int, columns: Mapping[str, str]) -> Samples:
        """With one member's drivers."""
        samples, pieces = self.samples, []
        for piece in samples.pieces:
            inputs = piece.inputs.copy()
            for place, name in enumerate(samples.inputs):
                if (column := columns.get(name, name)) in members.drivers:
                    inputs[:, place] = members.drivers[column][number, samples.positions(piece)]
            pieces.append(dataclasses.replace(piece, inputs=inputs))
        return dataclasses.replace(samples, pieces=tuple(pieces))

    def _get_starts(self, samples: Samples) -> list[Start]:
        """For the record, or for one member's version of it."""
        return [dataclasses.replace(start, piece=own) for start, own in zip(self.starts, samples.pieces, strict=True)]


def batch_of(subject: Any, record: Record, chance: Chance, initial: Mapping[str, float], warmup: int) -> Batch:
    """`initial` has a typical value for each state that the members will start themselves."""
    if isinstance(subject, Model):
        return EquationBatch(subject, record, chance, initial, warmup)
    if chance.any:
        raise ValueError("Environmental and demographic noise need a model made of equations.")
    if isinstance(subject, BaseModel):
        return LinearBatch(subject, record, initial, warmup)
    if warmup:
        raise ValueError(f"`warmup={warmup}` needs a model whose states can be estimated. Give a simulator `initial`.")
    return SimulatorBatch(subject, record)


class EquationBatch(Batch):
    def __init__(self, model: Model, record: Record, chance: Chance, initial: Mapping[str, float], warmup: int) -> None:
        model.structure.by_path(chance.environment)
        self._model, self._chance, self.samples, self.variables = (
            model,
            chance,
            model._read(record),
            model.structure.variables,
        )
        self.inputs = tuple(model.columns.get(name, name) for name in model.inputs)
        self._initial, self.starts = initial, model._choose_starts(self.samples, initial, warmup)

    def full_name(self, parameter: str) -> str:
        return next(iter(self._model.structure.by_path({parameter: 0})))

    def run(self, members: Members, threads: int, extremes: bool = False) -> Runs:
        model, samples = self._model, self.samples
        drivers = {
            name: members.drivers[own]
            for name, own in zip(model.inputs, self.inputs, strict=True)
            if own in members.drivers
        }
        if drivers and model.structure.delayed and not self._chance.any:
            return Runs.concatenate(
                [
                    self._run(self._own_samples(members, k, model.columns), members, [k], {}, 1, extremes)
                    for k in range(members.size)
                ]
            )
        return self._run(samples, members, slice(None), drivers, threads, extremes)

    def _run(
        self,
        samples: Samples,
        members: Members,
        chosen: Any,
        drivers: Mapping[str, np.ndarray],
        threads: int,
        extremes: bool,
    ) -> Runs:
        model, runner, count = self._model, self._model._runner, len(np.arange(members.size)[chosen])
        results = np.empty((2 if extremes else 1, count, len(samples.index), len(self.variables)))
        tape = runner.tape_for(samples)
        covered = np.zeros(len(samples.index), bool)
        draws, rng = {**members.parameters, **members.initial}, members.misreading if model.measured else None
        is_stepwise = bool(drivers or self._chance.any)
        for plan in runner.plan_runs(samples, self._get_starts(samples), self._initial):
            # A delay needs the lead-in as its history, so there the two are one run.
            plan = plan if model.structure.delayed else plan.with_separate_lead_in()
            piece, values = runner.build_members(plan, samples, members.size, draws, rng)
            values, positions, lead = values[chosen], plan.positions, len(piece.times) - len(plan.positions)
            covered[positions] = True
            rows = slice(None) if np.array_equal(positions, np.arange(len(covered))) else positions
            if is_stepwise:
                own = {
                    name: np.hstack(
                        [np.tile(piece.inputs[:lead, model.inputs.index(name)], (count, 1)), paths[:, positions]]
                    )
                    for name, paths in drivers.items()
                }
                paths = run_stepwise(
                    model.structure,
                    samples,
                    piece,
                    values,
                    own,
                    self._chance,
                    members.chance,
                    extremes,
                    max(lead - 1, 0),
                )
                results[:, :, rows] = paths[:, :, lead:]
            else:
                for block, paths in run_deterministic(tape, piece, samples.interpolation, values, threads, extremes):
                    results[:, block, rows] = paths[:, :, lead:]
        results[:, :, ~covered] = np.nan
        layers = list(results)
        return Runs(layers[0], layers[-1], find_failures(layers[-1], covered, len(model.states)), covered)


class LinearBatch(Batch):
    def __init__(self, model: BaseModel, record: Record, initial: Mapping[str, float], warmup: int) -> None:
        self._model, self.samples, self.variables, self.inputs = model, model._read(record), model.outputs, model.inputs
        self.starts = model._choose_starts(self.samples, initial, warmup)

    def full_name(self, parameter: str) -> str:
        model = self._model
        name = {label: name for name, label in model._labels.items()}.get(parameter, parameter)
        if name not in model.parameters:
            raise ValueError(f"The model has no parameter {parameter!r}. {suggestion(parameter, model.parameters)}")
        return name

    def run(self, members: Members, threads: int, extremes: bool = False) -> Runs:
        draws = pd.DataFrame(dict(members.parameters), range(members.size))
        if members.initial or members.drivers:
            runs = [
                self._model._run_from(
                    samples := self._own_samples(members, k, {}),
                    self._get_starts(samples),
                    {name: own[k] for name, own in members.initial.items()},
                    draws.iloc[k : k + 1],
                )
                for k in range(members.size)
            ]
        else:
            runs = [self._model._run_from(self.samples, self.starts, {}, draws)]
        values = np.concatenate([run.members for run in runs])
        failed = np.concatenate([run.failed for run in runs])
        return Runs(values, values, failed, ~np.isnan(values).all(axis=(0, 2)))


class SimulatorBatch(Batch):
    """Members run one after another, since a user's function need not be safe in threads."""

    def __init__(self, subject: Any, record: Record) -> None:
        self._simulator = simulator = Simulator(subject)
        self.samples = Samples.from_record(
            record, inputs=simulator.inputs, outputs=(), interpolation=simulator.interpolation
        )
        self.variables, self.inputs = simulator.outputs, simulator.inputs

    def full_name(self, parameter: str) -> str:
        return parameter

    def run(self, members: Members, threads: int, extremes: bool = False) -> Runs:
        results, covered = None, np.zeros(len(self.samples.index), bool)
        for k, seed in enumerate(members.chance.integers(2**31, size=members.size).tolist()):
            initial, parameters = (
                {name: float(own[k]) for name, own in table.items()} for table in (members.initial, members.parameters)
            )
            samples, variation = (
                self._own_samples(members, k, {}),
                Variation(self._simulator.initial | initial, parameters, seed),
            )
            for piece in samples.pieces:
                covered[samples.positions(piece)] = True
                if not (fields := self._run_until_failure(samples, piece, variation)):
                    continue
                self.shapes = {
                    name: own.shape[1:] for name, own in zip(self.variables, fields, strict=True) if own.ndim > 1
                }
                cells = [own.reshape(len(own), -1) for own in fields]
                values = np.hstack(
                    [
                        *(own.mean(axis=1, keepdims=True) for own in cells),
                        *(c for c, own in zip(cells, fields, strict=True) if own.ndim > 1),
                    ]
                )
                if results is None:
                    results = np.full((members.size, len(samples.index), values.shape[1]), np.nan)
                results[k, samples.positions(piece)[: len(values)]] = values
        if results is None:
            width = len(self.variables) + sum(map(math.prod, self.shapes.values()))
            results = np.full((members.size, len(covered), width), np.nan)
        return Runs(results, results, find_failures(results, covered, len(self.variables)), covered)

    def _run_until_failure(self, samples: Samples, piece: Piece, variation: Variation) -> list[np.ndarray]:
        """Each output in as many of the first rows as can be run, found by bisection if an error leaves none."""
        fields, working_count, failing_count = list[np.ndarray](), 1, len(piece.times) + 1
        count = len(piece.times)
        while True:
            try:
                fields, working_count = self._simulator.fields(samples, piece.part(0, count), variation), count
            except IncompleteRunError as error:
                self.last_error = str(error)
                return list(_hold_infinities(error.outputs[list(self.variables)]).to_numpy().T)
            except (SimulationError, ArithmeticError) as error:
                self.last_error, failing_count = str(error), count
            except ValueError, IndexError:
                if count == len(piece.times):
                    raise
                return fields  # the simulator cannot take a shorter record
            if (count := (working_count + failing_count) // 2) <= working_count:
                return fields


def _hold_infinities(outputs: pd.DataFrame) -> pd.DataFrame:
    """After an overflow, arithmetic gives NaN. The output has still diverged."""
    filled = outputs.ffill()
    return outputs.mask(np.isinf(filled), filled)
