"""The module that `to_python` exports resolves what `simulate` does."""

import numpy as np
import pandas as pd
import pytest

import dynsift as ds

PULSE_AREA = 0.01 * np.sqrt(np.pi)


def run_export(model, times, **drivers):
    names = {}
    exec(model.to_python(), names)
    return names["simulate"](times, drivers)


@pytest.mark.parametrize(
    ("argument", "rate", "expected"),
    [
        ("t", "exp(-s**2)", PULSE_AREA),
        ("clock", "2**(-s*s)", PULSE_AREA / np.sqrt(np.log(2))),
        ("t", "1/(1 + s**8)", 0.01 * np.pi / 4 / np.sin(np.pi / 8)),
        ("clock", "max(0, min(1, 1000*s, 1000*(1 - s)))", 0.00999),
        ("t", "tanh(9*s) - tanh(9*(s - 1))", 0.02),
        ("t", "max(0, s)*exp(-max(0, s))", 0.01),
    ],
)
def test_pulse_between_rows_is_integrated(rate, expected, argument):
    model = ds.Model({"x": rate, "clock": "1"}, flows={"s": f"({argument} - 5.2)/0.01"}, initial={"x": 0, "clock": 0})
    assert run_export(model, [0, 24])["x"][-1] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("equations", "initial", "times"),
    [
        ({"x": "cos(2*pi*t)"}, {"x": 1}, [0, 30]),
        ({"x": "sin(pi*t)**1000"}, {"x": 1}, [0, 3]),
        ({"S": "0.0005*(1 - S - x) - 0.6*S*x", "x": "0.6*S*x - 0.2*x"}, {"S": 0.99, "x": 0.01}, [0, 500, 4000]),
        ({"x": "-x"}, {"x": 1}, [0, 300]),
        ({"x": "1e-30 + x"}, {"x": 0}, [0, 70]),
        ({"x": "max(0, t - 200) - x"}, {"x": 1}, [0, 199, 210]),
        ({"x": "v", "v": "1e6/3 - x/0.7 - 5*v"}, {"x": 0, "v": 0}, [0, 1e4]),
        ({"x": "1 + h", "h": "-0.5*sqrt(h)"}, {"x": 0, "h": 9}, [0, 5, 50]),
        ({"x": "lag(y, 100) - 1", "y": "-2e4*(t - 5.2)*exp(-((t - 5.2)/0.01)**2)"}, {"x": 0, "y": 1}, [0, 240]),
    ],
)
def test_export_matches_simulate_relatively(equations, initial, times):
    model = ds.Model(equations, initial=initial)
    expected = model.simulate(pd.DataFrame(index=times))["x"]
    np.testing.assert_allclose(run_export(model, times)["x"], expected, rtol=2e-4)


def test_failure_names_its_time():
    with pytest.raises(RuntimeError, match=r"failed at t=1,"), np.errstate(over="ignore"):
        run_export(ds.Model({"x": "x**2"}, initial={"x": 1}), [0, 3])
