"""`to_control` keeps a model's time origin."""

import pickle

import control
import numpy as np
import pandas as pd
import pytest

import dynsift as ds


def test_exported_control_system_keeps_the_time_origin():
    times = np.arange(2000.0, 2021)
    model = ds.fit({"x": "a*t"}, pd.DataFrame({"x": 1 + 0.05 * (times - 2000) ** 2}, times))
    response = control.input_output_response(model.to_control(), times, initial_state=[1.0])
    assert np.ravel(response.outputs)[-1] == pytest.approx(21, rel=0.01)


@pytest.mark.parametrize(
    ("origin", "index"), [(2000, np.arange(2010.0, 2015)), ("2020-01-01", pd.date_range("2020-01-11", periods=5))]
)
@pytest.mark.parametrize(
    ("kind", "expected"),
    [("ode", [1, 11.5, 23, 35.5, 49]), ("difference", [1, 10, 11, 12, 13]), ("static", [10, 11, 12, 13, 14])],
)
def test_exported_system_runs_and_pickles_as_a_simulator(origin, index, kind, expected):
    system = ds.Model({"x": "t"}, kind=kind, origin=origin).to_control()
    simulator = ds.Simulator(system, initial=None if kind == "static" else {"x": 1})
    for copy in (simulator, pickle.loads(pickle.dumps(simulator))):
        np.testing.assert_allclose(copy.simulate(pd.DataFrame(index=index))["x"], expected)
