"""ProBMoT's libraries, models and tasks, as a space."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lark import Tree

from ...core._expression import TIME, Call, Expr, names_in
from ...core._messages import as_names, listing, suggestion
from ...core._structure import Range, Structure
from ...core._task import as_table, read_ranges
from .._assembly import MEAN, AssembledSpace, Total
from .._processes import Process
from ._probmot_files import GRAMMAR, Document, dotted, read_document
from ._probmot_formulas import expression
from ._probmot_processes import Translator
from ._probmot_task import Mapped, Task, read_task_file
from ._source import Untranslatable, parse_source, refuse

_AGGREGATIONS = {"sum": "+", "product": "*", "average": MEAN, "minimum": "min", "maximum": "max"}


def load(
    path: Path,
    *,
    libraries: Sequence[str | os.PathLike[str]] = (),
    inputs: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    hidden: Sequence[str] | None = None,
    parameters: Mapping[str, Any] | None = None,
    initial: Mapping[str, Any] | None = None,
    depth: int = 3,
) -> AssembledSpace:
    task = read_task_file(path) if path.suffix.lower() == ".xml" else None
    library, model = _documents(path, task, [libraries] if isinstance(libraries, str | os.PathLike) else libraries)
    translator = Translator(library, model)
    variables = translator.variables
    for name in as_names(inputs):
        if name not in variables:
            raise ValueError(f"`inputs` names {name!r}, which is no variable. {suggestion(name, variables)}")
    driving = _variables(task.exogenous, model, translator) if task else {}
    computed = [
        name
        for name, attributes in variables.items()
        if attributes.get("role") == "endogenous" and name not in driving and name not in as_names(inputs)
    ]
    states = [name for name in computed if translator.differential.get(name)]
    observations, observed = _outputs(task, model, states, translator) if task else ({}, dict.fromkeys(states, ""))
    totals = {name: _total(name, name in states, translator, model) for name in computed}
    from_data = _variables(task.endogenous, model, translator) if task and task.uses_dataset_values else {}
    refuse(translator.faults, path)
    if not states:
        raise ValueError(f"{model.path} has no endogenous variable with a differential equation.")

    used = _used([*states, *names_in(observations.values())], computed, translator.processes)
    constants = {name: limits for name, limits in translator.constants.items() if name in used}
    shared = [name for name in used if name not in computed and (name in variables or name in constants)]
    constants |= (
        {name: task.constants[name] for name in names_in(observations.values()) if name in task.constants}
        if task
        else {}
    )
    starts = {name: _initial(variables[name], name in from_data) for name in states}
    time_column = as_table("columns", columns).get(TIME) or (task and task.time_column)
    # An exogenous variable named t that has no column is the time itself, and not the time since the first row.
    clocks = {name: time_column or TIME for name in shared if name in variables and name.endswith(".t")}
    mapped = {
        name: column
        for name, column in {**clocks, **driving, **observed}.items()
        if column and name in (*used, *observations)
    }
    mapped |= {TIME: time_column} if time_column else {}
    structure = Structure(
        balances=dict.fromkeys(states, Call("+", tuple(shared))),
        observations=observations,
        parameters=constants | read_ranges("parameters", parameters),
        initial={name: ends for name, ends in starts.items() if ends} | read_ranges("initial", initial),
        hidden=tuple(name for name in states if name not in observed) if hidden is None else as_names(hidden),
        # A flow that is only observed must not be taken for a driver.
        flows={name: 0.0 for name in names_in(observations.values()) if name in computed and name not in states},
        columns=mapped | as_table("columns", columns),
    )
    live = {name: total for name, total in totals.items() if name in used}
    return AssembledSpace(structure, translator.processes, translator.roots, live, depth, task.notes if task else ())


def _documents(path: Path, task: Task | None, libraries: Sequence[str | os.PathLike[str]]) -> tuple[Document, Document]:
    """The library and the model. Given one, the other is looked for beside it."""
    given = read_document(task.model if task else path)
    if not given.library:
        models = [other for other in _beside(path, "pbm") if other.library == given.name]
        models = [model for model in models if model.incomplete] or models
        if len(models) != 1:
            options = f", such as {listing(model.path.name for model in models)}" if models else ""
            raise ValueError(f"{path} is a library, which has no entities. Load a model that uses it{options}.")
        return given, models[0]
    if named := [*map(Path, libraries), *([task.library] if task else [])]:
        return read_document(named[0]), given
    found = [other for other in _beside(path, "pbl") if other.name == given.library]
    if len(found) != 1:
        raise ValueError(f"{path} uses the library {given.library}. Say which file that is, with libraries=[...].")
    return found[0], given


def _beside(path: Path, suffix: str) -> list[Document]:
    """ProBMoT's own examples keep each kind of file in a folder named after it."""
    found = []
    for file in sorted(
        {*path.resolve().parent.glob(f"*.{suffix}"), *path.resolve().parent.parent.glob(f"{suffix}/*.{suffix}")}
    ):
        # The only library there is must report its faults. Among several, a broken one may be another model's.
        with contextlib.suppress(*([ValueError] if len(list(file.parent.glob(f"*.{suffix}"))) > 1 else [])):
            found.append(read_document(file))
    return found


def _variable(name: str, model: Document, known: Mapping[str, object]) -> str:
    if (own := name.removeprefix(f"{model.name}.")) not in known:
        raise Untranslatable(f"{name!r} is not a variable or constant of the model. {suggestion(own, known)}")
    return own


def _variables(mappings: Sequence[Mapped], model: Document, translator: Translator) -> dict[str, str]:
    columns = {}
    for name, column, place in mappings:
        with translator.at(place):
            columns[_variable(name, model, translator.variables)] = column
    return columns


def _outputs(
    task: Task, model: Document, states: Sequence[str], translator: Translator
) -> tuple[dict[str, Expr], dict[str, str]]:
    """The formulas that are observed, and the column of each of them and of each observed state."""

    def resolve(node: Tree) -> str:
        return _variable(dotted(node), model, {**translator.variables, **translator.constants, **task.constants})

    observations: dict[str, Expr] = {}
    columns = {} if task.outputs else _variables(task.endogenous, model, translator)
    for name, column, place in task.outputs:
        text, place = task.formulas.get(name, (name, place))
        with translator.at(place):
            formula = expression(parse_source(GRAMMAR, text, place, "comparison"), resolve)
            if formula in states and formula not in columns:
                columns[str(formula)] = column
            else:
                observations[name], columns[name] = formula, column
    return observations, columns


def _total(name: str, is_state: bool, translator: Translator, model: Document) -> Total:
    attributes = translator.variables[name]
    aggregation = attributes.get("aggregation", "sum")
    if aggregation not in _AGGREGATIONS:
        place = model.declarations[name.rpartition(".")[0]].place
        translator.faults.append(place.say(f"{name} has the unknown aggregation {aggregation!r}."))
    start = attributes.get("initial")
    idle = 0.0 if is_state else start if isinstance(start, float) else float(aggregation == "product")
    return Total(_AGGREGATIONS.get(aggregation, "+"), idle)


def _used(wanted: Sequence[str], computed: Sequence[str], processes: Mapping[str, Process]) -> list[str]:
    """Every name on which those that are wanted depend, in any structure."""
    sources: dict[str, list[Expr]] = {name: [] for name in computed}
    for target, effect in (
        e for process in processes.values() for form in process.forms.values() for e in form.effects
    ):
        sources.get(target, []).append(effect)
    used = list(dict.fromkeys(wanted))
    for name in used:
        used += [other for other in names_in(sources.get(name, [])) if other not in used]
    return used


def _initial(attributes: Mapping[str, Any], from_data: bool) -> Range | None:
    """The range of a state's initial value. ProBMoT does not bound one that it takes `from_data`."""
    start = attributes.get("initial")
    if isinstance(start, float):
        return Range(start, start)
    ranges = [] if from_data else [start, attributes.get("fit_range"), attributes.get("range")]
    return next((ends for ends in ranges if isinstance(ends, Range)), None)
