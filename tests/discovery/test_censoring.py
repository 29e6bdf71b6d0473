import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import dynsift as ds

TIMES = np.arange(60.0)
DECAY = {"x": "-k*x"}


def decay(errors, seed=0):
    clean, normal = 100 * np.exp(-0.1 * TIMES), np.random.default_rng(seed).normal(size=len(TIMES))
    return pd.DataFrame({"x": clean * np.exp(0.5 * normal) if errors == "proportional" else clean + 3 * normal}, TIMES)


@pytest.mark.parametrize("errors", ["proportional", "additive"])
@pytest.mark.parametrize("entered_as", [0, 2, 4])
def test_the_fit_is_tobins(errors, entered_as):
    record, limit = decay(errors), 4.0
    low = (record["x"] <= limit).to_numpy()
    scale = np.log if errors == "proportional" else np.asarray
    seen = record["x"].to_numpy()[~low]

    def cost(values):
        k, start, sigma = np.exp(values)
        path = scale(start * np.exp(-k * TIMES))
        jacobian = np.log(seen).sum() if errors == "proportional" else 0
        return (
            jacobian
            - stats.norm.logpdf(scale(seen), path[~low], sigma).sum()
            - stats.norm.logcdf(scale(limit), path[low], sigma).sum()
        )

    expected = optimize.minimize(
        cost, np.log([0.1, 100, 1]), method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-12, "maxiter": 5000}
    )
    model = ds.fit(DECAY, record.mask(record <= limit, entered_as), errors=errors, detection_limit=limit)
    assert [model.parameters["k"], model.initial["x"]] == pytest.approx(np.exp(expected.x[:2]), rel=1e-4)
    assert model.fit.log_likelihood == pytest.approx(-expected.fun, abs=1e-5)
    assert f"under 4: {low.sum()} values of x" in str(model)


def test_zeros_leave_proportional_errors_usable_and_the_rate_unbiased():
    fits = [ds.fit(DECAY, (record := decay("proportional", seed)).mask(record < 5, 0)) for seed in range(20)]
    assert {model.errors for model in fits} == {"proportional"}
    assert np.mean([model.parameters["k"] for model in fits]) == pytest.approx(0.1, rel=0.04)
    assert np.isfinite(fits[0].residuals).all(axis=None)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_additive_noise_that_is_cut_off_at_zero_is_still_found_additive(unit):
    assert ds.fit(DECAY, decay("additive").clip(lower=0) * unit).errors == "additive"


def test_additive_errors_take_zeros_as_they_stand():
    record = decay("additive").clip(lower=0)
    expected, _ = optimize.curve_fit(lambda t, k, start: start * np.exp(-k * t), TIMES, record["x"], [0.1, 100])
    assert ds.fit(DECAY, record, errors="additive").parameters["k"] == pytest.approx(expected[0], rel=1e-4)


def test_to_go_negative_does_not_explain_zeros():
    record = pd.DataFrame({"x": np.maximum(50 - 2 * TIMES, 0)}, TIMES)
    assert ds.fit({"x": "-c"}, record).r2["x"] > 0


def test_a_first_zero_does_not_pin_a_population(logistic_record):
    record = logistic_record.mask(logistic_record < 20, 0)
    model = ds.fit({"N": "r*N*(1 - N/K)"}, record)
    assert model.parameters["r"] == pytest.approx(0.5, rel=0.05)
    later = record.set_axis(record.index + 100)[:-1]
    assert model.simulate(later)["N"].iloc[-1] == pytest.approx(600, rel=0.03)
    assert not model.simulate(later, initial={"N": 0})["N"].any()


def test_a_store_that_starts_empty_still_does():
    record = pd.DataFrame({"x": 10 - 5 * np.exp(-0.1 * TIMES)}, TIMES)
    assert ds.fit({"x": "s - k*x"}, record).simulate(record[:9] * 0)["x"].iloc[0] == 0


def test_negative_values_need_a_limit_for_proportional_errors():
    with pytest.raises(ValueError, match="negative values"):
        ds.fit(DECAY, decay("additive"), errors="proportional")
    assert ds.fit(DECAY, decay("additive"), errors="proportional", detection_limit=8).errors == "proportional"
