"""The decorators that compile kernels, and two CPU instructions that numba lacks."""

import inspect
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, is_jitted


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile and cache a function that runs without the GIL, so that threads run it at once."""
    # numba's cache misses a change to a callee in another file, and would run the old code after an
    # upgrade. It files a kernel under its name, so those files' checksums go into the name.
    callees = (value.py_func for value in function.__globals__.values() if is_jitted(value))
    files = sorted(set(map(inspect.getfile, callees)) - {inspect.getfile(function)})
    function.__qualname__ += "".join(f"_{zlib.crc32(Path(f).read_bytes()):x}" for f in files)
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # neither the install folder nor the user's cache is writable
        return numba.njit(function, **options)


def borrowing_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and so need not count references to its arrays.

    `_nrt` is private to numba, which has no public way to drop those atomic counts. With them,
    the search takes 2.5 (Globo) to 6 (Tmall) times as long.
    """
    return kernel(function, _nrt=False)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that is compiled into each kernel that calls it."""
    return numba.njit(function, inline="always")


@inlined
def prefetch(array: np.ndarray, at: int) -> None:
    """Start loading `array.flat[at]` into the CPU's cache. `at` may be out of bounds."""
    _prefetch(np.int64(array.ctypes.data) + np.int64(at) * array.itemsize)


@intrinsic
def _prefetch(_: Any, address: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        pointer, flag = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer()), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
        builder.call(hint, [pointer, flag(0), flag(3), flag(1)])  # to read, to keep, and data

    return numba.void(address), generate


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    """The position of the lowest set bit."""
    return word(word), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(0))
