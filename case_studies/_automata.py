"""Cellular automata on grids that wrap. Each takes one step for each row of a record, and gives a grid for each."""

from typing import Any

import numpy as np
import pandas as pd

from ..core._compiled import entry_point, kernel
from ..core._simulator import Simulator

_ALONG_CONTOUR = ((-2, 0.05), (-1, 0.1), (1, 0.1), (2, 0.05))
_STEEPEST = 2  # slabs from cell to cell, which is 30 degrees for slabs a third as high as they are wide
_HOP = 5  # cells


def banded_vegetation(size: int = 50, sharing: bool = True) -> Simulator:
    """From `rain` to `cover` on a slope that falls with the row; after Dunkerley (1997).

    Bare cells absorb 0.1 and pass the rest down. Plants absorb all that reaches them, and with `sharing` give some
    to their neighbours along the contour. They grow where the water is between 1.2 and 3.5.
    """

    def run(record: pd.DataFrame, initial: dict[str, float], rng: np.random.Generator) -> dict[str, Any]:
        first = rng.random((size, size)) < initial["cover"]
        return {"cover": _vegetation(first, record["rain"].to_numpy(float, copy=True), sharing)}

    return Simulator(run, inputs=["rain"], outputs=["cover"], baseline={"rain": 1}, dt=1, initial={"cover": 0.3})


@entry_point
def _vegetation(first: np.ndarray, rain: np.ndarray, sharing: bool) -> np.ndarray:
    size = len(first)
    grids, water = np.zeros((len(rain), size, size), np.bool_), np.zeros((size, size))
    for step in range(len(rain)):
        for row in range(size):
            for column in range(size):
                grids[step, row, column] = 1.2 <= water[row, column] <= 3.5 if step else first[row, column]
                water[row, column] = 0.0
        for column in range(size):
            runoff = 0.0
            for row in range(-size, size):  # once round first, to learn what comes in at the top
                runoff += rain[step]
                taken = runoff if grids[step, row, column] else min(runoff, 0.1)
                runoff -= taken
                if row >= 0:
                    water[row, column] += taken
                    if grids[step, row, column]:
                        water[(row + 1) % size, column] += 0.1 * taken
                        water[row, column] -= 0.1 * taken
                        for offset, share in _ALONG_CONTOUR:
                            water[row, (column + offset) % size] += sharing * share * taken
                            water[row, column] -= sharing * share * taken
    return grids


def dunes(size: int = 96) -> Simulator:
    """The `height` of sand in slabs, and its `roughness`, under a wind along the columns (Werner 1995).

    The initial `depth` is the mean. Ample sand makes transverse dunes, and a depth of 1.5 barchans.
    """

    def run(record: pd.DataFrame, initial: dict[str, float], seed: int) -> dict[str, Any]:
        cells = np.random.default_rng(seed).integers(size * size, size=round(initial["depth"] % 1 * size * size))
        first = int(initial["depth"]) + np.bincount(cells, minlength=size * size).reshape(size, size)
        heights = _sand(first, len(record), seed)
        return {"height": heights, "roughness": heights.std(axis=(1, 2))}

    return Simulator(run, inputs=[], outputs=["height", "roughness"], dt=1, initial={"depth": 15})


@entry_point
def _sand(heights: np.ndarray, steps: int, seed: int) -> np.ndarray:
    np.random.seed(seed)
    size = len(heights)
    grids = np.empty((steps, size, size), np.int16)
    for step in range(steps):
        for row in range(size):
            for column in range(size):
                grids[step, row, column] = heights[row, column]
        for _ in range(size * size):
            row, column = int(np.random.random() * size), int(np.random.random() * size)
            if not heights[row, column] or _shaded(heights, row, column):
                continue
            _slide(heights, row, column, -1)
            while True:
                column = (column + _HOP) % size
                if _shaded(heights, row, column) or np.random.random() < (0.6 if heights[row, column] else 0.4):
                    break
            _slide(heights, row, column, 1)
    return grids


@kernel
def _shaded(heights: np.ndarray, row: int, column: int) -> bool:
    """A shadow falls at 15 degrees, which is 0.8 slabs in a cell."""
    highest = 0.0
    for back in range(1, min(25, len(heights))):
        highest = max(highest, heights[row, column - back] - 0.8 * back)
    return highest > heights[row, column]


@kernel
def _slide(heights: np.ndarray, row: int, column: int, change: int) -> None:
    """Add or remove a slab. It goes on down a slope that is too steep, or the hole that it leaves goes up one."""
    size = len(heights)
    while True:
        first, steepest, to_row, to_column = int(np.random.random() * 4), _STEEPEST - 1, row, column
        for turn in range(first, first + 4):
            across, along = ((0, 1), (1, 0), (0, -1), (-1, 0))[turn % 4]
            other_row, other_column = (row + across) % size, (column + along) % size
            drop = change * (heights[row, column] - heights[other_row, other_column])
            if drop > steepest:
                steepest, to_row, to_column = drop, other_row, other_column
        if steepest < _STEEPEST:
            heights[row, column] += change
            return
        row, column = to_row, to_column


def life(size: int = 64, pattern: np.ndarray | None = None) -> Simulator:
    """Conway's Life: which cells are `alive`, from a `pattern`, or from a random share that is `initial`."""

    def run(record: pd.DataFrame, initial: dict[str, float], rng: np.random.Generator) -> dict[str, Any]:
        grids = [rng.random((size, size)) < initial["alive"] if pattern is None else np.asarray(pattern, bool)]
        for _ in range(len(record) - 1):
            padded = np.pad(grids[-1], 1, "wrap").astype(np.int8)
            rows = padded[:-2] + padded[1:-1] + padded[2:]
            block = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]
            grids.append((block == 3) | (grids[-1] & (block == 4)))
        return {"alive": np.array(grids)}

    return Simulator(run, inputs=[], outputs=["alive"], dt=1, initial={"alive": 0.3})
