"""The command line's entry. It imports nothing heavy, so that `--help` is instant."""

import gc
import os
import shlex
import sys
import traceback
from collections.abc import Sequence

from .commands._grammar import parser
from .core._display import printable
from .core._messages import FitError, SimulationError


def program() -> int:
    """The whole process. Full collections of garbage, over the libraries' own objects, would slow a short run."""
    gc.set_threshold(700, 10, 1000)
    try:
        return main()
    finally:
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    arguments = (command_parser := parser()).parse_args(argv)
    if getattr(arguments, "training_data", False) and not arguments.json:
        command_parser.error("--training-data goes with --json")
    arguments.line = shlex.join(["dynsift", *(sys.argv[1:] if argv is None else argv)])
    try:
        from .commands._running import run

        run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if (cause := _cause(error)) is None:
            raise
        _drop_unwritten_output()
        if not isinstance(error, BrokenPipeError):
            print(printable(f"dynsift: {cause}"), file=sys.stderr)
        return 1
    return 0


def _cause(error: Exception) -> str | None:
    """None for a fault of our own, which deserves its traceback."""
    frames = traceback.walk_tb(error.__traceback__)
    if own := [(frame, line) for frame, line in frames if frame.f_globals.get("__name__") == "<run_path>"]:
        frame, line = own[-1]  # in the user's simulator
        return f"{frame.f_code.co_filename}, line {line}: {type(error).__name__}: {error}"
    if isinstance(error, MemoryError):
        return f"There is not enough memory. {error}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    expected = ValueError | TypeError | OSError | SyntaxError | FitError | SimulationError
    return str(error) if isinstance(error, expected) else None


def _drop_unwritten_output() -> None:
    """Or Python would try again as it exits, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
