"""The sizes of process and observation noise that make an ensemble's forecasts likeliest."""

import numpy as np

from ...core._samples import Samples
from ._ensemble import Ensembles, Noises
from ._prior import Prior

_ODDS = np.array([1e-6, 1e-3, 1e-2, 0.06, 0.3, 1.5, 8.0, 100.0])  # of process variance to observation variance
_NEARBY = 2.0 ** np.arange(-1.5, 2, 0.5)
_MEMBERS = 48
_MOST_OBSERVATIONS, _MOST_ROWS = 500, 2000
_RESCALINGS = 5


def calibrate(prior: Prior, samples: Samples, used: int, seed: int) -> Noises:
    """Ensembles with different odds run side by side. Each is rescaled until its errors are as large as it expects.

    `used` values were estimated from these samples, which makes the errors too small and the ensemble too wide.
    """
    stretches = _latest(samples)
    steps = np.concatenate([np.diff(prior.observations(stretch), axis=0) for stretch in stretches])
    spreads = prior.spreads[prior.places]
    # A forecast should do no worse than persistence.
    first = [np.sqrt(np.nanmean(own**2)) if np.isfinite(own).any() else np.inf for own in steps.T]
    sizes = np.tile(np.clip(first, 1e-3 * spreads, spreads), (len(_ODDS), 1))
    odds, outputs = np.tile(_ODDS[:, None], len(spreads)), np.arange(len(spreads))

    def rescaled() -> tuple[np.ndarray, np.ndarray]:
        ratios, deviances = _trial(prior, stretches, _noises(prior, sizes, odds), seed)
        sizes[:] = np.clip(sizes * np.sqrt(ratios), 1e-5 * spreads, 10 * spreads)
        best = deviances.argmin(axis=0)
        return best, ratios[best, outputs]

    for _ in range(_RESCALINGS):
        best, ratios = rescaled()
        if np.abs(np.log(ratios)).max() < 0.7:
            break
    sizes, odds = np.tile(sizes[best, outputs], (len(_NEARBY), 1)), odds[best, outputs] * _NEARBY[:, None]
    best = rescaled()[0]
    count = int(np.count_nonzero(~np.isnan(samples.observed)))
    sizes *= np.sqrt((count + used) / max(count - used, 1))
    return _noises(prior, sizes[best, outputs][None], odds[best, outputs][None])


def _noises(prior: Prior, sizes: np.ndarray, odds: np.ndarray) -> Noises:
    """A hidden state is disturbed as much, for its spread, as the outputs are on average."""
    own = sizes * np.sqrt(odds / (1 + odds))
    process = np.exp(np.log(own / prior.spreads[prior.places]).mean(axis=1))[:, None] * prior.spreads
    process[:, prior.places] = own
    return Noises(process[:, : prior.states], sizes / np.sqrt(1 + odds))


def _trial(prior: Prior, stretches: list[Samples], noises: Noises, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """By (ensemble, output): the mean squared error over its expected value, and the deviance once that is made 1."""
    squares, logs, counts = np.zeros((3, *noises.observation.shape))
    for stretch in stretches:
        for _, _, innovations in Ensembles(prior, noises, stretch, _MEMBERS, 1, seed).rows(stretch):
            for output, error, variance, _, _ in innovations:
                if error[0] == error[0]:
                    squares[:, output] += error**2 / variance
                    logs[:, output] += np.log(variance)
                    counts[:, output] += 1
    ratios = np.nan_to_num(np.divide(squares, counts, np.ones_like(counts), where=counts > 0), nan=1e6).clip(1e-12, 1e6)
    return ratios, np.nan_to_num(counts * np.log(ratios) + logs, nan=np.inf)


def _latest(samples: Samples) -> list[Samples]:
    """The end of the record, which is enough to learn from, and the most like what comes next."""
    stretches, observations, rows = [], _MOST_OBSERVATIONS, _MOST_ROWS
    for piece in reversed(samples.pieces):
        seen = np.flatnonzero(~np.isnan(piece.outputs).all(axis=1))[-observations:]
        seen = seen[seen > seen.max(initial=0) - rows]
        if len(seen) > 1:
            whole = len(piece.times) <= rows and len(seen) < observations
            stretches.append(samples.alone(piece.part(0 if whole else seen[0], seen[-1] + 1)))
            observations, rows = observations - len(seen), rows - len(stretches[-1].index)
        if min(observations, rows) < 2:
            break
    return stretches
