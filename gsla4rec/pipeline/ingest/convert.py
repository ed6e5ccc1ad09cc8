"""The tasks that turn an input into parts of `events` and `rejects`, or sample its sessions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gsla4rec.common.errors import InputError
from gsla4rec.common.threads import map_in_order
from gsla4rec.pipeline.ingest.clicks import ClickReader
from gsla4rec.pipeline.ingest.database import select
from gsla4rec.pipeline.ingest.formats import open_log
from gsla4rec.pipeline.ingest.formats.log import EmptyFileError, Log, Partition
from gsla4rec.pipeline.ingest.ids import to_ids, to_text
from gsla4rec.pipeline.ingest.inputs import Input
from gsla4rec.pipeline.ingest.notes import Notes, add_notes
from gsla4rec.pipeline.ingest.roles import Roles, choose_roles, sample_columns
from gsla4rec.pipeline.ingest.sample_logs import SampleLog
from gsla4rec.pipeline.ingest.schemas import write_events
from gsla4rec.pipeline.ingest.warehouses import may_be_empty
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.settings.source import Source
from gsla4rec.tables.artifacts import Part
from gsla4rec.tables.database import query

_SAMPLED_ROWS = 50_000  # of each file


def divide_input(workspace: Workspace, file: Input, source: Source) -> dict[str, Any]:
    with _reading(file):
        log = open_log(file.path, source)
        return {"partitions": [None] if sample_columns(log.schema, source) else log.partitions()}


def convert_input(
    workspace: Workspace,
    file: Input,
    source: Source,
    partition: Partition,
    far_months: Sequence[int],
) -> Notes:
    """Write a part of `events` for each batch, and a part of `rejects` if it has any.

    An empty part of a job's output has no notes.
    """

    def convert(job: tuple[Any, Path]) -> tuple[pa.Table, Notes]:
        events, rejects, notes = reader.read(log.parse(job[0], columns))
        write_events(events, job[1])
        return rejects, notes

    with _reading(file):
        try:
            log, roles = _open(file, source)
        except EmptyFileError:
            if may_be_empty(file.name):
                return {}
            raise
        reader = ClickReader(file, roles, source, far_months)
        columns = reader.columns(log.schema)
        jobs = ((batch, workspace.path("events")) for batch in log.batches(columns, partition))
        found = []
        for rejects, notes in map_in_order(convert, jobs, workspace.resources.workers):
            found.append(notes)
            if len(rejects):
                pq.write_table(rejects, workspace.path("rejects"))
    return add_notes(found)


def sample_users(workspace: Workspace, file: Input, source: Source) -> None:
    """Write the session, user and time of the file's first clicks."""
    with _reading(file):
        log, roles = _open(file, source)
        assert roles.session_user
        reader = ClickReader(file, replace(roles, kept={"user": roles.session_user}), source)
        columns = reader.columns(log.schema)
        events = reader.read(log.parse(next(log.batches(columns)), columns))[0][:_SAMPLED_ROWS]
    users = to_ids(events["user"].combine_chunks(), "user", source.missing_ids)
    sample = events.select(["session", "time"]).append_column("user", users)
    pq.write_table(sample, workspace.path("user_samples"))


def compare_users(workspace: Workspace, samples: Sequence[Part]) -> dict[str, bool]:
    clicks = pa.concat_tables(pq.ParquetFile(part.path).read() for part in samples)
    return {"per_user": bool(select(query("ingest/sessions_per_user.sql"), clicks)[0][0].as_py())}


def _open(file: Input, source: Source) -> tuple[Log, Roles]:
    log = open_log(file.path, source)
    if names := sample_columns(log.schema, source):
        log, source = SampleLog(log, names, source), replace(source, item=names.items)
    return log, choose_roles(log.schema, source, lambda: _first_row(log), [*file.partition_columns])


@contextmanager
def _reading(file: Input) -> Iterator[None]:
    """Names the file in any error, and checks afterwards that it did not change."""
    try:
        yield
        if file.has_changed():
            raise InputError("It changed while it was read. Run again once it is complete.")
    except InputError as error:
        raise InputError(f"{file.label}: {error}", error.absent_for) from None


def _first_row(log: Log) -> dict[str, Any]:
    """The log's first row, without its nested and its nameless columns."""
    names = [field.name for field in log.schema if not pa.types.is_nested(field.type)]
    names = [name for name in names if name and log.schema.names.count(name) == 1]
    if not names:
        return {}
    row = log.parse(next(log.batches(names)), names).table[:1]
    return {name: to_text(row[name].combine_chunks())[0].as_py() for name in names if len(row)}
