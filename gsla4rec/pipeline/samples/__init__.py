"""The per-sample stages: sessions → prefixes → neighbors → shards, and the evidence."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from gsla4rec.pipeline.runner import worker_cache
from gsla4rec.pipeline.runner.markers import Output
from gsla4rec.pipeline.runner.store import Stage, Store, parts_of
from gsla4rec.settings import Settings
from gsla4rec.tables.artifacts import Part, sessions_before
from gsla4rec.tables.signals import GROUP_SAMPLES, subsample_groups

_TASKS = "gsla4rec.pipeline.samples.tasks"
PREFIXES = Stage("prefixes", "gsla4rec.pipeline.samples.prefixes:write_prefixes", version=2)
INDEX = Stage("index", "gsla4rec.pipeline.samples.indexing:write_index", version=1)
NEIGHBORS = Stage("neighbors", f"{_TASKS}:write_neighbors", version=1)
SHARDS = Stage("shards", f"{_TASKS}:write_shard", version=3)
EVIDENCE = Stage("evidence", f"{_TASKS}:write_evidence", version=1)
POPULARITY = Stage("popularity", f"{_TASKS}:write_popularity", version=1)

# For each sample. They are on the low side, so that no job that would fit is refused.
BYTES = {PREFIXES: 6, INDEX: 10, NEIGHBORS: 6, SHARDS: 20, EVIDENCE: 300}


def build_samples(
    store: Store, settings: Settings, sessions: Sequence[Part], n_items: int, n_samples: int
) -> dict[str, list[Output]]:
    """Run each stage with one task per file of `sessions`. No test session is ever history."""
    tables: dict[str, list[Output]] = {}

    def run(stage: Stage, tasks: list[dict[str, Any]], samples: int = n_samples) -> list[Output]:
        try:
            outputs = store.run(stage, tasks, BYTES.get(stage, 0) * samples // max(len(tasks), 1))
        finally:
            worker_cache.clear()
        tables.setdefault(stage.name, []).extend(outputs)
        return outputs

    def past(parts: Iterable[Part], *groups: str) -> dict[str, Any]:
        chosen = [part for part in parts if not groups or part.table.startswith(groups)]
        return {"history": chosen, "n_items": n_items}

    def earlier(split: str | None) -> dict[str, Any]:
        given = {"valid": settings.source.valid, "test": settings.source.test}
        if split and given.get(split) and settings.clean.skip_trained:
            return {"earlier": sessions_before(split, sessions)}
        return {}

    cutting = {"settings": settings.prefixes}
    made = run(PREFIXES, [cutting | {"sessions": part} | earlier(part.split) for part in sessions])
    prefixes, known = parts_of(made, "prefixes"), past(sessions_before("test", sessions))
    searched, recent = run(
        INDEX,
        [
            known | {"rank_by": settings.neighbors.rank_by},
            known | {"sessions_per_item": settings.evidence.sessions_per_item},
        ],
    )

    searching = past(searched.parts) | {"settings": settings.neighbors}
    visible = {
        split: _rows(sessions_before(split, sessions)) for split in {p.split for p in sessions}
    }
    made = run(
        NEIGHBORS, [searching | {"prefixes": p, "visible": visible[p.split]} for p in prefixes]
    )

    building = past(searched.parts, "clicks") | {"hops": settings.neighbors.hops}
    pairs = zip(prefixes, parts_of(made, "neighbors"), strict=True)
    run(SHARDS, [building | {"prefixes": part, "neighbors": found} for part, found in pairs])

    # The stored index is the test split's. One split at a time keeps one history in memory.
    for split, history in {
        "valid": past(sessions_before("valid", sessions)),
        "test": past(searched.parts + recent.parts, "clicks", "counts", "freshness", "latest"),
    }.items():
        parts = [part for part in prefixes if part.split == split]
        scored = _scored_groups(parts, getattr(settings.scored, split))
        tasks = [
            history | {"prefixes": part, "groups": groups, "settings": settings.evidence}
            for part, groups in zip(parts, scored, strict=True)
        ]
        run(EVIDENCE, tasks, min(sum(map(len, scored)) * GROUP_SAMPLES, _rows(parts)))
        run(POPULARITY, [history | {"split": split}])
    return tables


def _scored_groups(parts: Sequence[Part], at_most: int | None) -> list[list[int]]:
    """For each file, the groups of samples that get evidence."""
    groups = [
        (at, group)
        for at, part in enumerate(parts)
        for group in range(math.ceil(part.rows / GROUP_SAMPLES))
    ]
    chosen: list[list[int]] = [[] for _ in parts]
    for at, group in subsample_groups(groups, at_most if _rows(parts) > (at_most or 0) else None):
        chosen[at].append(group)
    return chosen


def _rows(parts: Iterable[Part]) -> int:
    return sum(part.rows for part in parts)
