"""A transfer function read as stores in parallel, in series, or with feedback."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ._conversion import Chain, NoSuchReading

INPUT, OUTPUT, LOST = -1, -2, -3
_COMPLEX = 1e-3  # of a pole's size; less is the rounding of a repeated real pole


class Network(NamedTuple):
    """Linear stores. The input enters at `gain` times its size, and all that reaches the output is summed.

    Where there is an integrator, the output is the contents of stores instead, as with carbon in the air.
    """

    gain: float
    splits: Mapping[int, float]  # the share of the input that goes to each store, or straight to OUTPUT
    rates: Mapping[tuple[int, int], float]  # of the flow from a store to another, to OUTPUT or to LOST
    size: int
    held: tuple[int, ...] = ()  # the stores whose contents are part of the output

    def quantities(self) -> dict[tuple[str, str], float]:
        """Each store's residence time, and the share of its source's outflow that each flow takes."""
        table: dict[tuple[str, str], float] = {}
        with np.errstate(all="ignore"):
            totals = [np.sum([r for (source, _), r in self.rates.items() if source == k]) for k in range(self.size)]
            table |= {(node_name(k), "residence_time"): float(1 / np.float64(total)) for k, total in enumerate(totals)}
            table |= {(flow_name(INPUT, k), "share"): share for k, share in self.splits.items()}
            for (source, target), rate in self.rates.items():
                table[flow_name(source, target), "rate"] = rate
                table[flow_name(source, target), "share"] = float(rate / totals[source])
        return table


def node_name(node: int) -> str:
    return {INPUT: "input", OUTPUT: "output", LOST: "lost"}.get(node, f"store{node + 1}")


def flow_name(source: int, target: int) -> str:
    return f"{node_name(source)} -> {node_name(target)}"


def parallel(chain: Chain) -> Network:
    """Each store takes a share of the input. An integrator's takes its share for good."""
    rates = _real(chain)
    gaps = rates[:, None] - rates
    if (np.abs(gaps) <= _COMPLEX * np.abs(rates)).sum() > len(rates):
        raise NoSuchReading("it has a repeated pole")
    np.fill_diagonal(gaps, 1)
    residues = np.triu(chain.weights.real / np.cumprod(gaps, axis=1)).sum(axis=1)
    held = () if rates[-1] else tuple(range(len(rates)))
    flows = {(k, LOST if held else OUTPUT): -rate for k, rate in enumerate(rates.tolist()) if rate}
    return _network(dict(enumerate((residues if held else residues / -rates).tolist())), chain, flows, held)


def serial(chain: Chain) -> Network:
    """Each store drains into the next, fastest first, and part of its outflow may skip the rest."""
    rates = -_real(chain)
    if not rates[-1]:
        raise NoSuchReading("its integrator has no outflow to pass on")
    taps = chain.weights.real / np.cumprod(rates)
    taps[np.abs(taps) < 1e-9 * np.abs(taps).max()] = 0
    entering = np.cumsum(taps[::-1])[::-1]
    flows: dict[tuple[int, int], float] = {}
    for k, rate in enumerate(rates.tolist()):
        skipping = float(taps[k] / _nonzero(entering[k]))
        flows |= {(k, k + 1): rate * (1 - skipping)} if k + 1 < len(rates) else {}
        flows |= {(k, OUTPUT): rate * skipping} if skipping else {}
    return _network({0: float(entering[0])}, chain, flows)


def feedback(chain: Chain) -> Network:
    """The first store takes the input and gives the output; each exchanges with the next (a continued fraction)."""
    n = len(chain.rates)
    if n < 2:
        raise NoSuchReading("one store has nothing to exchange with")
    # Lanczos's recurrence on the chain's own matrix, from its input and its output.
    matrix = np.diag(chain.rates) + np.eye(n, k=-1)
    right, left, entry = np.eye(1, n)[0] + 0j, chain.weights, chain.weights[0].real
    before, norm, leaving, loops = (0 * right, 0 * left), 1.0, [], []
    for _ in range(n):
        product = (left @ right).real
        if not abs(product) > 1e-12 * np.abs(left) @ np.abs(right):
            raise NoSuchReading("its response starts too gently for the input to feed the output's own store")
        leaving.append(-(left @ matrix @ right).real / product)
        loops.append(product / norm)
        turned = matrix @ right + leaving[-1] * right, left @ matrix + leaving[-1] * left
        (right, left), before = (new - loops[-1] * old for new, old in zip(turned, before, strict=True)), (right, left)
        norm = product
    flows, onward = {}, 0.0
    for k in range(n - 1, 0, -1):
        flows[k, k - 1] = back = _nonzero(leaving[k] - onward)
        flows[k - 1, k] = onward = loops[k] / back
    flows = dict(sorted(flows.items()))
    if not chain.rates[-1]:
        return _network({0: entry}, chain, flows, (0,))
    outflow = _nonzero(leaving[0] - onward)
    return _network({0: entry / outflow}, chain, {(0, OUTPUT): outflow} | flows)


def _network(
    inflows: Mapping[int, float], chain: Chain, flows: Mapping[tuple[int, int], float], held: tuple[int, ...] = ()
) -> Network:
    inflows = {**inflows, **({OUTPUT: chain.direct} if chain.direct else {})}
    gain = _nonzero(sum(inflows.values()))
    return Network(gain, {k: part / gain for k, part in inflows.items()}, flows, len(chain.rates), held)


READINGS: Mapping[str, Callable[[Chain], Network]] = {"parallel": parallel, "serial": serial, "feedback": feedback}


def _real(chain: Chain) -> np.ndarray:
    if not len(chain.rates):
        raise NoSuchReading("it has no poles")
    if (np.abs(chain.rates.imag) > _COMPLEX * np.abs(chain.rates)).any():
        raise NoSuchReading("it has complex poles, and such stores cannot oscillate")
    return chain.rates.real


def _nonzero(value: float) -> float:
    if not value:
        raise NoSuchReading("one of its flows would be infinite")
    return float(value)
