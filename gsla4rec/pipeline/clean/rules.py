"""The cleaning rules, in the order that they apply.

A rule sees one row for each click that the rules before it kept, with `time`, `row`, the
columns of `source.keep`, and integer codes for `session` and `item`. A session's clicks are
consecutive and in click order. The rules before `past_cut` apply before the cuts are found and the
items counted, so what they drop changes neither.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

lazy import polars as pl

from gsla4rec.pipeline.clean.cuts import Cuts
from gsla4rec.settings.cleaning import Clean
from gsla4rec.tables.artifacts import Part

VERSION = 7  # of the cleaning stages. Raise it when a rule changes

type Condition = pl.Expr  # an alias, since annotating a field with it would import Polars
type Bucket = dict[str, Part]  # the files that `order_bucket` wrote, by table


@dataclass(frozen=True)
class Context:
    """The settings, and what is known of the whole log so far."""

    clean: Clean
    cuts: Cuts = Cuts()  # noqa: RUF009 (frozen)
    item_counts: Part | None = None
    items: Part | None = None


class Rule(NamedTuple):
    reason: str
    meaning: str  # completes "The click ..."
    drops: Callable[[Context], Condition]
    applies: Callable[[Context], object] = lambda context: True


# From `past_cut` on, a click also has `split_time`, `split`, `period_end` and `item_clicks`.
RULES = [
    Rule(
        "past_cut",
        "comes after the end of its session's period",
        drops=lambda c: pl.col("split_time") >= pl.col("period_end"),
    ),
    Rule(
        "rare_item",
        "is on an item under clean.min_item_clicks",
        # The strict recipe has not counted the test period, so there a rare item is an unseen one.
        drops=lambda c: (
            (pl.col("item_clicks") < c.clean.min_item_clicks)
            & ((pl.col("split") != "test") | (c.clean.recipe == "literature"))
        ),
    ),
    Rule(
        "long_session",
        "is in a session over clean.max_session_length",
        drops=lambda c: pl.len().over("session") > c.clean.max_session_length,
        applies=lambda c: c.clean.max_session_length,
    ),
    Rule(
        "on_cut",
        "is in a session dated exactly on the test cut",
        drops=lambda c: pl.col("split_time") == c.cuts.test - 1,
        applies=lambda c: c.cuts.drop_on_cut,
    ),
    Rule(
        "unseen_item",
        "is a test click on an item never seen before",
        drops=lambda c: (pl.col("split") == "test") & pl.col("item_id").is_null(),
        applies=lambda c: c.items,
    ),
    Rule(
        "repeat",
        "repeats the click before it",
        drops=lambda c: pl.struct("session", "item") == pl.struct("session", "item").shift(),
        applies=lambda c: c.clean.collapse_repeats,
    ),
    Rule(
        "short_session",
        "is in a session under clean.min_session_length",
        drops=lambda c: pl.len().over("session") < c.clean.min_session_length,
    ),
]
