"""Gathers each session's events, wherever they lie in the files, and puts them in click order."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from gsla4rec.pipeline.buckets import Bucket
from gsla4rec.pipeline.buckets.dealing import read_bucket
from gsla4rec.pipeline.buckets.sorting import stable_order
from gsla4rec.pipeline.clean.clicks import Clicks
from gsla4rec.pipeline.runner.store import Workspace


def order_bucket(workspace: Workspace, bucket: Bucket, recipe: str) -> dict[str, Any]:
    clicks = order_clicks(read_bucket(bucket, workspace.resources), recipe)
    clicks.write(workspace)
    return clicks.write_starts(workspace)


def order_clicks(events: pa.Table, recipe: str = "strict") -> Clicks:
    """Sessions as they first appear. Clicks by `order`, then time, then as `events` has them."""
    # Sorting on codes for the ids takes a fraction of the time of sorting on their text.
    sessions, items = (
        events[name].dictionary_encode().combine_chunks() for name in ("session", "item")
    )
    keys = {
        name: events[name].combine_chunks()
        for name in ("order", "time")
        if name in events.column_names and not events[name].null_count
    }
    places = events["row"].to_numpy()
    del events  # its text is most of a task's memory
    times = keys.get("time", pa.nulls(len(places)))
    if recipe == "literature":
        keys.pop("time", None)
    ranked = stable_order(sessions.indices.to_numpy(), *keys.values())
    places = places[ranked]
    clicks = Clicks(
        sessions=sessions.dictionary,
        lengths=np.bincount(sessions.indices.to_numpy()),
        items=items.take(ranked),
        times=times.take(ranked),
        moments=places,
        places=places,
    )
    return replace(clicks, moments=_moments(clicks, recipe))


def _moments(clicks: Clicks, recipe: str) -> np.ndarray:
    if clicks.times.null_count:
        return clicks.per_click(clicks.per_session(np.minimum, clicks.places))
    times = clicks.times.cast(pa.int64()).to_numpy()
    if recipe == "literature":  # a session's date is that of its last row
        is_last = clicks.places == clicks.per_click(clicks.per_session(np.maximum, clicks.places))
        return clicks.per_click(times[is_last])
    return times
