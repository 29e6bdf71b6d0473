"""`errors="auto"` is never far less likely than an error model that it could have chosen."""

import numpy as np
import pandas as pd
import pytest

import dynsift as ds

GROWTH = {"y": "a*y"}
TWO_OUTPUTS = {"x": "-k*(x - c)", "y": "a*y"}


def make_growth_record(seed):
    """Additive noise that is a few millionths of the spread."""
    times = np.linspace(0, 10, 60)
    return pd.DataFrame({"y": np.exp(1.2 * times) + np.random.default_rng(seed).normal(0, 0.1, 60)}, times)


def make_mixed_record(seed):
    times, rng = np.linspace(0, 10, 80), np.random.default_rng(seed)
    x, y = 1 + 20 * np.exp(-0.5 * times), np.exp(0.5 * times)
    return pd.DataFrame({"x": x + rng.normal(0, 0.1, 80), "y": y * rng.lognormal(0, 0.05, 80)}, times)


def test_automatic_error_model_is_as_likely_as_the_additive_one():
    times, roots = np.linspace(0, 10, 100), np.roots([1, -0.1, -2])
    signal = np.exp(np.outer(times, roots)) @ np.linalg.solve([[1, 1], roots], [0.0005, 0.2])
    record = pd.DataFrame({"y": signal + np.random.default_rng(0).normal(0, 0.1, 100)}, times)
    automatic, additive = (
        ds.fit({"y": "v", "v": "a*y + b*v"}, record, hidden=["v"], initial={"y": 0.0005, "v": 0.2}, errors=errors)
        for errors in ("auto", "additive")
    )
    assert automatic.fit.log_likelihood > additive.fit.log_likelihood - 1


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "get_model",
    [
        lambda record: ds.fit(GROWTH, record),
        lambda record: ds.discover(record, "population").best,
        lambda record: ds.discover(record).best,
    ],
    ids=["fit", "library", "general"],
)
def test_small_additive_noise_on_a_wide_range_is_recognised(get_model, seed):
    model = get_model(make_growth_record(seed))
    assert model.errors == "additive"
    assert model.fit.sigma["y"] == pytest.approx(0.1, rel=0.25)


@pytest.mark.parametrize(
    "get_model",
    [
        lambda record: ds.fit(TWO_OUTPUTS, record),
        lambda record: ds.discover(record, ds.Space(TWO_OUTPUTS, parameters={"k": [], "c": [], "a": []})).best,
        lambda record: ds.discover(record).best,
    ],
    ids=["fit", "space", "general"],
)
def test_each_output_gets_its_own_error_model(get_model):
    model = get_model(make_mixed_record(0))
    assert model.fit.errors == {"x": "additive", "y": "proportional"}
    assert model.fit.sigma == pytest.approx({"x": 0.1, "y": 0.05}, rel=0.2)
