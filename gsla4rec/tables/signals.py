"""The names and grouping of the evidence that the pipeline writes and the re-scorer reads."""

import math
from typing import NamedTuple

GROUP_SAMPLES = 1024  # per row group of shards and of evidence, which are read side by side
SCORED_GROUPS = "scored_groups"  # in a footer of evidence: its row groups of the shard, if not all


def subsample_groups[T](groups: list[T], samples: int | None) -> list[T]:
    """Evenly spaced row groups with about `samples` samples in all, or every group for None."""
    wanted = min(math.ceil(samples / GROUP_SAMPLES), len(groups)) if samples else len(groups)
    return [groups[(2 * at + 1) * len(groups) // (2 * wanted)] for at in range(wanted)]


class Signals(NamedTuple):
    """The columns of `evidence`, each with its index in a row. data_catalog.yaml defines them."""

    votes: int = 0
    rare_votes: int = 1
    jaccard_votes: int = 2
    fresh_votes: int = 3
    recent_votes: int = 4
    votes_after: int = 5
    votes_before: int = 6
    together: int = 7
    rules: int = 8
    followed: int = 9
    preceded: int = 10
    continued: int = 11
    followed_any: int = 12
    preceded_any: int = 13
    similarity: int = 14
    latest: int = 15


SIGNALS = Signals._fields

# The columns of `popularity`.
POPULARITY = (
    "clicks",
    "sessions",
    "fresh_sessions",
    "recent_sessions",
    "period_sessions",
    "first_seen",
    "last_seen",
    "beginnings",
    "endings",
    "session_length",
)
