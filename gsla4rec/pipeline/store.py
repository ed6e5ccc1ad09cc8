"""Runs a stage's tasks through an executor and keeps each output under a key of its inputs."""

import hashlib
import json
import pkgutil
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Any

from gsla4rec.artifacts import Part
from gsla4rec.files import checksum, temporary_name, write_json
from gsla4rec.progress import track

RECEIPT = "receipt.json"


@dataclass(frozen=True)
class Resources:
    """What a task may use. None of it changes a result or a key."""

    threads: int
    memory_limit: str | None = None
    scratch: Path | None = None


@dataclass(frozen=True)
class Stage:
    """A function `(workspace, **task) -> notes | None`, named as `module:function`.

    It is imported only when a task has to run, so a cached job loads no engine.
    """

    name: str
    function: str
    version: int
    sql: tuple[str, ...] = ()  # files in sql/, whose text joins the key


@dataclass
class Workspace:
    """Where one task writes its Parquet files."""

    folder: Path
    resources: Resources
    claimed: list[tuple[str, str | None, Path]] = field(default_factory=list)

    def path(self, table: str, split: str | None = None) -> Path:
        """The name for this task's next file of `table`."""
        number = sum(claim[:2] == (table, split) for claim in self.claimed)
        path = self.folder / "-".join(filter(None, [table, split, f"{number:05}.parquet"]))
        self.claimed.append((table, split, path))
        return path


@dataclass(frozen=True)
class Output:
    """What one task wrote, and the notes (counts, say) that its function returned."""

    parts: list[Part]
    notes: dict[str, Any]
    started: float
    finished: float


def parts_of(outputs: Iterable[Output], table: str) -> list[Part]:
    return [part for output in outputs for part in output.parts if part.table == table]


@dataclass(frozen=True)
class Store:
    root: Path
    executor: Executor
    resources: Resources

    def run(self, stage: Stage, tasks: Sequence[Mapping[str, Any]]) -> list[Output]:
        """The output of each task, running only those that are not stored yet."""
        folders = [self.root / "tables" / stage.name / _key(stage, task) for task in tasks]
        futures = [
            self.executor.submit(_run_task, stage, task, folder, self.resources)
            for folder, task in dict(zip(folders, tasks, strict=True)).items()
            if not folder.exists()
        ]
        for future in track(futures, stage.name, len(futures)):
            future.result()
        return [_read_receipt(folder) for folder in folders]


def _key(stage: Stage, task: Mapping[str, Any]) -> str:
    queries = [(Path(__file__).parents[1] / "sql" / name).read_text("utf-8") for name in stage.sql]
    material = json.dumps([stage.version, queries, task], default=_content, sort_keys=True)
    return hashlib.sha256(material.encode()).hexdigest()[:24]


def _content(value: Any) -> Any:
    """What stands for a task's argument in its key: its `fingerprint`, or else its fields."""
    if hasattr(value, "fingerprint"):
        return value.fingerprint
    if is_dataclass(value):
        return vars(value)
    raise TypeError(f"{value!r} cannot be part of a key")


def _run_task(stage: Stage, task: Mapping[str, Any], folder: Path, resources: Resources) -> None:
    import pyarrow.parquet as pq

    started = time.time()
    workspace = Workspace(temporary_name(folder), resources)
    workspace.folder.mkdir(parents=True)
    try:
        notes = pkgutil.resolve_name(stage.function)(workspace, **task)
        parts = [
            {
                "table": table,
                "split": split,
                "path": path.name,
                "rows": pq.read_metadata(path).num_rows,
                "checksum": checksum(path),
            }
            for table, split, path in workspace.claimed
        ]
        receipt = {"parts": parts, "notes": notes or {}, "started": started}
        write_json(workspace.folder / RECEIPT, receipt | {"finished": time.time()})
        workspace.folder.rename(folder)
    finally:
        shutil.rmtree(workspace.folder, ignore_errors=True)


def _read_receipt(folder: Path) -> Output:
    receipt = json.loads((folder / RECEIPT).read_bytes())
    parts = [Part(**part | {"path": folder / part["path"]}) for part in receipt["parts"]]
    return Output(**receipt | {"parts": parts})
