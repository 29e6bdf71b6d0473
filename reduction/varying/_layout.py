"""A model with time-variable parameters on one record, as a system for the Kalman filter."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core._samples import Samples
from ..engine._kalman import System
from ..recursive._blocks import CONSTANT, RANDOM, Schedule, assemble, noise_block, noise_counts, walk_block
from ..recursive._likelihood import Group, with_ratios
from ..transfer._noise import WHITE, Noise
from ._plant import Plant
from ._terms import Terms


class Tuning(NamedTuple):
    """What the likelihood decides."""

    ratios: Mapping[str, float]  # by term, for scaled regressors
    persistence: Mapping[str, float]  # of each smoothed walk's slope
    noise: Noise = WHITE


class Layout:
    """The states are each parameter's walk, then any plant, then any coloured noise."""

    def __init__(self, terms: Terms, samples: Samples) -> None:
        self.terms, self.samples = terms, samples
        self.times, self.observed = samples.pieces[0].times, samples.pieces[0].outputs[:, 0]
        self.plant = Plant(terms, samples) if terms.transfer else None
        regressors = terms.regressors(samples)
        self.known = ~np.isnan(regressors).any(axis=1)
        self.known[: self.plant.opening if self.plant else 0] = False
        self.offset = self.plant.offset if self.plant else 0.0
        self.y = np.where(self.known, self.observed - self.offset, np.nan)
        regressors[~self.known] = 0.0
        sizes = regressors + self.plant.regressors if self.plant else regressors
        self.scales = np.array(terms.scales or np.sqrt(np.einsum("ti,ti->i", sizes, sizes) / len(sizes)))
        self.scales[self.scales == 0] = 1.0
        self.regressors = regressors / self.scales
        widths = [1 if terms.walks[term] in (CONSTANT, RANDOM) else 2 for term in terms.parameters.values()]
        self.firsts = [sum(widths[:k]) for k in range(len(widths))]
        self.size, self._resolution = sum(widths), 1e-12 * float(np.fmax.reduce(np.abs(self.observed), initial=0.0))
        self.groups = {term: Group([], 1) for term in terms.walks}
        for term, first, width in zip(terms.parameters.values(), self.firsts, widths, strict=True):
            self.groups[term] = Group([*self.groups[term].states, *range(first, first + width)], width)

    @cached_property
    def _white_schedule(self) -> Schedule:
        return Schedule.of(self.terms.clock.counts(self.times))

    @cached_property
    def noise_steps(self) -> tuple[np.ndarray, np.ndarray]:
        return noise_counts(self.times, ~np.isnan(self.y), self.terms.clock.spacing)

    @cached_property
    def _coloured_schedule(self) -> Schedule:
        return Schedule.of(self.terms.clock.counts(self.times), self.noise_steps[0])

    @cached_property
    def jumps(self) -> list[tuple[int, int]]:
        """The row and state of each that a stated break allows."""
        return sorted(
            (int(np.searchsorted(self.times, time)), first)
            for first, term in zip(self.firsts, self.terms.parameters.values(), strict=True)
            for time in self.terms.breaks.get(term, ())
            if self.times[0] < time <= self.times[-1]
        )

    def system(self, tuning: Tuning) -> System:
        terms, coloured = self.terms, any(tuning.noise.order)
        walks = [
            walk_block(terms.walks[term], terms.clock.ticks, tuning.persistence.get(term, 1.0))
            for term in terms.parameters.values()
        ]
        blocks, weights = [(walk, 0) for walk in walks], list(self.regressors.T)
        if self.plant:
            blocks, weights = [*blocks, (self.plant.block, 0)], [*weights, 0.0]
        if coloured:
            blocks, weights = [*blocks, (noise_block(tuning.noise), 1)], [*weights, 1.0]
        system = assemble(
            blocks, self._coloured_schedule if coloured else self._white_schedule, weights, 1.0 - coloured
        )
        if self.jumps:
            system = system._replace(births=np.vstack([system.births, self.jumps]))
        if self.plant:
            system = self.plant.joined(system, self.firsts, self.scales, self.size)
        system = system._replace(resolution=self._resolution)
        return with_ratios(system, list(self.groups.values()), [tuning.ratios.get(term, 0.0) for term in self.groups])

    def signal(self, system: System) -> np.ndarray:
        """The design, without the noise."""
        return system.design * (np.arange(len(system.mean)) < self.size + (self.plant.size if self.plant else 0))

    def owner(self, state: int) -> str:
        return next(term for term, group in self.groups.items() if state in group.states)
