"""Finding a command's function, whose module is imported only then."""

import importlib
from argparse import Namespace

from ._arguments import check_targets

_MODULES = {
    "_modelling": ("discover", "fit", "identify", "reduce", "simplify", "experiments", "simulate"),
    "_recursive": ("track", "dependence", "forecast", "control"),
    "_validation": ("compare", "ensemble", "sensitivity", "profile", "tipping"),
    "_inspecting": ("read", "show", "libraries"),
    "_demo": ("demo",),
    "_studies": ("study",),
}


def run(arguments: Namespace) -> None:
    check_targets(arguments)
    if getattr(arguments, "stores", False) and arguments.json:
        raise ValueError("--stores prints text, so it cannot go with --json.")
    module = next(name for name, commands in _MODULES.items() if arguments.command in commands)
    getattr(importlib.import_module(f".{module}", __package__), arguments.command)(arguments)
