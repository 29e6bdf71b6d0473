# %% [markdown]
# # Can four modes stand in for a carbon cycle of 23 states?
#
# The simulator is of Enting and Lassey's type, with some constants chosen here. So its numbers are not Young's.

# %% tags=["parameters"]
DATA = []  # files or folders with the real records

# %% [markdown]
# ## The detailed model and its bounds
#
# Its diffusivity, gas exchange and fertilisation are each taken to be uncertain by about a quarter.

# %%
import numpy as np
import pandas as pd
from scipy import stats

import dynsift as ds
from dynsift.case_studies import box_diffusion, study_record

history = study_record("carbon", DATA).rename(columns={"total_GtC": "emissions", "co2_ppm": "co2"})
emissions, detailed = history[["emissions"]], box_diffusion()
doubts = {
    name: stats.lognorm(0.25, scale=detailed.parameters[name]) for name in detailed.parameters if name != "buffer"
}
bounds = ds.ensemble(detailed, emissions, parameters=doubts, size=200).quantiles([0.05, 0.95])["co2"]
bounds.join(history["co2"].rename("record")).loc[[1900, 1960, 2000, 2020]]

# %% [markdown]
# ## Fourth order
#
# The fit is to 1,000 years after a pulse of 100 GtC. Some carbon stays for good, so one pole is an integrator.

# %%
pulse = pd.DataFrame({"emissions": 100 * np.eye(1, 1000)[0]})


def reduction(co2):
    options = {"order": (4, 4, 0), "continuous": True, "integrator": True, "poles": "real", "noise": (0, 0)}
    record = pulse.assign(co2=co2 - co2[0])
    return ds.identify(record, output="co2", inputs=["emissions"], at_rest=True, **options).best


response = detailed.simulate(pulse)["co2"]
reduced = reduction(response)
reduced.modes[["time_constant", "amplitude"]]

# %% [markdown]
# ## On historical emissions
#
# The reduction saw only the pulse. With a buffer factor that rises with CO2, the simulator is less linear.

# %% tags=["key"]
runs = {
    "constant buffer": detailed.simulate(emissions)[["co2"]] - response[0],
    "rising buffer": box_diffusion(rising_buffer=True).simulate(emissions)[["co2"]] - response[0],
}
test = ds.compare({"fourth order": reduced}, {name: emissions.join(run) for name, run in runs.items()})
test.plot()

# %%
test.table[["rt2", "nash_sutcliffe", "rmse"]]

# %% [markdown]
# ## Two readings
#
# The same four modes are parallel pathways, or a chain of stores with feedback. No record of the air can tell which.

# %%
readings = reduced.decompositions()
print(f"Admissible: {', '.join(readings.admissible)}.")
readings.plot()

# %% [markdown]
# ## Residence times
#
# Each of 40 members is reduced in turn. Joos et al. (2013) fitted the mean of 16 models after a pulse into an
# atmosphere of 389 ppm, whose ocean takes up less than this pre-industrial one. So more of their pulse stays.

# %%
members = ds.ensemble(detailed, pulse, parameters=doubts, size=40)
paths = members.members[:, :, members.variables.index("co2")]
modes = pd.concat([reduction(path).modes for path in paths]).assign(share=lambda own: own["amplitude"] * 2.123)
spread = (
    modes.groupby(level=0)[["time_constant", "share"]].quantile([0.05, 0.5, 0.95], interpolation="nearest").unstack()
)
joos = pd.DataFrame({"Joos's time": [np.inf, 394.4, 36.54, 4.304], "Joos's share": [0.2173, 0.2240, 0.2824, 0.2763]})
spread.set_axis([f"{name} {level:.0%}" for name, level in spread], axis=1).join(joos)

# %%
findings = {
    "RT2": test.table["rt2"].droplevel("model").to_dict(),
    "admissible": readings.admissible,
    "time constants": reduced.modes["time_constant"].tolist()[1:],
    "share that stays": reduced.modes["amplitude"][0] * 2.123,
}
