"""Running a case study as a notebook would: cell by cell, showing each one's last value."""

import ast
import contextlib
import io
import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jupytext
import matplotlib
from matplotlib.figure import Figure

from .. import case_studies
from ..case_studies._sources import SOURCES, files_in, is_source
from ..core._display import printable
from ..core._messages import suggestion
from ..core._saving import write_whole
from ._output import as_json, save_plot

FOLDER = Path(case_studies.__file__).with_name("studies")


def scripts() -> dict[str, Path]:
    return {path.stem.replace("_", "-"): path for path in sorted(FOLDER.glob("*.py"))}


def study(arguments: Namespace) -> None:
    known = scripts()
    if arguments.name is None:
        titles = {
            name: jupytext.read(path).cells[0].source.splitlines()[0].lstrip("# ") for name, path in known.items()
        }
        print(as_json(titles) if arguments.json else "\n".join(f"{name:15}{title}" for name, title in titles.items()))
        return
    if arguments.name not in known:
        raise ValueError(f"There is no study {arguments.name!r}. {suggestion(arguments.name, known)}")
    script, data = known[arguments.name], arguments.data or []
    _check_data(script, data)
    if arguments.notebook:
        _write_notebook(script, Path(arguments.notebook), data)
        return
    matplotlib.use("agg")
    names: dict[str, Any] = {}
    sections: dict[str, list[Any]] = {}
    for heading, part, key in _parts(script, data, names):
        if heading not in sections and not arguments.json:
            print(heading, "-" * len(heading), "", sep="\n")
        sections.setdefault(heading, []).append(part)
        if key and arguments.plot:
            save_plot(lambda figure=part: figure, arguments.plot, 80)  # type: ignore[misc]
        if not (arguments.json or isinstance(part, Figure)):
            print(
                printable(part.to_string(float_format="{:.4g}".format) if hasattr(part, "to_string") else str(part)),
                end="\n\n",
                flush=True,
            )
    if arguments.json:
        print(as_json(names["findings"]))
    if arguments.report:
        from .._report import report

        title, *_ = sections
        report({"Question": sections.pop(title), **sections}, arguments.report, title=title, command=arguments.line)


def _check_data(script: Path, data: Sequence[str]) -> None:
    """A file that no part would read must not pass for having been used."""
    wanted = [SOURCES[name] for name in re.findall(r'study_record\("(\w+)"', script.read_text("utf-8"))]
    for given in map(Path, data):
        given.stat()
        if not any(is_source(path, source, path == given) for path in files_in([given]) for source in wanted):
            needs = "; or ".join(", ".join(source.columns) or f"{source.word} in its name" for source in wanted)
            raise ValueError(
                f"This study has no use for {given}. It reads " + (f"files with {needs}." if wanted else "no file.")
            )


def _write_notebook(script: Path, target: Path, data: Sequence[str]) -> None:
    if target.suffix != ".ipynb" or target.exists():
        raise ValueError(f"--notebook needs a new file whose name ends in .ipynb, not {target}.")
    notebook = jupytext.read(script)
    for cell in notebook.cells:
        if data and "parameters" in cell.metadata.get("tags", ()):
            cell.source = f"DATA = {[str(Path(path).resolve()) for path in data]!r}"
    write_whole(jupytext.writes(notebook, "ipynb").encode(), target)


def _parts(script: Path, data: Sequence[str], names: dict[str, Any]) -> Iterator[tuple[str, Any, bool]]:
    """Each thing shown, with its heading, and whether it is the key figure."""
    heading = ""
    for cell in jupytext.read(script).cells:
        tags = cell.metadata.get("tags", ())
        if cell.cell_type == "markdown":
            for paragraph in cell.source.split("\n\n"):
                if paragraph.startswith("#"):
                    heading = paragraph.lstrip("# ")
                else:
                    yield heading, paragraph.replace("\n", " "), False
        elif "parameters" in tags:
            names["DATA"] = list(data)
        else:
            *body, last = ast.parse(cell.source).body
            printed, shows = io.StringIO(), isinstance(last, ast.Expr)
            with contextlib.redirect_stdout(printed):
                exec(compile(ast.Module(body if shows else [*body, last], []), script, "exec"), names)
                value = (
                    eval(compile(ast.Expression(last.value), script, "eval"), names)
                    if isinstance(last, ast.Expr)
                    else None
                )
            if printed.getvalue():
                yield heading, printed.getvalue().rstrip(), False
            if value is not None:
                yield heading, value, "key" in tags
