"""Why an item was recommended: its signals, and the earlier sessions that voted for it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from gsla4rec.neighbors.evidence import voters
from gsla4rec.serving.recommender import Recommender, Sessions
from gsla4rec.tables.signals import POPULARITY, SIGNALS

NEIGHBORS_SHOWN = 3
NETWORK_DEPTH = 1000


def explain_items(
    recommender: Recommender, session: Sessions, items: list[int]
) -> list[dict[str, Any]]:
    history, queries = recommender.history, recommender.queries(session)
    prefix, names = recommender.prefixes(session)[0], recommender.vocabulary.decode_texts
    by_network = recommender.ranker.rank(queries, NETWORK_DEPTH).network.items[0].tolist()
    signals = dict(zip(queries.items.tolist(), queries.signals.T.tolist(), strict=True))
    matches = list(voters(history, prefix.values, recommender.settings.evidence))
    shown = {item: [m for m in matches if item in m[2]][:NEIGHBORS_SHOWN] for item in items}
    session_ids = {session_id for holding in shown.values() for session_id, _, _ in holding}
    raw_sessions = dict(_raw_sessions(recommender.history_files, session_ids))

    def neighbors(item: int) -> list[dict[str, Any]]:
        return [
            {
                "session": raw_sessions[session_id],
                "similarity": similarity,
                "shared": names(np.intersect1d(clicks, prefix.values)),
            }
            for session_id, similarity, clicks in shown[item]
        ]

    return [
        {
            "signals": {
                "network_rank": by_network.index(item) + 1 if item in by_network else None,
                "viewed": int((prefix.values == item).sum()),
                **dict(zip(SIGNALS, signals.get(item, [0.0] * len(SIGNALS)), strict=True)),
                **dict(
                    zip(POPULARITY, recommender.ranker.popularity[:, item].tolist(), strict=True)
                ),
            },
            "neighbors": neighbors(item),
        }
        for item in items
    ]


def _raw_sessions(files: list[Path], session_ids: set[int]) -> Iterator[tuple[int, str]]:
    """A session's id is its place in the files. Only the row groups that hold one are read."""
    first = 0
    for path in files:
        with pq.ParquetFile(path) as file:
            for group in range(file.num_row_groups):
                rows = file.metadata.row_group(group).num_rows
                if wanted := [at for at in session_ids if first <= at < first + rows]:
                    names = file.read_row_group(group, ["session"])["session"]
                    yield from ((at, names[at - first].as_py()) for at in wanted)
                first += rows
