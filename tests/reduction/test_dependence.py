import numpy as np
import pandas as pd
import pytest
import recursive

import dynsift as ds

NAMES = {"output": "y", "inputs": "u"}


@pytest.fixture(scope="module")
def sigmoid():
    return ds.state_dependence(recursive.store(0, recursive.sigmoid, 1000), **NAMES)


def test_a_sigmoid_gain_is_recovered(sigmoid):
    assert sigmoid.states == {"y[t-1]": None, "u[t-1]": "y"}
    assert sigmoid.evidence.loc["u[t-1]"].idxmax() == "y"
    curve = sigmoid.curves["u[t-1]"]
    assert ((curve["estimate"] - 0.4 * recursive.sigmoid(curve.index)).abs() < 3 * curve["std_error"]).mean() > 0.9
    values = [sigmoid.model.parameters[name] for name in ("r1", "c", "d", "m", "w")]
    assert values == pytest.approx([0.8, 0.2, 0.4, 2, 0.3], rel=0.08)
    assert len(sigmoid.plot().axes[0].lines) == 3


def test_the_result_is_an_ordinary_model(sigmoid, tmp_path):
    other = recursive.store(1, recursive.sigmoid)
    for model in (sigmoid.model, sigmoid.conditional.best):
        ds.save(model, tmp_path / "model.json")
        loaded = ds.load(tmp_path / "model.json")
        assert str(loaded) == str(model)
        assert loaded.inputs == ("u",)
        blind = other.assign(y=other["y"].where(other.index == 0))
        pd.testing.assert_frame_equal(loaded.simulate(blind), model.simulate(other))
        assert loaded.score(other).loc["y", "rmse"] < 0.12


def test_a_conditional_score_stands_beside_the_free_runs(sigmoid):
    for shown in (sigmoid, sigmoid.ranking, sigmoid.conditional):
        assert "free-run RT2  conditional RT2" in str(shown)
    assert "with measured y as the state; the free run's RT2 is" in str(sigmoid.conditional.best)


def test_a_pole_that_depends_on_another_column_in_a_list_of_records_with_gaps():
    random, frames = np.random.default_rng(0), []
    for _ in range(2):
        u, kelvin, x = (
            random.exponential(size=400),
            283 + 5 * np.sin(np.arange(400) / 30) + random.normal(size=400),
            [0],
        )
        for t in range(399):
            x.append((0.7 - 0.02 * (kelvin[t] - 283)) * x[-1] + u[t - 1] * (t > 0))
        y = np.where(random.random(400) < 0.05, np.nan, x + random.normal(0, 0.2, 400))
        frames.append(pd.DataFrame({"rain (mm)": u, "flow rate": y, "T": kelvin, "junk": random.normal(size=400)}))
    found = ds.state_dependence(frames, output="flow rate", inputs="rain (mm)")
    assert found.states == {"flow rate[t-1]": "T", "rain (mm)[t-2]": None}
    assert found.model.fit.sigma["flow rate"] == pytest.approx(0.2, rel=0.1)
    with pytest.raises(ValueError, match="nothing to condition on"):
        _ = found.conditional


def test_an_input_that_acts_at_once_cannot_read_the_output_of_its_own_row():
    record = recursive.store(0, recursive.sigmoid, 1000).assign(u=lambda r: r["u"].shift(fill_value=0))
    found = ds.state_dependence(record, **NAMES, states={"u": "y"}, order=(1, 1, 0))
    assert found.model.parameters["m"] == pytest.approx(2, abs=0.1)
    assert found.conditional.best.fit.sigma["y"] > 0.095


def test_a_second_order_store_behind_an_input_nonlinearity():
    random = np.random.default_rng(0)
    record = pd.DataFrame({"u": random.exponential(size=800)})
    record["y"] = ds.TransferFunction([0.5, -0.44], [1, -1.45, 0.475], delay=1).simulate(record**0.6)["y"]
    found = ds.state_dependence(record.assign(y=record["y"] + random.normal(0, 0.03, 800)), **NAMES)
    assert found.states["u[t-1]"] == "u"
    assert found.ranking.table["order"][0] == "[2 2 1]"
    assert found.model.r2["y"] > 0.98


def test_canning(shared_file):
    shared_file("data/hydrology")
    found = recursive.canning()
    assert found.states["rain_mm[t-1]"] == "flow_mm"
    gain = found.curves["rain_mm[t-1]"]["estimate"]
    assert (np.diff(np.interp([0, 0.01, 0.03, 0.15, 0.5], gain.index, gain)) > 0).all()
    assert found.conditional.table["conditional_rt2"][0] >= 0.95


@pytest.mark.parametrize("form", ds.libraries("dependence")["form"])
def test_each_form_is_fitted_alike_in_any_units(form):
    space = ds.Space({"y": f"dependence.{form}(x)"}, libraries=["dependence"], kind="static")
    structure, record = space.derive({}).structure, pd.DataFrame({"x": np.linspace(0.1, 4, 40)})
    record["y"] = ds.Model.from_structure(structure, dict.fromkeys(structure.parameters, 1.4), {}).simulate(record)["y"]
    model = ds.fit(space, record * [1e3, -1e-4], errors="additive")
    np.testing.assert_allclose(model.fitted["y"], record["y"] * -1e-4, atol=1e-4 * record["y"].max() * 1e-4)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (20, {}, "too short"),
        (500, {"states": ["hat"]}, "Did you mean 'heat'"),
        (500, {"states": {"v": "heat"}}, "no input or term"),
        (500, {"inputs": []}, "one or more"),
        (500, {"order": (1, 1)}, r"\(n, m, delay\)"),
    ],
)
def test_errors_name_their_cause(rows, options, message):
    with pytest.raises(ValueError, match=message):
        ds.state_dependence(recursive.store(0)[:rows], **NAMES | options)
