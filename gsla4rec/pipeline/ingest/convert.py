"""The tasks that turn an input into parts of `events` and `rejects`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gsla4rec.common.errors import InputError
from gsla4rec.common.threads import map_in_order
from gsla4rec.pipeline.ingest.clicks import ClickReader
from gsla4rec.pipeline.ingest.formats import open_log
from gsla4rec.pipeline.ingest.formats.log import Log, Partition
from gsla4rec.pipeline.ingest.ids import to_text
from gsla4rec.pipeline.ingest.inputs import Input
from gsla4rec.pipeline.ingest.notes import Notes, add_notes
from gsla4rec.pipeline.ingest.roles import choose_roles
from gsla4rec.pipeline.ingest.schemas import write_events
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.settings.source import Source


def divide_input(workspace: Workspace, file: Input, source: Source) -> dict[str, Any]:
    with _reading(file):
        return {"partitions": open_log(file.path, source).partitions()}


def convert_input(workspace: Workspace, file: Input, source: Source, partition: Partition) -> Notes:
    """Write a part of `events` for each batch, and a part of `rejects` if it has any."""

    def convert(job: tuple[Any, Path]) -> tuple[pa.Table, Notes]:
        events, rejects, notes = reader.read(log.parse(job[0], columns))
        write_events(events, job[1])
        return rejects, notes

    with _reading(file):
        log = open_log(file.path, source)
        roles = choose_roles(log.schema, source, lambda: _first_row(log))
        reader = ClickReader(file.name, roles, source)
        columns = reader.columns() or log.schema.names[:1]
        jobs = ((batch, workspace.path("events")) for batch in log.batches(columns, partition))
        found = []
        for rejects, notes in map_in_order(convert, jobs, workspace.resources.workers):
            found.append(notes)
            if len(rejects):
                pq.write_table(rejects, workspace.path("rejects"))
    return add_notes(found)


@contextmanager
def _reading(file: Input) -> Iterator[None]:
    """Names the file in any error, and checks afterwards that it did not change."""
    try:
        yield
        if file.has_changed():
            raise InputError("It changed while it was read. Run again once it is complete.")
    except InputError as error:
        raise InputError(f"{file.label}: {error}") from None


def _first_row(log: Log) -> dict[str, Any]:
    """The log's first row, without its nested and its nameless columns."""
    names = [field.name for field in log.schema if not pa.types.is_nested(field.type)]
    names = [name for name in names if name and log.schema.names.count(name) == 1]
    if not names:
        return {}
    row = log.parse(next(log.batches(names)), names).table[:1]
    return {name: to_text(row[name].combine_chunks())[0].as_py() for name in names if len(row)}
