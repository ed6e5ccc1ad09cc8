"""Counts items and numbers those that the model will know."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.clean import parquet
from gsla4rec.pipeline.clean.clicks import Clicks
from gsla4rec.pipeline.clean.policy import Cuts
from gsla4rec.pipeline.clean.rules import TEST, judge
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.settings.cleaning import Clean
from gsla4rec.tables.artifacts import Part
from gsla4rec.tables.database import connect

MOST_ITEMS = 20_000_000


def count_items(
    workspace: Workspace, bucket: Sequence[Part], before: int, min_session_length: int
) -> None:
    """Each item's clicks in one bucket that count towards `clean.min_item_clicks`."""
    clicks = Clicks.read(bucket)
    is_long = clicks.per_click(clicks.lengths >= min_session_length)
    _write_counts(workspace, clicks, is_long & (clicks.moments < before))


def count_kept(
    workspace: Workspace, bucket: Sequence[Part], clean: Clean, cuts: Cuts, item_counts: Part
) -> None:
    """Each item's clicks in the training and validation sessions that one bucket keeps."""
    clicks = Clicks.read(bucket)
    verdict = judge(clicks, clean, cuts, item_counts)
    _write_counts(workspace, clicks, verdict.kept & clicks.per_click(verdict.splits != TEST))


def add_counts(workspace: Workspace, counts: Sequence[Part]) -> None:
    with connect(workspace.resources) as connection:
        totals = parquet.select(connection, "total_counts", counts).to_arrow_table()
    if len(totals) > MOST_ITEMS:
        raise InputError(
            f"The log has at least {len(totals):,} distinct items, and the limit is "
            f"{MOST_ITEMS:,}. Check that --item names the item's id and not the event's, or "
            "narrow the log with --where."
        )
    parquet.write(totals, workspace.path("item_counts"))


def number_items(workspace: Workspace, counts: Sequence[Part]) -> None:
    with connect(workspace.resources) as connection:
        items = parquet.select(connection, "items", counts).to_arrow_table()
    parquet.write(items, workspace.path("items"))


def _write_counts(workspace: Workspace, clicks: Clicks, counted: np.ndarray) -> None:
    counts = np.bincount(clicks.items.indices.to_numpy()[counted])
    seen = np.flatnonzero(counts)
    table = pa.table({"item": clicks.items.dictionary.take(seen), "clicks": counts[seen]})
    parquet.write(table, workspace.path("item_counts"))
