"""ProBMoT's templates, applied to a model's entities, as processes whose forms are the leaves below each."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations, product
from typing import Any

from lark import Tree

from ...core._expression import Call, Expr, combine, names_in
from ...core._messages import suggestion
from ...core._structure import SIGNED, Range
from .._processes import Form, Process
from ._probmot_files import Declaration, Document, Parameter, children, dotted, line_of
from ._probmot_formulas import expression
from ._source import Place, Untranslatable

MAX_FORMS = 20_000
_MAX_SEARCHED_MEMBERS = 10  # of a set, each subset of which is a form

Entities = tuple[str, ...]
Binding = Mapping[str, Entities]


def constant_range(attributes: Mapping[str, Any]) -> Range:
    if isinstance(value := attributes.get("value"), float):
        return Range(value, value)
    return next((attributes[key] for key in ("fit_range", "range") if isinstance(attributes.get(key), Range)), SIGNED)


class Translator:
    """A name such as `phyto.conc` is an entity's variable or constant. A process's own constants have no dot."""

    def __init__(self, library: Document, model: Document) -> None:
        self._templates, self._model = library.declarations, model.declarations
        self.processes: dict[str, Process] = {}
        self.variables: dict[str, dict[str, Any]] = {}
        self.constants: dict[str, Range] = {}
        self.differential: dict[str, bool] = {}  # for each variable that has an equation
        self.faults: list[str] = []
        self._names: dict[object, str] = {}
        self._forms_made = 0
        self._nested: set[str] = set()
        self._entities: dict[str, list[str]] = {}  # the templates that each is an instance of
        instances = [item for item in self._model.values() if item.kind == "process"]
        for entity in (item for item in self._model.values() if item.kind == "entity"):
            with self.at(entity.place):
                self._declare(entity)
        names = {}
        for instance in instances:
            with self.at(instance.place):
                names[instance.name] = self._instance(instance)
        self.roots = [process for name, process in names.items() if name not in self._nested]

    @contextmanager
    def at(self, place: Place) -> Iterator[None]:
        try:
            yield
        except Untranslatable as fault:
            self.faults.append(place.say(str(fault)))

    def _lineage(self, name: str) -> list[Declaration]:
        """A template after its ancestors."""
        line: list[Declaration] = []
        while name:
            if name not in self._templates:
                raise Untranslatable(f"the library has no template {name!r}. {suggestion(name, self._templates)}")
            if any(template.name == name for template in line):
                raise Untranslatable(f"the template {name!r} inherits from itself.")
            line.insert(0, self._templates[name])
            name = line[0].template
        return line

    def _leaves(self, name: str) -> list[str]:
        self._lineage(name)
        below = [template.name for template in self._templates.values() if template.template == name]
        return [leaf for child in below for leaf in self._leaves(child)] or [name]

    def _declare(self, entity: Declaration) -> None:
        lineage = self._lineage(entity.template)
        self._entities[entity.name] = [template.name for template in lineage]
        for key in ("vars", "consts"):
            known = _merged(lineage, key)
            for name in entity.attributes(key).keys() - known.keys():
                self.faults.append(entity.place.say(f"{entity.template} has no {name!r}. {suggestion(name, known)}"))
            for name, attributes in _merged([*lineage, entity], key).items():
                if key == "vars":
                    self.variables[f"{entity.name}.{name}"] = attributes
                else:
                    self.constants[f"{entity.name}.{name}"] = constant_range(attributes)

    def _find(self, name: str, near: Declaration, kind: str) -> Declaration | None:
        """In the compartment of `near`, or in one around it."""
        steps = near.name.split(".")[:-1]
        found = (self._model.get(".".join([*steps[:k], name])) for k in range(len(steps), -1, -1))
        return next((item for item in found if item and item.kind == kind), None)

    def _instance(self, instance: Declaration) -> str:
        options = [self._sets(argument, instance) for argument in instance.arguments]
        known = {name for leaf in self._leaves(instance.template) for name in _merged(self._lineage(leaf), "consts")}
        for name in instance.attributes("consts").keys() - known:
            self.faults.append(instance.place.say(f"{instance.template} has no {name!r}. {suggestion(name, known)}"))
        return self._process(instance.name, [instance.name], instance.template, options, instance)

    def _sets(self, argument: Tree, instance: Declaration) -> list[Entities]:
        """The sets of entities that an argument may be."""

        def entities(node: Tree) -> Entities:
            if node.data == "set":
                return tuple(name for member in children(node) for name in entities(member))
            if not (found := self._find(dotted(node), instance, "entity")):
                raise Untranslatable(f"there is no entity {dotted(node)!r}. {suggestion(dotted(node), self._entities)}")
            return (found.name,)

        if argument.data == "set" and [part.data for part in children(argument)] == ["set", "set"]:
            return _subsets(*map(entities, children(argument)))
        return [entities(argument)]

    def _process(
        self,
        key: object,
        names: Sequence[str],
        template: str,
        options: Sequence[Sequence[Entities]],
        instance: Declaration | None,
    ) -> str:
        if key in self._names:
            return self._names[key]
        taken, plain = set(self._names.values()), [name.replace(".", "_") for name in names]
        self._names[key] = name = next((n for n in plain if n not in taken), f"{plain[-1]}_{len(taken)}")
        forms = {}
        for leaf in self._leaves(template):
            lineage = self._lineage(leaf)
            parameters = [parameter for ancestor in lineage for parameter in ancestor.parameters]
            for binding, searched in self._bindings(parameters, options):
                self._forms_made += 1
                if self._forms_made > MAX_FORMS:
                    raise ValueError(f"The model has more than {MAX_FORMS:,} alternatives for its processes.")
                forms["_".join([leaf, *searched])] = self._form(lineage, binding, instance)
        if not forms:
            raise Untranslatable(f"no template under {template!r} takes these entities.")
        self.processes[name] = Process((), forms)
        return name

    def _bindings(
        self, parameters: Sequence[Parameter], given: Sequence[Sequence[Entities]]
    ) -> Iterator[tuple[Binding, list[str]]]:
        """Each way to fill the parameters, and the entities that set it apart. Those left open are searched."""
        options = []
        for k, parameter in enumerate(parameters):
            fitting = tuple(name for name, kinds in self._entities.items() if parameter.template in kinds)
            single = [(name,) for name in fitting] if parameter.most == 1 else None
            sets = given[k] if k < len(given) else single or _subsets((), fitting)
            options.append([s for s in sets if set(s) <= set(fitting) and parameter.least <= len(s) <= parameter.most])
        for chosen in product(*options) if len(given) <= len(parameters) else ():
            searched = [name for own, sets in zip(chosen, options, strict=True) if len(sets) > 1 for name in own]
            yield {parameter.name: own for parameter, own in zip(parameters, chosen, strict=True)}, searched

    def _form(self, lineage: Sequence[Declaration], binding: Binding, instance: Declaration | None) -> Form:
        constants = _merged([*lineage, instance] if instance else lineage, "consts")
        effects: list[tuple[str, Expr]] = []
        calls: list[Expr] = []
        entries = list(instance.properties.get("processes", [])) if instance else []
        for template in lineage:
            for equation in template.properties.get("equations", []):
                with self.at(Place(template.place.path, line_of(equation))):
                    effects += [self._effect(equation, own, constants) for own, _ in _copies(equation, binding)]
            for slot in template.properties.get("processes", []):
                with self.at(Place(template.place.path, line_of(slot))):
                    for own, members in _copies(slot, binding):
                        entry = dotted(entries.pop(0)) if entries else None
                        calls.append(Call(self._subprocess(slot, own, members, entry, instance), ()))
        used = names_in(effect for _, effect in effects)
        ranges = {name: constant_range(attributes) for name, attributes in constants.items() if name in used}
        return Form(combine("+", calls), ranges, "", tuple(effects))

    def _subprocess(
        self, slot: Tree, binding: Binding, members: Entities, entry: str | None, parent: Declaration | None
    ) -> str:
        if entry and parent and (named := self._find(entry, parent, "process")):
            self._nested.add(named.name)
            return self._instance(named)
        if slot.data != "call":
            raise Untranslatable("a subprocess is written as Template(arguments).")
        template, *arguments = children(slot)
        if (
            entry
            and parent
            and (entry not in self._templates or template not in [t.name for t in self._lineage(entry)])
        ):
            self.faults.append(parent.place.say(f"{entry!r} is neither a process nor a kind of {template}."))
            entry = None
        template, given = str(entry or template), tuple(_bound(argument, binding) for argument in arguments)
        stem = "_".join([template, *members])
        names = [stem, "_".join([stem, *(given[0] if given else ())])]
        return self._process((template, given), names, template, [[own] for own in given], None)

    def _effect(self, equation: Tree, binding: Binding, constants: Mapping[str, object]) -> tuple[str, Expr]:
        def resolve(node: Tree) -> str:
            _, *rest = children(node)
            if not rest and dotted(node) in constants:
                return dotted(node)
            entities = _bound(node, binding) if rest else ()
            name = ".".join([*entities, *rest])
            if len(entities) != 1 or not (name in self.variables or name in self.constants):
                raise Untranslatable(f"{dotted(node)!r} is not a constant, or a variable of one entity.")
            return name

        if equation.data != "assignment":
            raise Untranslatable("an equation needs an `=`.")
        left, right = children(equation)
        differential = left.data == "call" and len(left.children) == 2 and left.children[0] == "td"
        left = children(left)[1] if differential else left
        if left.data != "reference" or (target := resolve(left)) not in self.variables:
            raise Untranslatable("the left of an equation must be a variable, or td() of one.")
        if self.differential.setdefault(target, differential) != differential:
            raise Untranslatable(f"{target} has both differential and algebraic equations.")
        return target, expression(right, resolve)


def _merged(declarations: Sequence[Declaration], key: str) -> dict[str, dict[str, Any]]:
    merged: dict[str, dict[str, Any]] = {}
    for declaration in declarations:
        for name, attributes in declaration.attributes(key).items():
            merged[name] = merged.get(name, {}) | attributes
    return merged


def _bound(reference: Tree, binding: Binding) -> Entities:
    """The entities for which the start of a reference stands."""
    head = children(reference)[0] if reference.data == "reference" else None
    name = children(head)[0] if isinstance(head, Tree) else head
    if name not in binding:
        raise Untranslatable(f"{str(name or reference.data)!r} is not a parameter of the template.")
    return binding[str(name)]


def _copies(node: Tree, binding: Binding) -> Iterator[tuple[Binding, Entities]]:
    """A binding for each choice of members by the iterators in an equation or a subprocess, with those members."""
    iterators = dict(map(children, node.find_data("iterator")))
    for name in set(iterators.values()) - binding.keys():
        raise Untranslatable(f"{str(name)!r} is not a parameter of the template.")
    for members in product(*(binding[over] for over in iterators.values())):
        yield {**binding, **{name: (member,) for name, member in zip(iterators, members, strict=True)}}, members


def _subsets(least: Entities, most: Entities) -> list[Entities]:
    optional = [name for name in most if name not in least]
    if len(optional) > _MAX_SEARCHED_MEMBERS:
        raise Untranslatable(f"a set is searched among more than {_MAX_SEARCHED_MEMBERS} entities.")
    return [(*least, *extra) for size in range(len(optional) + 1) for extra in combinations(optional, size)]
