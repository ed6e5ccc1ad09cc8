"""Runs a stage's tasks through an executor and keeps each output under a key of its inputs."""

import json
import os
import pkgutil
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field, is_dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from gsla4rec.artifacts import TABLES, Part
from gsla4rec.errors import InputError
from gsla4rec.files import checksum, temporary_name
from gsla4rec.pipeline.engine import query
from gsla4rec.pipeline.executors import open_executor
from gsla4rec.pipeline.folder import RECEIPT, claim, key_of
from gsla4rec.pipeline.resources import Resources
from gsla4rec.pipeline.scratch import job_scratch
from gsla4rec.progress import log, track

Task = Mapping[str, Any]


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
    """Where one task writes its files."""

    folder: Path
    resources: Resources
    claimed: list[tuple[str, str | None, Path]] = field(default_factory=list)

    def path(self, table: str, split: str | None = None, kind: str = "parquet") -> Path:
        """The name for this task's next file of `table`."""
        number = sum(claim[:2] == (table, split) for claim in self.claimed)
        path = self.folder / "-".join(filter(None, [table, split, f"{number:05}.{kind}"]))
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
    used: dict[Path, Output] = field(default_factory=dict)  # by folder, in the order asked for

    def run(self, stage: Stage, tasks: Sequence[Task]) -> list[Output]:
        """The output of each task, running only those that are not stored whole."""
        folders = [self.root / TABLES / stage.name / _key(stage, task) for task in tasks]
        by_folder = dict(zip(folders, tasks, strict=True))
        outputs = dict(zip(by_folder, self.executor.map(_stored, list(by_folder)), strict=True))
        if missing := [folder for folder, output in outputs.items() if output is None]:
            # Imported here, since threads that import one package at once can see it half made.
            function = pkgutil.resolve_name(stage.function)
            share = self.resources.shared_by(len(missing))
            # Bound beforehand, since Dask would take the arguments apart to look for futures.
            futures = [
                self.executor.submit(partial(_run_task, function, by_folder[folder], folder, share))
                for folder in missing
            ]
            for future in track(as_completed(futures), stage.name, len(futures)):
                if future.exception():
                    break
            for future in [future for future in futures if not future.cancel()]:
                future.result()  # in order, so that the same input reports the same fault
        self.used.update(
            (folder, output or _read_receipt(folder)) for folder, output in outputs.items()
        )
        return [self.used[folder] for folder in folders]


@contextmanager
def open_store(
    root: str | os.PathLike[str],
    threads: int | None = None,
    memory_limit: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
    executor: str = "threads",
) -> Iterator[Store]:
    """The store in `root`, for this job alone: a second job waits for its turn."""
    resources = Resources.of(threads, memory_limit, scratch)
    folder = Path(root).absolute()
    with job_scratch(resources.scratch) as own:
        resources = replace(resources, scratch=own)
        pool = open_executor(executor, resources)
        with claim(folder), pool as running:
            yield Store(folder, running, resources)


def _key(stage: Stage, task: Task) -> str:
    material = [stage.version, [query(name) for name in stage.sql], task]
    return key_of(json.dumps(material, default=_content, sort_keys=True))


def _content(value: Any) -> Any:
    """What stands for a task's argument in its key: its `fingerprint`, or else its fields."""
    if hasattr(value, "fingerprint"):
        return value.fingerprint
    if is_dataclass(value):
        return vars(value)
    raise TypeError(f"{value!r} cannot be part of a key")


def _run_task(function: Callable[..., Any], task: Task, folder: Path, resources: Resources) -> None:
    import duckdb

    started = time.time()
    workspace = Workspace(temporary_name(folder), resources)
    workspace.folder.mkdir(parents=True)
    try:
        notes = function(workspace, **task)
        _commit(workspace, folder, {"notes": notes or {}, "started": started})
    except duckdb.OutOfMemoryException:
        raise InputError(
            f"The stage '{folder.parent.name}' ran out of memory. Raise --memory-limit, or lower "
            "--threads, and run the same command again to resume."
        ) from None
    except duckdb.IOException as error:
        raise OSError(str(error)) from error
    finally:
        shutil.rmtree(workspace.folder, ignore_errors=True)


def _commit(workspace: Workspace, folder: Path, receipt: dict[str, Any]) -> None:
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
        for table, split, path in workspace.claimed
    ]
    receipt = receipt | {"finished": time.time(), "parts": parts}
    (workspace.folder / RECEIPT).write_text(json.dumps(receipt), encoding="utf-8")
    folder.mkdir(exist_ok=True)
    for name in [*(path.name for _, _, path in workspace.claimed), RECEIPT]:
        (workspace.folder / name).replace(folder / name)


def _read_receipt(folder: Path) -> Output:
    receipt = json.loads((folder / RECEIPT).read_bytes())
    parts = [Part(**part | {"path": folder / part["path"]}) for part in receipt["parts"]]
    return Output(**receipt | {"parts": parts})


def _stored(folder: Path) -> Output | None:
    """A task's earlier output, if every file of it is as it was written."""
    try:
        output = _read_receipt(folder)
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return None
    if damaged := next((part for part in output.parts if not part.is_intact()), None):
        log.warning("%s is missing or damaged. Rebuilding it.", damaged.path)
        return None
    return output
