"""Simulated records that stand in for real ones which cannot ship. They are alike in layout, not in their findings."""

import numpy as np
import pandas as pd

from ..core._ode import Model
from ..reduction.transfer._function import TransferFunction
from ._carbon import box_diffusion

Random = np.random.Generator


def _weather(random: Random, rows: int, memory: float) -> np.ndarray:
    """Of variance 1."""
    smooth = pd.Series(random.normal(size=rows + 200)).ewm(memory).mean().to_numpy()[200:]
    return smooth / smooth.std()


def pelts(random: Random) -> pd.DataFrame:
    equations = {"hare": "0.55*hare - 0.028*hare*lynx", "lynx": "0.024*hare*lynx - 0.8*lynx"}
    run = Model(equations, initial={"hare": 33, "lynx": 6}).simulate(
        pd.DataFrame(index=pd.RangeIndex(1900, 1921, name="year"))
    )
    return run * random.lognormal(0, 0.15, run.shape)


def tracer(random: Random) -> pd.DataFrame:
    record = pd.DataFrame(index=pd.Index(np.arange(900) / 30, name="time_s"))
    record["upstream_V"] = np.exp(-(np.log(record.index.to_numpy().clip(0.01) / 4) ** 2) / 0.08)
    reach = TransferFunction([0.9], [0.9, 1], delay=8.7, continuous=True, input="upstream_V", output="downstream_V")
    return record.join(reach.simulate(record) + random.normal(0, 0.005, (900, 1)))


def catchment(random: Random) -> pd.DataFrame:
    days = pd.date_range("1977", "1987-12-31", name="date")
    summer = np.cos(2 * np.pi * days.day_of_year.to_numpy() / 365.25)
    record = pd.DataFrame(
        {"rain_mm": random.exponential(7, len(days)) * (random.random(len(days)) < 0.35 - 0.25 * summer)}, days
    )
    record["pet_mm"] = 4 + 2.7 * summer
    equations = {"soil": "rain_mm - 0.002*exp(0.4*pet_mm)*soil", "flow_mm": "0.1*rain_mm*(soil/1500)**2 - 0.15*flow_mm"}
    flow = Model(equations, initial={"soil": 50, "flow_mm": 0}, interpolation="hold").simulate(record)["flow_mm"]
    return record.assign(flow_mm=flow * np.exp(0.1 * _weather(random, len(days), 3)))


def _warming(random: Random, forcing: np.ndarray, times: tuple[float, ...], gains: tuple[float, ...]) -> np.ndarray:
    """Yearly means."""
    record, total = pd.DataFrame({"u": forcing}), 0.1 * _weather(random, len(forcing), 0.5)
    for time, gain in zip(times, gains, strict=True):
        total += TransferFunction([gain], [time, 1], continuous=True, sampling="mean").simulate(record)["y"].to_numpy()
    return total


def carbon(random: Random) -> pd.DataFrame:
    years = pd.RangeIndex(1750, 2025, name="year")
    path = np.interp(years, [1750, 1850, 1950, 1980, 2010, 2024], np.log([0.05, 0.7, 3.2, 6.6, 10.3, 11.3]))
    record = pd.DataFrame({"emissions": np.exp(path + 0.04 * _weather(random, len(years), 3))}, years)
    co2 = box_diffusion(rising_buffer=True).simulate(record)["co2"]
    warming = _warming(random, np.log2(co2.to_numpy() / 277.9), (4, 250), (1.8, 1.2))
    return pd.DataFrame(
        {"total_GtC": record["emissions"], "co2_ppm": co2 + 0.4 * _weather(random, len(years), 2), "gmst_K": warming}
    )


def long_step(random: Random) -> pd.DataFrame:
    return pd.DataFrame(
        {"tas_K": _warming(random, np.ones(1000), (3, 40, 500), (3.2, 1.0, 2.5))}, pd.RangeIndex(1, 1001, name="year")
    )


def _climates(random: Random, forcing: np.ndarray) -> pd.DataFrame:
    shapes = np.random.default_rng(0).lognormal(0, 0.25, (12, 6)) * [1, 8, 200, 1.5, 2.2, 3.3]
    columns = {
        f"simulated {k + 1}": _warming(random, forcing, tuple(own[:3]), tuple(own[3:])) for k, own in enumerate(shapes)
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, 151, name="year"))


def steps(random: Random) -> pd.DataFrame:
    return _climates(random, np.ones(150))


def ramps(random: Random) -> pd.DataFrame:
    return _climates(random, (np.arange(150) + 0.5) / 140)


def _plankton(
    random: Random, dates: pd.DatetimeIndex, richness: np.ndarray | float, growth: np.ndarray | float
) -> pd.DataFrame:
    summer, rows = -np.cos(2 * np.pi * (dates.day_of_year.to_numpy() - 25) / 365.25), len(dates)
    record = pd.DataFrame(
        {"temp": 13 + 7 * summer + _weather(random, rows, 2), "light": 150 + 110 * summer, "growth": growth}, dates
    )
    record["phosphorus"] = richness * np.exp(0.3 * _weather(random, rows, 3) - 0.5 * summer)
    record["grazers"] = np.exp(0.5 * _weather(random, rows, 2) + 0.7 * summer)
    formula = "growth*exp(0.06*(temp - 13))*phosphorus/(1 + phosphorus)*algae - 0.01*algae**2 - 0.02*grazers*algae"
    algae = Model({"algae": formula}, initial={"algae": 3}).simulate(record)["algae"]
    return record.assign(algae=algae * random.lognormal(0, 0.2, rows)).drop(columns="growth")


def washington(random: Random) -> pd.DataFrame:
    dates = pd.date_range("1962", "1994-12", freq="MS", name="date")
    record = _plankton(
        random, dates, np.interp(dates.year, [1964, 1975], [3, 0.8]), np.where(dates.year < 1973, 0.16, 0.1)
    )
    return record.rename(columns={"phosphorus": "tp", "grazers": "daphnia", "algae": "bluegreens"})


def bled(random: Random) -> pd.DataFrame:
    record = _plankton(random, pd.date_range("1995", "2002-12-31", freq="7D", name="date"), 1.0, 0.15)
    return record.rename(columns={"phosphorus": "ortp", "grazers": "daph_lit", "algae": "phyto", "light": "light_m"})
