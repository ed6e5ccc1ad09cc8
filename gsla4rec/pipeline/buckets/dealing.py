"""Hands rows from the tasks of one stage to those of the next, which each read only their own."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from gsla4rec.pipeline.buckets import PLACES_PER_FILE, Bucket, EventFiles, Hand, hands_per_file
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.settings.resources import Resources
from gsla4rec.tables.artifacts import patterns
from gsla4rec.tables.database import connect, query
from gsla4rec.tables.ragged import offsets_of

_IDS = ["session", "item"]
_RISING = ["time", "row"]


def bucketed_events(
    connection: DuckDBPyConnection, log: EventFiles, buckets: int
) -> DuckDBPyRelation:
    """The log's columns, each event's place as `row`, and its `bucket`."""
    parameters = {
        "files": patterns(log.files),
        "first_place": log.first_place,
        "places_per_file": PLACES_PER_FILE,
        "buckets": buckets,
    }
    events = connection.sql(query("buckets/bucket.sql"), params=parameters)
    return events.select(*(f'"{name}"' for name in (*log.columns, "row", "bucket")))


def read_bucket(bucket: Bucket, resources: Resources) -> pa.Table:
    """A bucket's events, in the order of the files."""
    if isinstance(bucket, Hand):
        return pick_up(bucket)
    with connect(resources) as connection:
        events = bucketed_events(connection, bucket.log, bucket.buckets)
        own = events.filter(f"bucket = {bucket.number}").select("* EXCLUDE (bucket)")
        return own.to_arrow_table()


def spread_events(workspace: Workspace, log: EventFiles, buckets: int, engine: str) -> None:
    """Deal a stretch of a long log into buckets. `engine` is DuckDB's version, for the key."""
    rows = max(1, sum(part.rows for part in log.files))
    with connect(workspace.resources) as connection:
        # As one batch, since taking rows from several would copy them all each time.
        events = bucketed_events(connection, log, buckets).to_arrow_table(rows).combine_chunks()
    deal(workspace, events.drop_columns("bucket"), events["bucket"].to_numpy(), buckets)


def deal(workspace: Workspace, table: pa.Table, hand_of_row: np.ndarray, hands: int) -> None:
    """Write each hand's rows, in order, as the row group at which `hands_of` points."""
    order = np.argsort(hand_of_row.astype(np.min_scalar_type(hands)), kind="stable")  # by radix
    rows = np.split(order, offsets_of(np.bincount(hand_of_row, minlength=hands))[1:-1])
    repeating = [name for name in table.column_names if name not in _RISING]
    for first in range(0, hands, hands_per_file(hands)):
        with pq.ParquetWriter(
            workspace.path("dealt"),
            table.schema,
            compression=dict.fromkeys(repeating, "zstd"),
            use_dictionary=repeating,
            dictionary_pagesize_limit=1 << 26,
            column_encoding=dict.fromkeys(_RISING, "DELTA_BINARY_PACKED"),
            write_statistics=False,
            store_schema=False,
        ) as writer:
            for own in rows[first : first + hands_per_file(hands)]:
                writer.write_table(table.take(own), row_group_size=max(1, len(own)))


def pick_up(hand: Hand) -> pa.Table:
    """The rows of a hand, with ids still coded, so that each is held and hashed less often."""
    tables = []
    for part in hand.files:
        footer = pq.read_metadata(part.path)
        ids = [name for name in footer.schema.names if name in _IDS]
        with pq.ParquetFile(part.path, metadata=footer, read_dictionary=ids) as file:
            tables.append(file.read_row_group(hand.row_group, use_threads=False))
    return pa.concat_tables(tables)
