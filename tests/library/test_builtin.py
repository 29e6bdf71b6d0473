import numpy as np
import pandas as pd
import pytest

import dynsift as ds

FORMS = ds.libraries()
# The general grammar's factors, the forms of dependence and those with memory have tests of their own.
FORMS = FORMS[
    ~FORMS["library"].isin(["general", "dependence"]) & ~FORMS["process"].str.match("delayed_growth|renewal|influence")
]
# These leave their scale to whatever they multiply.
FACTORS = {
    "response",
    "runoff",
    "temperature",
    "warming",
    "light",
    "season",
    "shading",
    "nutrient",
    "limitation",
    "any_limitation",
}


def test_the_population_library_has_the_classic_forms():
    expected = {
        "exponential",
        "logistic",
        "theta_logistic",
        "gompertz",
        "allee",
        "ivlev",
        "ratio_dependent",
        "beddington",
    }
    assert expected | {f"holling_{k}" for k in "123"} <= set(ds.libraries("population")["form"])


@pytest.mark.parametrize("row", list(FORMS.itertuples()), ids=lambda row: f"{row.process}.{row.form}")
def test_each_form_has_a_source_and_fits_alike_in_any_units(row):
    assert row.source
    name, _, args = row.process.removesuffix(")").partition("(")
    drivers = ["u", "v", "w"][: len(args.split(",")) if args else 0]
    scale = {"scale": []} if name in FACTORS else {}

    def space(year):
        given = [str(year)] if name == "season" else drivers
        formula = " * ".join([*scale, f"{name}.{row.form}({', '.join(given)})"])
        return ds.Space({"x": formula}, parameters=scale, libraries=[row.library])

    structure = space(4).derive({}).structure
    values = {path: 0.3 if path.endswith((".a", ".S0", ".u0")) else 1.4 for path in structure.parameters}
    values |= {path: 3.0 for path in values if path.endswith("recycling.q")}
    times = np.linspace(0, 10, 60)
    record = pd.DataFrame({driver: 1.2 + np.sin((k + 1) * times) for k, driver in enumerate(drivers)}, times)
    record["x"] = ds.Model.from_structure(structure, values, {"x": 1}).simulate(record)["x"]

    # Not every form has a free factor for each argument, so all columns change units together.
    rescaled = record.set_axis(times * 365) * 1e6
    task = space(4 * 365)
    model = ds.fit(task, rescaled) if task.size == 1 else ds.discover(rescaled, task).best
    assert model.r2["x"] > 1 - 1e-8
