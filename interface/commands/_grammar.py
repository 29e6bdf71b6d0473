"""The commands and their options."""

import argparse
from typing import Any

from .. import __version__
from ._values import named_text, named_value, number_or_text, order_term, perhaps_named_text, perhaps_named_value

_MANY: dict[str, Any] = {"nargs": "+", "action": "extend"}


def parser() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(
        prog="dynsift", description="Find the simplest dynamic model that the evidence supports."
    )
    whole.add_argument("--version", action="version", version=f"dynsift {__version__}")
    commands = whole.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str,
        purpose: str,
        *,
        reads: bool | str = False,
        habits: bool = False,
        models: bool = False,
        saves: str = "",
        shows: bool = False,
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose[0].upper() + purpose[1:] + ".")
        if reads:
            optional: dict[str, Any] = {"nargs": "?"} if reads == "perhaps" else {}
            sub.add_argument(
                "record",
                help="a text table or a workbook" + " (default: the training record)" * bool(optional),
                **optional,
            )
            sub.add_argument("--by", metavar="COLUMN", **_MANY, help="columns that tell experiments apart")
        if reads or habits:
            reading = sub.add_argument_group("where a file is ambiguous")
            reading.add_argument("--time", metavar="COLUMN", help="the column of times")
            reading.add_argument("--sheet", metavar="NAME", help="of a workbook")
            reading.add_argument("--dayfirst", action=argparse.BooleanOptionalAction, help="01/02 is in February")
            reading.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="a point or a comma")
            reading.add_argument("--missing", metavar="MARK", **_MANY, help="other marks of a missing value")
            reading.add_argument("--repeats", choices=["mean", "first", "last"], help="of rows with the same time")
            reading.add_argument(
                "--no-fill-values",
                dest="fill_values",
                action="store_false",
                default=None,
                help="keep -9999, 1e20 and the like as data",
            )
        output = sub.add_argument_group("output")
        output.add_argument("--json", action="store_true", help="print JSON")
        if models or saves or name in ("show", "demo"):
            output.add_argument(
                "--training-data", action="store_true", help="with --json, include the records that a model keeps"
            )
        if models or saves:
            output.add_argument("--save", metavar="FILE", help=f"save {saves or 'the best model'} as JSON")
        if models or saves or shows:
            output.add_argument("--plot", metavar="FILE", help="save a plot of it, as PNG, PDF or SVG")
        if models or saves or shows or name in ("show", "demo"):
            output.add_argument("--report", metavar="FILE", help="write a report, as one HTML page")
        if name in ("simulate", "compare", "ensemble"):
            sub.add_argument("--warmup", type=int, metavar="N", help="estimate all states from the first N rows")
        if models:
            sub.add_argument("--workers", type=int, metavar="N", help="threads to use (default: all cores)")
        return sub

    def factor_options(sub: argparse.ArgumentParser, *keys: str) -> None:
        sub.add_argument("--model", required=True, metavar="FILE", help="saved, or a simulator named as for reduce")
        for key in keys:
            sub.add_argument(
                f"--{key}", type=named_text, metavar="NAME=VALUE", **_MANY, help="0.5, 0:1 or norm(0.5,0.1)"
            )
        sub.add_argument("--size", type=int, metavar="N")
        sub.add_argument("--seed", type=int)

    def fitting_options(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("--task", metavar="FILE", help="a TOML task; for discover, also ProBMoT's or Lagramge's")
        sub.add_argument("--kind", choices=["ode", "difference", "static"], help="of the equations (default: ode)")
        sub.add_argument("--hidden", metavar="STATE", **_MANY, help="states with no column")
        sub.add_argument("--columns", type=named_text, metavar="NAME=COLUMN", **_MANY, help="the column for a name")
        sub.add_argument("--detection-limit", type=perhaps_named_value, metavar="[COLUMN=]VALUE", **_MANY)
        sub.add_argument(
            "--separate", nargs="*", metavar="NAME", help="parameters that differ by period (default: all)"
        )
        sub.add_argument("--errors", choices=["auto", "additive", "proportional"])
        sub.add_argument("--interpolation", choices=["linear", "hold"], help="of drivers between their samples")
        sub.add_argument("--seed", type=int)

    def order_options(sub: argparse.ArgumentParser) -> None:
        sub.add_argument(
            "--order",
            type=order_term,
            nargs="+",
            metavar="N",
            help="N alone; or N, each M, each DELAY (? to estimate it)",
        )
        sub.add_argument("--max-order", type=int, metavar="N")
        sub.add_argument("--continuous", action=argparse.BooleanOptionalAction, help="a model in s, not z")
        sub.add_argument("--poles", choices=["any", "real", "equal"])
        sub.add_argument("--all-pole", action="store_true", help="one numerator coefficient")
        sub.add_argument(
            "--gain", type=perhaps_named_value, metavar="[INPUT=]VALUE", **_MANY, help="a known steady-state gain"
        )
        sub.add_argument("--stores", action="store_true", help="also read the best model as stores")

    def experiment_options(sub: argparse.ArgumentParser, required: bool) -> None:
        sub.add_argument("--baseline", type=named_value, metavar="INPUT=VALUE", required=required, **_MANY)
        sub.add_argument("--dt", type=float, required=required, help="the time step")
        sub.add_argument("--duration", type=float, required=required, help="the length of each experiment")
        sub.add_argument(
            "--amplitude", type=perhaps_named_value, metavar="[INPUT=]VALUE", **_MANY, help="the size of changes"
        )
        sub.add_argument("--max-runs", type=int, metavar="N")
        sub.add_argument("--seed", type=int)

    sub = command("discover", "rank equations: of a general grammar, a library or a task", reads=True, models=True)
    sub.add_argument("--library", metavar="NAME", help="population, epidemic, stores or lake (default: general)")
    sub.add_argument(
        "--roles", type=named_text, metavar="ROLE=COLUMN", **_MANY, help="in a lake; a role may be repeated"
    )
    sub.add_argument(
        "--loads", type=named_text, metavar="NUTRIENT=COLUMN", **_MANY, help="the column of a nutrient's load"
    )
    sub.add_argument("--states", metavar="COLUMN", **_MANY, help="columns to model (default: all)")
    sub.add_argument("--inputs", metavar="COLUMN", nargs="*", action="extend", help="columns that drive them")
    sub.add_argument("--criterion", choices=["auto", "bic", "aicc", "mml", "mdl", "holdout"])
    sub.add_argument("--holdout", metavar="FILE", **_MANY, help="periods to test on, read as the record is")
    sub.add_argument("--search", choices=["auto", "exhaustive"])
    sub.add_argument("--depth", type=int, metavar="N", help="of a task's recursion")
    sub.add_argument("--time-budget", type=float, metavar="SECONDS")
    sub.add_argument("--checkpoint", metavar="FILE", help="keeps results in SQLite; the same command resumes")
    sub.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster on which to fit")
    sub.add_argument("--support", action="store_true", help="also print each process's support")
    sub.add_argument("--gallery", metavar="FILE", help="save a plot of the leading simulations")
    fitting_options(sub)

    sub = command("fit", "fit given equations", reads=True, models=True)
    sub.add_argument(
        "-e",
        "--equation",
        dest="equations",
        type=named_text,
        action="append",
        metavar="STATE=FORMULA",
        help="a state's time derivative, as in 'N = r*N*(1 - N/K)'; repeat for each",
    )
    sub.add_argument("--model", metavar="FILE", help="a saved model to refit")
    sub.add_argument(
        "--parameters", type=named_value, metavar="NAME=VALUE", **_MANY, help="K=600 fixes; K=0:900 bounds"
    )
    sub.add_argument("--initial", type=named_value, metavar="STATE=VALUE", **_MANY, help="likewise")
    sub.add_argument("--dt", type=float, help="the step of a difference equation (default: the record's)")
    sub.add_argument("--libraries", metavar="NAME", **_MANY, help="whose processes the formulas call")
    fitting_options(sub)

    sub = command("identify", "rank transfer functions from inputs to an output", reads=True, models=True)
    sub.add_argument("--output", required=True, metavar="COLUMN")
    sub.add_argument("--inputs", required=True, metavar="COLUMN", **_MANY, help="or step, or impulse")
    sub.add_argument("--at-rest", action=argparse.BooleanOptionalAction, help="no offset and no initial state")
    sub.add_argument("--noise", type=int, nargs=2, metavar=("AR", "MA"), help="orders (default: chosen)")
    sub.add_argument("--interpolation", choices=["hold", "linear"], help="of inputs between rows")
    sub.add_argument("--sampling", choices=["point", "mean"], help="whether rows are period means")
    sub.add_argument("--integrator", action="store_true", help="one pole is an integrator")
    sub.add_argument("--stable", action=argparse.BooleanOptionalAction, help="(default: stable)")
    sub.add_argument("--nonlinearity", metavar="FORM", help="auto, soil_moisture, a form such as power, or a formula")
    order_options(sub)

    sub = command("reduce", "reduce a simulator to a transfer function or a small equation", models=True, habits=True)
    sub.add_argument(
        "simulator",
        help="a saved model; FILE.py:NAME, which runs that file; matrices in FILE.npz; a folder of runs; or 'cascade'",
    )
    sub.add_argument("--inputs", metavar="NAME", nargs="*", action="extend", help="to change; with none, the start is")
    sub.add_argument("--outputs", metavar="NAME", **_MANY)
    sub.add_argument("--tolerance", type=float, help="the largest relative squared error (default: 0.001)")
    sub.add_argument("--scenarios", metavar="FILE", **_MANY, help="your own inputs, as CSV, to validate on")
    sub.add_argument("--nonlinear", action=argparse.BooleanOptionalAction, help="go on if no linear model will do")
    sub.add_argument("--replicates", type=int, metavar="N", help="of each experiment on a stochastic simulator")
    sub.add_argument("--starts", type=named_value, metavar="STATE=LOW:HIGH", **_MANY, help="initial values to try")
    sub.add_argument("--sweep", type=named_value, metavar="NAME=LOW:HIGH", **_MANY, help="parameters to emulate across")
    experiment_options(sub, False)
    order_options(sub)

    sub = command("simplify", "drop the parts of a saved model that do not matter", reads=True, models=True)
    sub.add_argument("--model", required=True, metavar="FILE")
    sub.add_argument("--outputs", metavar="NAME", **_MANY, help="the variables to reproduce")
    sub.add_argument("--against", choices=["auto", "observations", "model"])
    sub.add_argument("--tolerance", type=float, help="against the model (default: 0.001)")
    sub.add_argument("--holdout", metavar="FILE", **_MANY, help="other drivers to test on")
    sub.add_argument("--keep", metavar="NAME", **_MANY, help="states, flows, drivers or parameters that must stay")
    sub.add_argument("--errors", choices=["auto", "additive", "proportional"])

    sub = command("experiments", "write the inputs to run through an outside program")
    sub.add_argument("folder", help="for a CSV file of each run")
    sub.add_argument("--spin-up", type=float, metavar="TIME", help="at the baseline, before each experiment")
    experiment_options(sub, True)

    sub = command("simulate", "run a saved model over a record, and print CSV", reads=True)
    sub.add_argument("--model", required=True, metavar="FILE")
    sub.add_argument("--initial", type=named_value, metavar="STATE=VALUE", **_MANY)

    sub = command(
        "track", "estimate a trend, cycles, or parameters that change with time", reads=True, saves="the model"
    )
    sub.add_argument("--output", metavar="COLUMN")
    sub.add_argument("--inputs", metavar="COLUMN", **_MANY)
    sub.add_argument("--periods", type=number_or_text, metavar="TIME", **_MANY, help="or year, week or day")
    sub.add_argument("--harmonics", type=int, metavar="N")
    sub.add_argument("--lags", type=int, nargs="+", metavar="N", help="of an AR or ARX model, as for --order")
    sub.add_argument("--order", type=order_term, nargs="+", metavar="N", help="of a transfer function: N, M and DELAY")
    sub.add_argument("--continuous", action="store_true", default=None, help="a transfer function in s")
    sub.add_argument(
        "--walk", type=perhaps_named_text, metavar="[TERM=]WALK", **_MANY, help="random, integrated, smoothed, constant"
    )
    sub.add_argument("--breaks", type=number_or_text, metavar="TIME", **_MANY, help="at which parameters may jump")
    sub.add_argument(
        "--nvr", type=perhaps_named_value, metavar="[TERM=]VALUE", **_MANY, help="(default: the likeliest)"
    )
    sub.add_argument("--noise", type=int, nargs=2, metavar=("AR", "MA"), help="orders (default: chosen)")
    sub.add_argument("--paths", action="store_true", help="print each parameter's path, as CSV")

    sub = command("dependence", "find parameters that depend on other variables", reads=True, models=True)
    sub.add_argument("--output", required=True, metavar="COLUMN")
    sub.add_argument("--inputs", required=True, metavar="COLUMN", **_MANY)
    sub.add_argument(
        "--states", type=perhaps_named_text, metavar="[INPUT=]COLUMN", **_MANY, help="to search among, or to use"
    )
    sub.add_argument("--order", type=int, nargs="+", metavar="N", help="N alone; or N, each M, each DELAY")
    sub.add_argument("--conditional", action="store_true", help="save the fit with the measured output as the state")
    sub.add_argument("--seed", type=int)

    sub = command("forecast", "forecast a record with a saved model, and print CSV", reads=True, shows=True)
    sub.add_argument("--model", required=True, metavar="FILE")
    sub.add_argument("--lead", type=int, metavar="ROWS", help="how much earlier each forecast is made (default: 1)")
    sub.add_argument("--horizon", type=int, metavar="ROWS", help="to add after the last")
    sub.add_argument("--levels", type=float, nargs="+", default=[0.025, 0.975], metavar="P", help="of the quantiles")
    sub.add_argument("--noise", action=argparse.BooleanOptionalAction, help="bands for observations (default)")
    sub.add_argument("--initial", type=named_value, metavar="STATE=VALUE", **_MANY)
    sub.add_argument("--size", type=int, metavar="N", help="of an ensemble")
    sub.add_argument("--seed", type=int)
    instead = sub.add_mutually_exclusive_group()
    instead.add_argument("--skill", action="store_true", help="print the errors by lead, against persistence")
    instead.add_argument("--fill", action="store_true", help="fill gaps from the observations on both sides")

    sub = command(
        "control", "design a PIP controller for a saved transfer function", saves="the controller", habits=True
    )
    sub.add_argument("--model", required=True, metavar="FILE", help="or a saved controller")
    sub.add_argument("--input", metavar="NAME", help="the one to control")
    sub.add_argument("--poles", type=complex, nargs="+", metavar="Z", help="of the closed loop")
    sub.add_argument("--weights", type=float, nargs=3, metavar=("OUTPUT", "INPUT", "INTEGRAL"), help="for LQ design")
    sub.add_argument("--limits", type=float, nargs=2, metavar=("LOW", "HIGH"), help="of the input")
    sub.add_argument("--rate-limit", type=float, metavar="CHANGE", help="of the input in a step")
    sub.add_argument("--dt", type=float, help="the controller's time step")
    sub.add_argument("--target", metavar="FILE", help="a path to follow, as CSV; the run is printed")
    sub.add_argument("--plant", metavar="SIMULATOR", help="to run against, named as for reduce")

    sub = command("compare", "score models on a held-out record", reads=True, shows=True)
    sub.add_argument(
        "--models", type=perhaps_named_text, required=True, metavar="[NAME=]FILE", **_MANY, help="or simulators"
    )
    sub.add_argument("--simple", metavar="NAME", help="the one to judge (default: the smallest)")
    sub.add_argument("--reference", metavar="NAME", help="the one to take as the truth")
    sub.add_argument("--tolerance", type=float, help="the share of variance that may be lost (default: 0.05)")
    sub.add_argument("--yardsticks", nargs="*", metavar="KIND", help="tree, forest or network (default: all)")
    sub.add_argument("--seed", type=int)

    sub = command("ensemble", "run many members of a model or a ranking", reads="perhaps", shows=True)
    factor_options(sub, "parameters", "initial", "drivers", "environment")
    sub.add_argument("--vary", choices=["structure", "parameters", "initial", "drivers"], **_MANY)
    sub.add_argument("--scenarios", metavar="FILE", **_MANY, help="alternative drivers")
    sub.add_argument("--correlation-time", type=float, metavar="TIME", help="of the environment")
    sub.add_argument("--demographic", type=float, nargs="?", const=1.0, metavar="N", help="individuals in a unit")
    sub.add_argument("--noise", action=argparse.BooleanOptionalAction, help="bands for observations (default)")
    sub.add_argument("--levels", type=float, nargs="+", metavar="P", help="print these quantiles of each row, as CSV")
    sub.add_argument("--workers", type=int, metavar="N")

    sub = command("sensitivity", "rank the factors that an output depends on", reads="perhaps", shows=True)
    factor_options(sub, "parameters", "initial", "drivers")
    sub.add_argument("--method", choices=["sobol", "morris"])
    sub.add_argument("--summary", choices=["mean", "last", "max", "min"])
    sub.add_argument("--workers", type=int, metavar="N")

    sub = command("profile", "find which parameters the record identifies", shows=True)
    sub.add_argument("names", nargs="*", metavar="PARAMETER")
    sub.add_argument("--model", required=True, metavar="FILE")
    sub.add_argument("--level", type=float, help="of the intervals (default: 0.95)")

    sub = command("tipping", "find where a stable state is lost", shows=True)
    factor_options(sub, "parameters", "drivers")
    sub.add_argument("--along", metavar="NAME", help="a driver or a parameter")
    sub.add_argument("--over", type=float, nargs=2, metavar=("LOW", "HIGH"))
    sub.add_argument("--dt", type=float, help="for sweeping a simulator")

    command("read", "show how a file is read", reads=True)
    sub = command("show", "print a saved model or ranking", habits=True)
    sub.add_argument("file")
    sub.add_argument("--test", metavar="FILE", help="a record on which the report tests it")
    instead = sub.add_mutually_exclusive_group()
    instead.add_argument("--latex", action="store_true", help="print its equations as LaTeX")
    instead.add_argument("--python", action="store_true", help="print it as Python that needs only numpy and scipy")
    command("libraries", "list the forms of processes").add_argument("names", nargs="*", metavar="LIBRARY")
    sub = command("study", "run a case study; or, with no name, list them", shows=True)
    sub.add_argument("name", nargs="?")
    sub.add_argument("--data", metavar="FILE", **_MANY, help="real records, or folders that hold them")
    sub.add_argument("--notebook", metavar="FILE", help="write it as a notebook, and do not run it")
    sub = command("demo", "discover a growth law, and reduce a cascade of 26 stores")
    sub.add_argument("--folder", default="dynsift-demo", help="for the plots and models (default: %(default)s)")
    return whole
