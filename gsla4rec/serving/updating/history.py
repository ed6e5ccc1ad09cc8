"""Writes a run's sessions, vocabulary and index again. Files that do not change are kept."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from gsla4rec.common.errors import InputError
from gsla4rec.neighbors.evidence import recent_index
from gsla4rec.neighbors.history import History
from gsla4rec.neighbors.popularity import measure_popularity
from gsla4rec.neighbors.search import build_search_index
from gsla4rec.pipeline.buckets.shuffle import write
from gsla4rec.pipeline.samples.indexing import MappedArrays, open_history
from gsla4rec.ranking.counts import COUNTED_CLICKS, Counts
from gsla4rec.serving.vocabulary import Vocabulary
from gsla4rec.settings import Settings
from gsla4rec.storage.stored import StoredFile
from gsla4rec.tables.clicks import latest_clicks, read_single_clicks
from gsla4rec.tables.signals import POPULARITY
from gsla4rec.training.run import Run
from gsla4rec.training.run_folder import Files, RunFolder

ROWS_PER_FILE = 2**16
COLUMNS = {
    "history": ["session", "items", "times"],
    "dropped": ["session", "item", "time", "split", "reason"],
}
ENDED = {"history": pl.col("times").list.max(), "dropped": pl.col("time")}
MOST_UNUSED = 0.2  # the share of items with no click left, past which they leave the vocabulary


class Addition(NamedTuple):
    """What an update changes."""

    kept: pl.DataFrame  # the clicks of whole sessions, for the history
    dropped: pl.DataFrame  # the others, each with a reason
    replaced: pl.Series  # the run's sessions that these take the place of
    vocabulary: Vocabulary
    window_start: int  # sessions that ended earlier are forgotten


class Written(NamedTuple):
    files: Files
    rows: np.ndarray  # for each item id, the one that it had in `Addition.vocabulary`
    popularity: np.ndarray
    counts: Counts


@dataclass(frozen=True)
class HistoryWriter:
    folder: RunFolder
    drafts: Path

    def write(self, run: Run, addition: Addition) -> Written:
        kept, names = addition.kept, addition.vocabulary.column
        kept = kept.with_columns(item=addition.vocabulary.encode(kept["item"].to_arrow()))
        added = {
            "history": kept.group_by("session", maintain_order=True).agg(
                items="item", times="time"
            ),
            "dropped": addition.dropped.with_columns(split=pl.lit("train")),
        }
        files: Files = {}
        for role, rows in added.items():
            is_kept = ~pl.col("session").is_in(addition.replaced.implode())
            if addition.window_start:
                is_kept &= ENDED[role].cast(pl.Int64) >= addition.window_start
            files[role] = self._revise(role, run.stored(role), is_kept, rows)
        if not files["history"]:
            raise InputError("No session would be left. Make split.window longer.")

        history, is_used = self._open(files["history"], len(names)), np.ones(len(names) + 1, bool)
        if addition.window_start:
            single = read_single_clicks(files["dropped"], names, addition.window_start).items
            is_unused = history.frequencies + np.bincount(single, minlength=len(is_used)) == 0
            if is_unused[1:].mean() > MOST_UNUSED:
                is_used[1:], names = ~is_unused[1:], names.filter(~is_unused[1:])
                files["history"] = self._renumber(files["history"], is_used.cumsum() - 1)
                history = self._open(files["history"], len(names))

        columns = measure_popularity(history)
        popularity = np.stack([np.pad(columns[name], (1, 0)) for name in POPULARITY])
        clicks = latest_clicks(files["history"], files["dropped"], names, COUNTED_CLICKS)
        files |= {"items": [self._write_items(names)], "index": self._index(history, run.settings)}
        return Written(files, np.flatnonzero(is_used), popularity, Counts.of(clicks))

    def _revise(
        self, role: str, files: Sequence[StoredFile], is_kept: pl.Expr, added: pl.DataFrame
    ) -> list[StoredFile]:
        """The rows of `files` that are kept, and `added` among them in time order."""
        ended, added, revised = ENDED[role], added.select(COLUMNS[role]), []
        for file in files:
            rows = pl.read_parquet(file.path, columns=COLUMNS[role], glob=False)
            is_here = (
                ended < rows.select(ended.max()).to_series().first() if len(rows) else pl.lit(False)
            )
            if file is files[-1] and len(rows) < 2 * ROWS_PER_FILE:
                is_here = pl.lit(True)
            kept, here, added = rows.filter(is_kept), added.filter(is_here), added.remove(is_here)
            if len(kept) == len(rows) and here.is_empty():
                revised.append(self.folder.adopt(file))
            else:
                revised += self._write(role, pl.concat([kept, here]))
        return revised + self._write(role, added)

    def _renumber(self, files: Sequence[StoredFile], new_ids: np.ndarray) -> list[StoredFile]:
        items = pl.col("items").list.eval(
            pl.lit(pl.Series(new_ids, dtype=pl.Int32)).gather(pl.element())
        )
        frames = (pl.read_parquet(f.path, columns=COLUMNS["history"], glob=False) for f in files)
        return [
            file for rows in frames for file in self._write("history", rows.with_columns(items))
        ]

    def _write_items(self, names: pa.Array) -> StoredFile:
        table = pa.table({"item_id": np.arange(1, len(names) + 1, dtype=np.int32), "item": names})
        return self._add("items", lambda path: pq.write_table(table, path, compression="zstd"))

    def _open(self, files: Sequence[StoredFile], n_items: int) -> History:
        cache = MappedArrays({}, self.drafts / f"index-{n_items}")
        return open_history([file.path for file in files], n_items, cache)

    def _index(self, history: History, settings: Settings) -> list[StoredFile]:
        """The arrays that `prepare` stores too. `history` is one that `_open` gave."""
        assert isinstance(history.cache, MappedArrays)
        build_search_index(history, settings.neighbors)
        recent_index(history, settings.evidence)
        return [
            self.folder.folder.add(path, f"index.{name}.npy", hashed=True)
            for name, path in sorted(history.cache.files.items())
            if name != "clicks.ended"
        ]

    def _write(self, role: str, rows: pl.DataFrame) -> list[StoredFile]:
        rows = rows.sort(ENDED[role], maintain_order=True)
        size = math.ceil(len(rows) / max(len(rows) // ROWS_PER_FILE, 1))
        parts = rows.iter_slices(size) if size else ()
        return [self._add(role, lambda path, part=part: write(path, part)) for part in parts]  # type: ignore[misc]

    def _add(self, stem: str, save: Callable[[Path], object]) -> StoredFile:
        save(path := self.drafts / f"{stem}.parquet")
        return self.folder.folder.add(path, hashed=True)
