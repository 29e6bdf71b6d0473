"""With defaults, a nonlinearity must reach its optimum and keep a usable covariance."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import dynsift as ds


def make_record(u, effective, delay=1):
    y = lfilter([0] * delay + [0.4], [1, -0.8], effective)
    return pd.DataFrame({"u": u, "y": y + np.random.default_rng(1).normal(0, 0.05 * y.std(), len(u))})


def identify(record, nonlinearity, **options):
    return ds.identify(record, output="y", inputs=["u"], nonlinearity=nonlinearity, **options)


def test_order_search_is_no_worse_than_first_order(real_record):
    record = real_record("hydrology/wells/germany").loc[:"2016-02-06"]
    options = {"output": "head", "inputs": ["precipitation", "evaporation"], "nonlinearity": "soil_moisture"}
    assert ds.identify(record, **options).best.rt2 > ds.identify(record, order=(1, 1, 0), **options).best.rt2 - 0.05


def test_delay_behind_an_even_nonlinearity_is_found():
    u = np.random.default_rng(0).normal(size=600)
    model = identify(make_record(u, np.exp(-((u / 0.7) ** 2)), delay=25), "exp(-(u/w)**2)").best
    assert (model.order, abs(model.parameters["w"])) == ((1, 1, 25), pytest.approx(0.7, rel=0.03))


def test_one_undetermined_parameter_leaves_the_covariance_usable(real_record):
    record = real_record("hydrology/catchment_queanbeyan_daily")
    model = ds.identify(record.loc[:"1979"], output="Q", inputs=["P", "E"], nonlinearity="soil_moisture").best
    later = record.loc["1980":]
    quantiles = ds.forecast(model, later, lead=1).quantiles([0.025, 0.975])
    assert (quantiles.iloc[:, 1] - quantiles.iloc[:, 0]).median() < later["Q"].max()
    assert 0 not in model.standard_errors.values()
    assert model.bands(size=50, noise=False).std["Q"].mean() < model.fit.sigma["Q"]


@pytest.mark.parametrize("formula", ["c * u**p", "min(u, 100 + c**2)**p", "u**p + c"])
def test_parameter_without_effect_leaves_other_uncertainties_unchanged(formula):
    u = np.random.default_rng(0).exponential(size=600) + 0.01
    record = make_record(u, u**1.5)
    reference, model = (identify(record, f, order=(1, 1, 1), at_rest=False).best for f in ("u**p", formula))
    assert model.standard_errors["c"] == np.inf
    for name in ("a1", "p"):
        assert model.standard_errors[name] == pytest.approx(reference.standard_errors[name], rel=0.05)
    spread, expected = (each.bands(size=200, noise=False).std["y"].mean() for each in (model, reference))
    assert spread == pytest.approx(expected, rel=0.2)
    assert np.isfinite(model.intervals().loc[0, "time_constant"]).all()


def test_parameter_at_a_stated_bound_is_reported():
    u = np.random.default_rng(0).uniform(0.5, 1.5, 600)
    space = ds.Space({"S": "0"}, observations={"x": "u**p"}, hidden="S", parameters={"p": (1, 5)})
    assert "p at upper bound" in identify(make_record(u, u**7), space, order=(1, 1, 1)).best.notes


def test_threshold_below_zero_is_reached():
    rng = np.random.default_rng(0)
    record = pd.DataFrame({"temperature": rng.normal(0, 8, 600)})
    store = ds.TransferFunction([0.4], [1, -0.8], delay=1, input="temperature", output="melt")
    record["melt"] = store.simulate((record + 4).clip(lower=0))["melt"] + rng.normal(0, 0.3, 600)
    model = ds.identify(record, output="melt", inputs=["temperature"], nonlinearity="threshold").best
    assert model.parameters["u0"] == pytest.approx(-4, abs=0.5)


@pytest.mark.parametrize(
    ("nonlinearity", "mean", "function", "expected"),
    [
        ("threshold", 285, lambda u: (u - 277).clip(0), 277),
        ("max(u + c, 0)", 285, lambda u: (u - 280).clip(0), -280),
        ("exp(-E / u)", 285, lambda u: np.exp(26 - 7500 / u), 7500),
        ("power", 80, lambda u: (u / 80) ** 8, 8),
        ("quadratic", 0, lambda u: u - 2 * u**2, -2),
    ],
)
def test_value_far_from_its_likely_size_is_reached(nonlinearity, mean, function, expected):
    u = np.random.default_rng(0).normal(mean, 8, 600)
    model = identify(make_record(u, function(u) - function(u).mean()), nonlinearity, order=(1, 1, 1)).best
    assert list(model.parts.nonlinearity.values.values()) == pytest.approx([expected], rel=0.01, abs=0.3)


def test_soil_moisture_store_takes_temperature_in_kelvin():
    rng = np.random.default_rng(0)
    rain, celsius = rng.exponential(8, 600) * (rng.random(600) < 0.3), 10 + 9 * np.sin(np.arange(600) / 58)
    wetness, effective = 30.0, []
    for today, rate in zip(rain, 0.01 * np.exp(0.12 * celsius), strict=True):
        wetness = today / rate + (wetness - today / rate) * np.exp(-rate)
        effective.append(today * wetness**1.5)
    record = make_record(rain, np.array(effective)).assign(kelvin=celsius + 273.15)
    model = ds.identify(record, output="y", inputs=["u", "kelvin"], nonlinearity="soil_moisture", order=(1, 1, 1)).best
    assert model.parameters["f"] == pytest.approx(0.12, rel=0.1)


def test_ranking_and_models_pickle():
    u = np.random.default_rng(0).exponential(size=300)
    ranking = identify(make_record(u, u**1.5), "power", max_order=1)
    loaded = pickle.loads(pickle.dumps(ranking))
    assert str(loaded) == str(ranking)
    assert str(pickle.loads(pickle.dumps(loaded[2]))) == str(ranking[2])
