"""What earlier sessions say about the next click: candidate items, each with its signals.

A prefix's *matches* are the latest sessions that contain one of its latest items. A match's
*anchor* is its click on the latest prefix item that it shares. It votes for the clicks around that.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gsla4rec.neighbors import votes
from gsla4rec.neighbors.history import Arrays, History, invert, item_ranges
from gsla4rec.neighbors.votes import Buffers, RecentIndex
from gsla4rec.settings.samples import Evidence
from gsla4rec.tables.ragged import Ragged, offsets_of
from gsla4rec.tables.signals import SIGNALS


class Candidates(NamedTuple):
    """The rows of `evidence` for some prefixes."""

    sizes: np.ndarray  # how many rows each prefix has
    items: np.ndarray
    neighbors: np.ndarray  # the most similar session that voted for the item, or −1
    signals: np.ndarray  # [len(SIGNALS), rows]

    def to_arrow(self) -> dict[str, pa.Array]:
        return {
            "item_id": pa.array(self.items),
            "neighbor_id": pa.array(self.neighbors, mask=self.neighbors < 0),
            **dict(zip(SIGNALS, map(pa.array, self.signals), strict=True)),
        }


def gather_evidence(history: History, prefixes: Ragged, settings: Evidence) -> Candidates:
    quotas = np.ceil(np.multiply(votes.SHARES, settings.candidates)).astype(np.int64)
    with _buffers(history, settings) as buffers:
        counts, items, neighbors, signals = votes.gather(
            recent_index(history, settings), buffers, prefixes, settings.neighbors, quotas
        )
    return Candidates(counts, items, neighbors, signals[:, : len(items)])


def voters(
    history: History, prefix: np.ndarray, settings: Evidence
) -> Iterator[tuple[int, float, np.ndarray]]:
    """A prefix's matches, best first: the session, its similarity, and the clicks it votes for."""
    with _buffers(history, settings) as buffers:
        n_own, count = votes.find_matches(recent_index(history, settings), buffers, prefix)
        votes.clear(buffers, n_own)
        for at in np.argsort(-buffers.similarities[:count], kind="stable"):
            session, anchor = buffers.matches[at].item()[:2]
            first, _, last = votes.window(history.clicks.offsets, session, anchor)
            yield session, float(buffers.similarities[at]), history.clicks.values[first:last]


def recent_index(history: History, settings: Evidence) -> RecentIndex:
    """An inverted index from each item to its latest `sessions_per_item` sessions."""

    def build() -> Iterator[Arrays]:
        starts = offsets_of(history.frequencies.clip(max=settings.sessions_per_item))
        yield {"starts": starts}
        latest_first = np.arange(history.n_sessions - 1, -1, -1, dtype=np.int32)
        for first_item, offsets in item_ranges(starts):
            sessions, positions = invert(history.clicks, latest_first, first_item, offsets)
            yield {"sessions": sessions, "positions": positions}

    latest = history.arrays(f"latest_{settings.sessions_per_item}", build)
    postings, positions = Ragged(latest["starts"], latest["sessions"]), latest["positions"]
    return RecentIndex(history.clicks, history.sizes, history.freshness, postings, positions)


def _buffers(history: History, settings: Evidence) -> AbstractContextManager[Buffers]:
    sizes = history.n_sessions, history.n_items, settings.sessions_per_item
    return history.buffers(settings, lambda: Buffers.of(*sizes))
