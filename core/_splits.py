"""Splits that respect time: what is held out always lies after what is fitted."""

from itertools import pairwise

import numpy as np
import pandas as pd

from ._messages import check_share, check_whole
from ._records import Record, convert_index, experiments_in, shaped_like, time_index


def split(record: Record, *, at: object = None, holdout: float = 0.25) -> tuple[Record, Record]:
    """Cut a record into an earlier part to fit and a later part to test on.

    Parameters
    ----------
    record
        A DataFrame, or a list of experiments, each of which is cut.
    at
        The first time of the later part.
    holdout
        If `at` is not given, the share of rows in the later part.

    Examples
    --------
    >>> import dynsift as ds
    >>> early, late = ds.split(ds.example("us_census"), at=1950)
    >>> len(early), len(late)
    (16, 6)
    """
    check_share("holdout", holdout, "a share of the rows")
    earlier, later = [], []
    for frame in map(_in_order, experiments_in(record)):
        cut = round(len(frame) * (1 - holdout)) if at is None else int((convert_index(frame.index) < at).sum())
        if not 0 < cut < len(frame):
            raise ValueError(
                f"That split leaves one part empty: the record runs from {frame.index[0]} to {frame.index[-1]}."
            )
        earlier.append(frame.iloc[:cut])
        later.append(frame.iloc[cut:])
    return shaped_like(record, earlier), shaped_like(record, later)


def forward_folds(record: pd.DataFrame, folds: int) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
    """Pairs of all rows so far and the next block of rows, for `folds` equal blocks after the first."""
    frame, *others = map(_in_order, experiments_in(record))
    if others:
        raise ValueError("`forward_folds` takes one record. Call it on each experiment.")
    cuts = np.linspace(0, len(frame), check_whole("folds", folds, 1, len(frame) - 1) + 2).round().astype(int)
    return [(frame.iloc[:start], frame.iloc[start:end]) for start, end in pairwise(cuts[1:])]


def _in_order(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.iloc[time_index(frame).argsort()]
