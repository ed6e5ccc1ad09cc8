"""DuckDB connections, and the queries in `sql/`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from gsla4rec.common.errors import InputError
from gsla4rec.settings.resources import Resources
from gsla4rec.storage.files import temporary_name

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def connect(resources: Resources) -> "DuckDBPyConnection":
    """A private in-memory database that works in UTC, downloads nothing and spills to scratch."""
    import tempfile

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


@cache
def query(name: str) -> str:
    """The text of `sql/<name>`."""
    return (Path(__file__).parents[1] / "sql" / name).read_text("utf-8")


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
