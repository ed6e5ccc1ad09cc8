"""Temporary names and folders on this machine."""

import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gsla4rec.common.errors import InputError

_NAME = "gsla4rec-job"
FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class FullDiskError(OSError):
    """A write failed for want of space."""


def temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.urandom(16).hex()}.tmp")


def temporary_pattern(name: str) -> str:
    """A glob for the temporary names of `name`."""
    return f".{name}.{'[0-9a-f]' * 32}.tmp"


@contextmanager
def temporary(path: Path) -> Iterator[Path]:
    """Remove the file or folder at `path` once the block ends, and explain a full disk."""
    try:
        yield path
    except Exception as error:  # each engine has its own exception for a full disk
        is_full = any(os.strerror(number) in str(error) for number in FULL_DISK)
        if not is_full or isinstance(error, FullDiskError | InputError):
            raise
        raise FullDiskError(
            f"A disk is full, or a quota is used up, while writing in {path.parent}: {error}. "
            "Make room, and run the same command again to resume."
        ) from None
    finally:
        shutil.rmtree(path, ignore_errors=True)
        with suppress(OSError):
            path.unlink()


@contextmanager
def job_scratch(parent: Path | None = None) -> Iterator[Path]:
    """A private folder that goes when the block ends, or with the next job if this is killed."""
    with joined_scratch(parent, temporary_name(Path(_NAME)).name) as folder, temporary(folder):
        yield folder


@contextmanager
def joined_scratch(parent: Path | None, name: str) -> Iterator[Path]:
    """The folder of the job `name` on this machine, made if need be, and kept during the block."""
    folder = _home(parent) / name
    while True:
        if not folder.exists():
            clear_scratch(parent, temporary_pattern(_NAME))
            try:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(
                    f"Cannot write in {folder.parent}: {error.strerror}. Name another folder "
                    "with --scratch."
                ) from None
        with ExitStack() as stack:
            try:
                handle = stack.enter_context(locked(folder, fcntl.LOCK_SH))
                is_locked = os.path.samestat(os.fstat(handle), folder.stat())
            except FileNotFoundError:  # another job took it for abandoned just now
                continue
            if is_locked:
                yield folder
                return


def clear_scratch(parent: Path | None, pattern: str) -> None:
    """Remove those of the jobs' folders that nothing is using."""
    for folder in _home(parent).glob(pattern):
        with suppress(OSError), locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            shutil.rmtree(folder)


def made_once(folder: Path, make: Callable[[Path], object]) -> Path:
    """`folder` as `make` fills it. One thread or process does that, and the others wait for it."""
    draft = folder.with_name(f"{folder.name}.draft")
    lock = folder.with_name(f"{folder.name}.lock")
    lock.mkdir(parents=True, exist_ok=True)
    with locked(lock):
        if not folder.exists():
            shutil.rmtree(draft, ignore_errors=True)  # a killed worker's
            draft.mkdir()
            make(draft)
            draft.rename(folder)
    return folder


@contextmanager
def locked(folder: Path, how: int = fcntl.LOCK_EX) -> Iterator[int]:
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(handle, how)
        yield handle
    finally:
        os.close(handle)


def _home(parent: Path | None) -> Path:
    return (parent or Path(tempfile.gettempdir())).absolute()
