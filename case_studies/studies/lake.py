# %% [markdown]
# # Can one equation follow a lake's phytoplankton?
#
# This is the procedure of the Lake Kinneret study, whose data are not public. Algae change by growth, less respiration
# and mortality. Several tasks are tried on several subsets, and then one model across a change of regime.

# %% tags=["parameters"]
DATA = []  # files or folders with the real records

# %% [markdown]
# ## Three tasks, on two regimes of Lake Washington
#
# Sewage was diverted in the 1960s, and Daphnia returned by 1976. Each model is tested on the last years of its regime,
# beside the seasonal mean. Scores are R2 of logarithms.

# %%
import pandas as pd

import dynsift as ds
from dynsift.case_studies import study_record


def task(algae, nutrient, temperature=None, grazer=None):
    growth = f"production({algae}) * maybe(nutrient({nutrient}))" + f" * temperature({temperature}, 13)" * bool(
        temperature
    )
    grazing = f" - maybe(grazing.holling_1({grazer}, [{algae}]) * {algae})" * bool(grazer)
    losses = f"respiration.first_order({algae}) - natural_mortality.quadratic({algae})"
    return ds.Space({algae: f"{growth} - {losses}{grazing}"}, libraries=["lake"])


washington = study_record("washington", DATA)
tasks = {
    "nutrient": task("bluegreens", "tp"),
    "and temperature": task("bluegreens", "tp", "temp"),
    "and grazing": task("bluegreens", "tp", "temp", "daphnia"),
}
regimes = {
    "before": ds.split(washington.loc[:"1969"], at="1968"),
    "after": ds.split(washington.loc["1976":], at="1989"),
}
rows, picks = {}, {}
for regime, (fitted, tested) in regimes.items():
    for name, space in tasks.items():
        model = picks[regime, name] = ds.discover(fitted, space, errors="proportional").best
        rows[regime, name] = model.score(tested).iloc[0][["log_r2", "seasonal_log_r2"]]
scores = pd.DataFrame(rows).T
scores

# %% [markdown]
# ## One model across the shift
#
# The earlier regime's model is run over the later one, and then refitted to both. Where it fits both poorly, one set of
# parameters can pass the test of sharing, though the earlier model foresaw nothing.

# %%
earlier = picks["before", "and grazing"]
across = earlier.score(washington.loc["1976":]).iloc[0]
print(f"Run across the shift, its R2 of logarithms is {across['log_r2']:.2f}.")
sharing = ds.fit(earlier, [fitted for fitted, _ in regimes.values()], errors="proportional").sharing
sharing

# %% [markdown]
# ## Lake Bled
#
# Here the lake library builds the task. Six years are fitted, and the last two are each run freely.

# %%
bled = study_record("bled", DATA)
years = [year.iloc[:: max(len(year) // 45, 1)] for _, year in bled.groupby(bled.index.year)]
roles = {"phytoplankton": "phyto", "nutrients": "ortp", "temperature": "temp", "zooplankton": "daph_lit"}
ranking = ds.discover(years[:-2], "lake", roles=roles | {"light": "light_m"}, criterion="bic", errors="proportional")
held_out = ranking.best.score(years[-2:]).iloc[0][["log_r2", "seasonal_log_r2"]]
wins = int((scores["log_r2"] > scores["seasonal_log_r2"]).sum() + (held_out["log_r2"] > held_out["seasonal_log_r2"]))
print(f"Over both lakes, the equation beats the seasonal mean in {wins} of {len(scores) + 1} tests.")
held_out

# %% tags=["key"]
ranking.gallery(2, holdout=years[-2:])

# %%
findings = {
    "wins": wins,
    "across the shift": across["log_r2"],
    "one model serves": sharing.one_model_serves,
    "Bled": held_out.to_dict(),
}
