import numpy as np
import pytest
import tipping as lakes
from scipy.optimize import brentq

import dynsift as ds

LAKE = ds.Model({"P": "load - s*P + P**q/(1 + P**q)"}, parameters={"s": 0.7, "q": 4}, initial={"P": 0.1})


@pytest.mark.parametrize(("loss", "power"), [(0.7, 4), (0.55, 2), (0.9, 8), (1.06, 4)])
def test_the_shallow_lakes_folds(loss, power):
    found = ds.tipping(LAKE.replace(parameters={"s": loss, "q": power}), "load", (0, 1))
    assert list(found.tipping_points.index) == ["falling", "rising"]
    np.testing.assert_allclose(found.hysteresis, lakes.folds(loss, power), rtol=1e-9)


def test_folds_in_any_units_and_along_a_parameter():
    scaled = ds.Model({"P": "1e-4*(load - 0.7*P + 1e7*P**4/(1e28 + P**4))"})
    np.testing.assert_allclose(ds.tipping(scaled, over=(0, 1e7)).tipping_points, 1e7 * lakes.folds(0.7, 4), rtol=1e-8)
    along = ds.tipping(LAKE, "s", (0.5, 0.9), drivers={"load": lakes.folds(0.7, 4)[1]}).tipping_points
    assert along["falling"] == pytest.approx(0.7, rel=1e-8)


def test_the_loop_and_resilience():
    found, (low, high) = ds.tipping(LAKE, "load", (0, 0.4)), lakes.folds(0.7, 4)
    gaps = found.loop["P", "falling"] - found.loop["P", "rising"]
    assert ((gaps > 0.3) == gaps.index.to_series().between(low, high)).all()
    clear, unstable, turbid = (
        brentq(lambda p: 0.2 - 0.7 * p + p**4 / (1 + p**4), *ends) for ends in [(0, 0.6), (0.6, 1.2), (1.2, 3)]
    )
    assert found.resilience.loc[0.2, "resilience"].tolist() == pytest.approx([unstable - clear, turbid - unstable])
    assert ds.equilibria(LAKE, {"load": 0.2})["return_time"][0] == pytest.approx(
        1 / (0.7 - 4 * clear**3 / (1 + clear**4) ** 2)
    )
    assert "2 tipping points" in str(found) and found.plot().axes[0].get_xlabel() == "load"


@pytest.mark.parametrize(
    ("equations", "kind", "over", "expected"),
    [
        ({"x": "p + x - x**3"}, "ode", (-1, 1), {"fold": [-2 / 27**0.5, 2 / 27**0.5]}),
        ({"x": "x*(1 - x) - p"}, "ode", (0, 1), {"fold": [0.25]}),
        (
            {"x": "x*(1 - x/p) - x*y/(1 + x)", "y": "x*y/(1 + x) - y/2"},
            "ode",
            (0.5, 5),
            {"exchange": [1], "oscillation": [3]},
        ),
        ({"x": "x*exp(p*(1 - x))"}, "difference", (0.5, 3), {"period doubling": [2]}),
        ({"x": "p*x*(1 - lag(x, 1))"}, "difference", (1.2, 3), {"oscillation": [2]}),
        ({"x": "p*x*(1 - lag(x, 2))"}, "ode", (0.1, 2), {"oscillation": [np.pi / 4]}),
        (
            {"x": "10*(y - x)", "y": "x*(p - z) - y", "z": "x*y - 8/3*z"},
            "ode",
            (5, 30),
            {"oscillation": [470 / 19] * 2},
        ),
    ],
    ids=["cusp", "harvest", "enrichment", "Ricker", "delayed logistic", "Hutchinson", "Lorenz"],
)
def test_textbook_bifurcations(equations, kind, over, expected):
    points = ds.tipping(ds.Model(equations, kind=kind), "p", over).points
    assert {name: own.index.tolist() for name, own in points.groupby("kind")} == {
        k: pytest.approx(v, rel=1e-5) for k, v in expected.items()
    }


def test_all_the_equilibria_of_rivals():
    table = ds.equilibria(ds.Model({"x": "x*(1 - x/100 - y/10)", "y": "y*(1 - y/20 - x/50)"}))
    np.testing.assert_allclose(table[["x", "y"]], [[0, 0], [0, 20], [100 / 3, 20 / 3], [100, 0]], atol=1e-6)
    assert table["stable"].tolist() == [False, True, False, True]


def test_the_chance_of_a_tipping_point():
    """There are folds while the loss is under the sigmoid's steepest slope."""
    spread = ds.tipping(LAKE, "load", (0, 1), parameters={"s": (0.7, 1.3)}, size=300).uncertainty
    steepest = 4 * 0.6**0.75 / 1.6**2
    assert spread.probability == pytest.approx((steepest - 0.7) / 0.6, abs=0.01)
    assert spread.table.loc["rising", "median"] == pytest.approx(lakes.folds((0.7 + steepest) / 2, 4)[1], rel=0.01)
    assert len(spread.plot().axes[0].lines) == 2


def test_discovery_finds_both_tipping_points():
    assert np.abs(lakes.errors(0, states=["P"], inputs=["load"])).max() < 0.1


def test_a_simulator_is_swept():
    found = ds.tipping(ds.Simulator(LAKE), over=(0, 0.4))
    np.testing.assert_allclose(found.tipping_points, lakes.folds(0.7, 4), atol=0.005)
    assert len(found.plot().axes) == 1


def test_a_lag_is_not_taken_for_hysteresis():
    found = ds.tipping(ds.TransferFunction.from_poles([0.995], gain=3), over=(0, 1))
    assert found.hysteresis is None
    np.testing.assert_allclose(found.loop["y", "rising"], 3 * found.loop.index, atol=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ds.equilibria(ds.Model({"S": "-S*I", "I": "S*I - I"})), "not isolated"),
        (lambda: ds.equilibria(ds.Model({"x": "sin(t) - x"})), "depend on `t`"),
        (lambda: ds.equilibria(LAKE), "level for 'load'"),
        (lambda: ds.tipping(LAKE), "range of 'load'"),
        (lambda: ds.tipping(LAKE, "laod", (0, 1)), "Did you mean 'load'"),
        (lambda: ds.tipping(LAKE, over=(1, 0)), "low, high"),
        (lambda: ds.tipping(LAKE, over=(0, 1)).uncertainty, "Nothing is uncertain"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_model_with_no_equilibrium():
    model = ds.Model({"x": "1 + u**2"})
    assert ds.equilibria(model, {"u": 1}).empty
    assert "No tipping point" in str(ds.tipping(model, over=(0, 1)))
