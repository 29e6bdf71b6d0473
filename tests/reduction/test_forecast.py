import numpy as np
import pandas as pd
import pytest
import recursive
from scipy.signal import lfilter
from statsmodels.tsa.api import SARIMAX

import dynsift as ds
from dynsift.case_studies import cascade

KINDS = ["transfer function", "continuous", "input nonlinearity", "harmonic", "varying RIV", "varying ARX"]
KINDS += ["state-dependent", "noisy map", "ODE"]


@pytest.fixture(scope="module")
def cases():
    return {name: (getattr(model, "best", model), later) for name, model, later in recursive.forecast_cases(0)}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_beats_persistence_with_honest_intervals(cases, kind):
    forecast = ds.forecast(*cases[kind], lead=3)
    skill = forecast.skill([1, 3])
    assert (skill["skill"] > 0).all()
    assert skill["coverage"].between(0.9, 0.99).all()
    name = forecast.observed.columns[0]
    ends = forecast.quantiles([0.025, 0.975])[name]
    assert forecast.observed[name].between(*ends.T.to_numpy()).mean() == pytest.approx(
        skill["coverage"][name, 3], abs=0.025
    )
    assert "went on from the end of the training record" in str(forecast)


def test_intervals_cover_92_to_98_percent_over_seeds():
    assert pd.DataFrame(map(recursive.coverage, range(1, 4))).mean().between(0.92, 0.98).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_forecast_never_reads_the_rows_that_it_leads(cases, kind):
    model, later = cases[kind]
    later, spoilt = later.iloc[50:120], later.iloc[50:120].copy()
    spoilt.loc[spoilt.index[40:], list(model.outputs)] *= 1.5
    honest, other = (ds.forecast(model, record, lead=4).quantiles() for record in (later, spoilt))
    pd.testing.assert_frame_equal(honest.iloc[:44], other.iloc[:44])
    assert not honest.iloc[44].equals(other.iloc[44])


@pytest.mark.parametrize("lead", [0, 1, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_updating_one_sample_at_a_time_gives_the_same(cases, kind, lead):
    model, later = cases[kind]
    later = later.copy()
    later.loc[later.index[[-9, -8, -4]], list(model.outputs)] = np.nan
    first = forecast = ds.forecast(model, later.iloc[:-12], lead=lead)
    rows = []
    for time, sample in later.iloc[-12:].iterrows():
        rows.append((forecast := forecast.update(sample.dropna().to_dict(), time)).quantiles())
    whole = ds.forecast(model, later, lead=lead).quantiles().iloc[-12:]
    np.testing.assert_allclose(pd.concat(rows), whole, rtol=1e-6)
    np.testing.assert_allclose(first.update(later.iloc[-12:]).quantiles(), whole, rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_gaps_are_filled_better_than_they_are_forecast(cases, kind):
    model, later = cases[kind]
    name, removed = model.outputs[0], np.random.default_rng(0).random(len(later)) < 0.3
    removed[:30] = False
    gappy = later.assign(**{name: later[name].mask(removed)})
    filled, forecast = ds.fill_gaps(model, gappy), ds.forecast(model, gappy)
    np.testing.assert_allclose(filled.mean[name][~removed], later[name][~removed])
    errors = [((result.mean[name] - later[name])[removed] ** 2).mean() for result in (filled, forecast)]
    assert errors[0] < 1.1 * errors[1]
    assert later[name].between(*filled.quantiles([0.025, 0.975])[name].T.to_numpy())[removed].mean() > 0.87


def test_a_transfer_function_is_forecast_as_statsmodels_does():
    random = np.random.default_rng(0)
    record, model = pd.DataFrame({"u": random.normal(size=3000)}), ds.TransferFunction([0.5], [1, -0.5], delay=1)
    free = model.simulate(record)["y"]
    record["y"] = free + lfilter([1, 0.5], [1, -0.8], random.normal(0, 0.1, 3000))
    ours = ds.forecast(model, record.assign(y=record["y"].where(record.index < 2990)))
    theirs = SARIMAX((record["y"] - free)[:2990], order=(1, 0, 1)).fit(disp=0).get_prediction(100, 2999)
    np.testing.assert_allclose((ours.mean["y"] - free)[100:], theirs.predicted_mean, atol=2e-3)
    np.testing.assert_allclose(ours.std["y"][100:], theirs.se_mean, rtol=5e-3)


def test_the_ensemble_filter_matches_the_exact_one_on_a_linear_map():
    random = np.random.default_rng(0)
    record = pd.DataFrame({"x": lfilter([1], [1, -0.9], random.normal(size=500)) + random.normal(size=500)})
    ours = ds.forecast(ds.Model({"x": "0.9*x"}, kind="difference"), record, size=2000)
    peer = SARIMAX(record["x"], order=(1, 0, 0), measurement_error=True)
    theirs = peer.fit_constrained({"ar.L1": 0.9}, disp=0).get_prediction(5)
    assert np.std(ours.mean["x"][5:] - theirs.predicted_mean) < 0.1
    assert (ours.std["x"][5:] / theirs.se_mean).mean() == pytest.approx(1, abs=0.05)


def test_far_ahead_the_intervals_are_those_of_the_fit():
    """After a long step, what is left is the error in the gain."""
    record = recursive.store(0, rows=60)
    model = ds.identify(record, output="y", inputs="u", order=(1, 1, 1), noise=(0, 0), at_rest=True).best
    future = pd.DataFrame({"u": [50.0] * 100})
    assert ds.forecast(model, future).std["y"].iloc[-1] == pytest.approx(model.bands(future).std["y"].iloc[-1], rel=0.1)


def test_a_hidden_state_is_recovered_from_an_unknown_start(cycles):
    record = cycles(np.arange(400) / 4)
    equations = {"x": "a*x - 0.1*x*y", "y": "d*x*y - c*y"}
    model = ds.fit(equations, record[["x"]].iloc[:100], hidden="y")
    estimate = ds.forecast(model, record[["x"]].iloc[131:], lead=0, noise=False).mean["y"]
    assert np.log(estimate / record["y"]).iloc[250:].std() < 0.12


def test_a_model_with_a_delay_remembers_each_members_past():
    truth = ds.Model({"N": "8*lag(N*exp(-N/400), tau) - 0.2*N"}, parameters={"tau": 14}, initial={"N": 900})
    record = truth.simulate(pd.DataFrame(index=range(0, 240, 2))) * np.random.default_rng(0).lognormal(
        0, 0.05, (120, 1)
    )
    forecast = ds.forecast(ds.fit(truth, record.iloc[:80]), record.iloc[80:], lead=5, size=40)
    assert np.log(forecast.mean / forecast.observed).std().item() < 0.07


def test_several_outputs_experiments_and_a_static_model():
    system = (np.diag([-1.0, -0.2]), np.ones((2, 1)), np.eye(2))
    model, random = ds.reduce(system, dt=0.5, order=2).best, np.random.default_rng(0)
    drivers = [pd.DataFrame({model.inputs[0]: random.normal(size=150)}, np.arange(150) / 2) for _ in range(2)]
    record = [frame.join(model.simulate(frame) + 0.1 * random.normal(size=(150, 2))) for frame in drivers]
    forecast = ds.forecast(model, record)
    assert forecast.index.nlevels == 2
    assert forecast.skill(1)["rmse"].tolist() == pytest.approx([0.1, 0.1], rel=0.15)
    assert len(forecast.plot().axes) == len(forecast.plot_skill().axes) == 2
    static = ds.fit({"y": "a + b*u"}, (record := recursive.regression(0, 1.0)), kind="static")
    assert ds.forecast(static, record).std["y"].mean() == pytest.approx(0.3, rel=0.1)


def test_sparse_observations_and_noise_that_grows():
    random = np.random.default_rng(0)
    record = pd.DataFrame({"u": random.exponential(size=6000) ** 2})
    clean = ds.TransferFunction([0.1], [1, -0.9]).simulate(record)["y"]
    record["y"] = (clean * (1 + 0.1 * random.normal(size=6000))).where(record.index % 5 == 0)
    forecast = ds.forecast(ds.identify(record, output="y", inputs="u", order=(1, 1, 0)))
    assert (forecast.std["y"] / clean)[clean > 1][100:].between(0.07, 0.14).mean() > 0.95


@pytest.mark.parametrize(
    ("index", "last"),
    [
        (pd.date_range("2001", periods=40, freq="MS"), pd.Timestamp("2004-07-01")),
        (pd.period_range("2001", periods=40, freq="Y"), pd.Period("2043", "Y")),
        (pd.Index(np.arange(40) * 0.5), 21.0),
        (pd.to_timedelta(np.arange(40), unit="D"), pd.Timedelta(days=42)),
    ],
)
def test_a_horizon_extends_the_index(index, last):
    record = pd.DataFrame({"y": np.arange(40) + np.random.default_rng(0).normal(0, 0.1, 40)}, index)
    forecast = ds.forecast(ds.track(record), horizon=3)
    assert (forecast.index[-1], forecast.mean["y"].iloc[-1]) == (last, pytest.approx(42, abs=0.3))


def test_a_delay_lets_a_forecast_outrun_the_inputs():
    record = recursive.store(0).assign(y=lambda r: r["y"].shift(2))
    model = ds.identify(record, output="y", inputs="u", order=(1, 1, 3)).best
    blind = record.assign(y=record["y"].where(record.index < 497))
    pd.testing.assert_frame_equal(ds.forecast(model, record[:497], horizon=3).mean, ds.forecast(model, blind).mean)
    with pytest.raises(ValueError, match="see 3 rows beyond its last input"):
        ds.forecast(model, record, horizon=4)


def test_a_varying_pole_is_forecast_from_where_it_has_got_to():
    random, poles, x = np.random.default_rng(0), np.r_[np.linspace(0.5, 0.9, 500), [0.9] * 200], np.zeros(700)
    u = random.exponential(size=700)
    for t in range(1, 700):
        x[t] = poles[t] * x[t - 1] + 0.5 * u[t - 1]
    record = pd.DataFrame({"u": u, "y": x + random.normal(0, 0.05, 700)})
    future = ds.forecast(ds.track(record[:600], inputs="u", order=(1, 1, 1)), record[["u"]][600:]).mean["y"]
    assert np.abs(future / x[600:] - 1).mean() < 0.07


def test_a_step_response_is_carried_on():
    years = np.arange(200.0)
    record = pd.DataFrame({"y": 3 - 3 * np.exp(-years / 30) + np.random.default_rng(0).normal(0, 0.05, 200)}, years)
    forecast = ds.forecast(ds.identify(record[:100], output="y", inputs="step", order=1), horizon=100)
    assert forecast.mean["y"].iloc[-1] == pytest.approx(3, abs=0.1)


def test_errors_name_their_cause(cases):
    model, later = cases["transfer function"]
    for call, message in [
        (lambda: ds.forecast(ds.TransferFunction([1], [1, -0.5]), later[:5]), "too short"),
        (lambda: ds.forecast(ds.Model({"y": "-y"}), later[:5]), "too short"),
        (lambda: ds.forecast(ds.Model({"y": "-y"})), "give it a record"),
        (lambda: ds.forecast(model, later.rename(columns={"y": "Y"})), "no column 'y'"),
        (lambda: ds.forecast(model, later, lead=-1), "whole number"),
        (lambda: ds.forecast(model, later).update(later[-1:]), "later rows"),
        (lambda: ds.forecast(model, later).update({"u": 1, "y": 2}, 605), "evenly spaced"),
        (lambda: ds.forecast(model, later).update({"y": 2}, 600), "no column 'u'"),
        (lambda: ds.forecast(model, later).quantiles([5, 95]), "from 0 to 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="no state to correct"):
        ds.forecast(cascade(), later)
