"""A DataFrame's index keeps its meaning when it is fitted, saved and plotted."""

import datetime
import json

import dateutil.tz
import matplotlib.dates
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dynsift as ds

LOGISTIC = {"N": "r*N*(1 - N/K)"}


def make_census():
    rng = np.random.default_rng(0)
    years = np.sort(rng.choice(np.arange(1950, 2010), 30, replace=False))
    counts = 500 / (1 + 49 * np.exp(-0.15 * (years - years[0]))) * rng.lognormal(0, 0.02, 30)
    return pd.DataFrame({"year": years, "N": counts})


def fit_decay(index):
    return ds.fit({"x": "-k*x"}, pd.DataFrame({"x": np.exp(-0.1 * np.arange(len(index)))}, index))


@pytest.mark.parametrize(
    "transform",
    [
        lambda frame: frame.drop([3, 9]),
        lambda frame: frame[frame["N"] % 1 > 0.2],
        lambda frame: frame.sort_values("N"),
        lambda frame: pd.concat([frame[:10], frame[15:]]),
        lambda frame: pd.concat([frame[:10], frame[15:].reset_index(drop=True)]),
        lambda frame: frame.rename_axis("id"),
    ],
)
@pytest.mark.parametrize(
    ("name", "convert"),
    [
        ("year", lambda years: years),
        ("census", lambda years: years),
        ("ElapsedYears", lambda years: years - 1949.5),
        ("sampled", lambda years: pd.to_datetime(years.astype(str))),
        ("sampled", lambda years: years.astype(str) + "-06-01"),
    ],
)
def test_row_numbers_are_not_time(transform, name, convert):
    census = make_census()
    with pytest.raises(ValueError, match=rf"set_index\('{name}'\)"):
        ds.fit(LOGISTIC, transform(pd.DataFrame({name: convert(census["year"]), "N": census["N"]})))


def test_unnamed_index_is_time_if_no_column_could_be():
    census = make_census()
    record = census.set_axis(census["year"].to_numpy()).assign(day_length=np.sin(np.arange(30)), month=6, site="a")
    assert ds.fit(LOGISTIC, record).parameters["r"] == pytest.approx(0.15, abs=0.01)


@pytest.mark.parametrize(
    "zone",
    [
        dateutil.tz.tzoffset(None, 3600),
        dateutil.tz.tzoffset("BRT", -10800),
        dateutil.tz.tzutc(),
        dateutil.tz.tzlocal(),
        dateutil.tz.gettz("Europe/Berlin"),
        datetime.timezone(datetime.timedelta(hours=5, minutes=30)),
        datetime.timezone(datetime.timedelta(hours=1), "MEZ"),
        "America/New_York",
    ],
)
@pytest.mark.parametrize("start", ["2020-03-20", "1880-01-01"])
def test_saved_model_with_any_time_zone_loads(tmp_path, zone, start):
    index = pd.date_range(start, periods=20, tz=zone)
    model = fit_decay(index)
    ds.save(model, tmp_path / "model.json")
    loaded = ds.load(tmp_path / "model.json")
    assert loaded.parameters == model.parameters
    assert [date.isoformat() for date in loaded.fitted.index] == [date.isoformat() for date in index]
    np.testing.assert_allclose(loaded.fitted, model.fitted)


@pytest.mark.parametrize(
    ("values", "arrow_type"),
    [
        (pd.date_range("2020-01-01", periods=20), pa.timestamp("ns")),
        (pd.date_range("2020-01-01", periods=20, tz="Europe/Berlin"), pa.timestamp("s", "Europe/Berlin")),
        (pd.date_range("2020-01-01", periods=20).date, pa.date32()),
        (pd.timedelta_range(0, periods=20), pa.duration("ms")),
        (np.arange(20), pa.int32()),
    ],
)
def test_arrow_index_is_time(tmp_path, values, arrow_type):
    index = pd.Index(pd.arrays.ArrowExtensionArray(pa.array(list(values), arrow_type)), name="time")
    model = fit_decay(index)
    assert model.parameters["k"] == pytest.approx(0.1)
    record = pd.DataFrame({"x": np.exp(-0.1 * np.arange(20))}, index)
    assert (model.simulate(record)["x"] - record["x"]).abs().max() < 1e-6
    ds.save(model, tmp_path / "model.json")
    assert ds.load(tmp_path / "model.json").plot().axes[0].lines


@pytest.mark.parametrize(("first", "unit"), [(1500, "s"), (800, "us"), (1700, "ns")])
def test_centuries_of_dates_are_fitted_saved_and_plotted(tmp_path, first, unit):
    years = np.datetime64("0001") + np.arange(first - 1, first + 399, 20)
    ds.save(fit_decay(pd.DatetimeIndex(years.astype(f"datetime64[{unit}]"))), tmp_path / "model.json")
    model = ds.load(tmp_path / "model.json")
    assert model.parameters["k"] == pytest.approx(0.1 / (20 * 365.24), rel=1e-3)
    figure = model.plot()
    figure.canvas.draw()
    assert matplotlib.dates.num2date(figure.axes[0].lines[0].get_xydata()[0, 0]).year == first


def test_dates_before_1677_are_plotted():
    index = pd.DatetimeIndex(np.arange("1500", "1520", dtype="datetime64[Y]").astype("datetime64[s]"))
    assert fit_decay(index).plot().axes[0].lines


def test_arrow_dates_are_split_at_a_string():
    index = pd.date_range("2020-01-01", periods=20).astype("timestamp[us][pyarrow]")
    assert list(map(len, ds.split(pd.DataFrame({"x": 1.0}, index), at="2020-01-16"))) == [15, 5]


def test_saved_index_is_time_beside_a_column_that_resembles_years():
    model = ds.fit({"N": "c"}, pd.DataFrame({"N": [1800, 1851, 1899, 1950]}).rename_axis("row"))
    saved = json.loads(json.dumps(model.to_dict()).replace('"name": "row"', '"name": null'))
    assert ds.Model.from_dict(saved).fitted.index.tolist() == [0, 1, 2, 3]
