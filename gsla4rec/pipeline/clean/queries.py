"""Runs the queries in `sql/clean/`, each of which sums up small files of all the buckets."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from duckdb import DuckDBPyRelation

from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.tables.artifacts import Part, patterns
from gsla4rec.tables.database import connect, query

MOST_MEMORY = 1_000_000_000  # past this DuckDB spills, however long the log
MOST_THREADS = 4  # each needs a share of that memory


@contextmanager
def select(
    workspace: Workspace, name: str, files: Sequence[Part], **values: Any
) -> Iterator[DuckDBPyRelation]:
    limit = min(workspace.resources.memory_limit or MOST_MEMORY, MOST_MEMORY)
    threads = min(workspace.resources.threads, MOST_THREADS)
    with connect(replace(workspace.resources, threads=threads, memory_limit=limit)) as db:
        yield db.sql(query(f"clean/{name}.sql"), params={"files": patterns(files), **values})
