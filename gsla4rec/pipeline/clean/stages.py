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

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log as logger
from gsla4rec.pipeline.buckets import BYTES_PER_EVENT, run_shuffle
from gsla4rec.pipeline.clean.cuts import Cuts
from gsla4rec.pipeline.clean.rules import RULES, VERSION, Bucket, Context
from gsla4rec.pipeline.ingest import Events
from gsla4rec.pipeline.runner.markers import Output
from gsla4rec.pipeline.runner.store import Stage, Store, parts_of
from gsla4rec.settings.cleaning import Clean, Split
from gsla4rec.tables.artifacts import SPLITS, Part

SAMPLES_PER_FILE = 130_000
FILES_PER_TASK = 6
WORKING_COLUMNS = "partition_number split_time period_end item_clicks first_row click_index"


def _stage(name: str, function: str, interim: bool = True) -> Stage:
    return Stage(name, f"{__package__}.{function}", VERSION, sql=("clean",), interim=interim)


ORDER = _stage("ordered", "filtering:order_bucket")
SURVIVORS = _stage("survivors", "filtering:surviving_starts")
CUTS = _stage("cuts", "cuts:find_cuts")
COUNT = _stage("counts", "filtering:count_items")
ITEM_COUNTS = _stage("item_counts", "numbering:add_counts", interim=False)
KEEP = _stage("kept_sessions", "filtering:keep_sessions")
ITEMS = _stage("items", "numbering:add_counts", interim=False)
FILES = _stage("files", "numbering:plan_files")
ENCODE = _stage("encoded", "numbering:encode_sessions")
SESSIONS = _stage("sessions", "numbering:write_sessions", interim=False)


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


def clean_sessions(store: Store, events: Events, clean: Clean, split: Split) -> Cleaned:
    """Order, split, filter and number a log's sessions."""
    is_split = None not in events.buckets
    clean = replace(clean, min_item_clicks=clean.min_item_clicks or (1 if is_split else 5))
    if is_split:
        split = replace(split, test=0, valid=0 if "valid" in events.buckets else split.valid)
    _refuse_impossible(events, clean, split)

    earlier_tasks, read = len(store.used), events.counts["kept"]
    # For each bucket, the split that its files came as, if any.
    given = [name for name, buckets in events.buckets.items() for _ in buckets]
    tasks = [{"bucket": one, "context": Context(clean)} for one in chain(*events.buckets.values())]
    ordered = store.run(ORDER, tasks, BYTES_PER_EVENT * read // len(tasks))
    buckets = [{part.table: part for part in output.parts} for output in ordered]

    def each_bucket(stage: Stage, cuts: Cuts, *known: Part) -> list[Output]:
        """`known` is `item_counts` and then `items`, as far as they exist yet."""
        tasks = [
            {"bucket": bucket, "context": Context(clean, cuts.within(name), *known)}
            for name, bucket in zip(given, buckets, strict=True)
        ]
        return store.run(stage, tasks)

    def cut(outputs: list[Output]) -> Cuts:
        starts = compress(parts_of(outputs, "starts"), (name in (None, "train") for name in given))
        task = {"starts": list(starts), "split": split, "recipe": clean.recipe}
        return Cuts(**store.run(CUTS, [task])[0].notes)

    def add_up(stage: Stage, outputs: list[Output]) -> Part:
        task = {"counts": parts_of(outputs, "counts"), "table": stage.name}
        return store.run(stage, [task])[0].parts[0]

    if clean.recipe == "literature":  # the whole log is filtered, and what remains sets the cut
        item_counts = add_up(ITEM_COUNTS, each_bucket(COUNT, Cuts()))
        cuts = cut(each_bucket(SURVIVORS, Cuts(), item_counts))
    else:  # nothing after the test cut is counted
        cuts = cut(ordered)
        item_counts = add_up(ITEM_COUNTS, each_bucket(COUNT, cuts))
    history = each_bucket(KEEP, cuts, item_counts)  # the training and validation sessions
    items = add_up(ITEMS, history)
    test = each_bucket(KEEP, cuts, item_counts, items)

    clicks, dropped = _total(history + test, "clicks"), _total(ordered + history + test, "dropped")
    reasons = {rule.reason: dropped[rule.reason] for rule in RULES if dropped[rule.reason]}
    counts = {"read": read, "kept": clicks.total(), "dropped": reasons}
    if read != clicks.total() + dropped.total():
        raise RuntimeError(f"Cleaning lost track of some clicks: {counts}")
    _check_splits(clicks, counts, {"valid": split.valid, "test": split.test} | events.buckets)

    sessions = _number_sessions(store, buckets, history, test, items)
    _release_memory()
    return Cleaned(
        sessions=sessions,
        items=items,
        item_counts=item_counts,
        clean=clean,
        split=split,
        cuts=cuts,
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


def _release_memory() -> None:
    """Allocators keep what the tasks freed, which the later stages' large arrays cannot reuse."""
    if arrow := sys.modules.get("pyarrow"):  # or else no task ran here
        arrow.default_memory_pool().release_unused()
        with suppress(AttributeError):  # only glibc has it
            ctypes.CDLL(None).malloc_trim(0)


def _total(outputs: Sequence[Output], note: str) -> Counter[str]:
    return sum((Counter(output.notes[note]) for output in outputs), Counter())


def _refuse_impossible(events: Events, clean: Clean, split: Split) -> None:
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
    for name in (*WORKING_COLUMNS.split(), *(f"target_{name}" for name in events.kept)):
        if name.lower() in map(str.lower, events.kept):
            raise InputError(
                f"source.keep names '{name}', but the pipeline makes a column of that name. "
                "Leave it out, or rename it in the log."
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
