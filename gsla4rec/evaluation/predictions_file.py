"""Reads another tool's predictions: one row per sample and recommended item, in raw ids."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from gsla4rec.common.errors import InputError
from gsla4rec.storage.files import local_copy
from gsla4rec.storage.urls import Location, locate

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_KINDS = {
    "session": (pa.string(), "text or whole numbers"),
    "length": (pa.int32(), "whole numbers"),
    "item": (pa.string(), "text or whole numbers"),
    "rank": (pa.int32(), "whole numbers"),
    "score": (pa.float64(), "numbers"),
}
_FORM = "Predictions have the columns session, length, item, and rank or score."


@dataclass(frozen=True)
class Predictions:
    name: str
    table: pa.Table  # with those of the columns in _KINDS that were given

    @classmethod
    def read(cls, source: Any) -> Self:
        """From a Parquet, CSV or TSV file, or a Polars, pandas or Arrow frame."""
        is_path = isinstance(source, str | os.PathLike)
        name = str(locate(source)) if is_path else "The frame"
        try:
            source = source.collect() if hasattr(source, "collect") else source  # a LazyFrame
            table = _read_location(locate(source)) if is_path else pa.table(source)
            found = table.column_names
        except (OSError, TypeError, ValueError, pa.ArrowException) as error:
            raise InputError(f"{name} cannot be read as predictions: {error}") from None
        for choices in (["session"], ["length"], ["item"], ["rank", "score"]):
            if not set(choices) & set(found):
                raise InputError(
                    f"{name} has no column '{choices[0]}'. It has: {', '.join(found)}. {_FORM}"
                )
        if not len(table):
            raise InputError(f"{name} holds no predictions.")
        columns = {key: _convert(name, table, key) for key in _KINDS if key in found}
        predictions = cls(name, pa.table(columns))
        predictions._check_values()
        return predictions

    def refuse(self, row: int, fault: str) -> NoReturn:
        (values,) = self.table.slice(row, 1).to_pylist()
        shown = ", ".join(f"{key} {value!r}" for key, value in values.items())
        raise InputError(f"{self.name}, row {row + 1:,} ({shown}): {fault}")

    def _check_values(self) -> None:
        for key in self.table.column_names:
            column = self.table[key]
            faults = {f"the {key} is missing or NaN.": column.is_null(nan_is_null=True)}
            if key in ("session", "item"):
                faults[f"the {key} is empty."] = pc.equal(column, "")
            if key in ("length", "rank"):
                faults[f"a {key} counts from 1."] = pc.less(column, 1)
            for fault, is_faulty in faults.items():
                if len(rows := np.flatnonzero(is_faulty)):
                    self.refuse(int(rows[0]), fault)


def is_predictions_name(path: Location) -> bool:
    return _suffix(path) in (".parquet", *_DELIMITERS)


def _suffix(path: Location) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _read_location(location: Location) -> pa.Table:
    if not is_predictions_name(location):
        raise InputError(
            f"{location} is neither a run's folder nor predictions in .parquet, .csv or .tsv."
        )
    with local_copy(location) as path:
        return _read_file(path)


def _read_file(path: Path) -> pa.Table:
    if _suffix(path) == ".parquet":
        return pq.read_table(path)
    return pyarrow.csv.read_csv(
        path,
        parse_options=pyarrow.csv.ParseOptions(
            delimiter=_DELIMITERS[_suffix(path)], newlines_in_values=True
        ),
        # Ids stay as typed: `007` is not `7`, and `NA` is not missing.
        convert_options=pyarrow.csv.ConvertOptions(
            column_types={"session": pa.string(), "item": pa.string()}
        ),
    )


def _convert(name: str, table: pa.Table, key: str) -> pa.ChunkedArray:
    kind, description = _KINDS[key]
    if table.column_names.count(key) > 1:
        raise InputError(f"{name} has two columns named '{key}'. Keep one.")
    column = table[key]
    try:
        if kind == pa.string() and pa.types.is_floating(column.type):
            raise pa.ArrowInvalid(f"It holds {column.type}.")  # which may have rounded the ids
        return column.cast(kind)
    except pa.ArrowException as error:
        raise InputError(f"{name}: the column '{key}' must hold {description}. {error}") from None
