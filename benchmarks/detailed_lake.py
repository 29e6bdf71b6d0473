"""A lake of eight states, with planted idle processes and a planted fast state, under `simplify`."""

import time

import numpy as np
import pandas as pd

import dynsift as ds

OUTPUTS = ["po4", "diatoms", "greens", "zoo"]
IDLE, FAST = {"lysis", "adsorbed", "eaten", "fish"}, "labile"


def lake():
    return ds.Model(
        {
            "po4": "load - flush*po4 - growth - growth_b + mineralised + release + excreted - adsorbed",
            "diatoms": "growth - grazed - dying - flush*diatoms - lysis",
            "greens": "growth_b - grazed_b - dying_b - flush*greens",
            "zoo": "e*(grazed + grazed_b) - zoo_dying - excreted - eaten",
            "detritus": "dying + dying_b + zoo_dying + lysis + (1 - e)*(grazed + grazed_b) - hydrolysed - settled",
            "labile": "hydrolysed - mineralised",
            "sediment": "settled + adsorbed - release - burial*sediment",
            "fish": "0.1*eaten - mf*fish",
        },
        flows={
            "warmth": "theta**(temp - 15)",
            "growth": "mu*warmth*light/(KI + light)*po4/(K + po4)*diatoms",
            "growth_b": "mu_b*warmth*po4/(K_b + po4)*greens*(1 - greens/cap)",
            "grazed": "g*zoo*diatoms/(h + diatoms)",
            "grazed_b": "g_b*zoo*greens",
            "dying": "m*diatoms",
            "dying_b": "m_b*greens",
            "zoo_dying": "mz*zoo**2",
            "excreted": "ex*zoo",
            "hydrolysed": "kh*warmth*detritus",
            "mineralised": "kl*labile",
            "settled": "ks*detritus",
            "release": "kr*warmth*sediment",
            "lysis": "v*diatoms**2",
            "adsorbed": "ka*po4*detritus",
            "eaten": "f*fish*zoo",
        },
        parameters={"flush": 0.01, "e": 0.4, "burial": 0.002, "mf": 0.002, "theta": 1.07, "mu": 1.1, "KI": 120, "K": 8}
        | {"mu_b": 0.45, "K_b": 5, "cap": 25, "g": 0.7, "h": 20, "g_b": 0.008, "m": 0.1, "m_b": 0.08, "mz": 0.01}
        | {"ex": 0.04, "kh": 0.08, "kl": 10, "ks": 0.06, "kr": 0.006, "v": 2e-5, "ka": 2e-6, "f": 2e-4},
        initial={
            "po4": 20,
            "diatoms": 3,
            "greens": 2,
            "zoo": 1,
            "detritus": 3,
            "labile": 0.01,
            "sediment": 60,
            "fish": 1,
        },
    )


def drivers(seed, days=730):
    random, times = np.random.default_rng(seed), np.arange(0, days, 2.0)
    season = np.sin(2 * np.pi * (times - 100) / 365)
    weather = [np.convolve(random.normal(size=len(times) + 9), np.ones(10) / 10**0.5, "valid") for _ in range(3)]
    columns = {
        "temp": 13 + 9 * season + weather[0],
        "light": (170 + 130 * season) * np.exp(0.15 * weather[1]),
        "load": 0.6 * np.exp(0.5 * weather[2]),
    }
    return pd.DataFrame(columns, pd.Index(times, name="day"))


def least_rt2(full, simple, seeds):
    return min(ds.skill(full.simulate(drivers(s)), simple.simulate(drivers(s)))["rt2"][OUTPUTS].min() for s in seeds)


if __name__ == "__main__":
    full = lake()
    full.simulate(drivers(0))
    began = time.perf_counter()
    ranking = ds.simplify(full, drivers(0), outputs=OUTPUTS)
    print(f"{time.perf_counter() - began:.1f} s", ranking.table.iloc[0].to_string(), sep="\n")
    print("Least RT2 on ten other sets of drivers:", least_rt2(full, ranking.best, range(1, 11)))
