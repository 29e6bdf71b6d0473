"""Records that ship with dynsift. `data/README.md` credits them."""

from pathlib import Path

import pandas as pd

from ..core._messages import suggestion
from ..core.reading import read

_DATA = Path(__file__).with_name("data")


def example(name: str = "us_census") -> pd.DataFrame:
    """A bundled record. "us_census" is the population of the United States, in millions, from 1790 to 2000."""
    names = sorted(path.stem for path in _DATA.glob("*.csv"))
    if name not in names:
        raise ValueError(f"There is no example {name!r}. {suggestion(name, names)}")
    return read(_DATA / f"{name}.csv")
