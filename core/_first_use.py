"""The wait while kernels compile, which happens only when the disk cache lacks them."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

from ._parallel import check_cancelled, python_process, worker_count


class _FirstUse(event.Listener):
    def __init__(self) -> None:
        self._entry_points: set[Any] = set()
        self._shown = False
        self._waiting: list[Callable[[], object]] = []
        self._helpers: list[subprocess.Popen[bytes]] = []

    def watch(self, entry_point: Any) -> None:
        self._entry_points.add(entry_point)

    def on_start(self, started: Any) -> None:
        if (kernel := started.data["dispatcher"]) not in self._entry_points:
            return
        kept = kernel.stats.cache_path is not None
        if not self._shown:
            self._shown = True
            later = "Later runs skip this." if kept else "To keep it, set NUMBA_CACHE_DIR to a folder you can write."
            print(f"dynsift is compiling a part of its engine on first use. {later}", file=sys.stderr, flush=True)
        while self._waiting and kept and worker_count(None) > 1:
            call = self._waiting.pop()
            code = f"from {call.__module__} import {call.__name__} as call; call()"
            self._helpers.append(python_process(code, subprocess.DEVNULL))

    def on_end(self, _ended: Any) -> None:
        pass

    @contextmanager
    def beside(self, call: Callable[[], object]) -> Iterator[None]:
        """If the work inside must compile, another core meanwhile makes `call`, which caches what is needed next."""
        self._waiting.append(call)
        try:
            yield
            for helper in self._helpers:
                helper.wait()
        finally:
            self._waiting.clear()
            while self._helpers:
                with self._helpers.pop() as helper:
                    helper.kill()


class _CancellationListener(event.Listener):
    """Ends a compilation at its next pass after Ctrl-C, so that the process can exit."""

    def on_start(self, _started: Any) -> None:
        check_cancelled()

    def on_end(self, _ended: Any) -> None:
        pass


FIRST_USE = _FirstUse()
event.register("numba:run_pass", _CancellationListener())
event.register("numba:compile", FIRST_USE)
