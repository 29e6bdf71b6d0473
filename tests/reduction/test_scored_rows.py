"""Rows that a transfer function copies, or fits its initial state to, earn no score."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import dynsift as ds


def identify(record, **options):
    return ds.identify(record, output="y", inputs=["u"], **options)


def make_noise_record(seed, size=200):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(2, size)).T, columns=["u", "y"])


@pytest.mark.parametrize("seed", range(8))
def test_rt2_excludes_rows_copied_from_the_observations(seed):
    ranking = identify(make_noise_record(seed))
    assert ranking.best.rt2 < 0.15
    assert ranking.table["rt2"].max() < 0.2


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("missing_fraction", [0, 0.3])
def test_rt2_is_that_of_the_simulated_rows(continuous, missing_fraction):
    record, rng = make_noise_record(0, 500), np.random.default_rng(1)
    record["y"] += 5 + lfilter([0] * 80 + [0.5], [1, -0.8], record["u"])
    record = record.iloc[200:].assign(y=lambda rows: rows["y"].mask(rng.random(300) < missing_fraction))
    ranking = identify(record, order=(1, 1, 80), at_rest=False, continuous=continuous)
    # In discrete time the initial state also accounts for the last row of the delay.
    observed = record["y"].iloc[80 if continuous else 79 :].dropna()
    errors = observed - ranking.best.fitted["y"][observed.index]
    expected = 1 - errors.var(ddof=1) / observed.iloc[1:].var(ddof=0)
    assert [ranking.best.rt2, ranking.table["rt2"][0]] == pytest.approx([expected] * 2, abs=1e-6)
    assert [ranking.best.r2["y"], ranking.best.score(record).loc["y", "r2"]] == pytest.approx([expected] * 2, abs=0.03)


def test_initial_transient_earns_no_score_for_an_outlier():
    record = make_noise_record(0)
    record.loc[0, "y"] = 60.0
    assert identify(record).best.rt2 < 0.15


def test_initial_states_of_many_short_records_earn_no_score():
    record = make_noise_record(0, 600)
    pieces = [record.iloc[start : start + 6] for start in range(0, 600, 6)]
    model = identify(pieces, order=(2, 1, 2), at_rest=False).best
    assert max(model.rt2, model.r2["y"]) < 0.15
    assert identify(pieces).best.order[0] == 0
