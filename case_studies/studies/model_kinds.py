# %% [markdown]
# # Which kind of model can leave its training data?
#
# Soil loss is a product of factors, as in the Universal Soil Loss Equation. The plots here are simulated from such a
# product, which favours an equation; real plots would be less kind.

# %% [markdown]
# ## Five kinds of model

# %%
import numpy as np
import pandas as pd
from scipy import stats

import dynsift as ds

random = np.random.default_rng(0)


def plots(count, slopes):
    ranges = {"rain": (500, 1500), "slope": slopes, "cover": (0.1, 0.6)}
    table = pd.DataFrame({name: random.uniform(*ends, count) for name, ends in ranges.items()})
    return table.assign(
        loss=0.002 * table["rain"] * table["slope"] ** 1.4 * table["cover"] * random.lognormal(0, 0.1, count)
    )


training = plots(200, (2, 15))
models = {
    "equation": ds.discover(training, kind="static", states=["loss"]).best,
    "regression": ds.fit({"loss": "a + b*rain + c*slope + d*cover"}, training, kind="static", errors="additive"),
}
models["equation"]

# %% [markdown]
# ## Inside the envelope, and on steeper slopes
#
# The black boxes do well where they were trained. Outside, a tree can only repeat what it has seen.

# %%
tests = {"inside": plots(200, (2, 15)), "outside": plots(200, (18, 35))}
result = ds.compare(models, tests, simple="equation", yardsticks=True)
scores = result.table["nash_sutcliffe"].unstack(0).loc[[*models, "tree", "forest", "network"]]
scores.join(result.table.loc["inside", ["training_rmse", "rmse", "size"]])

# %% tags=["key"]
transect = pd.DataFrame({"rain": 1000.0, "cover": 0.35, "slope": np.linspace(2, 35, 60)}).set_index("slope")
transect["loss"] = 0.7 * transect.index**1.4
ds.compare(models, transect, simple="equation", yardsticks=True).plot()

# %% [markdown]
# ## Monte Carlo risk
#
# A lotion's risk is its concentration times its potency. Both are uncertain, so the answer is a distribution.

# %%
risk = ds.Model({"risk": "concentration*potency"}, kind="static")
doubts = {"concentration": stats.norm(0.02, 0.005), "potency": (0.05, 0.10)}
runs = ds.ensemble(risk, drivers=doubts, size=100_000)
print(f"The chance of a risk above 0.002 is {runs.probability(above=0.002).item():.1%}.")
runs

# %%
ds.sensitivity(risk, drivers=doubts).table

# %%
findings = {"NSE": scores.to_dict(), "mean risk": runs.mean["risk"].item()}
