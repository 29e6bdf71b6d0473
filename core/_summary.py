"""What a model remembers of its fit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from . import _scores
from ._frozen import Values, read_only
from ._samples import Samples

AT_LOWER_BOUND = "at lower bound"
AT_UPPER_BOUND = "at upper bound"
NOT_DETERMINED = "not determined"


def error_kinds(proportional: Iterable[bool]) -> list[str]:
    return ["proportional" if flag else "additive" for flag in proportional]


def overall_kind(kinds: Iterable[str]) -> str:
    distinct = set(kinds)
    return distinct.pop() if len(distinct) == 1 else "mixed"


def initial_name(state: str, piece: int = 0) -> str:
    """What the estimates call a state's initial value: "N(0)", and "N(0)[2]" in the third piece."""
    return f"{state}(0)[{piece}]" if piece else f"{state}(0)"


def period_name(parameter: str, period: int) -> str:
    """What the estimates call a parameter in a later period, if it has its own there: "mu[1]"."""
    return f"{parameter}[{period}]"


@dataclass(frozen=True, eq=False, repr=False)
class FitSummary:
    """The training record, the likelihood, and the uncertainty of what was estimated."""

    samples: Samples
    errors: Mapping[str, str]  # "additive" or "proportional", for each output
    sigma: Mapping[str, float]  # the residuals' standard deviation; of logarithms if proportional
    log_likelihood: float
    estimates: Mapping[str, float]  # parameters, and initial values under names such as "N(0)"
    # Zero along directions of which the record says nothing. For an undetermined unknown, narrowed to draws that fit.
    covariance_matrix: np.ndarray
    standard_errors: Mapping[str, float]  # inf along those directions; NaN at a bound
    doubts: Mapping[str, str]
    seed: int | None
    settings: Mapping[str, Any]
    memory: float = 1.0  # samples per independent one; the covariance is already widened by it
    limits: Mapping[str, float] = field(default_factory=dict)  # below which an output's values are censored

    def __post_init__(self) -> None:
        size = len(self.estimates)
        object.__setattr__(self, "covariance_matrix", read_only(np.reshape(self.covariance_matrix, (size, size))))
        for name in ("errors", "sigma", "estimates", "standard_errors", "doubts", "settings", "limits"):
            object.__setattr__(self, name, Values(getattr(self, name)))

    @property
    def covariance(self) -> pd.DataFrame:
        return pd.DataFrame(self.covariance_matrix.copy(), list(self.estimates), list(self.estimates))

    @property
    def observations(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.samples.observed)))

    @property
    def bic(self) -> float:
        return _scores.bic(-2 * self.log_likelihood, len(self.estimates) + len(self.sigma), self.observations)

    @property
    def aicc(self) -> float:
        return _scores.aicc(-2 * self.log_likelihood, len(self.estimates) + len(self.sigma), self.observations)

    def add_noise(self, name: str, values: np.ndarray, normal: np.ndarray) -> np.ndarray:
        """An output's values with the fitted observation noise, made from standard normal numbers."""
        errors = self.sigma[name] * normal
        if self.errors[name] == "additive":
            return values + errors
        observed = self.samples.observed[:, self.samples.outputs.index(name)]
        soft = 0.0 if name in self.limits else _scores.softening(observed)
        return soft * np.sinh(np.arcsinh(values / soft) + errors) if soft else values * np.exp(errors)

    def separate(self, parameters: Iterable[str]) -> list[str]:
        """Those that have a value of their own in each period."""
        later = {name.rpartition("[")[0] for name in self.estimates if name.endswith("]")}
        return [name for name in parameters if name in later]

    def check_shared(self, parameters: Iterable[str]) -> None:
        if self.separate(parameters):
            raise ValueError("This model has separate parameters for each period. Choose one with .period(number).")

    @property
    def envelope(self) -> pd.DataFrame:
        """The extremes and the 5th and 95th percentiles of each variable in the training record."""
        return envelope_of(self.samples.record)

    def __repr__(self) -> str:
        return (
            f"FitSummary(observations={self.observations}, log_likelihood={self.log_likelihood:.6g}, "
            f"bic={self.bic:.6g}, errors={self.errors}, seed={self.seed}, settings={self.settings})"
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "record": self.samples.to_dict(),
            "errors": dict(self.errors),
            "sigma": dict(self.sigma),
            "log_likelihood": self.log_likelihood,
            "estimates": dict(self.estimates),
            "covariance": self.covariance_matrix.tolist(),
            "standard_errors": dict(self.standard_errors),
            "doubts": dict(self.doubts),
            "seed": self.seed,
            "settings": dict(self.settings),
            "memory": self.memory,
            "limits": dict(self.limits),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> FitSummary:
        def numbers(key: str) -> dict[str, float]:
            return {name: float(value) for name, value in saved[key].items()}

        return cls(
            samples=Samples.from_dict(saved["record"]),
            errors=saved["errors"],
            sigma=numbers("sigma"),
            log_likelihood=float(saved["log_likelihood"]),
            estimates=numbers("estimates"),
            covariance_matrix=np.array(saved["covariance"], float),
            standard_errors=numbers("standard_errors"),
            doubts=saved["doubts"],
            seed=saved["seed"],
            settings=saved["settings"],
            # Formats 1 and 2 took residuals as independent, and censored nothing.
            memory=float(saved.get("memory", 1.0)),
            limits=numbers("limits") if "limits" in saved else {},
        )


def envelope_of(record: pd.DataFrame) -> pd.DataFrame:
    levels = {"min": 0.0, "5%": 0.05, "95%": 0.95, "max": 1.0}
    return record.quantile(list(levels.values())).set_axis(list(levels)).T


def covariance_root(covariance: np.ndarray) -> np.ndarray:
    """A matrix that turns independent standard normal numbers into ones with this covariance."""
    spread = np.sqrt(np.diag(covariance).clip(0))
    unit = np.where(spread > 0, spread, 1.0)
    strengths, directions = np.linalg.eigh(covariance / np.outer(unit, unit))
    return directions * np.sqrt(strengths.clip(0)) * spread[:, None]


def invert_information(information: np.ndarray, precision: float) -> tuple[np.ndarray, np.ndarray]:
    """The covariance, and which coordinates lie along directions that hold no information.

    Those directions get no variance. `precision` is the relative accuracy of the sensitivities.
    """
    norms = np.sqrt(information.diagonal().clip(0))
    norms[norms == 0] = 1.0
    scales = norms[:, None] * norms
    strengths, directions = np.linalg.eigh(information / scales)
    if len(strengths) and strengths[0] > precision**2:
        return (directions / strengths) @ directions.T / scales, np.zeros(len(strengths), bool)
    informed = strengths > precision**2
    weights = np.divide(1.0, strengths, np.zeros(len(strengths)), where=informed)
    return (directions * weights) @ directions.T / scales, (directions * directions) @ ~informed > 1e-6
