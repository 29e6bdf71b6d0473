"""The rows of a training record on which a fit is conditioned, and which therefore earn no score."""

import numpy as np

from ...core._samples import Samples
from ...core._start import Start
from ._parts import Parts


def count_conditioning_rows(parts: Parts, start: Start, training: Samples | None) -> int:
    """The number of leading rows of `start.piece` that the fitted initial state depends on.

    These are the rows that are copied from the observations, and then those up to the n-th observation, which
    determine the n values of the state. `Estimate.rt2` excludes the same rows.
    """
    if start.source is None or training is None or not parts.openings:
        return 0
    opening = parts.openings[start.source]
    row_count = len(opening.given)
    if opening.numerator.any():
        observed = np.flatnonzero(~np.isnan(training.pieces[start.source].outputs[row_count:, 0]))
        row_count += int(observed[: parts.dynamics.n].max(initial=-1)) + 1
    return max(row_count - (len(start.lead_in.times) if start.lead_in else 0), 0)
