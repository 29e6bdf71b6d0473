"""From a fit's uncertainty to that of whatever is read from the model."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core._messages import check_share
from ...core._samples import Samples
from ...core._summary import NOT_DETERMINED, FitSummary, covariance_root
from ._dynamics import Dynamics
from ._modes import groups, mode_table
from ._parameters import BALANCE, LEVEL

WHOLE = "all"
_QUANTITIES = ("time_constant", "gain", "share", "amplitude", "period", "frequency", "damping")


class Evidence(NamedTuple):
    summary: FitSummary
    # The root of the covariance that draws use. It keeps digits that the covariance loses, and it limits the
    # standard deviations of time constants and a nonlinearity's parameters to where the linearisation holds.
    spread: np.ndarray | None = None

    @property
    def root(self) -> np.ndarray:
        return covariance_root(self.summary.covariance_matrix) if self.spread is None else self.spread


def summarised(
    samples: Samples,
    variances: Mapping[str, float],
    log_likelihood: float,
    estimates: Mapping[str, float],
    spread: np.ndarray,
    blind: Collection[str],
    settings: Mapping[str, Any],
    bounds: Mapping[str, str] | None = None,
) -> Evidence:
    """`blind` names the estimates of which the record says nothing. `bounds` has a note for each one at a bound."""
    covariance = spread @ spread.T
    errors = {k: math.inf if k in blind else math.sqrt(v) for k, v in zip(estimates, np.diag(covariance), strict=True)}
    errors |= dict.fromkeys(bounds or (), math.nan)
    doubtful = [name for name, value in estimates.items() if errors[name] > abs(value) and name not in (LEVEL, BALANCE)]
    summary = FitSummary(
        samples=samples,
        errors=dict.fromkeys(variances, "additive"),
        sigma={name: math.sqrt(variance) for name, variance in variances.items()},
        log_likelihood=log_likelihood,
        estimates=estimates,
        covariance_matrix=covariance,
        standard_errors=errors,
        doubts=dict.fromkeys(doubtful, NOT_DETERMINED) | dict(bounds or {}),
        seed=None,
        settings=settings,
    )
    return Evidence(summary, spread)


def interval(values: np.ndarray, level: float) -> np.ndarray:
    """The ends of the central interval of each column, which may be infinite. NaN values are left out."""
    check_share("level", level, "a probability")
    ordered, known = np.sort(values, axis=0), np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)
    ranks = np.multiply.outer([(1 - level) / 2, (1 + level) / 2], known).round().astype(int)
    return np.take_along_axis(ordered, ranks, axis=0)


def mode_intervals(dynamics: Dynamics, draws: Dynamics, position: int, level: float) -> pd.DataFrame:
    """A row for each mode, and one for the whole. A draw that is unstable has no bound on its slow side."""
    grouping = groups(dynamics)
    base, table = mode_table(dynamics, position, grouping), mode_table(draws, position, grouping)
    drawn = np.full((len(_QUANTITIES) + 1, len(draws.a), len(grouping) + 1), np.nan)
    drawn[:-1, :, :-1] = [np.where(np.isnan(base[name]), np.nan, table[name]) for name in _QUANTITIES]
    times, gains, shares, *_, delays = drawn
    gains[:, -1], delays[:, -1] = draws.gain(position), draws.delays[position] * (dynamics.dt or 1.0)
    for mode in np.flatnonzero(base["time_constant"] > 0):
        crossed = times[:, mode] < 0
        times[crossed, mode] = np.inf
        if np.isnan(base["period"][mode]):
            gains[crossed, mode] = gains[crossed, -1] = math.copysign(math.inf, base["gain"][mode])
            shares[crossed, :-1] = (np.arange(len(grouping)) == mode) + 0 * base["share"]
    ends = interval(drawn.transpose(1, 2, 0), level).transpose(1, 2, 0).reshape(len(grouping) + 1, -1)
    columns = pd.MultiIndex.from_product([[*_QUANTITIES, "delay"], ["low", "high"]])
    return pd.DataFrame(ends, pd.Index([*range(len(grouping)), WHOLE], name="mode"), columns)
