"""Whether an ensemble's bands are honest when the structure is unknown, and how fast it runs.

python benchmarks/ensembles.py [FIRST_SEED [COUNT]]
"""

import re
import subprocess
import sys
import time
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import planted
from scipy.integrate import odeint
from scipy.signal import lfilter

import dynsift as ds

GROWTH = "mu*exp(c*(temp - 20))*rad/(kl + rad)*po4/(kp + po4)*din/(kn + din)*phyto"
LOSSES = "r*exp(cr*(temp - 20))*phyto + m*phyto**2 + g*zoo*phyto/(kz + phyto)"
VALUES = {"mu": 0.9, "c": 0.06, "kl": 120, "kp": 4, "kn": 10, "r": 0.08, "cr": 0.07, "m": 0.006, "g": 0.1, "kz": 6}
DRIVERS = ["temp", "rad", "po4", "din", "zoo"]


def coverage(seed):
    """The share of the last quarter's observations inside the 90% bands of a search of the rest."""
    problem = planted.plant(seed)
    early, late = ds.split(problem.record)
    runs = ds.ensemble(ds.discover(early, problem.space), late)
    ends = runs.quantiles([0.05, 0.95])
    inside = pd.concat([late[name].between(*ends[name].T.to_numpy()) for name in runs.variables if name in late])
    return {"kind": problem.kind, "inside": inside.sum(), "count": len(inside), "failed": runs.failed / runs.size}


def five_years():
    random, day = np.random.default_rng(0), np.arange(1826)
    sizes = {
        "temp": (20, 0.25, 220),
        "rad": (200, 0.5, 170),
        "po4": (6, 0.7, 40),
        "din": (25, 0.7, 70),
        "zoo": (2, 0.4, 130),
    }
    return pd.DataFrame(
        {
            name: size
            * np.exp(
                swing * (np.cos(2 * np.pi * (day - peak) / 365) + lfilter([0.1], [1, -0.97], random.normal(size=1826)))
            )
            for name, (size, swing, peak) in sizes.items()
        }
    )


def ours(size):
    lake = ds.Model({"phyto": f"{GROWTH} - ({LOSSES})"}, parameters=VALUES, initial={"phyto": 5})
    return ds.ensemble(lake, five_years(), size=size, parameters={k: (0.8 * v, 1.2 * v) for k, v in VALUES.items()})


def rate(phyto, u, p):
    warmth = u[0] - 20
    growth = p[0] * np.exp(p[1] * warmth) * u[1] / (p[2] + u[1]) * u[2] / (p[3] + u[2]) * u[3] / (p[4] + u[3])
    return phyto * (growth - p[5] * np.exp(p[6] * warmth) - p[7] * phyto - p[8] * u[4] / (p[9] + phyto))


def with_odeint(draws, drivers):
    def derivative(x, t, p):
        day = min(int(t), len(drivers) - 2)
        return rate(x[0], drivers[day] + (t - day) * (drivers[day + 1] - drivers[day]), p)

    days = np.arange(len(drivers), dtype=float)
    return np.array([odeint(derivative, [5.0], days, (p,), rtol=1e-5, atol=1e-8)[:, 0] for p in draws])


def with_numba(draws, drivers):
    """Daily RK4, compiled for this model, on all cores."""
    compiled = numba.njit(rate, fastmath=True, inline="always")

    @numba.njit(parallel=True, fastmath=True)
    def loop(draws, drivers, middles):
        paths = np.empty((len(draws), len(drivers)))
        for member in numba.prange(len(draws)):
            p, x = draws[member], 5.0
            paths[member, 0] = x
            for day in range(len(middles)):
                k1 = compiled(x, drivers[day], p)
                k2 = compiled(x + k1 / 2, middles[day], p)
                k3 = compiled(x + k2 / 2, middles[day], p)
                x += (k1 + 2 * k2 + 2 * k3 + compiled(x + k3, drivers[day + 1], p)) / 6
                paths[member, day + 1] = x
        return paths

    return loop(draws, drivers, (drivers[1:] + drivers[:-1]) / 2)


def timed(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def speed():
    ours(100)
    numba.njit(lambda: 0)()  # the peer is not charged for numba's own start
    runs, seconds = min((timed(lambda: ours(10_000)) for _ in range(3)), key=lambda pair: pair[1])
    draws, drivers = runs.draws[list(VALUES)].to_numpy().copy(), np.ascontiguousarray(five_years()[DRIVERS])
    paths, compiled = min((timed(lambda: with_numba(draws, drivers)) for _ in range(3)), key=lambda pair: pair[1])
    plain = timed(lambda: with_odeint(draws[:20], drivers))[1] * 500
    print(f"10,000 members: {seconds:.2f} s, and {timed(runs.quantiles)[1]:.2f} s for quantiles")
    print(
        f"numba {compiled:.2f} s ({compiled / seconds:.1f} times); odeint {plain:.0f} s ({plain / seconds:.0f} times)"
    )
    print(f"Largest relative difference from numba's: {np.abs(runs.members[:, :, 0] / paths - 1).max():.1e}")


def million():
    seconds = timed(lambda: ours(1_000_000).quantiles())[1]
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    print(f"A million members with quantiles: {seconds:.0f} s, and {peak:.0f} MB for the whole process")


def main(first=7000, count=200):
    table = pd.DataFrame(map(coverage, range(first, first + count)))
    sums = table.groupby("kind")[["inside", "count"]].sum()
    print((sums["inside"] / sums["count"]).round(3).to_string())
    shares = table["inside"] / table["count"]
    print(
        f"Pooled {table['inside'].sum() / table['count'].sum():.3f}; mean {shares.mean():.3f}; "
        f"under half in {(shares < 0.5).sum()}"
    )
    print(f"Failed members: {table['failed'].mean():.2%}", flush=True)
    if count >= 200:
        speed()
        subprocess.run(
            [sys.executable, "-c", "import ensembles; ensembles.million()"], cwd=Path(__file__).parent, check=True
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
