"""How kernels are compiled.

A kernel calls only kernels of its own file, since numba's cache misses changes in other files.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic


def kernel(function: Callable[..., Any]) -> Any:
    """Compile without the GIL, so that a thread pool runs partitions side by side."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # neither the install folder nor the user's cache is writable
        compiled.enable_caching()
    return compiled


def uncounted_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, so that handing arrays to a step counts no references."""
    compiled = kernel(function)
    compiled.targetoptions["_nrt"] = False
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """A step of a kernel, merged into its caller so that passing arrays costs nothing."""
    return numba.njit(function, inline="always")


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start loading `array[at]` into the cache. It changes no result, wherever `at` points."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address, flag = builder.gep(data, [arguments[1]]), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, flag(0), flag(3), flag(1)])  # to read, to keep, and data

    return numba.void(array, at), generate
