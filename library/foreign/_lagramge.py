"""Lagramge's grammars, as a space: each nonterminal is a process, and each alternative a form."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from lark import Token

from ...core._expression import PI, TIME, Call, Expr, substitute, walk
from ...core._messages import as_names, check_option, counted
from ...core._records import is_time_header, numbered_name, unused_name
from ...core._structure import ODE, STATIC, Range, Structure
from ...core._task import as_table, read_range, read_ranges
from .._assembly import AssembledSpace, Total
from .._processes import Form, Process
from ._c_code import CCode, strip_comments
from ._source import Place, Untranslatable, parse_source, read_source, refuse

_ANY_VARIABLE, _VARIABLE, _ROOT = "V", "variable_", "rhs"
_OCCURRENCE = r"\s*(const\s*\[[^\]]*\]|\w+)\s*(?:\.(\d+))?\s*"
_EQUALITY = re.compile(f"{_OCCURRENCE}=={_OCCURRENCE}")


def load(
    path: Path,
    *,
    states: Sequence[str] = (),
    inputs: Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    hidden: Sequence[str] = (),
    initial: Mapping[str, Any] | None = None,
    depth: int = 5,
    kind: str = ODE,
) -> AssembledSpace:
    check_option("kind", kind, (ODE, STATIC))
    states = as_names(states)
    if not states:
        raise ValueError(f"{path} is a Lagramge grammar. Say which columns it models with `states`, as -v does.")
    parts = parse_source("lagramge.lark", read_source(path), Place(path, 1)).children
    rules: dict[str, list[list[Token]]] = {}
    for name, *alternatives in (part.children for part in parts if not isinstance(part, Token)):
        rules.setdefault(str(name), []).extend(alternative.children for alternative in alternatives)
    drivers = [name for name in as_names(inputs) if name not in states]
    variables = None if inputs is None else drivers if kind == STATIC else [*states, *drivers]
    code = CCode(parts[0][2:-2] if isinstance(parts[0], Token) else "")
    translator = _Translator(path, rules, states, variables, code)
    refuse(translator.faults, path)

    equations = dict.fromkeys(translator.targets, Call("+", tuple(translator.used)))
    # A variable may be the record's index. It then has that value, where our `t` would count from the first row.
    aliases = {
        name: column
        for column, name in translator.names.items()
        if is_time_header(column) and name in (*translator.used, *equations)
    }
    task = Structure(
        balances={} if kind == STATIC else equations,
        observations=equations if kind == STATIC else {},
        initial=read_ranges("initial", initial),
        hidden=as_names(hidden),
        columns=aliases | as_table("columns", columns),
        kind=kind,
    )
    totals = dict.fromkeys(equations, Total("+", 0.0))
    return AssembledSpace(task, translator.processes, [translator.root], totals, depth, translator.notes)


class _Translator:
    def __init__(
        self,
        path: Path,
        rules: Mapping[str, list[list[Token]]],
        states: Sequence[str],
        variables: Sequence[str] | None,
        code: CCode,
    ) -> None:
        self._path, self._rules, self._variables, self._code = path, rules, variables, code
        tokens = [token for alternatives in rules.values() for alternative in alternatives for token in alternative]
        named = [token.removeprefix(_VARIABLE) for token in tokens if token.startswith(_VARIABLE)]
        columns = [*states, *(variables or ()), *named]
        # The name of each column in formulas, where `t` is reserved for the elapsed time.
        self.names = {column: unused_name(column, columns) if column == TIME else column for column in columns}
        self.targets = [self.names[state] for state in states]
        self._reserved = {TIME, PI, *self.names.values()}
        self.processes: dict[str, Process] = {}
        self.used: dict[str, None] = {}
        self.faults: list[str] = []
        self.notes: list[str] = []
        start = next(iter(rules))
        self.root = start if len(states) > 1 else _ROOT
        self._pending = [start]
        if len(states) == 1:
            self.processes[_ROOT] = Process((), {_ROOT: Form(0.0, {}, "", ((self.targets[0], Call(start, ())),))})
        for name in self._pending:
            self._translate(name, self.targets if name == self.root else ())

    def _translate(self, name: str, targets: Sequence[str]) -> None:
        forms: dict[str, Form] = {}
        for column in (self._variables or ()) if name == _ANY_VARIABLE else ():
            forms[column] = Form(self._use_column(column), {}, "")
        for tokens in self._rules.get(name, ()):
            place = Place(self._path, tokens[0].line or 0)
            try:
                forms[_label(tokens, forms)] = self._build_form(tokens, targets, place)
            except (Untranslatable, ValueError) as fault:
                self.faults.append(place.say(str(fault)))
        self.processes[name] = Process((), forms, nests=True)

    def _build_form(self, tokens: Sequence[Token], targets: Sequence[str], place: Place) -> Form:
        symbols = [token for token in tokens if token.type != "CONSTRAINTS"]
        sources = _resolve_equalities(symbols, tokens[-1][1:-1] if len(symbols) < len(tokens) else "")
        ranges: dict[str, Range] = {}
        # As in the C that Lagramge generates, each operand is evaluated once, and the formula refers to its value.
        operands = {
            f"__{index}": self._translate_operand(symbols[index], ranges)
            for index in dict.fromkeys(sources)
            if _is_operand(symbols[index])
        }
        words = [f"__{index}" if _is_operand(symbols[index]) else symbols[index] for index in sources]
        sides = [" ".join(side) for separator, side in groupby(words, lambda word: word == "#") if not separator]
        if len(sides) != max(len(targets), 1):
            expected = f"there are {len(targets)} states" if targets else "only a system's first rule may have several"
            raise Untranslatable(f"this has {counted(len(sides), 'right-hand side')}, and {expected}.")
        formulas = [self._code.translate(side, list(operands)) for side in sides]
        self._note_precedence(symbols, place)

        uses = Counter(node for formula in formulas for node in walk(formula) if isinstance(node, str))
        if all(uses[name] == 1 for name, operand in operands.items() if isinstance(operand, Call)):
            return _assemble_form([substitute(formula, operands) for formula in formulas], targets, ranges)
        # A process's arguments are derived once, so passing a subtree as one shares its choices and constants.
        shared = numbered_name("shared", self.processes)
        self.processes[shared] = Process(tuple(operands), {shared: _assemble_form(formulas, targets, {})})
        return Form(Call(shared, tuple(operands.values())), ranges, "")

    def _translate_operand(self, token: Token, ranges: dict[str, Range]) -> Expr:
        if token.type == "CONSTANT":
            return self._constant(token, ranges)
        if token.type == "NONTERMINAL":
            self._require(str(token))
            return Call(str(token), ())
        return self._use_column(token.removeprefix(_VARIABLE))

    def _use_column(self, column: str) -> str:
        self.used[self.names[column]] = None
        return self.names[column]

    def _constant(self, token: str, ranges: dict[str, Range]) -> str:
        try:
            stem, low, _, high = token.partition("[")[2][:-1].split(":")
            ends = [float(low), float(high)]
        except ValueError:
            raise Untranslatable(f"{token} is not of the form const[name:lower:initial:upper].") from None
        stem = stem.strip() if stem.strip("_ ") and stem.strip().isidentifier() else "c"
        name = numbered_name(stem, self._reserved | ranges.keys())
        ranges[name] = read_range(stem, ends)
        return name

    def _require(self, name: str) -> None:
        if name == _ANY_VARIABLE and self._variables is None:
            raise Untranslatable("V is any state or driver. Name the drivers with `inputs`, or pass inputs=[].")
        if name != _ANY_VARIABLE and name not in self._rules:
            raise Untranslatable(f"there is no rule for {name}.")
        self._pending += [name] * (name not in self._pending)

    def _note_precedence(self, tokens: Sequence[Token], place: Place) -> None:
        """Pasted as text, `c * E` would multiply only the first term of a sum."""
        for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
            looser = "+-*/" if before == "/" else "+-" if before in ("*", "-") or after in ("*", "/") else ""
            if token.type == "NONTERMINAL" and set(looser) & self._bare_operators(token, set()):
                self.notes.append(place.say(f"{token} is taken as a whole, as if in brackets."))
                return

    def _bare_operators(self, name: str, met: set[str]) -> set[str]:
        found: set[str] = set()
        met.add(name)
        for tokens in self._rules.get(name, []):
            level = 0
            for position, token in enumerate(tokens):
                level += (token == "(") - (token == ")")
                if level == 0 and token.type == "NONTERMINAL" and token not in met:
                    found |= self._bare_operators(token, met)
                elif level == 0 and position and token.type == "SIGN":
                    found.add(token)
        return found


def _label(tokens: Sequence[Token], taken: Mapping[str, object]) -> str:
    """The alternative as it is written, in brief."""
    symbols = (token for token in tokens if token.type != "CONSTRAINTS")
    text = "".join("const" if token.type == "CONSTANT" else token.removeprefix(_VARIABLE) for token in symbols)
    return text if text not in taken else f"{text}({len(taken) + 1})"


def _is_operand(token: Token) -> bool:
    return token.type in ("CONSTANT", "NONTERMINAL") or token.startswith(_VARIABLE)


def _assemble_form(formulas: Sequence[Expr], targets: Sequence[str], ranges: Mapping[str, Range]) -> Form:
    """A form whose value is the only formula; or one that adds each formula to its target."""
    if targets:
        return Form(0.0, ranges, "", tuple(zip(targets, formulas, strict=True)))
    return Form(formulas[0], ranges, "")


def _resolve_equalities(symbols: Sequence[Token], constraints: str) -> list[int]:
    """For each symbol, the index of the first symbol that `==` constraints make it equal to."""

    def find_occurrence(name: str, number: str | None) -> int:
        indexes = [index for index, symbol in enumerate(symbols) if symbol == name and _is_operand(symbol)]
        if not 1 <= int(number or 1) <= len(indexes):
            raise Untranslatable(f"a constraint names {name}.{number or 1}, which the alternative does not have.")
        return indexes[int(number or 1) - 1]

    sources = list(range(len(symbols)))
    for constraint in filter(None, map(str.strip, strip_comments(constraints).split(";"))):
        if not (match := _EQUALITY.fullmatch(constraint)):
            raise Untranslatable(
                f"the constraint {constraint!r} is not of the form A.1 == A.2. To restrict the combinations in "
                "another way, write those that are allowed as alternatives."
            )
        first, second = sorted(sources[find_occurrence(*match.group(k, k + 1))] for k in (1, 3))
        sources = [first if source == second else source for source in sources]
    return sources
