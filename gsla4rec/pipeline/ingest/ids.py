"""Turns a column of any type into ids, which are text."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest.database import select

_SPREADSHEET_NUMBER = r"^\d([.,]\d{1,5})?E\+\d\d$"


def to_ids(column: pa.Array, role: str) -> pa.Array:
    """Null where there is no id."""
    if pa.types.is_nested(column.type):
        raise InputError(
            f"The {role} is a {column.type}, not one value. Expand a list with source.unnest, and "
            "name a nested field as column.field."
        )
    if pa.types.is_floating(column.type):
        column = _whole_numbers(column, role)
    text = to_text(column)
    blank = pc.or_(pc.equal(text, ""), pc.utf8_is_space(text))
    return pc.if_else(blank, None, text) if blank.true_count else text


def to_text(column: pa.Array) -> pa.Array:
    if not isinstance(column.type, pa.BaseExtensionType):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return column.cast(pa.string())
    # DuckDB can also spell UUIDs, and bytes that are not text.
    return select("SELECT id::VARCHAR FROM batch", pa.table({"id": column}))[0].combine_chunks()


def is_rounded(text: pa.Array) -> np.ndarray:
    """Where a spreadsheet cut a long number down to, say, 1.23457E+18."""
    characters = text.buffers()[2]
    if characters is None or b"+" not in characters.to_pybytes():
        return np.zeros(len(text), bool)
    rounded = pc.match_substring_regex(text, _SPREADSHEET_NUMBER)
    return rounded.fill_null(False).to_numpy(zero_copy_only=False)


def look_like_floats(ids: pa.ChunkedArray) -> bool:
    """Whether the first ids are all written like 7.0."""
    return all(re.fullmatch(r"\d+\.0", text) for text in ids[:20].to_pylist())


def _whole_numbers(column: pa.Array, role: str) -> pa.Array:
    """pandas keeps whole numbers as floats once one is missing: 7.0 is the id 7."""
    values = column.to_numpy(zero_copy_only=False)
    missing = ~np.isfinite(values)
    values = np.where(missing, 0, values)
    if (inexact := np.abs(values) > 2.0 ** (np.finfo(values.dtype).nmant + 1)).any():
        raise InputError(
            f"The {role} ids are floating-point numbers, and {values[inexact][0]} is too large to "
            "be exact, so different ids may have merged. Load them as text or as integers."
        )
    whole = (values % 1 == 0).all()
    return pa.array(values.astype(np.int64) if whole else values, mask=missing)
