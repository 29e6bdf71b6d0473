"""Skill scores and information criteria. Samples where either series is missing are left out."""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

_SPARE_SAMPLES = 5


def _score(formula: Callable[[np.ndarray, np.ndarray], float]) -> Callable[[ArrayLike, ArrayLike], float]:
    @wraps(formula)
    def score(observed: ArrayLike, simulated: ArrayLike) -> float:
        observed, simulated = np.asarray(observed, float), np.asarray(simulated, float)
        if observed.shape != simulated.shape:
            raise ValueError(f"Cannot score {simulated.shape} simulated values against {observed.shape} observed.")
        both = ~(np.isnan(observed) | np.isnan(simulated))
        with np.errstate(all="ignore"):
            return float(formula(observed[both], simulated[both])) if both.any() else math.nan

    return score


@_score
def nash_sutcliffe(observed: np.ndarray, simulated: np.ndarray) -> float:
    """R2 of a simulation: 1 - mean squared error / variance. A bias counts against it."""
    return 1 - np.mean((observed - simulated) ** 2) / observed.var() if np.ptp(observed) else math.nan


@_score
def rt2(observed: np.ndarray, simulated: np.ndarray) -> float:
    """Young's 1 - var(error) / var(observed), which is blind to a constant bias."""
    return 1 - (observed - simulated).var() / observed.var() if np.ptp(observed) else math.nan


@_score
def kling_gupta(observed: np.ndarray, simulated: np.ndarray) -> float:
    """1 less the distance of correlation, spread ratio and mean ratio from 1 (Gupta et al. 2009)."""
    covariance = np.mean((observed - observed.mean()) * (simulated - simulated.mean()))
    correlation = covariance / (observed.std() * simulated.std())
    ratios = simulated.std() / observed.std(), simulated.mean() / observed.mean()
    return 1 - math.dist((correlation, *ratios), (1, 1, 1))


@_score
def rmse(observed: np.ndarray, simulated: np.ndarray) -> float:
    return math.sqrt(np.mean((observed - simulated) ** 2))


@_score
def bias(observed: np.ndarray, simulated: np.ndarray) -> float:
    """The mean of simulated less observed."""
    return np.mean(simulated - observed)


@_score
def relative_squared_error(observed: np.ndarray, simulated: np.ndarray) -> float:
    """Squared error as a share of the squared signal, both measured from zero."""
    return np.sum((observed - simulated) ** 2) / np.sum(observed**2)


def skill(observed: pd.DataFrame, simulated: pd.DataFrame) -> pd.DataFrame:
    """Scores for each column that two records share, over the times that they share."""
    observed, simulated = observed.align(simulated, join="inner")
    scores = {"r2": nash_sutcliffe, "rt2": rt2, "kling_gupta": kling_gupta, "rmse": rmse, "bias": bias}
    return pd.DataFrame(
        {key: [score(observed[name], simulated[name]) for name in observed] for key, score in scores.items()},
        index=observed.columns,
    )


def softening(observed: Any) -> float:
    """For a series of both signs, the size below which its proportional errors shrink no further. Otherwise 0."""
    values = np.asarray(observed)
    return float(np.median(np.abs(values[np.abs(values) > 0]))) / 4 if (values < 0).any() else 0.0


def comparable(observed: Any, simulated: Any, errors: str, limit: float | None = None) -> tuple[Any, Any]:
    """Both on the scale on which they are compared. All values below a detection limit are alike."""
    if limit is None and errors != "additive" and (soft := softening(observed)):
        return np.arcsinh(observed / soft), np.arcsinh(simulated / soft)
    if limit is None and errors != "additive" and (observed <= 0).any() and (observed > 0).any():
        limit = observed[observed > 0].min()
    if limit is not None:
        observed, simulated = np.maximum(observed, limit), np.maximum(simulated, limit)
    with np.errstate(all="ignore"):
        return (observed, simulated) if errors == "additive" else (np.log(observed), np.log(np.maximum(simulated, 0)))


def residuals(observed: pd.Series, simulated: pd.Series, errors: str, limit: float | None = None) -> pd.Series:
    observed, simulated = comparable(observed, simulated, errors, limit)
    return observed - simulated


def lag_one_correlation(residuals: np.ndarray) -> float:
    kept = residuals[~np.isnan(residuals)]
    centred = kept - kept.mean()
    return float(centred[1:] @ centred[:-1] / (centred @ centred)) if centred.any() else 0.0


def correlation_time(series: np.ndarray) -> float:
    """1 + twice the autocorrelations about zero, up to the first that is not positive; 1 if chance explains them."""
    if not series[1:] @ series[:-1] > max(0.1, 2.5 / math.sqrt(max(len(series), 1))) * (series @ series):
        return 1.0
    products = np.fft.irfft(np.abs(np.fft.rfft(series, 2 * len(series))) ** 2)[: len(series)]
    return float(2 * products[: np.argmax(np.append(products, 0) <= 0)].sum() / products[0] - 1)


def memory(series: Sequence[np.ndarray], size: int) -> float:
    """How many of these residuals are worth one independent sample. Enough are left to fit `size` unknowns."""
    total, independent = sum(map(len, series)), sum(len(one) / correlation_time(one) for one in series)
    return max(total / max(independent, size + len(series) + _SPARE_SAMPLES), 1.0)


def bic(deviance: float, size: float, observations: float, memory: float = 1.0) -> float:
    """`deviance` is -2 log likelihood; `size` counts all that was estimated, variances included.

    With a `memory` it is the quasi-likelihood form, QBIC, for that many times fewer independent samples.
    """
    return deviance / memory + size * math.log(observations / memory)


def mml(deviance: float, size: int, precision: float, description: float, memory: float = 1.0) -> float:
    """Twice a message's length in nats: it names the terms, gives the values as finely as they matter, and then the
    residuals (Wallace and Freeman 1987). That is Laplace's approximation to -2 log posterior probability.
    """
    return deviance / memory + max(precision - size * math.log(memory), 0.0) + description


def aicc(deviance: float, size: int, observations: float, memory: float = 1.0) -> float:
    spare = observations / memory - size - 1
    return (deviance + 2 * size * observations / spare) / memory if spare > 0 else math.inf
