"""One structure set against one record: its unknowns, and single descents over them."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._expression import delays_in, names_in
from .._messages import counted
from .._parallel import check_cancelled
from .._scores import memory
from .._structure import DIFFERENCE, POSITIVE, SIGNED, Range, Structure
from .._summary import initial_name, period_name
from ._coordinates import Coordinates, axis, decode
from ._descent import descend
from ._evidence import Evidence
from ._lanes import WIDTH
from ._rescaling import (
    LINEAR_Z,
    MIN_FACTOR,
    compute_unit_factors,
    find_degenerate,
    has_value_below,
    rescale_coordinates,
    rescale_point,
    rescale_solver_floors,
    restore_information,
)
from ._residuals import COUNT, HELD, JUMPS, RAW_SQUARES, SQUARES, Goal
from ._scales import find_scales
from ._signs import sample_rates_at_zero
from ._solver import FINISHED, Control, no_leash
from ._tape import compile_tape, with_step

RESOLUTION = 1e-6  # of an output's spread: the smallest residual that a fit distinguishes from zero
_NEAR_BOUND = 1e-3  # in z, which is about 0.1% of a value
# A run that leaves the observed range by this factor is held back, so that the rest of it still
# says which way to move. A hidden state's range is only a guess.
_LEASH, _HIDDEN_LEASH = 100.0, 1e6
_MAX_Z, _MAX_MAGNITUDE = 400.0, 1e150  # where an infinite range ends, so that a variance cannot overflow
_BELOW_FLOOR_Z = 5e-8  # half the least z that `axis` allows in a range that ends at zero
_MIN_REFINEMENT = 100.0  # of a unit that has been rescaled, to be worth another descent
_MIN_EFFECT = 1e-4  # the change of the outputs, as a fraction of their spread, when a value changes by a factor of e
_EXACT = 3e-5  # of an output's spread
_HARDEST_RUN = 30  # times the usual number of steps


class Stage(NamedTuple):
    """How exactly one descent looks at the record."""

    exact: bool = False  # or the sketch
    leashed: bool = True
    pull: float = 0.0
    horizon: float = 1.0
    tolerance: float = 1e-3
    is_strict: bool = False  # whether the solver resolves small states and every kink, as in a simulation
    resolution: float = 1e-2  # residuals below this share of an output's spread count as noise
    threshold: float = 0.1
    max_passes: int = 60
    cutoff: float = math.inf  # a fit whose deviance stays far above this need not converge
    rescales: bool = True  # whether an unknown may get a smaller unit
    tiny_z: float = 1e-11  # a start that is closer to zero is first tested for needing a smaller unit


class Optimum(NamedTuple):
    status: int
    deviance: float
    z: np.ndarray
    proportional: np.ndarray
    information: np.ndarray
    sums: np.ndarray
    steps: int
    residuals: np.ndarray  # by time, then by output
    rough: float  # the deviance before the exact record and an accurate solver were used
    resolution: float  # of the stage that found it

    @property
    def noise(self) -> np.ndarray:
        return np.sqrt(self.sums[SQUARES] / np.maximum(self.sums[COUNT], 1.0))

    @property
    def raw_squares(self) -> np.ndarray:
        return self.sums[RAW_SQUARES]

    @property
    def smoothness(self) -> float:
        """Of the smoothest output's residuals: 1 for white noise, and more as they are autocorrelated."""
        return float((2 * self.sums[SQUARES] / np.maximum(self.sums[JUMPS], 1e-300)).max())

    @property
    def held_back(self) -> bool:
        return bool(self.sums[HELD, 0])

    @property
    def found(self) -> bool:
        return self.status == FINISHED


class Problem:
    """The unknowns are the parameters, each piece's initial states, and later periods' `separate` parameters."""

    def __init__(self, structure: Structure, evidence: Evidence, separate: Sequence[str] = ()) -> None:
        self.structure, self.evidence, self.separate = structure, evidence, separate
        outputs = evidence.samples.outputs
        self.tape = with_step(compile_tape(structure, evidence.samples.inputs, outputs), structure, evidence.samples)
        if structure.kind != DIFFERENCE and len(self.tape.lags) and evidence.samples.interpolation == "hold":
            self._check_held_delays()
        scales = find_scales(structure, evidence.measured, evidence.time_scale, evidence.distributions)

        self._sizes = scales.size
        # In a record with no negative values, these are the only states that may start below zero.
        self._signed_hidden = [
            state
            for state in (() if evidence.signed.any() else structure.hidden)
            if state not in structure.initial and (self._sample_rates_at_zero(state) < 0).any()
        ]
        self.names = list(structure.parameters)
        self.ranges = list(structure.parameters.values())
        sizes = [scales.size[name] for name in self.names]
        guesses = [scales.location.get(name, scales.size[name]) for name in self.names]
        for piece, firsts, exact in zip(
            evidence.pieces, evidence.first_values.tolist(), evidence.exact_starts, strict=True
        ):
            for state in structure.balances:
                output = outputs.index(state) if state in outputs else None
                signed = evidence.signed.any() if output is None else evidence.signed[output]
                signed = signed or state in self._signed_hidden
                declared = structure.initial.get(state) if piece.opens_experiment else None
                first = math.nan if output is None else firsts[output]
                if not declared and output is not None and exact[output]:
                    declared = Range(first, first)
                self.ranges.append(declared or (SIGNED if signed else POSITIVE))
                if first == 0 and not signed:
                    first = evidence.smallest[output] / 2
                guesses.append(scales.size[state] if math.isnan(first) else first)
                sizes.append(scales.size[state] if signed else guesses[-1])
        # An observed state's initial value is known well enough if it is within part of its spread.
        spreads = dict(zip(outputs, evidence.spread.tolist(), strict=True))
        starts = [spreads.get(state, 0.0) / 4 for state in structure.balances] * len(evidence.pieces)
        reaches = [scales.reach.get(name, 1.0) for name in self.names] + [1.0] * len(starts)
        axes = list(map(axis, self.ranges, sizes, guesses, reaches, strict=True))
        positions, self._copied = self._lay_out()
        axes += [axes[k] for k in self._copied]
        self.ranges += [self.ranges[k] for k in self._copied]
        self.negligible = np.array([0.0] * len(self.names) + starts + [0.0] * len(self._copied))
        self.observed_start = self.negligible > 0
        unit, low, high, reach, self.centre = np.array(axes).reshape(-1, 5).T.copy()

        coupling = np.zeros((len(self.names),) * 2)
        for (name, exponent), slope in scales.coupling.items():
            coupling[self.names.index(name), self.names.index(exponent)] = slope
        pivot = (unit * np.sinh(self.centre))[: len(self.names)]
        self.free = low < high
        # Starts are drawn within the box that `axis` gives, but only the stated range limits a descent.
        self._start_box = np.array([low, high])
        ends = np.reshape(self.ranges, (-1, 2)).T
        self._ends_at_zero = (ends == 0) & self.free
        max_z = np.minimum(math.log(_MAX_MAGNITUDE) - np.log(unit), _MAX_Z)
        far_ends = np.copysign(np.maximum(max_z, np.abs(self._start_box)), ends)
        low, high = np.where(np.isinf(ends), far_ends, self._start_box)
        self.coordinates = Coordinates(unit, low, high, reach, coupling, pivot, positions)
        self.size = int(self.free.sum())
        self.groups = math.ceil(positions.shape[1] / (WIDTH - 1)) or 1

        bounds = [self._state_bounds(state, scales.size[state]) for state in structure.balances]
        self.floors, least, most = np.array(bounds).reshape(-1, 3).T.copy()
        self.leash, self.no_leash = np.array([least, most]), no_leash(len(bounds))
        self.step_cost = len(self.tape.code) + 4 * len(bounds)  # in instructions
        self.work = 0  # instructions run so far

    def _sample_rates_at_zero(self, state: str) -> np.ndarray:
        return sample_rates_at_zero(self.structure, state, self._sizes, self.evidence.distributions)

    def _check_held_delays(self) -> None:
        """Between the solver's stages, a jump can move without being noticed."""
        structure = self.structure
        for call in delays_in(structure.flattened({**structure.balances, **structure.observations}).values()):
            estimated = [name for name in names_in(call.args[1:]) if not structure.parameters[name].known]
            if estimated and set(names_in(call.args[:1])) & set(structure.inputs):
                raise ValueError(
                    f"The delay {estimated[0]!r} of a held driver cannot be estimated. Give it a value, or use "
                    "interpolation='linear'."
                )

    def _lay_out(self) -> tuple[np.ndarray, list[int]]:
        """Name the unknowns. Returns where each piece finds its values, and the parameters that the last ones copy."""
        states, pieces = self.structure.states, self.evidence.pieces
        self.unknowns = self.names + [initial_name(s, number) for number in self.evidence.piece_numbers for s in states]
        rows, copied, own = [], [], list(range(len(self.names)))
        for k, piece in enumerate(pieces):
            if k and piece.experiment != pieces[k - 1].experiment:
                for name in self.separate:
                    copied.append(self.names.index(name))
                    own[copied[-1]] = len(self.unknowns)
                    self.unknowns.append(period_name(name, piece.experiment))
            first = len(self.names) + k * len(states)
            rows.append([*own, *range(first, first + len(states))])
        return np.array(rows, np.int64), copied

    def _state_bounds(self, state: str, size: float) -> tuple[float, float, float]:
        """The solver's floor, and the ends of the leash."""
        evidence = self.evidence
        if state not in evidence.samples.outputs:
            return 1e-4 * size, -_HIDDEN_LEASH * size, _HIDDEN_LEASH * size
        output = evidence.samples.outputs.index(state)
        smallest, most = evidence.smallest[output], _LEASH * evidence.largest[output]
        always_seen = evidence.positive[output] and not evidence.censored[output]
        return 1e-2 * smallest, smallest / _LEASH if always_seen else -most, most

    def descend(self, z: np.ndarray, proportional: np.ndarray, stage: Stage) -> Optimum:
        """The nearest optimum. An unknown that proves sensitive far below its unit is searched in a smaller one."""
        if not stage.rescales:
            return self._minimize_rescaled(z, proportional, stage, None)
        factors = self._probe_unit_factors(z, proportional, stage)
        optimum = self._minimize_rescaled(z, proportional, stage, factors)
        while stage.max_passes > 1 and (required := self._find_unit_factors(optimum)) is not None:
            if factors is not None and (required > factors / _MIN_REFINEMENT).all():
                break
            factors = required if factors is None else np.minimum(factors, required)
            refined = self._minimize_rescaled(optimum.z, proportional, stage, factors)
            optimum = (refined if refined.found else optimum)._replace(steps=optimum.steps + refined.steps)
        return optimum

    def _probe_unit_factors(self, z: np.ndarray, proportional: np.ndarray, stage: Stage) -> np.ndarray | None:
        """For a start with values that are too small for the problem's own units."""
        if not has_value_below(z, max(stage.tiny_z, _BELOW_FLOOR_Z)):
            return None
        limits = np.where(self._ends_at_zero.any(axis=0), _BELOW_FLOOR_Z, stage.tiny_z)
        unresolved = self.free & (np.abs(z) < limits) & (z != 0)
        if not unresolved.any():
            return None
        factors = np.where(unresolved, np.abs(z).clip(MIN_FACTOR), 1.0)
        return self._find_unit_factors(self._minimize_rescaled(z, proportional, stage._replace(max_passes=1), factors))

    def _find_unit_factors(self, optimum: Optimum) -> np.ndarray | None:
        """None if every unit is adequate."""
        if not has_value_below(optimum.z, LINEAR_Z):
            return None
        factors = compute_unit_factors(optimum.z, self._compute_sensitivities(optimum))
        return factors if factors.min() < 1 else None

    def _compute_sensitivities(self, optimum: Optimum) -> np.ndarray:
        """The root mean square change of the outputs per unit of z, as a fraction of their spread."""
        counts, squares = optimum.sums[COUNT].sum(), optimum.information.diagonal()
        return np.sqrt(squares * (min(self.relative_noise(optimum) + optimum.resolution, 1.0) ** 2 / max(counts, 1.0)))

    def _minimize_rescaled(
        self, z: np.ndarray, proportional: np.ndarray, stage: Stage, factors: np.ndarray | None
    ) -> Optimum:
        """In units that are multiplied by `factors`. The start and the result are in the problem's own."""
        if factors is None:
            return self._minimize(z, proportional, stage, self.coordinates, self.floors)
        coordinates = rescale_coordinates(self.coordinates, factors, self._ends_at_zero)
        floors = rescale_solver_floors(self.floors, factors)
        optimum = self._minimize(rescale_point(z, factors), proportional, stage, coordinates, floors)
        return optimum._replace(
            z=rescale_point(optimum.z, 1 / factors),
            information=restore_information(optimum.information, optimum.z, factors),
        )

    def _minimize(
        self, z: np.ndarray, proportional: np.ndarray, stage: Stage, coordinates: Coordinates, floors: np.ndarray
    ) -> Optimum:
        check_cancelled()
        evidence = self.evidence
        schedule = evidence.exact if stage.exact else evidence.sketch
        tolerance = max(stage.tolerance * evidence.least_contrast, 1e-12)
        usual_steps = (100 + 2 * len(schedule.times)) * max(1e-3 / tolerance, 1.0) ** 0.25 * self.groups
        least_variance = (
            np.maximum(stage.resolution, evidence.least_resolution) * evidence.residual_scale(proportional)
        ) ** 2
        thinning, constant = 1 if stage.exact else evidence.thinning, evidence.deviance(0.0, proportional)
        status, cost, z, information, sums, steps, residuals = descend(
            self.tape,
            schedule,
            Control(
                tolerance,
                floors,
                int(_HARDEST_RUN * usual_steps),
                stage.pull,
                self.leash if stage.leashed else self.no_leash,
                False,
                stage.is_strict,
            ),
            coordinates,
            Goal(
                proportional,
                evidence.softening,
                least_variance,
                evidence.limits,
                float(stage.horizon),
                stage.threshold,
                (stage.cutoff - constant) / thinning,
                stage.max_passes,
                int(stage.max_passes * usual_steps),
            ),
            np.minimum(np.maximum(z, coordinates.low), coordinates.high),
        )
        cost *= evidence.detected / max(float(sums[COUNT].sum()), 1.0)
        deviance = cost + constant
        self.work += steps * self.step_cost
        return Optimum(
            status, deviance, z, proportional, information, sums, steps, residuals, deviance, stage.resolution
        )

    def memory(self, optimum: Optimum) -> float:
        """How many samples are worth one independent one."""
        evidence = self.evidence
        thinned = len(optimum.residuals) < evidence.observations
        outputs = np.nonzero(~np.isnan((evidence.sketch if thinned else evidence.exact).observed))[1]
        if len(outputs) != len(optimum.residuals):
            return 1.0
        # What is left of an exact fit is the solver's error, which is smooth but says nothing.
        noisy = optimum.noise > _EXACT * evidence.residual_scale(optimum.proportional)
        found = memory([optimum.residuals[outputs == k] * flag for k, flag in enumerate(noisy)], self.size)
        return found * evidence.thinning if thinned and found > 1 else found

    def r2(self, optimum: Optimum) -> np.ndarray:
        """Of each output."""
        evidence = self.evidence
        if not optimum.found:
            return np.full(len(evidence.counts), -math.inf)
        thinning = evidence.observations / len(optimum.residuals)
        return 1 - thinning * optimum.raw_squares / (evidence.counts * evidence.spread**2)

    def relative_noise(self, optimum: Optimum) -> float:
        """The residuals of the best-fitted output, as a share of its spread."""
        return float((optimum.noise / self.evidence.residual_scale(optimum.proportional)).min())

    @property
    def shortfall(self) -> str:
        """Why the record cannot determine so many unknowns, or nothing if it might."""
        observations, unknowns = self.evidence.observations, self.size
        return (
            ""
            if observations > unknowns
            else f"{counted(observations, 'observation')} for {counted(unknowns, 'unknown')}"
        )

    def holding(self, name: str, value: float) -> Problem:
        """The same, with one of the `unknowns` fixed."""
        held, place, coordinates = copy.copy(self), self.unknowns.index(name), self.coordinates
        low, high, coupling = coordinates.low.copy(), coordinates.high.copy(), coordinates.coupling.copy()
        low[place] = high[place] = math.asinh(value / coordinates.unit[place])
        coupling[place : place + 1] = 0.0  # or its unit would move with an exponent
        held.coordinates, held.free = coordinates._replace(low=low, high=high, coupling=coupling), low < high
        held.size, held._ends_at_zero = int(held.free.sum()), self._ends_at_zero & held.free
        return held

    def at_lower_bound(self, z: np.ndarray) -> np.ndarray:
        return self.free & (z < self._start_box[0] + _NEAR_BOUND * self.coordinates.reach)

    def at_upper_bound(self, z: np.ndarray) -> np.ndarray:
        return self.free & (z > self._start_box[1] - _NEAR_BOUND * self.coordinates.reach)

    def find_active_bounds(self, optimum: Optimum) -> tuple[np.ndarray, np.ndarray]:
        """Which unknowns are at the lower end of their range, and which at the upper.

        A value is at zero or at infinity only if its order of magnitude no longer affects the outputs.
        """
        z, ends = optimum.z, np.reshape(self.ranges, (-1, 2)).T
        sensitivities = self._compute_sensitivities(optimum)
        effective = (np.abs(np.tanh(z)) * sensitivities > _MIN_EFFECT) & ~find_degenerate(z, sensitivities)
        interior = (self.coordinates.low < z) & (z < self.coordinates.high)
        inactive = effective & ((np.isinf(ends) & interior) | (self._ends_at_zero & self.find_rescaled(optimum)))
        return self.at_lower_bound(z) & ~inactive[0], self.at_upper_bound(z) & ~inactive[1]

    def find_rescaled(self, optimum: Optimum) -> np.ndarray:
        """Which unknowns act on the outputs from far below their unit."""
        factors = self._find_unit_factors(optimum)
        return np.zeros(len(optimum.z), bool) if factors is None else factors < 1

    def infer_initial_ranges(self, optimum: Optimum) -> dict[str, Range]:
        """For the states whose sign follows from the equations, and not from that of the observations.

        A tiny inoculum is positive even if noise makes some observations negative.
        """
        ranges, rescaled = dict.fromkeys(self._signed_hidden, SIGNED), self.find_rescaled(optimum)
        for state, indices in zip(self.structure.states, self.initial_indices.T, strict=True):
            tiny = state not in self.structure.initial and rescaled[indices].any() and (optimum.z[indices] > 0).all()
            if tiny and not self._sample_rates_at_zero(state).any():
                ranges[state] = POSITIVE
        return ranges

    def infer_ranges(self, optimum: Optimum) -> np.ndarray:
        """A row (low, high) for each unknown, with `infer_initial_ranges` applied."""
        ranges = np.reshape(self.ranges, (-1, 2))
        for state, limits in self.infer_initial_ranges(optimum).items():
            ranges[self.initial_indices[:, self.structure.states.index(state)]] = limits
        return ranges

    @property
    def initial_indices(self) -> np.ndarray:
        """By piece and state, the index of the initial value among the unknowns."""
        return self.coordinates.positions[:, len(self.names) :]

    @property
    def state_sizes(self) -> np.ndarray:
        return np.array([self._sizes[state] for state in self.structure.states])

    def clip(self, z: np.ndarray) -> np.ndarray:
        """To the stated ranges. Zero itself is replaced by a small value, since a formula may divide by it."""
        low, high = self.coordinates.low, self.coordinates.high
        inside_floor = (self._ends_at_zero[0] & (z > 0) & (z < low)) | (self._ends_at_zero[1] & (z < 0) & (z > high))
        return np.where(inside_floor, z, np.minimum(np.maximum(z, low), high))

    def values(self, z: np.ndarray) -> np.ndarray:
        """Of the `unknowns`."""
        low, high = np.reshape(self.ranges, (-1, 2)).T
        return np.clip(decode(self.coordinates, z), low, high)

    def named_values(self, z: np.ndarray) -> dict[str, float]:
        return dict(zip(self.unknowns, self.values(z).tolist(), strict=True))

    def point(self, values: Mapping[str, float], initial: Mapping[str, float] | None = None) -> np.ndarray:
        """The centre, moved to the `values` of any unknowns. `initial` is by state, for every piece."""
        z, unit = self.centre.copy(), self.coordinates.unit
        defaults: list[float | None] = [None] * len(self.names)
        defaults += [(initial or {}).get(state) for state in self.structure.balances] * len(self.evidence.pieces)
        defaults += [values.get(self.names[k]) for k in self._copied]
        given = list(map(values.get, self.unknowns, defaults, strict=True))
        known = [position for position, value in enumerate(given) if value is not None]
        wanted = np.array([given[position] for position in known], float)
        z[known] = np.arcsinh(wanted / unit[known])
        if self.coordinates.coupling.any():
            z = self.clip(z)
            shifted_unit = decode(self.coordinates, z)[known] / np.sinh(np.where(z == 0, 1.0, z))[known]
            z[known] = np.arcsinh(wanted / np.where(shifted_unit == 0, unit[known], shifted_unit))
        return self.clip(z)
