"""Every verb and kind of model starts its runs by one rule."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import dynsift as ds

FUTURE = pd.DataFrame(index=range(1998, 2018))
OSCILLATOR = {"y": "v", "v": "-w*w*y"}


@pytest.fixture(scope="module")
def decline():
    counts = 10_000 * np.exp(-0.09 * np.arange(30)) * np.random.default_rng(0).lognormal(0, 0.1, 30)
    return ds.fit({"N": "-m*N"}, pd.DataFrame({"N": counts}, range(1968, 1998)))


def extrapolate_decline(decline, years):
    return decline.initial["N"] * np.exp(-decline.parameters["m"] * (np.asarray(years) - 1968))


@pytest.fixture(scope="module")
def stores():
    """Two stores far from equilibrium: the record, and its noise-free output."""
    rng = np.random.default_rng(0)
    rain = rng.exponential(size=700)
    flow = lfilter([0, 0.02], [1, -0.98], rain, zi=[6.0])[0] + lfilter([0, 0.5], [1, -0.6], rain)
    return pd.DataFrame({"rain": rain, "flow": flow + rng.normal(0, 0.02, 700)}), flow


@pytest.fixture(scope="module")
def transfer(stores):
    return ds.identify(stores[0][:400], output="flow", inputs=["rain"], order=(2, 2, 1), noise=(0, 0)).best


def test_appending_a_future_row_leaves_earlier_rows_unchanged():
    census = ds.example("us_census")
    model = ds.fit({"population": "r*population*(1 - population/K)"}, census, errors="additive")
    extended = model.simulate(census.reindex([*census.index, 2010]))
    assert extended["population"][2000] == pytest.approx(model.fitted["population"][2000], rel=1e-6)
    assert model.simulate(census[:5]).to_numpy() == pytest.approx(model.fitted[:5].to_numpy(), rel=1e-6)
    assert extended.attrs["start"] == "The run starts from the fitted initial state."


@pytest.mark.parametrize("options", [{}, {"demographic": True}, {"environment": {"m": 0.02}}])
def test_projection_continues_from_the_end_of_the_record(decline, options):
    result = ds.ensemble(decline, FUTURE, noise=False, **options)
    assert result.quantiles([0.5]).iloc[0, 0] == pytest.approx(672, rel=0.2)
    assert "the state that the fit reached" in str(result)


@pytest.mark.parametrize("years", [range(1998, 2018), [1997, 2000], [2030, 2050], [1980.5, 1990]])
def test_unobserved_times_lie_on_the_fitted_trajectory(decline, years):
    assert decline.simulate(pd.DataFrame(index=years))["N"].to_numpy() == pytest.approx(
        extrapolate_decline(decline, years)
    )


def test_bands_forecasts_and_plots_continue_too(decline):
    expected = extrapolate_decline(decline, 1998)
    assert decline.bands(FUTURE, size=200).quantiles([0.5]).iloc[0, 0] == pytest.approx(expected, rel=0.05)
    assert "the state that the fit reached" in repr(decline.bands(FUTURE, size=20))
    assert ds.forecast(decline, FUTURE).mean.iloc[0, 0] == pytest.approx(expected, rel=0.15)
    assert max(line.get_ydata().max(initial=0) for line in decline.plot(FUTURE).axes[0].lines[-1:]) < 1.01 * expected


def test_rules_apply_in_order(decline):
    following, later = FUTURE.assign(N=50.0), pd.DataFrame({"N": [50.0, 40.0]}, [2010, 2011])
    assert decline.simulate(following, {"N": 7})["N"].iloc[0] == 7
    assert decline.simulate(following)["N"].iloc[0] == pytest.approx(extrapolate_decline(decline, 1998))
    assert decline.simulate(later)["N"].iloc[0] == 50
    assert decline.simulate(pd.DataFrame(index=[0, 1]))["N"].iloc[0] == decline.initial["N"]


def test_state_that_is_not_given_follows_the_later_rules():
    times = np.arange(0, 10, 0.25)
    model = ds.fit(OSCILLATOR, pd.DataFrame({"y": np.sin(times + 0.5)}, times), hidden=["v"])
    first = model.simulate(pd.DataFrame(index=[10, 11]), {"y": 3}).iloc[0]
    assert first.tolist() == pytest.approx([3, np.cos(10.5)], abs=1e-4)


def test_one_training_experiment_alone_gets_its_own_fitted_start():
    rng, times = np.random.default_rng(0), np.arange(10.0)
    records = [pd.DataFrame({"x": x0 * np.exp(-0.3 * times) + rng.normal(0, 0.2, 10)}, times) for x0 in (5, 9)]
    model = ds.fit({"x": "-k*x"}, records)
    assert model.simulate(records[1]).to_numpy() == pytest.approx(model.fitted.loc[1].to_numpy())


def test_continued_delay_equation_keeps_its_history():
    truth = ds.Model({"x": "-a*lag(x, 1.2)"}, parameters={"a": 1.1}, initial={"x": 1})
    record = truth.simulate(pd.DataFrame(index=np.arange(0, 12, 0.25)))
    model = ds.fit(truth, record[:24])
    assert model.simulate(record.iloc[24:, :0]).to_numpy() == pytest.approx(record[24:].to_numpy(), abs=1e-3)


def test_warmup_estimates_hidden_states():
    model, times = ds.Model(OSCILLATOR, parameters={"w": 2}, hidden=["v"]), np.arange(0, 10, 0.1)
    record = pd.DataFrame({"y": np.where(times < 1.95, 3 * np.cos(2 * times + 1), 1e3)}, times)
    simulated = model.simulate(record, warmup=20)
    assert simulated["v"].to_numpy() == pytest.approx(-6 * np.sin(2 * times + 1), abs=1e-3)
    assert "first 20 rows" in simulated.attrs["start"]
    with pytest.raises(ValueError, match="Raise `warmup`"):
        model.simulate(record, warmup=1)


def test_rows_that_a_run_starts_from_are_not_scored():
    model = ds.Model({"x": "-x"})
    record = pd.DataFrame({"x": [100.0, 1.0, 1.0, 1.0]}, [0, 50, 60, 70])
    assert model.score(record).loc["x", "rmse"] == pytest.approx(1)
    assert model.score(record.assign(x=[100, 0, 2, 2]), warmup=2).loc["x", "rmse"] == pytest.approx(2)


def test_transfer_function_extends_and_continues_its_fit(stores, transfer):
    record, flow = stores
    whole = transfer.simulate(record)["flow"]
    assert whole[:400].to_numpy() == pytest.approx(transfer.fitted["flow"].to_numpy())
    assert transfer.simulate(record[400:])["flow"].to_numpy() == pytest.approx(whole[400:].to_numpy())
    assert whole.to_numpy() == pytest.approx(flow, abs=0.05)


def test_transfer_function_starts_from_observations_or_from_rest(stores, transfer):
    record, flow = stores
    assert transfer.simulate(record[450:])["flow"].iloc[0] == pytest.approx(record["flow"][450])
    assert transfer.simulate(record[450:], warmup=30)["flow"].to_numpy() == pytest.approx(flow[450:], abs=0.05)
    rest = transfer.operating_point
    assert transfer.simulate(pd.DataFrame({"rain": [rest["rain"]] * 5}))["flow"].to_numpy() == pytest.approx(
        rest["flow"]
    )


def test_time_in_a_seasonal_model_does_not_depend_on_the_first_date():
    model = ds.Model({"y": "cos(2*pi*t/365.25)"}, kind="static")
    record = pd.DataFrame(index=pd.date_range("2020-01-01", periods=400))
    assert model.simulate(record[180:])["y"].tolist() == model.simulate(record)["y"][180:].tolist()
    assert model.simulate(record)["y"].iloc[0] == pytest.approx(1, abs=1e-3)
    with pytest.raises(ValueError, match="origin="):
        ds.Model({"x": "t"}, initial={"x": 0}).simulate(record)


def test_initial_values_of_a_hand_made_model_apply_at_its_origin(tmp_path):
    ds.save(ds.Model({"x": "-0.1*x"}, initial={"x": 1}, origin=0), tmp_path / "model.json")
    simulated = ds.load(tmp_path / "model.json").simulate(pd.DataFrame(index=[5, 10]))
    assert simulated["x"].tolist() == pytest.approx(np.exp([-0.5, -1]))


def test_exported_module_applies_initial_values_at_the_origin():
    names = {}
    exec(ds.Model({"x": "u - 0.1*x"}, initial={"x": 1}, origin=2).to_python(), names)
    expected = 10 - 9 * np.exp([-0.3, -0.8])
    assert names["simulate"]([5, 10], {"u": [1, 1]})["x"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("is_fitted", [False, True])
def test_simplification_starts_as_its_original_does(is_fitted):
    model = ds.Model({"x": "u - k*x - c*x**2"}, parameters={"k": 0.02, "c": 1e-9}, initial={"x": 1})
    drivers = pd.DataFrame({"u": 2 + np.sin(np.arange(120) / 5)})
    if is_fitted:
        model = ds.fit(model, drivers.join(model.simulate(drivers))[:80], parameters={"c": 1e-9})
    ranking = ds.simplify(model, drivers[:80], tolerance=1e-4, holdout=drivers[80:])
    assert ranking.best.simulate(drivers[80:]).to_numpy() == pytest.approx(model.simulate(drivers[80:]), rel=1e-3)
    assert "**2" not in ranking.best.structure.lines[0]


def test_effective_input_continues_the_stores_of_a_nonlinearity():
    rng = np.random.default_rng(0)
    record = pd.DataFrame({"rain": rng.exponential(size=300), "demand": 2 + np.sin(np.arange(300) / 20)})
    wetness = lfilter([1], [1, -0.9], record["rain"])
    record["flow"] = lfilter([0.1], [1, -0.6], record["rain"] * wetness) + rng.normal(0, 0.05, 300)
    options = {"inputs": ["rain", "demand"], "nonlinearity": "soil_moisture", "order": (1, 1, 0)}
    model = ds.identify(record[:200], output="flow", **options).best
    assert model.effective_input(record[200:]).to_numpy() == pytest.approx(
        model.effective_input(record)[200:], rel=1e-6
    )
