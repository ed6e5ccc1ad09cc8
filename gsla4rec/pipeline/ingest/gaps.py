"""The tasks that cut users' clicks into sessions at long pauses, across all files."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from gsla4rec.pipeline.buckets import Partition
from gsla4rec.pipeline.buckets.shuffle import (
    ROWS_PER_FILE,
    read_bucket,
    read_partition,
    scan,
    write_partitions,
)
from gsla4rec.pipeline.ingest.schemas import write_events
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.settings.section import to_timedelta
from gsla4rec.tables.artifacts import Part


def number_sessions(
    workspace: Workspace, bucket: Partition, gap: str, first_files: Sequence[int]
) -> None:
    """Number each user's sessions from 1, and shuffle the numbers back to their groups of files."""
    clicks = read_bucket(bucket)[0].sort("session", "time")
    pause = pl.col("time").cast(pl.Int64).cast(pl.Int128).diff()  # centuries overflow 64 bits
    is_long = pause > to_timedelta(gap) // timedelta(microseconds=1) * 1000
    numbers = clicks.with_columns(pauses=is_long.fill_null(False).cum_sum()).select(
        "row", number=1 + pl.col("pauses") - pl.col("pauses").first().over("session")
    )
    group = pl.lit(pl.Series(first_files)).search_sorted(pl.col("row") // ROWS_PER_FILE, "right")
    write_partitions(workspace, numbers, group - 1, len(first_files))


def name_sessions(
    workspace: Workspace,
    parts: Sequence[Part],
    first_file: int,
    numbers: Partition,
    split: str | None,
) -> None:
    """Write files again, with USER#N for the user. N is 0 for a user with too many clicks."""
    rows, found = read_partition(numbers).sort("row")
    for file, part in enumerate(parts, first_file):
        start, end = rows.search_sorted(pl.Series([file, file + 1]) * ROWS_PER_FILE)
        own = pl.zeros(part.rows, found.dtype, eager=True)
        own.scatter(rows[start:end] % ROWS_PER_FILE, found[start:end])
        name = pl.concat_str("session", own, separator=f"#{split}-" if split else "#")
        write_events(scan(part).collect().with_columns(name).to_arrow(), workspace.path("events"))
