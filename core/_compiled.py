"""How dynsift's numerical kernels are compiled."""

import contextlib
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic

from ._first_use import FIRST_USE
from ._kernel_cache import KernelCache
from ._parallel import check_cancelled, thread_pool, wait_for_result

# numba would compile a kernel a second time for a literal argument.
ZERO, FALSE, TRUE = cast(int, np.int64(0)), cast(bool, np.False_), cast(bool, np.True_)

# Division by zero must give inf, not an exception: a candidate that blows up is only a bad one.
OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}

_OPERATIONS_BETWEEN_POLLS = 3e7  # about 0.1 s, since a poll may wait 5 ms for the GIL


class _InterruptibleDispatcher(CPUDispatcher):
    def __call__(self, *args: Any) -> Any:
        try:
            return super().__call__(*args)
        except SystemError as error:
            # numba runs Python code to box a result, and wraps what a signal handler raises there in SystemErrors.
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None

    def _compile_for_args(self, *args: Any) -> Any:
        """In another thread, because LLVM handles no signal for seconds, and its callbacks discard exceptions."""
        with thread_pool(1) as pool:
            return wait_for_result(pool.submit(super()._compile_for_args, *args))


def entry_point[F: Callable[..., Any]](function: F) -> F:
    """A kernel that Python calls: cached on disk, and run with the GIL released."""
    compiled = numba.njit(function, nogil=True, **OPTIONS)
    compiled.__class__ = _InterruptibleDispatcher
    with contextlib.suppress(RuntimeError):  # no directory is writable, so each process compiles for itself
        compiled._cache = KernelCache(function)
    FIRST_USE.watch(compiled)
    return compiled


def allocating[F: Callable[..., Any]](function: F) -> F:
    """A part of an entry point that makes arrays."""
    return numba.njit(function, no_cpython_wrapper=True, **OPTIONS)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """A part that makes no arrays, and so need not count references to them."""
    # Stated, or numba would inherit `fastmath` from whichever caller it compiles first.
    return numba.njit(function, no_cpython_wrapper=True, _nrt=False, fastmath=False, **OPTIONS)


def summing[F: Callable[..., Any]](function: F) -> F:
    """A kernel whose sums may be reordered, so that they vectorise."""
    return numba.njit(function, no_cpython_wrapper=True, _nrt=False, fastmath={"reassoc", "contract"}, **OPTIONS)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A kernel too small to be worth a call."""
    return numba.njit(function, no_cpython_wrapper=True, _nrt=False, forceinline=True, **OPTIONS)


def merged[F: Callable[..., Any]](function: F) -> F:
    """A part with one caller, written into it. numba would otherwise compile all that it calls once more."""
    return numba.njit(function, inline="always", **OPTIONS)


def fused[F: Callable[..., Any]](function: F) -> F:
    """An inlined kernel whose products and sums may be rounded as one."""
    return numba.njit(function, no_cpython_wrapper=True, _nrt=False, forceinline=True, fastmath={"contract"}, **OPTIONS)


@intrinsic
def on_stack(_context: Any, size: Any) -> Any:
    """A pointer to a constant number of floats. Unlike an array's, they can stay in registers."""

    def generate(context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        # numba's own `alloca_once` would fill them with zeros, which takes minutes to compile.
        with builder.goto_entry_block():
            block = builder.alloca(ir.ArrayType(ir.DoubleType(), size.literal_value))
        return builder.bitcast(block, context.get_value_type(pointer))

    pointer = numba.types.CPointer(numba.float64)
    return (pointer(size), generate) if isinstance(size, numba.types.IntegerLiteral) else None


@intrinsic
def _call_check_cancelled(_context: Any) -> Any:
    """Call `check_cancelled` with the GIL held, and propagate any exception out of the entry point."""

    def generate(context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        failed = cgutils.alloca_once_value(builder, cgutils.true_bit)
        module = python.import_module(context.insert_const_string(builder.module, check_cancelled.__module__))
        with builder.if_then(cgutils.is_not_null(builder, module)):
            result = python.call_method(module, check_cancelled.__name__)
            builder.store(cgutils.is_null(builder, result), failed)
            python.decref(result)
            python.decref(module)
        python.gil_release(gil)
        with cgutils.if_unlikely(builder, builder.load(failed)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return numba.types.none(), generate


@inlined
def poll_interrupt(operation_count: float) -> float:
    """Let Ctrl-C end a long kernel, in any thread: `count = poll_interrupt(count + operations_in_this_iteration)`.

    Python runs signal handlers only between bytecodes. Once `operation_count` is large, this executes some, by calling
    `check_cancelled`, and returns 0. Until then it costs one comparison.
    """
    if operation_count < _OPERATIONS_BETWEEN_POLLS:
        return operation_count
    _call_check_cancelled()
    return 0.0
