"""A job's scratch folder: spills, and files that all its tasks on one machine share."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gsla4rec.common.errors import InputError
from gsla4rec.storage.files import temporary_name, temporary_pattern

_NAME = "gsla4rec-job"


@contextmanager
def job_scratch(parent: Path | None) -> Iterator[Path]:
    """A private folder that goes when the job ends, or with the next job if this one is killed."""
    name = temporary_name(Path(_NAME)).name
    with joined_scratch(parent, name) as folder:
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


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
                held = stack.enter_context(locked(folder, fcntl.LOCK_SH))
                is_held = os.path.samestat(os.fstat(held), folder.stat())
            except FileNotFoundError:  # another job took it for abandoned just now
                continue
            if is_held:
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
