"""The earlier sessions that a sample may match, with inverted indexes over them."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gsla4rec.artifacts import Part
from gsla4rec.pipeline.samples.jit import kernel
from gsla4rec.ragged import Ragged, offsets_of

# A half-life is the time that this share of the sessions, the latest, took. So the same three
# mean hours on a news site and weeks in a shop.
HALF_LIFE_SHARES = (0.003, 0.03, 0.2)

T = TypeVar("T")

_loading = threading.Lock()


class History:
    """Sessions 0 to n − 1, in time order. Item ids run from 1 to `n_items`."""

    def __init__(self, clicks: Ragged, n_items: int, ended: np.ndarray | None = None) -> None:
        self.clicks = clicks
        self.n_items = n_items
        self.sizes, self.frequencies = _count_distinct(clicks, n_items)
        # Without timestamps, a session's place in the order is its time.
        self.ended = np.arange(len(self.sizes)) if ended is None else ended
        self._indexes: dict[Callable[[History], Any], Any] = {}
        self._indexing = threading.Lock()

    @classmethod
    def read(cls, files: Sequence[Path], n_items: int) -> "History":
        sessions = pa.concat_tables(pq.read_table(f, columns=["items", "times"]) for f in files)
        clicks = Ragged.from_arrow(sessions["items"])
        if sessions["times"].null_count:
            return cls(clicks, n_items)
        times = pc.list_flatten(sessions["times"]).cast(pa.int64()).to_numpy()
        return cls(clicks, n_items, np.maximum.reduceat(times, clicks.offsets[:-1]))

    def index(self, build: Callable[["History"], T]) -> T:
        """`build(self)`, run once however many tasks ask for it."""
        with self._indexing:
            if build not in self._indexes:
                self._indexes[build] = build(self)
            return self._indexes[build]

    def postings(self, order: np.ndarray) -> tuple[Ragged, np.ndarray]:
        """Each item's sessions, listed in `order`, and the item's last position in each."""
        offsets = offsets_of(self.frequencies)
        sessions, positions = _invert(self.clicks, order, offsets)
        return Ragged(offsets, sessions), positions

    def latest_first(self) -> tuple[Ragged, np.ndarray]:
        return self.postings(np.arange(len(self.sizes))[::-1].copy())

    def freshness(self) -> np.ndarray:
        """[session, half-life]: 1 for the latest session, and half as much each half-life back."""
        # The present is just short of the latest session, which may carry a stray timestamp.
        ages = (np.quantile(self.ended, 0.999, method="lower") - self.ended).clip(min=0)
        half_lives = np.maximum(np.quantile(ages, HALF_LIFE_SHARES), 1)
        # The floor keeps the kernels clear of denormal floats, which are slow.
        return np.exp2(-np.minimum(ages[:, None] / half_lives, 40)).astype(np.float32)


def shared_history(sessions: Sequence[Part], n_items: int) -> History:
    """One copy for all the tasks that a process runs."""
    with _loading:
        return _read_history(tuple(sessions), n_items)


@lru_cache(maxsize=2)
def _read_history(sessions: tuple[Part, ...], n_items: int) -> History:
    return History.read([part.path for part in sessions], n_items)


@kernel
def _count_distinct(clicks: Ragged, n_items: int) -> tuple[np.ndarray, np.ndarray]:
    """Distinct items per session, and sessions per item."""
    sizes = np.zeros(len(clicks.offsets) - 1, np.int32)
    frequencies = np.zeros(n_items + 1, np.int32)
    seen_in = np.full(n_items + 1, -1, np.int32)
    for session in range(len(sizes)):
        for at in range(clicks.offsets[session], clicks.offsets[session + 1]):
            item = clicks.values[at]
            is_new = seen_in[item] != session
            seen_in[item] = session
            sizes[session] += is_new
            frequencies[item] += is_new
    return sizes, frequencies


@kernel
def _invert(clicks: Ragged, order: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sessions = np.empty(starts[-1], np.int32)
    positions = np.empty(starts[-1], np.int32)
    ends = starts.copy()
    seen_in = np.full(len(starts), -1, np.int32)
    for session in order:
        first = clicks.offsets[session]
        for at in range(first, clicks.offsets[session + 1]):
            item = clicks.values[at]
            ends[item] += seen_in[item] != session
            seen_in[item] = session
            sessions[ends[item] - 1] = session
            positions[ends[item] - 1] = at - first
    return sessions, positions
