"""A structured population, and a shallow lake."""

from itertools import pairwise

from ..core._ode import Model

STAGES = ("eggs", "larvae", "fry", "juveniles", "subadults", "adults")


def staged_population() -> Model:
    """Six stages, in years, with births that fall as the `total` rises. The constants are invented."""
    equations = {"eggs": "births*adults*exp(-crowd/crowding) - (maturing + young_deaths)*eggs"}
    for earlier, stage in pairwise(STAGES):
        loss = "adult_deaths" if stage == "adults" else "(maturing + young_deaths)"
        equations[stage] = f"maturing*{earlier} - {loss}*{stage}"
    return Model(
        equations,
        flows={"crowd": " + ".join(STAGES)},
        observations={"total": "crowd"},
        hidden=STAGES,
        parameters={"births": 1.5, "crowding": 800, "maturing": 1.5, "young_deaths": 0.25, "adult_deaths": 0.2},
        initial=dict(zip(STAGES, (5.0, 4.0, 3.0, 2.0, 2.0, 6.0), strict=True)),
    )


def shallow_lake() -> Model:
    """Phosphorus `P` under a `load`, with recycling from the sediment (Carpenter, Ludwig and Brock 1999)."""
    parameters = {"s": 0.8, "r": 1.0, "m": 1.0, "q": 6.0}
    return Model({"P": "load - s*P + r*P**q/(m**q + P**q)"}, parameters=parameters, initial={"P": 0.1})
