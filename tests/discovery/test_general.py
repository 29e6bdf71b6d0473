"""Discovery with no library, on planted systems."""

import numpy as np
import pandas as pd
import pytest
import sympy

import dynsift as ds


def assert_equations(model, truths, rel):
    """Equal at points well outside the record, and with no spare term."""
    for name, text in truths.items():
        truth, found = sympy.sympify(text, {"S": sympy.Symbol("S")}), model.numeric_equations[name]
        assert len(sympy.Add.make_args(found)) == len(sympy.Add.make_args(truth)), found
        for values in ((0.3, 7.1, 2.2), (4.4, 0.6, 9.0)):
            point = dict(zip(sorted(truth.free_symbols | found.free_symbols, key=str), values, strict=False))
            size = sum(abs(term.subs(point)) for term in sympy.Add.make_args(truth))
            assert abs((found - truth).subs(point)) < rel * size, found


@pytest.mark.parametrize(
    ("truth", "start"),
    [
        ("0.9*x - 0.2*x**2 - 0.7*x/(0.6 + x)", 0.8),
        ("2 - 0.5*x**1.37", 0.1),
        ("0.6 - 0.3*exp(0.8*x)", -2),
        ("-0.4*x*log(x) + 0.9*x", 0.2),
        ("0.8 - 0.5*cos(1.7*x)", 0),
    ],
)
def test_an_exact_record_gives_its_equation_and_inner_constants(planted, truth, start):
    rate = sympy.lambdify("x", sympy.sympify(truth))
    record = planted(lambda t, x: rate(x), {"x": start}, np.linspace(0, 10, 120))
    assert_equations(ds.discover(record).best, {"x": truth}, 1e-4)


@pytest.fixture(scope="module")
def predation(cycles):
    return ds.discover(cycles(np.linspace(0, 15, 90)))


def test_noisy_cycles_give_lotka_and_volterra(predation):
    assert_equations(predation.best, {"x": "x - 0.1*x*y", "y": "0.075*x*y - 1.5*y"}, 0.03)
    assert predation.rule == "lowest MML"
    assert predation.support.loc[("x: x*y", "present"), "support"] > 0.95


def test_the_answer_does_not_depend_on_units_gaps_or_names(cycles):
    record = cycles(np.sort(np.r_[0, np.random.default_rng(0).uniform(0, 15, 110)]))
    record = record.mask(np.random.default_rng(1).random(record.shape) < 0.2) * [1e6, 1e-5]
    dated = record.set_axis(pd.Timestamp("2000") + pd.to_timedelta(record.index * 365, unit="D"))
    best = ds.discover(dated.set_axis(["c1", "K (g/L)"], axis=1)).best
    assert np.abs(list(best.parameters.values())) * 365 == pytest.approx([1, 0.1e5, 1.5, 0.075e-6], rel=0.05)


def test_one_seed_gives_one_answer_and_spares_the_users_generator(cycles, predation, tmp_path):
    record, state = cycles(np.linspace(0, 15, 90)), np.random.get_state()[1].copy()
    for _ in range(2):
        again = ds.discover(record, workers=1, checkpoint=tmp_path / "search.db")
        pd.testing.assert_frame_equal(again.table.head(8), predation.table.head(8))
    assert (np.random.get_state()[1] == state).all()


@pytest.mark.parametrize("seed", range(3))
def test_monod_growth_is_found_with_its_half_saturation(planted, seed):
    def rates(t, x):
        return np.array([1, -2.5]) * 0.5 * x[0] * x[1] / (2 + x[1])

    batches = [
        planted(rates, {"X": biomass, "S": substrate}, np.linspace(0, hours, 25), 0.05, 3 * seed + k)
        for k, (biomass, substrate, hours) in enumerate([(0.1, 10, 12), (0.2, 5, 10), (0.05, 20, 12.5)])
    ]
    best = ds.discover(batches).best
    assert_equations(best, {"X": "0.5*X*S/(2 + S)", "S": "-1.25*X*S/(2 + S)"}, 0.1)
    assert best.parameters["K1"] == pytest.approx(2, rel=0.1)


def test_lorenz_is_fitted_over_segments(planted):
    def rates(t, x):
        return [10 * (x[1] - x[0]), 28 * x[0] - x[1] - x[0] * x[2], x[0] * x[1] - 8 / 3 * x[2]]

    record = planted(rates, {"x": -6, "y": -9, "z": 20}, np.linspace(0, 14, 320))
    best = ds.discover(record + np.random.default_rng(0).normal(0, 0.2, record.shape)).best
    assert_equations(best, {"x": "10*y - 10*x", "y": "28*x - y - x*z", "z": "x*y - 8/3*z"}, 0.02)
    assert "segments" in str(best)
    assert min(best.r2.values()) > 0.99


def test_a_driven_store_is_checked_on_a_held_out_period():
    random = np.random.default_rng(0)
    record = pd.DataFrame({"rain": random.exponential(5, 600) * (random.random(600) < 0.3)})
    truth = ds.Model({"S": "rain - 0.01*S**1.7"}, initial={"S": 10})
    record["S"] = truth.simulate(record)["S"] * random.lognormal(0, 0.03, 600)
    ranking = ds.discover(record[:400], inputs=["rain"], holdout=record[400:])
    assert_equations(ranking[int(ranking.table["mml"].idxmin())], {"S": "rain - 0.01*S**1.7"}, 0.05)
    assert ranking.table["holdout_r2"][0] > 0.98


def test_time_is_a_variable_only_when_it_is_named(planted):
    record = planted(lambda t, x: 2 * np.sin(1.3 * t + 0.4) - 0.5 * x, {"x": 3}, np.linspace(0, 30, 150))
    assert_equations(ds.discover(record, inputs=["t"]).best, {"x": "2*sin(1.3*t + 0.4) - 0.5*x"}, 1e-3)


def test_noise_gets_no_terms():
    ranking = ds.discover(pd.DataFrame({"x": np.random.default_rng(0).normal(size=60)}))
    assert not ranking.best.parameters
    assert "less than half" in str(ranking)


def test_a_series_of_both_signs_may_have_proportional_errors(planted, tmp_path):
    record = planted(lambda t, x: [x[1], -4 * x[0] - 0.6 * x[1]], {"x": 1, "v": 0}, np.linspace(0, 12, 150), 0.05)
    ds.save(ds.discover(record).best, tmp_path / "model.json")
    best = ds.load(tmp_path / "model.json")
    assert best.errors == "proportional"
    assert best.residuals.std().tolist() == pytest.approx(list(best.fit.sigma.values()), rel=0.05)
    low, high = (best.bands().quantiles([0.05, 0.95])["x"][level] for level in (0.05, 0.95))
    assert record["x"].between(low, high).mean() == pytest.approx(0.9, abs=0.07)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"search": "exhaustive"}, "no exhaustive search"),
        ({"states": ["n"]}, "no column 'n'"),
        ({"space": "population", "criterion": "mml"}, "general grammar"),
        ({"space": "stores", "kind": "difference"}, "no roles"),
    ],
)
def test_bad_requests_get_a_reason(logistic_record, options, message):
    with pytest.raises(ValueError, match=message):
        ds.discover(logistic_record, **options)


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="1 to 8 columns"):
        ds.discover(pd.DataFrame(np.random.default_rng(0).random((30, 9))))
