"""Forecasts of models with time-variable parameters, which the filter goes on estimating."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...core._records import Record
from ...core._samples import Samples
from ..engine._kalman import VAGUE, System
from ..recursive._blocks import Block, Schedule, assemble, noise_block, repeated, stepped_ahead
from ..recursive._filtering import Moments, filtered, predictions
from ..transfer._sampling import required_step
from ..varying._layout import Layout
from ..varying._model import VaryingModel
from ..varying._tuning import smoothed
from ._linear import LinearFilter, Run, Setup, smoothed_states
from ._transfer import foresight_of, recall_of

_UNKNOWN = 1e-3 * VAGUE


class VaryingFilter(LinearFilter):
    """A transfer function is linearised about its last coefficients, which is exact if only its numerator varies."""

    def __init__(self, model: VaryingModel, record: Record, noisy: bool) -> None:
        terms = model.latest_terms
        self._model, self.noisy, self.outputs, self.variables = model, noisy, model.outputs, model.outputs
        self.recall = terms.clock.step * (1.5 * max((lag for _, lag in terms.lagged), default=0) + 1)
        self.foresight = min((lag for name, lag in terms.lagged if name != terms.output), default=math.inf)
        if terms.transfer:
            self.recall, self.foresight = recall_of(terms.transfer.parts), foresight_of(terms.transfer.parts, record)

    def read(self, record: Record) -> Samples:
        return self._model.latest_terms.read(record)

    def _layout(self, stretch: Samples) -> Layout:
        terms = self._model.latest_terms
        stepped = any(lag for _, lag in terms.lagged) and len(stretch.index) > 1
        if stepped and not math.isclose(step := required_step(stretch), terms.clock.step, rel_tol=0.05):
            raise ValueError(f"The model's time step is {terms.clock.step:g}, but the record's is {step:g}.")
        return Layout(terms, stretch)

    def setups(self, stretch: Samples) -> list[Setup]:
        layout = self._layout(stretch)
        return [self._setup(layout, layout.system(self._model.tuning))]

    def _setup(self, layout: Layout, system: System) -> Setup:
        offset = np.where(layout.known, layout.offset, np.nan)
        if any(self._model.noise.order):
            system = stepped_ahead(system, noise_block(self._model.noise), layout.noise_steps[1])
        return Setup(system, layout.y, offset, layout.signal(system), self._model.sigma**2)

    def smooth(self, stretch: Samples) -> np.ndarray:
        layout, tuning = self._layout(stretch), self._model.tuning
        system = smoothed(layout, tuning).system if layout.plant else layout.system(tuning)
        return self._smoothed(self._setup(layout, system))[:, :, None]

    def describe(self) -> list[str]:
        return [f"Kalman filter. Noise: {self._model.noise}, with a standard deviation of {self._model.sigma:.3g}."]


class FeedbackFilter(VaryingFilter):
    """For a model with past outputs among its terms. One filter gives the parameters, and another the output."""

    def _ahead(self, run: Run, leads: Sequence[int]) -> Iterator[np.ndarray]:
        layout, system, (means, covariances) = self._layout(run.stretch), run.setup.system, run.states[0]
        for lead in leads:
            origins = (np.arange(len(layout.y)) + 1 - run.first - lead).clip(0)
            shock = system.shocks[-1] * system.ratios[:, None]
            move, added = (part[0] for part in repeated(system.moves[-1], shock, np.array([lead])))
            move, added = move[layout.firsts], added[np.ix_(layout.firsts, layout.firsts)]
            paths = Moments(means[origins] @ move.T, move @ covariances[origins] @ move.T + added)
            paths.means[origins == 0] = np.nan
            layers = []
            for setup in self._autoregressions(layout, paths):
                centre, variance = next(predictions(setup.system, [filtered(setup.system, setup.y)], [lead]))
                layers.append([centre[0] + setup.offset, variance * setup.variance])
            yield _combined(np.array(layers))[:, run.first :]

    def smooth(self, stretch: Samples) -> np.ndarray:
        layout = self._layout(stretch)
        means, covariances = smoothed_states(layout.system(self._model.tuning), layout.y)
        paths, layers = Moments(means[:, layout.firsts], covariances[:, layout.firsts][:, :, layout.firsts]), []
        for setup in self._autoregressions(layout, paths):
            centre, variance = smoothed_states(setup.system, setup.y).along(setup.system.design)
            layers.append([centre + setup.offset, variance * setup.variance])
        return _combined(np.array(layers))[:, :, None]

    def _autoregressions(self, layout: Layout, paths: Moments) -> Iterator[Setup]:
        """With the parameters at their means, and then moved by each of their independent errors."""
        terms, model, count = layout.terms, self._model, len(layout.firsts)
        places = [list(terms.parameters).index(name) for name in terms.feedback]
        others, n = np.delete(terms.regressors(layout.samples), places, axis=1), len(places)
        variances = np.einsum("tii->ti", paths.covariances)
        known = (variances < _UNKNOWN / 10).all(axis=1) & ~np.isnan(np.hstack([others, paths.means])).any(axis=1)
        jitter = (1e-10 * variances.max(axis=1)[:, None, None] + 1e-300) * np.eye(count)
        roots = np.linalg.cholesky(np.where(known[:, None, None], paths.covariances + jitter, np.eye(count)))
        lags = Block(
            np.eye(n + 1, k=-1) * (np.arange(n + 1) < n)[:, None], np.zeros((n + 1,) * 2), np.zeros((n + 1,) * 2), 0
        )
        schedule = Schedule.of(np.ones(len(known) - 1, np.int64))
        plain = assemble([(lags, 0), (noise_block(model.noise), 0)], schedule, [0.0, 1.0], 0.0)
        plain.mean[n] = plain.moves[:, n, n] = 1.0
        shocks = plain.shocks[plain.kinds]
        shocks[0, range(n), range(n)], shocks[1:, 0, 0] = _UNKNOWN, _UNKNOWN * (~known & np.isnan(layout.observed))[:-1]
        for change in (0.0, *np.moveaxis(roots, 2, 0)):
            values = (paths.means + model.sigma * change) / layout.scales
            design, moves = plain.design.copy(), plain.moves[plain.kinds]
            constant = np.einsum("ti,ti->t", np.delete(values, places, axis=1), others)
            design[known, : n + 1] = np.column_stack([values[:, places], constant])[known]
            moves[1:, 0] = design[:-1]
            system = plain._replace(moves=moves, shocks=shocks, kinds=np.arange(len(known)), design=design)
            yield Setup(system, layout.observed.copy(), np.where(known, 0.0, np.nan), design, model.sigma**2)


def _combined(layers: np.ndarray) -> np.ndarray:
    """From means and variances by (set of parameters, layer, row), the first's mean and the whole deviation."""
    (mean, variance), moved = layers[0], layers[1:, 0]
    return np.array([mean, np.sqrt(variance + ((moved - mean) ** 2).sum(axis=0))])
