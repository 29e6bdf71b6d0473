"""No built-in range excludes a plausible value."""

import math

import numpy as np
import pandas as pd
import pytest

import dynsift as ds
from dynsift.core._expression import Call, walk
from dynsift.library._processes import built_in_names, gather


def list_locations(process, form):
    """The form's parameters that are subtracted from one of its arguments, or the reverse."""
    for node in walk(form.formula):
        match node:
            case Call("+", (first, Call("-", (second,)))) if {first, second} & set(process.args):
                yield from {first, second} & set(form.parameters)


LOCATIONS = [
    (library, name, form_name, parameter)
    for library in built_in_names()
    for name, process in gather([library], None).items()
    for form_name, form in process.forms.items()
    for parameter in list_locations(process, form)
]


def test_all_thresholds_optima_and_midpoints_are_listed():
    assert {parameter for *_, parameter in LOCATIONS} >= {"S0", "u0", "T_opt", "m"}


@pytest.mark.parametrize("mean", [-300.0, -4.0, 0.0, 280.0])
@pytest.mark.parametrize(("library", "name", "form_name", "parameter"), LOCATIONS)
def test_location_is_recovered_on_any_datum(library, name, form_name, parameter, mean):
    process = gather([library], None)[name]
    assert process.forms[form_name].parameters[parameter] == (-math.inf, math.inf)
    arguments = ", ".join("1" if argument in ("rain", "T_ref") else "x" for argument in process.args)
    space = ds.Space({"y": f"{name}.{form_name}({arguments})"}, libraries=[library], kind="static")
    structure = space.derive({}).structure
    values = {path: mean - 1 if path.endswith(f".{parameter}") else 1.4 for path in structure.parameters}
    record = pd.DataFrame({"x": mean + np.linspace(-4, 4, 40)}).rename_axis("row")
    record["y"] = ds.Model.from_structure(structure, values, {}).simulate(record)["y"]
    assert ds.fit(space, record, errors="additive").parameters[parameter] == pytest.approx(mean - 1, abs=1e-3)


def test_stores_find_a_head_below_the_datum(planted):
    days, rain = np.arange(120.0), np.random.default_rng(0).exponential(size=120)
    record = planted(lambda t, h: 0.2 * np.interp(t, days, rain) - 0.3 * (h + 12), {"head": -11}, days, max_step=0.25)
    record += np.random.default_rng(1).normal(0, 0.01, record.shape)
    best = ds.discover(record.assign(rain=rain), "stores", inputs=["rain"]).best
    assert best.parameters["S0"] == pytest.approx(-12, abs=0.05)


def test_lake_finds_an_optimum_below_zero(planted):
    days = np.arange(0, 120, 2.0)
    temperature = -2 + 4 * np.sin(days / 8)

    def compute_rate(t, algae):
        return algae * (0.3 * np.exp(-(((np.interp(t, days, temperature) + 3) / 2.5) ** 2)) - 0.1)

    record = planted(compute_rate, {"algae": 1}, days, 0.02, max_step=0.5, rtol=1e-8).assign(T=temperature)
    best = ds.discover(record, "lake", roles={"phytoplankton": "algae", "temperature": "T"}).best
    assert best.parameters["T_opt"] == pytest.approx(-3, abs=0.1)


@pytest.mark.parametrize(
    ("library", "call", "law", "parameter", "expected"),
    [
        ("dependence", "dependence.hill(x)", lambda x: 2 * x**0.5 / (3**0.5 + x**0.5), "n", 0.5),
        ("dependence", "dependence.power(x)", lambda x: 2 * x**-0.7, "p", -0.7),
        ("general", "curve.hill(x)", lambda x: x**0.5 / (3**0.5 + x**0.5), "n", 0.5),
        ("lake", "recycling(x)", lambda x: (x / 3) ** 20 / (1 + (x / 3) ** 20), "q", 20),
    ],
)
def test_exponent_is_within_its_range(library, call, law, parameter, expected):
    x = np.geomspace(0.5, 20, 60)
    record = pd.DataFrame({"x": x, "y": law(x)}).rename_axis("row")
    model = ds.fit({"y": call}, record, libraries=[library], kind="static")
    assert model.parameters[parameter] == pytest.approx(expected, rel=1e-3)
