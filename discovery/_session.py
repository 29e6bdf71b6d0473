"""What one call of `discover` may spend, and where its batches run and are kept."""

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from itertools import count

from ..core._parallel import in_order, with_progress
from ._batches import Batch, Candidate, Outcome, fit_batch
from ._checkpoint import Checkpoint, digest
from ._workers import Workers

_SHARE_FOR_SEARCH = 0.8  # of a time budget; the rest confirms the leaders and tests them


class OutOfTime(Exception):
    """The time budget is spent."""


class Session:
    def __init__(
        self, workers: Workers, checkpoint: Checkpoint | None, progress: bool | None, budget: float, threads: int
    ) -> None:
        self.threads = threads  # for work that stays in this process
        self._workers, self._progress, self._checkpoint, self._budget = workers, progress, checkpoint, budget
        self.deadline = self._search_deadline = math.inf
        self.expect(None)

    def expect(self, total: int | None) -> None:
        """Start the progress bar again."""
        self._ticks = iter(with_progress(count(), total, "Fitting", self._progress))

    def start_clock(self) -> None:
        """At the first success, so that there is an answer however small the budget or long the compilation."""
        if self.deadline == math.inf:
            now = time.monotonic()
            self.deadline, self._search_deadline = now + self._budget, now + _SHARE_FOR_SEARCH * self._budget

    def _check_time(self) -> None:
        if time.monotonic() > self._search_deadline:
            raise OutOfTime

    def fit(self, batches: Iterable[Batch]) -> Iterator[tuple[Candidate, Outcome]]:
        """Each candidate with its outcome, in order."""
        waiting: deque[tuple[Batch, str]] = deque()  # with the name under which to keep the outcomes, if any

        def futures() -> Iterator[Future[list[Outcome]]]:
            for batch in batches:
                self._check_time()
                name = _name(batch) if self._checkpoint else ""
                if self._checkpoint and (recalled := self._checkpoint.recall(name)):
                    future: Future[list[Outcome]] = Future()
                    future.set_result(recalled)
                    name = ""
                else:
                    future = self._workers.submit(fit_batch, batch)
                waiting.append((batch, name))
                yield future

        for outcomes in in_order(futures(), self._workers.ahead, self._check_time):
            batch, name = waiting.popleft()
            if self._checkpoint and name:
                self._checkpoint.keep(name, outcomes)
            for pair in zip(batch.candidates, outcomes, strict=True):
                next(self._ticks)
                yield pair
            self._check_time()


def _name(batch: Batch) -> str:
    candidates = [(key, choices, hints) for key, _, choices, hints in batch.candidates]
    samples = batch.setting.evidence.samples
    return digest([samples.inputs, samples.outputs, candidates, *batch[2:], *filter(None, [samples.segment])])
