from itertools import pairwise

import linear_systems as systems
import numpy as np
import pandas as pd
import pytest
from scipy import signal
from scipy.integrate import solve_ivp

import dynsift as ds

NUM, DEN = [1.0, 2.0], [1.0, 1.4, 0.6]


def solved(times, u, delay, interpolation):
    """NUM/DEN by scipy's solver, restarted at each change of the input."""
    a, b, c, _ = signal.tf2ss(NUM, DEN)
    stops, x, outputs = np.union1d(times, times + delay), np.zeros(2), {times[0]: 0.0}
    for start, end in pairwise(stops):
        held = u[np.searchsorted(times + delay, (start + end) / 2) - 1] * (start >= times[0] + delay)

        def rates(t, x, held=held, started=start >= times[0] + delay):
            return a @ x + b[:, 0] * (held if interpolation == "hold" else np.interp(t - delay, times, u) * started)

        x = solve_ivp(rates, (start, end), x, "DOP853", rtol=1e-11, atol=1e-13).y[:, -1]
        outputs[end] = c[0] @ x
    return np.array([outputs[time] for time in times])


@pytest.mark.parametrize("interpolation", ["hold", "linear"])
def test_uneven_rows_and_a_fractional_delay_are_exact(interpolation):
    random = np.random.default_rng(0)
    times, u = np.cumsum(random.uniform(0.1, 1.2, 150)), random.normal(size=150)
    record = pd.DataFrame({"u": u, "y": solved(times, u, 2.37, interpolation)}, times)
    truth = ds.TransferFunction(NUM, DEN, delay=2.37, continuous=True, interpolation=interpolation)
    np.testing.assert_allclose(truth.simulate(record)["y"], record["y"], atol=1e-9)

    model = ds.identify(record, output="y", inputs="u", continuous=True, interpolation=interpolation).best
    assert model.order == (2, 2, pytest.approx(2.37))
    assert [*model.num, *model.den] == pytest.approx([*NUM, *DEN], rel=1e-5)


def test_a_continuous_record_in_motion_with_outputs_at_times_of_their_own():
    random = np.random.default_rng(1)
    inputs = pd.DataFrame({"u": random.normal(size=300)}, np.arange(300.0))
    record = inputs.reindex(np.union1d(inputs.index, random.uniform(0, 299, 200)))
    record["y"] = 7 + solved(record.index.to_numpy(), record["u"].ffill().to_numpy(), 0.6, "hold")
    record["y"] = record["y"].where(record["u"].isna())
    model = ds.identify(record.loc[50:], output="y", inputs="u", order=(2, 2, None), continuous=True).best
    assert [model.delay, *model.den] == pytest.approx([0.6, *DEN], rel=1e-5)
    assert np.nanmax(np.abs(model.residuals)) < 1e-6


def test_rivc_weighs_coloured_noise_and_gives_the_delay_an_interval():
    random = np.random.default_rng(2)
    record = pd.DataFrame({"u": np.repeat(random.normal(size=300), 5)}, np.arange(1500) / 4)
    clean = ds.TransferFunction(NUM, DEN, delay=1.1, continuous=True).simulate(record)["y"]
    record["y"] = clean + signal.lfilter([0.05], [1, -0.9], random.normal(size=1500))
    model = ds.identify(record, output="y", inputs="u", continuous=True).best
    assert (model.order[:2], model.noise.order, model.fit.settings["method"]) == ((2, 2), (1, 0), "RIVC")
    low, high = model.intervals(0.99).loc["all", "delay"]
    assert 1.05 < low < 1.1 < high < 1.15


def test_means_of_input_and_output_over_each_period():
    u = np.random.default_rng(0).exponential(size=100)
    # A store of time constant 2 and gain 3: its mean over a step is what entered less what it gained.
    levels = signal.lfilter([0, 3 * -np.expm1(-0.5)], [1, -np.exp(-0.5)], np.r_[u, 0])
    record = pd.DataFrame({"u": u, "y": 3 * u - 2 * np.diff(levels)})
    model = ds.identify(record.iloc[10:], output="y", inputs="u", sampling="mean").best
    assert model.order == (1, 1, 0)
    assert (model.gain, model.modes["time_constant"][0]) == pytest.approx((3, 2))
    np.testing.assert_allclose(model.fitted["y"], record["y"].iloc[10:], rtol=1e-7)


def test_rao_garnier_scatters_at_the_cramer_rao_bound():
    records = map(systems.rao_garnier, range(40))
    models = [
        ds.identify(r, output="y", inputs="u", order=(4, 2, 0), continuous=True, at_rest=True).best for r in records
    ]
    bounds = pd.Series(systems.RAO_GARNIER_BOUNDS)
    truth = pd.Series([*systems.RAO_GARNIER[0], *systems.RAO_GARNIER[1][1:]], bounds.index)
    errors = (pd.DataFrame([model.parameters for model in models]) - truth) / bounds
    assert (errors**2).mean().mean() ** 0.5 < 1.2
    assert pd.Series(models[0].standard_errors)[bounds.index].tolist() == pytest.approx(bounds.tolist(), rel=0.1)
