"""A candidate with its fit, packed small: a search may hold a million."""

import pickle
import zlib
from typing import Any, NamedTuple

from ._batches import Candidate, Outcome

_WINDOW = -11  # bits, with no header


class Trial(NamedTuple):
    """What orders the trials is kept unpacked."""

    key: str
    space: Any  # a Source
    choices: tuple[tuple[str, str], ...]
    charge: float | None
    deviance: float
    unknowns: int
    precision: float
    failure: str
    packed: bytes
    primer: bytes

    @property
    def fit(self) -> Outcome:
        return Outcome(*pickle.loads(zlib.decompressobj(_WINDOW, self.primer).decompress(self.packed)))

    def derive(self) -> Any:
        return self.space.derive(dict(self.choices))


class Packer:
    """The outcomes of one search are much alike, so each is compressed against the first."""

    def __init__(self) -> None:
        self._primer = b""
        self._choices: dict[tuple[str, str], tuple[str, str]] = {}

    def trial(self, candidate: Candidate, outcome: Outcome) -> Trial:
        whole = pickle.dumps(tuple(outcome))
        self._primer = self._primer or whole
        compressor = zlib.compressobj(wbits=_WINDOW, memLevel=4, zdict=self._primer)
        return Trial(
            candidate.key,
            candidate.space,
            tuple(self._choices.setdefault(pair, pair) for pair in candidate.choices.items()),
            candidate.space.charge(candidate.choices),
            outcome.deviance,
            outcome.unknowns,
            outcome.precision,
            outcome.failure,
            compressor.compress(whole) + compressor.flush(),
            self._primer,
        )
