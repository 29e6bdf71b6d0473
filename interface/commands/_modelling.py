"""The commands that make a model, or run one."""

import json
import re
import sys
from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from ..core._display import printable
from ..core._ranking import INTERRUPTED
from ..core.reading import read
from ._arguments import given, habits, holdout_of, one_of, record_of, saved_model, simulator_of
from ._output import deliver, print_table, save_plot

_ORDER_OPTIONS = ("inputs", "order", "max_order", "continuous", "poles", "all_pole", "gain", "workers")
_FIT_OPTIONS = ("errors", "detection_limit", "separate", "interpolation", "seed", "workers")
_EXPERIMENT_OPTIONS = ("baseline", "dt", "duration", "amplitude", "max_runs", "seed")


def discover(arguments: Namespace) -> None:
    from ..discovery._discover import discover

    if arguments.library and arguments.task:
        raise ValueError("Give --library or --task, not both.")
    space = arguments.task or arguments.library
    options = given(arguments, "kind", "criterion", "search", "time_budget", "checkpoint", *_FIT_OPTIONS)
    variables, changes = given(arguments, "states", "inputs"), given(arguments, "hidden", "columns", "depth")
    if arguments.task:
        keywords = changes | variables | ({"kind": options.pop("kind")} if arguments.kind else {})
        space, variables = _load_task(arguments, keywords), {}
    elif changes:
        raise ValueError(f"--{next(iter(changes))} goes with --task.")
    if arguments.roles or arguments.loads:
        pairs = arguments.roles or []
        options["roles"] = {role: [name for own, name in pairs if own == role] for role, _ in pairs}
        options["roles"] |= given(arguments, "loads")
    kind = space.task.kind if arguments.task else arguments.kind
    record, options["holdout"] = record_of(arguments, kind), holdout_of(arguments, kind)
    with _cluster(arguments.scheduler) as executor:
        ranking = discover(record, space, executor=executor, **variables, **options)
    deliver(ranking, arguments)
    if arguments.support and not arguments.json:
        print("", printable(ranking.support.round(3).to_string()), sep="\n")
    if arguments.gallery:
        save_plot(ranking.gallery, arguments.gallery)
    if ranking.coverage and ranking.coverage.stopped == INTERRUPTED:
        raise KeyboardInterrupt


def _load_task(arguments: Namespace, keywords: dict[str, Any]) -> Any:
    """A Lagramge grammar takes its defaults from the record, and a ProBMoT task names the record's time column."""
    from ..library._space import Space
    from ..library.foreign._loading import is_grammar_file, load_for_record

    path = Path(arguments.task)
    if is_grammar_file(path):
        keywords = ({"kind": "ode"} if arguments.time else {}) | keywords
        return load_for_record(path, record_of(arguments, keywords.get("kind")), keywords)
    if path.suffix.lower() == ".toml" and keywords.keys() & {"states", "inputs"}:
        raise ValueError("--states and --inputs go with a library's name. A task names its own.")
    space = Space.load(path, **keywords)
    arguments.time = arguments.time or space.task.columns.get("t")
    return space


def _cluster(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask. Install dynsift with its extra, as dynsift[dask].") from None
    return Client(address)


def fit(arguments: Namespace) -> None:
    from ..discovery._fit import fit
    from ..library._processes import read_toml

    if arguments.equations and arguments.kind in (None, "ode"):
        arguments.equations = [(_state_in(left), right) for left, right in arguments.equations]
    source, value = one_of(arguments, {"equations": "--equation", "task": "--task", "model": "--model"})
    equations: Any
    keywords = read_toml(Path(value)) if source == "task" else {}
    equations = (
        saved_model(value) if source == "model" else value if source == "equations" else keywords.pop("equations", {})
    )
    for name, table in given(arguments, "parameters", "initial", "columns").items():
        keywords[name] = {**keywords.get(name, {}), **table}
    keywords |= given(arguments, "hidden", "libraries", "kind", "dt", *_FIT_OPTIONS)
    record = record_of(arguments, keywords.get("kind", getattr(equations, "kind", None)))
    deliver(fit(equations, record, **keywords), arguments)


def _state_in(left: str) -> str:
    """An equation's left side may be as dynsift prints it: `dN/dt` or `d(hare)/dt`."""
    derivative = re.fullmatch(r"d\((.+)\)/dt|d(.+)/dt", left)
    return (derivative[1] or derivative[2]).strip("`") if derivative else left


def identify(arguments: Namespace) -> None:
    from ..reduction.identifying._verb import identify

    names = ("output", "at_rest", "noise", "interpolation", "sampling", "integrator", "stable", "nonlinearity")
    deliver(identify(record_of(arguments), **given(arguments, *names, *_ORDER_OPTIONS)), arguments)


def reduce(arguments: Namespace) -> None:
    from ..reduction.reducing._recorded import runs_in
    from ..reduction.reducing._verb import reduce

    options = given(
        arguments,
        "outputs",
        "tolerance",
        "nonlinear",
        "replicates",
        "starts",
        "sweep",
        *_ORDER_OPTIONS,
        *_EXPERIMENT_OPTIONS,
    )
    scenarios = arguments.scenarios and {path: read(path, **habits(arguments)) for path in arguments.scenarios}
    simulator = simulator_of(arguments.simulator)
    if isinstance(simulator, str):
        simulator = runs_in(simulator, **habits(arguments))
    deliver(reduce(simulator, scenarios=scenarios, **options), arguments)


def simplify(arguments: Namespace) -> None:
    from ..reduction.simplifying._simplify import simplify

    options = given(arguments, "outputs", "against", "tolerance", "keep", "errors", "workers")
    model: Any = saved_model(arguments.model)
    ranking = simplify(model, record_of(arguments), holdout=holdout_of(arguments), **options)
    deliver(ranking, arguments)
    if not arguments.json:
        print("", printable(ranking.effects.to_string(float_format="{:.3g}".format)), sep="\n")


def experiments(arguments: Namespace) -> None:
    from ..reduction.reducing._plan import experiments

    runs = experiments(**given(arguments, "folder", "spin_up", *_EXPERIMENT_OPTIONS))
    files = [str(Path(arguments.folder, f"{name}.csv")) for name in runs]
    next_step = (
        "Run each from the same state, add the outputs as columns, and then call\n"
        f"dynsift reduce {arguments.folder} --inputs {' '.join(dict(arguments.baseline))} --outputs ..."
    )
    print(json.dumps(files) if arguments.json else printable("\n".join([*files, next_step])))


def simulate(arguments: Namespace) -> None:
    model = saved_model(arguments.model)
    record = record_of(arguments, getattr(model, "kind", None))
    run = model.simulate(record, **given(arguments, "initial", "warmup"))
    print_table(run, arguments)
    if start := run.attrs["start"]:
        print(printable(start), file=sys.stderr)
