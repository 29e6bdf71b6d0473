"""Held-out skill on three real lakes, beside the seasonal mean of the years that were fitted.

    python benchmarks/lakes.py

`discover` gets the training years alone, as a list of periods, and its defaults. The test years take no part in the
search or in the choice. Each is then run freely from its first observation.
"""

import time

import numpy as np
import pandas as pd
import shared

import dynsift as ds

BLED = {"nutrients": ["ortp", "no", "silica"], "temperature": "temp", "light": "light_m", "zooplankton": "daph_lit"}
WASHINGTON = {"nutrients": "tp", "temperature": "temp", "zooplankton": "daphnia"}
ZURICH = {"nutrients": "po4_p", "temperature": "temp", "zooplankton": "herbivores"}


def lake(name, **options):
    return ds.read(shared.require(f"data/lakes/lake_{name}.csv"), **options)


def periods(record, first, last):
    """Five stretches of whole years."""
    return [record[str(years[0]) : str(years[-1])] for years in np.array_split(range(first, last + 1), 5)]


def cases():
    """A label, the roles, the training periods and the test periods."""
    years = lake("bled_1995_2002", by="year")
    for k in range(4):
        test = years[k::4]
        training = [year for number, year in enumerate(years) if number % 4 != k]
        yield f"Bled, {1995 + k} and {1999 + k}", BLED | {"phytoplankton": "phyto"}, training, test
    # Within each regime the last third is the test. Across the shift, all of the later regime is.
    for name, record, roles, groups, before, after in [
        (
            "Washington",
            lake("washington_1962_1994"),
            WASHINGTON,
            ["bluegreens", "diatoms"],
            (1962, 1967, 1969),
            (1976, 1988, 1994),
        ),
        (
            "Zurich",
            lake("zurich_1977_2020"),
            ZURICH,
            ["cyanobacteria", "diatoms_large"],
            (1977, 1993, 2001),
            (2003, 2014, 2020),
        ),
    ]:
        for group in groups:
            for when, (first, cut, last) in (
                ("before", before),
                ("after", after),
                ("across", (before[0], before[2], after[2])),
            ):
                test = record[str(after[0] if when == "across" else cut + 1) : str(last)]
                yield f"{name} {group}, {when}", roles | {"phytoplankton": group}, periods(record, first, cut), [test]


def attempt(roles, training, test):
    began = time.perf_counter()
    ranking = ds.discover(training, "lake", roles=roles)
    seconds = time.perf_counter() - began
    scores = ranking.best.score(test).iloc[0].reindex(["log_r2", "seasonal_log_r2", "r2", "seasonal_r2"])
    return {"parameters": len(ranking.best.parameters), **scores, "seconds": seconds}


if __name__ == "__main__":
    ds.discover(ds.example(), "population")  # loads the compiled engine
    print(pd.DataFrame({label: attempt(*case) for label, *case in cases()}).T.round(2).to_string())
