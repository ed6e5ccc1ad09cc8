"""One bucket of sessions in memory, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from gsla4rec.pipeline.clean import parquet
from gsla4rec.pipeline.clean.policy import ALWAYS
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.tables.artifacts import Part
from gsla4rec.tables.ragged import offsets_of

TIME = pa.timestamp("us", "UTC")
_NANOSECONDS = pa.timestamp("ns", "UTC")


@dataclass(frozen=True)
class Clicks:
    """Each session's clicks lie together, in click order. No session is empty."""

    sessions: pa.Array  # per session: its raw id
    lengths: np.ndarray
    items: pa.DictionaryArray  # per click, as are the rest
    times: pa.Array  # all null in a log with no time
    moments: np.ndarray
    places: np.ndarray

    @cached_property
    def offsets(self) -> np.ndarray:
        return offsets_of(self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.per_session(np.minimum, self.moments)

    def per_session(self, combine: np.ufunc, per_click: np.ndarray) -> np.ndarray:
        return combine.reduceat(per_click, self.offsets[:-1])

    def count(self, marked: np.ndarray) -> np.ndarray:
        """How many of each session's clicks are marked."""
        return np.diff(np.cumsum(marked, dtype=np.int32)[self.offsets[1:] - 1], prepend=0)

    def per_click(self, per_session: np.ndarray) -> np.ndarray:
        return np.repeat(per_session, self.lengths)

    def filter(self, keep: np.ndarray) -> Clicks:
        """The clicks marked in `keep`, and the sessions that have any."""
        lengths, mask = self.count(keep), pa.array(keep)
        return Clicks(
            self.sessions.filter(lengths > 0),
            lengths[lengths > 0],
            self.items.filter(mask),
            self.times.filter(mask),
            self.moments[keep],
            self.places[keep],
        )

    def to_sessions(self, items: pa.Array) -> pa.Table:
        """One row per session, with `items` (one per click) and the times as lists."""
        offsets = pa.array(self.offsets, pa.int32())
        times = pa.ListArray.from_arrays(offsets, self.times.cast(TIME, safe=False))
        if self.times.null_count:
            times = pa.nulls(len(self.sessions), times.type)
        lists = pa.ListArray.from_arrays(offsets, items)
        return pa.table({"session": self.sessions, "items": lists, "times": times})

    def write_starts(self, workspace: Workspace) -> dict[str, Any]:
        """What the cuts are found from: the sessions' starts, and the latest click as a note."""
        np.save(workspace.path("starts", kind="npy"), np.sort(self.starts))
        return {"latest": int(self.moments.max(initial=ALWAYS))}

    def write(self, workspace: Workspace) -> None:
        clicks = {"code": self.items.indices, "moment": self.moments, "place": self.places}
        if not self.times.equals(pa.array(self.moments, _NANOSECONDS)):  # mostly they are the same
            clicks["time"] = self.times
        tables = {
            "names": {"name": self.items.dictionary},
            "lengths": {"session": self.sessions, "length": self.lengths},
            "clicks": clicks,
        }
        for name, columns in tables.items():
            parquet.write(pa.table(columns), workspace.path(name))

    @classmethod
    def read(cls, bucket: Sequence[Part]) -> Self:
        names, sessions, clicks = map(parquet.read, bucket[:3])
        return cls(
            sessions["session"],
            sessions["length"].to_numpy(),
            pa.DictionaryArray.from_arrays(clicks["code"], names["name"], safe=False),
            clicks.get("time", clicks["moment"].view(_NANOSECONDS)),
            clicks["moment"].to_numpy(),
            clicks["place"].to_numpy(),
        )
