"""The ways in which the textbook algorithm breaks."""

import control
import linear_systems as systems
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import dynsift as ds
from dynsift.case_studies import cascade

IMPULSE = pd.DataFrame({"inflow": np.eye(1, 100)[0]})
CASCADE = IMPULSE.join(cascade().simulate(IMPULSE))
PLAIN = {"at_rest": True, "noise": (0, 0)}


def test_stiff_noise_free_data_give_the_right_time_constants_at_order_seven():
    times = np.geomspace(1, 2000, 7)
    u = np.random.default_rng(0).normal(size=200).repeat(np.tile([1, 3, 30, 300], 50))
    y = sum(lfilter([0, -np.expm1(-1 / tau)], [1, -np.exp(-1 / tau)], u) for tau in times)
    model = ds.identify(pd.DataFrame({"u": u, "y": y}), output="y", inputs="u", order=(7, 7, 1), **PLAIN).best
    np.testing.assert_allclose(model.modes[["time_constant", "gain"]], np.c_[times[::-1], np.ones(7)], rtol=1e-5)


@pytest.mark.parametrize("delay", [4, 6, 9, 14, 20])
def test_too_much_delay_gives_a_stable_model_no_worse_than_none(delay):
    model = ds.identify(CASCADE, output="outflow", inputs="inflow", order=(7, 1, delay), **PLAIN).best
    assert np.abs(model.poles).max() < 1
    assert (model.residuals["outflow"] ** 2).sum() < (CASCADE["outflow"] ** 2).sum()


def test_poles_are_kept_as_poles():
    poles = 0.10 + 0.02 * np.arange(26)
    assert np.iscomplex(np.roots(np.poly(poles))).sum() > 10
    stores = ds.TransferFunction.from_poles(poles, delay=1, input="inflow", output="outflow")
    np.testing.assert_allclose(stores.modes["pole"], poles[::-1], rtol=1e-14)
    np.testing.assert_allclose(stores.simulate(IMPULSE)["outflow"], CASCADE["outflow"], atol=1e-13)

    nash = ds.identify(CASCADE, output="outflow", inputs="inflow", order=(13, 1, 3), poles="equal", **PLAIN).best
    assert np.ptp(np.roots(nash.den).real) > 0.03
    assert len(set(ds.TransferFunction.from_dict(nash.to_dict()).poles)) == 1


def test_third_order_fits_reach_the_optimum_where_one_start_would_not():
    num, den = systems.polynomials(systems.THIRD_ORDER)
    for seed in range(40):
        record = systems.record(systems.THIRD_ORDER, 5000, seed)
        model = ds.identify(record, output="y", inputs="u", order=(3, 3, 1), **PLAIN).best
        at_the_truth = record["y"] - lfilter([0, *num], den, record["u"])
        assert (model.residuals["y"] ** 2).sum() < (at_the_truth**2).sum()


def test_a_long_step_exposes_slow_modes_that_white_noise_hides():
    system = control.tf(0.5, [1, 1]) + control.tf(0.5, [1000, 1])
    first_order = ds.reduce(system, dt=1, order=(1, 1, 1))[0]
    assert first_order.validation["step"] > 0.01
    model = ds.reduce(system, dt=1).best
    assert model.modes["time_constant"].tolist() == pytest.approx([1000, 1], rel=1e-4)
    assert model.gain == pytest.approx(1)


def test_yearly_means_are_not_values_at_the_years_end():
    years = np.arange(1, 151)
    means = sum(gain * (1 - tau * np.exp(-years / tau) * np.expm1(1 / tau)) for gain, tau in [(3, 2), (2, 60)])
    record = pd.DataFrame({"warming": means}, years)
    averaged, read_at_end = (
        ds.identify(
            record, output="warming", inputs="step", order=(2, 2, 0), continuous=True, sampling=how, **PLAIN
        ).best
        for how in ("mean", "point")
    )
    np.testing.assert_allclose(averaged.modes[["time_constant", "gain"]], [[60, 2], [2, 3]], rtol=1e-6)
    assert read_at_end.modes["time_constant"][1] > 1.25 * 2


def test_an_offset_may_not_take_the_place_of_a_fast_mode():
    years = np.arange(1, 151)
    modes = [(1, 0.2), (2, 4), (2, 60)]
    means = sum(gain * (1 - tau * np.exp(-years / tau) * np.expm1(1 / tau)) for gain, tau in modes)
    anomaly, absolute = (
        ds.identify(pd.DataFrame({"T": base + means}, years), output="T", inputs="step", sampling="mean", order=2).best
        for base in (0, 287)
    )
    assert (anomaly.operating_point["T"], anomaly.gain) == (0, pytest.approx(5, rel=0.1))
    assert absolute.operating_point["T"] + absolute.gain == pytest.approx(292, abs=0.2)


def test_a_mode_slower_than_the_record_and_the_gain_are_undetermined():
    years = np.arange(150)
    warming = 3 * -np.expm1(-years / 4) + years / 100 + np.random.default_rng(0).normal(0, 0.05, 150)
    model = ds.identify(pd.DataFrame({"warming": warming}), output="warming", inputs="step", order=(2, 2, 1)).best
    assert model.modes["determined"].tolist() == [False, True]
    assert "Steady-state gain undetermined" in str(model)
    assert any("undetermined" in note for note in model.notes)
    assert model.intervals().loc["all", ("gain", "high")] == np.inf


def test_no_cmip6_model_is_given_an_absurd_final_warming(real_record):
    record = real_record("climate/cmip6_abrupt4xCO2_tas")
    models = [ds.identify(record, output=name, inputs="step", sampling="mean", order=(2, 2, 0)).best for name in record]
    absurd = [model for model in models if model.gain > 20]
    assert absurd
    assert all("Steady-state gain undetermined" in str(model) for model in absurd)


@pytest.mark.parametrize("dt", [1, None])
def test_a_carbon_cycles_slowest_mode_is_an_integrator(dt):
    # Joos et al. 2013, the mean of 16 models.
    times, shares = np.array([np.inf, 394.4, 36.54, 4.304]), np.array([0.2173, 0.2240, 0.2824, 0.2763])
    air = ds.Simulator.from_ode(
        lambda t, x, u: shares * u - x / times,
        initial=np.zeros(4),
        inputs="emitted",
        outputs="air",
        observe=lambda t, x, u: x.sum(),
    )
    model = ds.reduce(air, dt=dt, tolerance=1e-6).best
    assert model.modes["time_constant"].tolist() == pytest.approx(times, rel=1e-4)
    pools = model.decompositions()["parallel"].table["value"]
    assert [pools[f"input -> store{k}", "share"] for k in (4, 3, 2, 1)] == pytest.approx(shares, rel=1e-4)

    years = np.arange(0.5, 1000)
    pulse = pd.DataFrame({"air": np.exp(-years[:, None] / times) @ shares}, years)
    identified = ds.identify(pulse, output="air", inputs="impulse", integrator=True).best
    np.testing.assert_allclose(identified.modes[["time_constant", "amplitude"]], np.c_[times, shares], rtol=1e-4)


def test_draws_follow_a_record_that_its_slowest_mode_outlasts():
    random = np.random.default_rng(0)
    u = np.exp(np.arange(170) / 60) * random.lognormal(0, 0.1, 170)
    record = pd.DataFrame({"u": u, "y": 10 + np.cumsum(0.2 * np.r_[0, u[:-1]] + 0.1) + random.normal(0, 0.5, 170)})
    model = ds.identify(record, output="y", inputs=["u"], order=(1, 1, 1)).best
    assert not model.modes["determined"].any()
    bands = ds.ensemble(model, record, noise=False).quantiles([0.05, 0.95])["y"]
    assert bands.sub(record["y"], axis=0).abs().max().max() < 5
    later = model.simulate(record[100:])["y"]
    assert (later - record["y"][100:]).abs().max() < 5
    assert model.simulate(record[100:][["u"]])["y"].iloc[0] == pytest.approx(model.fitted["y"][100])
    assert model.simulate(record[["u"]] + 1)["y"].iloc[0] == pytest.approx(record["y"][0])
    controller, target = ds.pip_control(model, poles=[0.5]), pd.Series(np.full(60, 20.0))
    assert controller.run(target)["y"].iloc[[0, -1]].tolist() == pytest.approx([record["y"][0], 20], rel=1e-4)
    assert controller.bands(target, size=50).quantiles([0.05, 0.95])["y"].abs().max().max() < 30
