"""A space of structures: a task, with the libraries that it draws on."""

import copy
import inspect
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core._expression import Call, Expr, combine, delays_in, names_in
from ..core._formula import parse, to_text
from ..core._messages import as_names, check_whole, counted, suggestion
from ..core._ode import Model
from ..core._records import Record
from ..core._structure import Structure
from ..core._task import as_table, check_columns, read_task
from ._derivation import Chooser, Derivation, first
from ._grammar import Grammar, Tally, joint, spread_target, spreads
from ._processes import MAYBE, gather, read_toml

MAX_DEPTH = 20


class Space:
    """All the model structures that a task allows.

    Parameters
    ----------
    equations
        The time derivative of each state; or, by `kind`, its next value or its value. Formulas may call
        processes, `maybe` and `lag`.
    flows
        Named terms, each chosen and fitted once for all the formulas that name it.
    parameters, initial
        `[]` for any positive value, `[low, high]` for a range, or a number for a known constant.
        Initial values that are left out are estimated.
    hidden
        States with no column in the record.
    columns
        The record's column for a name in the formulas, where the two differ.
    observations
        Columns that are formulas of the states.
    libraries
        Built-in names or file paths.
    process
        The task's own processes, laid out as in a TOML file.
    kind
        "ode", "difference" or "static".
    dt
        The step of a difference equation. By default, the least time between the record's rows.
    depth
        How many calls of recursive processes may stand inside one another.

    Examples
    --------
    >>> import dynsift as ds
    >>> ds.Space({"N": "growth(N) - maybe(harvest(N))"}, libraries=["population"]).size
    20
    """

    notes: tuple[str, ...] = ()  # what a translation from another tool's file left out or assumed

    base: Model | None = None  # the model that it extends

    def __init__(
        self,
        equations: Mapping[str, str],
        *,
        flows: Mapping[str, str] | None = None,
        parameters: Mapping[str, Any] | None = None,
        initial: Mapping[str, Any] | None = None,
        hidden: Sequence[str] = (),
        columns: Mapping[str, str] | None = None,
        observations: Mapping[str, str] | None = None,
        libraries: Sequence[str | os.PathLike[str]] = (),
        process: Mapping[str, Mapping[str, Any]] | None = None,
        kind: str = "ode",
        dt: float | None = None,
        depth: int = 3,
    ) -> None:
        task = read_task(equations, flows, observations, parameters, initial, hidden, columns, kind, dt)
        sources = [libraries] if isinstance(libraries, str | os.PathLike) else libraries
        self._set_up(task, Grammar(gather(sources, process)), depth)

    def _set_up(self, task: Structure, grammar: Grammar, depth: int) -> None:
        check_columns(task)
        self.task, self._grammar, self.depth = task, grammar, check_whole("depth", depth, 1, MAX_DEPTH)
        try:
            self._size = self._count()
        except RecursionError:
            raise ValueError("Processes call one another too deeply to follow. Lower `depth`.") from None
        if self._size == 0:
            raise ValueError(
                f"No structure is complete within depth {depth}. Give each recursive process a form that "
                "does not call it again, or raise `depth`."
            )

    @classmethod
    def load(cls, path: str | os.PathLike[str], **changes: Any) -> Space:
        """Read a task from a TOML file. Keywords replace the file's entries of the same name.

        It also translates a ProBMoT task (.xml), model (.pbm) or library (.pbl), and a Lagramge grammar.
        These take `inputs`, `columns`, `hidden`, `initial` and `depth`; a grammar needs `states`.
        """
        if Path(path).suffix.lower() != ".toml":
            from .foreign._loading import load_foreign

            if translated := load_foreign(Path(path), changes):
                return translated
        task = checked_keys(read_toml(Path(path)) | changes)
        if "equations" not in task:
            raise ValueError(f"{path} has no [equations]. To use it as a library, list it in a task's `libraries`.")
        return cls(**task)

    @staticmethod
    def from_roles(roles: Mapping[str, Any], record: Record | None = None, *, states: Sequence[str] = ()) -> Space:
        """The space of lake models for columns that play the given roles.

        Parameters
        ----------
        roles
            A column or several for "phytoplankton", "zooplankton" and "nutrients"; one for "detritus",
            "sediment", "temperature", "light" and "flow"; and "loads", from a nutrient to the column of its load.
        record
            Gives the temperature at which rates are quoted (otherwise 20) and the length of a year.
        states
            The pools to model beside the phytoplankton. The rest are drivers. One with no column is hidden.

        Examples
        --------
        >>> import dynsift as ds
        >>> ds.Space.from_roles({"phytoplankton": "chl", "nutrients": ["po4", "no3"], "light": "rad"}).size
        6000
        """
        from ._lake import lake_space

        return lake_space(roles, record, as_names(states))

    @classmethod
    def from_model(cls, model: Model, add: Mapping[str, str], **task: Any) -> Space:
        """A model's equations with more terms. A fit starts from the model's values, as well as afresh.

        Parameters
        ----------
        add
            What to add to the formula of a state, flow or observation. Any other name is a new state.
        **task
            Any keyword of `Space`, such as `flows`, `parameters` or `libraries`.

        Examples
        --------
        >>> import dynsift as ds
        >>> model = ds.Model({"S": "inflow - k*S"}, parameters={"k": 0.1})
        >>> ds.Space.from_model(model, {"S": "-maybe(outflow.threshold(S))"}, libraries=["stores"]).size
        2
        """
        if not isinstance(model, Model):
            raise TypeError("Give a model made of equations. A transfer function's `decompositions` have such models.")
        own = {key: value for key, value in model.structure.to_dict().items() if key not in ("forms", "roles")}
        for name, formula in as_table("add", add).items():
            table = next((own[key] for key in ("flows", "observations") if name in own[key]), own["equations"])
            table[name] = to_text(combine("+", [parse(table.get(name, 0)), parse(formula)]))
        for key, value in checked_keys(task).items():
            earlier: Any = own.get(key)
            own[key] = (
                earlier | as_table(key, value)
                if isinstance(earlier, dict)
                else [*earlier, *as_names(value)]
                if key == "hidden"
                else value
            )
        space = cls(**own)
        space.base = model
        return space

    @property
    def size(self) -> int:
        """The number of derivations, counted without listing them."""
        return self._size

    @property
    def identity(self) -> object:
        """Plain data that differs between any two spaces that do."""
        processes = {
            op: [callee.args, {key: form.identity for key, form in callee.forms.items()}]
            for op, callee in sorted(self._grammar.callees.items())
        }
        return [self.task.to_dict(), processes, self.depth]

    @property
    def sketchable(self) -> bool:
        forms = [form.whole for callee in self._grammar.callees.values() for form in callee.forms.values()]
        return self.task.sketchable and not (self.task.inputs and delays_in(forms))

    @property
    def parts(self) -> list[str]:
        """The names of its flows, processes and parameters."""
        processes = self._grammar.processes
        own = [name for process in processes.values() for form in process.forms.values() for name in form.parameters]
        sample = self.derive({}).structure
        aliases = [alias for path in sample.parameters for alias in sample.aliases(path)]
        return sorted({*self.task.flows, *self.task.parameters, *processes, *own, *aliases})

    def charge(self, choices: Iterable[str]) -> None:
        """All its structures are equally likely beforehand."""

    def with_task(self, task: Structure) -> Space:
        """The same space, with something changed that does not affect its choices."""
        changed = copy.copy(self)
        changed.task = task
        return changed

    def derive(self, choices: Mapping[str, str], otherwise: Chooser = first) -> Derivation:
        try:
            return self._derivation(choices, otherwise)
        except RecursionError:
            raise ValueError("Flows or processes name one another too deeply to follow.") from None

    def _derivation(self, choices: Mapping[str, str], otherwise: Chooser) -> Derivation:
        return Derivation(self.task, self._grammar, self.depth, choices, otherwise)

    def __iter__(self) -> Iterator[Derivation]:
        """Each derivation, as an odometer turns: the last choice changes fastest."""
        choices: dict[str, str] = {}
        while True:
            derivation = self.derive(choices)
            yield derivation
            choices = dict(derivation.chosen)
            for path, options in reversed(derivation.points.items()):
                if (position := options.index(choices.pop(path)) + 1) < len(options):
                    choices[path] = options[position]
                    break
            else:
                return

    def __repr__(self) -> str:
        return "\n  ".join([f"Space of {counted(self.size, 'structure')}", *self._lines()])

    def _lines(self) -> list[str]:
        return self.task.lines

    def _count(self) -> int:
        """A flow's choices count once, and only in the derivations that use it."""
        task = self.task
        roots = [*task.balances.values(), *task.observations.values()]
        certain = {name for formula in roots for name in _certain_names(formula)}
        for name in reversed(list(task.flows)):
            certain |= _certain_names(task.flows[name]) if name in certain else set()
        tracked = frozenset(task.flows.keys() - certain)

        def tally(formula: Expr) -> Tally:
            return self._grammar.tally(formula, {}, self.depth, tracked)

        total = joint(map(tally, roots))
        for name in reversed(list(task.flows)):
            using = Counter({used - {name}: n for used, n in total.items() if name in used or name in certain})
            idle = Counter({used: n for used, n in total.items() if name not in used and name not in certain})
            total = joint([using, tally(task.flows[name])]) + idle
        return sum(total.values())


def checked_keys(task: Mapping[str, Any]) -> Mapping[str, Any]:
    keys = list(inspect.signature(Space).parameters)
    for key in task:
        if key not in keys:
            raise ValueError(f"A task has no key {key!r}. {suggestion(key, keys)}")
    return task


def _certain_names(formula: Expr) -> set[str]:
    """The names that every derivation of a formula reaches."""
    if not isinstance(formula, Call):
        return set(names_in([formula]))
    if spreads(formula) and (target := spread_target(formula)):
        formula = target
    return set() if formula.op == MAYBE else set().union(*map(_certain_names, formula.args))
