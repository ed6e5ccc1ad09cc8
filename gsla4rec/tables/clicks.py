"""Single clicks in time order, read from files of `sessions` and `dropped`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsla4rec.storage.stored import StoredFile
from gsla4rec.tables.artifacts import SPLITS
from gsla4rec.tables.ragged import Ragged

EARLIER = 3
STRAYS = 10  # sessions whose stray timestamps must not move the present


class Clicks(NamedTuple):
    items: np.ndarray  # [n]
    earlier: np.ndarray  # [n, EARLIER] the items before it in its session, latest first, or 0
    times: np.ndarray  # [n] in microseconds. All are 0 in a log with no time

    @classmethod
    def of(cls, sessions: Ragged, times: np.ndarray) -> Self:
        """In the order of `sessions`."""
        items = sessions.values
        position = np.arange(len(items)) - sessions.offsets[sessions.rows]
        earlier = [np.roll(items, back) * (position >= back) for back in range(1, EARLIER + 1)]
        return cls(items, np.stack(earlier, 1), times)

    @classmethod
    def in_time_order(cls, parts: Iterable[Self]) -> Self:
        clicks = cls._make(map(np.concatenate, zip(*parts, strict=True)))
        return clicks.take(clicks.times.argsort(kind="stable"))

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(column[rows] for column in self))


def read_sessions(file: StoredFile) -> tuple[Ragged, np.ndarray]:
    """A file's sessions, and the time of each click."""
    file.verify()
    table = file.parquet().read(["items", "times"])
    sessions = Ragged.from_arrow(table["items"])
    if table["times"].null_count:
        return sessions, np.zeros(len(sessions.values), np.int64)
    return sessions, microseconds(pc.list_flatten(table["times"]))


def read_single_clicks(
    files: Sequence[StoredFile], names: pa.Array, since: int, splits: Sequence[str] = SPLITS
) -> Clicks:
    """The clicks in `dropped` of sessions that were too short, on the items in `names`."""
    items, times = [np.empty(0, np.int32)], [np.empty(0, np.int64)]
    for file in files:
        file.verify()
        table = file.parquet().read(["item", "time", "split", "reason"])
        table = table.filter(
            (pc.field("reason") == "short_session") & pc.field("split").isin(splits)
        )
        table = table.filter(microseconds(table["time"]) >= since)
        items.append(pc.index_in(table["item"], names).fill_null(-1).to_numpy() + 1)
        times.append(microseconds(table["time"]))
    ids, moments = np.concatenate(items), np.concatenate(times)
    return Clicks(ids, np.zeros((len(ids), EARLIER), np.int32), moments).take(ids > 0)


def latest_clicks(
    sessions: Sequence[StoredFile],
    dropped: Sequence[StoredFile],
    names: pa.Array,
    count: int,
    splits: Sequence[str] = SPLITS,
) -> Clicks:
    """The latest `count` clicks up to the present. Of `dropped`, only `splits` are read."""
    parts: list[Clicks] = []
    for file in reversed(sessions):  # the last may hold only a few sessions with stray times
        if sum(len(part.items) for part in parts[:-1]) < count:
            parts.insert(0, Clicks.of(*read_sessions(file)))
    since = min(np.quantile(part.times, 0.01, method="lower") for part in parts)
    clicks = Clicks.in_time_order([*parts, read_single_clicks(dropped, names, int(since), splits)])
    now = present(clicks.times[clicks.earlier[:, 0] == 0])
    end = clicks.times.searchsorted(now, "right")
    return clicks.take(slice(max(end - count, 0), end))


def present(starts: np.ndarray) -> int:
    """The time past which a click is a stray, given the sessions' starts in order."""
    if len(starts) <= 2 * STRAYS:
        return np.iinfo(np.int64).max
    return int(2 * starts[-STRAYS] - starts[max(len(starts) - 10 * STRAYS, 0)])


def microseconds(times: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return times.cast(pa.int64()).to_numpy()
