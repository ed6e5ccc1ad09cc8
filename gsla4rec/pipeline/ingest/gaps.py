"""The tasks that cut users' clicks into sessions at long pauses, across all files.

Each bucket of users numbers its sessions, and deals the numbers back to the files they came from.
"""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsla4rec.pipeline.buckets import Bucket, Hand
from gsla4rec.pipeline.buckets.dealing import deal, pick_up, read_bucket
from gsla4rec.pipeline.buckets.sorting import stable_order
from gsla4rec.pipeline.ingest.schemas import write_events
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.settings.section import to_timedelta
from gsla4rec.tables.artifacts import Part


def number_sessions(
    workspace: Workspace, bucket: Bucket, gap: str, first_places: Sequence[int]
) -> None:
    """For each click, which of its user's sessions it is in, from 1."""
    events = read_bucket(bucket, workspace.resources)
    users = events["session"].dictionary_encode().combine_chunks().indices.to_numpy()
    times, places = events["time"].combine_chunks(), events["row"].to_numpy()
    order = stable_order(users, times)
    # Unsigned, since two times may be further apart than a signed number holds.
    moments = times.take(order).to_numpy().view(np.uint64)
    longest_pause = to_timedelta(gap) // timedelta(microseconds=1) * 1000
    pauses = np.cumsum(np.diff(moments, prepend=moments[:1]) > longest_pause)
    clicks = np.bincount(users)
    numbers = np.empty(len(users), np.int32)
    numbers[order] = 1 + pauses - np.repeat(pauses[np.cumsum(clicks) - clicks], clicks)
    stretches = np.searchsorted(first_places, places, "right") - 1
    deal(workspace, pa.table({"row": places, "number": numbers}), stretches, len(first_places))


def name_sessions(
    workspace: Workspace, parts: Sequence[Part], numbers: Hand, split: str | None
) -> None:
    """Write each of one stretch's `parts` again, with USER#N in place of the user."""
    remaining = pick_up(numbers).sort_by("row")["number"]
    for part in parts:
        with part.parquet() as file:
            events = file.read(use_threads=False)
        own, remaining = remaining[: len(events)].cast(pa.string()), remaining[len(events) :]
        names = pc.binary_join_element_wise(events["session"], own, f"#{split}-" if split else "#")
        write_events(events.set_column(0, "session", names), workspace.path("events"))
