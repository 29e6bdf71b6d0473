"""The first thing to try."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from .._files import save
from ..case_studies import cascade, example
from ..core._first_use import FIRST_USE
from ..core._ranking import Ranking
from ..discovery._discover import discover
from ..reduction.identifying._verb import compile_engine
from ..reduction.reducing._verb import reduce
from ._output import as_json, save_plot, write_report


def demo(arguments: Namespace) -> None:

    folder = Path(arguments.folder)
    folder.mkdir(parents=True, exist_ok=True)
    tasks: dict[str, tuple[str, Callable[[], Ranking[Any]]]] = {
        "census": (
            "Which growth law fits the US census, 1790 to 2000?",
            lambda: discover(example("us_census"), "population"),
        ),
        "cascade": (
            "How few poles can stand in for a cascade of 26 stores?",
            lambda: reduce(cascade(), tolerance=1e-5),
        ),
    }
    rankings: dict[str, Ranking[Any]] = {}
    for name, (question, answer) in tasks.items():
        if not arguments.json:
            print(question, "=" * len(question), "", sep="\n", flush=True)
        with FIRST_USE.beside(compile_engine) if not rankings else nullcontext():
            ranking = rankings[name] = answer()
        save(ranking.best, folder / f"{name}.json")
        save_plot(ranking.best.plot, folder / f"{name}_fit.png")
        save_plot(ranking.plot, folder / f"{name}_ranking.png")
        if not arguments.json:
            print(ranking, end="\n\n")
    write_report({question: rankings[name] for name, (question, _) in tasks.items()}, arguments)
    print(as_json(rankings, arguments) if arguments.json else f"Plots and models are in {folder}")
