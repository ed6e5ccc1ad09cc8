"""Owns an output folder: who may write in it, and what may be deleted from it.

DIR/manifest.json
DIR/tables/.gsla4rec.lock         marks the folder as ours; a job holds it while it runs
DIR/tables/STAGE/KEY/             one task's Parquet files and its receipt
DIR/tables/snapshots/KEY.json     the task folders behind one manifest
DIR/tables/.leases/               at a URL, in place of the locks
"""

import fcntl
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import IO

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.storage.files import make_folder, temporary_pattern, write_json
from gsla4rec.storage.leases import Lease
from gsla4rec.storage.requests import AT_ONCE
from gsla4rec.storage.urls import Place, Url
from gsla4rec.tables.artifacts import MANIFEST, TABLES, Artifacts, snapshot_path

LOCK = ".gsla4rec.lock"
RECEIPT = "receipt.json"
KEY_LENGTH = 24
POLL_SECONDS = 2.0

_ANY_KEY = "[0-9a-f]" * KEY_LENGTH
_LEFTOVERS = f"{TABLES}/*/{temporary_pattern(_ANY_KEY + '*')}"
_JOB, _PRUNE = "job", "prune"  # the roles of leases. A reader's role is its snapshot
_KINDS = ("parquet", "npy", "arrow")
_TASK_FILES = (RECEIPT, *(f"*-{'[0-9]' * 5}.{kind}" for kind in _KINDS))  # receipt first

# A block in which no other job starts. It tells whether none is at work already.
Alone = Callable[[], AbstractContextManager[bool]]


@dataclass(frozen=True)
class Pruned:
    files: int
    bytes: int
    in_use: int  # superseded manifests whose files stay, because a process is reading them


def key_of(material: str) -> str:
    return hashlib.sha256(material.encode()).hexdigest()[:KEY_LENGTH]


def name_in(root: Place, place: Place) -> str:
    """The path of a `place` in `root`. `relative_to` is slow for thousands of files."""
    return str(place).removeprefix(str(root)).lstrip("/")


def map_files[T, R](root: Place, function: Callable[[T], R], files: Iterable[T]) -> list[R]:
    """`function` for each of some files in `root`: several at once where each is a round trip."""
    if not isinstance(root, Url):
        return list(map(function, files))
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(function, files))


def claim(root: Place) -> AbstractContextManager[Alone]:
    """The right to write in `root`, with no fear of `prune`."""
    _refuse_foreign(root)
    return _claim_url(root) if isinstance(root, Url) else _claim_path(root)


@contextmanager
def _claim_url(root: Url) -> Iterator[Alone]:
    """Jobs may overlap: they give a task's files the same bytes, and the last manifest stands.

    So a rerun need not wait for a killed job's lease to lapse.
    """

    @contextmanager
    def alone() -> Iterator[bool]:
        with Lease(root / TABLES, _PRUNE):
            yield _JOB not in lease.others()

    (root / TABLES / LOCK).write_bytes(b"")
    with Lease(root / TABLES, _JOB) as lease:
        if _PRUNE in lease.others():
            log.warning("%s is being pruned. Waiting for that to finish.", root)
            while _PRUNE in lease.others():
                time.sleep(POLL_SECONDS)
        yield alone


@contextmanager
def _claim_path(root: Path) -> Iterator[Alone]:
    """Be the only writer. The lock dies with the process, so none is ever stale."""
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
        yield lambda: nullcontext(True)


def record_snapshot(root: Place, folders: Iterable[Place]) -> str:
    """Note down the task folders that a manifest rests on, and return the note's key."""
    names = sorted(name_in(root, folder) for folder in folders)
    snapshot = key_of(json.dumps(names))
    path = snapshot_path(root, snapshot)
    if not path.exists():  # writing it again would shake off its readers' locks
        make_folder(path.parent)
        write_json(path, names)
    return snapshot


def prune(root: str | os.PathLike[str]) -> Pruned:
    """Delete the files that neither the manifest nor a running reader needs."""
    root = Artifacts.load(root).root
    return _prune_url(root) if isinstance(root, Url) else _prune_path(root)


def _prune_path(root: Path) -> Pruned:
    with claim(root):
        current = Artifacts.load(root)  # as it stands after any job that was running
        needed = {part.path.parent for part in current.all_parts}
        in_use = 0
        for path in root.glob(str(snapshot_path(Path(), _ANY_KEY))):
            with path.open("r+b") as snapshot:
                if _try_lock(snapshot):
                    path.unlink()
                else:
                    needed |= {root / name for name in json.load(snapshot)}
                    in_use += path.stem != current.manifest["snapshot"]
        superseded = set(root.glob(f"{TABLES}/*/{_ANY_KEY}/")) - needed
        sizes = [size for folder in superseded for size in _remove_task(folder)]
    return Pruned(len(sizes), sum(sizes), in_use)


def _prune_url(root: Url) -> Pruned:
    with _lease_without_jobs(root) as lease:
        current = Artifacts.load(root)
        files = (root / TABLES).files()
        read = {snapshot_path(root, role) for role in lease.others()}
        newest = snapshot_path(root, current.manifest["snapshot"])
        snapshots = {f for f in files if _is_like(root, f, snapshot_path(Path(), _ANY_KEY))}
        spared = snapshots & {newest, *read}
        needed = {part.place.parent for part in current.all_parts}
        needed |= {root / name for file in spared for name in json.loads(file.read_bytes())}
        idle = [file for file in files if file.parent not in needed]
        superseded = [
            [file for file in idle if _is_like(root, file, f"{TABLES}/*/{_ANY_KEY}/{name}")]
            for name in _TASK_FILES
        ]
        leftovers = [file for file in files if _is_like(root, file, _LEFTOVERS)]
        for batch in [snapshots - spared, leftovers, *superseded]:
            map_files(root, lambda file: file.unlink(missing_ok=True), batch)
    sizes = [files[file].st_size for batch in superseded for file in batch]
    return Pruned(len(sizes), sum(sizes), len(spared - {newest}))


def _lease_without_jobs(root: Url) -> Lease:
    """Jobs go first, so the lease is given up for as long as one is running."""
    waiting = False
    while _JOB in (lease := Lease(root / TABLES, _PRUNE)).others():
        lease.release()
        if not waiting:
            log.warning("A job is working in %s, or was killed lately. Waiting for it.", root)
        waiting = True
        time.sleep(POLL_SECONDS)
    return lease


def _is_like(root: Url, file: Url, pattern: object) -> bool:
    name = name_in(root, file)
    return name.count("/") == str(pattern).count("/") and fnmatch(name, str(pattern))


def _refuse_foreign(root: Place) -> None:
    tables, manifest = root / TABLES, root / MANIFEST
    is_ours = (tables / LOCK).exists()
    if manifest.exists():
        if is_ours and not _is_json(manifest):
            return  # ours, and damaged
        Artifacts.load(root)  # refuses another program's manifest, and a newer format
    elif not is_ours and _has_files(tables):
        raise InputError(
            f"{tables} holds files that gsla4rec did not write. Name another folder with --out."
        )


def _has_files(folder: Place) -> bool:
    if isinstance(folder, Url):
        return bool(folder.files()) and not (folder / LOCK).exists()  # a job may have begun since
    names = [path.name for path in folder.iterdir()] if folder.is_dir() else []
    return bool(names) and LOCK not in names


def _is_json(path: Place) -> bool:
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
    for path in [*root.glob(temporary_pattern(MANIFEST)), *root.glob(_LEFTOVERS)]:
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
