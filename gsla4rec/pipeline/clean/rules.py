"""The cleaning rules: which split each session falls in, and why a click is dropped."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsla4rec.pipeline.clean import parquet
from gsla4rec.pipeline.clean.clicks import Clicks
from gsla4rec.pipeline.clean.policy import Cuts
from gsla4rec.settings.cleaning import Clean
from gsla4rec.settings.resources import Resources
from gsla4rec.tables.artifacts import Part
from gsla4rec.tables.database import connect, query

TRAIN, VALID, TEST = range(3)

# In the order that they apply. A click is counted under the first that drops it.
REASONS = (
    "past_cut",
    "rare_item",
    "long_session",
    "on_cut",
    "unseen_item",
    "repeat",
    "short_session",
)
KEPT = len(REASONS)


@dataclass(frozen=True)
class Verdict:
    splits: np.ndarray  # per session: TRAIN, VALID or TEST
    fates: np.ndarray  # per click: KEPT, or an index into REASONS
    item_ids: (
        np.ndarray
    )  # per click: 0 for an item not in the vocabulary. Empty until that is known

    @property
    def kept(self) -> np.ndarray:
        return self.fates == KEPT

    def drop(self, reason: str, marked: np.ndarray) -> None:
        self.fates[marked & self.kept] = REASONS.index(reason)


def judge(
    clicks: Clicks, clean: Clean, cuts: Cuts, item_counts: Part, items: Part | None = None
) -> Verdict:
    """Apply each rule once. Until the vocabulary `items` is known, no item counts as unseen."""
    codes = clicks.items.indices.to_numpy()
    item_ids = (
        look_up(clicks, items, "item_id").astype(np.int32)[codes]
        if items
        else np.zeros(0, np.int32)
    )
    verdict = Verdict(_splits(clicks, cuts), np.full(len(codes), KEPT, np.int8), item_ids)
    period_ends = np.where(clicks.starts < cuts.valid, min(cuts.valid, cuts.test), cuts.test)
    is_test = clicks.per_click(verdict.splits == TEST)

    verdict.drop("past_cut", ~is_test & (clicks.moments >= clicks.per_click(period_ends)))
    is_rare = (look_up(clicks, item_counts, "clicks") < clean.min_item_clicks)[codes]
    # The strict recipe has not counted the test period, so there a rare item is an unseen one.
    verdict.drop("rare_item", is_rare if clean.recipe == "literature" else is_rare & ~is_test)
    if clean.max_session_length:
        is_long = clicks.count(verdict.kept) > clean.max_session_length
        verdict.drop("long_session", clicks.per_click(is_long))
    if cuts.drop_on_cut:
        verdict.drop("on_cut", clicks.moments == cuts.test - 1)
    if items:
        verdict.drop("unseen_item", is_test & (item_ids == 0))
    if clean.collapse_repeats:
        verdict.drop("repeat", _repeats(clicks, verdict.kept))
    is_short = clicks.count(verdict.kept) < clean.min_session_length
    verdict.drop("short_session", clicks.per_click(is_short))
    return verdict


def look_up(clicks: Clicks, by_item: Part, column: str) -> np.ndarray:
    """For each of the bucket's distinct items, `column` of its row in a table, or else 0."""
    table = parquet.read(by_item, ["item", column])
    # The bucket's items are hashed, not the table's, which may be many more.
    codes = pc.index_in(table["item"], clicks.items.dictionary)
    values = np.zeros(len(clicks.items.dictionary), np.int64)
    values[codes.drop_null().to_numpy()] = table[column].filter(codes.is_valid()).to_numpy()
    return values


def _splits(clicks: Clicks, cuts: Cuts) -> np.ndarray:
    is_valid = clicks.starts >= cuts.valid
    if cuts.random_valid:
        with connect(Resources(threads=1)) as connection:
            connection.register("sessions", pa.table({"session": clicks.sessions}))
            draws = connection.execute(query("clean/random_draw.sql"), {"seed": str(cuts.seed)})
            is_valid = draws.fetchnumpy()["draw"] < cuts.random_valid
    return np.select([clicks.starts >= cuts.test, is_valid], [TEST, VALID], TRAIN).astype(np.int8)


def _repeats(clicks: Clicks, kept: np.ndarray) -> np.ndarray:
    """The kept clicks on the same item as the session's previous kept click."""
    at = np.flatnonzero(kept)
    sessions = clicks.per_click(np.arange(len(clicks.lengths)))[at]
    items = clicks.items.indices.to_numpy()[at]
    repeats = np.zeros_like(kept)
    repeats[at[1:]] = (sessions[1:] == sessions[:-1]) & (items[1:] == items[:-1])
    return repeats
