"""`discover` with no library against tuned PySINDy, by ODEBench's protocol.

    python benchmarks/general.py

The general grammar was developed on the odd-numbered half of ODEBench. The twenty systems here were written
afterwards, and nothing was changed in the light of them.
"""

import json
import re
import sys

import pandas as pd
import shared

import dynsift as ds

# With the start that is observed, and the one that tests generalisation. x, y, z and w are the states.
FURTHER = {
    "radiative cooling": (["0.9 - 0.012*x**4"], [5.5], [0.8]),
    "von Bertalanffy growth": (["1.8*x**(2/3) - 0.7*x"], [0.4], [30]),
    "Richards growth": (["0.8*x*(1 - (x/40)**2.5)"], [1.5], [55]),
    "saturable elimination": (["0.4 - 2.2*x/(1.5 + x)"], [12], [4]),
    "diode discharge": (["0.3 - 0.25*(exp(0.9*x) - 1)"], [3], [-1.5]),
    "shallow lake": (["0.25 - 0.7*x + 1.6*x**2/(1.3 + x**2)"], [0.05], [4]),
    "Rosenzweig-MacArthur": (["2.4*x*(1 - x/6) - 3*x*y/(1.8 + x)", "2*x*y/(1.8 + x) - 0.9*y"], [4, 0.6], [1, 2.5]),
    "Leslie-Gower": (["x*(1.7 - 0.25*x - 0.8*y)", "y*(0.9 - 1.4*y/x)"], [6, 0.3], [1.2, 3]),
    "chemostat": (["0.35*(8 - x) - 2.6*x*y/(1.7 + x)", "1.3*x*y/(1.7 + x) - 0.35*y"], [9, 0.15], [2, 1]),
    "SIRS": (["0.25*(10 - x - y) - 0.33*x*y", "0.33*x*y - 0.9*y"], [9.7, 0.1], [4, 3]),
    "Duffing": (["y", "-0.25*y - 0.8*x - 0.6*x**3"], [2.1, 0], [-0.6, 1.5]),
    "Hopf normal form": (["0.6*x - 2*y - x*(x**2 + y**2)", "2*x + 0.6*y - y*(x**2 + y**2)"], [0.08, 0], [1.3, -0.9]),
    "two tanks": (["0.5 - 0.9*sqrt(x)", "0.9*sqrt(x) - 0.6*sqrt(y)"], [7, 0.3], [2, 5]),
    "toggle switch": (["3/(1 + y**2) - 0.8*x", "2.4/(1 + x**2) - 0.7*y"], [4, 5], [0.2, 0.9]),
    "coupled phases": (["1.1 + 0.7*sin(y - x)", "0.5 + 0.4*sin(x - y)"], [0.2, 2.9], [2, 0.3]),
    "Morse oscillator": (["y", "2.5*(exp(-1.6*x) - exp(-0.8*x)) - 0.1*y"], [1.4, 0], [-0.4, 0.3]),
    "rigid body": (["1.1*y*z", "-1.9*x*z", "0.8*x*y"], [1, 0.6, 0.4], [0.3, 1.2, -0.9]),
    "food chain": (["x*(2 - 0.3*x - 0.9*y)", "y*(0.6*x - 0.5 - 0.8*z)", "z*(0.7*y - 0.6)"], [5, 0.5, 0.4], [1, 2, 2]),
    "Goodwin oscillator": (["4/(1 + z**4) - 0.7*x", "1.2*x - 0.9*y", "0.8*y - 0.6*z"], [0.2, 0.3, 0.1], [2, 0.5, 2.5]),
    "enzyme kinetics": (
        ["0.4*z - 1.5*x*y", "1.3*z - 1.5*x*y", "1.5*x*y - 1.3*z", "0.9*z"],
        [5, 1, 0.05, 0.1],
        [2, 2, 0.3, 1],
    ),
}


def further_systems():
    names = {name: f"x_{k}" for k, name in enumerate("xyzw")}
    return [
        {
            "id": number,
            "equations": [re.sub(r"\b[xyzw]\b", lambda match: names[match[0]], text) for text in equations],
            "initial_conditions": starts,
        }
        for number, (equations, *starts) in enumerate(FURTHER.values(), 201)
    ]


def dynsift(record):
    return ds.discover(record).best.numeric_equations


if __name__ == "__main__":
    odebench, rows = shared.baseline("odebench"), {}
    sets = {
        "ODEBench": json.loads(shared.require("data/odebench_odd.json").read_text())["systems"],
        "further": further_systems(),
    }
    ds.discover(ds.example())  # loads the engine and PySINDy
    for title, systems in sets.items():
        for noise in (0, 0.05):
            for method in (dynsift, odebench.tuned_pysindy):
                scores = odebench.score(method, systems, noise)
                rows[title, noise, method.__name__] = {**scores.mean(), "slowest": scores["seconds"].max()}
                missed = {key: scores.index[~scores[key]].tolist() for key in ("reconstruction", "generalisation")}
                print(title, noise, method.__name__, "missed", missed, file=sys.stderr, flush=True)
    print(pd.DataFrame(rows).T.round(3).to_string())
