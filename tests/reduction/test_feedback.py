"""`identify` on records from a closed loop."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import dynsift as ds
from dynsift.reduction.transfer._noise import Noise

FIRST_ORDER = [0, 0.2], [1, -0.9]
PI_CONTROLLER = [0.9, -0.8], [1, -1]


def identify(record, **options):
    return ds.identify(record, output="y", inputs=["u"], **options)


def simulate_loop(plant=FIRST_ORDER, controller=PI_CONTROLLER, noise=([0.3], [1, -0.95]), dither=0.0, size=8000):
    """u = controller * (setpoint - y) + dither and y = plant * u + noise. The setpoint is 0 if there is a dither."""
    rng = np.random.default_rng(1)
    (b, a), (q, p) = plant, controller
    disturbance = lfilter(*noise, rng.normal(size=size))
    setpoint = np.repeat(rng.choice([-2.0, 2.0], size // 50), 50) * (not dither)
    characteristic = np.polynomial.polynomial.polyadd(np.convolve(a, p), np.convolve(b, q))
    u = lfilter(np.convolve(a, q), characteristic, setpoint - disturbance)
    u += lfilter(np.convolve(a, p), characteristic, dither * rng.normal(size=size))
    return pd.DataFrame({"u": u, "y": lfilter(b, a, u) + disturbance})


def test_identify_is_unbiased_under_feedback():
    gains = []
    for seed in range(10):
        rng, state, disturbance, integral, rows = np.random.default_rng(seed), 0.0, 0.0, 0.0, []
        for innovation, setpoint in zip(
            rng.normal(0, 0.3, 2000), np.repeat(rng.choice([-1.0, 1.0], 20), 100), strict=True
        ):
            disturbance = 0.95 * disturbance + innovation
            output = state + disturbance
            integral += setpoint - output
            control = 0.8 * (setpoint - output) + 0.1 * integral
            state = 0.9 * state + 0.2 * control
            rows.append((control, output))
        gains.append(identify(pd.DataFrame(rows, columns=["u", "y"])).best.gain)
    assert np.median(gains) == pytest.approx(2, rel=0.15)


@pytest.mark.parametrize(
    ("options", "expected_order"),
    [
        ({"controller": ([1.5], [1])}, (1, 1, 1)),
        ({"plant": ([0, 0, 0, 0.2], [1, -0.9])}, (1, 1, 3)),
        ({"plant": ([0, 0.3, -0.1], [1, -1.5, 0.6]), "noise": ([0.1, 0.04], [1, -1.5, 0.56])}, (2, 2, 1)),
        ({"plant": ([0.2], [1, -0.9]), "controller": ([0, 0.9, -0.8], [1, -1])}, (1, 1, 0)),
        ({"noise": ([0.1], [1, -1])}, (1, 1, 1)),
        ({"dither": 1.0}, (1, 1, 1)),
    ],
    ids=["proportional", "delay", "second order", "feedthrough", "random walk", "dither"],
)
def test_plant_is_recovered_in_other_loops(options, expected_order):
    ranking = identify(simulate_loop(**options))
    assert ranking.best.order == expected_order
    assert ranking.best.gain == pytest.approx(2, rel=0.12)
    assert "The output feeds back to 'u'" in str(ranking)


def test_continuous_plant_is_recovered_and_passes_its_checks():
    model = identify(simulate_loop(size=4000), continuous=True, max_order=2).best
    assert model.order[:2] == (1, 1)
    assert [model.gain, *model.modes["time_constant"]] == pytest.approx([2, -1 / np.log(0.9)], rel=0.12)
    assert model.checks["passed"].all()
    assert ds.TransferFunction.from_dict(model.to_dict()).checks["passed"].all()


def test_given_order_keeps_its_noise_weighting():
    model = identify(simulate_loop(), order=(1, 1, 1)).best
    assert (model.fit.settings["method"], model.gain) == ("RIV", pytest.approx(2, rel=0.1))


@pytest.mark.parametrize(
    ("input_kind", "plant", "expected_order"),
    [
        ("periodic", ([0] * 14 + [0.1], [1, -0.9]), (1, 1, 14)),
        ("skewed", ([1, -0.95], [1, -0.7]), (1, 2, 0)),
        ("normal", ([1, -0.95], [1, -0.7]), (1, 2, 0)),
    ],
)
def test_open_loop_is_not_taken_for_feedback(input_kind, plant, expected_order):
    rng = np.random.default_rng(0)
    inputs = {"periodic": np.tile(rng.normal(size=25), 80), "skewed": rng.exponential(size=2000)}
    u = inputs.get(input_kind, rng.normal(size=2000))
    ranking = identify(pd.DataFrame({"u": u, "y": lfilter(*plant, u) + 0.02 * rng.standard_t(3, 2000)}))
    assert ranking.best.order == expected_order
    assert "feeds back" not in str(ranking)


def test_noise_near_a_unit_root_prints_with_enough_digits():
    assert str(Noise(ar=(0.99962,))) == "AR 0.99962"
