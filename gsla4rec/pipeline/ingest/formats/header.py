"""Finds the separator and the header of delimited text, below any title."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest.formats.log import EmptyFileError
from gsla4rec.pipeline.ingest.names import ALL_USUAL, ITEM_LISTS, RECBOLE_TYPE, simplify
from gsla4rec.settings.source import Source

_SEPARATORS = [",", ";", "\t", "|", "::", "\x01"]  # the last is Hive's
_NO_SEPARATOR = "\x1f"  # for a single column, and in the stead of ::
_SEARCHED_BYTES = 1 << 17
_SEARCHED_LINES = 50
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str
    lines: int = 0  # above the first row
    size: int = 0  # of those lines, in bytes

    @property
    def delimiter(self) -> str:
        """The separator as the one character that CSV parsers take."""
        return self.separator.replace("::", _NO_SEPARATOR)

    def is_whole_row(self, line: str) -> bool:
        """Whether a line has one field for each name, if quotes mean nothing."""
        return line.count(self.delimiter) == len(self.names) - 1


def find_header(data: bytes, source: Source) -> Header:
    """The line and separator that yield the most column names that are usual or asked for."""
    if source.columns:
        return _given_header(data, list(source.columns))
    if not data or data.isspace():
        raise EmptyFileError
    settings = [source.session, source.item, source.time, source.user, source.order, source.unnest]
    asked = [word for text in settings if text for word in (text, *re.findall(r"\w+", text))]
    wanted = ALL_USUAL.union(map(simplify, asked))

    def fit(header: Header) -> tuple[int, int]:
        return sum(simplify(name) in wanted for name in header.names), len(header.names)

    best = None
    for header in _candidates(data):
        known, fields = fit(header)
        if header.separator == " " and known < 2:  # a title, or one column's name
            continue
        if known >= 3:
            return header
        if best is None or (known, fields) > fit(best):
            best = header
    if best is None:
        raise InputError(f"Its first {_SEARCHED_LINES} lines are blank. Remove them.")
    return best


def _candidates(data: bytes) -> Iterator[Header]:
    size = 0
    for number, line in enumerate(_first_lines(data), 1):
        size += len(line)
        separators = [mark for mark in _SEPARATORS if mark.encode() in line]
        for separator in separators or [_NO_SEPARATOR, " "]:
            if names := [RECBOLE_TYPE.sub("", name) for name in _split(line, separator)]:
                yield Header(names, separator, number, size)


def _given_header(data: bytes, names: list[str]) -> Header:
    if len(names) == 1 or not data:
        return Header(names, _NO_SEPARATOR)
    separators, lines = [*_SEPARATORS, " "], list(_first_lines(data))
    if simplify(names[-1]) in ITEM_LISTS:  # the items may be further fields, as in 7 a b c
        counts = {mark: {len(_split(line, mark)) for line in lines} - {0} for mark in separators}
        marks = [mark for mark in separators if counts[mark] == {len(names)}]
        marks = marks or [mark for mark in separators if mark.encode() in lines[0]]
        if marks:
            return Header(names, min(marks, key=lambda mark: lines[0].find(mark.encode())))
    for line, separator in product(lines, separators):
        if len(_split(line, separator)) == len(names):
            return Header(names, separator)
    raise InputError(
        f"source.columns has {len(names)} names, but the lines do not have {len(names)} fields. "
        f"The first is: {lines[0].decode(errors='replace').strip()[:200]}"
    )


def _first_lines(data: bytes) -> Iterator[bytes]:
    return (line[0] for line in islice(_LINE.finditer(data, 0, _SEARCHED_BYTES), _SEARCHED_LINES))


def _split(line: bytes, separator: str) -> list[str]:
    text = line.decode(errors="replace").strip(" \r\n")
    if separator == "::":
        text, separator = text.replace(separator, _NO_SEPARATOR), _NO_SEPARATOR
    fields = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    return [field.strip() for field in fields]
