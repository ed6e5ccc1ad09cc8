import csv
from dataclasses import dataclass

import pyarrow.parquet as pq
import pytest

from gsla4rec.pipeline.clean import Cleaned, clean_sessions
from gsla4rec.pipeline.ingest import read_events
from gsla4rec.pipeline.runner.store import open_store
from gsla4rec.settings import Settings

EPOCH = 1_700_000_000
NO_CLEANING = {"clean.min_item_clicks": 1, "split.test": 0, "split.valid": 0}


@dataclass
class Result:
    cleaned: Cleaned

    @property
    def rows(self):
        return [row for p in self.cleaned.sessions for row in pq.read_table(p.path).to_pylist()]

    @property
    def items(self):
        return pq.read_table(self.cleaned.items.path).to_pylist()

    @property
    def sessions(self):
        """(session, split, its items joined), in the order of session_id."""
        raw = {item["item_id"]: item["item"] for item in self.items}
        rows = self.rows
        assert [row["session_id"] for row in rows] == list(range(len(rows)))
        return [(r["session"], r["split"], " ".join(raw[i] for i in r["items"])) for r in rows]

    @property
    def dropped(self):
        return self.cleaned.counts["dropped"]

    def checksums(self, *splits):
        parts = [part for part in self.cleaned.sessions if not splits or part.split in splits]
        return [part.checksum for part in [self.cleaned.items, *parts]]


@pytest.fixture(scope="session")
def write_log(tmp_path_factory):
    """Writes rows of (session, item[, seconds from EPOCH[, order]]) as a CSV file."""

    def write(rows, name="clicks.csv", folder=None):
        path = (folder or tmp_path_factory.mktemp("log")) / name
        header = ["session", "item", "time", "step"][: len(rows[0])]
        rows = [[*row[:2], *(EPOCH + time for time in row[2:3]), *row[3:]] for row in rows]
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        return path

    return write


@pytest.fixture(scope="session")
def clean(tmp_path_factory, write_log):
    """Reads and cleans rows or a path. Nothing is filtered or cut unless `settings` says so."""

    def run(log=None, settings=None, base=NO_CLEANING, **resources):
        source = {"source.path": write_log(log) if isinstance(log, list) else log} if log else {}
        resolved = Settings().override(base, source, settings or {})
        with open_store(tmp_path_factory.mktemp("out"), **resources) as store:
            events = read_events(store, resolved.source)
            return Result(clean_sessions(store, events, resolved.clean, resolved.split))

    return run
