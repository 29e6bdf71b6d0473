"""A space whose equations are not written out, but gathered from what its processes add to each variable.

That is how ProBMoT states a model, and how one choice in a Lagramge grammar sets several equations.
"""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..core._expression import Expr, combine
from ..core._structure import STATIC, Structure
from ..core._task import check_names, in_order_of_use
from ._derivation import Chooser, Derivation, Scope
from ._grammar import Grammar
from ._processes import Process
from ._space import Space

MEAN = "mean"


class Total(NamedTuple):
    """How the effects on one state's derivative, or on one flow, are combined."""

    op: str  # "+", "*", "min", "max" or MEAN
    idle: float  # its value if nothing adds to it

    def of(self, effects: Sequence[Expr]) -> Expr:
        if not effects:
            return self.idle
        if self.op == MEAN:
            return combine("/", [combine("+", effects), float(len(effects))])
        return combine(self.op, effects)


class AssembledSpace(Space):
    """`task` has the states, and names in their balances every driver and shared parameter that may be used.

    A static task has observations in place of balances.
    """

    def __init__(
        self,
        task: Structure,
        processes: Mapping[str, Process],
        roots: Sequence[str],
        totals: Mapping[str, Total],
        depth: int,
        notes: Sequence[str] = (),
    ) -> None:
        self._roots, self._totals, self.notes = roots, totals, tuple(notes)
        check_names(task)
        self._set_up(task, Grammar(processes), depth)

    @property
    def identity(self) -> object:
        return [super().identity, self._roots, self._totals]

    def _count(self) -> int:
        return math.prod(sum(self._grammar.form_counts(root, (), self.depth).values()) for root in self._roots)

    def _derivation(self, choices: Mapping[str, str], otherwise: Chooser) -> Derivation:
        return _Assembly(self._roots, self._totals, self.task, self._grammar, self.depth, choices, otherwise)

    def _lines(self) -> list[str]:
        modelled = "Outputs" if self.task.kind == STATIC else "States"
        parts = {modelled: list(self.task.equations), "Drivers": self.task.inputs, "Processes": self._roots}
        return [*(f"{label}: {', '.join(names)}" for label, names in parts.items() if names), *self.notes]


class _Assembly(Derivation):
    def __init__(
        self,
        roots: Sequence[str],
        totals: Mapping[str, Total],
        task: Structure,
        grammar: Grammar,
        depth: int,
        choices: Mapping[str, str],
        otherwise: Chooser,
    ) -> None:
        self._roots, self._totals = roots, totals
        super().__init__(task, grammar, depth, choices, otherwise)

    def _build(self) -> Structure:
        for root in self._roots:
            self._call(root, [], root, Scope("", {}, frozenset(), self._depth))
        gathered = defaultdict(list)
        for target, effect in self._effects:
            gathered[target].append(effect)
        formulas = {name: total.of(gathered[name]) for name, total in self._totals.items()}
        balances = {state: formulas.pop(state) for state in self._task.balances}
        observations = dict(self._task.observations)
        if self._task.kind == STATIC:
            observations = {output: formulas.pop(output) for output in observations}
        flows = in_order_of_use(formulas)
        self._task = dataclasses.replace(self._task, balances=balances, observations=observations, flows=flows)
        self._forms = {path: form for path, form in self._forms.items() if len(self.points[path]) > 1}
        return super()._build()
