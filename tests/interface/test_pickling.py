"""The result of every public verb survives pickling, and then prints the same."""

import functools
import inspect
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import recursive
from scipy import stats

import dynsift as ds
from dynsift.case_studies import cascade

LOGISTIC = {"population": "r*population*(1 - population/K)"}
STORE = {"output": "y", "inputs": "u", "order": (1, 1, 1)}
RECORD = recursive.store(0, rows=120)
RAIN = pd.Series([0, 0, 2, 1.0] * 5)


@functools.cache
def fit_census():
    return ds.fit(LOGISTIC, ds.example("us_census"))


@functools.cache
def identify_store():
    return ds.identify(RECORD, **STORE).best


def make_simulator():
    return ds.Simulator(lambda record, k=1.0: k * record["u"].ewm(4).mean(), inputs="u", outputs="y")


def make_lake():
    return ds.Model({"P": "u - s*P - 0.001*P**2"}, parameters={"s": 0.5}, initial={"P": 1})


def inspect_table():
    with tempfile.TemporaryDirectory() as directory:
        RECORD.to_csv(path := Path(directory, "record.csv"), index_label="time")
        return ds.inspect_file(path)


RESULTS = {
    "compare": lambda: ds.compare(
        {"store": identify_store(), "simulator": make_simulator()}, RECORD, yardsticks=["tree"]
    ),
    "discover": lambda: ds.discover(ds.example("us_census"), "population"),
    "discover reversed": lambda: ds.discover(ds.example("us_census"), "population")[::-1],
    "ensemble": lambda: ds.ensemble(fit_census(), size=20, parameters={"r": stats.norm(0.03, 0.001)}),
    "ensemble of a simulator": lambda: ds.ensemble(
        make_simulator(), RECORD, size=5, parameters={"k": (1, 2)}, drivers={"u": ds.MarkovChain.wet_and_dry(RAIN)}
    ),
    "equilibria": lambda: ds.equilibria(fit_census()),
    "experiments": lambda: ds.experiments({"u": 1}, dt=1, duration=20),
    "fill_gaps": lambda: ds.fill_gaps(identify_store(), RECORD.assign(y=RECORD["y"].mask(RECORD.index == 9))),
    "fit": fit_census,
    "fit bands": lambda: fit_census().bands(size=20),
    "fit sharing": lambda: ds.fit({"y": "b*u - k*y"}, [RECORD[:60], RECORD[60:]], separate=["k"]).sharing,
    "forecast": lambda: ds.forecast(identify_store()),
    "forecast of equations": lambda: ds.forecast(fit_census(), size=20),
    "identify": lambda: ds.identify(RECORD, output="y", inputs="u"),
    "identify decompositions": lambda: identify_store().decompositions(size=20),
    "inspect_file": inspect_table,
    "pip_control": lambda: ds.pip_control(identify_store()),
    "profile": lambda: ds.profile(fit_census(), ["K"]),
    "reduce": lambda: ds.reduce(cascade(), tolerance=1e-3),
    "reduce a function": lambda: ds.reduce(make_simulator(), dt=1),
    "reduce matrices": lambda: ds.reduce((np.diag([-1.0, -2]), np.ones((2, 1)), np.eye(2)), order=2),
    "sensitivity": lambda: ds.sensitivity(fit_census(), size=8),
    "simplify": lambda: ds.simplify(make_lake(), RECORD[["u"]].abs()),
    "skill": lambda: ds.skill(RECORD, RECORD + 1),
    "state_dependence": lambda: ds.state_dependence(RECORD, **STORE),
    "tipping": lambda: ds.tipping(fit_census(), "K", (300, 600), parameters={"r": (0.02, 0.04)}, size=5),
    "tipping of a simulator": lambda: ds.tipping(make_simulator(), "u", (0, 1)),
    "track": lambda: ds.track(RECORD, **STORE),
    "validity": lambda: ds.validity(fit_census()),
}
# Functions that read, write, convert or split, and compute no result of their own.
UTILITIES = {"example", "forward_folds", "from_sindy", "libraries", "load", "read", "report", "save", "split"}


def test_every_public_verb_is_covered():
    assert {name for name in ds.__all__ if inspect.isfunction(getattr(ds, name))} - UTILITIES <= RESULTS.keys()


@pytest.mark.parametrize("name", RESULTS)
def test_result_prints_the_same_after_pickling(name):
    result = RESULTS[name]()
    before_printing = pickle.dumps(result)
    expected = str(result)
    assert str(pickle.loads(before_printing)) == str(pickle.loads(pickle.dumps(result))) == expected


def test_lazy_results_still_work_after_pickling():
    result = RESULTS["ensemble"]()
    copy = pickle.loads(pickle.dumps(result))
    pd.testing.assert_frame_equal(copy.sources, result.sources)
    pd.testing.assert_series_equal(copy.probability(above=200, ever=True), result.probability(above=200, ever=True))
