"""Divides a log among tasks by a hash of `session`, so that each session lies whole in one bucket.

This module plans and imports no engine. `dealing` moves the rows, and `sorting` orders them.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module

from gsla4rec.pipeline.runner.markers import Output
from gsla4rec.pipeline.runner.store import Stage, Store
from gsla4rec.tables.artifacts import Part

EVENTS_PER_BUCKET = 1_600_000
MOST_SCANS = 4  # past this many buckets, spreading the events costs less than rescanning them
PLACES_PER_FILE = 2**40
BYTES_PER_EVENT = 10  # about the least that a stage writes, for the check of free space

SPREAD = Stage(
    "spread",
    f"{__name__}.dealing:spread_events",
    version=2,
    sql=("buckets/bucket.sql",),
    interim=True,
)


@dataclass(frozen=True)
class EventFiles:
    """Files of events in order. An event's place is first_place + file × PLACES_PER_FILE + row."""

    files: Sequence[Part]
    columns: tuple[str, ...] = ("session", "item", "time", "order")  # those worth reading
    first_place: int = 0

    def stretches(self) -> list[EventFiles]:
        """The log as runs of consecutive files, each about the size of a bucket."""
        return [
            replace(
                self,
                files=self.files[run.start : run.stop],
                first_place=run.start * PLACES_PER_FILE,
            )
            for run in runs_of([part.rows for part in self.files], EVENTS_PER_BUCKET)
        ]


@dataclass(frozen=True)
class Scan:
    """A bucket of a short log, which is found by reading all of it."""

    log: EventFiles
    number: int
    buckets: int
    engine: str | None  # DuckDB's hash may differ between versions, whose buckets must not mix


@dataclass(frozen=True)
class Hand:
    """What several tasks dealt to one other: the same row group of a file of each."""

    files: Sequence[Part]
    row_group: int


Bucket = Scan | Hand


def make_buckets(store: Store, log: EventFiles) -> list[Bucket]:
    events = sum(part.rows for part in log.files)
    count = max(1, math.ceil(events / EVENTS_PER_BUCKET))
    engine = import_module("duckdb").__version__ if count > 1 else None
    if count <= MOST_SCANS:
        return [Scan(log, number, count, engine) for number in range(count)]
    tasks = [{"log": stretch, "buckets": count, "engine": engine} for stretch in log.stretches()]
    spread = store.run(SPREAD, tasks, BYTES_PER_EVENT * events // len(tasks))
    return [*hands_of(spread, count)]


def hands_per_file(hands: int) -> int:
    """A file for each hand would make too many, and one for all too long a footer."""
    return math.ceil(math.sqrt(hands))


def hands_of(dealt: Sequence[Output], hands: int) -> list[Hand]:
    places = (divmod(hand, hands_per_file(hands)) for hand in range(hands))
    return [Hand([output.parts[file] for output in dealt], group) for file, group in places]


def runs_of(sizes: Sequence[int], enough: int) -> Iterator[range]:
    """The indices of `sizes` in runs, each of which ends once it holds `enough`."""
    first = held = 0
    for end, size in enumerate(sizes, 1):
        held += size
        if held >= enough or end == len(sizes):
            yield range(first, end)
            first, held = end, 0
