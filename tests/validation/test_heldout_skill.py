"""Only rows that a model predicted earn a score, and only held-out skill makes it good enough."""

import numpy as np
import pandas as pd
import pytest

import dynsift as ds

STORE = ds.Space({"x": "a*u - k*x"}, parameters={"a": [], "k": []})


def make_store_record(first, count, seed):
    times = np.arange(first, first + count)
    record = pd.DataFrame({"u": 2 + np.sin(times / 5)}, times)
    noise = np.random.default_rng(seed).normal(0, 0.2, count)
    return record.assign(x=ds.Model({"x": "u - 0.5*x"}, initial={"x": 4}).simulate(record)["x"] + noise)


def compute_r2(observed, simulated):
    return 1 - ((observed - simulated) ** 2).mean() / observed.var(ddof=0)


def test_holdout_rows_that_were_not_simulated_earn_no_score():
    rng, training = np.random.default_rng(0), pd.DataFrame({"u": 2 + np.sin(np.arange(100) / 5)})
    training["x"] = ds.Model({"x": "u - 0.5*x"}, initial={"x": 4}).simulate(training)["x"] + rng.normal(0, 0.2, 100)
    holdout = pd.DataFrame({"u": 2 + np.sin(np.arange(200) / 5 + 1), "x": rng.normal(4, 1.3, 200)})
    holdout.iloc[20:, 0] = np.nan
    ranking = ds.discover(training, STORE, holdout=holdout, errors="additive")
    simulated = ranking.best.simulate(holdout)["x"].dropna().iloc[1:]
    assert ranking.table["holdout_r2"][0] == pytest.approx(compute_r2(holdout["x"][simulated.index], simulated))
    assert ranking.table["holdout_r2"][0] < 0.1 and "could not be simulated" in str(ranking)


def test_first_observation_of_a_holdout_earns_no_score():
    """Each period starts far from the mean, and is noise after that."""
    rng = np.random.default_rng(0)
    holdout = [pd.DataFrame({"u": 2.0, "x": [30, rng.normal(4)]}, [500, 540]) for _ in range(8)]
    ranking = ds.discover(make_store_record(0, 60, 0), STORE, holdout=holdout, errors="additive")
    assert ranking.table["holdout_r2"][0] <= 0
    comparison = ds.compare(ranking, holdout)
    assert comparison.table["nash_sutcliffe"].iloc[0] == pytest.approx(ranking.table["holdout_r2"][0])
    assert not comparison.good_enough


def test_first_observation_earns_a_yardstick_no_score():
    hidden = ds.fit({"s": "u - k*s"}, make_store_record(0, 60, 0), hidden="s", observations={"x": "c*s"})
    later = make_store_record(500, 20, 1)
    later.iloc[0, 1] = 100
    result = ds.compare(hidden, later, yardsticks=["tree"])
    expected = compute_r2(later["x"][1:], result.runs["tree", "x"][1:])
    assert result.table.loc["tree", "nash_sutcliffe"] == pytest.approx(expected)


def test_candidate_that_is_undefined_on_held_out_rows_fails_the_test():
    training = make_store_record(0, 60, 0).rename(columns={"x": "y"})
    holdout = make_store_record(60, 40, 1).rename(columns={"x": "y"})
    holdout.loc[80:, "u"] = -3.0
    space = ds.Space({"x": "u - k*x"}, hidden=["x"], observations={"y": "c*log(x)"}, parameters={"k": [], "c": []})
    assert ds.discover(training, space, holdout=holdout).table["holdout_r2"][0] == -np.inf


def test_model_gains_nothing_by_skipping_hard_rows():
    record = pd.DataFrame({"u": np.arange(40.0) % 10})
    record["y"] = record["u"] + 20 * (record.index >= 30)
    record["v"] = record["u"].where(record.index < 30)
    models = {"complete": ds.Model({"y": "u"}, kind="static"), "skipping": ds.Model({"y": "v"}, kind="static")}
    for name in models:
        result = ds.compare(models, record, simple=name)
        assert result.table["rmse"].tolist() == [0, 0]
        assert not result.good_enough and "10 rows that a model did not simulate" in result.verdict


def test_row_that_was_not_simulated_has_no_validity():
    model, later = ds.fit({"x": "a*u - k*x"}, make_store_record(0, 60, 0)), make_store_record(500, 10, 1)
    later.iloc[:3, 1] = np.nan
    assert ds.validity(model, later)["overall"].isna().tolist() == model.simulate(later)["x"].isna().tolist()


def test_small_error_without_skill_is_not_good_enough():
    """The held-out signal is one that the model lacks, but it is smaller than the noise in training."""
    rng = np.random.default_rng(0)
    training = pd.DataFrame({"u": rng.normal(0, 3, 200)}).assign(y=lambda r: r["u"] + rng.normal(0, 1, 200))
    later = pd.DataFrame({"u": 0.0, "y": np.sin(np.arange(200) / 9)}, range(200, 400))
    model = ds.fit({"y": "a*u"}, training, kind="static", errors="additive")
    assert not ds.compare(model, later).good_enough
    assert not ds.compare({"a": model, "b": model}, later).good_enough
    assert "held-out record" in ds.compare(model, training).verdict and not ds.compare(model, training).good_enough


def test_true_model_is_good_enough_on_the_plateau_that_it_predicts():
    times = np.arange(60)
    record = pd.DataFrame({"N": 600 / (1 + 59 * np.exp(-0.4 * times)) + np.random.default_rng(0).normal(0, 4, 60)})
    result = ds.compare(ds.fit({"N": "r*N*(1 - N/K)"}, record[:30], errors="additive"), record[30:])
    assert result.table["nash_sutcliffe"].item() < 0.1 and result.good_enough


def test_river_with_little_heldout_skill_is_not_good_enough(real_record):
    record = real_record("hydrology/catchment_queanbeyan_daily")
    options = {"output": "Q", "inputs": ["P", "E"], "nonlinearity": "soil_moisture", "order": (2, 3, 0)}
    comparison = ds.compare(ds.identify(record.loc[:"1979"], **options).best, record.loc["1980":])
    assert not comparison.good_enough or comparison.table["nash_sutcliffe"].iloc[0] >= 0.5


def test_warmup_estimates_a_hidden_state_and_is_not_scored():
    model = ds.Model({"s": "-0.1*s"}, initial={"s": 1}, hidden=["s"], observations={"y": "2*s"})
    record = pd.DataFrame({"y": 14 * np.exp(-0.1 * np.arange(20))})
    result = ds.compare(model, record, warmup=5)
    assert result.table["rmse"].item() < 1e-4 and "the first 5 rows" in str(result)
    assert result.trials[""].truth["y"].count() == 15
    members = ds.ensemble(model, record, warmup=5, size=4)
    np.testing.assert_allclose(members.mean["y"], record["y"], rtol=1e-3)
