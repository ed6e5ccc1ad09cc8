"""DuckDB connections, and the queries in `sql/`."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from gsla4rec.common.errors import InputError
from gsla4rec.settings.resources import Resources
from gsla4rec.storage.scratch import temporary_name

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SQL = Path(__file__).parents[1] / "sql"
DECLARED_SQL = ContextVar[tuple[str, ...] | None]("DECLARED_SQL", default=None)  # by this task


def connect(resources: Resources) -> "DuckDBPyConnection":
    """A private in-memory database that works in UTC, downloads nothing and spills to scratch."""
    import duckdb

    scratch = resources.scratch or Path(tempfile.gettempdir())
    config: dict[str, str | bool | int | float | list[str]] = {
        "threads": resources.threads,
        "autoinstall_known_extensions": False,
        "enable_external_file_cache": False,  # a second copy of what the system caches
        # Databases that share a spill folder overwrite each other's files.
        "temp_directory": str(temporary_name(scratch / "gsla4rec")),
    }
    if resources.memory_limit:
        config["memory_limit"] = f"{resources.memory_limit}B"
    connection = duckdb.connect(config=config)
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def query(name: str) -> str:
    """The text of `sql/<name>`. Within a task, the stage must have declared it."""
    if (declared := DECLARED_SQL.get()) is not None and name not in queries(declared):
        raise LookupError(f"sql/{name} is not in its stage's key. Add its folder to `Stage.sql`.")
    return queries((name,))[name]


@cache
def queries(names: tuple[str, ...]) -> dict[str, str]:
    """The text of every query in these files or folders of `sql/`, by its path there."""
    paths = [path for name in names for path in [*(SQL / name).rglob("*.sql")] or [SQL / name]]
    return {path.relative_to(SQL).as_posix(): path.read_text("utf-8") for path in paths}


@contextmanager
def user_query() -> Iterator[None]:
    """A block that runs the user's SQL, whose faults are the user's to fix."""
    import duckdb

    try:
        yield
    except (duckdb.Error, OSError) as error:
        if getattr(error, "errno", None):  # Arrow passes on a query's fault as a bare OSError
            raise
        raise InputError(f"The query failed. {error}") from None
