"""Says who is at work in a folder at a URL. A store has no lock that dies with its process.

A lease is a small file that its holder keeps renewing, so a killed holder's soon lapses. Whoever
deletes takes a lease and then looks for others. Whoever needs files does the same. So of two that
start together, at least one sees the other.
"""

import os
import threading
import time
from contextlib import suppress
from typing import Self

from gsla4rec.common.errors import InputError
from gsla4rec.storage.requests import request
from gsla4rec.storage.urls import Url

LEASES = ".leases"
TERM = 300.0  # seconds. Renewals and differences between clocks must fit in it


class Lease:
    def __init__(self, folder: Url, role: str) -> None:
        self.file = folder / LEASES / f"{role}.{os.urandom(16).hex()}"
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
        """The role of every other lease in the folder. Those that have lapsed are deleted."""
        roles = []
        for file in self.file.parent.files().keys() - {self.file}:
            with suppress(FileNotFoundError):  # released just now
                if file.name.startswith("."):
                    continue  # still being written
                if float(file.read_bytes()) > time.time():
                    roles.append(file.name.partition(".")[0])
                else:
                    file.unlink()
        return roles

    def _renew(self) -> None:
        with self._writing:
            if not self._released.is_set():
                self.file.write_bytes(str(time.time() + TERM).encode())

    def _keep(self) -> None:
        while not self._released.wait(TERM / 5):
            with suppress(OSError, InputError):  # the holder's own calls will report it
                self._renew()
