"""The order of the cleaning stages, and the tasks of each.

Stages that touch every click run once per bucket. Between them, single tasks sum up the buckets
to find the cuts, the items, and where each file of sessions begins.
"""

import math
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any
lazy import ctypes

from gsla4rec.pipeline.buckets import BYTES_PER_EVENT, run_shuffle
from gsla4rec.pipeline.clean import checks
from gsla4rec.pipeline.clean.cuts import Cuts
from gsla4rec.pipeline.clean.robots import MEASURES, Limits, find_limits
from gsla4rec.pipeline.clean.rules import RULES, VERSION, Bucket, Context
from gsla4rec.pipeline.ingest import Events
from gsla4rec.pipeline.runner.markers import Output
from gsla4rec.pipeline.runner.store import Stage, Store, parts_of
from gsla4rec.settings.cleaning import NO_DIRT_RULES, Clean, Split
from gsla4rec.tables.artifacts import SPLITS, Part

SAMPLES_PER_FILE = 130_000
FILES_PER_TASK = 6


def _stage(name: str, function: str, interim: bool = True) -> Stage:
    return Stage(name, f"{__package__}.{function}", VERSION, sql=("clean",), interim=interim)


ORDER = _stage("ordered", "filtering:order_bucket")
SURVIVORS = _stage("survivors", "filtering:surviving_starts")
TEST_CUT = _stage("test_cut", "cuts:find_test_cut")
WINDOW = _stage("window", "filtering:window_starts")
VALID_CUT = _stage("valid_cut", "cuts:find_valid_cut")
MEASURE = _stage("measures", "filtering:measure_sessions")
COUNT = _stage("counts", "filtering:count_items")
ITEM_COUNTS = _stage("item_counts", "numbering:add_counts", interim=False)
KEEP = _stage("kept_sessions", "filtering:keep_sessions")
ITEMS = _stage("items", "numbering:add_counts", interim=False)
FILES = _stage("files", "numbering:plan_files")
ENCODE = _stage("encoded", "numbering:encode_sessions")
SESSIONS = _stage("sessions", "numbering:write_sessions", interim=False)
DROPPED = _stage("dropped", "left_out:sort_rows", interim=False)
COLD_SAMPLES = _stage("cold_samples", "left_out:sort_rows", interim=False)


@dataclass(frozen=True)
class Cleaned:
    sessions: list[Part]
    items: Part
    item_counts: Part
    left_out: list[Part]  # the files of `dropped` and `cold_samples`, if the log has them
    clean: Clean  # the settings in force
    split: Split
    cuts: Cuts
    limits: Limits | None  # past which a session is a robot's
    counts: dict[str, Any]  # of clicks: read, kept, and dropped by reason
    clicks: dict[str, int]  # kept, by split
    test_clicks: int  # before any was dropped
    outputs: list[Output]  # of every task


def clean_sessions(store: Store, events: Events, clean: Clean, split: Split) -> Cleaned:
    """Order, split, filter and number a log's sessions."""
    is_split = None not in events.buckets
    clean = replace(clean, min_item_clicks=clean.min_item_clicks or (1 if is_split else 5))
    if is_split:
        split = replace(split, test=0, valid=0 if "valid" in events.buckets else split.valid)
    checks.check_settings(events, clean, split)
    if clean.recipe == "literature":
        clean = replace(clean, **NO_DIRT_RULES)
    is_timed = events.columns["time"] is not None
    may_overlap = clean.drop_duplicates and not is_split and events.has_coarse_times and is_timed
    clean = replace(
        clean,
        drop_duplicates=clean.drop_duplicates and not is_split and not events.has_coarse_times,
        skip_trained=clean.skip_trained and is_split,
    )

    earlier_tasks, read = len(store.used), events.counts["kept"]
    # For each bucket, the split that its files came as, if any.
    given = [name for name, buckets in events.buckets.items() for _ in buckets]
    shared = {"context": Context(clean), "may_overlap": may_overlap}
    tasks = [shared | {"bucket": bucket} for bucket in chain(*events.buckets.values())]
    ordered = store.run(ORDER, tasks, BYTES_PER_EVENT * read // len(tasks))
    checks.check_overlap(_total(ordered, "overlap"))
    buckets = [{part.table: part for part in output.parts} for output in ordered]
    limits: Limits | None = None

    def each_bucket(stage: Stage, cuts: Cuts, *known: Part, **shared: Any) -> list[Output]:
        """`known` is `item_counts` and then `items`, as far as they exist yet."""
        tasks = [
            {"bucket": bucket, "context": Context(clean, cuts.within(name), limits, *known)}
            for name, bucket in zip(given, buckets, strict=True)
        ]
        return store.run(stage, [shared | task for task in tasks])

    def cut(stage: Stage, outputs: list[Output], **known: Any) -> Cuts:
        starts = compress(parts_of(outputs, "starts"), (name in (None, "train") for name in given))
        task = {"starts": list(starts), "split": split, **known}
        return Cuts(**store.run(stage, [task])[0].notes)

    def add_up(stage: Stage, outputs: list[Output]) -> Part:
        task = {"counts": parts_of(outputs, "counts"), "table": stage.name}
        return store.run(stage, [task])[0].parts[0]

    if clean.recipe == "literature":  # the whole log is filtered, and what remains sets the cut
        item_counts = add_up(ITEM_COUNTS, each_bucket(COUNT, Cuts()))
        starts = each_bucket(SURVIVORS, Cuts(), item_counts)
        cuts = cut(TEST_CUT, starts, recipe=clean.recipe)
        if split.window:
            item_counts = add_up(ITEM_COUNTS, each_bucket(COUNT, cuts))
            starts = each_bucket(SURVIVORS, cuts, item_counts)
        cuts = cut(VALID_CUT, starts, cuts=cuts)
    else:  # nothing after the test cut is counted
        cuts = cut(TEST_CUT, ordered, recipe=clean.recipe)
        cuts = cut(VALID_CUT, each_bucket(WINDOW, cuts) if split.window else ordered, cuts=cuts)
        if clean.drop_robots:
            measured = each_bucket(MEASURE, cuts)
            limits = find_limits(*(_total(measured, name) for name in MEASURES))
        item_counts = add_up(ITEM_COUNTS, each_bucket(COUNT, cuts))
    has_table = {"dropped": is_timed, "cold_samples": clean.recipe == "strict" and not is_split}
    tables = list(compress(has_table, has_table.values()))
    history = each_bucket(KEEP, cuts, item_counts, tables=tables)  # training and validation
    items = add_up(ITEMS, history)
    test = each_bucket(KEEP, cuts, item_counts, items, tables=tables)

    clicks, dropped = _total(history + test, "clicks"), _total(ordered + history + test, "dropped")
    reasons = {rule.reason: dropped[rule.reason] for rule in RULES if dropped[rule.reason]}
    counts = {"read": read, "kept": clicks.total(), "dropped": reasons}
    if read != clicks.total() + dropped.total():
        raise RuntimeError(f"Cleaning lost track of some clicks: {counts}")
    checks.check_splits(clicks, counts, {"valid": split.valid, "test": split.test} | events.buckets)
    checks.check_drops(counts, clean, _total(ordered, "dropped"))

    sessions = _number_sessions(store, buckets, history, test, items)
    left_out = _sort_left_out(store, history, test)
    _release_memory()
    return Cleaned(
        sessions=sessions,
        items=items,
        item_counts=item_counts,
        left_out=left_out,
        clean=clean,
        split=split,
        cuts=cuts,
        limits=limits,
        counts=counts,
        clicks={name: clicks[name] for name in SPLITS},
        test_clicks=sum(output.notes["read"] for output in test),
        outputs=list(store.used.values())[earlier_tasks:],
    )


def _number_sessions(
    store: Store, buckets: list[Bucket], history: list[Output], test: list[Output], items: Part
) -> list[Part]:
    """A distributed sort: find where each file begins, shuffle by file, and sort each."""
    keys = parts_of(history + test, "sort_keys")
    [files] = store.run(FILES, [{"sort_keys": keys, "samples_per_file": SAMPLES_PER_FILE}])[0].parts
    shared = {"items": items, "files": files, "files_per_task": FILES_PER_TASK}
    tasks = [
        shared | {"bucket": bucket} | {name: parts_of(two, name) for name in ("kept", "sort_keys")}
        for bucket, *two in zip(buckets, history, test, strict=True)
    ]
    partitions = run_shuffle(store, ENCODE, tasks, math.ceil(files.rows / FILES_PER_TASK))
    written = store.run(SESSIONS, [{"partition": one, "files": files} for one in partitions])
    return parts_of(written, "sessions")


def _sort_left_out(store: Store, history: list[Output], test: list[Output]) -> list[Part]:
    """The files of `dropped` and `cold_samples`, of whichever the buckets wrote rows for."""
    files = (DROPPED, None, history), (COLD_SAMPLES, "valid", history), (COLD_SAMPLES, "test", test)
    return [
        store.run(stage, [{"rows": rows, "table": stage.name, "split": split}])[0].parts[0]
        for stage, split, outputs in files
        if (rows := parts_of(outputs, stage.name))
    ]


def _release_memory() -> None:
    """Allocators keep what the tasks freed, which the later stages' large arrays cannot reuse."""
    if arrow := sys.modules.get("pyarrow"):  # or else no task ran here
        arrow.default_memory_pool().release_unused()
        with suppress(AttributeError):  # only glibc has it
            ctypes.CDLL(None).malloc_trim(0)


def _total(outputs: Sequence[Output], note: str) -> Counter[str]:
    return sum((Counter(output.notes[note]) for output in outputs), Counter())
