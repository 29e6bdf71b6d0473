"""A small positive state keeps its relative accuracy and its sign."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.stats import poisson

import dynsift as ds
from dynsift.core.engine import _simulation

SIRS = {"S": "0.0005*(1 - S - I) - b*S*I", "I": "b*S*I - 0.2*I"}


def make_record(times, **columns):
    return pd.DataFrame(columns, index=np.asarray(times, float))


def solve_sirs_in_logarithms(times):
    def compute_derivatives(_time, state):
        return [0.0005 * (1 - state[0] - np.exp(state[1])) - 0.6 * state[0] * np.exp(state[1]), 0.6 * state[0] - 0.2]

    start = [0.99, np.log(0.01)]
    solution = solve_ivp(compute_derivatives, times[[0, -1]], start, t_eval=times, rtol=1e-11, atol=1e-11)
    return solution.y[0], np.exp(solution.y[1])


def test_state_keeps_its_relative_accuracy_in_a_deep_trough():
    times = np.arange(0, 4000.0, 30)
    model = ds.Model(SIRS, parameters={"b": 0.6}, initial={"S": 0.99, "I": 0.01})
    np.testing.assert_allclose(model.simulate(make_record(times))["I"], solve_sirs_in_logarithms(times)[1], rtol=1e-4)


def test_bounded_model_has_no_failed_members():
    model = ds.Model(SIRS, parameters={"b": 0.6}, initial={"S": 0.99, "I": 0.01})
    assert ds.ensemble(model, make_record(range(0, 4000, 30)), size=200, parameters={"b": (0.55, 0.65)}).failed == 0


def test_fit_follows_a_hidden_state_through_its_troughs():
    times = np.arange(0, 4000.0, 30)
    record = make_record(times, S=solve_sirs_in_logarithms(times)[0])
    model = ds.fit(SIRS, record, hidden=["I"], initial={"S": 0.99, "I": 0.01})
    assert model.parameters["b"] == pytest.approx(0.6, rel=1e-4)


def test_decay_is_relatively_accurate_until_it_underflows():
    times = np.array([0, 1, 100, 600, 5000, 1e6])
    run = ds.Model({"x": "-x"}, initial={"x": 1}).simulate(make_record(times))["x"].to_numpy()
    np.testing.assert_allclose(run, np.exp(-times), rtol=1e-4, atol=1e-280)
    assert run.min() >= 0


def test_invasion_from_zero_arrives_on_time():
    model = ds.Model({"x": "1e-30 + x"}, initial={"x": 0})
    assert model.simulate(make_record([0, 70]))["x"][70] == pytest.approx(1e-30 * np.exp(70), rel=1e-5)


def test_chain_of_empty_compartments_matches_the_poisson_distribution():
    equations = {"x0": "-x0"} | {f"x{k}": f"x{k - 1} - x{k}" for k in range(1, 20)}
    model = ds.Model(equations, initial=dict.fromkeys(equations, 0) | {"x0": 1})
    run = model.simulate(make_record([0, 1, 100]))
    np.testing.assert_allclose(run[1:], poisson.pmf(np.arange(20), [[1], [100]]), rtol=1e-5)


def test_empty_tank_is_not_negative():
    run = ds.Model({"h": "-0.5*sqrt(h)"}, initial={"h": 9}).simulate(make_record([0, 5, 13, 50]))
    assert run["h"].tolist() == [9, pytest.approx(3.0625), 0, 0]


@pytest.mark.parametrize("damping", [0.3, 5, 1e5])
def test_rounding_noise_at_an_equilibrium_does_not_stall_the_solver(damping):
    model = ds.Model({"x": "v", "v": f"1e6/3 - x/0.7 - {damping}*v - 1e-9*abs(v)"}, initial={"x": 0, "v": 0})
    final = model.simulate(make_record([0, 1e7])).iloc[-1]
    assert final.tolist() == pytest.approx([0.7e6 / 3, 0], rel=1e-8, abs=1e-6)


def test_fast_store_decays_accurately_in_every_dry_spell_without_many_steps(monkeypatch):
    monkeypatch.setattr(_simulation, "_MAX_STEPS", 3000)
    monkeypatch.setattr(_simulation, "_MAX_STEPS_PER_ROW", 0)
    model = ds.Model({"x": "500*(u - x)"}, initial={"x": 0}, interpolation="hold")
    run = model.simulate(make_record(range(201), u=1.0 - np.arange(201) % 2))["x"]
    np.testing.assert_allclose(run.iloc[2::2], np.exp(-500), rtol=1e-6)


@pytest.mark.parametrize("initial", [0, 5])
def test_store_reaches_its_equilibrium_at_any_stiffness(initial):
    record = pd.DataFrame({"u": [2.27, 0, 0.5, 0.5]})
    for rate in np.geomspace(1e3, 1e18, 151):
        model = ds.Model({"x": "u - k*x"}, parameters={"k": rate}, initial={"x": initial}, interpolation="hold")
        assert (rate * model.simulate(record)["x"][1:]).tolist() == pytest.approx([2.27, 0, 0.5], abs=1e-4), rate


@pytest.mark.parametrize("seed", range(3))
def test_stiff_second_order_loss_follows_its_closed_form(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        (a, b), span = 10 ** rng.uniform(1, 7, 2), 10 ** rng.uniform(0, 3)
        inflow = rng.exponential(size=12) * (rng.random(12) < 0.6)
        equations, expected = {"x": "u - a*x**2", "y": "a*x**2 - b*y"}, [1000.0]
        model = ds.Model(equations, parameters={"a": a, "b": b}, initial={"x": 1000, "y": 0}, interpolation="hold")
        for u in inflow[:-1]:
            x, level = expected[-1], np.sqrt(u / a)
            slope = np.tanh(a * level * span)
            expected.append(level * (x + level * slope) / (level + x * slope) if u else x / (1 + a * x * span))
        simulated = model.simulate(pd.DataFrame({"u": inflow}, span * np.arange(12)))["x"]
        assert simulated.tolist() == pytest.approx(expected, rel=1e-4, abs=0)
