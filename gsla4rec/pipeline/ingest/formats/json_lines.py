"""JSON Lines. Every value is read as text, so that no id is taken for a number or a date."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest.database import select
from gsla4rec.pipeline.ingest.formats.log import EmptyFileError, Rows
from gsla4rec.pipeline.ingest.formats.text import Block, TextFile, TextLog
from gsla4rec.tables.database import query


class JsonLog(TextLog):
    def __init__(self, text: TextFile) -> None:
        super().__init__(text, _array_as_lines(text.first))
        found = select(query("ingest/json_structure.sql"), _lines(self._first))[0][0].as_py()
        self._structure = _with_text_leaves(json.loads(found or "{}"))
        if not isinstance(self._structure, dict):
            if not self._first.data.strip():
                raise EmptyFileError
            raise InputError("Its lines are not JSON objects. Write one whole object on each line.")
        empty = self.parse(Block(b"", 1, 0), list(self._structure))
        self.schema = empty.table.schema

    def parse(self, batch: Block, columns: list[str]) -> Rows:
        lines = _lines(batch)
        structure = json.dumps({name: self._structure[name] for name in columns})
        records = select(query("ingest/json_records.sql"), lines, structure=structure)["record"]
        good = records.is_valid()
        bad = lines.filter(pc.invert(good)).to_pydict()
        return Rows(
            pa.Table.from_struct_array(records.filter(good).combine_chunks()),
            lines["line"].filter(good).to_numpy(),
            dict(zip(bad["line"], bad["text"], strict=True)),
        )


def _lines(block: Block) -> pa.Table:
    """The lines that are not blank, with their numbers."""
    newline = "\n" if b"\n" in block.data else "\r"
    text = pc.ascii_trim_whitespace(pc.split_pattern(pa.array([block.decode()]), newline).flatten())
    lines = pa.table({"line": np.arange(len(text)) + block.first_line, "text": text})
    return lines.filter(pc.not_equal(text, ""))


def _array_as_lines(block: Block) -> Block:
    """A file that is one array of objects, rewritten with an object on each line."""
    if not block.data[:1000].lstrip().startswith(b"["):
        return block
    with suppress(json.JSONDecodeError):
        records = json.loads(block.decode(), parse_float=str)
        return Block("\n".join(map(json.dumps, records)).encode(), 1, len(records))
    raise InputError(
        "It starts a JSON array that is damaged, or too large to read as one value. Write one "
        "object on each line, as `jq -c '.[]'` does."
    )


def _with_text_leaves(structure: Any) -> Any:
    if isinstance(structure, dict) and structure:
        keys = {key.lower(): key for key in reversed(structure) if key}  # DuckDB ignores case
        return {key: _with_text_leaves(structure[key]) for key in reversed(keys.values())}
    if isinstance(structure, list):
        return [_with_text_leaves(structure[0])]
    return "VARCHAR"
