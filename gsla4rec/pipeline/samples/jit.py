"""How kernels are compiled.

A kernel calls only kernels of its own file, since numba's cache misses changes in other files.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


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
