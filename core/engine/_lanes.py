"""Sixteen numbers that numba computes with at once, as one SIMD value.

Loops over so few numbers spend most of their time on set-up, and LLVM will not vectorise `exp`.
A vector type with arithmetic operators lets the solver be written as if for one number.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

from .._compiled import inlined

WIDTH = 16
type Lanes = Any

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")

    def can_convert_from(self, _context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number) else None


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


@lower_cast(types.Number, _LANES)
def _broadcast(context: Any, builder: Any, source: Any, _target: Any, value: Any) -> Any:
    number = context.cast(builder, value, source, types.float64)
    first = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _elementwise(function: Any, emit: Callable[..., Any], arity: int) -> Any:
    """Teach numba `function` on lanes. Plain numbers among its arguments are broadcast."""

    def signature(*args: Any) -> Any:
        usable = _LANES in args and all(arg == _LANES or isinstance(arg, types.Number) for arg in args)
        return _LANES(*[_LANES] * arity) if usable else None

    # numba reads the arity from the typer's own signature.
    typers = {1: lambda a: signature(a), 2: lambda a, b: signature(a, b), 4: lambda a, b, c, d: signature(a, b, c, d)}
    type_callable(function)(lambda _context: typers[arity])
    lower_builtin(function, *[_LANES] * arity)(lambda _context, builder, _sig, args: emit(builder, *args))
    return function


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), [value])

    return emit


def _new(emit: Callable[..., Any], arity: int) -> Any:
    """An operation that Python has no name for."""
    return _elementwise(lambda *_args: NotImplemented, emit, arity)


def _where(comparison: str) -> Any:
    return _new(lambda builder, a, b, yes, no: builder.select(builder.fcmp_ordered(comparison, a, b), yes, no), 4)


def _on_bits(change: Callable[[Any, Any], Any]) -> Any:
    return _new(lambda builder, x: builder.bitcast(change(builder, builder.bitcast(x, _BITS)), _VECTOR), 1)


_FUSE = ("contract",)
_elementwise(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE), 2)
_elementwise(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE), 2)
_elementwise(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE), 2)
_elementwise(operator.truediv, lambda builder, a, b: builder.fdiv(a, b), 2)
_elementwise(operator.neg, lambda builder, a: builder.fneg(a), 1)
_elementwise(abs, _llvm("fabs"), 1)
sqrt, floor = (_new(_llvm(name), 1) for name in ("sqrt", "floor"))

# if_less(a, b, yes, no) is `yes` where a < b. A NaN in the comparison gives `no`.
if_less, if_equal = _where("<"), _where("==")

_TWO_52 = 2.0**52
_shift_to_exponent = _on_bits(lambda builder, bits: builder.shl(bits, _BITS(52)))
_exponent_plus_two_52 = _on_bits(lambda builder, bits: builder.or_(builder.lshr(bits, _BITS(52)), _BITS(0x433 << 52)))
_mantissa = _on_bits(lambda builder, bits: builder.or_(builder.and_(bits, _BITS(2**52 - 1)), _BITS(0x3FF << 52)))


def _row_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [args[1]])


@intrinsic
def load(_typing: Any, array: Any, row: Any) -> Any:
    """Row `row` of a C-ordered array whose last axis is the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, args), align=8)

    return _LANES(array, numba.intp), emit


@intrinsic
def store(_typing: Any, array: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _row_pointer(context, builder, signature, args), align=8)

    return types.none(array, numba.intp, _LANES), emit


@intrinsic
def broadcast(_typing: Any, number: Any) -> Any:
    return _LANES(_LANES), lambda _context, _builder, _signature, args: args[0]


@intrinsic
def largest(_typing: Any, value: Any) -> Any:
    """The largest of lanes that hold no NaN."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        vector, width = args[0], WIDTH
        while width > 1:
            width //= 2
            halves = ir.VectorType(ir.IntType(32), width)
            low, high = (
                builder.shuffle_vector(vector, vector, halves(list(range(first, first + width))))
                for first in (0, width)
            )
            vector = builder.select(builder.fcmp_ordered("<", low, high), high, low)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return numba.float64(_LANES), emit


@inlined
def maximum(a: Lanes, b: Lanes) -> Lanes:
    """The larger of each pair; `b` if either is NaN."""
    return if_less(b, a, a, b)


@inlined
def minimum(a: Lanes, b: Lanes) -> Lanes:
    """The smaller of each pair; `b` if either is NaN."""
    return if_less(a, b, a, b)


_LN2_HIGH, _LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(14)])
_ATANH_SERIES = np.array([2 / (2 * power + 1) for power in range(10)])
_SINE_SERIES = np.array([(-1) ** power / math.factorial(2 * power + 1) for power in range(12)])
_PI_HIGH, _PI_LOW = 3.1415926218032836914, 3.178650954705639338e-8


@inlined
def _polynomial(coefficients: np.ndarray, x: Lanes) -> Lanes:
    """Horner's rule on pairs of terms, which halves the chain of dependent operations."""
    square = x * x
    total = coefficients[-2] + coefficients[-1] * x
    for power in range(len(coefficients) - 4, -1, -2):
        total = total * square + (coefficients[power] + coefficients[power + 1] * x)
    return total


@inlined
def exp(x: Lanes) -> Lanes:
    """exp(x) = 2**k * exp(r), with k whole and |r| at most ln(2)/2."""
    shifted = x * (1 / math.log(2.0)) + (_TWO_52 + 1023)  # rounds; the low bits now hold k + 1023
    k = shifted - (_TWO_52 + 1023)
    result = _polynomial(_EXP_SERIES, x - k * _LN2_HIGH - k * _LN2_LOW) * _shift_to_exponent(shifted)
    return if_less(x, -708.0, 0.0, if_less(709.0, x, math.inf, result))


@inlined
def log(x: Lanes) -> Lanes:
    """log(x) = k*ln(2) + 2*atanh((m - 1)/(m + 1)), with x = m * 2**k and m near 1."""
    m, k = _mantissa(x), _exponent_plus_two_52(x) - (_TWO_52 + 1023)
    k = if_less(math.sqrt(2.0), m, k + 1.0, k)
    m = if_less(math.sqrt(2.0), m, m * 0.5, m)
    s = (m - 1.0) / (m + 1.0)
    result = k * math.log(2.0) + s * _polynomial(_ATANH_SERIES, s * s)
    return if_less(0.0, x, if_less(x, math.inf, result, x), if_equal(x, 0.0, -math.inf, math.nan))


@inlined
def sine(x: Lanes, half_turns: float) -> Lanes:
    """sin(x + half_turns*pi) = (-1)**k * sin(r), with k whole and |r| at most pi/2."""
    k = floor(x * (1 / math.pi) + (half_turns + 0.5))
    r = x - (k - half_turns) * _PI_HIGH - (k - half_turns) * _PI_LOW
    result = r * _polynomial(_SINE_SERIES, r * r)
    return if_equal(floor(k * 0.5), k * 0.5, result, -result)
