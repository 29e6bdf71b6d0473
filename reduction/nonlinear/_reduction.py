"""The reduction of a simulator by experiments across its range, and the ranking that comes of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core._messages import FitError, counted, listing
from ...core._model import BaseModel
from ...core._ode import Model
from ...core._ranking import Entry, Ranking, Verdict
from ...core._simulator import Simulator
from ...core._task import read_ranges
from ..reducing._plan import amplitudes
from ..transfer._function import TransferFunction
from ..transfer._orders import order_name
from ._campaign import Campaign, Design, Experiment, Ranges, point_in, spread_points
from ._emulator import emulators
from ._replicates import Replicator
from ._stages import equations, transfer_functions

MAX_SWEPT = 4
_FITTED = 4  # experiments
_LOUD_AMPLITUDE = 25  # times the usual, so that a response stands out from a stochastic simulator's noise
_START_FACTORS = 0.3, 3.0
_NEW_SETTINGS, _STRUCTURES = 4, 2
_DROWNED = 0.5  # of a response
_NEAR = 30  # times the tolerance


class Wishes(NamedTuple):
    tolerance: float
    starts: Mapping[str, Any] | None
    sweep: Mapping[str, Any] | None
    replicates: int | None
    scenarios: Mapping[str, pd.DataFrame]
    duration: float | None
    runs: float  # that may still be made
    continuous: bool | None
    seed: int
    workers: int


def reduced_widely(
    simulator: Simulator, inputs: Sequence[str], wishes: Wishes, linear: Sequence[BaseModel] = (), earlier_runs: int = 0
) -> Ranking[Any]:
    """`linear` are models that have been tried, and missed the tolerance."""
    swept = _swept(simulator, wishes.sweep)
    replicator = Replicator(simulator, wishes.replicates, wishes.runs, wishes.seed)
    centre = point_in(swept, np.full(len(swept), 0.5))
    design = _design(simulator, inputs, wishes, loud=not linear)
    campaign = Campaign(replicator, design, wishes.duration, centre, wishes.seed)
    settings = 8 + 6 * len(swept) if swept else 0
    experiments = _FITTED + campaign.validations + bool(swept) * (2 * settings + _NEW_SETTINGS * campaign.validations)
    replicator.provide_for(campaign.noise, wishes.tolerance, experiments)
    records = [experiment.record for experiment in campaign.to_fit(_FITTED, centre)]
    judge = _Judge(campaign.to_validate(centre), simulator.outputs, wishes.tolerance, campaign.start_settings)
    judge.meets(linear)
    options = {"seed": wishes.seed, "workers": wishes.workers, "progress": False}
    any(map(judge.meets, _stages(campaign, records, wishes, not linear, options)))
    remarks = []
    if swept and judge.entries:
        judge = _emulated(campaign, judge, swept, settings, wishes.seed, options)
        remarks.append(
            f"It was fitted at {settings} settings of {listing(swept)}, which are its drivers, "
            f"and validated at {_NEW_SETTINGS} others."
        )
    if not judge.entries:
        raise FitError("No model could be fitted to the experiments. Try a narrower range, or another `duration`.")
    rule = f"simplest within {wishes.tolerance:g} on every validation run"
    said = (*_scope(campaign, judge, earlier_runs), *remarks)
    return Ranking(
        judge.ranked(), Verdict(rule, ("model", "order", "parameters", *judge.validation), said, wishes.tolerance)
    )


def _stages(
    campaign: Campaign, records: list[pd.DataFrame], wishes: Wishes, linear: bool, options: Mapping[str, Any]
) -> Iterator[list[BaseModel]]:
    inputs, outputs = campaign.inputs, campaign.outputs
    interpolation = campaign.replicator.simulator.interpolation
    if inputs and len(outputs) == 1 and not wishes.sweep:
        continuous = bool(wishes.continuous) or not campaign.keeps_dt or interpolation != "hold"
        noise = None if campaign.replicator.stochastic else (0, 0)
        yield from transfer_functions(
            records,
            inputs,
            outputs[0],
            linear,
            continuous=continuous,
            interpolation=interpolation,
            noise=noise,
            workers=wishes.workers,
            progress=False,
        )
    discrete = campaign.keeps_dt and not wishes.continuous and not campaign.replicator.simulator.any_times
    yield from equations(records, inputs, outputs, discrete, interpolation, **options)


class _Judge:
    def __init__(
        self,
        validation: Mapping[str, Sequence[Experiment]],
        outputs: Sequence[str],
        tolerance: float,
        start_settings: Mapping[str, Any],
    ) -> None:
        self._start_settings = start_settings
        self.validation, self.outputs, self.tolerance = validation, outputs, tolerance
        self.entries: list[Entry[Any]] = []
        self.hidden = max(float((run.allowance / run.signal).max()) for own in validation.values() for run in own)
        if self.hidden > _DROWNED:
            raise FitError(
                "The simulator's response is lost in its noise, so any model would pass. "
                "Raise `amplitude` or `replicates`, or widen `starts`."
            )

    def meets(self, models: Iterable[BaseModel]) -> bool:
        """Whether any model so far is within the tolerance."""
        for model in models:
            errors = {name: max(run.error(model, self.outputs) for run in own) for name, own in self.validation.items()}
            row = _description(model) | errors | {"error": max(errors.values())}
            self.entries.append(Entry(row, made=_validated(model, errors, self._start_settings)))
        return any(entry.row["error"] <= self.tolerance for entry in self.entries)

    def ranked(self) -> list[Entry[Any]]:
        def standing(entry: Entry[Any]) -> tuple[float, ...]:
            row = entry.row
            return (
                (0, row["order"], row["parameters"], row["length"], row["error"])
                if row["error"] <= self.tolerance
                else (1, row["error"])
            )

        return sorted(self.entries, key=standing)


def _validated(model: Any, errors: Mapping[str, float], start_settings: Mapping[str, Any]) -> BaseModel:
    """With its validation errors, and with `start_settings` unless the linear experiments gave it its own."""
    if not isinstance(model, Model | TransferFunction) or not model.fit:
        return model
    settings = {**start_settings, **model.fit.settings, "verb": "reduce"}
    if isinstance(model, TransferFunction):
        evidence = model._evidence and model._evidence._replace(summary=replace(model.fit, settings=settings))
        return TransferFunction.of(replace(model.parts, validation=errors), lambda: evidence)
    fit = replace(model.fit, settings=settings | {"validation": dict(errors)})
    return Model.from_structure(
        model.structure, model.parameters, model.initial, model.interpolation, model.origin, fit
    )


def _description(model: Any) -> dict[str, Any]:
    if isinstance(model, Model):
        lines = model.structure.lines[: len(model.states)]
        return {
            "model": "; ".join(lines),
            "order": len(model.states),
            "parameters": len(model.parameters),
            "length": model.structure.length,
        }
    rows = model.rows.values()
    text = "linear" if all(row.parts.nonlinearity is None for row in rows) else "input nonlinearity, then"
    orders = ", ".join(order_name(*row.parts.dynamics.orders) for row in rows)
    return {
        "model": f"{text} {orders}",
        "order": sum(row.order[0] for row in rows),
        "parameters": len(model.parameters),
        "length": 0,
    }


def _emulated(
    campaign: Campaign, centre: _Judge, swept: Ranges, count: int, seed: int, options: Mapping[str, Any]
) -> _Judge:
    random = np.random.default_rng([seed, 4])
    runs = [
        [e.record for e in campaign.to_fit(2, point_in(swept, own))] for own in spread_points(count, len(swept), random)
    ]
    # Halfway between the levels that were fitted.
    between = (np.floor(spread_points(_NEW_SETTINGS, len(swept), random) * (count - 2)) + 0.5) / (count - 1)
    unseen = [run for own in between for kind in campaign.to_validate(point_in(swept, own)).values() for run in kind]
    judge = _Judge({"new settings": unseen}, centre.outputs, centre.tolerance, campaign.start_settings)
    # A model that barely misses at the centre may still be the one whose parameters have a meaning.
    ranked = centre.ranked()
    near = [entry for entry in ranked if entry.row["error"] <= _NEAR * max(centre.tolerance, ranked[0].row["error"])]
    for entry in dict.fromkeys([*ranked[:_STRUCTURES], min(near, key=lambda entry: entry.row["parameters"])]):
        if any(
            judge.meets([model]) for model in emulators(entry.model, runs, list(swept), centre.tolerance, **options)
        ):
            break
    return judge


def _design(simulator: Simulator, inputs: Sequence[str], wishes: Wishes, loud: bool) -> Design:
    if inputs:
        if wishes.starts:
            raise ValueError("`starts` is for a simulator with no input to change. Pass inputs=[] as well.")
        given = simulator.conditions.get("amplitude")
        sizes = amplitudes(simulator.baseline, given)
        factor = _LOUD_AMPLITUDE if loud and given is None else 1
        return Design(
            {n: sizes[n] * (factor if simulator.baseline[n] else 1) for n in inputs}, {}, False, wishes.scenarios
        )
    if wishes.scenarios:
        raise ValueError("`scenarios` are inputs, and there is no input to change.")
    if wishes.starts:
        return Design({}, _finite("starts", wishes.starts), False, {})
    usual = {name: sorted(value * factor for factor in _START_FACTORS) for name, value in simulator.initial.items()}
    if not any(simulator.initial.values()):
        raise ValueError(
            "The simulator has no input to change. To vary its start, give ranges, as in starts={'N': [5, 500]}."
        )
    return Design({}, _finite("starts", usual), not set(usual) <= set(simulator.outputs), {})


def _swept(simulator: Simulator, sweep: Mapping[str, Any] | None) -> Ranges:
    ranges = _finite("sweep", sweep)
    if len(ranges) > MAX_SWEPT:
        raise ValueError(f"`sweep` takes at most {MAX_SWEPT} parameters, not {len(ranges)}.")
    for name, (low, high) in ranges.items():
        if low == high or name in (*simulator.inputs, *simulator.outputs):
            raise ValueError(f"`sweep` needs a parameter with a range, as in {{'r': [0.1, 0.5]}}; not {name!r}.")
    return ranges


def _finite(key: str, table: Mapping[str, Any] | None) -> Ranges:
    ranges = read_ranges(key, table)
    for name, ends in ranges.items():
        if not np.isfinite(ends).all():
            raise ValueError(f"`{key}` must give {name!r} a finite range, [low, high].")
    return ranges


def _scope(campaign: Campaign, judge: _Judge, earlier_runs: int) -> Iterator[str]:
    design, replicator = campaign.design, campaign.replicator
    spans = [
        f"changes in {name} of {size:g} about {campaign.baseline[name]:g}" for name, size in design.amplitudes.items()
    ]
    spans += [f"starts of {name} from {low:g} to {high:g}" for name, (low, high) in design.starts.items() if low < high]
    scope = (
        f"starts of {_START_FACTORS[0]:g} to {_START_FACTORS[1]:g} times the simulator's own"
        if design.together
        else ", and ".join(spans)
    )
    yield f"Errors are relative and squared, for {scope}."
    yield f"The simulator was run {counted(earlier_runs + replicator.count, 'time')}."
    if replicator.stochastic:
        yield (
            f"It is stochastic: each experiment is the mean of {replicator.replicates} replicates. The errors leave "
            f"out their noise, which could hide a misfit of up to {judge.hidden:.1g}."
        )
