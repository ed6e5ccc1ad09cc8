"""A sweep file, checked and expanded into the points to train."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from operator import attrgetter
from pathlib import Path
from typing import Any

from gsla4rec.common.errors import InputError, suggest
from gsla4rec.common.progress import log
from gsla4rec.pipeline.ingest.sources import known_datasets, list_sources, resolve_sources
from gsla4rec.settings import Overrides, Settings, flatten
from gsla4rec.settings.presets import preset_values
from gsla4rec.settings.yaml_files import read_yaml
from gsla4rec.storage.urls import Location, locate

MEASURES = ("P@20", "MRR@20", "NDCG@20")  # those taken on validation after each epoch
SEED = "train.seed"
# The keys of a sweep file, with their defaults. docs/experiments.md explains each.
_DEFAULTS: dict[str, Any] = {"title": "", "preset": "", "select": "NDCG@20"}
_DEFAULTS |= {"datasets": [], "seeds": [], "settings": {}, "variants": {}, "grid": {}}


@dataclass(frozen=True)
class Point:
    """One model to train."""

    dataset: str
    sources: tuple[Any, ...]
    variant: str  # empty if the file has no variants
    grid: dict[str, Any]  # this point's value of each swept key
    preset: str | None
    overrides: dict[str, Any]  # all that overrides the preset and the catalog
    settings: Settings

    @property
    def name(self) -> str:
        """Shared by the seeds of a point."""
        swept = [f"{key}={value}" for key, value in self.grid.items()]
        return ", ".join(filter(None, [self.variant, *swept])) or "base"

    @property
    def key(self) -> tuple[str, str]:
        return self.dataset, self.name

    @property
    def label(self) -> str:
        return f"{self.dataset}, {self.name}, seed {self.settings.train.seed}"


@dataclass(frozen=True)
class Plan:
    name: str
    title: str
    select: str
    points: list[Point]


def read_plan(
    file: str | os.PathLike[str],
    sources: Sequence[Any],
    catalog: str | os.PathLike[str] | None,
    settings: Overrides,
    seeds: Sequence[int],
) -> Plan:
    """Every point with its settings resolved, so that a mistake shows before any work."""
    path, given = locate(file), flatten(settings)
    with _located(str(path)):
        spec = _read(path)
        shared, grid = flatten(spec["settings"]) | given, flatten(spec["grid"])
        for key, values in grid.items():
            if not isinstance(values, list) or not values:
                raise InputError(f"{key} needs a list of values, such as [1, 2], not {values!r}.")
        named = spec["variants"].items() or [("", None)]
        variants = {str(name): _variant(name, keys, spec["preset"], grid) for name, keys in named}
        varied = set(grid).union(*(keys for _, keys in variants.values()))
        if SEED in varied:
            raise InputError(f"{SEED} cannot tell points apart. List the seeds under `seeds`.")
        seeds = seeds or ([given[SEED]] if SEED in given else spec["seeds"])
        seeded = [{SEED: seed} for seed in seeds] or [{}]
    for key in sorted(varied & given.keys()):
        log.warning("%s varies %s. Where it does, its own values count.", path, key)

    points = []
    for label, log_sources in _logs(sources, spec["datasets"], catalog).items():
        dataset = resolve_sources(log_sources, catalog)
        for variant, values, seed in product(variants, product(*grid.values()), seeded):
            (preset, keys), swept = variants[variant], dict(zip(grid, values, strict=True))
            overrides = shared | keys | swept | seed
            with _located(f"{path}, variant '{variant}'" if variant else str(path)):
                of_preset = preset_values(preset, dataset.name, dataset.presets)
                resolved = Settings().override(of_preset, dataset.overrides, overrides)
                if not (resolved.split.valid or resolved.source.valid):
                    raise InputError(
                        f"A sweep selects on validation, but {label} has split.valid=0. Raise it."
                    )
            swept = {key: attrgetter(key)(resolved) for key in swept}
            points.append(Point(label, log_sources, variant, swept, preset, overrides, resolved))
    for label, count in Counter(point.label for point in points).items():
        if count > 1:
            raise InputError(f"{path} lists this twice: {label}.")
    name = Path(path).stem
    return Plan(name, spec["title"] or name, spec["select"], points)


@contextmanager
def _located(where: str) -> Iterator[None]:
    """Start the message of any `InputError` with `where`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _read(path: Location) -> dict[str, Any]:
    document = read_yaml(path, "The sweep file")
    if not isinstance(document, dict):
        raise InputError("A sweep file holds `key: value` pairs, such as `grid:` and `seeds:`.")
    for key, value in document.items():
        if key not in _DEFAULTS:
            raise InputError(f"There is no key '{key}'. {suggest(str(key), _DEFAULTS)}")
        if not isinstance(value, (kind := type(_DEFAULTS[key])) | None):
            wanted = {"str": "text", "list": "a list", "dict": "`key: value` pairs"}[kind.__name__]
            raise InputError(f"`{key}` must be {wanted}, not {value!r}.")
    spec = _DEFAULTS | {key: value for key, value in document.items() if value is not None}
    if (select := spec["select"]) not in MEASURES:
        raise InputError(f"There is no measure '{select}'. {suggest(select, MEASURES)}")
    return spec


def _variant(name: Any, stated: Any, preset: str, grid: Overrides) -> tuple[str | None, dict]:
    """A variant's preset, by default the file's, and its settings."""
    with _located(f"variant '{name}'"):
        if not isinstance(stated, dict | None):
            raise InputError(f"It must hold `key: value` pairs, not {stated!r}.")
        keys = dict(stated or {})
        preset = keys.pop("preset", preset)
        if both := flatten(keys).keys() & grid.keys():
            raise InputError(f"{min(both)} is in the grid too. Keep one of the two.")
    return str(preset) if preset else None, flatten(keys)


def _logs(sources: Sequence[Any], datasets: list, catalog: Any) -> dict[str, tuple[Any, ...]]:
    """Each log's label and sources. Catalog names are a log each; files and frames are one log."""
    sources = list_sources(sources)
    if not sources:
        return {str(name): (str(name),) for name in datasets} or {"log": ()}
    names = known_datasets(catalog)
    if any(isinstance(source, str) and source in names for source in sources):
        return {str(name): (name,) for name in sources}
    first = sources[0]
    return {Path(first).name if isinstance(first, str | os.PathLike) else "log": tuple(sources)}
