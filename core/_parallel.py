"""Threads for kernels that release the GIL, with a progress bar when the work is long."""

import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager

from ._messages import check_whole

_QUIET_SECONDS = 1.0
_POLL_SECONDS = 0.1
QUEUED_PER_WORKER = 8
_thread = threading.local()


def worker_count(workers: int | None) -> int:
    if workers is not None:
        return check_whole("workers", workers, 1, 1024)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def python_process(code: str, pipes: int) -> subprocess.Popen[bytes]:
    """On one core, and with this process's packages. `pipes` is for its input and output."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-c", code]
    return subprocess.Popen(command, stdin=pipes, stdout=pipes, stderr=subprocess.DEVNULL, env=environment)


class Cancelled(BaseException):
    """Ends work in a thread whose result is no longer needed. Like KeyboardInterrupt, it is not an `Exception`."""


def check_cancelled() -> None:
    if (unwanted := getattr(_thread, "unwanted", None)) and unwanted.is_set():
        raise Cancelled


@contextmanager
def thread_pool(workers: int) -> Iterator[Executor]:
    """On leaving it, work in progress stops at its next `check_cancelled`, and is not waited for."""
    unwanted = threading.Event()
    pool = ThreadPoolExecutor(workers, initializer=setattr, initargs=(_thread, "unwanted", unwanted))
    try:
        yield pool
    finally:
        unwanted.set()
        pool.shutdown(wait=False, cancel_futures=True)


def wait_for_result[B](future: Future[B], check: Callable[[], None] = lambda: None) -> B:
    """Polls, so that Ctrl-C, the cancellation of this thread or an exception from `check` can end the wait."""
    while not wait([future], _POLL_SECONDS).done:
        check_cancelled()
        check()
    return future.result()


def in_order[B](futures: Iterable[Future[B]], ahead: int, check: Callable[[], None] = lambda: None) -> Iterator[B]:
    """The results, with few futures made at a time so that memory is small. `check` may raise to end a wait."""
    pending: deque[Future[B]] = deque()

    def oldest() -> B:
        result = wait_for_result(pending[0], check)
        pending.popleft()
        return result

    try:
        for future in futures:
            pending.append(future)
            while pending and (len(pending) >= ahead or pending[0].done()):
                yield oldest()
        while pending:
            yield oldest()
    finally:
        for future in pending:
            future.cancel()


def in_threads[A, B](function: Callable[[A], B], items: Iterable[A], workers: int) -> Iterator[B]:
    """`map`, in order."""
    if workers == 1:
        yield from map(function, items)
        return
    with thread_pool(workers) as pool:
        yield from in_order((pool.submit(function, item) for item in items), QUEUED_PER_WORKER * workers)


def with_progress[A](items: Iterable[A], total: int | None, title: str, progress: bool | None) -> Iterable[A]:
    """By default the bar shows in a terminal or a notebook, and only once a second has passed."""
    shown = progress if progress is not None else sys.stderr.isatty() or "ipykernel" in sys.modules
    if not shown:
        return items
    from tqdm import tqdm

    return tqdm(items, title, total, leave=False, delay=_QUIET_SECONDS, unit="")
