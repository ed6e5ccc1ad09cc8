"""Writes that appear whole or not at all, and checksums, for local files and URLs alike."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from gsla4rec.common.errors import InputError
from gsla4rec.storage.urls import Place, Url, locate


def temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.urandom(16).hex()}.tmp")


def temporary_pattern(name: str) -> str:
    """A glob for the temporary names of `name`."""
    return f".{name}.{'[0-9a-f]' * 32}.tmp"


@contextmanager
def atomic(place: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a local name to write to; it becomes `place` only if the block succeeds."""
    path = locate(place)
    with ExitStack() as stack:
        if isinstance(path, Url):
            temporary = stack.enter_context(_temporary_file(path.name))
        else:
            stack.callback((temporary := temporary_name(path)).unlink, missing_ok=True)
        yield temporary
        move_in(temporary, path)


def move_in(source: Path, place: Place) -> None:
    """`source`, which lies beside a local `place`, appears there whole and to stay."""
    if isinstance(place, Url):
        place.upload(source)
        source.unlink()
        return
    with source.open("rb") as written:
        os.fsync(written.fileno())
    source.replace(place)


@contextmanager
def local_copy(place: Place, scratch: Path | None = None) -> Iterator[Path]:
    """The file itself, or for a URL a copy that lasts as long as the block."""
    if isinstance(place, Path):
        yield place
        return
    with _temporary_file(place.name, scratch) as copy:
        place.download(copy)
        yield copy


def make_folder(path: Place) -> None:
    if isinstance(path, Url):  # a store makes folders as files arrive
        return
    try:
        path.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(
            f"{path} cannot be made a folder ({error.strerror}). Name another."
        ) from None


def write_json(path: Place, document: Any) -> None:
    with atomic(path) as temporary:
        temporary.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")


def checksum(place: Place, scratch: Path | None = None) -> str:
    with local_copy(place, scratch) as path, path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _temporary_file(name: str, scratch: Path | None = None) -> Iterator[Path]:
    import tempfile

    with tempfile.TemporaryDirectory(prefix="gsla4rec-", dir=scratch) as folder:
        yield Path(folder) / name
