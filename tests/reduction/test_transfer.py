import control
import numpy as np
import pandas as pd
import pytest
import sympy
from scipy import signal

import dynsift as ds

RAIN = np.random.default_rng(0).exponential(size=400)
RECORD = pd.DataFrame({"u": RAIN}, np.arange(400) / 2)


def continuous(num, den, **options):
    return ds.TransferFunction(num, den, continuous=True, **options)


def test_modes_of_a_damped_oscillator():
    pole = np.exp((-1 / 8 + 2j * np.pi / 5) * 0.5)
    model = ds.TransferFunction([1], np.poly([pole, pole.conjugate()]), dt=0.5)
    assert model.modes.loc[0, ["time_constant", "period", "gain"]].tolist() == pytest.approx([8, 5, model.gain])
    mode = continuous([4], [1, 2 * 0.3 * 2, 4]).modes.iloc[0]
    assert mode[["damping", "frequency", "share"]].tolist() == pytest.approx([0.3, 2 * 0.91**0.5 / (2 * np.pi), 1])


def test_modes_are_partial_fractions_even_with_a_repeated_pole():
    system = control.tf(2, [10, 1]) + control.tf(3, [1, 1]) * control.tf(1, [1, 1]) + control.tf(-1, [1, 1])
    modes = continuous([-10 + 2, 4 + 30 - 11, 2 + 3 - 1], np.polymul([10, 1], [1, 2, 1])).modes
    np.testing.assert_allclose(modes[["time_constant", "gain", "repeats"]], [[10, 2, 1], [1, 2, 2]], rtol=1e-6)
    assert modes["gain"].sum() == pytest.approx(control.dcgain(system))


@pytest.mark.parametrize(
    ("num", "den"), [(np.hanning(100), [1]), (np.ones(40), [1, -0.5]), ([1], [1, *[0] * 51, -0.9]), ([0, 1], [1, -1])]
)
def test_long_polynomials_in_z_simulate_exactly(num, den):
    simulated = ds.TransferFunction(num, den, dt=0.5).simulate(RECORD)["y"]
    np.testing.assert_allclose(simulated, signal.lfilter(num, den, RAIN), atol=1e-11)


def test_python_control_and_sympy_get_the_delay():
    model = ds.TransferFunction([1.2, 0.4], [2, -1.6], delay=3, dt=2)
    response = control.forced_response(model.to_control(), np.arange(400) * 2.0, RAIN).outputs
    np.testing.assert_allclose(response, signal.lfilter([0, 0, 0, 0.6, 0.2], [1, -0.8], RAIN), atol=1e-10)
    a1, b0, b1, u, z = sympy.symbols("a1 b0 b1 u z")
    assert sympy.simplify(model.equations["y"] - (b0 + b1 / z) / (1 + a1 / z) / z**3 * u) == 0
    assert model["y", "u"] is model


def test_a_continuous_delay_is_exported():
    model = continuous([1, 2], [1, 1.4, 0.6], delay=3.3)
    s = 1j * np.linspace(0, 2, 20)
    np.testing.assert_allclose(model.to_control()(s), (s + 2) / (s**2 + 1.4 * s + 0.6) * np.exp(-3.3 * s), atol=1e-5)
    exact = control.forced_response(model.to_discrete(0.5).to_control(), RECORD.index, RAIN).outputs
    np.testing.assert_allclose(exact, model.simulate(RECORD)["y"], atol=1e-9)


@pytest.mark.parametrize("order", [(2, [1, 4], [0, 7]), (0, [2, 1], [1, 0]), (1, 2, [0.0, 1.3])])
def test_several_inputs_are_exported_as_a_state_space(order):
    record = RECORD.assign(v=RAIN[::-1], y=signal.lfilter([0, 1], [1, -0.7, 0.1], RAIN + 0.5 * np.roll(RAIN[::-1], 3)))
    in_time = isinstance(order[2][0], float)
    model = ds.identify(record, output="y", inputs=["u", "v"], order=order, at_rest=True, continuous=in_time).best
    system, point = model.to_control(), 0.3j if in_time else np.exp(0.3j)
    assert system.input_labels == ["u", "v"]
    np.testing.assert_allclose(system(point)[0], [model["y", name].to_control()(point) for name in "uv"], rtol=1e-8)


@pytest.mark.parametrize("poles", [{"poles": "any"}, {"poles": "real"}, {"poles": "equal"}, {"integrator": True}])
@pytest.mark.parametrize("in_time", [False, True])
def test_the_equations_with_the_parameters_are_the_model(poles, in_time):
    record = RECORD.assign(y=signal.lfilter([0, 0, 1], [1, -1.3, 0.4], RAIN))
    order = (2, 2, 0.4 if in_time else 2)
    model = ds.identify(record, output="y", inputs="u", order=order, at_rest=True, continuous=in_time, **poles).best
    value = complex(model.equations["y"].subs({**model.parameters, "u": 1, "s": 0.7j, "z": np.exp(0.7j)}))
    assert value == pytest.approx(complex(model.to_control()(0.7j if in_time else np.exp(0.7j))), rel=1e-6)


CONVERTED = [
    ([2], [5, 1], 0),
    ([1, 2], [1, 1.4, 0.6], 1.5),
    ([1], [1, 3, 3, 1], 0),
    ([0.5, 1, 2], [1, 0.4, 4], 0),
    ([1, 0.3], [1, 1, 0], 0.5),
    ([3], [2, 1], 1.2),
    ([1, 2], [1, 1.4, 0.6], 0.1),
]


@pytest.mark.parametrize(("num", "den", "delay"), CONVERTED)
def test_to_discrete_and_back(num, den, delay):
    model = continuous(num, den, delay=delay)
    sampled = model.to_discrete(0.5)
    np.testing.assert_allclose(sampled.simulate(RECORD), model.simulate(RECORD), atol=1e-9)
    if not delay:
        top, bottom, _ = signal.cont2discrete((num, den), 0.5)
        assert [*[0] * sampled.delay, *sampled.num, *sampled.den] == pytest.approx([*top[0], *bottom], abs=1e-12)
    back = sampled.to_continuous()
    assert [*back.num, *back.den, back.delay] == pytest.approx([*model.num, *model.den, delay], abs=1e-8)


@pytest.mark.parametrize(("num", "delay"), [([1], 0), ([1], 4), ([1, 0.5], 0), ([1, -2, 0.5], 2)])
def test_any_discrete_model_with_positive_poles_has_a_continuous_one(num, delay):
    model = ds.TransferFunction(num, [1, -1.3, 0.4], delay=delay, dt=0.5)
    np.testing.assert_allclose(model.to_continuous().simulate(RECORD), model.simulate(RECORD), atol=1e-9)


@pytest.mark.parametrize(("num", "den"), [([1], [1, 0.5]), ([1, 1, 1], [1, -0.5])])
def test_some_discrete_models_have_no_continuous_one(num, den):
    with pytest.raises(ValueError, match="no continuous equivalent"):
        ds.TransferFunction(num, den).to_continuous()


@pytest.mark.parametrize("model", [continuous([2], [5, 1]), continuous([2], [5, 1]).to_discrete(0.5)])
def test_a_given_first_value_decays(model):
    run = model.simulate(RECORD * 0, initial={"y": 3})["y"]
    np.testing.assert_allclose(run, 3 * np.exp(-RECORD.index / 5), atol=1e-12)
