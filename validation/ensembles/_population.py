"""All that is uncertain, and members drawn from it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core._messages import FitError, as_names, check_option
from ...core._model import BaseModel
from ...core._ranking import Ranking
from ._distributions import Quantiles
from ._posterior import fitted_draws

STRUCTURE, PARAMETERS, INITIAL, DRIVERS = SOURCES = ("structure", "parameters", "initial", "drivers")
CHANCE = "chance"

_MOST_MODELS = 30
_WEIGHT_KEPT = 0.99


def read_sources(vary: Sequence[str] | None) -> tuple[str, ...]:
    names = SOURCES if vary is None else as_names(vary)
    for name in names:
        check_option("vary", name, SOURCES)
    return names


def weighted_models(subject: Any, vary: Sequence[str]) -> list[tuple[Any, float]]:
    """A ranking's by their posterior weights, and a list's equally."""
    if isinstance(subject, list) and subject and not isinstance(subject[0], np.ndarray | list):
        return [(own, 1 / len(subject)) for own in subject] if STRUCTURE in vary else [(subject[0], 1.0)]
    if not isinstance(subject, Ranking):
        return [(subject, 1.0)]
    best, table = subject.best, subject.table
    score = next((table[key].to_numpy() for key in ("qbic", "bic") if key in table), None)
    if STRUCTURE not in vary or not best.measured or (score is None and "weight" not in table):
        return [(best, 1.0)]
    weights = table["weight"].to_numpy() if "weight" in table else np.exp((score.min() - score) / 2)  # type: ignore[union-attr]
    if not weights.sum() > 0:
        raise FitError("None of these models has any weight. Pass one of them, or a list for equal weights.")
    order = np.argsort(-weights, kind="stable")
    kept = order[: min(int(np.searchsorted(weights[order].cumsum(), _WEIGHT_KEPT * weights.sum())) + 1, _MOST_MODELS)]
    return [(subject[int(k)], float(weights[k] / weights[kept].sum())) for k in np.sort(kept)]


class Seeds(NamedTuple):
    """A stream of random numbers for each source, so that one can be drawn again while the rest stay."""

    seed: int
    chunk: int = 0
    redrawn: str = ""

    def of(self, source: str, model: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.chunk, model, int(source == self.redrawn), *source.encode()])


def allotted(weights: Sequence[float], size: int, random: np.random.Generator) -> np.ndarray:
    """How many members each model gets: its share, rounded up or down at random."""
    edges = np.floor(np.cumsum([0, *weights]) / np.sum(weights) * size + random.random()).clip(0, size)
    edges[0], edges[-1] = 0, size
    return np.diff(edges).astype(int)


def drawn(
    given: Mapping[str, Quantiles], count: int, varies: bool, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """A Latin hypercube; or, unless it `varies`, the medians."""
    return {
        name: quantiles((random.permutation(count) + random.random(count)) / count if varies else np.full(count, 0.5))
        for name, quantiles in given.items()
    }


def fitted(model: Any, count: int, vary: Sequence[str], seeds: Seeds, number: int) -> dict[str, np.ndarray]:
    if not isinstance(model, BaseModel) or not model.measured or not {PARAMETERS, INITIAL} & set(vary):
        return {}
    streams = (seeds.of(source, number) if source in vary else None for source in (PARAMETERS, INITIAL))
    return fitted_draws(model, count, *streams)
