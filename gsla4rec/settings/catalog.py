"""Named datasets, and the grain and columns of every table: `data_catalog.yaml`, loaded."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from gsla4rec.common.errors import InputError, suggest
from gsla4rec.settings import Settings, flatten
from gsla4rec.settings.source import PATH_KEYS
from gsla4rec.settings.yaml_files import read_yaml
from gsla4rec.storage.urls import Place, Url, locate, locate_from

BUILT_IN = Path(__file__).parents[1] / "data_catalog.yaml"

_ENTRY_KEYS = ("description", "synthetic")  # beside the settings sections


@dataclass(frozen=True)
class TableSpec:
    grain: str
    columns: dict[str, str]  # name: description


@dataclass(frozen=True)
class Dataset:
    """What to read: settings that name files, or else frames."""

    name: str | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    frames: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Entry:
    """One dataset as its catalog states it."""

    name: str
    catalog: Place
    keys: Any

    def resolve(self) -> Dataset:
        try:
            keys = _mapping(self.keys, "The entry")
            overrides = flatten({k: v for k, v in keys.items() if k not in _ENTRY_KEYS})
            source = Settings().override(overrides).source
            frames = (_generate(keys["synthetic"]),) if "synthetic" in keys else ()
        except InputError as error:
            raise InputError(f"{self.catalog}, dataset '{self.name}': {error}") from None
        for key in PATH_KEYS:
            if paths := getattr(source, key):
                overrides[f"source.{key}"] = tuple(map(self._locate, paths))
        return Dataset(self.name, overrides, frames)

    def _locate(self, path: str) -> str:
        folder = Path() if self.catalog.resolve() == BUILT_IN.resolve() else self.catalog.parent
        return path if path.startswith("~") else str(locate_from(folder, path))


@dataclass(frozen=True)
class Catalog:
    datasets: dict[str, Entry]

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None) -> Self:
        """The datasets of `path`, or else of ./data_catalog.yaml, laid over the built-in ones."""
        local = Path(BUILT_IN.name)
        given: list[Place] = [locate(path)] if path else [*filter(Path.exists, [local])]
        return cls(
            {
                str(name): Entry(str(name), file, keys)
                for file in [BUILT_IN, *given]
                for name, keys in _mapping(_read(file).get("datasets"), f"{file}: datasets").items()
            }
        )


def table_specs() -> dict[str, TableSpec]:
    """Every table that `prepare` writes."""
    return {name: TableSpec(**spec) for name, spec in _read(BUILT_IN)["tables"].items()}


def resolve_sources(sources: Any, catalog_path: str | os.PathLike[str] | None = None) -> Dataset:
    """Make sense of what was passed to `prepare`: a dataset's name, paths, or frames."""
    sources = list_sources(sources)
    paths = [_spell(source) for source in sources if isinstance(source, str | os.PathLike)]
    if not paths:
        return Dataset(frames=tuple(sources))
    if len(paths) < len(sources):
        raise InputError("The sources mix paths and frames. Pass only paths, or only frames.")
    name = sources[0]
    if len(sources) == 1 and isinstance(name, str) and not Path(name).is_file():
        datasets = Catalog.load(catalog_path).datasets
        if name in datasets:
            return datasets[name].resolve()
        if not Path(name).exists() and not set(name) & set("./\\*?["):
            raise InputError(f"There is no file or dataset '{name}'. {suggest(name, datasets)}")
    return Dataset(overrides={"source.path": tuple(paths)})


def list_sources(sources: Any) -> list[Any]:
    if isinstance(sources, list | tuple):
        return [one for source in sources for one in list_sources(source)]
    return [] if sources is None else [sources]


def _spell(source: str | os.PathLike[str]) -> str:
    """A path as it was typed, or a URL that has passed its checks."""
    return str(place) if isinstance(place := locate(source), Url) else os.fspath(source)


def _read(file: Place) -> dict[str, Any]:
    document = read_yaml(file, f"The catalog {file}")
    return _mapping(document, str(file), known=("datasets", "tables"))


def _mapping(value: Any, what: str, known: Collection[str] = ()) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f"{what} must hold `key: value` pairs, not {value!r}.")
    for key in value or {}:
        if known and key not in known:
            raise InputError(f"{what} has an unknown key '{key}'. {suggest(str(key), known)}")
    return value or {}


def _generate(sizes: Any) -> Any:
    from gsla4rec.pipeline.ingest.demo import synthetic_clicks

    sizes = _mapping(sizes, "synthetic", known=("sessions", "items", "seed"))
    for key, size in sizes.items():
        if type(size) is not int or size < (key != "seed"):
            raise InputError(f"synthetic.{key} must be a positive whole number, not {size!r}.")
    return synthetic_clicks(**sizes)
