"""A run: one folder that holds all that a trained model needs, wherever it is copied."""

import os
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file

from gsla4rec.common.errors import InputError
from gsla4rec.model.network import Network
from gsla4rec.model.rescorer import Rescorer
from gsla4rec.ranking.ranker import Ranker
from gsla4rec.settings import Settings
from gsla4rec.settings.section import to_timedelta
from gsla4rec.settings.source import session_gap
from gsla4rec.storage.requests import map_requests
from gsla4rec.storage.stored import StoredFile
from gsla4rec.storage.urls import Location, locate, locate_from
from gsla4rec.tables.artifacts import MANIFEST, RUN_RECORD, Artifacts, loaded, read_record
from gsla4rec.tables.identity import describe_data
from gsla4rec.tables.migrations import clicks_record, tensor_name
from gsla4rec.training.checkpoints import without_prefix
from gsla4rec.training.stored_counts import counts_from_tensors

FORMAT = "gsla4rec-run"
FORMAT_VERSION = 4
LIVE = ".live"  # an empty file in a folder that a run was promoted to
PREVIOUS = "previous"  # the folder, in a live run's, of the run that it replaced


class RunFile(StoredFile):
    remedy = "Copy the run again, or train again. If it has been replaced since, load it again."


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    root: Location
    record: dict[str, Any]

    @classmethod
    def load(cls, root: str | os.PathLike[str]) -> Self:
        path = locate(root).absolute() / RUN_RECORD
        remedy = "Name a folder that `gsla4rec train --out` finished, or DIR/run after `run`."
        return cls(path.parent, read_record(path, FORMAT, FORMAT_VERSION, remedy))

    def __fspath__(self) -> str:
        return str(self.root)

    def __repr__(self) -> str:
        return f"Run({str(self.root)!r})"

    @cached_property
    def settings(self) -> Settings:
        return Settings().override(self.record["settings"])

    @cached_property
    def clicks(self) -> dict[str, Any]:
        """How its log was read and cleaned."""
        return clicks_record(self.record["clicks"])

    @property
    def gap(self) -> timedelta | None:
        """The pause at which its sessions were cut, if they were."""
        source = self.clicks["source"]
        gap = session_gap(source.get("gap"), source)
        return to_timedelta(gap) if gap else None

    def stored(self, role: str) -> list[RunFile]:
        """Of the role weights, valid_weights, items, history, dropped or index."""
        files, tags = self.record["files"].get(role, {}), self.record.get("etags", {})
        return [RunFile(self.root / name, digest, tags.get(name)) for name, digest in files.items()]

    def files(self, role: str) -> list[Path]:
        """Those files on this machine, with their checksums checked."""
        return map_requests(RunFile.verified_path, self.stored(role))

    def ranker(self, device: torch.device, split: str = "test") -> Ranker:
        """The model to serve and test, or for `valid` the one from before the refit."""
        files = self.files("weights") + (self.files("valid_weights") if split == "valid" else [])
        weights = {
            tensor_name(name, self.record["format_version"]): tensor
            for file in files
            for name, tensor in load_file(file, str(device)).items()
        }
        own = without_prefix("test", weights) | without_prefix(split, weights)
        features, settings = self.record["training"]["rescorer_features"], self.settings
        with torch.random.fork_rng([]):  # loading leaves the caller's random state alone
            network = Network(settings.model, own["network.items.weight"], settings.neighbors.hops)
            rescorer = Rescorer(features).eval() if features else None
        network.load_state_dict(without_prefix("network", own), assign=True)
        cross_fitted = without_prefix("rescorer", own)
        if rescorer:
            rescorer.load_state_dict(
                cross_fitted or without_prefix("rescorer", weights), assign=True
            )
        stored = without_prefix("counts", own)
        counts = counts_from_tensors(stored) if stored else None
        popularity = own["popularity"].numpy(force=True)
        ranker = Ranker(network, popularity, own.get("contexts"), rescorer, counts)
        ranker.is_cross_fitted = bool(cross_fitted)
        return ranker

    def artifacts(self, data: Artifacts | str | os.PathLike[str] | None = None) -> Artifacts:
        """The prepared folder, provided that it still holds what this run was trained on."""
        if self.record.get("updates"):
            raise InputError(
                f"{self.root} has been updated since it was trained, so the prepared folder's "
                "held-out clicks are no longer new to it. Score a later log with --on."
            )
        folders = (locate_from(self.root, path).resolve() for path in self.record["artifacts"])
        if not (data := data or next((f for f in folders if (f / MANIFEST).exists()), None)):
            raise InputError(
                f"{self.root} was trained from {self.record['artifacts'][-1]}, which is gone. "
                "Name the prepared folder with --data."
            )
        artifacts = loaded(data)
        # The same file holds the same vocabulary, and hashing a large one takes a while.
        is_other_file = self.stored("items")[0].checksum != artifacts.parts("items")[0].checksum
        for aspect, found in describe_data(artifacts, with_vocabulary=is_other_file).items():
            if found != self.record["data"][aspect]:
                raise InputError(
                    f"{artifacts.root} differs in its {aspect} from what {self.root} was trained "
                    "on. Train again, or name the run's own prepared folder with --data."
                )
        return artifacts
