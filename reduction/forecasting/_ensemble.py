"""The ensemble adjustment Kalman filter (Anderson 2001), for models made of equations."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core._samples import Samples
from ...core.engine._batch import Workspaces
from ...core.engine._stepping import Stepper
from ._prior import Prior

_DRIFT_WEIGHT, _LOST = 0.2, 1.1  # so that chance passes for lost track in one row in a thousand
_MOST_WIDENING = 2.0


class Noises(NamedTuple):
    """Standard deviations on the prior's scales, for each of several ensembles that run side by side."""

    process: np.ndarray  # (ensemble, state), over the usual time between observations
    observation: np.ndarray  # (ensemble, output)


class Innovation(NamedTuple):
    output: int
    error: np.ndarray  # by ensemble
    variance: np.ndarray
    moves: np.ndarray  # of each member's value of that output
    weights: np.ndarray  # that give any variable's regression on it


class Ensembles:
    """Members by (slot, ensemble, member, parameter or state). Slot 0 is corrected at every row; the others
    are copies of it that have missed as many corrections as their ages.

    Each member keeps its own draw of the parameters.
    """

    def __init__(self, prior: Prior, noises: Noises, stretch: Samples, size: int, slots: int, seed: int) -> None:
        self._prior, self._noises, self._random = prior, noises, np.random.default_rng([seed, 1])
        first, self._unseen = prior.members(stretch, size, seed)
        self._members = np.tile(first, (slots, len(noises.process), 1, 1))
        self._pasts: Workspaces | None = None
        self._ages, self._drift = np.arange(slots), np.zeros(noises.observation.shape)
        self.replaced = 0

    def copy(self) -> Ensembles:
        return copy.deepcopy(self, {id(self._prior): self._prior})

    def rows(self, stretch: Samples, first: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray, list[Innovation]]]:
        """For each row, on the prior's scales: each slot's variables by age, slot 0's once corrected, and how."""
        prior, (piece,) = self._prior, stretch.pieces
        stepper, observed = Stepper(prior.structure, stretch, prior.floors), prior.observations(stretch)
        jolts = np.sqrt(np.diff(piece.times, prepend=piece.times[0]) / prior.spacing)
        for row in range(first, len(piece.times)):
            with np.errstate(all="ignore"):
                if self._pasts is None:
                    self._pasts = stepper.start(self._flat)
                else:
                    self._advance(stepper, row, jolts[row])
                values = prior.scaled(self._variables(stepper, row))[self._ages.argsort()]
                self._branch()
                corrected, innovations = self._correct(values[0], observed[row])
            yield values, corrected, innovations

    @property
    def _flat(self) -> np.ndarray:
        return self._members.reshape(-1, self._members.shape[-1])

    @property
    def _states(self) -> np.ndarray:
        return self._members[..., -self._prior.states :]

    def _branch(self) -> None:
        """The oldest slot makes way for a copy of slot 0 that will not get this row's correction."""
        members, pasts = self._members, self._pasts
        if len(members) > 1 and pasts is not None:
            oldest, sets = self._ages.argmax(), len(pasts) // len(members)
            members[oldest], pasts[oldest * sets : (oldest + 1) * sets] = members[0], pasts[:sets]
            self._ages[oldest] = 0
            self._ages[1:] += 1

    def _advance(self, stepper: Stepper, row: int, jolt: float) -> None:
        prior, members, pasts = self._prior, self._members, self._pasts
        assert pasts is not None
        states = stepper.advance(row, self._flat, pasts)[:, : prior.states].reshape(self._states.shape)
        # Ensembles that are compared get the same random numbers.
        shocks = self._random.standard_normal((len(members), 1, *states.shape[2:]))
        self._states[:] = prior.as_states(prior.scaled(states) + shocks * (jolt * self._noises.process[:, None]))

    def _variables(self, stepper: Stepper, row: int) -> np.ndarray:
        """A member that has blown up is replaced by a sound one; or, if there is none, by a fresh start."""
        prior, pasts, shape = self._prior, self._pasts, self._members.shape
        assert pasts is not None

        def evaluated() -> np.ndarray:
            if not prior.structure.observations:
                return self._states
            return stepper.variables(row, self._flat, pasts).reshape(*shape[:3], -1)

        values = evaluated()
        if np.abs(values).max() < prior.bound:
            return values
        broken = ~(np.abs(values) < prior.bound).all(axis=3)
        self.replaced += int(broken[0].sum())
        for slot, ensemble in np.argwhere(broken.any(axis=2)):
            lost, sound = np.flatnonzero(broken[slot, ensemble]), np.flatnonzero(~broken[slot, ensemble])
            if len(sound):
                offset, copies = (slot * shape[1] + ensemble) * shape[2], self._random.choice(sound, len(lost))
                lost, copies = lost + offset, copies + offset
                self._flat[lost] = self._flat[copies]
                pasts.copy_members(copies, lost)
            else:
                self._states[slot, ensemble] = prior.typical(shape[2], self._random)
        return evaluated()

    def _correct(self, values: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, list[Innovation]]:
        prior, innovations, size = self._prior, [], values.shape[1]
        for output in np.flatnonzero(observed == observed).tolist():
            place, noise = prior.places[output], self._noises.observation[:, output, None]
            own = np.maximum(values[:, :, place], prior.limits[output])
            mean = own.sum(axis=1, keepdims=True) / size
            departures, error = own - mean, observed[output] - mean
            spread = np.einsum("gm,gm->g", departures, departures)[:, None] / (size - 1) + 1e-300
            variance = spread + noise**2
            if (widening := self._widening(output, error, variance, spread)) is not None:
                centre = values.mean(axis=1, keepdims=True)
                values = centre + widening[:, :, None] * (values - centre)
                departures, spread = widening * departures, widening**2 * spread
            total = spread + noise**2
            moves = spread / total * error + (noise / np.sqrt(total) - 1) * departures
            weights = departures / ((size - 1) * spread)
            values = values + moves[:, :, None] * (weights[:, None] @ values)
            if output in self._unseen:  # nothing was known of it, so this observation is all that is
                values[:, :, place] = observed[output] + noise * self._random.standard_normal(size)
                self._unseen = self._unseen - {output}
                error = error * np.nan
            innovations.append(Innovation(output, error[:, 0], variance[:, 0], moves, weights))
        if innovations:
            self._states[0] = prior.as_states(values[:, :, : prior.states])
        return values, innovations

    def _widening(self, output: int, error: np.ndarray, variance: np.ndarray, spread: np.ndarray) -> np.ndarray | None:
        """An ensemble whose errors keep one sign has lost track, and must spread out before it can be corrected."""
        drift = self._drift[:, output, None]
        drift += _DRIFT_WEIGHT * ((error / np.sqrt(variance)).clip(-4, 4) - drift)
        if np.abs(drift).max() < _LOST:
            return None
        return np.where(np.abs(drift) < _LOST, 1.0, np.sqrt(error**2 / spread).clip(1, _MOST_WIDENING))
