"""Prepares and trains a sweep's points in its folder, each distinct one once.

Many sweeps may share the folder, because everything in it is named by its content.

DIR/store/           the cache of stages
DIR/data/KEY/        a prepared folder for each set of data settings, hard-linked to the store
DIR/runs/KEY/        a run for each distinct point and seed
DIR/results/         each finished model's test figures, and the rank of each target
DIR/NAME.parquet     a sweep's table, and beside it NAME.html
"""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gsla4rec.analysis.experiments.measurement import Measurement, measure
from gsla4rec.analysis.experiments.plan import Point
from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.evaluation.samples import require_samples
from gsla4rec.pipeline.prepare import prepare
from gsla4rec.pipeline.runner.folder import key_of
from gsla4rec.settings import TRAINING_SECTIONS, is_training_key
from gsla4rec.storage.files import atomic, make_folder, write_json
from gsla4rec.storage.outputs import SWEEP_MARKER
from gsla4rec.storage.urls import local_only
from gsla4rec.tables.artifacts import MANIFEST, Artifacts
from gsla4rec.tables.identity import SAMPLE_SECTIONS
from gsla4rec.training.run import Run
from gsla4rec.training.train import train

_SUBFOLDERS = ("store", "data", "runs", "results")


@dataclass(frozen=True)
class Trial:
    """A point that was trained. With no test split it has no measurement."""

    point: Point
    data: Artifacts
    run: Run | None
    measurement: Measurement | None = None
    error: str | None = None  # why there is no run

    @property
    def training(self) -> dict[str, Any]:
        assert self.run
        return self.run.record["training"]

    @property
    def valid(self) -> dict[str, float]:
        """The network's figures at the epoch that was kept.

        The re-scorer and the refit learn from validation, which would inflate their figures.
        """
        return self.training["epochs"][self.training["best_epoch"] - 1]["valid"]


def claim_folder(out: str | os.PathLike[str]) -> Path:
    """`out`, marked as a sweep's folder, unless it has other files where a sweep writes."""
    root = local_only(out, "A sweep's folder").absolute()
    taken = [root / name for name in _SUBFOLDERS if (root / name).exists()]
    if taken and not (root / SWEEP_MARKER).exists():
        raise InputError(f"{taken[0]} was not written by a sweep. Name another folder with --out.")
    make_folder(root)
    (root / SWEEP_MARKER).touch()
    for name in _SUBFOLDERS:
        make_folder(root / name)
    return root


def prepare_points(points: Sequence[Point], root: Path, **options: Any) -> Iterator[Artifacts]:
    """Each point's tables. `options` are those of `prepare`."""
    prepared: dict[str, Artifacts] = {}
    for point in points:
        settings = {k: v for k, v in point.overrides.items() if not is_training_key(k)}
        if (key := repr((point.dataset, point.preset, settings))) not in prepared:
            options |= {"out": root / "store", "preset": point.preset, "settings": settings}
            prepared[key] = _linked_copy(prepare(*point.sources, **options), root / "data")
            require_samples(prepared[key], "valid")
        yield prepared[key]


def run_trial(point: Point, data: Artifacts, root: Path, device: str, threads: int | None) -> Trial:
    """Train and test a point. One that fails, say by diverging, is noted and raises no error."""
    stated = asdict(point.settings)
    parts = (part for table in data.tables for part in data.parts(table))
    learned_from = [part.checksum for part in parts if part.split != "test"]
    key = _key([stated[name] for name in SAMPLE_SECTIONS + TRAINING_SECTIONS], learned_from)
    settings = {name: stated[name] for name in TRAINING_SECTIONS}
    try:
        run = train(data, root / "runs" / key, settings=settings, device=device, threads=threads)
    except InputError as error:
        log.warning("%s failed. %s", point.label, error)
        return Trial(point, data, None, error=str(error))
    if not data.parts("shards", "test"):
        return Trial(point, data, run)
    tested = [part.checksum for part in data.all_parts if part.split == "test"]
    path = root / "results" / f"{_key(key, run.record['files']['weights'], tested)}.parquet"
    return Trial(point, data, run, measure(run, data, path, device, threads))


def _linked_copy(prepared: Artifacts, folder: Path) -> Artifacts:
    """A prepared folder of their own for these tables, since the store's manifest will change."""
    manifest = prepared.manifest
    facts = ("snapshot", "settings", "dataset", "preset", "training_overrides")
    copy = Artifacts(folder / _key(*(manifest[fact] for fact in facts)), manifest)
    for stored, part in zip(prepared.all_parts, copy.all_parts, strict=True):
        if not part.is_intact():
            make_folder(part.path.parent)
            with atomic(part.path) as temporary:
                try:
                    temporary.hardlink_to(stored.path)
                except OSError:  # the file system has no hard links
                    shutil.copyfile(stored.path, temporary)
    write_json(copy.root / MANIFEST, manifest)
    return copy


def _key(*material: Any) -> str:
    return key_of(json.dumps(material, sort_keys=True))
