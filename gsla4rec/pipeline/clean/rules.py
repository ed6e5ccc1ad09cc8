"""The cleaning rules, in the order that they apply.

A rule sees one row for each click that the rules before it kept, with `time`, `row`, the
columns of `source.keep`, and integer codes for `session` and `item`. A session's clicks are
consecutive and in click order. The rules ahead of `before_window` apply before the cuts are found.
What the rules up to `robot` drop is left out of the item counts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

lazy import polars as pl

from gsla4rec.pipeline.clean.cuts import ALWAYS, Cuts
from gsla4rec.pipeline.clean.robots import Limits, is_robot
from gsla4rec.settings.cleaning import Clean
from gsla4rec.tables.artifacts import Part

VERSION = 11  # of the cleaning stages. Raise it when a rule changes

type Condition = pl.Expr  # an alias, since annotating a field with it would import Polars
type Bucket = dict[str, Part]  # the files that `order_bucket` wrote, by table
type Dropped = dict[str, pl.Series]  # by reason, the `row` of each click


@dataclass(frozen=True)
class Context:
    """The settings, and what is known of the whole log so far."""

    clean: Clean
    cuts: Cuts = Cuts()  # noqa: RUF009 (frozen)
    limits: Limits | None = None
    item_counts: Part | None = None
    items: Part | None = None


class Rule(NamedTuple):
    reason: str
    meaning: str  # completes "The click ..."
    drops: Callable[[Context], Condition]
    applies: Callable[[Context], object] = lambda context: True
    among: Callable[[Context], Condition] | None = None  # a cheap test, ahead of a slow `drops`
    cause: str = ""  # of a drop past clean.max_dropped, which then stops the job
    usual_share: float = 0  # of the clicks, that a sound log may lose to the rule


# From `before_window` on, a click also has `split_time`, `split`, `period_end` and `item_clicks`.
RULES = [
    Rule(
        "duplicate",
        "is a copy of an earlier row",
        drops=lambda c: ~pl.struct(pl.exclude("row")).is_first_distinct(),
        applies=lambda c: c.clean.drop_duplicates,
        among=lambda c: pl.any_horizontal(
            pl.col("time").eq_missing(pl.col("time").shift(step)) for step in (-1, 1)
        ),
        cause="If such rows differ in another column, name it in source.keep. If they are real "
        "repeats, set clean.drop_duplicates=false",
    ),
    Rule(
        "before_window",
        "is in a session that ended before split.window",
        # A click in the test period must not bring an old session back into training.
        drops=lambda c: (
            pl.when(pl.col("split_time") < c.cuts.test).then("split_time").max().over("session")
            < c.cuts.window
        ).fill_null(False),
        applies=lambda c: c.cuts.window != ALWAYS,
    ),
    Rule(
        "robot",
        "is in the session of a robot or a placeholder id",
        drops=lambda c: is_robot(c.limits, c.cuts.test),
        applies=lambda c: c.limits,
        among=lambda c: pl.len().over("session") > c.limits.many_clicks,  # type: ignore[union-attr]
        cause="Check that --session names the right column, or set clean.drop_robots=false",
    ),
    Rule(
        "past_cut",
        "comes after the end of its session's period",
        drops=lambda c: pl.col("split_time") >= pl.col("period_end"),
        cause="Session ids are probably reused, or stand for users. Cut them at pauses with "
        "--gap 30m",
    ),
    Rule(
        "rare_item",
        "is on an item under clean.min_item_clicks",
        # The strict recipe has not counted the test period, so there a rare item is an unseen one.
        drops=lambda c: (
            (pl.col("item_clicks") < c.clean.min_item_clicks)
            & ((pl.col("split") != "test") | (c.clean.recipe == "literature"))
        ),
        cause="Check that --item names the item's id and not the event's, or lower "
        "clean.min_item_clicks",
        usual_share=0.9,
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
        cause="Check that --session names the session's id and not the event's, or raise --gap",
        usual_share=0.9,
    ),
]
RULE = {rule.reason: rule for rule in RULES}
