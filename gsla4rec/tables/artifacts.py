"""A prepared folder, as its manifest describes it.

The trainer uses this on hosts without DuckDB or Polars, so each is imported where it is needed.
"""

import fcntl
import glob
import json
import os
import weakref
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self

from gsla4rec.common.errors import InputError, suggest
from gsla4rec.storage.files import checksum
from gsla4rec.storage.urls import Place, Url, locate

if TYPE_CHECKING:
    import polars as pl
    import pyarrow.parquet as pq
    from duckdb import DuckDBPyConnection

FORMAT = "gsla4rec-artifacts"
FORMAT_VERSION = 2
MANIFEST = "manifest.json"
RUN_RECORD = "run.json"
TABLES = "tables"
SPLITS = ("train", "valid", "test")


@dataclass(frozen=True)
class Part:
    """One immutable file: Parquet of a table, or an array of the index."""

    table: str
    split: str | None
    place: Place
    rows: int
    checksum: str
    etag: str | None = None  # the store's tag for these bytes, as they were uploaded

    @property
    def fingerprint(self) -> list[str | None]:
        return [self.checksum, self.split]

    @property
    def path(self) -> Path:
        """The file on this machine. One at a URL is copied to the user's cache."""
        if isinstance(self.place, Path):
            return self.place
        from gsla4rec.storage.cache import cached

        return cached(self.place, self.checksum) or self.refuse()

    def parquet(self, footer: "pq.FileMetaData | None" = None) -> "pq.ParquetFile":
        """At a URL, only what is asked for is read: a row group takes one request."""
        import pyarrow.parquet as pq

        if isinstance(self.place, Path):
            return pq.ParquetFile(self.place, metadata=footer)
        from gsla4rec.storage.ranges import open_in_place

        file = open_in_place(self.place, _known_size(self))
        return pq.ParquetFile(file, metadata=footer, pre_buffer=True)

    @property
    def size(self) -> int:
        return self.place.stat().st_size

    def is_intact(self) -> bool:
        """Reads the whole file."""
        return self.place.is_file() and checksum(self.place) == self.checksum

    def verify(self) -> None:
        """At a URL this takes the store's word where it can, to spare a download."""
        if not (self._seems_intact() or self.is_intact()):
            self.refuse()

    def _seems_intact(self) -> bool:
        with suppress(FileNotFoundError, ValueError):
            if isinstance(self.place, Url) and self.etag:
                return self.place.stat().etag == self.etag
            if isinstance(self.place, Url) and self.place.suffix == ".parquet":
                import pyarrow.parquet as pq

                with self.place.open("rb") as file:  # with its footer, it is there to its end
                    return pq.read_metadata(file).num_rows == self.rows
        return False

    def refuse(self) -> NoReturn:
        fault = "does not match its checksum" if self.place.exists() else "is missing"
        raise InputError(f"{self.place} {fault}. Run `gsla4rec prepare` again to rebuild it.")


@lru_cache(maxsize=2**16)
def _known_size(part: Part) -> int:
    return part.size


def sessions_before(split: str | None, sessions: Iterable[Part]) -> list[Part]:
    """Test samples may see training and validation sessions; the others, training sessions."""
    known = ("train", "valid") if split == "test" else ("train",)
    return [part for part in sessions if part.split in known]


def patterns(parts: Iterable[Part]) -> list[str]:
    """The parts' paths for DuckDB, which takes every path for a glob."""
    return [glob.escape(str(part.path)) for part in parts]


def read_record(path: Place, kind: str, newest: int, remedy: str) -> dict[str, Any]:
    """The JSON that describes a stored folder, if it is of this `kind` and not too new."""
    if not path.is_file():
        raise InputError(f"{path.parent} has no {path.name}. {remedy}")
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). {remedy}") from None
    if not isinstance(record, dict) or record.get("format") != kind:
        raise InputError(f"{path} was not written by gsla4rec. Name another folder.")
    if not isinstance(record.get("format_version"), int):
        raise InputError(f"{path} has no format version. {remedy}")
    if record["format_version"] > newest:
        raise InputError(
            f"{path} has format version {record['format_version']}, and this release of "
            f"gsla4rec reads versions up to {newest}. Upgrade gsla4rec."
        )
    return record


def snapshot_path(root: Place, snapshot: str) -> Place:
    """The list of everything that one manifest rests on. Its readers hold a shared lock on it."""
    return root / TABLES / "snapshots" / f"{snapshot}.json"


@dataclass(frozen=True, eq=False, repr=False)
class Artifacts:
    root: Place
    manifest: dict[str, Any]

    @classmethod
    def load(cls, root: str | os.PathLike[str]) -> Self:
        """The tables in `root`. While the result is alive, `prune` spares its files."""
        path = locate(root).absolute() / MANIFEST
        remedy = "Name a folder that `gsla4rec prepare --out` finished, or run that again."
        manifest = read_record(path, FORMAT, FORMAT_VERSION, remedy)
        artifacts = cls(path.parent, manifest)
        artifacts._hold()
        return artifacts

    def _hold(self) -> None:
        snapshot = self.manifest["snapshot"]
        if isinstance(self.root, Url):
            from gsla4rec.storage.leases import Lease

            with suppress(InputError):  # a reader need not be allowed to write
                weakref.finalize(self, Lease(self.root / TABLES, snapshot).release)
            return
        with suppress(FileNotFoundError):  # a copy may hold the tables alone
            lock = os.open(snapshot_path(self.root, snapshot), os.O_RDONLY)
            weakref.finalize(self, os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_SH)

    def __repr__(self) -> str:
        return f"Artifacts({str(self.root)!r}, tables={self.tables})"

    @property
    def tables(self) -> list[str]:
        return list(self.manifest["tables"])

    def parts(self, table: str, split: str | None = None) -> list[Part]:
        """The files of `table` in order, or only those of one split."""
        if table not in self.tables:
            raise InputError(f"{self.root} has no table '{table}'. {suggest(table, self.tables)}")
        entry = self.manifest["tables"][table]
        return [
            Part(table, part["split"], self.root / file, part["rows"], *_identity(part))
            for file, part in zip(entry["files"], entry["parts"], strict=True)
            if split in (None, part["split"])
        ]

    @property
    def index(self) -> list[Part]:
        """The arrays that serving maps to search the history. Each part's `table` names one."""
        return [
            Part(name, None, self.root / array["file"], 0, *_identity(array))
            for name, array in self.manifest.get("index", {}).items()
        ]

    @property
    def all_parts(self) -> list[Part]:
        return [part for table in self.tables for part in self.parts(table)] + self.index

    def history(self, split: str = "test") -> list[Part]:
        """The files of the sessions that a sample of `split` may learn from."""
        return sessions_before(split, self.parts("sessions"))

    def scan(self, table: str) -> "pl.LazyFrame":
        import polars as pl

        parts = self.parts(table)
        if isinstance(self.root, Url):
            from gsla4rec.storage.scanning import scan_in_place

            return scan_in_place([part.parquet for part in parts])
        return pl.scan_parquet([part.path for part in parts], glob=False, hive_partitioning=False)

    def connect(self) -> "DuckDBPyConnection":
        """A DuckDB connection in which every table is a view."""
        from gsla4rec.settings.resources import Resources
        from gsla4rec.tables.database import connect

        connection = connect(Resources.of())
        if isinstance(self.root, Url):
            from gsla4rec.storage.ranges import StoredFiles, address

            connection.register_filesystem(StoredFiles())
            connection.execute("SET enable_external_file_cache = true")
        for table in self.tables:
            parts = self.parts(table)
            is_remote = isinstance(self.root, Url)
            files = [address(Url(part.place)) for part in parts] if is_remote else patterns(parts)
            connection.read_parquet(files, hive_partitioning=False).create_view(table)
        return connection

    def sql(self, query: str) -> "pl.DataFrame":
        from gsla4rec.tables.database import user_query

        with user_query(), self.connect() as connection:
            return connection.sql(query).pl()

    def held_out_split(self) -> str | None:
        """The split to judge a run by: test, or else valid."""
        return next((split for split in ("test", "valid") if self.parts("shards", split)), None)


def _identity(entry: dict[str, Any]) -> tuple[str, str | None]:
    return entry["checksum"], entry.get("etag")
