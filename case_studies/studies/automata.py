# %% [markdown]
# # Does a pattern's summary obey a small equation?
#
# Three cellular automata, each with thousands of cells. One number sums each up: cover, roughness and density.

# %% tags=["key"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import dynsift as ds
from dynsift.case_studies import banded_vegetation, dunes, life

steps = pd.DataFrame({"rain": np.ones(101)})
long = pd.DataFrame(index=range(400))
patterns = {
    "Vegetation bands": banded_vegetation().grids(steps)["cover"],
    "With no sharing": banded_vegetation(sharing=False).grids(steps)["cover"],
    "Ample sand": dunes().grids(long[:300])["height"],
    "Scarce sand": dunes(256).grids(long[:250], {"depth": 1.5})["height"],
    "Life": life().grids(steps)["alive"],
}
figure, panels = plt.subplots(1, 5, figsize=(12, 2.8), layout="constrained")
for panel, (title, grids) in zip(panels, patterns.items(), strict=True):
    panel.imshow(grids[-1], cmap="Greys")
    panel.set(title=title, xticks=[], yticks=[])
figure

# %% [markdown]
# ## Vegetation: cover from rain
#
# The mean of 20 slopes is fitted under one history of rain, and tested under another. The first 50 steps are left out.

# %%
random = np.random.default_rng(0)


def mean_run(simulator, record, size=20, **options):
    return record.join(ds.ensemble(simulator, record, size=size, **options).mean)


rains = [pd.DataFrame({"rain": np.r_[[1.0] * 50, random.uniform(0.85, 1.15, 15).repeat(10)]}) for _ in range(2)]
fitted, tested = (mean_run(banded_vegetation(), rain, seed=k).loc[50:] for k, rain in enumerate(rains))
cover = ds.identify(fitted, output="cover", inputs=["rain"], max_order=2).best
tests = {"vegetation": ds.compare({"cover": cover}, tested)}
cover

# %% [markdown]
# No cell can be predicted: over many slopes the bands average out, and each cell's spread is larger than its mean.

# %%
slopes = ds.ensemble(banded_vegetation(), steps, size=100)
slopes.plot_maps()

# %% [markdown]
# ## Dunes: roughness
#
# Dunes merge, and ever more slowly. A power law is fitted to steps 50 to 200, and tested on the next 200.
# It fails: once few dunes are left on the grid, they stop growing, which the early steps do not show.

# %%
early, late = ds.split(mean_run(dunes(), long, 4)[["roughness"]].iloc[50::5], at=200)
roughness = ds.fit({"roughness": "k/roughness**p"}, early)
tests["dunes"] = ds.compare({"roughness": roughness}, late)
roughness

# %% [markdown]
# ## Life: density
#
# After the first few steps, density decays towards a floor. The test is from a thinner start.

# %%
crowded, thin = (mean_run(life(), long[:200], initial={"alive": share}).loc[5:] for share in (0.35, 0.2))
density = ds.fit({"alive": "-k*(alive - floor)**2"}, crowded)
tests["Life"] = ds.compare({"density": density}, thin)
density

# %% [markdown]
# ## On runs that the fits never saw

# %%
scores = pd.Series({name: test.table["nash_sutcliffe"].item() for name, test in tests.items()}, name="NSE")
print("An equation fails for:", ", ".join(scores.index[scores < 0.5]) or "none", "(NSE under 0.5).")
scores

# %%
findings = {"NSE": scores.to_dict(), "cover": slopes.mean["cover"].iloc[-1]}
