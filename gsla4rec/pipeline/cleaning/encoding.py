"""Applies the rules to one bucket, and writes the sessions that remain with their item ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gsla4rec.artifacts import SPLITS, Part
from gsla4rec.errors import InputError
from gsla4rec.pipeline.buckets.sorting import stable_order
from gsla4rec.pipeline.cleaning.clicks import Clicks
from gsla4rec.pipeline.cleaning.policy import NEVER, Cuts
from gsla4rec.pipeline.cleaning.rules import REASONS, TEST, judge
from gsla4rec.pipeline.cleaning.runs import write_keys, write_rows
from gsla4rec.pipeline.store import Workspace
from gsla4rec.settings.cleaning import LONGEST_SESSION, Clean


def encode_bucket(
    workspace: Workspace,
    bucket: Sequence[Part],
    clean: Clean,
    cuts: Cuts,
    item_counts: Part,
    items: Part,
    batches: int,
) -> dict[str, Any]:
    """Write each split's `kept_sessions` and their `keys`, earliest first, and count the rest."""
    clicks = Clicks.read(bucket)
    verdict = judge(clicks, clean, cuts, item_counts, items)
    kept = clicks.filter(verdict.kept)
    _refuse_endless(kept)

    survives = clicks.count(verdict.kept) > 0
    splits = verdict.splits[survives]
    # A click past the cut must not settle even a tie between two earlier sessions.
    places = np.where(verdict.fates == REASONS.index("past_cut"), NEVER, clicks.places)
    first_places = clicks.per_session(np.minimum, places)[survives]
    last_moments = kept.per_session(np.maximum, kept.moments)
    sessions = kept.to_sessions(pa.array(verdict.item_ids[verdict.kept]))
    in_time = stable_order(last_moments, pa.array(first_places))
    rows_per_batch = 1 + len(sessions) // batches
    for code, split in enumerate(SPLITS):
        if len(rows := in_time[splits[in_time] == code]):
            keys = {
                "last_moment": last_moments[rows],
                "first_place": first_places[rows],
                "samples_so_far": np.cumsum(kept.lengths[rows] - 1, dtype=np.int32),
            }
            write_keys(keys, workspace.path("keys", split, "arrow"))
            write_rows(
                sessions, rows, rows_per_batch, workspace.path("kept_sessions", split, "arrow")
            )

    fates = np.bincount(verdict.fates, minlength=len(REASONS)).tolist()
    return {
        "dropped": {reason: fates[code] for code, reason in enumerate(REASONS)},
        "clicks": {
            split: int(kept.lengths[splits == code].sum()) for code, split in enumerate(SPLITS)
        },
        "sessions": dict(zip(SPLITS, np.bincount(splits, minlength=3).tolist(), strict=True)),
        "test_clicks": int(clicks.lengths[verdict.splits == TEST].sum()),
    }


def _refuse_endless(kept: Clicks) -> None:
    if kept.lengths.max(initial=0) > LONGEST_SESSION:
        longest = int(kept.lengths.argmax())
        raise InputError(
            f"The session {kept.sessions[longest].as_py()!r} has {kept.lengths[longest]:,} clicks, "
            f"and the limit is {LONGEST_SESSION:,}. Check that --session names the right column, "
            "or drop such sessions with clean.max_session_length."
        )
