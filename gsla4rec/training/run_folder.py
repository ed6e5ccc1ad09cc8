"""Writes into a run's folder: checkpoints while training lasts, and then the run itself.

Every file but run.json is named by a hash, and run.json is written last. So an earlier run in the
folder stays whole until the new one is, and no file of the user's is ever overwritten.
"""

import fcntl
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from gsla4rec.common.progress import log
from gsla4rec.storage.files import (
    atomic,
    checksum,
    local_copy,
    make_folder,
    move_in,
    temporary_name,
    write_json,
)
from gsla4rec.storage.leases import Lease
from gsla4rec.storage.requests import AT_ONCE
from gsla4rec.storage.urls import Place, Url, locate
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
    root: Place
    key: str  # of the data and settings being trained on
    curves: Path  # at a URL, a local folder that is copied there with each checkpoint
    lease: Lease | None = None  # at a URL

    @property
    def checkpoint(self) -> Place:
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
                if not _holds(self.root / name, expected, tags.get(name)):
                    return None
        return run

    def save_checkpoint(self, tensors: dict[str, Tensor], epochs: list[dict[str, Any]]) -> None:
        self._upload_curves()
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
        self._upload_curves()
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
        if isinstance(self.root, Url):
            stats, names = self.root.files(), _names(record)
            record["etags"] = {f.name: s.etag for f, s in stats.items() if f.name in names}
        run = self.point_at(data, record)
        self._remove_superseded()
        return run

    def point_at(self, data: Artifacts, record: dict[str, Any]) -> Run:
        """Write run.json. The relative path holds when the two folders are moved together."""
        where, here = data.root.resolve(), self.root.resolve()
        places = [str(where)]
        if _volume(where) == _volume(here):
            places.insert(0, os.path.relpath(where, here))
        write_json(self.root / RUN_RECORD, record | {"artifacts": places})
        return Run.load(self.root)

    def _save_weights(self, weights: dict[str, Tensor]) -> dict[str, str]:
        home = self.curves if isinstance(self.root, Url) else self.root
        draft = temporary_name(home / "weights")
        try:
            _save(weights, draft)
            digest = checksum(draft)
            name = f"weights-{digest[:HASH_DIGITS]}.safetensors"
            move_in(draft, self.root / name)
        finally:
            draft.unlink(missing_ok=True)
        return {name: digest}

    def _copy(self, parts: Iterable[tuple[str, Part]]) -> dict[str, str]:
        names = {
            f"{stem}-{part.checksum[:HASH_DIGITS]}{part.place.suffix}": part for stem, part in parts
        }

        def copy(name: str, part: Part) -> None:
            with atomic(self.root / name) as temporary:
                with suppress(FileNotFoundError):
                    if isinstance(part.place, Url):
                        part.place.download(temporary)
                    else:
                        shutil.copyfile(part.place, temporary)
                if not temporary.exists() or checksum(temporary) != part.checksum:
                    part.refuse()

        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(copy, names, names.values()))
        return {name: part.checksum for name, part in names.items()}

    def _upload_curves(self) -> None:
        if isinstance(self.root, Url):
            for path in self.curves.iterdir():
                move_in(path, self.root / CURVES / self.key[:HASH_DIGITS] / path.name)

    def _remove_superseded(self) -> None:
        """At a URL, another trainer may be at work, or have finished since. Its files stay."""
        root, present = self.root, list[Place]()
        present += root.files() if isinstance(root, Url) else root.iterdir()
        if self.lease and self.lease.others():
            present = [self.checkpoint]
        kept = _names(Run.load(root).record)
        for file in present:
            if file.parent == root and _OWN_NAME.fullmatch(file.name) and file.name not in kept:
                file.unlink(missing_ok=True)


@contextmanager
def open_run_folder(root: str | os.PathLike[str], key: str) -> Iterator[RunFolder]:
    """The folder, for this trainer alone. At a URL two may overlap, and the last run stands."""
    path = locate(root).absolute()
    if isinstance(path, Url):
        with Lease(path, "trainer") as lease, TemporaryDirectory(prefix="gsla4rec-") as curves:
            yield RunFolder(path, key, Path(curves), lease)
        return
    make_folder(path)
    handle = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            log.warning("Another job is writing to %s. Waiting for it.", root)
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield RunFolder(path, key, path / CURVES / key[:HASH_DIGITS])
    finally:
        os.close(handle)


def _save(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    """Straight from the tensors' own memory."""
    path.touch()
    usual = path.stat().st_mode  # safetensors would let only its owner read the file
    try:
        save_file(tensors, path, metadata)
    except SafetensorError as error:  # a full disk, say
        raise OSError(f"{path.parent}: {error}") from None
    path.chmod(usual)


def _holds(place: Place, expected: str, etag: str | None) -> bool:
    if not place.is_file():
        return False
    is_vouched_for = etag and isinstance(place, Url) and place.stat().etag == etag
    return bool(is_vouched_for) or checksum(place) == expected


def _names(record: dict[str, Any]) -> set[str]:
    return {name for role in record["files"].values() for name in role}


def _volume(place: Place) -> list[str]:
    """What two places must share for a relative path to lead from one to the other."""
    return place.split("/")[:3] if isinstance(place, Url) else []
