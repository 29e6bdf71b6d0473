"""Rounds of search on one cut of a record. Each regresses around a leading fit, and fits what that proposes."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ...core._structure import DIFFERENCE, ODE
from ...core.engine._estimation import measure
from ...core.engine._problem import RESOLUTION
from ...library._general import Vocabulary
from ...library._sums import Derived, Term
from .._batches import Candidate, Guide, hint_keys
from .._search import Search
from .._segments import Fitted
from .._trials import Trial
from ._estimates import Guess
from ._paths import Path, paths_of
from ._proposals import Proposer
from ._regression import Regression, along_paths, row_by_row

_MOST_ROUNDS = 8
_PATIENCE = 2  # rounds with no gain, each around another parent
_KNOWN = 8  # fits that seed each regression
_CARRIED = 24  # fits that go on to longer segments
_HOPELESS = 3.0  # times the variance of the noise
_FIRST_WAVE = 4
_FIRST_LOOK = 1e-3  # a candidate is fitted more finely than this only if it gets so close
_SHORT = 40  # rows, on which threads only slow the beam search, and PySINDy seldom adds to it
_POOR = 0.7  # R2
EXACT = 3 * RESOLUTION


class Rounds:
    def __init__(self, search: Search, vocabulary: Vocabulary) -> None:
        evidence = search.evidence
        self.search, self._evidence, self._short = search, evidence, evidence.counts.max() < _SHORT
        self._threads = 1 if self._short else search.session.threads
        self._vocabulary, self._space = vocabulary, vocabulary.space
        self._parents: set[str] = set()
        # Fits to so many terms would chase the largest values, if their noise were taken to be no larger.
        self._error_models = list(evidence.error_models)
        if evidence.errors == "auto" and evidence.signed.any():
            self._error_models.insert(0, evidence.positive | evidence.signed)

    @property
    def leader(self) -> Trial:
        return self.search.ranked()[0]

    @property
    def noise(self) -> float:
        """The leader's, as a mean over the outputs of a share of their spread, allowing for its unknowns."""
        if not self.search.succeeded:
            return math.inf
        leader, evidence = self.leader, self._evidence
        misfit = evidence.relative_error(leader.deviance)
        return math.sqrt(misfit * evidence.observations / (evidence.observations - leader.unknowns))

    @property
    def _settled(self) -> bool:
        """Whether the leader leaves white noise in a system so large that other routes to it would be costly."""
        return self.search.memory == 1 and self.noise > _FIRST_LOOK and len(self._evidence.counts) > 2

    def begin(self) -> None:
        """PySINDy takes longer to load than a short record takes to search, so there it is only a second resort."""
        self._begin(sparsely=not self._short)
        if self._short and not (self.search.succeeded and min(self.leader.fit.r2) > _POOR):
            self._begin(sparsely=True)

    def _begin(self, sparsely: bool) -> None:
        """From the smoothed record alone, under the most proportional error model and the least."""
        for proportional in self._error_models[:1] + self._error_models[1:][-1:]:
            paths = paths_of(self._evidence, proportional, None) if self._space.task.kind == ODE else []
            regression = self._alone(paths, proportional)
            sparse = self._sparse_guesses(regression, paths) if sparsely else []
            proposer = self._proposer(regression, sparse)
            self._fit(
                self._estimated(proposer, [*proposer.guesses(None, self._threads), *sparse]), proportional, pulled=True
            )
            if self.noise < EXACT:
                return

    def _sparse_guesses(self, regression: Regression, paths: Sequence[Path]) -> list[Guess]:
        from ._sparse import sparse_guesses

        return list(sparse_guesses(self._proposer(regression, []), paths, self.search.setting.seed))

    def climb(self) -> None:
        """Until rounds bring no gain."""
        idle = 0
        for _ in range(_MOST_ROUNDS if self._ranked() else 0):
            before, parent = self.leader, self._next_parent()
            if parent is None:
                return
            self._round(parent)
            gain = self.search.score(before) - self.search.score(self.leader)
            idle = 0 if gain > 0.5 else idle + 1
            if idle >= (1 if self.noise < EXACT or self._settled else _PATIENCE):
                return

    def carry_on(self, shorter: Rounds) -> None:
        """Refit the leaders of a search over shorter segments."""
        candidates = []
        for trial in shorter.search.ranked()[: _CARRIED if shorter.noise > EXACT else _KNOWN]:
            fitted = shorter.search.fitted(trial)
            values = fitted.parameters | fitted.starts_for(self._evidence)
            candidates.append(self._candidate(trial.derive(), values))
        self._fit(
            candidates, np.array(shorter.leader.fit.proportional), pulled=True, noise=max(shorter.noise, RESOLUTION)
        )

    def _next_parent(self) -> Trial | None:
        """The leader, or else the best of a larger size not yet tried, which may follow the record better."""
        leader, *others = ranked = self._ranked()
        if leader.key not in self._parents:
            return leader
        tried = {trial.unknowns for trial in ranked if trial.key in self._parents}
        return next((t for t in others if t.unknowns > leader.unknowns and t.unknowns not in tried), None)

    def _ranked(self) -> list[Trial]:
        return [trial for trial in self.search.ranked() if trial.space.variables == self._space.variables]

    def _round(self, parent: Trial) -> None:
        self._parents.add(parent.key)
        guess, known = self._guess(parent), [self._guess(trial) for trial in (parent, *self._ranked()[:_KNOWN])]
        fitted, proportional, derived = self.search.fitted(parent), np.array(parent.fit.proportional), parent.derive()
        values = dict(zip(fitted.problem.unknowns, parent.fit.values, strict=True))
        starts = {name: value for name, value in values.items() if name not in derived.structure.parameters}
        coefficients = {pair: values[name] for pair, name in derived.coefficients.items()}
        constants = {term: own for terms in guess for term, own in terms.items()}
        fewer = list(_each_without_a_term(guess))
        # A regression that does not follow the simulation gives a rougher start than the parent's own values.
        pruned = [self._placed(own, coefficients, constants, starts) for own in fewer]
        for regression in self._regressions(fitted, proportional):
            if regression.usable:
                proposer = self._proposer(regression, known)
                candidates = [*self._estimated(proposer, [*fewer, *proposer.guesses(guess, self._threads)], starts)]
                self._fit([*candidates, *([] if regression.coupled else pruned)], proportional, pulled=False)

    def _regressions(self, fitted: Fitted, proportional: np.ndarray) -> list[Regression]:
        evidence = self._evidence
        if self._space.task.kind != ODE:
            return [self._alone([], proportional)]
        problem = fitted.problem
        optimum = measure(problem, problem.point(dict(zip(problem.unknowns, fitted.values, strict=True))), proportional)
        noise = np.maximum(optimum.noise, RESOLUTION * evidence.residual_scale(proportional))
        paths = paths_of(evidence, proportional, fitted)
        coupled = along_paths(evidence, paths, proportional, noise, fitted)
        return [coupled] if self._settled and coupled.usable else [coupled, self._alone(paths, proportional)]

    def _alone(self, paths: Sequence[Path], proportional: np.ndarray) -> Regression:
        evidence, kind = self._evidence, self._space.task.kind
        if kind == ODE:
            return along_paths(evidence, paths, proportional, evidence.residual_scale(proportional), None)
        return row_by_row(evidence, kind, evidence.samples.step(None) if kind == DIFFERENCE else 0.0, proportional)

    def _proposer(self, regression: Regression, known: Sequence[Guess]) -> Proposer:
        return Proposer(self._vocabulary, regression, known)

    def _guess(self, trial: Trial) -> Guess:
        derived = trial.derive()
        values = dict(zip(derived.structure.parameters, trial.fit.values, strict=False))
        return [{term: tuple(values[name] for name in derived.constants[term]) for term in own} for own in derived.sums]

    def _estimated(
        self, proposer: Proposer, guesses: Iterable[Guess], starts: Mapping[str, float] | None = None
    ) -> Iterator[Candidate]:
        regression = proposer.regression
        most = _HOPELESS * len(regression.target) if regression.coupled and self._settled else math.inf
        # Of guesses with the same terms, the first has the best constants.
        for guess in {tuple(map(frozenset, guess)): guess for guess in reversed(list(guesses))}.values():
            estimate, own = proposer.estimate(guess), dict(starts or {})
            if estimate.squares > most:
                continue
            for (name, value), change in zip(regression.starts.items(), estimate.nuisance, strict=True):
                own[name] = value + float(change) if abs(change) < abs(value) / 2 else value
            yield self._placed(guess, estimate.coefficients, estimate.constants, own)

    def _placed(
        self,
        guess: Guess,
        coefficients: Mapping[tuple[int, Term], float],
        constants: Mapping[Term, Sequence[float]],
        starts: Mapping[str, float],
    ) -> Candidate:
        derived = self._space.derive(self._space.choices([list(terms) for terms in guess]))
        values = {name: coefficients[pair] for pair, name in derived.coefficients.items()}
        for term, names in derived.constants.items():
            values |= zip(names, constants[term], strict=True)
        return self._candidate(derived, {**values, **starts})

    def _candidate(self, derived: Derived, values: Mapping[str, float]) -> Candidate:
        choices, keys = derived.chosen, hint_keys(derived.structure, list(values))
        hints = {key: value for key, value in zip(keys, values.values(), strict=True) if math.isfinite(value)}
        return Candidate("\n".join(choices), self._space.holding(choices), choices, hints)

    def _fit(self, candidates: Iterable[Candidate], first: np.ndarray, pulled: bool, noise: float = 0.0) -> None:
        """The briefest go first, so that they set the bar for the rest. One that could not reach it is left out."""
        search, evidence = self.search, self._evidence
        errors = [first.tolist(), *(own.tolist() for own in self._error_models if (own != first).any())]
        waiting = sorted(candidates, key=lambda candidate: len(candidate.hints))
        exact = min(
            evidence.deviance(2 * evidence.counts @ np.log(RESOLUTION * evidence.residual_scale(own)), own)
            for own in self._error_models
        )
        count = _FIRST_WAVE if pulled else 8 * _FIRST_WAVE
        while waiting:
            wave, waiting, screen = waiting[:count], waiting[count:], search.screen()
            bar, per_unknown = (screen.deviance, screen.per_unknown) if screen else (math.inf, 0.0)
            wave = [c for c in wave if exact + per_unknown * len(c.hints) + c.space.charge(c.choices) < bar]
            search.fit(
                wave,
                len(wave),
                guide=Guide(bar, per_unknown, errors, noise or min(max(self.noise, _FIRST_LOOK), 1.0), pulled),
            )


def _each_without_a_term(guess: Guess) -> Iterator[Guess]:
    for number, terms in enumerate(guess):
        for dropped in terms:
            yield [*guess[:number], {term: own for term, own in terms.items() if term != dropped}, *guess[number + 1 :]]
