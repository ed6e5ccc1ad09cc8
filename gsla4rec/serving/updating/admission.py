"""Which clicks of a log an update takes: none if their times are wrong, and none held out."""

import time

import polars as pl

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.clean.cuts import to_time
from gsla4rec.serving.live import LiveModel
from gsla4rec.serving.logs import Log
from gsla4rec.serving.periods import TIME, check_interval, period_start, present_of
from gsla4rec.training.run import Run

CLOCK_TOLERANCE = 2 * 86_400 * 10**6  # microseconds: enough for local times that were read as UTC


def check_times(model: LiveModel, log: Log, window: str | None) -> None:
    latest, now = model.history_counts.facts.latest, present_of(log.clicks)
    if not latest:
        raise InputError(
            f"{model.run.root} was trained on a log with no time, and cannot be updated."
        )
    # Every true click would look older than these, and be counted as such.
    if latest < time.time_ns() // 1000 + CLOCK_TOLERANCE < now:
        raise InputError(
            f"These clicks go on to {to_time(1000 * now)}, which is in the future. "
            "Check the log's times, and source.time_format."
        )
    first = log.clicks.select(TIME.filter(latest < TIME).min()).item()
    if window and now > latest and first - latest > check_interval("split.window", window):
        raise InputError(
            f"The run's clicks end at {to_time(1000 * latest)} and these begin at "
            f"{to_time(1000 * first)}, so split.window={window} would keep none of the run's. "
            "Check the log's times, or train a new run on it."
        )


def find_held_out(log: Log, run: Run, period: float | str) -> pl.Series:
    """The clicks that are new to `run` and in the log's last `period`, or their last share."""
    is_new, times = log.rows_in(log.held_by(run)).is_null(), log.clicks.select(TIME).to_series()
    if isinstance(period, str):
        return is_new & (times >= period_start(period, log.clicks))
    ranks = times.set(~is_new, None).rank("ordinal")  # so that equal times are parted too
    return (ranks > (1 - period) * ranks.count()).fill_null(False)
