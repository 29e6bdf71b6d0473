# %% [markdown]
# # Do two modes describe a climate model?
#
# After CO2 is quadrupled, the surface warms quickly and the deep ocean slowly. Rows are yearly means.

# %% tags=["parameters"]
DATA = []  # files or folders with the real records

# %% [markdown]
# ## A thousand years of HadCM3L
#
# A published fit to its relative HadCM3 has shares of 0.596 and 0.404, at 8.4 and 409.5 years. That is another model,
# so the numbers here differ.

# %%
import pandas as pd

import dynsift as ds
from dynsift.case_studies import study_record

options = {"inputs": "step", "sampling": "mean", "order": (2, 2, 0)}
millennium = study_record("long_step", DATA)[["tas_K"]]
long = ds.identify(millennium, output="tas_K", **options).best
long.modes[["time_constant", "gain", "share"]]

# %%
long.decompositions()["feedback"]

# %% [markdown]
# This record has no ramp, so the test is on its later years. A fit to the usual 150 years misses the slowest warming.

# %%
short = ds.identify(millennium.loc[:150], output="tas_K", **options).best
missed = (millennium - short.simulate(millennium)).iloc[-100:].mean().item()
print(f"Fitted to 150 years, two modes are {missed:.2f} K too cool in the last century.")

# %% [markdown]
# ## Steps fitted, ramps predicted
#
# Under CO2 that rises by 1% a year, the forcing reaches that of the step after 140 years.

# %%
steps, ramps = study_record("steps", DATA), study_record("ramps", DATA)
forcing = pd.DataFrame({"step": (ramps.index - 0.5) / 140}, ramps.index)
rows, models = {}, {}
for name in steps.columns.intersection(ramps.columns):
    model = models[name] = ds.identify(steps, output=name, **options).best
    error = ds.skill(ramps[[name]], model.simulate(forcing)).loc[name]
    slow, fast = model.modes["time_constant"].iloc[[0, -1]]
    rows[name] = {"fast": fast, "slow": slow, "determined": model.modes["determined"].all(), **error[["rmse", "bias"]]}
table = pd.DataFrame(rows).T.infer_objects()
print(
    f"In {(~table['determined']).sum()} of {len(table)}, the slow mode outlasts the record: final warming is unknown."
)
table.drop(columns="determined").quantile([0.1, 0.5, 0.9])

# %% tags=["key"]
typical = table["rmse"].sort_values().index[len(table) // 2]
models[typical].plot(forcing.join(ramps[typical]))

# %%
findings = {
    "HadCM3L": long.modes["time_constant"].tolist(),
    "missed by a short fit": missed,
    "models": len(table),
    "median RMSE": table["rmse"].median(),
}
