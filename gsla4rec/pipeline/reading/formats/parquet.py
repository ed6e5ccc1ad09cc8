"""Parquet, with the types that its writer chose."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gsla4rec.pipeline.reading.formats.log import PIECE_ROWS, Rows, damaged


class ParquetLog:
    def __init__(self, path: Path) -> None:
        try:
            self._file = pq.ParquetFile(path, pre_buffer=False, page_checksum_verification=True)
        except (pa.ArrowInvalid, OSError) as error:
            raise damaged(error) from None
        self.schema = _without_views(self._file.schema_arrow)

    def pieces(self, columns: list[str]) -> Iterator[Rows]:
        first = 1
        try:
            for batch in self._file.iter_batches(PIECE_ROWS, columns=columns):
                yield Rows(
                    pa.table(batch).cast(_without_views(batch.schema)),
                    np.arange(len(batch)) + first,
                )
                first += len(batch)
        except (pa.ArrowInvalid, OSError) as error:
            raise damaged(error) from None
        if first == 1:
            yield Rows(self.schema.empty_table(), np.arange(0))

    def parse(self, piece: Rows, columns: list[str]) -> Rows:
        return piece


def _without_views(schema: pa.Schema) -> pa.Schema:
    """Arrow cannot yet filter string views."""
    view = pa.string_view()
    return pa.schema(f.with_type(pa.string()) if f.type == view else f for f in schema)
