"""Parses `data_catalog.yaml`: named datasets, and the grain and columns of every table."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from gsla4rec.common.errors import InputError, suggest
from gsla4rec.settings import Settings, flatten
from gsla4rec.settings.yaml_files import Readable, read_yaml

BUILT_IN = Path(__file__).parents[1] / "data_catalog.yaml"

_ENTRY_KEYS = ("description", "synthetic", "presets")  # beside the settings sections
PRESET_NAMES = ("paper",)

type PresetValues = dict[str, dict[str, Any]]  # preset: its values for one dataset


@dataclass(frozen=True)
class TableSpec:
    grain: str
    columns: dict[str, str]  # name: description


@dataclass(frozen=True)
class Entry:
    """One dataset as its catalog states it."""

    overrides: dict[str, Any] = field(default_factory=dict)
    presets: PresetValues = field(default_factory=dict)
    synthetic: dict[str, int] | None = None  # the sizes of a generated log


@dataclass(frozen=True)
class Catalog:
    file: Readable
    datasets: dict[str, Any]  # each is checked when it is asked for
    tables: dict[str, Any]

    def entry(self, name: str) -> Entry:
        try:
            return _parse_entry(_mapping(self.datasets[name], "The entry"))
        except InputError as error:
            raise InputError(f"{self.file}, dataset '{name}': {error}") from None


def read_catalog(file: Readable) -> Catalog:
    document = _mapping(read_yaml(file, f"The catalog {file}"), str(file), ("datasets", "tables"))
    datasets = _mapping(document.get("datasets"), f"{file}: datasets")
    by_name = {str(name): keys for name, keys in datasets.items()}
    return Catalog(file, by_name, document.get("tables", {}))


@cache
def built_in_catalog() -> Catalog:
    return read_catalog(BUILT_IN)


def table_specs() -> dict[str, TableSpec]:
    """Every table that `prepare` writes."""
    return {name: TableSpec(**spec) for name, spec in built_in_catalog().tables.items()}


def _parse_entry(keys: dict[str, Any]) -> Entry:
    overrides = flatten({key: value for key, value in keys.items() if key not in _ENTRY_KEYS})
    Settings().override(overrides)
    presets = {
        preset: flatten(_mapping(values, f"presets.{preset}"))
        for preset, values in _mapping(keys.get("presets"), "presets", PRESET_NAMES).items()
    }
    for preset, values in presets.items():
        Settings().override(values)
        if fixed := [key for key in values if key in overrides or key.startswith("source.")]:
            raise InputError(
                f"presets.{preset} sets {fixed[0]}, which the entry decides whatever the preset. "
                "Take it out of the preset."
            )
    if "synthetic" not in keys:
        return Entry(overrides, presets)
    sizes = _mapping(keys["synthetic"], "synthetic", ("sessions", "items", "seed"))
    for key, size in sizes.items():
        if type(size) is not int or size < (key != "seed"):
            raise InputError(f"synthetic.{key} must be a positive whole number, not {size!r}.")
    return Entry(overrides, presets, sizes)


def _mapping(value: Any, what: str, known: Collection[str] = ()) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f"{what} must hold `key: value` pairs, not {value!r}.")
    for key in value or {}:
        if known and key not in known:
            raise InputError(f"{what} has an unknown key '{key}'. {suggest(str(key), known)}")
    return value or {}
