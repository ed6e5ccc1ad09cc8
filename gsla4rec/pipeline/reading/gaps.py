"""The task that cuts users' clicks into sessions at long pauses, across all files."""

from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from gsla4rec.artifacts import Part, patterns
from gsla4rec.pipeline.engine import connect, query
from gsla4rec.pipeline.reading.formats.log import PIECE_ROWS
from gsla4rec.pipeline.reading.schemas import EVENTS, write_events
from gsla4rec.pipeline.store import Workspace
from gsla4rec.settings.section import to_timedelta


def cut_sessions(workspace: Workspace, parts: list[Part], gap: str, split: str | None) -> None:
    """`parts` hold a user in `session`. Their clicks come out in the same order."""
    parameters: dict[str, Any] = {
        "files": patterns(parts),
        "gap": to_timedelta(gap) // timedelta(microseconds=1) * 1000,
        "infix": f"#{split}-" if split else "#",
    }
    with connect(workspace.resources) as connection:
        clicks = connection.sql(query("reading/cut_sessions.sql"), params=parameters)
        for batch in clicks.to_arrow_reader(PIECE_ROWS):
            events = pa.table([*batch.columns, np.arange(len(batch))], schema=EVENTS)
            write_events(events, workspace.path("events"))
    if not workspace.claimed:
        write_events(EVENTS.empty_table(), workspace.path("events"))
