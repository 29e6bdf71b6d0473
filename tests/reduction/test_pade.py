"""A continuous delay is exported to python-control accurately, or refused."""

import control
import numpy as np
import pytest

import dynsift as ds
from dynsift.reduction.transfer._pade import realize_pade


@pytest.mark.parametrize("order", [1, 2, 7])
def test_realization_is_the_pade_approximant(order):
    s = 1j * np.linspace(0, 20, 30)
    np.testing.assert_allclose(control.ss(*realize_pade(1.5, order))(s), control.tf(*control.pade(1.5, order))(s))


@pytest.mark.parametrize(
    ("den", "delay", "compute_step"),
    [
        ([1, 1], 0.5, lambda t: -np.expm1(-t)),
        ([1e-3, 1], 0.03, lambda t: -np.expm1(-1e3 * t)),
        ([1, 2, 1], 100, lambda t: 1 - (1 + t) * np.exp(-t)),
        ([1, 0, 1], 40, lambda t: 1 - np.cos(t)),
        ([1, 0], 3, lambda t: t),
    ],
)
def test_step_response_is_accurate_for_long_delays(den, delay, compute_step):
    times = np.linspace(0, 2 * delay + 3 * den[0], 1001)
    actual = control.step_response(ds.TransferFunction([1], den, delay=delay, continuous=True).to_control(), times).y
    expected = compute_step((times - delay).clip(0))
    np.testing.assert_allclose(actual.ravel(), expected, atol=0.02 * expected.max())


def test_delay_beyond_the_order_limit_is_refused():
    with pytest.raises(ValueError, match=r"delay of 1000 .* `to_discrete\(dt\).to_control\(\)`"):
        ds.TransferFunction([1], [1, 1], delay=1000, continuous=True).to_control()


def test_delayed_jump_is_accurate_in_the_mean_square_and_warns():
    with pytest.warns(UserWarning, match="jumps by 2"):
        system = ds.TransferFunction([2], [1], delay=3, continuous=True).to_control()
    times = np.linspace(0, 6, 2000)
    actual = control.step_response(system, times).y.ravel()
    assert np.mean((actual[1:] / 2 - (times[1:] > 3)) ** 2) < 1e-3
