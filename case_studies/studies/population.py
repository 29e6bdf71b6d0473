# %% [markdown]
# # How simple can a population model be?
#
# From one equation for a census to six stages of life: where the simplest model serves, and where it misleads.

# %% tags=["parameters"]
DATA = []  # files or folders with the real records

# %% [markdown]
# ## Exponential or logistic?
#
# Both are fitted to the US census up to 1900, and tested on the next thirty years and then on all the rest.

# %%
import pandas as pd

import dynsift as ds
from dynsift.case_studies import staged_population, study_record

early, late = ds.split(ds.example("us_census"), at=1910)
laws = {"exponential": "r*population", "logistic": "r*population*(1 - population/K)"}
models = {name: ds.fit({"population": law}, early) for name, law in laws.items()}
near, far = (ds.compare(models, rows, simple="logistic") for rows in (late.loc[:1930], late))
near.table[["rmse", "training_rmse"]]

# %% tags=["key"]
print(f"The logistic's ceiling is {models['logistic'].parameters['K']:.0f} million. The count in 2000 was 281.")
print(
    f"So it fails in the long run: its NSE after 1900 is only {far.table.loc['logistic', 'nash_sutcliffe'].item():.2f}."
)
far.plot()

# %% [markdown]
# ## The discrete forms
#
# At so slow a growth, maps fit much as the differential equation does. They part ways when growth in a step is large.

# %%
maps = ds.discover(early, "population", kind="difference")
maps.table[["forms", "r2"]]

# %%
ricker = ds.Model({"N": "N*exp(r*(1 - N))"}, parameters={"r": 1}, kind="difference")
ds.tipping(ricker, "r", (0.5, 3)).points

# %% [markdown]
# ## Extinction
#
# Without noise this herd of six lasts for ever. The risk is that of falling under one animal within a century.

# %%
herd = ds.Model({"N": "r*N - 0.02*N**2"}, parameters={"r": 0.12}, initial={"N": 6})
noises = {"none": {}, "environmental": {"environment": {"r": 0.4}}, "demographic": {"demographic": True}}
noises["both"] = noises["environmental"] | noises["demographic"]
century = pd.DataFrame(index=range(101))
risks = {name: ds.ensemble(herd, century, **noise).extinction(below=0.5) for name, noise in noises.items()}
pd.DataFrame(risks).T

# %% [markdown]
# ## Six stages as one state
#
# The logistic, with two parameters, is fitted to one run of a population in six stages, and tested on a larger start.

# %%
detailed, years = staged_population(), pd.DataFrame(index=range(61))
simple = ds.fit({"total": "r*total*(1 - total/K)"}, detailed.simulate(years)[["total"]], errors="additive")
larger = detailed.simulate(years, {stage: 5 * count for stage, count in detailed.initial.items()})[["total"]]
stages = ds.compare({"logistic": simple}, larger)
stages

# %% [markdown]
# One state cannot tell young from old. How many years do 20 released animals take to become 300?

# %%
empty = dict.fromkeys(detailed.initial, 0.0)
runs = {f"20 {stage}": detailed.simulate(years, empty | {stage: 20}) for stage in ("eggs", "adults")}
runs["logistic"] = simple.simulate(years, {"total": 20})
waits = pd.Series({name: (run["total"] > 300).idxmax() for name, run in runs.items()}, name="years")
waits

# %% [markdown]
# ## Predator and prey
#
# Lotka and Volterra's four parameters are fitted to the first fifteen years. The runs carry on through the rest.

# %%
before, after = ds.split(study_record("pelts", DATA), at=1915)
cycles = ds.fit({"hare": "a*hare - b*hare*lynx", "lynx": "d*hare*lynx - c*lynx"}, before)
bands = ds.ensemble(cycles, pd.concat([before, after]))
inside = pd.concat([after[name].between(*bands.quantiles([0.05, 0.95]).loc[1915:, name].T.values) for name in after])
print(f"{inside.mean():.0%} of the later counts are within the 90% bands.")
bands.plot()

# %%
findings = {
    "logistic wins at first": near.table["rmse"].idxmin() == "logistic",
    "ceiling": models["logistic"].parameters["K"],
    "risks": {name: risk["risk"] for name, risk in risks.items()},
    "stages NSE": stages.table["nash_sutcliffe"].item(),
    "years to 300": waits.to_dict(),
    "pelts covered": inside.mean(),
}
