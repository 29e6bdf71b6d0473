"""What a ProBMoT library or model declares, before any of it is given a meaning."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lark import Tree

from ...core._messages import suggestion
from ...core._structure import Range
from ._source import Place, parse_source, read_source

GRAMMAR = "probmot.lark"
_ATTRIBUTES = ("range", "unit", "aggregation", "role", "initial", "fit_range", "fit_start")
_ROLES = ("exogenous", "endogenous")
_PROPERTIES = ("vars", "consts", "equations", "processes", "entities", "compartments")


class Parameter(NamedTuple):
    name: str
    template: str
    least: float
    most: float


@dataclass
class Declaration:
    """A template, or an instance of one."""

    kind: str  # "entity", "process" or "compartment"
    name: str
    template: str  # that it is an instance of, or that it inherits from
    place: Place
    properties: dict[str, list[Tree]]
    parameters: list[Parameter] = field(default_factory=list)
    arguments: list[Tree] = field(default_factory=list)

    def attributes(self, key: str) -> dict[str, dict[str, Any]]:
        """Of each variable or constant. What follows `=` is its "value"."""
        return dict(map(self._attributes, self.properties.get(key, [])))

    def _attributes(self, node: Tree) -> tuple[str, dict[str, Any]]:
        if node.data == "declaration":
            name, block, value = children(node)
            found = {key: self._literal(values[0]) for key, values in _properties(block).items() if values}
            self._check_attributes(str(name), found, line_of(node))
            return str(name), found | ({} if value is None else {"value": self._literal(value)})
        if node.data == "assignment":
            name, value = children(node)
            return dotted(name), {"value": self._literal(value)}
        return dotted(node), {}

    def _check_attributes(self, name: str, attributes: dict[str, Any], line: int) -> None:
        place = Place(self.place.path, line)
        for key in attributes.keys() - set(_ATTRIBUTES):
            raise ValueError(place.say(f"{name} has the unknown attribute {key!r}. {suggestion(key, _ATTRIBUTES)}"))
        if (role := attributes.get("role") or _ROLES[0]) not in _ROLES:
            raise ValueError(place.say(f"{name} has the unknown role {role!r}. {suggestion(str(role), _ROLES)}"))

    def _literal(self, node: Tree) -> Any:
        parts, place = children(node), Place(self.place.path, line_of(node))
        if node.data == "interval":
            if not (ends := Range(*(_bound(part, place) for part in parts))).low <= ends.high:
                raise ValueError(place.say(f"the range <{ends.low:g}, {ends.high:g}> is empty."))
            return ends
        if node.data == "negate" and parts[0].data == "number":
            return -self._literal(parts[0])
        if node.data in ("number", "text", "reference"):
            return float(parts[0]) if node.data == "number" else None if parts == ["null"] else str(parts[0])
        raise ValueError(place.say("a number, a range or a word is expected here."))


class Document(NamedTuple):
    path: Path
    name: str
    library: str  # the one that a model uses; nothing in a library
    incomplete: bool
    declarations: dict[str, Declaration]


def read_document(path: Path) -> Document:
    heading, *items = children(parse_source(GRAMMAR, read_source(path), Place(path, 1)))
    adjective, name, library = children(heading) if heading.data == "model" else (None, *children(heading), "")
    if adjective not in (None, "incomplete"):
        raise ValueError(Place(path, line_of(heading)).say(f"{str(adjective)!r} models cannot be translated."))
    declarations: dict[str, Declaration] = {}
    for declaration in _declarations(items, path, ""):
        if declarations.setdefault(declaration.name, declaration) is not declaration:
            raise ValueError(declaration.place.say(f"{declaration.name!r} is declared twice."))
    return Document(path, str(name), str(library), bool(adjective), declarations)


def _declarations(items: list[Tree], path: Path, prefix: str) -> Iterator[Declaration]:
    """What a compartment holds takes its name as a prefix."""
    for item in items:
        place = Place(path, line_of(item))
        if item.data == "compartment":
            name, _, *inside = children(item)
            yield from _declarations(inside, path, f"{prefix}{name}.")
            continue
        kind, name, listed, template, block = children(item)
        declaration = Declaration(str(kind.children[0]), prefix + name, str(template or ""), place, _properties(block))
        for key in declaration.properties.keys() - set(_PROPERTIES):
            raise ValueError(place.say(f"{name} has the unknown section {key!r}. {suggestion(key, _PROPERTIES)}"))
        if listed and item.data == "template":
            declaration.parameters = [_parameter(node, place) for node in children(listed)]
        elif listed:
            declaration.arguments = children(listed)
        yield declaration


def _properties(block: Tree) -> dict[str, list[Tree]]:
    found: dict[str, list[Tree]] = {}
    for key, *values in map(children, children(block)):
        found.setdefault(str(key), []).extend(values)
    return found


def _parameter(node: Tree, place: Place) -> Parameter:
    name, template, size = children(node)
    ends = [_bound(end, place) for end in children(size) if end] if size else [1.0]
    return Parameter(str(name), str(template), ends[0], ends[-1])


def _bound(node: Tree, place: Place) -> float:
    try:
        if not math.isnan(value := float("".join(children(node)))):
            return value
    except ValueError:
        pass
    raise ValueError(place.say(f"{''.join(children(node))!r} is not a number or inf."))


def children(node: Tree) -> list[Any]:
    return node.children


def line_of(node: Tree) -> int:
    return node.meta.line


def dotted(node: Tree) -> str:
    return ".".join(part for part in children(node) if isinstance(part, str))
