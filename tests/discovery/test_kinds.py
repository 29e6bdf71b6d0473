"""Fits and searches of difference equations, static relations and delays."""

import numpy as np
import pandas as pd
import pytest

import dynsift as ds

MAPS = {
    "ricker": (lambda n: n * np.exp(3.1 * (1 - n / 100)), {"r": 3.1, "K": 100}),
    "discrete_logistic": (lambda n: n + 2.9 * n * (1 - n / 100), {"r": 2.9, "K": 100}),
    "beverton_holt": (lambda n: 1.6 * n / (1 + n / 100), {"R": 1.6, "h": 100}),
}


def iterated(step, rows=60):
    values = [5.0]
    while len(values) < rows:
        values.append(step(values[-1]))
    return pd.DataFrame({"N": values * np.random.default_rng(1).lognormal(0, 0.02, rows)}).rename_axis("year")


def period(model):
    """Of the cycles that are left after 2,000 days, with the ratio of their peaks to their troughs."""
    run = model.simulate(pd.DataFrame(index=np.arange(0, 3000, 0.5)))["adults"].loc[2000:]
    return np.diff(run.index[1:][np.diff(np.sign(run - run.mean())) > 0]).mean(), run.max() / run.min()


@pytest.mark.parametrize("form", MAPS)
def test_the_population_library_tells_maps_apart_even_in_chaos(form):
    step, truth = MAPS[form]
    best = ds.discover(iterated(step), "population", kind="difference").best
    assert list(best.forms.values()) == [form]
    assert {name: best.parameters[name] for name in truth} == pytest.approx(truth, rel=0.04)


@pytest.mark.parametrize("form", MAPS)
def test_the_general_grammar_finds_each_map(form):
    step, _ = MAPS[form]
    best = ds.discover(iterated(step), kind="difference").best
    assert len(best.parameters) == 2
    assert best.simulate(pd.DataFrame(index=[0, 1]), {"N": 40})["N"][1] == pytest.approx(step(40), rel=0.02)


def test_a_chaotic_fit_is_over_segments_but_its_runs_are_free(tmp_path):
    record = iterated(MAPS["discrete_logistic"][0])
    model = ds.fit({"N": "N + r*N*(1 - N/K)"}, record, kind="difference")
    assert model.parameters["r"] == pytest.approx(2.9, abs=3 * model.standard_errors["r"])
    assert "segments" in str(model)
    assert ds.skill(record, model.segments)["r2"]["N"] == pytest.approx(model.r2["N"]) == pytest.approx(1, abs=0.01)
    free = model.replace().simulate(record[[]])
    pd.testing.assert_frame_equal(model.fitted, free)
    pd.testing.assert_frame_equal(model.simulate(record), free)
    ds.save(model, tmp_path / "model.json")
    pd.testing.assert_frame_equal(ds.load(tmp_path / "model.json").segments, model.segments)


def test_a_driver_of_generations_is_told_from_one_that_is_idle():
    random = np.random.default_rng(0)
    record, values = pd.DataFrame(random.normal(size=(50, 2)), columns=["winter", "moon"]), [20.0]
    for winter in record["winter"][:-1]:
        values.append(values[-1] * np.exp(0.8 * (1 - values[-1] / 100) - 0.3 * winter))
    record["N"] = values * random.lognormal(0, 0.03, 50)
    assert (
        ds.discover(record, "population", kind="difference", inputs=["winter", "moon"]).best.roles == "winter affects N"
    )


def test_a_static_fit_is_ordinary_least_squares_with_replicates_in_the_index():
    dose = np.repeat([1.0, 2, 4, 8], 3)
    record = pd.DataFrame({"y": 2 + 3 * dose + np.random.default_rng(0).normal(size=12)}, pd.Index(dose, name="dose"))
    model = ds.fit({"y": "a + b*dose"}, record, kind="static", errors="additive")
    (slope, intercept), covariance = np.polyfit(dose, record["y"], 1, cov=True)
    assert dict(model.parameters) == pytest.approx({"a": intercept, "b": slope}, rel=1e-5)
    assert model.standard_errors["b"] == pytest.approx(covariance[0, 0] ** 0.5, rel=1e-3)
    assert len(model.plot().axes) == 2


def test_a_static_search_takes_a_library_or_none():
    random = np.random.default_rng(0)
    record = pd.DataFrame(random.uniform(0.1, 9, (80, 3)), columns=["prey", "hunters", "idle"])
    record["eaten"] = 3 * record.prey * record.hunters / (2 + record.prey) * random.lognormal(0, 0.03, 80)
    space = ds.Space({"eaten": "predation(prey, hunters)"}, libraries=["population"], kind="static")
    assert list(ds.discover(record, space).best.forms.values()) == ["holling_2"]
    best = ds.discover(record, kind="static", states=["eaten"]).best
    assert dict(best.parameters) == pytest.approx({"c1": 3, "K1": 2}, rel=0.05)
    assert set(best.inputs) == {"prey", "hunters"}
    with pytest.raises(ValueError, match="Say which column"):
        ds.discover(record, kind="static")


def test_a_drivers_delay_is_estimated():
    times = np.linspace(0, 30, 301)
    # x' = sin(t - 2.3) - x, after the driver has been 0 for ever.
    since = (times - 2.3).clip(0)
    record = pd.DataFrame({"u": np.sin(times), "x": (np.sin(since) - np.cos(since) + np.exp(-since)) / 2}, times)
    model = ds.fit({"x": "lag(u, tau) - k*x"}, record)
    assert dict(model.parameters) == pytest.approx({"tau": 2.3, "k": 1}, rel=3e-3)
    with pytest.raises(ValueError, match="held driver"):
        ds.fit({"x": "lag(u, tau) - k*x"}, record, interpolation="hold")


@pytest.mark.parametrize(
    ("form", "values"),
    [
        ("hutchinson", {"r": 0.9, "K": 50, "tau": 2}),
        ("nicholson", {"P": 6, "N0": 20, "tau": 7, "d": 0.4}),
        ("mackey_glass", {"P": 0.2, "N0": 30, "n": 9, "tau": 9, "d": 0.1}),
    ],
)
def test_a_species_that_cycles_alone_gets_its_delayed_form(form, values):
    formula = ds.libraries("population").set_index("form")["formula"][form]
    truth = ds.Model({"N": formula}, parameters=values, initial={"N": 12})
    record = truth.simulate(pd.DataFrame(index=np.linspace(0, 22 * values["tau"], 140)))
    best = ds.discover(record * np.random.default_rng(0).lognormal(0, 0.02, (140, 1)), "population").best
    assert list(best.forms.values()) == [form]
    assert best.parameters["tau"] == pytest.approx(values["tau"], rel=0.05)


@pytest.mark.parametrize("library", ["population", None])
def test_the_blowflies_sustain_their_cycles(real_record, library):
    best = ds.discover(real_record("populations/nicholson_blowflies_population1").loc[:400], library).best
    days, swing = period(best)
    assert "lag(" in str(best)
    assert 34 <= days <= 42
    assert swing > 3


def test_a_static_models_t_never_becomes_the_row_number():
    record = pd.DataFrame({"t": [12.0, 5, 30, 18, 22, 9], "y": [24.0, 10, 60, 36, 44, 18]})
    with pytest.raises(ValueError, match="column is named 't'"):
        ds.fit({"y": "a*t"}, record, kind="static")
    with pytest.raises(ValueError, match="column is named 't'"):
        ds.discover(record, kind="static")
    assert ds.fit({"y": "a*t"}, record.set_index("t"), kind="static").parameters["a"] == pytest.approx(2)
    assert ds.discover(record.rename(columns={"t": "year"}), kind="static").best.structure.lines == ["y = c1*year"]
