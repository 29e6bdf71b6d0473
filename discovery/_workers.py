"""Where a search's batches run: in threads, in helper processes, or on the user's executor."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from ..core._parallel import QUEUED_PER_WORKER, thread_pool, worker_count
from ._engine_version import call_with_engine, compute_engine_version
from ._helpers import CALLS_PER_HELPER, Helpers


class Workers(NamedTuple):
    submit: Callable[..., Future[Any]]
    ahead: int  # batches to keep submitted


@contextmanager
def workers_for(executor: Any, workers: int | None) -> Iterator[Workers]:
    if executor is None:
        count = worker_count(workers)
        with closing(Helpers(count)) as helpers, thread_pool(CALLS_PER_HELPER * (count - 1) + 1) as pool:
            # A helper's first batch waits for its start, and the others should not run dry meanwhile.
            yield Workers(lambda *call: pool.submit(helpers.run, *call), 2 * QUEUED_PER_WORKER * (count - 1) + 1)
    elif isinstance(executor, Executor):
        yield Workers(_check_engine(executor), QUEUED_PER_WORKER * worker_count(workers))
    elif hasattr(executor, "get_executor"):
        count = worker_count(workers or sum(executor.nthreads().values()) or None)
        yield Workers(_check_engine(executor.get_executor(pure=False)), QUEUED_PER_WORKER * count)
    else:
        raise TypeError(f"`executor` is a Dask client or a concurrent.futures.Executor, not {executor!r}.")


def _check_engine(executor: Executor) -> Callable[..., Future[Any]]:
    return lambda function, item: executor.submit(call_with_engine, compute_engine_version(), function, item)
