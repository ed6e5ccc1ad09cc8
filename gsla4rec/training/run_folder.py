"""Writes into a run's folder: checkpoints while training lasts, and then the run itself.

Every file but run.json is named by a hash, and run.json is written last. So an earlier run in the
folder stays whole until the new one is, and no file of the user's is ever overwritten.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from gsla4rec.common.progress import log
from gsla4rec.storage.files import atomic, etag, local_copy, write_json
from gsla4rec.storage.folder import Folder
from gsla4rec.storage.locks import Lock
from gsla4rec.storage.requests import map_requests
from gsla4rec.storage.stored import StoredFile
from gsla4rec.storage.urls import Location, relative_path
from gsla4rec.tables.artifacts import RUN_RECORD, Artifacts, Part
from gsla4rec.training.run import FORMAT, FORMAT_VERSION, Run

HASH_DIGITS = 24
CURVES = "tensorboard"
_OWN_NAME = re.compile(
    r"(checkpoint|weights|items|history|index\.[a-z0-9_.]+)"
    rf"-[0-9a-f]{{{HASH_DIGITS}}}\.(safetensors|parquet|npy)"
    r"|\.(checkpoint|weights|items|history|index|run\.json).*\.[0-9a-f]{32}\.tmp"
)


@dataclass(frozen=True)
class RunFolder:
    folder: Folder
    key: str  # of the data and settings being trained on
    curves: Path  # at a URL, a local folder that is copied there with each checkpoint
    upload_curves: Callable[[], None]
    lock: Lock

    @property
    def root(self) -> Location:
        return self.folder.root

    @property
    def checkpoint(self) -> Location:
        return self.root / f"checkpoint-{self.key[:HASH_DIGITS]}.safetensors"

    def finished(self) -> Run | None:
        """The run that is here already, if it is the very one being asked for, and whole."""
        if (
            not (self.root / RUN_RECORD).exists()
            or (run := Run.load(self.root)).record["key"] != self.key
        ):
            return None
        tags = run.record.get("etags", {})
        for files in run.record["files"].values():
            for name, expected in files.items():
                if not StoredFile(self.root / name, expected, tags.get(name)).checked():
                    return None
        return run

    def save_checkpoint(self, tensors: dict[str, Tensor], epochs: list[dict[str, Any]]) -> None:
        self.upload_curves()
        with atomic(self.checkpoint) as temporary:
            _save(tensors, temporary, {"epochs": json.dumps(epochs)})

    def load_checkpoint(self) -> tuple[dict[str, Tensor], list[dict[str, Any]]] | None:
        if not self.checkpoint.exists():
            return None
        try:
            with local_copy(self.checkpoint) as path, safe_open(path, "pt") as file:
                names = file.keys()
                tensors = {name: file.get_tensor(name) for name in names}
                return tensors, json.loads(file.metadata()["epochs"])
        except SafetensorError:
            log.warning("%s is damaged. Training from the start.", self.checkpoint)
            return None

    def publish(self, record: dict[str, Any], weights: dict[str, Tensor], data: Artifacts) -> Run:
        self.upload_curves()
        # Apart, so that serving need not read them.
        valid = {name: tensor for name, tensor in weights.items() if name.startswith("valid.")}
        files = {
            "weights": self._save_weights({k: v for k, v in weights.items() if k not in valid}),
            "valid_weights": self._save_weights(valid),
            "items": self._copy(("items", part) for part in data.parts("items")),
            "history": self._copy(("history", part) for part in data.history()),
            "index": self._copy((f"index.{part.table}", part) for part in data.index),
        }
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "key": self.key}
        record = header | record | {"files": files}
        if tags := {name: tag for name in _names(record) if (tag := etag(self.root / name))}:
            record["etags"] = tags
        run = self.point_at(data, record)
        self._remove_superseded()
        return run

    def point_at(self, data: Artifacts, record: dict[str, Any]) -> Run:
        """Write run.json. The relative path holds when the two folders are moved together."""
        paths = filter(None, [relative_path(data.root, self.root), str(data.root.resolve())])
        write_json(self.root / RUN_RECORD, record | {"artifacts": list(paths)})
        return Run.load(self.root)

    def _save_weights(self, weights: dict[str, Tensor]) -> dict[str, str]:
        with self.folder.drafts() as drafts:
            _save(weights, drafts / "weights.safetensors")
            file = self.folder.add(drafts / "weights.safetensors", hashed=True)
        return {file.location.name: file.checksum}

    def _copy(self, parts: Iterable[tuple[str, Part]]) -> dict[str, str]:
        files = map_requests(lambda named: self.folder.copy(named[1], named[0]), parts)
        return {file.location.name: file.checksum for file in files}

    def _remove_superseded(self) -> None:
        """At a URL, another trainer may be at work, or have finished since. Its files stay."""
        with self.lock.try_exclusive() as is_exclusive:
            present = self.folder.names() if is_exclusive else [self.checkpoint.name]
            kept = _names(Run.load(self.root).record)
            self.folder.remove(filter(_OWN_NAME.fullmatch, set(present) - kept))


@contextmanager
def open_run_folder(root: str | os.PathLike[str], key: str) -> Iterator[RunFolder]:
    """The folder, for this trainer alone. At a URL two may overlap, and the last run stands."""
    folder = Folder.at(root)
    with folder.lock() as lock, folder.mirror(f"{CURVES}/{key[:HASH_DIGITS]}") as curves:
        yield RunFolder(folder, key, *curves, lock)


def _save(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    """Straight from the tensors' own memory."""
    path.touch()
    usual = path.stat().st_mode  # safetensors would let only its owner read the file
    try:
        save_file(tensors, path, metadata)
    except SafetensorError as error:  # a full disk, say
        raise OSError(f"{path.parent}: {error}") from None
    path.chmod(usual)


def _names(record: dict[str, Any]) -> set[str]:
    return {name for role in record["files"].values() for name in role}
