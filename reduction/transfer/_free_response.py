"""The response of a transfer function to an unknown initial state."""

import numpy as np

from ...core._messages import counted
from ._parts import Parts

_MAX_DERIVATIVES = 8


def get_input_reach(parts: Parts) -> float:
    """The time from a record's start over which earlier inputs act through more than the poles."""
    dynamics = parts.dynamics
    if dynamics.dt is None:
        return max(dynamics.delays)
    return dynamics.dt * max(d + len(b) - 1.5 - dynamics.n for d, b in zip(dynamics.delays, dynamics.b, strict=True))


def build_free_responses(parts: Parts, times: np.ndarray) -> list[np.ndarray]:
    """Free responses of about unit size: from a wrong level, and then from wrong derivatives."""
    dynamics, reading = parts.dynamics, parts.reading._replace(sampling="point")
    if not dynamics.n:
        return []
    count = min(dynamics.n - 1, _MAX_DERIVATIVES)
    if not len(times):
        return [times] * (1 + count)
    speeds = np.sort(np.abs(dynamics.roots)) if dynamics.centre else np.ones(dynamics.n)
    numerators = [np.eye(dynamics.n)[k] * speeds[k + 1 :].prod() for k in range(count)]
    return [dynamics.settling(times, reading), *(dynamics.transient(b, times, reading) for b in numerators)]


def fit_free_response(parts: Parts, times: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The free response at all `times` that best explains the `residuals` of a run in its first rows.

    Rows within the reach of inputs from before the record are not fitted, and get no correction.
    """
    first = int(np.searchsorted(times, times[0] + get_input_reach(parts)))
    correction = np.zeros(len(times))
    if not (responses := build_free_responses(parts, times[first:])):
        return correction
    basis, rows = np.column_stack(responses), np.flatnonzero(~np.isnan(residuals[first:]))
    if len(rows) < len(responses):
        raise ValueError(
            f"warmup={len(residuals)} gives {counted(len(rows), 'observation')} of {parts.output!r} after the "
            f"model's delay, for {counted(len(responses), 'state')}. Raise `warmup`."
        )
    if not np.isfinite(design := basis[rows]).all() or not np.isfinite(target := residuals[first:][rows]).all():
        return correction + np.nan
    misfit = target - design @ np.linalg.lstsq(design, target)[0]
    noise = np.linalg.norm(misfit) / np.sqrt(max(len(rows) - len(responses), 1))
    # A prior of the residuals' own size keeps a mode that the rows cannot resolve from amplifying their noise.
    ridge = noise / (np.abs(target).max() or 1.0) * np.eye(len(responses))
    weights = np.linalg.lstsq(np.vstack([design, ridge]), np.r_[target, np.zeros(len(responses))])[0]
    correction[first:] = basis @ weights
    return correction
