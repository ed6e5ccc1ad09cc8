"""The stage functions that run the kernels: Parquet in, Parquet out."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from gsla4rec.common.threads import map_in_order
from gsla4rec.neighbors.evidence import gather_evidence
from gsla4rec.neighbors.graphs import build_graphs
from gsla4rec.neighbors.popularity import measure_popularity
from gsla4rec.neighbors.search import search_neighbors
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.pipeline.samples.indexing import shared_history
from gsla4rec.pipeline.samples.writing import write_blocks
from gsla4rec.settings.samples import Evidence, Neighbors
from gsla4rec.tables.artifacts import Part
from gsla4rec.tables.ragged import Ragged
from gsla4rec.tables.signals import GROUP_SAMPLES, SCORED_GROUPS

BLOCK_NEIGHBORS = 2**20
RUNS_FROM, RUN_SAMPLES = 32, 16
KEY = ["session_id", "length"]


def write_neighbors(
    workspace: Workspace,
    prefixes: Part,
    history: Sequence[Part],
    n_items: int,
    visible: int,
    settings: Neighbors,
) -> None:
    """A sample sees the sessions before its own, among the `visible` first of the history."""
    past = shared_history(workspace, history, n_items)

    def search(samples: pa.Table) -> pa.Table:
        before = samples["session_id"].to_numpy().clip(max=visible)
        found = search_neighbors(past, Ragged.from_arrow(samples["prefix"]), before, settings)
        return _with(samples.select(KEY), {k: v.to_arrow() for k, v in found._asdict().items()})

    samples = prefixes.parquet().read([*KEY, "prefix"])
    write_blocks(
        workspace.path("neighbors", prefixes.split),
        map(search, _blocks(samples, BLOCK_NEIGHBORS // settings.top)),
    )


def write_shard(
    workspace: Workspace,
    prefixes: Part,
    neighbors: Part,
    history: Sequence[Part],
    n_items: int,
    hops: int,
) -> None:
    past = shared_history(workspace, history, n_items)

    def build(samples: pa.Table) -> pa.Table:
        prefix, found = map(Ragged.from_arrow, (samples["prefix"], samples["neighbor_ids"]))
        return _with(
            samples.drop_columns(["prefix", "neighbor_ids"]),
            build_graphs(past, prefix, found, hops).to_arrow(),
        )

    samples = prefixes.parquet().read().drop_columns("split")
    samples = _with(samples, neighbors.parquet().read(["neighbor_ids"]))
    if prefixes.split == "train":  # only the re-scorer reads pauses, and never of these
        pauses = pa.nulls(len(samples), samples["pauses"].type)
        samples = samples.set_column(samples.column_names.index("pauses"), "pauses", pauses)
        samples = samples.take(_shuffle(samples))
    write_blocks(
        workspace.path("shards", prefixes.split),
        map(build, _blocks(samples, 16 * GROUP_SAMPLES)),
        GROUP_SAMPLES,
    )


def write_evidence(
    workspace: Workspace,
    prefixes: Part,
    history: Sequence[Part],
    n_items: int,
    groups: Sequence[int],
    settings: Evidence,
) -> None:
    past = shared_history(workspace, history, n_items)

    def gather(samples: pa.Table) -> pa.Table:
        found = gather_evidence(past, Ragged.from_arrow(samples["prefix"]), settings)
        keys = {name: samples[name].to_numpy().repeat(found.sizes) for name in KEY}
        return pa.table(keys | found.to_arrow())

    samples = prefixes.parquet().read([*KEY, "prefix"])
    blocks = [samples.slice(group * GROUP_SAMPLES, GROUP_SAMPLES) for group in groups]
    is_whole = len(groups) * GROUP_SAMPLES >= len(samples)
    write_blocks(
        workspace.path("evidence", prefixes.split),
        map_in_order(gather, blocks or [samples[:0]], workspace.resources.threads),
        group_rows=2**26,  # a block is never cut in two
        notes=None if is_whole else {SCORED_GROUPS: json.dumps(groups)},
    )


def write_popularity(
    workspace: Workspace, split: str, history: Sequence[Part], n_items: int
) -> None:
    columns = measure_popularity(shared_history(workspace, history, n_items))
    table = pa.table({"split": pa.repeat(split, n_items)} | columns)
    write_blocks(workspace.path("popularity", split), [table])


def _shuffle(samples: pa.Table) -> np.ndarray:
    """A random order, in which long prefixes stay in runs: they repeat each other, so compress."""
    lengths = samples["length"].to_numpy()
    starts = (lengths <= RUNS_FROM) | (lengths % RUN_SAMPLES == 1)
    # RandomState's stream is frozen, so the bytes outlive numpy's releases.
    shuffler = np.random.RandomState(samples["session_id"][0].as_py())
    runs = Ragged(np.append(np.flatnonzero(starts), len(starts)), np.arange(len(starts)))
    return runs.take(shuffler.permutation(starts.sum())).values


def _blocks(table: pa.Table, rows: int) -> Iterator[pa.Table]:
    return (table.slice(start, rows) for start in range(0, len(table), rows))


def _with(table: pa.Table, columns: dict[str, pa.Array] | pa.Table) -> pa.Table:
    added = pa.table(columns)
    return pa.table(table.columns + added.columns, table.column_names + added.column_names)
