"""Threads, memory and scratch space. None of them changes a result or a key."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from gsla4rec.common.errors import InputError
from gsla4rec.settings.limits import available_cpus, default_memory_limit

TASK_MEMORY = 500_000_000  # what one task needs, since partitions are cut to a fixed size

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([KMGT]?)(I?)B?")


@dataclass(frozen=True)
class Resources:
    """What a job, or one of its tasks, may use."""

    threads: int
    memory_limit: int | None = None  # bytes
    scratch: Path | None = None

    @classmethod
    def of(
        cls,
        threads: int | None = None,
        memory_limit: str | None = None,
        scratch: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Resources as a user states them. What is left open follows this process's limits."""
        if threads is not None and threads < 1:
            raise InputError(f"--threads must be at least 1, not {threads}.")
        if scratch is not None and not Path(scratch).is_dir():
            raise InputError(f"The scratch folder {scratch} does not exist. Create it first.")
        return cls(
            int(threads or available_cpus()),
            default_memory_limit() if memory_limit is None else _to_bytes(memory_limit),
            None if scratch is None else Path(scratch),
        )

    @property
    def workers(self) -> int:
        """How many tasks may run at once."""
        if self.memory_limit is None:
            return self.threads
        return max(1, min(self.threads, self.memory_limit // TASK_MEMORY))

    def shared_by(self, tasks: int) -> Self:
        """The share of each task, when `tasks` of them are waiting."""
        running = max(1, min(tasks, self.workers))
        memory_limit = self.memory_limit and self.memory_limit // running
        return replace(self, threads=self.threads // running, memory_limit=memory_limit)


def _to_bytes(size: str) -> int:
    match = _SIZE.fullmatch(str(size).strip().upper())
    if not match or not match[2] or not float(match[1]):
        raise InputError(f"--memory-limit must be a size such as 2GB or 800MiB, not '{size}'.")
    number, prefix, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** ("KMGT".index(prefix) + 1))
