"""The earlier sessions that a sample may match, and the means to index them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gsla4rec.neighbors.jit import kernel
from gsla4rec.neighbors.shelf import Arrays, Shelf
from gsla4rec.tables.ragged import Ragged

# A half-life is the time that this share of the sessions, the latest, took. So the same three
# mean hours on a news site and weeks in a shop.
HALF_LIFE_SHARES = (0.003, 0.03, 0.2)

# An index is built a range of items at a time, and each range costs a pass over the history.
RANGE_ENTRIES = 2**25
MOST_RANGES = 16
BLOCK_SESSIONS = 2**20


class History:
    """Sessions 0 to n − 1, in time order. Item ids run from 1 to `n_items`."""

    def __init__(
        self,
        clicks: Ragged,
        n_items: int,
        ended: np.ndarray | None = None,
        shelf: Shelf | None = None,
    ) -> None:
        self.clicks, self.n_items, self.shelf = clicks, n_items, shelf or Shelf()
        self.n_sessions = len(clicks.offsets) - 1
        self._ended = ended
        self._parts: dict[str, History] = {}
        self._spares = defaultdict[Hashable, list[Any]](list)

    @classmethod
    def read(cls, files: Iterable[Path], n_items: int, shelf: Shelf | None = None) -> Self:
        """`files` of `sessions` are opened only if the shelf lacks their clicks."""
        shelf = shelf or Shelf()
        arrays = shelf.group("clicks", lambda: _read_clicks(files))
        return cls(Ragged(arrays["offsets"], arrays["items"]), n_items, arrays.get("ended"), shelf)

    @classmethod
    def of_run(cls, files: Callable[[str], list[Path]], n_items: int) -> Self:
        """From a run's `files(role)`: its index, or if it has none, its sessions."""
        arrays = {path.name.partition(".")[2].rpartition("-")[0]: path for path in files("index")}
        return cls.read([] if arrays else files("history"), n_items, Shelf(files=arrays))

    @cached_property
    def sizes(self) -> np.ndarray:
        """Distinct items per session."""
        return self.shelf.group("counts", self._count)["sizes"]

    @cached_property
    def frequencies(self) -> np.ndarray:
        """Sessions per item."""
        return self.shelf.group("counts", self._count)["frequencies"]

    @cached_property
    def freshness(self) -> np.ndarray:
        """[session, half-life]: 1 for the latest session, and half as much each half-life back."""
        return self.shelf.group("freshness", self._decay)["weights"]

    def postings(
        self, order: np.ndarray, starts: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Range by range: each item's first sessions in `order`, as many as `starts` has room for,
        and the item's last position in each."""
        for items in item_ranges(starts):
            sessions, positions = _invert(self.clicks, order, starts, items.start, items.stop)
            yield items, sessions, positions

    def part(self, name: str, clicks: Ragged) -> History:
        """Some of the sessions as a history of their own, whose arrays are shelved with these."""
        if name not in self._parts:
            self._parts[name] = History(clicks, self.n_items, shelf=self.shelf.part(name))
        return self._parts[name]

    @contextmanager
    def borrow[T](self, purpose: Hashable, make: Callable[[], T]) -> Iterator[T]:
        """Working arrays as long as the history, which would cost more to make than to use."""
        spares = self._spares[purpose]
        try:
            arrays = spares.pop()
        except IndexError:
            arrays = make()
        yield arrays
        spares.append(arrays)

    def _count(self) -> Iterator[Arrays]:
        sizes, frequencies = _count_distinct(self.clicks, self.n_items)
        yield {"sizes": sizes, "frequencies": frequencies}

    def _decay(self) -> Iterator[Arrays]:
        # Without timestamps, a session's place in the order is its time.
        ended = np.arange(self.n_sessions) if self._ended is None else self._ended
        # The present is just short of the latest session, which may carry a stray timestamp.
        ages = np.quantile(ended, 0.999, method="lower") - ended
        half_lives = np.maximum(np.quantile(ages.clip(min=0, out=ages), HALF_LIFE_SHARES), 1)
        for start in range(0, len(ages), BLOCK_SESSIONS):
            halvings = ages[start : start + BLOCK_SESSIONS, None] / half_lives
            # The floor keeps the kernels clear of denormal floats, which are slow.
            yield {"weights": np.exp2(-np.minimum(halvings, 40)).astype(np.float32)}


def item_ranges(starts: np.ndarray) -> Iterator[slice]:
    """Ranges of items whose entries, by their `starts`, can be built in memory together."""
    step = max(RANGE_ENTRIES, starts[-1] // MOST_RANGES + 1)
    cuts = np.searchsorted(starts, np.arange(step, starts[-1], step)).tolist()
    return (slice(*bounds) for bounds in pairwise(sorted({0, *cuts, len(starts) - 1})))


def _read_clicks(files: Iterable[Path]) -> Iterator[Arrays]:
    n_clicks = 0
    yield {"offsets": np.zeros(1, np.int64)}
    for file in files:
        sessions = pq.ParquetFile(file).read(["items", "times"])
        offsets, items = Ragged.from_arrow(sessions["items"])
        yield {"offsets": offsets[1:] + n_clicks, "items": items}
        if not sessions["times"].null_count:
            times = pc.list_flatten(sessions["times"]).cast(pa.int64()).to_numpy()
            yield {"ended": np.maximum.reduceat(times, offsets[:-1])}
        n_clicks += len(items)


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
def _invert(
    clicks: Ragged, order: np.ndarray, starts: np.ndarray, lowest: int, beyond: int
) -> tuple[np.ndarray, np.ndarray]:
    bounds = starts[lowest : beyond + 1] - starts[lowest]
    sessions, positions = np.empty(bounds[-1], np.int32), np.empty(bounds[-1], np.int32)
    ends = bounds.copy()
    seen_in = np.full(len(bounds), -1, np.int32)
    for session in order:
        first = clicks.offsets[session]
        for at in range(first, clicks.offsets[session + 1]):
            item = clicks.values[at] - lowest
            if 0 <= item < beyond - lowest:
                ends[item] += seen_in[item] != session
                seen_in[item] = session
                if ends[item] <= bounds[item + 1]:
                    sessions[ends[item] - 1], positions[ends[item] - 1] = session, at - first
    return sessions, positions
