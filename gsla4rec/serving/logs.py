"""A later log in memory, and which of its clicks a run has already read.

A frame of clicks has the text columns `session` and `item`, and `time`, which is null in a log
with none. Each session's clicks are consecutive and in click order.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, Self

import polars as pl

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.buckets.shuffle import ROWS_PER_FILE, read_bucket
from gsla4rec.pipeline.clean.ordering import TIME, find_drops, order_clicks
from gsla4rec.pipeline.clean.robots import Limits
from gsla4rec.pipeline.clean.rules import RULE, Context
from gsla4rec.pipeline.ingest import Events
from gsla4rec.pipeline.ingest.sources import resolve_sources
from gsla4rec.pipeline.runner.store import temporary_store
from gsla4rec.serving.reading import read_as_run
from gsla4rec.settings import Overrides, flatten, source_overrides
from gsla4rec.settings.cleaning import Clean
from gsla4rec.settings.section import to_timedelta
from gsla4rec.training.run import Run

MOST_CLICKS = 50_000_000
CLICK = ("session", "item", "time")
NUMBER = r"#(?:[a-z]+-)?(\d+)$"  # ends the name of a session that was cut at pauses


@dataclass(frozen=True)
class Log:
    clicks: pl.DataFrame
    gap: timedelta | None  # the pause at which its sessions were cut, if they were
    read: int = 0  # clicks, before any was dropped
    columns: Mapping[str, str | None] = field(default_factory=dict)  # by role

    @classmethod
    def of(cls, events: Events, drop_duplicates: bool | None = None) -> Self:
        """`drop_duplicates` is left to the times' resolution if None."""
        if (read := events.counts["kept"]) > MOST_CLICKS:
            raise InputError(
                f"The log has {read:,} clicks, and this command takes up to {MOST_CLICKS:,}. "
                "Give it a part at a time, or use `gsla4rec prepare`."
            )
        if None not in events.buckets:
            raise InputError("These files are already split. Give the files of one log instead.")
        is_fine = not events.has_coarse_times if drop_duplicates is None else drop_duplicates
        frames = [_ordered(read_bucket(bucket)[0], is_fine) for bucket in events.buckets[None]]
        gap = to_timedelta(events.gap) if events.gap else None
        return cls(pl.concat(frames), gap, read, events.columns)

    @property
    def is_timed(self) -> bool:
        return not self.clicks["time"].has_nulls()

    @property
    def visitor(self) -> pl.Expr:
        """What identifies a session across logs, each of which numbers a user's sessions from 1."""
        name = pl.col("session").alias("visitor")
        return name.str.replace(NUMBER, "") if self.gap else name

    def is_read_like(self, run: Run) -> bool:
        """Whether the same columns name its sessions and items as named the run's."""
        source = run.clicks["source"]
        roles = ("session", "user", "item")
        return self.gap == run.gap and all(self.columns[r] == source.get(r) for r in roles)

    def filter(self, *conditions: pl.Expr | pl.Series) -> Self:
        return replace(self, clicks=self.clicks.filter(*conditions))

    def held_by(self, run: Run) -> pl.DataFrame:
        """The clicks that `run` holds of this log's visitors. A dropped one has a `reason`."""
        is_wanted = self.visitor.is_in(self.clicks.select(self.visitor).to_series().implode())
        names = pl.read_parquet(run.files("items")[0], columns=["item"], glob=False)["item"]
        sessions = (
            pl.scan_parquet(file, glob=False).filter(is_wanted).select("session", "items", "times")
            for file in run.files("history")
        )
        held = pl.concat(sessions).collect()
        if held["times"].has_nulls():
            held = held.explode("items").with_columns(times=pl.lit(None, TIME))
        else:
            held = held.explode("items", "times")
        held = held.rename({"items": "item", "times": "time"})
        dropped = (
            pl.scan_parquet(file, glob=False).filter(is_wanted).select(*CLICK, "reason").collect()
            for file in run.files("dropped")
        )
        held = held.with_columns(
            item=names.gather(held["item"] - 1), reason=pl.lit(None, pl.String)
        )
        return pl.concat([held, *dropped])

    def rows_in(self, held: pl.DataFrame) -> pl.Series:
        """Each click's row in `held`, or null. Equal clicks are matched one for one."""
        nth = pl.int_range(pl.len()).over("visitor", "item", "time")
        own, other = (
            frame.select(self.visitor, "item", "time").with_columns(nth=nth)
            for frame in (self.clicks, held)
        )
        other = other.with_row_index("row")
        return own.join(other, own.columns, "left", nulls_equal=True, maintain_order="left")["row"]


def read_log(
    run: Run,
    sources: Sequence[Any],
    *,
    catalog: str | os.PathLike[str] | None = None,
    settings: Overrides | None = None,
    threads: int | None = None,
    memory_limit: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
    executor: str = "threads",
    **source_keys: Any,
) -> Log:
    """The log as the run's own was read, less rows that came twice."""
    dataset = resolve_sources(sources, catalog)
    given = flatten(settings or {}) | source_overrides(source_keys)
    with temporary_store(threads, memory_limit, scratch, executor) as store:
        events = read_as_run(store, run, dataset, given, may_overlap=True)
        return Log.of(events, run.clicks["clean"].get("drop_duplicates"))


def clean_clicks(clicks: pl.DataFrame, run: Run) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The clicks that pass the run's rules for whole sessions, and the others with a `reason`."""
    limits = run.clicks["robot_limits"]
    context = Context(Clean(**run.clicks["clean"]), limits=limits and Limits(**limits))
    coded = clicks.select(
        pl.col("session").rle_id(), "item", "time", split_time=0, row=pl.int_range(pl.len())
    )
    dropped = [clicks.clear().with_columns(reason=pl.lit(""))]
    for rule in map(RULE.__getitem__, ("robot", "long_session", "repeat", "short_session")):
        if rule.applies(context) and (drops := find_drops(coded, rule, context)).any():
            dropped.append(
                clicks[coded["row"].filter(drops)].with_columns(reason=pl.lit(rule.reason))
            )
            coded = coded.remove(drops)
    return clicks[coded["row"]], pl.concat(dropped)


def _ordered(events: pl.DataFrame, drop_duplicates: bool) -> pl.DataFrame:
    clicks, sessions, items = order_clicks(events)
    if not clicks["time"].has_nulls():
        if drop_duplicates:
            clicks = clicks.remove(find_drops(clicks, RULE["duplicate"], Context(Clean())))
        else:  # equal rows may be real repeats, but not those of two files that overlap
            file = pl.col("row") // ROWS_PER_FILE
            clicks = clicks.with_columns(nth=pl.int_range(pl.len()).over(*CLICK, file))
            clicks = clicks.filter(pl.struct(*CLICK, "nth").is_first_distinct())
    return clicks.select(
        sessions[clicks["session"]], items[clicks["item"]], pl.col("time").cast(TIME)
    )
