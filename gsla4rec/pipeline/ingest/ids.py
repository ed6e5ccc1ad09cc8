"""Turns a column of any type into ids, which are text."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest.database import select

_SPREADSHEET_NUMBER = r"^\d([.,]\d{1,5})?E\+\d\d$"


def to_ids(column: pa.Array, role: str, missing: Sequence[str | int] = ()) -> pa.Array:
    """Null where there is no id, or one of the `missing` ids in any letter case."""
    if pa.types.is_nested(column.type):
        raise InputError(
            f"The {role} is a {column.type}, not one value. Expand a list with source.unnest, and "
            "name a nested field as column.field."
        )
    if pa.types.is_floating(column.type):
        column = _whole_numbers(column, role)
    if pa.types.is_decimal(column.type):  # warehouses store 7 as 7.000000000
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.decimal256(76, 0))
    text = to_text(column)
    blank, words = pc.equal(text, ""), [str(word).lower() for word in missing]
    if any(map(str.isdigit, words)) or not _are_digits(text):
        is_word = pc.is_in(pc.utf8_lower(text), pa.array(words, pa.string()))
        blank = pc.or_(blank, pc.or_(pc.utf8_is_space(text), is_word))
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


def _are_digits(text: pa.Array) -> bool:
    """Whether no value has any other character. This is far quicker than testing each value."""
    characters = np.frombuffer(text.buffers()[2] or b"", np.uint8)
    return not len(characters) or bool(ord("0") <= characters.min() <= characters.max() <= ord("9"))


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
