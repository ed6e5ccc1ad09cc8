"""Tensors in safetensors files, and the checkpoint from which a training resumes."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from gsla4rec.common.progress import log
from gsla4rec.storage.files import atomic, local_copy
from gsla4rec.storage.urls import Location

type Tensors = dict[str, Tensor]


@dataclass
class Progress:
    world_size: int  # when training began, which set the default batch size
    epochs: list[dict[str, Any]] = field(default_factory=list)  # the record of each finished one
    step: int = 0  # the steps, summed loss and seconds of the epoch under way
    loss: float = 0
    seconds: float = 0

    @property
    def best_epoch(self) -> int:
        """By NDCG@20, which weighs hits and their rank. With no validation, the latest."""
        ranked = [(epoch["valid"].get("NDCG@20", 0), epoch["epoch"]) for epoch in self.epochs]
        return max(ranked, default=(0, 0))[1]


def save_checkpoint(target: Location, progress: Progress, tensors: Tensors) -> None:
    text = json.dumps(asdict(progress))
    with atomic(target) as temporary:
        save_tensors(tensors, temporary, {"progress": text, "crc32": _crc32(text, tensors)})


def load_checkpoint(source: Location) -> tuple[Progress, Tensors] | None:
    if not source.exists():
        return None
    try:
        with local_copy(source) as path, safe_open(path, "pt") as file:
            metadata, tensors = file.metadata() or {}, load_file(path)
        if metadata["crc32"] == _crc32(metadata["progress"], tensors):
            return Progress(**json.loads(metadata["progress"])), tensors
    except (SafetensorError, KeyError):
        pass
    log.warning("%s is damaged. Training from the start.", source)
    return None


def save_tensors(tensors: Tensors, path: Path, metadata: dict[str, str] | None = None) -> None:
    path.touch()
    usual = path.stat().st_mode  # safetensors would let only its owner read the file
    try:
        save_file(tensors, path, metadata)
    except SafetensorError as error:  # a full disk, say
        raise OSError(f"{path.parent}: {error}") from None
    path.chmod(usual)


def with_prefix(prefix: str, tensors: Mapping[str, Tensor], copy: bool = False) -> Tensors:
    return {
        f"{prefix}.{name}": x.to("cpu", copy=True) if copy else x for name, x in tensors.items()
    }


def without_prefix(prefix: str, tensors: Tensors) -> Tensors:
    """The tensors named `prefix.NAME`, by NAME."""
    start = f"{prefix}."
    return {name.removeprefix(start): x for name, x in tensors.items() if name.startswith(start)}


def _crc32(text: str, tensors: Tensors) -> str:
    crc = zlib.crc32(json.dumps([text, sorted(tensors)]).encode())
    for _, tensor in sorted(tensors.items()):
        crc = zlib.crc32(tensor.flatten().view(torch.uint8).numpy(force=True).data, crc)
    return str(crc)
