"""The order of the cleaning stages, and the tasks of each.

Stages that touch every click run once per bucket. Between them, small global steps find the
cuts and the vocabulary, and plan the merge.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log as logger
from gsla4rec.pipeline.buckets import BYTES_PER_EVENT
from gsla4rec.pipeline.clean.policy import NEVER, Cuts, resolve_defaults
from gsla4rec.pipeline.runner.markers import Output
from gsla4rec.pipeline.runner.store import Stage, Store, parts_of
from gsla4rec.settings.cleaning import Clean, Split
from gsla4rec.tables.artifacts import SPLITS, Part

if TYPE_CHECKING:
    from gsla4rec.pipeline.ingest import Events

SAMPLES_PER_FILE = 130_000
FILES_PER_TASK = 6
COUNTS_PER_TASK = 16


def _stage(name: str, function: str, *queries: str, interim: bool = True) -> Stage:
    sql = tuple(f"{query}.sql" for query in queries)
    return Stage(name, f"{__package__}.{function}", version=4, sql=sql, interim=interim)


ORDER = _stage("ordered", "ordering:order_bucket", "buckets/bucket")
SURVIVORS = _stage("survivors", "cuts:surviving_starts")
CUTS = _stage("cuts", "cuts:find_cuts")
COUNT = _stage("counts", "vocabulary:count_items")
ADD = _stage("item_counts", "vocabulary:add_counts", "clean/total_counts", interim=False)
COUNT_KEPT = _stage("kept_counts", "vocabulary:count_kept", "clean/random_draw")
ITEMS = _stage("items", "vocabulary:number_items", "clean/items", interim=False)
ENCODE = _stage("kept_sessions", "encoding:encode_bucket", "clean/random_draw")
PLAN = _stage("merges", "numbering:plan_merges")
SESSIONS = _stage("sessions", "numbering:write_sessions", interim=False)

Ordered = tuple[str | None, Output]  # the split that a bucket's files came as, and its clicks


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
    clean, split = resolve_defaults(clean, split, set(events.buckets))
    _refuse_impossible(events, clean, split)

    earlier_tasks = len(store.used)
    buckets = _order(store, events, clean.recipe)
    find = _filter_then_cut if clean.recipe == "literature" else _cut_then_count
    cuts, item_counts = find(store, buckets, clean, split)

    def task(given: str | None, bucket: Output) -> dict[str, Any]:
        rules = {"clean": clean, "cuts": cuts.within(given), "item_counts": item_counts}
        return {"bucket": bucket.parts, **rules}

    kept_counts = store.run(
        COUNT_KEPT, [task(*bucket) for bucket in buckets if bucket[0] != "test"]
    )
    items = _add_up(store, kept_counts, ITEMS)
    # Several batches for each task that merges, so that each reads little beyond its own.
    encoding = {"items": items, "batches": 8 * len(buckets)}
    encoded = store.run(ENCODE, [task(*bucket) | encoding for bucket in buckets])

    clicks, dropped = _total(encoded, "clicks"), _total(encoded, "dropped")
    read = sum(part.rows for part in events.parts)
    counts = {"read": read, "kept": clicks.total(), "dropped": dict(+dropped)}
    if read != clicks.total() + dropped.total():
        raise RuntimeError(f"Cleaning lost track of some clicks: {counts}")
    _check_splits(
        clicks, counts, wanted={"valid": split.valid, "test": split.test} | events.buckets
    )

    sessions = _number(store, encoded)
    _give_back_memory()
    return Cleaned(
        sessions=sessions,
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


def _order(store: Store, events: Events, recipe: str) -> list[Ordered]:
    planned = [(given, bucket) for given, buckets in events.buckets.items() for bucket in buckets]
    tasks = [{"bucket": bucket, "recipe": recipe} for _, bucket in planned]
    outputs = store.run(ORDER, tasks, BYTES_PER_EVENT * events.counts["kept"] // len(tasks))
    return [(given, output) for (given, _), output in zip(planned, outputs, strict=True)]


def _cut_then_count(
    store: Store, buckets: Sequence[Ordered], clean: Clean, split: Split
) -> tuple[Cuts, Part]:
    """The strict recipe: nothing after the test cut is counted."""
    uncut = [bucket for given, bucket in buckets if given in (None, "train")]
    cuts = _cut(store, uncut, clean, split)
    history = [bucket for given, bucket in buckets if given != "test"]
    return cuts, _count(store, history, before=cuts.test, min_session_length=1)


def _filter_then_cut(
    store: Store, buckets: Sequence[Ordered], clean: Clean, split: Split
) -> tuple[Cuts, Part]:
    """The literature recipe: the whole log is filtered, and what remains sets the cut."""
    ordered = [bucket for _, bucket in buckets]
    item_counts = _count(store, ordered, NEVER, clean.min_session_length)
    tasks = [{"bucket": one.parts, "clean": clean, "item_counts": item_counts} for one in ordered]
    return _cut(store, store.run(SURVIVORS, tasks), clean, split), item_counts


def _cut(store: Store, outputs: Sequence[Output], clean: Clean, split: Split) -> Cuts:
    task = {
        "starts": parts_of(outputs, "starts"),
        "latest": max(output.notes["latest"] for output in outputs),
        "split": split,
        "recipe": clean.recipe,
    }
    return Cuts(**store.run(CUTS, [task])[0].notes)


def _count(store: Store, ordered: Sequence[Output], before: int, min_session_length: int) -> Part:
    rule = {"before": before, "min_session_length": min_session_length}
    return _add_up(store, store.run(COUNT, [rule | {"bucket": one.parts} for one in ordered]), ADD)


def _add_up(store: Store, outputs: Sequence[Output], last: Stage) -> Part:
    """Sum the buckets' counts of items in rounds, until the stage `last` can take them all."""
    while len(counts := parts_of(outputs, "item_counts")) > COUNTS_PER_TASK:
        firsts = range(0, len(counts), COUNTS_PER_TASK)
        outputs = store.run(ADD, [{"counts": counts[at : at + COUNTS_PER_TASK]} for at in firsts])
    return store.run(last, [{"counts": counts}])[0].parts[0]


def _number(store: Store, encoded: Sequence[Output]) -> list[Part]:
    clicks, sessions = _total(encoded, "clicks"), _total(encoded, "sessions")
    tasks, first_id = [], 0
    for split in filter(sessions.get, SPLITS):
        kept, ends = (
            [part for part in parts_of(encoded, table) if part.split == split]
            for table in ("kept_sessions", "ends")
        )
        step = SAMPLES_PER_FILE * FILES_PER_TASK
        edges = list(range(0, clicks[split] - sessions[split] + step, step))
        [plan] = store.run(PLAN, [{"ends": ends, "edges": edges}])
        for edge, merge in zip(edges[:-1], plan.notes["merges"], strict=True):
            file_edges = list(range(edge, edge + step + 1, SAMPLES_PER_FILE))
            tasks.append(merge | {"kept": kept, "file_edges": file_edges, "first_id": first_id})
        first_id += sessions[split]
    return parts_of(store.run(SESSIONS, tasks), "sessions")


def _give_back_memory() -> None:
    """Allocators keep what the tasks freed, which the later stages' large arrays cannot reuse."""
    if arrow := sys.modules.get("pyarrow"):  # or else no task ran here
        import ctypes

        arrow.default_memory_pool().release_unused()
        with suppress(AttributeError):  # only glibc has it
            ctypes.CDLL(None).malloc_trim(0)


def _total(outputs: Sequence[Output], note: str) -> Counter[str]:
    total: Counter[str] = Counter()
    for output in outputs:
        total.update(output.notes[note])
    return total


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
