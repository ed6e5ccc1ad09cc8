"""Merges the buckets in time order, numbers the sessions and cuts them into files."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from gsla4rec.artifacts import Part
from gsla4rec.pipeline.cleaning import parquet
from gsla4rec.pipeline.cleaning.clicks import TIME
from gsla4rec.pipeline.cleaning.policy import ALWAYS, NEVER, Boundary
from gsla4rec.pipeline.engine import connect
from gsla4rec.pipeline.store import Workspace

SCHEMA = pa.schema(
    {
        "session_id": pa.int32(),
        "session": pa.string(),
        "split": pa.string(),
        "items": pa.list_(pa.int32()),
        "times": pa.list_(TIME),
    }
)


def plan_files(workspace: Workspace, kept: Sequence[Part], samples_per_file: int) -> dict[str, Any]:
    """The boundaries of one split's files, from before the first to the end of the last."""
    with connect(workspace.resources) as connection:
        ends = parquet.select(connection, "file_ends", kept, samples_per_file=samples_per_file)
        boundaries = [Boundary(ALWAYS, ALWAYS, 0), *map(Boundary._make, ends.fetchall())]
    if boundaries[-1].sessions < (sessions := sum(part.rows for part in kept)):
        boundaries.append(Boundary(NEVER, NEVER, sessions))
    return {"boundaries": boundaries}


def write_sessions(
    workspace: Workspace, kept: Sequence[Part], boundaries: Sequence[Boundary], first_id: int
) -> None:
    """Write the files between `boundaries`, of a split whose ids begin at `first_id`."""
    split, after, through = kept[0].split, boundaries[0], boundaries[-1]
    with connect(workspace.resources) as connection:
        sessions = parquet.select(
            connection,
            "session_range",
            kept,
            after_moment=after.last_moment,
            after_place=after.first_place,
            through_moment=through.last_moment,
            through_place=through.first_place,
        ).to_arrow_table()
    columns = {
        "session_id": first_id + np.arange(after.sessions, through.sessions),
        "split": pa.repeat(split, len(sessions)),
    }
    numbered = pa.table(columns | {name: sessions[name] for name in sessions.column_names}, SCHEMA)
    for start, end in pairwise(boundary.sessions - after.sessions for boundary in boundaries):
        parquet.write(numbered[start:end], workspace.path("sessions", split))
