"""Delays, difference equations and static relations, against closed forms."""

import control
import numpy as np
import pandas as pd
import pytest
from scipy.special import lambertw

import dynsift as ds


def times(values):
    return pd.DataFrame(index=pd.Index(values, name="time"))


def test_a_delay_follows_the_method_of_steps():
    run = ds.Model({"x": "-lag(x, 1)"}, initial={"x": 1}).simulate(times([0, 1, 2, 3, 4]))
    assert run["x"].tolist() == pytest.approx([1, 0, -1 / 2, -1 / 6, 5 / 24], abs=1e-9)


@pytest.mark.parametrize("delay", [1e-4, 0.03, 0.3])
def test_a_delayed_decay_has_the_rate_of_its_characteristic_root(delay):
    run = ds.Model({"x": "-lag(x, tau)"}, parameters={"tau": delay}, initial={"x": 1}).simulate(times([0, 8, 9]))
    assert np.log(run["x"][9] / run["x"][8]) == pytest.approx(lambertw(-delay).real / delay, rel=1e-6)


@pytest.mark.parametrize(("interpolation", "expected"), [("hold", [0, 0, 0.3, 1]), ("linear", [0, 0.045, 0.755, 1])])
def test_a_delayed_driver_keeps_its_mass(interpolation, expected):
    model = ds.Model({"x": "lag(u, 0.7)"}, initial={"x": 0}, interpolation=interpolation)
    assert model.simulate(pd.DataFrame({"u": [0, 1, 0, 0]}))["x"].tolist() == pytest.approx(expected, abs=1e-7)


def test_flows_time_and_delays_can_themselves_be_delayed():
    nested = ds.Model({"x": "-lag(loss, 0.4)"}, flows={"loss": "t*lag(x, 0.6)"}, initial={"x": 1})
    plain = ds.Model({"x": "-max(t - 0.4, 0)*lag(x, 1)"}, initial={"x": 1})
    np.testing.assert_allclose(nested.simulate(times(range(5))), plain.simulate(times(range(5))), atol=1e-7)


def test_each_member_of_a_batch_has_its_own_delay():
    model, record = ds.Model({"x": "-lag(x, tau)"}, parameters={"tau": 1}, initial={"x": 1}), times(range(6))
    delays = np.linspace(0.2, 1.4, 20)
    alone = [model.replace(parameters={"tau": delay}).simulate(record) for delay in delays]
    np.testing.assert_allclose(model.simulate_batch(record, pd.DataFrame({"tau": delays})).members, alone, atol=1e-7)


def test_beverton_holt_has_its_closed_form_across_missing_years():
    model = ds.Model({"N": "R*N/(1 + N/h)"}, parameters={"R": 1.5, "h": 200}, initial={"N": 4}, kind="difference")
    years = np.array([0, 1, 2, 5, 6, 20])
    assert model.simulate(times(years))["N"].tolist() == pytest.approx(100 / (1 + 24 * 1.5**-years))
    assert "next N = R*N/(1 + N/h)" in str(model)


def test_a_maps_delay_counts_steps_of_any_length():
    months = pd.date_range("2020-01-01", periods=9, freq="MS").delete(4)
    model = ds.Model({"x": "x + lag(x, 1)", "y": "lag(u, 2)"}, initial={"x": 1, "y": 0}, kind="difference")
    run = model.simulate(pd.DataFrame({"u": [1, 2, 3, 4, 6, 7, 8, 9]}, months))
    assert run["x"].tolist() == [1, 2, 3, 5, 13, 21, 34, 55]
    assert run["y"].tolist() == [0, 1, 1, 1, 3, 4, 4, 6]


def test_a_map_keeps_its_step():
    model = ds.fit({"N": "R*N"}, pd.DataFrame({"N": 3.0 ** np.arange(5)}, 2 * np.arange(5)), kind="difference")
    assert model.simulate(times([0, 4]))["N"].tolist() == pytest.approx([1, 9])
    assert control.input_output_response(
        model.to_control(), np.array([0, 2, 4]), X0=1
    ).outputs.ravel() == pytest.approx([1, 3, 9])
    with pytest.raises(ValueError, match="whole steps of 2"):
        model.simulate(times([0, 3]))


def test_a_static_model_leaves_out_rows_that_lack_an_input():
    model = ds.Model({"y": "a*x*z"}, parameters={"a": 2}, kind="static")
    record = pd.DataFrame({"x": [1, np.nan, 3], "z": [1, 1, 2]}, ["pond", "pond", "river"])
    pd.testing.assert_series_equal(model.simulate(record)["y"], pd.Series([2, np.nan, 12], record.index, name="y"))
    assert model.to_control()([3, 2]) == pytest.approx(12)


@pytest.mark.parametrize(
    ("equations", "options", "message"),
    [
        ({"x": "lag(x)"}, {}, "a value and a delay"),
        ({"x": "lag(x, -1)"}, {}, "not negative"),
        ({"x": "lag(x, x)"}, {}, "a number or a parameter"),
        ({"y": "lag(x, 1)"}, {"kind": "static"}, "no past"),
        ({"x": "x"}, {"dt": 1}, "kind='difference'"),
        ({"x": "x"}, {"kind": "diference"}, "difference"),
    ],
)
def test_what_makes_no_sense_is_refused(equations, options, message):
    with pytest.raises(ValueError, match=message):
        ds.Model(equations, **options)


def test_a_run_that_fails_says_where():
    with pytest.raises(ds.SimulationError, match="blew up"):
        ds.Model({"x": "x**2"}, initial={"x": 10}, kind="difference").simulate(times(range(20)))
    with pytest.raises(ds.SimulationError, match="undefined in the row 1"):
        ds.Model({"y": "log(x)"}, kind="static").simulate(pd.DataFrame({"x": [1, -1]}))
