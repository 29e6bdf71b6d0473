import ensembles
import numpy as np
import pandas as pd
import pytest
import recursive
from scipy import stats

import dynsift as ds
from dynsift.validation.ensembles import _result

TIMES = pd.DataFrame(index=np.arange(11.0))
DECAY = ds.Model({"x": "-k*x"}, parameters={"k": 0.1}, initial={"x": 1})
STORE = ds.Model({"x": "u - k*x"}, parameters={"k": 0.5}, initial={"x": 0}, interpolation="hold")


def test_the_lotion_risk():
    given = {"concentration": stats.norm(0.02, 0.005), "potency": stats.uniform(0.05, 0.05)}
    model = ds.Model({"risk": "concentration*potency"}, parameters=dict.fromkeys(given, 1), kind="static")
    runs = ds.ensemble(model, parameters=given, size=100_000)
    variance = (0.02**2 + 0.005**2) * (0.075**2 + 0.05**2 / 12) - 0.0015**2
    assert (runs.mean["risk"].item(), runs.std["risk"].item() ** 2) == pytest.approx((0.0015, variance), rel=1e-2)
    assert runs.mean["risk"].item() == pytest.approx(0.0015, rel=5e-4)
    assert len(runs.plot().axes) == 1


def test_quantiles_and_thresholds_have_closed_forms():
    runs = ds.ensemble(DECAY, TIMES, parameters={"k": (stats.norm(0.1, 0.1), 0, None)}, size=4000)
    rates = stats.truncnorm(-1, np.inf, 0.1, 0.1)
    np.testing.assert_allclose(
        runs.quantiles([0.1, 0.9]), np.exp(-np.outer(range(11), rates.ppf([0.9, 0.1]))), rtol=5e-3
    )
    np.testing.assert_allclose(runs.probability(below=0.5)[1:], rates.sf(np.log(2) / np.arange(1, 11)), atol=1e-3)
    assert runs.crossing_times(below=0.5).count() / 4000 == runs.probability(below=0.5, ever=True).iloc[-1]


def test_an_ensemble_too_large_to_hold_gives_the_same_summaries(monkeypatch):
    options = {"parameters": {"k": (0, 0.2)}, "initial": {"x": stats.lognorm(0.3)}, "size": 40_000}
    whole = ds.ensemble(DECAY, TIMES, **options)
    monkeypatch.setattr(_result, "NUMBERS_HELD", 11 * 2000)
    parts = ds.ensemble(DECAY, TIMES, **options)
    assert len(parts.members) == 2000
    for summary in (lambda r: r.mean, lambda r: r.std, lambda r: r.quantiles([0.025, 0.333, 0.95])):
        np.testing.assert_allclose(summary(parts), summary(whole), rtol=0.015)


def test_one_seed_gives_one_answer_on_any_number_of_threads(growth_ranking):
    first, second = (ds.ensemble(growth_ranking, size=700, workers=workers).members for workers in (1, 3))
    np.testing.assert_array_equal(first, second)


def test_members_that_blow_up_are_counted_and_shown():
    runs = ds.ensemble(
        ds.Model({"x": "k*x**2"}, parameters={"k": 1}, initial={"x": 1}), TIMES, parameters={"k": (0, 0.2)}
    )
    assert runs.failed == pytest.approx(500, abs=2)
    assert runs.failures["k"].min() > 0.0999 and len(runs.draws) == len(runs.members) == 1000
    assert "blew up" in str(runs) and "failed" in runs.plot().axes[0].get_title("left")


def test_bands_cover_held_out_observations_when_the_structure_is_unknown():
    table = pd.DataFrame(map(ensembles.coverage, [0, 10, 20, 30, 40, 50, 7, 17, 27, 8, 18, 28]))
    assert 0.8 < table["inside"].sum() / table["count"].sum() < 0.98


def test_models_are_averaged_by_their_weights(growth_ranking):
    runs = ds.ensemble(growth_ranking, size=2000)
    np.testing.assert_allclose(runs.weights, growth_ranking.table["weight"][: len(runs.weights)], atol=0.01)
    np.testing.assert_allclose(runs.draws["model"].value_counts(sort=False, normalize=True), runs.weights, atol=1e-3)
    fixed = ds.ensemble(growth_ranking, vary=[], noise=False, size=3)
    np.testing.assert_allclose(fixed.mean, growth_ranking.best.fitted, rtol=1e-4)


def test_a_record_that_extends_or_follows_the_training_one_uses_the_fitted_start(logistic_record):
    early, late = ds.split(logistic_record, holdout=0.5)
    model = ds.fit({"N": "r*N*(1 - N/K)"}, early)
    extended, following = (ds.ensemble(model, record, noise=False).quantiles() for record in (logistic_record, late))
    np.testing.assert_allclose(extended.loc[late.index], following, rtol=1e-4)
    np.testing.assert_allclose(extended.loc[early.index], model.bands(noise=False).quantiles(), rtol=0.01)


def test_the_spread_is_apportioned_among_its_sources():
    models = [
        ds.Model({"x": f"x + a + u + {c}"}, parameters={"a": 0}, initial={"x": 0}, kind="difference") for c in (0, 2)
    ]
    doubts = {
        "parameters": {"a": stats.norm(0, 2)},
        "initial": {"x": stats.norm(0, 2)},
        "drivers": {"u": stats.norm(0, 3)},
    }
    runs = ds.ensemble(models, TIMES[:2], **doubts)
    # The start's variance of 4 is in both rows.
    assert runs.sources.loc["x"].tolist() == pytest.approx(np.array([1, 4, 8, 9, 0, 0]) / 22, abs=0.05)
    assert len(runs.plot_sources().axes[0].collections) == 4


@pytest.mark.parametrize("kind", ["equations", "delayed", "transfer function", "simulator"])
def test_alternative_drivers_for_each_kind_of_model(kind):
    model = {
        "equations": ds.Model({"x": "u - x"}, initial={"x": 0}),
        "delayed": ds.Model({"x": "lag(u, 1) - x"}, initial={"x": 0}),
        "transfer function": ds.TransferFunction([0.5], [1, -0.5], output="x"),
        "simulator": ds.Simulator(lambda record: record["u"].cumsum(), inputs="u", outputs="x"),
    }[kind]
    scenarios = [TIMES.assign(u=np.sin(k * TIMES.index)) for k in (1, 2)]
    runs = ds.ensemble(model, drivers=scenarios, size=6)
    np.testing.assert_allclose(runs.mean, sum(map(model.simulate, scenarios)) / 2, atol=1e-4)


def test_a_transfer_functions_ensemble_is_its_bands():
    model = ds.identify(recursive.store(0, rows=100), output="y", inputs="u", order=(1, 1, 1)).best
    np.testing.assert_allclose(ds.ensemble(model, size=3000).std.mean(), model.bands(size=3000).std.mean(), rtol=0.01)


def test_grids_give_maps():
    def spread(record, rate, rng):
        field = rate * record.index.to_numpy()[:, None, None] * np.arange(6).reshape(2, 3)
        return {"depth": field + rng.normal(size=field.shape), "peak": field.max(axis=(1, 2))}

    runs = ds.ensemble(
        ds.Simulator(spread, inputs=[], outputs=["peak", "depth"]), TIMES, parameters={"rate": (0, 2)}, size=600
    )
    mean, deviation = runs.maps(time=1.0)
    np.testing.assert_allclose(mean, np.arange(6).reshape(2, 3), atol=0.15)
    np.testing.assert_allclose(deviation**2, 1 + np.arange(6).reshape(2, 3) ** 2 / 3, rtol=0.2)
    assert runs.mean.iloc[-1].tolist() == pytest.approx([50, 25], rel=0.01)
    assert len(runs.plot_maps().axes) == 4


@pytest.mark.parametrize(("births", "deaths", "start"), [(1, 0.8, 3), (0.5, 0.5, 4), (0.3, 0.6, 50)])
def test_a_linear_birth_death_process_dies_out_as_kendall_says(births, deaths, start):
    model = ds.Model({"N": "(b - d)*N"}, parameters={"b": births, "d": deaths}, initial={"N": start})
    runs, t = ds.ensemble(model, TIMES, demographic=True, size=20_000, seed=2), np.arange(11.0)
    growth = np.exp((births - deaths) * t)
    one = births * t / (1 + births * t) if births == deaths else deaths * (growth - 1) / (births * growth - deaths)
    np.testing.assert_allclose(runs.probability(below=0), one**start, atol=0.012)
    np.testing.assert_allclose(runs.mean["N"], start * growth, rtol=0.04)
    assert runs.extinction()["risk"] == pytest.approx(one[-1] ** start, abs=0.012)


def test_large_counts_leap_with_the_right_mean_and_variance():
    """Immigration and death has a Poisson distribution."""
    model = ds.Model({"N": "u - 0.5*N"}, initial={"N": 0})
    runs = ds.ensemble(model, TIMES.assign(u=50.0), demographic=100, size=3000)
    expected = 100 * (1 - np.exp(-0.5 * np.arange(1, 11)))
    np.testing.assert_allclose(runs.mean["N"][1:], expected, rtol=2e-3)
    np.testing.assert_allclose(runs.std["N"][1:] ** 2, expected / 100, rtol=0.1)


def test_a_transfer_is_one_event():
    equations = {"S": "-b*S*I/100", "I": "I*b*S/100 - removal", "R": "removal"}
    model = ds.Model(equations, flows={"removal": "I"}, parameters={"b": 2}, initial={"S": 99, "I": 1, "R": 0})
    runs = ds.ensemble(model, TIMES, demographic=True, size=3000)
    assert (runs.members.sum(axis=2) == 100).all()
    assert (runs.members[:, -1, 2] < 10).mean() == pytest.approx(0.5, abs=0.04)


def test_a_map_branches_in_every_step():
    model = ds.Model({"N": "1.5*N"}, initial={"N": 1}, kind="difference", dt=1)
    lost = 0.0
    for _ in range(10):
        lost = np.exp(1.5 * (lost - 1))
    assert ds.ensemble(model, TIMES[::5], demographic=True, size=10_000).extinction()["risk"] == pytest.approx(
        lost, abs=0.015
    )


@pytest.mark.parametrize("memory", [0, 3])
def test_environmental_noise_makes_a_random_walk_of_the_logarithm(memory):
    runs = ds.ensemble(DECAY, TIMES, environment={"k": 0.3}, correlation_time=memory, size=5000)
    correlations = np.exp(-np.abs(np.subtract.outer(range(10), range(10))) / (memory or 1e-9))
    logs = np.log(runs.members[:, -1, 0])
    assert (logs.mean(), logs.var()) == pytest.approx((-1, 0.09 * correlations.sum()), rel=0.07)
    assert runs.sources.loc["x", "chance"] == 1


def test_wet_and_dry_days():
    chain = ds.MarkovChain([[0.8, 0.2], [0.4, 0.6]], [0, stats.expon(0, 6)])
    refitted = ds.MarkovChain.wet_and_dry(pd.Series(chain(np.random.default_rng(0), 1, 20_000)[0]))
    np.testing.assert_allclose(refitted.transitions, chain.transitions, atol=0.015)
    runs = ds.ensemble(STORE, pd.DataFrame(index=range(30)), drivers={"u": refitted}, size=4000)
    assert runs.mean["x"][15:].mean() == pytest.approx(6 / 3 / 0.5, rel=0.04)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameters": {"kk": 1}}, "Did you mean 'k'"),
        ({"parameters": {"k": (2, 1)}}, "scipy distribution"),
        ({"parameters": {"k": (stats.uniform(), 2, 3)}}, "no weight"),
        ({"initial": {"y": 1}}, "no state"),
        ({"drivers": {"v": (0, 1)}}, "no input"),
        ({"drivers": [TIMES[:4].assign(u=1.0)]}, "no value at 4"),
        ({"environment": {"q": 1}}, "no parameter"),
        ({"vary": ["structures"]}, "choices"),
        ({"size": 10**9}, "whole number"),
    ],
)
def test_errors_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        ds.ensemble(STORE, TIMES.assign(u=1.0), **options)
