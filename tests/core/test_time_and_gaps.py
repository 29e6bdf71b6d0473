"""A record's times keep their unit, and its drivers are interpolated only where they were sampled."""

import numpy as np
import pandas as pd
import pytest

import dynsift as ds

STORE = {"S": "rain - 0.1*S"}


def make_decay(index):
    return pd.DataFrame({"x": np.exp(-0.1 * np.arange(len(index)))}, index)


YEARS, DATES = pd.Index(range(1990, 2010)), pd.date_range("1990-01-01", periods=20, freq="YS")


@pytest.mark.parametrize(
    ("training", "other"),
    [
        (YEARS.rename("year"), DATES),
        (YEARS, DATES),
        (YEARS.rename("year"), YEARS.rename("time (days)")),
        (DATES, YEARS),
        (DATES, YEARS.rename("year")),
        (pd.date_range("2020-01-01", periods=20, freq="h"), pd.RangeIndex(20)),
    ],
)
def test_rates_are_not_applied_in_another_unit(training, other):
    model = ds.fit({"x": "-k*x"}, make_decay(training))
    with pytest.raises(ValueError, match="Index"):
        model.simulate(pd.DataFrame(index=other))


def test_days_and_dates_are_interchangeable():
    days, dates = pd.RangeIndex(20, name="day"), pd.date_range("2020-01-01", periods=20)
    for training, other in ((days, dates), (dates, days), (dates, days.rename(None))):
        simulated = ds.fit({"x": "-k*x"}, make_decay(training)).simulate(pd.DataFrame(index=other))
        assert simulated.to_numpy() == pytest.approx(make_decay(days).to_numpy(), rel=1e-5)


@pytest.mark.parametrize("layout", ["changes", "filled", "no final entry"])
def test_held_driver_logged_only_at_changes_keeps_every_observation(layout):
    times = np.r_[np.arange(0.75, 12), 14, 18, 24, 36, 48]
    elapsed = times[:, None] - np.arange(12)
    signal = (100 * (1 - np.exp(-0.1 * elapsed.clip(0, 0.5))) * np.exp(-0.1 * (elapsed - 0.5).clip(0))).sum(axis=1)
    observed = pd.Series(signal * np.random.default_rng(0).lognormal(0, 0.05, len(times)), times, name="C")
    rate = pd.Series(np.r_[np.tile([200.0, 0], 12), 0], np.r_[np.arange(0, 12, 0.5), 48], name="rate")
    record = pd.concat([observed, rate.iloc[:-1] if layout == "no final entry" else rate], axis=1).sort_index()
    record["rate"] = record["rate"].ffill() if layout == "filled" else record["rate"]
    model = ds.fit({"C": "rate/V - k*C"}, record, interpolation="hold", initial={"C": 0})
    assert model.fitted["C"][times].to_numpy() == pytest.approx(signal, rel=0.1)
    assert list(model.fit.estimates) == ["V", "k"]


@pytest.mark.parametrize("interpolation", ["linear", "hold"])
@pytest.mark.parametrize("has_rows", [True, False])
def test_long_driver_gap_in_a_scenario_is_refused(interpolation, has_rows):
    record = pd.DataFrame({"rain": [0.0] * 400})
    record.iloc[49, 0], record.iloc[50:350, 0] = 50, np.nan
    model = ds.Model(STORE, initial={"S": 0}, interpolation=interpolation)
    with pytest.raises(ValueError, match=r"'rain' has a gap .* after time 49"):
        model.simulate(record if has_rows else record.dropna())


def test_distant_output_time_is_no_driver_gap():
    record = pd.DataFrame({"rain": [0.0] * 20 + [1.0] * 21}, [*range(40), 1000])
    assert ds.Model(STORE, initial={"S": 0}).simulate(record)["S"][1000] == pytest.approx(10)
