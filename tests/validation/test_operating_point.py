import numpy as np
import pandas as pd
import pytest

import dynsift as ds

LOADS = pd.DataFrame({"load": 120 + 0.6 * np.sin(np.arange(300) / 10)})


def compute_rates(t, x, u):
    return [u[0] - 0.5 * x[0] - 0.001 * x[0] ** 2 + 0.02 * x[1], 0.2 * x[0] - 0.03 * x[1]]


def simulate_store(record):
    storage, values = 0.0, []
    for load in record["load"]:
        values.append(storage)
        storage = 0.9 * storage + load
    return np.array(values)


SIMULATORS = {
    "ode": ds.Simulator.from_ode(
        compute_rates, initial={"tp": 10, "sediment": 0}, inputs=["load"], outputs=["tp"], baseline={"load": 120}
    ),
    "function": ds.Simulator(simulate_store, inputs=["load"], outputs=["tp"]),
    "model": ds.Model({"tp": "load - 0.1*tp"}, initial={"tp": 0}, interpolation="hold"),
}


@pytest.mark.parametrize("kind", SIMULATORS)
def test_compare_starts_a_simulator_at_the_operating_point_of_its_reduction(kind):
    simulator = SIMULATORS[kind]
    reduced = ds.reduce(simulator, dt=1, baseline={"load": 120}).best
    for record in (LOADS, LOADS.set_axis(pd.date_range("2020", periods=300)), [LOADS, LOADS[50:]]):
        comparison = ds.compare({"reduced": reduced, "lake": simulator}, record, reference="lake")
        assert comparison.good_enough
        assert comparison.table["nash_sutcliffe"].iloc[0] > 0.999
        assert "operating point" in str(comparison)
