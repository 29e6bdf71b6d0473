"""The search of a lake task's 44,352 structures, against CasADi under scipy's least_squares.

    python benchmarks/lake_search.py [SEED ...]

Each search runs in a fresh process, with defaults. Its CPU time and memory include its helper processes. The
baseline fits a random sample of the structures; it is told the true start, uses log errors and skips the first sample.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import shared

import dynsift as ds

TASK = shared.FOLDER / "benchmarks/lake_task.toml"
SAMPLE = 30


def cpu_seconds():
    return sum(psutil.Process().cpu_times()[:4])


def search_here(folder, search, workers):
    record, space = ds.read(Path(folder, "record.csv")), ds.Space.load(TASK)
    ds.discover(ds.example(), "population")  # loads the compiled engine
    cpu, wall = cpu_seconds(), time.perf_counter()
    ranking = ds.discover(record, space, search=search, workers=int(workers))
    cpu, wall = cpu_seconds() - cpu, time.perf_counter() - wall
    assert not psutil.Process().children(), "a helper's time would be left out"
    ds.save(ranking.best, Path(folder, "best.json"))
    figures = {"cpu": cpu, "wall": wall, "bic": ranking.best.fit.bic, "fitted": ranking.coverage.fitted}
    print(json.dumps(figures | {"misplaced": misplaced(ranking)}))


def misplaced(ranking):
    """The share of random rows that confirmation brings nearer to the winner by over a tenth, and over 2 in BIC."""
    rows = ranking.select(np.random.default_rng(0).choice(len(ranking), SAMPLE, replace=False))
    rough = rows.table["bic"]
    gains = rough - [model.fit.bic for model in rows]
    return (gains > np.maximum((rough - ranking.best.fit.bic) / 10, 2)).mean()


def search_apart(record, search, workers):
    """The figures of `search_here`, with the winner and the peak of the summed resident memory."""
    with tempfile.TemporaryDirectory() as folder:
        record.to_csv(Path(folder, "record.csv"))
        process = psutil.Popen(
            [sys.executable, __file__, "--here", folder, search, str(workers)], stdout=subprocess.PIPE
        )
        peak = 0
        while process.poll() is None:
            try:
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
            except psutil.Error:
                continue
            time.sleep(0.25)
        return json.loads(process.stdout.read()) | {"MB": peak / 1e6, "best": ds.load(Path(folder, "best.json"))}


def compare(lake, seed, one_worker):
    record, clean, planted, _ = lake.make_record(seed)
    baseline = lake.baseline_seconds(record, SAMPLE) * ds.Space.load(TASK).size
    whole, beam = search_apart(record, "exhaustive", 2), search_apart(record, "auto", 2)
    truth = ds.fit({"phyto": planted.formula}, record, parameters=planted.bounds)

    def log_error(result):
        return np.sqrt(np.mean(np.log(result["best"].fitted["phyto"][clean.index] / clean) ** 2))

    return {
        "baseline CPU s": baseline,
        "exhaustive CPU s": whole["cpu"],
        "exhaustive wall s": whole["wall"],
        "speed-up of 2 workers": search_apart(record, "exhaustive", 1)["wall"] / whole["wall"]
        if one_worker
        else np.nan,
        "auto CPU s": beam["cpu"],
        "auto wall s": beam["wall"],
        "auto fitted": beam["fitted"],
        "auto - exhaustive BIC": beam["bic"] - whole["bic"],
        "exhaustive - planted BIC": whole["bic"] - truth.fit.bic,
        "exhaustive log RMS": log_error(whole),
        "auto log RMS": log_error(beam),
        "misplaced rows": whole["misplaced"],
        "MB": max(whole["MB"], beam["MB"]),
    }


if __name__ == "__main__" and sys.argv[1:2] == ["--here"]:
    search_here(*sys.argv[2:])
elif __name__ == "__main__":
    lake, rows = shared.baseline("lake"), {}
    for number, seed in enumerate([int(seed) for seed in sys.argv[1:]] or range(401, 411)):
        rows[seed] = compare(lake, seed, one_worker=number % 4 == 0)
        print(seed, {key: round(float(value), 3) for key, value in rows[seed].items()}, file=sys.stderr, flush=True)
    print(pd.DataFrame(rows).round(3).to_string())
