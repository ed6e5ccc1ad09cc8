"""A split's samples in the user's own ids, which mean the same in any prepared folder."""

import hashlib
import json

import pyarrow as pa
import pyarrow.compute as pc

from gsla4rec.common.errors import InputError
from gsla4rec.tables.artifacts import Artifacts
from gsla4rec.tables.held_out import count_scored


def require_samples(artifacts: Artifacts, split: str) -> None:
    if split not in ("valid", "test"):
        raise InputError(f"There is no split '{split}' to evaluate. Choose valid or test.")
    if not (shards := artifacts.parts("shards", split)):
        raise InputError(
            f"{artifacts.root} has no {split} samples. Prepare it with split.{split} above 0."
        )
    for part in shards + artifacts.parts("evidence", split):
        part.verify()


def read_columns(artifacts: Artifacts, table: str, split: str | None, *names: str) -> pa.Table:
    parts = artifacts.parts(table, split)
    for part in parts:
        part.verify()
    return pa.concat_tables(part.parquet().read(list(names)) for part in parts)


def raw_items(artifacts: Artifacts) -> pa.ChunkedArray:
    """The raw id of item i is at i − 1."""
    return read_columns(artifacts, "items", None, "item")["item"]


def fingerprint(artifacts: Artifacts, split: str) -> str:
    """Equal for two folders when their samples are the same clicks, in the same order."""
    sessions = read_columns(artifacts, "sessions", split, "session", "items")
    columns = (
        sessions["session"],
        pc.list_value_length(sessions["items"]),
        raw_items(artifacts).take(pc.subtract(pc.list_flatten(sessions["items"]), 1)),
    )
    facts = [count_scored(artifacts, split), *(column.to_pylist() for column in columns)]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()
