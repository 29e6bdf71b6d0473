"""Problems planted from the built-in libraries, and how often `fit` does as well as the truth.

    python benchmarks/planted.py [FIRST_SEED [COUNT]]

Records are simulated by scipy, not by dynsift's engine, and have 5% noise and arbitrary units. A fit
succeeds if its likelihood is at least that of the true parameters under the true error model.
"""

import sys
import time
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import sympy
from scipy.integrate import odeint

import dynsift as ds

NOISE = 0.05
PREDATION = {"eaten": "predation(x, y)"}
INFECTION = {"infection": "transmission(S, I)"}
FAMILIES = {
    "growth": {"equations": {"x": "growth(x) - maybe(harvest(x))"}},
    "oscillator": {"equations": {"x": "growth(x) - eaten", "y": "e*eaten - mortality(y)"}, "flows": PREDATION},
    "predation": {"equations": {"x": "growth(x) - eaten", "y": "e*eaten - mortality(y)"}, "flows": PREDATION},
    "competition": {"equations": {"x": "growth(x) - competition(x, y)", "y": "growth(y) - competition(y, x)"}},
    "mutualism": {"equations": {"x": "growth(x) + mutualism(x, y)", "y": "growth(y) + mutualism(y, x)"}},
    "chain": {
        "equations": {"x": "growth(x) - eaten", "y": "e*eaten - taken - mortality(y)", "z": "f*taken - mortality(z)"},
        "flows": PREDATION | {"taken": "predation(y, z)"},
    },
    "epidemic": {"equations": {"S": "-infection", "I": "infection - recovery(I)"}, "flows": INFECTION, "hidden": ["S"]},
    "stores": {
        "equations": {"x": "inflow(u) - flow", "y": "e*flow - loss(y)"},
        "flows": {"flow": "outflow(x)"},
    },
    "exchange": {"equations": {"x": "-flow - maybe(decay(x))", "y": "e*flow"}, "flows": {"flow": "exchange(x, y)"}},
}
# Oscillators are the hard case, so they get a double share.
KINDS = [*FAMILIES, "oscillator"]


@dataclass
class Planted:
    kind: str
    task: dict
    record: pd.DataFrame
    true_log_likelihood: float
    space: ds.Space  # of its family


def _simulate(model, times, driver):
    names = [*model.states, "u"]
    rates = [rate.subs({sympy.Symbol(k): v for k, v in model.parameters.items()}) for rate in model.equations.values()]
    rate = sympy.lambdify([sympy.symbols(names)], rates, "numpy")
    with warnings.catch_warnings(action="ignore"):
        path, info = odeint(
            lambda x, t: rate([*x, np.interp(t, times, driver)]),
            list(model.initial.values()),
            times,
            rtol=1e-10,
            atol=1e-13,
            mxstep=3000,
            full_output=True,
            tcrit=times,
        )
    return path if info["message"] == "Integration successful." else np.full_like(path, np.nan)


def _peaks(series):
    inner = series[1:-1]
    return np.sum((inner > series[:-2]) & (inner > series[2:]) & (inner > 1.15 * np.median(series)))


def plant(seed):
    random = np.random.default_rng(seed)
    kind = KINDS[seed % len(KINDS)]
    family = FAMILIES[kind]
    text = " ".join(family["equations"].values())
    factors = {name: [] for name in "ef" if f"{name}*" in text}
    space = ds.Space(**family, parameters=factors, libraries=["population", "epidemic", "stores"])
    derivations = [derivation.structure for derivation in space]
    while True:
        structure = derivations[random.integers(len(derivations))]
        values = {
            name: random.uniform(max(low, 0.1), min(high, 2.5) * 0.9)
            if np.isfinite(high)
            else np.exp(random.normal(-0.3, 0.9))
            for name, (low, high) in structure.parameters.items()
        }
        model = ds.Model.from_structure(
            structure, values, {s: np.exp(random.normal(-1, 1.2)) for s in structure.states}
        )
        rows, duration = random.integers(25, 120), random.uniform(10, 60 if kind in ("oscillator", "chain") else 25)
        times = np.linspace(0, duration, rows)
        if random.random() < 0.3:
            times[1:-1] += random.uniform(-0.4, 0.4, rows - 2) * times[1]
        driver = np.exp(np.convolve(random.normal(size=rows + 4), np.ones(5) / 2.5, "valid"))
        try:
            rough = model.simulate(pd.DataFrame({"u": driver}, times))[list(model.outputs)].to_numpy()
        except ds.SimulationError:
            continue
        lively = (rough.min(axis=0) > 1e-3 * rough.max(axis=0)).all() and (
            rough.std(axis=0) > 0.2 * rough.mean(axis=0)
        ).all()
        resolved = (np.abs(np.diff(rough, axis=0)).max(axis=0) < 0.7 * np.ptp(rough, axis=0)).all()
        if lively and resolved and (kind != "oscillator" or _peaks(rough[:, 0]) >= 3):
            clean = pd.DataFrame(_simulate(model, times, driver), times, model.states)[list(model.outputs)]
            if (clean > 0).all(axis=None):
                break

    clean *= 10 ** random.uniform(-3, 4, clean.shape[1])
    normal = random.normal(size=clean.shape)
    proportional = random.random() < 0.6
    record = clean * np.exp(NOISE * normal) if proportional else clean + NOISE * normal * clean.mean().to_numpy()
    residuals = np.log(record / clean) if proportional else record - clean
    deviance = (len(record) * (np.log(2 * np.pi * (residuals**2).mean()) + 1)).sum()
    deviance += 2 * np.log(record.to_numpy()).sum() if proportional else 0
    if model.inputs:
        record["u"] = driver * 10 ** random.uniform(-2, 2)
    record.index = record.index * 10 ** random.uniform(-2, 3)
    task = {key: structure.to_dict()[key] for key in ("equations", "flows", "parameters", "hidden")}
    return Planted(kind, task, record, -deviance / 2, space)


def attempt(problem):
    """By how much the fit's log likelihood exceeds the truth's."""
    try:
        return ds.fit(record=problem.record, **problem.task).fit.log_likelihood - problem.true_log_likelihood
    except ds.FitError:
        return -np.inf


def main(first=4000, count=200):
    rows = {}
    for seed in range(first, first + count):
        problem = plant(seed)
        began = time.perf_counter()
        rows[seed] = (problem.kind, attempt(problem), time.perf_counter() - began)
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["kind", "gain", "seconds"])
    table["success"] = table["gain"] >= 0
    print(
        table.groupby("kind").agg(
            problems=("success", "size"), successes=("success", "sum"), seconds=("seconds", "median")
        )
    )
    print(table[~table["success"]])
    print(
        f"{table['success'].sum()} of {count}; "
        f"median {table['seconds'].median():.3f} s, slowest {table['seconds'][1:].max():.2f} s"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
