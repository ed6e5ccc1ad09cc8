"""Prepares and trains a sweep's points, each distinct one once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from gsla4rec.analysis.experiments.folder import SweepFolder
from gsla4rec.analysis.experiments.measurement import Measurement, measure
from gsla4rec.analysis.experiments.plan import Point
from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.evaluation.samples import require_samples
from gsla4rec.pipeline.prepare import prepare
from gsla4rec.settings import TRAINING_SECTIONS, is_training_key
from gsla4rec.tables.artifacts import Artifacts
from gsla4rec.training.run import Run
from gsla4rec.training.train import train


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


def prepare_points(
    points: Sequence[Point], folder: SweepFolder, options: Mapping[str, Any]
) -> list[Artifacts]:
    """Each point's tables. All come first, so that a fault in a log does not wait for training."""
    prepared: dict[str, Artifacts] = {}
    tables = []
    for point in points:
        settings = {k: v for k, v in point.overrides.items() if not is_training_key(k)}
        if (key := repr((point.dataset, point.preset, settings))) not in prepared:
            own: Any = {"out": folder.store, "preset": point.preset, "settings": settings}
            prepared[key] = folder.keep(prepare(*point.sources, **own, **options))
            require_samples(prepared[key], "valid")
        tables.append(prepared[key])
    return tables


def run_trials(
    points: Sequence[Point],
    tables: Sequence[Artifacts],
    folder: SweepFolder,
    device: str,
    threads: int | None,
) -> Iterator[Trial]:
    """A point that fails, say by diverging, is noted and does not stop the others."""
    for number, (point, data) in enumerate(zip(points, tables, strict=True), 1):
        log.info("Point %d of %d: %s.", number, len(points), point.label)
        settings = {name: asdict(getattr(point.settings, name)) for name in TRAINING_SECTIONS}
        out = folder.run_path(data, point.settings)
        try:
            run = train(data, out, settings=settings, device=device, threads=threads)
        except InputError as error:
            log.warning("%s failed. %s", point.label, error)
            yield Trial(point, data, None, error=str(error))
            continue
        path, has_test = folder.result_path(run, data), data.parts("shards", "test")
        measurement = measure(run, data, path, device, threads) if has_test else None
        yield Trial(point, data, run, measurement)
