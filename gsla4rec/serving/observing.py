"""Counts single clicks in memory, while other threads recommend."""

from collections import OrderedDict, deque
from threading import Lock

import numpy as np

from gsla4rec.ranking.counts import Counts
from gsla4rec.tables.clicks import EARLIER, Clicks

MOST_SESSIONS, REMEMBERED = 200_000, 8  # the latest sessions, and the latest clicks of each
MOST_WAITING = 4096


class Observer:
    """A click waits in a queue, and is counted when the counts are next asked for."""

    def __init__(self, counts: Counts, collapse_repeats: bool, gap: float) -> None:
        """After a pause of over `gap` microseconds, a click begins a new session."""
        self._counts, self._collapse_repeats, self._gap = counts, collapse_repeats, gap
        self._sessions = OrderedDict[str, tuple[tuple[int, float], ...]]()  # latest click first
        self._waiting = deque[tuple[int, ...]]()
        self._noting, self._counting = Lock(), Lock()

    def add(self, session: str, item: int, time: float) -> None:
        """`time` is NaN where it is unknown."""
        with self._noting:
            clicks = self._sessions.pop(session, ())
            if clicks and time - clicks[0][1] > self._gap:
                clicks = ()
            earlier = [clicked for clicked, _ in clicks] + [0] * EARLIER
            if item == earlier[0] and self._collapse_repeats:
                clicks = ((item, time), *clicks[1:])
            elif not any(item == clicked and time == moment for clicked, moment in clicks):
                self._waiting.append((item, *earlier[:EARLIER]))
                clicks = ((item, time), *clicks[: REMEMBERED - 1])
            self._sessions[session] = clicks
            if len(self._sessions) > MOST_SESSIONS:
                self._sessions.popitem(last=False)
        if len(self._waiting) >= MOST_WAITING:
            self.counts()

    def counts(self) -> Counts:
        """With every click that was added before this call."""
        with self._counting:
            if count := len(self._waiting):
                rows = np.array([self._waiting.popleft() for _ in range(count)])
                self._counts = self._counts.add(Clicks(rows[:, 0], rows[:, 1:], np.zeros(count)))
            return self._counts
