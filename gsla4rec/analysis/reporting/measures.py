"""Queries a prepared folder for the report. Their results are small, however large the log."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection

from gsla4rec.analysis.inspection.queries import Row, fetch, open_tables
from gsla4rec.analysis.inspection.sample import describe_sample
from gsla4rec.settings.samples import Neighbors
from gsla4rec.tables.artifacts import Artifacts
from gsla4rec.tables.database import query
from gsla4rec.tables.ragged import Ragged
lazy from gsla4rec.neighbors.search import search_neighbors
lazy from gsla4rec.pipeline.samples.indexing import MappedArrays, open_history

DAY = 86_400
BUCKETS = {"second": 1, "10 seconds": 10, "minute": 60, "10 minutes": 600, "hour": 3600}
BUCKETS |= {"6 hours": DAY // 4, "day": DAY, "week": 7 * DAY}
BUCKETS |= {f"{days:,} days": days * DAY for days in (30, 365, 3650)}
MOST_BUCKETS = 240
ROBOT_CLICKS = 200  # a robot's session has this many clicks,
ROBOT_FACTOR = 20  # and this many times the mean
LATEST_SESSIONS = 1000  # the sample to draw is from these
SEARCHED = 5000  # samples of each split that have no stored neighbour are searched again


@dataclass(frozen=True)
class Measures:
    """Each list holds the rows of the query of that name in `sql/report/`."""

    manifest: dict[str, Any]
    neighbors: Neighbors
    splits: dict[str, Row]  # those with a session, in time order
    timeline: Row | None  # `time_span`, with a key of BUCKETS as `bucket`, and `clicks` in each
    session_lengths: list[Row]
    long_sessions: Row
    popularity: list[Row]
    neighbor_shares: list[Row]
    sample: Row

    def neighbor_share(self, split: str, threshold: float | None = None) -> float:
        """The share of samples that have a neighbour, by default at the folder's own threshold."""
        key = split, self.neighbors.threshold if threshold is None else threshold
        return next(r["share"] for r in self.neighbor_shares if (r["split"], r["threshold"]) == key)


def measure(artifacts: Artifacts, threads: int) -> Measures:
    manifest = artifacts.manifest
    neighbors = Neighbors(**manifest["settings"]["neighbors"])
    sessions = manifest["tables"]["sessions"]["rows"]
    mean_length = manifest["funnel"]["sessions"]["kept"] / sessions
    robot_clicks = max(ROBOT_CLICKS, ROBOT_FACTOR * mean_length)
    with open_tables(artifacts) as connection:
        connection.execute("SET threads = ?", [threads])
        found = {row["split"]: row for row in fetch(connection, "report/splits")}
        [drawn] = fetch(connection, "report/sample_to_draw", first=sessions - LATEST_SESSIONS)
        return Measures(
            manifest,
            neighbors,
            {name: s | found[name] for name, s in manifest["splits"].items() if name in found},
            None if manifest["columns"]["time"] is None else _timeline(connection),
            fetch(connection, "report/session_lengths"),
            fetch(connection, "report/long_sessions", clicks=robot_clicks)[0],
            fetch(connection, "report/popularity"),
            _neighbor_shares(artifacts, connection, neighbors),
            drawn | describe_sample(connection, drawn["session_id"], drawn["length"]),
        )


def _timeline(connection: DuckDBPyConnection) -> Row:
    [span] = fetch(connection, "report/time_span")
    narrowest = max((span["last"] - span["first"]) / MOST_BUCKETS, DAY * span["only_dates"])
    bucket = next(name for name, width in BUCKETS.items() if width >= narrowest)
    period = {"width": BUCKETS[bucket], "first": span["first"], "last": span["last"]}
    clicks = fetch(connection, "report/clicks_over_time", **period)
    return span | {"bucket": bucket, "clicks": clicks}


def _neighbor_shares(
    artifacts: Artifacts, connection: DuckDBPyConnection, settings: Neighbors
) -> list[Row]:
    """The share of each split's samples that would have a neighbour under each threshold.

    From the folder's own threshold up, the stored neighbours give it exactly. Below that they say
    nothing of the samples that have none, so some of those are searched again with no threshold.
    """
    thresholds = sorted({step / 100 for step in range(101)} | {settings.threshold})
    rows = fetch(connection, "report/neighbor_shares", thresholds=thresholds)
    for stored in (row for row in rows if row["threshold"] == settings.threshold):
        if settings.threshold and (unmatched := 1 - stored["share"]):
            best = _search_unmatched(artifacts, connection, stored["split"], settings)
            for row in rows:
                if row["split"] == stored["split"] and row["threshold"] < settings.threshold:
                    row["share"] += unmatched * float(np.mean(best >= row["threshold"]))
    return rows


def _search_unmatched(
    artifacts: Artifacts, connection: DuckDBPyConnection, split: str, settings: Neighbors
) -> np.ndarray:
    """The best Jaccard similarity of each drawn sample, or −1 if it shares no item with any."""
    parameters = {"split": split, "most": SEARCHED}
    drawn = connection.sql(query("report/unmatched_prefixes.sql"), params=parameters)
    samples = drawn.to_arrow_table()
    index = MappedArrays({array.table: array.verified_path() for array in artifacts.index})
    sessions = (part.path for part in artifacts.history())  # read only if there is no index
    visible = sum(part.rows for part in artifacts.history(split))
    found = search_neighbors(
        open_history(sessions, artifacts.manifest["tables"]["items"]["rows"], index),
        Ragged.from_arrow(samples["prefix"]),
        samples["session_id"].to_numpy().clip(max=visible),
        replace(settings, threshold=0.0),
    ).jaccard
    best = np.full(len(samples), -1.0)
    np.maximum.at(best, found.rows, found.values)
    return best
