import control
import numpy as np
import pandas as pd
import pytest
import recursive

import dynsift as ds
from dynsift.case_studies import cascade

STEP = pd.Series((np.arange(400) >= 5) * 1.0)
PLANT = ds.TransferFunction([0.3, -0.1], [1, -1.3, 0.4], delay=3)


def stepwise(controller, respond, target):
    """The incremental law, written out, with the plant run afresh for each row."""
    u, y = np.zeros(len(target) + 9), np.zeros(len(target) + 9)
    for t in range(9, len(u)):
        y[t] = respond(u[9 : t + 1])[-1]
        f, g = controller.f, controller.g[1:]
        change = controller.integral_gain * (target[t - 9] - y[t]) - f @ np.diff(y[: t + 1])[::-1][: len(f)]
        u[t] = np.clip(u[t - 1] + change - g @ np.diff(u[:t])[::-1][: len(g)], *controller.limits)
    return u[9:], y[9:]


def test_the_gains_for_one_store_have_a_closed_form():
    a, b, p, q = -0.8, 0.6, 0.5, 0.7
    controller = ds.pip_control(ds.TransferFunction([b], [1, a], delay=1), poles=[p, q])
    assert (*controller.f, controller.integral_gain) == pytest.approx([(-a - p * q) / b, (1 - p) * (1 - q) / b])


@pytest.mark.parametrize("poles", [[0.6, 0.5 + 0.2j, 0.5 - 0.2j, 0.3, 0.2, 0.1], [0.7] * 3, 0])
def test_poles_are_where_they_were_placed(poles):
    controller, z = ds.pip_control(PLANT, poles=poles), control.tf("z")
    wanted = np.poly(np.pad(np.atleast_1d(poles), (0, 6 - np.size(poles))))
    move, drive = controller.state_space
    np.testing.assert_allclose(np.poly(move - drive * controller.gains), wanted, atol=1e-9)
    np.testing.assert_allclose(np.poly(controller.poles), wanted, atol=1e-9)
    f, g = (sum(c * z**-k for k, c in enumerate(part)) for part in (controller.f, controller.g))
    loop = control.feedback(control.feedback(PLANT.to_control() / g, f) * controller.integral_gain * z / (z - 1))
    response = control.forced_response(loop, np.arange(40), STEP[:40]).outputs
    np.testing.assert_allclose(controller.run(STEP[:40])["y"], response, atol=1e-7)
    np.testing.assert_allclose(
        control.forced_response(controller.to_control(), np.arange(40), STEP[:40]).outputs, response, atol=1e-7
    )


def test_lq_gains_solve_the_riccati_equation():
    controller = ds.pip_control(PLANT, weights=(2, 30, 0.5))
    move, drive = controller.state_space
    costs, value = np.diag([1, 1, 7.5, 7.5, 7.5, 0.5]), np.zeros((6, 6))
    for _ in range(500):
        gains = drive.T @ value @ move / (7.5 + drive.T @ value @ drive)
        value = costs + move.T @ value @ (move - drive @ gains)
    np.testing.assert_allclose(controller.gains, gains[0], rtol=1e-8)


def test_the_default_design_does_not_depend_on_units():
    scaled = ds.TransferFunction(PLANT.num * 1e7, PLANT.den, delay=3, dt=60)
    np.testing.assert_allclose(ds.pip_control(scaled).poles, ds.pip_control(PLANT).poles, atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"poles": [0.8] * 5}])
def test_a_loop_designed_on_the_reduced_cascade_has_no_offset_on_the_full_one(options):
    controller = ds.pip_control(ds.reduce(cascade()), **options)
    run = controller.run(STEP, cascade())
    assert run.iloc[-1].tolist() == pytest.approx([1, 1, 1], abs=1e-6)
    u, y = stepwise(
        controller, lambda u: cascade().simulate(pd.DataFrame({"inflow": u}))["outflow"].to_numpy(), STEP[:60]
    )
    np.testing.assert_allclose(run[["inflow", "outflow"]][:60], np.c_[u, y], atol=1e-6)


def test_a_plant_that_is_far_from_the_model():
    plant = ds.Model({"y": "u - 0.6*y + 0.8*y**4/(1 + y**4)"}, initial={"y": 0}, interpolation="hold")
    controller = ds.pip_control(ds.TransferFunction([1], [1, 0.6], continuous=True), dt=1, limits=(0, 0.5))
    u, y = stepwise(controller, lambda u: plant.simulate(pd.DataFrame({"u": u}))["y"].to_numpy(), STEP[:80])
    np.testing.assert_allclose(controller.run(STEP[:80], plant)[["u", "y"]], np.c_[u, y], atol=1e-5)


def test_limits_hold_without_wind_up():
    controller = ds.pip_control(PLANT, limits=(None, 1), rate_limit=0.05)
    runs = [controller.run(pd.Series([10.0] * rows + [1.0] * 100)) for rows in (150, 1500)]
    assert (runs[0]["u"].max(), runs[0]["u"].diff().abs().max()) == pytest.approx((1, 0.05))
    assert runs[1]["u"][1500] < 1
    np.testing.assert_allclose(runs[0][-100:], runs[1][-100:], atol=1e-9)


@pytest.mark.parametrize(
    ("model", "dt"),
    [
        (ds.TransferFunction([1e-5], [1, 0], continuous=True, delay=2.5), 1),
        (ds.TransferFunction([1], [1, -1.1], delay=1), None),
        (ds.TransferFunction([2], [1]), None),
        (ds.TransferFunction([-1, 1.5], [1, -0.5], operating_point={"u": 7, "y": -3}), None),
        (ds.TransferFunction([0.1], [1, -0.9], dt=0.5, delay=1), 1),
    ],
    ids=["integrator", "unstable", "no poles", "inverse response", "another step"],
)
def test_awkward_models_reach_their_target(model, dt):
    controller = ds.pip_control(model, dt=dt)
    assert controller.run(STEP)["y"].iloc[-1] == pytest.approx(1, abs=1e-4)
    assert controller.margin > 0.3


def test_a_disturbance_is_rejected_and_the_loop_takes_over_from_a_history():
    record = recursive.store(0).assign(y=lambda r: r["y"] + 0.1 * r["heat"].shift(fill_value=10))
    model = ds.identify(record, output="y", inputs=["u", "heat"], order=(1, [1, 2], 1)).best
    path = pd.DataFrame({"y": [np.nan] * 50 + [4.0] * 150, "u": 1.0, "heat": [10.0] * 120 + [20.0] * 80})
    run = ds.pip_control(model, input="u").run(path)
    assert (run["u"][:50] == 1).all()
    assert run.iloc[[119, -1], 1:].to_numpy().ravel() == pytest.approx([4, 1.5, 4, 1], abs=0.03)


def test_bands_on_the_input_are_those_of_the_gain():
    model = ds.identify(recursive.store(0, rows=80), output="y", inputs="u", order=(1, 1, 1), at_rest=True).best
    controller = ds.pip_control(model)
    needed = controller.bands(2 * STEP[:150], noise=False).quantiles([0.975, 0.025]).iloc[-1]
    assert (2 / needed["u"]).tolist() == pytest.approx(model.intervals().loc["all", "gain"].tolist(), rel=1e-3)
    assert controller.bands(STEP[:150], size=300).std["y"].iloc[-1] == pytest.approx(0.1, rel=0.3)
    assert len(controller.plot().axes) == 2


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (ds.TransferFunction([1, -1], [1, -0.5]), {}, "uncontrollable: 'u' has no lasting effect"),
        (ds.TransferFunction([0], [1, -0.5]), {}, "uncontrollable"),
        (ds.TransferFunction([1, -0.5], [1, -1.3, 0.4]), {"poles": 0.5}, "zero cancels its pole at z = 0.5"),
        (ds.TransferFunction([1, -1.2], [1, -1.7, 0.6]), {}, "zero cancels its pole at z = 1.2"),
        (ds.TransferFunction([1], [1, 1], continuous=True), {}, "needs `dt`"),
        (ds.TransferFunction([1], [1, -0.5], delay=900), {}, "limit is 300"),
        (PLANT, {"poles": [1.1]}, "inside the unit circle"),
        (PLANT, {"poles": [0.1] * 7}, "has 6 poles"),
        (PLANT, {"weights": (1, 0, 1)}, "positive"),
        (PLANT, {"limits": (2, 1)}, "low, high"),
    ],
)
def test_errors_name_their_cause(model, options, message):
    with pytest.raises(ValueError, match=message):
        ds.pip_control(model, **options)
