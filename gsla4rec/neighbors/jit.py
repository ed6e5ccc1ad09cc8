"""How kernels are compiled."""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, is_jitted


def kernel(function: Callable[..., Any]) -> Any:
    """Compile without the GIL, so that a thread pool runs partitions side by side."""
    # numba's cache misses a change in another file, so the name that it is cached under shows it.
    steps = (step.py_func for step in function.__globals__.values() if is_jitted(step))
    files = sorted({inspect.getfile(step) for step in steps} - {inspect.getfile(function)})
    function.__qualname__ += "".join(f"_{zlib.crc32(Path(f).read_bytes()):x}" for f in files)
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
