"""Owns an output folder: who may write in it, and what may be deleted from it.

DIR/manifest.json
DIR/tables/.gsla4rec.lock         marks the folder as ours; a job holds it while it runs
DIR/tables/STAGE/KEY/             one task's Parquet files and its receipt
DIR/tables/snapshots/KEY.json     the task folders behind one manifest
"""

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from gsla4rec.artifacts import MANIFEST, TABLES, Artifacts, snapshot_path
from gsla4rec.errors import InputError
from gsla4rec.files import temporary_pattern, write_json
from gsla4rec.progress import log

LOCK = ".gsla4rec.lock"
RECEIPT = "receipt.json"
KEY_LENGTH = 24

_ANY_KEY = "[0-9a-f]" * KEY_LENGTH
_TASK_FILES = (
    RECEIPT,
    *(f"*-{'[0-9]' * 5}.{kind}" for kind in ("parquet", "npy")),
)  # receipt first


@dataclass(frozen=True)
class Pruned:
    files: int
    bytes: int
    in_use: int  # superseded manifests whose files stay, because a process is reading them


def key_of(material: str) -> str:
    return hashlib.sha256(material.encode()).hexdigest()[:KEY_LENGTH]


@contextmanager
def claim(root: Path) -> Iterator[None]:
    """Be the only writer in `root`. The lock dies with the process, so none is ever stale."""
    _refuse_foreign(root)
    try:
        (root / TABLES).mkdir(parents=True, exist_ok=True)
        lock = (root / TABLES / LOCK).open("a")
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(
            f"Cannot write in {root}: {error.strerror}. Name another folder with --out."
        ) from None
    with lock:
        if not _try_lock(lock):
            log.warning("Another job is working in %s. Waiting for it to finish.", root)
            fcntl.flock(lock, fcntl.LOCK_EX)
        _remove_leftovers(root)
        yield


def record_snapshot(root: Path, folders: Iterable[Path]) -> str:
    """Note down the task folders that a manifest rests on, and return the note's key."""
    names = sorted(folder.relative_to(root).as_posix() for folder in folders)
    snapshot = key_of(json.dumps(names))
    path = snapshot_path(root, snapshot)
    if not path.exists():  # writing it again would shake off its readers' locks
        path.parent.mkdir(exist_ok=True)
        write_json(path, names)
    return snapshot


def prune(root: str | os.PathLike[str]) -> Pruned:
    """Delete the files that neither the manifest nor a running reader needs."""
    root = Artifacts.load(root).root
    with claim(root):
        current = Artifacts.load(root)  # as it stands after any job that was running
        needed = {part.path.parent for part in current.all_parts}
        in_use = 0
        for path in root.glob(snapshot_path(Path(), _ANY_KEY).as_posix()):
            with path.open("r+b") as snapshot:
                if _try_lock(snapshot):
                    path.unlink()
                else:
                    needed |= {root / name for name in json.load(snapshot)}
                    in_use += path.stem != current.manifest["snapshot"]
        superseded = set(root.glob(f"{TABLES}/*/{_ANY_KEY}/")) - needed
        sizes = [size for folder in superseded for size in _remove_task(folder)]
    return Pruned(len(sizes), sum(sizes), in_use)


def _refuse_foreign(root: Path) -> None:
    tables, manifest = root / TABLES, root / MANIFEST
    names = [path.name for path in tables.iterdir()] if tables.is_dir() else []
    if manifest.exists():
        if LOCK in names and not _is_json(manifest):
            return  # ours, and damaged
        Artifacts.load(root)  # refuses another program's manifest, and a newer format
    elif names and LOCK not in names:
        raise InputError(
            f"{tables} holds files that gsla4rec did not write. Name another folder with --out."
        )


def _is_json(path: Path) -> bool:
    with suppress(ValueError):
        json.loads(path.read_bytes())
        return True
    return False


def _try_lock(file: IO) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _remove_leftovers(root: Path) -> None:
    """Delete what a killed job was in the middle of writing."""
    for path in [
        *root.glob(temporary_pattern(MANIFEST)),
        *root.glob(f"{TABLES}/*/{temporary_pattern(_ANY_KEY + '*')}"),
    ]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _remove_task(folder: Path) -> list[int]:
    """Delete a task's files and return their sizes."""
    sizes = []
    for path in [path for pattern in _TASK_FILES for path in folder.glob(pattern)]:
        sizes.append(path.stat().st_size)
        path.unlink()
    if not any(folder.iterdir()):
        folder.rmdir()
    return sizes
