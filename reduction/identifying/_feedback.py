"""Detection of feedback from the output to the inputs.

Under feedback, least squares is biased, and a model with direct feedthrough can fit the inverse of the controller.
Prediction-error estimates are consistent if the plant has a delay wherever the controller has none (Ljung 1999,
System Identification, chapter 13). Both tests here use one vector autoregression of the inputs and the output.
"""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..transfer._noise import WHITE, Noise, make_stationary_noise, rational_filter
from ..transfer._orders import Order
from ._signals import Signals

_LAG_COUNTS = (10, 4, 2, 1)
_ROWS_PER_REGRESSOR = 8
_MAX_ROWS = 20_000
_RIDGE = 1e-10  # relative to each signal's variance
_SIGNIFICANCE = 1e-3
_CONTROLLER_LAGS = 2  # a second test, which has more power against a controller of low order
_MIN_INFORMATION = 0.05  # in nats per sample, for strong feedback


class FeedbackEvidence(enum.IntEnum):
    NONE = 0
    WEAK = 1  # Granger causality with the sign of a regulator, but no more than seasonality can give
    STRONG = 2  # Granger causality that explains much of the input
    CONCLUSIVE = 3  # the input responds to the output's innovation in the same row


class Feedback(NamedTuple):
    """The positions of the inputs that respond to the output, and of those that do so within the same row."""

    inputs: tuple[int, ...] = ()
    instantaneous: tuple[int, ...] = ()
    evidence: FeedbackEvidence = FeedbackEvidence.NONE
    noise: Noise = WHITE  # an initial estimate that is consistent in closed loop

    def get_min_delay(self, position: int) -> int:
        """In samples, for a discrete model."""
        return int(position in self.instantaneous)

    def allows(self, order: Order, continuous: bool) -> bool:
        """Whether `order` avoids direct feedthrough from the `instantaneous` inputs. Open delays are not checked."""
        if continuous:
            return all(order.m[position] <= order.n or order.delays[position] for position in self.instantaneous)
        return all(order.delays[position] != 0 for position in self.instantaneous)

    def map_to_channels(self, sources: Sequence[Sequence[int]]) -> Feedback:
        """For channels that are each computed from the inputs at the positions in `sources`."""

        def find_channels(positions: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(channel for channel, source in enumerate(sources) if set(source) & set(positions))

        return self._replace(inputs=find_channels(self.inputs), instantaneous=find_channels(self.instantaneous))


OPEN_LOOP = Feedback()


def detect_feedback(signals: Signals) -> Feedback:
    """Test each input for Granger causality from the output, and for the direction of any same-row dependence."""
    if signals.stimulus or (windows := _build_windows(signals, signals.y)) is None:
        return OPEN_LOOP
    model = _Autoregression(windows)
    results = {position: model.test_input(position) for position in model.find_random_inputs()}
    if not (inputs := tuple(position for position, (evidence, _) in results.items() if evidence)):
        return OPEN_LOOP
    return Feedback(
        inputs,
        tuple(position for position, (_, is_instantaneous) in results.items() if is_instantaneous),
        max(evidence for evidence, _ in results.values()),
        # The autoregressive part of a high-order ARX model approximates the inverse of the noise filter.
        make_stationary_noise(model.arx[-1]),
    )


def confirm_feedback(signals: Signals, feedback: Feedback, residuals: np.ndarray) -> bool:
    """Whether the `residuals` of an open-loop fit predict the inputs, as the output did.

    Without feedback, the output still predicts a periodic input, because it depends on that input's distant past.
    """
    if (windows := _build_windows(signals, residuals * signals.y_unit)) is None:
        return False
    model = _Autoregression(windows)
    return any(
        model.is_granger_causal(position) for position in model.find_random_inputs() if position in feedback.inputs
    )


class _Autoregression:
    """The least-squares fit of each signal to the lags of all signals. The output is the last signal."""

    def __init__(self, windows: np.ndarray) -> None:
        self._row_count, signal_count, width = windows.shape
        self._table = windows.reshape(self._row_count, -1)
        self._table -= self._table.mean(axis=0)
        self._gram = self._table.T @ self._table + _RIDGE * self._row_count * np.eye(signal_count * width)
        self._columns = np.arange(len(self._gram)).reshape(signal_count, width)  # by (signal, lag)
        self._lag_count = width - 1
        self._weights, self.covariance = self._fit_regression(self._lag_count)
        self.arx = -self._weights[self._columns[:, 1:], -1]  # the output's coefficients, by (signal, lag - 1)
        self._open_loop = self._fit_regression(0)
        self._low_order = self._fit_regression(min(_CONTROLLER_LAGS, self._lag_count))

    def _fit_regression(self, output_lag_count: int) -> tuple[np.ndarray, np.ndarray]:
        """The weights by (column, signal) that give the innovations, and the innovations' cross products."""
        regressors = np.r_[self._columns[:-1, 1:].ravel(), self._columns[-1, 1 : output_lag_count + 1]]
        weights = np.eye(len(self._gram))[:, self._columns[:, 0]]
        rows = self._gram[regressors]
        weights[regressors] = -np.linalg.solve(rows[:, regressors], rows @ weights)
        return weights, weights.T @ self._gram @ weights

    def _is_significant(self, log_ratio: float, parameter_count: int) -> bool:
        """The likelihood-ratio test, given the logarithm of the ratio of two residual variances."""
        from scipy.special import chdtrc

        return bool(chdtrc(parameter_count, (self._row_count - len(self._gram)) * log_ratio) < _SIGNIFICANCE)

    def find_random_inputs(self) -> list[int]:
        """A deterministic input responds to nothing, and a noise-free output cannot bias a fit."""
        is_random = self.covariance.diagonal() > 1e3 * _RIDGE * self._row_count
        return np.flatnonzero(is_random[:-1] & is_random[-1]).tolist()

    def _compute_log_ratio(self, position: int, covariance: np.ndarray) -> float:
        return math.log(self._open_loop[1][position, position] / covariance[position, position])

    def _has_low_order_controller(self, position: int) -> bool:
        return self._is_significant(self._compute_log_ratio(position, self._low_order[1]), _CONTROLLER_LAGS)

    def is_granger_causal(self, position: int) -> bool:
        log_ratio = self._compute_log_ratio(position, self.covariance)
        return self._is_significant(log_ratio, self._lag_count) or self._has_low_order_controller(position)

    def test_input(self, position: int) -> tuple[FeedbackEvidence, bool]:
        """The evidence that the input responds to the output, and whether it does so within the same row."""
        variances = self.covariance.diagonal()
        correlation = self.covariance[position, -1] / math.sqrt(variances[position] * variances[-1])
        is_correlated = self._is_significant(-math.log(max(1 - correlation**2, _RIDGE)), 1)
        u, y = (self._table @ self._weights[:, [position, -1]]).T
        threshold = _MIN_INFORMATION + 4 / math.sqrt(self._row_count)  # allows for the error of an entropy
        direction = _estimate_direction(u, y) if is_correlated else 0.0
        if direction > threshold:
            return FeedbackEvidence.CONCLUSIVE, True
        if not self.is_granger_causal(position):
            return FeedbackEvidence.NONE, False

        # A regulator opposes the plant's response. Direct feedthrough and timing errors usually have its sign.
        plant = rational_filter(self.arx[position], np.r_[1.0, -self.arx[-1]], np.ones(2 * self._lag_count)).sum()
        is_instantaneous = bool(is_correlated and correlation * plant < 0 and direction > -_MIN_INFORMATION)
        if self._compute_log_ratio(position, self.covariance) / 2 > _MIN_INFORMATION:
            return FeedbackEvidence.STRONG, is_instantaneous
        first_lag = -self._low_order[0][self._columns[-1, 1], position]
        is_delayed = not is_correlated and self._has_low_order_controller(position) and first_lag * plant < 0
        return FeedbackEvidence.WEAK if is_instantaneous or is_delayed else FeedbackEvidence.NONE, is_instantaneous


def _build_windows(signals: Signals, output: np.ndarray) -> np.ndarray | None:
    """Standardised values by (row, signal, lag), for rows whose lags are all observed and within one piece."""
    signal_count = signals.inputs + 1
    observed = np.flatnonzero(~np.isnan(output))
    piece_starts = signals.starts[np.searchsorted(signals.ends, observed, "right")]
    for lag_count in _LAG_COUNTS:
        last, first = observed[lag_count:], observed[:-lag_count]
        first = first[(last - first == lag_count) & (first >= piece_starts[lag_count:])][:_MAX_ROWS]
        if len(first) >= max(_ROWS_PER_REGRESSOR * signal_count * lag_count, min(len(observed), _MAX_ROWS) / 4):
            span = slice(first[0], first[-1] + lag_count + 1)
            values = np.column_stack([*signals.u[: signals.inputs, span], output[span]])
            values /= np.r_[signals.u_units, signals.y_unit]
            return sliding_window_view(values, lag_count + 1, axis=0)[first - first[0], :, ::-1]
    return None


def _estimate_direction(u: np.ndarray, y: np.ndarray) -> float:
    """The log-likelihood ratio per sample of `u = k*y + noise` to `y = b*u + noise`, for two innovation series.

    It is 0 for Gaussian series (Hyvarinen and Smith 2013). A controller's own innovations, the changes of its
    setpoint, are usually far from Gaussian. A positive ratio counts only as far as that term accounts for it.
    """
    controller = _estimate_entropy(u) - _estimate_entropy(u - (u @ y) / (y @ y) * y)
    plant = _estimate_entropy(y) - _estimate_entropy(y - (u @ y) / (u @ u) * u)
    return min(controller, controller - plant)


def _estimate_entropy(values: np.ndarray) -> float:
    """Of the standardised values, up to a constant, from the spacings of their order statistics (Vasicek 1976)."""
    ordered, spacing = np.sort(values) / values.std(), math.isqrt(len(values))
    return float(np.log(ordered[spacing:] - ordered[:-spacing] + 1e-9).mean())
