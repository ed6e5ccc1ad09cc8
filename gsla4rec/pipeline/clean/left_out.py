"""The tables of what `sessions` and `prefixes` leave out: `dropped` and `cold_samples`.

Each bucket finds its own rows. One task then sorts them all, so that a table's bytes do not depend
on the number of buckets, which grows with the test period.
"""

from collections.abc import Sequence

import polars as pl
import pyarrow.parquet as pq

from gsla4rec.pipeline.clean.ordering import TIME, find_drops
from gsla4rec.pipeline.clean.queries import select
from gsla4rec.pipeline.clean.rules import RULE, Context, Dropped
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.tables.artifacts import Part

ROWS_PER_GROUP = 500_000

_COLUMNS = ("session", "item", "time", "split", "row", "split_time", "click_index")


def find_dropped(clicks: pl.DataFrame, dropped: Dropped, test_cut: int) -> pl.DataFrame:
    """The dropped clicks between the window's start and the test cut, each with its `reason`."""
    clicks = clicks.select(_COLUMNS).filter(pl.col("time").cast(pl.Int64) < test_cut)
    reasons = [
        rows.to_frame().with_columns(reason=pl.lit(reason))
        for reason, rows in dropped.items()
        if reason != "before_window"
    ]
    none = pl.DataFrame(schema={"row": pl.Int64, "reason": pl.String})
    return clicks.join(pl.concat([none, *reasons]), on="row", maintain_order="left")


def find_cold_samples(
    clicks: pl.DataFrame, kept: pl.DataFrame, dropped: Dropped, context: Context
) -> pl.DataFrame:
    """The held-out clicks that would be targets if every item were known, but are none."""
    is_held_out = pl.col("split") != "train"
    clicks = clicks.select(_COLUMNS).filter(is_held_out)
    for reason in dropped.keys() & {"before_window", "robot", "past_cut"}:
        clicks = clicks.remove(_is_among(dropped[reason]))
    for rule in (RULE["long_session"], RULE["repeat"], RULE["short_session"]):
        if rule.applies(context):
            clicks = clicks.remove(find_drops(clicks, rule, context))
    targets = kept.filter(is_held_out, pl.col("session") == pl.col("session").shift())["row"]
    length = pl.int_range(pl.len(), dtype=pl.Int32).over("session")
    samples = clicks.set_sorted("session").with_columns(length=length).filter(pl.col("length") > 0)
    return samples.remove(_is_among(targets))


def with_raw_ids(clicks: pl.DataFrame, sessions: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """A bucket's rows as `sort_rows` takes them. `start` orders the sessions."""
    return clicks.with_columns(
        *sessions[clicks["session"]],
        *items[clicks["item"]],
        pl.col("time").cast(TIME),
        start=pl.col("split_time").min().over("session"),
    ).drop("row", "split_time")


def sort_rows(workspace: Workspace, rows: Sequence[Part], table: str, split: str | None) -> None:
    """Write the buckets' rows as one file of `table`, with the query of that name."""
    with select(workspace, table, rows) as in_order:
        batches = in_order.to_arrow_reader(ROWS_PER_GROUP)
        with pq.ParquetWriter(
            workspace.path(table, split),
            batches.schema,
            compression="zstd",
            use_dictionary=["item", "split", "reason", "length"],
            column_encoding={"session": "DELTA_BYTE_ARRAY"},
        ) as writer:
            for batch in batches:
                writer.write_batch(batch)


def _is_among(rows: pl.Series) -> pl.Expr:
    return pl.col("row").is_in(rows.implode())
