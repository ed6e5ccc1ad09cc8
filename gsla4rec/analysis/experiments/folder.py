"""A sweep's folder, which many sweeps may share. Everything in it is named by its content.

DIR/store/           the cache of stages
DIR/data/KEY/        a prepared folder for each set of data settings, hard-linked to the store
DIR/runs/KEY/        a run for each distinct point and seed
DIR/results/         each finished model's test figures, and the rank of each target
DIR/NAME.parquet     a sweep's table, and beside it NAME.html
"""

import json
import os
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.runner.folder import key_of
from gsla4rec.settings import TRAINING_SECTIONS, Settings
from gsla4rec.storage.files import atomic, make_folder, write_json
from gsla4rec.storage.outputs import SWEEP_MARKER
from gsla4rec.storage.urls import local_only
from gsla4rec.tables.artifacts import MANIFEST, Artifacts
from gsla4rec.tables.identity import SAMPLE_SECTIONS
from gsla4rec.training.run import Run

_SUBFOLDERS = ("store", "data", "runs", "results")


@dataclass(frozen=True)
class SweepFolder:
    root: Path

    @classmethod
    def claim(cls, root: str | os.PathLike[str]) -> Self:
        path = local_only(root, "A sweep's folder").absolute()
        make_folder(path)
        if not (path / SWEEP_MARKER).exists():
            if taken := [name for name in _SUBFOLDERS if (path / name).exists()]:
                raise InputError(
                    f"{path / taken[0]} was not written by a sweep. Name another folder with --out."
                )
            (path / SWEEP_MARKER).touch()
        for name in _SUBFOLDERS:
            make_folder(path / name)
        return cls(path)

    @property
    def store(self) -> Path:
        return self.root / "store"

    def keep(self, prepared: Artifacts) -> Artifacts:
        """A prepared folder of its own for these tables: the store's manifest moves on."""
        manifest = prepared.manifest
        facts = ("snapshot", "settings", "dataset", "preset", "training_overrides")
        kept = Artifacts(self.root / "data" / _key([manifest[fact] for fact in facts]), manifest)
        for stored, part in zip(prepared.all_parts, kept.all_parts, strict=True):
            if not part.is_intact():
                _link(stored.path, part.path)
        write_json(kept.root / MANIFEST, manifest)
        return kept

    def run_path(self, data: Artifacts, settings: Settings) -> Path:
        """The same for any two points that would train the same model."""
        sections = [asdict(getattr(settings, name)) for name in SAMPLE_SECTIONS + TRAINING_SECTIONS]
        parts = (part for table in data.tables for part in data.parts(table))
        tables = [part.checksum for part in parts if part.split != "test"]
        return self.root / "runs" / _key([sections, tables])

    def result_path(self, run: Run, data: Artifacts) -> Path:
        tested = [part.checksum for part in data.all_parts if part.split == "test"]
        key = _key([run.root.name, run.record["files"]["weights"], tested])
        return self.root / "results" / f"{key}.parquet"


def _key(material: Any) -> str:
    return key_of(json.dumps(material, sort_keys=True))


def _link(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic(target) as temporary:
        try:
            temporary.hardlink_to(source)
        except OSError:  # the file system has no hard links
            shutil.copyfile(source, temporary)
