"""How much of an ensemble's spread comes from each source."""

import numpy as np

from ._population import CHANCE, DRIVERS, INITIAL, PARAMETERS, STRUCTURE, Seeds
from ._sampler import Sampler

NOISE = "noise"
_REPORTED = (STRUCTURE, PARAMETERS, INITIAL, DRIVERS, CHANCE, NOISE)
_MAX_VALUE = 1e150  # whose square is finite


def variances_by_source(sampler: Sampler, size: int, seed: int, noise: bool) -> dict[str, np.ndarray]:
    """By (row, variable).

    Structure has the variance among the models' means. The rest is shared out by total effects (Jansen 1999): how much
    a member changes when one source alone is drawn again. A member that fails has no variance, and is left out.
    """
    plan, width = sampler.plan, len(sampler.variables)
    base = sampler.chunk(size, Seeds(seed))
    sources = [
        name for name in (PARAMETERS, INITIAL, DRIVERS) if name in plan.vary and (name != DRIVERS or plan.drivers)
    ]
    runs = {name: sampler.chunk(size, Seeds(seed, 0, name)).runs.values[:, :, :width] for name in (*sources, CHANCE)}
    values = base.runs.values[:, :, :width]
    noisy = sampler.chunk(size, Seeds(seed), True).runs.values[:, :, :width] if noise else values
    bounded = np.all([np.abs(own) < _MAX_VALUE for own in (values, *runs.values())], axis=0)
    sound = ~base.runs.failed & (bounded == bounded.any(axis=0)).all(axis=(1, 2))
    if not sound.any():
        return dict.fromkeys(_REPORTED, np.full(values.shape[1:], np.nan))
    values, models = values[sound], base.models[sound]
    means = np.zeros_like(values)
    for number in np.unique(models):
        means[models == number] = values[models == number].mean(axis=0)
    effects = {name: ((own[sound] - values) ** 2).mean(axis=0) for name, own in runs.items()}
    # Members share their solver's steps, so each feels a trace of any change.
    effects = {name: effect * (effect > 1e-8 * (values**2).mean(axis=0)) for name, effect in effects.items()}
    within, total = ((values - means) ** 2).mean(axis=0), sum(effects.values())
    shares = {name: within * effect / np.where(total > 0, total, 1.0) for name, effect in effects.items()}
    found = {
        STRUCTURE: means.var(axis=0) * (len(sampler.models) > 1),
        **shares,
        NOISE: ((noisy[sound] - values) ** 2).mean(axis=0),
    }
    zero = np.zeros_like(within)
    return {name: found.get(name, zero) for name in _REPORTED}
