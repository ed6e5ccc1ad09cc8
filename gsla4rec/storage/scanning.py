"""Parquet files in a store as one Polars LazyFrame, read with fsspec's settings and retries."""

from collections.abc import Callable, Iterator, Sequence

import polars as pl
import pyarrow.parquet as pq
from polars.io.plugins import register_io_source


def scan_in_place(files: Sequence[Callable[[], pq.ParquetFile]]) -> pl.LazyFrame:
    """Each of `files` opens one. Only the columns and row groups that a query needs are read."""

    def read(
        columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        for file in (open_file() for open_file in files):
            for group in range(file.num_row_groups):
                frame = pl.DataFrame(file.read_row_group(group, columns))[:rows]
                yield frame if predicate is None else frame.filter(predicate)
                if rows is not None and not (rows := rows - len(frame)):
                    return

    schema = pl.DataFrame(files[0]().schema_arrow.empty_table()).schema
    return register_io_source(read, schema=schema)
