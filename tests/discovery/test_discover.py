import numpy as np
import pandas as pd
import pytest

import dynsift as ds


@pytest.fixture(scope="module")
def pelts(real_record):
    record = real_record("populations/lynx_hare_1900_1920")
    return record, ds.discover(record, "population")


def test_the_hare_is_found_to_be_the_prey(pelts):
    ranking = pelts[1]
    assert ranking.best.roles == "hare is prey of lynx"
    assert ranking.best.roles in str(ranking)
    assert min(ranking.best.r2.values()) >= 0.9
    (flow,) = ranking.best.flows
    assert all(flow in map(str, balance.free_symbols) for balance in ranking.best.balances.values())


@pytest.mark.parametrize(("factors", "days"), [([1e6, 1], 1), ([1, 1], 365)])
def test_units_change_neither_the_structure_nor_the_fit(pelts, factors, days):
    record, ranking = pelts
    rescaled = ds.discover(record.set_axis(record.index * days) * factors, "population")
    assert rescaled.table["equations"][:3].tolist() == ranking.table["equations"][:3].tolist()
    np.testing.assert_allclose(rescaled.best.fitted / factors, ranking.best.fitted, rtol=1e-4)


def test_carlsons_yeast(real_record):
    assert ds.discover(real_record("populations/carlson_yeast"), "population").best.parameters["K"] == pytest.approx(
        663, rel=0.02
    )


def test_gauses_paramecia_compete(real_record):
    ranking = ds.discover(real_record("populations/gause_paramecium_competition"), "population")
    assert ranking.best.roles == "aurelia and caudatum compete"


def test_influenza_from_the_librarys_name(real_record):
    record = real_record("populations/boarding_school_flu_1978")
    model = ds.discover(record, "epidemic", states=["in_bed"], errors="additive").best
    assert model.roles == "SIR: in_bed is infectious; S hidden"
    assert model.r2["in_bed"] >= 0.95


@pytest.mark.parametrize(
    ("form", "rate"),
    [
        ("logistic", lambda x: 0.4 * x * (1 - x / 50)),
        ("gompertz", lambda x: 0.3 * x * np.log(50 / x)),
        ("exponential", lambda x: -0.2 * x),
        ("theta_logistic", lambda x: 0.3 * x * (1 - (x / 50) ** 4)),
    ],
)
@pytest.mark.parametrize("noise", [0, 0.02])
def test_planted_growth_laws(planted, form, rate, noise):
    record = planted(lambda t, x: rate(x), {"Chl a (mg/L)": 1}, np.linspace(0, 25, 50), noise)
    assert list(ds.discover(record, "population").best.forms.values()) == [form]


def test_a_planted_food_chain(planted):
    def rates(t, state):
        x, y, z = state
        return [x * (1 - x / 5) - 0.6 * x * y, 0.5 * x * y - 0.4 * y - 0.5 * y * z, 0.4 * y * z - 0.3 * z]

    record = planted(rates, {"grass": 1, "hare": 0.3, "fox": 0.5}, np.linspace(0, 30, 60), 0.02)
    ranking = ds.discover(record[["fox", "grass", "hare"]], "population")
    assert set(ranking.best.roles.split("; ")) == {"grass is prey of hare", "hare is prey of fox"}
    assert "Not exhaustive" in str(ranking)


def test_a_planted_epidemic_with_two_columns(planted):
    record = planted(
        lambda t, x: [-x[0] * x[1] / 1000, x[0] * x[1] / 1000 - 0.3 * x[1], 0.3 * x[1]],
        {"S": 990, "ill": 8, "well": 2},
        range(30),
        0.02,
    )
    model = ds.discover(record[["well", "ill"]], "epidemic").best
    assert model.roles == "SIR: ill is infectious, well is recovered; S hidden"
    assert model.parameters["gamma"] == pytest.approx(0.3, rel=0.1)


def test_rain_is_found_to_drive_a_store(planted):
    days, rain = np.arange(150.0), np.random.default_rng(0).exponential(size=150)
    record = planted(
        lambda t, h: np.interp(t, days, rain) - 0.2 * h, {"level": 1}, days, 0.02, max_step=0.25, rtol=1e-7
    )
    ranking = ds.discover(record.assign(rain=rain, site="a", depth=3), "stores")
    assert ranking.best.inputs == ("rain",)
    assert ranking.best.parameters["k"] == pytest.approx(0.2, rel=0.05)
    assert "Left out as text, time or a constant: 'site', 'depth'" in str(ranking)


def test_columns_that_are_not_asked_for_are_not_read(logistic_record, growth_ranking):
    ranking = ds.discover(logistic_record.assign(ratio=np.inf), "population", states=["N"])
    assert ranking.best.parameters == growth_ranking.best.parameters


def test_one_store_drains_into_another(planted):
    record = planted(lambda t, x: [-0.3 * x[0], 30 * x[0] - 0.1 * x[1]], {"upper": 5, "lower": 20}, range(25), 0.01)
    assert ds.discover(record[["lower", "upper"]], "stores").best.roles == "upper drains into lower"


HARVESTED = {"equations": {"N": "growth(N) - maybe(harvest(N))"}, "libraries": ["population"]}


def test_one_seed_gives_one_answer_whatever_the_workers(logistic_record):
    one, three = (ds.discover(logistic_record, ds.Space(**HARVESTED), workers=workers).table for workers in (1, 3))
    pd.testing.assert_frame_equal(one, three, check_exact=True)


def test_leaders_are_confirmed_at_once_and_the_rest_on_access(logistic_record):
    ranking = ds.discover(logistic_record, ds.Space(**HARVESTED))
    assert ranking.table["confirmed"][:8].all()
    assert not ranking.table["confirmed"].iloc[-1]
    assert ranking[-1].fit.bic == ranking.table["bic"].iloc[-1]
    assert ranking.table["confirmed"].iloc[-1]


@pytest.mark.parametrize("criterion", ["aicc", "mdl"])
def test_other_criteria(logistic_record, criterion):
    ranking = ds.discover(logistic_record, "population", criterion=criterion, errors="additive")
    table = ranking.table
    assert table[criterion].is_monotonic_increasing
    k = table["parameters"] + 2
    np.testing.assert_allclose(table["aicc"], table["bic"] - k * np.log(25) + 2 * k + 2 * k * (k + 1) / (24 - k))
    np.testing.assert_allclose(table["error"], 1 - table["r2"], rtol=1e-6)
    first_tree = table["error"][table["length"].idxmin()]
    np.testing.assert_allclose(
        table["mdl"], table["error"] + first_tree * table["length"] / 10 / table["length"].max(), rtol=1e-3
    )


def test_failures_are_recorded_and_twins_are_fitted_once(logistic_record):
    forms = {
        "args": ["x"],
        "good": "r*x*(1 - x/K)",
        "twin": "a*x - a*x**2/b",
        "undefined": "k*log(-x)",
        "explosive": "x**3",
    }
    ranking = ds.discover(logistic_record, ds.Space({"N": "f(N)"}, process={"f": forms}, initial={"N": 10}))
    assert len(ranking) == 1
    assert ranking.failures["model"].tolist() == ["dN/dt = k*log(-N)", "dN/dt = N**3"]
    assert ranking.failures["reason"].str.contains("blew up").all()
    assert "2 more failed" in str(ranking)


def test_a_candidate_without_the_driver_still_reproduces_its_fit(logistic_record):
    times = np.r_[0:20, 300:305]
    record = logistic_record.set_axis(times).assign(u=np.cos(times))
    space = ds.Space({"N": "growth.logistic(N) + maybe(forcing(N, u))"}, libraries=["population"])
    for model in ds.discover(record, space):
        pd.testing.assert_frame_equal(model.simulate(record), model.fitted)


def test_a_state_seen_only_through_an_observation_is_hidden(logistic_record):
    space = ds.Space({"N": "growth(N)"}, observations={"pelts": "0.1*N"}, libraries=["population"])
    model = ds.discover(logistic_record.rename(columns={"N": "pelts"}), space).best
    assert model.outputs == ("pelts",)
    assert model.parameters["K"] == pytest.approx(6000, rel=0.03)


def test_a_progress_bar_shows_on_long_work(logistic_record, monkeypatch, capsys):
    monkeypatch.setattr("dynsift.core._parallel._QUIET_SECONDS", 0)
    ds.discover(logistic_record, "population")
    assert "Fitting" not in capsys.readouterr().err
    ds.discover(logistic_record, "population", progress=True)
    assert "Fitting" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("space", "keywords", "message"),
    [
        (3, {}, "Say where to search"),
        ("populaton", {}, "Did you mean 'population'"),
        ("population", {"states": ["n"]}, "Did you mean 'N'"),
        ("population", {"criterion": "r2"}, "The choices are"),
        (ds.Space({"N": "r*N"}), {}, "not a state, a flow, a declared parameter or a column"),
        (
            ds.Space({"N": " + ".join(["growth(N)"] * 20)}, libraries=["population"]),
            {"search": "exhaustive"},
            "at most 1,000,000",
        ),
        ("population", {"criterion": "holdout"}, "needs `holdout`"),
        ("population", {"time_budget": 0}, "positive number"),
        ("population", {"executor": "tcp://127.0.0.1:1"}, "Dask client"),
        ("population", {"roles": {}}, "goes with the library 'lake'"),
        ("lake", {}, "takes `roles`"),
    ],
)
def test_bad_requests_get_a_reason(logistic_record, space, keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ds.discover(logistic_record, space, **keywords)
