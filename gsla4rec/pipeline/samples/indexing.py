"""A history's files: reads its sessions, stores its index as NumPy files, and maps them back."""

import json
import mmap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.lib import format as npy

from gsla4rec.neighbors.evidence import recent_index
from gsla4rec.neighbors.history import ArrayCache, Arrays, History
from gsla4rec.neighbors.search import build_search_index
from gsla4rec.pipeline.runner import worker_cache
from gsla4rec.pipeline.runner.folder import key_of
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.settings.samples import Evidence, Neighbors
from gsla4rec.storage.scratch import made_once
from gsla4rec.tables.artifacts import Part
from gsla4rec.tables.ragged import Ragged


class MappedArrays(ArrayCache):
    """An array cache that starts from `files`, which are keyed by `group.array`.

    With a `folder`, other groups are built into it, and all processes that name it share them.
    """

    def __init__(self, files: Mapping[str, Path], folder: Path | None = None) -> None:
        super().__init__()
        self.folder, self.files = folder, dict[str, Path]()
        self._maps: list[mmap.mmap] = []
        self._map(files)

    def add(self, name: str, chunks: Iterable[Arrays]) -> None:
        if not self.folder:
            return super().add(name, chunks)
        made = made_once(self.folder / name, lambda folder: _write_arrays(chunks, folder))
        for pages in self._maps:  # what the build read need not stay in this process's memory
            pages.madvise(mmap.MADV_DONTNEED)
        self._map({f"{name}.{path.stem}": path for path in made.iterdir()})

    def _map(self, files: Mapping[str, Path]) -> None:
        self.files |= files
        for key, path in files.items():
            group, name = key.split(".")
            array = np.load(path, mmap_mode="r")
            self.groups.setdefault(group, {})[name] = np.asarray(array)
            self._maps.append(array.base)


def open_history(sessions: Iterable[Path], n_items: int, cache: ArrayCache) -> History:
    """The history in the files of `sessions`, which are read only if `cache` lacks their clicks."""
    clicks = cache.get("clicks", lambda: _read_clicks(sessions))
    return History(Ragged(clicks["offsets"], clicks["items"]), n_items, clicks.get("ended"), cache)


def run_history(files: Callable[[str], list[Path]], n_items: int) -> History:
    """The history in a run's `files(role)`: its index, or in format 1, its sessions."""
    arrays = {path.name.partition(".")[2].rpartition("-")[0]: path for path in files("index")}
    return open_history([] if arrays else files("history"), n_items, MappedArrays(arrays))


def shared_history(workspace: Workspace, parts: Sequence[Part], n_items: int) -> History:
    """A task's history: stored arrays, or files of `sessions` that each machine indexes once."""
    assert workspace.resources.scratch
    key = key_of(json.dumps([n_items, *(part.checksum for part in parts)]))
    folder = workspace.resources.scratch / f"history-{key}"
    files = [part.path for part in parts if part.table == "sessions"]
    arrays = {part.table: part.path for part in parts if part.table != "sessions"}
    return worker_cache.get(
        folder, lambda: open_history(files, n_items, MappedArrays(arrays, folder))
    )


def write_index(
    workspace: Workspace,
    history: Sequence[Part],
    n_items: int,
    rank_by: Literal["jaccard", "overlap"] | None = None,
    sessions_per_item: int | None = None,
) -> None:
    """Store the clicks and the search index, or else the arrays that only evidence reads."""
    cache = MappedArrays({}, workspace.folder / "arrays")
    opened = open_history([part.path for part in history], n_items, cache)
    if rank_by:
        build_search_index(opened, Neighbors(rank_by=rank_by))
    else:
        assert sessions_per_item
        recent_index(opened, Evidence(sessions_per_item))
    for name, file in sorted(cache.files.items()):
        if not name.startswith("clicks.ended" if rank_by else ("clicks", "counts")):
            file.rename(workspace.path(name, kind="npy"))


def _read_clicks(files: Iterable[Path]) -> Iterator[Arrays]:
    n_clicks = 0
    yield {"offsets": np.zeros(1, np.int64)}
    for file in files:
        sessions = pq.ParquetFile(file).read(["items", "times"])
        offsets, items = Ragged.from_arrow(sessions["items"])
        yield {"offsets": offsets[1:] + n_clicks, "items": items}
        if not sessions["times"].null_count:
            times = pc.list_flatten(sessions["times"]).cast(pa.int64()).to_numpy()
            yield {"ended": np.maximum.reduceat(times, offsets[:-1])}
        n_clicks += len(items)


def _write_arrays(chunks: Iterable[Arrays], folder: Path) -> None:
    """Append each chunk to its file. NumPy pads a header so that the row count can grow in it."""
    files: dict[str, IO[bytes]] = {}
    rows = Counter[str]()
    with ExitStack() as stack:
        for chunk in chunks:
            for key in list(chunk):
                if key not in files:
                    files[key] = stack.enter_context((folder / f"{key}.npy").open("wb"))
                file, array = files[key], np.ascontiguousarray(chunk.pop(key))
                rows[key] += len(array)
                shape = {"shape": (rows[key], *array.shape[1:])}
                file.seek(0)
                npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array) | shape)
                file.seek(0, 2)
                file.write(array.data)
                del array  # or it would stay in memory while the next chunk is built
