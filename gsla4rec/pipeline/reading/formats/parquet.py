"""Parquet, with the types that its writer chose."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gsla4rec.errors import InputError
from gsla4rec.pipeline.reading.formats.log import PIECE_ROWS, Rows


class ParquetLog:
    def __init__(self, path: Path) -> None:
        try:
            self._file = pq.ParquetFile(path, pre_buffer=False, page_checksum_verification=True)
        except (pa.ArrowInvalid, OSError) as error:
            raise _damaged(error) from None
        self.schema = self._file.schema_arrow

    def pieces(self, columns: list[str]) -> Iterator[Rows]:
        first = 1
        try:
            for batch in self._file.iter_batches(PIECE_ROWS, columns=columns):
                yield Rows(pa.table(batch), np.arange(len(batch)) + first)
                first += len(batch)
        except (pa.ArrowInvalid, OSError) as error:
            raise _damaged(error) from None
        if first == 1:
            yield Rows(self.schema.empty_table(), np.arange(0))

    def parse(self, piece: Rows, columns: list[str]) -> Rows:
        return piece


def _damaged(error: Exception) -> InputError:
    reason = " ".join(str(error).split())
    return InputError(f"It is cut short or damaged ({reason}). Fetch it again.")
