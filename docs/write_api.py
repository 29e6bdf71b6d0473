"""Writes api.md from the docstrings: python docs/write_api.py"""

import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path

import dynsift as ds
from dynsift.core._model import BaseModel

PAGE = Path(__file__).with_name("api.md")
# What the parts of the package ask of one another.
INTERNAL = """bands_over charge conditions drawn identity measured of origin_for parts read rows
run_on_own_names usual_start with_task"""


def call(name, function):
    given = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in given if p.name != "self" and not p.name.startswith("_")]
    return f"{name}{inspect.Signature(bare)}"


def markdown(docstring):
    """From numpy's style. Examples are left to `help`."""
    description = re.split(r"^\w+\n-{3,}\n", docstring, flags=re.MULTILINE)[0]
    listed = docstring.partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    entries = re.findall(r"^(\S.*)\n((?: .*\n?)+)", listed, re.MULTILINE)
    items = [f"- `{'`, `'.join(names.split(', '))}`: {' '.join(text.split())}" for names, text in entries]
    return "\n\n".join(filter(None, [description.strip(), "\n".join(items)]))


def entry(name, public):
    lines = textwrap.wrap(call(f"ds.{name}", public), 116, subsequent_indent="    ", break_on_hyphens=False)
    return "\n\n".join([f"### {name}", "\n".join(["```text", *lines, "```"]), markdown(inspect.getdoc(public))])


def members(kind, beside=object):
    rows = []
    for name, member in inspect.getmembers(kind):
        computed = isinstance(member, property | cached_property)
        method = inspect.isroutine(member) and str(getattr(member, "__module__", "")).startswith("dynsift")
        wanted = not name.startswith("_") and name not in INTERNAL.split() and not hasattr(beside, name)
        if wanted and (computed or method) and (text := inspect.getdoc(member)):
            summary = " ".join(text.split("\n\n")[0].split()).replace("|", r"\|")
            rows.append(f"| `{name if computed else call(name, member)}` | {summary} |")
    return "\n".join(["| Member | |", "|---|---|", *rows]) if rows else ""


def page():
    public = {name: getattr(ds, name) for name in sorted(ds.__all__, key=str.lower)}
    functions = {name: own for name, own in public.items() if not inspect.isclass(own)}
    returned = (inspect.signature(own).return_annotation for own in functions.values())
    classes = {own.__name__: own for own in (*public.values(), *returned) if inspect.isclass(own)}
    parts = [
        "# API reference",
        "`python docs/write_api.py` writes this page from the docstrings. `help` also shows their examples.",
        "## Functions",
        *(entry(name, own) for name, own in functions.items()),
        "## Classes",
        "### Every model",
        members(BaseModel),
    ]
    for name, kind in sorted(classes.items()):
        if kind.__module__.startswith("dynsift"):
            made_by_hand = name in public and "Examples" in kind.__doc__
            heading = entry(name, kind) if made_by_hand else f"### {name}\n\n{markdown(inspect.getdoc(kind))}"
            parts += [heading, members(kind, BaseModel if issubclass(kind, BaseModel) else object)]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
