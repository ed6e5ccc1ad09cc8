"""The whole pipeline: raw files → events → sessions and items → samples → manifest."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gsla4rec.pipeline.clean import clean_sessions
from gsla4rec.pipeline.ingest import read_events
from gsla4rec.pipeline.ingest.sources import Dataset, PathLike, resolve_sources
from gsla4rec.pipeline.manifest import write_manifest
from gsla4rec.pipeline.runner.store import open_store
from gsla4rec.pipeline.samples import build_samples
from gsla4rec.settings import Settings, flatten, is_training_key, source_overrides
from gsla4rec.settings.presets import preset_values
from gsla4rec.settings.source import AS_PUBLISHED
from gsla4rec.tables.artifacts import Artifacts


def prepare(
    *sources: Any,
    out: PathLike,
    preset: str | None = None,
    catalog: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    threads: int | None = None,
    memory_limit: str | None = None,
    scratch: PathLike | None = None,
    executor: str = "threads",
    **source_keys: Any,
) -> Artifacts:
    """Turn a click log into the tables that a model trains on, reusing what `out` already holds.

    `sources` is a catalog dataset's name, or files, folders, globs or data frames. `settings`
    maps `section.key` to a value, and `source_keys` such as `item="sku"` set `source.*`.
    """
    job: dict[str, Any] = {"preset": preset, "catalog": catalog, "settings": settings}
    dataset, overrides, resolved = resolve_job(sources, **job, **source_keys)
    with open_store(out, threads, memory_limit, scratch, executor) as store:
        events = read_events(store, resolved.source, dataset.frames)
        cleaned = clean_sessions(store, events, resolved.clean, resolved.split)
        store.discard_interim()
        resolved = replace(resolved, clean=cleaned.clean, split=cleaned.split)
        n_samples = sum(cleaned.clicks.values()) - sum(part.rows for part in cleaned.sessions)
        samples = build_samples(store, resolved, cleaned.sessions, cleaned.items.rows, n_samples)
        provenance = {
            "dataset": dataset.name,
            "preset": preset,
            "presets": dataset.presets,  # for a preset that is only given to `train`
            "training_overrides": {k: v for k, v in overrides.items() if is_training_key(k)},
        }
        write_manifest(store, provenance, resolved, events, cleaned, samples)
        return Artifacts.load(store.root)


def resolve_job(
    sources: Any,
    preset: str | None = None,
    catalog: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    **source_keys: Any,
) -> tuple[Dataset, dict[str, Any], Settings]:
    """What to read, the settings that were given, and those in force."""
    dataset = resolve_sources(sources, catalog)
    overrides = flatten(dataset.overrides) | flatten(settings or {}) | source_overrides(source_keys)
    layers = preset_values(preset, dataset.name, dataset.presets), overrides
    resolved = Settings().override(*layers)
    if resolved.clean.recipe == "literature":
        resolved = Settings().override(AS_PUBLISHED, *layers)
    return dataset, overrides, resolved
