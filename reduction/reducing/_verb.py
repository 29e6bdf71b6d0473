"""Dominant mode analysis: a simulator reduced to low-order transfer functions."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core._messages import FitError, as_names, check_positive, check_share, check_whole, listing, suggestion
from ...core._model import BaseModel
from ...core._parallel import with_progress, worker_count
from ...core._ranking import Ranking
from ...core._records import Record
from ...core._simulator import Simulator
from ...core._task import as_numbers
from ..transfer._orders import MAX_ORDER, Constraints, denominator_orders, listed_orders, read_constraints
from ..transfer._parts import Parts
from ..transfer._sampling import Reading
from ._emulating import USUAL_TOLERANCE, Emulator, worst
from ._experimenter import Experimenter, Stochastic
from ._ranking import Candidate, ranked
from ._recorded import by_name, recorded_runs, recording_of
from ._runs import Recording, Role
from ._trials import Trials
lazy from ._linear import LinearSystem

_USUAL_MAX_ORDER = 8
_RUNS_TO_GO_ON = 16


class _Linear(NamedTuple):
    ranking: Ranking[Any]
    bent: bool  # whether it misses the tolerance because the response is not proportional to the input


class _Goal(NamedTuple):
    tolerance: float | None
    order: Any
    max_order: int | None
    seed: int
    threads: int
    progress: bool | None
    start_settings: Mapping[str, Any] = {}  # the simulator's baseline and spin-up; recorded runs have none

    @property
    def settings(self) -> dict[str, Any]:
        return {"verb": "reduce", "tolerance": self.tolerance, "seed": self.seed, **self.start_settings}

    def met_by(self, error: float) -> bool:
        return self.tolerance is not None and error <= self.tolerance


def reduce(
    simulator: Any,
    *,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    baseline: Mapping[str, float] | None = None,
    dt: float | None = None,
    amplitude: float | Mapping[str, float] | None = None,
    tolerance: float | None = None,
    order: int | Sequence[Any] | None = None,
    max_order: int | None = None,
    continuous: bool | None = None,
    poles: str = "any",
    all_pole: bool = False,
    gain: float | Mapping[str, float] | None = None,
    scenarios: Record | Mapping[str, pd.DataFrame] | None = None,
    duration: float | None = None,
    max_runs: int | None = None,
    nonlinear: bool = True,
    replicates: int | None = None,
    starts: Mapping[str, Sequence[float]] | None = None,
    sweep: Mapping[str, Sequence[float]] | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: bool | None = None,
) -> Ranking[Any]:
    """Reduce a simulator to the simplest model that stands in for it.

    The simulator is brought to rest. Models are fitted to its response to an impulse, and to a PRBS where that
    is not enough. They are validated on a long step and a random input, and tried on steps of other sizes.
    If no linear model will do, an input nonlinearity is tried, and then equations of low order.

    Parameters
    ----------
    simulator
        A `Simulator`, or anything that one can be made from, such as matrices (A, B, C, D). Or the recorded
        runs of `experiments`, or others: a dict or list of DataFrames, or a folder of CSV files.
    inputs, outputs
        By default all of the simulator's. Its other inputs stay at their baseline.
    baseline, dt, amplitude
        The inputs' steady levels (by default 0), the time step, and the size of the changes (by default
        1% of the baseline, or 1 if that is 0). Needed only where the simulator does not carry them. ODEs and
        continuous systems need no `dt`.
    tolerance
        The largest relative squared error allowed on any run; 1e-3 unless `order` is given.
    order, max_order, poles, all_pole, gain
        As for `identify`. By default the order rises until the tolerance is met, up to 8; or to 30 for equal
        poles and for matrices.
    continuous
        By default the result is discrete if there is a `dt`.
    scenarios
        Your own inputs, as records, to validate on as well.
    duration, max_runs
        The length of each experiment, if you know it, and a limit on the number of runs. Without `duration`, the
        baseline and each step are also run for at least 131,072 time steps, to detect a late response.
    nonlinear
        False stops at transfer functions. So do `order`, constraints and recorded runs.
    replicates
        Of each experiment on a stochastic simulator. By default, 8 to 128 as its noise requires.
    starts
        With no input: a range for each initial value. By default, 0.3 to 3 times the simulator's own.
    sweep
        A range for each of the simulator's parameters. The result is an emulator, which has them as drivers.

    Returns
    -------
    Ranking
        Of TransferFunctions, TransferMatrices for several outputs, or Models. Those within the tolerance come
        first, lowest order first. If there is none, `.best` raises and `ranking[0]` is the closest.

    Examples
    --------
    >>> import dynsift as ds
    >>> from dynsift.case_studies import cascade
    >>> model = ds.reduce(cascade(), tolerance=1e-4).best
    >>> model.order[0], round(model.gain, 2)
    (4, 1.0)
    """
    if tolerance is None and order is None:
        tolerance = USUAL_TOLERANCE
    if tolerance is not None:
        check_share("tolerance", tolerance, "a relative squared error")
    goal = _Goal(tolerance, order, max_order, check_whole("seed", seed, 0), worker_count(workers), progress)

    if (records := recorded_runs(simulator)) is not None:
        if not inputs or not outputs:
            raise ValueError("Say which columns of the recorded runs are the `inputs`, and which the `outputs`.")
        if any(
            value is not None for value in (dt, amplitude, duration, max_runs, scenarios, replicates, starts, sweep)
        ):
            raise ValueError(
                "Recorded runs fix the experiments. Leave out `dt`, `amplitude`, `duration`, `max_runs`, `scenarios`, "
                "`replicates`, `starts` and `sweep`."
            )
        names = as_names(inputs)
        recording = recording_of(records, names, as_names(outputs), as_numbers("baseline", baseline), bool(continuous))
        if continuous is False and not recording.even:
            raise ValueError("A discrete model needs runs whose rows are all evenly spaced. Pass continuous=True.")
        constraints = read_constraints(names, poles, all_pole, False, gain, True)
        return _emulated(
            recording, Reading(bool(continuous) or not recording.even), constraints, goal, [], None
        ).ranking

    system, names = _simulator(simulator, inputs, outputs, {"baseline": baseline, "dt": dt, "amplitude": amplitude})
    timeless = system.any_times and "dt" not in system.conditions
    if timeless and continuous is False:
        raise ValueError("Give `dt`, the time step of the discrete model.")
    reading = Reading(True, system.interpolation) if continuous or timeless else Reading()
    constraints = read_constraints(names, poles, all_pole, False, gain, True)
    # A bad order should cost no runs.
    listed = listed_orders(order, len(names), constraints, 1.0 if reading.continuous else None)
    denominator_orders(None if listed else order, max_order, constraints)

    length = None if duration is None else check_positive("duration", duration)
    free = order is None and constraints == Constraints()

    def widely(missed: Sequence[BaseModel] = (), runs: int = 0) -> Ranking[Any]:
        from ..nonlinear._reduction import Wishes, reduced_widely

        if not free:
            raise ValueError(
                "`order` and constraints are for a deterministic simulator with an input, and no `sweep`. "
                "Leave them out, or pass runs of your own to `identify`."
            )
        copies = None if replicates is None else check_whole("replicates", replicates, 1)
        left = math.inf if max_runs is None else check_whole("max_runs", max_runs, 1) - runs
        own = by_name(scenarios, "scenario")
        wishes = Wishes(
            tolerance or USUAL_TOLERANCE, starts, sweep, copies, own, length, left, continuous, seed, goal.threads
        )
        return reduced_widely(system, names, wishes, missed, runs)

    if not names or starts or sweep or replicates is not None or (system.seeded and free and nonlinear):
        return widely()
    linear = _linear_part(system, names, equilibrate=tolerance is not None)
    # For a discrete model from one input to one output, experiments can find a delay that saves many poles.
    suited = system.any_times if reading.continuous else len(names) + len(system.outputs) > 2
    if linear and suited and constraints == Constraints() and scenarios is None and not listed:
        return _projected(linear, None if reading.continuous else system.conditions["dt"], goal)

    experimenter = Experimenter(
        system, names, by_name(scenarios, "scenario"), max_runs, linear.max_horizon if linear else math.inf
    )
    try:
        recording = experimenter.record(length, tolerance or USUAL_TOLERANCE, seed, free and nonlinear)
    except Stochastic:
        return widely(runs=experimenter.runs)
    goal = goal._replace(start_settings=experimenter.start_settings)
    ranking, bent = _emulated(recording, reading, constraints, goal, experimenter.remarks, linear)
    affordable = max_runs is None or max_runs >= experimenter.runs + _RUNS_TO_GO_ON + 2 * len(names)
    if bent and nonlinear and free and affordable and experimenter.steady:
        return widely([ranking[0]], experimenter.runs)
    return ranking


def _linear_part(simulator: Simulator, inputs: Sequence[str], equilibrate: bool) -> LinearSystem | None:
    if simulator.matrices is None:
        return None
    from ._linear import LinearSystem

    linear = LinearSystem(simulator, inputs, equilibrate)
    return linear if linear.reducible else None


def _simulator(
    system: Any, inputs: Sequence[str] | None, outputs: Sequence[str] | None, conditions: Mapping[str, Any]
) -> tuple[Simulator, tuple[str, ...]]:
    varied = as_names(inputs)
    # A system that names its own inputs keeps them all; `inputs` then picks those to change.
    picks = isinstance(system, Simulator | BaseModel) or set(varied) < set(getattr(system, "input_labels", ()))
    simulator = Simulator(system, inputs=None if picks else inputs, outputs=outputs, **conditions)
    varied = simulator.inputs if inputs is None else varied
    for name in varied:
        if name not in simulator.inputs:
            raise ValueError(f"The simulator has no input {name!r}. {suggestion(name, simulator.inputs)}")
    if both := set(varied) & set(simulator.outputs):
        raise ValueError(f"{listing(both)} cannot be both an input and an output. Rename one of them.")
    return simulator, varied


def _projected(linear: LinearSystem, dt: float | None, goal: _Goal) -> Ranking[Any]:
    candidates = _project_to_tolerance(linear, dt, goal)
    if not candidates:
        raise FitError("No stable model of that order was found. Try another order.")
    remarks = [
        "Errors are relative, and come from the matrices. All but h2 are squared, and are for the worst pair of an "
        "input and an output."
    ]
    if goal.order is None and len(candidates[0].rows) > 1 and not any(goal.met_by(c.error) for c in candidates):
        # Shared states cannot give a weak path its own weight, but one output at a time can.
        systems = linear.split_outputs()
        found = [_project_to_tolerance(system, dt, goal) if system.reducible else [] for system in systems]
        if all(found):
            rows = [min(own, key=lambda candidate: candidate.error).rows[0] for own in found]
            candidates.append(Candidate(rows, columns={"method": "each output apart", "h2": math.nan}))
    settings = goal.settings | linear.get_start_settings(dt)
    return ranked(candidates, goal.tolerance, linear.step_responses(dt), settings, remarks)


def _project_to_tolerance(linear: LinearSystem, dt: float | None, goal: _Goal) -> list[Candidate]:
    """Models of rising order, up to the first that meets the tolerance."""
    ns = [n for n in denominator_orders(goal.order, goal.max_order, Constraints(), MAX_ORDER) if n]
    candidates: list[Candidate] = []
    for n in with_progress(ns, len(ns), "Reducing", goal.progress):
        candidates += linear.candidates(n, dt, goal.tolerance)
        if n >= linear.largest_order or any(goal.met_by(candidate.error) for candidate in candidates):
            break
    return candidates


def _emulated(
    recording: Recording,
    reading: Reading,
    constraints: Constraints,
    goal: _Goal,
    remarks: Sequence[str],
    linear: LinearSystem | None,
) -> _Linear:
    trials = Trials(recording, reading.continuous)
    emulators = [Emulator(trials, k, reading, constraints, goal.tolerance) for k in range(len(trials.outputs))]
    found = [_rising(emulator, goal, linear) for emulator in emulators]
    if not all(found):
        raise FitError("No order could be fitted. Try another, or a longer `duration`.")
    candidates = [Candidate([parts]) for parts in found[0]] if len(found) == 1 else _combined(found, goal)

    fitted = trials.having(Role.FIRST)
    sizes = np.max([np.abs(trial.u).max(axis=1) for trial in fitted], axis=0).tolist()
    changes = zip(trials.inputs, sizes, trials.baseline, strict=True)
    scope = ", and ".join(f"in {name} of {size:g} about {level:g}" for name, size, level in changes)
    remarks = [f"Errors are relative and squared, for changes {scope}.", *remarks]
    bent = False
    if goal.tolerance is not None and not any(goal.met_by(candidate.error) for candidate in candidates):
        matched = min(candidate.validation[fitted[0].name] for candidate in candidates) < goal.tolerance / 100
        bent = (matched and not trials.is_proportional(goal.tolerance)) or trials.lopsided(goal.tolerance)
        remarks.append(
            "The response is not proportional to the input, so the simulator is nonlinear here, or noisy. "
            "Try a smaller `amplitude`."
            if bent
            else "Try a higher order, or a longer `dt`. A model has one delay for each input, so none can follow a "
            "response with a second, much later part."
        )
    settings = {**goal.settings, "amplitude": sizes if len(sizes) > 1 else sizes[0]}
    shown = trials.shown(reading.continuous)
    return _Linear(ranked(candidates, goal.tolerance, shown, settings, remarks), bent)


def _rising(emulator: Emulator, goal: _Goal, linear: LinearSystem | None) -> list[Parts]:
    """One output's models, up to the first order that meets the tolerance."""
    if listed := emulator.listed(goal.order):
        return [parts for order in listed for parts in emulator.candidates([order], [], 1)]
    found, ns = [], denominator_orders(goal.order, goal.max_order, emulator.constraints, _USUAL_MAX_ORDER)
    for n in with_progress(ns, len(ns), "Reducing", goal.progress):
        found += emulator.candidates(emulator.orders(n), linear.rates(n) if linear and n else [], goal.threads)
        if any(goal.met_by(worst(parts)) for parts in found):
            break
    return found


def _combined(found: Sequence[Sequence[Parts]], goal: _Goal) -> list[Candidate]:
    """For each order, every output's best model of that order or less."""

    def merit(parts: Parts) -> tuple[float, ...]:
        size = parts.dynamics.size
        return (0, size, worst(parts)) if goal.met_by(worst(parts)) else (1, worst(parts), size)

    orders = sorted({parts.dynamics.n for own in found for parts in own})
    usable = [[[parts for parts in own if parts.dynamics.n <= n] for own in found] for n in orders]
    rows = dict.fromkeys(tuple(min(own, key=merit) for own in options) for options in usable if all(options))
    return list(map(Candidate, rows))
