"""`update`: merges new clicks into a run's history, learns them, and writes the run again."""

import hashlib
import os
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
from gsla4rec.serving.live import LiveModel
from gsla4rec.serving.logs import Log, clean_clicks, read_log
from gsla4rec.serving.periods import TIME, check_period, period_start, present_of
from gsla4rec.serving.samples import Encoded
from gsla4rec.serving.updating.admission import check_times, find_held_out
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

WINDOW = "split.window"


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
    score on: a share of its new clicks, a duration, or a date. `settings` may set `split.window`
    and `source.*`. The other options read the log as for `prepare`.
    """
    require_one_process("update")
    where, given = choose_device(device), flatten(settings or {})
    run = Run.load(run)
    changes = {"window": Split(window=given.pop(WINDOW)).window} if WINDOW in given else {}
    held_out = check_period("--hold-out", hold_out)
    log = read_log(run, sources, settings=given, threads=threads, **reading)
    if not log.is_timed:
        raise InputError("update needs each click's time, to tell new from old. Try --time.")
    if not log.read:
        logger.warning("The log has no clicks.")
    counts = {"duplicate": log.read - len(log.clicks)}
    with torch_threads(threads), ExitStack() as stack:
        folder = RunFolder(out or run.root, stack)
        folder.existing()  # refuses another program's folder
        # Loaded under the lock, since another update may have finished meanwhile.
        model = LiveModel(Run.load(run.root), where)
        window = (model.run.clicks | changes)["window"]
        check_times(model, log, window)
        if held_out and len(log.clicks):
            is_held_out = find_held_out(log, model.run, held_out)
            log, counts["held_out"] = log.filter(~is_held_out), int(is_held_out.sum())
        updated = take_in(model, log, folder, window, counts)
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
    began = run.clicks["window_start"] or 0
    if window:
        now = max(model.history_counts.facts.latest, present_of(log.clicks))
        began = max(began, period_start(window, log.clicks, now))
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
        addition = Addition(
            kept, pl.concat([dropped, merged.repeats]), merged.replaced, vocabulary, began
        )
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


def _new_clicks(clicks: pl.DataFrame, vocabulary: Vocabulary) -> Clicks:
    encoded = Encoded.of(clicks, vocabulary)
    return Clicks.of(encoded.sessions, encoded.times).take(clicks["is_new"].to_numpy())
