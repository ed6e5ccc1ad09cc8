"""A log's clicks as item ids, and the live sessions that stood before each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from gsla4rec.serving.live import Sessions
from gsla4rec.serving.vocabulary import Vocabulary
from gsla4rec.tables.ragged import Ragged, offsets_of


@dataclass(frozen=True)
class Encoded:
    """Clicks are numbered through all the sessions."""

    sessions: Ragged  # 0 for an unknown item
    times: np.ndarray  # in microseconds. All are 0 in a log with no time

    @classmethod
    def of(cls, clicks: pl.DataFrame, vocabulary: Vocabulary) -> Self:
        lengths = clicks["session"].rle().struct.field("len").to_numpy()
        sessions = Ragged(offsets_of(lengths), vocabulary.encode(clicks["item"].to_arrow()))
        return cls(sessions, clicks["time"].cast(pl.Int64).fill_null(0).to_numpy())

    @property
    def items(self) -> np.ndarray:
        return self.sessions.values

    @cached_property
    def rows(self) -> np.ndarray:
        """Each click's session."""
        return self.sessions.rows

    @cached_property
    def lengths(self) -> np.ndarray:
        """The clicks before each in its session."""
        return np.arange(len(self.items)) - self.sessions.offsets[self.rows]

    @cached_property
    def can_be_ranked(self) -> np.ndarray:
        """Whether each click is on a known item, and so is an earlier one of its session."""
        known_before = (
            self._known_before[:-1] - self._known_before[self.sessions.offsets[self.rows]]
        )
        return (self.items > 0) & (known_before > 0)

    def within(self, n_items: int) -> Self:
        """As a model sees them that knows only the first `n_items`."""
        items = self.items * (self.items <= n_items)
        return type(self)(self.sessions._replace(values=items), self.times)

    def before(self, clicks: np.ndarray, longest: int) -> Sessions:
        """For each of `clicks`, the latest known clicks of its session before it."""
        ends = self._known_before[clicks]
        starts = self._known_before[self.sessions.offsets[self.rows[clicks]]]
        # Twice what a prefix holds, which leaves room for repeats to be collapsed.
        offsets, at = Ragged.of_slices(self._known, np.maximum(starts, ends - 2 * longest), ends)
        times = np.where(self.times[at] == 0, np.nan, self.times[at])
        return Sessions(Ragged(offsets, self.items[at]), times)

    @cached_property
    def _known(self) -> np.ndarray:
        return np.flatnonzero(self.items)

    @cached_property
    def _known_before(self) -> np.ndarray:
        return offsets_of(self.items > 0)
