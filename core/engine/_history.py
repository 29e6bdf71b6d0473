"""The recent past of whatever a model delays, as a cubic for each step that the solver took.

It is a ring of entries in the workspace from row `base` on, after a header and the first value of each source.
An entry is a row with its start and length, then each source's values and scaled slopes at both ends.
Entries are numbered from the start of the run. The ring doubles when it is too short for the longest delay.
"""

import math

import numpy as np

from .._compiled import inlined, kernel
from ._interpreter import Tape
from ._lanes import WIDTH, Lanes, load, store

MAX_HISTORY_BYTES = 2**31
INITIAL_CAPACITY = 64  # entries; always a power of two

# The header's lanes. An entry is kept until it ends more than _RETENTION before the latest one starts.
_COUNT, _OLDEST, _CAPACITY, _RETENTION = range(4)
_EXTRAPOLATION_TOLERANCE = 10.0  # times the solver's


@inlined
def _get_entry_size(tape: Tape) -> int:
    return 1 + 4 * len(tape.remembered)


@inlined
def count_history_rows(tape: Tape, steps: int) -> int:
    capacity, size = INITIAL_CAPACITY, _get_entry_size(tape)
    while capacity < steps and 2 * capacity * size * WIDTH * 8 <= MAX_HISTORY_BYTES:
        capacity *= 2
    return 1 + len(tape.remembered) + capacity * size if len(tape.remembered) else 1


@inlined
def reset_history(base: int, work: np.ndarray) -> None:
    work[base, _COUNT], work[base, _OLDEST], work[base, _CAPACITY] = 0.0, 0.0, INITIAL_CAPACITY


@inlined
def set_retention(base: int, duration: float, work: np.ndarray) -> None:
    work[base, _RETENTION] = duration


@inlined
def get_entry_count(base: int, work: np.ndarray) -> int:
    return int(work[base, _COUNT])


@inlined
def truncate_history(base: int, count: int, work: np.ndarray) -> None:
    work[base, _COUNT] = count


@inlined
def _get_entry_row(tape: Tape, base: int, number: int, work: np.ndarray) -> int:
    return base + 1 + len(tape.remembered) + (number & (int(work[base, _CAPACITY]) - 1)) * _get_entry_size(tape)


@inlined
def append_entry(tape: Tape, base: int, start: float, length: float, work: np.ndarray) -> int:
    """Returns the entry's row, or -1 if the workspace is too small."""
    count, oldest, capacity = get_entry_count(base, work), int(work[base, _OLDEST]), int(work[base, _CAPACITY])
    if count - oldest == capacity:
        size = _get_entry_size(tape)
        if work[_get_entry_row(tape, base, oldest + 1, work), 0] < start - work[base, _RETENTION]:
            work[base, _OLDEST] = oldest + 1
        elif base + 1 + len(tape.remembered) + 2 * capacity * size > len(work):
            return -1
        else:
            for number in range(oldest, count):
                first = _get_entry_row(tape, base, number, work)
                for row in range(first, first + size if number & capacity else first):
                    store(work, row + capacity * size, load(work, row))
            work[base, _CAPACITY] = 2 * capacity
    row = _get_entry_row(tape, base, count, work)
    work[base, _COUNT], work[row, 0], work[row, 1] = count + 1, start, length
    return row


@inlined
def write(entry: int, source: int, start: Lanes, end: Lanes, leaving: Lanes, arriving: Lanes, work: np.ndarray) -> None:
    row = entry + 1 + 4 * source
    store(work, row, start)
    store(work, row + 1, end)
    store(work, row + 2, leaving)
    store(work, row + 3, arriving)


@inlined
def get_delay_range(tape: Tape, work: np.ndarray) -> tuple[float, float]:
    shortest, longest = math.inf, 0.0
    for lag in range(len(tape.lags)):
        for lane in range(WIDTH):
            delay = work[tape.lags[lag, 1], lane]
            shortest, longest = delay if delay < shortest else shortest, delay if delay > longest else longest
    return shortest, longest


@inlined
def _find_entry(tape: Tape, base: int, time: float, work: np.ndarray) -> int:
    """The number of the last entry that starts by `time`, or else of the oldest."""
    low, high = int(work[base, _OLDEST]), get_entry_count(base, work)
    while high - low > 1:
        middle = (low + high) // 2
        if work[_get_entry_row(tape, base, middle, work), 0] <= time:
            low = middle
        else:
            high = middle
    return low


@inlined
def _interpolate_entry(entry: int, source: int, lane: int, time: float, work: np.ndarray) -> float:
    row, fraction = entry + 1 + 4 * source, (time - work[entry, 0]) / work[entry, 1]
    change = work[row + 1, lane] - work[row, lane]
    bend = (1.0 - fraction) * (work[row + 2, lane] - change) - fraction * (work[row + 3, lane] - change)
    return work[row, lane] + fraction * (change + (1.0 - fraction) * bend)


@kernel
def recall(tape: Tape, base: int, now: float, work: np.ndarray) -> None:
    """Set each delayed value. Before the start it is the first value."""
    for lag in range(len(tape.lags)):
        source, delay, result = tape.lags[lag, 0], tape.lags[lag, 1], tape.lags[lag, 2]
        store(work, result, load(work, base + 1 + source))
        entry, start, end = base, math.inf, math.inf
        for lane in range(WIDTH if get_entry_count(base, work) else 0):
            then = now - max(work[delay, lane], 0.0)
            if not start <= then < end:
                entry = _get_entry_row(tape, base, _find_entry(tape, base, then, work), work)
                start, end = work[entry, 0], work[entry, 0] + work[entry, 1]
            if then >= start:
                work[result, lane] = _interpolate_entry(entry, source, lane, then, work)


@kernel
def copy_lane(tape: Tape, base: int, origin: np.ndarray, origin_lane: int, work: np.ndarray, lane: int) -> None:
    """Give a lane the history of one in the workspace `origin`, interpolated linearly between this one's own steps."""
    for source in range(len(tape.remembered)):
        work[base + 1 + source, lane] = origin[base + 1 + source, origin_lane]
        for number in range(int(work[base, _OLDEST]), get_entry_count(base, work)):
            entry = _get_entry_row(tape, base, number, work)
            row = entry + 1 + 4 * source
            for side in range(2):
                time = work[entry, 0] + side * (1.0 - 1e-9) * work[entry, 1]  # the next entry may start with a jump
                found = _get_entry_row(tape, base, _find_entry(tape, base, time, origin), origin)
                work[row + side, lane] = _interpolate_entry(found, source, origin_lane, time, origin)
            work[row + 2, lane] = work[row + 3, lane] = work[row + 1, lane] - work[row, lane]


@kernel
def compute_delay_factor(tape: Tape, base: int, tolerance: float, work: np.ndarray) -> float:
    """The longest next step, as a multiple of the latest entry's, which must be rejected if this is below 1.

    A step that is longer than a delay extrapolates the entry before it. One that is much longer than the entries that
    it reads can miss a pulse in them.
    """
    count = get_entry_count(base, work)
    latest, previous = _get_entry_row(tape, base, count - 1, work), _get_entry_row(tape, base, count - 2, work)
    start, step, factor = work[latest, 0], work[latest, 1], math.inf
    for lag in range(len(tape.lags)):
        source, searched_delay, first, has_short_entry = tape.lags[lag, 0], math.nan, 0, False
        for lane in range(WIDTH):
            delay, row = max(work[tape.lags[lag, 1], lane], 0.0), latest + 1 + 4 * source
            if delay < 5.0 * step:
                predicted = work[base + 1 + source, lane]
                if count > 1:
                    predicted = _interpolate_entry(previous, source, lane, start + step, work)
                allowed = _EXTRAPOLATION_TOLERANCE * tolerance * max(abs(work[row, lane]), abs(work[row + 1, lane]))
                if abs(predicted - work[row + 1, lane]) > 0.0:
                    accurate = math.sqrt(math.sqrt(allowed / abs(predicted - work[row + 1, lane])))
                    factor = min(factor, max(accurate, delay / step))
            elif delay < math.inf:
                factor = min(factor, delay / step)

            if delay != searched_delay:
                searched_delay, first, has_short_entry = delay, _find_entry(tape, base, start - delay, work), True
            if not has_short_entry:
                continue
            low, high = math.inf, -math.inf
            for number in range(first, count - 1):
                entry = _get_entry_row(tape, base, number, work)
                if not work[entry, 0] + work[entry, 1] <= start + step - delay:
                    break
                if work[entry, 0] >= start - delay and work[entry, 1] < step / 2:
                    for value in work[entry + 1 + 4 * source, lane], work[entry + 2 + 4 * source, lane]:
                        low, high = min(low, value), max(high, value)
            has_short_entry = low != math.inf
            if has_short_entry and _is_missed(
                tape, base, source, lane, start - delay, step, low, high, tolerance, work
            ):
                factor = min(factor, 0.5)
    return factor


@inlined
def _is_missed(
    tape: Tape,
    base: int,
    source: int,
    lane: int,
    start: float,
    step: float,
    low: float,
    high: float,
    tolerance: float,
    work: np.ndarray,
) -> bool:
    """Whether a source, which reaches `low` and `high` within a step, goes well beyond its values at the stages."""
    sampled_low, sampled_high = math.inf, -math.inf
    for sample in range(3):
        time = start + sample / 2 * step
        entry = _get_entry_row(tape, base, _find_entry(tape, base, time, work), work)
        value = _interpolate_entry(entry, source, lane, max(time, work[entry, 0]), work)
        sampled_low, sampled_high = min(sampled_low, value), max(sampled_high, value)
    margin = 0.2 * (sampled_high - sampled_low) + tolerance * max(high, -low)
    return low < sampled_low - margin or high > sampled_high + margin
