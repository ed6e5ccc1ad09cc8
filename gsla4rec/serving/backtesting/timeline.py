"""A log cut into periods. Times are in microseconds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.clean.cuts import to_time
from gsla4rec.serving.logs import Log
from gsla4rec.serving.periods import TIME, microseconds_in, period_start, present_of
from gsla4rec.settings.section import is_moment, to_timedelta
from gsla4rec.tables.ragged import Ragged, offsets_of

MOST_PERIODS = 100_000
HOUR = 3600 * 10**6
DAY, FIRST_CLICKS = 24 * HOUR, 20_000  # the least that the first model learns, by default
NEVER = 2**62


class Period(NamedTuple):
    begins: int
    ends: int


class Timeline:
    def __init__(self, log: Log) -> None:
        self.log, times = log, log.clicks.select(TIME).to_numpy()[:, 0]
        self._order = times.argsort(kind="stable")
        self._times = times[self._order]
        lengths = log.clicks["session"].rle().struct.field("len").to_numpy()
        self._sessions = Ragged(offsets_of(lengths), np.arange(len(times)))  # of rows

    def periods(self, every: int, start: float | str, end: float | str) -> list[Period]:
        """Those to score. Without an `end`, the last takes in every stray click after it."""
        clicks = self.log.clicks
        first = -present_of(clicks.with_columns(time=-TIME))
        first -= first % min(every, HOUR)
        enough = self._times[min(FIRST_CLICKS, len(self._times) // 3)]
        day = min(first + DAY, self._times[len(self._times) // 2])
        begins = max(day, enough, first + 1)
        begins = self._moment(start, first) if start else int(begins + -begins % min(every, DAY))
        last = present_of(clicks)
        if end:
            last = min(last, self._moment(end, first) - every)  # whole periods only
        if not first < begins <= last:
            raise InputError(
                f"There is nothing to replay from {to_time(1000 * begins)} to "
                f"{to_time(1000 * last)}, in a log that begins at {to_time(1000 * first)}. "
                "Check --start and --end, or make --every shorter."
            )
        if len(starts := range(begins, last + 1, every)) > MOST_PERIODS:
            raise InputError(
                f"That makes {len(starts):,} periods, and the limit is {MOST_PERIODS:,}. "
                "Make --every longer, or give --start and --end."
            )
        periods = [Period(at, at + every) for at in starts]
        return periods if end else [*periods[:-1], Period(starts[-1], NEVER)]

    def during(self, period: Period) -> Log:
        return replace(self.log, clicks=self.log.clicks[np.sort(self._rows(period))])

    def sessions_during(self, period: Period) -> pl.DataFrame:
        """The sessions with a click in `period`, whole."""
        sessions = np.unique(self._sessions.offsets.searchsorted(self._rows(period), "right")) - 1
        return self.log.clicks[self._sessions.take(sessions).values]

    def _rows(self, period: Period) -> np.ndarray:
        return self._order[slice(*self._times.searchsorted(period))]

    def _moment(self, given: float | str, first: int) -> int:
        """A date, or a duration or share of the clicks from the log's beginning."""
        if isinstance(given, str) and not is_moment(given):
            return first + microseconds_in(to_timedelta(given))
        return period_start(given if isinstance(given, str) else 1 - given, self.log.clicks)
