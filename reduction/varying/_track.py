"""Parameters that change with time."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core._messages import as_names, check_positive, counted, suggestion
from ...core._records import Record, check_column, elapsed, experiments_in, numeric_columns
from ...core._samples import Samples
from ..recursive._blocks import CONSTANT, SMOOTHED, Clock
from ..recursive._filtering import Undetermined
from ..transfer._noise import noise_orders_in
from ..transfer._orders import lagged_columns
from ..transfer._sampling import required_step
from ._layout import Layout, Tuning
from ._model import VaryingModel
from ._starts import count_harmonics, periods_in, with_transfer
from ._terms import Terms, by_term, read_columns
from ._tuning import choose
lazy from ..transfer._function import TransferFunction

MAX_BREAKS = 100


def track(
    record: Record,
    *,
    output: str | None = None,
    inputs: Sequence[str] = (),
    periods: float | str | Sequence[float | str] = (),
    harmonics: int | None = None,
    lags: int | Sequence[Any] | None = None,
    order: int | Sequence[Any] | TransferFunction | None = None,
    continuous: bool | None = None,
    walk: str | Mapping[str, str] | None = None,
    breaks: Any = (),
    nvr: float | Mapping[str, float] | None = None,
    noise: tuple[int, int] | None = None,
) -> VaryingModel:
    """Estimate parameters that change with time, by Kalman filtering and fixed-interval smoothing.

    With no options it smooths a trend. `inputs` make it a dynamic regression, `periods` a dynamic harmonic
    regression, `lags` a dynamic AR or ARX model, and `order` a transfer function (Young 2011, chapters 4, 5 and 10).

    Parameters
    ----------
    record
        One record. Values may be missing and, except for discrete dynamics, rows may be uneven.
    output, inputs
        Their columns. The output may be left out if it is the only other column.
    periods, harmonics
        Of cycles, in the record's unit of time; for dates also "year", "week" or "day". `harmonics` adds
        so many fractions of each: 2 adds its half. For a single period they are chosen by default.
    lags
        n past outputs; or, with inputs, (n, m, delay). The noise is then in the equation.
    order, continuous
        Of a transfer function, as for `identify`; or the model itself. The noise is then on the output.
    walk
        "random", "integrated", "smoothed" or "constant": for all terms but the level, or by term. The level
        may also be "none". By default a trend is integrated, a dynamic model's level constant, and the rest random.
    breaks
        Times at which parameters may jump: for all that are not constant, or by term.
    nvr
        Noise-variance ratios, for a step of the record: one for all, or by term. By default, the likeliest.
    noise
        The orders (AR, MA) of the noise; (0, 0) for white. By default they are chosen, except with `lags`.

    Examples
    --------
    >>> import numpy as np, pandas as pd, dynsift as ds
    >>> random = np.random.default_rng(0)
    >>> record = pd.DataFrame({"rain": random.exponential(size=300)})
    >>> record["flow"] = np.linspace(1, 2, 300) * record["rain"] + random.normal(0, 0.2, 300)
    >>> ds.track(record, output="flow", inputs=["rain"]).varies
    {'level': False, 'rain': True}
    """
    names, orders = as_names(inputs), noise_orders_in(noise)
    frames = experiments_in(record)
    if len(frames) > 1:
        raise ValueError("`track` follows one record through time. Join periods with pandas.concat, or track each.")
    if hasattr(order, "parts"):
        names, output = order.inputs, order.outputs[0]  # type: ignore[union-attr]
    output = output or _only_column(frames[0], names)
    check_column(output, frames[0].columns)
    if output in names:
        raise ValueError(f"{output!r} is both the output and an input. For its past values, use `lags`.")
    samples = read_columns(frames[0], output, names)
    times, seen = samples.pieces[0].times, ~np.isnan(samples.pieces[0].outputs[:, 0])
    if (count := int(np.count_nonzero(seen))) < 4:
        raise ValueError(f"The record is too short: {output!r} has {counted(count, 'value')}, and needs at least 4.")

    terms = Terms(output, names, samples.origin, Clock.of(times, seen))
    if order is None:
        if continuous:
            raise ValueError("`continuous` is for a transfer function. Give its `order` too.")
        terms = dataclasses.replace(terms, lagged=_lagged(samples, lags))
    elif lags is not None:
        raise ValueError("Give `lags` for noise in the equation, or `order` for noise on the output; not both.")
    else:
        terms = with_transfer(terms, samples, order, continuous)
    cycles = periods_in(periods, samples, terms.clock)
    if harmonics is None and len(cycles) == 1:
        harmonics = count_harmonics(terms, cycles[0], samples)
    terms = terms.with_periods(cycles, 1 if harmonics is None else harmonics).with_walks(walk)
    layout = Layout(
        dataclasses.replace(terms, breaks=_breaks(terms, breaks, samples)) if np.size(breaks) else terms, samples
    )
    _check_length(layout, sum(orders or ()))
    given = _given_ratios(layout, nvr)
    orders = orders or ((0, 0) if terms.feedback else None)
    try:
        settled = orders == (0, 0) and all(
            w == CONSTANT or (t in given and w != SMOOTHED) for t, w in terms.walks.items()
        )
        return VaryingModel(layout, Tuning(given, {}) if settled else choose(layout, given, orders), tuple(given))
    except Undetermined as error:
        row, state = layout.system(Tuning({}, dict.fromkeys(terms.walks, 0.5))).births[error.unknown]
        if row:
            raise ValueError(
                f"The jump in {layout.owner(state)!r} at {samples.index[samples.pieces[0].rows[row]]} cannot be "
                "estimated: too few rows show that term before or after it. Move or drop that break."
            ) from None
        raise ValueError(
            f"The term {layout.owner(state)!r} cannot be told from the others in this record. Leave it out."
        ) from None


def _only_column(frame: pd.DataFrame, inputs: Sequence[str]) -> str:
    others = [name for name in (frame.columns if frame.shape[1] == 1 else numeric_columns(frame)) if name not in inputs]
    if len(others) != 1:
        raise ValueError(f"Say which column is the `output`. {suggestion('', others)}")
    return others[0]


def _lagged(samples: Samples, lags: Any) -> tuple[tuple[str, int], ...]:
    output, *inputs = samples.outputs
    if lags is None:
        return tuple((name, 0) for name in inputs)
    required_step(samples)
    return lagged_columns("lags", lags, output, inputs)


def _breaks(terms: Terms, given: Any, samples: Samples) -> dict[str, tuple[float, ...]]:
    moving = [term for term, walk in terms.walks.items() if walk != CONSTANT]
    rows, origin, found = samples.pieces[0].times, terms.origin, {}
    for term, stated in by_term("breaks", given, list(terms.walks), moving or list(terms.walks)).items():
        moments = list(stated) if pd.api.types.is_list_like(stated) else [stated]
        if isinstance(origin, pd.Timestamp):
            dates = pd.DatetimeIndex([str(moment) for moment in moments])  # a bare year is no count of nanoseconds
            times = elapsed(dates.tz_localize(origin.tz) if dates.tz is None else dates, origin)
        else:
            times = np.array(moments, float) - origin
        for moment, time in zip(moments, times, strict=True):
            if not rows[0] < time <= rows[-1]:
                raise ValueError(f"The break at {moment} must come after the record's first row, and by its last.")
        found[term] = tuple(rows[np.unique(np.searchsorted(rows, times))].tolist())
    if sum(map(len, found.values())) > MAX_BREAKS:
        raise ValueError(f"There are over {MAX_BREAKS} breaks, counted by term. A random walk may serve better.")
    return found


def _given_ratios(layout: Layout, nvr: float | Mapping[str, float] | None) -> dict[str, float]:
    if nvr is None:
        return {}
    moving = [term for term, walk in layout.terms.walks.items() if walk != CONSTANT]
    scales = dict(zip(layout.terms.parameters.values(), layout.scales.tolist(), strict=True))
    ratios = by_term("nvr", nvr, moving, moving)
    return {
        term: (check_positive("nvr", ratio) if ratio else 0.0) * scales[term] ** 2 for term, ratio in ratios.items()
    }


def _check_length(layout: Layout, noise_terms: int) -> None:
    count, needed = int(np.count_nonzero(~np.isnan(layout.y))), layout.size + len(layout.jumps) + noise_terms + 2
    if count < needed:
        raise ValueError(
            f"The record is too short: {counted(count, 'row')} can be used, and these terms need {needed}. Use fewer."
        )
    if np.nanmin(layout.observed) == np.nanmax(layout.observed):
        raise ValueError(f"The output {layout.terms.output!r} never changes, so there is nothing to track.")
