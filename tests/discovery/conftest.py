import numpy as np
import pandas as pd
import pytest

import dynsift as ds


@pytest.fixture(scope="session")
def forced_record(planted):
    """x' = 0.8*u0 + 3*u3/(0.5 + u3) - 0.7*x, beside seven drivers that have no effect."""
    times = np.arange(120.0)
    drivers = np.random.default_rng(0).exponential(size=(9, len(times)))

    def rate(t, x):
        u0, u3 = (np.interp(t, times, drivers[k]) for k in (0, 3))
        return 0.8 * u0 + 3 * u3 / (0.5 + u3) - 0.7 * x

    record = planted(rate, {"x": 3}, times, 0.01, max_step=0.1, rtol=1e-7)
    return record.join(pd.DataFrame(drivers.T, record.index).add_prefix("u"))


@pytest.fixture(scope="session")
def forced_space_of():
    effect = {
        "args": ["u"],
        "linear": {"formula": "c*u", "c": [0.001, 10]},
        "square": {"formula": "c*u**2", "c": [0.001, 10]},
        "saturating": {"formula": "c*u/(k + u)", "c": [0.001, 10], "k": [0.05, 5]},
    }

    def make(drivers):
        terms = " + ".join(f"maybe(effect(u{k}))" for k in range(drivers))
        return ds.Space({"x": f"{terms} - d*x"}, parameters={"d": [0.01, 5]}, process={"effect": effect})

    return make


@pytest.fixture(scope="session")
def forced_space(forced_space_of):
    return forced_space_of(6)


@pytest.fixture(scope="session")
def forced_ranking(forced_record, forced_space):
    return ds.discover(forced_record, forced_space, workers=1)
