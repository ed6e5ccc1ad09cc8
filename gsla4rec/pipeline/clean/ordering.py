"""Puts each session's clicks together and in click order, wherever they lie in the files."""

from collections.abc import Iterator

import polars as pl
import pyarrow as pa

from gsla4rec.pipeline.buckets.shuffle import read_partition
from gsla4rec.pipeline.ingest import Events

TIME = pl.Datetime("us", "UTC")


def order_clicks(events: pl.DataFrame, recipe: str = "strict") -> pl.DataFrame:
    """Sort by session, `order`, time and position in the files, and add `split_time`."""
    keys = ["order"] if recipe == "literature" else ["order", "time"]
    keys = [key for key in keys if key in events and not events[key].has_nulls()]
    split_time = pl.col("time").cast(pl.Int64)
    if events["time"].has_nulls():
        split_time = pl.col("row").min().over("session")
    elif recipe == "literature":  # a session's date is that of its last row
        split_time = split_time.max_by("row").over("session")
    return events.sort("session", *keys, "row").with_columns(split_time=split_time)


def to_sessions(clicks: pl.DataFrame, *columns: pl.Expr) -> pl.DataFrame:
    """One row per session: `session`, the lists `items` and `times`, and `columns` aggregated."""
    clicks = clicks.set_sorted("session").with_columns(pl.col("time").cast(TIME))
    sessions = clicks.group_by("session", maintain_order=True).agg(
        pl.col("item").alias("items"), pl.col("time").alias("times"), *columns
    )
    if clicks["time"].has_nulls():
        return sessions.with_columns(times=pl.lit(None, pl.List(TIME)))
    return sessions


def ordered_sessions(events: Events) -> Iterator[pa.RecordBatch]:
    """Every session of a log, uncleaned: `session`, and its `items` and `times` in click order."""
    times = pa.list_(pa.timestamp("us", "UTC"))
    schema = pa.schema({"session": pa.string(), "items": pa.list_(pa.string()), "times": times})
    for buckets in events.buckets.values():
        for bucket in buckets:
            clicks = order_clicks(read_partition(bucket))
            sessions = to_sessions(clicks, pl.col("row").min()).sort("row").drop("row")
            yield from sessions.to_arrow().cast(schema).to_batches(50_000)
