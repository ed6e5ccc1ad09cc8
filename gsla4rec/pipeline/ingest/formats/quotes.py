"""Rewrites other dialects of delimited text so that a standard CSV parser reads them.

A quote or separator that belongs to a value becomes a Unicode noncharacter until after parsing.
"""

import csv
import re
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from gsla4rec.pipeline.ingest.formats.header import Header

QUOTE, SEPARATOR = "\ufdd0", "\ufdd1"

_SAMPLED_LINES = 200


def standardize(data: bytes, header: Header, quotes: str) -> bytes:
    """`data` with a separator of one character, and with quotes only where they enclose values."""
    if header.separator != header.delimiter:
        data = data.replace(header.separator.encode(), header.delimiter.encode())
    if quotes == "none":
        return data.replace(b'"', QUOTE.encode())
    if quotes == "backslash" or (quotes == "auto" and _has_escapes(data, header)):
        return _unescape(data, header)
    return data


def restore(values: pa.ChunkedArray, header: Header) -> pa.ChunkedArray:
    for mask in (SEPARATOR, header.delimiter):
        values = pc.replace_substring(values, mask, header.separator)
    return pc.replace_substring(values, QUOTE, '"')


def mask_stray_quotes(lines: list[str], header: Header) -> list[str]:
    """Text that is separated by tabs or :: is often never quoted, so a title may begin with one.

    A quote is stray if it would join two lines, or two fields, that are whole as they stand.
    """
    is_whole = [*map(header.is_whole_row, lines), True]
    return [
        line.replace('"', QUOTE)
        if '"' in line and is_whole[at] and is_whole[at + 1] and not _is_row(line, header, False)
        else line
        for at, line in enumerate(lines)
    ]


def _has_escapes(data: bytes, header: Header) -> bool:
    """Whether more lines are well-formed with backslashes as escapes than without."""
    if b"\\" not in data:
        return False
    escape = re.compile(rb'\\["%s]' % re.escape(header.delimiter.encode()))
    lines = list(islice(filter(escape.search, data.splitlines()), _SAMPLED_LINES))
    plain, escaped = (
        sum(_is_row(line.decode(errors="replace"), header, True) for line in sample)
        for sample in (lines, [_unescape(line, header) for line in lines])
    )
    return escaped > plain


def _unescape(data: bytes, header: Header) -> bytes:
    masks = {b'\\"': QUOTE.encode(), b"\\" + header.delimiter.encode(): SEPARATOR.encode()}
    return re.sub(rb"\\.", lambda pair: masks.get(pair[0], pair[0]), data)


def _is_row(line: str, header: Header, strict: bool) -> bool:
    """Whether a line parses alone into the header's fields, with no quote left open."""
    reader = csv.reader(
        [line, ""], delimiter=header.delimiter, skipinitialspace=True, strict=strict
    )
    try:
        return len(next(reader)) == len(header.names) and reader.line_num == 1
    except csv.Error:
        return False
