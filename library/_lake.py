"""The space of lake models, from the role that each column plays.

Every transfer is one flow in the balances of its source and its sinks. The pools of biomass may differ in
their units, and all hold each nutrient in one ratio. So for a nutrient N and pools X, the total
N + q_N * sum(u_X * X) changes only by the flows that cross the lake's boundary.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core._formula import quoted
from ..core._messages import as_names, listing, suggestion
from ..core._records import Record, check_column, column_names, experiments_in, numbers_in, time_index
from ..core._seasons import year_length
from ..core._task import as_table
from ._draft import Draft, call
lazy from ._space import Space

_SEVERAL = ("phytoplankton", "zooplankton", "nutrients")
_SINGLE = ("detritus", "sediment", "temperature", "light", "flow")
_POOLS = (*_SEVERAL, "detritus", "sediment")
_USUAL_TEMPERATURE = 20.0


def lake_space(roles: Mapping[str, Any], record: Record | None, states: Sequence[str]) -> Space:
    given = as_table("roles", roles)
    loads = as_table("loads", given.pop("loads", None))
    cast = _cast(given, loads, states)
    named = [*(name for names in cast.values() for name in names), *loads.values()]
    columns = named if record is None else column_names(record)
    states = list(dict.fromkeys([*cast["phytoplankton"], *states]))
    for name in named:
        if name not in states or name in cast["phytoplankton"]:
            check_column(name, columns)
    return _Lake(cast, loads, states, [name for name in states if name not in columns], record).space()


def _cast(given: Mapping[str, Any], loads: Mapping[str, str], states: Sequence[str]) -> dict[str, tuple[str, ...]]:
    known = (*_SEVERAL, *_SINGLE)
    for role in given:
        if role not in known:
            raise ValueError(f"A lake has no role {role!r}. {suggestion(role, [*known, 'loads'])}")
    cast = {role: as_names(given.get(role)) for role in known}
    if not cast["phytoplankton"]:
        raise ValueError("Say which column is the phytoplankton, as in roles={'phytoplankton': 'chl'}.")
    for role in _SINGLE:
        if len(cast[role]) > 1:
            raise ValueError(f"The role {role!r} takes one column, not {listing(cast[role])}.")
    names = [name for own in cast.values() for name in own]
    if twice := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
        raise ValueError(f"{listing(twice)} cannot have two roles.")
    pools = [name for role in _POOLS for name in cast[role]]
    for name in states:
        if name not in pools:
            raise ValueError(
                f"`states` names {name!r}, whose role is not one of {listing(_POOLS)}. {suggestion(name, pools)}"
            )
    for name in loads:
        if name not in cast["nutrients"] or name not in states:
            raise ValueError(f"`loads` maps a nutrient in `states` to the column of its load, and {name!r} is none.")
    return cast


class _Lake:
    def __init__(
        self,
        cast: Mapping[str, Sequence[str]],
        loads: Mapping[str, str],
        states: Sequence[str],
        hidden: Sequence[str],
        record: Record | None,
    ) -> None:
        self._cast, self._loads, self._states = cast, loads, states
        self._draft = Draft("lake", states, [*(name for names in cast.values() for name in names), *loads.values()])
        self._draft.hidden += hidden
        self._modelled = {role: [name for name in cast[role] if name in states] for role in _POOLS}
        self._ratios = dict.fromkeys([cast["phytoplankton"][0], *hidden], "")
        frames = [] if record is None else experiments_in(record)
        self._year = year_length(time_index(frames[0])) if frames else None
        # Rates are quoted at the lake's mean temperature, which suits any scale of degrees.
        self._temperature = [f"{quoted(name)}, {_mean(frames, name):.3g}" for name in cast["temperature"]]

    def space(self) -> Space:
        modelled = self._modelled
        for name in modelled["phytoplankton"]:
            self._grow(name)
        for name in self._cast["zooplankton"]:
            self._graze(name)
        for name in (*modelled["phytoplankton"], *modelled["zooplankton"]):
            self._lose(name)
        for name in (*self._cast["detritus"], *self._cast["sediment"]):
            if name in self._states or modelled["nutrients"]:
                self._move("mineralised", name, self._warmed(call("mineralisation", [name])), [])
        # With no pool to receive anything, settling could not be told from mortality.
        if any(modelled[role] for role in ("nutrients", "detritus", "sediment")):
            for name in (*modelled["phytoplankton"], *modelled["detritus"]):
                self._move("settled", name, f"maybe({call('settling', [name])})", modelled["sediment"] or None)
        self._exchange_with_outside()
        return self._draft.space("")

    def _grow(self, name: str) -> None:
        cast, factors = self._cast, [call("production", [name])]
        factors += [f"maybe(temperature({args}))" for args in self._temperature]
        factors += [f"maybe({call('light', [light])})" for light in cast["light"]]
        if not cast["light"] and self._year:
            factors.append(f"maybe(season({self._year!r}))")
        factors.append(f"maybe({call('shading', [name])})")
        nutrients, consumed = cast["nutrients"], bool(self._modelled["nutrients"])
        if len(nutrients) > 1:
            factors.append(f"{'' if consumed else 'any_'}limitation([{', '.join(map(quoted, nutrients))}])")
        elif nutrients:
            factors.append(call("nutrient", nutrients) if consumed else f"maybe({call('nutrient', nutrients)})")
        flow = self._flow("growth", name, " * ".join(factors), "phytoplankton")
        self._draft.terms[name] += [f"+ {flow}", "+ maybe(seeding())"]
        self._to_nutrients("-", [self._ratio(name), flow])

    def _graze(self, grazer: str) -> None:
        foods = [*self._modelled["phytoplankton"], *self._modelled["detritus"]]
        liked = [quoted(foods[0]), *(f"{self._draft.parameter(f'w_{food}')}*{quoted(food)}" for food in foods[1:])]
        formula = self._warmed(f"grazing({quoted(grazer)}, [{', '.join(liked)}])")
        rate = self._flow("cleared", grazer, formula if grazer in self._states else f"maybe({formula})", "zooplankton")
        for food, amount in zip(foods, liked, strict=True):
            self._draft.terms[food].append(f"- {rate}*{amount}")
        if grazer in self._states:
            meal = " + ".join(_product([self._ratio(food), amount]) for food, amount in zip(foods, liked, strict=True))
            eaten = self._flow("eaten", grazer, f"{rate}*({meal})", "zooplankton")
            kept = self._draft.parameter("e", [0, 1])
            self._deliver([kept, eaten], [grazer])
            self._deliver([f"(1 - {kept})", eaten], self._modelled["detritus"])

    def _lose(self, name: str) -> None:
        stem, process = (
            ("respired", "respiration") if name in self._cast["phytoplankton"] else ("excreted", "excretion")
        )
        self._move(stem, name, f"maybe({self._warmed(call(process, [name]))})", [])
        self._move(
            "died", name, f"maybe({self._warmed(call('natural_mortality', [name]))})", self._modelled["detritus"]
        )

    def _exchange_with_outside(self) -> None:
        draft, nutrients = self._draft, self._modelled["nutrients"]
        suspended = [name for name in self._states if name not in self._cast["sediment"]]
        for flow in self._cast["flow"]:
            rate = self._flow("flushed", flow, call("river_outflow", [flow]), "flow")
            for name in suspended:
                draft.terms[name].append(f"- {rate}*{quoted(name)}")
        for name in nutrients:
            source = [self._loads[name]] if name in self._loads else self._cast["flow"]
            formula = call("river_inflow", source) if source else "maybe(seeding())"
            draft.terms[name].append(f"+ {self._flow('loaded', name, formula, 'nutrients')}")
            if not self._cast["sediment"]:
                formula = f"maybe({call('recycling', [name])})"
                draft.terms[name].append(f"+ {self._flow('recycled', name, formula, 'nutrients')}")

    def _warmed(self, formula: str) -> str:
        return " * ".join([formula, *(f"maybe(warming({args}))" for args in self._temperature)])

    def _flow(self, stem: str, name: str, formula: str, role: str | None = None) -> str:
        alone = len(self._cast[role] if role else self._states) == 1
        flow = self._draft.fresh(stem if alone else f"{stem}_{name}")
        self._draft.flows[flow] = formula
        return quoted(flow)

    def _move(self, stem: str, source: str, formula: str, sinks: Sequence[str] | None) -> None:
        """To a pool; with no pool, back to the nutrients; with None, out of the lake."""
        flow = self._flow(stem, source, formula)
        if source in self._states:
            self._draft.terms[source].append(f"- {flow}")
        if sinks or (sinks is not None and self._modelled["nutrients"]):
            self._deliver([self._ratio(source), flow], sinks or [])

    def _deliver(self, biomass: Sequence[str], sinks: Sequence[str]) -> None:
        for sink in sinks:
            ratio = self._ratio(sink)
            self._draft.terms[sink].append(f"+ {_product(biomass)}{ratio and f'/{ratio}'}")
        if not sinks:
            self._to_nutrients("+", biomass)

    def _to_nutrients(self, sign: str, biomass: Sequence[str]) -> None:
        for name in self._modelled["nutrients"]:
            self._draft.terms[name].append(f"{sign} {_product([self._ratio(name), *biomass])}")

    def _ratio(self, name: str) -> str:
        """Of a nutrient to biomass, or of biomass to a pool's own unit. Nothing, where it is 1 by definition."""
        if name not in self._ratios:
            self._ratios[name] = self._draft.parameter(f"{'q' if name in self._cast['nutrients'] else 'u'}_{name}")
        return self._ratios[name]


def _product(factors: Sequence[str]) -> str:
    return "*".join(filter(None, factors))


def _mean(frames: Sequence[pd.DataFrame], name: str) -> float:
    values = np.concatenate([[], *(numbers_in(frame, name) for frame in frames if name in frame)])
    return float(np.nanmean(values)) if np.isfinite(values).any() else _USUAL_TEMPERATURE
