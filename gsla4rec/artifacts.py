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
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gsla4rec.errors import InputError, suggest
from gsla4rec.files import checksum

if TYPE_CHECKING:
    import polars as pl
    import pyarrow.parquet as pq
    from duckdb import DuckDBPyConnection

FORMAT = "gsla4rec-artifacts"
FORMAT_VERSION = 1
MANIFEST = "manifest.json"
RUN_RECORD = "run.json"
TABLES = "tables"
SPLITS = ("train", "valid", "test")


@dataclass(frozen=True)
class Part:
    """One immutable file: Parquet of a table, or an array of the index."""

    table: str
    split: str | None
    path: Path
    rows: int
    checksum: str

    @property
    def fingerprint(self) -> list[str | None]:
        return [self.checksum, self.split]

    def parquet(self, footer: "pq.FileMetaData | None" = None) -> "pq.ParquetFile":
        import pyarrow.parquet as pq

        return pq.ParquetFile(self.path, metadata=footer)

    def is_intact(self) -> bool:
        return self.path.is_file() and checksum(self.path) == self.checksum

    def verify(self) -> None:
        if not self.is_intact():
            fault = "does not match its checksum" if self.path.exists() else "is missing"
            raise InputError(f"{self.path} {fault}. Run `gsla4rec prepare` again to rebuild it.")


def sessions_before(split: str | None, sessions: Iterable[Part]) -> list[Part]:
    """Test samples may see training and validation sessions; the others, training sessions."""
    known = ("train", "valid") if split == "test" else ("train",)
    return [part for part in sessions if part.split in known]


def patterns(parts: Iterable[Part]) -> list[str]:
    """The parts' paths for DuckDB, which takes every path for a glob."""
    return [glob.escape(str(part.path)) for part in parts]


def read_record(path: Path, kind: str, newest: int, remedy: str) -> dict[str, Any]:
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


def snapshot_path(root: Path, snapshot: str) -> Path:
    """The list of everything that one manifest rests on. Its readers hold a shared lock on it."""
    return root / TABLES / "snapshots" / f"{snapshot}.json"


@dataclass(frozen=True, eq=False, repr=False)
class Artifacts:
    root: Path
    manifest: dict[str, Any]

    @classmethod
    def load(cls, root: str | os.PathLike[str]) -> Self:
        """The tables in `root`. While the result is alive, `prune` spares its files."""
        path = Path(root).absolute() / MANIFEST
        remedy = "Name a folder that `gsla4rec prepare --out` finished, or run that again."
        manifest = read_record(path, FORMAT, FORMAT_VERSION, remedy)
        artifacts = cls(path.parent, manifest)
        with suppress(FileNotFoundError):  # a copy may hold the tables alone
            lease = os.open(snapshot_path(path.parent, manifest["snapshot"]), os.O_RDONLY)
            weakref.finalize(artifacts, os.close, lease)
            fcntl.flock(lease, fcntl.LOCK_SH)
        return artifacts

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
            Part(table, part["split"], self.root / file, part["rows"], part["checksum"])
            for file, part in zip(entry["files"], entry["parts"], strict=True)
            if split in (None, part["split"])
        ]

    @property
    def index(self) -> list[Part]:
        """The arrays that serving maps to search the history. Each part's `table` names one."""
        return [
            Part(name, None, self.root / array["file"], 0, array["checksum"])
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

        paths = [part.path for part in self.parts(table)]
        return pl.scan_parquet(paths, glob=False, hive_partitioning=False)

    def connect(self) -> "DuckDBPyConnection":
        """A DuckDB connection in which every table is a view."""
        from gsla4rec.pipeline.engine import connect
        from gsla4rec.pipeline.resources import Resources

        connection = connect(Resources.of())
        for table in self.tables:
            files = patterns(self.parts(table))
            connection.read_parquet(files, hive_partitioning=False).create_view(table)
        return connection

    def sql(self, query: str) -> "pl.DataFrame":
        from gsla4rec.pipeline.engine import user_query

        with user_query(), self.connect() as connection:
            return connection.sql(query).pl()
