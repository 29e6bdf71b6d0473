"""Detailed simulators to reduce, and records to try the verbs on. `dynsift study` runs the scripts in `studies/`."""

from ._agents import epidemic, flock, households
from ._carbon import box_diffusion, land_and_ocean
from ._cascade import cascade
from ._examples import example
from ._populations import shallow_lake, staged_population
from ._sources import study_record
lazy from ._automata import banded_vegetation, dunes, life  # these need numba, which is slow to import

__all__ = [
    "banded_vegetation",
    "box_diffusion",
    "cascade",
    "dunes",
    "epidemic",
    "example",
    "flock",
    "households",
    "land_and_ocean",
    "life",
    "shallow_lake",
    "staged_population",
    "study_record",
]
