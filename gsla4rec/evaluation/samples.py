"""The samples of a prepared folder's held-out split."""

import hashlib
import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import track
from gsla4rec.evaluation.outcomes import Outcomes, Samples, Scorer
from gsla4rec.model.batch import Queries
from gsla4rec.ranking.ranker import Ranker
from gsla4rec.tables.artifacts import Artifacts
from gsla4rec.tables.held_out import (
    TargetTimes,
    count_scored,
    read_items,
    read_popularity,
    read_scored,
    scored_groups,
)
from gsla4rec.training.stored_counts import count_history


def require_samples(artifacts: Artifacts, split: str) -> None:
    if split not in ("valid", "test"):
        raise InputError(f"There is no split '{split}' to evaluate. Choose valid or test.")
    if not (shards := artifacts.parts("shards", split)):
        raise InputError(
            f"{artifacts.root} has no {split} samples. Prepare it with split.{split} above 0."
        )
    for part in shards + artifacts.parts("evidence", split):
        part.verify()


def read_columns(artifacts: Artifacts, table: str, split: str | None, *names: str) -> pa.Table:
    parts = artifacts.parts(table, split)
    for part in parts:
        part.verify()
    return pa.concat_tables(part.parquet().read(list(names)) for part in parts)


def rank_samples(ranker: Ranker | None, artifacts: Artifacts, split: str, deepest: int) -> Outcomes:
    """The outcomes of the samples in `shards`, followed by those in `cold_samples`."""
    popularity = ranker.popularity if ranker else read_popularity(artifacts, split)
    counts = (ranker and ranker.counts) or count_history(artifacts, split)
    scorer = Scorer(ranker, popularity, counts, deepest)
    hops = artifacts.manifest["settings"]["neighbors"]["hops"]
    times, scored_sessions = TargetTimes(artifacts.parts("sessions", split)), []

    def load(group: tuple[pa.Table, pa.Table]) -> tuple[Samples, Queries]:
        columns = [group[0][name].to_numpy() for name in ("session_id", "length", "target")]
        scored_sessions.append(np.unique(columns[0]))
        return Samples._make([*columns, times.of(group[0])]), Queries.from_arrow(*group, hops)

    n_groups = len(list(scored_groups(artifacts, split)))
    scorer.rank(load, track(read_scored(artifacts, split), f"evaluate {split}", n_groups))
    if "cold_samples" in artifacts.tables:
        scorer.rank_cold(_cold_samples(artifacts, split, np.concatenate(scored_sessions)))
    return scorer.outcomes()


def count_samples(artifacts: Artifacts, split: str) -> int:
    cold = sum(part.rows for part in artifacts.optional("cold_samples", split))
    return artifacts.manifest["splits"][split]["samples"] + cold


def _cold_samples(artifacts: Artifacts, split: str, scored_sessions: np.ndarray) -> Samples:
    """Those of the scored sessions, and the same share of the sessions that have no other kind."""
    if not artifacts.parts("cold_samples", split):
        return Samples(*np.empty((4, 0), np.int64))
    cold = read_columns(artifacts, "cold_samples", split, "session", "length", "item", "time")
    cold = cold.sort_by([("session", "ascending"), ("length", "ascending")])
    sessions = read_columns(artifacts, "sessions", split, "session_id", "session")
    known_ids = sessions["session_id"].to_numpy()
    rows = positions(cold["session"], sessions["session"])
    others = positions(cold["session"], cold["session"].filter(rows < 0).unique())
    ids = np.where(rows < 0, known_ids.max() + 1 + others, known_ids[rows])
    share = count_scored(artifacts, split) / artifacts.manifest["splits"][split]["samples"]
    is_scored = np.where(rows < 0, (others * share) % 1 < share, np.isin(ids, scored_sessions))
    targets = positions(cold["item"], read_items(artifacts)) + 1
    times = cold["time"].cast(pa.int64()).fill_null(0).to_numpy()
    return Samples._make(x[is_scored] for x in (ids, cold["length"].to_numpy(), targets, times))


def positions(values: pa.ChunkedArray, among: pa.ChunkedArray) -> np.ndarray:
    """Where each value is in `among`, or −1."""
    return pc.index_in(values, among.cast(values.type)).fill_null(-1).to_numpy().astype(np.int64)


def fingerprint(artifacts: Artifacts, split: str) -> str:
    """Equal for two folders when their samples are the same clicks, in the same order."""
    sessions = read_columns(artifacts, "sessions", split, "session", "items")
    columns = (
        sessions["session"],
        pc.list_value_length(sessions["items"]),
        read_items(artifacts).take(pc.subtract(pc.list_flatten(sessions["items"]), 1)),
    )
    counts = count_scored(artifacts, split), count_samples(artifacts, split)
    facts = [counts, *(column.to_pylist() for column in columns)]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()
