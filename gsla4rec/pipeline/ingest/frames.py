"""Saves Polars, pandas and Arrow frames as Parquet, so that they are read and keyed like files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
lazy import polars as pl

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.runner.folder import key_of
from gsla4rec.pipeline.runner.store import Store
from gsla4rec.storage.scratch import temporary_name
from gsla4rec.storage.urls import Location


@contextmanager
def saved_frames(frames: Sequence[Any], store: Store) -> Iterator[list[Location]]:
    """A file for each frame, where the store's tasks can read it, until the block ends."""
    assert store.resources.scratch is not None
    files: list[Location] = []
    try:
        for number, frame in enumerate(frames):
            # Named as leftovers are, so that it goes in the end even if this job is killed.
            path = temporary_name(store.resources.scratch / key_of(str(number)))
            _write(frame, path)
            if store.pool.is_elsewhere:
                files.append(store.tables.add(path, f"frames/{path.name}", durable=False).location)
            else:
                files.append(path)
        yield files
    finally:
        for file in files:
            file.unlink(missing_ok=True)


def _write(frame: Any, path: Path) -> None:
    table = _to_arrow(frame).replace_schema_metadata()
    pq.write_table(table, path, use_dictionary=False, write_statistics=False)


def _to_arrow(frame: Any) -> pa.Table:
    library = type(frame).__module__.partition(".")[0]
    if library == "pandas" and frame.ndim == 2:
        if any(name and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()
        columns = [_from_pandas(column) for _, column in frame.items()]
        return pa.table(columns, names=[str(name) for name in frame.columns])
    if library == "polars" and hasattr(frame, "lazy"):
        return _from_polars(frame.lazy().collect())
    try:
        return pa.table(frame)
    except TypeError, ValueError:
        raise InputError(
            f"A {type(frame).__name__} is not a source. Pass a dataset's name, paths, or a Polars, "
            "pandas or Arrow frame."
        ) from None


def _from_polars(frame: Any) -> pa.Table:
    # Arrow has no 128-bit integers, and would get the addresses of Python objects.
    as_text = [
        pl.Series(column.name, [None if value is None else str(value) for value in column])
        for column in frame.select(pl.col(pl.Object, pl.Int128, pl.UInt128))
    ]
    return frame.with_columns(as_text).to_arrow()


def _from_pandas(column: Any) -> pa.Array:
    try:
        return pa.array(column)
    except pa.ArrowException, OverflowError:  # objects of several types, such as 7 and "007"
        return pa.array(column.astype("string"))
