"""Processes as a grammar, whose formulas are checked and counted without listing their derivations."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..core._expression import EXTREMA, FUNCTION_NAMES, LIST, PRIMITIVES, Call, Expr, walk
from ..core._formula import to_text
from ..core._messages import counted, suggestion
from ._processes import COMBINERS, MAYBE, Form, Process

MAX_SIZE = 10**300

# None for a single value; for a list, the shapes of its members.
type Shape = tuple[Shape, ...] | None


class Callee(NamedTuple):
    name: str
    args: tuple[str, ...]
    forms: Mapping[str, Form]
    recursive: bool


class Grammar:
    """Processes, with which of them recur, and how many derivations a call of each has."""

    def __init__(self, processes: Mapping[str, Process]) -> None:
        self.processes = processes
        self.callees: dict[str, Callee] = {}  # those that have been called
        self._counts: dict[tuple[str, tuple[Shape, ...], int], dict[str, int]] = {}

    def callee(self, op: str) -> Callee:
        """What `growth` or, pinned to one form, `growth.logistic` refers to."""
        if op not in self.callees:
            name, _, form = op.partition(".")
            if name not in self.processes:
                known = [*self.processes, *FUNCTION_NAMES, MAYBE]
                raise ValueError(
                    f"{name!r} is neither a function nor a process in the task's libraries. "
                    f"{suggestion(name, known)} For a product, write {name}*(...)."
                )
            process = self.processes[name]
            if form and form not in process.forms:
                raise ValueError(f"The process {name!r} has no form {form!r}. {suggestion(form, process.forms)}")
            forms = {form: process.forms[form]} if form else process.forms
            self.callees[op] = Callee(name, process.args, forms, process.nests or name in self._reachable(name))
        return self.callees[op]

    def _reachable(self, name: str) -> set[str]:
        found: set[str] = set()
        pending = [name]
        while pending:
            formulas = [form.whole for form in self.processes[pending.pop()].forms.values()]
            called = {op.partition(".")[0] for op in process_calls(formulas)} & self.processes.keys()
            pending += called - found
            found |= called
        return found

    def form_counts(self, op: str, shapes: tuple[Shape, ...], depth: int) -> dict[str, int]:
        """The derivations of each form that has any, with `depth` recursive calls left."""
        if (op, shapes, depth) not in self._counts:
            callee = self.callee(op)
            inner = depth - callee.recursive
            counts = {}
            for name, form in callee.forms.items() if inner >= 0 else ():
                scope = dict(zip(callee.args, shapes, strict=True))
                counts[name] = sum(self.tally(form.whole, scope, inner, frozenset()).values())
            self._counts[op, shapes, depth] = {name: count for name, count in counts.items() if count}
        return self._counts[op, shapes, depth]

    def tally(self, formula: Expr, scope: Mapping[str, Shape], depth: int, tracked: frozenset[str]) -> Tally:
        """A formula's derivations, by which of the `tracked` names they use. Raises if it is ill formed."""
        return _Counter(self, scope, depth, tracked).single(formula, optional=True)


type Tally = Counter[frozenset[str]]
_NOTHING: frozenset[str] = frozenset()
_MAX_TALLY = 4096


def joint(tallies: Iterable[Tally]) -> Tally:
    """The tally of independent choices taken together."""
    total = Counter({_NOTHING: 1})
    for tally in tallies:
        product: Tally = Counter()
        for used, count in total.items():
            for other, ways in tally.items():
                product[used | other] += count * ways
        total = product
        if len(total) > _MAX_TALLY:
            raise ValueError(f"Shared flows can drop out in over {_MAX_TALLY:,} ways. Put `maybe` inside the flows.")
        if sum(total.values()) > MAX_SIZE:
            raise ValueError(f"The space has more than {MAX_SIZE:.0e} structures. Lower `depth`.")
    return total


def process_calls(formulas: Iterable[Expr]) -> list[str]:
    return [node.op for f in formulas for node in walk(f) if isinstance(node, Call) and is_process(node.op)]


def is_process(op: str) -> bool:
    return op not in PRIMITIVES and op not in COMBINERS and op not in (MAYBE, LIST)


def spreads(call: Call) -> bool:
    """Whether a call combines something over the members of a list."""
    return call.op in COMBINERS and (call.op not in EXTREMA or len(call.args) == 1)


def spread_target(call: Call) -> Call | None:
    """In `sum(maybe(f(xs)))`, the call of f: the one that is made once for each member."""
    inner = next(iter(call.args), None)
    if isinstance(inner, Call) and inner.op == MAYBE and len(inner.args) == 1:
        inner = inner.args[0]
    return inner if isinstance(inner, Call) and is_process(inner.op) else None


class _Counter(NamedTuple):
    grammar: Grammar
    scope: Mapping[str, Shape]
    depth: int
    tracked: frozenset[str]

    def shape(self, expr: Expr) -> Shape:
        if isinstance(expr, Call) and expr.op == LIST:
            return tuple(self.shape(member) for member in expr.args)
        return self.scope.get(expr) if isinstance(expr, str) else None

    def argument(self, expr: Expr) -> Tally:
        if isinstance(expr, Call) and expr.op == LIST:
            return joint(map(self.argument, expr.args))
        return joint([]) if self.shape(expr) is not None else self.single(expr, optional=False)

    def single(self, expr: Expr, optional: bool) -> Tally:
        if self.shape(expr) is not None:
            raise ValueError(
                f"{to_text(expr)} is a list where one value is needed. Combine a process over it with sum, "
                "product, min or max, as in product(limitation(nutrients))."
            )
        if not isinstance(expr, Call):
            return Counter({frozenset({expr}) if expr in self.tracked else _NOTHING: 1})
        op, args = expr
        if op == MAYBE:
            if not optional or len(args) != 1:
                raise ValueError(f"In {to_text(expr)}: `maybe` takes one term, one factor or a whole formula.")
            return self.single(args[0], optional) + joint([])
        if spreads(expr):
            return self._spread(expr)
        if op in PRIMITIVES:
            return joint(self.single(arg, op in ("+", "*", "/") or (op == "-" and optional)) for arg in args)
        return self._calls(expr, [tuple(map(self.shape, args))], may_drop=False)

    def _spread(self, call: Call) -> Tally:
        if len(call.args) != 1:
            raise ValueError(f"In {to_text(call)}: `{call.op}` takes one list, or one process applied to a list.")
        target = spread_target(call)
        if target is None:
            if self.shape(call.args[0]) == () and call.op in EXTREMA:
                raise ValueError(f"{to_text(call)} has no members to choose from.")
            if any(self.shape(call.args[0]) or ()):
                raise ValueError(f"In {to_text(call)}: the members of the list must be single values.")
            return self.argument(call.args[0])
        may_drop = call.args[0] is not target
        shapes = [self.shape(arg) for arg in target.args]
        lengths = {len(shape) for shape in shapes if shape is not None} or {1}
        if len(lengths) > 1 or (call.op in EXTREMA and (may_drop or lengths == {0})):
            raise ValueError(
                f"In {to_text(call)}: lists must be equally long, and `min` and `max` need members that "
                "cannot drop out."
            )
        members = [tuple(shape and shape[k] for shape in shapes) for k in range(lengths.pop())]
        return self._calls(target, members, may_drop)

    def _calls(self, call: Call, members: list[tuple[Shape, ...]], may_drop: bool) -> Tally:
        wanted = self.grammar.callee(call.op).args
        if len(call.args) != len(wanted):
            raise ValueError(
                f"{to_text(call)}: {call.op} takes {counted(len(wanted), 'argument')}, ({', '.join(wanted)})."
            )
        ways = math.prod(may_drop + sum(self.grammar.form_counts(call.op, m, self.depth).values()) for m in members)
        return +joint([Counter({_NOTHING: ways}), *map(self.argument, call.args)])
