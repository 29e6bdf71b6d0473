"""Ever less plain stand-ins for a simulator: linear, with an input nonlinearity, and then equations."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from ...core._formula import quoted
from ...core._messages import FitError
from ...core._model import BaseModel
from ...core._ranking import Ranking
from ...core._structure import DIFFERENCE, ODE
from ...discovery._discover import discover
from ...library._draft import Draft
from ...library._space import Space
from ..identifying._verb import identify

_SIGNED = [-float("inf"), float("inf")]
_LEADERS, _MOST_OF_FRONT = 2, 8
_MAX_ORDER = 3


def transfer_functions(
    records: list[pd.DataFrame], inputs: Sequence[str], output: str, linear: bool, **options: Any
) -> Iterator[list[BaseModel]]:
    for nonlinearity in (None, "auto")[0 if linear else 1 :]:
        with contextlib.suppress(FitError):
            yield _front(
                identify(
                    records, output=output, inputs=inputs, max_order=_MAX_ORDER, nonlinearity=nonlinearity, **options
                )
            )


def equations(
    records: list[pd.DataFrame],
    inputs: Sequence[str],
    outputs: Sequence[str],
    discrete: bool,
    interpolation: str,
    **options: Any,
) -> Iterator[list[BaseModel]]:
    """With a state for each output, which may be `discrete` in time; then, for one output, with a hidden store too."""

    def found(space: Space | None, **more: Any) -> list[BaseModel]:
        criterion = "bic" if space else "mml"
        try:
            return _front(
                discover(
                    records,
                    space,
                    errors="additive",
                    criterion=criterion,
                    interpolation=interpolation,
                    **more,
                    **options,
                )
            )
        except FitError:
            return []

    kinds = (ODE, DIFFERENCE) if discrete else (ODE,)
    yield [model for kind in kinds for model in found(None, states=outputs, inputs=inputs, kind=kind)]
    for space in _with_store(outputs[0], inputs) if len(outputs) == 1 and inputs else ():
        yield found(space)


def _front(ranking: Ranking[Any]) -> list[BaseModel]:
    """A criterion chases any misfit of a run with no noise, so the smaller models on its front are offered too."""
    table = ranking.table
    smaller = table[table["front"] & (table["parameters"] <= table["parameters"].iloc[0] + 2)]
    return list(ranking.select({*table.index[:_LEADERS], *smaller.nlargest(_MOST_OF_FRONT, "parameters").index}))


def _with_store(output: str, inputs: Sequence[str]) -> list[Space]:
    """The store follows the output and feeds back on it, or follows an input and passes it on."""
    spaces, x = [], quoted(output)
    for followed in (output, *inputs):
        draft = Draft("stores", [output], inputs)
        store = draft.fresh("store")
        terms = [draft.parameter("s", _SIGNED), f"{draft.parameter('k', _SIGNED)}*{x}", f"-maybe(loss({x}))"]
        for name in inputs:
            source = store if name == followed else quoted(name)
            terms.append(f"{draft.parameter('c', _SIGNED)}*through({source})")
        if followed == output:
            terms.append(f"{draft.parameter('a', _SIGNED)}*{store}")
        balances = {output: " + ".join(terms), store: f"{draft.parameter('b')}*({quoted(followed)} - {store})"}
        through = {"args": ["u"], "linear": "u", "curved": "response(u)"}
        spaces.append(
            Space(
                balances,
                parameters=draft.parameters,
                hidden=[store],
                libraries=["stores", "inputs"],
                process={"through": through},
            )
        )
    return spaces
