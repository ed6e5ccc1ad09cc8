"""`sql`: the user's query, with its result as a frame, or streamed as Parquet, CSV or JSON."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from csv import writer as csv_writer
from itertools import chain, islice
from json import dumps
from typing import IO, Any

from duckdb import DuckDBPyRelation
lazy import pyarrow.parquet as pq

from gsla4rec.analysis.inspection.queries import json_rows, open_tables, stream_rows
from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.storage.files import atomic
from gsla4rec.storage.outputs import claim_parquet
from gsla4rec.storage.urls import Location, locate
from gsla4rec.tables.artifacts import Data, loaded
from gsla4rec.tables.database import user_query

_FORMULA = re.compile(r"(?!-\d+(\.\d+)?(e[-+]?\d+)?\Z)\s*[-=+@]|[\t\r]")
# What could steer a terminal: control characters but tab and line feed, and overrides of direction.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def sql(
    data: Data,
    query: str,
    *,
    out: str | os.PathLike[str] | None = None,
    csv: IO[str] | None = None,
    json: IO[str] | None = None,
    preview: int | None = None,
) -> Any:
    """The result of a DuckDB query over a prepared folder, as a Polars DataFrame.

    Given the Parquet file `out`, or an open text file as `csv` or `json`, it streams every row
    there and returns None. With `preview`, it lists the header and that many rows, as text.
    """
    if sum(target is not None for target in (out, csv, json)) > 1:
        raise InputError("Give only one of --csv, --json and --out.")
    with open_tables(loaded(data)) as connection, user_query():
        if (result := connection.sql(query)) is None:
            raise InputError("The query has no result. End it with a SELECT.")
        if out is not None:
            log.info("Wrote %s rows to %s.", f"{_write_parquet(result, locate(out)):,}", out)
        elif csv is not None:
            csv_writer(csv).writerows(map(_csv_cell, row) for row in _text_rows(result))
        elif json is not None:
            _write_json(result, json)
        else:
            return list(islice(_text_rows(result), 1 + preview)) if preview else result.pl()
    return None


def _text_rows(result: DuckDBPyRelation) -> Iterator[Sequence[str | None]]:
    return chain([result.columns], stream_rows(result.project("COLUMNS(*)::VARCHAR")))


def _csv_cell(text: str | None) -> str | None:
    """Text that neither a spreadsheet nor a terminal will act on, even through a pipe or a file."""
    if text and _FORMULA.match(text):
        text = f"'{text}"
    return text and _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _write_json(result: DuckDBPyRelation, stream: IO[str]) -> None:
    """Nothing is written until the last row is made, so a late fault leaves no half document."""
    with tempfile.TemporaryFile("w+") as document:
        before = "["
        for row in json_rows(result):
            document.write(f"{before}\n{dumps(row)}")
            before = ","
        document.write("[]\n" if before == "[" else "\n]\n")
        document.seek(0)
        shutil.copyfileobj(document, stream)


def _write_parquet(result: DuckDBPyRelation, path: Location) -> int:
    """Write `result` to a new file, or over an earlier result, and return its rows."""
    signature = claim_parquet(path, "result")
    batches = result.to_arrow_reader(100_000)
    with atomic(path) as temporary:
        with pq.ParquetWriter(temporary, batches.schema.with_metadata(signature)) as writer:
            for batch in batches:
                writer.write_batch(batch)
        return pq.read_metadata(temporary).num_rows
