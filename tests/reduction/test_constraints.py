import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares
from scipy.signal import lfilter

import dynsift as ds

RANDOM = np.random.default_rng(0)
U, NOISE = np.repeat(RANDOM.normal(size=200), 5), RANDOM.normal(size=1000)


def identify(y, u=U, **options):
    return ds.identify(pd.DataFrame({"u": u, "y": y}), output="y", inputs="u", **options).best


@pytest.mark.parametrize("continuous", [False, True])
def test_real_poles_are_time_constants(continuous):
    y = lfilter([0, 0.3], [1, -0.5], U) + lfilter([0, 0.05], [1, -0.95], U) + 0.01 * NOISE
    model = identify(y, poles="real", continuous=continuous)
    assert [model.parameters["T1"], model.parameters["T2"]] == pytest.approx(-1 / np.log([0.95, 0.5]), rel=0.02)
    assert model.draw(2000)["T1"].std() == pytest.approx(model.standard_errors["T1"], rel=0.1)
    free = identify(y, order=model.order, continuous=continuous)
    ends = [fit.intervals().loc[0, "time_constant"].tolist() for fit in (model, free)]
    assert ends[0] == pytest.approx(ends[1], rel=2e-3)


def test_an_ill_known_slow_store_does_not_blur_the_fast_one():
    y = lfilter([0, 0.3], [1, -0.5], U) + lfilter([0, 0.01], [1, -0.98], U) + lfilter([0.1], [1, -0.8], NOISE)
    real, free = (identify(y, order=(2, 2, 1), poles=poles).intervals().loc[1, "gain"] for poles in ("real", "any"))
    assert real.tolist() == pytest.approx(free.tolist(), rel=0.02)


def test_real_poles_cannot_oscillate():
    model = identify(lfilter([0, 1], [1, -1.5, 0.7], U), poles="real")
    assert not model.poles.imag.any()
    assert model.poles.real.min() > 0


@pytest.mark.parametrize("continuous", [False, True])
def test_real_poles_that_have_met_vary_as_one(continuous):
    y = lfilter([0, 1], [1, -1.5, 0.6], U) + 0.1 * NOISE
    options = {"order": (2, 1, 0 if continuous else 1), "noise": (0, 0), "continuous": continuous}
    real, equal = (identify(y, poles=poles, **options) for poles in ("real", "equal"))
    assert real.modes["repeats"].tolist() == [2]
    assert [real.standard_errors[name] for name in ("T1", "T2")] == pytest.approx(
        [equal.standard_errors["T"]] * 2, rel=0.01
    )


def test_a_nash_cascade_is_counted():
    y = U
    for _ in range(6):
        y = lfilter([0.3], [1, -0.7], y)
    model = identify(2 * y + 0.005 * NOISE, poles="equal")
    assert model.order == (6, 1, 0)
    assert model.parameters == pytest.approx({"T": -1 / np.log(0.7), "g0": 2}, rel=0.005)
    assert model.modes[["repeats", "share"]].to_numpy().tolist() == [[6, pytest.approx(1)]]


def test_all_pole():
    y = lfilter([0, 0.5, 0.3], [1, -0.7], U) + 0.05 * NOISE
    assert identify(y).order == (1, 2, 1)
    assert identify(y, all_pole=True).order[1] == 1


@pytest.mark.parametrize("options", [{}, {"poles": "real"}, {"continuous": True}])
def test_a_known_gain_is_met_exactly_and_the_rest_is_at_its_best(options):
    y = lfilter([0, 0.2], [1, -0.8], U) + 0.05 * NOISE
    order = (1, 1, 0 if options.get("continuous") else 1)
    model = identify(y, order=order, gain=1.1, at_rest=True, noise=(0, 0), **options)
    peer = least_squares(lambda p: y - lfilter([0, 1.1 * (1 - p[0])], [1, -p[0]], U), [0.8], xtol=1e-14)
    assert model.gain == pytest.approx(1.1, rel=1e-12)
    assert model.modes["time_constant"][0] == pytest.approx(-1 / np.log(peer.x[0]), rel=1e-4)
    assert model.intervals().loc["all", "gain"].tolist() == pytest.approx([1.1, 1.1], rel=1e-6)


@pytest.mark.parametrize("options", [{}, {"poles": "real"}, {"continuous": True}])
def test_an_integrator_with_an_unknown_balance(options):
    y = 100 + lfilter([0, 0.1], [1, -1], U - 0.3) + lfilter([0, 0.5], [1, -0.6], U) + 0.02 * NOISE
    model = identify(y[100:], 5 + U[100:], integrator=True, **options)
    assert model.order[0] == 2
    assert model.modes["time_constant"].tolist() == pytest.approx([np.inf, -1 / np.log(0.6)], rel=0.02)
    assert model.modes["amplitude"][0] == pytest.approx(0.1, rel=0.01)
    assert model.operating_point["u"] == pytest.approx(5.3, abs=0.005)
    assert model.residuals["y"].std() == pytest.approx(0.02, rel=0.1)
    assert not model.notes


def test_models_are_stable_unless_told_otherwise():
    y = lfilter([0, 1], [1, -1.01], U[:300])
    assert abs(identify(y, U[:300], order=(1, 1, 1)).poles[0]) < 1
    assert identify(y, U[:300], order=(1, 1, 1), stable=False).den == pytest.approx([1, -1.01])
