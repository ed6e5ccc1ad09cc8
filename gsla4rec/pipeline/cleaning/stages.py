"""The order of the cleaning stages, and the tasks of each.

Stages that touch every click run once per bucket. Between them, small global steps find the
cuts, the vocabulary and the boundaries of the files.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gsla4rec.artifacts import SPLITS, Part
from gsla4rec.errors import InputError
from gsla4rec.pipeline.cleaning.partitions import Log, count_buckets, source_logs, stretches
from gsla4rec.pipeline.cleaning.policy import NEVER, Boundary, Cuts, resolve_defaults
from gsla4rec.pipeline.store import Output, Stage, Store, parts_of
from gsla4rec.progress import log as logger
from gsla4rec.settings.cleaning import Clean, Split

if TYPE_CHECKING:
    from gsla4rec.pipeline.reading import Events

BUCKETS_PER_SCAN = 8  # past this many, spreading the events first costs less than rescanning them
SAMPLES_PER_FILE = 130_000
FILES_PER_TASK = 6


def _stage(name: str, function: str, *queries: str) -> Stage:
    sql = tuple(f"cleaning/{query}.sql" for query in queries)
    return Stage(name, f"{__package__}.{function}", version=1, sql=sql)


SPREAD = _stage("spread", "ordering:spread_events", "bucket")
ORDER = _stage("ordered", "ordering:order_bucket", "bucket")
SURVIVORS = _stage("survivors", "cuts:surviving_spans")
CUTS = _stage("cuts", "cuts:find_cuts", "span", "nth_latest_start")
COUNT = _stage("item_counts", "vocabulary:count_items", "item_counts")
COUNT_KEPT = _stage("kept_counts", "vocabulary:count_kept", "random_draw")
ITEMS = _stage("items", "vocabulary:number_items", "items")
ENCODE = _stage("kept_sessions", "encoding:encode_bucket", "random_draw")
PLAN = _stage("boundaries", "numbering:plan_files", "file_ends")
SESSIONS = _stage("sessions", "numbering:write_sessions", "session_range")

Bucket = tuple[str | None, Output]  # the split that its files came as, and its ordered clicks


@dataclass(frozen=True)
class Cleaned:
    sessions: list[Part]
    items: Part
    item_counts: Part
    clean: Clean  # the settings in force
    split: Split
    cuts: Cuts
    counts: dict[str, Any]  # of clicks: read, kept, and dropped by reason
    clicks: dict[str, int]  # kept, by split
    test_clicks: int  # before any was dropped
    outputs: list[Output]  # of every task


def clean_sessions(store: Store, events: "Events", clean: Clean, split: Split) -> Cleaned:
    logs = source_logs(events.parts, events.splits)
    clean, split = resolve_defaults(clean, split, set(logs))
    _refuse_impossible(events, clean, split)

    earlier_tasks = len(store.used)
    buckets = _order(store, logs, clean.recipe)
    find = _filter_then_cut if clean.recipe == "literature" else _cut_then_count
    cuts, item_counts = find(store, buckets, clean, split)

    def task(given: str | None, bucket: Output) -> dict[str, Any]:
        rules = {"clean": clean, "cuts": cuts.within(given), "item_counts": item_counts}
        return {"bucket": bucket.parts, **rules}

    kept_counts = store.run(
        COUNT_KEPT, [task(*bucket) for bucket in buckets if bucket[0] != "test"]
    )
    [items] = store.run(ITEMS, [{"kept_counts": parts_of(kept_counts, "kept_counts")}])[0].parts
    encoded = store.run(ENCODE, [task(*bucket) | {"items": items} for bucket in buckets])

    clicks, dropped = _total(encoded, "clicks"), _total(encoded, "dropped")
    read = sum(part.rows for part in events.parts)
    counts = {"read": read, "kept": clicks.total(), "dropped": dict(+dropped)}
    if read != clicks.total() + dropped.total():
        raise RuntimeError(f"Cleaning lost track of some clicks: {counts}")
    _check_splits(clicks, counts, wanted={"valid": split.valid, "test": split.test} | dict(logs))

    return Cleaned(
        sessions=_number(store, parts_of(encoded, "kept_sessions")),
        items=items,
        item_counts=item_counts,
        clean=clean,
        split=split,
        cuts=cuts,
        counts=counts,
        clicks=dict(clicks),
        test_clicks=sum(output.notes["test_clicks"] for output in encoded),
        outputs=list(store.used.values())[earlier_tasks:],
    )


def _order(store: Store, logs: dict[str | None, Log], recipe: str) -> list[Bucket]:
    planned = [(given, task) for given, log in logs.items() for task in _bucket_tasks(store, log)]
    outputs = store.run(ORDER, [task | {"recipe": recipe} for _, task in planned])
    return [(given, output) for (given, _), output in zip(planned, outputs, strict=True)]


def _bucket_tasks(store: Store, log: Log) -> list[dict[str, Any]]:
    buckets, scanned = count_buckets(log), [log]
    # DuckDB's hash may differ between versions, whose buckets must therefore never be mixed.
    engine = import_module("duckdb").__version__ if buckets > 1 else None
    if (groups := math.ceil(buckets / BUCKETS_PER_SCAN)) > 1:
        buckets += -buckets % groups  # so that bucket b lies wholly in group b mod groups
        tasks = [{"log": stretch, "groups": groups, "engine": engine} for stretch in stretches(log)]
        spread = store.run(SPREAD, tasks)
        scanned = [
            Log([output.parts[group] for output in spread], places_per_file=0)
            for group in range(groups)
        ]
    return [
        {"log": scanned[bucket % groups], "bucket": bucket, "buckets": buckets, "engine": engine}
        for bucket in range(buckets)
    ]


def _cut_then_count(
    store: Store, buckets: Sequence[Bucket], clean: Clean, split: Split
) -> tuple[Cuts, Part]:
    """The strict recipe: nothing after the test cut is counted."""
    uncut = [bucket for given, bucket in buckets if given in (None, "train")]
    cuts = _cut(store, uncut, clean, split)
    history = [bucket for given, bucket in buckets if given != "test"]
    return cuts, _count(store, history, before=cuts.test, min_session_length=1)


def _filter_then_cut(
    store: Store, buckets: Sequence[Bucket], clean: Clean, split: Split
) -> tuple[Cuts, Part]:
    """The literature recipe: the whole log is filtered, and what remains sets the cut."""
    ordered = [bucket for _, bucket in buckets]
    item_counts = _count(store, ordered, NEVER, clean.min_session_length)
    tasks = [{"bucket": one.parts, "clean": clean, "item_counts": item_counts} for one in ordered]
    return _cut(store, store.run(SURVIVORS, tasks), clean, split), item_counts


def _cut(store: Store, outputs: Sequence[Output], clean: Clean, split: Split) -> Cuts:
    task = {"spans": parts_of(outputs, "spans"), "split": split, "recipe": clean.recipe}
    return Cuts(**store.run(CUTS, [task])[0].notes)


def _count(store: Store, ordered: Sequence[Output], before: int, min_session_length: int) -> Part:
    task = {"before": before, "min_session_length": min_session_length}
    return store.run(COUNT, [task | {"clicks": parts_of(ordered, "clicks")}])[0].parts[0]


def _number(store: Store, kept: Sequence[Part]) -> list[Part]:
    by_split = [files for split in SPLITS if (files := [p for p in kept if p.split == split])]
    plans = store.run(PLAN, [{"kept": f, "samples_per_file": SAMPLES_PER_FILE} for f in by_split])
    tasks, first_id = [], 0
    for files, plan in zip(by_split, plans, strict=True):
        boundaries = [Boundary(*boundary) for boundary in plan.notes["boundaries"]]
        for first in range(0, len(boundaries) - 1, FILES_PER_TASK):
            stretch = boundaries[first : first + FILES_PER_TASK + 1]
            tasks.append({"kept": files, "boundaries": stretch, "first_id": first_id})
        first_id += boundaries[-1].sessions
    return parts_of(store.run(SESSIONS, tasks), "sessions")


def _total(outputs: Sequence[Output], note: str) -> Counter[str]:
    total: Counter[str] = Counter()
    for output in outputs:
        total.update(output.notes[note])
    return total


def _refuse_impossible(events: "Events", clean: Clean, split: Split) -> None:
    if not {None, "train"} & set(events.splits):
        raise InputError("There are no training events. Name their files in source.train.")
    if not events.counts["kept"]:
        rows = events.counts["read"]
        advice = f"all {rows:,} of its rows were left out. Check --where"
        raise InputError(f"The log has no clicks: {advice if rows else 'it has no rows'}.")
    if clean.recipe == "literature" and None not in events.splits:
        raise InputError(
            "clean.recipe=literature cuts the log itself, but these files are already split. "
            "Name them all in source.path, or use clean.recipe=strict."
        )
    for name, size in (("test", split.test), ("valid", split.valid)):
        if isinstance(size, str) and events.columns["time"] is None:
            raise InputError(
                f"split.{name}={size} is a duration, but the log has no time. Name its time "
                f"column with --time, or give a share such as split.{name}=0.1."
            )


def _check_splits(clicks: Counter[str], counts: dict[str, Any], wanted: dict[Any, Any]) -> None:
    if not clicks["train"]:
        reasons = ", ".join(f"{n:,} as {reason}" for reason, n in counts["dropped"].items())
        raise InputError(
            f"No training session is left after cleaning. Of {counts['read']:,} clicks it dropped "
            f"{reasons or 'none'}. Check that --session and --item name the right columns, or "
            "lower clean.min_item_clicks, clean.min_session_length, split.test or split.valid."
        )
    for name in ("valid", "test"):
        if wanted[name] and not clicks[name]:
            logger.warning("No %s session is left after cleaning: the split is empty.", name)
