"""Finds a rank among the sorted runs that the buckets wrote, without merging or loading them."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from gsla4rec.artifacts import Part
from gsla4rec.pipeline.cleaning.policy import ALWAYS, NEVER

Run = dict[str, np.ndarray]


def write_run(columns: Mapping[str, np.ndarray], path: Path) -> None:
    batch = pa.record_batch(columns)
    with pa.ipc.new_file(path, batch.schema) as writer:
        writer.write_batch(batch)


def map_run(part: Part) -> Run:
    """The columns, memory-mapped. No file stays open."""
    with pa.memory_map(str(part.path)) as file:
        batch = pa.ipc.open_file(file).get_batch(0)
    return {name: batch[name].to_numpy() for name in batch.column_names}


def least_with(count_through: Callable[[int], int], wanted: int) -> int:
    """The least moment or place at which a rising count reaches `wanted`, or else NEVER."""
    low, high = ALWAYS, NEVER
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if count_through(middle) >= wanted else (middle + 1, high)
    return low
