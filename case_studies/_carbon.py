"""Two carbon cycles, from `emissions` in GtC a year to `co2` in ppm. Each starts in its pre-industrial balance.

They are of published types, but some constants were chosen here, so neither reproduces a published model.
"""

import math

import numpy as np

from ..core._ode import Model

_DEEP_LAYERS = 19
_SECONDS = 3.156e7  # in a year


def box_diffusion(rising_buffer: bool = False) -> Model:
    """The air, a mixed layer, 19 deep layers and two biosphere boxes, as changes in GtC; of Enting and Lassey's type.

    The ocean's buffer factor is constant, unless it is to rise with CO2.
    """
    depths = np.r_[75.0, 10 * 1.27703 ** np.arange(_DEEP_LAYERS)].tolist()
    layers = ["mixed", *(f"deep{k + 1}" for k in range(_DEEP_LAYERS))]
    buffer = "(buffer + 0.018*air/2.123)" if rising_buffer else "buffer"
    flows = {"uptake": f"(air - {buffer}*590/652*mixed)/exchange_time", "growth": "60*fertilisation*log(1 + air/590)"}
    for k in range(_DEEP_LAYERS):
        distance = (depths[k] * bool(k) + depths[k + 1]) / 2  # the mixed layer is stirred
        gradient = f"({layers[k]}/{depths[k]!r} - {layers[k + 1]}/{depths[k + 1]!r})/{distance!r}"
        flows[f"down{k}"] = f"diffusivity*{gradient}"
    equations = {"air": "emissions - uptake - growth + leaves/2.5 + wood/60"}
    for k, layer in enumerate(layers):
        equations[layer] = (f"down{k - 1}" if k else "uptake") + f" - down{k}" * (k < _DEEP_LAYERS)
    equations |= {"leaves": "0.6*growth - leaves/2.5", "wood": "0.4*growth - wood/60"}
    return Model(
        equations,
        flows=flows,
        observations={"co2": "(590 + air)/2.123"},
        hidden=list(equations),
        parameters={"diffusivity": 7685, "buffer": 10, "exchange_time": 7.8, "fertilisation": 0.287},
        initial=dict.fromkeys(equations, 0.0),
        interpolation="hold",
    )


def land_and_ocean() -> Model:
    """The air, vegetation, soil and four ocean boxes in GtC, and the warming that they cause; of Lenton's type (2000).

    Alkalinity, the biological pump and the land's rates are set so that the start is steady.
    """
    start = {
        "air": 596.0,
        "vegetation": 550.0,
        "soil": 1500.0,
        "warm": 730.0,
        "cold": 140.0,
        "middle": 10040.0,
        "deep": 26830.0,
    }
    volumes, ppm = {"warm": 3.06e16, "cold": 5.4e15, "middle": 3.6e17, "deep": 9.7e17}, 0.4696 * start["air"]
    water = {  # m3/s, from and to
        ("middle", "warm"): 6.5e7 + 1.25e7,
        ("warm", "middle"): 1.25e7,
        ("warm", "cold"): 6.5e7,
        ("middle", "cold"): 4.87e7,
        ("cold", "deep"): 6.5e7 + 4.87e7,
        ("deep", "middle"): 6.5e7 + 4.87e7 + 2e8,
        ("middle", "deep"): 2e8,
    }
    flows = {
        "ppm": "0.4696*air",
        "photosynthesis": f"101.2*(ppm - 29)/(91 + ppm)/{(ppm - 29) / (91 + ppm)!r}"
        "*(15 + warming)**2*(25 - warming)/5625",
        "respiration": "0.092*vegetation*exp(54830/8.314*(1/288.15 - 1/(288.15 + warming)))",
        "litter": "0.092*vegetation",
        "decay": "50.6/1500*soil*exp(308.56*(1/61.02 - 1/(61.02 + warming)))",
    }
    equations = {
        "air": "emissions - photosynthesis + respiration + decay - into_warm - into_cold",
        "vegetation": "photosynthesis - respiration - litter",
        "soil": "litter - decay",
        **dict.fromkeys(volumes, "0"),
    }
    # Only changes are carried, since the biological pump cancels the steady transport.
    for (source, sink), flow in water.items():
        flows[name := f"{source}_to_{sink}"] = f"{flow * _SECONDS / volumes[source]!r}*({source} - {start[source]!r})"
        equations[source], equations[sink] = f"{equations[source]} - {name}", f"{equations[sink]} + {name}"
    # The share of the sea's area, CO2's solubility in mol/m3/atm, and K2/(K0*K1) in atm kg/mol.
    for box, (area, solubility, constants) in {"warm": (0.85, 31.0, 0.024), "cold": (0.15, 60.0, 0.0093)}.items():
        # With carbonate x, the pressure is constants*(carbon - x)**2/x, and carbon + x is the alkalinity.
        carbon, ratio = start[box] * 1e15 / 12.011 / (1025 * volumes[box]), ppm * 1e-6 / constants
        x = (2 * carbon + ratio - math.sqrt(ratio * (4 * carbon + ratio))) / 2 / carbon * start[box]
        alkalinity = start[box] + x
        bicarbonate = f"(2*{box} - {alkalinity!r})/{start[box] - x!r}"
        pressure = f"{ppm!r}*({bicarbonate})**2*{x!r}/({alkalinity!r} - {box})*exp(0.0423*warming)"
        flows[f"into_{box}"] = f"{1752 * 3.6e14 * area * solubility * 12.011e-21!r}*(ppm - {pressure})"
        equations[box] += f" + into_{box}"
    equations["warming"] = f"(sensitivity*log(ppm/{ppm!r})/log(2) - warming)/lag_time"
    return Model(
        equations,
        flows=flows,
        observations={"co2": "ppm"},
        hidden=list(equations),
        parameters={"sensitivity": 2.8, "lag_time": 20},
        initial=start | {"warming": 0.0},
        interpolation="hold",
    )
