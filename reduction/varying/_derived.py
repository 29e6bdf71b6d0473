"""From states to the user's quantities: parameters, slopes, amplitudes, gains and time constants."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..recursive._filtering import Moments
from ..transfer._dynamics import Dynamics
from ._layout import Layout
from ._terms import Terms

TIME_CONSTANT = "time constant"

# A name, the parameters that it follows from, and how, given those by (row, parameter).
_Rule = tuple[str, Sequence[str], Callable[[np.ndarray], np.ndarray]]


def quantities(layout: Layout, states: Moments) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """Their names, and their means and variances by (row, quantity). Errors are carried over by the delta method."""
    terms, names = layout.terms, list(layout.terms.parameters)
    base = terms.coefficients | ({terms.level: layout.plant.level} if layout.plant else {})
    sloping = [k for k, term in enumerate(terms.parameters.values()) if layout.groups[term].order == 2]
    places = [*layout.firsts, *(layout.firsts[k] + 1 for k in sloping)]
    scales = np.concatenate([layout.scales, layout.scales[sloping] * terms.clock.step])
    names += [f"{names[k]} slope" for k in sloping]
    means = [
        states.means[:, k] / scale + base.get(name, 0.0) for name, k, scale in zip(names, places, scales, strict=True)
    ]
    variances = [states.covariances[:, k, k] / scale**2 for k, scale in zip(places, scales, strict=True)]
    for name, sources, rule in rules(terms):
        own = [names.index(source) for source in sources]
        values, chosen = np.column_stack([means[k] for k in own]), [places[k] for k in own]
        known, slopes = ~np.isnan(values).any(axis=1), np.zeros(values.shape)
        values[~known] = 0.0
        with np.errstate(all="ignore"):
            centre = np.where(known, rule(values), np.nan)
            for column, k in enumerate(own):
                # Small and central, since the errors of slow poles' coefficients all but cancel.
                step = 1e-6 * np.sqrt(np.nan_to_num(variances[k]).clip(0)) + 1e-10 * np.abs(values[:, column])
                change = np.outer(step, np.eye(len(own))[column])
                slopes[:, column] = (rule(values + change) - rule(values - change)) / (2 * step * scales[k])
            variances.append(Moments(values, states.covariances[:, chosen][:, :, chosen]).along(slopes)[1])
        names, means = [*names, name], [*means, centre]
    return tuple(names), np.array(means).T, np.array(variances).T


def rules(terms: Terms) -> Iterator[_Rule]:
    for cycle in terms.cycles:
        waves = [name for name, term in terms.parameters.items() if term == cycle]
        yield f"{cycle} amplitude", waves, lambda values: np.linalg.norm(values, axis=1)
    if terms.transfer:
        parts, names = terms.transfer.parts, list(terms.coefficients)
        ends = np.cumsum([parts.dynamics.n, *map(len, parts.dynamics.b)]).tolist()
        poles, sign, dt = names[: ends[0]], 1.0, parts.dynamics.dt
        numerators = {channel: names[a:b] for channel, a, b in zip(parts.channels, ends, ends[1:], strict=False)}
    else:
        poles, sign, dt = list(terms.feedback), -1.0, terms.clock.step
        regressions = terms.regressions if terms.dynamic else {}
        numerators = {u: [name for name, (own, _) in regressions.items() if own == u] for u in terms.inputs}

    def dynamics(values: np.ndarray) -> Dynamics:
        a, b = sign * values[:, : len(poles)], values[:, len(poles) :]
        return Dynamics(a[:, ::-1], (b[:, ::-1],), (0,), dt, float(dt is None))

    def slowest(values: np.ndarray) -> np.ndarray:
        rate = dynamics(values).rates.real.max(axis=1)
        return np.where(rate < 0, -1 / rate, np.nan)

    for name, numerator in numerators.items():
        if numerator:
            yield "gain" + f" of {name}" * (len(numerators) > 1), [*poles, *numerator], lambda v: dynamics(v).gain(0)
    if poles:
        yield TIME_CONSTANT, poles, slowest
