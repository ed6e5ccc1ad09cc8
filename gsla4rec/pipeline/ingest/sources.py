"""Resolves what a user passes as a log: a catalog dataset's name, paths, or frames."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gsla4rec.common.errors import InputError, suggest
from gsla4rec.settings import Settings
from gsla4rec.settings.catalog import (
    BUILT_IN,
    Catalog,
    PresetValues,
    built_in_catalog,
    read_catalog,
)
from gsla4rec.settings.source import PATH_KEYS
from gsla4rec.storage.urls import as_typed, locate, locate_from
lazy from gsla4rec.pipeline.ingest.demo import synthetic_clicks

type PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Dataset:
    """What to read: settings that name files, or else frames."""

    name: str | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    frames: tuple[Any, ...] = ()
    presets: PresetValues = field(default_factory=dict)


def resolve_sources(sources: Any, catalog: PathLike | None = None) -> Dataset:
    """The dataset that `sources` stand for. A file wins over a catalog dataset of its name."""
    sources = list_sources(sources)
    paths = [as_typed(source) for source in sources if isinstance(source, str | os.PathLike)]
    if not paths:
        return Dataset(frames=tuple(sources))
    if len(paths) < len(sources):
        raise InputError("The sources mix paths and frames. Pass only paths, or only frames.")
    name = sources[0]
    if len(sources) == 1 and isinstance(name, str) and not Path(name).is_file():
        datasets = known_datasets(catalog)
        if name in datasets:
            return _resolve_entry(name, datasets[name])
        if not Path(name).exists() and not set(name) & set("./\\*?["):
            raise InputError(f"There is no file or dataset '{name}'. {suggest(name, datasets)}")
    return Dataset(overrides={"source.path": tuple(paths)})


def list_sources(sources: Any) -> list[Any]:
    if isinstance(sources, list | tuple):
        return [one for source in sources for one in list_sources(source)]
    return [] if sources is None else [sources]


def known_datasets(path: PathLike | None = None) -> dict[str, Catalog]:
    """Each dataset's catalog: `path`, or else ./data_catalog.yaml, laid over the built-in one."""
    catalogs = [built_in_catalog()]
    if path or Path(BUILT_IN.name).exists():
        catalogs.append(read_catalog(locate(path or BUILT_IN.name)))
    return {name: catalog for catalog in catalogs for name in catalog.datasets}


def _resolve_entry(name: str, catalog: Catalog) -> Dataset:
    """The entry with its paths taken from its catalog's folder, or its frame generated."""
    entry, file = catalog.entry(name), locate(str(catalog.file))
    folder = Path() if file.resolve() == BUILT_IN.resolve() else file.parent
    source = Settings().override(entry.overrides).source
    located = {
        f"source.{key}": tuple(
            p if p.startswith("~") else str(locate_from(folder, p)) for p in paths
        )
        for key in PATH_KEYS
        if (paths := getattr(source, key))
    }
    frames = () if entry.synthetic is None else (synthetic_clicks(**entry.synthetic),)
    return Dataset(name, entry.overrides | located, frames, entry.presets)
