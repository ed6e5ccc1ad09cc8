"""A task's receipt lists its files and their checksums. Writing it is what stores the task."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from gsla4rec.common.progress import log
from gsla4rec.pipeline.runner.folder import RECEIPT, map_files
from gsla4rec.storage.files import checksum, make_folder
from gsla4rec.storage.urls import Place, Url
from gsla4rec.tables.artifacts import Part

Written = tuple[str, str | None, Path]  # a table, a split, and the file that a task wrote of it


@dataclass(frozen=True)
class Output:
    """What one task wrote, and the notes (counts, say) that its function returned."""

    parts: list[Part]
    notes: dict[str, Any]
    started: float
    finished: float


def commit(
    draft: Path, claimed: Sequence[Written], folder: Place, receipt: dict[str, Any]
) -> Output:
    """Move the files in one by one, so that a repair disturbs no reader, and the receipt last."""
    import pyarrow.parquet as pq

    parts = [
        {
            "table": table,
            "split": split,
            "path": path.name,
            "rows": pq.read_metadata(path).num_rows if path.suffix == ".parquet" else 0,
            "checksum": checksum(path),
        }
        for table, split, path in claimed
    ]
    make_folder(folder)
    tags = map_files(folder, partial(_move, folder=folder), [path for _, _, path in claimed])
    parts = [part | tag for part, tag in zip(parts, tags, strict=True)]
    text = json.dumps(receipt | {"finished": time.time(), "parts": parts})
    (draft / RECEIPT).write_text(text, encoding="utf-8")
    _move(draft / RECEIPT, folder)
    return _read_receipt(folder, text)


def _move(path: Path, folder: Place) -> dict[str, str | None]:
    """Put a file in `folder`, and return what a store knows it by."""
    if isinstance(folder, Url):
        (folder / path.name).upload(path)
        return {"etag": (folder / path.name).stat().etag}
    path.replace(folder / path.name)
    return {}


def _read_receipt(folder: Place, text: str | bytes) -> Output:
    receipt = json.loads(text)
    parts = [Part(place=folder / part.pop("path"), **part) for part in receipt["parts"]]
    return Output(**receipt | {"parts": parts})


def recorded(folder: Place) -> Output | None:
    """A task's earlier output as its receipt has it, whatever has become of the files."""
    try:
        return _read_receipt(folder, (folder / RECEIPT).read_bytes())
    except FileNotFoundError, AttributeError, KeyError, TypeError, ValueError:
        return None


def stored(folder: Place, quietly: bool = False) -> Output | None:
    """A task's earlier output, if every file of it is as it was written."""
    if not (output := recorded(folder)):
        return None
    listed = folder.files() if isinstance(folder, Url) else {}
    tags: dict[Place, str | None] = {file: stat.etag for file, stat in listed.items()}
    for part in output.parts:
        # A store gives an object a new tag whenever its bytes change.
        is_vouched_for = part.etag and part.etag == tags.get(part.place)
        if not is_vouched_for and not part.is_intact():
            if not quietly:
                log.warning("%s is missing or damaged. Rebuilding it.", part.place)
            return None
    return replace(output, parts=[replace(p, etag=tags.get(p.place)) for p in output.parts])
