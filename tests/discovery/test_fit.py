import numpy as np
import pandas as pd
import planted as planted_problems
import pytest
from scipy.optimize import curve_fit

import dynsift as ds

LOGISTIC = {"N": "r*N*(1 - N/K)"}
CYCLES = {"x": "a*x - b*x*y", "y": "d*x*y - c*y"}
CYCLE_VALUES = {"a": 1, "b": 0.1, "c": 1.5, "d": 0.075}


def test_lynx_and_hare_match_carpenter_2018(real_record):
    equations = {"hare": "a*hare - b*hare*lynx", "lynx": "d*hare*lynx - c*lynx"}
    model = ds.fit(equations, real_record("populations/lynx_hare_1900_1920"), errors="proportional")
    assert model.parameters == pytest.approx({"a": 0.55, "b": 0.028, "c": 0.80, "d": 0.024}, rel=0.05)


def test_influenza_with_the_susceptible_hidden(real_record):
    model = ds.fit(
        {"S": "-beta*S*I", "I": "beta*S*I - gamma*I"},
        real_record("populations/boarding_school_flu_1978"),
        hidden=["S"],
        columns={"I": "in_bed"},
        errors="additive",
    )
    assert model.r2["I"] >= 0.95
    assert 1 / model.parameters["gamma"] == pytest.approx(2.2, rel=0.1)


def test_estimates_and_standard_errors_match_a_fit_of_the_closed_form(logistic_record):
    model = ds.fit(LOGISTIC, logistic_record, errors="additive")
    values, covariance = curve_fit(
        lambda t, r, K, N0: K / (1 + (K / N0 - 1) * np.exp(-r * t)),
        logistic_record.index,
        logistic_record["N"],
        [0.5, 600, 10],
    )
    np.testing.assert_allclose(list(model.fit.estimates.values()), values, rtol=1e-4)
    np.testing.assert_allclose(model.fit.covariance, covariance, rtol=1e-2)
    residuals = model.residuals["N"]
    assert model.fit.log_likelihood == pytest.approx(-25 / 2 * (np.log(2 * np.pi * (residuals**2).mean()) + 1))


@pytest.mark.parametrize("seed", range(2000, 2020))
def test_planted_problems_are_fitted_as_well_as_by_the_truth(seed):
    assert planted_problems.attempt(planted_problems.plant(seed)) >= 0


@pytest.mark.parametrize("errors", ["additive", "proportional"])
def test_the_likelier_error_model_is_chosen(errors):
    times = np.linspace(0, 20, 80)
    clean, normal = 600 / (1 + 19 * np.exp(-0.4 * times)), np.random.default_rng(0).normal(size=80)
    record = pd.DataFrame({"N": clean + 5 * normal if errors == "additive" else clean * np.exp(0.05 * normal)}, times)
    assert ds.fit(LOGISTIC, record).errors == errors


def test_thirty_five_cycles(cycles):
    assert ds.fit(CYCLES, cycles(np.linspace(0, 200, 600))).parameters == pytest.approx(CYCLE_VALUES, rel=0.02)


def test_variables_sampled_at_different_irregular_times_with_a_gap(cycles):
    record = cycles(np.r_[0, np.sort(np.random.default_rng(1).uniform(0, 30, 160))])
    record.iloc[::2, 0] = record.iloc[1::2, 1] = record.iloc[60:90] = np.nan
    assert ds.fit(CYCLES, record).parameters == pytest.approx(CYCLE_VALUES, rel=0.06)


def test_experiments_share_parameters_and_keep_their_own_starts(planted):
    starts = [5, 100, 2000]
    records = [planted(lambda t, x: 0.5 * x * (1 - x / 600), {"N": start}, range(8)) for start in starts]
    model = ds.fit(LOGISTIC, records)
    assert model.parameters == pytest.approx({"r": 0.5, "K": 600}, rel=1e-6)
    assert model.fitted["N"].xs(0, level="time").tolist() == pytest.approx(starts)
    pd.testing.assert_frame_equal(model.simulate(records), model.fitted)


def test_a_hidden_state_may_start_negative(planted):
    record = planted(lambda t, x: [x[1], -4 * (x[0] - 3) - 0.1 * x[1]], {"x": 4, "v": -1}, np.linspace(0, 20, 100))
    model = ds.fit({"x": "v", "v": "-k*(x - rest) - c*v"}, record[["x"]], hidden="v")
    assert {**model.parameters, **model.initial} == pytest.approx(
        {"k": 4, "rest": 3, "c": 0.1, "x": 4, "v": -1}, rel=1e-5
    )


def test_a_column_that_is_a_formula_of_the_states(logistic_record):
    record = (logistic_record * 0.1).rename(columns={"N": "Pelts (1000s)"})
    model = ds.fit(LOGISTIC, record, observations={"pelts": "0.1*N"}, columns={"pelts": "Pelts (1000s)"})
    assert model.parameters["K"] == pytest.approx(600, rel=0.03)


def test_more_unknowns_than_lanes(planted):
    rates = np.linspace(0.2, 1.5, 10)
    record = planted(
        lambda t, x: -rates * x + np.r_[0, (rates * x)[:-1]], {f"x{k}": 1 + k for k in range(10)}, range(15)
    )
    equations = {f"x{k}": f"-k{k}*x{k}" + (f" + k{k - 1}*x{k - 1}" if k else "") for k in range(10)}
    assert list(ds.fit(equations, record).parameters.values()) == pytest.approx(rates, rel=1e-6)


def test_stiff_kinetics(planted):
    def rates(t, y):
        return [1e4 * y[1] * y[2] - 0.04 * y[0], 0.04 * y[0] - 1e4 * y[1] * y[2] - 3e7 * y[1] ** 2, 3e7 * y[1] ** 2]

    record = planted(rates, {"A": 1, "B": 0, "C": 0}, np.r_[0, np.geomspace(1e-4, 1e5, 40)], 0.02, method="Radau")
    model = ds.fit({"A": "c*B*C - a*A", "B": "a*A - c*B*C - b*B**2", "C": "b*B**2"}, record)
    assert model.parameters == pytest.approx({"a": 0.04, "b": 3e7, "c": 1e4}, rel=0.15)


def test_time_keeps_its_origin(planted):
    record = planted(lambda t, x: 2 + np.sin(2 * t + 1) - x / 2, {"x": 1}, np.linspace(0, 30, 151))
    record.index = pd.Timestamp("2001-03-01") + pd.to_timedelta(record.index, unit="D")
    model = ds.fit({"x": "s + A*sin(w*t + phase) - k*x"}, record)
    assert model.parameters["w"] == pytest.approx(2)
    np.testing.assert_allclose(model.simulate(record.iloc[70:])["x"], record["x"].iloc[70:], rtol=1e-5)


@pytest.fixture(scope="module")
def store(planted):
    days = np.arange(400.0)
    rain = np.random.default_rng(0).exponential(size=400)
    record = planted(
        lambda t, h: 3 * np.interp(t, days, rain) - 0.05 * h**1.7, {"h": 5}, days, max_step=0.25, rtol=1e-8
    )
    return record.assign(rain=rain, h=record["h"].where(days % 7 == 0))


def test_daily_drivers_with_weekly_samples_and_a_long_gap(store):
    record = store.assign(rain=store["rain"].mask((store.index > 150) & (store.index < 210)))
    model = ds.fit({"h": "c*rain - k*h**n"}, record)
    assert model.parameters == pytest.approx({"c": 3, "k": 0.05, "n": 1.7}, rel=1e-3)
    assert model.fitted["h"].isna().tolist() == record["rain"].isna().tolist()
    assert "long gaps in a driver made 1 cut" in str(model)


def test_a_power_of_a_spiky_driver_between_sparse_samples(planted):
    days, rain = np.arange(200.0), np.random.default_rng(0).lognormal(0, 1.5, 200)
    record = planted(lambda t, h: np.interp(t, days, rain) ** 0.6 - 0.2 * h, {"h": 5}, days, max_step=0.25, rtol=1e-8)
    model = ds.fit({"h": "c*rain**p - k*h"}, record.assign(rain=rain, h=record["h"].where(days % 7 == 0)))
    assert model.parameters == pytest.approx({"c": 1, "p": 0.6, "k": 0.2}, rel=1e-3)


def test_a_run_starts_at_the_first_sample_if_that_is_late(store):
    record = store.assign(h=store["h"].mask(store.index < 203))
    model = ds.fit({"h": "c*rain - k*h**n"}, record)
    assert model.initial["h"] == pytest.approx(record["h"][203], rel=1e-4)
    assert model.fitted["h"].first_valid_index() == 203


def test_units_change_nothing_even_under_a_fitted_power(store):
    noisy = store.assign(h=store["h"] * np.exp(0.05 * np.random.default_rng(0).normal(size=400)))
    plain, scaled = (
        ds.fit({"h": "c*rain - k*h**n"}, r) for r in (noisy, noisy.set_axis(noisy.index * 365) * [1e6, 1e-3])
    )
    assert scaled.parameters["n"] == pytest.approx(plain.parameters["n"], rel=1e-5)
    np.testing.assert_allclose(scaled.fitted / 1e6, plain.fitted, rtol=1e-5)


def test_bounds_and_known_constants(logistic_record):
    model = ds.fit(LOGISTIC, logistic_record, parameters={"K": [0, 500], "r": 0.5}, initial={"N": 10})
    assert (model.parameters, model.initial) == ({"r": 0.5, "K": pytest.approx(500)}, {"N": 10})
    assert model.notes == ["K at upper bound"]
    assert list(model.standard_errors) == ["K"]


def test_parameters_that_act_only_together_are_not_determined(logistic_record, logistic_fit):
    model = ds.fit({"N": "a*b*N*(1 - N/K)"}, logistic_record)
    assert model.notes == ["a, b not determined"]
    assert model.standard_errors["a"] == np.inf
    assert model.standard_errors["K"] == pytest.approx(logistic_fit.standard_errors["K"], rel=0.05)
    assert logistic_fit.notes == []


def test_an_assumed_sign_gives_way_but_a_declared_one_holds():
    record = pd.DataFrame({"x": np.exp(-0.3 * np.arange(12))})
    assert ds.fit({"x": "a*x"}, record).parameters["a"] == pytest.approx(-0.3)
    assert ds.fit({"x": "a*x"}, record, parameters={"a": []}).notes == ["a at lower bound"]


def test_refits_and_named_forms(logistic_record, logistic_fit):
    guess = ds.Model(LOGISTIC, parameters={"r": 90, "K": 0.01})
    named = ds.fit({"N": "growth.logistic(N)"}, logistic_record, libraries=["population"])
    assert ds.fit(guess, logistic_record).parameters == pytest.approx(logistic_fit.parameters, rel=1e-4)
    assert (
        named.parameters["K"] == named.parameters["N.growth.K"] == pytest.approx(logistic_fit.parameters["K"], rel=1e-4)
    )
    assert ds.fit(named, logistic_record, parameters={"K": 500}).parameters["K"] == 500


def test_equations_that_always_blow_up(logistic_record):
    with pytest.raises(ds.FitError, match="from every start"):
        ds.fit({"N": "a*log(-N)"}, logistic_record)


@pytest.mark.parametrize(
    ("equations", "keywords", "message"),
    [
        ({"hare": "a*hare*tmep"}, {}, "Did you mean 'temp'"),
        ({"hare": "a*Hare"}, {}, "Did you mean 'hare'"),
        ({"hare": "a*year"}, {}, "Did you mean 't'"),
        ({"N": "a*N"}, {}, "list 'N' in `hidden`"),
        ({"hare": "a*hare"}, {"detection_limit": 4}, "No value of 'hare' is above"),
        ({"hare": "a*hare"}, {"detection_limit": {"hair": 1}}, "Did you mean 'hare'"),
        ({"hare": "a*hare"}, {"detection_limit": -1}, "must be a positive number"),
        ({"hare": "a*hare"}, {"separate": True}, "needs several periods"),
        ({"hare": "a*hare"}, {"errors": "log"}, "The choices are"),
        ({"hare": "a*hare"}, {"hiden": []}, "Did you mean 'hidden'"),
        ({"hare": "a + b*hare + c*temp + d*t"}, {}, "4 observations for 5 unknowns"),
        ({"hare": "growth(hare)"}, {"libraries": ["population"]}, "allow 5 structures"),
        ({"empty": "a"}, {}, "no observations"),
    ],
)
def test_bad_requests_get_a_reason(equations, keywords, message):
    record = pd.DataFrame({"hare": [0, 1, 2, 4], "temp": [3, 4, 5, 4], "empty": np.nan}).rename_axis("year")
    with pytest.raises(ValueError, match=message):
        ds.fit(equations, record, **keywords)


def test_names_made_from_a_columns_name_are_parameters(store):
    assert set(ds.fit({"h": "k_rain*rain - h*rate + rain0"}, store).parameters) == {"k_rain", "rate", "rain0"}
