"""Why an item was recommended: its signals, and the earlier sessions that voted for it."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gsla4rec.pipeline.samples.evidence import voters
from gsla4rec.serving.recommender import Recommender, Sessions
from gsla4rec.signals import POPULARITY, SIGNALS

NEIGHBORS_SHOWN = 3
NETWORK_DEPTH = 1000


def explain_items(
    recommender: Recommender, session: Sessions, items: list[int]
) -> list[dict[str, Any]]:
    history, queries = recommender.history, recommender.queries(session)
    prefix, names = recommender.prefixes(session)[0], recommender.vocabulary.names
    by_network = recommender.ranker.rank(queries, NETWORK_DEPTH).network.items[0].tolist()
    signals = dict(zip(queries.items.tolist(), queries.signals.T.tolist(), strict=True))
    matches = list(voters(history, prefix.values, recommender.settings.evidence))
    files = recommender.run.files("history")
    raw_sessions = pa.concat_tables(pq.read_table(f, columns=["session"]) for f in files)["session"]

    def neighbors(item: int) -> list[dict[str, Any]]:
        holding = [match for match in matches if item in match[2]]
        return [
            {
                "session": raw_sessions[session_id].as_py(),
                "similarity": similarity,
                "shared": names(np.intersect1d(clicks, prefix.values)).to_pylist(),
            }
            for session_id, similarity, clicks in holding[:NEIGHBORS_SHOWN]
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
