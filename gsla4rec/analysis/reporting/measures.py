"""All that a report says of a prepared folder, in figures whose number the log cannot raise."""

from dataclasses import dataclass
from typing import Any

from duckdb import DuckDBPyConnection

from gsla4rec.analysis.inspection.queries import Row, fetch, open_tables
from gsla4rec.analysis.inspection.sample import describe_sample
from gsla4rec.analysis.reporting.neighbor_shares import NeighborShares, measure_neighbor_shares
from gsla4rec.tables.artifacts import Artifacts

DAY = 86_400
BUCKETS = {
    "second": 1,
    "10 seconds": 10,
    "minute": 60,
    "10 minutes": 600,
    "hour": 3600,
    "6 hours": 21_600,
    "day": DAY,
    "week": 7 * DAY,
    "30 days": 30 * DAY,
    "365 days": 365 * DAY,
    "3,650 days": 3650 * DAY,
}
MOST_BUCKETS = 240
ROBOT_CLICKS = 200  # a robot's session has this many clicks,
ROBOT_FACTOR = 20  # and this many times the mean
LATEST_SESSIONS = 1000  # the sample to draw is from these


@dataclass(frozen=True)
class Timeline:
    bucket: str  # a key of BUCKETS
    clicks: list[Row]
    strays: int


@dataclass(frozen=True)
class Measures:
    """Each list holds the rows of the query of that name in `sql/report/`."""

    manifest: dict[str, Any]
    splits: dict[str, Row]  # those with a session, in time order
    timeline: Timeline | None
    session_lengths: list[Row]
    long_sessions: Row
    popularity: list[Row]
    neighbors: NeighborShares
    sample: Row


def measure(artifacts: Artifacts, threads: int) -> Measures:
    manifest = artifacts.manifest
    sessions = manifest["tables"]["sessions"]["rows"]
    mean_length = manifest["funnel"]["sessions"]["kept"] / sessions
    robot_clicks = max(ROBOT_CLICKS, ROBOT_FACTOR * mean_length)
    with open_tables(artifacts) as connection:
        connection.execute("SET threads = ?", [threads])
        found = {row["split"]: row for row in fetch(connection, "report/splits")}
        return Measures(
            manifest,
            {name: s | found[name] for name, s in manifest["splits"].items() if name in found},
            None if manifest["columns"]["time"] is None else _timeline(connection),
            fetch(connection, "report/session_lengths"),
            fetch(connection, "report/long_sessions", clicks=robot_clicks)[0],
            fetch(connection, "report/popularity"),
            measure_neighbor_shares(artifacts, connection),
            _sample(connection, sessions - LATEST_SESSIONS),
        )


def _timeline(connection: DuckDBPyConnection) -> Timeline:
    [span] = fetch(connection, "report/time_span")
    first, last = span["first"], span["last"]
    narrowest = max((last - first) / MOST_BUCKETS, DAY * span["only_dates"])
    bucket = next(name for name, width in BUCKETS.items() if width >= narrowest)
    period = {"width": BUCKETS[bucket], "first": first, "last": last}
    return Timeline(bucket, fetch(connection, "report/clicks_over_time", **period), span["strays"])


def _sample(connection: DuckDBPyConnection, from_session: int) -> Row:
    [chosen] = fetch(connection, "report/sample_to_draw", from_session=from_session)
    return chosen | describe_sample(connection, chosen["session_id"], chosen["length"])
