"""The tasks that take one bucket through the rules, and the columns that the rules read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.buckets import Partition
from gsla4rec.pipeline.buckets.shuffle import read, read_bucket, write
from gsla4rec.pipeline.clean.cuts import NEVER, Cuts
from gsla4rec.pipeline.clean.left_out import find_cold_samples, find_dropped, with_raw_ids
from gsla4rec.pipeline.clean.numbering import look_up
from gsla4rec.pipeline.clean.ordering import count_overlap, find_drops, order_clicks
from gsla4rec.pipeline.clean.robots import MEASURES, histogram, measure
from gsla4rec.pipeline.clean.rules import RULE, RULES, Bucket, Context, Dropped
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.settings.cleaning import LONGEST_SESSION
from gsla4rec.settings.resources import Resources
from gsla4rec.tables.artifacts import SPLITS
from gsla4rec.tables.database import connect, query


def apply_rules(
    clicks: pl.DataFrame, context: Context, before_cuts: bool = False
) -> tuple[pl.DataFrame, Dropped]:
    """The clicks that pass the rules before the cuts, or else the rest, and those dropped."""
    first = [rule.reason for rule in RULES].index("before_window")
    dropped = {}
    for rule in RULES[:first] if before_cuts else RULES[first:]:
        if rule.applies(context) and (drops := find_drops(clicks, rule, context)).any():
            dropped[rule.reason], clicks = clicks["row"].filter(drops), clicks.remove(drops)
    return clicks, dropped


def with_split_time(clicks: pl.DataFrame, recipe: str) -> pl.DataFrame:
    """Add `split_time`, which the cuts are compared with."""
    split_time = pl.col("time").cast(pl.Int64)
    if clicks["time"].has_nulls():
        split_time = pl.col("row").min().over("session")
    elif recipe == "literature":  # a session's date is that of its last row
        split_time = split_time.max_by("row").over("session")
    return clicks.set_sorted("session").with_columns(split_time=split_time)


def with_split(clicks: pl.DataFrame, sessions: pl.DataFrame, cuts: Cuts) -> pl.DataFrame:
    """Add the session's `split`, and the end of the period in which the session starts."""
    start = clicks.select(pl.col("split_time").min().over("session")).to_series()
    is_test, is_valid = start >= cuts.test, start >= cuts.valid
    end = pl.when(is_test).then(NEVER).when(is_valid).then(cuts.test)
    if cuts.random_valid:
        with connect(Resources(threads=1)) as db:
            db.register("sessions", sessions.to_arrow())
            draws = db.sql(query("clean/random_draw.sql"), params={"seed": str(cuts.seed)}).pl()
        is_valid = draws["draw"][clicks["session"]] < cuts.random_valid
    train, valid, test = (pl.lit(split, pl.Enum(SPLITS)) for split in SPLITS)
    return clicks.with_columns(
        split=pl.when(is_test).then(test).when(is_valid).then(valid).otherwise(train),
        period_end=end.otherwise(min(cuts.valid, cuts.test)),
    )


def with_items(clicks: pl.DataFrame, items: pl.DataFrame, context: Context) -> pl.DataFrame:
    """Add `item_clicks` and, once the items are numbered, `item_id`."""
    assert context.item_counts
    known = look_up(context.item_counts, items).select(item_clicks=pl.col("clicks").fill_null(0))
    if context.items:
        known = known.with_columns(look_up(context.items, items)["item_id"])
    return clicks.with_columns(known[clicks["item"]])


def order_bucket(
    workspace: Workspace, bucket: Partition, context: Context, may_overlap: bool
) -> dict[str, Any]:
    """Write a bucket's clicks in order, less those that the rules before the cuts drop."""
    events, too_long = read_bucket(bucket)
    if too_long and not (context.clean.drop_robots or context.clean.max_session_length):
        name, length = too_long.popitem()
        raise InputError(
            f"The session {name!r} has {length:,} clicks, and the limit is {LONGEST_SESSION:,}. "
            "Check that --session names the right column, or drop such sessions with "
            "clean.max_session_length."
        )
    clicks, sessions, items = order_clicks(events, context.clean.recipe)
    clicks, dropped = apply_rules(clicks, context, before_cuts=True)
    write(workspace.path("clicks"), clicks.drop("order", strict=False))
    write(workspace.path("session_names"), sessions.to_frame())
    write(workspace.path("item_names"), items.to_frame())
    _write_starts(workspace, with_split_time(clicks, context.clean.recipe))
    counts = {reason: len(rows) for reason, rows in dropped.items()}
    counts["robot" if context.clean.drop_robots else "long_session"] = sum(too_long.values())
    return {"dropped": counts, "overlap": count_overlap(clicks) if may_overlap else {}}


def measure_sessions(workspace: Workspace, bucket: Bucket, context: Context) -> dict[str, Any]:
    """Histograms of the sessions that have several clicks before the test cut."""
    clicks = _read_window(bucket, context).filter(pl.col("split_time") < context.cuts.test)
    sessions = clicks.group_by("session").agg(**measure()).filter(pl.col("clicks") > 1)
    return {name: histogram(sessions[name]) for name in MEASURES}


def window_starts(workspace: Workspace, bucket: Bucket, context: Context) -> None:
    """Write the starts of the sessions that did not end before the window."""
    _write_starts(workspace, _read_window(bucket, context))


def surviving_starts(workspace: Workspace, bucket: Bucket, context: Context) -> None:
    """Write the starts of the sessions that pass the rules, for a recipe that filters first."""
    clicks = with_split(_read_clicks(bucket, context), pl.DataFrame(), context.cuts)
    clicks = with_items(clicks, read(bucket["item_names"]), context)
    _write_starts(workspace, apply_rules(clicks, context)[0])


def count_items(workspace: Workspace, bucket: Bucket, context: Context) -> None:
    """Write each item's clicks that count towards `clean.min_item_clicks`."""
    clicks, counts = _read_window(bucket, context), pl.col("split_time") < context.cuts.test
    if context.clean.recipe == "literature":
        counts = pl.len().over("session") >= context.clean.min_session_length
    if context.limits:
        counts &= ~find_drops(clicks, RULE["robot"], context)
    _write_counts(
        workspace, clicks.select(pl.col("item").filter(counts)), read(bucket["item_names"])
    )


def keep_sessions(
    workspace: Workspace, bucket: Bucket, context: Context, tables: Sequence[str] = ()
) -> dict[str, Any]:
    """Write which training and validation clicks remain or, given `items`, which test clicks.

    Also write the bucket's rows of `tables`, which may name `dropped` and `cold_samples`.
    """
    names, items = read(bucket["session_names"]), read(bucket["item_names"])
    clicks = with_split(_read_clicks(bucket, context), names, context.cuts)
    is_wanted = (pl.col("split") == "test") == bool(context.items)
    clicks = clicks.with_row_index("click_index").filter(is_wanted)
    # A click past the cut must not settle even a tie between two earlier sessions.
    row = pl.when(pl.col("split_time") < pl.col("period_end")).then("row")
    clicks = clicks.with_columns(first_row=row.min().over("session"))
    kept, dropped = apply_rules(with_items(clicks, items, context), context)

    keys = pl.first("split", "first_row"), pl.max("split_time"), pl.len().alias("clicks")
    sessions = kept.set_sorted("session").group_by("session", maintain_order=True).agg(*keys)
    write(workspace.path("kept"), kept.select("click_index"))
    write(workspace.path("sort_keys"), sessions)
    if not context.items:
        _write_counts(workspace, kept, items)
    if "dropped" in tables and not context.items:
        rows = find_dropped(clicks, dropped, context.cuts.test)
        write(workspace.path("dropped"), with_raw_ids(rows, names, items))
    if "cold_samples" in tables:
        rows = find_cold_samples(clicks, kept, dropped, context)
        write(workspace.path("cold_samples"), with_raw_ids(rows, names, items))
    return {
        "read": len(clicks),
        "clicks": dict(sessions.group_by("split").agg(pl.sum("clicks")).sort("split").rows()),
        "dropped": {reason: len(rows) for reason, rows in dropped.items()},
    }


def _read_clicks(bucket: Bucket, context: Context) -> pl.DataFrame:
    return with_split_time(read(bucket["clicks"]), context.clean.recipe)


def _read_window(bucket: Bucket, context: Context) -> pl.DataFrame:
    clicks, rule = _read_clicks(bucket, context), RULE["before_window"]
    return clicks.remove(find_drops(clicks, rule, context)) if rule.applies(context) else clicks


def _write_starts(workspace: Workspace, clicks: pl.DataFrame) -> None:
    sessions = clicks.set_sorted("session").group_by("session", maintain_order=True)
    starts = sessions.agg(start=pl.min("split_time"), last=pl.max("split_time"))
    write(workspace.path("starts"), starts.drop("session"))


def _write_counts(workspace: Workspace, clicks: pl.DataFrame, items: pl.DataFrame) -> None:
    counts = items.with_columns(clicks=np.bincount(clicks["item"], minlength=len(items)))
    write(workspace.path("counts"), counts.filter(pl.col("clicks") > 0))
