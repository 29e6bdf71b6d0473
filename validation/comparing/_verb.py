"""Comparing models."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ...core._messages import check_share, check_whole, listing, suggestion
from ...core._ranking import Ranking
from ...core._records import Record, column_names
from .._subjects import is_static
from ._entrants import Entrant
from ._result import Comparison
from ._trials import OBSERVATIONS, Trial
from ._yardsticks import Yardstick, estimators

_FROM_A_RANKING = 5


def compare(
    models: Any,
    record: Record | Mapping[str, Record],
    *,
    simple: str | None = None,
    reference: str | None = None,
    tolerance: float = 0.05,
    yardsticks: bool | Sequence[str] | Mapping[str, Any] = False,
    training: Record | None = None,
    warmup: int = 0,
    seed: int = 0,
) -> Comparison:
    """Score free runs of models on records that they were not fitted to, and say whether the simple one will do.

    Parameters
    ----------
    models
        Models and simulators by name; or one; or a ranking, for its first five.
    record
        A held-out record, or scenarios by name. Rows that a model was fitted to are run, but not scored.
    simple
        The model to judge. By default, the one with the fewest parameters.
    reference
        The model to take as the truth. By default the observations are; or, where there are none, the largest model.
    tolerance
        The share of the variance that the simple model may lose: against a reference, or beside its best rival.
    yardsticks, training, seed
        True adds "tree", "forest" and "network"; or list some; or give scikit-learn regressors by name. They are
        fitted to `training`, by default the record that the models were fitted to.
    warmup
        As for `simulate`: the number of first rows from which each model's states are estimated. They are not scored.

    Examples
    --------
    >>> import dynsift as ds
    >>> early, late = ds.split(ds.example("us_census"), at=1880)
    >>> plain = ds.fit({"population": "r*population"}, early)
    >>> ds.compare({"exponential": plain, "best": ds.discover(early, "population")}, late).good_enough
    False
    """
    check_share("tolerance", tolerance, "a share of the variance")
    warmup = check_whole("warmup", warmup, 0)
    entrants = {
        name: Entrant(model.best if isinstance(model, Ranking) else model) for name, model in _named(models).items()
    }
    for key, name in (("simple", simple), ("reference", reference)):
        if name is not None and name not in entrants:
            raise ValueError(f"`{key}` names {name!r}, which is no model. {suggestion(name, entrants)}")
    first, *others = entrants.values()
    outputs = [name for name in first.outputs if all(name in other.outputs for other in others)]
    if not outputs:
        raise ValueError(f"The models have no output in common. The first has {listing(first.outputs)}.")
    by_size = sorted(entrants, key=lambda name: math.inf if math.isnan(size := entrants[name].size) else size)
    simple = simple or next((name for name in by_size if name != reference), by_size[0])
    largest = next((name for name in reversed(by_size) if name != simple), simple)
    if simple == reference:
        raise ValueError("The simple model cannot be its own reference.")
    if chosen := estimators(yardsticks, check_whole("seed", seed, 0)):
        if taken := chosen.keys() & entrants.keys():
            raise ValueError(f"A model and a yardstick are both called {listing(taken)}. Rename the model.")
        entrants |= _yardsticks(chosen, entrants, outputs, training)
    scenarios = record if isinstance(record, Mapping) else {"": record}
    if not scenarios:
        raise ValueError("There is no scenario to compare on.")
    return Comparison(
        {str(key): Trial(entrants, own, outputs, reference, largest, warmup) for key, own in scenarios.items()},
        simple,
        tolerance,
    )


def _named(models: Any) -> dict[str, Any]:
    if isinstance(models, Ranking):
        models = {f"rank {k}": model for k, model in enumerate(models._best_first[:_FROM_A_RANKING])}
    elif not isinstance(models, Mapping):
        models = (
            {f"model {k}": model for k, model in enumerate(models)} if isinstance(models, list) else {"model": models}
        )
    if not models or OBSERVATIONS in models:
        raise ValueError(f"Give one or more models, none of them called {OBSERVATIONS!r}.")
    return {str(name): model for name, model in models.items()}


def _yardsticks(
    chosen: Mapping[str, Any], entrants: Mapping[str, Entrant], outputs: Sequence[str], training: Record | None
) -> dict[str, Entrant]:
    fitted = sorted(
        (own for own in entrants.values() if own.measured or getattr(own.model, "fit", None)),
        key=lambda own: not own.measured,
    )
    if training is None and not fitted:
        raise ValueError("No model was fitted to a record, so give the yardsticks one as `training`.")
    training = fitted[0].model.training if training is None else training
    inputs = [name for name in column_names(training) if any(name in own.inputs for own in entrants.values())]
    static = all(is_static(own.model) for own in entrants.values())
    return {
        name: Entrant(Yardstick(estimator, training, inputs, outputs, static)) for name, estimator in chosen.items()
    }
