"""Leases, which stand in for locks at a URL: a store has no lock that dies with its process.

A lease is a small file that its owner keeps renewing, so a killed owner's soon lapses. A process
takes its lease first and then looks for others, so of two that start together one sees the other.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.storage.requests import request
from gsla4rec.storage.urls import Url

LEASES = ".leases"
TERM = 300.0  # seconds. Renewals and differences between clocks must fit in it
POLL_SECONDS = 2.0
SHARED, EXCLUSIVE = "job", "prune"  # the roles of writers. A reader's role is the file it pins


class Lease:
    def __init__(self, folder: Url, role: str) -> None:
        self.folder, self.file = folder, folder / LEASES / f"{role}.{os.urandom(16).hex()}"
        self._released, self._writing = threading.Event(), threading.Lock()
        self._renew()
        threading.Thread(target=self._keep, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        self._released.set()
        with self._writing, suppress(OSError, InputError):  # it lapses anyway
            request(self.file, lambda store, path: store.rm_file(path), patient=False)

    def others(self) -> list[str]:
        return live_roles(self.folder, but=self.file)

    def _renew(self) -> None:
        with self._writing:
            if not self._released.is_set():
                self.file.write_bytes(str(time.time() + TERM).encode())

    def _keep(self) -> None:
        while not self._released.wait(TERM / 5):
            with suppress(OSError, InputError):  # the owner's own calls will report it
                self._renew()


def live_roles(folder: Url, but: Url | None = None) -> list[str]:
    """The role of each lease in `folder`. Those that have lapsed are deleted."""
    roles = []
    for file in (folder / LEASES).files():
        if file != but and not file.name.startswith("."):  # which is still being written
            with suppress(FileNotFoundError):  # released just now
                if float(file.read_bytes()) > time.time():
                    roles.append(file.name.partition(".")[0])
                else:
                    file.unlink()
    return roles


@dataclass(frozen=True)
class Lock:
    """The right to write in a folder, which other writers may share if it is in a store."""

    shared: Lease | None = None

    @contextmanager
    def try_exclusive(self) -> Iterator[bool]:
        """Keep new writers out during the block, and yield whether no other is at work."""
        if self.shared is None:
            yield True
            return
        with Lease(self.shared.folder, EXCLUSIVE):
            yield SHARED not in self.shared.others()


@contextmanager
def shared_lease(folder: Url) -> Iterator[Lock]:
    """Writers overlap, so that a rerun need not wait for a killed job's lease to lapse."""
    with Lease(folder, SHARED) as lease:
        if EXCLUSIVE in lease.others():
            log.warning("%s is being pruned. Waiting for that to finish.", folder)
            while EXCLUSIVE in lease.others():
                time.sleep(POLL_SECONDS)
        yield Lock(lease)


@contextmanager
def exclusive_lease(folder: Url) -> Iterator[Lock]:
    """Other writers go first, so the lease is given up for as long as one is at work."""
    is_waiting = False
    while SHARED in (lease := Lease(folder, EXCLUSIVE)).others():
        lease.release()
        if not is_waiting:
            log.warning("A job is working in %s, or was killed lately. Waiting for it.", folder)
        is_waiting = True
        time.sleep(POLL_SECONDS)
    with lease:
        yield Lock()
