# %% [markdown]
# # When does a nonlinear carbon cycle stop looking second order?
#
# The simulator is of Lenton's type, with vegetation, soil, carbonate chemistry and warming. Some constants were chosen
# here. Young found that two modes, fitted to a pulse of 1,000 GtC, mimic such a model on historical emissions.

# %% tags=["parameters"]
DATA = []  # files or folders with the real records

# %% [markdown]
# ## Two modes for each size of pulse
#
# Each fit is to the 300 years after a pulse, and is tested on historical emissions, which add up to about 750 GtC.

# %%
import numpy as np
import pandas as pd

import dynsift as ds
from dynsift.case_studies import land_and_ocean, study_record

detailed = land_and_ocean()
emissions = study_record("carbon", DATA)[["total_GtC"]].rename(columns={"total_GtC": "emissions"})


def with_rise(record):
    co2 = detailed.simulate(record)["co2"]
    return record.assign(co2=co2 - co2.iloc[0])


pulses = {
    size: with_rise(pd.DataFrame({"emissions": size * np.eye(1, 300)[0]}))
    for size in (10, 100, 300, 500, 1000, 2000, 4000)
}
options = {"output": "co2", "inputs": ["emissions"], "order": (2, 2, 1), "at_rest": True, "noise": (0, 0)}
models = {f"{size} GtC": ds.identify(pulses[size], **options).best for size in (100, 300, 1000)}
history = ds.compare(models, with_rise(emissions), simple="1000 GtC")
history.table[["rt2", "nash_sutcliffe", "bias"]]

# %% tags=["key"]
best = history.table["rt2"].idxmax()
print(f"The pulse of {best} serves best.", history.verdict)
history.plot()

# %% [markdown]
# ## The pulse at which it fails
#
# Land and sea take up a smaller share of a larger pulse, and no linear model can follow that.

# %%
scores = pd.Series({size: models[best].score(record).loc["co2", "r2"] for size, record in pulses.items()}, name="NSE")
airborne = pd.Series({size: record["co2"][100] / 0.4696 / size for size, record in pulses.items()})
fails = scores.loc[int(best.split()[0]) :].lt(0.9).idxmax()
print(f"Fitted to {best}, the model's NSE first falls under 0.9 at {fails} GtC.")
scores.to_frame().assign(airborne_after_a_century=airborne).rename_axis("GtC")

# %%
findings = {"RT2": history.table["rt2"].to_dict(), "best": best, "fails at": int(fails), "airborne": airborne.tolist()}
