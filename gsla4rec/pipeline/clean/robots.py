"""Tells robots and placeholder ids from people, against the sessions before the test cut."""

from collections import Counter
from dataclasses import dataclass
from itertools import accumulate

lazy import polars as pl

from gsla4rec.settings.cleaning import LONGEST_SESSION

MEASURES = ("clicks", "seconds", "pause")
BINS_PER_DOUBLING = 4


@dataclass(frozen=True)
class Limits:
    """A session is a robot's past `most_clicks`, or past `many_clicks` and one of the others."""

    most_clicks: int
    many_clicks: int
    most_seconds: int  # from its first click to its last
    least_pause: float  # the mean, in seconds


def measure(counts: pl.Expr | None = None) -> dict[str, pl.Expr]:
    """A session's `MEASURES`, over all its clicks or those for which `counts` holds."""
    time = pl.col("time") if counts is None else pl.col("time").filter(counts)
    first, last = (end.dt.epoch("us") / 1e6 for end in (time.min(), time.max()))
    clicks, seconds = time.len(), (last - first).fill_null(0)
    return {"clicks": clicks, "seconds": seconds, "pause": seconds / (clicks - 1)}


def is_robot(limits: Limits | None, test_cut: int) -> pl.Expr:
    """A session from before the test cut is measured without its clicks past that cut."""
    assert limits
    counts = (pl.col("split_time") < test_cut) | (pl.col("split_time").min() >= test_cut)
    clicks, seconds, pause = measure(counts).values()
    is_odd = (seconds > limits.most_seconds) | (pause < limits.least_pause)
    return ((clicks > limits.most_clicks) | (clicks > limits.many_clicks) & is_odd).over("session")


def histogram(values: pl.Series) -> dict[str, int]:
    """Counts by logarithmic bin, which add up over the buckets. Keys are text, as in JSON."""
    bins = (values.log(2) * BINS_PER_DOUBLING).clip(lower_bound=-100).round().cast(pl.Int32)
    return {str(number): count for number, count in sorted(bins.value_counts().rows())}


def find_limits(clicks: Counter[str], seconds: Counter[str], pause: Counter[str]) -> Limits | None:
    """The limits for a log with these histograms. The floors spare a log's few keen users."""
    if not clicks:
        return None
    return Limits(
        most_clicks=min(max(2_000, round(100 * _quantile(clicks, 0.9))), LONGEST_SESSION),
        many_clicks=max(50, round(10 * _quantile(clicks, 0.9))),
        most_seconds=max(36 * 3600, round(10 * _quantile(seconds, 0.99))),
        least_pause=round(min(5, _quantile(pause, 0.5) / 10), 3),
    )


def _quantile(counts: Counter[str], share: float) -> float:
    bins = sorted(counts, key=int)
    running = zip(bins, accumulate(map(counts.__getitem__, bins)), strict=True)
    found = next(number for number, upto in running if upto >= int(share * counts.total()))
    return 2 ** (int(found) / BINS_PER_DOUBLING)
