"""A prepared folder's layout: who may write in it, and what may be deleted from it.

DIR/manifest.json
DIR/tables/.gsla4rec.lock         marks the folder as ours; a job locks it while it runs
DIR/tables/STAGE/KEY/             one task's files and its marker
DIR/tables/snapshots/KEY.json     the task folders behind one manifest
DIR/tables/.leases/               at a URL, in place of the locks
"""

import fnmatch
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gsla4rec.common.errors import InputError
from gsla4rec.storage.files import make_folder, write_json
from gsla4rec.storage.folder import Folder
from gsla4rec.storage.locks import Lock, pinned
from gsla4rec.storage.scratch import temporary_pattern
from gsla4rec.storage.urls import Location
from gsla4rec.tables.artifacts import MANIFEST, TABLES, Artifacts, snapshot_name

LOCK = ".gsla4rec.lock"
KEY_LENGTH = 24

_ANY_KEY = "[0-9a-f]" * KEY_LENGTH
_MARKER = r"[^/]+/[^/]+/(marker|receipt)\.json"  # the second in folders from releases up to 0.2
_PART = r"[^/]+/[^/]+/[^/]*-[0-9]{5}\.(parquet|npy|arrow)"


@dataclass(frozen=True)
class Pruned:
    files: int
    bytes: int
    in_use: int  # superseded manifests whose files stay, because a process is reading them


def key_of(material: str) -> str:
    return hashlib.sha256(material.encode()).hexdigest()[:KEY_LENGTH]


@contextmanager
def claim(root: Location, exclusive: bool = False) -> Iterator[Lock]:
    """The right to write in `root`, during which `prune` waits.

    Jobs that overlap at a URL give a task's files the same bytes, and the last manifest stands.
    """
    _refuse_foreign(root)
    tables = Folder.at(root / TABLES)
    with tables.lock(LOCK, exclusive) as lock:
        if not lock.shared:  # so these are what a killed job was in the middle of writing
            tables.remove(tables.files(f"*/{temporary_pattern(_ANY_KEY + '*')}"))
            top = Folder.at(root)
            top.remove(fnmatch.filter(top.names(), temporary_pattern(MANIFEST)))
        yield lock


def record_snapshot(root: Location, tasks: Iterable[Location]) -> str:
    """List the task folders that a manifest depends on, and return the list's key."""
    names = sorted(map(Folder.at(root).name_of, tasks))
    snapshot = key_of(json.dumps(names))
    if not (path := root / TABLES / snapshot_name(snapshot)).exists():  # or readers lose their pins
        make_folder(path.parent)
        write_json(path, names)
    return snapshot


def prune(root: str | os.PathLike[str]) -> Pruned:
    """Delete the files that neither the manifest nor a running reader needs."""
    root = Artifacts.load(root).root
    tables = Folder.at(root / TABLES)
    with claim(root, exclusive=True):
        current = Artifacts.load(root)  # as it stands after any job that was running
        snapshots = set(tables.files(snapshot_name(_ANY_KEY)))
        newest = snapshots & {snapshot_name(current.manifest["snapshot"])}
        spared = pinned(tables.root, snapshots) | newest
        needed = {part.location.parent for part in current.all_parts}
        for snapshot in spared:
            needed |= {root / task for task in json.loads((tables.root / snapshot).read_bytes())}
        tables.remove(snapshots - spared)

        files = tables.files(f"*/{_ANY_KEY}/*")
        idle = [name for name in files if (tables.root / name).parent not in needed]
        sizes = []
        for kind in (_MARKER, _PART):  # in this order, no marker lists a missing file
            names = [name for name in idle if re.fullmatch(kind, name)]
            sizes += tables.map(lambda name: (tables.root / name).stat().st_size, names)
            tables.remove(names)
    return Pruned(len(sizes), sum(sizes), len(spared - newest))


def _refuse_foreign(root: Location) -> None:
    tables, manifest = root / TABLES, root / MANIFEST
    is_ours = (tables / LOCK).exists
    if manifest.exists():
        try:
            json.loads(manifest.read_bytes())
        except ValueError:
            if is_ours():
                return  # ours, and damaged
        Artifacts.load(root)  # refuses another program's manifest, and a newer format
    elif not is_ours() and Folder.at(tables).files() and not is_ours():  # a job may begin meanwhile
        raise InputError(
            f"{tables} holds files that gsla4rec did not write. Name another folder with --out."
        )
