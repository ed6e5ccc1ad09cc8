"""Counts texts on disk, so that memory does not grow with a log."""

import glob
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from gsla4rec.settings.resources import TASK_MEMORY, Resources
from gsla4rec.tables.database import connect, query


class Counted(NamedTuple):
    text: str
    times: int
    distinct_texts: int  # in the whole tally


class Tally:
    def __init__(self, stem: Path, resources: Resources) -> None:
        """Its files are named after `stem`, in a folder that the caller removes."""
        self.stem = stem
        self.resources = replace(resources, threads=1, memory_limit=TASK_MEMORY)  # then it spills
        self.files: list[str] = []

    def add(self, texts: pa.Array) -> None:
        if len(texts):
            self.files.append(f"{self.stem}-{len(self.files)}.parquet")
            pq.write_table(pa.table({"text": texts}), self.files[-1])

    def commonest(self, count: int) -> list[Counted]:
        if not self.files:
            return []
        parameters = {"files": [*map(glob.escape, self.files)], "count": count}
        with connect(self.resources) as connection:
            rows = connection.execute(query("serving/commonest.sql"), parameters).fetchall()
        return [*map(Counted._make, rows)]
