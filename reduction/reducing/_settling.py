"""How long a response takes to settle, judged from a run that may be too short."""

import enum
import math

import numpy as np

_STRAIGHT = 1e-4  # the share by which a drift's slope may change over a quarter of the run


class Trend(enum.Enum):
    SETTLED = enum.auto()
    DRIFTING = enum.auto()  # in a straight line
    FADING = enum.auto()
    RESTLESS = enum.auto()  # in a cycle, at random, or ever faster


def trend(times: np.ndarray, values: np.ndarray, allowed: float, noise: float) -> tuple[Trend, float]:
    """How a run ends, and the time by which less than `allowed` of its change was, or will be, left."""
    end, quarter = times[-1], (times[-1] - times[0]) / 4
    middle, late, last = np.interp([end - 2 * quarter, end - quarter, end], times, values)
    tail = values[times >= end - 2 * quarter]
    earlier, later = (np.ptp(values[(times >= end - k * quarter) & (times <= end - (k - 1) * quarter)]) for k in (2, 1))
    if later <= noise:
        return Trend.SETTLED, _last_time(times, np.abs(values - last) > max(allowed, noise))
    smooth = np.abs(np.diff(tail)).sum() <= 1.01 * np.ptp(tail) and late != middle
    ratio = (last - late) / (late - middle) if smooth else later / (earlier or later)
    if smooth and abs(ratio - 1) <= _STRAIGHT + noise / later:
        line = last + (times - end) * (last - late) / quarter
        return Trend.DRIFTING, _last_time(
            times, np.abs(values - line) > _STRAIGHT * np.abs(values - line).max() + 10 * noise
        )
    if not 0 < ratio < (1 if smooth else 0.9):
        return (
            (Trend.SETTLED, _last_time(times, np.abs(values - last) > allowed))
            if later <= allowed / 100
            else (Trend.RESTLESS, end)
        )
    left = later * (ratio / (1 - ratio) if smooth else 1.0)
    if left <= allowed:
        return Trend.SETTLED, _last_time(times, np.abs(values - last) > allowed)
    # A slow mode may hold most of the change, and then sets its own scale.
    return Trend.FADING, end + quarter * math.log(left / max(allowed, 1e-7 * left)) / -math.log(ratio)


def runs_away(times: np.ndarray, values: np.ndarray) -> bool:
    """Whether a response grows manyfold at a steady rate. The front of a long cascade grows ever less fast."""
    first, second, third, last = (np.abs(values[times <= times[-1] * k / 8]).max() for k in range(5, 9))
    return bool(first > 0 and last > 10 * third and last / third > 0.99 * second / first)


def keeps_drifting(times: np.ndarray, values: np.ndarray) -> bool:
    """Whether a step response's slope is heading for a limit other than zero."""
    first, second, last = np.diff(np.interp(times[-1] * np.array([0.55, 0.7, 0.85, 1]), times, values))
    earlier, later = abs(second - first), abs(last - second)
    fades = later <= _STRAIGHT * abs(last) or (later < 0.6 * earlier and later < 0.02 * abs(last))
    return bool(fades and abs(last) > 0.01 * np.abs(values).max())


def _last_time(times: np.ndarray, unsettled: np.ndarray) -> float:
    return float(times[min(int(np.flatnonzero(unsettled).max(initial=-1)) + 1, len(times) - 1)])


def resolving_step(times: np.ndarray, values: np.ndarray, drifting: bool) -> float:
    """A round time step that follows the steepest part of a step response, past any jump at its start."""
    times, values = times[2:], values[2:]
    if drifting:
        values = values - times * (values[-1] - np.interp(times[-1] / 2, times, values)) / (times[-1] / 2)
    spans = np.ptp(values)
    # Across the shortest intervals, the solver's own errors would look like slopes.
    changes = np.abs(np.diff(values))
    slopes = (changes / np.diff(times))[changes > 1e-4 * spans]
    wanted = min(spans / slopes.max() / 20 if len(slopes) else math.inf, times[-1] / 64)
    decade = 10.0 ** math.floor(math.log10(wanted))
    return decade * max(k for k in (1, 2, 5) if k * decade <= wanted * (1 + 1e-9))
