"""The inputs of planned experiments."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core._messages import check_positive, check_whole, listing, suggestion
from ...core._task import as_numbers

UNPERTURBED = "unperturbed"
ESSENTIAL = ("step", "impulse", "random")
MAX_ROWS = 2**22
LONGEST_IMPULSE = 4096  # rows. Slower modes show better in the PRBS.

_DEFAULT_AMPLITUDE = 0.01  # of the baseline
_SEQUENCE = (1, 1, 1, 1, -1, -1, -1, 1, -1, -1, 1, 1, -1, 1, -1)  # of maximal length, from four stages
_DENSE = 12  # rows kept after each change of an input, before the spacing starts to grow


class Signal(NamedTuple):
    """A change from the baseline that takes a new level at each edge. Row 0 is always at the baseline."""

    edges: np.ndarray
    levels: np.ndarray
    rows: int

    def at(self, rows: np.ndarray) -> np.ndarray:
        return np.r_[0.0, self.levels][np.searchsorted(self.edges, rows, "right")]


def signal(kind: str, length: int, seed: int, lag: int = 0) -> Signal:
    """In units of the amplitude, for a response that begins after `lag` rows and is over after `length`."""
    one = np.ones(1)
    if kind == "impulse":
        return Signal(np.array([1, 2]), np.array([1.0, 0.0]), min(length, lag + LONGEST_IMPULSE))
    if kind == "step":
        return Signal(one.astype(int), one, length)
    if kind == "prbs":
        return Signal(1 + np.arange(len(_SEQUENCE)) * (length // len(_SEQUENCE)), np.array(_SEQUENCE, float), length)
    # Levels that go both ways, held for times of every scale.
    random = np.random.default_rng(seed)
    edges = np.cumsum(np.r_[1, np.exp(random.uniform(0, np.log(length / 8), 2000)).astype(int)])
    edges = edges[edges < length]
    return Signal(edges, random.uniform(-1, 1, len(edges)), length)


def _select_sparse_rows(edges: np.ndarray, rows: int) -> np.ndarray:
    """Enough rows to follow a response on every time scale: all near each edge, then ever fewer."""
    growth = 1.04 if len(edges) <= 2 else 1.25
    after = np.r_[-1:_DENSE, _DENSE * growth ** np.arange(np.log(max(rows / _DENSE, 1)) / np.log(growth))].astype(int)
    ends = np.append(edges[1:], rows)
    counts = np.searchsorted(after, ends - edges)
    offsets = after[np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)]
    return np.unique(np.r_[np.repeat(edges, counts) + offsets, np.linspace(0, rows - 1, 129).astype(int)].clip(0))


def select_rows(edges: np.ndarray, row_count: int, lags: Iterable[int]) -> np.ndarray:
    """Rows that are dense after each edge, and again `lags` rows later, where delayed responses begin."""
    delayed = [edges[edges + lag < row_count] + lag for lag in {0, *lags} if not 0 < lag < _DENSE]
    return np.unique(np.concatenate([_select_sparse_rows(own, row_count) for own in delayed if len(own)]))


def amplitudes(baseline: Mapping[str, float], amplitude: float | Mapping[str, float] | None) -> dict[str, float]:
    """For each input: as given; else 1% of its baseline, or 1 if that is 0."""
    given = (
        amplitude if isinstance(amplitude, Mapping) else {} if amplitude is None else dict.fromkeys(baseline, amplitude)
    )
    for name in given.keys() - baseline.keys():
        raise ValueError(f"`amplitude` names {name!r}, which is no input. {suggestion(name, baseline)}")
    return {
        name: check_positive("amplitude", given.get(name, _DEFAULT_AMPLITUDE * abs(level) or 1.0))
        for name, level in baseline.items()
    }


def check_runs(max_runs: int | None, essential: int, inputs: int) -> int:
    if max_runs is not None and check_whole("max_runs", max_runs, 1) < essential:
        raise ValueError(
            f"`max_runs` must be at least {essential}: an unperturbed run; for each input a step, an impulse and a "
            "random one; and any scenarios."
        )
    return essential + 8 + 17 * inputs if max_runs is None else max_runs


def crosses_zero(baseline: float, amplitude: float, factor: float) -> bool:
    """Whether a step would take an input past zero, which the ordinary experiments do not."""
    return abs(baseline) >= amplitude and baseline * (baseline + factor * amplitude) < 0


def experiments(
    baseline: Mapping[str, float],
    *,
    dt: float,
    duration: float,
    amplitude: float | Mapping[str, float] | None = None,
    spin_up: float = 0.0,
    max_runs: int | None = None,
    seed: int = 0,
    folder: str | os.PathLike[str] | None = None,
) -> dict[str, pd.DataFrame]:
    """The inputs to run through a program that dynsift cannot call. `reduce` takes the recorded runs.

    Parameters
    ----------
    baseline
        Each input's steady level.
    dt, duration
        The time step, and the length of each experiment: about ten times the slowest time constant.
    amplitude
        The size of the changes, or that for each input. By default 1% of the baseline, or 1 if that is 0.
    spin_up
        A time at the baseline before each experiment, for the program to come to rest.
    max_runs
        Within this, runs are in order of need: unperturbed, step, impulse, random, PRBS, then steps of other sizes.
    folder
        If given, each run is also written there as CSV. Existing files are never overwritten.

    Returns
    -------
    dict
        A DataFrame of inputs for each run, by name. Start every run from the same state, hold each input
        until the next row, and add the outputs as columns.

    Examples
    --------
    >>> import dynsift as ds
    >>> runs = ds.experiments({"load": 100}, dt=1, duration=200, max_runs=5)
    >>> list(runs)
    ['unperturbed', 'step', 'impulse', 'random', 'prbs']
    >>> outside = ds.TransferFunction([0.1], [1, -0.9], delay=1, input="load", operating_point={"load": 100})
    >>> recorded = {name: run.join(outside.simulate(run)) for name, run in runs.items()}
    >>> ds.reduce(recorded, inputs=["load"], outputs=["y"]).best.order
    (1, 1, 1)
    """
    levels, step = as_numbers("baseline", baseline), check_positive("dt", dt)
    if not levels or "time" in levels:
        raise ValueError("`baseline` gives each input's steady level, as in {'load': 120}. None may be called 'time'.")
    sizes, length = amplitudes(levels, amplitude), round(check_positive("duration", duration) / step) + 1
    lead = round(check_positive("spin_up", spin_up) / step) if spin_up else 0
    if not 16 < length <= MAX_ROWS - lead:
        raise ValueError(f"`duration` must be at least 16 steps of `dt` and, with the spin-up, at most {MAX_ROWS:,}.")

    def run(kind: str, name: str, factor: float) -> pd.DataFrame:
        shape = signal(kind, length, check_whole("seed", seed, 0))
        rows = np.arange(-lead, shape.rows)
        times = np.round((rows + lead) * step, 11 - int(np.log10(step * len(rows))))
        frame = pd.DataFrame(levels, pd.Index(times, name="time"))
        frame[name] += factor * sizes[name] * shape.at(rows)
        return frame

    wanted = [(kind, kind, 1) for kind in (*ESSENTIAL, "prbs")]
    wanted += [(f"step_{'up' if k > 0 else 'down'}_{abs(k)}", "step", k) for k in (-1, 10, -10, 3, -3)]
    plan = [(UNPERTURBED, "step", next(iter(levels)), 0)] + [
        (f"{title}_{number}" if len(levels) > 1 else title, kind, name, factor)
        for title, kind, factor in wanted
        for number, name in enumerate(levels, 1)
        if not crosses_zero(levels[name], sizes[name], factor)
    ]
    limit = check_runs(max_runs, 1 + len(ESSENTIAL) * len(levels), len(levels))
    runs = {title: run(kind, name, factor) for title, kind, name, factor in plan[:limit]}
    if folder is not None:
        _write(runs, Path(folder))
    return runs


def _write(runs: Mapping[str, pd.DataFrame], folder: Path) -> None:
    if formulas := [name for name in runs[UNPERTURBED] if name.startswith(("=", "+", "-", "@"))]:
        raise ValueError(f"A spreadsheet would run the name {listing(formulas)} as a formula. Rename that input.")
    if taken := [f"{name}.csv" for name in runs if (folder / f"{name}.csv").exists()]:
        raise FileExistsError(f"{folder} already holds {listing(taken)}, perhaps with results. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, run in runs.items():
        run.to_csv(folder / f"{name}.csv", mode="x")
