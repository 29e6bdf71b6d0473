"""The printed values of a model made of equations reproduce its run."""

import numpy as np
import pandas as pd
import pytest

import dynsift as ds


def parse_value_table(model):
    table = next(block for block in str(model).split("\n\n") if block.split()[0] == "value")
    return {line.split()[0]: float(line.split()[1]) for line in table.splitlines()[1:]}


def test_polynomial_in_years_round_trips():
    years = np.arange(1990.0, 2020)
    values = 0.05 * (years - 2003) ** 2 + np.random.default_rng(0).normal(0, 0.3, 30)
    record = pd.DataFrame({"x": years, "y": values})
    model = ds.fit({"y": "a + b*x + c*x**2"}, record, kind="static", parameters={name: [-1e7, 1e7] for name in "abc"})
    printed = parse_value_table(model)
    np.testing.assert_allclose(np.polyval([printed[name] for name in "cba"], years), model.fitted["y"], atol=0.02)


def test_near_cancelling_rates_round_trip():
    times = np.arange(40.0)
    record = pd.DataFrame({"N": 10 * np.exp(0.05 * times + np.random.default_rng(0).normal(0, 0.05, 40))}, times)
    model = ds.fit({"N": "b*N - 123.4567*N"}, record)
    printed = parse_value_table(model)
    expected = printed["N(0)"] * np.exp((printed["b"] - 123.4567) * times)
    np.testing.assert_allclose(expected, model.fitted["N"], rtol=3e-3)


def test_given_values_are_printed_in_full():
    parameters = {"onset": 1987.255, "k": 0.1 + 0.2}
    assert parse_value_table(ds.Model({"x": "k*(t - onset)"}, parameters=parameters)) == {"onset": 1987.255, "k": 0.3}


def test_ordinary_values_stay_short(logistic_fit):
    for value in parse_value_table(logistic_fit).values():
        assert value == pytest.approx(float(f"{value:.5g}"), rel=1e-12)


def test_printed_controller_has_the_designed_poles():
    plant = ds.TransferFunction.from_poles([0.999, 0.99, 0.9], delay=1)
    controller = ds.pip_control(plant)
    rows = {line.split()[0]: line.split("  ")[-1] for line in str(controller).split("\n\n")[1].splitlines()[1:]}
    integral, f, g = (np.array(rows[name].split(","), float) for name in ("integral", "F,", "G,"))
    on_output = np.convolve([1, -1], f) + integral * np.eye(1, len(f) + 1)[0]
    on_input = np.convolve(np.convolve([1, -1], g), plant.den)
    poles = np.roots(np.convolve(np.r_[0, plant.num], on_output) + on_input)
    assert 1 - np.abs(poles).max() == pytest.approx(1 - abs(controller.poles[0]), rel=2e-3)
