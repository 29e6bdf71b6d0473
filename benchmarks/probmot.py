"""ProBMoT's three example tasks, translated and searched with defaults.

python benchmarks/probmot.py
"""

import time

import pandas as pd
import shared

import dynsift as ds

LOOP = {
    f"p{k}.{name}": f"{kind}{gene}"
    for k, gene in enumerate("XYZ", 1)
    for name, kind in (("mol", "P"), ("mRNAmol", "M"))
}
BRANCH = {f"X{k}.conc": f"x{k}" for k in range(5)}
TASKS = {
    "bled00": ("aquatic_exhaustive.xml", "bledtruth.data", {}),
    "loop": ("SyntheticNetworkLocalExt.pbm", "repressive.data", LOOP),
    "ss8": ("IncompleteSSBranch.pbm", "branch.data", BRANCH),
}


def attempt(name, task, data, columns):
    folder, began = shared.require(f"data/probmot/{name}"), time.perf_counter()
    record, space = ds.read(folder / data), ds.Space.load(folder / task, columns=columns)
    ranking = ds.discover(record, space)
    seconds, scores = time.perf_counter() - began, ranking.best.score(record)
    return {
        "structures": space.size,
        "fitted": ranking.coverage.fitted,
        "seconds": seconds,
        "worst RMSE": scores["rmse"].max(),
        "worst R2": scores["r2"].min(),
    }


if __name__ == "__main__":
    ds.discover(ds.example(), "population")  # loads the compiled engine
    print(pd.DataFrame({name: attempt(name, *task) for name, task in TASKS.items()}).T.round(4).to_string())
