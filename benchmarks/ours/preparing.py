"""From raw files to sessions, and to shards."""

from functools import partial
from importlib import import_module
from typing import Any

from benchmarks.timing import timed
from gsla4rec.pipeline import clean as cleaning
from gsla4rec.pipeline import ingest as reading
from gsla4rec.pipeline.ingest.sources import resolve_sources
from gsla4rec.pipeline.prepare import prepare
from gsla4rec.pipeline.runner.store import open_store
from gsla4rec.settings import Settings


def clean(dataset: str, catalog: str, out: str, threads: int) -> dict[str, Any]:
    """The first half of `prepare`."""
    settings = Settings().override(resolve_sources(dataset, catalog).overrides)

    def first_half() -> cleaning.Cleaned:
        with open_store(out, threads) as store:
            events = reading.read_events(store, settings.source, ())
            return cleaning.clean_sessions(store, events, settings.clean, settings.split)

    _import_ahead(f"{reading.__name__}.convert", f"{cleaning.__name__}.ordering")
    seconds, cleaned = timed(first_half)
    work = {
        "sessions": sum(part.rows for part in cleaned.sessions),
        "items": cleaned.items.rows,
        "clicks": sum(cleaned.clicks.values()),
    }
    rules = {
        "min_item_clicks": cleaned.clean.min_item_clicks,
        "min_session_length": cleaned.clean.min_session_length,
        "test": cleaned.split.test,
        "valid": cleaned.split.valid,
    }
    return {"seconds": seconds, "work": work, "rules": rules}


def prepare_all(dataset: str, **options: Any) -> dict[str, Any]:
    _import_ahead("duckdb", "numba", "polars", "pyarrow.compute", "pyarrow.parquet")
    seconds, artifacts = timed(lambda: prepare(dataset, **options))
    tables = artifacts.manifest["tables"]
    work = {"items": tables["items"]["rows"], "samples": tables["shards"]["rows"]}
    return {"seconds": seconds, "work": work}


def time_tables(logs: list[str], tables: list[str]) -> list[list[float]]:
    """For each log, the seconds that one thread spends on each table and on the whole job."""
    prepare("demo", out=f"{logs[0]}-warm-up")  # or imports would count against the first log
    timings = []
    for log in logs:
        seconds, artifacts = timed(partial(prepare, log, out=f"{log}-tables", threads=1))
        timings.append([*(artifacts.manifest["tables"][t]["seconds"] for t in tables), seconds])
    return timings


def _import_ahead(*libraries: str) -> None:
    """The pipeline imports these lazily, and no peer's imports are timed."""
    for library in libraries:
        import_module(library)
    import_module("pyarrow").array([0])  # its first array imports pandas, where that is installed
