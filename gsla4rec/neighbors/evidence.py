"""What earlier sessions say about the next click: candidate items, each with its signals.

A prefix matches the latest sessions that hold one of its latest items. A match is anchored at
the latest prefix item that it shares, and votes for the clicks around that anchor.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gsla4rec.neighbors import votes
from gsla4rec.neighbors.history import History
from gsla4rec.neighbors.shelf import Arrays
from gsla4rec.neighbors.votes import Desk, Past
from gsla4rec.settings.samples import Evidence
from gsla4rec.tables.ragged import Ragged, offsets_of
from gsla4rec.tables.signals import SIGNALS


class Candidates(NamedTuple):
    """The rows of `evidence` for some prefixes."""

    sizes: np.ndarray  # how many rows each prefix has
    items: np.ndarray
    neighbors: np.ndarray  # −1 where no session voted
    signals: np.ndarray  # [len(SIGNALS), rows]

    def to_arrow(self) -> dict[str, pa.Array]:
        return {
            "item_id": pa.array(self.items),
            "neighbor_id": pa.array(self.neighbors, mask=self.neighbors < 0),
            **dict(zip(SIGNALS, map(pa.array, self.signals), strict=True)),
        }


def gather_evidence(history: History, prefixes: Ragged, settings: Evidence) -> Candidates:
    quotas = np.ceil(np.multiply(votes.SHARES, settings.candidates)).astype(np.int64)
    with _borrow_desk(history, settings) as desk:
        counts, items, neighbors, signals = votes.gather(
            recent_past(history, settings), desk, prefixes, settings.neighbors, quotas
        )
    return Candidates(counts, items, neighbors, signals[:, : len(items)])


def voters(
    history: History, prefix: np.ndarray, settings: Evidence
) -> Iterator[tuple[int, float, np.ndarray]]:
    """A prefix's matches, best first: the session, its similarity, and the clicks it votes for."""
    with _borrow_desk(history, settings) as desk:
        n_own, count = votes.find_matches(recent_past(history, settings), desk, prefix)
        votes.forget(desk, n_own)
        for index in np.argsort(-desk.similarities[:count], kind="stable"):
            session, anchor = desk.matches[index].item()[:2]
            first, _, last = votes.window(history.clicks.offsets, session, anchor)
            yield session, float(desk.similarities[index]), history.clicks.values[first:last]


def recent_past(history: History, settings: Evidence) -> Past:
    def invert() -> Iterator[Arrays]:
        starts = offsets_of(history.frequencies.clip(max=settings.sessions_per_item))
        yield {"starts": starts}
        latest_first = np.arange(history.n_sessions - 1, -1, -1, dtype=np.int32)
        for _, sessions, positions in history.postings(latest_first, starts):
            yield {"sessions": sessions, "positions": positions}

    latest = history.shelf.group(f"latest_{settings.sessions_per_item}", invert)
    postings = Ragged(latest["starts"], latest["sessions"])
    return Past(history.clicks, history.sizes, history.freshness, postings, latest["positions"])


def _borrow_desk(history: History, settings: Evidence) -> AbstractContextManager[Desk]:
    sizes = history.n_sessions, history.n_items, settings.sessions_per_item
    return history.borrow(settings, lambda: Desk.of(*sizes))
