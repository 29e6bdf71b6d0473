import numpy as np
import pandas as pd
import pytest
import recursive
from sklearn.linear_model import LinearRegression

import dynsift as ds
from dynsift.case_studies import cascade

STEP = pd.DataFrame({"inflow": np.ones(80)})


@pytest.fixture(scope="module")
def river():
    early, late = ds.split(recursive.store(0, rows=600))
    return ds.identify(early, output="y", inputs="u", order=(1, 1, 1)).best, early, late


def test_scores_are_the_textbooks():
    record = pd.DataFrame({"u": [1.0, 2, 3, 4], "y": [1.0, 3, 2, 6]})
    row = ds.compare(ds.Model({"y": "u"}, kind="static"), record).table.loc["model"]
    correlation = 7 / np.sqrt(5 * 14)
    kling_gupta = 1 - np.sqrt((correlation - 1) ** 2 + (np.sqrt(5 / 14) - 1) ** 2 + (2.5 / 3 - 1) ** 2)
    assert row[:5].tolist() == pytest.approx([1 - 5 / 14, 1 - 6 / 14, kling_gupta, 1.5**0.5, -0.5])


def test_a_reduction_against_its_simulator():
    models = {
        "detailed": cascade(),
        "one store": ds.reduce(cascade(), order=1, tolerance=0.9),
        "good": ds.reduce(cascade()),
    }
    scenarios = {"step": STEP, "waves": STEP.assign(inflow=np.sin(np.arange(80) / 4))}
    poor, good = ds.compare(models, scenarios), ds.compare(models, scenarios, simple="good")
    assert (poor.simple, poor.good_enough, good.good_enough) == ("one store", False, True)
    assert "one store is NOT good enough" in poor.verdict and "It departs most in waves" in poor.verdict
    assert good.departures.empty
    assert good.table.loc[("step", "good"), "nash_sutcliffe"] > 0.999
    assert len(poor.plot().axes) == 8


def test_rows_of_training_are_run_but_never_scored(river):
    model, early, late = river
    whole, held_out = (ds.compare(model, record) for record in (pd.concat([early, late]), late))
    assert whole.table["rmse"].item() == pytest.approx(held_out.table["rmse"].item(), rel=1e-6)
    assert held_out.table["rmse"].item() == pytest.approx(0.1, rel=0.1)
    assert "450 rows that a model was fitted to" in whole.verdict
    assert "optimistic" in ds.compare(model, early).verdict


def test_yardsticks_run_freely_and_show_their_overfitting(river):
    model, _, late = river
    result = ds.compare({"store": model}, late, yardsticks=True)
    table = result.table
    assert table["rmse"].idxmin() == "store" and result.good_enough
    assert table.loc["forest", "rmse"] > 1.3 * table.loc["forest", "training_rmse"]
    assert table.loc["network", "nash_sutcliffe"] > 0.8
    spoilt = late.assign(y=late["y"].where(late.index == late.index[0], 0.0))
    pd.testing.assert_frame_equal(ds.compare({"store": model}, spoilt, yardsticks=True).runs, result.runs)


def test_the_best_of_poor_models_is_not_good_enough():
    early, late = ds.split(ds.example("us_census"), at=1930)
    result = ds.compare(ds.discover(early, "population").best, late, yardsticks=["tree"])
    assert result.table["rmse"].idxmin() == "model" and not result.good_enough


def test_a_static_problem_outside_its_envelope():
    inside = recursive.regression(0, 1.0)
    outside = inside.assign(u=inside["u"] + 10, y=inside["y"] + 10)
    model = ds.fit({"y": "a + b*u"}, inside, kind="static", errors="additive")
    table = ds.compare(model, outside, yardsticks={"line": LinearRegression()}).table
    assert table.loc["line", "rmse"] == pytest.approx(table.loc["model", "rmse"], rel=1e-4)
    assert table["unsuitable"].tolist() == [1, 1]
    assert ds.compare(model, outside, yardsticks=["tree"]).table.loc["tree", "nash_sutcliffe"] < 0


def test_validity_follows_the_percentiles():
    record = pd.DataFrame({"u": np.arange(101.0), "y": np.arange(101.0)})
    model = ds.fit({"y": "a*u"}, record, kind="static")
    classes = ds.validity(model, pd.DataFrame({"u": [-1, 0, 4.9, 5, 95, 96, 100, 101.0]}))
    assert classes["u"].cat.codes.tolist() == classes["overall"].cat.codes.tolist() == [2, 1, 1, 0, 0, 1, 1, 2]


def test_modes_of_a_simulator_stand_beside_the_observed(river):
    model, _, late = river
    slower = ds.Simulator.from_ode(lambda t, x, u: (2 * u - x) / 8, initial={"y": 2}, inputs="u")
    modes = ds.compare({"simple": model, "detailed": slower}, late).modes.loc["y", "u"]["time_constant"]
    assert modes.droplevel(1).to_dict() == pytest.approx(
        {"simple": 4.48, "detailed": 8, "observations": 4.48}, rel=0.05
    )


def test_every_kind_of_model_and_one_that_fails(river):
    _, early, late = river
    models = {
        "varying": ds.track(early, output="y", inputs="u", order=(1, 1, 1)),
        "hidden": ds.fit({"x": "u - k*x"}, early, hidden="x", observations={"y": "c*x"}, interpolation="hold"),
        "renamed": ds.fit({"x": "a*x + b*v"}, early, kind="difference", columns={"x": "y", "v": "u"}),
        "explosive": ds.Model({"y": "u + y**2"}),
    }
    result = ds.compare(models, late, simple="hidden")
    assert (result.table["rmse"][:3] < 0.12).all()
    assert list(result.failures) == ["explosive"] and "explosive failed" in str(result)
    assert result.validity.shape == (150, 3)


def test_lists_of_experiments(river):
    model, _, late = river
    result = ds.compare({"store": model}, [late[:70], late[70:]], yardsticks=["tree"])
    assert result.runs.index.nlevels == 2 and result.table.loc["store", "nash_sutcliffe"] > 0.9
    assert "store" in str(result) and len(result.plot().axes) == 4


def test_errors_name_their_cause(river):
    model, _, late = river
    for call, message in [
        (lambda: ds.compare(model, late[["u"]]), "no other model"),
        (lambda: ds.compare({"a": model, "b": cascade()}, late), "no output in common"),
        (lambda: ds.compare({"a": model}, late, simple="b"), "no model"),
        (lambda: ds.compare(model, late, yardsticks=["bush"]), "choices"),
        (lambda: ds.compare(ds.Model({"y": "-y"}), late, yardsticks=True), "`training`"),
        (lambda: ds.validity(ds.Model({"y": "-y"}), late), "Only a fitted model"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
