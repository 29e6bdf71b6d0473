# %% [markdown]
# # Do crowds of agents obey the textbook equations?
#
# An epidemic, a flock and a valley of farmers. Each equation is fitted to the mean of several runs, and tested on
# another start or another history.

# %% [markdown]
# ## An epidemic as SIR

# %%
import numpy as np
import pandas as pd

import dynsift as ds
from dynsift.case_studies import epidemic, flock, households


def mean_run(simulator, record, size=12, **options):
    return record.join(ds.ensemble(simulator, record, size=size, **options).mean)


days = pd.DataFrame(index=range(90))
equations = {"healthy": "-infection", "sick": "infection - gamma*sick", "immune": "gamma*sick"}
flows = {"infection": "beta*healthy*sick/2000"}
sir = ds.fit(equations, mean_run(epidemic(), days, initial={"sick": 20}), flows=flows, errors="additive")
sir

# %% [markdown]
# SIR assumes that everyone mixes. It holds for a larger outbreak, but not when people stay near home.

# %% tags=["key"]
scenarios = {
    "larger start": mean_run(epidemic(), days, initial={"sick": 100}, seed=1),
    "slow walkers": mean_run(epidemic(speed=0.3), days, initial={"sick": 20}, seed=2),
}
outbreaks = ds.compare({"SIR": sir}, scenarios)
sir.plot(scenarios["larger start"])

# %%
sick = outbreaks.table.xs("sick", level="output")["nash_sutcliffe"].droplevel("model")
sick

# %% [markdown]
# ## A flock's alignment
#
# Landau's equation: a little order grows, until noise holds it back.

# %%
steps = pd.DataFrame(index=range(80))
landau = ds.fit({"alignment": "a*alignment - b*alignment**3"}, mean_run(flock(), steps, initial={"alignment": 0.15}))
flocks = ds.compare({"Landau": landau}, mean_run(flock(), steps, initial={"alignment": 0.4}, seed=1))
flocks

# %% [markdown]
# ## Households, and a carrying capacity that varies
#
# The logistic's ceiling follows the harvest. It treats a fall as a rise in reverse, which farmers with stores do not.

# %%
random = np.random.default_rng(0)
harvests = [pd.DataFrame({"harvest": random.uniform(0.7, 1.2, 12).repeat(25)}) for _ in range(2)]
fitted, tested = (mean_run(households(), harvest, seed=k) for k, harvest in enumerate(harvests))
ceilings = {"fixed": "K", "varying": "(K - c/harvest)"}
laws = {name: {"households": f"r*households*(1 - households/{ceiling})"} for name, ceiling in ceilings.items()}
valley = ds.compare(
    {name: ds.fit(law, fitted, interpolation="hold") for name, law in laws.items()}, tested, simple="varying"
)
valley

# %%
findings = {
    "epidemic NSE": sick.to_dict(),
    "R0": sir.parameters["beta"] / sir.parameters["gamma"],
    "flock NSE": flocks.table["nash_sutcliffe"].item(),
    "households NSE": valley.table["nash_sutcliffe"].to_dict(),
}
