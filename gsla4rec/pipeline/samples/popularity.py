"""How much, and how lately, each item was clicked in a history."""

import numpy as np

from gsla4rec.pipeline.samples.history import History
from gsla4rec.signals import POPULARITY


def measure_popularity(history: History) -> dict[str, np.ndarray]:
    """The columns of `popularity`, one entry per item."""
    n_sessions, bins = len(history.sizes), history.n_items + 1
    postings, _ = history.index(History.latest_first)
    items, seen = postings.rows, history.frequencies > 0
    clicks = history.clicks

    def summed(by_session: np.ndarray) -> np.ndarray:
        return np.bincount(items, by_session[postings.values], bins)

    def share_of_sessions_since(entries: np.ndarray) -> np.ndarray:
        share = np.zeros(bins)
        share[seen] = 1 - postings.values[entries[seen]] / n_sessions
        return share

    columns = (
        np.bincount(clicks.values, minlength=bins),
        history.frequencies,
        *map(summed, history.index(History.freshness).T),
        share_of_sessions_since(postings.offsets[1:] - 1),
        share_of_sessions_since(postings.offsets[:-1]),
        np.bincount(clicks.values[clicks.offsets[:-1]], minlength=bins),
        np.bincount(clicks.values[clicks.offsets[1:] - 1], minlength=bins),
        np.exp(summed(np.log(clicks.lengths)) / history.frequencies.clip(min=1)) * seen,
    )
    return {"item_id": np.arange(1, bins, dtype=np.int32)} | {
        name: column[1:].astype(np.float32)
        for name, column in zip(POPULARITY, columns, strict=True)
    }
