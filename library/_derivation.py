"""One walk through a task's grammar, taking given choices, to one structure."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from ..core._expression import LIST, PRIMITIVES, Call, Expr, combine, names_in, walk
from ..core._labels import ABSENT, OPTIONAL, PRESENT
from ..core._structure import MAX_NODES, Range, Structure
from ._grammar import Grammar, Shape, process_calls, spread_target, spreads
from ._processes import COMBINERS, MAYBE

# Picks among options, given how many derivations each leads to.
Chooser = Callable[[Mapping[str, int]], str]


def first(options: Mapping[str, int]) -> str:
    return next(iter(options))


def plainest(options: Mapping[str, int]) -> str:
    return min(options, key=options.__getitem__)


class Scope(NamedTuple):
    path: str
    names: Mapping[str, Expr] | None  # None in the task's own formulas
    repeated: frozenset[str]  # processes that the formula calls more than once
    depth: int


class Derivation:
    """`choices` maps paths to forms. Where it is silent, `otherwise` picks: by default the first form.

    `points` lists each choice met, in order, with its options. `recursive` names the process at each
    path where it may call itself.
    """

    def __init__(
        self, task: Structure, grammar: Grammar, depth: int, choices: Mapping[str, str], otherwise: Chooser = first
    ) -> None:
        self._task, self._grammar, self._depth, self._choices = task, grammar, depth, choices
        self._otherwise = otherwise
        self.recursive: dict[str, str] = {}
        self.points: dict[str, tuple[str, ...]] = {}
        self.chosen: dict[str, str] = {}
        self._flows: dict[str, Expr] = {}
        self._parameters: dict[str, Range] = dict(task.parameters)
        self._forms: dict[str, str] = {}
        self._effects: list[tuple[str, Expr]] = []
        self.structure = self._build()

    def _build(self) -> Structure:
        task = self._task
        balances = {name: self._root(name, formula) for name, formula in task.balances.items()}
        observations = {name: self._root(name, formula) for name, formula in task.observations.items()}
        used = dict.fromkeys(names_in([*balances.values(), *observations.values()]))
        for name in reversed(self._flows):
            if name in used:
                used |= dict.fromkeys(names_in([self._flows[name]]))
        return replace(
            task,
            balances=balances,
            flows={name: flow for name, flow in self._flows.items() if name in used},
            observations=observations,
            parameters={name: self._parameters[name] for name in used if name in self._parameters},
            forms=self._forms,
        )

    def _root(self, name: str, formula: Expr) -> Expr:
        return self._expand(formula, Scope(name, None, _repeated(formula), self._depth), 0.0)

    def _choose(self, path: str, options: Mapping[str, int]) -> str:
        choice = self._choices.get(path, "")
        self.points[path] = tuple(options)
        self.chosen[path] = choice if choice in options else self._otherwise(options)
        return self.chosen[path]

    def _fresh(self, path: str) -> str:
        number, fresh = 1, path
        while fresh in self.points:
            number += 1
            fresh = f"{path}_{number}"
        return fresh

    def _expand(self, expr: Expr, scope: Scope, absent: float) -> Expr:
        if isinstance(expr, str):
            return self._flow(expr) if scope.names is None else scope.names.get(expr, expr)
        if isinstance(expr, float):
            return expr
        op, args = expr
        if op == MAYBE:
            inner = args[0]
            kept = self._keeps(inner, scope, self._label(inner, scope))
            return self._expand(inner, scope, absent) if kept else absent
        if spreads(expr):
            return self._spread(expr, scope)
        if op in PRIMITIVES or op == LIST:
            absent = absent if op == "-" else 0.0 if op == "+" else 1.0
            return combine(op, [self._expand(arg, scope, absent) for arg in args])
        return self._call(op, [self._expand(arg, scope, 0.0) for arg in args], self._label(expr, scope), scope)

    def _flow(self, name: str) -> Expr:
        if name not in self._task.flows:
            return name
        if name not in self._flows:
            self._flows[name] = self._root(name, self._task.flows[name])
        flow = self._flows[name]
        return flow if flow == 0.0 else name

    def _label(self, expr: Expr, scope: Scope) -> str:
        """What a path calls this part of a formula: `light`, or `nutrient_po4` if there are several."""
        if not isinstance(expr, Call):
            return str(expr)
        if expr.op in PRIMITIVES or expr.op in COMBINERS or expr.op == MAYBE:
            return next(iter(process_calls([expr]) or names_in([expr])), "term").partition(".")[0]
        name = expr.op.partition(".")[0]
        if name not in scope.repeated:
            return name
        return _labelled(name, [(scope.names or {}).get(a, a) if isinstance(a, str) else a for a in expr.args])

    def _keeps(self, inner: Expr, scope: Scope, label: str) -> bool:
        possible = scope.depth == self._depth or self._possible(inner, scope)
        return self._present(label, scope, possible)

    def _present(self, label: str, scope: Scope, possible: bool) -> bool:
        options = {PRESENT: 2, ABSENT: 1} if possible else {ABSENT: 1}
        return self._choose(self._fresh(f"{scope.path}.{OPTIONAL}{label}"), options) == PRESENT

    def _possible(self, inner: Expr, scope: Scope) -> bool:
        shapes = {name: _shape(value) for name, value in (scope.names or {}).items()}
        return bool(self._grammar.tally(inner, shapes, scope.depth, frozenset()))

    def _spread(self, call: Call, scope: Scope) -> Expr:
        op, target = COMBINERS[call.op], spread_target(call)
        if target is None:
            return combine(op, _members(self._expand(call.args[0], scope, 0.0)))
        args = [self._expand(arg, scope, 0.0) for arg in target.args]
        lists = [_members(arg) for arg in args if _shape(arg) is not None]
        results = []
        for k in range(len(lists[0]) if lists else 1):
            own = [arg if _shape(arg) is None else _members(arg)[k] for arg in args]
            label = _labelled(target.op.partition(".")[0], [members[k] for members in lists])
            if call.args[0] is not target:
                possible = self._grammar.form_counts(target.op, tuple(map(_shape, own)), scope.depth)
                if not self._present(label, scope, bool(possible)):
                    continue
            results.append(self._call(target.op, own, label, scope))
        return combine(op, results)

    def _call(self, op: str, args: list[Expr], label: str, scope: Scope) -> Expr:
        if any(isinstance(arg, Call) and next(islice(walk(arg), MAX_NODES, None), None) is not None for arg in args):
            raise ValueError(f"An argument of {op!r} expands to more than {MAX_NODES:,} terms. Lower `depth`.")
        callee = self._grammar.callee(op)
        path = self._fresh(f"{scope.path}.{label}" if scope.path else label)
        self._forms[path] = self._choose(path, self._grammar.form_counts(op, tuple(map(_shape, args)), scope.depth))
        if callee.recursive:
            self.recursive[path] = callee.name
        form = callee.forms[self._forms[path]]
        names = dict(zip(callee.args, args, strict=True))
        for name, limits in form.parameters.items():
            names[name] = full_name = f"{path}.{name}"
            self._parameters[full_name] = limits
        if len(self.points) > MAX_NODES:
            raise ValueError(f"A structure has more than {MAX_NODES:,} process calls. Lower `depth`.")
        inner = Scope(path, names, _repeated(form.whole), scope.depth - callee.recursive)
        for target, effect in form.effects:
            self._effects.append((target, self._expand(effect, inner, 0.0)))
        return self._expand(form.formula, inner, 0.0)


@lru_cache(maxsize=4096)
def _repeated(formula: Expr) -> frozenset[str]:
    calls = Counter(op.partition(".")[0] for op in process_calls([formula]))
    return frozenset(name for name, count in calls.items() if count > 1)


def _labelled(name: str, args: list[Expr]) -> str:
    return "_".join([name, *(arg.rpartition(".")[2] for arg in args if isinstance(arg, str))])


def _shape(value: Expr) -> Shape:
    return tuple(map(_shape, value.args)) if isinstance(value, Call) and value.op == LIST else None


def _members(value: Expr) -> tuple[Expr, ...]:
    return value.args if isinstance(value, Call) and value.op == LIST else (value,)
