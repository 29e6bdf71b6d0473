"""How often `identify` finds the optimum and the order, and how honest its intervals are.

python benchmarks/identification.py [FIRST_SEED [SEEDS]]
"""

import sys

import linear_systems as systems
import numpy as np
import pandas as pd
import shared
from scipy.optimize import least_squares
from scipy.signal import lfilter

import dynsift as ds

transfer = shared.baseline("transfer")

SAMPLES = 5000
TWO_STORES = {-1 / 3: 0.4, -1 / 50: 0.6}


def identify(record, **options):
    return ds.identify(record, output="y", inputs=["u"], **options).best


def reaches_optimum(record, modes):
    """Whether SRIV's squared error is no worse, to 0.1 in deviance, than scipy's when started at the truth."""
    (num, den), u, y = systems.polynomials(modes), record["u"].to_numpy(), record["y"].to_numpy()
    n = len(num)

    def errors(p):
        stable = np.abs(np.roots([1, *p[:n]])).max() < 1
        return y - lfilter([0, *p[n:]], [1, *p[:n]], u) if stable else np.full(len(y), np.inf)

    def sensitivities(p):
        a = [1, *p[:n]]
        x, v = lfilter([1], a, [y - errors(p), -u])
        return np.column_stack([transfer.lag(signal, k) for signal in (x, v) for k in range(1, n + 1)])

    peer = least_squares(errors, [*den[1:], *num], sensitivities, x_scale="jac", ftol=1e-9, xtol=None, gtol=None)
    model = identify(record, order=(n, n, 1), noise=(0, 0), at_rest=True)
    return len(y) * np.log((model.residuals["y"] ** 2).sum() / (2 * peer.cost)) < 0.1, model


def trial(record, modes):
    optimal, plain = reaches_optimum(record, modes)
    truth, given, searched = systems.time_constants(modes), identify(record, order=plain.order), identify(record)
    row = {"optimum": optimal, "stable": all(np.abs(m.poles).max() < 1 for m in (plain, given, searched))}
    row["true order"] = searched.order == plain.order
    for title, model in (("order given", given), ("order searched", searched)):
        ends = model.intervals()["time_constant"].iloc[:-1].to_numpy()
        # A model with other modes than the truth has covers none of them.
        covered = (ends[:, 0] <= truth) & (truth <= ends[:, 1]) if len(ends) == len(truth) else [False] * len(truth)
        row |= {f"{title}: covers {tau:g}": hit for tau, hit in zip(truth, covered, strict=True)}
    return row


def main(first=2000, count=200):
    seeds = range(first, first + count)
    cases = {
        "two_stores": (lambda seed: transfer.two_stores(SAMPLES, seed)[0], TWO_STORES),
        "third order": (lambda seed: systems.record(systems.THIRD_ORDER, SAMPLES, seed), systems.THIRD_ORDER),
        "fourth order": (lambda seed: systems.record(systems.FOURTH_ORDER, SAMPLES, seed), systems.FOURTH_ORDER),
    }
    for name, (make, modes) in cases.items():
        shares = pd.DataFrame([trial(make(seed), modes) for seed in seeds]).mean()
        print(f"{name}, % of {count} seeds", (100 * shares).round(1).to_string(), "", sep="\n")
    for order in (3, 4):
        drawn = [systems.random_modes(order, seed) for seed in seeds]
        found = [reaches_optimum(systems.record(m, 1000, seed), m)[0] for m, seed in zip(drawn, seeds, strict=True)]
        print(f"Random systems of order {order}, 1,000 samples: optimum in {sum(found)} of {count}")

    fits = [identify(systems.rao_garnier(seed), order=(4, 2, 0), continuous=True).parameters for seed in seeds]
    bounds = pd.Series(systems.RAO_GARNIER_BOUNDS)
    truth = pd.Series([*systems.RAO_GARNIER[0], *systems.RAO_GARNIER[1][1:]], bounds.index)
    scatter = ((pd.DataFrame(fits)[bounds.index] - truth) ** 2).mean() ** 0.5
    print("\nRao-Garnier, RMS error over the Cramer-Rao bound", (scatter / bounds).round(2).to_string(), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
