"""The ways in which a built-in library can assign roles to the columns of a record.

An arrangement is a tuple with one entry for each slot: a link for each pair of columns or, in an
epidemic, the compartments of the columns and the route through them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import combinations, pairwise, permutations
from typing import Any

from ..core._structure import DIFFERENCE, ODE
from ._draft import Draft, call
from ._space import Space

Arrangement = tuple[Any, ...]


class Roles(ABC):
    """`slots` lists the options for each entry of an arrangement, the plainest first."""

    library: str
    slots: list[Sequence[Any]]

    def __init__(self, states: Sequence[str], inputs: Sequence[str]) -> None:
        self.states, self.inputs = list(states), list(inputs)

    @abstractmethod
    def build(self, arrangement: Arrangement) -> Space:
        """The arrangement's space, whose task has its roles in words."""

    def delayed(self) -> Space | None:
        """What to try if no arrangement explains the record."""
        return None

    def _draft(self) -> Draft:
        return Draft(self.library, self.states, self.inputs)


class Population(Roles):
    """A species grows by itself, unless it eats another. Then it lives on its prey, and dies.

    No harvest is assumed: it would lend a growth law two spare parameters, and a false reading.
    """

    library = "population"

    def __init__(self, states: Sequence[str], inputs: Sequence[str]) -> None:
        super().__init__(states, inputs)
        self.slots = [
            [None, ("eats", b, a), ("eats", a, b), ("competition", a, b), ("mutualism", a, b)]
            for a, b in combinations(self.states, 2)
        ]

    def build(self, arrangement: Arrangement) -> Space:
        draft, links, words = self._draft(), [link for link in arrangement if link], []
        predators = {a for kind, a, _ in links if kind == "eats"}
        for state in self.states:
            draft.add(state, *(("-", "mortality") if state in predators else ("+", "growth")), state)
            if not any(state in link[1:] for link in links):
                words.append(f"{state} grows alone")
            for driver in self.inputs:
                draft.add(state, "+", "forcing", state, driver, optional=True)
        for kind, a, b in links:
            if kind == "eats":
                draft.transfer("eaten", b, a, "predation", b, a)
                words.append(f"{b} is prey of {a}")
            else:
                sign = "-" if kind == "competition" else "+"
                draft.add(a, sign, kind, a, b)
                draft.add(b, sign, kind, b, a)
                words.append(f"{a} and {b} {'compete' if kind == 'competition' else 'help each other'}")
        return draft.space("; ".join(words))

    def delayed(self) -> Space | None:
        if len(self.states) > 1 or self.inputs:
            return None
        draft, (state,) = self._draft(), self.states
        draft.add(state, "+", "delayed_growth", state)
        return draft.space(f"{state} responds to its own past")


class Generations(Roles):
    """Populations in discrete time. Any other column may change a species' next generation by a factor."""

    library = "population"

    def __init__(self, states: Sequence[str], inputs: Sequence[str]) -> None:
        super().__init__(states, inputs)
        self.slots = [[None, (a, b)] for a in self.states for b in (*self.states, *self.inputs) if a != b]

    def build(self, arrangement: Arrangement) -> Space:
        draft, links = Draft(self.library, self.states, self.inputs, DIFFERENCE), [link for link in arrangement if link]
        for state in self.states:
            factors = [call("influence", [other]) for own, other in links if own == state]
            draft.terms[state].append(" * ".join([call("renewal", [state]), *factors]))
        return draft.space("; ".join(f"{b} affects {a}" for a, b in links) or "no column affects another")


class Stores(Roles):
    """Stores that drain into or exchange with one another. Each driver feeds or drains one of them."""

    library = "stores"

    def __init__(self, states: Sequence[str], inputs: Sequence[str]) -> None:
        super().__init__(states, inputs)
        self.slots = [
            [None, ("outflow", a, b), ("outflow", b, a), ("exchange", a, b)] for a, b in combinations(self.states, 2)
        ]
        self.slots += [[(kind, u, x) for kind in ("feeds", "drains") for x in self.states] for u in self.inputs]

    def build(self, arrangement: Arrangement) -> Space:
        draft, links, words = self._draft(), [link for link in arrangement if link], []
        drained = {a for kind, a, _ in links if kind == "outflow"}
        drained |= {state for kind, *pair in links if kind == "exchange" for state in pair}
        for kind, a, b in links:
            if kind == "outflow":
                draft.transfer("flow", a, b, kind, a)
                words.append(f"{a} drains into {b}")
            elif kind == "exchange":
                draft.transfer("flow", a, b, kind, a, b)
                words.append(f"{a} exchanges with {b}")
            else:
                draft.add(b, "+" if kind == "feeds" else "-", "inflow", a)
                words.append(f"the driver {a} {kind} {b}")
        for state in self.states:
            fed = any(kind in ("outflow", "feeds") and b == state for kind, _, b in links)
            if state in drained:
                draft.add(state, "-", "decay.first_order", state, optional=True)
            else:
                draft.add(state, "-", "loss", state, optional=True)
            if not fed:
                draft.add(state, "+", "supply", optional=True)
            if not any(state in link[1:] for link in links):
                words.append(f"{state} is a store on its own")
        return draft.space("; ".join(words))


class Epidemic(Roles):
    """Columns are compartments, one of them the infectious. Those with no column are hidden."""

    library = "epidemic"
    _NAMES = (("S", "susceptible"), ("E", "exposed"), ("I", "infectious"), ("R", "recovered"))

    def __init__(self, states: Sequence[str], inputs: Sequence[str]) -> None:
        super().__init__(states, inputs)
        if inputs:
            raise ValueError("No process in the 'epidemic' library takes a driver. Write a Space that uses it.")
        if len(states) > len(self._NAMES):
            raise ValueError("An epidemic has at most four compartments. Name their columns with `states`.")
        self.slots = [
            [
                (order, route)
                for order in permutations("ISRE", len(states))
                for route in ("SIR", "SEIR", "SIS", "SIRS", "SEIRS")
                if "I" in order and set(order) <= set(route)
            ]
        ]

    def build(self, arrangement: Arrangement) -> Space:
        ((order, route),) = arrangement
        draft = self._draft()
        names = dict(zip(order, self.states, strict=True))
        # A hidden R that nobody leaves has no effect on the rest.
        needed = [letter for letter in "SEIR" if letter in route and (letter != "R" or route[-1] == "S")]
        names |= {letter: draft.hide(letter) for letter in needed if letter not in names}
        steps = {
            "S": ("infection", "transmission", names["S"], names["I"]),
            "E": ("onset", "incubation", names.get("E", "")),
            "I": ("removal", "recovery", names["I"]),
            "R": ("immunity_loss", "waning", names.get("R", "")),
        }
        for position, (source, sink) in enumerate(pairwise(route), 1):
            stem, process, *args = steps[source]
            if sink in names:
                # A hidden compartment shares the units of a column, or its size could not be told.
                earlier = set(route[:position]) & set(order)
                convert = len(earlier) > 1 if sink == "S" else sink in order and bool(earlier)
                draft.transfer(stem, names[source], names[sink], process, *args, convert=convert)
            else:
                draft.add(names[source], "-", process, *args)
        if route[-1] == "R" and "R" in order:
            draft.add(names["R"], "-", "waning", names["R"], optional=True)
        words = [f"{names[letter]} is {word}" for letter, word in self._NAMES if letter in order]
        hidden = f"; {', '.join(draft.hidden)} hidden" if draft.hidden else ""
        return draft.space(f"{route}: {', '.join(words)}{hidden}")


ROLES: dict[str, type[Roles]] = {roles.library: roles for roles in (Population, Stores, Epidemic)}


def roles_of(library: str, kind: str) -> type[Roles]:
    if (library, kind) == (Generations.library, DIFFERENCE):
        return Generations
    if kind != ODE:
        raise ValueError(f"The library {library!r} has no roles for kind={kind!r}. Write a Space, or name no library.")
    return ROLES[library]
