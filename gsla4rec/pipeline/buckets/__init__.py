"""Divides a log into buckets by a hash of `session`, so that each session lies whole in one.

This module plans the tasks and imports no engine. `shuffle` moves the rows.
"""

import math
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version

from gsla4rec.pipeline.runner.store import Stage, Store
from gsla4rec.tables.artifacts import Part

EVENTS_PER_BUCKET = 950_000  # a bucket over LONGEST_SESSION is searched for such a session
BYTES_PER_EVENT = 10  # about the least that a stage writes, for the check of free space

BUCKETS = Stage("buckets", f"{__name__}.shuffle:shuffle_events", version=4, interim=True)


@dataclass(frozen=True)
class Partition:
    """The rows that the tasks of a shuffle wrote for one later task, in a file of each."""

    files: Sequence[Part]
    number: int


def make_buckets(store: Store, events: Sequence[Part], columns: Sequence[str]) -> list[Partition]:
    """Shuffle `columns` of files of events into buckets of about `EVENTS_PER_BUCKET` rows."""
    if "polars" not in sys.modules:  # its one thread pool is sized when it is first imported
        os.environ.setdefault("POLARS_MAX_THREADS", str(store.resources.threads))
    rows = sum(part.rows for part in events)
    count = max(1, math.ceil(rows / EVENTS_PER_BUCKET))
    shared = {"columns": columns, "buckets": count, "hash_version": version("polars")}
    tasks = [
        shared | {"first_file": at, "parts": parts} for at, parts in file_groups(events).items()
    ]
    return run_shuffle(store, BUCKETS, tasks, count, BYTES_PER_EVENT * rows // len(tasks))


def run_shuffle(
    store: Store, stage: Stage, tasks: Sequence[dict], partitions: int, bytes_each: int = 0
) -> list[Partition]:
    """Run a stage whose tasks end with `write_partitions`, and return the partitions."""
    outputs, per_file = store.run(stage, tasks, bytes_each), partitions_per_file(partitions)
    return [
        Partition([output.parts[number // per_file] for output in outputs], number)
        for number in range(partitions)
    ]


def partitions_per_file(partitions: int) -> int:
    """A file for each partition would make too many files, and one for all too long a footer."""
    return math.ceil(math.sqrt(partitions))


def file_groups(events: Sequence[Part]) -> dict[int, Sequence[Part]]:
    """A log's files in consecutive groups of about a bucket's size, by their first one's index."""
    runs = runs_of([part.rows for part in events], EVENTS_PER_BUCKET)
    return {run.start: events[run.start : run.stop] for run in runs}


def runs_of(sizes: Sequence[int], enough: int) -> Iterator[range]:
    """The indices of `sizes` in consecutive runs, each of which ends once it sums to `enough`."""
    first = total = 0
    for end, size in enumerate(sizes, 1):
        total += size
        if total >= enough or end == len(sizes):
            yield range(first, end)
            first, total = end, 0
