"""Which parameter depends on which state."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..recursive._filtering import Undetermined
from ._backfitting import Backfit
from ._regression import Regression, Term

_TIE = 2.0  # in BIC
_MARGIN = 4.0


class Findings(NamedTuple):
    backfit: Backfit
    gains: dict[tuple[Term, str], float]  # the fall in BIC from each dependence, beside the others that were kept


def search(regression: Regression, candidates: Sequence[str], given: Mapping[Term, str]) -> Findings:
    """Add the dependence that lowers BIC most, and drop any that the others have made idle, while that helps."""
    chosen, visited = dict(given), []
    backfit = Backfit(regression, chosen)
    while True:
        gains = _gains(backfit, regression, candidates, chosen)
        needed = _MARGIN + 2 * math.log(max(len(gains), 1))  # the best of many looks good by chance
        idle = [term for term, state in chosen.items() if term not in given and gains.get((term, state), 0) < needed]
        # A gain that depends on the output and a pole that depends on the input can be one and the same term.
        offers = {
            (term, state): gain
            - (0.0 if term in chosen else needed)
            - _TIE * (term.column == regression.output)
            - (gains.get((term, chosen[term]), 0.0) + _TIE if term in chosen else 0.0)
            for (term, state), gain in gains.items()
            if term not in given and chosen.get(term) != state
        }
        visited.append(chosen)
        if idle:
            chosen = {
                term: state
                for term, state in chosen.items()
                if term != min(idle, key=lambda t: gains.get((t, chosen[t]), 0))
            }
        elif offers and max(offers.values()) > 0:
            chosen = chosen | dict([max(offers, key=offers.__getitem__)])
        if chosen in visited:
            return Findings(backfit, gains)
        try:
            backfit = Backfit(regression, chosen, backfit)
        except Undetermined:
            return Findings(backfit, gains)


def _gains(
    backfit: Backfit, regression: Regression, candidates: Sequence[str], chosen: Mapping[Term, str]
) -> dict[tuple[Term, str], float]:
    """An input has one gain, so all its terms depend on the same state."""
    gains, curves = {}, backfit.fit.curves
    for term in regression.terms:
        rest = {own: curve for own, curve in curves.items() if own != term}
        taken = [
            state for own, state in chosen.items() if own != term and own.column == term.column != regression.output
        ]
        constant = backfit.step(rest).bic
        for state in taken[:1] or dict.fromkeys([*candidates, *([chosen[term]] if term in chosen else [])]):
            with contextlib.suppress(Undetermined):
                gains[term, state] = constant - backfit.step(curves, term, state).bic
    return gains
