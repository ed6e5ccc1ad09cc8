"""Finds the files behind paths, folders and globs, in an order that does not depend on the call."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import compress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.pipeline.ingest.warehouses import current_files, partition_columns
from gsla4rec.pipeline.runner.store import Stage, Store, Workspace
from gsla4rec.settings.resources import Resources
from gsla4rec.settings.source import PATH_KEYS, Source
from gsla4rec.storage.files import checksum, etag, etags, local_copy
from gsla4rec.storage.folder import Folder
from gsla4rec.storage.outputs import RECOMMENDATIONS, SWEEP_MARKER, is_signed
from gsla4rec.storage.stored import StoredFile
from gsla4rec.storage.urls import Location, locate
from gsla4rec.tables.artifacts import MANIFEST, TABLES
lazy from gsla4rec.pipeline.ingest.frames import saved_frames

# What lies beside logs in a folder. Any other file is read, so that none is skipped unnoticed.
_NOT_A_LOG = re.compile(
    r"[._].*|(readme|licen[cs]e)(\.\w+)?|thumbs\.db|desktop\.ini"
    r"|.*\.(md|ya?ml|crc|md5|sha256|item|user)",
    re.IGNORECASE,
)
_UNFINISHED = re.compile(  # as browsers, sync tools and Hadoop name a file that they are writing
    r".*\.(part|partial|filepart|(cr|op)?download|te?mp|_copying_|inprogress|incomplete|gstmp)",
    re.IGNORECASE,
)
_FOLDER_MARKER = "_$folder$"  # an empty object that Hadoop writes beside each folder

CHECKSUM = Stage("checksums", f"{__name__}:checksum_object", version=2)


@dataclass(frozen=True, kw_only=True)
class Input(StoredFile):
    """One file of the log."""

    label: str  # for messages and the manifest
    name: str  # for tables: unique in the log, and the same wherever its folder lies
    split: str | None
    size: int
    modified: int | None = None  # None if it is downloaded, since each download is checked

    def has_changed(self) -> bool:
        """Whether it was written to after its checksum was taken."""
        stat = self.path.stat()
        now = (stat.st_size, stat.st_mtime_ns)
        return self.modified is not None and now != (self.size, self.modified)

    @property
    def partition_columns(self) -> dict[str, str | None]:
        return partition_columns(self.label)

    @property
    def fingerprint(self) -> list[Any]:
        return [self.checksum, self.name, *self.partition_columns.items()]


class _Found(NamedTuple):
    location: Location
    label: str
    name: str
    split: str | None = None


@contextmanager
def open_inputs(store: Store, source: Source, frames: Sequence[Any]) -> Iterator[list[Input]]:
    """The `frames` as files, or else the files that `source` names. Workers take the checksums."""
    if not frames:
        yield _measure(store, _find(source, store.root))
        return
    if key := next((key for key in PATH_KEYS if getattr(source, key)), None):
        raise InputError(f"There are both frames and source.{key} to read. Give only one of them.")
    with saved_frames(frames, store) as files:
        names = [f"frame {number}" for number in range(1, len(files) + 1)]
        yield store.pool.map(_measure_file, list(map(_Found, files, names, names, strict=True)))


def _measure(store: Store, files: list[_Found]) -> list[Input]:
    """An object's checksum is stored under its ETag, so an unchanged one is not downloaded."""
    tags = etags(file.location for file in files)
    tagged = [file for file in files if file.location in tags]
    tasks = [{"url": file.location, "tag": tags[file.location]} for file in tagged]
    outputs = zip(tagged, store.run(CHECKSUM, tasks), strict=True)
    inputs = {file: Input(**file._asdict(), **output.notes) for file, output in outputs}
    others = [file for file in files if file not in inputs]
    inputs.update(zip(others, store.pool.map(_measure_file, others), strict=True))
    return [inputs[file] for file in files]


def _measure_file(file: _Found, resources: Resources) -> Input:
    with local_copy(file.location, resources.scratch) as path:  # a web server may tell no size
        if not os.path.lexists(path):
            raise InputError(
                f"A worker cannot see {file.label}. Use a folder or a URL that all share."
            )
        if not path.is_file():
            raise InputError(
                f"{file.label} is not a regular file. Save the log to one and pass that."
            )
        try:
            stat, digest = path.stat(), checksum(path)
        except OSError as error:
            raise InputError(f"{file.label} cannot be read: {error.strerror}.") from None
    modified = stat.st_mtime_ns if path == file.location else None
    return Input(**file._asdict(), checksum=digest, size=stat.st_size, modified=modified)


def checksum_object(workspace: Workspace, url: Location, tag: str) -> dict[str, Any]:
    notes = {"checksum": checksum(url, workspace.resources.scratch), "size": url.stat().st_size}
    if etag(url) != tag:
        raise InputError(f"{url} changed while it was read. Run again once it is complete.")
    return notes


def _find(source: Source, output: Location) -> list[_Found]:
    """Each file once, by split and then by path. What a job wrote in `output` is passed over."""
    given = [key for key in PATH_KEYS if getattr(source, key)]
    if not given:
        raise InputError("There is nothing to read. Name a dataset, files, folders or globs.")
    if source.path and len(given) > 1:
        raise InputError(
            f"Both source.path and source.{given[1]} are set. Use source.path for one log, or "
            "source.train, source.valid and source.test for files already split."
        )
    found: dict[Location, _Found] = {}
    names: set[str] = set()
    for key in given:
        split = None if key == "path" else key
        files: list[tuple[Location, str]] = []
        for text in getattr(source, key):
            if not (matches := _expand(text, output.resolve())):
                advice = "Check the path."
                if source.download:
                    advice = f"{source.download} Put it there, or add --set source.{key}=FILE."
                raise InputError(f"There is no log file at {text}. {advice}")
            files += matches
        for path, name in sorted(files, key=_natural_order):
            if (real := path.resolve()) not in found:
                found[real] = _Found(
                    path.absolute(), str(path), _unique_name(name, path, names), split
                )
            elif (first := found[real].split) != split:
                raise InputError(f"{path} is in source.{first} and source.{key}. Keep it in one.")
    return list(found.values())


def _expand(text: str, output: Location) -> list[tuple[Location, str]]:
    """The files that one argument stands for, each with its name below the argument's folder."""
    root = given = locate(os.path.expanduser(text))  # noqa: PTH111 (Path's raises on ~nobody)
    if given.exists() and not given.is_dir():
        return [(given, given.name)]
    pattern = PurePosixPath()
    while glob.has_magic(str(root)) and root.parent != root and not root.is_dir():
        root, pattern = root.parent, root.name / pattern
    written = [output]
    if f"{root.resolve()}/".startswith(f"{output}/"):  # as with --out .
        written = [output / name for name in (TABLES, MANIFEST, "run")]

    @cache
    def is_in_sweep(folder: Location) -> bool:
        return folder != root and (is_in_sweep(folder.parent) or (folder / SWEEP_MARKER).exists())

    def is_log(name: str) -> bool:
        if name.endswith(_FOLDER_MARKER):
            return False
        file = root / name
        if _UNFINISHED.fullmatch(name) and not _UNFINISHED.fullmatch(str(pattern)):
            log.warning("%s is left out, since its name marks it as unfinished.", name)
            return False
        is_written = f"{file.resolve()}/".startswith(tuple(f"{path}/" for path in written))
        return not (is_written or is_in_sweep(file.parent) or is_signed(file, RECOMMENDATIONS))

    folder = Folder.at(root)
    names = folder.files(str(pattern) if pattern.parts else "*", skip=_NOT_A_LOG.fullmatch)
    logs = list(compress(names, folder.map(is_log, names)))
    return [(root / name, name) for name in current_files(folder, logs)]


def _unique_name(name: str, path: Location, taken: set[str]) -> str:
    """`name`, or as much more of the path as it takes to tell this file from earlier ones."""
    if name in taken:
        parts = Path(path.absolute()).parts
        options = ("/".join(parts[-depth:]) for depth in range(2, len(parts) + 1))
        name = next(option for option in options if option not in taken)
    taken.add(name)
    return os.fsencode(name).decode(errors="replace")


def _natural_order(file: tuple[Location, str]) -> tuple[list[str | int], str, str]:
    """day2 before day10."""
    location, name = file
    path = os.path.normpath(location.absolute())  # not a link's target
    runs = re.split(r"([0-9]+)", path)
    return [int(run) if odd % 2 else run for odd, run in enumerate(runs)], path, name
