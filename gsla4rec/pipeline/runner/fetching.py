"""Brings a task's inputs from their URLs into the scratch folder, so that it sees local files.

Tasks on one machine share each copy. A copy that no running task lists is kept for later ones
only while all such copies fit in `IDLE_BYTES`.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import Any

from gsla4rec.common.errors import InputError
from gsla4rec.storage.files import checksum, temporary_name, temporary_pattern
from gsla4rec.storage.requests import AT_ONCE
from gsla4rec.storage.scratch import locked, made_once
from gsla4rec.storage.urls import Url

IDLE_BYTES = 500_000_000

_PIN = "pin"  # a file that lists the copies which one task is using


@contextmanager
def fetched(task: Mapping[str, Any], scratch: Path) -> Iterator[Mapping[str, Any]]:
    """`task` with a local `place` in each of its parts and inputs, however deep they lie."""
    home, wanted = scratch / "fetched", {}

    def relocate(file: Any) -> Any:
        # A log's suffixes can tell its format.
        name = "file" + "".join(
            suffix for suffix in file.place.key.suffixes[-3:] if len(suffix) < 10
        )
        path = home / f"{file.checksum}-{name}.copy" / name
        wanted[path] = file
        return replace(file, place=path)

    local = _map_remote(relocate, dict(task))
    if not wanted:
        yield task
        return
    home.mkdir(exist_ok=True)
    pin = temporary_name(home / _PIN)
    try:
        with locked(home):
            pin.write_text("\n".join(path.parent.name for path in wanted), "utf-8")
            _evict(home)
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(_fetch, wanted.values(), wanted))
        yield local
    finally:
        with locked(home):
            pin.unlink(missing_ok=True)


def _map_remote(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_remote(change, inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        remake = getattr(value, "_make", type(value))  # a NamedTuple has the first
        return remake([_map_remote(change, inner) for inner in value])
    if hasattr(value, "place") and hasattr(value, "checksum"):
        return change(value) if isinstance(value.place, Url) else value
    if is_dataclass(value) and not isinstance(value, type):
        fields = _map_remote(change, vars(value))
        return value if fields == vars(value) else replace(value, **fields)
    return value


def _fetch(file: Any, path: Path) -> None:
    def download(folder: Path) -> None:
        file.place.download(folder / path.name)
        if checksum(folder / path.name) != file.checksum:
            raise InputError(
                f"{file.place} has changed since its checksum was taken. Run the same command "
                "again. If this file of tables/ is named again, delete it first."
            )

    os.utime(made_once(path.parent, download))


def _evict(home: Path) -> None:
    pins = home.glob(temporary_pattern(_PIN))
    in_use = {name for pin in pins for name in pin.read_text("utf-8").split("\n")}
    idle = [folder for folder in home.glob("*.copy") if folder.name not in in_use]
    kept = 0
    for folder in sorted(idle, key=lambda folder: -folder.stat().st_mtime):
        kept += sum(file.stat().st_size for file in folder.iterdir())
        if kept > IDLE_BYTES:
            shutil.rmtree(folder)
