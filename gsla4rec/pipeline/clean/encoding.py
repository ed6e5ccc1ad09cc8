"""Applies the rules to one bucket, and writes the sessions that remain with their item ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.clean.clicks import Clicks
from gsla4rec.pipeline.clean.numbering import in_time, write_run
from gsla4rec.pipeline.clean.policy import NEVER, Cuts
from gsla4rec.pipeline.clean.rules import REASONS, TEST, judge
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.settings.cleaning import LONGEST_SESSION, Clean
from gsla4rec.tables.artifacts import SPLITS, Part


def encode_bucket(
    workspace: Workspace,
    bucket: Sequence[Part],
    clean: Clean,
    cuts: Cuts,
    item_counts: Part,
    items: Part,
    batches: int,
) -> dict[str, Any]:
    """Write a run of `kept_sessions` for each split, and count what was dropped."""
    clicks = Clicks.read(bucket)
    verdict = judge(clicks, clean, cuts, item_counts, items)
    kept = clicks.filter(verdict.kept)
    _refuse_endless(kept)

    survives = clicks.count(verdict.kept) > 0
    splits = verdict.splits[survives]
    # A click past the cut must not settle even a tie between two earlier sessions.
    places = np.where(verdict.fates == REASONS.index("past_cut"), NEVER, clicks.places)
    first_places = clicks.per_session(np.minimum, places)[survives]
    sessions = (
        kept.to_sessions(pa.array(verdict.item_ids[verdict.kept]))
        .append_column("last_moment", pa.array(kept.per_session(np.maximum, kept.moments)))
        .append_column("first_place", pa.array(first_places))
    )
    order = in_time(sessions)
    for code, split in enumerate(SPLITS):
        if len(rows := order[splits[order] == code]):
            write_run(workspace, split, sessions, rows, 1 + len(sessions) // batches)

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
