"""Writes into a run's folder: curves and checkpoints while training lasts, and then the run.

Every file but run.json is named by a hash, and run.json is written last. So an earlier run in the
folder stays whole until the new one is, and no file of the user's is ever overwritten.
"""

import os
import re
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Any

from gsla4rec.storage.files import write_json
from gsla4rec.storage.folder import HASH_DIGITS, Folder
from gsla4rec.storage.stored import StoredFile
from gsla4rec.tables.artifacts import RUN_RECORD, Artifacts
from gsla4rec.training.checkpoints import Progress, Tensors, save_checkpoint, save_tensors
from gsla4rec.training.run import FORMAT, FORMAT_VERSION, Run

_OWN_NAME = re.compile(
    r"(checkpoint|weights|items|history|dropped|index\.[a-z0-9_.]+)"
    rf"-[0-9a-f]{{{HASH_DIGITS}}}\.(safetensors|parquet|npy)"
    r"|\.(checkpoint|weights|items|history|dropped|index|run\.json).*\.[0-9a-f]{32}\.tmp"
)

type Files = dict[str, list[StoredFile]]  # by role


class RunFolder:
    """Locked until `stack` closes. At a URL two trainers may overlap, and the last run stands."""

    def __init__(self, root: str | os.PathLike[str], stack: ExitStack, key: str = "") -> None:
        """`key` is a hash of the data and the settings of a training."""
        self.folder, self.key, self._stack = Folder.at(root), key, stack
        self.checkpoint = self.folder.root / f"checkpoint-{key[:HASH_DIGITS]}.safetensors"
        self._lock = stack.enter_context(self.folder.lock())
        mirror = self.folder.mirror(f"tensorboard/{key[:HASH_DIGITS]}")
        self._curves, self._upload_curves = stack.enter_context(mirror)
        self._writer: Any = None

    def existing(self) -> Run | None:
        """The run that is here already. Another program's run.json is refused."""
        record = self.folder.root / RUN_RECORD
        if not record.exists() or _is_cut_short(record.read_bytes()):
            return None
        return Run.load(self.folder.root)

    def finished(self) -> Run | None:
        """That run, if it is the very one being asked for, and whole."""
        if not (run := self.existing()) or run.record["key"] != self.key:
            return None
        files = (file for role in run.record["files"] for file in run.stored(role))
        return run if all(file.checked() for file in files) else None

    def plot(self, step: int, values: dict[str, float]) -> None:
        if self._writer is None and find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            # TensorBoard forgets the steps that a resumed training takes again.
            writer = SummaryWriter(str(self._curves), purge_step=step)
            self._writer = self._stack.enter_context(closing(writer))
        for name, value in values.items() if self._writer else ():
            self._writer.add_scalar(name, value, step)
            self._writer.flush()

    def save_checkpoint(self, progress: Progress, tensors: Tensors) -> None:
        self._upload_curves()
        save_checkpoint(self.checkpoint, progress, tensors)

    def add_weights(self, weights: Tensors) -> Files:
        """Those for the validation split lie apart, so that serving need not read them."""
        valid = {name: tensor for name, tensor in weights.items() if name.startswith("valid.")}
        served = {name: tensor for name, tensor in weights.items() if name not in valid}
        return {
            "weights": [self._add(served)],
            "valid_weights": [self._add(valid)] if valid else [],
        }

    def copy_history(self, data: Artifacts) -> Files:
        folder = self.folder
        return {
            "items": [folder.copy(part, "items") for part in data.parts("items")],
            "history": folder.map(lambda part: folder.copy(part, "history"), data.history()),
            "dropped": folder.map(
                lambda part: folder.copy(part, "dropped"), data.optional("dropped")
            ),
            "index": folder.map(lambda part: folder.copy(part, f"index.{part.table}"), data.index),
        }

    def adopt(self, file: StoredFile) -> StoredFile:
        """A file of a run, copied here unless it is here already."""
        here = replace(file, location=self.folder.root / file.location.name)
        stem = file.location.name.rpartition("-")[0]
        return here.checked() or self.folder.copy(file, stem)

    def adopt_files(self, run: Run) -> Files:
        return {role: self.folder.map(self.adopt, run.stored(role)) for role in run.record["files"]}

    def copy_run(self, run: Run) -> Run:
        """Make a copy of `run` the run in this folder."""
        return self.replace(run.record, self.adopt_files(run))

    def publish(self, record: dict[str, Any], files: Files) -> Run:
        """Make `files`, which are in this folder and of today's format, a new run."""
        header: dict[str, Any] = {"format": FORMAT, "format_version": FORMAT_VERSION}
        header["written"] = datetime.now(UTC).isoformat(timespec="microseconds")
        return self.replace(header | record | header, files)

    def replace(self, record: dict[str, Any], files: Files) -> Run:
        """In one step. The earlier run's files are then deleted."""
        listing = {
            "files": {role: {f.location.name: f.checksum for f in files[role]} for role in files},
            "etags": {f.location.name: f.etag for role in files.values() for f in role if f.etag},
        }
        run = self.write_record(record | listing)
        self.remove_unlisted()
        return run

    def remove_unlisted(self, checkpoints: bool = True) -> list[int]:
        """Delete what earlier runs and killed jobs left, and return each file's size."""
        # At a URL another trainer may be at work, or have finished since. Its files stay.
        with self._lock.try_exclusive() as is_exclusive:
            present = set(self.folder.names() if is_exclusive else [self.checkpoint.name])
            unlisted = present.difference(*Run.load(self.folder.root).record["files"].values())
            names = filter(_OWN_NAME.fullmatch, unlisted)
            return self._remove([n for n in names if checkpoints or not n.startswith("checkpoint")])

    def remove_run(self) -> list[int]:
        """Delete the run and its curves, and the folder too unless it holds other files."""
        own = [*filter(_OWN_NAME.fullmatch, self.folder.names())]
        curves = self.folder.files("tensorboard/*/events.out.tfevents.*")
        sizes = self._remove([*own, *curves]) + self._remove([RUN_RECORD])
        self.folder.remove_if_empty()
        return sizes

    def _remove(self, names: list[str]) -> list[int]:
        files = [file for name in names if (file := self.folder.root / name).exists()]
        sizes = [file.stat().st_size for file in files]
        self.folder.remove(map(self.folder.name_of, files))
        return sizes

    def write_record(self, record: dict[str, Any]) -> Run:
        write_json(self.folder.root / RUN_RECORD, record)
        return Run.load(self.folder.root)

    def _add(self, weights: Tensors) -> StoredFile:
        with self.folder.drafts() as drafts:
            save_tensors(weights, drafts / "weights.safetensors")
            return self.folder.add(drafts / "weights.safetensors", hashed=True)


def _is_cut_short(record: bytes) -> bool:
    start = f'{{\n  "format": "{FORMAT}"'.encode()
    return start.startswith(record[: len(start)]) and not record.rstrip().endswith(b"\n}")
