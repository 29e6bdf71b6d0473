"""Random models from the built-in libraries match scipy, at any row spacing and in any units."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from planted import FAMILIES
from scipy.integrate import solve_ivp

import dynsift as ds
from dynsift.core._expression import combine, substitute

DURATION = 20.0


def draw_model(family, rng):
    """With seasonal forcing in place of any driver."""
    text = " ".join(family["equations"].values())
    factors = {name: [] for name in "ef" if f"{name}*" in text}
    structures = [
        derivation.structure
        for derivation in ds.Space(**family, parameters=factors, libraries=["population", "epidemic", "stores"])
    ]
    structure = structures[rng.integers(len(structures))]
    forcing = ds.Model({"x": "exp(sin(2*pi*t))"}).structure.balances["x"]
    balances = {
        state: substitute(rate, {"u": forcing}) for state, rate in structure.flattened(structure.balances).items()
    }
    parameters = {
        name: rng.uniform(max(low, 0.1), 0.9 * min(high, 2.5)) if np.isfinite(high) else rng.lognormal(-0.7, 0.6)
        for name, (low, high) in structure.parameters.items()
    }
    initial = {state: rng.lognormal(-1, 1) for state in structure.states}
    return ds.Model.from_structure(dataclasses.replace(structure, balances=balances, flows={}), parameters, initial)


def convert_units(model, time_unit, state_units):
    """The same system, with each time and state multiplied by its unit."""
    units = {"t": time_unit, **state_units}
    originals = {name: combine("/", [name, unit]) for name, unit in units.items()}
    balances = {
        state: combine("*", [units[state] / time_unit, substitute(rate, originals)])
        for state, rate in model.structure.balances.items()
    }
    initial = {state: value * units[state] for state, value in model.initial.items()}
    return ds.Model.from_structure(dataclasses.replace(model.structure, balances=balances), model.parameters, initial)


def solve_with_scipy(model):
    """A dense solution, which ends early if a state leaves the range in which it is a reliable reference."""
    names = {}
    exec(model.to_python(), names)  # only for the right-hand side

    def compute_margin(_time, states):
        return min(min(states) - 1e-9, 1e6 - max(states))

    compute_margin.terminal = True
    return solve_ivp(
        lambda time, states: names["rates"](time, states, [], names["PARAMETERS"]),
        [0, DURATION],
        list(model.initial.values()),
        "DOP853",
        dense_output=True,
        events=compute_margin,
        rtol=1e-11,
        atol=1e-20,
        max_step=0.2,
    )


@pytest.mark.parametrize("seed", range(2 * len(FAMILIES)))
def test_library_model_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    model = draw_model(list(FAMILIES.values())[seed % len(FAMILIES)], rng)
    reference = solve_with_scipy(model)
    end = DURATION if reference.status == 0 else 0.9 * reference.t[-1]
    for times in [0, end], np.linspace(0, end, 200), np.r_[0, np.sort(end * rng.random(7) ** 4)]:
        time_unit = float(10 ** rng.uniform(-9, 9))
        state_units = {state: float(10 ** rng.uniform(-15, 15)) for state in model.states}
        run = convert_units(model, time_unit, state_units).simulate(pd.DataFrame(index=np.multiply(times, time_unit)))
        np.testing.assert_allclose(run / pd.Series(state_units), reference.sol(times).T, rtol=1e-5)
