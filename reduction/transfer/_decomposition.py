"""Readings of a transfer function as stores: their numbers, their ODEs, and whether they could be physical."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from ...core._display import Block, Displayed, Table
from ...core._expression import TIME
from ...core._formula import quoted
from ...core._frozen import Values
from ...core._messages import listing
from ...core._ode import Model
from ...core._records import Record
from ...core._samples import interpolated
from ...core._structure import SIGNED
from ...library._space import Space
from ._conversion import Chain, NoSuchReading, chain_of
from ._describing import UNDETERMINED, count_share_digits, with_interval
from ._dynamics import Dynamics
from ._parts import Parts
from ._sampling import laid_out, read_samples
from ._stores import INPUT, OUTPUT, READINGS, Network, node_name
from ._uncertainty import interval

_SLIGHT = 0.05  # a negative share this small is forgiven, if chance could explain it
_ROUNDING = 1e-6


class Decomposition(Displayed):
    """One arrangement of linear stores with exactly the transfer function's response.

    It is `admissible` if no flow is negative; otherwise `reason` says why not. Stores hold the change from
    the operating point.
    """

    def __init__(self, kind: str, parts: Parts, members: Sequence[Chain | None], level: float) -> None:
        self.kind, self._parts = kind, parts
        self._network: Network | None = None
        self.delay, self.support, self.reason = math.nan, math.nan, ""
        try:
            chain = chain_of(parts.dynamics, 0, advance=True)
            self._network, self.delay = READINGS[kind](chain), chain.delay
        except NoSuchReading as error:
            self.reason = f"there is none, as {error}"
            return
        values = _quantities(self._network)
        drawn = np.full((max(len(members), 1), len(values)), np.nan)
        for row, member in zip(drawn, members, strict=False):
            with contextlib.suppress(NoSuchReading):
                if member is not None:
                    found = _quantities(READINGS[kind](member))
                    row[:] = [found.get(key, 0.0) for key in values]
        low, high = interval(drawn, level)
        index = pd.MultiIndex.from_tuples(values, names=["part", "quantity"])
        self._table = pd.DataFrame({"value": list(values.values()), "low": low, "high": high}, index)
        signed = np.array([quantity in ("share", "residence_time") for _, quantity in values])
        if members:
            self.support = float((drawn[:, signed] >= -_ROUNDING).all(axis=1).mean())
        for (part, quantity), (value, _, top) in self._table[signed].iterrows():
            if value < -_ROUNDING and not (quantity == "share" and value > -_SLIGHT and top > 0):
                self.reason = self.reason or f"the {quantity.replace('_', ' ')} of {part} is negative"

    @property
    def admissible(self) -> bool:
        return not self.reason

    @property
    def network(self) -> Network:
        if self._network is None:
            raise ValueError(f"Of {self.kind} readings, {self.reason}.")
        return self._network

    @property
    def table(self) -> pd.DataFrame:
        """The gain, each store's residence time, and each flow's rate and share of its source, with intervals."""
        _ = self.network
        return self._table.copy()

    @property
    def _driver(self) -> str:
        return self._parts.inputs[0] + ("_delayed" if self.delay else "")

    @cached_property
    def model(self) -> Model:
        """The stores as ODEs, made of the `stores` library's processes.

        If there is a `delay`, the driver is the input that much earlier, and has "_delayed" after its name.
        """
        network, parts = self.network, self._parts
        if taken := {self._driver, parts.output} & {TIME, *map(node_name, range(network.size))}:
            raise ValueError(f"The ODEs need the name {listing(taken)} for themselves. Rename that column.")
        change = f"{quoted(self._driver)} - {parts.point[0]!r}" if parts.point[0] else quoted(self._driver)
        terms: dict[int, list[str]] = {node: [] for node in (*range(network.size), OUTPUT)}
        flows, values = {}, {}
        for (source, target), value in [
            *(((INPUT, k), network.gain * s) for k, s in network.splits.items()),
            *network.rates.items(),
        ]:
            name = f"{node_name(source)}_to_{node_name(target)}"
            flows[name] = f"inflow.linear({change})" if source == INPUT else f"outflow.linear({node_name(source)})"
            values[name] = value
            for node, sign in ((source, "-"), (target, "+")):
                terms.get(node, []).append(f"{sign} {name}")
        read = " ".join(
            [repr(parts.level)] * bool(parts.level) + terms.pop(OUTPUT) + [f"+ {node_name(k)}" for k in network.held]
        )
        stores = {node_name(node): " ".join(own) for node, own in terms.items()}
        space = Space(stores, flows=flows, observations={parts.output: read}, hidden=list(stores), libraries=["stores"])
        structure = space.derive({}).structure
        parameters = {path: values[path.partition(".")[0]] for path in structure.parameters}
        ranges = {path: limits if parameters[path] > 0 else SIGNED for path, limits in structure.parameters.items()}
        structure = dataclasses.replace(structure, parameters=ranges)
        return Model.from_structure(structure, parameters, dict.fromkeys(stores, 0.0), parts.reading.interpolation)

    def simulate(self, record: Record) -> pd.DataFrame:
        """`model` run from rest on the delayed input: each store's contents, and the output, at each row's time."""
        parts, model = self._parts, self.model
        samples = read_samples(record, parts.inputs, [parts.output], parts.reading)
        results = np.full((len(samples.index), self.network.size + 1), np.nan)
        for piece, rows in zip(samples.pieces, laid_out(samples, parts.inputs, parts.reading), strict=True):
            knots = rows.times + self.delay
            # The input is at its operating point until just before it first arrives.
            knots, u = np.r_[knots[0] - 1e-9 * np.ptp(knots), knots], np.r_[parts.point[0], rows.u[0]]
            times = np.union1d(rows.times, knots)
            driver = pd.DataFrame({self._driver: interpolated(times, knots, u, model.interpolation)}, times)
            results[samples.positions(piece)] = model.simulate(driver).loc[rows.times[rows.own]]
        return pd.DataFrame(results, samples.index, list(model.structure.variables))

    def plot(self) -> Figure:
        """The block diagram."""
        from ._diagrams import plot_networks

        _ = self.network
        return plot_networks([self], self._parts)

    @property
    def verdict(self) -> str:
        support = "" if math.isnan(self.support) else f"; no flow is negative in {self.support:.0%} of draws"
        if self._network is None:
            return f"{self.kind.capitalize()}: {self.reason}."
        standing = "admissible" if self.admissible else f"not admissible, as {self.reason}"
        return f"{self.kind.capitalize()}: {standing}{support}."

    def _blocks(self) -> list[Block]:
        if self._network is None:
            return [self.verdict]
        header = ["residence time", "share", "rate", "gain"]
        cells: dict[str, dict[str, str]] = {}
        digits = count_share_digits(self._table["value"].xs("share", level="quantity"))
        for (part, quantity), (value, *ends) in self._table.iterrows():
            cells.setdefault(part, {})[quantity.replace("_", " ")] = with_interval(value, ends, digits)
        rows = [[part, *(own.get(name, "") for name in header)] for part, own in cells.items()]
        read = f"The output is the contents of {', '.join(map(node_name, self.network.held))}. " * bool(
            self.network.held
        )
        slow = (-1 / self._parts.dynamics.rates[self._parts.dynamics.rates != 0].real > self._parts.span).any()
        doubt = f"The slowest mode outlasts the record, so what rests on it is {UNDETERMINED}." * bool(slow)
        return [
            self.verdict,
            Table(["", *header], rows, header),
            f"{read}{f'Delay {self.delay:.4g}. ' * bool(self.delay)}{doubt}".strip(),
        ]


class Decompositions(Displayed, Mapping[str, Decomposition]):
    """The "parallel", "serial" and "feedback" readings of one transfer function. No record can tell them apart."""

    def __init__(self, readings: Mapping[str, Decomposition], parts: Parts) -> None:
        self._readings, self._parts = Values(readings), parts

    def __getitem__(self, kind: str) -> Decomposition:
        return self._readings[kind]

    def __iter__(self) -> Iterator[str]:
        return iter(self._readings)

    def __len__(self) -> int:
        return len(self._readings)

    @property
    def admissible(self) -> list[str]:
        return [kind for kind, reading in self.items() if reading.admissible]

    def plot(self) -> Figure:
        """The block diagram of each reading that exists."""
        from ._diagrams import plot_networks

        if not (existing := [reading for reading in self.values() if reading._network]):
            raise ValueError(" ".join(reading.verdict for reading in self.values()))
        return plot_networks(existing, self._parts)

    def _blocks(self) -> list[Block]:
        return [block for reading in self.values() for block in reading._blocks()]


def decompose(parts: Parts, draws: Sequence[Dynamics], level: float) -> Decompositions:
    members: list[Chain | None] = [None] * len(draws)
    for number, draw in enumerate(draws):
        with contextlib.suppress(NoSuchReading):
            members[number] = chain_of(draw, 0, advance=True)
    return Decompositions({kind: Decomposition(kind, parts, members, level) for kind in READINGS}, parts)


def _quantities(network: Network) -> dict[tuple[str, str], float]:
    return {(node_name(INPUT), "gain"): network.gain} | network.quantities()
