"""The tasks that turn an input into parts of `events` and `rejects`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gsla4rec.common.errors import InputError
from gsla4rec.common.threads import map_in_order
from gsla4rec.pipeline.ingest.clicks import ClickReader, Clicks
from gsla4rec.pipeline.ingest.formats import open_log
from gsla4rec.pipeline.ingest.formats.log import Log, Portion
from gsla4rec.pipeline.ingest.ids import look_like_floats, to_text
from gsla4rec.pipeline.ingest.inputs import Input
from gsla4rec.pipeline.ingest.roles import choose_roles
from gsla4rec.pipeline.ingest.schemas import write_events
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.settings.source import Source


def divide_input(workspace: Workspace, file: Input, source: Source) -> dict[str, Any]:
    with _reading(file):
        return {"portions": open_log(file.path, source).portions()}


def convert_input(
    workspace: Workspace, file: Input, source: Source, portion: Portion
) -> dict[str, Any]:
    with _reading(file):
        return _convert(workspace, file, source, portion)


@contextmanager
def _reading(file: Input) -> Iterator[None]:
    try:
        yield
        if file.has_changed():
            raise InputError("It changed while it was read. Run again once it is complete.")
    except InputError as error:
        raise InputError(f"{file.label}: {error}") from None


def _convert(workspace: Workspace, file: Input, source: Source, portion: Portion) -> dict[str, Any]:
    log = open_log(file.path, source)
    roles = choose_roles(log.schema, source, lambda: _first_row(log))
    reader = ClickReader(file.name, roles, source)
    columns = reader.columns() or log.schema.names[:1]

    def convert_piece(job: tuple[Any, Path]) -> Clicks:
        clicks = reader.read(log.parse(job[0], columns))
        write_events(clicks.events, job[1])
        return clicks

    jobs = ((piece, workspace.path("events")) for piece in log.pieces(columns, portion))
    read, dropped, day_order = 0, Counter[str](), dict[str, str]()
    rejected, first_reject, float_ids = 0, None, dict[str, bool]()
    for clicks in map_in_order(convert_piece, jobs, workspace.resources.workers):
        read += clicks.read
        dropped += clicks.dropped
        day_order = clicks.day_order | day_order
        if len(clicks.events) and not float_ids:
            float_ids = {key: look_like_floats(clicks.events[key]) for key in ("session", "item")}
        if len(clicks.rejects):
            pq.write_table(clicks.rejects, workspace.path("rejects"))
            rejected += len(clicks.rejects)
            first_reject = first_reject or clicks.rejects[:1].to_pylist()[0]
    return {
        "columns": {role: str(value) for role, value in roles.chosen.items()},
        "kept": list(roles.kept),
        "read": read,
        "dropped": dict(dropped),
        "rejected": rejected,
        "first_reject": first_reject,
        "day_order": day_order,
        "float_ids": float_ids,
    }


def _first_row(log: Log) -> dict[str, Any]:
    """The log's first row, without its nested and its nameless columns."""
    names = [field.name for field in log.schema if not pa.types.is_nested(field.type)]
    names = [name for name in names if name and log.schema.names.count(name) == 1]
    if not names:
        return {}
    row = log.parse(next(log.pieces(names)), names).table[:1]
    return {name: to_text(row[name].combine_chunks())[0].as_py() for name in names if len(row)}
