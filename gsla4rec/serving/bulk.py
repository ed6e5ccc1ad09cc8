"""Recommendations for every session of a log, streamed to one Parquet file."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log, track
from gsla4rec.model.device import parallel_map, torch_threads
from gsla4rec.pipeline.clean import ordered_sessions
from gsla4rec.pipeline.ingest.sources import resolve_sources
from gsla4rec.pipeline.runner.store import temporary_store
from gsla4rec.ranking.order import Ranking
from gsla4rec.serving.live import LiveModel, Request, Sessions
from gsla4rec.serving.reading import read_as_run
from gsla4rec.serving.vocabulary import Vocabulary
from gsla4rec.settings import Overrides, flatten, source_overrides
from gsla4rec.settings.resources import TASK_MEMORY
from gsla4rec.storage.files import atomic
from gsla4rec.storage.outputs import RECOMMENDATIONS, claim_parquet
from gsla4rec.tables.database import connect, query
from gsla4rec.tables.ragged import Ragged, offsets_of
from gsla4rec.tables.signals import GROUP_SAMPLES

SCHEMA = pa.schema(
    {"session": pa.string(), "rank": pa.int32(), "item": pa.string(), "score": pa.float32()}
)
NAMED = 10  # unknown items in the closing message
ROW_GROUP_ROWS = 500_000  # the writer keeps a record of each row group in memory


def recommend_sessions(
    model: LiveModel,
    request: Request,
    sources: Sequence[Any],
    *,
    out: str | os.PathLike[str],
    catalog: str | os.PathLike[str] | None = None,
    settings: Overrides | None = None,
    threads: int | None = None,
    memory_limit: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
    executor: str = "threads",
    **source_keys: Any,
) -> int:
    """Write `session, rank, item, score` to `out`, and return the number of sessions.

    The log is read as the run's own was, and only rows sent twice are dropped.
    """
    schema = SCHEMA.with_metadata(claim_parquet(out, RECOMMENDATIONS))
    dataset = resolve_sources(sources, catalog)
    given = {"source.reject_far_times": False}  # there is no cut for a far time to move
    given |= flatten(settings or {}) | source_overrides(source_keys)
    vocabulary, popular = model.vocabulary, model.popular(request)
    n_sessions, n_popular, commonest = 0, 0, query("serving/commonest.sql")

    def serve(group: pa.RecordBatch) -> tuple[list[pa.Table], int]:
        sessions, is_known = _known(group)
        cold = group["session"].filter(~is_known)
        tables = [_rows(cold, Ranking(*(x.repeat(len(cold), 0) for x in popular)), vocabulary)]
        if is_known.any():
            ranking = model.rank(sessions, request)
            tables.append(_rows(group["session"].filter(is_known), ranking, vocabulary))
        return tables, len(cold)

    with (
        temporary_store(threads, memory_limit, scratch, executor) as store,
        torch_threads(threads),
        atomic(out) as temporary,
        pq.ParquetWriter(temporary, schema, compression="zstd") as writer,
        connect(replace(store.resources, threads=1, memory_limit=TASK_MEMORY)) as database,
    ):
        # Ids are counted in a table that spills, so that memory does not grow with the log.
        database.execute("CREATE TABLE noted (kind VARCHAR, id VARCHAR)")

        def note(kind: str, ids: pa.Array) -> None:
            rows = pa.table({"kind": pa.repeat(kind, len(ids)), "id": ids})
            database.from_arrow(rows).insert_into("noted")

        events, pending = read_as_run(store, model.run, dataset, given), list[pa.Table]()
        for batch in ordered_sessions(events):
            encoded, unknown = _encode(batch, vocabulary)
            note("item", unknown)
            if len(set(events.splits)) > 1:  # each split may number its sessions from 1
                note("session", batch["session"])
            for tables, n_cold in parallel_map(serve, _groups(encoded)):
                pending += filter(len, tables)
                if sum(map(len, pending)) >= ROW_GROUP_ROWS:
                    writer.write_table(pa.concat_tables(pending))
                    pending.clear()
                n_popular += n_cold
            n_sessions += len(batch)
        if pending:
            writer.write_table(pa.concat_tables(pending))
        skipped, sessions = (
            database.execute(commonest, {"kind": kind, "count": NAMED}).fetchall()
            for kind in ("item", "session")
        )
        if sessions and sessions[0][1] > 1:
            raise InputError(
                f"The session id {sessions[0][0]!r} is in more than one split. "
                "Give the files of one split."
            )

    if skipped:
        examples = ", ".join(repr(item) for item, _, _ in skipped)
        log.warning("Skipped %s unknown items, most often %s.", f"{skipped[0][2]:,}", examples)
    if n_popular:
        log.warning("%s sessions have no known item, and get the popular items.", f"{n_popular:,}")
    return n_sessions


def _encode(batch: pa.RecordBatch, vocabulary: Vocabulary) -> tuple[pa.RecordBatch, pa.Array]:
    """The sessions with item ids, 0 for an unknown item, and the raw ids of those."""
    raw = batch["items"].flatten()
    ids = Ragged(offsets_of(batch["items"].value_lengths().to_numpy()), vocabulary.encode(raw))
    encoded = batch.drop_columns("items").append_column("items", ids.to_arrow())
    return encoded, raw.filter(ids.values == 0)


def _groups(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    starts = range(0, len(batch), GROUP_SAMPLES)
    return (batch.slice(start, GROUP_SAMPLES) for start in track(starts, "recommend", len(starts)))


def _known(group: pa.RecordBatch) -> tuple[Sessions, np.ndarray]:
    """The sessions that have a known item, and which those are."""
    clicks = Ragged.from_arrow(group["items"])
    kept = clicks.values > 0
    lengths = np.bincount(clicks.rows[kept], minlength=len(group))
    times = np.full(len(kept), np.nan)
    if not group["times"].null_count:
        times[:] = group["times"].flatten().cast(pa.int64())
    known = Ragged(offsets_of(lengths[lengths > 0]), clicks.values[kept])
    return Sessions(known, times[kept]), lengths > 0


def _rows(sessions: pa.Array, ranking: Ranking, vocabulary: Vocabulary) -> pa.Table:
    items, scores = ranking
    rows, ranks = items.nonzero()
    names = vocabulary.decode(items[rows, ranks])
    columns = [sessions.take(rows), ranks + 1, names, scores[rows, ranks]]
    return pa.table(columns, SCHEMA.names).cast(SCHEMA)
