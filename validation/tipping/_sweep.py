"""Hysteresis in whatever can only be run: a driver is raised step by step, and lowered again."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core._messages import suggestion
from ...core._simulator import Simulator
from ._diagram import FALLING, RISING, beside

_LEVELS = 81
_DWELLS = (10, 40, 160, 640)  # rows at each level
_APART = 0.1  # of an output's range
_JUMP = 0.05


class Sweep(NamedTuple):
    loop: pd.DataFrame
    points: pd.DataFrame
    settled: bool


def sweep(
    simulator: Simulator, along: str, over: tuple[float, float], drivers: Mapping[str, float], dt: float, seed: int
) -> Sweep:
    """A sweep that is too quick lags, which looks like hysteresis. So it is slowed until the loop stops shrinking."""
    for name in (along, *drivers):
        if name not in simulator.inputs:
            raise ValueError(f"The simulator has no input {name!r}. {suggestion(name, simulator.inputs)}")
    levels, area = np.linspace(*over, _LEVELS), np.inf
    for dwell in _DWELLS:
        path = np.r_[np.full(5, levels[0]), levels, levels[::-1]].repeat(dwell)
        record = pd.DataFrame({**simulator.baseline, **drivers, along: path}, np.arange(len(path)) * dt)
        outputs = simulator.simulate(record, seed=seed).to_numpy().reshape(-1, dwell, len(simulator.outputs))
        ends = outputs[5:, -dwell // 4 :].mean(axis=1)
        up, down, spans = ends[:_LEVELS], ends[: _LEVELS - 1 : -1], np.ptp(ends, axis=0) + 1e-300
        gaps = (np.abs(up - down) / spans).max(axis=1)
        last, area = area, gaps.mean()
        if settled := bool(gaps.max() < _APART / 10 or abs(area - last) < 0.05 * area):
            break
    rows = []
    for name, run, direction in ((RISING, up, 1), (FALLING, down, -1)):
        jumps = np.abs(np.diff(run, axis=0) / spans).max(axis=1)
        # A tipping point closes a gap between the two runs.
        for end in np.flatnonzero(direction * np.diff((gaps > _APART).astype(int)) < 0).tolist() if settled else ():
            near = np.arange(max(end - 2, 0), min(end + 3, len(jumps)))
            if jumps[step := near[jumps[near].argmax()]] > max(_JUMP, 5 * np.median(jumps)):
                rows.append((levels[step : step + 2].mean(), run[step + (direction < 0)], name))
    rows.sort(key=lambda row: row[0])
    points = pd.DataFrame([row[1] for row in rows], [row[0] for row in rows], list(simulator.outputs), float)
    points = beside(points, {"kind": np.full(len(rows), "jump"), "lost_when": np.array([row[2] for row in rows], str)})
    return Sweep(loop_table(levels, up, down, simulator.outputs), points, settled)


def loop_table(levels: np.ndarray, up: np.ndarray, down: np.ndarray, variables: tuple[str, ...]) -> pd.DataFrame:
    columns = pd.MultiIndex.from_product([variables, [RISING, FALLING]], names=["variable", "direction"])
    return pd.DataFrame(np.stack([up, down], axis=2).reshape(len(levels), -1), levels, columns)
