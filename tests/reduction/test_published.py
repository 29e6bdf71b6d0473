"""Values that others have published, or found by many starts."""

import numpy as np
import pandas as pd
import pytest
import records

import dynsift as ds
from dynsift.case_studies import cascade

IMPULSE = pd.DataFrame({"inflow": np.eye(1, 100)[0]})


def on_the_cascade(**options):
    record = IMPULSE.join(cascade().simulate(IMPULSE))
    return ds.identify(record, output="outflow", inputs="inflow", at_rest=True, noise=(0, 0), **options).best


@pytest.mark.parametrize(
    ("delay", "all_pole", "stores", "pole", "nash"),
    [
        (1, 1.020e-3, 19, 0.461964, 2.445e-5),
        (2, 1.786e-4, 15, 0.506547, 4.404e-5),
        (3, 1.013e-5, 13, 0.526277, 2.305e-4),
    ],
)
def test_the_cascade_as_seven_poles_and_as_a_nash_cascade(delay, all_pole, stores, pole, nash):
    assert 1 - on_the_cascade(order=(7, 1, delay)).rt2 == pytest.approx(all_pole, rel=1e-3)
    model = on_the_cascade(order=[(n, 1, delay) for n in range(1, 31)], poles="equal")
    assert model.poles == pytest.approx([pole] * stores, abs=1e-5)
    assert 1 - model.rt2 == pytest.approx(nash, rel=1e-3)


def test_the_cascade_with_its_complex_poles_forced_real():
    assert np.iscomplex(on_the_cascade(order=(7, 1, 2)).poles).sum() == 6
    real = on_the_cascade(order=(7, 1, 2), poles="real")
    assert real.rt2 == pytest.approx(0.96594, abs=1e-5)
    assert real.poles == pytest.approx([0.696] * 7, abs=2e-3)


@pytest.mark.parametrize("options", [{"order": (1, 3, 3), "noise": (2, 0)}, {}], ids=["given", "searched"])
def test_the_gas_furnace(real_record, options):
    record = real_record("systems/gas_furnace_series_j")
    model = ds.identify(record, output="co2_pct", inputs="gas_rate_coded", **options).best
    assert model.order == (1, 3, 3)
    assert [*model.num, *model.poles, *model.noise.ar] == pytest.approx(
        [-0.530, -0.380, -0.519, 0.549, 1.532, -0.632], abs=0.004
    )


def test_the_pipe_tracer(real_record):
    record = real_record("hydrology/tracer_pipe_sheffield")
    model = ds.identify(record, output="downstream_V", inputs="upstream_V", order=(1, 1, None)).best
    delay = model.delay * model.dt
    assert (delay, delay + model.modes["time_constant"][0]) == pytest.approx((8.77, 9.63), abs=0.01)
    assert model.rt2 == pytest.approx(0.9936, abs=1e-4)
    assert records.tracer() >= 0.99


def test_canning_on_rain_weighted_by_the_measured_flow(real_record):
    record = real_record("hydrology/catchment_canning_daily").iloc[2999:3700]
    weighted = record.assign(weighted=record["rain_mm"] * record["flow_mm"] ** 0.7776)
    model = ds.identify(weighted, output="flow_mm", inputs="weighted", order=(2, 2, 1), noise=(0, 0), at_rest=True).best
    assert model.rt2 == pytest.approx(0.9566, abs=1e-4)
    assert model.modes["time_constant"].tolist() == pytest.approx([19.6, 2.60], rel=0.005)


def test_canning_run_freely_matches_ihacres(shared_file):
    shared_file("data/hydrology")
    assert records.canning() >= 0.82


def test_groundwater_from_2006(shared_file):
    shared_file("data/hydrology")
    assert records.groundwater() >= 0.90


def test_cmip6_ramps_from_steps(shared_file):
    shared_file("data/climate")
    assert records.cmip6() == pytest.approx(0.194, abs=0.005)


@pytest.mark.parametrize("name", records.SLICOT)
def test_slicot_h2_errors(shared_file, name):
    shared_file("data/systems")
    assert records.slicot(name) <= 1.01
