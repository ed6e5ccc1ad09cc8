"""Finds the separator and the header of delimited text, below any title."""

import csv
import re
from dataclasses import dataclass

from gsla4rec.errors import InputError
from gsla4rec.pipeline.reading.names import ALL_USUAL, simplify
from gsla4rec.settings.source import Source

_SEPARATORS = ",;\t| "
_NO_SEPARATOR = "\x1f"  # for a single column
_SEARCHED_BYTES = 1 << 18
_SEARCHED_LINES = 50
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str
    lines: int = 0  # above the first row
    size: int = 0  # of those lines, in bytes


def find_header(data: bytes, source: Source) -> Header:
    """The line and separator that yield the most column names that are usual or asked for."""
    if source.columns:
        return _given_header(data, list(source.columns))
    if not data or data.isspace():
        raise InputError("It is empty, without even a header. Export it again, or leave it out.")
    settings = [source.session, source.item, source.time, source.user, source.order, source.unnest]
    wanted = ALL_USUAL | {simplify(setting) for setting in settings if setting}
    best, size = None, 0
    for number, line in enumerate(_first_lines(data), 1):
        size += len(line)
        for separator in _SEPARATORS:
            if names := [_RECBOLE_TYPE.sub("", name) for name in _split(line, separator)]:
                known = sum(simplify(name) in wanted for name in names)
                if separator == " " and (known < 2 or set(_SEPARATORS[:-1].encode()) & set(line)):
                    continue
                score = (known, len(names))
                if best is None or score > best[0]:
                    separator = separator if len(names) > 1 else _NO_SEPARATOR
                    best = score, Header(names, separator, number, size)
                if known >= 3 or (known == 2 and number == 1 and len(names) > 2):
                    return best[1]
    if best is None:
        raise InputError(f"Its first {_SEARCHED_LINES} lines are blank. Remove them.")
    return best[1]


def _given_header(data: bytes, names: list[str]) -> Header:
    if len(names) == 1 or not data:
        return Header(names, _NO_SEPARATOR)
    for line in _first_lines(data):
        for separator in _SEPARATORS:
            if len(_split(line, separator)) == len(names):
                return Header(names, separator)
    raise InputError(
        f"source.columns has {len(names)} names, but the lines do not have {len(names)} fields. "
        f"The first is: {_first_lines(data)[0].decode(errors='replace').strip()[:200]}"
    )


def _first_lines(data: bytes) -> list[bytes]:
    lines = re.finditer(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", data[:_SEARCHED_BYTES])
    return [line[0] for line, _ in zip(lines, range(_SEARCHED_LINES), strict=False)]


def _split(line: bytes, separator: str) -> list[str]:
    text = line.decode(errors="replace").strip(" \r\n")[: csv.field_size_limit()]
    fields = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    return [field.strip() for field in fields]
