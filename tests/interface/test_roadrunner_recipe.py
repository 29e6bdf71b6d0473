"""The manual's libroadrunner recipe, against the closed form of dP/dt = inflow - k*P with P(0) = inflow/k."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dynsift as ds

DAYS = np.arange(10.0)


@pytest.fixture(scope="module")
def lake():
    page = (Path(__file__).parents[2] / "docs/importing.md").read_text("utf-8")
    namespace = {"np": np, "pd": pd, "ds": ds}
    exec(re.search(r"^import roadrunner.*?^lake = .*?$", page, re.DOTALL | re.MULTILINE)[0], namespace)
    return namespace["lake"]


@pytest.mark.parametrize(
    "index",
    [
        DAYS + 2000,
        pd.date_range("2020-01-01", periods=10),
        pd.period_range("2020-01-01", periods=10, freq="D"),
        pd.to_timedelta(DAYS, "D"),
    ],
)
def test_dates_count_as_days(lake, index):
    run = lake.simulate(pd.DataFrame({"inflow": 1.0}, index), {"P": 0})
    np.testing.assert_allclose(run["P"], 4 * (1 - np.exp(-0.25 * DAYS)), rtol=1e-6)


def test_initial_assignments_see_parameters_and_inputs(lake):
    record = pd.DataFrame({"inflow": 3.0}, DAYS)
    np.testing.assert_allclose(lake.simulate(record, parameters={"k": 0.5})["P"], 6)
    np.testing.assert_allclose(lake.simulate(record)["P"], 12)
