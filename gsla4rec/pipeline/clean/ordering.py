"""Puts each session's clicks together and in click order, wherever they lie in the files."""

from collections.abc import Iterator

import polars as pl
import pyarrow as pa

from gsla4rec.pipeline.buckets.shuffle import read_partition
from gsla4rec.pipeline.ingest import Events

TIME = pl.Datetime("us", "UTC")


def order_clicks(
    events: pl.DataFrame, recipe: str = "strict"
) -> tuple[pl.DataFrame, pl.Series, pl.Series]:
    """The clicks by session, `order`, time and position in the files, and the sessions and items.

    In the clicks `session` and `item` are indices into those two, since text is slow to work on.
    """
    keys = ["order"] if recipe == "literature" else ["order", "time"]
    keys = [key for key in keys if key in events and not events[key].has_nulls()]
    session, item = (events[name].to_arrow().dictionary_encode() for name in ("session", "item"))
    clicks = events.with_columns(session=pl.Series(session.indices), item=pl.Series(item.indices))
    clicks = clicks.sort("session", *keys, "row").drop("order", strict=False)
    return clicks, pl.Series("session", session.dictionary), pl.Series("item", item.dictionary)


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
            clicks, names, items = order_clicks(read_partition(bucket))
            sessions = to_sessions(clicks.with_columns(items[clicks["item"]])).with_columns(names)
            yield from sessions.to_arrow().cast(schema).to_batches(50_000)
