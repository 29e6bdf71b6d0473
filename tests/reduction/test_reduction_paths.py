"""A reduction meets its tolerance on every path from an input to an output, however weak or late."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import dynsift as ds
from dynsift.reduction.nonlinear._campaign import Campaign, Design
from dynsift.reduction.nonlinear._replicates import Replicator


def compute_pulse_errors(simulator, model, width, row_count=400, dt=0.25):
    """Relative squared errors by (input, output)."""
    errors = []
    for name in simulator.inputs:
        record = pd.DataFrame(0.0, np.arange(row_count) * dt, list(simulator.inputs))
        record.iloc[1 : 1 + width, simulator.inputs.index(name)] = 1.0
        expected = simulator.simulate(record)
        errors.append(((model.simulate(record) - expected) ** 2).sum() / (expected**2).sum())
    return np.array(errors)


def build_laplacian(size):
    laplacian = np.eye(size, k=1) + np.eye(size, k=-1) - 2 * np.eye(size)
    laplacian[-1, -1] = -1
    return laplacian


def test_matrix_reduction_meets_its_tolerance_for_inputs_in_any_unit():
    input_matrix = np.c_[np.full(200, 10.0), -4e-4 * np.eye(200)[20]]
    matrices = 8 * build_laplacian(200), input_matrix, np.eye(200)[[20]]
    simulator = ds.Simulator(matrices, inputs=["recharge", "pumping"], outputs=["head"])
    times = np.arange(0, 100, 0.25)
    record = pd.DataFrame({"recharge": 0.0, "pumping": 2000.0 * ((times >= 10) & (times < 13))}, times)
    expected, actual = simulator.simulate(record)["head"], ds.reduce(simulator).best.simulate(record)["head"]
    assert ((actual - expected) ** 2).sum() / (expected**2).sum() < 0.005


@pytest.mark.parametrize("dt", [None, 0.25])
def test_matrix_reduction_does_not_depend_on_units(dt):
    a, b, c = 8 * build_laplacian(30), np.eye(30)[:, [2, 25]], np.eye(30)[[3, 12, 27]]
    orders = []
    for input_units, output_units in [(1, 1), (np.array([1e-9, 1e5]), np.array([[1e7], [1], [1e-8]]))]:
        simulator = ds.Simulator((a, b * input_units, c * output_units))
        model = ds.reduce(simulator, dt=dt).best
        orders.append(model.to_control().nstates)
        for width in (1, 12, 399):
            assert compute_pulse_errors(simulator, model, width).max() < 2e-3
    assert orders[0] == orders[1]


def test_absent_path_does_not_raise_the_order():
    a, b, c = np.array([[-1.0, 0, 0], [1, -0.2, 0], [0, 0, -50]]), np.eye(3, 2), np.eye(2, 3)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    model = ds.reduce((rotation @ a @ rotation.T, rotation @ b, c @ rotation.T)).best
    assert model.to_control().nstates == 2
    np.testing.assert_allclose(model.gain, [[1, 0], [5, 5]], atol=1e-9)


def test_outputs_are_reduced_apart_if_shared_states_miss_the_tolerance():
    simulator = ds.Simulator((np.diag([-0.1, -1, -3]), np.ones((3, 1)), np.eye(3)))
    model = ds.reduce(simulator, max_order=1).best
    assert compute_pulse_errors(simulator, model, 5).max() < 1e-12


def test_mode_between_the_fastest_and_the_slowest_is_kept():
    rates, gains = np.array([1, 3e2, 1e8]), np.array([1, 0.012, 0.01])
    model = ds.reduce((np.diag(-rates), (rates * gains)[:, None], np.ones((1, 3)))).best
    assert model.order[0] == 3


def filter_store(u, pole, delay=0):
    """A store of unit gain, behind one step and `delay` more."""
    return lfilter([0, 1 - pole], [1, -pole], u.shift(delay, fill_value=0))


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize(("unit", "level"), [(1e-5, 0), (1e-11, 0), (1e-7, 300)])
def test_weak_input_of_a_function_meets_the_tolerance(unit, level, recorded):
    def simulate(record):
        return level + filter_store(record["a"], 0.9) + unit * filter_store(record["b"], 0.3)

    source, options = simulate, {"dt": 1}
    if recorded:
        runs = ds.experiments({"a": 0, "b": 0}, dt=1, duration=200)
        source, options = {name: run.assign(y=simulate(run)) for name, run in runs.items()}, {}
    model = ds.reduce(source, inputs=["a", "b"], outputs=["y"], **options)[0]
    pulse = pd.DataFrame({"a": 0.0, "b": np.eye(1, 50, 1)[0] / unit})
    np.testing.assert_allclose(model.simulate(pulse)["y"], simulate(pulse), atol=0.02)


@pytest.mark.parametrize("options", [{}, {"max_runs": 4}, {"baseline": {"u": 100}}])
def test_late_second_path_is_not_missed(options):
    def simulate(record):
        return filter_store(record["u"], 0.5) + filter_store(record["u"], 0.5, 30_000)

    ranking = ds.reduce(simulate, inputs=["u"], outputs=["y"], dt=1, max_order=1, **options)
    assert ranking.objection
    assert ranking[0].operating_point["y"] == pytest.approx(2 * ranking[0].operating_point["u"])


@pytest.mark.parametrize("delay", [5000, 60_000])
def test_long_delay_on_one_of_two_inputs_is_found(delay):
    def simulate(record):
        return filter_store(record["a"], 0.8) + 3 * filter_store(record["b"], 0.8, delay)

    model = ds.reduce(simulate, inputs=["a", "b"], outputs=["y"], dt=1).best
    assert model.gain == pytest.approx({"a": 1, "b": 3}, rel=1e-3)
    assert model.delay == {"a": 1, "b": delay + 1}


@pytest.mark.parametrize("dt", [1, None])
def test_slow_cascade_behind_a_fast_path_is_not_missed(dt):
    rates = np.r_[0.5, np.full(30, 30 / 40_000)]

    def compute_rates(t, x, u):
        return rates * (np.r_[u, u, x[1:-1]] - x)

    simulator = ds.Simulator.from_ode(
        compute_rates, initial=np.zeros(31), inputs=["u"], outputs=["y"], observe=lambda t, x, u: x[0] + x[-1]
    )
    assert ds.reduce(simulator, dt=dt, max_order=2).objection


def test_simulator_with_finite_forcing_is_still_reduced():
    def simulate(record):
        return filter_store(record["u"], 0.5) + np.zeros(10_000)[: len(record)]

    ranking = ds.reduce(simulate, inputs=["u"], outputs=["y"], dt=1)
    assert ranking.best.gain == pytest.approx(1)
    assert "followed for a time of 4096" in str(ranking)


def test_late_path_of_a_stochastic_simulator_is_not_missed():
    def simulate(record, rng):
        return filter_store(record["u"], 0.5) + filter_store(record["u"], 0.5, 1500) + rng.normal(0, 0.01, len(record))

    replicator = Replicator(ds.Simulator(simulate, inputs=["u"], outputs=["y"], dt=1), None, np.inf, 0)
    assert Campaign(replicator, Design({"u": 1.0}, {}, False, {}), None, {}, 0).response >= 1400


@pytest.mark.parametrize("dt", [None, 1])
@pytest.mark.parametrize("delay", [9000, 77_777.5])
def test_fast_store_behind_a_long_continuous_delay_is_resolved(delay, dt):
    model = ds.reduce(ds.TransferFunction([1], [4, 1], delay=delay, continuous=True), dt=dt).best
    step = pd.DataFrame({"u": 1.0}, np.arange(delay + 50))
    np.testing.assert_allclose(
        model.simulate(step)["y"], -np.expm1(-(step.index - delay).to_numpy().clip(0) / 4), atol=0.01
    )


def test_slow_mode_is_validated_beside_a_much_faster_one():
    times = np.array([1e-3, 1e4])
    simulator = ds.Simulator.from_ode(
        lambda t, x, u: (u - x) / times,
        initial=np.zeros(2),
        inputs=["u"],
        outputs=["y"],
        observe=lambda t, x, u: x.sum(),
    )
    assert ds.reduce(simulator).best.gain == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize("kind", ["matrices", "linear", "nonlinear"])
def test_recorded_spin_up_reaches_the_operating_point(kind):
    system = ds.Simulator.from_ode(
        lambda t, x, u: (4 * u / (3 + u) if kind == "nonlinear" else 2 * u / 3) - 0.5 * x,
        initial={"y": 0},
        inputs=["u"],
    )
    if kind == "matrices":
        system = ds.Simulator(([[-0.5]], [[2 / 3]], [[1]]), inputs=["u"], outputs=["y"])
    settings = ds.reduce(
        system, baseline={"u": 3}, amplitude=2.5, dt=None if kind == "matrices" else 1
    ).best.fit.settings
    assert system.simulate(pd.DataFrame(settings["baseline"], [0, settings["spin_up"]]))["y"].iloc[-1] == pytest.approx(
        4, rel=1e-4
    )
