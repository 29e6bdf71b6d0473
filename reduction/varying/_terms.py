"""The terms of a model with time-variable parameters, and what each parameter multiplies."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...core._messages import check_option, check_whole, listing, suggestion
from ...core._records import Origin, Record, check_column, column_names, origin_to_json, read_origin
from ...core._samples import Samples
from ..recursive._blocks import CONSTANT, INTEGRATED, RANDOM, WALKS, Clock
lazy from ..transfer._function import TransferFunction

MAX_HARMONICS = 24
_ABSENT = "none"


@dataclass(frozen=True)
class Terms:
    """A term has one parameter; or, if it is a cycle, one for its cosine and one for its sine."""

    output: str
    inputs: tuple[str, ...]
    origin: Origin
    clock: Clock
    periods: tuple[float, ...] = ()
    lagged: tuple[tuple[str, int], ...] = ()  # columns, each so many rows back
    transfer: TransferFunction | None = None  # from which the parameters depart
    walks: Mapping[str, str] = field(default_factory=dict)  # of each term that the model has
    breaks: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # in time since the origin
    scales: tuple[float, ...] = ()  # of each parameter's regressor

    @property
    def level(self) -> str:
        return "intercept" if "level" in self.inputs else "level"

    @property
    def cycles(self) -> dict[str, float]:
        return {f"cycle {period:.6g}": period for period in self.periods}

    @property
    def regressions(self) -> dict[str, tuple[str, int]]:
        return {term_name(column, lag): (column, lag) for column, lag in self.lagged}

    @property
    def feedback(self) -> dict[str, int]:
        """The terms that are past outputs, with their lags."""
        return {name: lag for name, (column, lag) in self.regressions.items() if column == self.output}

    @property
    def dynamic(self) -> bool:
        """Whether a row depends on earlier ones."""
        return self.transfer is not None or any(lag for _, lag in self.lagged)

    @cached_property
    def coefficients(self) -> dict[str, float]:
        """Those of the transfer function."""
        if self.transfer is None:
            return {}
        parts = self.transfer.parts
        values = {f"a{k}": a for k, a in enumerate(parts.dynamics.den[1:].tolist(), 1)}
        for position, channel in enumerate(parts.channels):
            ending = f"_{channel}" * (len(parts.channels) > 1)
            values |= {f"b{k}{ending}": b for k, b in enumerate(parts.dynamics.num(position).tolist())}
        return values

    @property
    def offered(self) -> list[str]:
        return [self.level, *self.cycles, *self.regressions, *self.coefficients]

    @cached_property
    def parameters(self) -> dict[str, str]:
        """Each with its term."""
        cycles, owners = self.cycles, dict[str, str]()
        for term in self.walks:
            # At two samples in a period, the sine is always zero.
            waves = (" cos", " sin")[: 1 + (cycles[term] > 2.01 * self.clock.step)] if term in cycles else ("",)
            owners |= {term + wave: term for wave in waves}
        return owners

    def with_periods(self, periods: Sequence[float], harmonics: int) -> Terms:
        most = check_whole("harmonics", harmonics, 1, MAX_HARMONICS)
        fractions = [period / k for period in periods for k in range(1, most + 1)]
        if fractions and min(fractions) < 1.99 * self.clock.step and self.clock.ticks == 1:
            raise ValueError(
                f"A period of {min(fractions):g} cannot be seen in rows that are {self.clock.step:g} apart. Periods "
                "are in the record's unit of time, which for dates is days."
            )
        return (
            dataclasses.replace(self, periods=tuple({f"{p:.6g}": p for p in fractions}.values())) if periods else self
        )

    def with_walks(self, given: str | Mapping[str, str] | None) -> Terms:
        offered = self.offered
        if len(set(offered)) < len(offered):
            raise ValueError(f"Two of the terms {listing(offered)} have one name. Rename that column.")
        walks = dict.fromkeys(offered, RANDOM)
        walks[self.level] = INTEGRATED if self.periods or len(offered) == 1 else CONSTANT if self.dynamic else RANDOM
        if given is not None:
            walks |= by_term("walk", given, offered, offered[1:] or offered)
        for term, walk in walks.items():
            check_option("walk", walk, (*WALKS, _ABSENT) if term == self.level and len(walks) > 1 else WALKS)
        return dataclasses.replace(self, walks={term: walk for term, walk in walks.items() if walk != _ABSENT})

    def regressors(self, samples: Samples) -> np.ndarray:
        """By (row, parameter), unscaled, and NaN where not known. A transfer function's are its plant's affair."""
        (piece,), cycles, regressions = samples.pieces, self.cycles, self.regressions
        columns = np.zeros((len(piece.times), len(self.parameters)), order="F")
        for column, (name, term) in zip(columns.T, self.parameters.items(), strict=True):
            if term in cycles:
                column[:] = (np.cos if name.endswith("cos") else np.sin)(2 * math.pi / cycles[term] * piece.times)
            elif term in regressions:
                source, lag = regressions[term]
                column[:] = shifted(piece.outputs[:, samples.outputs.index(source)], lag)
            elif term == self.level:
                column[:] = 1.0
        return columns

    def read(self, record: Record) -> Samples:
        return read_columns(record, self.output, self.inputs, self.origin)

    def to_dict(self) -> dict[str, Any]:
        content = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return content | {"origin": origin_to_json(self.origin), "transfer": self.transfer and self.transfer.to_dict()}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Terms:
        from ..transfer._function import TransferFunction

        origin = read_origin(saved["origin"])
        for walk in saved["walks"].values():
            check_option("walk", walk, WALKS)
        return cls(
            saved["output"],
            tuple(saved["inputs"]),
            0.0 if origin is None else origin,
            Clock(*saved["clock"]),
            tuple(saved["periods"]),
            tuple(map(tuple, saved["lagged"])),
            saved["transfer"] and TransferFunction.from_dict(saved["transfer"]),
            dict(saved["walks"]),
            {term: tuple(times) for term, times in saved["breaks"].items()},
            tuple(saved["scales"]),
        )


def read_columns(record: Record, output: str, inputs: tuple[str, ...], origin: Origin | None = None) -> Samples:
    """The output and then the inputs, with no gap filled."""
    for name in inputs:
        check_column(name, column_names(record))
    return Samples.from_record(record, inputs=(), outputs=(output, *inputs), origin=origin)


def term_name(column: str, lag: int) -> str:
    return f"{column}[t-{lag}]" if lag else column


def by_term(key: str, given: Any, known: Sequence[str], usual: Sequence[str]) -> dict[str, Any]:
    """An option that is either by term, or one value for the `usual` terms."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(usual, given)
    for term in given:
        if term not in known:
            raise ValueError(f"`{key}` names {term!r}, which is no term. {suggestion(term, known)}")
    return dict(given)


def shifted(values: np.ndarray, lag: int, before: float = math.nan) -> np.ndarray:
    return np.concatenate([np.full(min(lag, len(values)), before), values[: max(len(values) - lag, 0)]])
