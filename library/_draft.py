"""A task under construction from the columns of a record."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from ..core._expression import TIME, names_in
from ..core._formula import parse, quoted
from ..core._records import numbered_name
from ..core._structure import ODE
from ._space import Space


class Draft:
    """Its own names keep clear of the columns'."""

    def __init__(self, library: str, states: Sequence[str], inputs: Sequence[str], kind: str = ODE) -> None:
        self.library, self.kind = library, kind
        self.terms: dict[str, list[str]] = {state: [] for state in states}
        self.flows: dict[str, str] = {}
        self.parameters: dict[str, Any] = {}
        self.hidden: list[str] = []
        self.taken = {TIME, *states, *inputs}

    def fresh(self, stem: str) -> str:
        self.taken.add(name := numbered_name(stem, self.taken))
        return name

    def parameter(self, stem: str, limits: Sequence[float] = ()) -> str:
        self.parameters[name := self.fresh(stem)] = list(limits)
        return quoted(name)

    def hide(self, stem: str) -> str:
        self.hidden.append(name := self.fresh(stem))
        self.terms[name] = []
        return name

    def add(self, state: str, sign: str, process: str, *args: str, optional: bool = False) -> None:
        term = call(process, args)
        self.terms[state].append(f"{sign} {f'maybe({term})' if optional else term}")

    def transfer(self, stem: str, source: str, sink: str, process: str, *args: str, convert: bool = True) -> None:
        """One flow in two balances. Columns may differ in their units, so it is converted between them."""
        self.flows[flow := self.fresh(stem)] = call(process, args)
        self.terms[source].append(f"- {flow}")
        self.terms[sink].append(f"+ {self.parameter('e')}*{flow}" if convert else f"+ {flow}")

    def space(self, roles: str) -> Space:
        equations = {state: " ".join(sorted(terms, key=lambda t: t[0])) or "0" for state, terms in self.terms.items()}
        used = names_in(map(parse, [*equations.values(), *self.flows.values()]))
        space = Space(
            equations,
            flows=self.flows,
            parameters={name: limits for name, limits in self.parameters.items() if name in used},
            initial={state: [] for state in self.hidden},
            hidden=self.hidden,
            libraries=[self.library],
            kind=self.kind,
        )
        return space.with_task(dataclasses.replace(space.task, roles=roles))


def call(process: str, args: Sequence[str]) -> str:
    return f"{process}({', '.join(map(quoted, args))})"
