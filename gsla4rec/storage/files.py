"""Atomic writes, local copies and checksums of single files, on a disk or at a URL."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gsla4rec.common.errors import InputError
from gsla4rec.storage.requests import map_requests
from gsla4rec.storage.scratch import job_scratch, temporary, temporary_name
from gsla4rec.storage.urls import Location, Url, locate


@contextmanager
def atomic(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a local name to write to; it becomes `target` only if the block succeeds."""
    if isinstance(location := locate(target), Url):
        with job_scratch() as folder:
            yield folder / location.name
            location.upload(folder / location.name)
    else:
        with temporary(temporary_name(location)) as draft:
            yield draft
            sync(draft)
            draft.replace(location)


def sync(path: Path) -> None:
    """Return once the file would survive a power cut."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


def write_json(target: Location, document: Any) -> None:
    with atomic(target) as draft:
        draft.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")


@contextmanager
def local_copy(location: Location, scratch: Path | None = None) -> Iterator[Path]:
    """The file itself, or for a URL a copy that lasts as long as the block."""
    if isinstance(location, Path):
        yield location
        return
    with job_scratch(scratch) as folder:
        location.download(folder / location.name)
        yield folder / location.name


def checksum(location: Location, scratch: Path | None = None) -> str:
    with local_copy(location, scratch) as path, path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def copy_checked(source: Location, target: Path, expected: str) -> bool:
    """Copy `source` to this machine, and return whether it exists and has the checksum."""
    try:
        if isinstance(source, Url):
            source.download(target)
        else:
            shutil.copyfile(source, target)
    except FileNotFoundError:
        return False
    return checksum(target) == expected


def etag(location: Location) -> str | None:
    """A store's tag for a file, which changes whenever its bytes do. A disk has none."""
    return location.stat().etag if isinstance(location, Url) else None


def etags(locations: Iterable[Location]) -> dict[Location, str]:
    """The `etag` of each file that has one, with several requests at once."""
    urls = [location for location in locations if isinstance(location, Url)]
    return {url: tag for url, tag in zip(urls, map_requests(etag, urls), strict=True) if tag}


def make_folder(location: Location) -> None:
    try:
        if isinstance(location, Path):  # a store makes folders as files arrive
            location.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(
            f"{location} cannot be made a folder ({error.strerror}). Name another."
        ) from None
