"""The tasks that take one bucket through the rules, and the columns that the rules read."""

from typing import Any

import polars as pl

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.buckets import Partition
from gsla4rec.pipeline.buckets.shuffle import read_partition, scan, write
from gsla4rec.pipeline.clean.cuts import NEVER, Cuts
from gsla4rec.pipeline.clean.numbering import look_up
from gsla4rec.pipeline.clean.ordering import order_clicks, to_sessions
from gsla4rec.pipeline.clean.rules import RULES, Context
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.settings.cleaning import LONGEST_SESSION
from gsla4rec.settings.resources import Resources
from gsla4rec.tables.artifacts import SPLITS, Part
from gsla4rec.tables.database import connect, query

type Dropped = dict[str, pl.Series]  # by reason, the `row` of each click


def apply_rules(
    clicks: pl.DataFrame, context: Context, before_cuts: bool = False
) -> tuple[pl.DataFrame, Dropped]:
    """The clicks that pass the rules before `past_cut`, or else the rest, and those dropped."""
    first = [rule.reason for rule in RULES].index("past_cut")
    dropped = {}
    for rule in RULES[:first] if before_cuts else RULES[first:]:
        if rule.applies(context):
            drops = clicks.set_sorted("session").select(rule.drops(context).fill_null(False))
            dropped[rule.reason] = clicks["row"].filter(drops.to_series())
            clicks = clicks.remove(drops.to_series())
    return clicks, dropped


def with_split(clicks: pl.DataFrame, cuts: Cuts) -> pl.DataFrame:
    """Add the session's `split`, and the end of the period in which the session starts."""
    start = clicks.set_sorted("session").select(pl.col("split_time").min().over("session"))
    is_test, is_valid = start.to_series() >= cuts.test, start.to_series() >= cuts.valid
    end = pl.when(is_test).then(NEVER).when(is_valid).then(cuts.test)
    if cuts.random_valid:
        with connect(Resources(threads=1)) as db:
            db.register("clicks", clicks.select("session").to_arrow())
            draws = db.sql(query("clean/random_draw.sql"), params={"seed": str(cuts.seed)}).pl()
        is_valid = draws["draw"] < cuts.random_valid
    train, valid, test = (pl.lit(split, pl.Enum(SPLITS)) for split in SPLITS)
    return clicks.with_columns(
        split=pl.when(is_test).then(test).when(is_valid).then(valid).otherwise(train),
        period_end=end.otherwise(min(cuts.valid, cuts.test)),
    )


def with_items(clicks: pl.DataFrame, context: Context) -> pl.DataFrame:
    """Add `item_clicks` and, once the items are numbered, `item_id`."""
    assert context.item_counts
    known = look_up(context.item_counts, clicks["item"]).rename({"clicks": "item_clicks"})
    if context.items:
        known = known.join(look_up(context.items, clicks["item"]).drop("clicks"), "item", "left")
    joined = clicks.lazy().join(known.lazy(), on="item", how="left", maintain_order="left")
    return joined.with_columns(pl.col("item_clicks").fill_null(0)).collect(engine="in-memory")


def order_bucket(workspace: Workspace, bucket: Partition, context: Context) -> dict[str, Any]:
    """Write a bucket's clicks in order, less those that the rules before `past_cut` drop."""
    clicks = order_clicks(read_partition(bucket), context.clean.recipe)
    clicks, dropped = apply_rules(clicks, context, before_cuts=True)
    write(workspace.path("clicks"), clicks.drop("order", strict=False))
    _write_starts(workspace, clicks)
    return {"dropped": {reason: len(rows) for reason, rows in dropped.items()}}


def surviving_starts(workspace: Workspace, bucket: Part, context: Context) -> None:
    """Write the starts of the sessions that pass the rules, for a recipe that filters first."""
    clicks = with_items(with_split(scan(bucket).collect(), context.cuts), context)
    _write_starts(workspace, apply_rules(clicks, context)[0])


def count_items(workspace: Workspace, bucket: Part, context: Context) -> None:
    """Write each item's clicks that count towards `clean.min_item_clicks`."""
    counts = pl.col("split_time") < context.cuts.test
    if context.clean.recipe == "literature":
        counts = pl.len().over("session") >= context.clean.min_session_length
    _write_counts(workspace, scan(bucket).set_sorted("session").filter(counts))


def keep_sessions(workspace: Workspace, bucket: Part, context: Context) -> dict[str, Any]:
    """Write the training and validation sessions that remain or, given `items`, the test ones."""
    clicks = scan(bucket).collect()
    carried = clicks.drop("session", "item", "time", "row", "split_time").columns
    is_wanted = (pl.col("split") == "test") == bool(context.items)
    clicks = with_split(clicks, context.cuts).filter(is_wanted).set_sorted("session")
    # A click past the cut must not settle even a tie between two earlier sessions.
    row = pl.when(pl.col("split_time") < pl.col("period_end")).then("row")
    clicks = clicks.with_columns(first_row=row.min().over("session"))
    kept, dropped = apply_rules(with_items(clicks, context), context)

    keys = pl.first("split", "first_row"), pl.max("split_time"), pl.len().alias("clicks")
    sessions = to_sessions(kept, pl.selectors.by_name(carried), *keys)
    if len(endless := sessions.filter(pl.col("clicks") > LONGEST_SESSION)):
        raise InputError(
            f"The session {endless['session'][0]!r} has {endless['clicks'][0]:,} clicks, and the "
            f"limit is {LONGEST_SESSION:,}. Check that --session names the right column, or drop "
            "such sessions with clean.max_session_length."
        )
    write(workspace.path("kept"), sessions.drop("clicks"))
    write(workspace.path("sort_keys"), sessions["split", "split_time", "first_row", "clicks"])
    _write_counts(workspace, kept.lazy())
    return {
        "read": len(clicks),
        "clicks": dict(kept["split"].value_counts(sort=True).rows()),
        "dropped": {reason: len(rows) for reason, rows in dropped.items()},
    }


def _write_starts(workspace: Workspace, clicks: pl.DataFrame) -> None:
    sessions = clicks.set_sorted("session").group_by("session", maintain_order=True)
    starts = sessions.agg(start=pl.min("split_time"), last=pl.max("split_time"))
    write(workspace.path("starts"), starts.drop("session"))


def _write_counts(workspace: Workspace, clicks: pl.LazyFrame) -> None:
    write(workspace.path("counts"), clicks.group_by("item").len("clicks").sort("item").collect())
