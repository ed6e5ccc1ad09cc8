"""`train`: settles the settings, then hands the work to the trainer."""

import hashlib
import json
import math
import os
from contextlib import nullcontext
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.common.threads import map_in_order
from gsla4rec.model.device import borrowed_torch, choose_device
from gsla4rec.settings import TRAINING_SECTIONS, Overrides, Settings, flatten, is_training_key
from gsla4rec.settings.presets import preset_values
from gsla4rec.settings.training import Train
from gsla4rec.storage.requests import AT_ONCE
from gsla4rec.storage.urls import locate
from gsla4rec.tables.artifacts import Artifacts, Part
from gsla4rec.training.run import SAMPLE_SECTIONS, Run, describe_data
from gsla4rec.training.run_folder import open_run_folder
from gsla4rec.training.team import Team, join_team
from gsla4rec.training.trainer import Trainer

TRAINER_VERSION = 2  # raised when the same data and settings would give another model


def train(
    data: Artifacts | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    preset: str | None = None,
    settings: Overrides | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Run:
    """Train on a prepared folder and write the run to `out`.

    The same call resumes a training that was stopped, and returns at once if it has finished.
    Under torchrun the ranks share the work. Rank 0 writes the run, and the others wait for it.
    """
    where = choose_device(device)
    with (
        join_team(where) as team,
        borrowed_torch(threads),
        torch.random.fork_rng([where] if where.type == "cuda" else []),
    ):
        artifacts = data if isinstance(data, Artifacts) else Artifacts.load(data)
        run = _train(artifacts, out, preset, flatten(settings or {}), where, team)
        root, record = team.hear(run and (str(run.root), run.record))
        return run or Run(locate(root), record)


def _train(
    artifacts: Artifacts,
    out: str | os.PathLike[str],
    preset: str | None,
    settings: dict[str, Any],
    device: torch.device,
    team: Team,
) -> Run | None:
    """The run, for the leader."""
    preset = preset or artifacts.manifest["preset"]
    resolved = _resolve(artifacts, preset, settings)
    sections = {
        name: asdict(getattr(resolved, name)) for name in SAMPLE_SECTIONS + TRAINING_SECTIONS
    }
    inputs = _inputs(artifacts)
    material = [TRAINER_VERSION, sections, [part.checksum for part in inputs]]
    key = hashlib.sha256(json.dumps(material).encode()).hexdigest()
    # Every rank must draw the same batches, and NumPy's draws may change between releases.
    if team.hear(own := [key, np.__version__]) != own:
        raise InputError(
            f"Rank {team.rank} has other data or settings than rank 0, or another NumPy. "
            "Give every host the same prepared folder, command and packages."
        )

    # Serving repeats the first, and warns of the second.
    prepared = artifacts.manifest["settings"]
    clicks = {
        "collapse_repeats": prepared["clean"]["collapse_repeats"],
        "where": prepared["source"]["where"],
    }

    with open_run_folder(out, key) if team.is_leader else nullcontext() as folder:
        run = folder and folder.finished()
        if team.hear(bool(run)):
            log.info("%s already holds this run.", out)
            return (
                folder.point_at(artifacts, run.record | {"clicks": clicks})
                if folder and run
                else None
            )
        # Popularity is checked as it is read.
        unread = (part for part in inputs if part.table != "popularity")
        list(map_in_order(Part.verify, unread, AT_ONCE))
        trainer = Trainer(artifacts, resolved, device, team, folder)
        epochs = trainer.run_epochs()
        if not folder:
            return None
        weights, training = trainer.finish(epochs)
        record = {
            "dataset": artifacts.manifest["dataset"],
            "preset": preset,
            "settings": sections,
            "clicks": clicks,
            "data": describe_data(artifacts),
            "training": training,
        }
        return folder.publish(record, weights, artifacts)


def _resolve(artifacts: Artifacts, preset: str | None, given: dict[str, Any]) -> Settings:
    """Defaults, then the preset, then what `prepare` was told, then what is given now."""
    manifest = artifacts.manifest
    settled = Settings().override(manifest["settings"])
    for key, value in given.items():
        if not is_training_key(key) and settled.override({key: value}) != settled:
            raise InputError(f"{key} is settled by `gsla4rec prepare`. Give it there.")
    prepared = {name: manifest["settings"][name] for name in SAMPLE_SECTIONS}
    of_preset = preset_values(preset, manifest["dataset"], manifest.get("presets"))
    layers = of_preset, manifest["training_overrides"]
    resolved = Settings().override(*layers, given, prepared)
    if preset != manifest["preset"]:
        log.warning(
            "%s was prepared without --preset %s, so its neighbours are not the preset's.",
            artifacts.root,
            preset,
        )
    samples = manifest["splits"]["train"]["samples"]
    return replace(resolved, train=_sized(resolved.train, samples))


def _sized(train: Train, samples: int) -> Train:
    """Fill in what was left open: enough steps for a small log, and no more for a large one."""
    batch_size = train.batch_size or 2 ** min(max(round(math.log2(samples / 100)), 6), 10)
    epochs = train.epochs or min(max(round(1200 * batch_size / samples), 5), 10)
    return replace(train, batch_size=batch_size, epochs=epochs)


def _inputs(artifacts: Artifacts) -> list[Part]:
    """Every file that training reads. None is of the test period."""
    valid = artifacts.parts("shards", "valid")
    return [
        *artifacts.parts("items"),
        *artifacts.parts("popularity"),
        *artifacts.history(),
        *artifacts.parts("shards", "train"),
        *valid,
        *(artifacts.parts("evidence", "valid") if valid else []),
    ]
