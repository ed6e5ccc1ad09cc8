"""A job's scratch folder: spills, and files that all its tasks on one machine share."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gsla4rec.files import temporary_name, temporary_pattern

_NAME = "gsla4rec-job"


@contextmanager
def job_scratch(parent: Path | None) -> Iterator[Path]:
    """A private folder that goes when the job ends, or with the next job if this one is killed."""
    parent = (parent or Path(tempfile.gettempdir())).absolute()
    for earlier in parent.glob(temporary_pattern(_NAME)):
        with suppress(OSError), _locked(earlier, fcntl.LOCK_NB):
            shutil.rmtree(earlier)
    # Named only once it is locked, so that no other job takes it for abandoned.
    unnamed, folder = Path(tempfile.mkdtemp(dir=parent)), temporary_name(parent / _NAME)
    with _locked(unnamed):
        unnamed.rename(folder)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def made_once(folder: Path, make: Callable[[Path], object]) -> Path:
    """`folder` as `make` fills it. One thread or process does that, and the others wait for it."""
    draft = folder.with_name(f"{folder.name}.draft")
    lock = folder.with_name(f"{folder.name}.lock")
    lock.mkdir(parents=True, exist_ok=True)
    with _locked(lock):
        if not folder.exists():
            shutil.rmtree(draft, ignore_errors=True)  # a killed worker's
            draft.mkdir()
            make(draft)
            draft.rename(folder)
    return folder


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(handle)
