"""The CPUs and memory that this process may use, by its affinity and its container's cgroups."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")

_MEMORY_SHARE = 0.75  # the rest is for the interpreter and its libraries
_UNLIMITED = 2**60  # version 1 of cgroups writes a number near 2**63


def available_cpus() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([cpus or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def default_memory_limit() -> int | None:
    """Bytes, or None outside a container that limits memory."""
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return int(min(limits)[0] * _MEMORY_SHARE) if limits else None


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in `files`, for each cgroup from this process's own upwards that sets a limit.

    Version 1 of cgroups has a tree for each `controller`, and version 2 has one with no name.
    """
    own = PurePosixPath()
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = PurePosixPath(path.lstrip("/"))
    for group in (own, *own.parents):
        with suppress(OSError, ValueError):  # no such file, or the word max
            text = " ".join((CGROUPS / controller / group / name).read_text() for name in files)
            numbers = list(map(int, text.split()))
            if numbers and 0 < numbers[0] < _UNLIMITED:
                yield numbers
