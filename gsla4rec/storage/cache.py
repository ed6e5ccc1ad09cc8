"""Local copies of stored files, by checksum, shared by all of a user's processes."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from gsla4rec.common.errors import InputError
from gsla4rec.storage.files import checksum, temporary_name
from gsla4rec.storage.urls import Url

KEPT_DAYS = 3  # since a copy was last used


def cached(url: Url, expected: str) -> Path | None:
    """A copy under the same name, or None if `url` is missing or has another checksum."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gsla4rec" / "files"
    if not expected.isalnum():  # it names a file here, and comes from the store
        return None
    path = folder / expected / url.name
    with suppress(FileNotFoundError):
        if checksum(path) == expected:
            os.utime(path.parent)
            return path
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise InputError(
            f"{url} must be copied to {folder}: {error.strerror}. Set XDG_CACHE_HOME to a folder "
            "that can be written."
        ) from None
    _forget_unused(folder)
    path.parent.mkdir(exist_ok=True)
    temporary = temporary_name(path)
    try:
        url.download(temporary)
        return temporary.replace(path) if checksum(temporary) == expected else None
    except FileNotFoundError:
        return None
    finally:
        temporary.unlink(missing_ok=True)


def _forget_unused(folder: Path) -> None:
    """A process that has mapped a deleted file keeps reading it."""
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - KEPT_DAYS * 86_400:
                shutil.rmtree(path)
