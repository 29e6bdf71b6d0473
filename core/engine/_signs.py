"""Whether the equations allow a state to change its sign."""

from collections.abc import Mapping

import numpy as np

from .._numeric import evaluate
from .._structure import Structure
from ._scales import Distribution

# The gain in deviance at which a record overrules an assumed sign: over three standard errors.
SIGN_RELEASE_DEVIANCE = 12.0


def sample_rates_at_zero(
    structure: Structure, state: str, sizes: Mapping[str, float], distributions: Mapping[str, Distribution]
) -> np.ndarray:
    """The state's balance where it is zero, at a sample of plausible parameters, drivers and other states.

    It can become negative only if one of these is, and can never leave zero if all are zero. With delays they are NaN.
    """
    if structure.delayed:
        return np.array([np.nan])
    rng = np.random.default_rng(0)
    values = {name: rng.permutation(distribution.quantiles) for name, distribution in distributions.items()}
    count = len(next(iter(values.values())))
    values |= {name: sizes[name] * rng.lognormal(0, 1, count) for name in structure.balances}
    for name, (low, high) in structure.parameters.items():
        signs = rng.choice([-1.0, 1.0], count) if low < 0 else 1.0
        values[name] = (signs * sizes[name] * rng.lognormal(0, 1, count)).clip(low, high)
    values[state] = np.zeros(count)
    for name, flow in structure.flows.items():
        values[name] = evaluate(flow, values)
    return np.atleast_1d(evaluate(structure.balances[state], values))
