"""Whether `discover`, with libraries and with none, finds the tipping points of a lake whose load rose and fell.

python benchmarks/tipping.py [FIRST_SEED [COUNT]]
"""

import sys

import numpy as np
import pandas as pd
from scipy.integrate import odeint
from scipy.optimize import brentq

import dynsift as ds


def folds(loss, power):
    """Of dP/dt = load - loss*P + P**power/(1 + P**power), as (falling, rising)."""

    def slope(p):
        return power * p ** (power - 1) / (1 + p**power) ** 2 - loss

    steepest = ((power - 1) / (power + 1)) ** (1 / power)
    levels = np.array([brentq(slope, steepest, 9, xtol=1e-14), brentq(slope, 0, steepest, xtol=1e-14)])
    return loss * levels - levels**power / (1 + levels**power)


def pushed_lake(seed):
    """120 rows with 10% noise, in arbitrary units; and the true tipping points."""
    random = np.random.default_rng(seed)
    loss, power, unit = random.uniform(0.75, 0.95), random.uniform(4, 7), 10 ** random.uniform(-1, 2)
    truth, times = folds(loss, power), np.arange(120.0)
    load = np.interp(times, [0, 55, 119], [0.2 * truth[0], 1.5 * truth[1], 0.2 * truth[0]]) * random.lognormal(
        0, 0.1, 120
    )
    path = odeint(
        lambda p, t: np.interp(t, times, load) - loss * p + p**power / (1 + p**power), load[0] / loss, times, hmax=0.2
    )
    return pd.DataFrame(
        {"load": load * unit, "P": 30 * path[:, 0] * random.lognormal(0, 0.1, 120)}, times
    ), truth * unit


def errors(seed, **task):
    record, truth = pushed_lake(seed)
    found = ds.tipping(ds.discover(record, **task)).tipping_points
    return found.to_numpy() / truth - 1 if list(found.index) == ["falling", "rising"] else np.full(2, np.inf)


def main(first=100, count=30):
    space = ds.Space({"P": "river_inflow(load) - loss(P) + maybe(recycling(P))"}, libraries=["lake", "stores"])
    for name, task in {"Libraries": {"space": space}, "No library": {"states": ["P"], "inputs": ["load"]}}.items():
        worst = np.array([np.abs(errors(seed, **task)).max() for seed in range(first, first + count)])
        print(f"{name}: both within 10% in {(worst < 0.1).sum()} of {count}; median {np.median(worst):.1%}", flush=True)
        print("Others:", worst[worst >= 0.1].round(2))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
