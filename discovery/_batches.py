"""The unit of a search's work: a few candidates, fitted in a way that depends on nothing else."""

import math
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..core._structure import Structure
from ..core.engine._estimation import FROM_HINTS, Effort, estimate, from_guess
from ..core.engine._evidence import Evidence
from ..core.engine._problem import Optimum, Problem
from ..core.engine._solver import REASONS
from ..library._canonical import canonical_key

_BOUNDED = Effort(round=1, agreeing=2, most=4)
_UNBOUNDED = Effort(round=2, agreeing=3, most=8)
_DELAYED = Effort(round=8, agreeing=3, most=48, patient=True)  # each period that a delay could give is an optimum
_PRIOR_SPREAD = 2.0  # of each coordinate: about twice a coefficient's likely size
_FEW_OBSERVATIONS = 200
_ALONE = threading.Lock()
_CLEARLY_WORSE = 1.15  # times as far behind

# Values from other fits. A key is an unknown's name and, after a dot, what gives its value a meaning.
Hints = Mapping[str, float]


class Outcome(NamedTuple):
    """What is kept of a fit, as plain data: enough to rank it, and to make its model later."""

    equations: str
    forms: str
    length: int
    parameters: int  # estimated, without initial values
    unknowns: int  # with them
    deviance: float
    rough: float
    memory: float
    r2: Sequence[float]  # of each output
    values: Sequence[float]
    proportional: Sequence[bool]
    work: int
    failure: str
    precision: float = 0.0  # twice the log of the factor by which the record narrows the values

    def at(self, problem: Problem, optimum: Optimum, general: bool = False) -> Outcome:
        """Only the `general` grammar needs the precision, and the memory of a fit that stayed rough."""
        if not optimum.found:
            return self._replace(work=problem.work, failure=REASONS[optimum.status])
        return self._replace(
            deviance=optimum.deviance,
            rough=optimum.rough,
            memory=problem.memory(optimum) if general or optimum.deviance != optimum.rough else 1.0,
            r2=problem.r2(optimum).tolist(),
            values=problem.values(optimum.z).tolist(),
            proportional=optimum.proportional.tolist(),
            work=problem.work,
            precision=_precision(optimum) if general else 0.0,
        )


def _precision(optimum: Optimum) -> float:
    return float(np.linalg.slogdet(np.eye(len(optimum.z)) + _PRIOR_SPREAD**2 * optimum.information)[1])


class Screen(NamedTuple):
    """What a candidate must reach to be worth a careful fit."""

    deviance: float  # for one with no unknowns
    per_unknown: float
    proportional: Sequence[bool]  # the leaders' error model


class Guide(NamedTuple):
    """As a screen, for candidates whose hints are good guesses at all their values."""

    deviance: float
    per_unknown: float
    error_models: Sequence[Sequence[bool]]  # the leader's first
    noise: float  # the leader's, relative
    pulled: bool  # whether also to start from runs that are pulled towards the record


class Derived(Protocol):
    @property
    def structure(self) -> Structure: ...

    @property
    def chosen(self) -> dict[str, str]: ...


class Source(Protocol):
    """A space, as far as fitting goes."""

    task: Structure

    def derive(self, choices: Mapping[str, str]) -> Any: ...

    def charge(self, choices: Iterable[str]) -> float | None:
        """Twice the nats that it takes to say a structure's choices; None if all structures are alike in that."""


class Setting(NamedTuple):
    evidence: Evidence
    seed: int
    separate: bool | Sequence[str]

    def problem(self, structure: Structure) -> Problem:
        return Problem(structure, self.evidence, structure.matching(self.separate))


class Candidate(NamedTuple):
    key: str
    space: Any  # a Source
    choices: dict[str, str]
    hints: Hints

    @classmethod
    def of(cls, space: Source, derivation: Derived, hints: Hints | None = None) -> Candidate:
        return cls(canonical_key(derivation.structure), space, derivation.chosen, hints or {})


class Batch(NamedTuple):
    setting: Setting
    candidates: Sequence[Candidate]
    work: float  # instructions after which a candidate gets no further start
    memory: float
    screen: Screen | Guide | None
    chained: bool  # whether each candidate also starts from the last one's optimum


def fit_batch(batch: Batch) -> list[Outcome]:
    """A guided fit to a short record is mostly Python, at which threads that take turns are slower than one alone."""
    brief = isinstance(batch.screen, Guide) and batch.setting.evidence.observations < _FEW_OBSERVATIONS
    with _ALONE if brief else nullcontext():
        return _outcomes(batch)


def _outcomes(batch: Batch) -> list[Outcome]:
    outcomes: list[Outcome] = []
    earlier: dict[str, float] = {}
    for _, space, choices, hints in batch.candidates:
        problem = batch.setting.problem(space.derive(choices).structure)
        outcome = _unfitted(problem)
        if not outcome.failure:
            keys, known = hint_keys(problem.structure, problem.unknowns), {**hints, **earlier}
            values = {name: known[key] for name, key in zip(problem.unknowns, keys, strict=True) if key in known}
            starts = [problem.point(values)] if values else []
            if isinstance(guide := batch.screen, Guide):
                cutoff = guide.deviance - guide.per_unknown * problem.size - batch.memory * space.charge(choices)
                errors = list(map(np.array, guide.error_models))
                optimum = from_guess(problem, problem.point(values), errors, guide.noise, cutoff, guide.pulled)
            elif batch.screen:
                usual = outcomes[-1].rough if outcomes else -math.inf
                optimum = _screened(problem, starts, batch, usual)
            else:
                optimum = estimate(
                    problem, _effort(problem)._replace(work=batch.work, memory=batch.memory), batch.setting.seed, starts
                )
            outcome = outcome.at(problem, optimum, isinstance(batch.screen, Guide))
            if batch.chained:
                earlier.update(zip(keys, outcome.values, strict=False))
        outcomes.append(outcome)
    return outcomes


def hint_keys(structure: Structure, unknowns: Sequence[str]) -> list[str]:
    """A value carries over to the same form, and to another form that gives it the same narrow range."""
    keys = []
    for name in unknowns:
        low, high = structure.parameters.get(name, (0, 0))
        narrow = 0 < low * high < math.inf
        keys.append(f"{name}.{(low, high) if narrow else structure.forms.get(name.rpartition('.')[0])}")
    return keys


def _effort(problem: Problem) -> Effort:
    if len(problem.tape.lags):
        return _DELAYED
    bounded = all(math.isfinite(high - low) for low, high in problem.structure.parameters.values())
    return _BOUNDED if bounded and len(problem.structure.balances) == 1 else _UNBOUNDED


def _screened(problem: Problem, starts: list[np.ndarray], batch: Batch, usual: float) -> Optimum:
    """From a neighbour's optimum, and also afresh if that ends clearly worse than the `usual` deviance."""
    screen, seed = batch.screen, batch.setting.seed
    assert isinstance(screen, Screen)
    cutoff, errors = screen.deviance - screen.per_unknown * problem.size, [np.array(screen.proportional)]
    effort, optima = FROM_HINTS._replace(cutoff=cutoff, memory=batch.memory), []
    for z in starts:
        # A value that a neighbour pressed against its bound tends to stay there.
        inside = np.where(problem.at_lower_bound(z) | problem.at_upper_bound(z), (2 * z + problem.centre) / 3, z)
        optima.append(estimate(problem, effort, seed, [inside], error_models=errors))
    if not (optima and optima[0].found and optima[0].rough - cutoff < _CLEARLY_WORSE * max(usual - cutoff, 0)):
        optima.append(estimate(problem, effort._replace(most=1), seed, error_models=errors))
    return min(optima, key=lambda optimum: optimum.deviance)


def _unfitted(problem: Problem) -> Outcome:
    structure = problem.structure
    initial = problem.free[len(problem.names) :][: len(structure.balances) * len(problem.evidence.pieces)]
    return Outcome(
        equations="; ".join(structure.lines),
        forms=structure.chosen_forms,
        length=structure.length,
        parameters=problem.size - int(initial.sum()),
        unknowns=problem.size,
        deviance=math.inf,
        rough=math.inf,
        memory=1.0,
        r2=[-math.inf] * len(problem.evidence.counts),
        values=(),
        proportional=(),
        work=0,
        failure=problem.shortfall,
    )
