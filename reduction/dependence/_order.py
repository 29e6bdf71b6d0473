"""The order of the regression, where the user gives none."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core._messages import FitError
from ...core._records import Record
from ...core._samples import Samples
from ._backfitting import Step
from ._regression import Regression, Term

_LONGEST_DELAY = 60
_IDLE = 3.0  # standard errors


def linear_order(record: Record, samples: Samples, inputs: Sequence[str], poles: int | None) -> tuple[int, Any, Any]:
    """That which `identify` picks near the delays that predict best.

    Left to itself, it may use a long delay to imitate a slow change of gain.
    """
    from ..identifying._verb import identify

    output, longest = samples.outputs[0], min(_LONGEST_DELAY, min(len(piece.times) for piece in samples.pieces) // 10)
    delays = [_sharpest_lag(samples, name, longest) for name in inputs]
    starts = [delays, [max(delay - 1, 0) for delay in delays]]
    orders = [(n, m, start) for n in ([poles] if poles else (1, 2)) for m in range(1, n + 2) for start in starts]
    try:
        n, m, delay = identify(record, output=output, inputs=inputs, order=orders).best.order
    except ValueError, FitError:  # as it must, it refuses an input with gaps
        return poles or 1, 1, delays
    return n, np.asarray(m).tolist(), np.asarray(delay).tolist()


def _sharpest_lag(samples: Samples, name: str, longest: int) -> int:
    """The one that adds most to a first-order autoregression."""
    past = Term(samples.outputs[0], 1)

    def left(lag: int) -> float:
        regression = Regression(samples, [past, Term(name, lag)], ())
        columns = np.array([regression[past], regression[Term(name, lag)], regression.y])
        with np.errstate(all="ignore"):
            products = np.corrcoef(columns) if len(regression.y) > 3 else np.eye(3)
            partial = (products[1, 2] - products[0, 1] * products[0, 2]) ** 2 / (1 - products[0, 1] ** 2)
        return -float(np.nan_to_num(partial))

    return min(range(longest + 1), key=left)


def without_idle_term(terms: Sequence[Term], output: str, fit: Step) -> list[Term] | None:
    """Less one constant term, at an end of its column's lags, that cannot be told from zero."""
    sizes = {}
    for term in terms:
        lags = [own.lag for own in terms if own.column == term.column]
        at_end = term.lag == max(lags) or (term.lag == min(lags) and term.column != output)
        if len(lags) > 1 and at_end and term in fit.constants:
            value, error = fit.constants[term]
            sizes[term] = abs(value) / error
    idle = min(sizes, key=sizes.__getitem__, default=None)
    return [term for term in terms if term != idle] if idle and sizes[idle] < _IDLE else None
