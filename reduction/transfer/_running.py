"""Free runs of a transfer function over a record."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
lazy from scipy.optimize import least_squares

from ...core._messages import SimulationError, listing
from ...core._samples import Samples
from ...core._start import Rule, Start, choose_starts
from ...core._summary import initial_name
from ._conditioning import count_conditioning_rows
from ._free_response import fit_free_response
from ._parts import Opening, Parts
from ._sampling import Rows, laid_out, required_step

_STEP_TOLERANCE = 0.1
_MIN_REMEMBERED_FRACTION = 0.5
_BATCH = 64  # members whose effective inputs are held at once


def choose_transfer_starts(
    parts: Sequence[Parts], samples: Samples, initial: Mapping[str, float], warmup: int, training: Samples | None
) -> list[Start]:
    """`choose_starts` for the transfer functions to one or more outputs."""
    outputs = [own.output for own in parts]
    names = [*outputs, *(store for own in parts if own.nonlinearity for store in own.nonlinearity.stores)]
    if initial.keys() - set(names):
        raise ValueError(f"`initial` may give only the first value of {listing(names)}.")
    # A transient or a lead-in that was fitted with other initial values would not suit the given ones.
    history, step = None if initial else training, parts[0].dynamics.dt
    choose = partial(choose_starts, given=initial, warmup=warmup, default=Rule.OPERATING_POINT)
    starts = choose(samples, history, names, is_history=not parts[0].validation)
    gaps = [start.piece.times[0] - start.lead_in.times[-1] for start in starts if start.lead_in]
    is_off_grid = step is not None and any(abs(gap / step - 1) > _STEP_TOLERANCE for gap in gaps)
    if is_off_grid:
        return choose(samples, None, names)
    return [
        replace(start, conditioning_rows=max(count_conditioning_rows(own, start, history) for own in parts))
        for start in starts
    ]


# A draw that overflows is only a member that failed.
@np.errstate(all="ignore")
def run(
    parts: Parts,
    members: Sequence[Parts],
    samples: Samples,
    initial: Mapping[str, float],
    training: Samples | None,
    starts: Sequence[Start] | None = None,
) -> np.ndarray:
    """Outputs by (member, row of the record). The members are `parts` with other values.

    Without `starts`, the training record starts from its fitted state, and any other from the operating point.
    """
    dt = parts.dynamics.dt
    stepped = dt is not None and any(len(piece.times) > 1 for piece in samples.pieces)
    if dt and stepped and not math.isclose(step := required_step(samples), dt, rel_tol=0.03):
        raise ValueError(
            f"The model's time step is {dt:g}, but the record's is {step:g}. Resample it, or use `to_continuous`."
        )
    if starts is None:
        numbered = enumerate(samples.pieces)
        starts = [
            Start(p, Rule.FITTED, k) if samples is training else Start(p, Rule.OPERATING_POINT) for k, p in numbered
        ]
    pieces = laid_out(_join_lead_ins(samples, starts), parts.inputs, parts.reading)
    outputs = np.full((len(members), len(samples.index)), np.nan)
    batches = [slice(first, first + _BATCH) for first in range(0, len(members), _BATCH)]
    scales = [_scales(parts, members[batch], training) for batch in batches]
    for start, rows in zip(starts, pieces, strict=True):
        observed = start.piece.outputs[:, samples.outputs.index(parts.output)]
        piece_run = _PieceRun(parts, start, rows, observed, initial, training)
        positions = samples.positions(start.piece)
        for batch, scale in zip(batches, scales, strict=True):
            signals = channel_signals(parts, members[batch], rows, piece_run.initial)
            if members[0] is parts and not (finite := np.isfinite(signals[0][:, piece_run.own]).all(axis=0)).all():
                time = samples.index[positions[finite.argmin()]]
                raise SimulationError(f"At time {time}, {parts.channels[0]!r} is not a finite number.")
            outputs[batch, positions] = list(map(piece_run.respond, members[batch], signals, scale, strict=True))
    return outputs


class _PieceRun:
    """The response over one piece: that to its inputs from rest, and the free response that its start implies."""

    def __init__(
        self,
        parts: Parts,
        start: Start,
        rows: Rows,
        observed: np.ndarray,
        initial: Mapping[str, float],
        training: Samples | None,
    ) -> None:
        self._parts, self._rows, self._observed, self._warmup = parts, rows, observed, 0
        first = int(np.arange(len(rows.times))[rows.own][0])
        self.own, self.initial = np.arange(len(rows.times))[rows.own][-len(observed) :], dict(initial)
        self._opening = parts.openings[start.source] if start.source is not None and parts.openings else None
        self._anchor: tuple[int, int, float] | None = None  # a free response from one row sets the value in another
        if start.rule is Rule.WARMUP:
            self._warmup = start.warmup
            self.initial = self._estimate_stores()
        elif parts.output in initial and (start.piece.opens_experiment or parts.output not in start.observed):
            self._anchor = first, first, initial[parts.output]
        elif parts.output in start.observed:
            row = int(np.isnan(observed).argmin())
            self._anchor = first, int(self.own[row]), float(observed[row])
        elif training is not None and parts.level_is_a_guess and start.source is None:
            self._anchor = first, first, first_value(parts, training)
        elif training is not None and parts.level_is_a_guess:
            # The level trades off with the transient, so each draw starts where the fit does.
            signal = channel_signals(parts, [parts], rows, initial)[0]
            self._anchor = first, first, float(self._respond_in_all_rows(parts, signal, 1.0)[first])

    def respond(self, member: Parts, u: np.ndarray, scale: float) -> np.ndarray:
        return self._respond_in_all_rows(member, u, scale)[self.own]

    def _respond_in_all_rows(self, member: Parts, u: np.ndarray, scale: float) -> np.ndarray:
        times, reading = self._rows.times, self._parts.reading
        change = u - np.array(member.point)[:, None]
        change[0] += (scale - 1) * u[0]
        response = member.level + member.dynamics.response(times, change, reading)
        if self._opening:
            response += transient(member, self._opening, times)
        if self._anchor:
            first, row, value = self._anchor
            settling = member.dynamics.settling(times[first:], reading)
            # By a later row the start may be forgotten, and an observation there says nothing of it.
            if settling[row - first] >= _MIN_REMEMBERED_FRACTION * settling[0]:
                response[first:] += (value - response[row]) * settling / settling[row - first]
        if self._warmup:
            residuals = (self._observed - response[self.own])[: self._warmup]
            response[self.own] += fit_free_response(member, times[self.own], residuals)
        return response

    def _estimate_stores(self) -> dict[str, float]:
        """`initial`, with the contents of the nonlinearity's other stores that fit the warm-up rows best."""
        parts, nonlinearity, given = self._parts, self._parts.nonlinearity, self.initial
        if nonlinearity is None or not (stores := [name for name in nonlinearity.stores if name not in given]):
            return given
        usual = [nonlinearity.values[initial_name(name)] for name in stores]
        bounds = np.array([nonlinearity.ranges[initial_name(name)] for name in stores]).T
        bounds[1] = np.nextafter(bounds[1], np.inf)  # scipy refuses equal bounds
        rows = np.flatnonzero(~np.isnan(self._observed[: self._warmup]))

        def compute_residuals(contents: np.ndarray) -> np.ndarray:
            (signal,) = channel_signals(parts, [parts], self._rows, given | dict(zip(stores, contents, strict=True)))
            return (self.respond(parts, signal, 1.0) - self._observed)[rows]

        contents = least_squares(compute_residuals, usual, bounds=bounds, x_scale="jac", diff_step=1e-4).x
        return given | dict(zip(stores, contents.tolist(), strict=True))


def first_value(parts: Parts, training: Samples) -> float:
    observed = training.observed[:, training.outputs.index(parts.output)]
    return float(observed[np.isnan(observed).argmin()])


def transient(parts: Parts, opening: Opening, times: np.ndarray) -> np.ndarray:
    given, later = opening.given[: len(times)], times[len(opening.given) :]
    if not len(later) or not opening.numerator.any():
        return np.pad(given, (0, len(later)))
    return np.r_[given, parts.dynamics.transient(opening.numerator, later, parts.reading)]


def channel_signals(
    parts: Parts, members: Sequence[Parts], rows: Rows, initial: Mapping[str, float]
) -> list[np.ndarray]:
    """For each member, the inputs of the linear part by (channel, row)."""
    if parts.nonlinearity is None:
        return [rows.u] * len(members)
    starts = {initial_name(state): value for state, value in initial.items() if state != parts.output}
    values = np.array([list({**m.nonlinearity.values, **starts}.values()) for m in members if m.nonlinearity])
    effective = parts.nonlinearity.effective(rows.times, rows.u, parts.inputs, parts.reading.interpolation, values)
    others = rows.u[[parts.inputs.index(name) for name in parts.channels[1:]]]
    return [np.vstack([row, others]) for row in effective]


def channel_columns(parts: Parts, samples: Samples, starts: Sequence[Start] | None = None) -> np.ndarray:
    """The inputs of the linear part by (row of the record, channel). With `starts`, stores pass through any lead-in."""
    columns = np.full((len(samples.index), len(parts.point)), np.nan)
    joined = samples if starts is None else _join_lead_ins(samples, starts)
    for piece, rows in zip(samples.pieces, laid_out(joined, parts.inputs, parts.reading), strict=True):
        signals = channel_signals(parts, [parts], rows, {})[0][:, rows.own]
        columns[samples.positions(piece)] = signals[:, -len(piece.times) :].T
    return columns


def _join_lead_ins(samples: Samples, starts: Sequence[Start]) -> Samples:
    pieces = tuple(start.join_lead_in() for start in starts)
    return replace(samples, pieces=pieces)


def size_of(effective: Sequence[np.ndarray]) -> np.ndarray:
    """The root sum of squares over pieces, each by (member, row)."""
    return np.sqrt(sum(np.einsum("ij,ij->i", part, part) for part in effective))


def _scales(parts: Parts, members: Sequence[Parts], training: Samples | None) -> np.ndarray:
    """Factors that keep each member's effective input at the size for which the numerator was fitted."""
    if parts.nonlinearity is None or training is None or members[0] is parts:
        return np.ones(len(members))
    pieces = laid_out(training, parts.inputs, parts.reading)
    sizes = size_of([np.array(channel_signals(parts, [parts, *members], rows, {}))[:, 0] for rows in pieces])
    return sizes[0] / sizes[1:]
