"""Agent-based simulators. Each takes one step for each row of a record. Their constants are invented."""

import numpy as np
import pandas as pd

from ..core._simulator import Simulator


def epidemic(people: int = 2000, side: int = 30, speed: float = 4.0) -> Simulator:
    """People who wander over a square of cells, and are `healthy`, `sick` or `immune`.

    Each sick person in the same cell infects a healthy one with a chance of 0.15 a day, and recovers with one of 0.1.
    """

    def run(record: pd.DataFrame, initial: dict[str, float], rng: np.random.Generator) -> np.ndarray:
        places, states, counts = (
            rng.uniform(0, side, (people, 2)),
            (np.arange(people) < initial["sick"]).astype(int),
            [],
        )
        for _ in range(len(record)):
            counts.append(np.bincount(states, minlength=3))
            places = (places + speed * rng.standard_normal(places.shape)) % side
            cells = places.astype(int) @ [side, 1]
            exposure = np.bincount(cells[states == 1], minlength=side * (side + 1) + 1)[cells]
            states += rng.random(people) < np.choose(states, [1 - 0.85**exposure, 0.1, 0.0])
        return np.array(counts)

    return Simulator(run, inputs=[], outputs=["healthy", "sick", "immune"], dt=1, initial={"sick": 10})


def flock(birds: int = 100, side: float = 10.0) -> Simulator:
    """Reynolds's boids, which steer to separate, align and cohere. `alignment` is the length of their mean heading.

    That share of them starts with one heading.
    """

    def run(record: pd.DataFrame, initial: dict[str, float], rng: np.random.Generator) -> np.ndarray:
        places = rng.uniform(0, side, (birds, 2)) @ [1, 1j]
        headings = np.exp(2j * np.pi * rng.random(birds) * (np.arange(birds) >= initial["alignment"] * birds))
        lengths = []
        for _ in range(len(record)):
            lengths.append(abs(headings.mean()))
            offsets = places - places[:, None]
            offsets -= side * (offsets / side).round()
            distances = offsets.real**2 + offsets.imag**2
            near, close = distances < 4.0, distances < 0.1
            steering = (0.12 * (near @ headings) + 0.01 * (near * offsets).sum(axis=1)) / near.sum(axis=1)
            headings += steering - 0.1 * (close * offsets).sum(axis=1)
            headings *= np.exp(0.15j * rng.standard_normal(birds)) / np.abs(headings)
            places += 0.5 * headings
        return np.array(lengths)

    return Simulator(run, inputs=[], outputs=["alignment"], dt=1, initial={"alignment": 0.1})


def households(plots: int = 400) -> Simulator:
    """Farming `households` in a valley whose `harvest` varies by year; after Axtell et al. (2002).

    Each needs one unit of maize a year, and stores up to two. One whose plot fell short moves to the best that is free,
    and leaves when its store is gone. A daughter may take a free plot that would feed her.
    """
    quality = np.linspace(1.8, 0.4, plots)

    def run(record: pd.DataFrame, initial: dict[str, float], rng: np.random.Generator) -> np.ndarray:
        stores, counts = np.where(np.arange(plots) < initial["households"], 1.0, np.nan), []
        for harvest in record["harvest"]:
            counts.append(np.isfinite(stores).sum())
            yields = quality * harvest * rng.lognormal(0, 0.2, plots)
            stores = np.minimum(stores + yields - 1, 2.0)
            stores[(stores < 0) | (rng.random(plots) < 0.03)] = np.nan
            free = np.flatnonzero(np.isnan(stores) & (quality * harvest >= 1))
            moving = np.flatnonzero(np.isfinite(stores) & (quality * harvest < 1))[: len(free)]
            stores[free[: len(moving)]], stores[moving] = stores[moving], np.nan
            stores[free[len(moving) :][: rng.binomial(np.isfinite(stores).sum(), 0.1)]] = 0.5
        return np.array(counts)

    return Simulator(
        run, inputs=["harvest"], outputs=["households"], baseline={"harvest": 1}, dt=1, initial={"households": 14}
    )
