"""CSV, TSV and other delimited text. Every value is text, and every line is accounted for."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest.formats.header import find_header
from gsla4rec.pipeline.ingest.formats.log import Rows
from gsla4rec.pipeline.ingest.formats.quotes import QUOTE, mask_stray_quotes, restore, standardize
from gsla4rec.pipeline.ingest.formats.text import MAX_LINE_BYTES, Block, TextFile, TextLog
from gsla4rec.pipeline.ingest.names import ITEM_LISTS, simplify
from gsla4rec.settings.source import Source

_PADDING = " \t\0\N{NO-BREAK SPACE}"


class DelimitedLog(TextLog):
    def __init__(self, text: TextFile, source: Source) -> None:
        first = text.first
        self._header = header = find_header(first.data, source)
        rows = Block(first.data[header.size :], 1 + header.lines, first.lines - header.lines)
        super().__init__(text, rows)
        self.schema = pa.schema([(name, pa.string()) for name in header.names])
        self._quotes = source.quotes
        self._ends_in_list = simplify(header.names[-1]) in ITEM_LISTS and source.unnest != "none"

    def parse(self, batch: Block, columns: list[str]) -> Rows:
        block = replace(batch, data=standardize(batch.data, self._header, self._quotes))
        regular = self._parse_regular(block, columns)
        if regular and block.data is batch.data:
            return regular
        rows = regular or self._parse_by_line(block, columns)
        values = [restore(column, self._header) for column in rows.table.columns]
        return replace(rows, table=pa.table(values, names=columns))

    def _parse_regular(self, block: Block, columns: list[str]) -> Rows | None:
        """The rows by Arrow's fast parser, or None unless each line is one whole row."""
        names, separator = self._header.names, self._header.delimiter
        padded = any(pad.encode()[-1] in block.data for pad in _PADDING if pad != separator)
        if padded and b'"' in block.data and f'{separator} "'.encode() in block.data:
            return None
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(block.data),
                arrow_csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(block.data) + 1
                ),
                arrow_csv.ParseOptions(delimiter=separator),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(columns, pa.string()),
                    include_columns=columns,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if padded:
            table = pa.table([_trim(column) for column in table.columns], names=columns)
        may_have_empty_rows = all(column.null_count for column in table.columns)
        may_repeat_header = pc.index(table[0], columns[0]).as_py() >= 0
        if len(table) != block.lines or may_have_empty_rows or may_repeat_header:
            return None
        return Rows(table, np.arange(len(table)) + block.first_line)

    def _parse_by_line(self, block: Block, columns: list[str]) -> Rows:
        names = self._header.names
        indices = [names.index(column) for column in columns]
        least = len(names) - (not names[-1])  # a header may end with a separator
        values: list[str] = []
        lines, malformed = [], {}
        for line, fields in self._records(block):
            if not "".join(fields).strip() or fields == names:
                continue
            if self._ends_in_list and len(fields) > len(names):
                items = filter(None, fields[len(names) - 1 :])
                fields[len(names) - 1 :] = [",".join(items)]
            if len(fields) < least or "".join(fields[len(names) :]).strip():
                malformed[line] = self._header.separator.join(fields).replace(QUOTE, '"')
            else:
                lines.append(line)
                values.extend([fields[index] for index in indices])
        arrays = [pa.array(values[at :: len(columns)], pa.string()) for at in range(len(columns))]
        table = pa.table([_trim(array) for array in arrays], names=columns)
        return Rows(table, np.array(lines, np.int64), malformed)

    def _records(self, block: Block) -> Iterator[tuple[int, list[str]]]:
        """Each record with its first line. An unclosed quote is an error."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        lines = io.StringIO(block.decode(), newline="").readlines()
        separator, checked = self._header.delimiter, self._quotes == "auto"
        if checked and separator not in ",; ":
            lines = mask_stray_quotes(lines, self._header)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        while (start := reader.line_num) < len(lines):
            try:
                fields = next(reader)
            except csv.Error:
                if reader.line_num > start + 1:
                    raise _open_quote(block.first_line + start, lines[start]) from None
                # Text after a closing quote, as in "Big" TV, harms no other line.
                fields = next(csv.reader([lines[start]], delimiter=separator))
            if checked and len(fields) > 1 and reader.line_num > start + 2:
                enclosed = lines[start + 1 : reader.line_num]
                if sum(map(self._header.is_whole_row, enclosed)) > 0.8 * len(enclosed):
                    raise _open_quote(block.first_line + start, lines[start])
            yield block.first_line + start, fields


def _open_quote(number: int, line: str) -> InputError:
    return InputError(
        f"Line {number:,} opens a quote that does not close before the next rows: "
        f"{line.strip()[:200]} Close it, or set source.quotes to none if quotes are part of the "
        "values, or to double if values may hold whole rows."
    )


def _trim(text: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim(text, _PADDING)
    blank = pc.equal(trimmed, "")
    return pc.if_else(blank, None, trimmed) if pc.any(blank).as_py() else trimmed
