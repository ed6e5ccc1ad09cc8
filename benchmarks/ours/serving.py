"""A finished run at work on its test sessions."""

import random
from functools import partial
from typing import Any

import pyarrow.parquet as pq

import gsla4rec
from benchmarks.timing import p90_seconds, timed


def evaluate(run: str, threads: int) -> dict[str, Any]:
    """Seconds per sample of the whole call: loading, baselines and intervals too."""
    work = partial(gsla4rec.evaluate, run, device="cpu", threads=threads)
    seconds, report = timed(work)
    items = gsla4rec.Run.load(run).artifacts().manifest["tables"]["items"]["rows"]
    samples = report["samples"]
    return {"seconds": seconds / samples, "work": {"items": items, "samples": samples}}


def recommend_sessions(run: str, log: str, out: str, k: int, threads: int) -> dict[str, Any]:
    """Seconds per session, from reading the log to writing the recommendations."""
    recommender = gsla4rec.Recommender.load(run)
    work = partial(recommender.recommend_sessions, log, out=out, k=k, threads=threads)
    work()
    seconds, sessions = timed(work)
    written = pq.read_metadata(out).num_rows
    work_done = {"items": len(recommender.vocabulary), "recommendations": written / sessions}
    return {"seconds": seconds / sessions, "work": work_done}


def recommend(run: str, log: str, k: int, calls: int) -> dict[str, Any]:
    """The p90 of one call, over prefixes of the log's sessions."""
    recommender = gsla4rec.Recommender.load(run)
    grouped = pq.read_table(log).group_by("session", use_threads=False)
    sessions = grouped.aggregate([("item", "list")])["item_list"].to_pylist()
    prefixes = [items[:end] for items in sessions for end in range(1, len(items))]
    chosen = random.Random(0).choices(prefixes, k=calls)
    return {
        "seconds": p90_seconds([partial(recommender.recommend, items, k) for items in chosen]),
        "work": {"recommendations": len(recommender.recommend(chosen[0], k))},
        "catalogue": {
            "n_items": len(recommender.vocabulary),
            "dim": recommender.settings.model.dim,
        },
    }
