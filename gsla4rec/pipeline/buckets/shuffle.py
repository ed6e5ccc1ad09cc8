"""Moves rows between the tasks of two stages, through Parquet files."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from gsla4rec.pipeline.buckets import Partition, partitions_per_file
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.settings.cleaning import LONGEST_SESSION
from gsla4rec.tables.artifacts import Part

ROWS_PER_FILE = 2**40  # a log with no time stores its cuts in these units, so it must not change


def scan(*parts: Part) -> pl.LazyFrame:
    return pl.scan_parquet([part.path for part in parts], glob=False, hive_partitioning=False)


def read(*parts: Part) -> pl.DataFrame:
    return scan(*parts).collect(engine="in-memory").rechunk()


def scan_events(parts: Sequence[Part], first_file: int = 0) -> pl.LazyFrame:
    """Consecutive files of events, with `row` made file × ROWS_PER_FILE + row in the file."""
    ends = pl.lit(pl.Series([part.rows for part in parts]).cum_sum())
    file = ends.search_sorted(pl.col("file"), side="right").cast(pl.Int64) + first_file
    events = scan(*parts).with_row_index("file")
    return events.with_columns(pl.col("row") + file * ROWS_PER_FILE).drop("file")


def shuffle_events(
    workspace: Workspace,
    parts: Sequence[Part],
    first_file: int,
    columns: Sequence[str],
    buckets: int,
    hash_version: str,
) -> None:
    """Write events by bucket. `hash_version` is only for the key, since Polars' hash may change."""
    events = scan_events(parts, first_file).select(pl.selectors.by_name("row", *columns))
    rows = events.collect(engine="in-memory")
    write_partitions(workspace, rows, pl.col("session").hash() % buckets, buckets)


def write_partitions(workspace: Workspace, rows: pl.DataFrame, number: pl.Expr, count: int) -> None:
    """Write each of `count` partitions as a row group. `number` gives a row's partition."""
    rows = rows.with_columns(partition_number=number.cast(pl.Int32))
    found, empty = rows.partition_by("partition_number", as_dict=True), rows.clear()
    for numbers in batched(range(count), partitions_per_file(count), strict=False):
        write(workspace.path("partitions"), *(found.get((n,), empty) for n in numbers))


def scan_partition(partition: Partition) -> pl.LazyFrame:
    return scan(*partition.files).filter(partition_number=partition.number).drop("partition_number")


def read_partition(partition: Partition) -> pl.DataFrame:
    return scan_partition(partition).collect(engine="in-memory")


def read_bucket(bucket: Partition) -> tuple[pl.DataFrame, dict[str, int]]:
    """A bucket's events, less the sessions too long to hold in memory, and the clicks of those."""
    events, too_long = scan_partition(bucket), {}
    if events.select(pl.len()).collect(engine="streaming").item() > LONGEST_SESSION:
        counts = events.group_by("session").len().filter(pl.col("len") > LONGEST_SESSION)
        too_long = dict(sorted(counts.collect(engine="streaming").rows()))
    if not too_long:
        return read_partition(bucket), {}
    rest = events.remove(pl.col("session").is_in(list(too_long)))
    return rest.collect(engine="streaming"), too_long


def write(path: Path, *row_groups: pl.DataFrame) -> None:
    """Write Parquet whose bytes depend on the rows alone, not on how threads chunked them."""
    schema = row_groups[0].schema
    rising = [name for name, kind in schema.items() if kind.is_integer() or kind.is_temporal()]
    with pq.ParquetWriter(
        path,
        row_groups[0].clear().to_arrow().schema,
        compression="lz4",
        use_dictionary=["order", "split"],
        column_encoding=dict.fromkeys(rising, "DELTA_BINARY_PACKED"),
        write_statistics=["partition_number", "session_id", "split"],
        store_schema=False,  # or Arrow would read back Polars' large_string and large_list
    ) as writer:
        for rows in row_groups:
            writer.write_table(rows.rechunk().to_arrow(), row_group_size=max(1, len(rows)))
