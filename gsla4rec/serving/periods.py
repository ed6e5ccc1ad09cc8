"""Moments of a log, in microseconds, from the shares, durations and dates that users give."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.clean.cuts import EPOCH
from gsla4rec.settings.cleaning import Split
from gsla4rec.settings.section import is_moment, to_datetime, to_timedelta
from gsla4rec.tables.clicks import present

TIME = pl.col("time").cast(pl.Int64)


def check_period(flag: str, given: Any) -> float | str:
    """A share, a duration or a date, as `split.test` takes them. None is 0."""
    with suppress(TypeError, ValueError):
        given = float(given)  # from the command line, a share is text
    try:
        return Split(test=given or 0, valid=0).test
    except InputError:
        raise InputError(
            f"{flag} must be a share such as 0.1, a duration such as 3h, or a date, not {given!r}."
        ) from None


def check_interval(flag: str, given: Any) -> int:
    """The microseconds in a duration."""
    with suppress(TypeError, ValueError):
        if (span := to_timedelta(given)) >= timedelta(seconds=1):
            return microseconds_in(span)
    raise InputError(f"{flag} must be a duration such as 1h, of a second or more, not {given!r}.")


def microseconds_in(span: timedelta) -> int:
    return span // timedelta(microseconds=1)


def present_of(clicks: pl.DataFrame) -> int:
    """The time of the latest click that is no stray, or 0 if there is none."""
    starts = clicks.filter(pl.col("session").is_first_distinct()).select(TIME.sort())
    return clicks.select(TIME.filter(present(starts.to_numpy()[:, 0]) >= TIME).max()).item() or 0


def period_start(period: float | str, clicks: pl.DataFrame, end: int | None = None) -> int:
    """Where the log's last `period` begins. A duration goes back from `end`, or the present."""
    if is_moment(period):
        return microseconds_in(to_datetime(period) - EPOCH)
    if isinstance(period, str):
        return (end or present_of(clicks)) - microseconds_in(to_timedelta(period))
    return int(np.quantile(clicks.select(TIME), 1 - period, method="higher"))
