"""Draws of real poles must fit the record, even if one time constant is undetermined."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import dynsift as ds


@pytest.mark.parametrize(
    ("slow_weight", "options"),
    [
        (0.1, {"order": (2, 2, 1)}),
        (0.1, {"order": (2, 2, 0), "continuous": True}),
        (0.0, {"order": (3, 1, 1)}),
        (0.0, {"order": (2, 1, 0), "continuous": True}),
    ],
    ids=["slow", "slow continuous", "fast", "fast continuous"],
)
def test_undetermined_time_constant_leaves_bands_usable(slow_weight, options):
    u, noise = np.random.default_rng(0).normal(size=(2, 400))
    y = lfilter([0, slow_weight], [1, -1], u) + lfilter([0, 0.4], [1, -0.8], u) + 0.1 * noise
    model = ds.identify(pd.DataFrame({"u": u, "y": y}), output="y", inputs=["u"], poles="real", **options).best
    # A least-squares fit of p parameters has a mean squared error of sigma**2 * p / N.
    expected = 0.1 * np.sqrt(len(model.fit.estimates) / 400)
    assert expected / 2 < model.bands(size=200, noise=False).std["y"].mean() < (2 if slow_weight else 5) * expected
    if slow_weight:
        assert model.intervals().loc[0, ("time_constant", "high")] > 100 * 400
