"""Puts each session's clicks together and in click order, wherever they lie in the files."""

from collections.abc import Iterator

import polars as pl
import pyarrow as pa

from gsla4rec.pipeline.buckets.shuffle import ROWS_PER_FILE, read_bucket, scan_partition
from gsla4rec.pipeline.clean.rules import RULE, Context, Rule
from gsla4rec.pipeline.ingest import Events
from gsla4rec.settings.cleaning import Clean

TIME = pl.Datetime("us", "UTC")
LAST_CLICKS = 10_000  # of a session too long for memory, those that `ordered_sessions` gives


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
    clicks = clicks.sort("session", *keys, "row")
    return clicks, pl.Series("session", session.dictionary), pl.Series("item", item.dictionary)


def find_drops(clicks: pl.DataFrame, rule: Rule, context: Context) -> pl.Series:
    """For each of the ordered clicks, whether `rule` drops it."""
    clicks = clicks.set_sorted("session")
    if not rule.among:
        return clicks.select(rule.drops(context)).to_series()
    among = clicks.select(rule.among(context)).to_series()
    drops = clicks.filter(among).select(rule.drops(context)).to_series()
    return among.scatter(among.arg_true(), drops)


def count_overlap(clicks: pl.DataFrame) -> dict[str, int]:
    """The clicks whose session and time an earlier file has too, and those with its item too."""
    file = pl.col("row") // ROWS_PER_FILE
    resumed, repeated = (file > file.min().over("session", "time", *by) for by in ([], ["item"]))
    return clicks.select(resumed=resumed.sum(), repeated=repeated.sum()).row(0, named=True)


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
    """Every session of a log, less rows sent twice: `session`, `items` and `times`, in order."""
    times = pa.list_(pa.timestamp("us", "UTC"))
    schema = pa.schema({"session": pa.string(), "items": pa.list_(pa.string()), "times": times})
    for split, buckets in events.buckets.items():
        for bucket in buckets:
            rows, too_long = read_bucket(bucket)
            for name in too_long:
                own = scan_partition(bucket).filter(session=name)
                rows.vstack(own.top_k(LAST_CLICKS, by=["time", "row"]).collect(), in_place=True)
            clicks, names, items = order_clicks(rows)
            if not (split or events.has_coarse_times):
                clicks = clicks.remove(find_drops(clicks, RULE["duplicate"], Context(Clean())))
            sessions = to_sessions(clicks.with_columns(items[clicks["item"]])).with_columns(names)
            yield from sessions.to_arrow().cast(schema).to_batches(50_000)
