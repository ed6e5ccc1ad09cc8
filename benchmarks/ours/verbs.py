"""The Python twin of each command, called one after another as in a notebook."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import gsla4rec
from benchmarks.timing import timed


def time_verbs(
    log: str,
    recent: str,
    out: str,
    settings: dict[str, Any],
    items: list[int],
    query: str,
    threads: int,
) -> dict[str, float]:
    run = f"{out}/run"
    compute: dict[str, Any] = {"device": "cpu", "threads": threads}
    verbs: dict[str, Callable[[], object]] = {
        "prepare": lambda: gsla4rec.prepare(log, out=out, settings=settings, threads=threads),
        "inspect": lambda: gsla4rec.inspect(out),
        "sql": lambda: gsla4rec.load(out).sql(query),
        "verify": lambda: _verify(gsla4rec.load(out)),
        "train": lambda: gsla4rec.train(out, run, **compute),
        "evaluate": lambda: gsla4rec.evaluate(run, **compute),
        "recommend": lambda: gsla4rec.Recommender.load(run).recommend(items),
        "recommend --sessions": lambda: gsla4rec.Recommender.load(run).recommend_sessions(
            recent, out=f"{out}.parquet", threads=threads
        ),
        "run, all cached": lambda: gsla4rec.run(log, out=out, settings=settings, **compute),
        "prune": lambda: gsla4rec.prune(out),
    }
    for library in ("duckdb", "numba", "polars", "torch"):
        import_module(library)
    return {name: timed(verb)[0] for name, verb in verbs.items()}


def _verify(artifacts: gsla4rec.Artifacts) -> None:
    for table in artifacts.tables:
        for part in artifacts.parts(table):
            part.verify()
