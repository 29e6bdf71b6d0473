"""The commands that test a model, and explore it."""

import re
import sys
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ..core._messages import suggestion
from ..core.reading import read
from ._arguments import given, habits, record_of, simulator_of
from ._output import as_json, keep, print_table, quantile_columns


def _record_for(model: Any, arguments: Namespace) -> Any:
    from ..core._ranking import Ranking

    kind = getattr(model[0] if isinstance(model, Ranking) else model, "kind", None)
    return record_of(arguments, kind) if arguments.record else None


def _distributions(arguments: Namespace, *keys: str) -> dict[str, Any]:
    return {
        key: {name: _distribution(text) for name, text in pairs} for key in keys if (pairs := getattr(arguments, key))
    }


def _distribution(text: str) -> Any:
    """A number, LOW:HIGH, or one of scipy's by name, as in norm(0.02,0.005)."""
    from scipy import stats

    name, numbers = call.groups() if (call := re.fullmatch(r"(\w+)\((.*)\)", text)) else ("", text)
    families = [
        key for key, family in vars(stats).items() if isinstance(family, stats.rv_continuous | stats.rv_discrete)
    ]
    if name and name not in families:
        raise ValueError(f"scipy has no distribution {name!r}. {suggestion(name, families)}")
    try:
        values = [float(part) for part in re.split("[:,]", numbers) if part]
    except ValueError:
        raise ValueError(
            f"{text!r} is not a number, a range such as 0:1, or a distribution such as norm(0,1)."
        ) from None
    return getattr(stats, name)(*values) if name else values[0] if len(values) == 1 else tuple(values)


def _show(result: Any, tables: Mapping[str, Any], arguments: Namespace) -> None:
    plain = {
        name: own.reset_index(allow_duplicates=True) if isinstance(own, pd.DataFrame) else own
        for name, own in tables.items()
    }
    print(as_json(plain) if arguments.json else result)
    keep(result, result.plot, arguments)


def compare(arguments: Namespace) -> None:
    from ..validation.comparing._verb import compare

    models = {
        name or Path(source.rpartition(":")[2]).stem: simulator_of(source, True) for name, source in arguments.models
    }
    if len(models) < len(arguments.models):
        raise ValueError("Two models have one name. Name them, as in --models old=a/model.json new=b/model.json.")
    options = given(arguments, "simple", "reference", "tolerance", "warmup", "seed")
    options["yardsticks"] = arguments.yardsticks is not None and (arguments.yardsticks or True)
    result = compare(models, _record_for(next(iter(models.values())), arguments), **options)
    _show(result, {"good_enough": result.good_enough, "verdict": result.verdict, "table": result.table}, arguments)


def ensemble(arguments: Namespace) -> None:
    from ..validation.ensembles._verb import ensemble

    model, options = (
        simulator_of(arguments.model, True),
        _distributions(arguments, "parameters", "initial", "drivers", "environment"),
    )
    if arguments.scenarios:
        if "drivers" in options:
            raise ValueError("Give --drivers or --scenarios, not both.")
        options["drivers"] = [read(path, **habits(arguments)) for path in arguments.scenarios]
    others = given(arguments, "size", "vary", "correlation_time", "demographic", "noise", "warmup", "seed", "workers")
    runs = ensemble(model, _record_for(model, arguments), **options, **others)
    if arguments.levels:
        quantiles = quantile_columns(runs, arguments.levels)
        print_table(pd.concat([runs.mean, runs.std.add_suffix(" std. dev."), quantiles], axis=1), arguments)
        keep(runs, runs.plot, arguments)
        for line in runs._describe_failures():
            print(f"dynsift: {line}", file=sys.stderr)
    else:
        _show(
            runs,
            {"size": runs.size, "failed": runs.failed, "mean": runs.mean, "std": runs.std} if arguments.json else {},
            arguments,
        )


def sensitivity(arguments: Namespace) -> None:
    from ..validation._sensitivity import sensitivity

    model, options = (
        simulator_of(arguments.model, True),
        given(arguments, "summary", "method", "size", "seed", "workers"),
    )
    result = sensitivity(
        model, _record_for(model, arguments), **_distributions(arguments, "parameters", "initial", "drivers"), **options
    )
    _show(result, {"table": result.table}, arguments)


def profile(arguments: Namespace) -> None:
    from ..validation._profile import profile

    result = profile(simulator_of(arguments.model, True), arguments.names, **given(arguments, "level", "workers"))
    _show(result, {"table": result.table}, arguments)


def tipping(arguments: Namespace) -> None:
    from ..validation.tipping._verbs import tipping

    options = given(arguments, "along", "over", "size", "dt", "seed") | _distributions(
        arguments, "parameters", "drivers"
    )
    result = tipping(simulator_of(arguments.model, True), **options)
    _show(result, {"points": result.points, "hysteresis": result.hysteresis}, arguments)
