"""A run: one folder that holds all that a trained model needs, wherever it is copied."""

import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file

from gsla4rec.common.errors import InputError
from gsla4rec.model.network.architectures import build_network
from gsla4rec.model.ranker import Ranker
from gsla4rec.model.rescoring.rescorer import Rescorer
from gsla4rec.model.weights import under
from gsla4rec.settings import Settings
from gsla4rec.storage.requests import AT_ONCE
from gsla4rec.storage.stored import StoredFile
from gsla4rec.storage.urls import Location, locate, locate_from
from gsla4rec.tables.artifacts import MANIFEST, RUN_RECORD, Artifacts, read_record

FORMAT = "gsla4rec-run"
FORMAT_VERSION = 2
SAMPLE_SECTIONS = ("prefixes", "neighbors", "evidence")  # serving must repeat these exactly


class RunFile(StoredFile):
    remedy = "Copy the run again, or train again."


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    root: Location
    record: dict[str, Any]

    @classmethod
    def load(cls, root: str | os.PathLike[str]) -> Self:
        path = locate(root).absolute() / RUN_RECORD
        remedy = (
            "Name a folder that `gsla4rec train --out` finished, or DIR/run after `gsla4rec run`."
        )
        return cls(path.parent, read_record(path, FORMAT, FORMAT_VERSION, remedy))

    def __fspath__(self) -> str:
        return str(self.root)

    def __repr__(self) -> str:
        return f"Run({str(self.root)!r})"

    @cached_property
    def settings(self) -> Settings:
        return Settings().override(self.record["settings"])

    def files(self, role: str) -> list[Path]:
        """The `weights`, `valid_weights`, `items`, `history` or `index`, checksums checked.

        The files of a run at a URL are copied to the user's cache.
        """
        checksums = self.record["files"].get(role, {})
        with ThreadPoolExecutor(AT_ONCE) as pool:
            return list(pool.map(self._file, checksums, checksums.values()))

    def _file(self, name: str, expected: str) -> Path:
        return RunFile(self.root / name, expected).verified_path()

    def ranker(self, device: torch.device, split: str = "test") -> Ranker:
        """The model to serve and test, or for `valid` the one from before the refit."""
        files = self.files("weights") + (self.files("valid_weights") if split == "valid" else [])
        weights = {k: v for file in files for k, v in load_file(file, str(device)).items()}
        state = under("test", weights) | under(split, weights)
        features = self.record["training"]["rescorer_features"]
        with torch.random.fork_rng([]):  # loading leaves the caller's random state alone
            network = build_network(self.settings.model, 0, self.settings.neighbors.hops)
            rescorer = Rescorer(features).eval() if features else None
        network.items.data = state["network.items"]  # a million rows are slow to draw at random
        network.load_state_dict(under("network", state), assign=True)
        if rescorer:
            rescorer.load_state_dict(under("rescorer", weights), assign=True)
        return Ranker(network, state["popularity"], state.get("contexts"), rescorer)

    def artifacts(self, data: Artifacts | str | os.PathLike[str] | None = None) -> Artifacts:
        """The prepared folder, provided that it still holds what this run was trained on."""
        if data is None:
            places = [locate_from(self.root, path).resolve() for path in self.record["artifacts"]]
            data = next((place for place in places if (place / MANIFEST).exists()), None)
        if data is None:
            raise InputError(
                f"{self.root} was trained from {self.record['artifacts'][-1]}, which is gone. "
                "Name the prepared folder with --data."
            )
        artifacts = data if isinstance(data, Artifacts) else Artifacts.load(data)
        # The same file holds the same vocabulary, and hashing a large one takes a while.
        is_same = [*self.record["files"]["items"].values()] == [
            artifacts.parts("items")[0].checksum
        ]
        for aspect, found in (_describe_samples if is_same else describe_data)(artifacts).items():
            if found != self.record["data"][aspect]:
                raise InputError(
                    f"{artifacts.root} differs in its {aspect} from what {self.root} was trained "
                    "on. Train again, or name the run's own prepared folder with --data."
                )
        return artifacts

    def notes(self, split: str) -> list[str]:
        """What a reader of this run's figures should know."""
        fitted = self.record["training"]["rescorer_samples"]
        if self.settings.model.rescorer and not fitted:
            return [
                "There was too little validation data for a re-scorer: this is the network alone."
            ]
        if split == "valid" and fitted:
            return [f"The re-scorer was fitted on {fitted:,} of these samples, which flatters it."]
        return []


def describe_data(artifacts: Artifacts) -> dict[str, Any]:
    """What must match between a run and the artifacts that it is evaluated on."""
    (part,) = artifacts.parts("items")
    part.verify()
    items = part.parquet().read(["item"])["item"].to_pylist()
    vocabulary = hashlib.sha256(json.dumps(items).encode()).hexdigest()
    return {"vocabulary": vocabulary} | _describe_samples(artifacts)


def _describe_samples(artifacts: Artifacts) -> dict[str, Any]:
    return {
        "training sessions": [part.checksum for part in artifacts.history()],
        **{f"{name} settings": artifacts.manifest["settings"][name] for name in SAMPLE_SECTIONS},
    }
