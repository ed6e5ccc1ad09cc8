"""Writes into a run's folder: curves and checkpoints while training lasts, and then the run.

Every file but run.json is named by a hash, and run.json is written last. So an earlier run in the
folder stays whole until the new one is, and no file of the user's is ever overwritten.
"""

import os
import re
from contextlib import ExitStack, closing
from importlib.util import find_spec
from typing import Any

from gsla4rec.storage.files import write_json
from gsla4rec.storage.folder import HASH_DIGITS, Folder
from gsla4rec.storage.stored import StoredFile
from gsla4rec.storage.urls import relative_path
from gsla4rec.tables.artifacts import RUN_RECORD, Artifacts
from gsla4rec.training.checkpoints import Progress, Tensors, save_checkpoint, save_tensors
from gsla4rec.training.run import FORMAT, FORMAT_VERSION, Run

_OWN_NAME = re.compile(
    r"(checkpoint|weights|items|history|index\.[a-z0-9_.]+)"
    rf"-[0-9a-f]{{{HASH_DIGITS}}}\.(safetensors|parquet|npy)"
    r"|\.(checkpoint|weights|items|history|index|run\.json).*\.[0-9a-f]{32}\.tmp"
)


class RunFolder:
    """Locked until `stack` closes. At a URL two trainers may overlap, and the last run stands."""

    def __init__(self, root: str | os.PathLike[str], key: str, stack: ExitStack) -> None:
        """`key` is a hash of the data and the settings."""
        self.folder, self.key, self._stack = Folder.at(root), key, stack
        self.checkpoint = self.folder.root / f"checkpoint-{key[:HASH_DIGITS]}.safetensors"
        self._lock = stack.enter_context(self.folder.lock())
        mirror = self.folder.mirror(f"tensorboard/{key[:HASH_DIGITS]}")
        self._curves, self._upload_curves = stack.enter_context(mirror)
        self._writer: Any = None

    def finished(self) -> Run | None:
        """The run that is here already, if it is the very one being asked for, and whole."""
        record = self.folder.root / RUN_RECORD
        if not record.exists() or _is_cut_short(record.read_bytes()):
            return None
        run = Run.load(self.folder.root)  # refuses another program's file
        files = (file for role in run.record["files"] for file in run.stored(role))
        return run if run.record["key"] == self.key and all(f.checked() for f in files) else None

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

    def publish(self, record: dict[str, Any], weights: Tensors, data: Artifacts) -> Run:
        folder = self.folder
        valid = {name: tensor for name, tensor in weights.items() if name.startswith("valid.")}
        files = {
            "weights": [self._add({k: v for k, v in weights.items() if k not in valid})],
            "valid_weights": [self._add(valid)],  # apart, so that serving need not read them
            "items": [folder.copy(part, "items") for part in data.parts("items")],
            "history": folder.map(lambda part: folder.copy(part, "history"), data.history()),
            "index": folder.map(lambda part: folder.copy(part, f"index.{part.table}"), data.index),
        }
        record |= {
            "files": {role: {f.location.name: f.checksum for f in files[role]} for role in files},
            "etags": {f.location.name: f.etag for role in files.values() for f in role if f.etag},
        }
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "key": self.key}
        run = self.write_record(header | record, data)
        # At a URL another trainer may be at work, or have finished since. Its files stay.
        with self._lock.try_exclusive() as is_exclusive:
            present = folder.names() if is_exclusive else [self.checkpoint.name]
            kept = Run.load(folder.root).record["files"].values()
            folder.remove(filter(_OWN_NAME.fullmatch, set(present).difference(*kept)))
        return run

    def write_record(self, record: dict[str, Any], data: Artifacts) -> Run:
        """Write run.json. Its relative path to `data` holds when both are moved together."""
        paths = filter(None, [relative_path(data.root, self.folder.root), str(data.root.resolve())])
        write_json(self.folder.root / RUN_RECORD, record | {"artifacts": list(paths)})
        return Run.load(self.folder.root)

    def _add(self, weights: Tensors) -> StoredFile:
        with self.folder.drafts() as drafts:
            save_tensors(weights, drafts / "weights.safetensors")
            return self.folder.add(drafts / "weights.safetensors", hashed=True)


def _is_cut_short(record: bytes) -> bool:
    start = f'{{\n  "format": "{FORMAT}"'.encode()
    return start.startswith(record[: len(start)]) and not record.rstrip().endswith(b"\n}")
