"""A query's result as text, JSON, CSV or Parquet. Each streams."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

from duckdb import DuckDBPyRelation

from gsla4rec.storage.files import atomic
from gsla4rec.storage.outputs import claim_parquet
from gsla4rec.storage.urls import Location

_FORMULA = re.compile(r"(?!-\d+(\.\d+)?(e[-+]?\d+)?\Z)\s*[-=+@]|[\t\r]")


def text_rows(result: DuckDBPyRelation) -> Iterator[tuple[str | None, ...]]:
    return _rows(result.project("COLUMNS(*)::VARCHAR"))


def json_rows(result: DuckDBPyRelation) -> Iterator[dict[str, Any]]:
    """NaN and infinity, which JSON lacks, become null."""
    documents = result.query("result_row", "SELECT to_json(result_row) FROM result_row")
    assert documents is not None  # as for any SELECT
    return (json.loads(text, parse_constant=lambda _: None) for (text,) in _rows(documents))


def write_csv(header: Iterable[str], rows: Iterable[Iterable[str | None]], stream: IO[str]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    writer = csv.writer(stream)
    for block in ([header], rows):
        writer.writerows(
            [f"'{cell}" if cell and _FORMULA.match(cell) else cell for cell in row] for row in block
        )


def write_parquet(result: DuckDBPyRelation, path: Location) -> int:
    """Write `result` to a new file, or over an earlier result, and return its rows."""
    import pyarrow.parquet as pq

    signature = claim_parquet(path, "result")
    batches = result.to_arrow_reader(100_000)
    with atomic(path) as temporary:
        with pq.ParquetWriter(temporary, batches.schema.with_metadata(signature)) as writer:
            for batch in batches:
                writer.write_batch(batch)
        return pq.read_metadata(temporary).num_rows


def _rows(result: DuckDBPyRelation) -> Iterator[tuple[Any, ...]]:
    for batch in result.to_arrow_reader(10_000):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
