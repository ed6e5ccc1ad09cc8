"""Sorted runs, one from each bucket, which later tasks search and slice without loading them.

They are Arrow files: a Parquet footer grows with the batches, and every task would parse them all.
"""

import math
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from gsla4rec.artifacts import Part
from gsla4rec.pipeline.cleaning.policy import ALWAYS, NEVER

Keys = dict[str, np.ndarray]

_BATCH = b"rows_per_batch"


def write_keys(columns: Mapping[str, np.ndarray], path: Path) -> None:
    batch = pa.record_batch(columns)
    with pa.ipc.new_file(path, batch.schema) as writer:
        writer.write_batch(batch)


def map_keys(part: Part) -> Keys:
    """The columns, memory-mapped. No file stays open."""
    with pa.memory_map(str(part.path)) as file:
        batch = pa.ipc.open_file(file).get_batch(0)
    return {name: batch[name].to_numpy() for name in batch.column_names}


def write_rows(table: pa.Table, rows: np.ndarray, rows_per_batch: int, path: Path) -> None:
    schema = table.schema.with_metadata({_BATCH: str(rows_per_batch)})
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_file(path, schema, options=options) as writer:
        for first in range(0, len(rows), rows_per_batch):
            writer.write_table(table.take(rows[first : first + rows_per_batch]))


def read_rows(part: Part, rows: slice) -> pa.Table:
    with pa.OSFile(str(part.path)) as file:
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
        rows_per_batch = int(reader.schema.metadata[_BATCH])
        first, skipped = divmod(rows.start, rows_per_batch)
        batches = map(reader.get_batch, range(first, math.ceil(rows.stop / rows_per_batch)))
        return pa.Table.from_batches(batches, reader.schema).slice(skipped, rows.stop - rows.start)


def least_with(count_through: Callable[[int], int], wanted: int) -> int:
    """The least moment or place at which a rising count reaches `wanted`, or else NEVER."""
    low, high = ALWAYS, NEVER
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if count_through(middle) >= wanted else (middle + 1, high)
    return low
