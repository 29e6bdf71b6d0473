"""A member's result does not depend on its batch, and a failure names its time and its cause."""

import numpy as np
import pandas as pd
import pytest

import dynsift as ds
from dynsift.core.engine import _simulation
from dynsift.core.engine._stepping import Stepper


def make_record(times, **columns):
    return pd.DataFrame(columns, index=np.asarray(times, float))


@pytest.fixture
def low_step_limit(monkeypatch):
    monkeypatch.setattr(_simulation, "_MAX_STEPS", 20_000)


@pytest.mark.usefixtures("low_step_limit")
@pytest.mark.parametrize("equations", [{"x": "v", "v": "-w*w*x"}, {"x": "-sin(t)", "v": "1e-20*cos(w*w*t)"}])
def test_member_at_step_limit_does_not_fail_its_batch(equations):
    model = ds.Model(equations, parameters={"w": 1}, initial={"x": 1, "v": 0})
    result = model.simulate_batch(make_record([0, 10]), pd.DataFrame({"w": [1.0] * 15 + [1e5] + [1.0] * 4}))
    assert np.flatnonzero(result.failed).tolist() == [15]
    np.testing.assert_allclose(result.members[~result.failed, 1, 0], np.cos(10), rtol=1e-6)


def test_accuracy_does_not_depend_on_the_sizes_of_other_members():
    model = ds.Model({"x": "a*t**5"}, parameters={"a": 1}, initial={"x": 0})
    scales = np.geomspace(1e-100, 1e50, 18)
    result = model.simulate_batch(make_record([0, 6]), pd.DataFrame({"a": scales}))
    np.testing.assert_allclose(result.members[:, 1, 0], scales * 6**5, rtol=1e-7)


def test_each_member_has_its_own_pulse():
    model = ds.Model({"x": "max(0, 1 - abs(t - centre)/0.001)"}, parameters={"centre": 1}, initial={"x": 0})
    result = model.simulate_batch(make_record([0, 100]), pd.DataFrame({"centre": np.linspace(1, 99, 40)}))
    np.testing.assert_allclose(result.members[:, 1, 0], 0.001, rtol=1e-6)


@pytest.mark.parametrize(
    ("rate", "message"),
    [
        ("x**2", r"blew up at t=1, where .* diverged to \+inf"),
        ("-exp(1 - x)", r"blew up at t=1, where .* diverged to -inf"),
        ("1/(1.3 - t)", r"blew up at t=1.3, where .* diverged to \+inf"),
        ("1000*x", r"blew up at t=0.\d+, where .* diverged to \+inf"),
        ("sqrt(1.3 - t)", "became undefined at t=1.3,"),
        ("-1/x", "became undefined at t=0.5,"),
        ("log(-x)", "became undefined at t=0,"),
    ],
)
@pytest.mark.usefixtures("low_step_limit")
def test_failure_names_its_time_and_cause(rate, message):
    with pytest.raises(ds.SimulationError, match=message):
        ds.Model({"x": rate}, initial={"x": 1}).simulate(make_record([0, 3]))


@pytest.mark.usefixtures("low_step_limit")
def test_step_limit_is_not_reported_as_a_blow_up():
    with pytest.raises(ds.SimulationError, match=r"step limit at t=0\.\d+") as error:
        ds.Model({"x": "v", "v": "-1e10*x"}, initial={"x": 1e4, "v": 0}).simulate(make_record([0, 1e3]))
    assert "blew" not in str(error.value)


@pytest.mark.parametrize(("kind", "rate"), [("ode", "k*x**2"), ("difference", "x + k*x**2")])
def test_diverged_outputs_are_infinite_with_their_sign(kind, rate):
    model = ds.Model(
        {"x": rate, "y": "0.5*y"},
        observations={"difference": "y - x"},
        parameters={"k": 1},
        initial={"x": 1, "y": 1},
        kind=kind,
    )
    result = model.simulate_batch(make_record(range(30)), pd.DataFrame({"k": [-0.1, 1]}))
    assert result.failed.tolist() == [False, True]
    np.testing.assert_array_equal(result.members[1, -1], [np.inf, np.nan, -np.inf])


@pytest.mark.usefixtures("low_step_limit")
def test_state_at_the_edge_of_a_domain_is_undefined():
    model = ds.Model({"x": "a + 1e-9*log(5 - x)"}, parameters={"a": 1}, initial={"x": 0})
    for rate in [0.81818181818, *np.linspace(0.6, 0.99, 10)]:
        with pytest.raises(ds.SimulationError, match=f"became undefined at t={5 / rate:.6g},"):
            model.replace(parameters={"a": rate}).simulate(make_record(range(11)))


def test_replaced_member_takes_the_history_of_its_origin():
    model = ds.Model({"x": "a*cos(a*t)", "y": "lag(x, 2)"}, parameters={"a": 1})
    stepper = Stepper(model.structure, model.read(make_record([0, 2, 4]), []), np.ones(2))
    members = np.array([[1.0, 0, 0]] * 16 + [[5.0, 0, 0]] * 16)
    pasts = stepper.start(members)
    members[:, 1:] = stepper.advance(1, members, pasts)
    members[18] = members[7]
    pasts.copy_members(np.array([7]), np.array([18]))
    expected = [1 - np.cos(2), (1 - np.cos(10)) / 5, 1 - np.cos(2)]
    np.testing.assert_allclose(stepper.advance(2, members, pasts)[[7, 17, 18], 1], expected, rtol=1e-3)
