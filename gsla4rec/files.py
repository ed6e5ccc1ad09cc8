"""Writes that appear whole or not at all, and checksums."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gsla4rec.errors import InputError


def temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.urandom(16).hex()}.tmp")


def temporary_pattern(name: str) -> str:
    """A glob for the temporary names of `name`."""
    return f".{name}.{'[0-9a-f]' * 32}.tmp"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a name to write to; it becomes `path` only if the block succeeds."""
    temporary = temporary_name(path)
    try:
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(
            f"{path} cannot be made a folder ({error.strerror}). Name another."
        ) from None


def write_json(path: Path, document: Any) -> None:
    with atomic(path) as temporary:
        temporary.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
