"""Counts items and numbers those that the model will know."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from gsla4rec.artifacts import Part
from gsla4rec.errors import InputError
from gsla4rec.pipeline.cleaning import parquet
from gsla4rec.pipeline.cleaning.clicks import Clicks
from gsla4rec.pipeline.cleaning.policy import Cuts
from gsla4rec.pipeline.cleaning.rules import TEST, judge
from gsla4rec.pipeline.engine import connect
from gsla4rec.pipeline.store import Workspace
from gsla4rec.settings.cleaning import Clean

MOST_ITEMS = 20_000_000


def count_items(
    workspace: Workspace, clicks: Sequence[Part], before: int, min_session_length: int
) -> None:
    with connect(workspace.resources) as connection:
        counts = parquet.select(
            connection, "item_counts", clicks, before=before, min_session_length=min_session_length
        ).to_arrow_table()
    if len(counts) > MOST_ITEMS:
        raise InputError(
            f"The log has {len(counts):,} distinct items, and the limit is {MOST_ITEMS:,}. Check "
            "that --item names the item's id and not the event's, or narrow the log with --where."
        )
    parquet.write(counts, workspace.path("item_counts"))


def count_kept(
    workspace: Workspace, bucket: Sequence[Part], clean: Clean, cuts: Cuts, item_counts: Part
) -> None:
    """Each item's clicks in the training and validation sessions that one bucket keeps."""
    clicks = Clicks.read(bucket)
    verdict = judge(clicks, clean, cuts, item_counts)
    counted = verdict.kept & clicks.per_click(verdict.splits != TEST)
    counts = np.bincount(clicks.items.indices.to_numpy()[counted])
    seen = np.flatnonzero(counts)
    table = pa.table({"item": clicks.items.dictionary.take(seen), "clicks": counts[seen]})
    parquet.write(table, workspace.path("kept_counts"))


def number_items(workspace: Workspace, kept_counts: Sequence[Part]) -> None:
    with connect(workspace.resources) as connection:
        items = parquet.select(connection, "items", kept_counts).to_arrow_table()
    parquet.write(items, workspace.path("items"))
