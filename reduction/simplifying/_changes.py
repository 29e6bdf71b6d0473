"""The ways to make a structure simpler (Cox et al. 2006; Crout et al. 2009)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core._expression import LAG, TIME, Call, Expr, combine, factors_of, names_in, quotient, substitute, walk
from ...core._formula import to_text
from ...core._numeric import evaluate
from ...core._records import numbered_name
from ...core._structure import ODE, Range, Structure
from ...core._task import in_order_of_use
from ._steady import steady_value

DROP, CONSTANT, STEADY = "dropped", "constant", "steady"


class Change(NamedTuple):
    kind: str
    part: Expr  # a name, a term, or the factors of a product that depend on the same variables


class Variant(NamedTuple):
    structure: Structure
    constants: Mapping[str, float]  # the values of the parameters that the changes brought in


class Anatomy:
    """A structure with a run of it: `run` has each state, driver and parameter, and the time."""

    def __init__(self, structure: Structure, run: Mapping[str, np.ndarray | float]) -> None:
        self.structure, self._run = structure, self._with_flows(structure.flows, run)
        self._varying = {TIME, *structure.balances, *structure.inputs}
        for name, flow in structure.flows.items():
            self._varying |= {name} if self._varying & set(names_in([flow])) else set()

    @staticmethod
    def _with_flows(flows: Mapping[str, Expr], run: Mapping[str, np.ndarray | float]) -> dict[str, np.ndarray | float]:
        values = dict(run)
        for name, flow in flows.items():
            values[name] = evaluate(_undelayed(flow), values)
        return values

    def describe(self, change: Change) -> str:
        """A parameter that drops one term is shown as that term."""
        terms = {term for term in self._terms() if change.part in factors_of(term)[0]}
        shown = terms.pop() if change.part in self.structure.parameters and len(terms) == 1 else change.part
        return to_text(shown, self.structure.labels)

    def changes(self) -> list[Change]:
        structure, terms = self.structure, list(self._terms())
        uses = [node for formula in structure.formulas for node in walk(formula) if isinstance(node, str)]
        scaling = [factor for term in terms for factor in factors_of(term)[0] if isinstance(factor, str)]
        # A name that only multiplies terms takes them all along, so that what leaves one store still enters another.
        rates = [
            name
            for name in (*structure.flows, *structure.parameters)
            if 0 < scaling.count(name) == uses.count(name) or (name in structure.flows and name in terms)
        ]
        loose = [
            term for term in terms if not set(factors_of(term)[0]) & set(rates) and term not in structure.flows.values()
        ]
        unobserved = [state for state in structure.balances if state in structure.hidden]
        products = [node for f in structure.formulas for node in _products(f)]
        factors = [
            group for node in products for group in self._groups(node) if group not in (*structure.balances, *terms)
        ]
        found = [
            *(
                Change(DROP, part)
                for part in (*rates, *loose)
                if not isinstance(part, float) and part not in structure.balances
            ),
            *(Change(CONSTANT, part) for part in (*unobserved, *structure.inputs, *factors)),
            *(Change(STEADY, state) for state in structure.balances if structure.kind == ODE),
        ]
        # A flow, and the one parameter that scales it, are the same change.
        distinct: dict[object, Change] = {}
        for change in found:
            variant = self.variant([change])
            distinct.setdefault(tuple(variant.structure.lines) if variant else change, change)
        return list(distinct.values())

    def _terms(self) -> Iterator[Expr]:
        def members(expr: Expr) -> Iterator[Expr]:
            if isinstance(expr, Call) and expr.op in ("+", "-"):
                for arg in expr.args:
                    yield from members(arg)
            else:
                yield expr

        return (term for formula in self.structure.formulas for term in members(formula))

    def _groups(self, node: Call) -> dict[Expr, tuple[list[Expr], list[Expr]]]:
        """The factors of a product, gathered by the variables in them: N/(K + N) is one."""
        groups: dict[frozenset[str], tuple[list[Expr], list[Expr]]] = {}
        for side, factors in enumerate(factors_of(node)):
            for factor in factors:
                if variables := frozenset(names_in([factor])) & self._varying:
                    groups.setdefault(frozenset(variables), ([], []))[side].append(factor)
        found = {}
        for above, below in groups.values():
            # In P*exp(-k*P), the first P is the amount that the rest acts on.
            above = above[1:] if not below and len(above) > 1 and above[0] in self.structure.balances else above
            found[quotient(above, below)] = above, below
        return found

    def variant(self, changes: Sequence[Change]) -> Variant | None:
        """None if a state has no steady value, or nothing is left to simulate."""
        structure, constants = self.structure, dict[str, float]()
        taken = {*structure.names, *structure.variables, *structure.flows}

        def fresh(stem: str) -> str:
            taken.add(name := numbered_name(stem, taken))
            return name

        replacements: dict[Expr, Expr] = {part: 0.0 for kind, part in changes if kind == DROP}
        for part in (part for kind, part in changes if kind == CONSTANT and part not in replacements):
            mean = float(np.mean(evaluate(_undelayed(part), self._run)))
            if not np.isfinite(mean):
                return None
            own = "_".join(name for name in names_in([part]) if name in self._varying)
            replacements[part] = name = fresh(f"{own}_mean" if isinstance(part, str) else f"{own}_effect")
            constants[name] = mean

        def changed(expr: Expr) -> Expr:
            if expr in replacements or not isinstance(expr, Call):
                return replacements.get(expr, expr)
            if expr.op in ("*", "/") and (hit := {g: f for g, f in self._groups(expr).items() if g in replacements}):
                above, below = factors_of(expr)
                for own in hit.values():
                    for side, factors in zip((above, below), own, strict=True):
                        for factor in factors:
                            del side[len(side) - 1 - side[::-1].index(factor)]
                return quotient([*map(changed, above), *map(replacements.__getitem__, hit)], map(changed, below))
            return combine(expr.op, map(changed, expr.args))

        flows: dict[str, Expr] = {}
        for name, flow in structure.flows.items():
            flows[name] = changed(flow)
            replacements |= {name: 0.0} if flows[name] == 0.0 else {}
        balances = {name: changed(f) for name, f in structure.balances.items() if name not in replacements}
        observations = {name: changed(formula) for name, formula in structure.observations.items()}
        for state in (str(part) for kind, part in changes if kind == STEADY and part in balances):
            run = self._with_flows(in_order_of_use(flows), {**self._run, **constants})
            if (value := steady_value(state, balances.pop(state), flows, run)) is None:
                return None
            name = state if state in structure.hidden else fresh(f"{state}_steady")
            flows[name] = value
            if name != state:
                balances, flows, observations = (_renamed(own, state, name) for own in (balances, flows, observations))
                observations[state] = name
        known = {name: Range(value, value) for name, value in constants.items()}
        whole = replace(structure, balances=balances, flows=in_order_of_use(flows), observations=observations)
        pruned = _pruned(replace(whole, parameters={**structure.parameters, **known}))
        return Variant(pruned, constants) if pruned.balances else None


def _renamed(formulas: Mapping[str, Expr], old: str, new: str) -> dict[str, Expr]:
    return {name: substitute(formula, {old: new}) for name, formula in formulas.items()}


def _pruned(structure: Structure) -> Structure:
    """Without whatever no output depends on."""
    formulas = {**structure.balances, **structure.flows, **structure.observations}
    needed, pending = set(), list(structure.outputs)
    while pending:
        needed.add(name := pending.pop())
        pending += [used for used in names_in([formulas.get(name, 0.0)]) if used not in needed]

    def kept[V](table: Mapping[str, V]) -> dict[str, V]:
        return {name: value for name, value in table.items() if name in needed}

    balances = kept(structure.balances)
    return replace(
        structure,
        balances=balances,
        flows=kept(structure.flows),
        parameters=kept(structure.parameters),
        initial={name: limits for name, limits in structure.initial.items() if name in balances},
        hidden=tuple(name for name in structure.hidden if name in balances),
        columns=kept(structure.columns),
        forms={},
    )


def _products(expr: Expr) -> Iterator[Call]:
    """The whole products, outermost first."""
    if not isinstance(expr, Call):
        return
    inner: Sequence[Expr] = expr.args
    if expr.op in ("*", "/"):
        yield expr
        inner = [factor for side in factors_of(expr) for factor in side]
    for part in inner:
        yield from _products(part)


def _undelayed(expr: Expr) -> Expr:
    """Near enough for a mean."""
    if not isinstance(expr, Call):
        return expr
    return _undelayed(expr.args[0]) if expr.op == LAG else Call(expr.op, tuple(map(_undelayed, expr.args)))
