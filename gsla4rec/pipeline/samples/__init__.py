"""The per-sample stages: sessions → prefixes → neighbors → shards, and the evidence."""

import math
from collections.abc import Iterable, Sequence

from gsla4rec.artifacts import Part, sessions_before
from gsla4rec.pipeline.samples import held
from gsla4rec.pipeline.store import Output, Stage, Store, parts_of
from gsla4rec.settings import Settings
from gsla4rec.signals import GROUP_SAMPLES, spread_evenly

_TASKS = "gsla4rec.pipeline.samples.tasks"
PREFIXES = Stage("prefixes", "gsla4rec.pipeline.samples.prefixes:write_prefixes", version=1)
INDEX = Stage("index", "gsla4rec.pipeline.samples.indexing:write_index", version=1)
NEIGHBORS = Stage("neighbors", f"{_TASKS}:write_neighbors", version=1)
SHARDS = Stage("shards", f"{_TASKS}:write_shard", version=2)
EVIDENCE = Stage("evidence", f"{_TASKS}:write_evidence", version=1)
POPULARITY = Stage("popularity", f"{_TASKS}:write_popularity", version=1)


def build_samples(
    store: Store, settings: Settings, sessions: Sequence[Part], n_items: int
) -> dict[str, list[Output]]:
    """Run each stage with one task per file of `sessions`. No test session is ever history."""
    try:
        return _build(store, settings, sessions, n_items)
    finally:
        held.release()


def _build(
    store: Store, settings: Settings, sessions: Sequence[Part], n_items: int
) -> dict[str, list[Output]]:
    tables = {}
    tables["prefixes"] = store.run(
        PREFIXES, [{"sessions": part, "settings": settings.prefixes} for part in sessions]
    )
    prefixes = parts_of(tables["prefixes"], "prefixes")

    history = {"sessions": sessions_before("test", sessions), "n_items": n_items}
    searched, recent = tables["index"] = store.run(
        INDEX,
        [
            history | {"rank_by": settings.neighbors.rank_by},
            history | {"sessions_per_item": settings.evidence.sessions_per_item},
        ],
    )

    def arrays(*groups: str) -> dict[str, object]:
        chosen = [part for part in searched.parts + recent.parts if part.table.startswith(groups)]
        return {"history": chosen, "n_items": n_items}

    tables["neighbors"] = store.run(
        NEIGHBORS,
        [
            {"prefixes": part, "history": searched.parts, "n_items": n_items}
            | {"visible": _rows(sessions_before(part.split, sessions))}
            | {"settings": settings.neighbors}
            for part in prefixes
        ],
    )
    tables["shards"] = store.run(
        SHARDS,
        [
            {"prefixes": part, "neighbors": found, "hops": settings.neighbors.hops}
            | arrays("clicks")
            for part, found in zip(
                prefixes, parts_of(tables["neighbors"], "neighbors"), strict=True
            )
        ],
    )

    # The stored index is the test split's. One split at a time keeps one history in memory.
    pasts = {
        "valid": {"history": sessions_before("valid", sessions), "n_items": n_items},
        "test": arrays("clicks", "counts", "freshness", "latest"),
    }
    tables["evidence"], tables["popularity"] = [], []
    for split, past in pasts.items():
        parts = [part for part in prefixes if part.split == split]
        scored = _scored_groups(parts, getattr(settings.scored, split))
        tasks = [
            past | {"prefixes": part, "groups": groups, "settings": settings.evidence}
            for part, groups in zip(parts, scored, strict=True)
        ]
        tables["evidence"] += store.run(EVIDENCE, tasks)
        tables["popularity"] += store.run(POPULARITY, [past | {"split": split}])
    return tables


def _scored_groups(parts: Sequence[Part], at_most: int | None) -> list[list[int]]:
    """For each file, the groups of samples that get evidence."""
    groups = [
        (at, group)
        for at, part in enumerate(parts)
        for group in range(math.ceil(part.rows / GROUP_SAMPLES))
    ]
    chosen: list[list[int]] = [[] for _ in parts]
    for at, group in spread_evenly(groups, at_most if _rows(parts) > (at_most or 0) else None):
        chosen[at].append(group)
    return chosen


def _rows(parts: Iterable[Part]) -> int:
    return sum(part.rows for part in parts)
