"""Runs a stage's tasks through an executor and keeps each output under a key of its inputs."""

import json
import os
import pkgutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, is_dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

lazy import duckdb

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.runner.executors import Pool, open_pool
from gsla4rec.pipeline.runner.folder import LOCK, claim, key_of
from gsla4rec.pipeline.runner.markers import Output, Written, commit, read_intact, read_marker
from gsla4rec.settings.resources import Resources
from gsla4rec.storage.folder import Folder
from gsla4rec.storage.locks import Lock
from gsla4rec.storage.scratch import job_scratch
from gsla4rec.storage.stored import files_in, local_inputs
from gsla4rec.storage.urls import Location, local_only, locate
from gsla4rec.tables.artifacts import TABLES, Part
from gsla4rec.tables.database import DECLARED_SQL, queries

type Task = Mapping[str, Any]


@dataclass(frozen=True)
class Stage:
    """A function `(workspace, **task) -> notes | None`, named as `module:function`.

    It is imported only when a task has to run, so a cached job loads no engine.
    """

    name: str
    function: str
    version: int
    sql: tuple[str, ...] = ()  # folders or files in sql/ that join the key. Reading others fails
    interim: bool = False  # only later tasks read its files, so they can go and be made again


@dataclass
class Workspace:
    """Where one task writes its files."""

    folder: Path
    resources: Resources
    claimed: list[Written] = field(default_factory=list)

    def path(self, table: str, split: str | None = None, kind: str = "parquet") -> Path:
        """The name for this task's next file of `table`."""
        number = sum(claim[:2] == (table, split) for claim in self.claimed)
        path = self.folder / "-".join(filter(None, [table, split, f"{number:05}.{kind}"]))
        self.claimed.append((table, split, path))
        return path


def parts_of(outputs: Iterable[Output], table: str) -> list[Part]:
    return [part for output in outputs for part in output.parts if part.table == table]


@dataclass(frozen=True)
class Store:
    root: Location
    pool: Pool
    resources: Resources  # of the whole job, with its scratch folder on this machine
    lock: Lock
    used: dict[Location, Output] = field(default_factory=dict)  # by folder, in the order asked for
    interim: dict[Location, tuple[Stage, Task]] = field(default_factory=dict)  # what makes each
    present: set[Location] = field(default_factory=set)  # folders whose files this job has seen

    @property
    def tables(self) -> Folder:
        return Folder.at(self.root / TABLES)

    def run(self, stage: Stage, tasks: Sequence[Task], bytes_each: int = 0) -> list[Output]:
        """The output of each task, running only those that are not stored intact.

        `bytes_each` is about what a task writes, so that a disk too small is found beforehand.
        """
        folders = [self.root / TABLES / stage.name / _key(stage, task) for task in tasks]
        by_folder = dict(zip(folders, tasks, strict=True))
        if stage.interim:
            self.interim.update((folder, (stage, task)) for folder, task in by_folder.items())
        read = read_marker if stage.interim else read_intact
        self._make_missing(stage, by_folder, read, bytes_each)
        return [self.used[folder] for folder in folders]

    def discard_interim(self) -> None:
        """Delete the files of the interim stages. Their markers keep the later keys known."""
        files = [part.location for folder in self.interim for part in self.used[folder].parts]
        if files and (self.present or files[-1].exists()):  # a cached job has none to delete
            with self.lock.try_exclusive() as is_exclusive:
                if is_exclusive:
                    self.tables.remove(map(self.tables.name_of, files))
                    self.present.clear()

    def _make_missing(
        self,
        stage: Stage,
        tasks: dict[Location, Task],
        read: Callable[[Location], Output | None],
        bytes_each: int = 0,
    ) -> None:
        stored = self.pool.map(lambda folder, _: read(folder), list(tasks))
        outputs = dict(zip(tasks, stored, strict=True))
        if missing := [folder for folder, output in outputs.items() if output is None]:
            self._restore_inputs([tasks[folder] for folder in missing])
            if (needed := len(missing) * bytes_each) > (free := self.tables.free_bytes()):
                raise OSError(
                    f"The stage '{stage.name}' will write about {needed / 1e9:,.1f} GB, and "
                    f"{self.tables.root} has {free / 1e9:,.1f} GB free. Make room, and run the "
                    "same command again to resume."
                )
            # Imported here, since threads that import one package at once can see it half made.
            function = pkgutil.resolve_name(stage.function)
            work = [(tasks[folder], folder) for folder in missing]
            made = self.pool.map(partial(_run_task, function, stage), work, stage.name)
            outputs.update(zip(missing, made, strict=True))
            self.present.update(missing)
        self.used.update(outputs)

    def _restore_inputs(self, tasks: Sequence[Task]) -> None:
        """Make again the interim files that these tasks read, if they are gone."""
        if not (absent := self.interim.keys() - self.present):
            return
        wanted = defaultdict[Stage, dict[Location, Task]](dict)
        for folder in sorted(absent & {f.location.parent for f in files_in(tasks)}, key=str):
            stage, task = self.interim[folder]
            wanted[stage][folder] = task
        for stage, makers in wanted.items():
            self._make_missing(stage, makers, partial(read_intact, warn=False))
            self.present.update(makers)


@contextmanager
def open_store(
    root: str | os.PathLike[str],
    threads: int | None = None,
    memory_limit: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
    executor: str = "threads",
) -> Iterator[Store]:
    """The store in `root`. On a file system, a second job waits for its turn."""
    parent = None if scratch is None else local_only(scratch, "The scratch folder").absolute()
    resources = Resources.of(threads, memory_limit, parent)
    if ":" in executor and memory_limit is None:  # this container's limit is not the workers'
        resources = replace(resources, memory_limit=None)
    folder = locate(root).absolute()
    with job_scratch(parent) as own:
        pool = open_pool(executor, resources, own)
        with claim(folder) as lock, pool as running:
            yield Store(folder, running, replace(resources, scratch=own), lock)


@contextmanager
def temporary_store(
    threads: int | None = None,
    memory_limit: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
    executor: str = "threads",
) -> Iterator[Store]:
    """A store in the scratch folder, for a log that is read once."""
    with (
        job_scratch(Resources.of(scratch=scratch).scratch) as folder,
        open_store(folder, threads, memory_limit, scratch, executor) as store,
    ):
        yield store


def _key(stage: Stage, task: Task) -> str:
    material = [stage.version, queries(stage.sql), task]
    return key_of(json.dumps(material, default=_content, sort_keys=True))


def _content(value: Any) -> Any:
    """What stands for a task's argument in its key: its `fingerprint`, or else its fields."""
    if hasattr(value, "fingerprint"):
        return value.fingerprint
    if is_dataclass(value):
        return vars(value)
    raise TypeError(f"{value!r} cannot be part of a key")


def _run_task(
    function: Callable[..., Any], stage: Stage, work: tuple[Task, Location], resources: Resources
) -> Output:
    (task, folder), scratch, started = work, resources.scratch, time.time()
    assert scratch is not None
    if not ((tables := folder.parent.parent) / LOCK).exists():
        raise InputError(
            f"A worker cannot see {tables.parent}. Use a folder or a URL that all machines share."
        )
    with Folder.at(tables).drafts(scratch) as drafts:
        workspace = Workspace(drafts, resources)
        try:
            with local_inputs(task, scratch) as local, DECLARED_SQL.set(stage.sql):
                notes = function(workspace, **local)
        except duckdb.OutOfMemoryException:
            raise InputError(
                f"The stage '{stage.name}' ran out of memory. Raise --memory-limit, or lower "
                "--threads, and run the same command again to resume."
            ) from None
        except duckdb.IOException as error:
            raise OSError(str(error)) from error
        return commit(drafts, workspace.claimed, folder, notes=notes or {}, started=started)
