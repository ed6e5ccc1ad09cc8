"""The per-sample stages: sessions → prefixes → neighbors → shards, and the evidence."""

from collections.abc import Sequence

from gsla4rec.artifacts import Part, sessions_before
from gsla4rec.pipeline.store import Output, Stage, Store, parts_of
from gsla4rec.settings import Settings

_TASKS = "gsla4rec.pipeline.samples.tasks"
PREFIXES = Stage("prefixes", "gsla4rec.pipeline.samples.prefixes:write_prefixes", version=1)
NEIGHBORS = Stage("neighbors", f"{_TASKS}:write_neighbors", version=1)
SHARDS = Stage("shards", f"{_TASKS}:write_shard", version=1)
EVIDENCE = Stage("evidence", f"{_TASKS}:write_evidence", version=1)
POPULARITY = Stage("popularity", f"{_TASKS}:write_popularity", version=1)


def build_samples(
    store: Store, settings: Settings, sessions: Sequence[Part], n_items: int
) -> dict[str, list[Output]]:
    """Run each stage with one task per file of `sessions`."""

    def past(split: str | None) -> dict[str, object]:
        """All that a split's samples may see. A task is handed nothing later, so it cannot leak."""
        return {"sessions": sessions_before(split, sessions), "n_items": n_items}

    tables = {}
    tables["prefixes"] = store.run(
        PREFIXES, [{"sessions": part, "settings": settings.prefixes} for part in sessions]
    )
    tasks = [
        {"prefixes": part, **past(part.split)} for part in parts_of(tables["prefixes"], "prefixes")
    ]
    tables["neighbors"] = store.run(
        NEIGHBORS, [task | {"settings": settings.neighbors} for task in tasks]
    )
    tables["shards"] = store.run(
        SHARDS,
        [
            task | {"neighbors": part, "hops": settings.neighbors.hops}
            for task, part in zip(tasks, parts_of(tables["neighbors"], "neighbors"), strict=True)
        ],
    )
    tables["evidence"] = store.run(
        EVIDENCE,
        [
            task | {"settings": settings.evidence}
            for task, part in zip(tasks, sessions, strict=True)
            if part.split != "train"
        ],
    )
    tables["popularity"] = store.run(
        POPULARITY, [{"split": split, **past(split)} for split in ("valid", "test")]
    )
    return tables
