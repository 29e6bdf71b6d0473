"""How often `track`, `state_dependence` and `forecast` are right on planted truths, and how they do on real records.

python benchmarks/recursive.py [FIRST_SEED]
"""

import sys
import time

import numpy as np
import pandas as pd
import shared
from scipy.signal import lfilter

import dynsift as ds

ROWS = 500


def regression(seed, gain, memory=0.0):
    random = np.random.default_rng(seed)
    u, noise = random.exponential(size=ROWS), lfilter([1], [1, -memory], random.normal(0, 0.3, ROWS))
    return pd.DataFrame({"u": u, "y": 2 + gain * u + noise})


def store(seed, gain=1.0, rows=ROWS, in_equation=False):
    """With a pole at 0.8. `gain` may be a path, or a function of the store's contents."""
    random = np.random.default_rng(seed)
    u, noise, x = random.exponential(size=rows), random.normal(0, 0.1, rows), np.zeros(rows)
    for t in range(1, rows):
        factor = gain(x[t - 1]) if callable(gain) else np.broadcast_to(gain, rows)[t]
        x[t] = 0.8 * x[t - 1] + 0.4 * factor * u[t - 1] + in_equation * noise[t]
    heat = 10 + 5 * np.sin(np.arange(rows) / 30) + random.normal(size=rows)
    return pd.DataFrame({"u": u, "y": x + (not in_equation) * noise, "heat": heat})


def sigmoid(x):
    return 0.5 + 1 / (1 + np.exp(-(x - 2) / 0.3))


def step_change(seed):
    """The row at which the path crosses halfway is within 15 of the step; and a stated jump is within its interval."""
    record = regression(seed, np.where(np.arange(ROWS) < 300, 1.0, 1.5))
    found, stated = ds.track(record, inputs="u"), ds.track(record, inputs="u", breaks={"u": 300})
    jump, error = stated.jumps.iloc[0]
    crossing = np.count_nonzero(found.parameters["u"] < 1.25)
    return {"found": found.varies["u"] and abs(crossing - 300) <= 15, "jump covered": abs(jump - 0.5) < 1.96 * error}


def drifting_gain(seed):
    truth, scores = np.linspace(1, 2, ROWS), {}
    for name, continuous in (("RIV", False), ("RIVC", True)):
        model = ds.track(
            store(seed, truth), output="y", inputs="u", order=(1, 1, 1 - continuous), continuous=continuous
        )
        misses = model.parameters["gain"] - 2 * truth
        scores[f"{name} found"] = model.varies["b0"] and not model.varies["a1"]
        scores[f"{name} RMS error"] = np.sqrt(np.mean((misses / (2 * truth)) ** 2))
        scores[f"{name} covered"] = np.mean(misses.abs() < 1.96 * model.standard_errors["gain"])
    return scores


def state_dependent(seed):
    found = ds.state_dependence(store(seed, sigmoid), output="y", inputs="u")
    right = found.states == {"y[t-1]": None, "u[t-1]": "y"}
    curve = found.curves["u[t-1]"].loc[1:3] if right else None
    return {
        "state found": right,
        "S-shaped form": right and set(found.model.forms.values()) <= {"sigmoid", "hill"},
        "RMS error": np.sqrt(np.mean((curve["estimate"] / (0.4 * sigmoid(curve.index)) - 1) ** 2)) if right else np.nan,
    }


def called_constant(seed):
    """Whether no parameter at all is said to vary."""
    coloured, output_noise, equation_noise = regression(seed, 1.0, 0.8), store(seed), store(seed, in_equation=True)
    models = {
        "trend": ds.track(regression(seed, 0.0, 0.5), output="y"),
        "regression": ds.track(regression(seed, 1.0), inputs="u"),
        "regression, AR noise": ds.track(coloured, inputs="u"),
        "harmonic": ds.track(regression(seed, 0.0)["y"] + np.sin(np.arange(ROWS) * np.pi / 6), periods=12),
        "ARX": ds.track(equation_noise, output="y", inputs="u", lags=(1, 1, 1)),
        "RIV": ds.track(output_noise, output="y", inputs="u", order=(1, 1, 1)),
    }
    verdicts = {name: not any(model.varies.values()) for name, model in models.items()}
    for name, record in (("states, output noise", output_noise), ("states, equation noise", equation_noise)):
        verdicts[name] = not ds.state_dependence(record, output="y", inputs="u").curves
    return verdicts


def forecast_cases(seed):
    """Models fitted to 300 rows, each with the 300 rows that follow."""
    random, rows = np.random.default_rng([seed, 1]), 600
    linear, wandering = store(seed, rows=rows), store(seed, 1 + random.normal(0, 0.01, rows).cumsum(), rows)
    linear["y"] += lfilter([1], [1, -0.7], random.normal(0, 0.1, rows))
    bent = linear.assign(u=linear["u"] ** 2)
    waves = pd.DataFrame({"y": random.normal(0, 0.002, rows).cumsum().cumsum() + random.normal(0, 0.2, rows)})
    waves["y"] += (1 + random.normal(0, 0.01, rows).cumsum()) * np.sin(np.arange(rows) * np.pi / 6)
    driven = store(seed, np.linspace(1, 1.3, rows), rows, True)
    counts = [50.0]
    for shock in random.normal(0, 0.1, rows - 1):
        counts.append(counts[-1] * np.exp(0.8 * (1 - counts[-1] / (100 + 30 * np.sin(len(counts) / 5))) + shock))
    counts = pd.DataFrame({"N": counts * random.lognormal(0, 0.05, rows), "food": np.sin(np.arange(1, rows + 1) / 5)})
    cycles = {"x": "a*x - b*x*y", "y": "d*x*y - c*y"}
    truth = ds.Model(cycles, parameters={"a": 1, "b": 0.1, "c": 1.5, "d": 0.075}, initial={"x": 10, "y": 5})
    pair = truth.simulate(pd.DataFrame(index=np.arange(rows) / 10)) * random.lognormal(0, 0.1, (rows, 2))
    names = {"output": "y", "inputs": "u"}
    fits = {
        "transfer function": (linear, lambda r: ds.identify(r, **names)),
        "continuous": (linear, lambda r: ds.identify(r, **names, order=(1, 1, None), continuous=True)),
        "input nonlinearity": (bent, lambda r: ds.identify(r, **names, order=(1, 1, 1), nonlinearity="power")),
        "harmonic": (waves, lambda r: ds.track(r, periods=12)),
        "varying RIV": (wandering, lambda r: ds.track(r, **names, order=(1, 1, 1))),
        "varying ARX": (driven, lambda r: ds.track(r, **names, lags=(1, 1, 1))),
        "state-dependent": (store(seed, sigmoid, rows), lambda r: ds.state_dependence(r, **names).model),
        "noisy map": (counts, lambda r: ds.fit({"N": "N*exp(r*(1 - N/(K + c*food)))"}, r, kind="difference")),
        "ODE": (pair, lambda r: ds.fit(truth, r)),
    }
    for name, (record, fit) in fits.items():
        yield name, fit(record.iloc[:300]), record.iloc[300:]


def coverage(seed):
    tables = {name: ds.forecast(model, later).skill([1, 5]) for name, model, later in forecast_cases(seed)}
    return {
        f"{name}, lead {lead}": share
        for name, table in tables.items()
        for lead, share in table["coverage"].groupby("lead").mean().items()
    }


def mauna_loa(years=range(1960, 2025)):
    """The RMS error in each year, filled by a model that was fitted without it."""
    record = ds.read(shared.FOLDER / "data/climate/mauna_loa_co2_monthly.csv")[["co2_ppm"]]
    for year in years:
        removed = record.index.year == year
        filled = ds.fill_gaps(ds.track(record.assign(co2_ppm=record["co2_ppm"].mask(removed)), periods="year")).mean
        yield float(np.sqrt(((filled - record)[removed] ** 2).mean().iloc[0]))


def canning():
    record = ds.read(shared.FOLDER / "data/hydrology/catchment_canning_daily.csv").iloc[2999:3700]
    return ds.state_dependence(record, output="flow_mm", inputs="rain_mm")


def main(first):
    for case, count in (
        (step_change, 100),
        (drifting_gain, 100),
        (state_dependent, 50),
        (called_constant, 200),
        (coverage, 30),
    ):
        began = time.perf_counter()
        means = pd.DataFrame(map(case, range(first, first + count))).astype(float).mean()
        print(
            f"{case.__name__}, {count} seeds, {time.perf_counter() - began:.0f} s",
            means.round(3).to_string(),
            "",
            sep="\n",
            flush=True,
        )
    shared.require("data")
    print(canning(), end="\n\n")
    errors = list(mauna_loa())
    print(f"Mauna Loa: median RMS {np.median(errors):.3f} ppm, worst {max(errors):.2f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
