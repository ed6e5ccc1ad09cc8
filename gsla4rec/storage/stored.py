"""A file that never changes, with the checksum that it was written with."""

import glob
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, is_dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

from gsla4rec.common.errors import InputError
from gsla4rec.storage.cache import Cache, user_copy
from gsla4rec.storage.files import checksum, etag
from gsla4rec.storage.requests import map_requests
from gsla4rec.storage.urls import Location, Url

if TYPE_CHECKING:
    import polars as pl
    import pyarrow.parquet as pq
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

IDLE_BYTES = 500_000_000  # of downloaded inputs that a machine keeps for later tasks


@dataclass(frozen=True)
class StoredFile:
    location: Location
    checksum: str
    etag: str | None = None  # the store's tag for these bytes, as they were uploaded
    rows: int = 0  # of Parquet, if known

    remedy: ClassVar[str] = "Run the command that wrote it again."  # ends the message of `refuse`

    @property
    def path(self) -> Path:
        """The file on this machine. One at a URL is copied to the user's cache."""
        if isinstance(self.location, Path):
            return self.location
        return user_copy(self.location, self.checksum) or self.refuse()

    def verified_path(self) -> Path:
        """`path`, with its checksum checked."""
        if isinstance(self.location, Path):  # a copy is always checked
            self.verify()
        return self.path

    def parquet(self, footer: "pq.FileMetaData | None" = None) -> "pq.ParquetFile":
        """The file read in place. At a URL, a row group takes one request."""
        import pyarrow.parquet as pq

        if isinstance(self.location, Path):
            return pq.ParquetFile(self.location, metadata=footer)
        file = self.location.open(size=_size(self))
        return pq.ParquetFile(file, metadata=footer, pre_buffer=True)

    def is_intact(self) -> bool:
        """Whether it has its checksum. This reads all of it."""
        return self.location.is_file() and checksum(self.location) == self.checksum

    def checked(self) -> Self | None:
        """Itself with its present ETag, or None if damaged. An unchanged ETag spares a download."""
        with suppress(FileNotFoundError):
            if ((tag := etag(self.location)) and tag == self.etag) or self.is_intact():
                return replace(self, etag=tag)
        return None

    def verify(self) -> None:
        """Refuse a damaged file. Parquet at a URL, with no ETag to go by, needs only its footer."""
        if isinstance(self.location, Url) and self.rows and not self.etag:
            import pyarrow.parquet as pq

            with suppress(FileNotFoundError, ValueError), self.location.open() as file:
                if pq.read_metadata(file).num_rows == self.rows:
                    return
        if not self.checked():
            self.refuse()

    def refuse(self) -> NoReturn:
        fault = "does not match its checksum" if self.location.exists() else "is missing"
        raise InputError(f"{self.location} {fault}. {self.remedy}")


@lru_cache(maxsize=2**16)
def _size(file: StoredFile) -> int:
    return file.location.stat().st_size


def files_in(arguments: Any) -> list[StoredFile]:
    """The stored files among a task's arguments, however deep they lie."""
    files: list[StoredFile] = []

    def visit(value: Any) -> Any:
        if isinstance(value, StoredFile):
            files.append(value)
            return None
        return vars(value) if is_dataclass(value) else None

    json.dumps(arguments, default=visit, skipkeys=True)
    return files


@contextmanager
def local_inputs[T](arguments: T, scratch: Path) -> Iterator[T]:
    """`arguments` with each of its files on this machine, whose tasks share the downloads."""
    cache = Cache(scratch / "fetched", IDLE_BYTES)

    def fetch(file: StoredFile) -> tuple[int, StoredFile]:
        if path := cache.fetch(Url(file.location), file.checksum):
            return id(file), replace(file, location=path)
        raise InputError(
            f"{file.location} has changed since its checksum was taken. Run the same command "
            "again. If this file of tables/ is named again, delete it first."
        )

    if remote := [file for file in files_in(arguments) if isinstance(file.location, Url)]:
        with cache.keeping(file.checksum for file in remote):
            # deepcopy puts the entry of its memo wherever that object occurs.
            yield deepcopy(arguments, dict(map_requests(fetch, remote)))
    else:
        yield arguments


def read_with_duckdb(
    files: Sequence[StoredFile], connection: "DuckDBPyConnection"
) -> "DuckDBPyRelation":
    """Parquet files of one folder as a relation that reads them in place."""
    names = [glob.escape(str(file.location)) for file in files]
    if isinstance(files[0].location, Url):
        from gsla4rec.storage.ranges import PROTOCOL, InPlace

        if not connection.filesystem_is_registered(PROTOCOL):
            connection.register_filesystem(InPlace())
            connection.execute("SET enable_external_file_cache = true")
        names = [f"{PROTOCOL}://{file.location}" for file in files]
    return connection.read_parquet(names, hive_partitioning=False)


def scan_with_polars(files: Sequence[StoredFile]) -> "pl.LazyFrame":
    """The same as a LazyFrame. Polars' own client would lack fsspec's settings and our retries."""
    import polars as pl
    from polars.io.plugins import register_io_source

    def read(
        columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        for file in map(StoredFile.parquet, files):
            for group in range(file.num_row_groups):
                frame = pl.DataFrame(file.read_row_group(group, columns))[:rows]
                yield frame if predicate is None else frame.filter(predicate)
                if rows is not None and not (rows := rows - len(frame)):
                    return

    if isinstance(files[0].location, Path):
        return pl.scan_parquet([file.path for file in files], glob=False, hive_partitioning=False)
    schema = pl.DataFrame(files[0].parquet().schema_arrow.empty_table()).schema
    return register_io_source(read, schema=schema)
