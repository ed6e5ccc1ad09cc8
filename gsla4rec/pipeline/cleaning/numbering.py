"""Merges the buckets in time order, numbers the sessions and cuts them into files.

A session's file follows from the samples before it in its split, so each task finds its own.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
import pyarrow as pa

from gsla4rec.artifacts import Part
from gsla4rec.pipeline.buckets.sorting import stable_order
from gsla4rec.pipeline.cleaning import parquet
from gsla4rec.pipeline.cleaning.clicks import TIME
from gsla4rec.pipeline.cleaning.runs import Keys, least_with, map_keys, read_rows
from gsla4rec.pipeline.store import Workspace

SCHEMA = pa.schema(
    {
        "session_id": pa.int32(),
        "session": pa.string(),
        "split": pa.string(),
        "items": pa.list_(pa.int32()),
        "times": pa.list_(TIME),
    }
)


def write_sessions(
    workspace: Workspace,
    kept: Sequence[Part],
    keys: Sequence[Part],
    file_edges: Sequence[int],
    first_id: int,
) -> None:
    """Write the files between `file_edges`, in samples. The split's ids begin at `first_id`."""
    split, runs = kept[0].split, [map_keys(part) for part in keys]
    starts, ends = _rows_before(runs, file_edges[0]), _rows_before(runs, file_edges[-1])
    own = list(map(slice, starts, ends))
    moments, places = (
        np.concatenate([run[key][rows] for run, rows in zip(runs, own, strict=True)])
        for key in ("last_moment", "first_place")
    )
    order = stable_order(moments, pa.array(places))
    sessions = pa.concat_tables(map(read_rows, kept, own)).combine_chunks()

    samples = sessions["items"].combine_chunks().value_lengths().to_numpy()[order] - 1
    samples_before = _samples(runs, starts) + np.cumsum(samples) - samples
    for start, end in pairwise(np.unique(samples_before.searchsorted(file_edges))):
        columns = {
            "session_id": first_id + sum(starts) + np.arange(start, end),
            "split": pa.repeat(split, end - start),
            **{name: sessions[name].take(order[start:end]) for name in sessions.column_names},
        }
        parquet.write(pa.table(columns, SCHEMA), workspace.path("sessions", split))


def _rows_before(runs: Sequence[Keys], samples: int) -> list[int]:
    """For each run, how many of its sessions have fewer than `samples` before them in the split."""

    def through_moment(moment: int, side: Literal["left", "right"] = "right") -> list[int]:
        return [int(run["last_moment"].searchsorted(moment, side)) for run in runs]

    moment = least_with(lambda moment: _samples(runs, through_moment(moment)), samples)
    tied = list(zip(runs, through_moment(moment, "left"), through_moment(moment), strict=True))

    def through_place(place: int) -> list[int]:
        return [a + int(run["first_place"][a:b].searchsorted(place, "right")) for run, a, b in tied]

    return through_place(least_with(lambda place: _samples(runs, through_place(place)), samples))


def _samples(runs: Sequence[Keys], rows: Sequence[int]) -> int:
    return sum(int(run["samples_so_far"][n - 1]) for run, n in zip(runs, rows, strict=True) if n)
