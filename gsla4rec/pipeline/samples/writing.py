"""Writes a table of samples block by block, so that no stage holds its whole output."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def write_blocks(
    path: Path,
    blocks: Iterable[pa.Table],
    group_rows: int = 2**20,
    notes: dict[str, str] | None = None,
) -> None:
    blocks = iter(blocks)
    first = next(blocks)
    with pq.ParquetWriter(
        path,
        first.schema.with_metadata(notes) if notes else first.schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=["split", "jaccard.list.element"],
        use_byte_stream_split=[field.name for field in first.schema if field.type == pa.float32()],
        write_statistics=["session_id"],
    ) as writer:
        for block in chain([first], blocks):
            writer.write_table(block, row_group_size=group_rows)
