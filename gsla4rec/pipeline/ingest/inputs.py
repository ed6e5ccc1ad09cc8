"""Finds the files behind paths, folders and globs, in an order that does not depend on the call."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.runner.store import Stage, Store, Workspace
from gsla4rec.settings.resources import Resources
from gsla4rec.settings.source import PATH_KEYS, Source
from gsla4rec.storage.files import checksum, local_copy
from gsla4rec.storage.outputs import RECOMMENDATIONS, SWEEP_MARKER, is_signed
from gsla4rec.storage.requests import AT_ONCE
from gsla4rec.storage.urls import Place, Stat, Url, locate
from gsla4rec.tables.artifacts import MANIFEST, TABLES

# What lies beside logs in a folder. Any other file is read, so that none is skipped unnoticed.
_NOT_A_LOG = re.compile(
    r"[._].*|(readme|licen[cs]e)(\.\w+)?|thumbs\.db|desktop\.ini"
    r"|.*\.(md|ya?ml|crc|md5|sha256|item|user)",
    re.IGNORECASE,
)


CHECKSUM = Stage("checksums", f"{__name__}:checksum_object", version=1)


@dataclass(frozen=True)
class Input:
    """One file of the log."""

    place: Place
    label: str  # for messages and the manifest
    name: str  # for tables: unique in the log, and the same wherever its folder lies
    split: str | None
    size: int
    modified: int | None  # None at a URL, where each download is checked instead
    checksum: str

    @property
    def path(self) -> Path:
        """Where a task reads it. The store has fetched it if it lies at a URL."""
        assert isinstance(self.place, Path)
        return self.place

    def has_changed(self) -> bool:
        """Whether it was written to after its checksum was taken."""
        stat = self.path.stat()
        now = (stat.st_size, stat.st_mtime_ns)
        return self.modified is not None and now != (self.size, self.modified)

    @property
    def fingerprint(self) -> list[str]:
        return [self.checksum, self.name]


class _Found(NamedTuple):
    place: Place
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
    from gsla4rec.pipeline.ingest.frames import saved_frames

    with saved_frames(frames, store) as places:
        names = [f"frame {number}" for number in range(1, len(places) + 1)]
        yield store.map(_measure_file, list(map(_Found, places, names, names, strict=False)))


def _measure_file(file: _Found, resources: Resources) -> Input:
    place, label, name, split = file
    if isinstance(place, Url):
        with local_copy(place, resources.scratch) as copy:  # a web server may not tell the size
            return Input(place, label, name, split, copy.stat().st_size, None, checksum(copy))
    if not os.path.lexists(place):
        raise InputError(f"A worker cannot see {label}. Use a folder or a URL that all share.")
    if not place.is_file():
        raise InputError(f"{label} is not a regular file. Save the log to one and pass that.")
    try:
        stat, digest = place.stat(), checksum(place)
    except OSError as error:
        raise InputError(f"{label} cannot be read: {error.strerror}.") from None
    return Input(place, label, name, split, stat.st_size, stat.st_mtime_ns, digest)


def checksum_object(workspace: Workspace, url: Url, size: int, etag: str) -> dict[str, str]:
    digest = checksum(url, workspace.resources.scratch)
    if url.stat() != (size, etag):
        raise InputError(f"{url} changed while it was read. Run again once it is complete.")
    return {"checksum": digest}


def _measure(store: Store, files: list[_Found]) -> list[Input]:
    """An object's checksum is stored under its tag, so an unchanged one is not downloaded."""
    urls = [file.place for file in files if isinstance(file.place, Url)]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        stats: dict[Place, Stat] = dict(zip(urls, pool.map(Url.stat, urls), strict=True))
    tagged = {file: stat for file in files if (stat := stats.get(file.place)) and stat.etag}
    tasks = [{"url": f.place, "size": s.st_size, "etag": s.etag} for f, s in tagged.items()]
    inputs = {
        file: Input(*file, stat.st_size, None, output.notes["checksum"])
        for (file, stat), output in zip(tagged.items(), store.run(CHECKSUM, tasks), strict=True)
    }
    others = [file for file in files if file not in inputs]
    inputs.update(zip(others, store.map(_measure_file, others), strict=True))
    return [inputs[file] for file in files]


def _find(source: Source, output: Place) -> list[_Found]:
    """Each file once, by split and then by path. What a job wrote in `output` is passed over."""
    given = [key for key in PATH_KEYS if getattr(source, key)]
    if not given:
        raise InputError("There is nothing to read. Name a dataset, files, folders or globs.")
    if source.path and len(given) > 1:
        raise InputError(
            f"Both source.path and source.{given[1]} are set. Use source.path for one log, or "
            "source.train, source.valid and source.test for files already split."
        )
    found: dict[Place, _Found] = {}
    names: set[str] = set()
    for key in given:
        split = None if key == "path" else key
        files: list[tuple[Place, str]] = []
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
                    path.absolute(), str(path), _claim_name(name, path, names), split
                )
            elif (first := found[real].split) != split:
                raise InputError(f"{path} is in source.{first} and source.{key}. Keep it in one.")
    return list(found.values())


def _expand(text: str, output: Place) -> Sequence[tuple[Place, str]]:
    """The files that one argument stands for, each with its name below the argument's folder."""
    path = locate(os.path.expanduser(text))  # noqa: PTH111 (Path's raises on ~nobody)
    if isinstance(path, Url):
        return _expand_url(path, output)
    if path.is_dir():
        root, matches = path, [path]
    elif path.exists():
        return [(path, path.name)]
    else:
        root = next((parent for parent in path.parents if parent.is_dir()), Path())
        pattern = str(path.relative_to(root))
        matches = [root / m for m in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207
    written = _written(root, output)
    return [
        (file, file.relative_to(root).as_posix())
        for match in matches
        if not (_NOT_A_LOG.fullmatch(match.name) and path.name.strip("*") == "")
        for file in _walk(match, root, written)
    ]


def _expand_url(url: Url, output: Place) -> list[tuple[Url, str]]:
    """The same from one listing, since each question to a store is a round trip."""
    if url.is_file():
        return [(url, url.name)]
    from fsspec.utils import glob_translate

    root = url
    while glob.has_magic(root) and "/" in str(root.key) and not root.is_dir():
        root = root.parent
    pattern = str(url.relative_to(root)) if root != url else "*"
    is_match = re.compile(glob_translate(pattern)).fullmatch
    listed = root.files()
    sweeps = [f.parent for f in listed if f.name == SWEEP_MARKER and f.parent != root]
    written = [*_written(root, output), *sweeps]

    def is_log(file: Url) -> bool:
        names = file.relative_to(root).parts
        depths = [n for n in range(1, len(names) + 1) if is_match("/".join(names[:n]))]
        if not depths or any(map(file.is_relative_to, written)):
            return False
        # As on a file system: a match's own name counts only if no more than a star chose it.
        checked = names[depths[0] - (pattern.rpartition("/")[2].strip("*") == "") :]
        if any(name.startswith(".") for name in names) or any(map(_NOT_A_LOG.fullmatch, checked)):
            return False
        return not is_signed(file, RECOMMENDATIONS)

    with ThreadPoolExecutor(AT_ONCE) as pool:
        logs = compress(listed, pool.map(is_log, listed))
        return [(file, file.relative_to(root).as_posix()) for file in logs]


def _written(root: Place, output: Place) -> list[Place]:
    holds_logs = root.resolve().is_relative_to(output)  # as with --out .
    return [output / name for name in (TABLES, MANIFEST, "run")] if holds_logs else [output]


def _walk(path: Path, root: Path, written: list[Place]) -> Iterator[Path]:
    real = os.path.realpath(path)  # as text, since this runs for each of thousands of files
    if f"{real}/".startswith(tuple(f"{place}/" for place in written)):
        return
    if not path.is_dir():
        if not is_signed(path, RECOMMENDATIONS):
            yield path
    elif path == root or not (path / SWEEP_MARKER).exists():
        for child in path.iterdir():
            if not _NOT_A_LOG.fullmatch(child.name):
                yield from _walk(child, root, written)


def _claim_name(name: str, path: Place, taken: set[str]) -> str:
    """`name`, or as much more of the path as it takes to tell this file from earlier ones."""
    if name in taken:
        parts = Path(path.absolute()).parts
        options = ("/".join(parts[-depth:]) for depth in range(2, len(parts) + 1))
        name = next(option for option in options if option not in taken)
    taken.add(name)
    return os.fsencode(name).decode(errors="replace")


def _natural_order(file: tuple[Place, str]) -> tuple[list[str | int], str, str]:
    """day2 before day10."""
    place, name = file
    path = place if isinstance(place, Url) else os.path.abspath(place)  # noqa: PTH100 (not a link's target)
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if odd % 2 else piece for odd, piece in enumerate(pieces)], path, name
