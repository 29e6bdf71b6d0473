"""The commands that show a file or a library."""

from argparse import Namespace

from .._files import load
from ..core._display import Table, as_text, printable
from ..core._records import experiments_in
from ..core.reading import inspect_file
from ._arguments import given, habits, record_of, saved_model
from ._output import as_json, write_report


def read(arguments: Namespace) -> None:
    report = inspect_file(arguments.record, **habits(arguments) | given(arguments, "by"))
    if arguments.json:
        tables = [frame.reset_index() for frame in experiments_in(report.record)]
        rows = tables if arguments.by else tables[0]
        print(as_json({"rows": rows, "skipped_rows": report.skipped_rows, "missing_values": report.missing_values}))
    else:
        print(report)


def show(arguments: Namespace) -> None:
    saved = load(arguments.file)
    if arguments.latex or arguments.python:
        model = saved_model(arguments.file)
        print(model.to_latex() if arguments.latex else model.to_python().rstrip())
    else:
        print(as_json(saved, arguments) if arguments.json else saved)
    write_report(
        saved, arguments, arguments.test and record_of(arguments, getattr(saved, "kind", None), arguments.test)
    )


def libraries(arguments: Namespace) -> None:
    from ..library._processes import libraries

    forms = libraries(*arguments.names)
    if arguments.json:
        print(as_json(forms))
        return
    for (library, process), rows in forms.groupby(["library", "process"], sort=False):
        table = Table(["form", "formula", "ranges", "source"], rows.iloc[:, 2:].to_numpy().tolist(), [])
        print(printable(f"{library}: {process}"), as_text(table).partition("\n")[2], "", sep="\n")
