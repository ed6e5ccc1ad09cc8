"""Keeps the arrays of a history and its indexes: in memory, or in files that are mapped."""

import copy
import mmap
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from gsla4rec.storage.scratch import made_once

Arrays = dict[str, np.ndarray]
Build = Callable[[], Iterable[Arrays]]  # yields pieces, which are joined end to end by name


class Shelf:
    """Groups of read-only arrays, each built on first use unless `files` has it already.

    `files` is keyed by `group.array`. With a `folder`, groups are built into it piece by piece,
    and all processes that name it share one copy.
    """

    def __init__(self, folder: Path | None = None, files: Mapping[str, Path] | None = None) -> None:
        self.folder, self.files = folder, dict[str, Path]()
        self._prefix = ""
        self._groups = defaultdict[str, Arrays](dict)
        self._maps: list[mmap.mmap] = []
        self._building = threading.RLock()
        self._map(files or {})

    def group(self, name: str, build: Build) -> Arrays:
        name = self._prefix + name
        with self._building:
            if name not in self._groups:
                self._build(name, build)
            return self._groups[name]

    def part(self, name: str) -> Shelf:
        """The same shelf, for groups whose names start with `name`."""
        part = copy.copy(self)
        part._prefix = f"{name}_"
        return part

    def _build(self, name: str, build: Build) -> None:
        if not self.folder:
            self._groups[name] = _join(build())
            return
        made = made_once(self.folder / name, lambda folder: _write(build(), folder))
        for pages in self._maps:  # what the build read need not stay in this process's memory
            pages.madvise(mmap.MADV_DONTNEED)
        self._map({f"{name}.{path.stem}": path for path in made.iterdir()})

    def _map(self, files: Mapping[str, Path]) -> None:
        self.files |= files
        for key, path in files.items():
            group, name = key.split(".")
            array = np.load(path, mmap_mode="r")
            self._groups[group][name] = np.asarray(array)
            self._maps.append(array.base)


def _join(pieces: Iterable[Arrays]) -> Arrays:
    gathered = defaultdict(list)
    for piece in pieces:
        for key, array in piece.items():
            gathered[key].append(array)
    joined = {key: np.concatenate(arrays) for key, arrays in gathered.items()}
    for array in joined.values():
        array.flags.writeable = False  # as mapped arrays are, so the same compiled kernels serve
    return joined


def _write(pieces: Iterable[Arrays], folder: Path) -> None:
    files: dict[str, IO[bytes]] = {}
    rows = defaultdict[str, int](int)
    with ExitStack() as stack:
        for piece in pieces:
            for key in list(piece):
                if key not in files:
                    files[key] = stack.enter_context((folder / f"{key}.npy").open("wb"))
                rows[key] += len(piece[key])
                _append(files[key], np.ascontiguousarray(piece.pop(key)), rows[key])


def _append(file: IO[bytes], array: np.ndarray, rows: int) -> None:
    """The format pads its header so that the number of rows can grow in place."""
    file.seek(0)
    header = npy.header_data_from_array_1_0(array) | {"shape": (rows, *array.shape[1:])}
    npy.write_array_header_1_0(file, header)
    file.seek(0, 2)
    file.write(array.data)
