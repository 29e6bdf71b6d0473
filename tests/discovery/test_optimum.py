"""With defaults, an estimate is limited only by its stated range."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq, least_squares

import dynsift as ds

ARRHENIUS = {"A": "-k0*exp(-Ea/(8.314*T))*A"}
LOGISTIC = {"s": "r*s*(1 - s/K)"}


def make_batches(k0=1e9, energy=62_000, temperatures=(300, 310, 320, 330), duration=60.0, seed=0):
    rng, times = np.random.default_rng(seed), np.linspace(0, duration, 13)
    return [
        pd.DataFrame(
            {"A": np.exp(-k0 * np.exp(-energy / (8.314 * kelvin)) * times) + rng.normal(0, 0.01, 13), "T": kelvin},
            times,
        )
        for kelvin in temperatures
    ]


def make_growth_curve(inoculum, rows=40, seed=0):
    times = np.arange(float(rows))
    signal = 1 / (1 + (1 / inoculum - 1) * np.exp(-0.8 * times))
    return pd.DataFrame({"s": signal + np.random.default_rng(seed).normal(0, 0.004, rows)}, times)


def assert_covers(model, truth):
    """Each parameter has a standard error, and is within 3.5 of them from the truth on a logarithmic scale."""
    for name, expected in truth.items():
        value, error = model.parameters[name], model.standard_errors[name]
        assert abs(np.log(value / expected)) < 3.5 * error / abs(value) < np.inf, name


def test_parameter_far_from_its_dimensional_scale_is_reached():
    assert ds.fit(ARRHENIUS, make_batches()).parameters["Ea"] == pytest.approx(62_000, rel=0.05)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("formula", "ranges", "k0", "energy"),
    [
        ("-k0*exp(-Ea/(8.314*T))*A", {}, 3.1e98, 6.28e5),
        ("-k0*exp(-Ea/(8.314*T))*A", {"k0": [1, 1e20]}, 1e13, 1e5),
        ("-1e25*exp(-Ea/(8.314*T))*A", {}, 1e25, 1.6e5),
        ("-k0*exp(-Ea/R/T)*A**n", {"R": 8.314}, 1e13, 1e5),
    ],
)
def test_activation_energy_is_reached(formula, ranges, k0, energy, seed):
    duration = 2 / (k0 * np.exp(-energy / (8.314 * 323)))
    batches = make_batches(k0, energy, (320, 322, 324, 326), duration, seed)
    assert_covers(ds.fit({"A": formula}, batches, parameters=ranges), {"Ea": energy})


@pytest.mark.parametrize(
    ("formula", "x", "truth"),
    [
        ("a*exp(b*x)", np.arange(1970.0, 2020), {"a": 1e-60, "b": 0.07}),
        ("a*q**x", np.arange(1970.0, 2020), {"a": 1e-58, "q": 1.07}),
        ("a*exp(b/(x - c))", np.linspace(800, 1500, 25), {"a": 1e-3, "b": 1e4, "c": 500}),
        ("a*(exp(x/v) - 1)", np.linspace(0.5, 0.75, 30), {"a": 1e-14, "v": 0.026}),
        ("K/(1 + a*exp(-b*x))", np.arange(1900.0, 2020, 3), {"K": 300, "a": 1e51, "b": 0.06}),
        ("v*x**n/(K**n + x**n)", np.geomspace(1e-14, 1e-2, 30), {"v": 5, "n": 0.6, "K": 1e-12}),
        ("v*K*x/(1 + K*x)", np.geomspace(1e-12, 1, 30), {"v": 5, "K": 1e10}),
        ("1 + a*max(x - m, 0)", np.linspace(-25, -5, 30), {"a": 3, "m": -14}),
        ("a/(1 + exp((m - x)/w))", np.linspace(-80, -20, 30), {"a": 3, "m": -45, "w": 5}),
    ],
)
def test_static_law_is_reached(formula, x, truth):
    record = pd.DataFrame({"x": x}).rename_axis("row")
    signal = eval(formula, {"exp": np.exp, "max": np.maximum, "x": x, **truth})
    record["y"] = signal * np.random.default_rng(0).lognormal(0, 0.02, len(x))
    assert_covers(ds.fit({"y": formula}, record, kind="static"), truth)


def test_narrow_valley_is_followed_to_the_certified_values():
    """MGH10 of the NIST Statistical Reference Datasets (Meyer 1970)."""
    y = [34780, 28610, 23650, 19630, 16370, 13720, 11540, 9744, 8261, 7030, 6005, 5147, 4427, 3820, 3307, 2872]
    record = pd.DataFrame({"x": np.arange(50, 126, 5), "y": y}).rename_axis("row")
    model = ds.fit({"y": "a*exp(b/(x + c))"}, record, kind="static", errors="additive")
    assert model.parameters == pytest.approx({"a": 5.6096364710e-03, "b": 6.1813463463e03, "c": 3.4522363462e02}, 1e-4)
    assert model.standard_errors["b"] == pytest.approx(2.3309021107e01, rel=0.01)


def test_initial_value_far_below_the_noise_is_reached():
    assert ds.fit(LOGISTIC, make_growth_curve(1e-9)).parameters["r"] == pytest.approx(0.8, rel=0.05)


@pytest.mark.parametrize("floor", [-np.inf, 0.0], ids=["signed", "censored"])
def test_tiny_inoculum_is_an_estimate_and_not_a_bound(floor):
    model = ds.fit(LOGISTIC, make_growth_curve(1e-20, 90).clip(lower=floor))
    assert_covers(model, {"r": 0.8, "K": 1})
    assert abs(np.log(model.initial["s"] / 1e-20)) < 2
    assert np.isfinite(model.standard_errors["s(0)"])
    assert (model.draw(200)["s(0)"] > 0).all()


def test_tiny_rate_constant_is_reached(planted):
    record = planted(lambda t, x: (1e-11 + 0.8 * x) * (1 - x), {"B": 0}, np.linspace(0, 45, 50), atol=1e-24)
    record += np.random.default_rng(0).normal(0, 0.005, record.shape)
    assert_covers(ds.fit({"B": "(k1 + k2*B)*(1 - B)"}, record, initial={"B": 0}), {"k1": 1e-11, "k2": 0.8})


def test_epidemic_from_one_case_in_a_billion(planted):
    def compute_rates(t, x):
        return [-0.8 * x[0] * x[2], 0.8 * x[0] * x[2] - 0.3 * x[1], 0.3 * x[1] - 0.2 * x[2]]

    record = planted(compute_rates, {"S": 1, "E": 0, "I": 1e-9}, np.arange(0, 160, 2), atol=1e-22)[["I"]]
    record += np.random.default_rng(0).normal(0, 0.003, record.shape)
    equations = {"S": "-b*S*I", "E": "b*S*I - 0.3*E", "I": "0.3*E - g*I"}
    assert_covers(ds.fit(equations, record, hidden=["S", "E"], initial={"S": 1}), {"b": 0.8, "g": 0.2})


def test_discover_reaches_an_activation_energy():
    rate = {"args": ["T"], "constant": "k", "linear": "k*T", "arrhenius": "k0*exp(-Ea/(8.314*T))"}
    best = ds.discover(make_batches(), ds.Space({"A": "-rate(T)*A"}, process={"rate": rate})).best
    assert_covers(best, {"Ea": 62_000})


def test_discover_reaches_a_tiny_inoculum():
    best = ds.discover(make_growth_curve(1e-9), "population").best
    assert best.forms == {"s.growth": "logistic"}
    assert_covers(best, {"r": 0.8})


def test_discover_lets_a_hidden_velocity_start_negative(planted):
    record = planted(lambda t, x: [x[1], -4 * (x[0] - 3) - 0.1 * x[1]], {"x": 4, "v": -1}, np.linspace(0, 20, 100))
    parameters = {"k": [], "rest": [], "c": []}
    space = ds.Space({"x": "v", "v": "-k*(x - rest) - maybe(c*v)"}, parameters=parameters, hidden=["v"])
    assert ds.discover(record[["x"]], space).best.initial == pytest.approx({"x": 4, "v": -1}, rel=1e-4)


def test_profile_follows_a_prefactor_over_many_orders_of_magnitude():
    batches = make_batches(temperatures=(314.9, 315, 315.1))
    table = pd.concat(batches)
    times, kelvin, observed = table.index.to_numpy(), table["T"].to_numpy(), table["A"].to_numpy()

    def compute_deviance(log_k0):
        def compute_residuals(unknowns):
            log_rate = log_k0 + (unknowns[0] - log_k0) * 315 / kelvin
            return np.repeat(unknowns[1:], 13) * np.exp(-np.exp(log_rate) * times) - observed

        return (len(times) - 5) * np.log(least_squares(compute_residuals, [-3, 1, 1, 1]).cost)

    model = ds.fit(ARRHENIUS, batches, errors="additive")
    best = np.log(model.parameters["k0"])
    expected = brentq(lambda x: compute_deviance(x) - compute_deviance(best) - 1.96**2, best, best + 200)
    assert expected - best > 20
    assert np.log(ds.profile(model, ["k0"]).table.loc["k0", "high"]) == pytest.approx(expected, rel=0.02)


def test_profile_brackets_a_tiny_inoculum():
    row = ds.profile(ds.fit(LOGISTIC, make_growth_curve(1e-9)), ["s(0)"]).table.loc["s(0)"]
    assert 3e-10 < row["low"] < 1e-9 < row["high"] < 3e-9


@pytest.mark.parametrize(
    ("formula", "signal"),
    [
        ("s - k*N", lambda t: 2 * np.exp(-0.3 * t)),
        ("-v*N/(h + N)", lambda t: 2 - 0.1 * t),
        ("r*N*(1 - (N/K)**q)", lambda t: 2 * np.exp(0.2 * t)),
        ("r*N*log(K/N)", lambda t: 2 * np.exp(0.3 * t)),
    ],
)
def test_undetermined_parameter_does_not_ruin_the_bands(formula, signal):
    times = np.linspace(0, 10, 30)
    record = pd.DataFrame({"N": signal(times) * np.random.default_rng(0).lognormal(0, 0.05, 30)}, times)
    model = ds.fit({"N": formula}, record)
    assert any("not determined" in note for note in model.notes)
    runs = model.bands(size=200, noise=False).members[:, :, 0]
    # Two or three estimates from 30 samples leave the ends of the curve uncertain by about a third of the noise.
    assert 0.02 < np.quantile(np.abs(np.log(runs / signal(times))).max(axis=1), 0.95) < 0.15


def test_known_initial_values_apply_at_the_given_origin(tmp_path):
    times = np.arange(5, 241, 15.0)
    signal = 10 * 0.02 / (0.008 - 0.02) * (np.exp(-0.02 * times) - np.exp(-0.008 * times))
    record = pd.DataFrame({"B": signal + np.random.default_rng(0).normal(0, 0.05, len(times))}, times)
    equations, task = {"A": "-k1*A", "B": "k1*A - k2*B"}, {"hidden": ["A"], "initial": {"A": 10, "B": 0}}
    model = ds.fit(equations, record, origin=0, **task)
    ds.save(model, tmp_path / "model.json")
    space = ds.Space(equations, parameters={"k1": [], "k2": []}, **task)
    for result in (
        model,
        ds.load(tmp_path / "model.json"),
        ds.fit(model, record),
        ds.discover(record, space, origin=0).best,
    ):
        assert result.parameters["k1"] == pytest.approx(0.02, rel=0.03)
        np.testing.assert_allclose(result.fitted["B"], signal, atol=0.06)
