"""python-control systems and scipy right-hand sides, against closed forms."""

import pickle

import control
import numpy as np
import pandas as pd
import pytest

import dynsift as ds

TIMES = np.linspace(0, 20, 21)
NO_INPUTS = pd.DataFrame(index=TIMES)


def compute_decay(t, x, u=None, params=None):
    return -(params or {"k": 0.1})["k"] * x


def test_control_inputs_are_bound_by_name():
    system = control.ss(-1, [[1, 100]], 1, 0, inputs=["rain", "heat"], outputs=["y"])
    record = pd.DataFrame({"heat": 0.0, "rain": 1.0}, TIMES)
    assert ds.Simulator(system, inputs=["heat", "rain"]).simulate(record)["y"][20] == pytest.approx(1, rel=1e-3)
    renamed = ds.Simulator(system, inputs=["heat", "precipitation"])
    assert renamed.simulate(record.rename(columns={"rain": "precipitation"}))["y"][20] == pytest.approx(1, rel=1e-3)


def test_reduction_binds_control_signals_by_name():
    system = control.ss(-1, [[1, 100]], [[1], [3]], 0, inputs=["rain", "heat"], outputs=["low", "high"])
    model = ds.reduce(system, inputs=["heat", "rain"], outputs=["high", "other"]).best
    assert (model["high", "heat"].gain, model["other", "rain"].gain) == pytest.approx((300, 1))


def test_multi_input_control_transfer_function_is_simulated():
    system = control.tf([[[1], [2]]], [[[1, 1], [1, 2]]], inputs=["a", "b"], outputs=["y"])
    record = pd.DataFrame({"a": 1.0, "b": 1.0}, TIMES)
    assert ds.Simulator(system).simulate(record)["y"][20] == pytest.approx(2, rel=1e-3)


def test_transfer_matrix_with_static_zero_and_tiny_entries():
    system = control.tf([[[3], [0]], [[1e-16, 2e-16], [2e-16]]], [[[1], [1]], [[1, 1], [1, 3, 2]]], inputs=["a", "b"])
    run = ds.Simulator(system, outputs=["p", "q"]).simulate(pd.DataFrame({"a": 1.0, "b": 2.0}, TIMES))
    np.testing.assert_allclose(run["p"], 3)
    np.testing.assert_allclose(run["q"], 1e-16 * (2 - np.exp(-TIMES) + 2 * (1 - np.exp(-TIMES)) ** 2))


@pytest.mark.parametrize("times", [TIMES, TIMES**2 / 20])
@pytest.mark.parametrize(
    ("system", "solution"),
    [
        (control.tf(2, 1), lambda t: 2 + 0 * t),
        (control.ss([], [], [], 2), lambda t: 2 + 0 * t),
        (control.nlsys(None, lambda t, x, u, p: 2 * u + t, inputs=1, outputs=1, dt=None), lambda t: 2 + t),
        (control.ss(-1, 1, 1, 0, None), lambda t: 1 - np.exp(-t)),
        (control.tf(1, [1, 1], None), lambda t: 1 - np.exp(-t)),
        (control.nlsys(lambda t, x, u, p: u - x, inputs=1, states=1, dt=None), lambda t: 1 - np.exp(-t)),
        ({"E": [[2]], "A": [[-1]], "B": [[1]], "C": [[1]]}, lambda t: 1 - np.exp(-t / 2)),
    ],
)
def test_static_and_unspecified_timebases_are_simulated(system, solution, times):
    run = ds.Simulator(system, inputs=["u"], outputs=["y"]).simulate(pd.DataFrame({"u": 1.0}, times))
    np.testing.assert_allclose(run["y"], solution(times), atol=1e-8)


@pytest.mark.parametrize("initial", [{"x": 5}, [5], np.array([5.0])])
@pytest.mark.parametrize(
    "system",
    [
        control.nlsys(compute_decay, states=["x"]),
        control.nlsys(compute_decay, states=["x"], inputs=0),
        control.nlsys(lambda t, x, u, p: np.exp(-0.1) * x, states=["x"], inputs=0, dt=1),
    ],
)
def test_system_without_inputs_starts_from_initial(system, initial):
    for run in (
        ds.Simulator(system, initial=initial).simulate(NO_INPUTS),
        ds.Simulator(system, initial={"x": 1}).simulate(NO_INPUTS, initial),
    ):
        np.testing.assert_allclose(run["x"], 5 * np.exp(-0.1 * TIMES), rtol=1e-8)


@pytest.mark.parametrize("input_count", [0, 1])
def test_linear_system_without_inputs_oscillates(input_count):
    system = control.ss([[0, 1], [-1, 0]], np.zeros((2, input_count)), np.eye(2), np.zeros((2, input_count)))
    run = ds.Simulator(system, inputs=[], initial={"x[1]": 1}).simulate(NO_INPUTS)
    np.testing.assert_allclose(run["y[0]"], np.sin(TIMES), atol=1e-9)


def test_parameters_reach_a_nonlinear_system():
    simulator = ds.Simulator(control.nlsys(compute_decay, states=["x"], params={"k": 0.1}), initial=[1])
    assert simulator.simulate(NO_INPUTS, parameters={"k": 0.2})["x"][20] == pytest.approx(np.exp(-4))
    assert simulator.simulate(NO_INPUTS)["x"][20] == pytest.approx(np.exp(-2))
    with pytest.raises(ValueError, match="no 'K'"):
        simulator.simulate(NO_INPUTS, parameters={"K": 0.2})


@pytest.mark.parametrize("dt", [0.5, True])
def test_discrete_system_gets_the_times_of_the_record(dt):
    system = control.nlsys(lambda t, x, u, p: [t], lambda t, x, u, p: [x[0], t], states=1, outputs=["x", "now"], dt=dt)
    times = 2000 + np.arange(5) / 2
    run = ds.Simulator(system).simulate(pd.DataFrame(index=times))
    assert (run["now"].tolist(), run["x"].tolist()) == (list(times), [0, *times[:-1]])


def test_discrete_system_steps_by_calendar_months():
    record = pd.DataFrame({"u": 1.0}, pd.date_range("2001-01-01", periods=14, freq="MS"))
    run = ds.Simulator(control.ss(1, 1, 1, 0, True), inputs=["u"], outputs=["y"]).simulate(record)
    assert run["y"].tolist() == list(range(14))


def test_unspecified_discrete_step_takes_the_given_dt():
    system = control.ss(0.5, [[1, 2]], 1, 0, True, inputs=["a", "b"], outputs=["y"])
    model = ds.reduce(system, dt=10).best
    assert model.modes["time_constant"].iloc[0] == pytest.approx(10 / np.log(2))


@pytest.mark.parametrize(
    ("system", "options", "message"),
    [
        (control.tf(1, [1, 1]), {"initial": [1]}, "transfer function's are not defined"),
        (control.ss(-1, 1, 1, 0, states=["level"]), {"initial": {"levl": 1}}, "Did you mean 'level'"),
        (control.ss(-1, 1, 1, 0), {"initial": [1, 2]}, "has 2 values"),
        (control.ss(-1, 1, [[1], [2]], 0), {"outputs": ["y"]}, "has 2 outputs"),
        (control.ss(0.5, 1, 1, 0, 1), {"dt": 2}, "dt=1, not 2"),
        (control.tf([1, 0], 1), {}, "improper"),
        (control.nlsys(compute_decay), {}, "how many states"),
        (([[-1j]], [[1]], [[1]]), {}, "real entries"),
        ({"A": 0.5, "B": 1, "C": 1, "dt": 1}, {}, "taken as continuous"),
        ({"A": -1, "B": 1, "C": 1, "E": 0}, {}, "invertible"),
    ],
)
def test_unusable_system_is_refused_with_the_cause(system, options, message):
    with pytest.raises(ValueError, match=message):
        ds.Simulator(system, **options)


@pytest.mark.parametrize(
    "simulator",
    [
        ds.Simulator(([[-1]], [[1]], [[1]]), inputs=["u"]),
        ds.Simulator(control.tf(1, [1, 1]), inputs=["u"]),
        ds.Simulator(control.nlsys(compute_decay, states=1, inputs=["u"]), initial=[1]),
        ds.Simulator.from_ode(compute_decay, initial={"x": 1}),
        ds.Simulator(np.cumsum, inputs=["u"], outputs=["u"]),
    ],
)
def test_simulator_pickles(simulator):
    record = pd.DataFrame({"u": 1.0}, TIMES)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(simulator)).simulate(record), simulator.simulate(record))


def test_right_hand_side_does_not_skip_a_pulse_in_time():
    simulator = ds.Simulator.from_ode(lambda t, x: [float(13.2 < t < 13.4)], initial={"x": 0})
    for times in ([0.0, 20], TIMES):
        assert simulator.simulate(pd.DataFrame(index=times))["x"][20] == pytest.approx(0.2, rel=1e-6)


def test_right_hand_side_resolves_a_state_in_small_units():
    simulator = ds.Simulator.from_ode(lambda t, x: [0, 1e-15 * np.cos(200 * t)], initial={"large": 1e3, "small": 0})
    run = simulator.simulate(pd.DataFrame(index=TIMES / 4))
    np.testing.assert_allclose(run["small"] * 2e17, np.sin(50 * TIMES), atol=1e-4)


def test_parameters_reach_observe():
    simulator = ds.Simulator.from_ode(
        lambda t, x, k=1: -k * x, initial=[1], outputs=["y"], observe=lambda t, x, k=1, gain=1: gain * k * x
    )
    assert simulator.simulate(NO_INPUTS, parameters={"k": 0.1, "gain": 3})["y"][20] == pytest.approx(0.3 * np.exp(-2))
