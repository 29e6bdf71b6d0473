import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import dynsift as ds
from dynsift.core._scores import correlation_time

STORE = {"x": "a*u - k*x"}


@pytest.fixture(scope="module")
def year(planted):
    """A year of x' = a*u - 0.1*x, sampled every five days, where u has a season and weather."""

    def make(number, a=1.0, weather=0.5):
        days, random = np.arange(0, 365, 5.0), np.random.default_rng(100 + number)
        u = np.exp(np.sin(days / 58) + weather * lfilter([0.6], [1, -0.8], random.normal(size=len(days))))
        record = planted(
            lambda t, x: a * np.interp(t, days, u) - 0.1 * x, {"x": 10}, days, 0.05, number, max_step=1, rtol=1e-7
        )
        dates = pd.Timestamp(f"{2000 + number}-01-01") + pd.to_timedelta(days, unit="D")
        return record.assign(u=u, v=random.exponential(size=len(days))).set_axis(dates)

    return make


@pytest.fixture(scope="module")
def space():
    return ds.Space({"x": "inflow(u) + maybe(inflow(v)) - outflow(x) + maybe(supply())"}, libraries=["stores"])


@pytest.mark.parametrize("pole", [0.5, 0.9])
def test_the_correlation_time_of_a_first_order_process(pole):
    series = lfilter([1], [1, -pole], np.random.default_rng(0).normal(size=200_000))
    assert correlation_time(series) == pytest.approx((1 + pole) / (1 - pole), rel=0.08)


def test_white_noise_has_no_memory():
    random = np.random.default_rng(0)
    assert np.mean([correlation_time(random.normal(size=100)) == 1 for _ in range(500)]) > 0.98


def test_interpolating_to_daily_values_buys_no_terms_and_no_certainty():
    space = ds.Space({"N": "growth(N) - maybe(harvest(N))"}, libraries=["population"])
    simple, plain_bic, unspoilt, widths = [], [], [], []
    for seed in range(12):
        months = np.arange(0, 1201, 30)
        counts = 100 / (1 + 19 * np.exp(-0.008 * months)) + np.random.default_rng(seed).normal(0, 1.5, len(months))
        monthly = pd.DataFrame({"N": counts}, months)
        ranking = ds.discover(monthly.reindex(range(1201)).interpolate(), space, errors="additive")
        table = ranking.table
        simple.append(table["parameters"][0] == 2)
        plain_bic.append(table["parameters"][table["bic"].idxmin()] == 2)
        unspoilt.append(ds.discover(monthly, space, errors="additive").table["parameters"][0] == 2)
        fits = [
            ds.fit({"N": "r*N*(1 - N/K)"}, record, errors="additive") for record in (ranking.best.observed, monthly)
        ]
        widths.append(fits[0].standard_errors["K"] / fits[1].standard_errors["K"])
    assert sum(simple) >= sum(unspoilt) - 1 >= 8
    assert sum(plain_bic) <= 3
    assert 0.7 < np.median(widths) < 1.3
    assert ranking.rule == "lowest QBIC"
    assert "1,201 observations count as" in str(ranking)


def test_periods_are_held_out_in_turn(year, space):
    years = [year(k) for k in range(3)]
    ranking = ds.discover(years, space)
    assert "held-out R2" in ranking.rule
    assert ranking.table["holdout_r2"][1:].is_monotonic_decreasing
    assert ranking.table["parameters"][0] == 2
    assert "beats the seasonal mean" in str(ranking)
    assert "One model serves all 3 periods" in str(ranking)

    runs = [ds.fit(ranking.best, years[:k] + years[k + 1 :]).simulate(years[k])["x"] for k in range(3)]
    seen, run = np.log(pd.concat(years)["x"]), np.log(pd.concat(runs))
    assert ranking.table["holdout_r2"][0] == pytest.approx(1 - ((seen - run) ** 2).mean() / seen.var(ddof=0), abs=1e-4)


def test_the_best_fit_loses_to_the_best_forecast(year, space):
    """Only in the year that is fitted does v make up for an error in measuring u."""
    record = year(0).assign(u=lambda frame: frame["u"] - 0.2 * frame["v"])
    held_out = year(1).assign(v=lambda frame: 5 * frame["v"])
    by_fit, by_forecast = (
        ds.discover(record, space, holdout=held_out, criterion=name, errors="proportional") for name in ("bic", "auto")
    )
    assert "v" in by_fit.best.inputs
    assert "v" not in by_forecast.best.inputs
    for ranking in (by_fit, by_forecast):
        scores = ranking.best.score(held_out).loc["x", ["log_r2", "seasonal_log_r2"]]
        assert ranking.table.loc[0, ["holdout_r2", "seasonal_r2"]].tolist() == pytest.approx(scores.tolist())


def test_it_is_said_when_the_seasonal_mean_wins(year):
    years = [year(k, weather=0.02) for k in range(3)]
    ranking = ds.discover(years, ds.Space({"x": "inflow(v) - outflow(x)"}, libraries=["stores"]))
    assert "The seasonal mean wins" in str(ranking)
    assert ranking.table["seasonal_r2"][0] > 0.9


def test_the_seasonal_mean_of_monthly_samples_is_that_of_each_month():
    dates = pd.date_range("1990-01-01", periods=96, freq="MS") + pd.Timedelta(days=14)
    record = pd.DataFrame({"x": 9 + dates.month % 5 + np.random.default_rng(0).normal(size=96)}, dates)
    early, late = ds.split(record)
    usual = early["x"].groupby(early.index.month).mean()[late.index.month].to_numpy()
    expected = 1 - ((late["x"] - usual) ** 2).mean() / late["x"].var(ddof=0)
    assert ds.fit({"x": "s - k*x"}, early).score(late).loc["x", "seasonal_r2"] == pytest.approx(expected, abs=1e-3)


def test_replicates_are_ranked_by_bic_unless_asked(logistic_record):
    replicates = [logistic_record[::2], logistic_record[1::2]]
    assert ds.discover(replicates, "population").rule == "lowest BIC"
    assert "held-out" in ds.discover(replicates, "population", criterion="holdout").rule


def test_a_holdout_that_was_fitted_is_refused(year, space):
    with pytest.raises(ValueError, match="also in the record"):
        ds.discover([year(0), year(1)], space, holdout=year(1))


def test_a_shift_in_one_parameter_is_found_and_fitted(year, tmp_path):
    periods = [year(0), year(1, a=2.0)]
    shared, model = ds.fit(STORE, periods), ds.fit(STORE, periods, separate="a")
    for fitted in (shared, model):
        assert not fitted.sharing.one_model_serves
        assert "does not serve both periods: a separate a lowers" in str(fitted)
    for number, name in enumerate(["a", "a[1]"]):
        assert model.period(number).parameters["a"] == pytest.approx(1 + number, abs=3 * model.standard_errors[name])
    assert model.period(1).parameters["k"] == model.parameters["k"]
    np.testing.assert_allclose(model.period(1).simulate(periods[1], model.period(1).initial), model.fitted.loc[1])
    assert model.bands(size=200, noise=False).quantiles([0.5]).loc[1].iloc[-1, 0] == pytest.approx(
        model.fitted.iloc[-1, 0], rel=0.01
    )
    with pytest.raises(ValueError, match=r"Choose one with \.period"):
        model.simulate(year(2))
    ds.save(model, tmp_path / "model.json")
    assert str(ds.load(tmp_path / "model.json")) == str(model)


def test_all_separate_is_a_fit_of_each_period(year):
    periods = [year(0), year(1, a=2.0)]
    model = ds.fit(STORE, periods, separate=True, errors="proportional")
    for number, period in enumerate(periods):
        assert model.period(number).parameters == pytest.approx(
            ds.fit(STORE, period, errors="proportional").parameters, rel=1e-3
        )


def test_one_structure_is_found_for_periods_with_separate_parameters(year, space):
    periods = [year(0), year(1, a=2.0)]
    ranking = ds.discover(periods, space, separate=["inflow_u"])
    assert (ranking.rule, ranking.table["parameters"][0]) == ("lowest BIC", 3)
    with pytest.raises(ValueError, match="Did you mean 'outflow'"):
        ds.discover(periods, space, separate="outflw")


def test_smooth_periods_start_from_their_first_values(year):
    years = [year(k)[::6].resample("D").interpolate() for k in range(2)]
    model = ds.fit({"x": "s - k*x"}, years)
    assert [model.fitted.loc[k, "x"].iloc[0] for k in (0, 1)] == [frame["x"].iloc[0] for frame in years]
    assert model.period(1).initial["x"] == years[1]["x"].iloc[0]


def test_the_gallery_and_the_support_survive_saving(year, space, tmp_path):
    ranking = ds.discover(year(0), space, holdout=year(1).assign(private="text"))
    ds.save(ranking, tmp_path / "ranking.json")
    loaded = ds.load(tmp_path / "ranking.json")
    pd.testing.assert_frame_equal(loaded.support, ranking.support)
    assert loaded.coverage == ranking.coverage
    assert "private" not in (tmp_path / "ranking.json").read_text()
    panels = [panel for panel in loaded.gallery(3).axes if panel.get_visible()]
    assert len(panels) == 3
    lines = {line.get_label(): line for line in panels[2].lines}
    assert set(lines) == {"observed", "fitted", "held out", "seasonal mean"}
    assert lines["held out"].get_ydata()[-1] == pytest.approx(ranking[2].simulate(year(1))["x"].iloc[-1])
