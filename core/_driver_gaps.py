"""Which gaps in a driver are interpolated, and which are outages that a run cannot cross."""

import numpy as np

LONG_GAP = 10  # times the usual spacing of a driver
_MIN_ROUTINE_SAMPLES = 8
_MIN_REGULAR_FRACTION = 0.6  # of spacings; five samples a week have 0.8
_SPACING_TOLERANCE = 0.12  # enough for calendar months


def find_outages(
    times: np.ndarray, values: np.ndarray, is_observed: np.ndarray, holds_schedules: bool
) -> tuple[np.ndarray, list[int], int | None]:
    """Return the rows that a driver covers, the rows at which a run restarts, and the row after which none can.

    `values` is NaN where the driver is missing. A run can restart only where later rows have observations.
    """
    known = np.flatnonzero(~np.isnan(values))
    levels, spacings = values[known], np.diff(times[known])
    if np.ptp(levels) == 0:
        return np.ones(len(times), bool), [], None
    longest = LONG_GAP * np.quantile(spacings, 0.9, method="lower")
    is_covered = times >= times[known[0]] - longest
    if holds_schedules and _is_schedule(levels, spacings):
        return is_covered, [], None
    is_covered &= times <= times[known[-1]] + longest

    has_empty_rows, is_level = np.diff(known) > 1, np.diff(levels) == 0
    is_long = spacings > longest
    if holds_schedules:  # samples often thin out after the last change of a held driver
        is_long[1:] &= has_empty_rows[1:] | ~is_level[1:] | (spacings[1:] > LONG_GAP * spacings[:-1])
    restarts, end, last_row = [], len(times), None
    for gap in np.flatnonzero(is_long)[::-1].tolist():
        first, last = int(known[gap]), int(known[gap + 1])
        if is_observed[last:end].any():
            restarts.append(last)
            is_covered[first + 1 : last], end = False, first + 1
        elif has_empty_rows[gap] or (not is_level[gap] and _interrupts_regular_sampling(spacings, gap)):
            # Other rows that are far apart are the user's choice of output times, or a scenario's breakpoints.
            is_covered[first + 1 : end], last_row = False, first
    return is_covered, restarts, last_row


def _is_schedule(levels: np.ndarray, spacings: np.ndarray) -> bool:
    """Whether a held driver is logged when it changes, as doses and set points are, and not sampled routinely."""
    switches_between_levels = np.diff(levels)[:-1].all() and len(np.unique(levels)) <= len(levels) / 2 + 1
    return bool(len(levels) < _MIN_ROUTINE_SAMPLES or switches_between_levels or not _is_regular(spacings))


def _interrupts_regular_sampling(spacings: np.ndarray, gap: int) -> bool:
    before, after = spacings[:gap], spacings[gap + 1 :]
    return min(len(before), len(after)) >= _MIN_ROUTINE_SAMPLES and _is_regular(before) and _is_regular(after)


def _is_regular(spacings: np.ndarray) -> bool:
    return bool(np.mean(np.abs(spacings / np.median(spacings) - 1) <= _SPACING_TOLERANCE) >= _MIN_REGULAR_FRACTION)
