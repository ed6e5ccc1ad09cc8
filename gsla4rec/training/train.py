"""`train`: the epochs, then the re-scorer, then the refit, and then the run is written."""

import hashlib
import json
import os
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.common.ranks import share_of_host
from gsla4rec.model.device import choose_device, torch_threads
from gsla4rec.ranking.ranker import Ranker
from gsla4rec.settings import TRAINING_SECTIONS, Overrides, Settings, flatten, is_training_key
from gsla4rec.settings.presets import preset_values
from gsla4rec.storage.requests import map_requests
from gsla4rec.storage.urls import locate, relative_path
from gsla4rec.tables.artifacts import Artifacts, Part, loaded
from gsla4rec.tables.identity import SAMPLE_SECTIONS, describe_data, describe_reading
from gsla4rec.training.checkpoints import Progress, Tensors, load_checkpoint, with_prefix
from gsla4rec.training.contexts import item_contexts, session_blocks
from gsla4rec.training.distributed import join_world
from gsla4rec.training.rescorer_fit import Fitted, fit_rescorer
from gsla4rec.training.rescorer_samples import validation_batches
from gsla4rec.training.run import Run
from gsla4rec.training.run_folder import RunFolder
from gsla4rec.training.stored_counts import count_history, counts_to_tensors
from gsla4rec.training.trainer import Trainer

TRAINER_VERSION = 4  # raised when the same data and settings would give another model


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
    Under torchrun the ranks share the epochs. Rank 0 does the rest, and the others wait for it.
    """
    where = choose_device(device)
    with join_world(where) as world, torch_threads(threads), ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng([where] if where.type == "cuda" else []))
        data = loaded(data)
        manifest, inputs = data.manifest, _inputs(data)
        preset = preset or manifest["preset"]
        resolved = _resolve(data, preset, flatten(settings or {}))
        material = [TRAINER_VERSION, _sections(resolved), [part.checksum for part in inputs]]
        key = hashlib.sha256(json.dumps(material).encode()).hexdigest()
        # The ranks must shuffle alike, and NumPy's draws may change between releases.
        if world.broadcast(own := (key, np.__version__)) != own:
            raise InputError(
                f"Rank {world.rank} has other data or settings than rank 0, or another NumPy. "
                "Give every host the same prepared folder, command and packages."
            )
        folder = None if world.rank else RunFolder(out, stack, key)
        where_from = {"clicks": describe_reading(data), "artifacts": _paths(data, out)}
        if folder and (run := folder.finished()):
            log.info("%s already holds this run.", out)
            return world.broadcast(folder.write_record(run.record | where_from))
        if run := world.broadcast(None):
            return run

        map_requests(Part.verify, inputs[share_of_host()])
        checkpoint = folder and load_checkpoint(folder.checkpoint)
        progress, tensors = checkpoint or (Progress(world.size), {})
        progress = world.broadcast(progress)
        samples = manifest["splits"]["train"]["samples"]
        resolved = replace(resolved, train=resolved.train.sized(samples, progress.world_size))
        trainer = Trainer(data, resolved, where, world, folder)
        if progress.epochs or progress.step:
            log.info("Resuming after epoch %d, step %d.", len(progress.epochs), progress.step)
            trainer.restore(tensors)
        del checkpoint, tensors
        trainer.fit(progress)
        if folder:
            weights, training = _finish(trainer, progress)
            record = {"key": key, "dataset": manifest["dataset"], "preset": preset, **where_from}
            record |= {"settings": _sections(resolved), "data": describe_data(data)}
            files = folder.add_weights(weights) | folder.copy_history(data)
            run = folder.publish(record | {"training": training}, files)
        return world.broadcast(run)  # type: ignore[return-value]


def _finish(trainer: Trainer, progress: Progress) -> tuple[Tensors, Any]:
    """The run's tensors, and the record of how they were made.

    Tensors under `test` are the finished model's. Those under `valid` replace them when the
    validation split is scored, and hold nothing that was learnt from it.
    """
    data, network, popularity = trainer.data, trainer.network.eval(), trainer.popularity
    weights = {f"{split}.popularity": torch.from_numpy(popularity[split]) for split in popularity}
    settings, ranks, fitted = trainer.settings, trainer.world.size, Fitted(None)

    def contexts(split: str) -> torch.Tensor:
        return item_contexts(network.item_vectors(), session_blocks(data.history(split)))

    if settings.model.rescorer:
        torch.manual_seed(settings.train.seed)
        weights["valid.contexts"], counts = contexts("valid"), None
        if data.manifest["splits"]["valid"]["begins"]:  # so validation is later in time
            counts = count_history(data, "valid")
            weights |= with_prefix("valid.counts", counts_to_tensors(counts))
        ranker = Ranker(network, popularity["valid"], weights["valid.contexts"], counts=counts)
        fitted = fit_rescorer(validation_batches(ranker, data), trainer.device, trainer.autocast)
    if settings.train.refit and data.parts("shards", "valid"):
        weights |= with_prefix("valid.network", network.state_dict(), copy=True)
        trainer.refit()
        network.eval()
    if rescorer := fitted.rescorer:
        weights |= with_prefix("rescorer", rescorer.state_dict()) | (fitted.cross_fitted or {})
        weights["test.contexts"] = contexts("test")
    weights |= with_prefix("test.counts", counts_to_tensors(count_history(data, "test")))
    return weights | with_prefix("test.network", network.state_dict()), {
        "device": trainer.device.type,
        "ranks": ranks,
        "precision": trainer.precision,
        "epochs": progress.epochs,
        "best_epoch": progress.best_epoch,
        "rescorer_samples": fitted.samples,
        "rescorer_features": rescorer.features if rescorer else [],
    }


def _resolve(data: Artifacts, preset: str | None, given: dict[str, Any]) -> Settings:
    """Defaults, then the preset, then what `prepare` was told, then what is given now."""
    manifest = data.manifest
    settled = Settings().override(manifest["settings"])
    for key, value in given.items():
        if not is_training_key(key) and settled.override({key: value}) != settled:
            raise InputError(f"{key} is settled by `gsla4rec prepare`. Give it there.")
    of_preset = preset_values(preset, manifest["dataset"], manifest.get("presets"))
    if preset != manifest["preset"]:
        message = "%s was prepared without --preset %s, so its neighbours are not the preset's."
        log.warning(message, data.root, preset)
    prepared = {name: manifest["settings"][name] for name in SAMPLE_SECTIONS}
    return Settings().override(of_preset, manifest["training_overrides"], given, prepared)


def _paths(data: Artifacts, run: str | os.PathLike[str]) -> list[str]:
    """Where a run finds `data`. The relative path holds when both are moved together."""
    relative = relative_path(data.root, locate(run).absolute())
    return [*filter(None, [relative, str(data.root.resolve())])]


def _sections(settings: Settings) -> dict[str, Any]:
    return {name: asdict(getattr(settings, name)) for name in SAMPLE_SECTIONS + TRAINING_SECTIONS}


def _inputs(data: Artifacts) -> list[Part]:
    """Every file that training reads. None is of the test period."""
    valid = data.parts("shards", "valid")
    evidence = data.parts("evidence", "valid") if valid else []
    tables = data.parts("items") + data.parts("popularity") + data.history()
    tables += data.optional("dropped")
    return tables + data.parts("shards", "train") + valid + evidence
