"""The structure of a model made of equations: everything but the values that a fit estimates."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from ._expression import TIME, Expr, delays_in, length_of, names_in, substitute, walk
from ._formula import quoted, to_text
from ._labels import short_names, short_paths
from ._messages import suggestion

MAX_NODES = 20_000
ODE, DIFFERENCE, STATIC = KINDS = ("ode", "difference", "static")


class Range(NamedTuple):
    """The values that a parameter may take. Equal ends make it a known constant."""

    low: float
    high: float

    @property
    def known(self) -> bool:
        return self.low == self.high


POSITIVE = Range(0.0, math.inf)
SIGNED = Range(-math.inf, math.inf)


@dataclass(frozen=True)
class Structure:
    """Balances, the flows that they share, and the ranges of their parameters.

    A name that is no state, flow, parameter or `t` is a driver. In a difference equation a balance is the
    next value. A static model has only observations.
    """

    balances: Mapping[str, Expr]
    flows: Mapping[str, Expr] = field(default_factory=dict)  # each after the flows that it names
    observations: Mapping[str, Expr] = field(default_factory=dict)
    parameters: Mapping[str, Range] = field(default_factory=dict)
    initial: Mapping[str, Range] = field(default_factory=dict)
    hidden: tuple[str, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    forms: Mapping[str, str] = field(default_factory=dict)  # the form chosen at each path
    roles: str = ""
    kind: str = ODE
    dt: float | None = None  # of a difference equation; None for the record's

    def __getstate__(self) -> dict[str, Any]:
        """A copy, since another thread may add a cached property during pickling."""
        return vars(self).copy()

    @property
    def states(self) -> tuple[str, ...]:
        return tuple(self.balances)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names that are compared with a record."""
        return (*(state for state in self.balances if state not in self.hidden), *self.observations)

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns of a simulation."""
        return (*self.balances, *self.observations)

    @property
    def equations(self) -> Mapping[str, Expr]:
        return self.observations if self.kind == STATIC else self.balances

    @property
    def delayed(self) -> bool:
        return bool(delays_in(self.formulas))

    @property
    def monotone(self) -> bool:
        """Whether it cannot oscillate by itself."""
        return self.kind == STATIC or (self.kind == ODE and len(self.balances) == 1 and not self.delayed)

    @property
    def sketchable(self) -> bool:
        """Whether holding its drivers at their means for a while changes it only a little."""
        return self.kind == ODE and not (self.inputs and self.delayed)

    @property
    def anchored(self) -> bool:
        """Whether something is known of the initial values, which then belong to the record's first row."""
        return any(limits not in (POSITIVE, SIGNED) for limits in self.initial.values())

    @property
    def formulas(self) -> list[Expr]:
        return [*self.balances.values(), *self.flows.values(), *self.observations.values()]

    @cached_property
    def names(self) -> list[str]:
        return names_in(self.formulas)

    @property
    def inputs(self) -> tuple[str, ...]:
        own = {TIME, *self.balances, *self.flows, *self.parameters}
        return tuple(name for name in self.names if name not in own)

    @property
    def length(self) -> int:
        """The number of names, numbers and operations in all formulas."""
        return sum(map(length_of, self.formulas))

    @property
    def chosen_forms(self) -> str:
        """As "growth=logistic, predation=holling_2", with as much of each path as tells them apart."""
        # A form that only passes on to another of its own name need not be said twice.
        forms = {path: form for path, form in self.forms.items() if self.forms.get(path.rpartition(".")[0]) != form}
        places = short_paths(list(forms))
        return ", ".join(f"{places[path]}={form}" for path, form in forms.items())

    @property
    def lines(self) -> list[str]:
        """The equations as text, with parameters by their short names."""
        formulas = {**self.balances, **self.flows, **self.observations}
        return as_lines(formulas, self.balances, self.labels, self.kind == DIFFERENCE)

    @cached_property
    def can_flatten(self) -> bool:
        """Flows that name flows can double in length at each level when they are written out."""
        lengths: dict[str, int] = {}
        for name, flow in self.flows.items():
            named = sum(lengths.get(node, 0) for node in walk(flow) if isinstance(node, str)) if lengths else 0
            lengths[name] = length_of(flow) + named
        return max(lengths.values(), default=0) <= MAX_NODES

    def with_values(self, values: Mapping[str, float]) -> Structure:
        """With a number in place of each parameter."""
        balances, flows, observations = (
            {name: substitute(formula, values) for name, formula in formulas.items()}
            for formulas in (self.balances, self.flows, self.observations)
        )
        return replace(self, balances=balances, flows=flows, observations=observations, parameters={})

    def flattened(self, formulas: Mapping[str, Expr]) -> dict[str, Expr]:
        """The formulas with each flow written out in place."""
        if not self.can_flatten:
            raise ValueError(f"Written out, a flow has over {MAX_NODES:,} terms. Use `balances` and `flows`.")
        flows: dict[str, Expr] = {}
        for name, formula in self.flows.items():
            flows[name] = substitute(formula, flows)
        return {name: substitute(formula, flows) for name, formula in formulas.items()}

    @cached_property
    def labels(self) -> dict[str, str]:
        """For each parameter, the shortest name that tells it apart: `K`, `k_po4`."""
        others = {*self.balances, *self.flows, *self.observations, *self.inputs}
        return short_names(list(self.parameters), others)

    def by_path[V](self, values: Mapping[str, V]) -> dict[str, V]:
        """Values that a user gave for parameters by their full or their short names."""
        paths = {label: path for path, label in self.labels.items()}
        for name in values:
            if name not in paths and name not in self.parameters:
                raise ValueError(f"The model has no parameter {name!r}. {suggestion(name, paths)}")
        return {paths.get(name, name): value for name, value in values.items()}

    def matching(self, names: bool | Sequence[str]) -> list[str]:
        """The unknown parameters that have one of these names, or lie in a flow or process that has. True means all."""
        wanted = set() if isinstance(names, bool) else set(names)
        return [
            path
            for path, limits in (self.parameters.items() if names else ())
            if not limits.known and (names is True or wanted & self.aliases(path))
        ]

    def aliases(self, path: str) -> set[str]:
        steps = path.split(".")
        return {self.labels[path], *steps, *(".".join(steps[: k + 1]) for k in range(len(steps)))}

    def to_dict(self) -> dict[str, Any]:
        return {
            "equations": _texts(self.equations),
            "flows": _texts(self.flows),
            "observations": {} if self.kind == STATIC else _texts(self.observations),
            "parameters": {name: list(limits) for name, limits in self.parameters.items()},
            "initial": {name: list(limits) for name, limits in self.initial.items()},
            "hidden": list(self.hidden),
            "columns": dict(self.columns),
            "forms": dict(self.forms),
            "roles": self.roles,
            **({} if self.kind == ODE else {"kind": self.kind, "dt": self.dt}),
        }


def as_lines(
    formulas: Mapping[str, Expr], states: Container[str], labels: Mapping[str, str], discrete: bool
) -> list[str]:
    def change(state: str) -> str:
        return f"next {quoted(state)}" if discrete else f"d{state}/dt" if len(state) == 1 else f"d({quoted(state)})/dt"

    return [
        f"{change(name) if name in states else quoted(name)} = {to_text(f, labels)}" for name, f in formulas.items()
    ]


def _texts(formulas: Mapping[str, Expr]) -> dict[str, str]:
    return {name: to_text(formula) for name, formula in formulas.items()}
