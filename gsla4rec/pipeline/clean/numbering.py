"""Merges the buckets in time order, numbers the sessions and cuts them into files.

Each bucket writes a split's sessions as a sorted run of batches. The ends of the batches bound how
many samples come before each, and so tell a task which few may hold the sessions of its files.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsla4rec.pipeline.buckets.sorting import stable_order
from gsla4rec.pipeline.clean import parquet
from gsla4rec.pipeline.clean.clicks import TIME
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.tables.artifacts import Part

SCHEMA = pa.schema(
    {
        "session_id": pa.int32(),
        "session": pa.string(),
        "split": pa.string(),
        "items": pa.list_(pa.int32()),
        "times": pa.list_(TIME),
    }
)
_KEYS = ("last_moment", "first_place")


def in_time(sessions: pa.Table) -> np.ndarray:
    moments, places = (sessions[key].to_numpy() for key in _KEYS)
    return stable_order(moments, pa.array(places))


def write_run(
    workspace: Workspace, split: str, sessions: pa.Table, rows: np.ndarray, rows_per_batch: int
) -> None:
    """Write `rows`, which are in time order, and the first and last of each batch as `ends`."""
    firsts = np.arange(0, len(rows), rows_per_batch)
    batches = np.split(rows, firsts[1:])
    # Not Parquet, whose footer would grow with the batches and be parsed by every task.
    path = workspace.path("kept_sessions", split, "arrow")
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_file(path, sessions.schema, options=options) as writer:
        for batch in batches:
            writer.write_table(sessions.take(batch))

    ends = sessions.select(_KEYS).take([batch[end] for batch in batches for end in (0, -1)])
    sizes = {
        "sessions": np.diff(firsts, append=len(rows)),
        "samples": np.add.reduceat(_samples(sessions)[rows], firsts),
    }
    for name, size in sizes.items():
        ends = ends.append_column(name, pa.array(size.repeat(2), pa.int64()))
    parquet.write(ends, workspace.path("ends", split))


def plan_merges(workspace: Workspace, ends: Sequence[Part], edges: Sequence[int]) -> dict[str, Any]:
    """For the samples between each two `edges`: each run's batches to read, and what precedes."""
    table = pa.concat_tables(pa.table(parquet.read(part)) for part in ends)
    runs = np.repeat(np.arange(len(ends)), [part.rows // 2 for part in ends])
    sessions, samples = (table[name].to_numpy()[::2] for name in ("sessions", "samples"))

    order = in_time(table)
    ranks, (batches, is_last) = order.argsort(), np.divmod(order, 2)
    # The batches that end before one begins precede it. Those that begin before it ends may.
    least_before = np.cumsum(samples[batches] * is_last)[ranks[::2]]
    most_through = np.cumsum(samples[batches] * (1 - is_last))[ranks[1::2]]

    def merge(start: int, end: int) -> dict[str, Any]:
        is_past, is_begun = most_through <= start, least_before < end
        stretches = [np.bincount(runs[mark], minlength=len(ends)) for mark in (is_past, is_begun)]
        return {
            "batches": np.transpose(stretches).tolist(),
            "sessions_skipped": int(sessions[is_past].sum()),
            "samples_skipped": int(samples[is_past].sum()),
        }

    return {"merges": [merge(*stretch) for stretch in pairwise(edges)]}


def write_sessions(
    workspace: Workspace,
    kept: Sequence[Part],
    batches: Sequence[Sequence[int]],
    sessions_skipped: int,
    samples_skipped: int,
    file_edges: Sequence[int],
    first_id: int,
) -> None:
    """Write the files between `file_edges`. A session goes by the samples before it."""
    split = kept[0].split
    sessions = pa.concat_tables(map(_read_batches, kept, batches, strict=False)).combine_chunks()
    order = in_time(sessions)
    samples = _samples(sessions)[order]
    samples_before = samples_skipped + np.cumsum(samples) - samples
    for start, end in pairwise(np.unique(samples_before.searchsorted(file_edges))):
        own = sessions.drop_columns(list(_KEYS)).take(order[start:end])
        columns = {
            "session_id": first_id + sessions_skipped + np.arange(start, end),
            "split": pa.repeat(split, end - start),
            **{name: own[name] for name in own.column_names},
        }
        parquet.write(pa.table(columns, SCHEMA), workspace.path("sessions", split))


def _samples(sessions: pa.Table) -> np.ndarray:
    return pc.list_value_length(sessions["items"]).to_numpy() - 1


def _read_batches(kept: Part, stretch: Sequence[int]) -> pa.Table:
    with pa.OSFile(str(kept.path)) as file:
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
        return pa.Table.from_batches(map(reader.get_batch, range(*stretch)), reader.schema)
