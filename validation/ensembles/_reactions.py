"""The births, deaths and transfers that a model's balances stand for."""

import dataclasses
from itertools import product

import numpy as np

from ...core._expression import Call, Expr, combine, factors_of, quotient
from ...core._structure import Structure

MAX_EVENTS = 500


def as_events(structure: Structure) -> tuple[Structure, np.ndarray]:
    """A structure whose observations are the rates of events, and their effects by (event, state).

    Products of sums are multiplied out, so r*N*(1 - N/K) is births and deaths. A term that one state loses and
    another gains is a single event.
    """
    if structure.delayed:
        raise ValueError("Demographic noise needs rates that depend on the present, so the model cannot have a `lag`.")
    rates: list[Expr] = []
    effects: list[np.ndarray] = []
    keys: list[object] = []
    for place, balance in enumerate(structure.flattened(structure.balances).values()):
        for above, below in _terms(balance):
            sign, above = (-1.0) ** above.count(-1.0), [factor for factor in above if factor != -1.0]
            key = sorted(map(repr, above)), sorted(map(repr, below))
            unmatched = (
                k for k, effect in enumerate(effects) if keys[k] == key and effect.sum() == -sign and not effect[place]
            )
            if (event := next(unmatched, len(rates))) == len(rates):
                # Times 1, so that no rate shares its row of the tape with a state.
                rates.append(Call("*", (quotient(above, below), 1.0)))
                effects.append(np.zeros(len(structure.balances)))
                keys.append(key)
            effects[event][place] = sign
    observations = {f"event {k}": rate for k, rate in enumerate(rates)}
    return dataclasses.replace(structure, observations=observations), np.reshape(effects, (-1, len(structure.balances)))


def _terms(expr: Expr) -> list[tuple[list[Expr], list[Expr]]]:
    """Each with its factors above and below the line."""
    if isinstance(expr, Call) and expr.op == "+":
        return [term for arg in expr.args for term in _terms(arg)]
    above, below = factors_of(expr)
    choices = [
        _terms(factor) if isinstance(factor, Call) and factor.op == "+" else [_signed(factor)] for factor in above
    ]
    if np.prod([len(terms) for terms in choices], dtype=float) > MAX_EVENTS:
        raise ValueError(f"Multiplied out, a balance has over {MAX_EVENTS} terms, too many for demographic noise.")
    return [
        ([f for own, _ in chosen for f in own], [*below, *(f for _, own in chosen for f in own)])
        for chosen in product(*choices)
        if combine("*", [f for own, _ in chosen for f in own]) != 0.0
    ]


def _signed(factor: Expr) -> tuple[list[Expr], list[Expr]]:
    negative = isinstance(factor, float) and factor < 0 and factor != -1.0
    return ([-1.0, -factor] if isinstance(factor, float) and negative else [factor] if factor != 1.0 else []), []
