"""DuckDB connections, and the queries in `sql/`."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from gsla4rec.pipeline.store import Resources


def connect(resources: "Resources") -> "DuckDBPyConnection":
    """A private in-memory database that works in UTC, downloads nothing and spills to scratch."""
    import tempfile
    import uuid

    import duckdb

    scratch = resources.scratch or Path(tempfile.gettempdir())
    config: dict[str, str | bool | int | float | list[str]] = {
        "threads": resources.threads,
        "autoinstall_known_extensions": False,
        # Databases that share a spill folder overwrite each other's files.
        "temp_directory": str(scratch / f"gsla4rec-{uuid.uuid4().hex}"),
    }
    if resources.memory_limit:
        config["memory_limit"] = resources.memory_limit
    connection = duckdb.connect(config=config)
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


@cache
def query(name: str) -> str:
    """The text of `sql/<name>`."""
    return (Path(__file__).parents[1] / "sql" / name).read_text("utf-8")
