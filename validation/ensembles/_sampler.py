"""An ensemble's members, drawn and run a chunk at a time."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core._messages import listing
from ...core._records import Record, experiments_in, shaped_like, stacked
from .._subjects import is_static
from ._batches import EquationBatch, Members, SimulatorBatch, batch_of
from ._distributions import Quantiles
from ._drivers import check_drivers, read_drivers
from ._environment import Chance
from ._paths import Runs
from ._population import CHANCE, DRIVERS, INITIAL, PARAMETERS, STRUCTURE, Seeds, allotted, drawn, fitted


class Plan(NamedTuple):
    vary: Sequence[str]
    parameters: Mapping[str, Quantiles]
    initial: Mapping[str, Quantiles]
    drivers: Any
    chance: Chance
    threads: int
    warmup: int = 0


class Chunk(NamedTuple):
    runs: Runs
    models: np.ndarray  # the number of each member's
    draws: pd.DataFrame


class Sampler:
    """Its variables are those that all the models have."""

    def __init__(self, models: Sequence[tuple[Any, float]], record: Record, plan: Plan) -> None:
        self.models, self.weights, self.plan = [model for model, _ in models], [weight for _, weight in models], plan
        self.index = stacked(record).index
        self.units = {**getattr(self.models[0], "units", {}), **experiments_in(record)[0].attrs.get("units", {})}
        self._drivers = read_drivers(plan.drivers, self.index)
        self._example = self._drivers(np.random.default_rng(0), 1)
        record = _with_columns(record, self._example)
        typical = {name: float(own[0]) for name, own in drawn(plan.initial, 1, False, np.random.default_rng(0)).items()}
        self.batches = [batch_of(model, record, plan.chance, typical, plan.warmup) for model in self.models]
        check_drivers(
            self._example, [name for batch in self.batches for name in batch.inputs], isinstance(plan.drivers, Mapping)
        )
        self.variables = tuple(
            name for name in self.batches[0].variables if all(name in own.variables for own in self.batches)
        )
        if not self.variables:
            raise ValueError(
                f"The models have no variable in common. The first has {listing(self.batches[0].variables)}."
            )
        self._names = [self._full_names(number) for number in range(len(self.models))]
        for name in plan.parameters:
            if not any(name in own for own in self._names):
                self.batches[0].full_name(name)  # raises, with the near miss

    @property
    def knows_its_width(self) -> bool:
        """Only a run shows whether a simulator's outputs are grids."""
        return not isinstance(self.batches[0], SimulatorBatch)

    @property
    def static(self) -> bool:
        return all(map(is_static, self.models))

    @property
    def resolves_extremes(self) -> bool:
        """Whether a run can tell what happened between rows."""
        return not self.static and any(isinstance(batch, EquationBatch) for batch in self.batches)

    @property
    def noisy(self) -> bool:
        return any(getattr(model, "measured", False) for model in self.models)

    def _full_names(self, number: int) -> dict[str, str]:
        """Of the parameters that were given. Among several models, each needs to be in only one."""
        names = {}
        for name in self.plan.parameters:
            with contextlib.suppress(ValueError):
                names[name] = self.batches[number].full_name(name)
        return names

    def chunk(self, size: int, seeds: Seeds, noise: bool = False, extremes: bool = False) -> Chunk:
        counts, parts, tables = allotted(self.weights, size, seeds.of(STRUCTURE)), [], []
        for number in np.flatnonzero(counts).tolist():
            members = self._members(number, int(counts[number]), seeds)
            parts.append(self.run(number, members, extremes))
            if noise:
                self.add_noise(number, parts[-1].values, seeds)
            labels = getattr(self.models[number], "_labels", {})
            table = {labels.get(name, name): own for name, own in members.parameters.items()}
            tables.append(
                pd.DataFrame(table | {f"{name}(0)": own for name, own in members.initial.items()}, range(members.size))
            )
        return Chunk(
            Runs.concatenate(parts), np.repeat(np.arange(len(counts)), counts), pd.concat(tables, ignore_index=True)
        )

    def _members(self, number: int, count: int, seeds: Seeds) -> Members:
        plan = self.plan
        given = drawn(plan.parameters, count, PARAMETERS in plan.vary, seeds.of(PARAMETERS, number).spawn(1)[0])
        parameters = fitted(self.models[number], count, plan.vary, seeds, number)
        parameters |= {full: given[name] for name, full in self._names[number].items()}
        starting, misreading = seeds.of(INITIAL, number).spawn(2)
        drivers = self._drivers(seeds.of(DRIVERS, number), count) if DRIVERS in plan.vary else {}
        initial = drawn(plan.initial, count, INITIAL in plan.vary, starting)
        return Members(
            count, parameters, initial, drivers, misreading if INITIAL in plan.vary else None, seeds.of(CHANCE, number)
        )

    def run(self, number: int, members: Members, extremes: bool = False) -> Runs:
        batch = self.batches[number]
        drivers = {name: own for name, own in members.drivers.items() if name in batch.inputs}
        with np.errstate(all="ignore"):
            runs = batch.run(members._replace(drivers=drivers), self.plan.threads, extremes)
        columns = slice(None) if len(self.batches) == 1 else [batch.variables.index(name) for name in self.variables]
        return runs.select(columns)

    def add_noise(self, number: int, values: np.ndarray, seeds: Seeds) -> None:
        model, random = self.models[number], seeds.of("noise", number)
        for place, name in enumerate(self.variables if getattr(model, "measured", False) else ()):
            if name in model.fit.sigma:
                with np.errstate(all="ignore"):
                    values[:, :, place] = model.fit.add_noise(
                        name, values[:, :, place], random.standard_normal(values.shape[:2])
                    )


def _with_columns(record: Record, drivers: Mapping[str, np.ndarray]) -> Record:
    """A driver that the members will each have need not be in the record."""
    frames = experiments_in(record)
    ends = np.cumsum([0, *map(len, frames)])
    frames = [
        frame.assign(
            **{
                name: own[0, first:end]
                for name, own in drivers.items()
                if name not in frame or frame[name].isna().any()
            }
        )
        for frame, first, end in zip(frames, ends, ends[1:], strict=False)
    ]
    return shaped_like(record, frames)
