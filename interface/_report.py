"""Reports."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from . import __version__
from ._page import Section, page
from .core._bands import Spread
from .core._display import Block, Displayed, Equations, Table, table_of
from .core._messages import FitError, SimulationError, counted
from .core._model import BaseModel
from .core._plots import USE_PYPLOT
from .core._ranking import Ranking
from .core._records import Record, experiments_in, stacked
from .core._saving import write_whole
from .reduction.transfer._function import TransferFunction
from .reduction.transfer._matrix import TransferMatrix
from .reduction.varying._model import VaryingModel
from .validation._plots import plot_validity
from .validation._taxonomy import kind_of
from .validation._validity import CLASSES, envelope_for, validity
from .validation.comparing._result import Comparison
from .validation.comparing._verb import compare
from .validation.ensembles._result import Ensemble
from .validation.ensembles._verb import ensemble

_MOST_ROWS, _MEMBERS = 200, 300


def report(
    result: Any,
    path: str | os.PathLike[str],
    *,
    record: Record | None = None,
    title: str | None = None,
    command: str = "",
) -> Path:
    """Write one HTML page that works offline, and return its path.

    Parameters
    ----------
    result
        A model, a ranking, or whatever else a verb gives. Or a dict from headings to such results, text, DataFrames,
        figures, or lists of those.
    record
        For a model or a ranking: a record to test it on.
    title, command
        The page's heading; and the call that made the result, to be shown with its settings.

    Examples
    --------
    >>> import pathlib, tempfile, dynsift as ds
    >>> early, late = ds.split(ds.example("us_census"))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = ds.report(ds.discover(early, "population"), pathlib.Path(folder, "census.html"), record=late)
    ...     "Validity" in path.read_text("utf-8")
    True
    """
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"A report's name must end in .html, not be {path}.")
    modelled = isinstance(result, BaseModel | Ranking | VaryingModel)
    if record is not None and not modelled:
        raise ValueError("`record` goes with a model or a ranking.")
    model = result._best_first[0] if isinstance(result, Ranking) else result
    if modelled:
        sections: Iterable[Section] = _of_model(model, result, record)
        title = title or str(model._blocks()[0]).splitlines()[0]
    else:
        parts = (
            result
            if isinstance(result, Mapping)
            else {type(result).__name__.removeprefix("Model").removeprefix("Swept"): result}
        )
        sections = (Section(str(name), list(_parts(part))) for name, part in parts.items())
    with USE_PYPLOT.set(False):
        text = page(title or "dynsift report", chain(sections, [_reproduction(model, command)]))
    write_whole(text.encode(), path)
    return Path(path)


def _parts(result: Any) -> Iterator[Any]:
    if isinstance(result, str | Figure):
        yield result
    elif isinstance(result, pd.DataFrame | pd.Series):
        yield table_of(pd.DataFrame(result)[:_MOST_ROWS])
        yield f"The first {_MOST_ROWS} of {len(result):,} rows." * (len(result) > _MOST_ROWS)
    elif isinstance(result, list | tuple):
        for part in result:
            yield from _parts(part)
    elif isinstance(result, Displayed | Spread):
        yield from result._blocks() if isinstance(result, Displayed) else [repr(result)]
        with contextlib.suppress(ValueError, FitError):  # where there is nothing to draw, the text says why
            yield result.plot() if hasattr(result, "plot") else ""
        if isinstance(result, Ensemble):
            yield from _sources(result)
        if isinstance(result, Comparison) and len(departures := result.departures):
            yield from ["Where it departs most:", table_of(departures)]
    else:
        raise TypeError(f"A report cannot show a {type(result).__name__}.")


def _attempt(make: Callable[[], Iterable[Any]]) -> list[Any]:
    """What one part cannot show, it explains, and the rest of the report stands."""
    try:
        return list(make())
    except (ValueError, FitError, SimulationError) as error:
        return [f"Not shown. {error}"]


def _sources(runs: Ensemble) -> list[Any]:
    shares = runs.sources.dropna()
    shares = shares.loc[:, shares.any()].map("{:.0%}".format)
    return ["Shares of the variance:", table_of(shares)] if shares.shape[1] else []


def _of_model(model: Any, result: Any, record: Record | None) -> Iterator[Section]:
    blocks, trained = model._blocks(), model.measured or getattr(model, "fit", None) is not None
    if trained:
        yield Section("Data", _data(model.training, model.measured))
    yield Section("Equations" if any(isinstance(block, Equations) for block in blocks) else "Model", blocks)
    if isinstance(result, Ranking):
        yield Section("Ranking", [*result._blocks()[:2], result.plot(), *_support(result)])
    if trained:
        checked = isinstance(model, TransferFunction) and model.measured and model.rt2 < 1 - 1e-12
        yield Section(
            "Fit and residuals", [model.plot(), *([table_of(model.checks), model.plot_checks()] if checked else ())]
        )
    if isinstance(model, TransferFunction | TransferMatrix):
        yield Section("Modes and diagrams", _diagrams(model))
    if record is not None:
        yield Section("Test", _attempt(lambda: _test(model, record)))
    if model.measured and isinstance(model, BaseModel):
        subject = result if isinstance(result, Ranking) and not result.objection else model
        yield Section("Uncertainty", _attempt(lambda: _parts(ensemble(subject, record, size=_MEMBERS))))
    if (envelope := envelope_for(model)) is not None:
        yield Section(
            "Validity",
            [
                "The envelope within which it was fitted:",
                table_of(envelope),
                *_attempt(lambda: _validity(model, record)),
            ],
        )
    logic, method, reason = kind_of(model)
    yield Section("Class", [f"In Skidmore's taxonomy its logic is {logic}, and its method {method}. {reason}"])


def _data(training: Record, measured: bool) -> list[Block]:
    frames, table = experiments_in(training), stacked(training)
    times = table.index.get_level_values(-1)
    span = f", from {times.min()} to {times.max()}" if times.dtype.kind in "iufM" else ""
    source = "" if measured else " They are a simulator's runs."
    summary = pd.DataFrame({"values": table.count(), "least": table.min(), "mean": table.mean(), "most": table.max()})
    return [f"{counted(len(table), 'row')} in {counted(len(frames), 'record')}{span}.{source}", table_of(summary)]


def _support(ranking: Ranking[Any]) -> list[Block]:
    support = ranking.support if ranking.coverage else pd.DataFrame()
    return ["Support for each form:", table_of(support[support["support"] >= 0.01][:40], 2)] if len(support) else []


def _diagrams(model: TransferFunction | TransferMatrix) -> list[Any]:
    parts: list[Any] = []
    for row in model.rows.values():
        for channel in row.parts.channels:
            own = row[row.outputs[0], channel]
            parts += [
                f"From {channel} to {row.outputs[0]}:",
                table_of(own.modes.drop(columns="pole").rename_axis("mode")) if len(own.modes) else "No modes.",
            ]
            parts += _attempt(lambda own=own: _parts(own.decompositions(size=200))) if 0 < len(own.poles) <= 8 else []  # type: ignore[misc]
    return parts


def _test(model: Any, record: Record) -> Iterator[Any]:
    return _parts(compare({"The model": model}, record))


def _validity(model: Any, record: Record | None) -> list[Any]:
    classes = validity(model, record)
    shares = classes.iloc[:, -1].value_counts(normalize=True)
    listed = ", ".join(f"{shares[name]:.0%} {name}" for name in CLASSES)
    return [f"Rows of the {'training' if record is None else 'test'} record: {listed}.", plot_validity(classes)]


def _reproduction(result: Any, command: str) -> Section:
    fit, rows = getattr(result, "fit", None), {"dynsift": __version__, "call": command}
    seed = fit.seed if fit else getattr(result, "seed", None)
    rows |= {"seed": "" if seed is None else str(seed)}
    rows |= {
        name.replace("_", " "): str(value) for name, value in (fit.settings if fit else {}).items() if value is not None
    }
    return Section(
        "To reproduce", [Table(["setting", "value"], [[name, value] for name, value in rows.items() if value], [])]
    )
