"""Helper processes for a long search. Threads take turns at the Python between kernels, and processes do not.

multiprocessing would import the user's script again in each, and add a process to track their locks.
"""

import contextlib
import pickle
import queue
import subprocess
import threading
import time
from collections.abc import Callable
from typing import Any

from ..core._parallel import python_process

CALLS_PER_HELPER = 2  # so that it has the next to hand when it finishes one
_SECONDS_WITHOUT = 2.0  # a search that is over by then would not repay their start
_SERVER = """
import pickle, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.modules["scipy"] = None  # numba would load its BLAS, which no fit uses, at a cost of 30 MB
while True:
    function, item = pickle.load(sys.stdin.buffer)
    pickle.dump(function(item), sys.stdout.buffer)
    sys.stdout.buffer.flush()
"""


class _Helper:
    """It ends when its pipes do, so it cannot outlive its parent."""

    def __init__(self) -> None:
        self.process: Any = python_process(_SERVER, subprocess.PIPE)
        self._sending, self._receiving = threading.Lock(), threading.Lock()

    def run[A, B](self, function: Callable[[A], B], item: A) -> B:
        """If the helper has died, the call is made here, which also shows any error that it met."""
        with contextlib.suppress(OSError, EOFError, ValueError, pickle.UnpicklingError):
            with self._sending:
                self.process.stdin.write(pickle.dumps((function, item)))
                self.process.stdin.flush()
                self._receiving.acquire()  # before the next sender can, so that each gets its own answer
            try:
                return pickle.load(self.process.stdout)
            finally:
                self._receiving.release()
        return function(item)


class Helpers:
    """Keeps `cores` busy with the calls that threads bring: at first here, later in a helper on all cores but one."""

    def __init__(self, cores: int) -> None:
        self._unstarted, self._due = cores - 1, time.monotonic() + _SECONDS_WITHOUT
        self._started: list[_Helper] = []
        self._turns: queue.SimpleQueue[_Helper | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        for _ in range(cores):
            self._turns.put(None)

    def run[A, B](self, function: Callable[[A], B], item: A) -> B:
        helper = self._turns.get()
        turns = 1
        try:
            with self._lock:
                if not helper and self._unstarted and time.monotonic() > self._due:
                    self._unstarted -= 1
                    self._started.append(helper := _Helper())
                    turns = CALLS_PER_HELPER
            return helper.run(function, item) if helper else function(item)
        finally:
            for _ in range(turns):
                self._turns.put(helper)

    def close(self) -> None:
        with self._lock:
            self._unstarted = 0
        for helper in self._started:
            with contextlib.suppress(OSError), helper.process:
                helper.process.kill()
