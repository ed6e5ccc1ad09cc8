"""One interface to a folder on a disk or in an object store. Files are named relative to it."""

import fcntl
import glob
import math
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.storage.files import checksum, etag, make_folder, sync
from gsla4rec.storage.locks import Lease, Lock, exclusive_lease, live_roles, shared_lease
from gsla4rec.storage.requests import map_requests
from gsla4rec.storage.scratch import (
    explaining_full_disk,
    job_scratch,
    temporary_name,
    temporary_pattern,
)
from gsla4rec.storage.stored import StoredFile
from gsla4rec.storage.urls import Location, Url, locate

HASH_DIGITS = 24
_DRAFTS = "drafts"

type Skip = Callable[[str], object]
type Mirror = tuple[Path, Callable[[], None]]


class Folder(ABC):
    root: Location

    @staticmethod
    def at(root: str | os.PathLike[str]) -> "Folder":
        location = locate(root).absolute()
        return _InStore(location) if isinstance(location, Url) else _OnDisk(location)

    def name_of(self, location: Location) -> str:
        return str(location).removeprefix(str(self.root)).lstrip("/")  # `relative_to` is slow

    def files(self, pattern: str = "*", skip: Skip = lambda name: False) -> list[str]:
        """The files that match the glob, or lie at any depth in a folder that does.

        Names for which `skip` is true are passed over, unless more than a bare star asks for them.
        """
        asked = [segment for segment in pattern.split("/") if segment.strip("*")]

        def is_skipped(name: str) -> bool:
            return bool(skip(name)) and not any(fnmatch(name, segment) for segment in asked)

        return list(dict.fromkeys(self._find(pattern, is_skipped, skip)))

    def add(
        self, draft: Path, name: str = "", hashed: bool = False, durable: bool = True
    ) -> StoredFile:
        """Move a file in from `drafts`, atomically. `hashed` puts its checksum in its name.

        Unless `durable`, a power cut may damage it.
        """
        digest, name = checksum(draft), name or draft.name
        if hashed:
            stem, dot, suffix = name.rpartition(".")
            name = f"{stem}-{digest[:HASH_DIGITS]}{dot}{suffix}"
        self._move_in(draft, name, durable)
        return StoredFile(self.root / name, digest, etag(self.root / name))

    def copy(self, file: StoredFile, stem: str) -> StoredFile:
        """Copy `file` in, as STEM-CHECKSUM.SUFFIX. A damaged one is refused."""
        name = f"{stem}-{file.checksum[:HASH_DIGITS]}{file.location.suffix}"
        with self.drafts() as drafts:
            with suppress(FileNotFoundError):
                if isinstance(file.location, Url):
                    file.location.download(drafts / name)
                else:
                    shutil.copyfile(file.location, drafts / name)
            if not StoredFile(drafts / name, file.checksum).is_intact():
                file.refuse()
            self._move_in(drafts / name, name, durable=True)
        return StoredFile(self.root / name, file.checksum, etag(self.root / name))

    @abstractmethod
    def names(self) -> list[str]:
        """The files directly in the folder, hidden ones too."""

    @abstractmethod
    def remove(self, names: Iterable[str]) -> None:
        """Delete those of the files that exist, and each subfolder that this leaves empty."""

    @abstractmethod
    def map[T, R](self, function: Callable[[T], R], files: Iterable[T]) -> list[R]:
        """`function` for each of the folder's `files`: several at once where each is a request."""

    @abstractmethod
    def drafts(self, scratch: Path | None = None) -> AbstractContextManager[Path]:
        """A temporary local folder in which to write files for `add`, while holding `lock`."""

    @abstractmethod
    def mirror(self, name: str) -> AbstractContextManager[Mirror]:
        """A local folder that stands for the subfolder `name`, and a function that uploads it.

        It is for files that only grow, such as logs.
        """

    @abstractmethod
    def free_bytes(self) -> float: ...

    @abstractmethod
    def lock(self, file: str = "", exclusive: bool = False) -> AbstractContextManager[Lock]:
        """Wait for the right to write. On a disk it is always exclusive, and never stale.

        The empty `file` is made, and on a disk it is locked in place of the folder, which also
        holds across the machines of a network file system.
        """

    @abstractmethod
    def pin(self, name: str) -> Callable[[], None]:
        """Mark a file as being read, where that is allowed. The result takes the mark away."""

    @abstractmethod
    def pinned(self, names: Iterable[str]) -> set[str]:
        """Those of the files that a living process has pinned."""

    @abstractmethod
    def _find(self, pattern: str, skip_match: Skip, skip: Skip) -> Iterator[str]:
        """`skip_match` is for the names in the path of a match, and `skip` for those below it."""

    @abstractmethod
    def _move_in(self, draft: Path, name: str, durable: bool) -> None: ...


@dataclass(frozen=True)
class _OnDisk(Folder):
    root: Path

    def names(self) -> list[str]:
        return [path.name for path in self.root.glob("*") if not path.is_dir()]

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            (self.root / name).unlink(missing_ok=True)
            if "/" in name:
                with suppress(OSError):
                    (self.root / name).parent.rmdir()

    def map[T, R](self, function: Callable[[T], R], files: Iterable[T]) -> list[R]:
        return list(map(function, files))

    @contextmanager
    def drafts(self, scratch: Path | None = None) -> Iterator[Path]:
        folder = temporary_name(self.root / _DRAFTS)
        try:
            with explaining_full_disk(self.root):
                folder.mkdir()
                yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def mirror(self, name: str) -> AbstractContextManager[Mirror]:
        return nullcontext((self.root / name, lambda: None))

    def free_bytes(self) -> float:
        return shutil.disk_usage(self.root).free

    @contextmanager
    def lock(self, file: str = "", exclusive: bool = False) -> Iterator[Lock]:
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            handle = os.open(self.root / file, os.O_RDWR | os.O_CREAT if file else 0, 0o666)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise InputError(
                f"Cannot write in {self.root}: {error.strerror}. Name another folder with --out."
            ) from None
        try:
            if not _try_lock(handle):
                log.warning("Another job is working in %s. Waiting for it to finish.", self.root)
                fcntl.flock(handle, fcntl.LOCK_EX)
            for abandoned in self.root.glob(temporary_pattern(_DRAFTS)):
                shutil.rmtree(abandoned, ignore_errors=True)
            yield Lock()
        finally:
            os.close(handle)

    def pin(self, name: str) -> Callable[[], None]:
        stack = ExitStack()
        with suppress(FileNotFoundError):
            fcntl.flock(stack.enter_context((self.root / name).open("rb")), fcntl.LOCK_SH)
        return stack.close

    def pinned(self, names: Iterable[str]) -> set[str]:
        def is_pinned(name: str) -> bool:
            with (self.root / name).open("r+b") as file:
                return not _try_lock(file.fileno())

        return set(filter(is_pinned, names))

    def _find(self, pattern: str, skip_match: Skip, skip: Skip) -> Iterator[str]:
        def walk(path: Path) -> Iterator[str]:
            if not path.is_dir():
                yield self.name_of(path)
                return
            for child in path.iterdir():
                if not skip(child.name):
                    yield from walk(child)

        for match in glob.glob(pattern, root_dir=self.root, recursive=True):  # noqa: PTH207
            if not any(map(skip_match, match.split("/"))):
                yield from walk(self.root / match)

    def _move_in(self, draft: Path, name: str, durable: bool) -> None:
        make_folder((self.root / name).parent)
        if durable:
            sync(draft)
        shutil.move(draft, self.root / name)  # a rename, unless a link leads to another disk


@dataclass(frozen=True)
class _InStore(Folder):
    root: Url

    def names(self) -> list[str]:
        return [file.name for file in self.root.files(depth=1)]

    def remove(self, names: Iterable[str]) -> None:
        self.map(lambda name: (self.root / name).unlink(missing_ok=True), names)

    def map[T, R](self, function: Callable[[T], R], files: Iterable[T]) -> list[R]:
        return map_requests(function, files)

    def drafts(self, scratch: Path | None = None) -> AbstractContextManager[Path]:
        return job_scratch(scratch)

    @contextmanager
    def mirror(self, name: str) -> Iterator[Mirror]:
        uploaded: dict[Path, int] = {}

        def upload() -> None:
            for path in folder.iterdir():
                if uploaded.get(path) != (size := path.stat().st_size):
                    (self.root / name / path.name).upload(path)
                    uploaded[path] = size

        with job_scratch() as folder:
            yield folder, upload

    def free_bytes(self) -> float:
        return math.inf

    def lock(self, file: str = "", exclusive: bool = False) -> AbstractContextManager[Lock]:
        if file:
            (self.root / file).write_bytes(b"")
        return exclusive_lease(self.root) if exclusive else shared_lease(self.root)

    def pin(self, name: str) -> Callable[[], None]:
        try:
            return Lease(self.root, PurePosixPath(name).stem).release
        except InputError:  # a reader need not be allowed to write
            return lambda: None

    def pinned(self, names: Iterable[str]) -> set[str]:
        roles = live_roles(self.root)
        return {name for name in names if PurePosixPath(name).stem in roles}

    def _find(self, pattern: str, skip_match: Skip, skip: Skip) -> Iterator[str]:
        """From one listing, since each question to a store is a round trip."""
        is_match = re.compile(glob.translate(pattern, recursive=True)).match
        for file in map(self.name_of, self.root.files()):
            names = file.split("/")
            for depth in range(1, len(names) + 1):
                match, below = names[:depth], names[depth:]
                is_skipped = any(map(skip_match, match)) or any(map(skip, below))
                if is_match("/".join(match)) and not is_skipped:
                    yield file

    def _move_in(self, draft: Path, name: str, durable: bool) -> None:
        (self.root / name).upload(draft)
        draft.unlink()


def _try_lock(handle: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
