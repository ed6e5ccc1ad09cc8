"""The manifest: the one file that says which outputs make up a prepared folder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from gsla4rec.pipeline.clean import Cleaned
from gsla4rec.pipeline.clean.cuts import NEVER, to_time
from gsla4rec.pipeline.ingest import Events
from gsla4rec.pipeline.runner.folder import record_snapshot
from gsla4rec.pipeline.runner.markers import Output
from gsla4rec.pipeline.runner.store import Store, parts_of
from gsla4rec.settings import TRAINING_SECTIONS, Settings
from gsla4rec.storage.files import write_json
from gsla4rec.storage.folder import Folder
from gsla4rec.tables.artifacts import FORMAT, FORMAT_VERSION, MANIFEST, SPLITS, Part


def write_manifest(
    store: Store,
    provenance: Mapping[str, Any],
    settings: Settings,
    events: Events,
    cleaned: Cleaned,
    samples: Mapping[str, Sequence[Output]],
) -> None:
    """Publish a job's outputs. Until this returns, readers see the previous job's."""
    folder = Folder.at(store.root)
    sections = {k: v for k, v in asdict(settings).items() if k not in TRAINING_SECTIONS}
    given = [replace(part, split=s) for part, s in zip(events.parts, events.splits, strict=True)]
    contents = {  # each table's files, and the tasks whose time went into it
        "events": (given, events.outputs),
        "rejects": (parts_of(events.outputs, "rejects"), events.outputs),
        **_with_tasks([cleaned.item_counts, cleaned.items], cleaned.outputs),
        "sessions": (cleaned.sessions, cleaned.outputs),
        **_with_tasks(cleaned.left_out, cleaned.outputs),
        **{name: (parts_of(outputs, name), outputs) for name, outputs in samples.items()},
    }
    splits = _splits(cleaned, parts_of(samples["prefixes"], "prefixes"), events)
    unseen = cleaned.counts["dropped"].get("unseen_item", 0)
    firsts, targets = (sum(s[name] for s in splits.values()) for name in ("sessions", "samples"))
    trained = cleaned.counts["kept"] - firsts - targets
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        **provenance,
        "settings": sections,
        "inputs": events.inputs,
        "columns": events.columns,
        "funnel": {
            "events": events.counts,
            "sessions": cleaned.counts,
            "prefixes": {
                "read": cleaned.counts["kept"],
                "kept": targets,
                "dropped": {"first_click": firsts} | ({"trained_on": trained} if trained else {}),
            },
        },
        "splits": splits,
        "cuts": asdict(cleaned.cuts),
        "robot_limits": cleaned.limits and asdict(cleaned.limits),
        "unseen_test_share": unseen / max(cleaned.test_clicks, 1),
        "snapshot": record_snapshot(store.root, store.used),
        "tables": {
            name: _table(folder, parts, outputs)
            for name, (parts, outputs) in contents.items()
            if parts
        },
        "index": {
            array.table: {"file": folder.name_of(array.location), "bytes": array.size}
            | _identity(array)
            for output in samples.get("index", [])
            for array in output.parts
        },
    }
    write_json(store.root / MANIFEST, manifest)


def _with_tasks(
    parts: Sequence[Part], outputs: Sequence[Output]
) -> dict[str, tuple[list[Part], list[Output]]]:
    """By table, its files among `parts`, and the tasks that wrote them."""
    tables: dict[str, tuple[list[Part], list[Output]]] = {}
    for part in parts:
        files, tasks = tables.setdefault(part.table, ([], []))
        files.append(part)
        tasks.extend(output for output in outputs if part in output.parts)
    return tables


def _table(folder: Folder, parts: Sequence[Part], outputs: Sequence[Output]) -> dict[str, Any]:
    return {
        "rows": sum(part.rows for part in parts),
        "bytes": sum(folder.map(lambda part: part.size, parts)),  # so each is still there
        "seconds": round(_wall_time(outputs), 4),
        "files": [folder.name_of(part.location) for part in parts],
        "parts": [{"split": p.split, "rows": p.rows, **_identity(p)} for p in parts],
    }


def _identity(part: Part) -> dict[str, str]:
    return {"checksum": part.checksum} | ({"etag": part.etag} if part.etag else {})


def _wall_time(outputs: Iterable[Output]) -> float:
    """How long at least one of the tasks was running, in whichever jobs ran them."""
    seconds = covered = 0.0
    for output in sorted(outputs, key=lambda output: output.started):
        seconds += max(0, output.finished - max(output.started, covered))
        covered = max(covered, output.finished)
    return seconds


def _splits(cleaned: Cleaned, prefixes: Sequence[Part], events: Events) -> dict[str, Any]:
    cuts = {"valid": cleaned.cuts.valid, "test": cleaned.cuts.test}
    begins = {
        split: to_time(cut)
        for split, cut in cuts.items()
        if events.columns["time"] is not None and cut != NEVER
    }
    return {
        split: {
            "sessions": sum(part.rows for part in cleaned.sessions if part.split == split),
            "clicks": cleaned.clicks[split],
            "samples": sum(part.rows for part in prefixes if part.split == split),
            "begins": begins.get(split),
        }
        for split in SPLITS
    }
