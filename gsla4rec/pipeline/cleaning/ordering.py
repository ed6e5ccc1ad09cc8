"""Gathers each session's events, wherever they lie in the files, and puts them in click order."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from gsla4rec.pipeline.cleaning import parquet
from gsla4rec.pipeline.cleaning.clicks import Clicks
from gsla4rec.pipeline.cleaning.partitions import Log
from gsla4rec.pipeline.engine import connect
from gsla4rec.pipeline.resources import Resources
from gsla4rec.pipeline.store import Workspace


def spread_events(workspace: Workspace, log: Log, groups: int, engine: str | None) -> None:
    """Deal a stretch of a long log into groups, so that each bucket has only one group to scan."""
    resources = replace(workspace.resources, threads=1)  # batches, and so bytes, follow threads
    with connect(resources) as connection, ExitStack() as files:
        events = bucketed_events(connection, log, groups).to_arrow_reader(500_000)
        options = {"schema": events.schema, "compression": "lz4", "use_dictionary": False}
        writers = [
            files.enter_context(pq.ParquetWriter(workspace.path("events"), **options))
            for _ in range(groups)
        ]
        for batch in events:
            for group, writer in enumerate(writers):
                writer.write_batch(batch.filter(batch["bucket"].to_numpy() == group))


def order_bucket(
    workspace: Workspace, log: Log, bucket: int, buckets: int, recipe: str, engine: str | None
) -> None:
    """Write one bucket's `spans` and `clicks`. `engine` is DuckDB's version, for the key."""
    order_clicks(select_bucket(log, bucket, buckets, workspace.resources), recipe).write(workspace)


def bucketed_events(connection: DuckDBPyConnection, log: Log, buckets: int) -> DuckDBPyRelation:
    return parquet.select(connection, "bucket", **vars(log), buckets=buckets)


def select_bucket(log: Log, bucket: int, buckets: int, resources: Resources) -> pa.Table:
    with connect(resources) as connection:
        events = bucketed_events(connection, log, buckets)
        return events.filter(f"bucket = {bucket}").to_arrow_table()


def order_clicks(events: pa.Table, recipe: str = "strict") -> Clicks:
    """Sessions as they first appear. Clicks by `order`, then time, then place in the files."""
    # Sorting on codes for the ids takes a fraction of the time of sorting on their text.
    sessions, items = (
        events[name].dictionary_encode().combine_chunks() for name in ("session", "item")
    )
    times, places = events["time"].combine_chunks(), events["row"].combine_chunks()
    keys = {"session": sessions.indices, "order": events["order"], "time": times, "place": places}
    if recipe == "literature":
        del keys["time"]
    ranked = pc.sort_indices(pa.table(keys).combine_chunks(), [(key, "ascending") for key in keys])
    places = places.take(ranked).to_numpy()
    clicks = Clicks(
        sessions=sessions.dictionary,
        lengths=np.bincount(sessions.indices.to_numpy()),
        items=items.take(ranked),
        times=times.take(ranked),
        moments=places,
        places=places,
    )
    return replace(clicks, moments=_moments(clicks, recipe))


def _moments(clicks: Clicks, recipe: str) -> np.ndarray:
    if clicks.times.null_count:
        return clicks.per_click(clicks.per_session(np.minimum, clicks.places))
    times = clicks.times.cast(pa.int64()).to_numpy()
    if recipe == "literature":  # a session's date is that of its last row
        is_last = clicks.places == clicks.per_click(clicks.per_session(np.maximum, clicks.places))
        return clicks.per_click(times[is_last])
    return times
