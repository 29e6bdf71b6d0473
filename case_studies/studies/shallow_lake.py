# %% [markdown]
# # Can a lake's tipping points be found from its record?
#
# A shallow lake recycles phosphorus from its sediment, so it can be clear or turbid under the same load. Every record
# here is simulated, so that the truth is known.

# %% [markdown]
# ## A lake that was polluted, and then restored

# %%
import numpy as np
import pandas as pd

import dynsift as ds
from dynsift.case_studies import shallow_lake

lake, random, years = shallow_lake(), np.random.default_rng(0), np.arange(120)


def measured(loads):
    record = pd.DataFrame({"load": loads * random.lognormal(0, 0.1, len(loads))})
    return record.join(lake.simulate(record) * random.lognormal(0, 0.1, (len(loads), 1)))


record = measured(np.interp(years, [0, 55, 119], [0.05, 0.65, 0.03]))
space = ds.Space({"P": "river_inflow(load) - loss(P) + maybe(recycling(P))"}, libraries=["lake", "stores"])
ranking = ds.discover(record, space)
ranking.best

# %% [markdown]
# ## Tipping and hysteresis
#
# The search chose among five kinds of loss, with recycling or without. Its equation's folds stand beside the true ones.

# %% tags=["key"]
found, truth = ds.tipping(ranking, over=(0, 0.7)), ds.tipping(lake, over=(0, 0.7))
found.plot()

# %%
found.uncertainty.table.join(truth.tipping_points.rename("truth"))

# %% [markdown]
# ## Resilience
#
# As the load nears the fold, the clear state recovers more slowly, and a smaller shock will tip it.

# %%
clear = pd.DataFrame({load: ds.equilibria(ranking, {"load": load}).iloc[0] for load in (0.25, 0.3, 0.35, 0.4)}).T
clear[["P", "return_time", "resilience"]].astype(float).rename_axis("load")

# %% [markdown]
# ## A history that the fit never saw
#
# A brief overload leaves the lake turbid, though the load returns to where it was.

# %%
shock = ds.compare({"discovered": ranking}, measured(np.where((years > 30) & (years < 45), 0.7, 0.3)))
shock

# %% [markdown]
# ## Before it has tipped
#
# From the clear years alone, the fit is as good, and the warning is weak or absent.

# %%
warning = ds.tipping(ds.discover(record[:25], space), "load", (0, 0.7)).uncertainty.probability
print(f"From the first 25 years, the probability of a tipping point is {warning:.0%}.")

# %%
findings = {
    "errors": (found.tipping_points / truth.tipping_points - 1).to_dict(),
    "probability": found.uncertainty.probability,
    "resilience": clear["resilience"].tolist(),
    "shock NSE": shock.table["nash_sutcliffe"].item(),
    "early warning": warning,
}
