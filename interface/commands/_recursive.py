"""The commands that stand on the Kalman filter, and control."""

from argparse import Namespace
from typing import Any

import pandas as pd

from .._files import load
from ..core._display import printable
from ._arguments import given, record_of, saved_model, simulator_of
from ._output import as_json, keep, print_table, quantile_columns, write_report


def track(arguments: Namespace) -> None:
    from ..reduction.varying._track import track

    names = (
        "output",
        "inputs",
        "periods",
        "harmonics",
        "lags",
        "order",
        "continuous",
        "walk",
        "breaks",
        "nvr",
        "noise",
    )
    model = track(record_of(arguments), **given(arguments, *names))
    paths = model.parameters.join(model.standard_errors.add_suffix(" std. error"))
    if arguments.paths:
        print_table(paths, arguments)
    elif arguments.json:
        terms = pd.DataFrame({"nvr": model.nvr, "p_value": model.p_values, "varies": model.varies}).rename_axis("term")
        print(
            as_json(
                {"model": model, "terms": terms.reset_index(), "paths": paths.reset_index(allow_duplicates=True)},
                arguments,
            )
        )
    else:
        print(model)
    keep(model, model.plot, arguments)


def dependence(arguments: Namespace) -> None:
    from ..reduction.dependence._verb import state_dependence

    options, pairs = given(arguments, "output", "inputs", "order", "seed", "workers"), arguments.states or []
    if len({bool(name) for name, _ in pairs}) > 1:
        raise ValueError("--states is columns to search among, or INPUT=COLUMN pairs; not a mix.")
    states = dict(pairs) if pairs and pairs[0][0] else [column for _, column in pairs] or None
    found = state_dependence(record_of(arguments), states=states, **options)
    ranking = found.conditional if arguments.conditional else found.ranking
    curves = {term: curve.reset_index(allow_duplicates=True) for term, curve in found.curves.items()}
    print(
        as_json({"evidence": found.evidence.reset_index(), "curves": curves, "ranking": ranking}, arguments)
        if arguments.json
        else found
    )
    keep(ranking.best if arguments.save else None, found.plot, arguments, reported=False)
    write_report({"State dependence": found, "Ranking": ranking}, arguments)


def forecast(arguments: Namespace) -> None:
    from ..reduction.forecasting._verbs import fill_gaps, forecast

    model, timing = load(arguments.model), given(arguments, "lead", "horizon")
    record, options = (
        record_of(arguments, getattr(model, "kind", None)),
        given(arguments, "noise", "initial", "size", "seed"),
    )
    if arguments.fill and timing:
        raise ValueError(f"--{next(iter(timing))} does not go with --fill.")
    result: Any = (
        fill_gaps(model, record, **options) if arguments.fill else forecast(model, record, **timing, **options)
    )
    if arguments.skill:
        skill = result.skill()
        print(
            as_json(skill.reset_index()) if arguments.json else printable(skill.to_string(float_format="{:.3g}".format))
        )
    else:
        quantiles = quantile_columns(result, arguments.levels)
        print_table(pd.concat([result.mean, quantiles, result.observed.add_suffix(" observed")], axis=1), arguments)
    keep(result, result.plot_skill if arguments.skill else result.plot, arguments)


def control(arguments: Namespace) -> None:
    from ..reduction.pip._controller import Controller
    from ..reduction.pip._design import pip_control

    options = given(arguments, "input", "poles", "weights", "limits", "rate_limit", "dt")
    if not isinstance(controller := load(arguments.model), Controller):
        controller = pip_control(saved_model(arguments.model), **options)
    elif options:
        raise ValueError("A saved controller is already designed. To change it, give its model.")
    target, plant = (
        arguments.target and record_of(arguments, path=arguments.target),
        arguments.plant and simulator_of(arguments.plant),
    )
    if target is None:
        print(as_json(controller, arguments) if arguments.json else controller)
    else:
        print_table(controller.run(target, plant), arguments)
    keep(controller, lambda: controller.plot(target, plant), arguments)
