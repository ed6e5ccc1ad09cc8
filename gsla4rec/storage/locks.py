"""Writers lock a folder and readers pin a file: with `flock` on a disk, and with leases at a URL.

A lease is a small file that its owner keeps renewing, so a killed owner's soon lapses. A process
takes its lease first and then looks for others, so of two that start together one sees the other.
"""

import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.storage.requests import request
from gsla4rec.storage.urls import Location, Url

LEASES = ".leases"
TERM = 300.0  # seconds. Renewals and differences between clocks must fit in it
POLL_SECONDS = 2.0
SHARED, EXCLUSIVE = "job", "prune"  # the roles of writers. A reader's role is the file it pins


class Lease(AbstractContextManager["Lease"]):
    def __init__(self, folder: Url, role: str) -> None:
        self.folder, self.file = folder, folder / LEASES / f"{role}.{os.urandom(16).hex()}"
        self._released, self._writing = threading.Event(), threading.Lock()
        self._renew()
        threading.Thread(target=self._keep, daemon=True).start()

    def __exit__(self, *_: object) -> None:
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
def disk_lock(folder: Path, file: str) -> Iterator[None]:
    """Lock the folder or, if one is named, its `file`, which also holds across NFS clients."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        handle = os.open(folder / file, os.O_RDWR | os.O_CREAT if file else 0, 0o666)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Name another folder with --out."
        ) from None
    try:
        if not _try_lock(handle):
            log.warning("Another job is working in %s. Waiting for it to finish.", folder)
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


@contextmanager
def store_lock(folder: Url, file: str, exclusive: bool) -> Iterator[Lock]:
    """Writers overlap unless `exclusive`, so that a rerun need not wait for a lease to lapse."""
    if file:
        (folder / file).write_bytes(b"")
    while exclusive:  # other writers go first, so this lease is given up while it waits
        with Lease(folder, EXCLUSIVE) as lease:
            if SHARED not in lease.others():
                yield Lock()
                return
        _wait(folder, SHARED, "A job is working in %s, or was killed lately. Waiting for it.")
    with Lease(folder, SHARED) as lease:
        _wait(folder, EXCLUSIVE, "%s is being pruned. Waiting for that to finish.")
        yield Lock(lease)


def pin(folder: Location, name: str) -> Callable[[], None]:
    """Mark a file as being read, where that is allowed. The result takes the mark away."""
    stack = ExitStack()
    with suppress(FileNotFoundError, InputError):  # a reader need not be allowed to write
        if isinstance(folder, Url):
            stack.enter_context(Lease(folder, Path(name).stem))
        else:
            fcntl.flock(stack.enter_context((folder / name).open("rb")), fcntl.LOCK_SH)
    return stack.close


def pinned(folder: Location, names: Iterable[str]) -> set[str]:
    """Those of the files that a living process has pinned."""
    if isinstance(folder, Url):
        roles = live_roles(folder)
        return {name for name in names if Path(name).stem in roles}

    def is_pinned(name: str) -> bool:
        with (folder / name).open("r+b") as file:
            return not _try_lock(file.fileno())

    return set(filter(is_pinned, names))


def _wait(folder: Url, role: str, warning: str) -> None:
    """Return once no lease in `folder` has this role."""
    if role in live_roles(folder):
        log.warning(warning, folder)
        while role in live_roles(folder):
            time.sleep(POLL_SECONDS)


def _try_lock(handle: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
