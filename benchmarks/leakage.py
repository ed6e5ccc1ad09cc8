"""What the paper's model gains when a prefix may match sessions that give its target away.

The product never allows this. Here the neighbours and shards are built again under looser rules:
`python -m benchmarks.leakage tmall --out DIR`.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import gsla4rec
from benchmarks import markdown
from benchmarks.accuracy import MEASURES
from gsla4rec.cli import options
from gsla4rec.evaluation.bootstrap import Bootstrap
from gsla4rec.evaluation.evaluate import CUTOFFS, assess
from gsla4rec.evaluation.outcomes import MODEL
from gsla4rec.neighbors.history import History
from gsla4rec.neighbors.search import search_neighbors
from gsla4rec.pipeline.runner.store import Stage, Workspace, open_store, parts_of
from gsla4rec.pipeline.samples import SHARDS
from gsla4rec.pipeline.samples.indexing import shared_history
from gsla4rec.pipeline.samples.writing import write_blocks
from gsla4rec.ranking.order import gains
from gsla4rec.settings.samples import Neighbors
from gsla4rec.tables.artifacts import SPLITS, Artifacts, Part
from gsla4rec.tables.ragged import Ragged, offsets_of

BLOCK_SAMPLES = 16_384
NEIGHBORS = Stage("leaky-neighbors", "benchmarks.leakage:write_neighbors", version=1)


@dataclass(frozen=True)
class Rule:
    own: bool = False  # a prefix matches its own session
    roaming: tuple[str, ...] = ()  # the splits whose prefixes match every other session


RULES = {
    "earlier": Rule(),
    "other-test": Rule(roaming=("test",)),
    "own": Rule(own=True),
    "all": Rule(own=True, roaming=SPLITS),
}


@click.command(help=__doc__)
@click.argument("dataset")
@click.option("--out", type=options.PATH, required=True, help="Keeps the tables and runs.")
@click.option("--rule", "rules", type=click.Choice(list(RULES)[1:]), multiple=True)
@options.catalog_option
@options.settings_option
@options.threads_option
def main(
    dataset: str,
    out: Path,
    rules: Sequence[str],
    catalog: Path | None,
    settings: dict[str, Any],
    threads: int | None,
) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    settings = {"split.valid_from": "random"} | settings
    honest = gsla4rec.prepare(
        dataset, out=out, preset="paper", catalog=catalog, settings=settings, threads=threads
    )
    rows, reference = [], None
    for name in ["earlier", *(rules or list(RULES)[1:])]:
        rule = RULES[name]
        data = with_rule(honest, rule, threads)
        # A rule that touches only the test split leaves the honest model as it is.
        trained_as = name if rule.own or "train" in rule.roaming else "earlier"
        run = gsla4rec.train(data, out / f"run-{trained_as}", threads=threads)
        report, outcomes = assess(run, data, "test", CUTOFFS, "auto", threads)
        earned = gains(outcomes.ranks[MODEL], CUTOFFS)
        reference = reference or earned
        bootstrap, cells = Bootstrap(outcomes.session_ids), [name, *exposure(data)]
        for measure in MEASURES:
            low, high = bootstrap.interval(earned[measure] - reference[measure])
            cells += [f"{report['metrics'][measure]:.2f}", f"{low:+.2f} to {high:+.2f}"]
        rows.append(cells)
    header = ["Rule", "With a neighbour", "New target in the graph"]
    click.echo(markdown.table(header + [c for m in MEASURES for c in (m, "Gain, 95%")], rows))


def with_rule(honest: Artifacts, rule: Rule, threads: int | None) -> Artifacts:
    """These tables with other neighbours and shards. The folder's manifest never names them."""
    settings = Neighbors(**honest.manifest["settings"]["neighbors"])
    everything = {
        "history": honest.parts("sessions"),
        "n_items": honest.manifest["tables"]["items"]["rows"],
    }
    tables = {name: honest.parts(name) for name in ("neighbors", "shards")}
    with open_store(honest.root, threads) as store:
        for at, prefixes in enumerate(honest.parts("prefixes")):
            roams = prefixes.split in rule.roaming
            if not (rule.own or roams):
                continue
            task = everything | {"prefixes": prefixes}
            visible = sum(part.rows for part in honest.history(prefixes.split or "train"))
            search = {"settings": settings, "own": rule.own, "visible": None if roams else visible}
            (found,) = parts_of(store.run(NEIGHBORS, [task | search]), "neighbors")
            built = store.run(SHARDS, [task | {"neighbors": found, "hops": settings.hops}])
            tables["neighbors"][at], (tables["shards"][at],) = found, parts_of(built, "shards")
    entries = {
        name: {
            "files": [str(part.path) for part in parts],
            "parts": [{"split": p.split, "rows": p.rows, "checksum": p.checksum} for p in parts],
        }
        for name, parts in tables.items()
    }
    return Artifacts(honest.root, honest.manifest | {"tables": honest.manifest["tables"] | entries})


def write_neighbors(
    workspace: Workspace,
    prefixes: Part,
    history: Sequence[Part],
    n_items: int,
    settings: Neighbors,
    own: bool,
    visible: int | None,
) -> None:
    """`visible` is how many sessions the split may honestly see, or None for no such limit."""
    everything = shared_history(workspace, history, n_items)

    def search(samples: pa.RecordBatch) -> pa.Table:
        ids = samples["session_id"].to_numpy()
        before = np.minimum(ids, visible) if visible else np.full_like(ids, everything.n_sessions)
        found = _neighbors(everything, samples, before, settings, own)
        return pa.table({"neighbor_ids": found.to_arrow()})

    samples = pq.read_table(prefixes.path, columns=["session_id", "prefix"])
    blocks = map(search, samples.to_batches(BLOCK_SAMPLES))
    write_blocks(workspace.path("neighbors", prefixes.split), blocks)


def _neighbors(
    history: History, samples: pa.RecordBatch, before: np.ndarray, settings: Neighbors, own: bool
) -> Ragged:
    """The best other sessions, behind the prefix's own if `own`: none shares more items."""
    ids, wider = samples["session_id"].to_numpy(), replace(settings, top=settings.top + 1)
    prefixes = Ragged.from_arrow(samples["prefix"])
    found = search_neighbors(history, prefixes, before, replace(wider, threshold=0))
    rows, neighbors = found.neighbor_ids.rows, found.neighbor_ids.values
    is_other = neighbors != ids[rows]
    columns = [rows[is_other], neighbors[is_other], found.jaccard.values[is_other]]
    if own:
        distinct = pl.Series(samples["prefix"]).list.n_unique().to_numpy()
        owns = (np.arange(len(ids)), ids, distinct / history.sizes[ids])
        starts = np.searchsorted(columns[0], owns[0])
        columns = [np.insert(c, starts, first) for c, first in zip(columns, owns, strict=True)]
    rows, neighbors, jaccard = columns
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    kept = (ranks < settings.top) & (jaccard >= settings.threshold)
    return Ragged(offsets_of(np.bincount(rows[kept], minlength=len(ids))), neighbors[kept])


def exposure(data: Artifacts) -> list[str]:
    """The shares of test samples with any neighbour, and with a new target in their graph."""
    neighbors, shards = (
        pl.read_parquet([part.path for part in data.parts(name, "test")], glob=False)
        for name in ("neighbors", "shards")
    )
    prefixes = data.scan("prefixes").filter(split="test").select("prefix").collect()
    shown, seen = (pl.col(name).list.contains(pl.col("target")) for name in ("adjacent", "prefix"))
    shares = (
        neighbors.select((pl.col("neighbor_ids").list.len() > 0).mean()),
        shards.hstack(prefixes).select((shown & ~seen).mean()),
    )
    return [f"{share.item():.1%}" for share in shares]


if __name__ == "__main__":
    main()
