"""What is known of a model's variables before any is observed, and the scales on which they are corrected."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ...core._ode import Model
from ...core._samples import Samples
from ...core._scores import softening
from ...core._start import Rule
from ..recursive._blocks import usual_span

_BOUND = 1e6  # times the largest value, beyond which a member has blown up


class Prior:
    """Where errors are proportional, a variable's scale is arcsinh(x/soft): logarithmic, yet able to reach zero.

    `samples` is the record that the model's errors are learnt from.
    """

    def __init__(self, model: Model, samples: Samples, measured: bool, initial: Mapping[str, float]) -> None:
        self.structure, self.states, self._model, self._initial = model.structure, len(model.states), model, initial
        self._samples, self._measured, names = samples, measured, model.structure.variables
        run = model.segments if measured else model._run(samples, initial, None).mean
        self._run, self.outputs = run.dropna().to_numpy(), samples.outputs
        self.places, observed = [names.index(name) for name in samples.outputs], samples.observed
        pools = list(self._run.T)
        for place, column in zip(self.places, observed.T, strict=True):
            pools[place] = column[~np.isnan(column)] if np.isfinite(column).sum() > 1 else pools[place]
        errors, limits = (model.fit.errors, model.fit.limits) if measured and model.fit else ({}, {})
        relative = bool(errors) and "additive" not in errors.values()
        self._soft = np.zeros(len(names))
        for place, (name, pool) in enumerate(zip(names, pools, strict=True)):
            if errors[name] != "additive" if name in errors else relative and pool.min() > 0:
                self._soft[place] = softening(pool) or limits.get(name, 0.0) / 10 or 1e-3 * pool[pool > 0].min()
        self._logged = self._soft > 0
        self._divisors = np.where(self._logged, self._soft, 1.0)
        self._least = np.where(
            [min(own.min(), pool.min()) >= 0 for own, pool in zip(self._run.T, pools, strict=True)], 0, -np.inf
        )
        sizes = np.array(
            [max(np.abs(own).max(), np.abs(pool).max()) or 1.0 for own, pool in zip(self._run.T, pools, strict=True)]
        )
        self.floors = np.where(self._logged, self._soft, 1e-4 * sizes)[: self.states]
        self.bound = _BOUND * sizes.max()
        self.spreads = np.array([self._scaled_as(place, pool).std() for place, pool in enumerate(pools)])
        self.spreads = np.maximum(self.spreads, np.where(self._logged, 1e-3, 1e-3 * sizes))
        self.limits = [
            self._scaled_as(p, limits.get(name, -np.inf)) for p, name in zip(self.places, self.outputs, strict=True)
        ]
        spans = [np.diff(piece.times[~np.isnan(piece.outputs).all(axis=1)]) for piece in samples.pieces]
        self.spacing = usual_span(np.concatenate(spans))

    def _scaled_as(self, place: int, values: np.ndarray | float) -> np.ndarray:
        return np.arcsinh(values / self._soft[place]) if self._logged[place] else np.asarray(values)

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """For the variables, or the first so many of them, along the last axis."""
        logged = self._logged[: values.shape[-1]]
        return (
            np.where(logged, np.arcsinh(values / self._divisors[: len(logged)]), values)
            if logged.any()
            else values.copy()
        )

    def unscaled(self, values: np.ndarray) -> np.ndarray:
        logged = self._logged[: values.shape[-1]]
        if not logged.any():
            return values
        return np.where(logged, np.sinh(values.clip(-700, 700)) * self._soft[: len(logged)], values)

    def as_states(self, values: np.ndarray) -> np.ndarray:
        """A state that was never negative is kept so."""
        return np.maximum(self.unscaled(values), self._least[: self.states])

    def is_relative(self, place: int) -> bool:
        return bool(self._logged[place])

    def observations(self, stretch: Samples) -> np.ndarray:
        """By (row, output). All values under a detection limit are alike."""
        columns = zip(self.places, stretch.pieces[0].outputs.T, self.limits, strict=True)
        return np.array([np.maximum(self._scaled_as(place, own), limit) for place, own, limit in columns]).T

    def typical(self, size: int, random: np.random.Generator) -> np.ndarray:
        """States that the model has passed through."""
        return self._run[random.integers(len(self._run), size=size), : self.states]

    def members(self, stretch: Samples, size: int, seed: int) -> tuple[np.ndarray, frozenset[int]]:
        """Parameters and first states; and the outputs of which the first observation is all that will be known."""
        model, (piece,), first = self._model, stretch.pieces, self._samples.pieces[0]
        draws, random = (
            model.draw(size, seed=seed) if self._measured else pd.DataFrame(),
            np.random.default_rng([seed, 2]),
        )
        parameters = [
            draws[name] if name in draws else np.full(size, value) for name, value in model.parameters.items()
        ]
        states, (start,) = self.typical(size, random), model._choose_starts(stretch, {}, 0)
        is_fitted = start.rule is Rule.FITTED and self._measured
        if is_fitted:
            first_row = stretch.alone(piece.part(0, 1))
            runs = model._run_from(first_row, [replace(start, piece=first_row.pieces[0])], {}, draws)
            # A fit that starts at a late first observation says nothing of the first row.
            is_fitted = bool(np.isfinite(fitted := runs.members[:, 0, : self.states]).all())
            states = fitted.copy() if is_fitted else states
        for place, name in enumerate(model.states):
            if name in self._initial:
                states[:, place] = self._initial[name]
            elif not is_fitted and name in model.structure.initial and piece.times[0] == first.times[0]:
                states[:, place] = self._run[0, place]
        known = {*self._initial, *(model.states if is_fitted else ())}
        unseen = frozenset(k for k, name in enumerate(self.outputs) if name in model.states and name not in known)
        return np.column_stack([*parameters, states]), unseen
