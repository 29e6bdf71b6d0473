"""Parameters that fluctuate in time, on a clock that does not depend on a record's rows."""

import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core._messages import check_positive
from ._distributions import Quantiles, read_distribution

_DRAWS_PER_CORRELATION_TIME = 16
_MAX_DRAWS = 10_000  # in a run that has fewer rows than this
_MEAN_LEVELS = (np.arange(10_000) + 0.5) / 10_000


class Chance(NamedTuple):
    """Noise inside the dynamics."""

    environment: Mapping[str, float | Quantiles]  # by parameter: a standard deviation, or a distribution
    correlation_time: float
    unit: float  # the size of an individual; 0 for no demographic noise

    @classmethod
    def read(cls, environment: Mapping[str, Any], correlation_time: float, demographic: bool | float) -> Chance:
        spreads: dict[str, float | Quantiles] = {
            name: check_positive(name, given) if isinstance(given, numbers.Real) else read_distribution(name, given)
            for name, given in environment.items()
        }
        unit = float(demographic) if isinstance(demographic, bool) else 1 / check_positive("demographic", demographic)
        return cls(spreads, check_positive("correlation_time", correlation_time) if correlation_time else 0.0, unit)

    @property
    def any(self) -> bool:
        return bool(self.environment or self.unit)


class DrawSchedule(NamedTuple):
    times: np.ndarray  # of each draw, which holds until the next
    scale: float = 1.0  # of a draw's deviation from its mean; under 1 if it stands for the mean of several draws


def schedule_draws(rows: np.ndarray, correlation_time: float) -> DrawSchedule:
    """For an ODE: one draw in each unit of time, or several in each `correlation_time`.

    If that makes too many, consecutive draws are merged into one whose integral over time has the same variance.
    """
    duration = rows[-1] - rows[0]
    interval = correlation_time / _DRAWS_PER_CORRELATION_TIME or 1.0
    merged_count = max(math.ceil(duration / interval / max(_MAX_DRAWS, len(rows))), 1)
    interval *= merged_count
    times = rows[0] + interval * np.arange(int(duration / interval + 1e-6) + 1)
    # A draw that misses a row by rounding alone would make the solver take a step of that length.
    nearest = rows[np.searchsorted(rows, times - 1e-6 * interval).clip(max=len(rows) - 1)]
    times = np.where(np.abs(nearest - times) <= 2e-6 * interval, nearest, times)
    if merged_count == 1:
        return DrawSchedule(times)
    if not correlation_time:
        return DrawSchedule(times, 1 / math.sqrt(merged_count))
    ratio = interval / (2 * correlation_time)
    return DrawSchedule(times, math.sqrt(math.tanh(ratio) / ratio))


def draw_parameters(
    spreads: Sequence[float | Quantiles],
    centres: np.ndarray,
    schedule: DrawSchedule,
    correlation_time: float,
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Values by (member, parameter) for each time of `schedule`. A standard deviation is about its column of `centres`.

    The normal scores of the draws are an Ornstein-Uhlenbeck process.
    """
    from scipy.special import ndtr

    means = [centres[:, k] if isinstance(own, float) else own(_MEAN_LEVELS).mean() for k, own in enumerate(spreads)]
    scores = np.zeros((len(spreads), len(centres)))
    for elapsed in np.diff(schedule.times, prepend=-math.inf):
        correlation = math.exp(-elapsed / correlation_time) if correlation_time else 0.0
        scores = correlation * scores + math.sqrt(1 - correlation**2) * rng.standard_normal(scores.shape)
        values = np.empty_like(centres)
        for k, (spread, mean, score) in enumerate(zip(spreads, means, scores, strict=True)):
            value = mean + spread * score if isinstance(spread, float) else spread(ndtr(score))
            values[:, k] = value if schedule.scale == 1 else mean + schedule.scale * (value - mean)
        yield values
