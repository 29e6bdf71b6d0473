import linear_systems as systems
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import solve_triangular, toeplitz
from scipy.optimize import least_squares
from scipy.signal import lfilter

import dynsift as ds

RAIN = np.random.default_rng(0).exponential(size=400)


def identify(record, **options):
    return ds.identify(record, output="y", inputs=["u"], **options)


def two_stores(size, seed):
    """Time constants 3 and 50 with gains 0.4 and 0.6, under coloured noise."""
    random = np.random.default_rng(seed)
    u = np.repeat(random.choice([-1.0, 1.0], size // 5), 5)
    clean = sum(
        lfilter([0, gain * (1 - pole)], [1, -pole], u) for gain, pole in [(0.4, np.exp(-1 / 3)), (0.6, np.exp(-1 / 50))]
    )
    return pd.DataFrame({"u": u, "y": clean + lfilter([0.03], [1, -0.85], random.normal(size=size))})


@pytest.mark.parametrize("delay", [0, 1, 4, 37])
def test_recovers_a_delayed_store(delay):
    model = identify(pd.DataFrame({"u": RAIN, "y": lfilter([0] * delay + [0.6], [1, -0.8], RAIN)})).best
    assert model.order == (1, 1, delay)
    assert model.gain == pytest.approx(3)
    assert model.rt2 == pytest.approx(1)


def test_a_record_that_starts_in_motion_about_an_offset():
    y = 50 + lfilter([0, 0, 0, 1, -0.5], [1, -1.5, 0.7], RAIN)
    record = pd.DataFrame({"u": RAIN, "y": y}, index=np.arange(400) / 4).iloc[100:]
    model = identify(record).best
    assert model.order == (2, 2, 3)
    np.testing.assert_allclose(model.fitted["y"], record["y"], rtol=1e-8)
    pd.testing.assert_frame_equal(model.simulate(record), model.fitted)
    later = record.iloc[50:]
    assert model.simulate(later)["y"].iloc[0] == pytest.approx(later["y"].iloc[0])
    assert model.simulate(later[["u"]].set_axis(later.index + 1000))["y"].iloc[0] == pytest.approx(
        model.operating_point["y"]
    )
    np.testing.assert_allclose(model.simulate(later)["y"].iloc[-50:], later["y"].iloc[-50:], rtol=1e-8)
    assert model.simulate(later, initial={"y": 7})["y"].iloc[0] == pytest.approx(7)
    with pytest.raises(ValueError, match=r"time step is 0.25"):
        model.simulate(record.iloc[::2])


@pytest.mark.parametrize("seed", range(5))
def test_finds_the_order_and_modes_under_coloured_noise(seed):
    model = identify(two_stores(5000, seed)).best
    assert model.order == (2, 2, 1)
    assert model.modes["time_constant"].tolist() == pytest.approx([50, 3], rel=0.25)
    assert model.modes["gain"].sum() == pytest.approx(model.gain)


def test_the_optimum_rt2_and_yic_match_general_least_squares():
    record = two_stores(1000, 0)
    u, y = record["u"].to_numpy(), record["y"].to_numpy()
    model = identify(record, order=(2, 2, 1), at_rest=True, noise=(0, 0)).best
    peer = least_squares(
        lambda p: y - lfilter([0, *p[2:]], [1, *p[:2]], u),
        [-1.7, 0.702, 0.12, -0.118],
        "3-point",
        xtol=1e-14,
        ftol=1e-14,
    )
    assert list(model.parameters.values()) == pytest.approx(peer.x, rel=1e-4)
    assert model.rt2 == pytest.approx(1 - peer.fun.var() / y.var())
    variance = np.mean(peer.fun**2)
    relative = np.diag(variance * np.linalg.inv(peer.jac.T @ peer.jac)) / peer.x**2
    assert model.yic == pytest.approx(np.log(variance / y.var()) + np.log(relative.mean()), abs=0.01)


def test_standard_errors_allow_for_coloured_noise():
    models = [identify(two_stores(2000, seed), order=(2, 2, 1), at_rest=True).best for seed in range(60)]
    scatter = np.std([model.parameters["a1"] for model in models])
    assert np.median([model.standard_errors["a1"] for model in models]) == pytest.approx(scatter, rel=0.3)


def test_missing_outputs_and_units():
    record = two_stores(3000, 1)
    record.loc[np.random.default_rng(0).random(3000) < 0.5, "y"] = np.nan
    model, rescaled = identify(record).best, identify(record.set_axis(record.index * 365) * [1e-3, 1e6]).best
    assert model.order == rescaled.order == (2, 2, 1)
    assert rescaled.gain == pytest.approx(1e9 * model.gain, rel=1e-4)
    np.testing.assert_allclose(rescaled.modes["time_constant"], 365 * model.modes["time_constant"], rtol=1e-4)


def test_a_step_from_rest():
    record = pd.DataFrame({"u": 1.0, "y": 2 * (1 - 0.9 ** np.arange(60))})
    assert identify(record, at_rest=True).best.modes.loc[0, ["pole", "gain"]].tolist() == pytest.approx([0.9, 2])


def test_the_noise_model_is_found_and_matches_exact_maximum_likelihood():
    record = systems.record(systems.THIRD_ORDER, 600, 3)
    u, y = record["u"].to_numpy(), record["y"].to_numpy()
    model = identify(record, order=(3, 3, 1), at_rest=True).best
    assert model.noise.order == (1, 1)
    assert model.fit.settings["method"] == "RIV"

    (ar,), (ma,) = model.noise.ar, model.noise.ma
    lags = np.r_[1 + 2 * ar * ma + ma**2, (1 + ar * ma) * (ar + ma) * ar ** np.arange(599)] / (1 - ar**2)
    root = np.linalg.cholesky(toeplitz(lags))
    peer = least_squares(
        lambda p: solve_triangular(root, y - lfilter([0, *p[3:]], [1, *p[:3]], u), lower=True),
        list(model.parameters.values()),
        "3-point",
        method="lm",
    )
    likelihood = -300 * (np.log(2 * np.pi * 2 * peer.cost / 600) + 1) - np.log(np.diag(root)).sum()
    assert model.fit.log_likelihood == pytest.approx(likelihood, abs=0.01)
    assert (ar, ma) == pytest.approx((0.85, 0.5), abs=0.08)


@pytest.mark.parametrize("noise", [(2, 0), (0, 2), (1, 2)])
def test_noise_of_given_orders(noise):
    ar, ma = [0.9, -0.4][: noise[0]], [0.6, 0.3][: noise[1]]
    random = np.random.default_rng(1)
    u = random.normal(size=4000)
    y = lfilter([0, 1], [1, -0.7], u) + lfilter([1, *ma], [1, *-np.array(ar)], random.normal(0, 0.3, 4000))
    model = identify(pd.DataFrame({"u": u, "y": y}), order=(1, 1, 1), noise=noise).best
    assert [*model.noise.ar, *model.noise.ma] == pytest.approx([*ar, *ma], abs=0.05)


def test_a_noise_model_may_not_spoil_the_simulation():
    # Weighted to high frequencies, one pole would follow the fast mode and lose most of the gain.
    u = np.repeat(np.random.default_rng(0).normal(size=600), 5)
    record = pd.DataFrame({"u": u, "y": lfilter([0, 0.1], [1, -0.3], u) + lfilter([0, 0.02], [1, -0.98], u)})
    ranking, plain = identify(record, order=(1, 1, 1)), identify(record, order=(1, 1, 1), noise=(0, 0)).best
    assert "spoiled the simulation" in str(ranking)
    assert ranking.best.rt2 == pytest.approx(plain.rt2, abs=1e-3)
    assert ranking.best.standard_errors["a1"] > 2 * plain.standard_errors["a1"]


def test_a_delay_of_hundreds_of_samples_in_a_record_already_in_motion():
    random = np.random.default_rng(0)
    u = 5 + lfilter([1], [1, -0.9], random.normal(size=4000))
    y = 20 + lfilter([0] * 430 + [0.2, 0.1], [1, -1.3, 0.4], u) + random.normal(0, 0.5, 4000)
    model = identify(pd.DataFrame({"u": u, "y": y}).iloc[1000:]).best
    assert model.delay == 430
    assert model.gain == pytest.approx(3, rel=0.02)
    assert "Taken as given: the first 4" in str(model)


@pytest.fixture(scope="module")
def two_inputs():
    random = np.random.default_rng(0)
    record = pd.DataFrame({"rain": random.exponential(size=1500), "pump": np.repeat(random.normal(size=150), 10)})
    effects = lfilter([0, 0, 0.5], [1, -0.9], record["rain"]) + lfilter(
        [0] * 40 + [-0.2, -0.1], [1, -0.9], record["pump"]
    )
    record["head"] = 12 + effects + random.normal(0, 0.1, 1500)
    return record, ds.identify(record, output="head", inputs=["rain", "pump"]).best


def test_each_input_has_its_own_numerator_and_delay(two_inputs):
    record, model = two_inputs
    assert model.order == (1, (1, 2), (2, 40))
    assert model.gain == pytest.approx({"rain": 5, "pump": -3}, rel=0.02)
    assert model.modes.loc["pump", "time_constant"].tolist() == pytest.approx([-1 / np.log(0.9)], rel=0.02)
    given = ds.identify(record, output="head", inputs=["rain", "pump"], order=(1, [1, 2], [2, None])).best
    assert given.order == model.order


def test_the_part_from_one_input_keeps_its_uncertainty_and_residuals(two_inputs):
    _, model = two_inputs
    part = model["head", "pump"]
    assert (part.order, part.gain, part.rt2) == ((1, 2, 40), model.gain["pump"], model.rt2)
    assert part.standard_errors["b1"] == pytest.approx(model.standard_errors["b1_pump"])
    np.testing.assert_allclose(part.residuals, model.residuals, atol=1e-9)
    with pytest.raises(KeyError, match="'rain', 'pump'"):
        model["head", "snow"]


def test_inputs_that_move_together_are_refused():
    record = pd.DataFrame({"a": RAIN, "b": 2 * RAIN, "y": lfilter([0, 1], [1, -0.5], RAIN)})
    with pytest.raises(ValueError, match="linear mix of the others"):
        ds.identify(record, output="y", inputs=["a", "b"])
    with pytest.raises(ds.FitError, match="too much alike"):
        ds.identify(
            record.assign(b=record["a"].shift(fill_value=0)), output="y", inputs=["a", "b"], order=(1, 1, [1, 0])
        )


def test_an_oscillation_is_not_mistaken_for_delay():
    random = np.random.default_rng(0)
    u = lfilter([1], [1, -0.95], random.normal(size=2500))
    num, den = systems.polynomials({-1 / 40 + 0.2j: 1.0, -1 / 5: -1.0})
    y = lfilter([0] * 30 + list(num), den, u)
    record = pd.DataFrame({"u": u, "y": y + random.normal(0, 0.03 * y.std(), 2500)}).iloc[1000:]
    model = identify(record).best
    assert (model.order[0], model.delay) == (3, pytest.approx(30, abs=1))


def test_one_sine_wave_is_said_to_be_too_plain():
    u = np.sin(np.arange(500) / 5)
    record = pd.DataFrame({"u": u, "y": lfilter([0, 1, 0.5], [1, -1.3, 0.4], u)}).iloc[200:]
    assert "The inputs are too plain" in str(identify(record))


def test_several_records_share_a_model_and_start_as_they_will():
    whole = pd.DataFrame({"u": RAIN, "y": 3 + lfilter([0, 1, -0.5], [1, -1.5, 0.7], RAIN)})
    records = [whole.iloc[start : start + 30] for start in range(20, 380, 45)]
    model = identify(records).best
    assert model.order == (2, 2, 1)
    assert model.den == pytest.approx([1, -1.5, 0.7])
    np.testing.assert_allclose(model.simulate(records)["y"], pd.concat(records)["y"], rtol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_a_slow_mode_that_only_a_long_record_shows(seed):
    record = systems.record({-1 / 3: 0.5, -1 / 1500 + 0.003j: 0.5}, 100_000, seed, decibels=100)
    record["y"] += np.random.default_rng(seed).normal(0, 0.7 * record["y"].std(), 100_000)
    modes = identify(record, order=(3, 3, 1), at_rest=True, noise=(0, 0)).best.modes
    assert [*modes["time_constant"], modes["period"][0]] == pytest.approx([1500, 3, 2 * np.pi / 0.003], rel=0.1)


def test_most_outputs_may_be_missing():
    record = two_stores(30_000, 4)
    record.loc[np.random.default_rng(0).random(30_000) < 0.97, "y"] = np.nan
    model = identify(record).best
    assert model.order == (2, 2, 1)
    assert model.modes["time_constant"].tolist() == pytest.approx([50, 3], rel=0.2)


@pytest.mark.parametrize("continuous", [False, True])
def test_times_rounded_in_the_file_are_taken_as_even(continuous):
    record = pd.DataFrame({"u": RAIN, "y": lfilter([0, 0.2], [1, -0.8], RAIN)}, np.round(np.arange(400) / 30, 2))
    model = identify(record, continuous=continuous).best
    assert model.modes["time_constant"].tolist() == pytest.approx([-1 / 30 / np.log(0.8)], rel=1e-3)
    assert model.rt2 == pytest.approx(1)


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("first", [-5, 0, 0.5])
def test_a_step_with_no_input_column_comes_at_time_zero(first, continuous):
    times = np.arange(first, 60, 0.5)
    rise = 2 * -np.expm1(-times.clip(0) / 1.5) + 3 * -np.expm1(-times.clip(0) / 12)
    model = ds.identify(pd.DataFrame({"y": 20 + rise}, times), output="y", inputs="step", continuous=continuous).best
    np.testing.assert_allclose(model.modes[["time_constant", "gain"]], [[12, 3], [1.5, 2]], rtol=1e-4)
    np.testing.assert_allclose(model.fitted["y"], 20 + rise, rtol=1e-7)
    doubled = model.simulate(pd.DataFrame({"step": 2.0}, np.arange(0, 400, 0.5)))
    assert doubled["y"].iloc[-1] == pytest.approx(30, rel=1e-5)


@pytest.mark.parametrize("times", [np.arange(0, 80, 0.5), np.geomspace(0.05, 80, 60)], ids=["even", "uneven"])
def test_an_impulse_with_no_input_column(times):
    curve = 4 * np.exp(-times / 2) + np.exp(-times / 15)
    model = ds.identify(pd.DataFrame({"y": curve}, times), output="y", inputs="impulse").best
    np.testing.assert_allclose(model.modes[["time_constant", "amplitude"]], [[15, 1], [2, 4]], rtol=1e-4)


def test_the_table_has_each_criterion_and_rejected_orders_have_a_reason():
    ranking = identify(two_stores(3000, 0), order=[(1, 1, 1), (2, 2, 1), (3, 3, 1), (4, 4, 1)])
    table = ranking.table.set_index("order")
    assert table.index[0] == "[2 2 1]"
    assert table["bic"].idxmin() == "[2 2 1]"
    assert table.loc["[1 1 1]", "rt2"] < table.loc["[2 2 1]", "rt2"]
    assert table.loc["[2 2 1]", "yic"] == ranking.best.yic
    assert len(ranking.failures) + len(table) == 4
    assert ranking.failures["reason"].str.contains("cancels a zero").sum() >= 1
    assert ranking.rule in str(ranking)


def test_no_row_of_the_table_is_far_worse_than_one_nested_in_it():
    orders = [(n, 1, delay) for n in (1, 2, 3, 4) for delay in (0, 1)]
    table = identify(two_stores(20_000, 3), order=orders, at_rest=True, noise=(0, 0)).table
    for _, rows in table.groupby("delay"):
        assert rows["rt2"].min() > rows.loc[rows["n"].idxmin(), "rt2"] - 0.01


def test_checks_find_colour_and_a_missed_effect():
    record = two_stores(3000, 0)
    assert identify(record).best.checks["passed"].all()
    uncoloured = identify(record, order=(2, 2, 1), noise=(0, 0)).best
    assert uncoloured.checks["passed"].tolist() == [False, True]
    assert uncoloured.correlations.loc[1, "innovations"] > 0.3
    late = identify(record, order=(2, 2, 3), noise=(2, 0)).best
    assert "fail the check of cross-correlation with u" in str(late)
    assert len(late.plot_checks().axes) == 2


def test_intervals_on_time_constants_cover_the_truth():
    covered = []
    for seed in range(60):
        ends = identify(two_stores(3000, seed), order=(2, 2, 1)).best.intervals(0.8, size=400)["time_constant"]
        covered += [ends.loc[k, "low"] < truth < ends.loc[k, "high"] for k, truth in enumerate([50, 3])]
    assert 0.7 < np.mean(covered) < 0.9


def test_bands_cover_the_observations():
    record = two_stores(1000, 2)
    bands = identify(record, order=(2, 2, 1)).best.bands(size=300).quantiles([0.05, 0.95])["y"]
    assert 0.85 < record["y"].between(bands[0.05], bands[0.95]).mean() < 0.97


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda r: r.assign(u=1.0), {}, "input 'u' never changes"),
        (lambda r: r.assign(y=1.0), {}, "output 'y' never changes"),
        (lambda r: r.assign(u=r["u"].mask(r.index == 7)), {}, "missing at 1 time, first at 7"),
        (lambda r: r.drop(index=20), {}, "after time 19 it is 2"),
        (lambda r: r.iloc[3:7], {"order": (2, 2, 1)}, "too few"),
        (lambda r: r, {"order": (2, 2)}, r"\(n, m, delay\)"),
        (lambda r: r.rename(columns={"y": "Y"}), {}, "Did you mean 'Y'"),
        (lambda r: r.iloc[:2], {}, "too few rows"),
        (lambda r: r.assign(y=np.nan), {}, "'y' has no values"),
        (lambda r: r, {"noise": 2}, r"\(AR, MA\)"),
        (lambda r: r, {"poles": "complex"}, "The choices are 'any', 'real', 'equal'"),
        (lambda r: r, {"gain": 1, "integrator": True}, "no steady-state gain"),
        (lambda r: r, {"sampling": "mean", "continuous": False}, "need a continuous model"),
        (lambda r: r, {"order": (1, 3, 0), "continuous": True}, "`m` must be a whole number from 1 to 2"),
        (lambda r: r, {"order": (2, [1, 1], 0)}, "one for each of the 1 inputs"),
        (lambda r: r, {"order": (1, 1, 500)}, "0 samples after a delay of 500 steps are too few"),
        (lambda r: r.assign(u=r["u"].mask(r.index == 7)), {"continuous": True}, "missing at 1 time, first at 7"),
    ],
)
def test_bad_records_get_a_reason(change, options, message):
    with pytest.raises(ValueError, match=message):
        identify(change(pd.DataFrame({"u": RAIN, "y": RAIN.cumsum()})), **options)
