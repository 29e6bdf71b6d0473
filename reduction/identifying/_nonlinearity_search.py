"""The forms that `nonlinearity` allows, and the choice of the one to search orders behind."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from ...core._expression import TIME
from ...core._first_use import FIRST_USE
from ...core._formula import quoted
from ...core._messages import FitError, listing
from ...core._parallel import in_threads
from ...core._records import Record
from ...core._structure import SIGNED, Structure
from ...discovery._binding import undeclared_parameters
from ...discovery._fit import compile_engine
from ...library._processes import gather
from ...library._space import Space
from ..transfer._orders import Constraints, Order, modest
from ._estimate import Estimate
from ._estimator import Estimator
from ._feedback import Feedback
from ._search import Search
from ._shaping import Shaping
from ._signals import Signals

SOIL_MOISTURE = "soil_moisture"
MAX_FORMS = 100

_LIBRARIES = ["inputs", "stores"]
_OWN_NAMES = re.compile(r"([abgT]\d+|delay)(_.*)?|T|level|balance")


def read_nonlinearity(given: str | Space, record: Record, inputs: Sequence[str]) -> list[Structure]:
    """Each structure that `nonlinearity` allows."""
    space = given if isinstance(given, Space) else _build_space(given, inputs)
    task = space.task
    if not isinstance(given, Space):
        signed = dict.fromkeys(undeclared_parameters(task, record), SIGNED)
        space = space.with_task(task := dataclasses.replace(task, parameters=signed))
    if len(task.observations) != 1 or TIME in task.names:
        raise ValueError("A nonlinearity has one entry in `observations`, the effective input, and does not use `t`.")
    if not task.inputs or set(task.inputs) - set(inputs):
        raise ValueError(
            f"The nonlinearity is driven by {listing(task.inputs) or 'nothing'}; the inputs are {listing(inputs)}."
        )
    if space.size > MAX_FORMS:
        raise ValueError(f"The nonlinearity has {space.size:,} forms; the limit is {MAX_FORMS}.")
    forms = [derivation.structure for derivation in space]
    if taken := {name for form in forms for name in form.parameters if _OWN_NAMES.fullmatch(name)}:
        raise ValueError(f"The transfer function's own parameters have such names. Rename {listing(sorted(taken))}.")
    return forms


def _build_space(text: str, inputs: Sequence[str]) -> Space:
    if not isinstance(text, str):
        raise TypeError(f"`nonlinearity` is a name, a formula or a Space; not {text!r}.")
    names, effective = list(map(quoted, inputs)), f"effective_{inputs[0]}"
    if text == SOIL_MOISTURE:
        if len(inputs) < 2:
            raise ValueError("A soil-moisture store needs two inputs: rain, and then evaporation or temperature.")
        balance, runoff = f"{names[0]} - drying(wetness, {names[1]})", f"runoff({names[0]}, wetness)"
        return Space({"wetness": balance}, observations={effective: runoff}, hidden=["wetness"], libraries=_LIBRARIES)
    forms = gather(["inputs"], None)["response"].forms
    if text == "auto" or text in forms:
        text = f"response{'' if text == 'auto' else f'.{text}'}({names[0]})"
    elif text.isidentifier():
        raise ValueError(
            f"There is no nonlinearity {text!r}. Give a formula, or one of {listing(['auto', SOIL_MOISTURE, *forms])}."
        )
    return Space({"idle_": "0"}, observations={effective: text}, hidden=["idle_"], libraries=_LIBRARIES)


def search_with_forms(
    forms: Sequence[Structure],
    signals: Signals,
    inputs: Sequence[str],
    constraints: Constraints,
    orders: Sequence[Order],
    searched: Callable[..., Search],
    threads: int,
) -> tuple[Search, list[Estimate]]:
    """A search behind the form that serves a small model best, and that model's fit behind each other form."""
    shapings = [Shaping(form, signals, inputs, constraints) for form in forms]
    columns = [inputs.index(forms[0].inputs[0]), *map(inputs.index, shapings[0].form.channels(inputs)[1:])]

    def fit_linear(order: Order, transform: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Search:
        """With `transform` of the nonlinearity's first input in place of the effective input."""
        pieces = [
            rows._replace(u=np.vstack([transform(rows.u[columns[0]]), rows.u[columns[1:]]])) for rows in signals.pieces
        ]
        search = searched(Estimator(Signals(pieces, signals.reading, len(columns)), constraints), [order])
        search.explore()
        return search

    with FIRST_USE.beside(compile_engine):
        linear = fit_linear(modest(orders))
    if not linear.fits:
        return linear, []
    pilots = [pilot := linear.ranked()[0]]
    if len(orders) > 1 or orders[0].delays[0] is None:
        # A linear model can mistake the phase of a store, or of another input, for delay.
        if pilot.delays[0] > 1 and (order := _find_undelayed_order(orders, linear.feedback)):
            pilots += fit_linear(order).ranked()[:1]
        # It explains nothing of an even function, and then its delay is arbitrary.
        median = np.median(signals.u[columns[0]])
        if not shapings[0].form.stores and np.ptp(np.abs(signals.u[columns[0]] - median)):
            even = fit_linear(modest(orders), lambda u: np.abs(u - median)).ranked()[:1]
            pilots += [fit for fit in even if fit.error < pilot.error and abs(fit.delays[0] - pilot.delays[0]) > 0.5]
    starts = list(product(shapings, pilots))
    best: dict[Shaping, Estimate] = {}
    results = zip(starts, in_threads(lambda start: start[0].first_fit(start[1]), starts, threads), strict=True)
    for (shaping, _), fit in results:
        if fit:
            best[shaping] = min(best.get(shaping, fit), fit, key=linear.scoring.bic)
    fits = sorted(best.values(), key=linear.scoring.bic)
    if not fits:
        raise FitError(
            "The effective input was never finite and varying. Check the nonlinearity against the inputs' range."
        )
    if len(orders) > 1 or None in orders[0].delays:
        # The values that suit the small model may not suit the order that the record calls for.
        first = searched(fits[0].estimator)
        first.run((0, 0))
        fits[0] = first.ranked()[0]
    return searched(fits[0].estimator), fits[1:]


def _find_undelayed_order(orders: Sequence[Order], feedback: Feedback) -> Order | None:
    """The one of `orders` nearest to first order, with the least delay that its first input may have."""
    undelayed = [order for order in orders if not order.delays[0]]
    if not undelayed:
        return None
    order = min(undelayed, key=lambda order: (abs(order.n - 1), max(order.m)))
    return order.with_input(0, order.m[0], feedback.get_min_delay(0))
