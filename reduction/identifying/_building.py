"""From a fit in the units of its signals to a model in the record's."""

import dataclasses
import math
from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np

from ...core._samples import Samples
from ...core._summary import covariance_root
from ..engine._regressors import MOVING, SCORED, START
from ..transfer._draws import has_slow_store
from ..transfer._dynamics import Dynamics
from ..transfer._function import TransferFunction
from ..transfer._noise import Noise
from ..transfer._parameters import BALANCE, LEVEL, for_channel, named, pole_names
from ..transfer._parts import Opening, Parts
from ..transfer._uncertainty import Evidence, summarised
from ._estimate import PRIOR_DEVIATION, Estimate
from ._feedback import Feedback
from ._precision import covariance_of, limit_deviations, yic
from ._signals import Footing

_SECANT = 0.01  # of a standard error
_MAX_RATE_DEVIATION = 10.0  # relative, for a slow store, whose rate is drawn normally and not log-normally
_UNINFORMED = PRIOR_DEVIATION / 10


def dynamics_of(estimate: Estimate, theta: np.ndarray, dt: float | None) -> Dynamics:
    signals, constraints, (n, m, _) = estimate.estimator.signals, estimate.estimator.constraints, estimate.order
    first, b = n + len(signals.u), []
    for count, unit in zip(m, signals.u_units, strict=True):
        b.append(theta[first : first + count] * (signals.y_unit / unit))
        first += count
    delays = tuple(float(delay) if dt is None else int(delay) for delay in theta[n : n + len(m)])
    if constraints.poles == "any":
        dynamics = Dynamics(theta[:n].copy(), tuple(b), delays, dt)
    else:
        roots = -np.exp(np.full(n, theta[n - 1]) if constraints.poles == "equal" else theta[:n])
        roots[: int(constraints.integrator)] = 0
        dynamics = Dynamics.from_roots(roots, b, delays, dt, constraints.poles)
    # A known gain holds exactly, wherever the poles are moved.
    for numerator, gain in zip(b, constraints.gains, strict=False):
        numerator[0] = numerator[0] if math.isnan(gain) else gain * dynamics.a[0]
    return dynamics if dt else dynamics.in_steps(1 / signals.step)


def model_of(
    estimate: Estimate, samples: Samples, inputs: tuple[str, ...], dt: float | None, noise: Noise, feedback: Feedback
) -> TransferFunction:
    """`noise` is the estimate's own, or one fitted afterwards to the residuals of a plain least-squares fit."""
    signals = estimate.estimator.signals
    parts = _parts_at(estimate, estimate.theta, inputs, samples.outputs[0], dt)
    parts = dataclasses.replace(
        parts,
        noise=noise,
        feedback_channels=tuple(parts.channels[position] for position in feedback.instantaneous),
        openings=_openings(estimate, parts) if estimate.footing is Footing.MOVING else (),
        span=(signals.duration + (dt is not None)) * (dt or signals.step),
        rt2=estimate.rt2,
        yic=yic(estimate),
    )
    settings = {"verb": "identify", "at_rest": estimate.footing is Footing.REST, "method": _method(estimate)}
    return TransferFunction.of(parts, lambda: _evidence(estimate, parts, samples, settings))


def _method(estimate: Estimate) -> str:
    return "S" * (not any(estimate.noise.order)) + "RIV" + "C" * estimate.estimator.signals.reading.continuous


def _parts_at(estimate: Estimate, theta: np.ndarray, inputs: tuple[str, ...], output: str, dt: float | None) -> Parts:
    signals, (n, m, _) = estimate.estimator.signals, estimate.order
    view, dynamics = signals.view(estimate.footing), dynamics_of(estimate, theta, dt)
    point, level = view.u_centres.tolist(), view.y_centre + float(theta[-1]) * signals.y_unit
    if dynamics.integrates and estimate.footing is Footing.MOVING:
        # The offset is a drift, which a shift in the first input's operating point accounts for.
        slope = dynamics.b[0][0] / (dynamics.a[1] if n > 1 else 1.0) * signals.step
        point[0] -= float(theta[-1] * signals.y_unit / slope) if slope else 0.0
        level = float(signals.y[np.isnan(signals.y).argmin()])
    nonlinearity = estimate.estimator.nonlinearity(theta[n + len(m) : n + len(signals.u)])
    return Parts(dynamics, inputs, output, tuple(point), level, signals.reading, nonlinearity)


def _openings(estimate: Estimate, parts: Parts) -> tuple[Opening, ...]:
    """What the fitted curve has beyond the model's forced response, as a transient of the model's own."""
    signals, dynamics, openings = estimate.estimator.signals, parts.dynamics, []
    errors = np.split(estimate.residuals() * signals.y_unit, signals.ends[:-1])
    for rows, error, span in zip(signals.pieces, errors, estimate.problem.spans, strict=True):
        change = rows.u[: signals.inputs] - np.array(parts.point)[:, None]
        beyond = rows.y - parts.level - dynamics.response(rows.times, change, parts.reading)
        skipped, numerator = span[SCORED] - span[START], np.zeros(dynamics.n)
        if span[MOVING] and dynamics.n and (seen := ~np.isnan(error[skipped:])).any():
            times = rows.times[skipped:]
            basis = np.array([dynamics.transient(unit, times, parts.reading)[seen] for unit in np.eye(dynamics.n)])
            sizes = np.abs(basis).max(axis=1) + 1e-300
            numerator = np.linalg.lstsq(basis.T / sizes, (beyond - error)[skipped:][seen], rcond=1e-12)[0] / sizes
        openings.append(Opening(np.nan_to_num(beyond[:skipped]), numerator))
    return tuple(openings)


def _evidence(estimate: Estimate, parts: Parts, samples: Samples, settings: Mapping[str, Any]) -> Evidence:
    signals, free = estimate.estimator.signals, estimate.free
    fixed = {for_channel("delay", parts, k) for k, delay in enumerate(estimate.order.delays) if delay is not None}
    drifts = parts.dynamics.integrates and estimate.footing is Footing.MOVING
    fixed |= {LEVEL, BALANCE} - ({BALANCE if drifts else LEVEL} if free[-1] else set())
    fixed |= (
        {name for name, limits in parts.nonlinearity.ranges.items() if limits.known} if parts.nonlinearity else set()
    )
    estimates = {name: value for name, value in named(parts).items() if name not in fixed}

    def change(step: np.ndarray) -> np.ndarray:
        ends = []
        for sign in (1, -1):
            theta = estimate.theta.copy()
            theta[free] += sign * step
            if parts.dynamics.poles != "any" and parts.dynamics.dt is not None:  # a real pole in z must stay positive
                theta[: parts.dynamics.n] = theta[: parts.dynamics.n].clip(
                    max=estimate.problem.high[: parts.dynamics.n]
                )
            values = named(_parts_at(estimate, theta, parts.inputs, parts.output, parts.dynamics.dt))
            ends.append([values[name] for name in estimates])
        return np.subtract(ends[0], ends[1]) / 2

    covariance, blind = covariance_of(estimate, parts.noise)
    root, coordinates = covariance_root(covariance), estimate.estimator.describe_coordinates()
    tangents = np.cumsum(free)[estimate.tangents] - 1
    # A parameter of the nonlinearity is held fixed if the record says nothing about it, or if it is at a bound.
    uninformed = np.linalg.norm(root[tangents], axis=1) > _UNINFORMED
    held = uninformed | np.array([coordinate.bound is not None for coordinate in coordinates], bool)
    root = root @ limit_deviations(root[tangents], np.where(held, 0.0, math.inf))
    root[tangents[held]] = 0.0
    shrink = _SECANT / np.maximum(np.abs(root).max(axis=0, initial=0), 1.0)
    spread = np.array([change(column * by) / by for column, by in zip(root.T, shrink, strict=True)])
    moved = change(1e-6 * blind * np.linspace(1, 2, len(blind)) * (np.abs(estimate.theta[free]) + 1e-6)) != 0
    likelihood = -(estimate.deviance + signals.count * (math.log(2 * math.pi * signals.y_unit**2) + 1)) / 2
    variances, unseen = {parts.output: estimate.error * signals.y_unit**2}, np.array(list(estimates))[moved].tolist()
    unseen += [coordinate.name for coordinate in compress(coordinates, uninformed)]
    bounds = {name: bound for name, bound, _ in coordinates if bound and name not in unseen}
    spread = spread.T.reshape(len(estimates), -1)
    summary = summarised(samples, variances, likelihood, estimates, spread, unseen, settings, bounds).summary
    transform = limit_deviations(root[tangents], np.array([coordinate.max_deviation for coordinate in coordinates]))
    return Evidence(summary, _limit_time_constants(parts, estimates, spread @ transform))


def _limit_time_constants(parts: Parts, estimates: Mapping[str, float], spread: np.ndarray) -> np.ndarray:
    """`spread`, with each real pole's standard deviation limited to the range in which its draws fit the record."""
    if parts.dynamics.poles == "any":
        return spread
    names = pole_names(parts.dynamics)
    limits = np.array([estimates[name] for name in names])
    limits[:1] *= _MAX_RATE_DEVIATION if has_slow_store(parts) else 1.0
    return spread @ limit_deviations(spread[[list(estimates).index(name) for name in names]], limits)
