"""A risk counts every member, is of the state and not of its observation, and does not depend on the rows."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dynsift as ds
from dynsift.validation.ensembles import _environment, _result

GROWTH = ds.Model({"N": "r*N"}, parameters={"r": 0.0}, initial={"N": 1})
# x = 1/(1 - a*t)
SINGULAR = ds.Model({"x": "a*x**2"}, parameters={"a": 0.1}, initial={"x": 1})


def make_rows(row_count, duration=10.0):
    return pd.DataFrame(index=np.linspace(0, duration, row_count))


def test_probability_counts_members_that_diverge_past_the_threshold():
    result = ds.ensemble(SINGULAR, make_rows(21), parameters={"a": (0, 0.2)})
    assert result.probability(above=20, ever=True).iloc[-1] == pytest.approx(0.525, abs=0.003)
    assert result.probability(above=20).iloc[-1] == pytest.approx(0.525, abs=0.003)
    assert result.probability(below=2).iloc[-1] == pytest.approx(0.25, abs=0.003)
    assert result.crossing_times(above=20).count() == pytest.approx(525, abs=3)


def test_divergence_downwards_counts_as_extinction():
    result = ds.ensemble(SINGULAR, make_rows(3), parameters={"a": (-0.2, 0)}, initial={"x": -1})
    assert result.extinction(below=-20)["risk"] == pytest.approx(0.525, abs=0.003)
    assert result.probability(above=0, ever=True).iloc[-1] == 0


@pytest.mark.parametrize("numbers_held", [10**6, 11 * 500])
def test_later_divergence_leaves_earlier_rows_unbiased(numbers_held, monkeypatch):
    monkeypatch.setattr(_result, "NUMBERS_HELD", numbers_held)
    result = ds.ensemble(SINGULAR, make_rows(11), parameters={"a": (0, 0.2)}, size=2000)
    quantiles = result.quantiles([0.25, 0.75])["x"]
    assert quantiles.loc[4].tolist() == pytest.approx([1 / 0.8, 1 / 0.4], rel=0.01)
    assert quantiles.loc[10].tolist() == pytest.approx([2, np.inf], rel=0.01)
    assert result.mean.loc[2, "x"] == pytest.approx(-np.log(0.6) / 0.4, rel=1e-3)
    assert result.probability(above=20).iloc[-1] == pytest.approx(0.525, abs=0.003)


def test_bands_count_members_that_diverge():
    bands = SINGULAR.simulate_batch(make_rows(11), pd.DataFrame({"a": np.linspace(0, 0.2, 101)}))
    quantiles = bands.quantiles([0.25, 0.75])["x"]
    assert [*quantiles.loc[4], *quantiles.loc[10]] == pytest.approx([1 / 0.8, 1 / 0.4, 2, np.inf])


def test_failed_members_are_counted_when_all_diverge():
    model = ds.Model({"N": "r*N**2"}, parameters={"r": 0.1}, initial={"N": 1})
    result = ds.ensemble(model, pd.DataFrame(index=range(30)), size=100, parameters={"r": (0.101, 0.11)})
    assert result.failed == len(result.failures) == 100
    assert result.probability(above=1e6).iloc[-1] == 1
    assert "100 members blew up" in str(result) and result.plot() and result.sources.isna().all(axis=None)
    with pytest.raises(ds.SimulationError, match="A run blew up"):
        ds.sensitivity(model, pd.DataFrame(index=range(30)), parameters={"r": (0.101, 0.11)}, size=8)


def test_sensitivity_of_a_threshold_counts_runs_that_diverge():
    model = ds.Model({"x": "a*x**2 + 0*b"}, parameters={"a": 0.1, "b": 1}, initial={"x": 1})
    ranges = {"a": (0, 0.2), "b": (0, 1)}
    table = ds.sensitivity(model, make_rows(3), parameters=ranges, summary=lambda x: x[:, -1] > 20, size=128).table
    assert table["total"].tolist() == pytest.approx([1, 0], abs=0.1)


def test_member_that_becomes_undefined_stays_past_the_threshold():
    model = ds.Model({"x": "a + 1e-9*log(5 - a*t)"}, parameters={"a": 1}, initial={"x": 0})
    result = ds.ensemble(model, make_rows(11), parameters={"a": (0, 1)}, size=200)
    assert result.probability(above=3).iloc[-1] == pytest.approx(0.7, abs=0.01)
    assert result.probability(above=6, ever=True).iloc[-1] == 0


@pytest.mark.parametrize("options", [{"environment": {"a": 1e-6}}, {"demographic": 1e6}])
def test_members_that_diverge_in_a_stochastic_run_are_counted(options):
    result = ds.ensemble(SINGULAR, make_rows(3), parameters={"a": (0, 0.2)}, size=200, **options)
    assert result.probability(above=20).iloc[-1] == pytest.approx(0.525, abs=0.01)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (ds.Model({"N": "(b - d)*N"}, parameters={"b": 2, "d": 1}, initial={"N": 1}), 0.5),
        (ds.Model({"N": "2*N"}, initial={"N": 1}, kind="difference", dt=1), 0.2032),  # q = exp(2*(q - 1))
    ],
)
def test_populations_that_grow_without_bound_are_survivors(model, expected):
    result = ds.ensemble(model, make_rows(2, 60), demographic=True, size=600)
    assert result.failed == 0
    assert result.extinction()["risk"] == pytest.approx(expected, abs=0.05)


def test_extinction_ignores_observation_noise():
    record = pd.DataFrame({"N": 20 * np.random.default_rng(0).lognormal(0, 0.5, 60)})
    result = ds.ensemble(ds.fit({"N": "0*N"}, record, errors="proportional"), pd.DataFrame(index=range(60, 160)))
    assert result.members.min() < 5
    assert result.extinction(below=5)["risk"] == result.crossing_times(below=5).count() == 0


def test_environmental_noise_does_not_depend_on_row_spacing():
    finals = [
        ds.ensemble(GROWTH, make_rows(count), environment={"r": 0.1}).members[:, -1, 0] for count in (2, 11, 1001)
    ]
    assert np.log(finals[0]).std() == pytest.approx(0.1 * 10**0.5, rel=0.05)
    np.testing.assert_allclose(finals[1:], [finals[0]] * 2, rtol=1e-4)


@pytest.mark.parametrize("row_count", [2, 38])
def test_correlated_noise_has_the_variance_of_an_integrated_ornstein_uhlenbeck_process(row_count):
    result = ds.ensemble(GROWTH, make_rows(row_count), environment={"r": 0.1}, correlation_time=2, size=2000)
    assert np.log(result.members[:, -1]).var() == pytest.approx(0.01 * 2 * 4 * (5 - 1 + np.exp(-5)), rel=0.08)


@pytest.mark.parametrize(("correlation_time", "variance_rate"), [(0, 1), (5, 10)])
def test_merged_draws_keep_the_variance(correlation_time, variance_rate, monkeypatch):
    monkeypatch.setattr(_environment, "_MAX_DRAWS", 50)
    noise = {"environment": {"r": stats.norm(1e-4, 0.002)}, "correlation_time": correlation_time}
    logs = np.log(ds.ensemble(GROWTH, make_rows(2, 1e4), size=2000, **noise).members[:, -1])
    assert (logs.mean(), logs.var()) == pytest.approx((1, 4e-2 * variance_rate), rel=0.08)


@pytest.mark.parametrize("options", [{}, {"environment": {"w": 1e-6}}])
def test_crossing_between_rows_is_found(options):
    model = ds.Model({"x": "a*cos(w*t)"}, parameters={"a": 1, "w": 1}, initial={"x": 0})  # x = a*sin(t)
    result = ds.ensemble(model, make_rows(3, 2 * np.pi), parameters={"a": (0, 1)}, size=200, **options)
    assert result.probability(above=0.7, ever=True).tolist() == pytest.approx([0, 0.3, 0.3], abs=0.01)
    assert result.probability(below=-0.7, ever=True).tolist() == pytest.approx([0, 0, 0.3], abs=0.01)


def test_crossing_between_the_rows_of_a_difference_equation_is_found():
    model = ds.Model({"x": "-x"}, initial={"x": 1}, kind="difference", dt=1)
    assert ds.ensemble(model, make_rows(2), size=2).extinction()["risk"] == 1


def test_demographic_crossing_between_rows_is_the_gamblers_ruin():
    model = ds.Model({"N": "(b - d)*N"}, parameters={"b": 1, "d": 1}, initial={"N": 2})
    result = ds.ensemble(model, make_rows(2, 30), demographic=True, size=1500)
    assert result.probability(above=8, ever=True).iloc[-1] == pytest.approx(2 / 8, abs=0.035)


def test_seasonal_event_rate_does_not_depend_on_row_spacing():
    model = ds.Model({"N": "-m*max(sin(2*pi*t), 0)*N"}, parameters={"m": 0.4}, initial={"N": 1})
    risk = ds.ensemble(model, make_rows(2, 8), demographic=True).extinction()["risk"]
    assert risk == pytest.approx(1 - np.exp(-0.4 * 8 / np.pi), abs=0.04)


def test_chain_from_daily_rain_refuses_monthly_rows():
    rain = pd.Series(np.tile([0, 0, 3, 1.0], 10), pd.date_range("2020", periods=40))
    months = pd.DataFrame(index=pd.date_range("2021", periods=5, freq="MS"))
    with pytest.raises(ValueError, match=r"rows 1 days .* apart"):
        ds.ensemble(ds.Model({"V": "P - V"}, initial={"V": 0}), months, drivers={"P": ds.MarkovChain.wet_and_dry(rain)})


def test_tipping_probability_counts_members_with_no_equilibrium():
    """The fold is at load = -c, and above it there is no equilibrium."""
    model = ds.Model({"x": "load + c + x**2"}, parameters={"c": -0.5}, initial={"x": -1})
    spread = ds.tipping(model, "load", (0, 1), parameters={"c": (-2, 1)}, size=60).uncertainty
    assert (spread.probability, spread.failed / 60, len(spread.members)) == pytest.approx((1 / 3, 1 / 3, 60), abs=0.04)


def return_infinity(record, a):
    times = record.index.to_numpy()
    return np.where(a * times < 1, 1 / np.maximum(1 - a * times, 1e-12), np.inf)


@pytest.mark.parametrize(
    "simulator",
    [
        ds.Simulator(return_infinity, inputs=[], outputs=["x"]),
        ds.Simulator.from_ode(lambda t, x, a: a * x**2, initial={"x": 1}),
    ],
)
def test_members_of_a_simulator_that_diverge_are_counted(simulator):
    result = ds.ensemble(simulator, make_rows(3), parameters={"a": (0, 0.2)}, size=4)
    assert result.failed == 2 and result.quantiles([0.9]).iloc[-1].item() == np.inf
    assert result.probability(above=1e9).iloc[-1] == 0.5


def test_member_of_a_simulator_that_raises_counts_up_to_its_failure():
    def simulate_growth(record, r):
        return [math.exp(r * time) for time in record.index]  # overflows beyond r*time = 709

    simulator = ds.Simulator(simulate_growth, inputs=[], outputs=["N"])
    result = ds.ensemble(simulator, make_rows(11), parameters={"r": (-100, 100)}, size=200)
    assert result.failed == pytest.approx(29, abs=1) and "math range error" in str(result)
    assert result.probability(above=1).iloc[-1] == 0.5


def test_simulator_that_diverges_just_before_the_last_row_raises():
    with pytest.raises(ds.SimulationError, match="between times 5 and 10"), np.errstate(over="ignore"):
        ds.Simulator.from_ode(lambda t, x: 0.15 * x**2, initial={"x": 1}).simulate(make_rows(3))


def test_noise_starts_after_the_history_of_a_delay():
    truth = ds.Model({"x": "1 - k*lag(x, 2)"}, parameters={"k": 0.6}, initial={"x": 0.5})
    expected = truth.simulate(pd.DataFrame(index=range(25)))
    model = ds.fit({"x": "1 - k*lag(x, 2)"}, expected[:20])
    future = pd.DataFrame(index=range(20, 25))
    quiet, noisy = (
        ds.ensemble(model, future, environment={"k": std}, size=200, vary=[], noise=False) for std in (1e-9, 0.1)
    )
    np.testing.assert_allclose(quiet.mean, expected[20:], rtol=1e-3)
    # In one unit of time, the noise in k is multiplied by the mean of x two units earlier.
    assert noisy.std.iloc[0, 0] == pytest.approx(0.1 * expected["x"][17:19].mean(), rel=0.15)
