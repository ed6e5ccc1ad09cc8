"""A finished task leaves a marker, which lists its files and their checksums."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

lazy import pyarrow.parquet as pq

from gsla4rec.common.progress import log
from gsla4rec.storage.folder import Folder
from gsla4rec.storage.urls import Location
from gsla4rec.tables.artifacts import Part

MARKER = "marker.json"

type Written = tuple[str, str | None, Path]  # a table, a split, and a task's file of them


@dataclass(frozen=True)
class Output:
    """What one task wrote, and the notes (counts, say) that its function returned."""

    parts: list[Part]
    notes: dict[str, Any]
    started: float
    finished: float


def commit(drafts: Path, written: Sequence[Written], root: Location, **facts: Any) -> Output:
    """Move the files in one by one, so that a repair disturbs no reader, and the marker last."""
    folder = Folder.at(root)

    def add(file: Written) -> dict[str, Any]:
        table, split, path = file
        rows = pq.read_metadata(path).num_rows if path.suffix == ".parquet" else 0
        stored = folder.add(path, durable=False)  # the next job would find any damage
        return vars(stored) | {"location": path.name, "table": table, "split": split, "rows": rows}

    text = json.dumps(facts | {"parts": folder.map(add, written), "finished": time.time()})
    (drafts / MARKER).write_text(text, encoding="utf-8")
    folder.add(drafts / MARKER, durable=False)
    return _parse(root, text)


def read_marker(root: Location) -> Output | None:
    """A task's earlier output as its marker lists it, whatever has become of the files."""
    try:
        return _parse(root, (root / MARKER).read_bytes())
    except FileNotFoundError, AttributeError, KeyError, TypeError, ValueError:
        return None


def _parse(root: Location, text: str | bytes) -> Output:
    marker = json.loads(text)
    parts = [Part(root / part.pop("location"), **part) for part in marker["parts"]]
    return Output(**marker | {"parts": parts})


def read_intact(root: Location, warn: bool = True) -> Output | None:
    """A task's earlier output, if every file of it is as it was written."""
    if not (output := read_marker(root)):
        return None
    checked = Folder.at(root).map(Part.checked, output.parts)
    if all(checked):
        return replace(output, parts=[*filter(None, checked)])
    if warn:
        damaged = output.parts[checked.index(None)]
        log.warning("%s is missing or damaged. Rebuilding it.", damaged.location)
    return None
