from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest import Events, read_events
from gsla4rec.pipeline.runner.store import open_store, parts_of
from gsla4rec.settings.source import Source


@dataclass
class Read:
    """What was read, as plain values."""

    events: Events

    def column(self, name):
        return pa.concat_tables(pq.read_table(part.path) for part in self.events.parts)[name]

    @property
    def clicks(self):
        return list(zip(self.column("session").to_pylist(), self.items, strict=True))

    @property
    def sessions(self):
        """Each session's items, joined by spaces."""
        sessions = {}
        for session, item in self.clicks:
            sessions.setdefault(session, []).append(item)
        return [" ".join(items) for items in sessions.values()]

    @property
    def items(self):
        return self.column("item").to_pylist()

    @property
    def times(self):
        """In UTC, with no trailing zeros after the seconds."""
        text = self.column("time").cast(pa.timestamp("ns")).cast(pa.string()).to_pylist()
        return [time and time.rstrip("0").rstrip(".") for time in text]

    def rejects(self, *names):
        tables = [pq.read_table(part.path) for part in parts_of(self.events.outputs, "rejects")]
        return [tuple(row.values()) for row in pa.concat_tables(tables).select(names).to_pylist()]


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes text, bytes or a table (as Parquet) below the working directory."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture
def read(write):
    """Reads `content` as a file, or else what the `source` settings name."""

    def read(content=None, *, frames=(), threads=2, out="out", **source):
        if content is not None:
            source["path"] = write("log", content)
        with open_store(out, threads) as store:
            events = read_events(store, Source(**source), frames)
        counts = events.counts
        assert counts["read"] == counts["kept"] + sum(counts["dropped"].values())
        return Read(events)

    return read


@pytest.fixture
def refusal(read):
    """The one-paragraph message with which `read` refuses."""

    def refusal(*content, **source):
        with pytest.raises(InputError) as error:
            read(*content, **source)
        assert "\n" not in str(error.value)
        return str(error.value)

    return refusal
