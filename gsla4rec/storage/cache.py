"""Local copies of files at URLs, kept by checksum and shared by the processes of one machine."""

import math
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from gsla4rec.common.errors import InputError
from gsla4rec.storage.files import checksum, copy_checked
from gsla4rec.storage.scratch import locked, temporary, temporary_name, temporary_pattern
from gsla4rec.storage.urls import Url

IDLE_DAYS = 3
_PIN = "pin"  # a file that lists the checksums of copies in use


@dataclass(frozen=True)
class Cache:
    """Copies that are not in use are kept for `IDLE_DAYS`, while they fit in `idle_bytes`."""

    home: Path
    idle_bytes: float = math.inf

    def fetch(self, url: Url, expected: str, recheck: bool = False) -> Path | None:
        """A copy under the same name, or None if `url` is missing or has another checksum."""
        if not expected.isalnum():  # it names a folder here, and comes from the store
            return None
        path = self.home / expected / url.name.encode()[-255:].decode(errors="ignore")
        path.parent.mkdir(exist_ok=True)
        os.utime(path.parent)
        with locked(path.parent), temporary(path.with_name(".draft")) as draft:
            if path.exists() and not (recheck and checksum(path) != expected):
                return path
            return draft.replace(path) if copy_checked(url, draft, expected) else None

    @contextmanager
    def keeping(self, checksums: Iterable[str]) -> Iterator[None]:
        """Evict idle copies, and let nobody evict those with these checksums during the block."""
        self.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        pin = temporary_name(self.home / _PIN)
        try:
            with locked(self.home.resolve()):
                pin.write_text("\n".join(checksums), "utf-8")
                self._evict()
            yield
        finally:
            pin.unlink(missing_ok=True)

    def _evict(self) -> None:
        """A process that has mapped an evicted file keeps reading it."""
        in_use, kept, oldest = set(), 0, time.time() - IDLE_DAYS * 86_400
        for pin in self.home.glob(temporary_pattern(_PIN)):
            with suppress(FileNotFoundError):
                in_use |= set(pin.read_text("utf-8").split())
                if pin.stat().st_mtime < oldest:  # a killed process's
                    pin.unlink()
        idle = [folder for folder in self.home.glob("[!.]*/") if folder.name not in in_use]
        for folder in sorted(idle, key=lambda folder: -folder.stat().st_mtime):
            kept += sum(file.stat().st_size for file in folder.iterdir())
            if kept > self.idle_bytes or folder.stat().st_mtime < oldest:
                shutil.rmtree(folder)


def user_copy(url: Url, expected: str) -> Path | None:
    """`Cache.fetch` in the user's cache, which outlives jobs and so is checked on each use."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gsla4rec" / "files"
    try:
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise InputError(
            f"{url} must be copied to {home}: {error.strerror}. Set XDG_CACHE_HOME to a folder "
            "that can be written."
        ) from None
    cache = Cache(home)
    with nullcontext() if (home / expected).exists() else cache.keeping([expected]):
        return cache.fetch(url, expected, recheck=True)
