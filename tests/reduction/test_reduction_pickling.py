"""The results of `reduce` and `simplify` pickle, even if the simulator does not."""

import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import dynsift as ds

MATRICES = np.diag([-1.0, -2, -30]), np.ones((3, 1)), np.triu(np.ones((2, 3)))


def reduce_closure(**options):
    lock = threading.Lock()  # which no pickler accepts

    def simulate(record):
        with lock:
            return {"x": lfilter([0, 1], [1, -0.5], record["u"]), "y": lfilter([0, 1], [1, -0.9], record["u"])}

    return ds.reduce(simulate, inputs=["u"], dt=1, **options)


def build_emulator():
    simulator = ds.Simulator.from_ode(lambda t, x, rate=0.5: -rate * x, initial={"N": 20})
    return ds.reduce(simulator, sweep={"rate": [0.3, 0.9]})


def simplify_logistic(**options):
    model = ds.Model({"N": "r*N*(1 - N/K) - h*sqrt(N)"}, parameters={"r": 0.5, "K": 600, "h": 1e-3}, initial={"N": 10})
    record = model.simulate(pd.DataFrame(index=range(30))) * np.random.default_rng(0).lognormal(0, 0.02, (30, 1))
    return ds.simplify(model, record, **options)


@pytest.mark.parametrize(
    "build_ranking",
    [
        lambda: reduce_closure(outputs=["y"]),
        lambda: reduce_closure(outputs=["x", "y"], order=1),
        lambda: ds.reduce(MATRICES),
        lambda: ds.reduce(MATRICES, outputs=["y[0]"], order=2),
        build_emulator,
        lambda: simplify_logistic(against="model"),
        simplify_logistic,
    ],
    ids=["closure", "closure with order", "matrices", "matrices with order", "emulator", "simplify", "simplify by BIC"],
)
def test_ranking_and_models_print_the_same_after_pickling(build_ranking):
    ranking = build_ranking()
    copy = pickle.loads(pickle.dumps(ranking))
    assert (str(copy), str(copy[-1])) == (str(ranking), str(ranking[-1]))
    assert str(pickle.loads(pickle.dumps(ranking.best))) == str(ranking.best)


def test_decompositions_print_the_same_after_pickling():
    readings = ds.TransferFunction([21.8, 1], [150, 53, 1], continuous=True).decompositions()
    assert readings["serial"].model.states
    assert str(pickle.loads(pickle.dumps(readings))) == str(readings)
