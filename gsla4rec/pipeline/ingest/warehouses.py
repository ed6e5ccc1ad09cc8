"""Folders that Spark, Hive and their like write: partition columns, empty parts, table formats."""

import re
from collections.abc import Iterator
from importlib.util import find_spec
from urllib.parse import unquote

lazy import deltalake

from gsla4rec.common.errors import InputError
from gsla4rec.storage.folder import Folder
from gsla4rec.storage.urls import Location

_PARTITION = re.compile(r"(?:^|(?<=/))(\w+)=([^/]*)/")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_ICEBERG_METADATA = re.compile(r"(^|/)metadata/[^/]*\.metadata\.json$")
_NUMBERED_PART = re.compile(r"(\b|_)part[-_.\d]|(?<!\d)0{4}|(_\d+){3}", re.IGNORECASE)


def partition_columns(path: str) -> dict[str, str | None]:
    """The columns that folders such as shop=north/ give to the rows below them."""
    pairs = _PARTITION.findall(path)
    return {name: None if value == _NULL_PARTITION else unquote(value) for name, value in pairs}


def may_be_empty(name: str) -> bool:
    """Whether a file is named like one part of a job's output, such as part-00003.csv."""
    return bool(_NUMBERED_PART.search(name.rpartition("/")[2]))


def current_files(root: Folder, names: list[str]) -> list[str]:
    """Those of the files that no Delta table has replaced, or has yet to commit."""
    for name in names:
        if _ICEBERG_METADATA.search(name):
            raise _unreadable((root.root / name).parent.parent, "an Iceberg table")
    if not any(name.endswith(".parquet") for name in names):
        return names
    folders = {(root.root / name).parent for name in names if name.endswith(".parquet")}
    tables = sorted({table for folder in folders for table in _above(folder, root.root)}, key=str)
    paths = {name: str(root.root / name) for name in names}
    for table, current in zip(tables, root.map(_files_in_log, tables), strict=True):
        if current is not None:
            stale = {path for path in paths.values() if path.startswith(f"{table}/")} - current
            paths = {name: path for name, path in paths.items() if path not in stale}
    return list(paths)


def _above(folder: Location, root: Location) -> Iterator[Location]:
    """The folders that may be a table: from `folder` up to `root`, and on through partitions."""
    while "=" in folder.name or len(str(folder)) > len(str(root)):
        if "=" not in folder.name:
            yield folder
        folder = folder.parent
    yield folder


def _files_in_log(folder: Location) -> set[str] | None:
    """A Delta table's current files, or None for a plain folder."""
    if (folder / ".hoodie").is_dir():
        raise _unreadable(folder, "a Hudi table")
    if not (folder / "_delta_log").is_dir():
        return None
    if not find_spec("deltalake"):
        raise InputError(
            f"{folder} is a Delta table, whose log tells which of its files count. To read it: "
            "pip install 'gsla4rec[delta]'."
        )
    try:
        table = deltalake.DeltaTable(str(folder))
        paths = table.get_add_actions()["path"].to_pylist()
    except (deltalake.exceptions.DeltaError, OSError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"The log of the Delta table {folder} cannot be read: {reason}") from None
    stated = table.metadata().configuration
    mapped = stated.get("delta.columnMapping.mode", "none") != "none"
    has_vectors = "deletionVectors" in (table.protocol().reader_features or ())
    if mapped or (has_vectors and any(batch.num_rows for batch in table.deletion_vectors())):
        raise _unreadable(folder, "a Delta table with deletion vectors or column mapping")
    return {f"{folder}/{unquote(path)}" for path in paths}


def _unreadable(folder: Location, what: str) -> InputError:
    return InputError(
        f"{folder} is {what}, so its files are not its current rows. Export it as Parquet, or "
        "pass it to gsla4rec.prepare as a frame."
    )
