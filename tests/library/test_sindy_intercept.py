import numpy as np
import pandas as pd
import pysindy
import pytest
from sklearn.linear_model import LinearRegression, Ridge

import dynsift as ds


@pytest.mark.parametrize("state_count", [1, 2])
@pytest.mark.parametrize("optimizer", [LinearRegression(), pysindy.WrappedOptimizer(Ridge(alpha=1e-12))])
def test_intercept_is_kept(optimizer, state_count):
    x = np.random.default_rng(0).uniform(0, 5, (30, state_count))
    sources = np.array([2.0, -3.0])[:state_count]
    sindy = pysindy.SINDy(optimizer, pysindy.PolynomialLibrary(1, include_bias=False))
    model = ds.from_sindy(sindy.fit(x, t=1.0, x_dot=sources - 0.5 * x))
    run = model.simulate(pd.DataFrame(index=[0.0, 2.0]), dict.fromkeys(model.states, 0.0))
    np.testing.assert_allclose(run.iloc[-1], 2 * sources * (1 - np.exp(-1)), rtol=1e-6)
