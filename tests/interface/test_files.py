import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import recursive

import dynsift as ds
from dynsift.case_studies import cascade

SAVED = Path(__file__).with_name("saved")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.json"


def reloaded(result, path):
    ds.save(result, path)
    json.loads(path.read_text(encoding="utf-8"), parse_constant=pytest.fail)
    loaded = ds.load(path)
    assert str(loaded) == str(result)
    assert loaded.to_dict() == result.to_dict()
    return loaded


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(25) / 3),
        pd.date_range("2020-03-20", periods=25, name="date"),
        pd.date_range("2020-03-20", periods=25, freq="1000min", tz="Europe/Berlin"),
        pd.period_range("2020-01", periods=25, freq="M"),
        pd.to_timedelta(np.arange(25), unit="h"),
    ],
)
def test_a_fitted_model_comes_back_whole(logistic_record, index, path):
    record = logistic_record.set_axis(index).rename(columns={"N": "N `(\N{MICRO SIGN}g)"})
    record.iloc[3] = np.nan
    model = ds.fit({"N": "a*b*N*(1 - N/K) + 1e-9*t"}, [record, record * 1.1], columns={"N": record.columns[0]})
    loaded = reloaded(model, path)
    np.testing.assert_array_equal(loaded.simulate([record, record * 1.1]), model.fitted)
    assert loaded.fitted.index.equals(model.fitted.index)
    pd.testing.assert_frame_equal(loaded.draw(5), model.draw(5))


def test_every_kind_of_result_comes_back(growth_ranking, path):
    pd.testing.assert_frame_equal(reloaded(growth_ranking, path).table, growth_ranking.table)
    assert reloaded(ds.Model({"x": "u - k*x"}, parameters={"k": -1}), path).fit is None
    reduction = ds.reduce(cascade(), max_order=2)
    with pytest.raises(ds.FitError, match="tolerance"):
        _ = reloaded(reduction, path).best
    np.testing.assert_array_equal(reloaded(reduction[0], path).fitted, reduction[0].fitted)


@pytest.mark.parametrize(
    "options",
    [
        {"inputs": ["u", "v"]},
        {"inputs": ["u"], "continuous": True, "poles": "real", "order": (2, 1, None)},
        {"inputs": ["u", "v"], "nonlinearity": "soil_moisture", "order": (1, 1, 1)},
        {"inputs": "step", "sampling": "mean", "integrator": True, "order": 2},
    ],
    ids=["inputs", "continuous", "nonlinear", "step"],
)
def test_a_transfer_function_comes_back_whole(options, path):
    random = np.random.default_rng(0)
    record = pd.DataFrame(random.exponential(size=(200, 2)), columns=["u", "v"])
    record["y"] = 3 + (record["u"] - record["v"] / 3).shift(2).ewm(4).mean() + random.normal(0, 0.05, 200)
    model = ds.identify([record.iloc[10:90], record.iloc[100:]], output="y", **options).best
    for copy in (reloaded(model, path), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(copy.fitted, model.fitted, check_exact=True)
        pd.testing.assert_frame_equal(copy.intervals(size=20), model.intervals(size=20), check_exact=True)


@pytest.mark.parametrize(
    "options",
    [
        {"periods": "week", "walk": "smoothed", "breaks": "2020-03-01", "noise": (1, 1)},
        {"inputs": "u", "lags": (1, 2, 1), "nvr": {"y[t-1]": 1e-4}},
        {"inputs": "u", "order": (1, 1, None), "continuous": True},
    ],
)
def test_a_varying_model_comes_back_whole(options, path):
    record = recursive.store(0, np.linspace(1, 2, 200), 200).set_axis(pd.date_range("2020", periods=200))
    model = ds.track(record, output="y", **options)
    for copy in (reloaded(model, path), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(
            copy.bands().quantiles(), model.bands().quantiles(), check_exact=True, check_freq=False
        )


def test_a_controller_comes_back_whole(path):
    controller, target = ds.pip_control(ds.reduce(cascade()), limits=(0, None)), pd.Series(np.ones(50))
    pd.testing.assert_frame_equal(reloaded(controller, path).run(target), controller.run(target), check_exact=True)


def test_the_varying_model_and_controller_of_format_5_open():
    expected = json.loads((SAVED / "last_fitted_values.json").read_text())
    assert ds.load(SAVED / "v5_varying.json").parameters.iloc[-1].tolist() == pytest.approx(
        expected["v5_varying"], rel=1e-3
    )
    run = ds.load(SAVED / "v5_controller.json").run(pd.Series(np.ones(9)))
    assert run.iloc[-1].tolist() == pytest.approx(expected["v5_controller"])


def test_a_transfer_matrix_comes_back_whole(path):
    model = ds.reduce((np.diag([-1.0, -2, -3]), np.eye(3, 2) + 1, np.eye(2, 3) + 2), order=2).best
    loaded = reloaded(model, path)
    np.testing.assert_array_equal(loaded.to_control().A, model.to_control().A)
    pd.testing.assert_frame_equal(loaded.fitted, model.fitted, check_exact=True)


def test_a_transfer_function_of_version_1_keeps_its_numbers():
    saved, model = (
        json.loads((SAVED / "v1_transfer_function.json").read_text()),
        ds.load(SAVED / "v1_transfer_function.json"),
    )
    assert (model.num.tolist(), model.den.tolist(), model.delay) == (saved["num"], saved["den"], saved["delay"])
    assert model.initial == pytest.approx(saved["initial"], rel=1e-12)
    assert (model.operating_point, model.yic) == (saved["operating_point"], saved["yic"])
    assert model.standard_errors == saved["fit"]["standard_errors"]


@pytest.mark.parametrize(
    "sample", [*sorted(SAVED.glob("v[1-467]*.json")), SAVED / "v5_conditional.json"], ids=lambda sample: sample.stem
)
def test_files_of_every_format_version_open(sample):
    loaded = ds.load(sample)
    model = loaded.best if isinstance(loaded, ds.Ranking) else loaded
    expected = json.loads((SAVED / "last_fitted_values.json").read_text())[sample.stem]
    assert model.fitted.iloc[-1].tolist() == pytest.approx(expected, rel=1e-7)
    assert str(loaded)
    assert model.draw(3).shape == (3, len(model.standard_errors))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "damaged, or is not JSON"),
        (lambda text: "[" * 100_000, "damaged, or is not JSON"),
        (lambda text: "{}", "not saved by dynsift"),
        (lambda text: text.replace('"version": ', '"version": 9'), "later dynsift"),
        (lambda text: text.replace('"covariance"', '"other"'), "damaged"),
        (lambda text: text.replace('"ode"', '"os.system"'), "holds a 'os.system'"),
        (lambda text: text.replace("r*N*(1 - N/K)", "__import__('os')"), "Cannot read the formula"),
        (lambda text: text.replace('"K": ', '"K": 1', 1), "damaged"),
    ],
)
def test_a_bad_file_is_refused_with_a_reason(logistic_fit, path, damage, message):
    path.write_text(damage(json.dumps(logistic_fit.to_dict())))
    with pytest.raises(ValueError, match=message):
        ds.load(path)


@pytest.mark.parametrize("seed", range(30))
def test_a_changed_byte_is_noticed_unless_it_changes_nothing(logistic_fit, path, seed):
    ds.save(logistic_fit, path)
    content, random = bytearray(path.read_bytes()), np.random.default_rng(seed)
    content[random.integers(len(content))] = random.choice(list(b"0123456789-e x"))
    path.write_bytes(content)
    try:
        assert ds.load(path).to_dict() == logistic_fit.to_dict()
    except ValueError as error:
        assert str(error).startswith("Cannot load")


def test_a_file_may_be_laid_out_anew_or_edited_without_its_checksum(logistic_fit, path):
    ds.save(logistic_fit, path)
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content, indent=2))
    assert ds.load(path).parameters == logistic_fit.parameters
    content["parameters"]["K"] = 700
    path.write_text(json.dumps(content))
    with pytest.raises(ValueError, match="checksum does not match"):
        ds.load(path)
    del content["checksum"]
    path.write_text(json.dumps(content))
    assert ds.load(path).parameters["K"] == 700


def test_a_failed_save_leaves_the_earlier_file(logistic_fit, path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    path.write_text("earlier")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        ds.save(logistic_fit, path)
    assert path.read_text() == "earlier"
    assert list(path.parent.iterdir()) == [path]
