"""One interface to a folder on a disk or in an object store. Files are named relative to it."""

import glob
import math
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Self

from gsla4rec.storage.files import checksum, copy_checked, etag, make_folder, sync
from gsla4rec.storage.locks import Lock, disk_lock, store_lock
from gsla4rec.storage.requests import map_requests
from gsla4rec.storage.scratch import job_scratch, temporary, temporary_name, temporary_pattern
from gsla4rec.storage.stored import StoredFile
from gsla4rec.storage.urls import Location, Url, locate

HASH_DIGITS = 24
_DRAFTS = "drafts"

type Skip = Callable[[str], object]


@dataclass(frozen=True)
class Folder:
    root: Location

    @classmethod
    def at(cls, root: str | os.PathLike[str]) -> Self:
        return cls(locate(root).absolute())

    def name_of(self, location: Location) -> str:
        return str(location).removeprefix(str(self.root)).lstrip("/")  # `relative_to` is slow

    def names(self) -> list[str]:
        """The files directly in the folder, hidden ones too."""
        if isinstance(self.root, Url):
            return [file.name for file in self.root.files(depth=1)]
        return [path.name for path in self.root.glob("*") if not path.is_dir()]

    def files(self, pattern: str = "*", skip: Skip = lambda name: False) -> list[str]:
        """The files that match the glob, or lie at any depth in a folder that does.

        Names for which `skip` is true are passed over, unless more than a bare star asks for them.
        """
        asked = [segment for segment in pattern.split("/") if segment.strip("*")]

        def is_wanted(match: list[str]) -> bool:
            return all(any(fnmatch(name, word) for word in asked) for name in filter(skip, match))

        found: list[str] = []
        if isinstance(self.root, Path):
            for match in glob.glob(pattern, root_dir=self.root, recursive=True):  # noqa: PTH207
                if is_wanted(match.split("/")):
                    found += map(self.name_of, _walk(self.root / match, skip))
        else:  # from one listing, since each question to a store is a round trip
            is_match = re.compile(glob.translate(pattern, recursive=True)).match
            for file in map(self.name_of, self.root.files()):
                names = file.split("/")
                for depth in range(1, len(names) + 1):
                    start, below = names[:depth], names[depth:]
                    if is_match("/".join(start)) and is_wanted(start) and not any(map(skip, below)):
                        found.append(file)
        return list(dict.fromkeys(found))

    def map[T, R](self, function: Callable[[T], R], files: Iterable[T]) -> list[R]:
        """`function` for each of the folder's `files`: several at once where each is a request."""
        if isinstance(self.root, Url):
            return map_requests(function, files)
        return list(map(function, files))

    def free_bytes(self) -> float:
        return math.inf if isinstance(self.root, Url) else shutil.disk_usage(self.root).free

    @contextmanager
    def lock(self, file: str = "", exclusive: bool = False) -> Iterator[Lock]:
        """Wait for the right to write, and make the empty `file`. On a disk it is never shared."""
        if isinstance(self.root, Url):
            with store_lock(self.root, file, exclusive) as lock:
                yield lock
            return
        with disk_lock(self.root, file):
            for abandoned in self.root.glob(temporary_pattern(_DRAFTS)):
                shutil.rmtree(abandoned, ignore_errors=True)
            yield Lock()

    @contextmanager
    def drafts(self, scratch: Path | None = None) -> Iterator[Path]:
        """A temporary local folder in which to write files for `add`, while holding `lock`."""
        home = self.root / _DRAFTS
        drafts = job_scratch(scratch) if isinstance(home, Url) else temporary(temporary_name(home))
        with drafts as folder:
            folder.mkdir(exist_ok=True)
            yield folder

    @contextmanager
    def mirror(self, name: str) -> Iterator[tuple[Path, Callable[[], object]]]:
        """A local folder that stands for the subfolder `name`, and a function that uploads it."""
        if isinstance(target := self.root / name, Path):
            yield target, lambda: None
            return
        with job_scratch() as local:
            yield local, lambda: self.map(lambda f: (target / f.name).upload(f), local.iterdir())

    def add(
        self, draft: Path, name: str = "", hashed: bool = False, durable: bool = True
    ) -> StoredFile:
        """Move a file in from `drafts`, atomically. `hashed` puts its checksum in its name.

        Unless `durable`, a power cut may damage it.
        """
        digest, name = checksum(draft), name or draft.name
        return self._move_in(draft, _hashed(name, digest) if hashed else name, digest, durable)

    def copy(self, file: StoredFile, stem: str) -> StoredFile:
        """Copy `file` in, as STEM-CHECKSUM.SUFFIX. A damaged one is refused."""
        name = _hashed(stem + file.location.suffix, file.checksum)
        with self.drafts() as drafts:
            if not copy_checked(file.location, drafts / name, file.checksum):
                file.refuse()
            return self._move_in(drafts / name, name, file.checksum, durable=True)

    def remove(self, names: Iterable[str]) -> None:
        """Delete those of the files that exist, and each subfolder that this leaves empty."""

        def remove(name: str) -> None:
            (file := self.root / name).unlink(missing_ok=True)
            if "/" in name and isinstance(file, Path):
                with suppress(OSError):
                    file.parent.rmdir()

        self.map(remove, names)

    def remove_if_empty(self) -> None:
        """Delete the folder if it holds only empty folders. A store has no empty folders."""
        if isinstance(self.root, Path):
            for folder, _, _ in self.root.walk(top_down=False):
                with suppress(OSError):
                    folder.rmdir()

    def _move_in(self, draft: Path, name: str, digest: str, durable: bool) -> StoredFile:
        if isinstance(target := self.root / name, Url):
            target.upload(draft)
            draft.unlink()
        else:
            make_folder(target.parent)
            if durable:
                sync(draft)
            shutil.move(draft, target)  # a rename, unless a link leads to another disk
        return StoredFile(target, digest, etag(target))


def _hashed(name: str, digest: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return f"{stem}-{digest[:HASH_DIGITS]}{dot}{suffix}"


def _walk(path: Path, skip: Skip) -> list[Path]:
    """The file `path`, or the files at any depth in the folder `path`."""
    if not path.is_dir():
        return [path]
    return [file for child in path.iterdir() if not skip(child.name) for file in _walk(child, skip)]
