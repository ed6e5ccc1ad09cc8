"""Parquet, with the types that its writer chose."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gsla4rec.pipeline.buckets import runs_of
from gsla4rec.pipeline.ingest.formats.log import Log, Partition, Rows, damaged

BATCH_VALUES = 1 << 19
PARTITION_VALUES = 4_000_000


class ParquetLog(Log):
    def __init__(self, path: Path) -> None:
        try:
            self._file = pq.ParquetFile(
                path,
                pre_buffer=False,
                buffer_size=1 << 20,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit="us",  # in nanoseconds, the year 9999 wraps to 1816
            )
        except (pa.ArrowInvalid, OSError) as error:
            raise damaged(error) from None
        self.schema = _without_views(self._file.schema_arrow)
        self._groups = list(map(self._file.metadata.row_group, range(self._file.num_row_groups)))

    def partitions(self) -> list[Partition]:
        """Runs of row groups."""
        sizes = [_values(group, self.schema.names) for group in self._groups]
        return [list(run) for run in runs_of(sizes, PARTITION_VALUES)] or [None]

    def batches(self, columns: list[str], partition: Partition = None) -> Iterator[Rows]:
        numbers = partition or range(len(self._groups))
        groups = [self._groups[number] for number in numbers]
        if not (rows := sum(group.num_rows for group in groups)):
            yield Rows(self.schema.empty_table(), np.arange(0))
            return
        first = 1 + sum(group.num_rows for group in self._groups[: numbers[0]])
        size = math.ceil(BATCH_VALUES * rows / sum(_values(group, columns) for group in groups))
        try:
            for batch in self._file.iter_batches(size, numbers, columns, use_threads=False):
                yield Rows(
                    pa.table(batch).cast(_without_views(batch.schema)),
                    np.arange(len(batch)) + first,
                )
                first += len(batch)
        except (pa.ArrowInvalid, OSError) as error:
            raise damaged(error) from None


def _values(group: pq.RowGroupMetaData, columns: list[str]) -> int:
    """The rows, or the elements of the longest list column, since each may become an event."""
    nested = tuple(f"{name}." for name in columns)
    leaves = map(group.column, range(group.num_columns))
    counts = [leaf.num_values for leaf in leaves if leaf.path_in_schema.startswith(nested)]
    return max([group.num_rows, *counts])


def _without_views(schema: pa.Schema) -> pa.Schema:
    """Arrow cannot yet filter string views."""
    view = pa.string_view()
    return pa.schema(f.with_type(pa.string()) if f.type == view else f for f in schema)
