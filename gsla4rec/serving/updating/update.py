"""`update`: merges new clicks into a run's history, learns them, and writes the run again."""

import hashlib
import os
import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import torch

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log as logger
from gsla4rec.common.ranks import require_one_process
from gsla4rec.model.device import choose_device, torch_threads
from gsla4rec.pipeline.clean.cuts import to_time
from gsla4rec.serving.live import LiveModel
from gsla4rec.serving.logs import Log, clean_clicks, read_log
from gsla4rec.serving.periods import TIME, check_period, period_start, present_of
from gsla4rec.serving.samples import Encoded
from gsla4rec.serving.updating.history import Addition, HistoryWriter
from gsla4rec.serving.updating.learning import learn_contexts, learn_network, learn_rescorer
from gsla4rec.serving.updating.merging import merge_clicks
from gsla4rec.serving.vocabulary import Vocabulary
from gsla4rec.settings import Overrides, flatten
from gsla4rec.settings.cleaning import Split
from gsla4rec.tables.clicks import Clicks
from gsla4rec.training.checkpoints import with_prefix
from gsla4rec.training.run import Run
from gsla4rec.training.run_folder import RunFolder
from gsla4rec.training.stored_counts import counts_to_tensors

CLOCK_TOLERANCE = 2 * 86_400 * 10**6  # microseconds: enough for local times that were read as UTC


@dataclass(frozen=True, eq=False, repr=False)
class Updated(Run):
    """A run, with an account of every click that its update read."""

    summary: dict[str, Any]


def update(
    run: Run | str | os.PathLike[str],
    *sources: Any,
    out: str | os.PathLike[str] | None = None,
    hold_out: float | str | None = None,
    settings: Overrides | None = None,
    device: str = "auto",
    threads: int | None = None,
    **reading: Any,
) -> Updated:
    """Take the clicks of `sources` into `run`, or write the result to `out` and leave `run` alone.

    Clicks that the run has read before change nothing. `hold_out` leaves out the log's end, to
    score on: a share of its clicks, a duration, or a date. `settings` may set `split.window` and
    `source.*`. The other options read the log as for `prepare`.
    """
    require_one_process("update")
    where, given = choose_device(device), flatten(settings or {})
    run = Run.load(run)
    window = Split(window=given.pop("split.window", run.clicks["window"])).window
    held_out = check_period("--hold-out", hold_out)
    log = read_log(run, sources, settings=given, threads=threads, **reading)
    if not log.is_timed:
        raise InputError("update needs each click's time, to tell new from old. Try --time.")
    counts = {"duplicate": log.read - len(log.clicks)}
    if held_out and len(log.clicks):
        counts["held_out"] = len(log.clicks)
        log = log.filter(period_start(held_out, log.clicks) > TIME)
        counts["held_out"] -= len(log.clicks)
    with torch_threads(threads), ExitStack() as stack:
        folder = RunFolder(out or run.root, stack)
        folder.existing()  # refuses another program's folder
        # Loaded under the lock, since another update may have finished meanwhile.
        updated = take_in(LiveModel(Run.load(run.root), where), log, folder, window, counts)
    summary = updated.summary
    logger.info(
        "Took in %s new clicks and %s new items, of %s clicks read.",
        *(f"{summary[name]:,}" for name in ("new_clicks", "new_items", "read")),
    )
    return updated


def take_in(
    model: LiveModel,
    log: Log,
    folder: RunFolder,
    window: str | None,
    skipped: dict[str, int] | None = None,
) -> Updated:
    """Write the updated run to `folder`. This changes the model's weights, so load it again."""
    run, skipped = model.run, dict(skipped or {})
    read = len(log.clicks) + sum(skipped.values())
    began = _window_start(model, log, window)
    recent = log.filter(began <= TIME) if began else log
    merged = merge_clicks(recent, recent.held_by(run))
    kept, dropped = clean_clicks(merged.clicks, run)
    skipped["before_window"] = len(log.clicks) - len(recent.clicks)
    skipped["already_read"] = len(recent.clicks) - int(merged.clicks["is_new"].sum())
    skipped |= dict(sorted(dropped.filter("is_new")["reason"].value_counts().rows()))
    summary: dict[str, Any] = {
        "read": read,
        "new_clicks": int(kept["is_new"].sum()),
        "new_items": 0,
    }
    summary["skipped"] = {reason: count for reason, count in skipped.items() if count}
    if merged.clicks.is_empty() and window == run.clicks["window"]:
        same = run if folder.folder.root == run.root else folder.copy_run(run)
        return Updated(same.root, same.record, summary)

    single = dropped.filter(reason="short_session")
    vocabulary = model.vocabulary.with_items(pl.concat([kept["item"], single["item"]]).to_arrow())
    new = Encoded.of(kept, vocabulary)
    key = hashlib.sha256(f"{run.record['key']}{window}".encode() + new.times.tobytes())
    key.update(new.items.tobytes())
    targets = np.flatnonzero(kept["is_new"].to_numpy() & (new.lengths > 0))
    devices = [model.ranker.vectors.device] if model.ranker.vectors.is_cuda else []
    with torch.random.fork_rng(devices):
        torch.manual_seed(seed := int(key.hexdigest()[:15], 16))
        random = np.random.default_rng(seed)
        clicks = Clicks.in_time_order(_new_clicks(part, vocabulary) for part in (kept, single))
        fitted = learn_rescorer(model, new, targets, clicks, random)
        learn_network(model, new, targets, len(vocabulary), random)

    with folder.folder.drafts() as drafts:
        addition = Addition(kept, dropped, merged.replaced, vocabulary, began)
        written = HistoryWriter(folder, drafts).write(run, addition)
    weights = with_prefix("test.network", model.ranker.network.state_dict())
    if fitted.rescorer:
        weights |= with_prefix("rescorer", fitted.rescorer.state_dict())
        weights["test.contexts"] = learn_contexts(model, new)
    for name in {"test.network.items.weight", "test.contexts"} & weights.keys():
        weights[name] = weights[name][written.rows]
    weights["test.popularity"] = torch.from_numpy(written.popularity)
    weights |= with_prefix("test.counts", counts_to_tensors(written.counts))

    summary["new_items"] = len(vocabulary) - model.n_items
    features = fitted.rescorer.features if fitted.rescorer else []
    record = run.record | {
        "key": key.hexdigest(),
        "clicks": run.clicks | {"window": window, "window_start": began or None},
        "training": run.record["training"] | {"rescorer_features": features},
        "updates": run.record.get("updates", 0) + 1,
    }
    published = folder.publish(record, folder.add_weights(weights) | written.files)
    return Updated(published.root, published.record, summary)


def _window_start(model: LiveModel, log: Log, window: str | None) -> int:
    """Where the window begins once `log` is in, or 0. Times that cannot be right are refused."""
    run, latest = model.run, model.history_counts.facts.latest
    if not latest:
        raise InputError(f"{run.root} was trained on a log with no time, and cannot be updated.")
    now, began = max(latest, present_of(log.clicks)), run.clicks["window_start"] or 0
    # Every true click would look older than these, and be counted as such.
    if latest < time.time_ns() // 1000 + CLOCK_TOLERANCE < now:
        raise InputError(
            f"These clicks go on to {to_time(1000 * now)}, which is in the future. "
            "Check the log's times, and source.time_format."
        )
    if window and (began := max(began, period_start(window, log.clicks, now))) > latest:
        raise InputError(
            f"The run's clicks end at {to_time(1000 * latest)} and these at "
            f"{to_time(1000 * now)}, so split.window={window} would keep none of the run's. "
            "Check the log's times, or train a new run on it."
        )
    return began


def _new_clicks(clicks: pl.DataFrame, vocabulary: Vocabulary) -> Clicks:
    encoded = Encoded.of(clicks, vocabulary)
    return Clicks.of(encoded.sessions, encoded.times).take(clicks["is_new"].to_numpy())
