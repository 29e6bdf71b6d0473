"""Transfer functions from measurements."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core._messages import as_names, listing
from ...core._parallel import worker_count
from ...core._ranking import Ranking
from ...core._records import Record, check_column, column_names
from ...core._samples import Samples
from ..transfer._function import TransferFunction
from ..transfer._noise import noise_orders_in
from ..transfer._nonlinearity import Nonlinearity
from ..transfer._orders import (
    Order,
    listed_orders,
    read_constraints,
    templates,
)
from ..transfer._sampling import (
    Reading,
    checked_reading,
    even_step,
    laid_out,
    onsets_on_grid,
    read_samples,
    required_step,
    stimulus_in,
)
from ._estimate import Estimate
from ._estimator import Estimator
from ._feedback import OPEN_LOOP, Feedback, FeedbackEvidence, confirm_feedback, detect_feedback
from ._ranking import ranking_of
from ._scout import Scout
from ._search import Search
from ._signals import Footing, Signals
lazy from ...library._space import Space

MAX_INPUTS = 20


def identify(
    record: Record,
    *,
    output: str,
    inputs: Sequence[str],
    order: int | Sequence[Any] | None = None,
    max_order: int | None = None,
    noise: tuple[int, int] | None = None,
    continuous: bool | None = None,
    interpolation: str = "hold",
    sampling: str = "point",
    poles: str = "any",
    all_pole: bool = False,
    integrator: bool = False,
    gain: float | Mapping[str, float] | None = None,
    stable: bool = True,
    at_rest: bool | None = None,
    nonlinearity: str | Space | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Ranking[TransferFunction]:
    """Fit transfer functions by refined instrumental variables, and rank their orders and delays.

    The methods are SRIV, RIV, SRIVC and RIVC (Young 2011, Recursive Estimation and Time-Series Analysis).

    Parameters
    ----------
    record
        One record, or a list of experiments on one system. Outputs may be missing; inputs may not.
    output, inputs
        Their columns. For a response with no input column, `inputs` is "step" or "impulse".
    order
        (n, m, delay) for n poles and m numerator coefficients; a list of such to choose among; or n alone.
        m and delay may be lists, by input. A delay of None is estimated.
    max_order
        The highest n that is searched: 4, or 30 for equal poles.
    noise
        The orders (AR, MA) of the noise model; (0, 0) for white noise. By default they are chosen.
    continuous
        True gives a model in s, which takes uneven rows and any delay. The default is discrete, unless
        the other options need it.
    interpolation
        Between rows an input is held ("hold"), or "linear".
    sampling
        "point", or "mean" if each row is the mean over its period.
    poles
        "any", "real" for stores that cannot oscillate, or "equal" for a Nash cascade.
    all_pole, integrator, gain, stable
        Constraints: m is 1; one of the n poles is an integrator; the steady-state gain is known, by input if
        there are several; and, by default, the model is stable.
    at_rest
        True fixes the offset and the initial state at zero, and False estimates them. By default
        they are estimated where the record supports that.
    nonlinearity
        What the inputs pass through first: a form of the `inputs` library's `response`, such as "power";
        "auto" for the best of those; "soil_moisture" for rain and evaporation; a formula; or a Space.

    Returns
    -------
    Ranking
        By BIC. The table also has RT2, YIC and AIC. Orders that the record cannot identify are in `failures`.

    Examples
    --------
    >>> import numpy as np, pandas as pd, dynsift as ds
    >>> record = pd.DataFrame({"rain": np.random.default_rng(0).exponential(size=400)})
    >>> record["flow"] = ds.TransferFunction([0.6], [1, -0.8], delay=2, input="rain").simulate(record)
    >>> model = ds.identify(record, output="flow", inputs=["rain"]).best
    >>> model.order, round(model.gain, 6)
    ((1, 1, 2), 3.0)
    """
    names, noise_orders, threads = as_names(inputs), noise_orders_in(noise), worker_count(workers)
    samples, reading = _read(record, output, names, continuous, interpolation, sampling)
    dt = None if reading.continuous else required_step(samples)
    signals = Signals(laid_out(samples, names, reading), reading, len(names), stimulus_in(record, names))
    footings = _footings(signals, names, output, at_rest)

    forms, channels, sources = [], names, [[name] for name in names]
    if nonlinearity is not None:
        from ._nonlinearity_search import read_nonlinearity

        if signals.stimulus:
            raise ValueError("A step or an impulse of one size cannot identify a nonlinearity.")
        forms = read_nonlinearity(nonlinearity, record, names)
        channels = Nonlinearity(forms[0], {}).channels(names)
        sources = [list(forms[0].inputs), *([name] for name in channels[1:])]
    constraints = read_constraints(channels, poles, all_pole, integrator, gain, stable)
    listed = listed_orders(order, len(channels), constraints, None if dt else signals.step)
    orders = listed or templates(
        order, max_order, len(channels), constraints, reading.continuous, bool(signals.stimulus)
    )

    def run_search(feedback: Feedback) -> tuple[Search, list[Estimate]]:
        feedback = feedback.map_to_channels([[names.index(name) for name in source] for source in sources])

        def searched(estimator: Estimator, among: Sequence[Order] = orders) -> Search:
            return Search(Scout(estimator, footings, bool(listed), threads, feedback), among, progress)

        rivals: list[Estimate] = []
        if forms:
            from ._nonlinearity_search import search_with_forms

            search, rivals = search_with_forms(forms, signals, names, constraints, orders, searched, threads)
        else:
            search = searched(Estimator(signals, constraints))
        search.run(noise_orders)
        return search, rivals

    search, rivals = run_search(OPEN_LOOP) if noise_orders == (0, 0) else _search_in_either_loop(signals, run_search)
    return ranking_of(search, rivals, samples, names, channels, dt, None if order is not None else orders[-1].n)


def _search_in_either_loop(
    signals: Signals, run_search: Callable[[Feedback], tuple[Search, list[Estimate]]]
) -> tuple[Search, list[Estimate]]:
    """The closed-loop search if the record shows feedback, and otherwise the open-loop search."""
    feedback = detect_feedback(signals)
    if feedback.evidence in (FeedbackEvidence.NONE, FeedbackEvidence.CONCLUSIVE):
        return run_search(feedback)
    search, _ = open_loop = run_search(OPEN_LOOP)
    if not search.fits or not confirm_feedback(signals, feedback, search.ranked()[0].residuals()):
        return open_loop
    search, _ = closed_loop = run_search(feedback)
    if not search.fits or (
        feedback.evidence is FeedbackEvidence.WEAK and search.fails_residual_checks(search.ranked()[0])
    ):
        return open_loop
    return closed_loop


def _read(
    record: Record, output: str, inputs: Sequence[str], continuous: bool | None, interpolation: str, sampling: str
) -> tuple[Samples, Reading]:
    check_column(output, column_names(record))
    if not 1 <= len(inputs) <= MAX_INPUTS or output in inputs:
        raise ValueError(f'`inputs` is 1 to {MAX_INPUTS} columns other than the output, or "step" or "impulse".')
    needed = (interpolation, sampling) != ("hold", "point")
    reading = checked_reading(needed if continuous is None else continuous, interpolation, sampling)
    samples = read_samples(record, inputs, [output], reading)
    if all(np.isnan(piece.outputs).all() for piece in samples.pieces):
        raise ValueError(f"The output {output!r} has no values.")
    if max(len(piece.times) for piece in samples.pieces) < 3:
        raise ValueError("The record has too few rows: even the smallest model needs three.")
    if (
        continuous is None
        and stimulus_in(record, inputs)
        and not ((dt := even_step(samples)) and onsets_on_grid(samples, dt))
    ):
        reading = reading._replace(continuous=True)
    return samples, reading


def _footings(signals: Signals, inputs: Sequence[str], output: str, at_rest: bool | None) -> list[Footing]:
    """The ways in which the record may begin, plainest first."""
    if not signals.variance:
        raise ValueError(f"The output {output!r} never changes, so there is no response to identify.")
    for name, steady, level in zip(inputs, signals.steady, signals.u[:, 0], strict=True):
        if steady and not signals.stimulus and not (at_rest and level):
            raise ValueError(
                f"The input {name!r} never changes, so its effect cannot be told from an offset. If the record is "
                'the response to a step at its start, pass inputs="step", or at_rest=True for a step from zero.'
            )
    if np.count_nonzero(~signals.steady) > 1 and np.linalg.eigvalsh(np.corrcoef(signals.u[~signals.steady]))[0] < 1e-10:
        raise ValueError(
            f"One of {listing(inputs)} is a linear mix of the others, so their effects cannot be told apart. Leave it "
            "out."
        )
    if at_rest or (at_rest is None and signals.offset_is_unseen):
        return [Footing.REST]
    free = [Footing.SETTLED] * signals.opens_quietly + [Footing.MOVING] * (not signals.stimulus)
    return [Footing.REST, *free] if at_rest is None else free


def compile_engine() -> None:
    """The least work that needs the kernels of discrete fits."""
    record = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["u", "y"])
    str(identify(record, output="y", inputs=["u"], order=(1, 1, 1)))
