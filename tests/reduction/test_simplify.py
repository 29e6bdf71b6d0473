import detailed_lake
import numpy as np
import pandas as pd
import pytest

import dynsift as ds

DAYS = pd.DataFrame(index=np.linspace(0, 40, 161))
PULSES = DAYS.assign(u=2 + np.sin(DAYS.index) + np.sin(DAYS.index / 3.3) / 2)


def test_a_lake_loses_its_idle_processes_and_its_fast_state(tmp_path):
    full = detailed_lake.lake()
    ranking = ds.simplify(full, detailed_lake.drivers(0), outputs=detailed_lake.OUTPUTS)
    best = ranking.best
    assert not detailed_lake.IDLE & {*best.flows, *best.states}
    assert detailed_lake.FAST in best.flows
    assert detailed_lake.least_rt2(full, best, [1, 2, 3]) > 0.99
    assert best.parameters["mu"] == pytest.approx(1.1, rel=0.05)
    assert ranking.effects.loc[("grazed", "dropped"), ["matters", "gone"]].tolist() == [True, False]
    assert ranking.effects.loc[("lysis", "dropped"), ["matters", "gone"]].tolist() == [False, True]
    ds.save(ranking[:2], tmp_path / "ranking.json")
    pd.testing.assert_frame_equal(ds.load(tmp_path / "ranking.json").effects, ranking.effects)


def test_mass_action_becomes_michaelis_and_menten():
    equations = {"S": "-on*S*(0.02 - C) + off*C", "C": "on*S*(0.02 - C) - (off + cat)*C"}
    full = ds.Model(equations, parameters={"on": 20, "off": 30, "cat": 15}, initial={"S": 8, "C": 0})
    best = ds.simplify(full, DAYS, outputs=["S"], keep=["off"]).best
    assert best.states == ("S",)
    assert float(best.numeric_equations["S"].subs("S", 3)) == pytest.approx(-15 * 0.02 * 3 / (2.25 + 3), rel=0.02)


def test_a_fast_output_with_saturating_uptake_takes_the_positive_root():
    equations = {"N": "200*(u - N - 3*N/(1 + N))", "y": "3*N/(1 + N) - 0.2*y"}
    best = ds.simplify(ds.Model(equations, initial={"N": 0.73, "y": 0}), PULSES).best
    assert best.states == ("y",)
    gap = 4 - PULSES["u"]
    np.testing.assert_allclose(best.simulate(PULSES)["N"], (np.sqrt(gap**2 + 4 * PULSES["u"]) - gap) / 2, rtol=1e-6)


def test_a_saturated_factor_becomes_a_constant_in_both_balances():
    equations = {"a": "u - k*a*light/(K + light)", "b": "k*a*light/(K + light) - 0.1*b"}
    full = ds.Model(equations, parameters={"k": 0.5, "K": 1}, initial={"a": 1, "b": 1})
    record = PULSES.assign(light=300 + 100 * np.cos(PULSES.index))
    best = ds.simplify(full, record).best
    assert best.inputs == ("u",)
    assert not {str(name) for name in sum(best.equations.values()).free_symbols} - {"u", "b"}
    assert "light" in ds.simplify(full, record, keep=["light"]).best.inputs


def test_held_out_drivers_keep_a_process_that_only_they_need():
    full = ds.Model({"S": "u - k*S - w*max(S - 20, 0)"}, parameters={"k": 0.2, "w": 1}, initial={"S": 5})
    assert "w" not in ds.simplify(full, PULSES).best.parameters
    assert "w" in ds.simplify(full, PULSES, holdout=PULSES * 4).best.parameters


def test_against_observations_a_needless_process_goes_and_the_rest_is_refitted(logistic_record):
    full = ds.Model({"N": "r*N*(1 - N/K) - H*N/(b + N)"}, parameters={"r": 0.7, "K": 800, "H": 5, "b": 50})
    ranking = ds.simplify(full, logistic_record)
    assert dict(ranking.best.parameters) == pytest.approx({"r": 0.5, "K": 600}, rel=0.03)
    assert ranking.rule == "lowest BIC"


def test_a_map_and_a_delay_can_be_simplified():
    full = ds.Model(
        {"x": "a*x + b*lag(x, 2) + u"}, parameters={"a": 0.6, "b": 1e-4}, initial={"x": 0}, kind="difference"
    )
    assert ds.simplify(full, PULSES).best.structure.lines == ["next x = a*x + u"]


def test_a_weir_is_added_to_a_routing_model(planted):
    days = np.arange(80.0)
    inflow = 1 + 8 * np.exp(-(((days - 20) / 6) ** 2)) + 4 * np.exp(-(((days - 55) / 4) ** 2))

    def outflow(store):
        return 0.1 * store + 0.5 * np.maximum(store - 40, 0)

    store = planted(lambda t, x: np.interp(t, days, inflow) - outflow(x), {"S": 10}, days, max_step=0.5)["S"]
    record = pd.DataFrame({"inflow": inflow, "Q": outflow(store) * np.random.default_rng(0).lognormal(0, 0.02, 80)})
    routing = ds.fit({"S": "inflow - out"}, record, flows={"out": "k*S"}, observations={"Q": "out"})
    weir = ds.fit(ds.Space.from_model(routing, {"out": "w*max(S - crest, 0)"}), record)
    assert dict(weir.parameters) == pytest.approx({"k": 0.1, "w": 0.5, "crest": 40}, rel=0.1)
    choice = ds.discover(record, ds.Space.from_model(routing, {"out": "maybe(outflow(S))"}, libraries=["stores"]))
    assert list(choice.best.forms.values()) == ["threshold"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["n"]}, "no state or observation 'n'"),
        ({"keep": ["KK"]}, "Did you mean 'K'"),
        ({"against": "observations"}, "the record needs 'N'"),
        ({"tolerance": 2}, "between 0 and 1"),
    ],
)
def test_bad_requests_get_a_reason(logistic_fit, options, message):
    with pytest.raises(ValueError, match=message):
        ds.simplify(logistic_fit, DAYS, **options)
