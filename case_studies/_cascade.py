"""Young's cascade: many stores in series that behave like a few."""

import numpy as np
import pandas as pd

from ..core._simulator import Simulator

POLES = 0.10 + 0.02 * np.arange(26)


def cascade() -> Simulator:
    """26 stores of unit gain in series, behind one sample of delay, from `inflow` to `outflow`."""
    from ..reduction.engine._discrete import respond

    def run(record: pd.DataFrame) -> np.ndarray:
        flow = record["inflow"].to_numpy(copy=True)
        for number, pole in enumerate(POLES):
            flow = respond(np.array([-pole]), np.array([1 - pole]), 0.0, int(number == 0), flow)
        return flow

    return Simulator(run, inputs=["inflow"], outputs=["outflow"], dt=1)
