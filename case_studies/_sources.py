"""The real records that studies use but cannot ship, and where to get them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core._messages import check_option, listing
from ..core.reading import read


class Source(NamedTuple):
    word: str  # in its file's name
    columns: tuple[str, ...]
    credit: str
    repository: str  # on GitHub


SOURCES = {
    "pelts": Source("lynx_hare_1900", ("hare", "lynx"), "the Hudson's Bay Company's pelts", "stan-dev/example-models"),
    "tracer": Source(
        "tracer", ("upstream_V", "downstream_V"), "dye in a pipe (Hart et al. 2021)", "fredsonnenwald/TCPAT2"
    ),
    "catchment": Source("canning", ("rain_mm", "pet_mm", "flow_mm"), "the Canning River", "josephguillaume/hydromad"),
    "carbon": Source(
        "global_carbon",
        ("total_GtC", "co2_ppm", "gmst_K"),
        "the Global Carbon Budget, and Forster et al.",
        "ClimateIndicator/data",
    ),
    "long_step": Source("hadcm3l", ("tas_K",), "HadCM3L (Rugenstein et al. 2019)", "apendergrass/LongRunMIP-dPdT"),
    "steps": Source("cmip6_abrupt", (), "CMIP6's abrupt-4xCO2 runs (Fredriksen et al. 2023)", "Hegebf/CMIP6-forcing"),
    "ramps": Source("cmip6_1pct", (), "CMIP6's 1pctCO2 runs (Fredriksen et al. 2023)", "Hegebf/CMIP6-forcing"),
    "washington": Source(
        "washington", ("bluegreens", "tp", "temp", "daphnia"), "Lake Washington (W. T. Edmondson)", "cran/MARSS"
    ),
    "bled": Source(
        "bled_1995",
        ("phyto", "ortp", "temp", "light_m", "daph_lit"),
        "Lake Bled (Atanasova et al. 2006)",
        "urhprimozic/PyBM",
    ),
}


def study_record(name: str, paths: Sequence[str | os.PathLike[str]] = ()) -> pd.DataFrame:
    """A study's real record, if it is among these CSV files or in these folders; otherwise a simulated one.

    It prints which. A file is known by its name or, if given itself, by its columns.
    """
    check_option("name", name, tuple(SOURCES))
    source = SOURCES[name]
    for path in files_in(paths):
        if is_source(path, source, path in map(Path, paths)):
            record = read(path)
            if missing := [column for column in source.columns if column not in record]:
                raise ValueError(f"{path} has no column {listing(missing)}.")
            print(f"Real record: {source.credit}, from {path.name}.")
            return record
    from . import _stand_ins

    needs = (
        f"the columns {', '.join(source.columns)}"
        if source.columns
        else f"a column for each model, and {source.word!r} in its name"
    )
    print(
        f"SIMULATED record, in place of {source.credit}. The real one is in the GitHub repository {source.repository}. "
        f"Pass it with --data, as CSV with time first and {needs}."
    )
    return getattr(_stand_ins, name)(np.random.default_rng(list(SOURCES).index(name)))


def files_in(paths: Sequence[str | os.PathLike[str]]) -> list[Path]:
    return [own for path in map(Path, paths) for own in (sorted(path.rglob("*.csv")) if path.is_dir() else [path])]


def is_source(path: Path, source: Source, named: bool) -> bool:
    return source.word in path.name.lower() or bool(named and source.columns and set(source.columns) <= set(read(path)))
