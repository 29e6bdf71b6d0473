"""A model whose parameters change with time."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from ...core._bands import NormalBands
from ...core._display import Block, Displayed
from ...core._frozen import Values
from ...core._records import frame_from_dict, frame_to_dict
from ...core._saving import checked_kind, stamped
from ...core._task import as_numbers
from ...core._units import with_units
from ..engine._kalman import VAGUE
from ..recursive._filtering import Moments, filtered
from ..transfer._dynamics import Dynamics
from ..transfer._noise import Noise
from ._derived import quantities
from ._layout import Layout, Tuning
from ._terms import Terms
from ._tuning import Smoothed, p_values, smoothed

LEVEL_OF_TEST = 0.01


class VaryingModel(Displayed):
    """What `track` gives: each parameter's path through time, with its error. Tables are in order of time."""

    KIND = "varying"

    measured = True
    columns: Mapping[str, str] = Values({})
    layout: Layout
    tuning: Tuning
    given: tuple[str, ...]  # the terms whose ratios were not estimated
    _smoothed: Smoothed

    def __init__(self, layout: Layout, tuning: Tuning, given: Sequence[str] = ()) -> None:
        tuning = tuning._replace(ratios={term: tuning.ratios.get(term, 0.0) for term in layout.groups})
        vars(self).update(layout=layout, tuning=tuning, given=tuple(given), _smoothed=smoothed(layout, tuning))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A model cannot be changed. Make a new one.")

    def __reduce__(self) -> tuple[Any, ...]:
        return VaryingModel.from_dict, (self.to_dict(),)

    @cached_property
    def terms(self) -> Terms:
        return dataclasses.replace(self.layout.terms, scales=tuple(self.layout.scales.tolist()))

    @cached_property
    def latest_terms(self) -> Terms:
        """With any transfer function at its last coefficients, if those are stable, so that forecasts start near."""
        terms, plant = self.terms, self.layout.plant
        if not (terms.transfer and plant):
            return terms
        parts, last = terms.transfer.parts, self.parameters[list(terms.coefficients)].to_numpy()[-1]
        old = parts.dynamics
        a, *b = (own[::-1].copy() for own in np.split(last, np.cumsum([old.n, *map(len, old.b)])[:-1]))
        new = Dynamics(a, tuple(b), old.delays, old.dt, float(old.dt is None))
        if old.integrates or not (new.rates.real < 0).all():
            return terms
        level = plant.level + sum(new.gain(position) * point for position, point in enumerate(parts.point))
        return dataclasses.replace(
            terms, transfer=terms.transfer.of(dataclasses.replace(parts, dynamics=new, level=level))
        )

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.terms.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        return (self.terms.output,)

    @property
    def training(self) -> pd.DataFrame:
        return self.layout.samples.as_given({})[0]

    @property
    def units(self) -> Mapping[str, str]:
        return self.layout.samples.units

    @cached_property
    def index(self) -> pd.Index:
        index = self.layout.samples.index
        return index if index.is_monotonic_increasing else index[self.layout.samples.pieces[0].rows]

    def bands(self, *, filtered_only: bool = False) -> NormalBands:
        """Of the parameters, and of what follows from them. `filtered_only` uses no row after the one estimated."""
        return self._recursive if filtered_only else self._paths

    def _bands(self, states: Moments) -> NormalBands:
        names, means, variances = quantities(self.layout, states)
        return NormalBands(means, np.sqrt(variances.clip(0)) * self.sigma, self.index, names)

    @cached_property
    def _paths(self) -> NormalBands:
        return self._bands(self._smoothed.states)

    @cached_property
    def _recursive(self) -> NormalBands:
        means, covariances = (part[1:] for part in filtered(self._smoothed.system, self.layout.y))
        vague = np.einsum("tii->ti", covariances) > 1e-4 * VAGUE
        covariances[vague] = means[vague] = np.nan
        return self._bands(Moments(means, covariances))

    @property
    def parameters(self) -> pd.DataFrame:
        """The smoothed paths, then any slopes, amplitudes, gains and time constants."""
        return self._paths.mean

    @property
    def standard_errors(self) -> pd.DataFrame:
        return self._paths.std

    @property
    def recursive(self) -> pd.DataFrame:
        """`parameters`, as estimated from the rows up to each. NaN until those can determine them."""
        return self._recursive.mean

    @cached_property
    def signal(self) -> NormalBands:
        """The output without its noise."""
        layout, (system, _, states) = self.layout, self._smoothed
        mean, variance = states.along(layout.signal(system))
        mean = np.where(layout.known, mean + layout.offset, np.nan)
        return NormalBands(mean[:, None], np.sqrt(variance)[:, None] * self.sigma, self.index, self.outputs)

    @property
    def fitted(self) -> pd.DataFrame:
        return self.signal.mean

    @property
    def observed(self) -> pd.DataFrame:
        return pd.DataFrame(self.layout.observed.copy(), self.index, list(self.outputs))

    @property
    def residuals(self) -> pd.DataFrame:
        return self.observed - self.fitted

    @property
    def components(self) -> pd.DataFrame:
        """Each term's part of `fitted`. A transfer function's coefficients make one part, the "response"."""
        layout, terms, paths = self.layout, self.terms, self._paths.centres
        parts = {term: np.zeros(len(paths)) for term in terms.walks if term not in terms.coefficients}
        for k, term in enumerate(terms.parameters.values()):
            if term in parts:
                factor = 1.0 if term == terms.level else np.where(layout.known, layout.regressors[:, k], np.nan)
                parts[term] += paths[:, k] * factor * layout.scales[k]
        if terms.transfer:
            parts["response"] = self.signal.centres[:, 0] - sum(parts.values())
        return pd.DataFrame(parts, self.index)

    @property
    def sigma(self) -> float:
        """The standard deviation of the noise."""
        return math.sqrt(self._smoothed.fit.variance)

    @property
    def noise(self) -> Noise:
        return self.tuning.noise

    @property
    def nvr(self) -> Values[float]:
        """For each term, the variance of its walk's shock in one step, over that of the noise."""
        scales = dict(zip(self.terms.parameters.values(), self.terms.scales, strict=True))
        return Values({term: ratio / scales[term] ** 2 for term, ratio in self.tuning.ratios.items()})

    @property
    def log_likelihood(self) -> float:
        """The exact diffuse one, which can compare models only if they have the same terms, walks and breaks."""
        scales = np.repeat(self.layout.scales, np.diff([*self.layout.firsts, self.layout.size]))
        return -self._smoothed.fit.deviance() / 2 - float(np.log(scales[self._smoothed.system.births[:, 1]]).sum())

    @cached_property
    def p_values(self) -> Values[float]:
        """For each term that may change, the chance of so much change if it were constant."""
        return Values(p_values(self.layout, self.tuning, {term: self.tuning.ratios[term] for term in self.given}))

    @property
    def varies(self) -> Values[bool]:
        """Whether each of `p_values` is below 0.01."""
        return Values({term: p < LEVEL_OF_TEST for term, p in self.p_values.items()})

    @property
    def jumps(self) -> pd.DataFrame:
        """At each stated break, each parameter's jump and its standard error."""
        layout, names = self.layout, list(self.terms.parameters)
        values, root = self._smoothed.fit.unknowns()
        rows = []
        for k, (row, state) in enumerate(layout.jumps, len(values) - len(layout.jumps)):
            place = layout.firsts.index(state)
            sizes = np.array([values[k], np.linalg.norm(root[k]) * self.sigma]) / layout.scales[place]
            rows.append((self.index[row], names[place], *sizes))
        return pd.DataFrame(rows, columns=["time", "parameter", "jump", "std_error"]).set_index(["time", "parameter"])

    def plot(self) -> Figure:
        """The fit, and under it each term's path with a 95% band."""
        from ._plots import plot_paths

        return plot_paths(self)

    def _blocks(self) -> list[Block]:
        from ._describing import blocks

        return blocks(self)

    def to_dict(self) -> dict[str, Any]:
        ratios, persistence, noise = self.tuning
        content = {
            "terms": self.terms.to_dict(),
            "record": frame_to_dict(self.layout.samples.frames[0]),
            "ratios": ratios,
            "persistence": persistence,
            "noise": {"ar": noise.ar, "ma": noise.ma},
            "given": self.given,
            **({"units": self.units} if self.units else {}),
        }
        return stamped(self.KIND, content)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> VaryingModel:
        checked_kind(saved, cls.KIND)
        terms, noise = Terms.from_dict(saved["terms"]), Noise(tuple(saved["noise"]["ar"]), tuple(saved["noise"]["ma"]))
        tuning = Tuning(as_numbers("ratios", saved["ratios"]), as_numbers("persistence", saved["persistence"]), noise)
        record = with_units(frame_from_dict(saved["record"]), saved.get("units", {}))
        return cls(Layout(terms, terms.read(record)), tuning, saved["given"])
