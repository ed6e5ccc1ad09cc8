"""Logs with one row for each sample, a list of items and the next item, read as whole sessions."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from gsla4rec.pipeline.ingest.formats.log import Log, Partition, Rows
from gsla4rec.pipeline.ingest.formats.prefixes import rebuild_sessions
from gsla4rec.pipeline.ingest.ids import to_ids
from gsla4rec.pipeline.ingest.lists import as_lists, is_padding
from gsla4rec.pipeline.ingest.roles import SampleColumns
from gsla4rec.settings.source import Source


class SampleLog(Log):
    """A row for each session: that of its longest sample, with all its items in the list."""

    def __init__(self, log: Log, names: SampleColumns, source: Source) -> None:
        self._log, self._names, self._source = log, names, source
        self._rows: Rows | None = None
        lists = pa.field(names.items, pa.list_(pa.string()))
        fields = [lists if field.name == names.items else field for field in log.schema]
        self.schema = pa.schema(field for field in fields if field.name != names.target)

    def batches(self, columns: list[str], partition: Partition = None) -> Iterator[Rows]:
        self._rows = self._rows or self._read()
        yield self._rows

    def _read(self) -> Rows:
        items, target, session = self._names
        names = [
            name for name, count in Counter(self._log.schema.names).items() if name and count == 1
        ]
        batches = [self._log.parse(batch, names) for batch in self._log.batches(names)]
        table = pa.concat_tables(rows.table for rows in batches)
        lists = as_lists(table[items]).combine_chunks()
        clicks = to_ids(lists.flatten(), "item")
        is_click = ~is_padding(lists, self._source.padding)
        targets = to_ids(table[target].combine_chunks(), "next item").to_pylist()
        samples: list[list[Any]] = [[] for _ in targets]
        rows = lists.value_parent_indices().filter(is_click)
        for row, item in zip(rows.to_pylist(), clicks.filter(is_click).to_pylist(), strict=True):
            samples[row].append(item)
        for sample, item in zip(samples, targets, strict=True):
            sample.append(item)

        sessions = rebuild_sessions(samples, table[session].to_pylist() if session else ())
        longest = np.array(list(sessions), np.int64)
        whole = pa.array(sessions.values(), pa.list_(pa.string()))
        return Rows(
            table.take(longest).drop_columns(items).append_column(items, whole),
            np.concatenate([rows.lines for rows in batches])[longest],
            {line: text for rows in batches for line, text in rows.malformed.items()},
        )
