"""Joins a log's new clicks to the sessions that they continue."""

from typing import NamedTuple

import polars as pl

from gsla4rec.serving.logs import CLICK, NUMBER, Log


class Merged(NamedTuple):
    clicks: pl.DataFrame  # every session with a new click, whole, with the column `is_new`
    replaced: pl.Series  # the names of the run's sessions that are among them


def merge_clicks(log: Log, held: pl.DataFrame) -> Merged:
    """`held` are the clicks that the run has of the log's visitors."""
    new = log.clicks.with_columns(log.visitor).remove(log.is_among(held))
    clicks = pl.concat(
        [
            held.with_columns(log.visitor, is_new=False),
            new.with_columns(session=pl.lit(None, pl.String), is_new=True),
        ]
    ).sort("visitor", "time", maintain_order=True)

    starts = pl.col("visitor").is_first_distinct()
    if log.gap:
        # A held session stays whole: it may lack the clicks that bridged one of its pauses.
        is_held_together = (
            pl.col("session").forward_fill().shift() == pl.col("session").backward_fill()
        )
        starts |= (pl.col("time").diff() > log.gap) & ~is_held_together.fill_null(False)
    clicks = clicks.with_columns(group=starts.cum_sum())
    name = pl.col("visitor")
    if log.gap:
        is_first = pl.col("group").is_first_distinct()
        highest = pl.col("session").str.extract(NUMBER).cast(pl.Int64).max().fill_null(0)
        clicks = clicks.with_columns(kept=pl.col("session").drop_nulls().first().over("group"))
        number = (highest + (is_first & pl.col("kept").is_null()).cum_sum()).over("visitor")
        name = pl.coalesce("kept", pl.format("{}#{}", "visitor", number))
    clicks = clicks.with_columns(name=name).filter(pl.col("is_new").any().over("group"))
    merged = clicks.with_columns(session="name").select(*CLICK, "is_new")
    return Merged(merged, clicks["session"].drop_nulls().unique())
