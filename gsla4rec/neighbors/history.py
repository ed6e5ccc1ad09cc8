"""The earlier sessions that a sample may match, and the index arrays built from them."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from gsla4rec.neighbors.jit import kernel
from gsla4rec.tables.ragged import Ragged

type Arrays = dict[str, np.ndarray]
type Build = Callable[[], Iterable[Arrays]]  # yields chunks, which are concatenated by name

# A half-life is the time that this share of the sessions, the latest, took. So the same three
# mean hours on a news site and weeks in a shop.
HALF_LIFE_SHARES = (0.003, 0.03, 0.2)

# To bound memory, an index is built a range of items at a time. Each costs a pass over the clicks.
RANGE_ENTRIES = 2**25
MOST_RANGES = 16
BLOCK_SESSIONS = 2**20


class ArrayCache:
    """Named groups of read-only arrays, each built in memory on first use."""

    def __init__(self) -> None:
        self.groups: dict[str, Arrays] = {}
        self._lock = threading.RLock()

    def get(self, name: str, build: Build) -> Arrays:
        with self._lock:
            if name not in self.groups:
                self.add(name, build())
            return self.groups[name]

    def add(self, name: str, chunks: Iterable[Arrays]) -> None:
        by_key = defaultdict(list)
        for chunk in chunks:
            for key, array in chunk.items():
                by_key[key].append(array)
        self.groups[name] = {key: np.concatenate(arrays) for key, arrays in by_key.items()}
        for array in self.groups[name].values():
            array.flags.writeable = False  # as mapped arrays are, so the same compiled code serves


@dataclass(eq=False)
class History:
    """Sessions 0 to n − 1, in time order. Item ids run from 1 to `n_items`."""

    clicks: Ragged
    n_items: int
    ended: np.ndarray | None = None  # the time of each session's last click
    cache: ArrayCache = field(default_factory=ArrayCache)
    namespace: str = ""  # starts the names of its groups in `cache`

    def __post_init__(self) -> None:
        self.n_sessions = len(self.clicks.offsets) - 1
        self.subsets: dict[str, History] = {}
        self._idle_buffers = defaultdict[Hashable, list[Any]](list)

    def arrays(self, name: str, build: Build) -> Arrays:
        """A group of index arrays, built unless the cache has it. Stored runs use these names."""
        return self.cache.get(self.namespace + name, build)

    @property
    def sizes(self) -> np.ndarray:
        """Distinct items per session."""
        return self.arrays("counts", self._count)["sizes"]

    @property
    def frequencies(self) -> np.ndarray:
        """Sessions per item."""
        return self.arrays("counts", self._count)["frequencies"]

    @property
    def freshness(self) -> np.ndarray:
        """[session, half-life]: 1 for the latest session, and half as much each half-life back."""
        return self.arrays("freshness", self._decay)["weights"]

    @contextmanager
    def buffers[T](self, key: Hashable, make: Callable[[], T]) -> Iterator[T]:
        """Working arrays from a pool. For one live session they cost more to make than to use."""
        idle = self._idle_buffers[key]
        try:
            arrays = idle.pop()
        except IndexError:
            arrays = make()
        yield arrays
        idle.append(arrays)

    def _count(self) -> Iterator[Arrays]:
        sizes, frequencies = _count_distinct(self.clicks, self.n_items)
        yield {"sizes": sizes, "frequencies": frequencies}

    def _decay(self) -> Iterator[Arrays]:
        ended = np.arange(self.n_sessions) if self.ended is None else self.ended
        # The present is just short of the latest session, which may carry a stray timestamp.
        ages = np.quantile(ended, 0.999, method="lower") - ended
        half_lives = np.maximum(np.quantile(ages.clip(min=0, out=ages), HALF_LIFE_SHARES), 1)
        for start in range(0, len(ages), BLOCK_SESSIONS):
            halvings = ages[start : start + BLOCK_SESSIONS, None] / half_lives
            # The floor keeps the kernels clear of denormal floats, which are slow.
            yield {"weights": np.exp2(-np.minimum(halvings, 40)).astype(np.float32)}


def item_ranges(starts: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Cut an index's `starts`, one per item, into ranges that fit in memory.

    Yields each range's first item, and the offsets of its items' entries, counted from 0.
    """
    step = max(RANGE_ENTRIES, starts[-1] // MOST_RANGES + 1)
    cuts = np.searchsorted(starts, np.arange(step, starts[-1], step)).tolist()
    for first, end in pairwise(sorted({0, *cuts, len(starts) - 1})):
        yield first, starts[first : end + 1] - starts[first]


@kernel
def invert(
    clicks: Ragged, order: np.ndarray, first_item: int, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The postings of a range of items, and the position of the item's last click in each.

    An item's postings are its first sessions in `order`, as many as `offsets` has room for.
    """
    sessions, positions = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.int32)
    ends, seen_in = offsets.copy(), np.full(len(offsets), -1, np.int32)
    for session in order:
        start = clicks.offsets[session]
        for at in range(start, clicks.offsets[session + 1]):
            item = clicks.values[at] - first_item
            if 0 <= item < len(offsets) - 1:
                ends[item] += seen_in[item] != session
                seen_in[item] = session
                if ends[item] <= offsets[item + 1]:
                    sessions[ends[item] - 1], positions[ends[item] - 1] = session, at - start
    return sessions, positions


@kernel
def _count_distinct(clicks: Ragged, n_items: int) -> tuple[np.ndarray, np.ndarray]:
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
