"""Printed and LaTeX equations, parsed again, have the response of the model."""

import re

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.signal import lfilter

import dynsift as ds
from dynsift.core._formula import parse
from dynsift.core._numeric import evaluate


def get_printed_formula(model, name="y"):
    return next(line for line in str(model).splitlines() if line.strip().startswith(f"{name} = ")).partition("=")[2]


def convert_latex(latex):
    """The right-hand side of the first equation, as a formula."""
    text = re.split(r"\\\\|\\end", latex.partition("&=")[2])[0]
    text = re.sub(r" \\times 10\^\{(-?\d+)\}", r"e\1", text)
    replacements = {"\\left": "", "\\right": "", "\\frac{": "(", "}{": ")/(", "\\,": "*", "\\cdot": "*", "\\": ""}
    for old, new in (replacements | {"{": "(", "}": ")"}).items():
        text = text.replace(old, new)
    return text


def parse_value_table(model):
    table = next(block for block in str(model).split("\n\n") if block.split()[0] == "value")
    return {line.split()[0]: float(line.split()[1]) for line in table.splitlines()[1:]}


def test_printed_discrete_equation_has_the_gain_of_the_model():
    matrices = np.diag(-1 / np.array([394.4, 36.54, 4.304])), np.array([[0.2240], [0.2824], [0.2763]]), np.ones((1, 3))
    model = ds.reduce(matrices, inputs=["u"], outputs=["y"], dt=1).best
    gain = sympy.sympify(get_printed_formula(model)).subs({"z": 1, "u": 1})
    assert float(gain) == pytest.approx(model.gain, rel=0.001)


@pytest.mark.parametrize("dt", [None, 1.0])
@pytest.mark.parametrize("seed", range(15))
def test_random_transfer_functions_round_trip(seed, dt):
    rng = np.random.default_rng(seed)
    poles = -(10 ** rng.uniform(-5, 0, rng.integers(1, 7))) + 0j
    gains = rng.uniform(0.3, 1, len(poles)) * 10 ** rng.uniform(-6, 6) + 0j
    if seed % 3 == 0:
        poles[0] *= 10 ** rng.uniform(-3, 0) + 1j
        poles, gains = np.append(poles, poles[0].conj()), np.append(gains, gains[0])
    delay, numerator = (
        int(rng.integers(300)) * (seed % 2) + (dt is None) / 3,
        sum(
            -pole * gain * np.poly(np.delete(poles, k)) for k, (pole, gain) in enumerate(zip(poles, gains, strict=True))
        ),
    )
    model = ds.TransferFunction(np.real(numerator), np.poly(poles).real, delay=delay, continuous=True)
    s = 1j * np.r_[0, np.geomspace(1e-6, 1, 50), np.abs(poles.imag)]
    if dt:
        model, point = model.to_discrete(dt), {"z": np.exp(s * dt)}
        responses = np.expm1(poles * dt) / (np.expm1(poles * dt) - np.expm1(s * dt)[:, None])
    else:
        point, responses = {"s": s}, poles / (poles - s[:, None])
    expected = responses @ gains * np.exp(-delay * s)
    for formula in (get_printed_formula(model), convert_latex(model.to_latex())):
        actual = evaluate(parse(formula), point | {"u": 1.0})
        assert actual[0] == pytest.approx(expected[0], rel=1e-3)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=6e-3 * np.abs(expected).max())


def test_ordinary_equations_stay_short():
    model = ds.TransferFunction([2], [5, 1], continuous=True).to_discrete(1)
    assert get_printed_formula(model) == " 0.36254/(1 - 0.81873*z**(-1))*z**(-1)*u"


def test_repeated_slow_poles_are_printed_as_a_power():
    model = ds.TransferFunction.from_poles([0.9991234] * 8, gain=3)
    assert ")**8" in get_printed_formula(model)
    assert evaluate(parse(get_printed_formula(model)), {"z": 1.0, "u": 1.0}) == pytest.approx(3, rel=1e-3)


@pytest.mark.parametrize("options", [{}, {"poles": "real"}, {"poles": "equal"}, {"continuous": True}])
def test_identified_model_with_large_offsets_round_trips(options):
    rng = np.random.default_rng(0)
    change = np.repeat(rng.normal(size=20), 100)
    output = lfilter([0, 0, 0.01 * 0.012], np.poly([0.99, 0.988]), change) + rng.normal(0, 0.002, 2000)
    record = pd.DataFrame({"u": 101_325.25 + change, "y": 288.15437 + output / 100})
    model = ds.identify(record, output="y", inputs=["u"], order=(2, 1, 2), **options).best
    point = model.operating_point
    expected = point["y"] + model.gain * (101_326 - point["u"])
    for formula in (get_printed_formula(model), convert_latex(model.to_latex())):
        assert evaluate(parse(formula), {"z": 1.0, "s": 0.0, "u": 101_326}) == pytest.approx(expected, abs=2e-5)
    from_table = model.equations["y"].subs(parse_value_table(model) | {"z": 1, "s": 0, "u": 101_326})
    assert float(from_table) == pytest.approx(expected, abs=2e-5)


def test_transfer_matrix_has_one_latex_environment():
    latex = ds.reduce(
        (np.diag([-1.0, -2.0]), np.ones((2, 1)), np.eye(2)), inputs=["u"], outputs=["x", "y"]
    ).best.to_latex()
    assert "$" not in latex
    assert (latex.count(r"\begin{aligned}"), latex.count("&=")) == (1, 2)


def test_reduction_prints_the_values_of_its_nonlinearity():
    simulator = ds.Simulator.from_ode(lambda t, x, u: u / (2 + u) - 0.5 * x, initial={"y": 0}, inputs=["u"])
    model = ds.reduce(simulator, baseline={"u": 3}, amplitude=2.5, dt=1).best
    values = {"z": 1.0, "u": 1.0}
    for line in reversed(str(model).split("\n\n")[1].splitlines()):
        name, _, formula = line.partition("=")
        values[name.strip()] = evaluate(parse(formula), values)
    assert values["y"] == pytest.approx(2 / 3, rel=2e-3)


@pytest.mark.parametrize(
    "formula",
    ["3*2**x", "2*(1/3)*x", "(x - 1987.255)**2", "-2.5e-07*x - (-3)*x", "(-2)**2*x - x**(-2)", "-(x - 1)/(-x)**2"],
)
def test_latex_of_a_formula_has_its_value(formula):
    latex = ds.Model({"x": formula}).to_latex()
    assert not re.search(r"\d\\,(\\frac)?\{*\d", latex)
    assert evaluate(parse(convert_latex(latex)), {"x": 1.7}) == pytest.approx(
        evaluate(parse(formula), {"x": 1.7}), 1e-12
    )


def test_cancelling_modes_are_printed_with_more_digits():
    model = ds.TransferFunction.from_poles([-1 / 7, -1 / 7.03], gain=1.234, continuous=True)
    table = next(block for block in str(model).split("\n\n") if "time constant" in block)
    assert sum(float(line.split()[1]) for line in table.splitlines()[1:]) == pytest.approx(1.234, rel=1e-3)


def test_integrator_given_by_coefficients_is_described_as_one():
    assert "An integrator, so no steady state" in str(ds.TransferFunction([1], [1, -1]))
