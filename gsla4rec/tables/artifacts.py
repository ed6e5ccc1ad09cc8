"""A prepared folder, as its manifest describes it."""

import glob
import json
import os
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from gsla4rec.common.errors import InputError, suggest
from gsla4rec.settings.resources import Resources
from gsla4rec.storage.locks import pin
from gsla4rec.storage.stored import StoredFile, read_with_duckdb, scan_with_polars
from gsla4rec.storage.urls import Location, locate
from gsla4rec.tables.database import connect, user_query

if TYPE_CHECKING:
    import polars as pl
    from duckdb import DuckDBPyConnection

FORMAT = "gsla4rec-artifacts"
FORMAT_VERSION = 2
MANIFEST = "manifest.json"
RUN_RECORD = "run.json"
TABLES = "tables"
SPLITS = ("train", "valid", "test")


@dataclass(frozen=True, kw_only=True)
class Part(StoredFile):
    """One immutable file: Parquet of a table, or an array of the index."""

    table: str
    split: str | None = None

    remedy = "Run `gsla4rec prepare` again to rebuild it."

    @property
    def fingerprint(self) -> list[str | None]:
        return [self.checksum, self.split]

    @property
    def size(self) -> int:
        return self.location.stat().st_size


def sessions_before(split: str | None, sessions: Iterable[Part]) -> list[Part]:
    """Test samples may see training and validation sessions; the others, training sessions."""
    known = ("train", "valid") if split == "test" else ("train",)
    return [part for part in sessions if part.split in known]


def patterns(parts: Iterable[Part]) -> list[str]:
    """The parts' paths for DuckDB, which takes every path for a glob."""
    return [glob.escape(str(part.path)) for part in parts]


def read_record(path: Location, kind: str, newest: int, remedy: str) -> dict[str, Any]:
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


def snapshot_name(snapshot: str) -> str:
    """The file in tables/ that lists all that one manifest depends on. Its readers pin it."""
    return f"snapshots/{snapshot}.json"


@dataclass(frozen=True, eq=False, repr=False)
class Artifacts:
    root: Location
    manifest: dict[str, Any]

    @classmethod
    def load(cls, root: str | os.PathLike[str]) -> Self:
        """The tables in `root`. While the result is alive, `prune` spares its files."""
        path = locate(root).absolute() / MANIFEST
        remedy = "Name a folder that `gsla4rec prepare --out` finished, or run that again."
        manifest = read_record(path, FORMAT, FORMAT_VERSION, remedy)
        artifacts = cls(path.parent, manifest)
        weakref.finalize(artifacts, pin(path.parent / TABLES, snapshot_name(manifest["snapshot"])))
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
            Part(self.root / file, table=table, **part)
            for file, part in zip(entry["files"], entry["parts"], strict=True)
            if split in (None, part["split"])
        ]

    def optional(self, table: str, split: str | None = None) -> list[Part]:
        """As `parts`, for a table that only some logs and releases have."""
        return self.parts(table, split) if table in self.tables else []

    @property
    def index(self) -> list[Part]:
        """The arrays that serving maps to search the history. Each part's `table` names one."""
        return [
            Part(self.root / array["file"], array["checksum"], array.get("etag"), table=name)
            for name, array in self.manifest.get("index", {}).items()
        ]

    @property
    def all_parts(self) -> list[Part]:
        return [part for table in self.tables for part in self.parts(table)] + self.index

    def history(self, split: str = "test") -> list[Part]:
        """The files of the sessions that a sample of `split` may learn from."""
        return sessions_before(split, self.parts("sessions"))

    def scan(self, table: str) -> "pl.LazyFrame":
        return scan_with_polars(self.parts(table))

    def connect(self) -> "DuckDBPyConnection":
        """A DuckDB connection in which every table is a view."""
        connection = connect(Resources.of())
        for table in self.tables:
            read_with_duckdb(self.parts(table), connection).create_view(table)
        return connection

    def sql(self, query: str) -> "pl.DataFrame":
        with user_query(), self.connect() as connection:
            return connection.sql(query).pl()

    def held_out_split(self) -> str | None:
        """The split to evaluate a run on: test, or else valid."""
        return next((split for split in ("test", "valid") if self.parts("shards", split)), None)


type Data = Artifacts | str | os.PathLike[str]


def loaded(data: Data) -> Artifacts:
    return data if isinstance(data, Artifacts) else Artifacts.load(data)
