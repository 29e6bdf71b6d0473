"""`identify` and `reduce` on real records and benchmark systems, beside published results.

python benchmarks/records.py
"""

import time

import control
import numpy as np
import pandas as pd
import shared
from linear_systems import h2_error

import dynsift as ds

# The order, and the better H2 error of balanced truncation and pyMOR's IRKA.
SLICOT = {"building48": (10, 0.1633), "heat200": (5, 7.36e-4), "cdplayer120": (8, 7.55e-5), "iss270": (20, 0.0681)}


def read(name):
    return ds.read(shared.FOLDER / f"data/{name}.csv")


def tracer():
    """RT2, with no orders given."""
    return ds.identify(read("hydrology/tracer_pipe_sheffield"), output="downstream_V", inputs="upstream_V").best.rt2


def held_out(record, output, last_year, **options):
    """Nash-Sutcliffe after `last_year` of a free run, for a model fitted up to then."""
    model = ds.identify(record[: str(last_year)], output=output, **options).best
    return ds.skill(record[str(last_year + 1) :], model.simulate(record)).loc[output, "r2"]


def groundwater():
    return held_out(read("hydrology/groundwater_nb1_daily"), "head_m", 2005, inputs=["rain_mm", "evap_mm"])


def canning(last_year=1982):
    record = read("hydrology/catchment_canning_daily")
    return held_out(record, "flow_mm", last_year, inputs=["rain_mm", "pet_mm"], nonlinearity="soil_moisture")


def cmip6():
    """The median RMS error, in K, of two modes fitted to each model's step and run on its ramp."""
    steps, ramps = read("climate/cmip6_abrupt4xCO2_tas"), read("climate/cmip6_1pctCO2_tas")
    forcing = pd.DataFrame({"step": (ramps.index - 0.5) / 140}, ramps.index)
    errors = []
    for name in pd.read_csv(shared.FOLDER / "data/climate/published_ar6_twolayer_cmip6.csv")["model"]:
        model = ds.identify(steps, output=name, inputs="step", sampling="mean", order=(2, 2, 0)).best
        errors.append(ds.skill(ramps[[name]], model.simulate(forcing)).loc[name, "rmse"])
    return np.median(errors)


def slicot(name):
    """The H2 error over the better peer's."""
    matrices, (order, peer) = np.load(shared.FOLDER / f"data/systems/slicot_{name}.npz"), SLICOT[name]
    full = control.ss(matrices["A"], matrices["B"], matrices["C"], 0)
    reduced = control.ss(ds.reduce(full, order=order).best.to_control())
    assert reduced.nstates == order
    return h2_error(full, reduced) / peer


def main():
    cases = {"Pipe tracer, RT2": tracer, "Groundwater from 2006": groundwater, "CMIP6 ramps, RMS": cmip6}
    cases |= {f"Canning from {year + 1}": lambda year=year: canning(year) for year in (1980, 1982, 1984)}
    cases |= {f"SLICOT {name}": lambda name=name: slicot(name) for name in SLICOT}
    for title, case in cases.items():
        case()
        began = time.perf_counter()
        print(f"{title:24} {case():.4f} in {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    shared.require("data")
    main()
