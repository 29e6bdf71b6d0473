# %% [markdown]
# # How many of 26 stores can a record see?
#
# Peter Young's cascade has 26 stores in series, each with its own pole. Only a few modes show in its outflow.

# %% tags=["parameters"]
DATA = []  # files or folders with the real records

# %% [markdown]
# ## Three reductions
#
# Each is fitted to the response to an impulse, and tested on a random inflow. Seven free poles fit best, but some are
# complex, which no store could be. Young reports [7 1 2] and 13 equal poles; both appear here at a delay of 3, so his
# delay probably leaves out the cascade's own sample.

# %%
import numpy as np
import pandas as pd

import dynsift as ds
from dynsift.case_studies import cascade, study_record

impulse = pd.DataFrame({"inflow": np.eye(1, 100)[0]})
record = impulse.join(cascade().simulate(impulse))
options = {"output": "outflow", "inputs": ["inflow"], "at_rest": True, "noise": (0, 0)}
models = {
    "free": ds.identify(record, order=(7, 1, 3), **options).best,
    "real": ds.identify(record, order=(7, 1, 3), poles="real", **options).best,
    "Nash": ds.identify(record, order=[(n, 1, 3) for n in range(1, 31)], poles="equal", **options).best,
}
random = np.random.default_rng(0)
inflow = pd.DataFrame({"inflow": random.normal(size=400)})
test = ds.compare(models | {"cascade": cascade()}, inflow, simple="Nash")
poles = {name: (len(model.poles), np.iscomplex(model.poles).sum()) for name, model in models.items()}
pd.DataFrame(poles, ["poles", "complex"]).T.join(test.table["rt2"])

# %% tags=["key"]
test.plot()

# %% [markdown]
# ## Why the 26 cannot be recovered
#
# Each pole that is added cuts the error about tenfold or more. So noise of 1% hides most of them.

# %%
errors = {n: 1 - ds.identify(record, order=(n, n, 1), **options).best.rt2 for n in range(2, 8)}
pd.Series(errors, name="1 - RT2").rename_axis("poles")

# %%
outflow = cascade().simulate(inflow)["outflow"]
noisy = inflow.join(outflow + 0.01 * outflow.std() * random.normal(size=outflow.shape))
seen = ds.identify(noisy, max_order=10, **options).best
print(f"With that noise, the record supports {len(seen.poles)} poles.")

# %% [markdown]
# ## A tracer
#
# Dye in a pipe passes a continuum of stores. One store and a delay, the aggregated dead zone, describe it. This is
# fitted until the signal has fallen halfway from its peak. On the real record, the rest then comes out too slow.

# %%
dye = study_record("tracer", DATA)
signal = dye["downstream_V"]
rise, tail = ds.split(dye, at=signal.index[signal > (signal.max() + signal.median()) / 2][-1])
reach = ds.identify(rise, output="downstream_V", inputs=["upstream_V"], order=(1, 1, None), noise=(0, 0)).best
delay, tail_test = reach.delay * reach.dt, ds.compare({"dead zone": reach}, dye)
print(f"Delay {delay:.2f} s, and travel time {delay + reach.modes['time_constant'][0]:.2f} s.")
tail_test

# %% [markdown]
# ## A catchment
#
# Rain passes a soil store, and then quick and slow paths. The fit is to 1982, and the test a free run after it.

# %%
wet, later = ds.split(study_record("catchment", DATA), at="1983")
river = ds.identify(wet, output="flow_mm", inputs=["rain_mm", "pet_mm"], nonlinearity="soil_moisture").best
river.modes[["time_constant", "share"]]

# %%
river_test = ds.compare({"river": river}, later)
river_test

# %%
findings = {
    "poles": {name: [int(count) for count in own] for name, own in poles.items()},
    "RT2": test.table["rt2"].dropna().to_dict(),
    "poles seen through noise": len(seen.poles),
    "tracer delay": delay,
    "tracer NSE": tail_test.table["nash_sutcliffe"].item(),
    "catchment NSE": river_test.table["nash_sutcliffe"].item(),
}
