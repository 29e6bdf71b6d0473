"""`reduce` beyond linear models of deterministic simulators."""

import numpy as np
import pandas as pd
import pytest

import dynsift as ds


def driven(rhs, initial, output):
    return ds.Simulator.from_ode(rhs, initial=initial, inputs=["u"], outputs=[output])


def births(record, initial, rng, capacity=500):
    counts = [int(initial["N"])]
    for _ in range(len(record) - 1):
        now = counts[-1]
        counts.append(now + rng.poisson(0.15 * now) - rng.binomial(now, 0.15 * now / capacity))
    return counts


def test_an_input_nonlinearity_comes_before_equations():
    simulator = driven(lambda t, x, u: [u[0] / (2 + u[0]) - 0.5 * x[0]], {"y": 0}, "y")
    best = ds.reduce(simulator, baseline={"u": 3}, amplitude=2.5, dt=1).best
    assert best.order == (1, 1, 1)
    assert best.simulate(pd.DataFrame({"u": np.full(60, 1.0)}))["y"].iloc[-1] == pytest.approx(2 / 3, rel=1e-3)


def test_a_tank_gets_its_own_equation_unless_that_is_declined():
    tank, options = driven(lambda t, x, u: [u[0] - 0.3 * x[0] ** 0.5], {"h": 10}, "h"), {"baseline": {"u": 3}}
    best = ds.reduce(tank, amplitude=2, dt=10, **options).best
    assert float(best.numeric_equations["h"].subs({"h": 400, "u": 1})) == pytest.approx(-5, rel=1e-4)
    assert ds.reduce(tank, amplitude=2, dt=10, nonlinear=False, **options).objection


def test_a_hidden_store_is_added_where_one_state_will_not_do():
    def lake(t, x, u):
        return [u[0] - 0.5 * x[0] - 0.004 * x[0] ** 2 + 0.05 * x[1], 0.3 * x[0] - 0.08 * x[1]]

    simulator = driven(lake, {"tp": 10, "sediment": 0}, "tp")
    best = ds.reduce(simulator, baseline={"u": 120}, amplitude=110, dt=1, tolerance=1e-4).best
    assert best.states == ("tp", "store")
    record = pd.DataFrame({"u": np.r_[np.full(400, 120), 120 + 100 * np.sin(np.arange(200) / 9)]})
    assert ds.skill(simulator.simulate(record)[400:], best.simulate(record)[400:])["r2"]["tp"] > 0.9999


def test_a_simulator_with_no_input_is_started_elsewhere():
    def stages(t, x):
        return [30 * x[1] - 60 * x[0], x[0] - 0.001 * x[1] ** 2]

    ranking = ds.reduce(ds.Simulator.from_ode(stages, initial={"eggs": 50, "N": 100}, outputs=["N"]))
    assert ranking.best.structure.lines == ["dN/dt = c1*N + c2*N**2"]
    assert list(ranking.best.parameters.values()) == pytest.approx([0.5, -0.001], rel=0.03)


def test_replicates_are_averaged_and_their_noise_is_not_chased():
    simulator = ds.Simulator(births, inputs=[], outputs=["N"], dt=1)
    ranking = ds.reduce(simulator, starts={"N": [20, 900]})
    assert ranking.best.structure.lines == ["next N = c1*N + c2*N**2"]
    assert list(ranking.best.parameters.values()) == pytest.approx([1.15, -0.15 / 500], rel=0.05)
    assert "mean of" in str(ranking)
    assert str(ds.reduce(simulator, starts={"N": [20, 900]})) == str(ranking)


def test_noise_is_noticed_in_a_simulator_that_takes_no_seed():
    random = np.random.default_rng(0)

    def queue(record):
        counts = [0]
        for arrivals in record["u"].to_numpy()[:-1]:
            counts.append(random.binomial(counts[-1], 0.9) + random.poisson(arrivals))
        return counts

    best = ds.reduce(queue, inputs=["u"], outputs=["n"], baseline={"u": 50}, dt=1).best
    assert best.order == (1, 1, 1)
    assert best.gain == pytest.approx(10, rel=0.02)


def test_an_emulator_holds_at_a_setting_that_it_never_saw(tmp_path):
    def growth(t, x, rate=0.5, capacity=100):
        return rate * x * (1 - x / capacity)

    simulator = ds.Simulator.from_ode(growth, initial={"N": 20})
    ranking = ds.reduce(simulator, sweep={"rate": [0.3, 0.9], "capacity": [80, 300]})
    ds.save(ranking, tmp_path / "emulator.json")
    best, times = ds.load(tmp_path / "emulator.json").best, np.arange(15)
    run = best.simulate(pd.DataFrame({"rate": 0.41, "capacity": 222}, times), {"N": 11})
    np.testing.assert_allclose(run["N"], 222 / (1 + 211 / 11 * np.exp(-0.41 * times)), rtol=1e-3)
    assert len(best.parameters) == 2


def test_a_models_parameters_can_be_swept_beside_its_input():
    model = ds.Model({"h": "u - k*h**1.5"}, parameters={"k": 0.1}, initial={"h": 5})
    best = ds.reduce(model, baseline={"u": 3}, amplitude=2, sweep={"k": [0.05, 0.2]}).best
    assert best.simulate(pd.DataFrame({"u": 2, "k": 0.074}, [0, 200]))["h"][200] == pytest.approx(9, rel=2e-3)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, ValueError, "To vary its start"),
        ({"starts": {"N": []}}, ValueError, "finite range"),
        ({"starts": {"N": [9, 90]}, "order": 1}, ValueError, "deterministic simulator with an input"),
        ({"starts": {"N": [9, 90]}, "max_runs": 5}, ds.FitError, "max_runs"),
        ({"starts": {"N": [9, 90]}, "sweep": {"room": [1, 2]}}, ds.SimulationError, "room"),
    ],
)
def test_bad_requests_get_a_reason(options, error, message):
    with pytest.raises(error, match=message):
        ds.reduce(births, inputs=[], outputs=["N"], dt=1, **options)


def test_no_model_is_offered_for_pure_noise_or_endless_growth():
    with pytest.raises(ds.FitError, match="lost in its noise"):
        ds.reduce(lambda record, rng: rng.normal(size=len(record)), inputs=["u"], outputs=["y"], dt=1)
    growth = ds.Simulator.from_ode(lambda t, x: 0.1 * x, initial={"N": 1})
    with pytest.raises(ds.FitError, match="Give `duration`"):
        ds.reduce(growth)
    assert ds.reduce(growth, duration=20).best.parameters == pytest.approx({"c1": 0.1})
