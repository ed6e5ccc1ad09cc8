"""Writes into a run's folder: checkpoints while training lasts, and then the run itself.

Every file but run.json is named by a hash, and run.json is written last. So an earlier run in the
folder stays whole until the new one is, and no file of the user's is ever overwritten.
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from gsla4rec.artifacts import RUN_RECORD, Artifacts, Part
from gsla4rec.errors import InputError
from gsla4rec.files import atomic, checksum, make_folder, write_json
from gsla4rec.model.run import FORMAT, FORMAT_VERSION, Run
from gsla4rec.progress import log

HASH_DIGITS = 24
_OWN_NAME = re.compile(
    r"(checkpoint|weights|items|history|index\.[a-z_.]+)"
    rf"-[0-9a-f]{{{HASH_DIGITS}}}\.(safetensors|parquet|npy)"
    r"|\.(checkpoint|weights|items|history|index|run\.json).*\.[0-9a-f]{32}\.tmp"
)


@dataclass(frozen=True)
class RunFolder:
    root: Path
    key: str  # of the data and settings being trained on

    @property
    def checkpoint(self) -> Path:
        return self.root / f"checkpoint-{self.key[:HASH_DIGITS]}.safetensors"

    @property
    def curves(self) -> Path:
        return self.root / "tensorboard" / self.key[:HASH_DIGITS]

    def finished(self) -> Run | None:
        """The run that is here already, if it is the very one being asked for, and whole."""
        if (
            not (self.root / RUN_RECORD).exists()
            or (run := Run.load(self.root)).record["key"] != self.key
        ):
            return None
        try:
            for role in run.record["files"]:
                run.files(role)
        except InputError:
            return None
        return run

    def save_checkpoint(self, tensors: dict[str, Tensor], epochs: list[dict[str, Any]]) -> None:
        with atomic(self.checkpoint) as temporary:
            temporary.write_bytes(save(tensors, {"epochs": json.dumps(epochs)}))

    def load_checkpoint(self) -> tuple[dict[str, Tensor], list[dict[str, Any]]] | None:
        if not self.checkpoint.exists():
            return None
        try:
            with safe_open(self.checkpoint, "pt") as file:
                names = file.keys()
                tensors = {name: file.get_tensor(name) for name in names}
                return tensors, json.loads(file.metadata()["epochs"])
        except SafetensorError:
            log.warning("%s is damaged. Training from the start.", self.checkpoint)
            return None

    def publish(self, record: dict[str, Any], weights: dict[str, Tensor], data: Artifacts) -> Run:
        content = save(weights)
        name = f"weights-{hashlib.sha256(content).hexdigest()[:HASH_DIGITS]}.safetensors"
        with atomic(self.root / name) as temporary:
            temporary.write_bytes(content)
        files = {
            "weights": {name: checksum(self.root / name)},
            "items": self._copy(("items", part) for part in data.parts("items")),
            "history": self._copy(("history", part) for part in data.history()),
            "index": self._copy((f"index.{part.table}", part) for part in data.index),
        }
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "key": self.key}
        run = self.point_at(data, header | record | {"files": files})
        kept = {name for role in files.values() for name in role}
        for path in self.root.iterdir():
            if _OWN_NAME.fullmatch(path.name) and path.name not in kept:
                path.unlink()
        return run

    def point_at(self, data: Artifacts, record: dict[str, Any]) -> Run:
        """Write run.json. The relative path holds when the two folders are moved together."""
        where = data.root.resolve()
        places = [os.path.relpath(where, self.root.resolve()), str(where)]
        write_json(self.root / RUN_RECORD, record | {"artifacts": places})
        return Run.load(self.root)

    def _copy(self, parts: Iterable[tuple[str, Part]]) -> dict[str, str]:
        names = {
            f"{stem}-{part.checksum[:HASH_DIGITS]}{part.path.suffix}": part for stem, part in parts
        }
        for name, part in names.items():
            with atomic(self.root / name) as temporary:
                shutil.copyfile(part.path, temporary)
        return {name: part.checksum for name, part in names.items()}


@contextmanager
def open_run_folder(root: str | os.PathLike[str], key: str) -> Iterator[RunFolder]:
    """The folder, for this trainer alone."""
    path = Path(root).absolute()
    make_folder(path)
    handle = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            log.warning("Another job is writing to %s. Waiting for it.", root)
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield RunFolder(path, key)
    finally:
        os.close(handle)
