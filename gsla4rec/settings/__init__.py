"""Typed settings. A value is addressed as `section.key`, and an unknown key is an error."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from gsla4rec.common.errors import InputError, suggest
from gsla4rec.settings.cleaning import Clean, Split
from gsla4rec.settings.samples import Evidence, Neighbors, Prefixes, Scored
from gsla4rec.settings.section import to_plain
from gsla4rec.settings.source import Source
from gsla4rec.settings.training import Model, Train

Overrides = Mapping[str, Any]  # {"train.epochs": 3} or {"train": {"epochs": 3}}

TRAINING_SECTIONS = ("model", "train")


@dataclass(frozen=True)
class Settings:
    source: Source = field(default_factory=Source)
    clean: Clean = field(default_factory=Clean)
    split: Split = field(default_factory=Split)
    prefixes: Prefixes = field(default_factory=Prefixes)
    neighbors: Neighbors = field(default_factory=Neighbors)
    evidence: Evidence = field(default_factory=Evidence)
    scored: Scored = field(default_factory=Scored)
    model: Model = field(default_factory=Model)
    train: Train = field(default_factory=Train)

    def override(self, *layers: Overrides) -> Self:
        """These settings with each layer laid over them in turn."""
        changes: dict[str, dict[str, Any]] = {}
        for layer in layers:
            for name, value in flatten(layer).items():
                section, key = name.split(".")
                changes.setdefault(section, {})[key] = value
        return replace(
            self, **{name: replace(getattr(self, name), **keys) for name, keys in changes.items()}
        )


def flatten(overrides: Overrides) -> dict[str, Any]:
    """Overrides keyed by `section.key`, every key known."""
    flat: dict[str, Any] = {}
    for name, value in overrides.items():
        if isinstance(value, Mapping):
            flat |= {f"{name}.{key}": inner for key, inner in value.items()}
        else:
            flat[str(name)] = value
    known = [
        f"{section.name}.{key.name}"
        for section in fields(Settings)
        for key in fields(section.type)  # type: ignore[arg-type]
    ]
    for name in flat:
        if name not in known:
            raise InputError(f"There is no setting '{name}'. {suggest(name, known)}")
    return {name: to_plain(value) for name, value in flat.items()}


def source_overrides(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Keyword arguments such as `item="sku"`, as settings. None stands for one not given."""
    return {f"source.{key}": value for key, value in keys.items() if value is not None}


def is_training_key(name: str) -> bool:
    return name.partition(".")[0] in TRAINING_SECTIONS
