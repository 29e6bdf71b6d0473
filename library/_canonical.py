"""A key that two structures share if they are the same but for algebra and their parameters' names.

Formulas are multiplied out into sums of products, and parameters are numbered in an order that
does not depend on their names. Equal keys prove sameness; a rare sameness may go unseen.
"""

import hashlib
from collections.abc import Mapping
from functools import lru_cache, reduce

from ..core._expression import EXTREMA, Call, Expr
from ..core._structure import Structure

# A sum of coefficient * product; each product is of factors to whole powers. A factor is a name,
# or an operation on such sums.
type Product = frozenset[tuple[Factor, int]]
type Sum = frozenset[tuple[Product, float]]
type Factor = str | tuple[str, tuple[Sum, ...]]
# Text in which each parameter appears as its range, and those parameters in order.
type Spelling = tuple[str, tuple[str, ...]]

_MOST_TERMS = 64  # beyond this a product is left unexpanded
_ONE: Product = frozenset()


def canonical_key(structure: Structure) -> str:
    formulas = {**structure.balances, **structure.observations}
    formulas = structure.flattened(formulas) if structure.can_flatten else {**formulas, **structure.flows}
    ranges = {name: f"<{low!r},{high!r}>" for name, (low, high) in structure.parameters.items()}
    speller = _Speller(ranges)
    text, _ = _sealed(
        _joined("", [_joined(repr(n), [speller.total(_expanded(formulas[n]))]) for n in sorted(formulas)])
    )
    return f"{text}{sorted(structure.initial.items())}{sorted(structure.hidden)}"


def _single(factor: Factor, power: int = 1) -> Sum:
    return frozenset({(frozenset({(factor, power)}), 1.0)})


@lru_cache(maxsize=2048)
def _expanded(expr: Expr) -> Sum:
    if isinstance(expr, str):
        return _single(expr)
    if not isinstance(expr, Call):
        return frozenset({(_ONE, expr)} if expr else ())
    op, args = expr
    parts = [_expanded(arg) for arg in args]
    if op == "+":
        return _collected([term for part in parts for term in part])
    if op == "-":
        return frozenset((product, -coefficient) for product, coefficient in parts[0])
    if op == "/":
        return _times(parts[0], _power(parts[1], -1))
    if op == "**" and isinstance(args[1], float) and args[1].is_integer() and 0 < abs(args[1]) <= 8:
        return _power(parts[0], int(args[1]))
    return reduce(_times, parts) if op == "*" else _single((op, tuple(parts)))


def _collected(terms: list[tuple[Product, float]]) -> Sum:
    totals: dict[Product, float] = {}
    for product, coefficient in terms:
        totals[product] = totals.get(product, 0.0) + coefficient
    return frozenset(term for term in totals.items() if term[1])


def _times(left: Sum, right: Sum) -> Sum:
    if len(left) * len(right) > _MOST_TERMS:
        left, right = _single(("()", (left,))), _single(("()", (right,)))
    terms = []
    for first, a in left:
        for second, b in right:
            powers = dict(first)
            for factor, power in second:
                powers[factor] = powers.get(factor, 0) + power
            terms.append((frozenset(pair for pair in powers.items() if pair[1]), a * b))
    return _collected(terms)


def _power(base: Sum, exponent: int) -> Sum:
    if len(base) == 1 and 1e-30 < abs(next(iter(base))[1]) < 1e30:
        ((product, coefficient),) = base
        return frozenset({(frozenset((f, power * exponent) for f, power in product), coefficient**exponent)})
    if exponent < 0:
        return _single(("()", (base,)), exponent)
    return reduce(_times, [base] * exponent)


class _Speller:
    def __init__(self, ranges: Mapping[str, str]) -> None:
        self._ranges = ranges
        self._operations: dict[Factor, Spelling] = {}  # multiplying out repeats each many times

    def total(self, total: Sum) -> Spelling:
        terms = [_joined(f"{c!r}*", sorted(self._factor(*pair) for pair in product)) for product, c in total]
        return _joined("+", sorted(terms))

    def _factor(self, base: Factor, power: int) -> Spelling:
        if isinstance(base, str):
            return (f"{self._ranges[base]}^{power}", (base,)) if base in self._ranges else (f"{base!r}^{power}", ())
        if base not in self._operations:
            args = [self.total(arg) for arg in base[1]]
            self._operations[base] = _sealed(_joined(base[0], sorted(args) if base[0] in EXTREMA else args))
        return _joined(f"^{power}", [self._operations[base]])


def _sealed(spelling: Spelling) -> Spelling:
    """A digest of the text and of where its parameters recur, with each parameter listed once."""
    text, parameters = spelling
    order: dict[str, int] = {}
    pattern = [order.setdefault(parameter, len(order)) for parameter in parameters]
    return hashlib.blake2b(f"{text}{pattern}".encode(), digest_size=16).hexdigest(), tuple(order)


def _joined(opening: str, members: list[Spelling]) -> Spelling:
    return f"{opening}({','.join([text for text, _ in members])})", sum([names for _, names in members], ())
