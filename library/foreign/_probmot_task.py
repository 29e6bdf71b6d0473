"""ProBMoT's task files: which model to search, and how it meets the data."""

from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ...core._messages import check_file_size
from ...core._structure import Range
from ...core._task import read_range
from .._processes import MAX_FILE_BYTES
from ._source import Place

_TRUE = ("true", "1")
_REPLACED = ("fitter", "simulator", "search", "initialvalues", "evaluation")


class Mapped(NamedTuple):
    name: str
    column: str
    place: Place


class Task(NamedTuple):
    library: Path
    model: Path
    exogenous: list[Mapped]
    endogenous: list[Mapped]
    outputs: list[Mapped]
    formulas: dict[str, tuple[str, Place]]  # of the outputs
    notes: list[str]
    time_column: str | None
    constants: dict[str, Range]  # of the output formulas
    uses_dataset_values: bool  # whether the first row gives the initial values that the model lacks


def read_task_file(path: Path) -> Task:
    root, lines = _parse(path)

    def place(element: Element) -> Place:
        return Place(path, lines[element])

    def mapped(where: str) -> list[Mapped]:
        found = root.findall(f"mappings/{where}")
        for element in found:
            if not element.get("name") or not element.get("col"):
                raise ValueError(place(element).say(f"<{element.tag}> needs `name` and `col`."))
        return [Mapped(element.attrib["name"], element.attrib["col"], place(element)) for element in found]

    def file(*tags: str) -> Path:
        element = next((element for element in root if element.tag in tags), None)
        if element is None:
            raise ValueError(f"{path} is not a ProBMoT task: it has no <{tags[0]}>.")
        # ProBMoT reads from its working folder, which may be the task's or the one above.
        name = Path((element.text or "").strip().replace("\\", "/"))
        tried = [path.parent / name, path.resolve().parent.parent / name, path.parent / name.name]
        if not (found := [option for option in tried if option.is_file()]):
            raise ValueError(place(element).say(f"there is no file {name}, nor one of that name beside the task."))
        return found[0]

    dimensions = mapped("dimensions/dim")
    if len(dimensions) > 1:
        raise ValueError(dimensions[1].place.say("a task may have only one <dim>, which is time."))
    notes = [f"Time is the column {dimension.column!r}." for dimension in dimensions]
    for element in (element for tag in _REPLACED for element in root.findall(f"settings/{tag}")):
        notes.append(place(element).say(f"<{element.tag}> is not translated; the options of `discover` apply."))
    for element in root.findall("mappings/outputs/out[@weight]"):
        notes.append(place(element).say("`weight` is not translated; each output is weighted by its own variance."))
    formulas = {v.get("name", ""): (v.text or "", place(v)) for v in root.findall("output/variables/var")}
    return Task(
        library=file("library"),
        model=file("incomplete", "model"),
        exogenous=mapped("exogenous/exo"),
        endogenous=mapped("endogenous/endo"),
        outputs=mapped("outputs/out"),
        formulas=formulas,
        notes=notes,
        time_column=dimensions[0].column if dimensions else None,
        constants=dict(_read_constant(element, place(element)) for element in root.findall("output/constants/cons")),
        uses_dataset_values=root.findtext("settings/initialvalues/usedatasetvalues", "").strip() in _TRUE,
    )


def _read_constant(element: Element, place: Place) -> tuple[str, Range]:
    keys = ("lower", "upper") if element.get("fit") in _TRUE else ("value", "value")
    try:
        name = element.attrib["name"]
        return name, read_range(name, [float(element.attrib[key]) for key in keys])
    except KeyError, ValueError:
        raise ValueError(
            place.say('<cons> needs `name`, and either `value`, or fit="true" with `lower` below `upper`.')
        ) from None


def _parse(path: Path) -> tuple[Element, dict[Element, int]]:
    """The tree, and the line of each element. ElementTree's own parser keeps no lines."""
    check_file_size(path, MAX_FILE_BYTES)
    builder, parser, lines = TreeBuilder(), expat.ParserCreate(), {}

    def start(tag: str, attributes: Any) -> None:
        lines[builder.start(tag, attributes)] = parser.CurrentLineNumber

    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, builder.end, builder.data
    try:
        parser.Parse(path.read_bytes(), True)
    except expat.ExpatError as error:
        raise ValueError(
            Place(path, error.lineno).say(f"the XML is malformed ({expat.ErrorString(error.code)}).")
        ) from None
    except LookupError as error:
        raise ValueError(Place(path, 1).say(f"the XML has an {error}.")) from None
    return builder.close(), lines
