# %% [markdown]
# # What emissions would hold CO2 at 450 ppm?
#
# A model of the observed carbon cycle, how far it can be trusted, and the path of emissions that it implies.

# %% tags=["parameters"]
DATA = []  # files or folders with the real records

# %% [markdown]
# ## CO2 from emissions and temperature
#
# Young found a first-order equation whose decay depends on temperature, with a delay of about five years. Here the
# delay is one year, and the fit is to 1850 to 1990. CO2 is the excess over 278 ppm.

# %%
import numpy as np
import pandas as pd

import dynsift as ds
from dynsift.case_studies import box_diffusion, study_record

whole = study_record("carbon", DATA).rename(columns={"total_GtC": "emissions", "gmst_K": "warming"})
whole = whole.assign(co2=whole["co2_ppm"] - 278)[["emissions", "warming", "co2"]]
record, later = whole.loc[1850:], whole.loc[1991:]
options = {"output": "co2", "inputs": ["emissions"], "order": (1, 1, 1)}
found = ds.state_dependence(record.loc[:1990], states={"co2[t-1]": "warming"}, **options)
found.ranking.table[["forms", "free_rt2", "qbic"]]

# %% [markdown]
# ## The later decades
#
# The box-diffusion simulator was fitted to none of this record. On the real one, the state-dependent model fails:
# its curve is carried to twice the warming that it saw, and there CO2 feeds on itself.
# This differs from Young's result.

# %%
constant = ds.identify(record.loc[:1990], noise=(0, 0), **options).best
simulator = box_diffusion(rising_buffer=True)
detailed = ds.Simulator(lambda rows: simulator.simulate(rows)["co2"] - 278, inputs=["emissions"], outputs=["co2"])
runs = {
    "constant": constant.simulate(record),
    "state-dependent": found.model.simulate(record),
    "box-diffusion": detailed.simulate(whole),
}
scores = pd.concat({name: ds.skill(later[["co2"]], run).loc["co2"] for name, run in runs.items()}, axis=1).T
scores["error at the end"] = [run["co2"].iloc[-1] - later["co2"].iloc[-1] for run in runs.values()]
print(f"The {scores['rmse'].idxmin()} model does best. A policy must allow for errors of this size, in ppm.")
scores[["rmse", "error at the end"]]

# %% [markdown]
# ## A stabilisation path
#
# The controller is designed on a linear model of the whole record, and takes over in the year after it. Emissions
# cannot be negative. Feedback brings the simulator to the target, but by quite other emissions: one store cannot be
# both a quick sink and a share that stays. The bands cover only that model's parameters, so the gap is the better
# measure of what is not known.

# %% tags=["key"]
model = ds.identify(whole, at_rest=True, noise=(0, 0), **options).best
controller = ds.pip_control(model, weights=(1, 30, 0.03), limits=(0, None), rate_limit=0.5)
years = pd.RangeIndex(whole.index[-1] + 1, 2201, name="year")
now, slope = whole["co2"].iloc[-1], whole["co2"].diff().iloc[-10:].mean()
room = 450 - 278 - now
target = pd.DataFrame({"co2": now + room * -np.expm1(-slope / room * np.arange(1, len(years) + 1))}, years)
path = pd.concat([whole[["emissions"]], target])
controller.plot(path, detailed)

# %%
checked = controller.run(path, detailed)
needed = controller.bands(path, noise=False).quantiles([0.05, 0.5, 0.95])["emissions"]
needed = needed.assign(simulator=checked["emissions"]).loc[[2050, 2100, 2200]]
outside = ~needed["simulator"].between(needed[0.05], needed[0.95])
print(f"Emissions in GtC a year. The simulator's are outside the bands in {outside.sum()} of these 3 years.")
needed

# %%
findings = {
    "RMSE after 1990": scores["rmse"].to_dict(),
    "final ppm": checked["co2"].iloc[-1] + 278,
    "emissions": needed["simulator"].tolist(),
}
