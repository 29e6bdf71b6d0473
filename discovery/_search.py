"""The candidates that have been fitted to one record, each distinct structure once."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

import numpy as np

from ..core import _scores
from ._batches import Batch, Candidate, Guide, Outcome, Screen, Setting, hint_keys
from ._segments import Fitted
from ._session import Session
from ._trials import Packer, Trial

# Batches do not depend on the number of workers, and so neither do results.
_CAREFUL_BATCH, _SCREENED_BATCH = 8, 64
# Instructions to share among the candidates that get a careful fit, and the least that each may have.
_WORK, _LEAST_WORK = 3e8, 1e6
_UNEXPLAINED = 0.5  # as R2
_FEW_CYCLES = 15  # time scales
_MARGIN = 14.0  # in BIC: a candidate that is further behind has under a thousandth of the leader's weight


class Search:
    def __init__(self, setting: Setting, session: Session) -> None:
        self.setting, self.evidence, self.session = setting, setting.evidence, session
        self.trials: dict[str, Trial] = {}
        self.size: int | None = None  # of the space, if it has been counted
        self.complete = False  # whether every structure has been fitted
        self.work = self.fits = 0
        self._closest: Outcome | None = None  # the fit with the highest likelihood
        self._packer = Packer()

    @property
    def memory(self) -> float:
        """Samples per independent one. To be comparable, all candidates are judged by the closest fit's."""
        return self._closest.memory if self._closest else 1.0

    @property
    def succeeded(self) -> bool:
        return self._closest is not None

    @property
    def explained(self) -> float:
        """The leader's R2 for its worst output."""
        return min(self.ranked()[0].fit.r2) if self.succeeded else -math.inf

    @property
    def misses_cycles(self) -> bool:
        """Whether the leader leaves most of a record unexplained that is smooth, and a few cycles long."""
        longest = max(np.ptp(piece.times) for piece in self.evidence.pieces)
        return self.explained < _UNEXPLAINED and self.memory > 1 and longest > _FEW_CYCLES * self.evidence.time_scale

    def fitted(self, trial: Trial) -> Fitted:
        return Fitted(self.setting.problem(trial.derive().structure), np.array(trial.fit.values))

    def score(self, trial: Trial) -> float:
        if trial.charge is None:
            return _scores.bic(trial.deviance, trial.unknowns, self.evidence.observations, self.memory)
        return _scores.mml(trial.deviance, trial.unknowns, trial.precision, trial.charge, self.memory)

    def ranked(self) -> list[Trial]:
        return sorted((trial for trial in self.trials.values() if not trial.failure), key=self.score)

    def reject(self, trial: Trial, reason: str) -> None:
        self.trials[trial.key] = trial._replace(failure=reason)

    def hints(self, trial: Trial) -> dict[str, float]:
        problem = self.setting.problem(trial.derive().structure)
        return dict(zip(hint_keys(problem.structure, problem.unknowns), trial.fit.values, strict=False))

    def unseen(self, candidates: Iterable[Candidate]) -> Iterator[Candidate]:
        seen = set(self.trials)
        for candidate in candidates:
            if candidate.key not in seen:
                seen.add(candidate.key)
                yield candidate

    def fit(
        self,
        candidates: Iterable[Candidate],
        total: int,
        *,
        screened: bool = False,
        chained: bool = False,
        guide: Guide | None = None,
    ) -> None:
        """Keep each candidate's trial, unless an earlier one is better. `total` is about how many there are.

        If `screened`, a candidate gets few starts, and a rough fit unless it comes near the leader.
        """
        screen = guide or (self.screen() if screened else None)
        work = max(_WORK / (total + len(self.trials) + 1), _LEAST_WORK)
        length = min(_SCREENED_BATCH if screen else _CAREFUL_BATCH, math.ceil(total / _CAREFUL_BATCH) or 1)
        remaining, memory = iter(candidates), self.memory
        groups = iter(lambda: list(islice(remaining, length)), [])
        for candidate, outcome in self.session.fit(
            Batch(self.setting, g, work, memory, screen, chained) for g in groups
        ):
            self._keep(candidate, outcome)

    def _keep(self, candidate: Candidate, outcome: Outcome) -> None:
        self.work, self.fits = self.work + outcome.work, self.fits + 1
        earlier = self.trials.get(candidate.key)
        if earlier is None or outcome.deviance < earlier.deviance:
            self.trials[candidate.key] = self._packer.trial(candidate, outcome)
        if outcome.deviance < (self._closest.deviance if self._closest else math.inf):
            self._closest = outcome
            self.session.start_clock()

    def screen(self) -> Screen | None:
        ranked, memory = self.ranked(), self.memory
        if not ranked:
            return None
        leader = ranked[0].fit
        worst = self.score(ranked[0]) + _MARGIN
        near = [trial.fit for trial in takewhile(lambda trial: self.score(trial) < worst, ranked)]
        # Candidates are screened on the sketch, which may do the best of them an injustice.
        injustice = max(0.0, *(fit.rough - fit.deviance for fit in near))
        per_unknown = memory * math.log(self.evidence.observations / memory)
        margin = _MARGIN * max(memory, self.evidence.thinning) + 1.5 * injustice
        return Screen(
            leader.deviance + per_unknown * leader.unknowns + memory * (ranked[0].charge or 0.0) + margin,
            per_unknown,
            leader.proportional,
        )
