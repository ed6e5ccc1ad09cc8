"""Joins a log's new clicks to the sessions that they continue."""

from typing import NamedTuple

import polars as pl

from gsla4rec.serving.logs import CLICK, NUMBER, Log

# Orders a session's clicks as its frame does, where an order column went against their times.
_MOMENT = pl.col("time").cum_max().over("session", "reason").alias("moment")


class Merged(NamedTuple):
    clicks: pl.DataFrame  # every session with a new click, whole, with the column `is_new`
    repeats: pl.DataFrame  # their dropped repeats whose place is no longer known
    replaced: pl.Series  # the names of the run's sessions that are among them


def merge_clicks(log: Log, held: pl.DataFrame) -> Merged:
    """`held` are the clicks that the run has of the log's visitors.

    A click that both have takes its place from the log, which may order equal times.
    """
    rows = log.rows_in(held)
    earlier = held.with_columns(log.visitor, _MOMENT, is_new=False)
    earlier = earlier.remove(pl.int_range(pl.len()).is_in(rows.drop_nulls().implode()))
    given = log.clicks.with_columns(reason=pl.lit(None, pl.String))
    given = given.with_columns(log.visitor, _MOMENT, is_new=rows.is_null())
    clicks = pl.concat([earlier, given.with_columns(held["session"].gather(rows))])
    clicks = clicks.sort("visitor", "moment", maintain_order=True)

    starts = pl.col("visitor").is_first_distinct()
    if log.gap:
        # A held session stays whole: it may lack the clicks that bridged one of its pauses.
        is_held_together = (
            pl.col("session").forward_fill().shift() == pl.col("session").backward_fill()
        )
        starts |= (pl.col("moment").diff() > log.gap) & ~is_held_together.fill_null(False)
    clicks = clicks.with_columns(group=starts.cum_sum())
    name = pl.col("visitor")
    if log.gap:
        is_first = pl.col("group").is_first_distinct()
        highest = pl.col("session").str.extract(NUMBER).cast(pl.Int64).max().fill_null(0)
        clicks = clicks.with_columns(kept=pl.col("session").drop_nulls().first().over("group"))
        number = (highest + (is_first & pl.col("kept").is_null()).cum_sum()).over("visitor")
        name = pl.coalesce("kept", pl.format("{}#{}", "visitor", number))
    clicks = clicks.with_columns(name=name).filter(pl.col("is_new").any().over("group"))
    replaced, clicks = clicks["session"].drop_nulls().unique(), clicks.with_columns(session="name")
    is_unplaced = (pl.col("reason") == "repeat") & pl.struct("group", "time").is_duplicated()
    repeats = clicks.filter(is_unplaced).select(*CLICK, "is_new", "reason")
    return Merged(clicks.remove(is_unplaced).select(*CLICK, "is_new"), repeats, replaced)
