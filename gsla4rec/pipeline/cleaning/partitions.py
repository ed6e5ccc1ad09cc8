"""How a log is divided among tasks. A session always lies whole in one hash bucket."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gsla4rec.artifacts import SPLITS, Part

EVENTS_PER_BUCKET = 1_600_000
PLACES_PER_FILE = 2**40


@dataclass(frozen=True)
class Log:
    """Files of events in order. An event's place is `first_place + file × step + row`."""

    files: Sequence[Part]
    first_place: int = 0
    places_per_file: int = PLACES_PER_FILE


def source_logs(parts: Sequence[Part], splits: Sequence[str | None]) -> dict[str | None, Log]:
    """The whole log under None, or one log for each split that the files came in."""
    return {
        split: Log([part for part, given in zip(parts, splits, strict=True) if given == split])
        for split in (None, *SPLITS)
        if split in splits
    }


def count_buckets(log: Log) -> int:
    return max(1, math.ceil(sum(part.rows for part in log.files) / EVENTS_PER_BUCKET))


def stretches(log: Log) -> list[Log]:
    """The log as runs of consecutive files, each about the size of a bucket."""
    runs, first, rows = [], 0, 0
    for end, part in enumerate(log.files, 1):
        rows += part.rows
        if rows >= EVENTS_PER_BUCKET or end == len(log.files):
            runs.append(Log(log.files[first:end], first * PLACES_PER_FILE))
            first, rows = end, 0
    return runs
