import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import dynsift as ds

RECORD = pd.DataFrame({"u": np.random.default_rng(0).exponential(size=200)})


def of_modes(time_constants, gains, **options):
    lags = [[tau, 1] for tau in time_constants]
    den, num = [1.0], [0.0]
    for lag, gain in zip(lags, gains, strict=True):
        den, num = np.polymul(den, lag), np.polyadd(np.polymul(num, lag), gain * np.array(den))
    return ds.TransferFunction(num, den, continuous=True, **options)


MODELS = {
    "three stores": of_modes([2, 10, 60], [1, 2, 3], operating_point={"u": 1, "y": 14}),
    "delayed": of_modes([2, 10], [1, 2], delay=2.4),
    "interpolated": of_modes([2, 10], [1, -2], delay=0.7, interpolation="linear"),
    "discrete": ds.TransferFunction([0.12, -0.11], [1, -1.7, 0.71], delay=1),
    "no delay": ds.TransferFunction([0.12, -0.11], [1, -1.7, 0.71]),
    "direct path": ds.TransferFunction([0.5, -0.6, 0.13], [1, -1.7, 0.71]),
    "integrator": ds.TransferFunction([1, 0.5, 0.02], [1, 1.1, 0.1, 0], continuous=True),
    "oscillator": ds.TransferFunction([1, 1], [1, 0.4, 1], continuous=True),
    "cascade": ds.TransferFunction.from_poles([-0.5] * 5, gain=2, continuous=True),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_reading_is_an_ode_model_with_the_same_response(name):
    model = MODELS[name]
    readings = model.decompositions()
    existing = [reading for reading in readings.values() if not reading.reason.startswith("there is none")]
    for reading in existing:
        assert isinstance(reading.model, ds.Model)
        assert len(reading.model.states) == model.order[0]
        np.testing.assert_allclose(reading.simulate(RECORD)["y"], model.simulate(RECORD)["y"], atol=1e-6)
    assert len(readings.plot().axes) == len(existing) > 0


def test_with_no_delay_the_odes_run_on_the_record_itself():
    model = MODELS["discrete"]
    stores = model.decompositions()["parallel"].model
    np.testing.assert_allclose(stores.simulate(RECORD)["y"], model.simulate(RECORD)["y"], atol=1e-7)
    assert set(stores.forms.values()) == {"linear"}
    assert MODELS["delayed"].decompositions()["parallel"].model.inputs == ("u_delayed",)


def test_the_feedback_reading_is_the_two_layer_climate_model():
    # C dT/dt = F - lam*T - gamma*(T - T0), and C0 dT0/dt = gamma*(T - T0).
    c, c0, lam, gamma = 8, 100, 1.2, 0.7
    den = np.polysub(np.polymul([c, lam + gamma], [c0, gamma]), [gamma**2])
    table = ds.TransferFunction([c0, gamma], den, continuous=True).decompositions()["feedback"].table["value"]
    rates = [table[flow, "rate"] for flow in ("store1 -> output", "store1 -> store2", "store2 -> store1")]
    assert rates == pytest.approx([lam / c, gamma / c, gamma / c0])
    assert table["input", "gain"] == pytest.approx(1 / lam)


@pytest.mark.parametrize(
    ("model", "admissible", "reasons"),
    [
        (of_modes([2, 10], [1, 2]), ["parallel", "serial", "feedback"], {}),
        (
            ds.TransferFunction([1], [20, 12, 1], continuous=True),
            ["serial"],
            {"parallel": "share of input -> store1 is negative", "feedback": "starts too gently"},
        ),
        (MODELS["oscillator"], [], {"parallel": "complex poles", "feedback": "negative"}),
        (MODELS["cascade"], ["serial"], {"parallel": "repeated pole"}),
        (MODELS["integrator"], ["parallel", "feedback"], {"serial": "integrator"}),
        (ds.TransferFunction([1], [1, 0.5]), [], {"serial": "no continuous equivalent"}),
    ],
)
def test_it_says_which_readings_are_physical(model, admissible, reasons):
    readings = model.decompositions()
    assert readings.admissible == admissible
    for kind, reason in reasons.items():
        assert reason in readings[kind].reason
        assert reason in str(readings)


@pytest.mark.parametrize("seed", range(3))
def test_fitted_readings_have_intervals_and_forgive_what_chance_explains(seed):
    random = np.random.default_rng(seed)
    record = pd.DataFrame({"u": np.repeat(random.normal(size=300), 10)})
    series = ds.TransferFunction([1], [20, 12, 1], continuous=True).simulate(record)["y"]
    record["y"] = series + lfilter([0.01], [1, -0.7], random.normal(size=3000))
    readings = ds.identify(record, output="y", inputs="u", order=(2, 2, 1)).best.decompositions(0.999)
    assert readings["serial"].admissible
    assert (readings["parallel"].admissible, readings["parallel"].support) == (False, 0)
    for store, truth in (("store1", 2), ("store2", 10)):
        _, low, high = readings["serial"].table.loc[store, "residence_time"]
        assert 0.8 * truth < low < truth < high < 1.2 * truth
