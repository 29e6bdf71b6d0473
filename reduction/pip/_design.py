"""Designing a PIP controller."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core._messages import check_positive, counted, listing, suggestion
from ...core._ranking import Ranking
from ..transfer._dynamics import Dynamics
from ..transfer._function import TransferFunction
from ..transfer._matrix import TransferMatrix
from ..transfer._noise import rational_filter
from ._controller import Controller
from ._plant import Polynomials

MAX_STATES = 300
_CANCELLED = 1e-7  # the distance between a pole and a zero


def pip_control(
    model: Any,
    *,
    input: str | None = None,
    poles: complex | Sequence[complex] | None = None,
    weights: Sequence[float] | None = None,
    limits: tuple[float | None, float | None] | None = None,
    rate_limit: float | None = None,
    dt: float | None = None,
) -> Controller:
    """Design a proportional-integral-plus controller for a transfer function (Taylor, Young and Chotai 2013).

    Parameters
    ----------
    model
        A transfer function, or a ranking of them.
    input
        The one to control, if it has several. The others are disturbances.
    poles
        For pole placement: where the closed loop's are to be, in z. The rest go to 0.
    weights
        For LQ design: on the past outputs, the past inputs and the integral of the error, in the model's own units.
        By default they make a loop about as quick as the model itself, in any units.
    limits, rate_limit
        The least and most that the input may be, either of which may be None; and its largest change in a step.
    dt
        The controller's time step. A continuous model needs one.

    Examples
    --------
    >>> import pandas as pd, dynsift as ds
    >>> store = ds.TransferFunction([0.6], [1, -0.8], delay=2, input="inflow", output="level")
    >>> controller = ds.pip_control(store, poles=[0.5, 0.6], limits=(0, 1))
    >>> controller.run(pd.DataFrame({"level": [1.5] * 60})).iloc[-1].round(6).to_dict()
    {'target': 1.5, 'level': 1.5, 'inflow': 0.5}
    """
    model = _transfer_function(model)
    if input is None and len(model.inputs) > 1:
        raise ValueError(f"Say which `input` to control: {listing(model.inputs)}.")
    if (input := input or model.inputs[0]) not in model.inputs:
        raise ValueError(f"The model has no input {input!r}. {suggestion(input, model.inputs)}")
    if dt is None and model.dt is None:
        raise ValueError("A continuous model needs `dt`, the controller's time step.")
    if poles is not None and weights is not None:
        raise ValueError("Give `poles` for pole placement, or `weights` for LQ design; not both.")
    step, position = check_positive("dt", model.dt if dt is None else dt), model.inputs.index(input)
    if (size := model.parts.dynamics.n + model.parts.dynamics.delays[position] * (model.dt or 1.0) / step) > MAX_STATES:
        raise ValueError(f"The poles and delay make {size:,.0f} states; the limit is {MAX_STATES}. Use a longer `dt`.")
    plant = Polynomials.of(model.parts.dynamics, position, step)
    _check_controllable(plant, input, poles is not None)
    if poles is None:
        weights = _usual_weights(plant, model.parts.dynamics, step) if weights is None else _checked_weights(weights)
        gains, design = _optimal(plant, weights), "LQ design, with weights {:.3g}, {:.3g} and {:.3g}".format(*weights)
    else:
        gains, design = _placed(plant, poles), "pole placement"
    fastest = math.inf if rate_limit is None else check_positive("rate_limit", rate_limit)
    return Controller(model, input, step, gains, _checked_limits(limits), fastest, design)


def _transfer_function(model: Any) -> TransferFunction:
    model = model.best if isinstance(model, Ranking) else model
    if isinstance(model, TransferMatrix):
        raise ValueError(f"Say which output to control, as in model[{model.outputs[0]!r}].")
    if not isinstance(model, TransferFunction) or model.parts.nonlinearity:
        raise TypeError(
            "PIP design needs a linear transfer function. Make one with reduce(model, baseline=..., dt=..., "
            "nonlinear=False); `run` can then try the controller on the model itself."
        )
    if model.interpolation != "hold" or model.parts.reading.sampling != "point":
        raise ValueError("A controller holds its input and reads point values. Use model.to_discrete(dt).")
    return model


def _check_controllable(plant: Polynomials, name: str, placing: bool) -> None:
    """LQ design can leave a stable mode alone, but pole placement must move them all."""
    a, b = plant
    zeros = np.roots(np.trim_zeros(b))
    if not b.any() or np.abs(zeros - 1).min(initial=1) < _CANCELLED:
        raise ValueError(f"The model is uncontrollable: {name!r} has no lasting effect, so it cannot hold a target.")
    for pole in np.roots(a):
        if np.abs(zeros - pole).min(initial=1) < _CANCELLED and (placing or abs(pole) > 1 - _CANCELLED):
            raise ValueError(
                f"The model is uncontrollable: a zero cancels its pole at z = {np.real_if_close(pole):.4g}, so "
                f"{name!r} cannot move that mode. Identify a model of lower order."
            )


def _checked_weights(weights: Any) -> list[float]:
    if not isinstance(weights, list | tuple) or len(weights) != 3:
        raise ValueError(f"`weights` is three numbers, for the outputs, the inputs and the integral; not {weights!r}.")
    return [0.0 if k == weight == 0 else check_positive("weights", weight) for k, weight in enumerate(weights)]


def _usual_weights(plant: Polynomials, dynamics: Dynamics, dt: float) -> list[float]:
    """An input counts as the change that it makes in the model's response time; an error, by half that time."""

    rates = np.abs(dynamics.rates[np.isfinite(dynamics.rates) & (dynamics.rates != 0)]) * dt
    rows = float(np.sum(1 / rates)) + max(len(plant.b) - len(plant.a), 0) + 2
    rows = max(rows, 10.0 * dynamics.integrates)
    span = rows * (2.0 if (dynamics.rates.real < 0).all() else 0.5)
    response = np.abs(rational_filter(plant.b, plant.a, np.ones(min(math.ceil(span) + len(plant.b), 100_000)))).max()
    return [1.0, float(response**2), 4 / rows**2]


def _optimal(plant: Polynomials, weights: Sequence[float]) -> np.ndarray:
    from scipy.linalg import solve_discrete_are

    (a, b), (move, drive), (on_outputs, on_inputs, on_integral) = plant.as_read(), plant.state_space(), weights
    n, m = len(a) - 1, len(b) - 1
    # With the input in units that weigh as much as the output, the Riccati equation is well scaled.
    unit = np.r_[np.ones(n), np.full(m - 1, size := math.sqrt(on_inputs)), 1.0]
    costs = np.diag([on_outputs / n] * n + [1 / m] * (m - 1) + [on_integral])
    move, drive = move * unit[:, None] / unit, drive * unit[:, None] / size
    try:
        cost = solve_discrete_are(move, drive, costs, [[1 / m]])
    except np.linalg.LinAlgError, ValueError:
        raise ValueError(
            "The model is too near to uncontrollable for LQ design. Lower its order, or lengthen `dt`."
        ) from None
    return (drive.T @ cost @ move / (1 / m + drive.T @ cost @ drive))[0] * unit / size


def _placed(plant: Polynomials, poles: Any) -> np.ndarray:
    import control

    (move, drive), wanted = plant.state_space(), np.array(poles, complex, ndmin=1)
    if wanted.ndim > 1 or not (np.abs(wanted) < 1).all() or not np.allclose(np.sort(wanted), np.sort(wanted.conj())):
        raise ValueError("`poles` are in z: each inside the unit circle, and complex ones in conjugate pairs.")
    if len(wanted) > len(move):
        raise ValueError(f"This loop has {counted(len(move), 'pole')}, but {len(wanted)} are given.")
    wanted, n, size = np.pad(wanted, (0, len(move) - len(wanted))), len(plant.as_read().a) - 1, np.abs(plant.b).max()
    unit = np.r_[np.ones(n), np.full(len(move) - n - 1, size), 1.0]
    move, drive = move * unit[:, None] / unit, drive * unit[:, None] / size
    try:
        gains = np.ravel(control.place_acker(move, drive, wanted))
    except ValueError:
        gains = np.zeros(len(move))
    if not np.allclose(np.poly(move - drive * gains), np.poly(wanted), rtol=1e-6, atol=1e-6):
        raise ValueError(
            "The model is too near to uncontrollable to place its poles. Lower its order, or use LQ design."
        )
    return gains * unit / size


def _checked_limits(limits: Any) -> tuple[float, float]:
    ends = (None, None) if limits is None else limits
    if isinstance(ends, list | tuple) and len(ends) == 2:
        low, high = (side * math.inf if end is None else float(end) for side, end in zip((-1, 1), ends, strict=True))
        if low < high:
            return low, high
    raise ValueError(f"`limits` is (low, high), either of which may be None; not {limits!r}.")
