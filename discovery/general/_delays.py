"""Rounds in which a state's own past is a variable too."""

from collections.abc import Iterable, Mapping

import numpy as np

from ...core._expression import TIME
from ...library._sums import Derived
from .._batches import Candidate
from .._segments import Fitted
from ._paths import paths_of
from ._regression import Regression
from ._rounds import Rounds

_DELAYS = np.geomspace(0.6, 6, 10)  # in time scales, of which a cycle has about six
_BEYOND = 8  # lengths of the record
_CHECKED = 8


class DelayedRounds(Rounds):
    """A regression takes the delay as given, so several are tried. The engine then estimates it."""

    _delay = 0.0

    def begin(self) -> None:
        proportional = self._error_models[0]
        for delay in (_DELAYS * self._evidence.time_scale).tolist():
            self._delay = delay
            proposer = self._proposer(self._regression(proportional), [])
            self._fit(self._estimated(proposer, proposer.guesses(None, self._threads)), proportional, pulled=True)

    def _fit(self, candidates: Iterable[Candidate], first: np.ndarray, pulled: bool, noise: float = 0.0) -> None:
        """A linear model on the edge of stability can mimic lasting cycles, but only for as long as the record."""
        super()._fit(candidates, first, pulled, noise)
        piece = self._evidence.pieces[0]
        early, _, late = (np.nanstd(part) for part in np.array_split(piece.outputs[~np.isnan(piece.outputs)], 3))
        longer = piece.with_times(piece.times[0] + np.linspace(0, _BEYOND * np.ptp(piece.times), 2000), "linear")
        kept = 0
        for trial in self._ranked() if late > early / 2 else ():
            if kept == _CHECKED:
                break
            if self._space.delay in (fitted := self.search.fitted(trial)).parameters:
                with np.errstate(all="ignore"):
                    lasts = late / 3 < np.array_split(fitted.run(0, longer), _BEYOND)[-1].std() < 3 * late
                kept += bool(lasts)
                if not lasts:
                    self.search.reject(trial, "its cycles die out or grow after the record, whose own are lasting")

    def _regressions(self, fitted: Fitted, proportional: np.ndarray) -> list[Regression]:
        self._delay = fitted.parameters.get(self._space.delay, self._delay)
        return [self._regression(proportional)]

    def _regression(self, proportional: np.ndarray) -> Regression:
        paths = paths_of(self._evidence, proportional, None)
        for variables in (path.variables for path in paths):
            for past, state in self._space.delayed.items():
                variables[past] = np.interp(variables[TIME] - self._delay, variables[TIME], variables[state])
        return self._alone(paths, proportional)

    def _candidate(self, derived: Derived, values: Mapping[str, float]) -> Candidate:
        return super()._candidate(derived, {**values, self._space.delay: self._delay})
