import numpy as np
import pandas as pd
import pytest
import sympy

import dynsift as ds
from dynsift.library._refinements import at_random

ROLES = {
    "phytoplankton": ["diatoms", "greens"],
    "zooplankton": ["daphnia", "rotifers"],
    "nutrients": ["po4", "no3"],
    "detritus": "detritus",
    "sediment": "mud",
    "temperature": "temp",
    "light": "rad",
}
POOLS = ["diatoms", "greens", "daphnia", "rotifers", "detritus", "mud"]
DAYS = np.arange(200.0)
DRIVERS = pd.DataFrame(
    {"temp": 15 + 8 * np.sin(DAYS / 30), "rad": 1.5 + np.sin(DAYS / 40), "Q": 1.0, "load": 2.0}, DAYS
)


def model_from(space, seed, closed=True):
    random = np.random.default_rng(seed)
    chosen = at_random(space, random).chosen
    structure = space.derive(
        {path: "absent" if closed and path.endswith("maybe_seeding") else form for path, form in chosen.items()}
    ).structure
    values = {
        name: min(max(random.uniform(0.05, 0.6), low), high) for name, (low, high) in structure.parameters.items()
    }
    values |= {name: 15.0 for name in values if name.endswith(("T_opt", "width"))}
    return ds.Model.from_structure(structure, values, {state: random.uniform(0.5, 2) for state in structure.states})


def total(model, nutrient, amounts):
    biomass = sum(model.parameters.get(f"u_{pool}", 1) * amounts[pool] for pool in POOLS if pool in model.states)
    return amounts[nutrient] + model.parameters[f"q_{nutrient}"] * biomass


@pytest.mark.parametrize("seed", range(12))
def test_a_closed_lake_conserves_each_nutrient(seed):
    model = model_from(ds.Space.from_roles(ROLES, states=[*POOLS, "po4", "no3"]), seed)
    run = model.simulate(DRIVERS)
    assert (run >= -1e-9).all(axis=None)
    for nutrient in ("po4", "no3"):
        assert np.ptp(run[nutrient]) > 1e-3
        np.testing.assert_allclose(total(model, nutrient, run), total(model, nutrient, model.initial), rtol=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_an_open_lake_changes_only_by_what_crosses_its_boundary(seed):
    roles = {
        "phytoplankton": "diatoms",
        "zooplankton": "daphnia",
        "nutrients": "po4",
        "flow": "Q",
        "loads": {"po4": "load"},
    }
    model = model_from(ds.Space.from_roles(roles, states=["daphnia", "po4"]), seed)
    symbols = {str(symbol): symbol for balance in model.balances.values() for symbol in balance.free_symbols}
    values = {symbols[name]: value for name, value in model.parameters.items() if name in symbols}
    change = total(model, "po4", model.balances).subs(values).subs(symbols["eaten"], model.flows["eaten"])
    crossing = symbols["loaded"] + symbols.get("recycled", 0) - symbols["flushed"] * total(model, "po4", symbols)
    crossing -= model.parameters["q_po4"] * symbols.get("settled_diatoms", 0)
    assert max(map(abs, sympy.expand(change - crossing).as_coefficients_dict().values())) < 1e-12


def test_any_number_of_nutrients_limit_as_a_product_or_a_minimum():
    alone = ds.Space.from_roles({"phytoplankton": "chl"}).size
    for count in (2, 3, 6):
        space = ds.Space.from_roles({"phytoplankton": "chl", "nutrients": [f"n{k}" for k in range(count)]})
        assert space.size == alone * (4**count + 3**count)


@pytest.fixture(scope="module")
def bloom(planted):
    def drivers(t):
        return 12 + 8 * np.sin(t / 58) + 2 * np.sin(t / 9), 5 * np.exp(np.cos(t / 41) + 0.5 * np.sin(t / 13))

    def rate(t, x):
        temp, po4 = drivers(t)
        return 0.3 * x * np.exp(0.08 * (temp - 12)) * po4 / (6 + po4) - 0.02 * x**2

    times = np.arange(0, 700, 4.0)
    record = planted(rate, {"Chl a (µg/L)": 5}, times, 0.04)
    return record.assign(**dict(zip(["T (C)", "po4"], drivers(times), strict=True))).rename_axis("step")


@pytest.mark.parametrize(("factor", "zero"), [(1, 0), (1e4, 273.15)])
def test_a_planted_bloom_is_found_in_any_units(bloom, factor, zero):
    record = bloom * [factor, 1, 1 / factor] + [0, zero, 0]
    model = ds.discover(
        record, "lake", roles={"phytoplankton": "Chl a (µg/L)", "nutrients": "po4", "temperature": "T (C)"}
    ).best
    assert model.forms["growth.temperature"] == "exponential"
    assert model.forms["growth.nutrient"] == "monod"
    assert len(model.parameters) == 4
    assert model.parameters["c"] == pytest.approx(0.08, rel=0.05)
    assert model.parameters["k"] * factor == pytest.approx(6, rel=0.1)


def test_a_pool_with_no_column_is_hidden(bloom):
    space = ds.Space.from_roles({"phytoplankton": "po4", "detritus": "D"}, bloom, states=["D"])
    assert space.task.hidden == ("D",)


@pytest.mark.parametrize(
    ("roles", "states", "message"),
    [
        ({"nutrients": "po4"}, [], "which column is the phytoplankton"),
        ({"phytoplankton": "po4", "nutrient": "x"}, [], "Did you mean 'nutrients'"),
        ({"phytoplankton": "PO4"}, [], "Did you mean 'po4'"),
        ({"phytoplankton": "po4", "nutrients": "po4"}, [], "two roles"),
        ({"phytoplankton": "po4", "light": ["a", "b"]}, [], "takes one column"),
        ({"phytoplankton": "po4", "temperature": "T (C)"}, ["T (C)"], "whose role is not one of"),
        ({"phytoplankton": "po4", "loads": {"po4": "T (C)"}}, [], "a nutrient in `states`"),
    ],
)
def test_bad_roles_get_a_reason(bloom, roles, states, message):
    with pytest.raises(ValueError, match=message):
        ds.Space.from_roles(roles, bloom, states=states)
