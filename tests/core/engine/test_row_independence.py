"""A solution must not depend on the output rows: forcing, pulses and delays between them are resolved."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.special import beta

import dynsift as ds


def make_record(times, **columns):
    return pd.DataFrame(columns, index=np.asarray(times, float))


def test_periodic_forcing_is_resolved_between_rows():
    model = ds.Model({"x": "cos(2*pi*t)"}, initial={"x": 1})
    assert model.simulate(make_record([0, 30, 60]))["x"].tolist() == pytest.approx([1, 1, 1], abs=1e-4)


def test_smooth_pulse_between_rows_is_integrated():
    model = ds.Model({"x": "100*exp(-((t - 5.2)/0.1)**2)"}, initial={"x": 0})
    assert model.simulate(make_record([0, 24]))["x"][24] == pytest.approx(10 * np.sqrt(np.pi), rel=1e-4)


def test_piecewise_pulse_between_rows_is_integrated():
    model = ds.Model({"A": "200*max(0, min(1, 1000*(t - 25.5), 1000*(26 - t))) - 0.1*A"}, initial={"A": 0})
    expected = 2000 * (1 - np.exp(-0.05)) * np.exp(-1)
    assert model.simulate(make_record(range(37)))["A"][36] == pytest.approx(expected, rel=0.01)


# Each is a function of s, with its integral over s from -520 to 1880.
PULSES = {
    "exp(-s**2)": np.sqrt(np.pi),
    "exp(-s**4)": 1.8128049541109541,
    "2**(-s*s)": np.sqrt(np.pi / np.log(2)),
    "1/(1 + s**8)": np.pi / 4 / np.sin(np.pi / 8),
    "exp(-abs(s))": 2,
    "max(0, 1 - abs(s))": 1,
    "max(0, 1 - s**2)": 4 / 3,
    "max(0, s)*max(0, 1 - s)": 1 / 6,
    "max(0, s)*exp(-max(0, s))": 1,
    "tanh(9*s) - tanh(9*(s - 1))": 2,
    "1/(1 + exp(-9*s)) - 1/(1 + exp(9 - 9*s))": 1,
    "s/abs(s) - (s - 1)/abs(s - 1)": 2,
}


@pytest.mark.parametrize("argument", ["t", "clock", "ramp"])
@pytest.mark.parametrize("pulse", PULSES)
def test_pulse_of_time_state_or_driver_is_integrated(pulse, argument):
    for unit in 1e-6, 1.0, 1e7:
        model = ds.Model(
            {"x": f"({pulse})/width", "clock": "1"},
            flows={"s": f"({argument} - centre)/width"},
            parameters={"centre": 5.2 * unit, "width": 0.01 * unit},
            initial={"x": 1, "clock": 0},
        )
        final = model.simulate(make_record([0, 24 * unit], ramp=[0, 24 * unit]))["x"].iloc[-1]
        assert final - 1 == pytest.approx(PULSES[pulse], rel=1e-5)


@pytest.mark.parametrize(
    ("rate", "end", "expected"),
    [
        ("max(0, t - 3)", 7, 8),  # Merson's error estimate is 0 for a kink at 3/7 of a step
        ("1e4*t*exp(-100*t)", 1000, 1),
        ("exp(-(t*t - 10.4*t + 27.04)/0.01)", 24, 0.1 * np.sqrt(np.pi)),
        ("sin(pi*t)**1000", 30, 30 * beta(500.5, 0.5) / np.pi),
        ("sin(pi*t)**64", 30, 30 * beta(32.5, 0.5) / np.pi),
        ("max(0, sin(2*pi*t) - 0.9999)", 30, 30 * (np.sqrt(1 - 0.9999**2) - 0.9999 * np.arccos(0.9999)) / np.pi),
        ("exp(-((t - 654321.5)/0.001)**2)", 1e6, 0.001 * np.sqrt(np.pi)),
        ("abs(sin(pi*t))", 3000, 6000 / np.pi),
    ],
)
def test_forcing_matches_its_integral(rate, end, expected):
    assert ds.Model({"x": rate}, initial={"x": 0}).simulate(make_record([0, end]))["x"][end] == pytest.approx(
        expected, rel=1e-5
    )


def test_pulse_reaches_a_stiff_state():
    model = ds.Model({"x": "1e8*(1 + exp(-((t - 52)/0.01)**2) - x)", "y": "x - 1"}, initial={"x": 2, "y": 0})
    assert model.simulate(make_record([0, 240]))["y"][240] == pytest.approx(0.01 * np.sqrt(np.pi), rel=1e-4)


def test_fast_transient_is_solved_within_one_long_row():
    model = ds.Model({"x": "1e9*(1 - x)", "y": "-1e-9*x*y"}, initial={"x": 0, "y": 1})
    assert model.simulate(make_record([0, 1e9]))["y"].iloc[-1] == pytest.approx(np.exp(-1), rel=1e-6)


def test_relaxation_oscillator_does_not_depend_on_rows():
    model = ds.Model({"x": "v", "v": "1000*(1 - x*x)*v - x"}, initial={"x": 2, "v": 0})
    sparse, dense = (model.simulate(make_record(np.linspace(0, 30_000, count)))["x"].iloc[-1] for count in (2, 301))
    assert sparse == pytest.approx(dense, rel=1e-4)


def test_long_delay_with_fast_forcing_is_solved():
    model = ds.Model({"x": "-x + sin(20*t) + 0.1*lag(x, 100)"}, initial={"x": 1})
    gain = 1 / (1 + 20j)
    expected = 0.01 + (gain * np.exp(4000j) + 0.1 * gain**2 * np.exp(2000j)).imag
    assert model.simulate(make_record([0, 100, 200]))["x"][200] == pytest.approx(expected, rel=1e-6)


def test_delayed_pulse_is_integrated():
    model = ds.Model(
        {"x": "-2*s*exp(-s**2)/0.01", "y": "lag(x, 100) - 1"}, flows={"s": "(t - 5.2)/0.01"}, initial={"x": 1, "y": 0}
    )
    assert model.simulate(make_record([0, 240]))["y"][240] == pytest.approx(0.01 * np.sqrt(np.pi), rel=1e-3)


@pytest.mark.parametrize("interpolation", ["linear", "hold"])
def test_delayed_spike_of_a_driver_is_integrated(interpolation):
    model = ds.Model({"x": "lag(u, 50)"}, initial={"x": 1}, interpolation=interpolation)
    record = make_record([0, 7, 7.01, 7.02, 200], u=[0, 0, 100, 0, 0])
    assert model.simulate(record)["x"][200] == pytest.approx(2, rel=1e-5)


def test_short_delay_matches_its_characteristic_root():
    from scipy.special import lambertw

    run = ds.Model({"x": "-0.1*lag(x, 0.01)"}, initial={"x": 1}).simulate(make_record([0, 50, 100]))["x"]
    assert run[100] / run[50] == pytest.approx(np.exp(50 * lambertw(-0.001).real / 0.01), rel=1e-6)


def test_fit_resolves_forcing_between_rows():
    times = np.arange(0, 600.0, 30)
    # At whole periods, x' = a*cos(2*pi*t)**2 - k*x has this solution from x(0) = 0.
    values = 3 * (1 / (2 * 0.01) + 0.01 / (2 * (0.01**2 + 16 * np.pi**2))) * (1 - np.exp(-0.01 * times))
    model = ds.fit({"x": "a*cos(2*pi*t)**2 - k*x"}, make_record(times, x=values), errors="additive")
    assert dict(model.parameters) == pytest.approx({"a": 3, "k": 0.01}, rel=1e-3)


def test_fit_resolves_a_pulse_between_rows():
    times = np.arange(0, 100.0, 8)
    values = 5 * np.exp(-0.02 * times) + (times > 27) * 40 * 0.01 * np.sqrt(np.pi) * np.exp(-0.02 * (times - 27))
    model = ds.fit({"x": "dose*exp(-((t - 27)/0.01)**2) - k*x"}, make_record(times, x=values))
    assert dict(model.parameters) == pytest.approx({"dose": 40, "k": 0.02}, rel=1e-3)


def test_forcing_is_resolved_when_stepping_row_by_row():
    model = ds.Model(
        {"x": "-x + sin(20*t) + c*lag(x, 30)", "y": "cos(2*pi*t)"}, parameters={"c": 0.1}, initial={"x": 1, "y": 1}
    )
    record = make_record([0, 30, 60, 90])
    runs = ds.ensemble(model, record, size=20, environment={"c": 1e-9})
    np.testing.assert_allclose(runs.mean, model.simulate(record), atol=1e-4)


def test_oscillator_spill_matches_scipy():
    def compute_derivatives(_time, state):
        return [state[1], -state[0], max(0, state[0] - 0.99999)]

    expected = solve_ivp(compute_derivatives, [0, 2], [0, 1, 0], max_step=5e-4, rtol=1e-12, atol=1e-16).y[2, -1]
    model = ds.Model({"x": "v", "v": "-x", "spill": "max(0, x - 0.99999)"}, initial={"x": 0, "v": 1, "spill": 0})
    assert model.simulate(make_record([0, 2]))["spill"][2] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("rate", "expected"),
    [
        ("300*exp(-((t - 517.3)/0.01)**2)", 3 * np.sqrt(np.pi)),
        ("500*max(0, 1 - abs(t - 517.3)/0.01)", 5),
        ("0.01*sin(pi*t)**2", 10.24),
    ],
)
def test_random_events_follow_forcing_between_rows(rate, expected):
    runs = ds.ensemble(ds.Model({"N": rate}, initial={"N": 0}), make_record([0, 2048]), size=160, demographic=True)
    assert runs.mean["N"].iloc[-1] == pytest.approx(expected, abs=4 * np.sqrt(expected / 160))
