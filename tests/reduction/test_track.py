import kalman
import numpy as np
import pandas as pd
import pytest
import recursive
from scipy.integrate import solve_ivp
from scipy.signal import lfilter
from statsmodels.tsa.filters.hp_filter import hpfilter
from statsmodels.tsa.statespace.mlemodel import MLEModel

import dynsift as ds

WHITE = {"noise": (0, 0)}


@pytest.mark.parametrize("rows", [1_000, 100_000])
def test_a_smooth_trend_agrees_with_statsmodels(rows):
    assert max(kalman.disagreement(rows).values()) < 1e-8


def test_the_likeliest_ratio_is_statsmodels():
    record = kalman.trend(1000)
    ours, theirs = ds.track(record, **WHITE), kalman.smooth_trend(record).fit(method="nm", maxiter=2000, disp=0)
    assert ours.log_likelihood == pytest.approx(theirs.llf, abs=1e-3)
    assert ours.nvr["level"] == pytest.approx(theirs.params.iloc[1] / theirs.params.iloc[0], rel=0.02)


def test_a_dynamic_regression_agrees_with_statsmodels():
    record = recursive.regression(0, np.linspace(1, 2, 500)).assign(u=lambda r: 1e3 * r["u"])
    record.loc[[0, 7, 100, 101], "y"] = np.nan
    ours = ds.track(record, inputs="u", nvr={"level": 1e-2, "u": 1e-9}, **WHITE)
    peer = MLEModel(record["y"], k_states=2, initialization="diffuse")
    peer["design"] = np.array([np.ones(500), record["u"]])[None]
    peer["transition"] = peer["selection"] = np.eye(2)
    peer["obs_cov"], peer["state_cov"] = [[ours.sigma**2]], ours.sigma**2 * np.diag([1e-2, 1e-9])
    theirs = peer.smooth([])
    assert ours.log_likelihood == pytest.approx(theirs.llf, abs=1e-8)
    np.testing.assert_allclose(ours.parameters, theirs.smoothed_state.T, rtol=1e-8)
    np.testing.assert_allclose(ours.recursive[3:], theirs.filtered_state.T[3:], rtol=1e-8)
    np.testing.assert_allclose(
        ours.standard_errors[3:] ** 2, np.einsum("iit->ti", theirs.smoothed_state_cov)[3:], rtol=1e-7
    )
    assert ours.recursive.iloc[:2].isna().all(axis=None)


def test_cycles_and_coloured_noise_agree_with_statsmodels():
    record = kalman.trend(400).add(np.sin(np.arange(400) * np.pi / 6), axis=0)
    ours = ds.track(record, periods=12, harmonics=1, nvr={"level": 1e-4, "cycle 12": 1e-3}, noise=(1, 0))
    options = {"freq_seasonal": [{"period": 12, "harmonics": 1}], "autoregressive": 1}
    (phi,), variance = ours.noise.ar, ours.sigma**2
    theirs = kalman.smooth_trend(record, **options).smooth(
        [0, 1e-4 * variance, 1e-3 * variance, variance * (1 - phi**2), phi]
    )
    np.testing.assert_allclose(ours.components, theirs.smoothed_state[[0, 2]].T, atol=1e-8)
    assert ours.log_likelihood == pytest.approx(theirs.llf, abs=1e-7)


def test_an_integrated_walk_is_the_hodrick_prescott_filter():
    record = kalman.trend(300).interpolate().bfill()
    np.testing.assert_allclose(ds.track(record, nvr=1 / 1600, **WHITE).fitted["y"], hpfilter(record["y"])[1], atol=1e-9)


def test_a_smoothed_walk_finds_the_persistence_of_its_slope():
    random = np.random.default_rng(0)
    record = pd.Series(
        lfilter([1], [1, -0.9], random.normal(0, 0.2, 3000)).cumsum() + random.normal(size=3000), name="y"
    )
    model = ds.track(record, walk="smoothed", **WHITE)
    assert (model.tuning.persistence["level"], model.nvr["level"]) == pytest.approx((0.9, 0.04), abs=0.015)


def test_first_rows_that_determine_nothing_do_no_harm():
    """Twelve harmonics' first samples are collinear to rounding, and the mean dwarfs the noise."""
    times = np.arange(3000.0)
    waves = [wave(2 * np.pi * k * times / 1000) for k in range(1, 7) for wave in (np.cos, np.sin)]
    record = pd.DataFrame({"y": 1e9 + waves[0] - 0.3 * waves[5] + np.random.default_rng(0).normal(0, 0.1, 3000)})
    model = ds.track(record, periods=1000, harmonics=6, walk={"level": "constant"}, nvr=0, **WHITE)
    exact = np.linalg.lstsq(np.column_stack([np.ones(3000), *waves]), record["y"] - 1e9)[0]
    np.testing.assert_allclose(model.parameters.iloc[[0, -1], 1:13], [exact[1:]] * 2, atol=1e-6)


def test_absent_rows_are_missing_ones_and_order_and_units_do_not_matter():
    record = recursive.regression(1, np.linspace(1, 2, 500))
    absent = np.random.default_rng(0).random(500) < 0.2
    absent[0] = False
    options = {"inputs": "u", "walk": "integrated", "noise": (1, 0)}
    masked = ds.track(record.assign(y=record["y"].mask(absent)), **options).parameters["u"][~absent]
    dated = (
        (record * [1e-6, 1e6])
        .set_axis(pd.date_range("2000", periods=500, freq="h"))[~absent]
        .sample(frac=1, random_state=0)
    )
    np.testing.assert_allclose(ds.track(dated, **options).parameters["u"] / 1e12, masked, rtol=1e-3)


def test_uneven_rows():
    random = np.random.default_rng(0)
    times = np.sort(random.uniform(0, 100, 400))
    model = ds.track(pd.DataFrame({"y": np.sin(times / 8) + random.normal(0, 0.1, 400)}, times))
    assert np.abs(model.fitted["y"] - np.sin(times / 8)).mean() < 0.03
    assert np.abs(model.parameters["level slope"] - np.cos(times / 8) / 8).mean() < 0.015


def test_a_step_change_is_found_and_a_stated_one_is_measured():
    assert all(recursive.step_change(seed)["found"] for seed in range(5))
    record = recursive.regression(0, np.where(np.arange(500) < 300, 1.0, 1.5))
    model = ds.track(record, inputs="u", walk={"level": "constant", "u": "constant"}, breaks={"u": [300]}, **WHITE)
    design = np.column_stack([np.ones(500), record["u"], record["u"] * (record.index >= 300)])
    jump = np.linalg.lstsq(design, record["y"])[0][2], model.sigma * np.sqrt(np.linalg.inv(design.T @ design)[2, 2])
    assert model.jumps.loc[(300, "u")].tolist() == pytest.approx(jump)
    assert model.varies == {"u": True}


@pytest.mark.parametrize("moment", ["2003-01-01", 2003, pd.Timestamp("2002-12-20")])
def test_a_break_in_a_dated_record(moment):
    index = pd.date_range("2000", periods=72, freq="MS")
    record = pd.DataFrame({"y": 5.0 * (index.year >= 2003) + np.random.default_rng(0).normal(0, 0.1, 72)}, index)
    assert ds.track(record, breaks=moment).jumps["jump"].to_dict() == {(index[36], "level"): pytest.approx(5, abs=0.2)}


def test_a_drifting_gain_by_riv_and_rivc():
    scores = recursive.drifting_gain(0)
    assert scores["RIV found"] and scores["RIVC found"]
    assert max(scores["RIV RMS error"], scores["RIVC RMS error"]) < 0.03


def test_a_moving_pole_despite_noise_on_the_output():
    random, poles = np.random.default_rng(0), 0.6 + 0.3 * np.sin(np.arange(1000) / 200)
    u, x = random.exponential(size=1000), np.zeros(1000)
    for t in range(1, 1000):
        x[t] = poles[t] * x[t - 1] + 0.5 * u[t - 1]
    model = ds.track(pd.DataFrame({"u": u, "y": x + random.normal(0, 0.2, 1000)}), inputs="u", order=(1, 1, 1))
    assert model.varies == {"a1": True, "b0": False}
    assert np.abs(model.parameters["a1"] + poles).mean() < 0.02
    assert np.median(model.parameters["time constant"] * -np.log(poles)) == pytest.approx(1, abs=0.03)


def test_a_continuous_oscillator_that_stiffens():
    random, times = np.random.default_rng(0), np.arange(600) * 0.25
    u, stiffness = random.normal(size=75).repeat(8), 1 + times / 300
    x = [np.zeros(2)]
    for k in range(599):
        x.append(
            solve_ivp(lambda t, s, k=k: [s[1], u[k] - 0.6 * s[1] - stiffness[k] * s[0]], [0, 0.25], x[-1], rtol=1e-8).y[
                :, -1
            ]
        )
    record = pd.DataFrame({"u": u, "y": np.array(x)[:, 0] + random.normal(0, 0.05, 600)}, times)
    model = ds.track(record, inputs="u", order=(2, 1, 0), continuous=True)
    assert model.varies == {"a1": False, "a2": True, "b0": False}
    assert np.abs(model.parameters["a2"] - stiffness).mean() < 0.02


def test_constant_coefficients_are_those_of_identify():
    record, options = recursive.store(3), {"output": "y", "inputs": "u", "order": (1, 1, 1), **WHITE}
    constant, last = ds.identify(record, at_rest=False, **options).best, ds.track(record, walk="constant", **options)
    assert last.parameters.iloc[-1][["a1", "b0"]].tolist() == pytest.approx([constant.den[1], *constant.num], abs=1e-4)
    assert last.standard_errors["a1"].iloc[-1] == pytest.approx(constant.standard_errors["a1"], rel=0.05)


def test_a_dynamic_autoregression():
    random, memory, y = np.random.default_rng(0), np.linspace(-0.5, 0.9, 2000), np.zeros(2000)
    for t in range(1, 2000):
        y[t] = memory[t] * y[t - 1] + random.normal()
    model = ds.track(pd.DataFrame({"y": y}), lags=2)
    assert model.varies == {"y[t-1]": True, "y[t-2]": False}
    assert np.abs(model.parameters["y[t-1]"] - memory).mean() < 0.06


def test_constants_are_called_constant():
    assert pd.DataFrame(map(recursive.called_constant, range(10))).mean().min() >= 0.9


def test_mauna_loa(shared_file):
    shared_file("data/climate")
    assert np.median(list(recursive.mauna_loa(range(1960, 2025, 8)))) <= 0.4


def test_display_plot_and_parts():
    record = recursive.regression(0, np.linspace(1, 2, 500)).rename(columns={"u": "level", "y": "$y$"})
    model = ds.track(record, inputs="level", periods=20, harmonics=1, breaks={"intercept": 9})
    np.testing.assert_allclose(model.components.sum(axis=1), model.fitted["$y$"])
    assert "varies (p < 1e-9)" in str(model)
    assert [panel.get_title("left").split(":")[0] for panel in model.plot().axes[1:]] == [
        "intercept slope",
        "cycle 20 amplitude",
        "level",
    ]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda r: r[:3], {}, "too short"),
        (lambda r: r[:8], {"lags": 4}, "too short"),
        (lambda r: r, {"periods": 900}, "too short for a period"),
        (lambda r: r, {"periods": 1.5}, "cannot be seen"),
        (lambda r: r, {"periods": "year"}, "no dates"),
        (lambda r: r.assign(u=3.0), {"inputs": "u"}, "'u' cannot be told"),
        (lambda r: r.assign(y=3.0), {}, "never changes"),
        (lambda r: r, {"breaks": 900}, "break at 900"),
        (lambda r: r.assign(u=r["u"] * (r.index < 50)), {"inputs": "u", "breaks": {"u": 99}}, "jump in 'u' at 99"),
        (lambda r: r, {"walk": "wander"}, "choices"),
        (lambda r: r, {"walk": {"levle": "random"}}, "Did you mean 'level'"),
        (lambda r: r, {"nvr": -1}, "positive"),
        (lambda r: r.drop(9), {"lags": 1}, "evenly spaced"),
        (lambda r: r, {"inputs": "u", "lags": 1, "order": 1}, "not both"),
        (lambda r: [r, r], {}, "one record"),
        (lambda r: r, {"output": None}, "which column"),
    ],
)
def test_errors_name_their_cause(change, options, message):
    with pytest.raises(ValueError, match=message):
        ds.track(change(recursive.regression(0, 1.0)), **{"output": "y"} | options)


@pytest.mark.parametrize("form", ["lags", "order"])
def test_rounding_is_not_taken_for_change(form):
    record = pd.DataFrame({"u": np.random.default_rng(0).exponential(size=300)})
    record["y"] = lfilter([0, 0.4], [1, -0.8], record["u"])
    assert not any(ds.track(record, inputs="u", **{form: (1, 1, 1)}).varies.values())


def test_the_error_of_the_gain_behind_slow_poles():
    random = np.random.default_rng(0)
    record = pd.DataFrame({"u": random.normal(size=3000)})
    record["y"] = ds.TransferFunction.from_poles([0.99, 0.97], delay=1).simulate(record)["y"] + random.normal(
        0, 0.01, 3000
    )
    model = ds.identify(record, output="y", inputs="u", order=(2, 1, 1), at_rest=False, **WHITE).best
    error = ds.track(record, order=model, walk="constant", **WHITE).standard_errors["gain"].iloc[-1]
    assert error == pytest.approx(np.ptp(model.intervals().loc["all", "gain"]) / 3.92, rel=0.15)


@pytest.mark.parametrize("rows", [4, 6, 30])
def test_a_record_without_noise(rows):
    model = ds.track(pd.DataFrame({"y": 2 + 0.5 * np.arange(rows)}))
    np.testing.assert_allclose(model.parameters["level slope"], 0.5)
    assert model.varies["level"]
